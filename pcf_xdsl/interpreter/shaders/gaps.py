"""The parts of a value that were never written. Copying them is no fault, but using them is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import composites
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import lanes_of, member_count
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.shaders.memory import Cell, Pointer
from pcf_xdsl.interpreter.shaders.values import Mask

GAPS = "gaps"
"""With a value, the key of its list of gaps."""

Paths = list[list[int]]


class Gap(NamedTuple):
    source: Pointer
    """Where the value was loaded from."""
    missing: Array
    """A flag for each lane and cell."""

    def within(self, mask: Mask) -> "Gap":
        return Gap(self.source, self.missing & mask[:, None])

    def at(self, paths: Paths) -> "Gap":
        if [] in paths:
            return self
        shape = self.source.shape
        starts = shape.bytes[:: self.source.storage.grain]
        flags = np.zeros(len(starts), bool)
        for offset, part in map(shape.part_at, paths):
            flags |= np.isin(starts, offset + part.bytes)
        return Gap(self.source, self.missing & flags)

    def origin(self, lane: int, number: int) -> Cell:
        """The cell that was never written, of which the missing one may be a copy."""
        source = self.source
        grain = source.storage.grain
        cell = (source.offsets.item(lane) + source.shape.bytes.item(number * grain)) // grain
        return source.storage.origins.get(cell) or Cell(source, lane, number)


def gaps_at(pointer: Pointer, mask: Mask) -> list[Gap]:
    if (defined := pointer.storage.defined) is None:
        return []
    gap = Gap(pointer, ~defined[pointer.cells()]).within(mask)
    return [gap] if gap.missing.any() else []


def mark_written(target: Pointer, mask: Mask, gaps: Iterable[Gap]) -> None:
    storage = target.storage
    if storage.defined is None:
        return
    cells, origins = target.cells(), dict[int, Cell]()
    for gap in gaps:
        # The two variables may have cells of different sizes.
        numbers = [n * storage.grain // gap.source.storage.grain for n in range(cells.shape[1])]
        for lane, number in np.argwhere(gap.within(mask).missing[:, numbers]).tolist():
            origins[cells.item(lane, number)] = gap.origin(lane, numbers[number])
    storage.defined[cells[mask]] = True
    if origins:
        storage.defined[list(origins)] = False
        storage.origins |= origins


def is_own(pointer: SSAValue) -> bool:
    assert isinstance(pointer.type, spirv.PointerType)
    return pointer.type.storage_class.text in ("Function", "Private")


def needed_parts(value: SSAValue) -> Paths:
    """The paths to what its users compute with. Compilers copy variables that are partly set."""
    is_composite, parts = member_count(value.type) is not None, Paths()
    for use in value.uses:
        user = use.operation
        if isinstance(user, composites.CompositeExtractOp):
            parts.append(list(words(user.indices)))
        elif isinstance(user, composites.VectorShuffleOp):
            first = lanes_of(user.x.type) * use.index
            chosen = (component - first for component in words(user.components))
            parts += [[index] for index in chosen if 0 <= index < lanes_of(value.type)]
        elif isinstance(user, spirv.StoreOp) and is_own(user.pointer):
            continue
        elif not is_composite or not _only_moves(user):
            parts.append([])
    return parts


def _only_moves(op: Operation) -> bool:
    kinds = composites.CompositeInsertOp, composites.CopyLogicalOp, spirv.FunctionCallOp
    return isinstance(op, (*kinds, spirv.ReturnValueOp, spirv.MergeOp)) or bool(op.successors)
