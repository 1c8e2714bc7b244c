"""Checks each access against the earlier ones to the same element.

An element keeps its last write and every read since then that no later read follows, so what is
found does not depend on the schedule. Those reads are a linked list that elements with the same
history share, which lets a slice be checked once per distinct history and updated by NumPy.

Two critical sections of one name are ordered only if they touch the same element, and one of them
writes it. Otherwise the program cannot tell which came first, and must be right either way.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import Race
from pcf_xdsl.interpreter.memory import Buffer, Elements, Scattered
from pcf_xdsl.interpreter.workers import Stamp, Task, Worker


class RaceCheck:
    def __init__(self, report: Callable[[Race, bool], None], logs: bool) -> None:
        self.certain_before = inf
        """From this stamp on the run has used a made-up value, which may cause a race."""
        self._report = report
        self._logs = logs
        self._stamps: list[Stamp] = []
        self._lists: list[tuple[Stamp, int]] = []
        """List n > 0 is at n - 1: a stamp and the rest of the list."""
        self._reported: set[tuple[Buffer, Operation, Operation, bool]] = set()

    def now(self) -> int:
        """The number that the next stamp gets; 0 stands for no access."""
        return len(self._stamps) + 1

    def read_one(self, worker: Worker, op: Operation, buffer: Buffer, position: int) -> None:
        shadow = buffer.shadow
        write = shadow.writes.item(position)
        if shadow.atomics is not None or (
            write not in worker.ordered_writes and self._unordered_write(worker, write)
        ):
            return self.read(worker, op, buffer, Scattered(np.array([position])))
        stamp = worker.stamps.get(id(op)) or self._stamp(worker, op)
        reads = shadow.reads.item(position)
        shadow.reads[position] = stamp.extended.get(reads) or self._extend(reads, stamp)
        if self._logs:
            shadow.log.append((worker, False, position))

    def write_one(self, worker: Worker, op: Operation, buffer: Buffer, position: int) -> None:
        shadow = buffer.shadow
        write, reads = shadow.writes.item(position), shadow.reads.item(position)
        if (
            shadow.atomics is not None
            or (write not in worker.ordered_writes and self._unordered_write(worker, write))
            or (reads not in worker.ordered_readers and self._unordered_in(worker, reads))
        ):
            return self.write(worker, op, buffer, Scattered(np.array([position])))
        shadow.writes[position] = (worker.stamps.get(id(op)) or self._stamp(worker, op)).number
        shadow.reads[position] = 0
        if self._logs:
            shadow.log.append((worker, True, position))

    def read(self, worker: Worker, op: Operation, buffer: Buffer, elements: Elements) -> None:
        shadow, stamp = buffer.shadow, self._stamp(worker, op)
        self._check(stamp, "reads", buffer, elements, [shadow.writes, shadow.atomics])
        self._add(stamp, elements, shadow.reads)
        if self._logs:
            shadow.log.append((worker, False, elements))

    def write(self, worker: Worker, op: Operation, buffer: Buffer, elements: Elements) -> None:
        shadow, stamp = buffer.shadow, self._stamp(worker, op)
        self._check(
            stamp, "writes", buffer, elements, [shadow.writes, shadow.reads, shadow.atomics]
        )
        elements.put(shadow.writes, stamp.number)
        elements.put(shadow.reads, 0)
        if shadow.atomics is not None:
            elements.put(shadow.atomics, 0)
        if self._logs:
            shadow.log.append((worker, True, elements))

    def update(self, worker: Worker, op: Operation, buffer: Buffer, position: int) -> None:
        """An atomic update, which races with anything but another one."""
        shadow, stamp = buffer.shadow, self._stamp(worker, op)
        if shadow.atomics is None:
            shadow.atomics = np.zeros(shadow.size, np.int32)
        elements = Scattered(np.array([position]))
        self._check(stamp, "updates", buffer, elements, [shadow.writes, shadow.reads])
        self._add(stamp, elements, shadow.atomics)
        if self._logs:
            shadow.log += (worker, False, position), (worker, True, position)

    def free(self, worker: Worker, op: Operation, buffer: Buffer) -> None:
        shadow, stamp = buffer.shadow, self._stamp(worker, op)
        histories = [shadow.writes, shadow.reads, shadow.atomics]
        self._check(stamp, "frees", buffer, buffer.layout, histories)
        buffer.layout.put(shadow.writes, stamp.number)

    def _stamp(self, worker: Worker, op: Operation) -> Stamp:
        stamp = worker.stamps.get(id(op))
        if stamp is None:
            tasks, loop = worker.tasks, None
            if tasks and not ((batch := tasks[-1].batch).is_shared or batch.resumes):
                loop = batch
            stamp = worker.stamps[id(op)] = Stamp(
                len(self._stamps) + 1, worker, op, {}, tasks, worker.sections, worker.interval, loop
            )
            self._stamps.append(stamp)
        return stamp

    def _unordered_write(self, worker: Worker, number: int) -> Stamp | None:
        if number not in worker.ordered_writes:
            stamp, team = self._stamps[number - 1], worker.team
            if not worker.follows(stamp.worker, number) or worker.tasks_apart_from(stamp):
                if not _is_handed_over(stamp, worker):
                    return stamp
                worker.ordered_writes.add(number)
                return None
            worker.ordered_writes.add(number)
            if team and (number < team.synced_at or worker not in stamp.worker.lineage()):
                team.ordered_writes.add(number)
        return None

    def _unordered_in(self, worker: Worker, reads: int) -> Stamp | None:
        team = worker.team or worker
        passed: list[tuple[int, int]] = []
        while reads not in worker.ordered_readers and reads not in team.ordered_readers:
            stamp, rest = self._lists[reads - 1]
            if self._unordered_write(worker, stamp.number):
                return stamp
            passed.append((reads, stamp.number))
            reads = rest
        for longer, number in reversed(passed):
            worker.ordered_readers.add(longer)
            if reads in team.ordered_readers and number in team.ordered_writes:
                team.ordered_readers.add(longer)
            reads = longer
        return None

    def _shared(self, buffer: Buffer, worker: Worker, reads: int) -> Stamp | None:
        """An unordered read in the list that is not to a task's own copy of the buffer."""
        while reads:
            stamp, reads = self._lists[reads - 1]
            is_unordered = self._unordered_write(worker, stamp.number)
            if is_unordered and not _is_own_copy(buffer, stamp, worker):
                return stamp
        return None

    def _extend(self, reads: int, stamp: Stamp) -> int:
        rest = reads
        while rest:
            earlier, after = self._lists[rest - 1]
            if stamp.worker.stamps.get(id(earlier.op)) is earlier:
                break  # A read in the same interval stands for this one.
            if stamp.loop and earlier.loop is stamp.loop and _is_same_interval(earlier, stamp):
                break  # So does one in an earlier iteration, which races with more.
            follows = stamp.worker.follows(earlier.worker, earlier.number, strictly=True)
            apart = follows and stamp.worker.tasks_apart_from(earlier)
            if apart and _stands_for(earlier, stamp):
                break
            if not follows or apart:
                self._lists.append((stamp, rest))
                rest = len(self._lists)
                break
            rest = after
        else:
            if 0 not in stamp.extended:
                self._lists.append((stamp, 0))
                stamp.extended[0] = len(self._lists)
            rest = stamp.extended[0]
        stamp.extended[reads] = rest
        return rest

    def _add(self, stamp: Stamp, elements: Elements, lists: Array) -> None:
        found = elements.get(lists)
        old = sorted(_distinct(found))
        new = [stamp.extended.get(reads) or self._extend(reads, stamp) for reads in old]
        if len(set(new)) == 1:
            elements.put(lists, new[0])
        elif new != old:
            elements.put(lists, np.array(new, np.int32)[np.searchsorted(old, found)])

    def _check(
        self,
        stamp: Stamp,
        verb: str,
        buffer: Buffer,
        elements: Elements,
        histories: list[Array | None],
    ) -> None:
        shadow, worker = buffer.shadow, stamp.worker
        team = worker.team or worker
        for history in histories:
            if history is None:
                continue
            if history is shadow.writes:
                unordered, known = self._unordered_write, team.ordered_writes
            else:
                unordered, known = self._unordered_in, team.ordered_readers
            found = elements.get(history)
            clashes = {n: s for n in _distinct(found) - known if (s := unordered(worker, n))}
            for number, clash in list(clashes.items()):
                if _is_own_copy(buffer, clash, worker):
                    del clashes[number]
                    if history is not shadow.writes and (s := self._shared(buffer, worker, number)):
                        clashes[number] = s
            if not clashes:
                continue
            positions = elements.positions()[np.isin(found, list(clashes))]
            if shadow.raced is None:
                shadow.raced = np.zeros(shadow.size, bool)
            shadow.raced[positions] = True
            position = int(positions[0])
            other = clashes[history.item(position)]
            is_certain = other.number < self.certain_before
            if (key := (buffer, stamp.op, other.op, is_certain)) not in self._reported:
                self._reported.add(key)
                changed = "frees" if other.op is buffer.freed_by else "writes"
                did = "reads" if history is shadow.reads else changed
                self._report(_race(buffer, position, stamp, verb, other, did), is_certain)


