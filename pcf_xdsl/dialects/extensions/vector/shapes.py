"""The ops that build a vector, take one apart, or move its elements."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.vector.common import (
    BareProperties,
    element,
    integer_array,
    integers,
    printed_in_generic_form,
    shape,
    verify_shape,
)

_MAX_RESULTS = 1 << 20


@irdl_op_definition
class ShapeCastOp(IRDLOperation):
    """The same elements, in row-major order, in another shape.

    Example:
        ```mlir
        %square = vector.shape_cast %v : vector<4xf32> to vector<2x2xf32>
        ```
    """

    name = "vector.shape_cast"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(VectorType.constr(T))
    result = result_def(VectorType.constr(T))

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, result_type: VectorType):
        super().__init__(operands=[source], result_types=[result_type])

    def verify_(self) -> None:
        types = (SSAValue.get(self.source, type=VectorType).type, self.result.type)
        if len({(type.element_count(), type.get_num_scalable_dims()) for type in types}) != 1:
            raise VerifyException("the source and the result differ in their number of elements")


@irdl_op_definition
class StepOp(IRDLOperation):
    """The vector 0, 1, 2, ...

    Example:
        ```mlir
        %counting = vector.step : vector<4xindex>
        ```
    """

    name = "vector.step"

    result = result_def(VectorType[IndexType | IntegerType])

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, length: int):
        super().__init__(result_types=[VectorType(IndexType(), [length])])

    def verify_(self) -> None:
        if self.result.type.get_num_dims() != 1:
            raise VerifyException("expected a vector of one dimension")


@irdl_op_definition
class FromElementsOp(IRDLOperation):
    """The vector of `elements`, in row-major order.

    Example:
        ```mlir
        %pair = vector.from_elements %x, %y : vector<2xf32>
        ```
    """

    name = "vector.from_elements"

    T: ClassVar = VarConstraint("T", AnyAttr())

    elements = var_operand_def(T)
    result = result_def(VectorType.constr(T))

    traits = traits_def(Pure())
    assembly_format = "$elements attr-dict `:` type($result)"

    def __init__(self, elements: Sequence[SSAValue], result_type: VectorType):
        super().__init__(operands=[elements], result_types=[result_type])

    def verify_(self) -> None:
        type = self.result.type
        if type.get_num_scalable_dims() or len(self.elements) != type.element_count():
            raise VerifyException(f"expected one operand for each element of {type}")


@irdl_op_definition
class VScaleOp(IRDLOperation):
    """The factor by which scalable dimensions are longer than their types say.

    Example:
        ```mlir
        %0 = vector.vscale
        ```
    """

    name = "vector.vscale"

    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class ToElementsOp(IRDLOperation):
    """The elements of a vector, in row-major order.

    Example:
        ```mlir
        %0, %1 = vector.to_elements %w : vector<2xf32>
        ```
    """

    name = "vector.to_elements"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(VectorType.constr(T))
    elements = var_result_def(T)

    traits = traits_def(Pure())

    def __init__(self, source: SSAValue):
        type = SSAValue.get(source, type=VectorType).type
        types = [type.element_type] * type.element_count()
        super().__init__(operands=[source], result_types=[types])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        if not isa(type := parser.parse_type(), VectorType) or type.element_count() > _MAX_RESULTS:
            parser.raise_error(f"expected a vector type of at most {_MAX_RESULTS:,} elements")
        op = cls(parser.resolve_operand(source, type))
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.source.type)

    def verify_(self) -> None:
        type = SSAValue.get(self.source, type=VectorType).type
        if type.get_num_scalable_dims() or len(self.elements) != type.element_count():
            raise VerifyException(f"expected one result for each element of {type}")


@irdl_op_definition
class TransposeOp(IRDLOperation):
    """Dimension `d` of the result is dimension `permutation[d]` of the source.

    Example:
        ```mlir
        %0 = vector.transpose %m, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
        ```
    """

    name = "vector.transpose"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(VectorType.constr(T))
    result = result_def(VectorType.constr(T))
    permutation = prop_def(DenseArrayBase[I64])

    traits = traits_def(Pure())
    assembly_format = "$source `,` $permutation attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, permutation: Sequence[int]):
        super().__init__(
            operands=[source],
            result_types=[VectorType(element(source), [shape(source)[d] for d in permutation])],
            properties={"permutation": DenseArrayBase.from_list(i64, permutation)},
        )

    def verify_(self) -> None:
        order, sizes = self.permutation.get_values(), shape(self.source)
        if sorted(order) != list(range(len(sizes))):
            raise VerifyException(f"{list(order)} is not a permutation of the source's dimensions")
        verify_shape("a result", self.result, [sizes[d] for d in order])


def _verify_slice(
    offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int], whole: Sequence[int]
) -> None:
    if any(stride != 1 for stride in strides):
        raise VerifyException("expected strides of 1")
    for offset, size, limit in zip(offsets, sizes, whole, strict=False):
        if offset < 0 or size < 1 or offset + size > limit:
            raise VerifyException(
                f"a slice of {size} at offset {offset} does not fit in a dimension of {limit}"
            )


@printed_in_generic_form
@irdl_op_definition
class ExtractStridedSliceOp(IRDLOperation):
    """A box of a vector. It has all of the last dimensions, for which no size is given.

    Example:
        ```mlir
        %row = vector.extract_strided_slice %m {offsets = [1], sizes = [1], strides = [1]}
            : vector<2x4xf32> to vector<1x4xf32>
        ```
    """

    name = "vector.extract_strided_slice"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(VectorType.constr(T))
    result = result_def(VectorType.constr(T))
    offsets = prop_def(ArrayAttr[IntegerAttr[I64]])
    sizes = prop_def(ArrayAttr[IntegerAttr[I64]])
    strides = prop_def(ArrayAttr[IntegerAttr[I64]])

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (BareProperties,)
    assembly_format = """
        $source custom<BareProperties>() attr-dict `:` type($source) `to` type($result)
    """

    def __init__(self, source: SSAValue, offsets: Sequence[int], sizes: Sequence[int]):
        lists = {"offsets": offsets, "sizes": sizes, "strides": [1] * len(sizes)}
        super().__init__(
            operands=[source],
            result_types=[VectorType(element(source), [*sizes, *shape(source)[len(sizes) :]])],
            properties={name: integer_array(values) for name, values in lists.items()},
        )

    def corner(self) -> list[int]:
        """Where the box starts, in each dimension of the source."""
        return integers(self.offsets) + [0] * (len(shape(self.source)) - len(self.offsets))

    def verify_(self) -> None:
        sizes, whole = integers(self.sizes), shape(self.source)
        if not len(self.offsets) == len(sizes) == len(self.strides) <= len(whole):
            raise VerifyException(
                "expected as many offsets as sizes and strides, and at most one per dimension"
            )
        _verify_slice(self.corner(), sizes, integers(self.strides), whole)
        verify_shape("a result", self.result, [*sizes, *whole[len(sizes) :]])


@printed_in_generic_form
@irdl_op_definition
class InsertStridedSliceOp(IRDLOperation):
    """`dest` with `source` put into its last dimensions, at `offsets`.

    Example:
        ```mlir
        %new = vector.insert_strided_slice %v, %m {offsets = [1, 2], strides = [1]}
            : vector<2xf32> into vector<2x4xf32>
        ```
    """

    name = "vector.insert_strided_slice"

    T: ClassVar = VarConstraint("T", AnyAttr())
    DEST: ClassVar = VarConstraint("DEST", VectorType.constr(T))

    source = operand_def(VectorType.constr(T))
    dest = operand_def(DEST)
    result = result_def(DEST)
    offsets = prop_def(ArrayAttr[IntegerAttr[I64]])
    strides = prop_def(ArrayAttr[IntegerAttr[I64]])

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (BareProperties,)
    assembly_format = """
        $source `,` $dest custom<BareProperties>() attr-dict `:` type($source) `into` type($dest)
    """

    def __init__(self, source: SSAValue, dest: SSAValue, offsets: Sequence[int]):
        strides = integer_array([1] * len(shape(source)))
        super().__init__(
            operands=[source, dest],
            result_types=[dest.type],
            properties={"offsets": integer_array(offsets), "strides": strides},
        )

    def box(self) -> list[range]:
        """The positions that the source takes, in each dimension of `dest`."""
        sizes = [1] * (len(self.offsets) - len(self.strides)) + [*shape(self.source)]
        return [range(at, at + n) for at, n in zip(integers(self.offsets), sizes, strict=True)]

    def verify_(self) -> None:
        whole = shape(self.dest)
        if not len(self.strides) == len(shape(self.source)) <= len(self.offsets) == len(whole):
            raise VerifyException(
                "expected an offset per dimension of the destination, a stride per dimension of "
                "the source, and a source of no higher rank than the destination"
            )
        sizes = [len(positions) for positions in self.box()]
        _verify_slice(integers(self.offsets), sizes, integers(self.strides), whole)


def _doubled(value: SSAValue) -> list[int]:
    *outer, last = shape(value) or (1,)
    return [*outer, 2 * last]


@irdl_op_definition
class InterleaveOp(IRDLOperation):
    """Elements of `lhs` and `rhs` in turn, along the last dimension.

    Example:
        ```mlir
        %0 = vector.interleave %w, %w : vector<2xf32> -> vector<4xf32>
        ```
    """

    name = "vector.interleave"

    T: ClassVar = VarConstraint("T", AnyAttr())
    HALF: ClassVar = VarConstraint("HALF", VectorType.constr(T))

    lhs = operand_def(HALF)
    rhs = operand_def(HALF)
    result = result_def(VectorType.constr(T))

    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"

    def verify_(self) -> None:
        verify_shape("a result", self.result, _doubled(self.lhs))


@irdl_op_definition
class DeinterleaveOp(IRDLOperation):
    """The elements at even and at odd places of the last dimension.

    Example:
        ```mlir
        %0, %1 = vector.deinterleave %m : vector<2x4xf32> -> vector<2x2xf32>
        ```
    """

    name = "vector.deinterleave"

    T: ClassVar = VarConstraint("T", AnyAttr())
    HALF: ClassVar = VarConstraint("HALF", VectorType.constr(T))

    source = operand_def(VectorType.constr(T))
    even = result_def(HALF)
    odd = result_def(HALF)

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"

    def verify_(self) -> None:
        if not shape(self.even):
            raise VerifyException("expected results of at least one dimension")
        verify_shape("a source", self.source, _doubled(self.even))


ADDED = (
    DeinterleaveOp,
    ExtractStridedSliceOp,
    FromElementsOp,
    InsertStridedSliceOp,
    InterleaveOp,
    ShapeCastOp,
    StepOp,
    ToElementsOp,
    TransposeOp,
    VScaleOp,
)
