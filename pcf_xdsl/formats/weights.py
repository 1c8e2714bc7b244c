"""Constant arrays, held as bytes: `dense<...>` and the blobs of `dense_resource<...>`.

xDSL holds each element sign-extended in 1, 2, 4 or 8 bytes. MLIR's text holds it zero-extended in
the fewest bytes. The functions here convert between the two with no Python number per element.
"""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, cast

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    AnyFloat,
    Builtin,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerType,
    Signedness,
    TensorType,
)
from xdsl.ir import Attribute
from xdsl.printer import Printer
from xdsl.utils.hints import isa

_MAX_LISTED = 100
"""Like MLIR and xDSL, we print more elements than this in hexadecimal."""

_MAX_LISTED_BOOLEANS = 1 << 16
"""MLIR 22 and IREE do not read each other's hexadecimal i1, but both read a list."""

_ALIGNMENT_BYTES = 4


def _unsupported(message: str) -> Exception:
    # Imported late, since every `xdsl-opt` that reads a file imports this module.
    from pcf_xdsl.support.diagnostics import Unsupported

    return Unsupported(message)


@dataclass(frozen=True)
class Layout:
    """How the numbers of one element type lie in bytes. A complex element is two numbers."""

    bits: int
    is_signed: bool
    parts: int = 1

    @staticmethod
    def of(type: Attribute) -> "Layout":
        if isa(type, ComplexType):
            part = Layout.of(type.element_type)
            return Layout(part.bits, part.is_signed, 2)
        if isa(type, IntegerType):
            return Layout(type.bitwidth, type.signedness.data is not Signedness.UNSIGNED)
        if isinstance(type, AnyFloat | IndexType):
            return Layout(64 if isinstance(type, IndexType) else type.bitwidth, False)
        raise _unsupported(f"a constant cannot hold elements of {type}")

    @property
    def written(self) -> int:
        """The bytes of a number in MLIR's text."""
        return max(1, -(-self.bits // 8))

    @property
    def is_wide(self) -> bool:
        """Whether xDSL cannot unpack these numbers. We hold them as they are written."""
        return self.bits > 64


def held_size(type: Attribute) -> int:
    """The bytes of one element in a `dense` attribute."""
    layout = Layout.of(type)
    return layout.written * layout.parts if layout.is_wide else cast(Any, type).compile_time_size


def _resized(data: bytes, old: int, new: int, bits: int, extends_sign: bool) -> bytes:
    """Numbers of `old` bytes as ones of `new` bytes, whose spare bits are the sign or zero."""
    if old == new and bits == 8 * new:
        return data
    top, used = divmod(max(bits, 1) - 1, 8)
    mask, sign = (2 << used) - 1, (1 << used) * extends_sign
    result, tops = bytearray(len(data) // old * new), data[top::old]
    for byte in range(top):
        result[byte::new] = data[byte::old]
    fitted = bytes(b | (255 - mask) if b & sign else b & mask for b in range(256))
    result[top::new] = tops.translate(fitted)
    for byte in range(top + 1, new):
        result[byte::new] = tops.translate(bytes(255 * bool(b & sign) for b in range(256)))
    return bytes(result)


def _unpacked_bits(data: bytes, count: int) -> bytes:
    result = bytearray(8 * len(data))
    for bit in range(8):
        result[bit::8] = data.translate(bytes(b >> bit & 1 for b in range(256)))
    return bytes(result[:count])


def _packed_bits(data: bytes) -> bytes:
    number = sum(int.from_bytes(data[bit::8], "little") << bit for bit in range(8))
    return number.to_bytes(-(-len(data) // 8), "little")


def from_written(type: Attribute, count: int, data: bytes) -> bytes | None:
    """The bytes to hold for `count` elements written as `data`, which may be one for all.

    None if no layout of MLIR 22, IREE or xDSL has that length.
    """
    layout, held = Layout.of(type), held_size(type)
    if (layout.bits, layout.parts) == (1, 1) and len(data) == -(-count // 8):
        # MLIR 22 packs eight to a byte, where IREE takes a byte for each.
        data = _unpacked_bits(data, count)
    for size in (layout.written * layout.parts, held):
        if len(data) in (size * count, size):
            old, new = size // layout.parts, held // layout.parts
            return _resized(data, old, new, layout.bits, layout.is_signed and not layout.is_wide)
    return None


def as_written(type: Attribute, data: bytes) -> bytes:
    """Held elements, with each number zero-extended in the fewest bytes."""
    layout = Layout.of(type)
    return _resized(data, held_size(type) // layout.parts, layout.written, layout.bits, False)


def is_splat(data: bytes, size: int) -> bool:
    return data.startswith(memoryview(data)[size:])


def dense(type: Any, data: bytes) -> DenseIntOrFPElementsAttr:
    """The attribute of the shaped `type` that holds `data`: all its elements, or one for all.

    xDSL's class is final, and prints by making a Python number of each element. Where that would
    be slow or wrong, this one instance gets a printer of its own.
    """
    element = type.get_element_type()
    if Layout.of(element).is_wide:
        # Its constructor would count the elements, which it cannot do for these.
        attr = object.__new__(DenseIntOrFPElementsAttr)
        vars(attr).update(type=type, data=BytesAttr(data))
    else:
        attr = DenseIntOrFPElementsAttr.new((type, BytesAttr(data)))
        if len(attr) <= _MAX_LISTED and _survives_unpacking(attr) and not _mixes_zeros(attr):
            return attr
    vars(attr)["print_without_type"] = partial(_print, type, data)
    return attr


def _survives_unpacking(attr: DenseIntOrFPElementsAttr) -> bool:
    """A signalling NaN does not."""
    return cast(Any, attr.get_element_type()).pack(attr.get_values()) == attr.data.data


def _mixes_zeros(attr: DenseIntOrFPElementsAttr) -> bool:
    """Whether the elements differ although they compare equal, as 0.0 and -0.0 do."""
    data = attr.data.data
    return bool(data) and not is_splat(data, len(data) // len(attr)) and attr.is_splat()


def _print(type: Any, data: bytes, printer: Printer) -> None:
    element = type.get_element_type()
    layout, size = Layout.of(element), held_size(element)
    if data and is_splat(data, size):
        data = data[:size]
    is_boolean, count = (layout.bits, layout.parts) == (1, 1), len(data) // size
    if not layout.is_wide and count <= (_MAX_LISTED_BOOLEANS if is_boolean else _MAX_LISTED):
        listed = DenseIntOrFPElementsAttr.new((TensorType(element, [count]), BytesAttr(data)))
        if count <= 1 and _survives_unpacking(listed):
            return listed.print_without_type(printer)
        if _survives_unpacking(listed):
            with printer.delimited("dense<", ">"):
                _print_rows(element, listed.get_values(), type.get_shape(), printer)
            return
    written = as_written(element, data)
    digits = (_packed_bits(written) if is_boolean else written).hex().upper()
    for text in ('dense<"0x', digits, '">'):
        printer.print_string(text)


def _print_rows(element: Any, values: Any, shape: tuple[int, ...], printer: Printer) -> None:
    if shape:
        length = len(values) // shape[0]
        rows = (values[start : start + length] for start in range(0, len(values), length))
        with printer.in_square_brackets():
            printer.print_list(rows, lambda row: _print_rows(element, row, shape[1:], printer))
    elif isinstance(value := values[0], tuple):
        printer.print_complex(cast(Any, value), element)
    elif isinstance(value, float):
        printer.print_float(value, element)
    else:
        printer.print_int(value, element)


class Handle(str):
    """The name in a `dense_resource`, as it is printed. It carries the blob to every copy."""

    alignment = b""
    data: bytes | None = None

    def load(self, text: str) -> None:
        """Take the blob from its text: `0x`, the alignment, and the elements."""
        start = 2 + 2 * _ALIGNMENT_BYTES
        if not text.startswith("0x") or len(text) < start:
            raise ValueError("expected 0x, four bytes of alignment, and the elements")
        self.alignment, self.data = bytes.fromhex(text[2:start]), bytes.fromhex(text[start:])


def handle_of(attr: DenseResourceAttr) -> Handle:
    name = attr.resource_handle.data
    if isinstance(name, Handle):
        return name
    # xDSL's own parser keeps blobs in one table for the whole process.
    handle, table = Handle(name), Builtin.get_interface(OpAsmDialectInterface)
    if table is not None and (text := table.lookup(name)):
        handle.load(text)
    return handle


def elements_of(attr: Attribute | None) -> DenseIntOrFPElementsAttr | None:
    """A `dense` or a `dense_resource` as the former, and None for any other attribute.

    It may hold one element for all. Raises `Unsupported` for a resource without its data.
    """
    if not isinstance(attr, DenseResourceAttr):
        return attr if isa(attr, DenseIntOrFPElementsAttr) else None
    handle, type = handle_of(attr), cast(Any, attr.type)
    if handle.data is None:
        raise _unsupported(
            f"the file has no blob for dense_resource<{handle}>; print it again with its "
            "dialect_resources, and with no flag that elides constants"
        )
    element, count = type.get_element_type(), prod(type.get_shape())
    data = from_written(element, count, handle.data)
    if data is None or len(data) != count * held_size(element):
        raise _unsupported(
            f"the blob of dense_resource<{handle}> has {len(handle.data):,} bytes, "
            f"which are not the elements of a {type}"
        )
    return dense(type, data)
