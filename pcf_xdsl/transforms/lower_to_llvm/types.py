"""The LLVM type that stands for each source type."""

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
    ReducedPrecisionFloatType,
    TensorType,
    UnrankedMemRefType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineMap
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.types import PTR, is_vector, row_of, row_width, shape_of, struct
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.target import current_target

MAX_VECTOR_ELEMENTS = 16384
"""Code grows with the size of a vector, and LLVM aborts on one of 65536 lanes."""


def is_memref(type: Attribute) -> TypeGuard[MemRefType]:
    return isinstance(type, MemRefType)


def row_count(type: Attribute) -> int:
    return prod(shape_of(type)[:-1])


def row_type(type: Attribute) -> Attribute:
    """The type of one row of a vector along its last dimension, or that of a scalar."""
    if not is_vector(type):
        return llvm_type(type)
    if type.get_num_scalable_dims() or 0 in type.get_shape():
        raise Unsupported(f"uses {type}; only vectors of a fixed, positive size are lowered")
    if type.element_count() > MAX_VECTOR_ELEMENTS:
        raise Unsupported(f"uses {type}; tile it to at most {MAX_VECTOR_ELEMENTS} elements")
    return row_of(llvm_type(type.element_type), row_width(type))


def pointer_type(type: MemRefType) -> llvm.LLVMPointerType:
    return current_target().pointer_type(type.memory_space)


def descriptor_types(type: MemRefType) -> list[Attribute]:
    """The types of the two pointers, the offset, the sizes and the strides."""
    pointer, index = pointer_type(type), current_target().index_type
    return [pointer, pointer, *[index] * (1 + 2 * type.get_num_dims())]


def llvm_type(type: Attribute) -> Attribute:
    """The one LLVM type that MLIR uses for `type` in memory and as a result."""
    if isinstance(type, IndexType):
        return current_target().index_type
    if isa(type, IntegerType) and type.bitwidth:
        return IntegerType(type.bitwidth)
    if is_vector(type):
        result: Attribute = VectorType(element_type(row_type(type)), [row_width(type)])
        for size in reversed(type.get_shape()[:-1]):
            result = llvm.LLVMArrayType(size, result)
        return result
    if is_memref(type):
        pointer, _, index, *_ = descriptor_types(type)
        extents = [llvm.LLVMArrayType(type.get_num_dims(), index)] * 2
        return struct([pointer, pointer, index, *(extents if type.get_num_dims() else ())])
    if isinstance(type, UnrankedMemRefType):
        return struct([current_target().index_type, PTR])
    if isinstance(type, ReducedPrecisionFloatType):
        return IntegerType(type.bitwidth)
    if isinstance(type, TensorType):
        raise Unsupported(f"passes on a value of {type}; run pcf-bufferize first")
    if llvm.is_compatible_type(type) or type.name.startswith("llvm."):
        return type
    raise Unsupported(f"uses the type {type}, which has no LLVM counterpart; convert it first")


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
