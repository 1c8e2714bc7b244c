"""Which loops of a structured op may be tiled, reordered or split, and what its body is like."""

from collections.abc import Sequence
from functools import cache
from math import inf, nan
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.dialects.arith import IntegerOverflowAttr
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerType,
    MemRefType,
    bf16,
    f16,
    f32,
    f64,
)
from xdsl.dialects.builtin import StridedLayoutAttr as Strided
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis, Runs, behavior_of, is_pure
from pcf_xdsl.analysis.calls import function_of
from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import plain_dims, shape_of
from pcf_xdsl.support.fast_math import allows
from pcf_xdsl.support.mixed import constant_of
from pcf_xdsl.support.rewriting import ancestors


class Linear(NamedTuple):
    """A constant plus a multiple of each of some loops."""

    terms: tuple[tuple[int, int], ...]
    """Pairs of a loop and its factor, which is not zero."""
    constant: int


@cache
def linear(expr: AffineExpr) -> Linear | None:
    """None for an expression with a division, a remainder or a symbol."""
    match expr:
        case AffineConstantExpr():
            return Linear((), expr.value)
        case AffineDimExpr():
            return Linear(((expr.position, 1),), 0)
        case AffineBinaryOpExpr() if (a := linear(expr.lhs)) and (b := linear(expr.rhs)):
            if expr.kind is AffineBinaryOpKind.Add:
                factors, constant = dict(a.terms), a.constant + b.constant
                for loop, factor in b.terms:
                    factors[loop] = factors.get(loop, 0) + factor
            elif expr.kind is AffineBinaryOpKind.Mul and not (a.terms and b.terms):
                scale = b.constant if a.terms else a.constant
                factors = {loop: factor * scale for loop, factor in a.terms or b.terms}
                constant = a.constant * b.constant
            else:
                return None
            return Linear(tuple(term for term in sorted(factors.items()) if term[1]), constant)
        case _:
            return None


def independent_loops(view: Structured) -> list[int]:
    """The loops along which each output has its own elements, whatever the iterator types say."""
    outputs = view.maps[len(view.inputs) :]
    return [
        loop
        for loop in range(view.num_loops)
        if all(AffineDimExpr(loop) in map.results for map in outputs)
    ]


def is_elementwise(view: Structured) -> bool:
    return len(view.outputs) == 1 and len(independent_loops(view)) == view.num_loops


def is_copy(view: Structured) -> bool:
    """Whether the op only moves each element of its input, perhaps to a transposed place."""
    return (
        len(view.inputs) == 1
        and is_elementwise(view)
        and view.yielded[0] is view.body.args[0]
        and len(plain_dims(view.maps[0]) or ()) == view.num_loops
    )


def element_taken(view: Structured, extract: tensor.ExtractOp) -> tuple[AffineExpr, ...] | None:
    """The results of an indexing map that would give the op what `extract`, in its body, reads."""
    source, indices, element = extract.tensor, Indices(), list[AffineExpr]()
    if view.op.is_ancestor(source.owner):
        return None
    for dim, (index, size) in enumerate(zip(extract.indices, shape_of(source), strict=True)):
        if (number := constant_of(index)) is not None and 0 <= number < size:
            element.append(AffineConstantExpr(number))
            continue
        length = indices.size(source, dim)
        match select := index.owner:
            # A broadcast reads at 0 if the size is 1, where its loop is at 0 in any case.
            case arith.SelectOp(cond=OpResult(op=arith.CmpiOp() as test)) if (
                test.predicate.value.data == arith.CMPI_COMPARISON_OPERATIONS.index("eq")
                and (indices.linear(test.lhs), constant_of(test.rhs)) == (length, 1)
                and constant_of(select.lhs) == 0
            ):
                index = select.rhs
            case _:
                pass
        if not (isinstance(index.owner, IndexOp) and index.owner.parent is view.body):
            return None
        loop = AffineDimExpr(index.owner.dim.value.data)
        if not any(
            indices.size(operand, map.results.index(loop)) == length
            for operand, map in zip(view.operands, view.maps, strict=True)
            if loop in map.results
        ):
            return None
        element.append(loop)
    return tuple(element)


def sliceable_loops(view: Structured) -> set[int]:
    """The loops of which a part needs just a slice of each operand, with the same maps."""
    loops = set(range(view.num_loops))
    for map in view.maps:
        for expr in map.results:
            form = linear(expr)
            if form is None or form.constant < 0 or any(factor < 0 for _, factor in form.terms):
                loops -= expr.used_dims()
    return loops


def has_pure_body(view: Structured) -> bool:
    return all(is_pure(op) for op in view.body.ops if op.next_op is not None)


