"""Invocations, and which of their accesses happen before which, by Vulkan's memory model.

Accesses are timed by one clock. For each kind of memory, an invocation knows a time for some
invocations and workgroups: their accesses until then precede its next one. A release offers what it
knows, and an acquire takes the offers that have reached it, through a barrier or an atomic.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from pcf_xdsl.dialects.spirv.attributes import MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.interpreter.workers import Team, Worker

BUFFERS, SHARED = KINDS = range(2)
"""The kinds of memory that semantics can name."""

Known: TypeAlias = dict[object, int]
"""Those of an invocation never change, so that many can share one."""

Offers: TypeAlias = dict[tuple[int, object], Known]
"""What an atomic variable hands on, by the kind of memory and the group that may take it."""


class Reach(IntEnum):
    INVOCATION = -1
    SUBGROUP = 0
    WORKGROUP = 1
    DEVICE = 2

    @staticmethod
    def of(scope: ScopeAttr) -> Reach:
        return Reach.__members__.get(scope.text.upper(), Reach.DEVICE)


class Fence(NamedTuple):
    reach: Reach
    releases: tuple[int, ...]
    acquires: tuple[int, ...]

    @staticmethod
    def of(scope: ScopeAttr, semantics: MemorySemanticsAttr) -> Fence:
        names = {BUFFERS: "UniformMemory", SHARED: "WorkgroupMemory"}
        kinds = tuple(kind for kind, name in names.items() if name in semantics)
        both = "AcquireRelease" in semantics or "SequentiallyConsistent" in semantics
        releases, acquires = (kinds * (both or way in semantics) for way in ("Release", "Acquire"))
        return Fence(Reach.of(scope), releases, acquires)


def _absorb(known: Known, other: Known) -> None:
    for source, time in other.items():
        if known.get(source, 0) < time:
            known[source] = time


def _joined(known: Known, other: Known) -> Known:
    if other is known or not other:
        return known
    larger, smaller = (known, other) if len(known) > len(other) else (other, known)
    _absorb(joined := dict(larger), smaller)
    return joined


class Invocation(Worker):
    """One invocation of a shader. Its `ids` are its local ones."""

    def __init__(self, number: int, team: Team, index: int, subgroup_size: int) -> None:
        super().__init__(number, team, index)
        self.workgroup = team.parent
        self.groups = (self.workgroup, index // subgroup_size), self.workgroup, None
        """Its subgroup, workgroup and device, by `Reach`."""
        self.known: list[Known] = [{}, {}]
        self._released: dict[tuple[int, int], tuple[Known, int]] = {}
        self._received: dict[tuple[int, int], Known] = {}
        """Both by kind and reach."""

    def distance_to(self, other: Invocation) -> Reach:
        if self.workgroup is not other.workgroup:
            return Reach.DEVICE
        return Reach.SUBGROUP if self.groups[0] == other.groups[0] else Reach.WORKGROUP

    def is_after(self, other: Invocation, time: int, kind: int) -> bool:
        known = self.known[kind]
        return other is self or time <= known.get(other.workgroup, 0) or time <= known.get(other, 0)

    def release(self, fence: Fence, time: int) -> None:
        for kind in fence.releases:
            for reach in range(fence.reach + 1):
                self._released[kind, reach] = self.known[kind], time

    def acquire(self, fence: Fence) -> None:
        for kind in fence.acquires if self._received else ():
            for reach in range(fence.reach + 1):
                self.known[kind] = _joined(self.known[kind], self._received.pop((kind, reach), {}))

    def offer(self, offers: Offers, farthest: Reach) -> None:
        """Hand on what it has released, through an atomic write."""
        for (kind, reach), (known, time) in self._released.items():
            if reach <= farthest:
                offered = offers.setdefault((kind, self.groups[reach]), {})
                _absorb(offered, known)
                _absorb(offered, {self: time})

    def receive(self, offers: Offers, farthest: Reach) -> None:
        """Note what an atomic read has brought, for the next acquire."""
        for reach in range(farthest + 1):
            for kind in KINDS:
                if offered := offers.get((kind, self.groups[reach])):
                    self._note(kind, reach, offered)

    def update(self, offers: Offers, fence: Fence, time: int, reads: bool, writes: bool) -> None:
        """An atomic access. Its own release, unlike a barrier's, holds for no later atomic."""
        if reads:
            self.receive(offers, fence.reach)
            self.acquire(fence)
        if writes:
            earlier = dict(self._released)
            self.release(fence, time)
            self.offer(offers, fence.reach)
            self._released = earlier

    def _note(self, kind: int, reach: int, offered: Known) -> None:
        self._received[kind, reach] = _joined(self._received.get((kind, reach), {}), offered)

    @staticmethod
    def meet(
        members: Sequence[Invocation], reach: Reach, fence: Fence, time: int, takes_all: bool
    ) -> None:
        """A barrier. With `takes_all` it acquires any memory that was released before."""
        for member in members:
            member.acquire(fence)
            member.release(fence, time)
        for kind in KINDS:
            for level in range(reach + 1)[::-1]:
                is_full = kind in fence.releases and level <= fence.reach
                takes = takes_all or (kind in fence.acquires and level <= fence.reach)
                for group in _grouped(members, level):
                    Invocation._exchange(group, kind, level, time if is_full else None, takes)
                if is_full and takes:
                    break
        for member in members:
            member.acquire(fence)

    @staticmethod
    def _exchange(
        group: Sequence[Invocation], kind: int, level: int, time: int | None, takes: bool
    ) -> None:
        released = {m: m._released[kind, level] for m in group if (kind, level) in m._released}
        if not released:
            return
        offered: Known = {member: time for member, (_, time) in released.items()}
        if time is not None and level == Reach.WORKGROUP:
            offered = {group[0].workgroup: time}
        for known in {id(known): known for known, _ in released.values()}.values():
            _absorb(offered, known)
        joined: dict[int, tuple[Known, Known]] = {}
        for member in group:
            if not takes:
                member._note(kind, level, offered)
                continue
            known = member.known[kind]
            if id(known) not in joined:
                joined[id(known)] = known, _joined(known, offered)
            member.known[kind] = joined[id(known)][1]

    def __str__(self) -> str:
        return f"invocation {self.ids} of workgroup {self.workgroup.ids}"


def _grouped(members: Sequence[Invocation], reach: int) -> Iterable[list[Invocation]]:
    groups: dict[object, list[Invocation]] = {}
    for member in members:
        groups.setdefault(member.groups[reach], []).append(member)
    return groups.values()
