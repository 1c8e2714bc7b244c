"""What a source value becomes: the rows of a vector or scalar, or the fields of a memref.

Neither is packed into an aggregate within a function, so the IR is short and static fields stay
Python numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import is_vector, row_width, shape_of
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.types import (
    descriptor_types,
    is_memref,
    llvm_type,
    row_count,
    row_type,
    static_layout,
)

Rows = tuple[SSAValue, ...]
"""A vector's rows along its last dimension, in row-major order. A scalar is one row."""


@dataclass(frozen=True)
class Buffer:
    """A memref's descriptor.

    A rule gets one from `Translator.buffer`, and returns one for a memref result.

    Args:
        element: The type of the elements.
        allocated: The pointer to free.
        aligned: The pointer that offsets count from.
        offset: Where the first element is, in elements.
        sizes: The size of each dimension.
        strides: The step of each dimension, in elements.

    Example:
        >>> from dataclasses import replace
        >>> def transposed(t, op):
        ...     buffer = t.buffer(op.operands[0])
        ...     return [replace(buffer, sizes=buffer.sizes[::-1], strides=buffer.strides[::-1])]
    """

    element: Attribute
    allocated: SSAValue
    aligned: SSAValue
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @property
    def layout(self) -> list[Index]:
        return [self.offset, *self.sizes, *self.strides]

    def with_layout(self, layout: Sequence[Index]) -> "Buffer":
        rank = len(layout) // 2
        return replace(
            self, offset=layout[0], sizes=layout[1 : rank + 1], strides=layout[rank + 1 :]
        )

    def typed(self, type: MemRefType) -> "Buffer":
        """This buffer, with the fields that `type` states in place of its own."""
        if type.get_num_dims() != len(self.sizes) or llvm_type(type.element_type) != self.element:
            raise Unsupported(f"gives a memref whose rank or element type is not that of {type}")
        pairs = zip(static_layout(type), self.layout, strict=True)
        return self.with_layout([own if stated is None else stated for stated, own in pairs])

    def position(self, b: Builder, indices: Sequence[Index]) -> Index:
        if len(indices) != len(self.sizes):
            raise Unsupported(f"has {len(indices)} indices for rank {len(self.sizes)}")
        return b.dot(self.offset, indices, self.strides)

    def address(self, b: Builder, indices: Sequence[Index]) -> SSAValue:
        return b.advance(self.aligned, self.position(b, indices), self.element)


Lowered = Rows | Buffer


def row_major(b: Builder, sizes: Sequence[Index]) -> list[Index]:
    strides: list[Index] = [1] if sizes else []
    for size in reversed(sizes[1:]):
        strides.insert(0, b.mul(strides[0], size))
    return strides


def contiguous(b: Builder, element: Attribute, pointer: SSAValue, sizes: Sequence[Index]) -> Buffer:
    return Buffer(element, pointer, pointer, 0, sizes, row_major(b, sizes))


def buffer_of(type: MemRefType, fields: Sequence[SSAValue]) -> Buffer:
    """The buffer with these two pointers, offset, sizes and strides."""
    pointers = Buffer(llvm_type(type.element_type), fields[0], fields[1], 0, (), ())
    return pointers.with_layout(fields[2:]).typed(type)


def fields_of(b: Builder, buffer: Buffer) -> list[SSAValue]:
    return [buffer.allocated, buffer.aligned, *map(b.value, buffer.layout)]


def row_positions(shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return product(*map(range, shape[:-1]))


# Parts: what a value needs to cross a branch.


def part_types(types: Sequence[Attribute]) -> list[Attribute]:
    result: list[Attribute] = []
    for type in types:
        if is_memref(type):
            result += descriptor_types(type)[: 2 + static_layout(type).count(None)]
        else:
            result += [row_type(type)] * row_count(type)
    return result


def to_parts(b: Builder, values: Sequence[Lowered], types: Sequence[Attribute]) -> list[SSAValue]:
    parts: list[SSAValue] = []
    for value, type in zip(values, types, strict=True):
        if not isinstance(value, Buffer):
            parts += value
        elif is_memref(type):
            pairs = zip(static_layout(type), value.layout, strict=True)
            parts += [value.allocated, value.aligned]
            parts += [b.value(own) for stated, own in pairs if stated is None]
        else:
            llvm_type(type)  # Refuses the tensor.
    return parts


def from_parts(parts: Values, types: Sequence[Attribute]) -> list[Lowered]:
    remaining = iter(parts)
    values: list[Lowered] = []
    for type in types:
        if is_memref(type):
            element = llvm_type(type.element_type)
            pointers = Buffer(element, next(remaining), next(remaining), 0, (), ())
            layout = [next(remaining) if known is None else known for known in static_layout(type)]
            values.append(pointers.with_layout(layout))
        else:
            values.append(tuple(islice(remaining, row_count(type))))
    return values


# Packed: one value of `llvm_type(type)`, for memory, results and llvm ops.


def _descriptor_paths(rank: int) -> list[tuple[int, ...]]:
    return [(0,), (1,), (2,), *product((3, 4), range(rank))]


def pack(b: Builder, value: Lowered, type: Attribute) -> SSAValue:
    if isinstance(value, Buffer):
        fields, paths = fields_of(b, value), _descriptor_paths(len(value.sizes))
    elif not is_vector(type):
        return value[0]
    else:
        fields, paths = value, row_positions(shape_of(type))
        if row_width(type) == 1:
            empty = b.poison(VectorType(value[0].type, [1]))
            fields = [b.with_lane(empty, 0, row) for row in value]
        if type.get_num_dims() <= 1:
            return fields[0]
    packed = b.poison(llvm_type(type))
    for field, path in zip(fields, paths, strict=True):
        packed = b.with_field(packed, field, *path)
    return packed


def unpack(b: Builder, packed: SSAValue, type: Attribute) -> Lowered:
    if is_memref(type):
        fields = zip(descriptor_types(type), _descriptor_paths(type.get_num_dims()), strict=True)
        return buffer_of(type, [b.field(packed, field, *path) for field, path in fields])
    if not is_vector(type):
        return (packed,)
    rows = [packed]
    if type.get_num_dims() > 1:
        row = VectorType(llvm_type(element_type(type)), [row_width(type)])
        rows = [b.field(packed, row, *path) for path in row_positions(shape_of(type))]
    return tuple(b.lane(row, 0) if row_width(type) == 1 else row for row in rows)