def why_not_reorderable(view: Structured, analysis: Analysis) -> str | None:
    """Why the op's independent loops cannot run in any order, or None if they can."""
    if not view.outputs or not has_pure_body(view):
        return "its body has effects beyond its outputs"
    if any(map.num_symbols for map in view.maps):
        return "its indexing maps have symbols"
    for position in range(len(view.inputs), len(view.operands)):
        output, map = view.operands[position], view.maps[position]
        if plain_dims(map) is None:
            return "an output's indexing map does more than pick loops"
        if not isa(output.type, MemRefType):
            continue
        if may_overlap_itself(output.type):
            return "the layout of an output may give two elements one address"
        is_elementwise = len(map.results) == view.num_loops
        for number, (other, its_map) in enumerate(zip(view.operands, view.maps, strict=True)):
            in_place = is_elementwise and other is output and its_map == map
            if number == position or in_place or not isinstance(other.type, MemRefType):
                continue
            if analysis.aliases.may_alias(output, other):
                return "an output may share memory with another operand"
    return None


def may_overlap_itself(type: MemRefType[Attribute]) -> bool:
    if not isinstance(type.layout, Strided):
        return type.layout != MemRefType(type.element_type, type.get_shape()).layout
    pairs = zip(type.layout.get_strides(), type.get_shape(), strict=True)
    span = 1
    for stride, size in sorted((stride or 0, size) for stride, size in pairs if size != 1):
        if stride < span:
            return True
        span = inf if size == DYNAMIC_INDEX else stride * size
    return False


_IDENTITIES = {
    "arith.addf": -0.0,
    "arith.mulf": 1.0,
    **dict.fromkeys(["arith.addi", "arith.ori", "arith.xori", "arith.maxui"], 0),
    **dict.fromkeys(["arith.andi", "arith.minui"], -1),
    "arith.muli": 1,
}
_ROUNDING = "arith.addf", "arith.mulf"
_EXTREMES = {"arith.maximumf": -1, "arith.maxnumf": -1, "arith.minimumf": 1, "arith.minnumf": 1}
_LARGEST: dict[Attribute, float] = {
    f16: (2 - 2**-10) * 2.0**15,
    bf16: (2 - 2**-7) * 2.0**127,
    f32: (2 - 2**-23) * 2.0**127,
    f64: (2 - 2**-52) * 2.0**1023,
}


def identity_of(combiner: Operation) -> float | None:
    """The number that `combiner` leaves any other unchanged with, and that its flags admit."""
    type = combiner.results[0].type
    if sign := _EXTREMES.get(combiner.name):
        if combiner.name.endswith("numf") and not allows(combiner, FastMathFlag.NO_NANS):
            return nan
        limit = _LARGEST.get(type) if allows(combiner, FastMathFlag.NO_INFS) else inf
        return limit and sign * limit
    if combiner.name in ("arith.maxsi", "arith.minsi") and isa(type, IntegerType | IndexType):
        limit = 2 ** ((type.bitwidth if isinstance(type, IntegerType) else 64) - 1)
        return -limit if combiner.name == "arith.maxsi" else limit - 1
    return _IDENTITIES.get(combiner.name)


def combiners(view: Structured) -> Sequence[Operation] | None:
    """For each output, the associative op that alone reads it and gives its new element."""
    found: list[Operation] = []
    for argument, new in zip(view.body.args[len(view.inputs) :], view.yielded, strict=True):
        if not (isinstance(new, OpResult) and new.has_one_use() and argument.has_one_use()):
            return None
        if argument not in new.op.operands or identity_of(new.op) is None:
            return None
        found.append(new.op)
    return found


def may_reassociate(view: Structured) -> bool:
    """Whether the reductions may take their elements in any order and grouping."""
    found = combiners(view)
    return found is not None and all(map(_is_associative, found))


def _is_associative(combiner: Operation) -> bool:
    if isinstance(flags := combiner.properties.get("overflowFlags"), IntegerOverflowAttr):
        return not flags.data  # A part of a sum may overflow where the whole does not.
    return combiner.name not in _ROUNDING or allows(combiner, FastMathFlag.REASSOC)


def splittable_loops(view: Structured) -> list[int]:
    """The reduction loops of which each part may give a partial result for all of every output."""
    if not (view.op.results and may_reassociate(view)):
        return []
    outputs = view.maps[len(view.inputs) :]
    return [i for i in range(view.num_loops) if all(i not in map.used_dims() for map in outputs)]


def filler(value: SSAValue) -> SSAValue | None:
    """The scalar that a structured op has put in every element of the tensor `value`."""
    if not (isinstance(value, OpResult) and (view := structured(value.op))):
        return None
    if len(view.body.ops) != 1 or not view.overwrites(len(view.inputs) + value.index):
        return None
    scalar = view.yielded[value.index]
    if scalar in view.body.args:
        scalar = view.operands[view.body.args.index(scalar)]
    return scalar if scalar.type == view.yielded[value.index].type else None


def outside_parallel_ops(analysis: Analysis) -> list[Operation]:
    """The ops that no team of workers runs, whether directly or through calls."""

    def is_inside(op: Operation) -> bool:
        return any(behavior_of(outer).runs in _SPREAD for outer in ancestors(op))

    called = analysis.calls.reached_from(is_inside)
    return [op for op in analysis.ops if not is_inside(op) and function_of(op) not in called]


_SPREAD = Runs.PER_WORKER, Runs.PARALLEL_LOOP, Runs.LATER
