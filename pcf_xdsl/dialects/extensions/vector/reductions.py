"""The ops that combine the elements of vectors."""

from collections.abc import Sequence
from enum import auto
from typing import ClassVar, Self

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    VectorType,
)
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.dialects.extensions.vector.common import (
    BareProperties,
    NoEffectUnlessMasked,
    element,
    printed_in_generic_form,
    shape,
    verify_shape,
)
from pcf_xdsl.support.syntax import KeywordAttr, add_attributes, parse_types

_ADD = CombiningKindAttr(CombiningKindFlag.ADD)
_NO_FLAGS = FastMathFlagsAttr("none")


def verify_kind(kind: str, type: Attribute) -> None:
    if kind not in ("add", "mul") and kind.endswith("f") != isinstance(type, AnyFloat):
        raise VerifyException(f"the kind <{kind}> does not apply to {type}")


class _WithFastMath(IRDLOperation):
    """Only IREE has these flags. It spells out `none` in generic form, which MLIR 22 ignores."""

    fastmath = opt_prop_def(FastMathFlagsAttr, default_value=_NO_FLAGS)


class IteratorType(StrEnum):
    PARALLEL = auto()
    REDUCTION = auto()


@irdl_attr_definition
class IteratorTypeAttr(KeywordAttr[IteratorType]):
    """Whether the result of a `vector.contract` has a dimension, or sums over it.

    Example:
        ```mlir
        #vector.iterator_type<parallel>
        ```
    """

    name = "vector.iterator_type"
    KEYWORDS = IteratorType


def _print_operands(printer: Printer, op: Operation) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands, printer.print_ssa_value)


@irdl_op_definition
class ContractOp(_WithFastMath):
    """Combines `acc` with the products of `lhs` and `rhs`, as in a matrix product.

    Each map says which loops index one operand. Narrower operands are widened first.

    Example:
        ```mlir
        %product = vector.contract {
          indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>,
                           affine_map<(i, k) -> (i)>],
          iterator_types = ["parallel", "reduction"]
        } %matrix, %column, %sum : vector<2x4xf32>, vector<4xf32> into vector<2xf32>
        ```
    """

    name = "vector.contract"

    ACC: ClassVar = VarConstraint("ACC", AnyAttr())

    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def(ACC)
    result = result_def(ACC)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    kind = prop_def(CombiningKindAttr, default_value=_ADD)

    traits = traits_def(NoEffectUnlessMasked())

    def loops(self) -> list[list[int]]:
        """For `lhs`, `rhs` and `acc`: the loop that indexes each of its dimensions."""
        results = (map.data.results for map in self.indexing_maps)
        return [[e.position for e in each if isinstance(e, AffineDimExpr)] for each in results]

    def loop_sizes(self) -> list[int]:
        sizes = {
            loop: size
            for loops, operand in zip(self.loops()[:2], self.operands, strict=False)
            for loop, size in zip(loops, shape(operand), strict=True)
        }
        if len(sizes) != len(self.iterator_types):
            raise VerifyException("expected each loop to index the lhs or the rhs")
        return [sizes[loop] for loop in sorted(sizes)]

    def verify_(self) -> None:
        count = len(self.iterator_types)
        if len(self.indexing_maps) != 3:
            raise VerifyException("expected an indexing map for each of the three operands")
        for map, loops, value in zip(self.indexing_maps, self.loops(), self.operands, strict=True):
            is_projection = len(set(loops)) == len(map.data.results) == len(shape(value))
            if not is_projection or map.data.num_dims != count or map.data.num_symbols:
                raise VerifyException(
                    f"expected {map} to pick one of {count} loops for each dimension of "
                    f"{value.type}"
                )
        sizes, kept = self.loop_sizes(), self.loops()[2]
        for loops, value in zip(self.loops(), self.operands, strict=True):
            verify_shape("an operand", value, [sizes[loop] for loop in loops])
        kinds = enumerate(self.iterator_types)
        if any((loop in kept) != (kind.data == IteratorType.PARALLEL) for loop, kind in kinds):
            raise VerifyException("expected the parallel loops, and no others, to index the result")
        if element(self.lhs) != element(self.rhs):
            raise VerifyException("expected the lhs and the rhs to have one element type")
        verify_kind(self.kind.data, element(self.acc))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_attribute()
        if not isinstance(attributes, DictionaryAttr):
            parser.raise_error("expected a dictionary with indexing_maps and iterator_types")
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        entries = {"kind": _ADD, **attributes.data, **parser.parse_optional_attr_dict()}
        if isa(words := entries.get("iterator_types"), ArrayAttr[StringAttr]):
            if not all(word.data in tuple(IteratorType) for word in words):
                parser.raise_error('expected iterator types "parallel" or "reduction"')
            kinds = (IteratorTypeAttr(IteratorType(word.data)) for word in words)
            entries["iterator_types"] = ArrayAttr(kinds)
        parser.parse_punctuation(":")
        types = parse_types(parser)
        parser.parse_keyword("into")
        result = parser.parse_type()
        operands = parser.resolve_operands(names, [*types, result], parser.pos)
        return add_attributes(cls.create(operands=operands, result_types=[result]), entries)

    def print(self, printer: Printer) -> None:
        words = ArrayAttr(StringAttr(str(kind.data)) for kind in self.iterator_types)
        entries = {name: value for name, value in self.properties.items() if value != _NO_FLAGS}
        printer.print_op_attributes(dict(sorted((entries | {"iterator_types": words}).items())))
        _print_operands(printer, self)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list(self.operand_types[:2], printer.print_attribute)
        printer.print_string(" into ")
        printer.print_attribute(self.result.type)


