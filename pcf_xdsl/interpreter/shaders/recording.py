"""The trace of a dispatch: one `BufferTrace` for each array that invocations share."""

from dataclasses import dataclass
from math import prod

import numpy as np

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.debug import variable_name
from pcf_xdsl.interpreter.memory import Window
from pcf_xdsl.interpreter.shaders.memory import Pointer, Shape, Storage
from pcf_xdsl.interpreter.trace import BufferTrace, Shadow
from pcf_xdsl.interpreter.workers import Worker


@dataclass
class _Part:
    """A variable, or a member of a block. Its elements are those of its arrays."""

    shadow: Shadow
    start: int
    stop: int
    dimensions: list[tuple[int, int]]
    """The length and the stride in bytes of each."""

    def element_at(self, offset: int) -> int:
        offset, position = offset - self.start, 0
        for count, stride in self.dimensions:
            index, offset = divmod(offset, stride)
            position = position * count + index
        return position


class Recording:
    def __init__(self) -> None:
        self.buffers: list[BufferTrace] = []
        self._parts: dict[tuple[object, Storage], list[_Part]] = {}

    def declare(self, pointer: Pointer, is_argument: bool) -> None:
        whole, parts = pointer.shape, list[_Part]()
        self._parts[pointer.variable, pointer.storage] = parts
        members = [(list[int](), (0, whole))]
        if isinstance(whole.type, spirv.StructType):
            members = [([index], part) for index, part in enumerate(whole.parts)]
        for path, (start, member) in members:
            dimensions = _dimensions(pointer, start, member)
            shape = [count for count, _ in dimensions]
            size = member.layout.size or len(pointer.storage.data) - start
            parts.append(part := _Part(Shadow(prod(shape)), start, start + size, dimensions))
            name = variable_name(pointer.variable, path)
            self.buffers.append(BufferTrace(name, Window(0, shape), part.shadow, is_argument))

    def add(self, worker: Worker, writes: bool, pointer: Pointer, lane: int) -> None:
        offsets = pointer.offsets[lane] + pointer.shape.bytes[:: pointer.shape.grain]
        places = {(id(p), n): p for p, n in (self._find(pointer, at) for at in offsets.tolist())}
        for (_, position), part in places.items():
            part.shadow.log.append((worker, writes, position))

    def mark(self, pointer: Pointer, lane: int, cell: int) -> None:
        """Note a race on one cell of an access."""
        offset = pointer.offsets.item(lane) + pointer.shape.bytes.item(cell * pointer.storage.grain)
        part, position = self._find(pointer, offset)
        if part.shadow.raced is None:
            part.shadow.raced = np.zeros(part.shadow.size, bool)
        part.shadow.raced[position] = True

    def _find(self, pointer: Pointer, offset: int) -> tuple[_Part, int]:
        parts = self._parts[pointer.variable, pointer.storage]
        part = next(part for part in parts if part.start <= offset < part.stop)
        return part, part.element_at(offset)


def _dimensions(pointer: Pointer, start: int, shape: Shape) -> list[tuple[int, int]]:
    dimensions: list[tuple[int, int]] = []
    while isinstance(shape.type, spirv.ArrayType | spirv.RuntimeArrayType) and shape.element:
        dimensions.append((shape.layout.count or pointer.length(start, shape), shape.layout.stride))
        shape = shape.element
    return dimensions
