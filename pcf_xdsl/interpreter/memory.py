"""Buffers, the views that index them, and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.ir import Operation

from pcf_xdsl.interpreter.elements import Array, Element
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, shape_text
from pcf_xdsl.interpreter.trace import Shadow
from pcf_xdsl.interpreter.workers import Home, Worker


class Window:
    """Elements of a flat array that a NumPy view can reach. Strides count elements."""

    __slots__ = ("offset", "shape", "strides")

    def __init__(self, offset: int, shape: Sequence[int], strides: Sequence[int] | None = None):
        self.offset = offset
        self.shape = tuple(shape)
        self.strides = row_major(shape) if strides is None else tuple(strides)

    def get(self, flat: Array) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, flat.dtype)
        size = flat.itemsize
        strides = [s * size if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        if flat.dtype.hasobject:
            return as_strided(flat[self.offset :], self.shape, strides)
        return np.ndarray(self.shape, flat.dtype, flat, self.offset * size, strides)

    def put(self, flat: Array, values: Any) -> None:
        self.get(flat)[...] = values

    def positions(self) -> Array:
        steps = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(sum((index * stride for index, stride in steps), self.offset))

    def extent(self) -> tuple[int, int]:
        """The lowest position, and the one after the highest."""
        if 0 in self.shape:
            return 0, 0
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(r for r in reach if r < 0), sum(r for r in reach if r > 0)
        return self.offset + below, self.offset + above + 1

    def position(self, indices: Sequence[int], name: str) -> int:
        if len(indices) != len(self.shape):
            raise Fault(f"gives {len(indices)} indices to {name}, whose rank is {len(self.shape)}")
        position = self.offset
        for index, size, stride in zip(indices, self.shape, self.strides, strict=True):
            if not 0 <= index < size:
                raise out_of_bounds(indices, self.shape, name)
            position += index * stride
        return position

    def slice(
        self, offsets: Sequence[int], sizes: Sequence[int], steps: Sequence[int], name: str
    ) -> Window:
        if any(size < 0 for size in sizes):
            raise Fault(f"is out of bounds: the sizes {list(sizes)} are negative", OutOfBounds)
        strides = [step * stride for step, stride in zip(steps, self.strides, strict=True)]
        if 0 in sizes:
            return Window(self.offset, sizes, strides)
        last = [o + (n - 1) * step for o, n, step in zip(offsets, sizes, steps, strict=True)]
        first = self.position(offsets, name)
        self.position(last, name)
        return Window(first, sizes, strides)

    def keep(self, dimensions: Sequence[int]) -> Window:
        """Without the other dimensions, which have size 1."""
        shape = [self.shape[d] for d in dimensions]
        return Window(self.offset, shape, [self.strides[d] for d in dimensions])


class Scattered:
    """Any elements of a flat array, by position."""

    __slots__ = ("_positions", "shape")

    def __init__(self, positions: Array) -> None:
        self._positions = positions
        self.shape = positions.shape

    def get(self, flat: Array) -> Array:
        return flat[self._positions]

    def put(self, flat: Array, values: Any) -> None:
        flat[self._positions] = values

    def positions(self) -> Array:
        return self._positions


Elements: TypeAlias = Window | Scattered


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[d + 1 :]) for d in range(len(shape)))


def out_of_bounds(indices: Sequence[int], shape: Sequence[int], name: str) -> Fault:
    element = [int(index) for index in indices]
    problem = (
        f"is an out-of-bounds access: element {element} is out of bounds of {name}, "
        f"whose shape is {shape_text(shape)}"
    )
    return Fault(problem, OutOfBounds, name, element)


@dataclass(eq=False)
class Buffer:
    name: str
    element: Element
    data: Array
    """Flat, like the arrays of the shadow."""
    layout: Window
    """The elements as the program first saw them, by which findings name an element."""
    shadow: Shadow
    defined: Array | None = None
    """Which elements have a value; None if all do."""
    is_argument: bool = False
    is_read_only: bool = False
    is_static: bool = False
    """Whether it is GPU shared memory, which no one worker can free."""
    base: int | None = 0
    """The position from which its type counts offsets; None if it is not laid out as that says."""
    freed_by: Operation | None = None
    place: str = ""
    """Where it is, if not on the heap."""
    owner: Worker | None = None
    """The worker that allocated it, or under which a team did."""
    home: Home = Home.HEAP

    def index_of(self, position: int) -> list[int]:
        found = np.argwhere(self.layout.positions() == position)
        return found[0].tolist() if len(found) else [position]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor value. Its arrays never change."""

    data: Array
    defined: Array | None = None
    """Which elements have a value; None if all do."""

    @staticmethod
    def copied(elements: Elements, data: Array, defined: Array | None) -> Tensor:
        have_values = None if defined is None else elements.get(defined.ravel())
        if have_values is None or have_values.all():
            return Tensor(elements.get(data).copy())
        return Tensor(elements.get(data).copy(), have_values.copy())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def first_undefined(self) -> list[int] | None:
        if self.defined is None or self.defined.all():
            return None
        return np.argwhere(~self.defined)[0].tolist()

    def reshaped(self, shape: Sequence[int]) -> Tensor:
        defined = None if self.defined is None else self.defined.reshape(shape)
        return Tensor(self.data.reshape(shape), defined)

    def get(self, elements: Elements) -> Tensor:
        """Some of the elements, whose positions are row-major."""
        return Tensor.copied(elements, self.data.ravel(), self.defined)

    def updated(self, *changes: tuple[Elements, Tensor]) -> Tensor:
        data = self.data.flatten()
        defined = None if self.defined is None else self.defined.flatten()
        for elements, source in changes:
            elements.put(data, source.data)
            if defined is None and source.defined is not None:
                defined = np.ones(data.size, bool)
            if defined is not None:
                elements.put(defined, True if source.defined is None else source.defined)
        return Tensor(data, defined).reshaped(self.shape)
