"""What a dispatch and its subgroups hold while they run, and their checked accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.attributes import MemoryAccessAttr
from pcf_xdsl.dialects.spirv.types import member_type
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import Finding, OutOfBounds, Race, UninitializedRead
from pcf_xdsl.interpreter.shaders.gaps import Gap, mark_written
from pcf_xdsl.interpreter.shaders.invocations import BUFFERS, Invocation
from pcf_xdsl.interpreter.shaders.memory import Pointer, Shape, Storage, Variable
from pcf_xdsl.interpreter.shaders.messages import finding, place_of
from pcf_xdsl.interpreter.shaders.races import Access, Earlier, History, race
from pcf_xdsl.interpreter.shaders.recording import Recording
from pcf_xdsl.interpreter.shaders.values import Mask, arrays_in

Env: TypeAlias = dict[object, Any]
"""The values of one call of a function, by their SSA value."""

Step: TypeAlias = Callable[["Subgroup", Env, Mask], Any]

_ARGUMENT = "param"
"""What glslang calls the copy that it makes of each argument."""


@dataclass
class Dispatch:
    max_steps: int
    recording: Recording | None
    time: int = 0
    changes: int = 0
    """How many writes have changed memory that invocations share."""
    histories: list[defaultdict[int, History]] = field(
        default_factory=lambda: [defaultdict(History), defaultdict(History)]
    )
    """By the kind of memory and the cell."""
    verdict: Finding | None = None
    """The first finding, unless a race may explain it."""
    certain_until: float = np.inf
    """After this time the run has used a made-up value, which may cause a race."""
    races: dict[tuple[Variable, Operation, Operation], Race] = field(default_factory=lambda: {})

    def tick(self) -> int:
        self.time += 1
        return self.time

    def note(self, found: Finding) -> None:
        self.verdict = self.verdict or found
        self.certain_until = min(self.certain_until, self.time)


class Subgroup:
    def __init__(
        self, dispatch: Dispatch, members: Sequence[Invocation], lanes: int, size: int
    ) -> None:
        self.dispatch = dispatch
        self.members = members
        self.lanes = np.arange(lanes)
        self.size = size
        """As the shader sees it. Lanes that no workgroup could fill are left out."""
        self.variables: dict[Operation, Pointer] = {}
        self.own: list[Storage] = []
        """Its live Private and Function variables."""
        self.steps = 0

    def active(self, mask: Mask) -> list[Invocation]:
        return [self.members[lane] for lane in self.lanes[mask].tolist()]

    def allocate(self, variable: Variable, shape: Shape, value: Any = None) -> Pointer:
        """A copy of a variable for each lane."""
        size = -(-shape.layout.size // 8) * 8
        storage = Storage.unwritten(size * len(self.lanes), shape.grain)
        pointer = Pointer(variable, storage, shape, self.lanes * size)
        if value is not None:
            storage.write(shape, pointer.offsets, value, self.lanes >= 0)
            storage.defined = None
        self.own.append(storage)
        return pointer

    def fail(self, kind: type[Finding], op: Operation, problem: str, lanes: Mask) -> Finding:
        me = self.members[int(lanes.argmax())]
        return finding(kind, op, f"{problem} ({me})", [me])

    def check_bounds(self, op: Operation, pointer: Pointer, mask: Mask) -> None:
        if pointer.outside is None or not (outside := pointer.outside & mask).any():
            return
        lane = int(outside.argmax())
        me, place = self.members[lane], place_of(pointer, lane)
        steps = ((values.item(lane), count) for values, count in pointer.path if count is not None)
        index, count = next((index, count) for index, count in steps if not 0 <= index < count)
        problem = (
            f"is an out-of-bounds access: {me} reaches {place.name}, but the index {index} is out "
            f"of bounds for a length of {count}; guard the access, or make the array longer"
        )
        raise finding(OutOfBounds, op, problem, [me], place=place)

    def check_written(self, op: Operation, gap: Gap) -> None:
        """The run goes on, as a race may be why."""
        if gap.missing.any():
            lane, cell = map(int, np.argwhere(gap.missing)[0])
            me, place = self.members[lane], place_of(*gap.origin(lane, cell))
            read = place_of(gap.source, lane, cell)
            place = read if place.buffer == _ARGUMENT else place
            copy = (
                "" if read.buffer in (place.buffer, _ARGUMENT) else f", and {read.name} copies it"
            )
            problem = f"reads uninitialized memory: {place.name} was never written{copy} ({me})"
            self.dispatch.note(finding(UninitializedRead, op, problem, [me], place=place))

    def access(self, op: Operation, pointer: Pointer, mask: Mask, writes: bool) -> None:
        """Check a load or a store."""
        self.check_bounds(op, pointer, mask)
        if pointer.storage.kind is not None:
            is_coherent = pointer.storage.kind != BUFFERS or _is_coherent(op, pointer)
            access = Access(op, self.dispatch.tick(), writes, None, is_coherent)
            self.touch(access, pointer, self.lanes[mask].tolist(), pointer.cells())

    def touch(self, access: Access, pointer: Pointer, lanes: Sequence[int], cells: Array) -> None:
        dispatch, kind = self.dispatch, pointer.storage.kind
        assert kind is not None
        histories, rows = dispatch.histories[kind], (cells + pointer.storage.first_cell).tolist()
        for lane in lanes:
            me = self.members[lane]
            for number, cell in enumerate(rows[lane]):
                if clash := histories[cell].add(me, access, kind):
                    self._report(access, pointer, lane, number, clash)
            if dispatch.recording:
                dispatch.recording.add(me, access.writes, pointer, lane)

    def store(self, pointer: Pointer, value: Any, mask: Mask, gaps: Iterable[Gap]) -> None:
        storage = pointer.storage
        if storage.kind is not None:
            old = arrays_in(storage.read(pointer.shape, pointer.offsets))
            pairs = zip(old, arrays_in(value), strict=True)
            self.dispatch.changes += any(a[mask].tobytes() != b[mask].tobytes() for a, b in pairs)
        storage.write(pointer.shape, pointer.offsets, value, mask)
        mark_written(pointer, mask, gaps)

    def _report(
        self,
        access: Access,
        pointer: Pointer,
        lane: int,
        cell: int,
        clash: Earlier,
    ) -> None:
        dispatch, kind, earlier = self.dispatch, pointer.storage.kind, clash[1]
        assert kind is not None
        if dispatch.recording:
            dispatch.recording.mark(pointer, lane, cell)
        key = pointer.variable, access.op, earlier.op
        is_news = earlier.time <= dispatch.certain_until and not isinstance(dispatch.verdict, Race)
        if key in dispatch.races and not is_news:
            return
        found = race(self.members[lane], access, clash, kind, place_of(pointer, lane, cell))
        assert isinstance(found, Race)
        dispatch.races.setdefault(key, found)
        if is_news:
            dispatch.verdict = found
            if not dispatch.recording:
                raise found


def _is_coherent(op: Operation, pointer: Pointer) -> bool:
    """The Vulkan memory model says so on the access; the older one on the variable or a member."""
    flags = (op.properties.get(name) for name in ("memory_access", "source_memory_access"))
    if any(isinstance(each, MemoryAccessAttr) and "NonPrivatePointer" in each for each in flags):
        return True
    variable = pointer.variable
    assert isinstance(variable, spirv.GlobalVariableOp)
    names, type = {name.capitalize() for name in variable.attributes}, variable.type.pointee
    for values, _ in pointer.path:
        if isinstance(type, spirv.StructType):
            names |= type.decorations_of(values.item(0)).keys()
            type = member_type(type, values.item(0))
        else:
            type = member_type(type, None)
    return not names.isdisjoint(["Coherent", "Volatile"])
