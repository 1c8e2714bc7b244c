"""Memrefs: every read and write of a buffer, with its checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, MemRefType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.interpreter.elements import Array, Element, element_of
from pcf_xdsl.interpreter.findings import (
    Fault,
    Finding,
    OutOfBounds,
    UninitializedRead,
    Unsupported,
    UseAfterFree,
    shape_text,
)
from pcf_xdsl.interpreter.memory import (
    Buffer,
    Elements,
    Scattered,
    Tensor,
    Window,
    row_major,
)
from pcf_xdsl.interpreter.races import RaceCheck
from pcf_xdsl.interpreter.scheduler import Scheduler
from pcf_xdsl.interpreter.trace import Shadow
from pcf_xdsl.support.diagnostics import op_name

MAX_ELEMENTS = 2**32


@dataclass
class Memory:
    """What the buffers of one run have in common."""

    scheduler: Scheduler
    races: RaceCheck
    charge: Callable[[int], None]
    """Counts an access to a slice against the step limit."""
    note_unwritten: Callable[[Operation, Fault], None]
    traced: list[Buffer] | None

    def allocate(
        self,
        result: SSAValue,
        shape: Sequence[int],
        type: Attribute | None = None,
        shadow: Shadow | None = None,
    ) -> MemRef:
        """A new buffer for `result`, with no values yet. It continues the history in `shadow`."""
        type = type or result.type
        if (vector := vector_in(type)) is not None:
            lanes = vector.get_shape()
            return self.allocate(result, [*shape, *lanes], vector, shadow).of_vectors(lanes)
        element, size = element_of(type), checked_size(shape)
        name = f"%{result.name_hint}" if result.name_hint else _describe(result)
        data, defined = np.zeros(size, element.dtype), np.zeros(size, bool)
        buffer = Buffer(name, element, data, Window(0, shape), shadow or Shadow(size), defined)
        buffer.owner = self.scheduler.current
        return MemRef(self, buffer, buffer.layout) if shadow else self.adopt(buffer)

    def holding(self, result: SSAValue, content: Tensor) -> MemRef:
        """A new buffer for `result` that starts as a copy of `content`."""
        made = self.allocate(result, content.shape)
        assert made.buffer.defined is not None
        made.window.put(made.buffer.data, content.data)
        made.window.put(made.buffer.defined, True if content.defined is None else content.defined)
        return made

    def adopt(self, buffer: Buffer) -> MemRef:
        if self.traced is not None:
            self.traced.append(buffer)
        return MemRef(self, buffer, buffer.layout)

    def values_of(self, op: Operation, tensor: Tensor, name: str = "a tensor") -> Array:
        """The elements of a tensor that `op` computes with, so all must have values."""
        if (element := tensor.first_undefined()) is not None:
            self.note_unwritten(op, unwritten(element, name))
        return tensor.data


def vector_in(type: Attribute) -> VectorType | None:
    """The type of the elements, if this is a memref of vectors."""
    return type.element_type if isa(type, MemRefType[VectorType]) else None


def checked_size(shape: Sequence[int]) -> int:
    if any(size < 0 for size in shape):
        raise Fault(f"asks for a negative size: {shape_text(shape)}")
    if prod(shape) > MAX_ELEMENTS:
        raise Fault(f"asks for {shape_text(shape)} elements; the limit is {MAX_ELEMENTS:,}")
    return prod(shape)


def unwritten(element: Sequence[int], name: str) -> Fault:
    problem = f"reads uninitialized memory: element {list(element)} of {name} was never written"
    return Fault(problem, UninitializedRead, name, element)


def _describe(result: SSAValue) -> str:
    owner = result.owner
    return f"the buffer of '{op_name(owner)}'" if isinstance(owner, Operation) else "a buffer"


class MemRef:
    """The value of a memref or a `!pcf.sref`.

    A downstream op uses `shape`, `load`, `store`, `read` and `write`, which are checked like the
    accesses of any other op.

    Example:
        >>> def first_element(buffer: MemRef):
        ...     return buffer.load([0] * len(buffer.shape))
    """

    __slots__ = ("buffer", "memory", "window")

    def __init__(self, memory: Memory, buffer: Buffer, window: Window) -> None:
        self.memory = memory
        self.buffer = buffer
        self.window = window

    @property
    def shape(self) -> tuple[int, ...]:
        return self.window.shape

    @property
    def element(self) -> Element:
        return self.buffer.element

    @property
    def unit(self) -> int:
        """How many positions of the window one element takes."""
        return 1

    @property
    def base(self) -> int | None:
        return self.buffer.base

    def peek(self) -> Tensor:
        """A copy of its elements that counts as no access."""
        return Tensor.copied(self.window, self.buffer.data, self.buffer.defined)

    def load(self, indices: Sequence[int]) -> int | float:
        return self.load_at(self._running(), self.position(indices))

    def store(self, indices: Sequence[int], value: Any) -> None:
        number = value.value.data if isinstance(value, IntegerAttr | FloatAttr) else value
        self.store_at(self._running(), self.position(indices), self.element.fit(number))

    def read(self) -> Array:
        """A copy of all its elements."""
        return self.gather(self._running(), self.window)

    def write(self, values: Array) -> None:
        """Set all its elements."""
        self.scatter(self._running(), self.window, Tensor(np.broadcast_to(values, self.shape)))

    def view(self, window: Window) -> MemRef:
        return MemRef(self.memory, self.buffer, window)

    def of_scalars(self) -> MemRef:
        """The same memory, with the dimensions of any vectors in it after its own."""
        return self

    def of_vectors(self, lanes: Sequence[int]) -> MemRef:
        """The same memory, with its last dimensions as vectors. They must be contiguous."""
        window, rank = self.window, len(self.shape) - len(lanes)
        outer = Window(window.offset, self.shape[:rank], window.strides[:rank])
        return VectorMemRef(
            self, outer, Window(0, lanes, [s * self.unit for s in row_major(lanes)])
        )

    def slice(self, offsets: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> MemRef:
        return self.view(self.window.slice(offsets, sizes, steps, self.name))

    @property
    def name(self) -> str:
        buffer = self.buffer
        return buffer.name if self.window is buffer.layout else f"a view of {buffer.name}"

    def position(self, indices: Sequence[int]) -> int:
        return self.window.position(indices, self.name)

    def load_at(self, op: Operation, position: int) -> Any:
        buffer, memory = self.buffer, self.memory
        memory.races.read_one(memory.scheduler.current, op, buffer, position)
        if buffer.freed_by:
            raise self.used_after_free(op)
        if buffer.defined is not None and not buffer.defined[position]:
            self._note_unwritten(op, position)
        return buffer.data.item(position)

    def store_at(self, op: Operation, position: int, value: Any) -> None:
        buffer, memory = self.buffer, self.memory
        memory.races.write_one(memory.scheduler.current, op, buffer, position)
        if buffer.freed_by or buffer.is_read_only:
            raise self._not_writable(op)
        buffer.data[position] = value
        if buffer.defined is not None:
            buffer.defined[position] = True

    def update_at(self, op: Operation, position: int, change: Callable[[Any], Any]) -> Any:
        """Atomically replace an element by a function of it, and return the old value."""
        buffer, memory = self.buffer, self.memory
        memory.races.update(memory.scheduler.current, op, buffer, position)
        if buffer.freed_by or buffer.is_read_only:
            raise self._not_writable(op)
        if buffer.defined is not None and not buffer.defined[position]:
            self._note_unwritten(op, position)
        old = buffer.data.item(position)
        buffer.data[position] = change(old)
        return old

    def copy_out(self, op: Operation, elements: Elements) -> Tensor:
        """Read elements only to move them: those without a value stay so in the copy."""
        buffer, memory = self.buffer, self.memory
        memory.charge(prod(elements.shape))
        memory.races.read(memory.scheduler.current, op, buffer, elements)
        if buffer.freed_by:
            raise self.used_after_free(op)
        return Tensor.copied(elements, buffer.data, buffer.defined)

    def gather(self, op: Operation, elements: Elements) -> Array:
        """Read elements that must all have values."""
        copy = self.copy_out(op, elements)
        if (missing := copy.first_undefined()) is not None:
            self._note_unwritten(op, int(elements.positions()[tuple(missing)]))
        return copy.data

    def scatter(self, op: Operation, elements: Elements, source: Tensor) -> None:
        buffer, memory = self.buffer, self.memory
        if source.shape != elements.shape:
            raise Fault(
                f"is out of bounds: it copies {shape_text(source.shape)} elements "
                f"to {shape_text(elements.shape)} of {self.buffer.name}",
                OutOfBounds,
                buffer.name,
            )
        memory.charge(source.data.size)
        memory.races.write(memory.scheduler.current, op, buffer, elements)
        if buffer.freed_by or buffer.is_read_only:
            raise self._not_writable(op)
        if buffer.defined is None:
            # The caller could not tell these elements from results.
            memory.values_of(op, source, "its source")
        else:
            elements.put(buffer.defined, True if source.defined is None else source.defined)
        elements.put(buffer.data, source.data)

    def free(self, op: Operation) -> None:
        buffer, memory = self.buffer, self.memory
        if buffer.is_static:
            return
        memory.races.free(memory.scheduler.current, op, buffer)
        if buffer.freed_by:
            raise self.used_after_free(op)
        buffer.freed_by = op

    def _running(self) -> Operation:
        op = self.memory.scheduler.current.op
        assert op is not None, "only the function of a downstream op gets a MemRef"
        return op

    def _note_unwritten(self, op: Operation, position: int) -> None:
        element = self.buffer.index_of(position)
        self.memory.note_unwritten(op, unwritten(element, self.buffer.name))

    def _not_writable(self, op: Operation) -> Finding | Fault:
        name = self.buffer.name
        if self.buffer.freed_by:
            return self.used_after_free(op)
        return Fault(f"writes to {name}, which is read-only", buffer=name)

    def used_after_free(self, op: Operation) -> Finding:
        buffer, worker = self.buffer, self.memory.scheduler.current
        problem = f"is a use after free of {buffer.name}" + (f" ({worker})" if worker.team else "")
        notes = [(buffer.freed_by, "its lifetime ended with this op")] if buffer.freed_by else []
        return UseAfterFree(op, problem, [worker], notes, buffer.name)


class VectorMemRef(MemRef):
    """A memref of vectors. Its window has the first scalar of each."""

    __slots__ = ("_lanes", "_plain")

    def __init__(self, plain: MemRef, window: Window, lanes: Window) -> None:
        super().__init__(plain.memory, plain.buffer, window)
        self._plain = plain
        self._lanes = lanes

    @property
    def element(self) -> Element:
        return self._plain.element

    @property
    def unit(self) -> int:
        return self._plain.unit * prod(self._lanes.shape)

    @property
    def base(self) -> int | None:
        return self._plain.base

    @property
    def name(self) -> str:
        return self._plain.name

    def view(self, window: Window) -> MemRef:
        return VectorMemRef(self._plain.view(self._scalars(window)), window, self._lanes)

    def of_scalars(self) -> MemRef:
        return self._plain

    def peek(self) -> Tensor:
        return self._plain.peek()

    def load_at(self, op: Operation, position: int) -> Any:
        return self.gather(op, Window(position, ()))

    def store_at(self, op: Operation, position: int, value: Any) -> None:
        self.scatter(op, Window(position, ()), Tensor(value))

    def copy_out(self, op: Operation, elements: Elements) -> Tensor:
        return self._plain.copy_out(op, self._scalars(elements))

    def gather(self, op: Operation, elements: Elements) -> Array:
        return self._plain.gather(op, self._scalars(elements))

    def scatter(self, op: Operation, elements: Elements, source: Tensor) -> None:
        self._plain.scatter(op, self._scalars(elements), source)

    def _scalars(self, vectors: Elements) -> Window:
        if isinstance(vectors, Scattered):
            raise Unsupported("it takes no memref of vectors")
        lanes = self._lanes
        return Window(vectors.offset, vectors.shape + lanes.shape, vectors.strides + lanes.strides)
