"""Making and taking apart LLVM types. A row is a scalar or a vector of one dimension."""

from collections.abc import Sequence
from typing import TypeGuard

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    FixedBitwidthType,
    IntAttr,
    IntegerType,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported

PTR = llvm.LLVMPointerType()

_PACKED_BYTES: dict[Attribute, int] = {
    type: type.bitwidth // 8 for type in (f16, bf16, f32, f64, i8, i16, i32, i64)
}


def is_vector(type: Attribute) -> TypeGuard[VectorType]:
    return isinstance(type, VectorType)


def struct(fields: Sequence[Attribute]) -> llvm.LLVMStructType:
    return llvm.LLVMStructType.from_type_list(fields)


def shape_of(type: Attribute) -> tuple[int, ...]:
    """The shape of a vector; a scalar has that of a 0-d vector."""
    return type.get_shape() if isinstance(type, VectorType) else ()


def row_width(type: Attribute) -> int:
    shape = shape_of(type)
    return shape[-1] if shape else 1


def row_of(element: Attribute, width: int) -> Attribute:
    """One lane is a scalar: LLVM does not vectorize a loop that holds `<1 x float>` values."""
    return element if width == 1 else VectorType(element, [width])


def packed_bytes(element: Attribute) -> int | None:
    """The size of `element`, if a vector of it has the same layout in memory as an array."""
    return _PACKED_BYTES.get(element)


def integer_width(type: Attribute) -> int:
    element = element_type(type)
    if not isa(element, IntegerType):
        raise Unsupported(f"needs integers, but has {type}")
    return element.bitwidth


def byte_array(size: int) -> Attribute:
    return llvm.LLVMArrayType(IntAttr(size), i8)


def member_types(type: Attribute) -> Sequence[Attribute]:
    """The members of a struct, array or row."""
    if isinstance(type, llvm.LLVMStructType):
        return type.types.data
    if isinstance(type, llvm.LLVMArrayType):
        return [type.type] * type.size.data
    return [element_type(type)] * row_width(type)


def least_bytes(type: Attribute) -> int:
    """The size of `type` without its padding."""
    if isinstance(type, llvm.LLVMArrayType):
        return type.size.data * least_bytes(type.type)
    if isinstance(type, llvm.LLVMStructType) or is_vector(type):
        return sum(map(least_bytes, member_types(type)))
    return type.size if isinstance(type, FixedBitwidthType) else 8
