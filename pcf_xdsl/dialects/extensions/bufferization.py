"""The bufferization ops that xDSL lacks, and its own ops on any layout, space and shape."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import IndexType, TensorType, UnitAttr, UnrankedTensorType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_result_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._shapes import ANY_MEMREF, ANY_TENSOR, verify_compatible
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader, stand_in_definition
from pcf_xdsl.dialects.extensions._widened import Respelled, Widened, reader_of_both
from pcf_xdsl.support.syntax import (
    parse_indices,
    parse_typed_values,
    parse_value,
    print_typed_values,
)

__all__ = [
    "CloneOp",
    "DeallocOp",
    "DeallocTensorOp",
    "MaterializeInDestinationOp",
    "ToBufferOp",
    "ToTensorOp",
]


@irdl_op_definition
class DeallocOp(IRDLOperation):
    """Frees each of `memrefs` whose condition holds, unless one of `retained` is a view of it.

    A buffer that is listed twice is freed once. Each result says whether one of `retained` is a
    view of a buffer that would have been freed, and so has become its owner.

    ```
    %owns = bufferization.dealloc (%m : memref<4xf32>) if (%c) retain (%r : memref<4xf32>)
    ```

    Example:
        ```mlir
        bufferization.dealloc (%m : memref<4xf32>) if (%c)
        ```
    """

    name = "bufferization.dealloc"

    memrefs = var_operand_def(ANY_MEMREF)
    conditions = var_operand_def(i1)
    retained = var_operand_def(ANY_MEMREF)
    updated_conditions = var_result_def(i1)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        memrefs: Sequence[SSAValue],
        conditions: Sequence[SSAValue],
        retained: Sequence[SSAValue] = (),
    ):
        super().__init__(
            operands=[memrefs, conditions, retained], result_types=[[i1] * len(retained)]
        )

    def verify_(self) -> None:
        if len(self.memrefs) != len(self.conditions):
            raise VerifyException("expected a condition for each memref")
        if len(self.retained) != len(self.results):
            raise VerifyException("expected a result for each retained memref")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memrefs = conditions = retained = ()
        if parser.parse_optional_punctuation("("):
            memrefs = parse_typed_values(parser)
            parser.parse_punctuation(")")
            parser.parse_keyword("if")
            conditions = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parse_value(parser, i1)
            )
        if parser.parse_optional_keyword("retain"):
            with parser.in_parens():
                retained = parse_typed_values(parser)
        op = cls(memrefs, conditions, retained)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        if self.memrefs:
            with printer.delimited(" (", ") if "):
                print_typed_values(printer, self.memrefs)
            printer.print_operands(self.conditions)
        if self.retained:
            with printer.delimited(" retain (", ")"):
                print_typed_values(printer, self.retained)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class DeallocTensorOp(IRDLOperation):
    """Frees a tensor's buffer: `bufferization.dealloc_tensor %t : tensor<4xf32>`.

    Example:
        ```mlir
        bufferization.dealloc_tensor %t : tensor<4xf32>
        ```
    """

    name = "bufferization.dealloc_tensor"

    tensor = operand_def(ANY_TENSOR)

    assembly_format = "$tensor attr-dict `:` type($tensor)"


class AllocTensorOp(StandIn, bufferization.AllocTensorOp):
    """xDSL's class holds `memory_space` as an attribute."""

    def as_parsed(self) -> Operation:
        if "memory_space" in self.properties:
            self.attributes["memory_space"] = self.properties.pop("memory_space")
        return super().as_parsed()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes, copy, hint = parse_indices(parser, parser.Delimiter.PAREN), None, None
        if parser.parse_optional_keyword("copy"):
            with parser.in_parens():
                copy = parser.parse_unresolved_operand()
        if parser.parse_optional_keyword("size_hint"):
            parser.parse_punctuation("=")
            hint = parse_value(parser, IndexType())
        attributes = parser.parse_optional_properties_dict() | parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        op = cls(type, sizes, copy and parser.resolve_operand(copy, type), hint)
        op.attributes.update(attributes)
        return op


class _Conversion(Widened):
    def verify_(self) -> None:
        verify_compatible(self.operands[0].type, self.results[0].type)


@stand_in_definition
class CloneOp(_Conversion, bufferization.CloneOp):
    """A copy in a new buffer, whose type may say more or less than the source's.

    Example:
        ```mlir
        %r0 = bufferization.clone %m : memref<4xf32> to memref<?xf32>
        ```
    """

    input = operand_def(ANY_MEMREF)
    output = result_def(ANY_MEMREF)

    assembly_format = bufferization.CloneOp.assembly_format


@stand_in_definition
class ToTensorOp(_Conversion, bufferization.ToTensorOp):
    """What a memref of any layout and memory space holds: `ToTensorOp(buffer, restrict=True)`.

    Example:
        ```mlir
        %r0 = bufferization.to_tensor %sm restrict writable
            : memref<?xf32, strided<[?], offset: ?>> to tensor<?xf32>
        ```
    """

    memref = operand_def(ANY_MEMREF)
    tensor = result_def(ANY_TENSOR)

    assembly_format = bufferization.ToTensorOp.assembly_format


@stand_in_definition
class ToBufferOp(_Conversion, Respelled, bufferization.ToBufferOp):
    """The buffer of a tensor, in any layout and memory space: `ToBufferOp(tensor, type)`.

    Example:
        ```mlir
        %r0 = bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32, 1 : i64>
        ```
    """

    tensor = operand_def(ANY_TENSOR)
    memref = result_def(ANY_MEMREF)

    assembly_format = (
        "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)"
    )

    def __init__(self, tensor: SSAValue, result_type: Attribute, read_only: bool = False):
        super().__init__(
            operands=[tensor],
            result_types=[result_type],
            properties={"read_only": UnitAttr() if read_only else None},
        )


@stand_in_definition
class MaterializeInDestinationOp(Widened, bufferization.MaterializeInDestinationOp):
    """Puts a tensor into a memref, or into the buffer of a tensor, of a shape that can be equal.

    Example:
        ```mlir
        %r0 = bufferization.materialize_in_destination %t in %dt
            : (tensor<4xf32>, tensor<?xf32>) -> tensor<?xf32>
        ```
    """

    source = operand_def(ANY_TENSOR)
    dest = operand_def(ANY_TENSOR | ANY_MEMREF)
    result = opt_result_def(ANY_TENSOR)

    assembly_format = bufferization.MaterializeInDestinationOp.assembly_format

    def verify_(self) -> None:
        verify_compatible(self.source.type, self.dest.type)
        is_tensor = isinstance(self.dest.type, TensorType | UnrankedTensorType)
        if self.result_types != ((self.dest.type,) if is_tensor else ()):
            raise VerifyException("expected a result, of its type, only for a tensor destination")


EXTENSION = Extension(
    added=[DeallocOp, DeallocTensorOp],
    stand_ins=[
        *map(reader, (AllocTensorOp, CloneOp, MaterializeInDestinationOp, ToTensorOp)),
        reader_of_both(ToBufferOp),
    ],
)
