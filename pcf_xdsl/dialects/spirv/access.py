"""Loads, stores and copies."""

from typing import Self

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.attributes import MemoryAccessAttr, StorageClassAttr
from pcf_xdsl.dialects.spirv.constraints import pointee_of, require
from pcf_xdsl.dialects.spirv.memory import verify_pointee
from pcf_xdsl.dialects.spirv.types import (
    PointerType,
)
from pcf_xdsl.support.syntax import add_attributes


class AccessOp(IRDLOperation):
    """A load, a store or a copy. Its syntax spells a pointer's type as `"Class" ... : pointee`."""

    memory_access = opt_prop_def(MemoryAccessAttr)
    alignment = opt_prop_def(IntegerAttr)

    def verify_access(self, prefix: str = "") -> None:
        access = self.properties.get(f"{prefix}memory_access")
        aligned = isinstance(access, MemoryAccessAttr) and "Aligned" in access
        alignment = self.properties.get(f"{prefix}alignment")
        require(
            aligned == (alignment is not None),
            "an alignment and the Aligned memory access go together",
        )
        if isa(alignment, IntegerAttr):
            count = alignment.value.data
            require(count > 0 and count.bit_count() == 1, "an alignment must be a power of two")

    @staticmethod
    def parse_pointer(parser: Parser) -> tuple[StorageClassAttr, UnresolvedOperand]:
        return StorageClassAttr.parse_quoted(parser), parser.parse_unresolved_operand()

    @staticmethod
    def parse_access(parser: Parser, prefix: str = "") -> dict[str, Attribute]:
        if not parser.parse_optional_punctuation("["):
            return {}
        found: dict[str, Attribute] = {
            f"{prefix}memory_access": MemoryAccessAttr.parse_quoted(parser)
        }
        if parser.parse_optional_punctuation(","):
            found[f"{prefix}alignment"] = syntax.parse_word(parser)
        parser.parse_punctuation("]")
        return found

    @staticmethod
    def print_pointer(printer: Printer, pointer: SSAValue) -> None:
        if isinstance(pointer.type, PointerType):
            printer.print_string(f' "{pointer.type.storage_class.text}" ')
        printer.print_ssa_value(pointer)

    def print_access(self, printer: Printer, prefix: str = "") -> None:
        access = self.properties.get(f"{prefix}memory_access")
        alignment = self.properties.get(f"{prefix}alignment")
        if isinstance(access, MemoryAccessAttr):
            suffix = f", {alignment.value.data}" if isa(alignment, IntegerAttr) else ""
            printer.print_string(f' ["{access.text}"{suffix}]')


@irdl_op_definition
class LoadOp(AccessOp):
    """`spirv.Load "Function" %pointer ["Aligned", 4] : f32`

    Example:
        ```mlir
        %0 = spirv.Load "Input" %1 : i32
        ```
    """

    name = "spirv.Load"

    pointer = operand_def(PointerType)
    value = result_def()

    def __init__(self, pointer: SSAValue) -> None:
        super().__init__(operands=[pointer], result_types=[pointee_of(pointer.type)])

    def verify_(self) -> None:
        verify_pointee(self.pointer, self.value.type)
        self.verify_access()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        storage_class, pointer = cls.parse_pointer(parser)
        attributes = cls.parse_access(parser) | parser.parse_optional_attr_dict()
        type = PointerType(syntax.parse_type_suffix(parser), storage_class)
        return add_attributes(cls(parser.resolve_operand(pointer, type)), attributes)

    def print(self, printer: Printer) -> None:
        self.print_pointer(printer, self.pointer)
        self.print_access(printer)
        syntax.print_attributes(printer, self)
        syntax.print_type_suffix(printer, self.value.type)


@irdl_op_definition
class StoreOp(AccessOp):
    """`spirv.Store "Function" %pointer, %value : f32`

    Example:
        ```mlir
        spirv.Store "Function" %0, %1 : i32
        ```
    """

    name = "spirv.Store"

    pointer = operand_def(PointerType)
    value = operand_def()

    def __init__(self, pointer: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[pointer, value])

    def verify_(self) -> None:
        verify_pointee(self.pointer, self.value.type)
        self.verify_access()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        storage_class, pointer = cls.parse_pointer(parser)
        parser.parse_punctuation(",")
        value = parser.parse_unresolved_operand()
        attributes = cls.parse_access(parser)
        type = syntax.parse_type_suffix(parser)
        op = cls(
            parser.resolve_operand(pointer, PointerType(type, storage_class)),
            parser.resolve_operand(value, type),
        )
        return add_attributes(op, attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        self.print_pointer(printer, self.pointer)
        printer.print_string(", ")
        printer.print_ssa_value(self.value)
        self.print_access(printer)
        syntax.print_type_suffix(printer, self.value.type)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class CopyMemoryOp(AccessOp):
    """`spirv.CopyMemory "Function" %target, "Uniform" %source : f32`"""

    name = "spirv.CopyMemory"

    target = operand_def(PointerType)
    source = operand_def(PointerType)
    source_memory_access = opt_prop_def(MemoryAccessAttr)
    source_alignment = opt_prop_def(IntegerAttr)

    def verify_(self) -> None:
        verify_pointee(self.target, pointee_of(self.source.type))
        self.verify_access()
        self.verify_access("source_")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pointers = [cls.parse_pointer(parser)]
        parser.parse_punctuation(",")
        pointers.append(cls.parse_pointer(parser))
        attributes = cls.parse_access(parser)
        if parser.parse_optional_punctuation(","):
            attributes |= cls.parse_access(parser, "source_")
        type = syntax.parse_type_suffix(parser)
        operands = [parser.resolve_operand(p, PointerType(type, kind)) for kind, p in pointers]
        attributes |= parser.parse_optional_attr_dict()
        return add_attributes(cls.create(operands=operands), attributes)

    def print(self, printer: Printer) -> None:
        self.print_pointer(printer, self.target)
        printer.print_string(",")
        self.print_pointer(printer, self.source)
        self.print_access(printer)
        if self.source_memory_access is not None:
            printer.print_string(",")
            self.print_access(printer, "source_")
        syntax.print_type_suffix(printer, pointee_of(self.target.type))
        syntax.print_attributes(printer, self)


OPS: list[type[Operation]] = [LoadOp, StoreOp, CopyMemoryOp]
