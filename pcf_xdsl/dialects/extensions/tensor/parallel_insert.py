"""tensor.parallel_insert_slice."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.scf import InParallelOp
from pcf_xdsl.support.mixed import (
    Mixed,
    merge_mixed,
    parse_mixed,
    print_mixed,
    split_mixed,
    verify_mixed,
)


@irdl_op_definition
class ParallelInsertSliceOp(IRDLOperation):
    """One iteration's slice of a shared output of `scf.forall`.

    Example:
        ```mlir
        tensor.parallel_insert_slice %one into %out[%i] [1] [1] : tensor<1xf32> into tensor<4xf32>
        ```
    """

    name = "tensor.parallel_insert_slice"

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)

    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    # No effect trait: the op has no result, so with one it would count as dead.
    traits = traits_def(HasParent(InParallelOp))

    def __init__(
        self,
        source: SSAValue,
        dest: SSAValue,
        offsets: Sequence[Mixed],
        sizes: Sequence[Mixed],
        strides: Sequence[Mixed],
    ):
        static, dynamic = zip(*map(split_mixed, (offsets, sizes, strides)), strict=True)
        names = ("static_offsets", "static_sizes", "static_strides")
        super().__init__(
            operands=[source, dest, *dynamic], properties=dict(zip(names, static, strict=True))
        )

    @property
    def mixed_offsets(self) -> list[Mixed]:
        return merge_mixed(self.static_offsets, self.offsets)

    @property
    def mixed_sizes(self) -> list[Mixed]:
        return merge_mixed(self.static_sizes, self.sizes)

    @property
    def mixed_strides(self) -> list[Mixed]:
        return merge_mixed(self.static_strides, self.strides)

    def verify_(self) -> None:
        source, dest = self.source.type, self.dest.type
        assert isa(source, TensorType) and isa(dest, TensorType)
        for what, static, dynamic in (
            ("offsets", self.static_offsets, self.offsets),
            ("sizes", self.static_sizes, self.sizes),
            ("strides", self.static_strides, self.strides),
        ):
            verify_mixed(static, dynamic, what)
            if len(static) != dest.get_num_dims():
                raise VerifyException(f"expected {dest.get_num_dims()} {what}, not {len(static)}")
        if source.element_type != dest.element_type:
            raise VerifyException("the source and destination differ in element type")
        if not _drops_only_ones(self.static_sizes.get_values(), source.get_shape()):
            raise VerifyException(f"the sizes do not match the source type {source}")
        slices = (self.mixed_offsets, self.mixed_sizes, self.mixed_strides, dest.get_shape())
        for dim, bounds in enumerate(zip(*slices, strict=True)):
            if _is_outside(*bounds):
                raise VerifyException(f"the slice is out of bounds in dimension {dim}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        parser.parse_keyword("into")
        dest = parser.parse_unresolved_operand()
        offsets, sizes, strides = (parse_mixed(parser) for _ in range(3))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("into")
        op = cls(source, parser.resolve_operand(dest, parser.parse_type()), offsets, sizes, strides)
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list((self.source, self.dest), printer.print_operand, " into ")
        lists = (self.mixed_offsets, self.mixed_sizes, self.mixed_strides)
        printer.print_list(lists, lambda values: print_mixed(printer, values), " ")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list((self.source.type, self.dest.type), printer.print_attribute, " into ")


def _drops_only_ones(sizes: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether `shape` is `sizes` less some entries that are 1."""
    remaining = list(shape)
    for size in sizes:
        if remaining and remaining[0] == size:
            del remaining[0]
        elif size != 1:
            return False
    return not remaining


def _is_outside(offset: Mixed, size: Mixed, stride: Mixed, extent: int) -> bool:
    """Whether what is static in one dimension of a slice shows that it leaves the tensor."""
    if not isinstance(offset, int):
        return False
    if offset < 0:
        return True
    if extent == DYNAMIC_INDEX or size == 0:
        return False
    last = offset
    if isinstance(size, int) and isinstance(stride, int):
        last += (size - 1) * stride
    return offset >= extent or not 0 <= last < extent
