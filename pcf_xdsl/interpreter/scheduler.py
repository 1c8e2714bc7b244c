"""Runs one worker at a time, in an order that only the seed decides.

A worker runs on the stack of the one that forked it. When it has to wait, that stack is parked and
the next worker gets a thread, so a barrier can stand at any depth, under a downstream op too.
Exactly one thread is awake at any time.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from threading import Thread
from typing import NoReturn, TypeAlias

from xdsl.ir import Operation

from pcf_xdsl.interpreter.findings import BarrierDivergence, Finding
from pcf_xdsl.interpreter.workers import Section, Team, Worker

Body: TypeAlias = Callable[[Worker], bool]
"""What a worker runs. It returns False if the worker broke down, and then is never joined."""

_Gate: TypeAlias = SimpleQueue[None]
"""Where a parked thread sleeps."""


class Cancelled(BaseException):
    """Unwinds a worker's stack once the run has ended."""


class Stalled(BaseException):
    """No worker can go on, because one has broken down."""


class Scheduler:
    def __init__(self, seed: int | None, now: Callable[[], int]) -> None:
        self.current = Worker(0)
        self.workers = [self.current]
        self.cancelled = False
        self._now = now
        self._random = None if seed is None else random.Random(seed)
        # A stack, so that one workgroup finishes before the next one takes any threads.
        self._ready: list[Worker] = []
        self._unstarted: dict[Worker, Body] = {}
        self._unfinished: dict[Team, set[Worker]] = {}
        self._waiting: dict[Team, dict[Operation, list[Worker]]] = {}
        self._held_up: dict[Worker, Callable[[], Finding]] = {}
        self._lock_queues: dict[str, list[Worker]] = {}
        self._parked: dict[Worker, _Gate] = {}
        self._gate = self._main_gate = _Gate()
        self._threads: list[tuple[Thread, _Gate]] = []
        self._idle: list[_Gate] = []
        self._failure: BaseException | None = None

    def fork(self, team: Team, body: Body) -> None:
        """Run `body` on each worker of `team`, and return once all have finished."""
        parent = self.current
        unfinished = self._unfinished[team] = set(team.workers)
        self._unstarted.update(dict.fromkeys(team.workers, body))
        if parent.tasks or team.was_in_task:
            team.ordered_writes, team.ordered_readers = {0}, {0}
        team.was_in_task = bool(parent.tasks)
        self._make_ready(team.workers)
        while self._ready and self._ready[-1].team is team and self._ready[-1] in self._unstarted:
            self._run(self._ready.pop())
        self.current = parent
        if unfinished:
            self._park()
        del self._unfinished[team]
        parent.start_interval()

    def barrier(self, op: Operation, target: Team, orders: bool) -> None:
        """Wait until all workers under `target` are at `op`.

        The last to arrive from an inner team stands for it in the next team out.
        """
        me = self.current
        complete: list[tuple[Team, list[Worker]]] = []
        for member in me.lineage():
            team = member.team
            assert team is not None, "the target is a team of the lineage"
            arrived = self._waiting.setdefault(team, {}).setdefault(op, [])
            arrived.append(me)
            if len(arrived) < team.size:
                self._park()
                break
            del self._waiting[team]
            complete.append((team, arrived[:-1]))
            if team is target:
                team.barriers_passed += 1
                if orders:
                    self.order(team.parent, team.barrier)
                break
        for _, others in reversed(complete):
            self._make_ready(sorted(others, key=lambda worker: worker.number))
        me.start_interval()

    def wait(self, if_for_ever: Callable[[], Finding]) -> None:
        """Stop the current worker until another wakes it. That orders no accesses."""
        self._held_up[self.current] = if_for_ever
        self._park()

    def wake(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            del self._held_up[worker]
        self._make_ready(workers)

    def enter(self, op: Operation, lock: str) -> None:
        """Start a critical section, once those that came first have left theirs."""
        me, queue = self.current, self._lock_queues.setdefault(lock, [])

        def deadlock() -> Finding:
            problem = (
                f"is a deadlock: {me} waits for a critical section that {queue[0]} never leaves; "
                "nest sections in one order, and none in another of the same name"
            )
            return Finding(op, problem, [me, queue[0]])

        queue.append(me)
        if len(queue) > 1:
            self.wait(deadlock)
        me.sections += (Section(lock),)
        me.start_interval()

    def leave(self) -> None:
        me = self.current
        section, me.sections = me.sections[-1], me.sections[:-1]
        section.finished = me.heard | {me: self._now()}
        me.start_interval()
        queue = self._lock_queues[section.lock]
        del queue[0]
        self.wake(queue[:1])

    def order(self, parent: Worker, barrier: str) -> None:
        """In each team under `parent` that has this barrier, put the past before the future."""
        for team in parent.teams:
            if team.barrier == barrier:
                team.synced_at = self._now()
            else:
                for worker in team.workers:
                    self.order(worker, barrier)
        self.current.start_interval()

    def give_way(self) -> None:
        """Let the others run first, in case the current worker is polling for one of them."""
        if self._ready:
            self._ready.insert(0, self.current)
            self._park()

    def shut_down(self) -> None:
        """Unwind and join every thread."""
        self.cancelled = True
        # After an interrupt one thread is still awake, and may start another before it notices.
        for thread, gate in self._threads:
            gate.put(None)
            if thread.ident is not None:
                thread.join()

    def _make_ready(self, workers: Iterable[Worker]) -> None:
        order = list(workers)[::-1]
        if self._random:
            self._random.shuffle(order)
        self._ready += order

    def _run(self, worker: Worker) -> None:
        self.current = worker
        worker.start()
        team = worker.team
        if self._unstarted.pop(worker)(worker) and team:
            unfinished = self._unfinished[team]
            unfinished.remove(worker)
            if not unfinished and team.parent in self._parked:
                self._ready.append(team.parent)

    def _park(self) -> None:
        gate = self._parked[self.current] = self._gate
        self._wake_next()
        self._sleep(gate)

    def _sleep(self, gate: _Gate) -> None:
        gate.get()
        if self.cancelled:
            raise Cancelled
        if self._failure:
            raise self._failure

    def _wake_next(self) -> None:
        if self.cancelled:
            raise Cancelled
        if not self._ready:
            self._report_deadlock()
        worker = self.current = self._ready.pop()
        if worker in self._parked:
            self._gate = self._parked.pop(worker)
        else:
            self._gate = self._idle.pop() if self._idle else self._start_thread()
        self._gate.put(None)

    def _start_thread(self) -> _Gate:
        gate = _Gate()
        thread = Thread(target=self._carry, args=(gate,), name="pcf worker", daemon=True)
        self._threads.append((thread, gate))
        thread.start()
        return gate

    def _carry(self, gate: _Gate) -> None:
        try:
            while True:
                self._sleep(gate)
                self._run(self.current)
                while self._ready and self._ready[-1] in self._unstarted:
                    self._run(self._ready.pop())
                self._idle.append(gate)
                self._wake_next()
        except Cancelled:
            pass
        except BaseException as failure:
            self._failure = failure
            self._main_gate.put(None)

    def _report_deadlock(self) -> NoReturn:
        for if_for_ever in self._held_up.values():
            raise if_for_ever()
        if not self._waiting:
            raise Stalled
        team = max(self._waiting, key=lambda team: len(team.parent.path))
        (op, arrived), *elsewhere = self._waiting[team].items()
        present = {member for worker in arrived for member in worker.lineage()}
        absent = [worker for worker in team.workers if worker not in present]
        more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        raise BarrierDivergence(
            op,
            f"is a barrier that some workers never reach: {arrived[0]} waits here for "
            f"{absent[0]}{more}; every worker must reach the same barriers in the same order",
            [arrived[0], *absent],
            [(other, f"{workers[0]} waits at this barrier") for other, workers in elsewhere],
        )