def _is_same_interval(earlier: Stamp, stamp: Stamp) -> bool:
    return earlier.worker is stamp.worker and earlier.interval == stamp.interval


def _stands_for(earlier: Stamp, stamp: Stamp) -> bool:
    """Whether all that can race with a read can with that of an earlier task of its batch."""
    return (
        _is_same_interval(earlier, stamp)
        and len(earlier.tasks) == len(stamp.tasks)
        and not any(task.batch.resumes for task in stamp.tasks)
        and _same_kinds(earlier.tasks, stamp.tasks)
    )


def _same_kinds(earlier: tuple[Task, ...], later: tuple[Task, ...]) -> bool:
    """Whether the two first differ in one batch, which spares no buffer that later ones check."""
    first = next(i for i, task in enumerate(later) if task is not earlier[i])
    batch = later[first].batch
    return batch is earlier[first].batch and (first == len(later) - 1 or not batch.spares_buffers)


def _is_own_copy(buffer: Buffer, stamp: Stamp, worker: Worker) -> bool:
    """Whether two tasks meet in the buffer only because one worker runs both."""
    tasks = worker.tasks_apart_from(stamp)
    return worker.follows(stamp.worker, stamp.number) and all(
        buffer.home in task.batch.own_homes
        or (task.batch.own_buffers and buffer.owner is task.worker)
        for task in tasks
    )


