"""affine.parallel in custom form, and with reductions."""

import math
from itertools import accumulate, chain, pairwise
from typing import NamedTuple, Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.memref.atomics import ATOMIC_KINDS, arith_name
from pcf_xdsl.support.affine_syntax import SubscriptParser
from pcf_xdsl.support.syntax import parse_arrow_types, parse_body, parse_induction_variables

_PARENS = Parser.Delimiter.PAREN


class Bound(NamedTuple):
    """The largest of the map's results for a lower bound, and the smallest for an upper one."""

    map: AffineMap
    operands: tuple[SSAValue, ...]


def parallel_ranges(op: affine.ParallelOp) -> list[tuple[Bound, Bound, int]]:
    """The lower bound, upper bound and step of each induction variable."""
    lower, upper = op.lowerBoundsMap.data, op.upperBoundsMap.data
    split = lower.num_dims + lower.num_symbols

    def bounds(map: AffineMap, groups: tuple[int, ...], operands: slice) -> list[Bound]:
        parts = (map.results[start:end] for start, end in pairwise(accumulate((0, *groups))))
        inputs = tuple(op.operands[operands])
        return [Bound(AffineMap(map.num_dims, map.num_symbols, part), inputs) for part in parts]

    starts = bounds(lower, op.lowerBoundsGroups.get_values(), slice(split))
    stops = bounds(upper, op.upperBoundsGroups.get_values(), slice(split, None))
    return list(zip(starts, stops, (step.value.data for step in op.steps), strict=True))


def parallel_reductions(op: affine.ParallelOp) -> list[str]:
    """For each result, the arith op that combines what the iterations yield, such as `maxsi`."""
    kinds: list[Attribute] = list(op.reductions)
    return [arith_name(ATOMIC_KINDS[k.value.data]) for k in kinds if isinstance(k, IntegerAttr)]


def identity(reduction: str, width: int) -> int | float:
    """The result of one of `parallel_reductions` over no iterations, for a type of `width` bits."""
    half = 1 << (width - 1)
    return {
        **dict.fromkeys(("muli", "mulf"), 1),
        **dict.fromkeys(("andi", "minui"), -1),
        **dict.fromkeys(("maxnumf", "minnumf"), math.nan),
        **{"maximumf": -math.inf, "minimumf": math.inf, "maxsi": -half, "minsi": half - 1},
    }.get(reduction, 0)


def _parse_bounds(
    parser: Parser, side: str, keyword: str
) -> tuple[dict[str, Attribute], list[SSAValue]]:
    """`(0, max(%i, 4))`"""
    inner = SubscriptParser(parser)

    def parse_group() -> list[AffineExpr]:
        if inner.parse_optional_keyword(keyword):
            return inner.parse_comma_separated_list(_PARENS, inner.parse_subscript)
        return [inner.parse_subscript()]

    groups = inner.parse_comma_separated_list(_PARENS, parse_group)
    map, operands = inner.map_of(chain(*groups))
    sizes = DenseIntOrFPElementsAttr.from_list(
        TensorType(i32, [len(groups)]), [len(g) for g in groups]
    )
    return {f"{side}BoundsMap": AffineMapAttr(map), f"{side}BoundsGroups": sizes}, operands


@stand_in_definition
class ParallelOp(StandIn, affine.ParallelOp):
    """Prints in generic form, as xDSL's class does."""

    reductions = prop_def(ArrayAttr[IntegerAttr[I64]])  # pyright: ignore[reportAssignmentType]

    def fits_stock(self) -> bool:
        kinds = self.properties.get("reductions")
        return not isa(kinds, ArrayAttr[IntegerAttr]) or not kinds

    def verify_(self) -> None:
        maps, block = (self.lowerBoundsMap.data, self.upperBoundsMap.data), self.body.block
        if len(self.operands) != sum(map.num_dims + map.num_symbols for map in maps):
            raise VerifyException("expected an operand for each dimension and symbol of the bounds")
        if block.arg_types != (IndexType(),) * len(self.steps):
            raise VerifyException("expected an induction variable for each step")
        for map, groups in zip(maps, (self.lowerBoundsGroups, self.upperBoundsGroups), strict=True):
            sizes = groups.get_values()
            if len(sizes) != len(self.steps) or sum(sizes) != len(map.results) or 0 in sizes:
                raise VerifyException("expected two bounds for each induction variable")
        last = block.last_op
        if not isinstance(last, affine.YieldOp) or last.operand_types != self.result_types:
            raise VerifyException("the body must yield a value for each result, of its type")
        if len(self.reductions) != len(self.results):
            raise VerifyException("expected a reduction for each result")
        for number, type in zip(self.reductions, self.result_types, strict=True):
            kind = dict(enumerate(ATOMIC_KINDS)).get(number.value.data, "assign")
            is_float = kind.endswith("f")
            if kind == "assign" or not isa(type, AnyFloat if is_float else IntegerType):
                raise VerifyException(f"a reduction does not apply to its result of type {type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_kind() -> IntegerAttr:
            start = parser.pos
            if (kind := parser.parse_str_literal()) not in ATOMIC_KINDS:
                parser.raise_error(f"expected one of {', '.join(ATOMIC_KINDS)}", start)
            return IntegerAttr(ATOMIC_KINDS.index(kind), i64)

        variables = parse_induction_variables(parser)
        parser.parse_punctuation("=")
        lower, lower_operands = _parse_bounds(parser, "lower", "max")
        parser.parse_keyword("to")
        upper, upper_operands = _parse_bounds(parser, "upper", "min")
        steps, kinds = [1] * len(variables), []
        if parser.parse_optional_keyword("step"):
            steps = parser.parse_comma_separated_list(_PARENS, parser.parse_integer)
        if parser.parse_optional_keyword("reduce"):
            kinds = parser.parse_comma_separated_list(_PARENS, parse_kind)
        types = parse_arrow_types(parser)
        op = cls.create(
            operands=[*lower_operands, *upper_operands],
            result_types=types,
            properties={
                **lower,
                **upper,
                "reductions": ArrayAttr(kinds),
                "steps": ArrayAttr(IntegerAttr(step, i64) for step in steps),
            },
            regions=[parse_body(parser, affine.YieldOp.get, variables)],
            attributes=parser.parse_optional_attr_dict(),
        )
        # xDSL's class, which it may become, checks less.
        op.verify_()
        return op
