"""Type rules that ops on tensors, memrefs and vectors have in common."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnySignlessIntegerType,
    IndexType,
    MemRefType,
    ShapedType,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import base
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

ANY_MEMREF = base(MemRefType) | base(UnrankedMemRefType)
ANY_TENSOR = base(TensorType) | base(UnrankedTensorType)


def mask_type(type: Attribute) -> Attribute:
    """`type` with `i1` elements."""
    if isa(type, VectorType):
        return VectorType(i1, type.shape, type.scalable_dims)
    if isa(type, TensorType):
        return TensorType(i1, type.shape, type.encoding)
    return UnrankedTensorType(i1) if isinstance(type, UnrankedTensorType) else i1


def verify_same_shape(source: Attribute, destination: Attribute) -> None:
    """Check that the shapes can be equal at run time."""
    if isinstance(source, ShapedType) and isinstance(destination, ShapedType):
        old, new = source.get_shape(), destination.get_shape()
        pairs = zip(old, new, strict=False)
        if len(old) != len(new) or any(a != b and DYNAMIC_INDEX not in (a, b) for a, b in pairs):
            raise VerifyException("Expected source and destination to have the same shape.")


def verify_same_element(source: Attribute, destination: Attribute) -> None:
    if get_element_type_or_self(source) != get_element_type_or_self(destination):
        raise VerifyException("Expected source and destination to have the same element type.")


def verify_compatible(source: Attribute, destination: Attribute) -> None:
    verify_same_shape(source, destination)
    verify_same_element(source, destination)


def verify_dynamic_sizes(sizes: Sequence[SSAValue], type: ShapedType) -> None:
    if len(sizes) != (wanted := type.get_shape().count(DYNAMIC_INDEX)):
        raise VerifyException(f"expected {wanted} dynamic sizes for {type}, not {len(sizes)}")


def verify_indices(indices: Sequence[object], type: Attribute) -> None:
    assert isinstance(type, ShapedType)
    if len(indices) != type.get_num_dims():
        raise VerifyException(f"expected {type.get_num_dims()} indices, not {len(indices)}")


def verify_reshape(source: Attribute, shape: Attribute, result: Attribute) -> None:
    """The rules of `tensor.reshape` and `memref.reshape`."""
    verify_same_element(source, result)
    assert isinstance(shape, ShapedType)
    extent = get_element_type_or_self(shape)
    if shape.get_num_dims() != 1 or not isa(extent, AnySignlessIntegerType | IndexType):
        raise VerifyException("the shape must have one dimension, and hold integers")
    if not isinstance(result, ShapedType):
        return
    if shape.get_shape() != (result.get_num_dims(),):
        raise VerifyException("the shape must have an entry for each dimension of the result")
    if isinstance(source, ShapedType):
        old, new = source.get_shape(), result.get_shape()
        if DYNAMIC_INDEX not in (*old, *new) and prod(old) != prod(new):
            raise VerifyException("the source and the result differ in their number of elements")
