"""Types, constants and strings as LLVM IR."""

import struct
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from math import prod
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    BFloat16Type,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    Float16Type,
    Float32Type,
    Float64Type,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    VectorType,
    i1,
    i8,
)
from xdsl.ir import Attribute
from xdsl.utils.exceptions import LLVMTranslationException
from xdsl.utils.hints import isa

from pcf_xdsl.formats.weights import Layout, as_written, elements_of, held_size
from pcf_xdsl.native.backend import ir
from pcf_xdsl.support.limits import MAX_CONSTANT_BYTES

_LONG_ARRAY = 1024

_stock_type = import_module("xdsl.backend.llvm.convert_type").convert_type


class _BFloatType(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloatType)

    def __hash__(self) -> int:
        return hash(_BFloatType)


def ir_type(type: Attribute) -> Any:
    """As xDSL's `convert_type`, with bf16 at any depth."""
    if isinstance(type, BFloat16Type):
        return _BFloatType()
    if isinstance(type, llvm.LLVMArrayType):
        return ir.ArrayType(ir_type(type.type), type.size.data)
    if isinstance(type, llvm.LLVMStructType):
        return ir.LiteralStructType(map(ir_type, type.types))
    if isa(type, VectorType) and llvm.is_compatible_type(type):
        return ir.VectorType(ir_type(type.element_type), type.element_count())
    return _stock_type(type)


def members(type: Attribute) -> list[Attribute] | None:
    """The types inside an array, a struct or a vector; None for a scalar."""
    if isinstance(type, llvm.LLVMArrayType):
        return [type.type] * type.size.data
    if isinstance(type, llvm.LLVMStructType):
        return list(type.types)
    return [type.element_type] * type.element_count() if isa(type, VectorType) else None


def aggregate(type: Attribute, elements: list[str]) -> str:
    """The constant of an array, struct or vector type with these elements."""
    inner = members(type) or ()
    if isinstance(type, llvm.LLVMStructType):
        pairs = zip(inner, elements, strict=True)
        return f"{{{', '.join(f'{ir_type(member)} {text}' for member, text in pairs)}}}"
    prefix = f"{ir_type(inner[0])} " if inner else ""
    typed = ", ".join(prefix + text for text in elements)
    return f"[{typed}]" if isinstance(type, llvm.LLVMArrayType) else f"<{typed}>"


def quoted(text: str | bytes) -> str:
    """A string literal or a name in quotes, in which no byte can end the token."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'"{"".join(plain)}"'


def _numbers(type: Attribute, data: bytes) -> Iterator[str]:
    """The text of each number in `data`, which is packed as xDSL's dense elements are."""
    if isinstance(type, Float16Type | BFloat16Type):
        letter = "H" if isinstance(type, Float16Type) else "R"
        return (f"0x{letter}{bits:04X}" for (bits,) in struct.iter_unpack("<H", data))
    if isinstance(type, Float32Type | Float64Type):
        return (f"0x{struct.pack('>d', x).hex().upper()}" for x in type.iter_unpack(data))
    if isa(type, IntegerType) and Layout.of(type).is_wide:
        starts = range(0, len(data), size := held_size(type))
        return (_scalar(type, int.from_bytes(data[i : i + size], "little")) for i in starts)
    if isinstance(type, IntegerType | IndexType):
        numbers = type.iter_unpack(data)
        return map(str, (number & 1 for number in numbers) if type == i1 else numbers)
    raise LLVMTranslationException(f"constants of type {type} are not supported")


def _scalar(type: Attribute, value: float) -> str:
    if isinstance(type, IntegerType) and isinstance(value, int):
        half = 1 << type.bitwidth >> 1
        return str((value + half) % (2 * half) - half) if half > 1 else str(value & 1)
    if not isinstance(type, AnyFloat) or not isinstance(value, float):
        raise LLVMTranslationException(f"{value} is not a constant of type {type}")
    return next(_numbers(type, type.pack([FloatAttr(value, type).value.data])))


def _from_elements(type: Attribute, numbers: Iterator[str]) -> str:
    inner = members(type)
    if inner is None:
        return next(numbers)
    if isinstance(type, llvm.LLVMArrayType) and members(type.type) is None:
        return aggregate(type, list(islice(numbers, len(inner))))
    return aggregate(type, [_from_elements(member, numbers) for member in inner])


def _element_count(type: Attribute) -> int:
    if isinstance(type, llvm.LLVMArrayType):
        return type.size.data * _element_count(type.type)
    inner = members(type)
    return 1 if inner is None else sum(map(_element_count, inner))


def constant(type: Attribute, value: Attribute) -> str:
    """The text of the attribute `value` as a constant of `type`."""
    if isinstance(value, StringAttr | BytesAttr):
        data = value.data.encode() if isinstance(value, StringAttr) else value.data
        if type != llvm.LLVMArrayType(len(data), i8):
            raise LLVMTranslationException(f"a string of {len(data)} bytes is not a {type}")
        return f"c{quoted(data)}"
    if isa(value, IntegerAttr) or isa(value, FloatAttr):
        return _scalar(type, value.value.data)
    if (elements := elements_of(value)) is None:
        raise LLVMTranslationException(f"{value} is not a number, a string or dense elements")
    element, data = elements.get_element_type(), _all_bytes(type, elements)
    return _from_elements(type, _numbers(element, data)) if any(data) else "zeroinitializer"


def _all_bytes(type: Attribute, value: DenseIntOrFPElementsAttr) -> bytes:
    data, size, count = value.data.data, held_size(value.get_element_type()), _element_count(type)
    if len(data) == size and prod(value.get_shape()) == count <= MAX_CONSTANT_BYTES // size:
        return data * count
    if len(data) != count * size:
        raise LLVMTranslationException(f"{len(data) // size} elements do not fill a {type}")
    return data


def memory_image(type: Attribute, value: Attribute) -> bytes | None:
    """The bytes of a long array that is not all zeros, if its elements need no padding."""
    if (elements := elements_of(value)) is None or _element_count(type) < _LONG_ARRAY:
        return None
    element, inner = elements.get_element_type(), type
    while isinstance(inner, llvm.LLVMArrayType):
        inner = inner.type
    if inner != element or Layout.of(element).written != (size := held_size(element)):
        return None
    data = as_written(element, _all_bytes(type, elements))
    return data if size in (1, 2, 4, 8) and data.strip(b"\0") else None


def byte_string(data: bytes) -> str:
    """A constant with its type. Unlike `constant`, this takes no call for each element."""
    escaped = data.hex("\\")
    return f'[{len(data)} x i8] c"\\{escaped}"'
