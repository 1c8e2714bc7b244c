"""The tree of workers and teams, and which of their accesses are ordered.

Accesses are stamped from one counter in the order in which they run. A barrier or a join notes the
counter on its team: it orders everything that happened under the team until then.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import Any

from xdsl.ir import Operation

from pcf_xdsl.dialects.pcf import ScopeAttr

Env = dict[int, Any]
"""The values of one call of a function, by the `id` of their SSA value."""


class Home(Enum):
    """Where a buffer is, which says who has a copy of their own."""

    HEAP = auto()
    STACK = auto()
    PRIVATE = auto()
    """A GPU thread's own memory space."""
    WORKGROUP = auto()


@dataclass(eq=False, slots=True)
class Batch:
    """One run of an op whose pieces of work may overlap, such as the iterations of a forall."""

    is_shared: bool = False
    """Whether the team shares them out, so that only its barrier orders one with other work."""
    follows_worker: bool = False
    """Whether a piece may pick its elements by the id of a worker that has asked for that."""
    own_buffers: bool = False
    """Whether a piece would find those that its worker allocated on any other worker too."""
    own_homes: tuple[Home, ...] = ()
    """Where each piece has memory to itself."""
    resumes: bool = False
    """Whether a piece goes on after later ones have started."""
    label: str = "iteration ({})"

    @property
    def spares_buffers(self) -> bool:
        return self.own_buffers or bool(self.own_homes)


@dataclass(eq=False, slots=True)
class Task:
    """A piece of a batch. It can race with another although one worker happens to run both."""

    batch: Batch
    worker: Worker
    point: Sequence[int] = ()

    def __str__(self) -> str:
        return self.batch.label.format(", ".join(map(str, self.point)))


@dataclass(eq=False)
class Section:
    """One stay of a worker in a critical section."""

    lock: str
    finished: dict[Worker, int] | None = None
    """Once it has ended: the stamp of each worker before which all accesses precede that end."""


@dataclass(eq=False, slots=True)
class Stamp:
    """The accesses of one op by one worker in one task, between two forks or barriers."""

    number: int
    worker: Worker
    op: Operation
    extended: dict[int, int]
    """For a list of reads, the list with this one added."""
    tasks: tuple[Task, ...]
    sections: tuple[Section, ...]
    interval: int
    loop: Batch | None
    """That of its innermost task, if its worker runs the whole batch and in order."""


