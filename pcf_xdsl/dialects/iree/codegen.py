"""IREE's workgroup scope, its forall mappings, and its bridges between tensors and buffers."""

from abc import ABC
from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    IntAttr,
    MemRefType,
    TensorType,
)
from xdsl.ir import Attribute, Data, Dialect, Operation, ParametrizedAttribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree import hints
from pcf_xdsl.dialects.iree.hal import WorkgroupCountOp, WorkgroupIdOp
from pcf_xdsl.dialects.pcf import Numbering, ScopeAttr

__all__ = [
    "IREECodegen",
    "LoadFromBufferOp",
    "LocalMappingAttr",
    "StoreToBufferOp",
    "WorkgroupMappingAttr",
    "WorkgroupScopeAttr",
]


class NumberedMappingAttr(Data[int], ABC):
    """A forall mapping that is just a dimension, 0 being the fastest varying."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class LocalMappingAttr(NumberedMappingAttr):
    """Orders a forall's dimensions, and leaves the hardware open.

    Example:
        ```mlir
        #iree_codegen.local_mapping<1>
        ```
    """

    name = "iree_codegen.local_mapping"


@irdl_attr_definition
class WorkgroupMappingAttr(ParametrizedAttribute):
    """`<x>`, `<y>`, `<z>`, then `<z:1>`, `<z:2>` for dimensions that share z.

    Example:
        ```mlir
        #iree_codegen.workgroup_mapping<x>
        ```
    """

    name = "iree_codegen.workgroup_mapping"

    dimension: IntAttr

    def __init__(self, dimension: int) -> None:
        super().__init__(IntAttr(dimension))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            dimension = "xyz".index(parser.parse_keyword_in(("x", "y", "z")))
            if dimension == 2 and parser.parse_optional_punctuation(":"):
                dimension += parser.parse_integer(allow_boolean=False, allow_negative=False)
        return [IntAttr(dimension)]

    def print_parameters(self, printer: Printer) -> None:
        dimension = self.dimension.data
        printer.print_string(f"<{'xyz'[dimension]}>" if dimension < 3 else f"<z:{dimension - 2}>")


@irdl_attr_definition
class WorkgroupScopeAttr(ScopeAttr):
    """The workgroups of a dispatch; with `<linearize>`, numbered along one dimension.

    Example:
        ```mlir
        #iree_codegen.workgroup_scope
        ```
    """

    name = "iree_codegen.workgroup_scope"

    linearize: BoolAttr

    def __init__(self, linearize: bool = False) -> None:
        super().__init__(BoolAttr.from_bool(linearize))

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(WorkgroupIdOp(dimension)).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(WorkgroupCountOp(dimension)).result

    @property
    def native_num_ids(self) -> int:
        return 3

    @property
    def numbering(self) -> Numbering:
        return Numbering.LINEARIZE if self.linearize.value.data else Numbering.FIRST

    @property
    def memory_space(self) -> None:
        return None

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("hal",)

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        return mapping.dimension.data if isinstance(mapping, WorkgroupMappingAttr) else None

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        linearize = False
        if parser.parse_optional_punctuation("<"):
            linearize = parser.parse_optional_keyword("linearize") is not None
            parser.parse_punctuation(">")
        return [BoolAttr.from_bool(linearize)]

    def print_parameters(self, printer: Printer) -> None:
        if self.linearize.value.data:
            printer.print_string("<linearize>")


def _verify_same_contents(op: Operation, tensor: Attribute, buffer: Attribute) -> None:
    assert isa(tensor, TensorType) and isa(buffer, MemRefType)
    shapes = tensor.get_shape(), buffer.get_shape()
    if (
        tensor.element_type != buffer.element_type
        or len(shapes[0]) != len(shapes[1])
        or any(len({*sizes} - {DYNAMIC_INDEX}) > 1 for sizes in zip(*shapes, strict=True))
    ):
        raise VerifyException(f"'{op.name}' needs {tensor} and {buffer} to hold the same elements")


@irdl_op_definition
class LoadFromBufferOp(IRDLOperation):
    """The elements that a memref has now, as a tensor.

    Example:
        ```mlir
        %value = iree_codegen.load_from_buffer %view
            : memref<?x4xf32, strided<[?, ?], offset: ?>> -> tensor<?x4xf32>
        ```
    """

    name = "iree_codegen.load_from_buffer"

    buffer = operand_def(MemRefType[Attribute])
    tensor = result_def(TensorType[Attribute])

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($tensor)"

    def __init__(self, buffer: SSAValue | Operation, result_type: Attribute) -> None:
        super().__init__(operands=[buffer], result_types=[result_type])

    def verify_(self) -> None:
        _verify_same_contents(self, self.tensor.type, self.buffer.type)


@irdl_op_definition
class StoreToBufferOp(IRDLOperation):
    """Writes the elements of a tensor to a memref of the same shape.

    Example:
        ```mlir
        iree_codegen.store_to_buffer %value, %buffer : tensor<?x4xf32> into memref<?x4xf32>
        ```
    """

    name = "iree_codegen.store_to_buffer"

    tensor = operand_def(TensorType[Attribute])
    buffer = operand_def(MemRefType[Attribute])

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$tensor `,` $buffer attr-dict `:` type($tensor) `into` type($buffer)"

    def __init__(self, tensor: SSAValue | Operation, buffer: SSAValue | Operation) -> None:
        super().__init__(operands=[tensor, buffer])

    def verify_(self) -> None:
        _verify_same_contents(self, self.tensor.type, self.buffer.type)


IREECodegen = Dialect(
    "iree_codegen",
    [LoadFromBufferOp, StoreToBufferOp, *hints.CODEGEN_OPS],
    [LocalMappingAttr, WorkgroupMappingAttr, WorkgroupScopeAttr],
)
