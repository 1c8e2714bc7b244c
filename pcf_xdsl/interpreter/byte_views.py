"""Views that see a buffer of bytes as elements of another type, as `memref.view` makes."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Operation

from pcf_xdsl.interpreter import arrays
from pcf_xdsl.interpreter.access import MemRef, checked_size, vector_in
from pcf_xdsl.interpreter.elements import Array, Element, element_of
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, Unsupported
from pcf_xdsl.interpreter.memory import Elements, Scattered, Tensor, Window, row_major


def view_bytes(source: MemRef, offset: int, shape: Sequence[int], type: Attribute) -> MemRef:
    """The elements of `type` that start at byte `offset` of `source`, in row-major order."""
    if (vector := vector_in(type)) is not None:
        lanes = vector.get_shape()
        return view_bytes(source, offset, [*shape, *lanes], vector).of_vectors(lanes)
    element, (length,) = element_of(type), source.shape
    if element.width not in (1, 8, 16, 32, 64):
        raise Unsupported(f"{element.type} does not fill whole bytes; view them as i8 and unpack")
    size = max(element.width // 8, 1)
    end = offset + checked_size(shape) * size
    if offset < 0 or end > length:
        problem = f"is out of bounds: it views bytes {offset} to {end} of the {length} of"
        raise Fault(f"{problem} {source.name}", OutOfBounds, source.buffer.name)
    if length > 1 and source.window.strides != (1,):
        raise Unsupported(f"the bytes of {source.name} are not contiguous; pass a copy")
    start = source.window.offset + offset
    window = Window(start, shape, [stride * size for stride in row_major(shape)])
    return ByteView(
        MemRef(source.memory, source.buffer, source.buffer.layout), element, start, window
    )


class ByteView(MemRef):
    """Its window counts bytes. Each access is one to the bytes, so all views share the checks."""

    __slots__ = ("_bytes", "_element", "_start")

    def __init__(self, bytes: MemRef, element: Element, start: int, window: Window) -> None:
        super().__init__(bytes.memory, bytes.buffer, window)
        self._bytes, self._element, self._start = bytes, element, start

    @property
    def element(self) -> Element:
        return self._element

    @property
    def unit(self) -> int:
        return max(self._element.width // 8, 1)

    @property
    def base(self) -> int:
        return self._start

    def view(self, window: Window) -> MemRef:
        return ByteView(self._bytes, self._element, self._start, window)

    def peek(self) -> Tensor:
        raw = self._bytes_of(self.window)
        return self._decoded(Tensor.copied(raw, self.buffer.data, self.buffer.defined))

    def load_at(self, op: Operation, position: int) -> Any:
        raw = [self._bytes.load_at(op, position + byte) for byte in range(self.unit)]
        return self._decoded(Tensor(np.array(raw, np.int8))).data.item()

    def store_at(self, op: Operation, position: int, value: Any) -> None:
        for byte, raw in enumerate(self._encoded(np.array(value, self.element.dtype)).tolist()):
            self._bytes.store_at(op, position + byte, raw)

    def update_at(self, op: Operation, position: int, change: Callable[[Any], Any]) -> Any:
        places = range(position, position + self.unit)
        raw = [self._bytes.update_at(op, place, lambda same: same) for place in places]
        old = self._decoded(Tensor(np.array(raw, np.int8))).data.item()
        self.buffer.data[places] = self._encoded(np.array(change(old), self.element.dtype))
        return old

    def copy_out(self, op: Operation, elements: Elements) -> Tensor:
        return self._decoded(self._bytes.copy_out(op, self._bytes_of(elements)))

    def scatter(self, op: Operation, elements: Elements, source: Tensor) -> None:
        if source.shape != elements.shape:
            return super().scatter(op, elements, source)
        raw, defined = self._encoded(source.data), source.defined
        if defined is not None:
            defined = np.broadcast_to(defined[..., None], raw.shape)
        self._bytes.scatter(op, self._bytes_of(elements), Tensor(raw, defined))

    def _bytes_of(self, elements: Elements) -> Elements:
        """With one more dimension, for the bytes of an element."""
        if isinstance(elements, Window):
            return Window(elements.offset, (*elements.shape, self.unit), (*elements.strides, 1))
        return Scattered(elements.positions()[..., None] + np.arange(self.unit))

    def _encoded(self, values: Array) -> Array:
        bits = arrays.to_bits(self.element, values).reshape(prod(values.shape))
        return np.ascontiguousarray(bits).view(np.int8).reshape(*values.shape, self.unit)

    def _decoded(self, raw: Tensor) -> Tensor:
        bits = raw.data.ravel().view(f"u{self.unit}").reshape(raw.shape[:-1])
        defined = None if raw.defined is None else np.asarray(raw.defined.all(axis=-1))
        return Tensor(arrays.from_bits(self.element, bits), defined)