@irdl_op_definition
class OuterProductOp(IRDLOperation):
    """Each element of `lhs` times `rhs`, a vector or a scalar; combined with `acc`, if given.

    Example:
        ```mlir
        %0 = vector.outerproduct %w, %v : vector<2xf32>, vector<4xf32>
        ```
    """

    name = "vector.outerproduct"

    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(VectorType)
    result = result_def(VectorType)
    kind = prop_def(CombiningKindAttr, default_value=_ADD)

    traits = traits_def(NoEffectUnlessMasked())

    def verify_(self) -> None:
        rhs_rank = int(isinstance(self.rhs.type, VectorType))
        if len(shape(self.lhs)) != 1 or len(shape(self.rhs)) != rhs_rank:
            raise VerifyException("expected a 1-D vector, and a 1-D vector or a scalar")
        if len({element(value) for value in (*self.operands, self.result)}) != 1:
            raise VerifyException("expected the operands and the result to have one element type")
        verify_shape("a result", self.result, shape(self.lhs) + shape(self.rhs))
        if self.acc is not None and self.acc.type != self.result.type:
            raise VerifyException("expected an accumulator of the result's type")
        verify_kind(self.kind.data, element(self.result))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        entries = {"kind": _ADD, **parser.parse_optional_attr_dict()}
        parser.parse_punctuation(":")
        types = parse_types(parser)
        if len(types) != 2 or not isa(types[0], VectorType):
            parser.raise_error("expected a vector type, and a vector or scalar type")
        factors: Sequence[VectorType] = [type for type in types if isa(type, VectorType)]
        result = VectorType(
            factors[0].element_type,
            [size for type in factors for size in type.get_shape()],
            ArrayAttr(flag for type in factors for flag in type.scalable_dims),
        )
        operands = parser.resolve_operands(names, [*types, result][: len(names)], parser.pos)
        return add_attributes(cls.create(operands=operands, result_types=[result]), entries)

    def print(self, printer: Printer) -> None:
        _print_operands(printer, self)
        kind = {} if self.kind == _ADD else {"kind": self.kind}
        printer.print_op_attributes(self.attributes | kind)
        printer.print_string(" : ")
        printer.print_list(self.operand_types[:2], printer.print_attribute)


@irdl_op_definition
class MultiReductionOp(_WithFastMath):
    """Combines `acc` with the elements along some dimensions of `source`.

    Example:
        ```mlir
        %0 = vector.multi_reduction <maxnumf>, %m, %x [0, 1] : vector<2x4xf32> to f32
        ```
    """

    name = "vector.multi_reduction"

    ACC: ClassVar = VarConstraint("ACC", AnyAttr())

    source = operand_def(VectorType)
    acc = operand_def(ACC)
    result = result_def(ACC)
    kind = prop_def(CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase[I64])

    traits = traits_def(NoEffectUnlessMasked())
    assembly_format = """
        $kind `,` $source `,` $acc (`fastmath` `` $fastmath^)? attr-dict $reduction_dims
        `:` type($source) `to` type($result)
    """

    def kept_dimensions(self) -> list[int]:
        reduced = self.reduction_dims.get_values()
        return [d for d in range(len(shape(self.source))) if d not in reduced]

    def verify_(self) -> None:
        sizes, kept = shape(self.source), self.kept_dimensions()
        if len(kept) + len(self.reduction_dims) != len(sizes):
            raise VerifyException("expected distinct dimensions of the source to reduce")
        verify_shape("a result", self.result, [sizes[d] for d in kept])
        if element(self.source) != element(self.result):
            raise VerifyException("expected the source and the result to have one element type")
        verify_kind(self.kind.data, element(self.source))


@printed_in_generic_form
@irdl_op_definition
class ScanOp(IRDLOperation):
    """The running combination along one dimension, and its last value.

    An exclusive scan starts with `initial_value`. An inclusive one does not use it.

    Example:
        ```mlir
        %0, %1 = "vector.scan"(%m, %w) <{inclusive = true, kind = #vector.kind<add>,
            reduction_dim = 1 : i64}> : (vector<2x4xf32>, vector<2xf32>)
            -> (vector<2x4xf32>, vector<2xf32>)
        ```
    """

    name = "vector.scan"

    T: ClassVar = VarConstraint("T", AnyAttr())
    WHOLE: ClassVar = VarConstraint("WHOLE", VectorType.constr(T))
    LAST: ClassVar = VarConstraint("LAST", VectorType.constr(T))

    source = operand_def(WHOLE)
    initial_value = operand_def(LAST)
    dest = result_def(WHOLE)
    accumulated_value = result_def(LAST)
    kind = prop_def(CombiningKindAttr)
    reduction_dim = prop_def(IntegerAttr[I64])
    inclusive = prop_def(BoolAttr)

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (BareProperties,)
    assembly_format = """
        $kind `,` $source `,` $initial_value custom<BareProperties>() attr-dict
        `:` type($source) `,` type($initial_value)
    """

    def verify_(self) -> None:
        sizes, along = shape(self.source), self.reduction_dim.value.data
        if not 0 <= along < len(sizes):
            raise VerifyException(f"the source has no dimension {along}")
        verify_shape("an initial value", self.initial_value, sizes[:along] + sizes[along + 1 :])
        verify_kind(self.kind.data, element(self.source))


ADDED = (ContractOp, IteratorTypeAttr, MultiReductionOp, OuterProductOp, ScanOp)