def _is_handed_over(stamp: Stamp, worker: Worker) -> bool:
    """Whether critical sections order an access before the one of `worker` that meets it."""
    for earlier in stamp.sections:
        if earlier.finished and any(earlier.lock == mine.lock for mine in worker.sections):
            worker.hear(earlier.finished)
    return worker.has_heard(stamp.worker, stamp.number)


def _distinct(values: Array) -> set[int]:
    """Neighbours are mostly equal, so NumPy merges the runs first."""
    flat = values.ravel()
    if flat.size <= 64:
        return set(flat.tolist())
    return {flat.item(0), *np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist()}


def _task_name(stamp: Stamp, other: Stamp) -> str:
    return str(next((task for task in stamp.tasks if task not in other.tasks), stamp.worker))


def _race(buffer: Buffer, position: int, this: Stamp, verb: str, other: Stamp, did: str) -> Race:
    element = buffer.index_of(position)
    if this.worker.follows(other.worker, other.number):
        mine, theirs = _task_name(this, other), _task_name(other, this)
        problem = (
            f"is in a race on element {element} of {buffer.name}: {mine} {verb} it and "
            f"{theirs} {did} it, and different workers may run them at the same time; "
            "give each its own elements"
        )
        note = (other.op, f"{theirs} {did} it here")
        return Race(this.op, problem, [this.worker], [note], buffer.name, element)
    team = other.worker.team_apart_from(this.worker)
    remedy = f"#{team.scope.name} has no barrier, so give each worker its own elements"
    if team.scope.has_barrier:
        remedy = "give each worker its own elements, or order them with a barrier or `sync true`"
    if {this.op.name, other.op.name} == {"memref.load", "memref.store"}:
        remedy += "; if both update it, as for a count, use `memref.atomic_rmw`"
    problem = (
        f"is in a race on element {element} of {buffer.name}: {this.worker} {verb} it and "
        f"{other.worker} {did} it, with no barrier or join between them; {remedy}"
    )
    note = (other.op, f"{other.worker} {did} it here")
    return Race(this.op, problem, [this.worker, other.worker], [note], buffer.name, element)
