"""The LLVM type that stands for each source type."""

from collections.abc import Sequence
from math import prod
from typing import TypeGuard

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    TensorType,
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
from xdsl.ir.affine import AffineMap
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm.base import element_type

PTR = llvm.LLVMPointerType()

MAX_VECTOR_ELEMENTS = 16384
"""Code grows with the size of a vector, and LLVM aborts on one of 65536 lanes."""

_PACKED_BYTES: dict[Attribute, int] = {
    type: type.bitwidth // 8 for type in (f16, bf16, f32, f64, i8, i16, i32, i64)
}


class Unsupported(Exception):
    """A problem with the op that is being lowered; the translator names that op."""


def is_vector(type: Attribute) -> TypeGuard[VectorType]:
    return isinstance(type, VectorType)


def is_memref(type: Attribute) -> TypeGuard[MemRefType]:
    return isinstance(type, MemRefType)


def struct(fields: Sequence[Attribute]) -> llvm.LLVMStructType:
    return llvm.LLVMStructType.from_type_list(fields)


def shape_of(type: Attribute) -> tuple[int, ...]:
    """The shape of a vector; a scalar has that of a 0-d vector."""
    return type.get_shape() if isinstance(type, VectorType) else ()


def row_width(type: Attribute) -> int:
    shape = shape_of(type)
    return shape[-1] if shape else 1


def row_count(type: Attribute) -> int:
    return prod(shape_of(type)[:-1])


def row_of(element: Attribute, width: int) -> Attribute:
    """One lane is a scalar: LLVM does not vectorize a loop that holds `<1 x float>` values."""
    return element if width == 1 else VectorType(element, [width])


def row_type(type: Attribute) -> Attribute:
    """The type of one row of a vector along its last dimension, or that of a scalar."""
    if not is_vector(type):
        return llvm_type(type)
    if type.get_num_scalable_dims() or 0 in type.get_shape():
        raise Unsupported(f"uses {type}; only vectors of a fixed, positive size are lowered")
    if type.element_count() > MAX_VECTOR_ELEMENTS:
        raise Unsupported(f"uses {type}; tile it to at most {MAX_VECTOR_ELEMENTS} elements")
    return row_of(llvm_type(type.element_type), row_width(type))


def llvm_type(type: Attribute) -> Attribute:
    """The one LLVM type that MLIR uses for `type` in memory and as a result."""
    if isinstance(type, IndexType):
        return i64
    if isa(type, IntegerType) and type.bitwidth:
        return IntegerType(type.bitwidth)
    if is_vector(type):
        result: Attribute = VectorType(element_type(row_type(type)), [row_width(type)])
        for size in reversed(type.get_shape()[:-1]):
            result = llvm.LLVMArrayType(size, result)
        return result
    if is_memref(type):
        extents = llvm.LLVMArrayType(type.get_num_dims(), i64)
        return struct([PTR, PTR, i64, extents, extents] if type.get_num_dims() else [PTR, PTR, i64])
    if isinstance(type, TensorType):
        raise Unsupported(f"passes on a value of {type}; bufferize it to a memref first")
    if llvm.is_compatible_type(type) or type.name.startswith("llvm."):
        return type
    raise Unsupported(f"uses the type {type}, which has no LLVM counterpart; convert it first")


def packed_bytes(element: Attribute) -> int | None:
    """The size of `element`, if a vector of it has the same layout in memory as an array."""
    return _PACKED_BYTES.get(element)


def integer_width(type: Attribute) -> int:
    element = element_type(type)
    if not isa(element, IntegerType):
        raise Unsupported(f"needs integers, but has {type}")
    return element.bitwidth


def static_layout(type: MemRefType) -> list[int | None]:
    """The offset, then the sizes, then the strides, with None for what the type leaves open."""
    sizes = [None if size == DYNAMIC_INDEX else size for size in type.get_shape()]
    if isinstance(type.layout, NoneAttr):
        strides: list[int | None] = []
        stride = 1
        for size in reversed(sizes):
            strides.insert(0, stride)
            stride = None if stride is None or size is None else stride * size
        return [0, *sizes, *strides]
    if isinstance(type.layout, AffineMapAttr) and type.layout.data == AffineMap.identity(
        len(sizes)
    ):
        return static_layout(MemRefType(type.element_type, type.shape))
    given = type.get_strides()
    if given is None or len(given) != len(sizes):
        raise Unsupported(f"uses {type}; write its layout as strided<...>, a stride per dimension")
    return [type.get_offset(), *sizes, *given]
