"""The views that one buffer can give of another, with the most static types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.analysis.slices import Slice
from pcf_xdsl.support.mixed import Mixed, constant_of, split_mixed
from pcf_xdsl.transforms.convert_sref_to_memref.casts import layout_of, subview_type

ALIGNMENT = 64
"""Of each buffer that the pass makes, in bytes: a cache line, and the widest vector."""

BufferType = MemRefType[Attribute]
Shape = tuple[int, ...]
Current = Callable[[Mixed], Mixed]
"""Gives the value that stands for an index now, since ops on tensors are being replaced."""


def is_tensor(type: Attribute) -> bool:
    """Whether `type` is a tensor that a memref can stand for: ranked, and with no encoding."""
    return isinstance(type, TensorType) and isinstance(type.encoding, NoneAttr)


def tensor_type(value: SSAValue) -> TensorType[Attribute]:
    return cast("TensorType[Attribute]", value.type)


def buffer_type(value: SSAValue) -> BufferType:
    return cast(BufferType, value.type)


def dense_type(
    like: TensorType[Attribute] | BufferType, space: Attribute | None = None
) -> BufferType:
    return MemRefType(like.element_type, like.shape, NoneAttr(), space or NoneAttr())


def is_strided(type: BufferType) -> bool:
    return isinstance(type.layout, NoneAttr | StridedLayoutAttr)


def fits(given: BufferType, wanted: BufferType) -> bool:
    """Whether a buffer of one type is surely one of the other, which has the same shape."""
    if given.memory_space != wanted.memory_space:
        return False
    if given.layout == wanted.layout:
        return True
    if not is_strided(given) or not is_strided(wanted):
        return False
    needs = layout_of(wanted)
    if isinstance(wanted.layout, NoneAttr) and None in needs:
        return False
    return all(need in (None, has) for has, need in zip(layout_of(given), needs, strict=True))


def _typed(like: BufferType, shape: Shape, strides: Sequence[int | None]) -> BufferType:
    is_dense = isinstance(like.layout, NoneAttr)
    layout = like.layout if is_dense else StridedLayoutAttr(strides, like.get_offset())
    return MemRefType(like.element_type, shape, layout, like.memory_space)


@dataclass(frozen=True)
class Cast:
    """The same buffer, with more or fewer of its sizes in the type."""

    shape: Shape

    def type_of(self, whole: BufferType) -> BufferType:
        return MemRefType(whole.element_type, self.shape, whole.layout, whole.memory_space)

    def build(self, whole: SSAValue, type: BufferType, current: Current) -> Operation:
        return memref.CastOp.get(whole, type)


@dataclass(frozen=True)
class Subview:
    slice: Slice
    kept: tuple[int, ...]
    """The dimensions of the slice that the view has; the others have size 1."""

    @staticmethod
    def of(slice: Slice, shape: Shape) -> "Subview":
        """The view of `slice` whose rank is that of `shape`."""
        kept: list[int] = []
        to_drop = len(slice.sizes) - len(shape)
        for dimension, size in enumerate(slice.sizes):
            if to_drop and size == 1 and shape[len(kept) : len(kept) + 1] != (1,):
                to_drop -= 1
            else:
                kept.append(dimension)
        strides = [constant_of(stride) or stride for stride in slice.strides]
        return Subview(slice._replace(strides=strides), tuple(kept))

    def type_of(self, whole: BufferType) -> BufferType:
        full = subview_type(whole, *self.slice)
        if len(self.kept) == full.get_num_dims():
            return full
        shape, strides = full.get_shape(), layout_of(full)[1:]
        return _typed(full, tuple(shape[d] for d in self.kept), [strides[d] for d in self.kept])

    def build(self, whole: SSAValue, type: BufferType, current: Current) -> Operation:
        offsets, sizes, strides = ([*map(current, part)] for part in self.slice)
        return memref.SubviewOp.get(whole, offsets, sizes, strides, type)


@dataclass(frozen=True)
class Reshape:
    """Each group of dimensions collapsed into one, or made out of one if there are `sizes`."""

    groups: Sequence[Sequence[int]]
    shape: Shape
    sizes: Sequence[Mixed] | None = None

    def type_of(self, whole: BufferType) -> BufferType | None:
        """None if the dimensions to collapse may not be contiguous."""
        if isinstance(whole.layout, NoneAttr):
            return _typed(whole, self.shape, ())
        strides = self._collapsed(whole) if self.sizes is None else self._expanded(whole)
        return None if strides is None else _typed(whole, self.shape, strides)

    def _collapsed(self, whole: BufferType) -> list[int | None] | None:
        shape, strides = whole.get_shape(), layout_of(whole)[1:]
        collapsed: list[int | None] = []
        for group in self.groups:
            long = [dimension for dimension in group if shape[dimension] != 1]
            for outer, inner in pairwise(long):
                stride = strides[inner]
                if stride is None or strides[outer] != stride * shape[inner]:
                    return None
            last = long[-1] if long else group[0]
            # MLIR infers no stride from a dimension that may turn out to have size 1.
            is_known = shape[last] != DYNAMIC_INDEX or last == group[0]
            collapsed.append(strides[last] if is_known else None)
        return collapsed

    def _expanded(self, whole: BufferType) -> list[int | None]:
        expanded: list[int | None] = [1] * len(self.shape)
        for group, stride in zip(self.groups, layout_of(whole)[1:], strict=True):
            for dimension in reversed(group):
                expanded[dimension], size = stride, self.shape[dimension]
                stride = None if stride is None or size == DYNAMIC_INDEX else stride * size
        return expanded

    def build(self, whole: SSAValue, type: BufferType, current: Current) -> Operation:
        groups = ArrayAttr(ArrayAttr(IntegerAttr(d, i64) for d in group) for group in self.groups)
        properties: dict[str, Attribute] = {"reassociation": groups}
        if self.sizes is None:
            return memref.CollapseShapeOp.create(
                operands=[whole], result_types=[type], properties=properties
            )
        properties["static_output_shape"], sizes = split_mixed([*map(current, self.sizes)])
        return memref.ExpandShapeOp.create(
            operands=[whole, *sizes], result_types=[type], properties=properties
        )

    def undone(self, shape: Shape) -> "Reshape":
        """The way back to `shape`, which is static."""
        return Reshape(self.groups, shape, shape if self.sizes is None else None)


Step = Cast | Subview | Reshape
