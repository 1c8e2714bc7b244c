"""Checks each access to a buffer or a shared variable against the earlier ones to its cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from pcf_xdsl.interpreter.findings import Finding, Race
from pcf_xdsl.interpreter.shaders.invocations import SHARED, Invocation, Offers, Reach
from pcf_xdsl.interpreter.shaders.messages import Place, finding


class Access(NamedTuple):
    """One run of an op by a subgroup."""

    op: Operation
    time: int
    writes: bool
    reach: Reach | None
    """The scope of an atomic access; None for a plain one."""
    is_coherent: bool
    """Whether it gets past the cache of its workgroup."""

    @property
    def verb(self) -> str:
        return ("" if self.reach is None else "atomically ") + ("reads", "writes")[self.writes]


Earlier = tuple[Invocation, Access]


@dataclass(slots=True)
class History:
    """A cell's last plain write, and what each invocation has done to it since."""

    write: Earlier | None = None
    reads: dict[Invocation, Access] = field(default_factory=dict[Invocation, Access])
    atomics: dict[tuple[Invocation, bool, Reach], Access] | None = None
    narrowest: Reach = Reach.DEVICE
    offers: Offers | None = None

    def add(self, me: Invocation, access: Access, kind: int) -> Earlier | None:
        """Note an access, and return one that it races with."""
        clash = None
        for other, earlier in self._conflicts(me, access, kind):
            if not me.is_after(other, earlier.time, kind) or _is_stale(me, access, other, earlier):
                clash = other, earlier
                break
        if access.reach is not None:
            self.atomics = self.atomics or {}
            self.atomics[me, access.writes, access.reach] = access
            self.narrowest = min(self.narrowest, access.reach)
        elif access.writes:
            self.write, self.atomics, self.offers = (me, access), None, None
            self.reads, self.narrowest = {}, Reach.DEVICE
        else:
            self.reads[me] = access
        return clash

    def _conflicts(self, me: Invocation, access: Access, kind: int) -> Iterator[Earlier]:
        if self.write is not None:
            yield self.write
        if access.writes:
            yield from self.reads.items()
        mine, widest = access.reach, Reach.WORKGROUP if kind == SHARED else Reach.DEVICE
        if self.atomics and (mine is None or min(mine, self.narrowest) < widest):
            for (other, writes, reach), earlier in self.atomics.items():
                is_atomic = mine is not None and me.distance_to(other) <= min(mine, reach)
                if (writes or access.writes) and not is_atomic:
                    yield other, earlier


def _is_stale(me: Invocation, access: Access, other: Invocation, earlier: Access) -> bool:
    """Whether an ordered write may still sit in the cache of another workgroup."""
    is_coherent = earlier.is_coherent and access.is_coherent
    return earlier.writes and not is_coherent and me.workgroup is not other.workgroup


def race(me: Invocation, access: Access, clash: Earlier, kind: int, place: Place) -> Finding:
    other, earlier = clash
    if me.is_after(other, earlier.time, kind):
        cause = "and another workgroup's write need not be visible; declare the buffer `coherent`"
    elif access.reach is not None and earlier.reach is not None:
        cause = "but the scope of the atomics does not hold both; give them the device's scope"
    elif me.workgroup is not other.workgroup:
        cause = (
            "and no barrier orders two workgroups; give each its own elements, make both accesses "
            "atomic, or use two dispatches"
        )
    elif kind == SHARED:
        cause = "with no barrier between them; put `barrier()` there"
    else:
        cause = (
            "with no barrier for buffers between them; put `memoryBarrierBuffer(); barrier();` "
            "there, since `barrier()` alone orders only shared variables"
        )
    problem = f"is in a race on {place.name}: {me} {access.verb} it and {other} {earlier.verb} it, "
    note = earlier.op, f"{other} {earlier.verb} it here"
    return finding(Race, access.op, problem + cause, [me, other], [note], place)
