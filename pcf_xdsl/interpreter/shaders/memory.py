"""The memory of variables, and pointers into it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from xdsl.ir import Attribute

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.types import member_type
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.shaders.values import Mask, form_of, is_aggregate

Variable: TypeAlias = spirv.GlobalVariableOp | spirv.VariableOp


class Layout(Protocol):
    """Where the parts of a type lie, in bytes. It is the same on every device."""

    @property
    def size(self) -> int: ...

    @property
    def stride(self) -> int: ...

    @property
    def count(self) -> int: ...

    @property
    def element(self) -> Layout | None: ...

    @property
    def members(self) -> Sequence[tuple[int, Layout]] | None: ...


class Shape:
    """A type at its layout."""

    def __init__(self, type: Attribute, layout: Layout) -> None:
        self.type, self.layout = type, layout

    @cached_property
    def element(self) -> Shape | None:
        layout = self.layout.element
        return None if layout is None else Shape(member_type(self.type, None), layout)

    @cached_property
    def parts(self) -> list[tuple[int, Shape]]:
        layout = self.layout
        if self.element is not None:
            return [(index * layout.stride, self.element) for index in range(layout.count)]
        members = enumerate(layout.members or ())
        return [(at, Shape(member_type(self.type, i), part)) for i, (at, part) in members]

    @cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """None for an array or a struct."""
        if isinstance(self.type, spirv.PointerType):
            raise Unsupported("the interpreter keeps no pointers in variables")
        return None if is_aggregate(self.type) else form_of(self.type)[0]

    @cached_property
    def offsets(self) -> Array:
        """Those of the scalars of a number, a vector or a matrix, in its shape."""
        return np.array([at + part.offsets for at, part in self.parts] or 0)

    @cached_property
    def grain(self) -> int:
        """The size of its smallest scalar."""
        inner = [self.element] if self.element else [part for _, part in self.parts]
        return min((part.grain for part in inner), default=self.layout.size or 8)

    @cached_property
    def bytes(self) -> Array:
        """The offsets of all but its padding, scalar by scalar."""
        if not self.parts:
            return np.arange(self.layout.size)
        return np.concatenate([at + part.bytes for at, part in self.parts])

    def part_at(self, indices: Sequence[int]) -> tuple[int, Shape]:
        offset, shape = 0, self
        for index in indices:
            at, shape = shape.parts[index]
            offset += at
        return offset, shape

    def indices_at(self, offset: int) -> list[int]:
        """The path to the scalar that holds a byte."""
        found = ((i, at, part) for i, (at, part) in enumerate(self.parts) if at <= offset)
        for index, at, part in found:
            if offset - at in part.bytes:
                return [index, *part.indices_at(offset - at)]
        return []


@dataclass(eq=False)
class Storage:
    """Some bytes. Where each lane has its own copy of a variable, the copies are in a row."""

    data: Array
    grain: int
    """No access is to less than this many bytes, which are a cell."""
    defined: Array | None = None
    """Which cells have a value; None if all do."""
    kind: int | None = None
    """`BUFFERS` or `SHARED`, if its accesses can race."""
    first_cell: int = 0
    """Buffers that overlap give their common cells the same numbers."""
    origins: dict[int, Cell] = field(default_factory=dict[int, "Cell"])
    """For a cell with no value, the unwritten one that was last copied to it."""
    _views: dict[np.dtype[Any], Array] = field(default_factory=dict["np.dtype[Any]", Array])

    @staticmethod
    def unwritten(size: int, grain: int, kind: int | None = None) -> Storage:
        return Storage(np.zeros(size, np.uint8), grain, np.zeros(size // grain + 1, bool), kind)

    def view(self, dtype: np.dtype[Any]) -> Array:
        if (view := self._views.get(dtype)) is None:
            whole = len(self.data) // dtype.itemsize * dtype.itemsize
            view = self._views[dtype] = self.data[:whole].view(dtype)
        return view

    def read(self, shape: Shape, offsets: Array) -> Any:
        if (dtype := shape.dtype) is None:
            return tuple(self.read(part, offsets + at) for at, part in shape.parts)
        return self.view(dtype)[_positions(shape, dtype, offsets)]

    def write(self, shape: Shape, offsets: Array, value: Any, mask: Mask) -> None:
        if (dtype := shape.dtype) is None:
            for (at, part), member in zip(shape.parts, value, strict=True):
                self.write(part, offsets + at, member, mask)
        else:
            self.view(dtype)[_positions(shape, dtype, offsets[mask])] = value[mask]


def _positions(shape: Shape, dtype: np.dtype[Any], offsets: Array) -> Array:
    return (np.add.outer(offsets, shape.offsets) if shape.parts else offsets) // dtype.itemsize


class Cell(NamedTuple):
    """One cell of what a lane points at."""

    pointer: Pointer
    lane: int
    number: int


class Index(NamedTuple):
    """One step of an access chain."""

    values: Array
    length: int | None
    """That of the array, vector or matrix; None in a struct."""


@dataclass(eq=False, slots=True)
class Pointer:
    """A place in one variable, for each lane."""

    variable: Variable
    storage: Storage
    shape: Shape
    offsets: Array
    path: tuple[Index, ...] = ()
    outside: Mask | None = None
    """The lanes with an index that is out of bounds. Their offsets are those of index 0."""

    def __iter__(self) -> Iterator[Array]:
        yield self.offsets

    def targets(self, mask: Mask) -> list[tuple[Pointer, Mask]]:
        return [(self, mask)]

    def cells(self) -> Array:
        """A row for each lane."""
        grain = self.storage.grain
        return (self.offsets[:, None] + self.shape.bytes[::grain]) // grain

    def length(self, start: int, array: Shape) -> int:
        """Of the runtime array at `start`. Its last element needs no padding after it."""
        assert array.element is not None
        room = len(self.storage.data) - start - array.element.layout.size
        return max(room // array.layout.stride + 1, 0)

    def indexed(self, indices: Sequence[Array]) -> Pointer:
        shape: Shape = self.shape
        offsets: Array = self.offsets
        outside: Mask | None = self.outside
        path = self.path
        for values in indices:
            count = None
            if shape.element is None:
                at, shape = shape.part_at([values.item(0)])
                offsets = offsets + at
            else:
                count = shape.layout.count or self.length(offsets.item(0), shape)
                steps = values.astype(np.int64)
                beyond: Mask = steps.view(np.uint64) >= count
                if beyond.any():
                    steps[beyond] = 0
                    outside = beyond if outside is None else outside | beyond
                offsets, shape = offsets + steps * shape.layout.stride, shape.element
            path += (Index(values, count),)
        return Pointer(self.variable, self.storage, shape, offsets, path, outside)

    def blended(self, mask: Mask, old: Pointer | Choice) -> Pointer | Choice:
        others = [(pointer, lanes) for pointer, lanes in old.targets(~mask) if lanes.any()]
        return Choice([(self, mask), *others]) if others else self


@dataclass(eq=False)
class Choice:
    """A pointer whose lanes have come by different access chains."""

    options: list[tuple[Pointer, Mask]]

    def __iter__(self) -> Iterator[Array]:
        return (pointer.offsets for pointer, _ in self.options)

    def targets(self, mask: Mask) -> list[tuple[Pointer, Mask]]:
        return [(pointer, both) for pointer, lanes in self.options if (both := lanes & mask).any()]

    def indexed(self, indices: Sequence[Array]) -> Choice:
        return Choice([(pointer.indexed(indices), lanes) for pointer, lanes in self.options])

    def blended(self, mask: Mask, old: Pointer | Choice) -> Choice:
        return Choice(self.targets(mask) + old.targets(~mask))