class Worker:
    """One worker of a scope, or, at the root, the code around the parallel ops.

    A `Trace` or a `Finding` has those that took part.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> trace = pcf_xdsl.run(module, "fill", 2, 1.0, np.zeros(2, "f"), workers=2, trace=True)
        >>> [worker.index for worker in trace.buffers[0].writers]
        [0, 1]
    """

    number: int
    """Its place in `Trace.workers`; the root's is 0."""

    def __init__(self, number: int, team: Team | None = None, index: int = 0) -> None:
        self.number = number
        self.team = team
        self.index = index
        self._lineage = (self, *team.parent.lineage()) if team else (self,)
        self.teams: list[Team] = []
        self.loops: list[Worker] = []
        """For each `pcf.loop` that it is in, the worker whose share it runs: itself or a parent."""
        self.env: Env = {}
        self.op: Operation | None = None
        """The downstream op that it is running."""
        self.heard: dict[Worker, int] = {}
        """The `finished` stamps of the critical sections that it is known to come after."""
        self.interval = 0
        """How many forks, barriers and ends of critical sections it has passed."""
        self.start()

    def start(self) -> None:
        self.sections: tuple[Section, ...] = self.team.parent.sections if self.team else ()
        self.tasks: tuple[Task, ...] = self.team.parent.tasks if self.team else ()
        """Those that it is in, outermost first."""
        self.knows_itself = False
        """Whether it has found out which worker it is, and so may keep its tasks' data apart."""
        self.start_interval()

    def switch_tasks(self, tasks: tuple[Task, ...]) -> None:
        self.tasks = tasks
        if self.heard:
            self.heard.pop(self, None)
        self.stamps: dict[int, Stamp] = {}
        self.ordered_writes = {0}
        self.ordered_readers = {0}

    def start_interval(self) -> None:
        """Forget what was known about the stretch since the last fork or barrier."""
        self.interval += 1
        self.stamps = {}
        self.ordered_writes = {0}
        self.ordered_readers = {0}

    def tasks_apart_from(self, stamp: Stamp) -> list[Task]:
        """The tasks because of which only chance has put that access before this worker."""
        mine, theirs = self.tasks, stamp.tasks
        if mine is theirs:
            return []
        common = 0
        for a, b in zip(mine, theirs, strict=False):
            if a is not b:
                break
            common += 1
        apart = [task for task in (*mine[common:], *theirs[common:]) if task.batch.is_shared]
        if common < min(len(mine), len(theirs)) and mine[common].batch is theirs[common].batch:
            apart.append(mine[common])
        return [
            task
            for task in apart
            if task.worker in self._lineage
            and task.worker in stamp.worker._lineage
            and not (task.batch.follows_worker and task.worker.knows_itself)
            and not (task.worker.team and stamp.number < task.worker.team.synced_at)
        ]

    @property
    def ids(self) -> tuple[int, ...]:
        """Its native ids in its scope, fastest varying first."""
        return delinearize(self.index, self.team.shape) if self.team else ()

    @property
    def path(self) -> tuple[tuple[str, tuple[int, ...]], ...]:
        """The name of each scope that it is in and its ids there, outermost first."""
        return tuple((w.team.scope.name, w.ids) for w in self.lineage() if w.team)[::-1]

    def lineage(self) -> tuple[Worker, ...]:
        """This worker, the one that forked it, and so on up to the root."""
        return self._lineage

    def member_of(self, scope: ScopeAttr) -> Worker | None:
        """The innermost worker of `scope` that this one is or runs under."""
        return next((w for w in self.lineage() if w.team and w.team.is_of(scope)), None)

    def team_apart_from(self, other: Worker) -> Team:
        """The team where this worker's lineage branches off that of `other`."""
        return next(w.team for w in self._lineage[::-1] if w.team and w not in other._lineage)

    def follows(self, other: Worker, stamp: int, strictly: bool = False) -> bool:
        """Whether the access of `other` at `stamp` precedes this worker now, in every schedule.

        A program cannot wait for a scope with no barrier, so the code around its op sees that as
        finished. That is not `strictly` so: it does not put the op before the scope's next one.
        """
        mine = self.lineage()
        if other in mine:
            return True
        team = other.team_apart_from(self)
        if team.size == 1 or stamp < team.synced_at:
            return True
        if any(w.team and stamp < w.team.synced_at for w in team.parent.lineage()):
            return True
        if strictly or team.scope.has_barrier:
            return False
        since = mine[: mine.index(team.parent)]
        return all(w.team and w.team is not team and w.team.scope.launches for w in since)

    def has_heard(self, other: Worker, stamp: int) -> bool:
        """Whether critical sections put the access of `other` at `stamp` before this worker."""
        return any(
            stamp < until and (source in other.lineage() or other in source.lineage())
            for mine in self.lineage()
            for source, until in mine.heard.items()
        )

    def hear(self, finished: dict[Worker, int]) -> None:
        for source, until in finished.items():
            self.heard[source] = max(until, self.heard.get(source, 0))

    def __str__(self) -> str:
        if self.team is None:
            return "the code around the workers"
        ids = self.ids
        one_dimension = self.team.size == self.team.shape[0]
        name = f"worker {ids[0] if one_dimension else ids} of #{self.team.scope.name}"
        return f"{name} in {self.team.parent}" if self.team.parent.team else name

    def __repr__(self) -> str:
        return f"<{self}>"


class Team:
    """The workers of one scope under one parent. They are the same from one op to the next."""

    def __init__(
        self,
        parent: Worker,
        scope: ScopeAttr,
        barrier: str,
        shape: tuple[int, ...],
        first_number: int,
        new_worker: Callable[[int, Team, int], Worker] = Worker,
    ) -> None:
        self.parent = parent
        self.scope = scope
        self.barrier = barrier
        """Teams of one parent that have the same barrier are ordered together."""
        self.shape = shape
        self.size = prod(shape)
        self.workers = [new_worker(first_number + i, self, i) for i in range(self.size)]
        self.synced_at = 0
        self.barriers_passed = 0
        self.was_in_task = False
        self.shared: dict[object, Any] = {}
        """What the workers share during one fork."""
        self.ordered_writes = {0}
        self.ordered_readers = {0}
        """The stamps and lists of reads that are known to precede every one of its workers."""

    def is_of(self, scope: ScopeAttr) -> bool:
        return scope is self.scope or self.scope.same_workers(scope)


def delinearize(index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The point of `shape` at `index`, where the first dimension varies fastest."""
    point: list[int] = []
    for size in shape:
        index, position = divmod(index, size)
        point.append(position)
    return tuple(point)
