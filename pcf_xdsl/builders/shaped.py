"""Sizes, slices and new values of ranked tensors and memrefs."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    MemRefType,
    StridedLayoutAttr,
    TensorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.slices import Dimension, size_origin
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.linalg import make_named
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.support.mixed import Mixed, split_mixed


def static_shape(sizes: Sequence[Mixed]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]


def size_of(code: Code, value: SSAValue, dim: int) -> Mixed:
    """An int if the type has it. Otherwise from where the value got its shape, to need it less."""
    origin = size_origin(value, dim)
    if not isinstance(origin, Dimension):
        return origin
    value = origin.of
    op = tensor.DimOp if isa(value.type, TensorType) else memref.DimOp
    return code.value(op.build(operands=[value, code.index(dim)], result_types=[IndexType()]))


def sizes_of(code: Code, value: SSAValue) -> list[Mixed]:
    return [size_of(code, value, dim) for dim in range(len(shape_of(value)))]


def empty(code: Code, sizes: Sequence[Mixed], element: Attribute) -> SSAValue:
    dynamic = [size for size in sizes if isinstance(size, SSAValue)]
    return code.value(tensor.EmptyOp(dynamic, TensorType(element, static_shape(sizes))))


def empty_like(code: Code, value: SSAValue) -> SSAValue:
    dynamic = [size for size in sizes_of(code, value) if isinstance(size, SSAValue)]
    return code.value(tensor.EmptyOp(dynamic, value.type))


def sizes_for(code: Code, value: SSAValue, sizes: Sequence[Mixed]) -> list[Mixed]:
    """`sizes`, which `value` has, static just where its type is."""
    pairs = zip(shape_of(value), sizes, strict=True)
    return [code.index(size) if known == DYNAMIC_INDEX else known for known, size in pairs]


def restated(code: Code, value: SSAValue, sizes: Sequence[Mixed]) -> SSAValue:
    """The same tensor, from an op that names its `sizes`."""
    sizes = sizes_for(code, value, sizes)
    if isinstance(value.owner, tensor.EmptyOp):
        return empty(code, sizes, element_type(value))
    return slice_of(code, value, [0] * len(sizes), sizes)


def filled(code: Code, scalar: SSAValue, destination: SSAValue) -> SSAValue:
    """The tensor `destination` with `scalar` in each element; or that memref, once filled."""
    fill = code.insert(make_named("fill", [scalar], destination))
    return fill.results[0] if fill.results else destination


def _slice_parts(
    offsets: Sequence[Mixed], sizes: Sequence[Mixed]
) -> tuple[list[list[SSAValue]], dict[str, Attribute]]:
    lists = {"static_offsets": offsets, "static_sizes": sizes, "static_strides": [1] * len(sizes)}
    split = {name: split_mixed(values) for name, values in lists.items()}
    return [dynamic for _, dynamic in split.values()], {n: s for n, (s, _) in split.items()}


def static_strides(type: MemRefType[Attribute]) -> list[int | None] | None:
    """Each stride that the type gives; None for a layout that is not strided."""
    if isinstance(type.layout, StridedLayoutAttr):
        return list(type.layout.get_strides())
    shape = type.get_shape()
    inner = [shape[dim + 1 :] for dim in range(len(shape))]
    strides = [None if DYNAMIC_INDEX in sizes else prod(sizes) for sizes in inner]
    return strides if type.layout == MemRefType(type.element_type, shape).layout else None


def slice_of(
    code: Code, source: SSAValue, offsets: Sequence[Mixed], sizes: Sequence[Mixed]
) -> SSAValue:
    """A slice of the same rank, with unit strides. A static slice of everything is `source`."""
    if list(shape_of(source)) == list(sizes):
        return source
    operands, properties = _slice_parts(offsets, sizes)
    element, shape = element_type(source), static_shape(sizes)
    if isa(whole := source.type, MemRefType):
        strides = static_strides(whole) or [None] * len(sizes)
        layout = StridedLayoutAttr(strides, _static_offset(whole, offsets, strides))
        op, type = memref.SubviewOp, MemRefType(element, shape, layout, whole.memory_space)
    else:
        op, type = tensor.ExtractSliceOp, TensorType(element, shape)
    return code.value(
        op.build(operands=[source, *operands], properties=properties, result_types=[type])
    )


def _static_offset(
    type: MemRefType[Attribute], offsets: Sequence[Mixed], strides: Sequence[int | None]
) -> int | None:
    total = type.layout.get_offset() if isinstance(type.layout, StridedLayoutAttr) else 0
    for offset, stride in zip(offsets, strides, strict=True):
        if offset != 0:
            if total is None or stride is None or not isinstance(offset, int):
                return None
            total += offset * stride
    return total


def inserted(
    code: Code, piece: SSAValue, into: SSAValue, offsets: Sequence[Mixed], sizes: Sequence[Mixed]
) -> SSAValue:
    """The tensor `into`, with `piece` in place of that slice."""
    if shape_of(piece) == shape_of(into) == tuple(sizes):
        return piece
    operands, properties = _slice_parts(offsets, sizes)
    return code.value(
        tensor.InsertSliceOp.build(
            operands=[piece, into, *operands], properties=properties, result_types=[into.type]
        )
    )
