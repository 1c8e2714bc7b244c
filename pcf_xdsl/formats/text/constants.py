"""Reading `dense<...>` and `dense_resource<...>`, and printing a module with its blobs."""

from collections.abc import Callable
from io import StringIO
from itertools import chain, count
from math import prod
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    DenseIntOrFPElementsAttr,
    IntegerType,
    ModuleOp,
    RankedStructure,
    TensorType,
)
from xdsl.printer import Printer
from xdsl.utils.hints import isa
from xdsl.utils.mlir_lexer import MLIRTokenKind

from pcf_xdsl.formats.weights import Handle, Layout, dense, from_written, held_size
from pcf_xdsl.support.xdsl_private import LiteralElement, OpenParser

_EXPANDED_SPLAT_BYTES = 1 << 26
"""xDSL's passes expect a splat to hold every element, so a file's splats do, up to this total."""


class _HandlePrinter(Printer):
    handles: dict[str, Handle]

    def print_resource_handle(self, dialect: str, handle: str) -> None:
        if isinstance(handle, Handle):
            self.handles[handle] = handle
        super().print_resource_handle(dialect, handle)


class ModuleWithResources(ModuleOp):
    """A module whose text ends with the blobs that it uses. xDSL's `str` leaves them out."""

    def __str__(self) -> str:
        printer = _HandlePrinter(stream := StringIO())
        printer.handles = {}
        printer.print_op(self)
        blobs = [
            f'      {name}: "0x{handle.alignment.hex().upper()}{handle.data.hex().upper()}"'
            for name, handle in printer.handles.items()
            if handle.data is not None
        ]
        if not blobs:
            return stream.getvalue()
        opening = "\n\n{-#\n  dialect_resources: {\n    builtin: {\n"
        return "".join([stream.getvalue(), opening, ",\n".join(blobs), "\n    }\n  }\n#-}"])


class ConstantParser(OpenParser):
    """With `shares_blobs`, they also go to xDSL's table, from which its drivers print them."""

    def __init__(self, ctx: Context, input: str, name: str, shares_blobs: bool) -> None:
        super().__init__(ctx, input, name)
        self._shares_blobs = shares_blobs
        self._handles: dict[str, Handle] = {}
        self._room_for_splats = _EXPANDED_SPLAT_BYTES

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        module = super().parse_module(allow_implicit_module)
        if self.token.kind is MLIRTokenKind.FILE_METADATA_BEGIN:
            self.parse_file_metadata()
        if any(handle.data is not None for handle in self._handles.values()):
            cast(object, module).__class__ = ModuleWithResources
        return module

    def _number(self, literal: LiteralElement, type: AnyDenseElement) -> Any:
        # Infinities and NaNs are printed as their bits, which xDSL reads as a whole number.
        if not (isinstance(type, AnyFloat) and literal.span.text.startswith("0x")):
            return literal.to_type(self, type)
        bits = literal.to_int(self)
        if bits >> type.bitwidth:
            self.raise_error(f"too many bits for {type}", literal.span)
        return type.unpack(bits.to_bytes(type.compile_time_size, "little"), 1)[0]

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        self.parse_punctuation("<", " in dense attribute")
        digits, literal = self.parse_optional_str_literal(), None
        if digits is None and self.token.kind is not MLIRTokenKind.GREATER:
            literal = self.parse_dense_literal()
        self.parse_punctuation(">", " in dense attribute")
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = cast(RankedStructure[AnyDenseElement], self.parse_dense_type())
        element, shape = type.get_element_type(), list(type.get_shape())
        length, size = prod(shape), held_size(element)
        if digits is not None:
            data = self._from_digits(element, length, digits)
        elif literal is None:
            if length:
                self.raise_error("Expected at least one element in the dense literal, but got None")
            data = b""
        elif literal[1] in ([], shape):
            data = self._packed(element, [self._number(each, element) for each in literal[0]])
        else:
            self.raise_error(
                f"Shape mismatch in dense literal. Expected {shape} shape from the type, "
                f"but got {literal[1]} shape."
            )
        if len(data) == size != length * size <= self._room_for_splats:
            self._room_for_splats -= length * size
            data *= length
        return dense(type, data)

    def _from_digits(self, element: AnyDenseElement, length: int, digits: str) -> bytes:
        try:
            written = bytes.fromhex(digits[2:] if digits.startswith("0x") else "?")
        except ValueError:
            self.raise_error("Hex string in denseAttr is invalid")
        if (data := from_written(element, length, written)) is None:
            layout = Layout.of(element)
            found, rest = divmod(len(written), layout.written * layout.parts)
            self.raise_error(
                f"Shape mismatch in dense literal. Expected {length} elements from the type, "
                f"but got {found} elements{' and part of another' if rest else ''}."
            )
        return data

    def _packed(self, element: AnyDenseElement, numbers: list[Any]) -> bytes:
        layout = Layout.of(element)
        if not layout.is_wide:
            row = cast(Any, TensorType(element, [len(numbers)]))
            return DenseIntOrFPElementsAttr.from_list(row, numbers).data.data
        if not isa(element, IntegerType):
            self.raise_error(
                f"a constant of {element} can be read only in hexadecimal; print it with "
                "--mlir-print-elementsattrs-with-hex-if-larger=0"
            )
        wrapped = (element.get_normalized_value(n) % (1 << layout.bits) for n in numbers)
        return b"".join(number.to_bytes(layout.written, "little") for number in wrapped)

    def read_resource_handle(self, dialect_name: str, interface: OpAsmDialectInterface) -> str:
        if dialect_name != "builtin":
            return super().read_resource_handle(dialect_name, interface)
        key = self.parse_identifier_or_str_literal(" for resource handle")
        if key not in self._handles:
            name = _as_printed(key)
            if self._shares_blobs:
                # That table serves the whole process, so the name may be taken.
                names = chain([name], (_as_printed(f"{key}_{n}") for n in count()))
                name = next(each for each in names if interface.lookup(each) is None)
                interface.declare_resource(name)
            self._handles[key] = Handle(name)
        return self._handles[key]

    def read_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        if dialect_name != "builtin":
            return super().read_resource(dialect_name, interface)
        handle = cast(Handle, self.read_resource_handle(dialect_name, interface))
        self.parse_punctuation(":")
        start, text = self.pos, self.parse_str_literal()
        try:
            handle.load(text)
        except ValueError as error:
            self.raise_error(f"got an error when parsing a resource: {error}", start)
        if self._shares_blobs:
            interface.parse_resource(handle, text)

    def read_external_resources(self) -> None:
        """These are settings of the tool that wrote the file, such as a reproducer's pipeline."""

        def skip_entries(skip_value: Callable[[], object]) -> None:
            def skip_entry() -> None:
                self.parse_identifier_or_str_literal()
                self.parse_punctuation(":")
                skip_value()

            self.parse_comma_separated_list(self.Delimiter.BRACES, skip_entry)

        skip_entries(lambda: skip_entries(self.parse_attribute))


def _as_printed(key: str) -> str:
    Printer(stream := StringIO()).print_identifier_or_string_literal(key)
    return stream.getvalue()
