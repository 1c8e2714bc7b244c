"""Runs regions, calls functions, and forks and synchronizes workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import DiagnosticException
from xdsl.utils.symbol_table import SymbolTableCollection

from pcf_xdsl.dialects import pcf
from pcf_xdsl.interpreter.access import Memory, MemRef
from pcf_xdsl.interpreter.counts import MAX_WORKERS, WorkerCounts
from pcf_xdsl.interpreter.findings import (
    BarrierDivergence,
    Fault,
    Finding,
    Race,
    StepLimit,
    Unsupported,
    shape_text,
)
from pcf_xdsl.interpreter.grid import Grid
from pcf_xdsl.interpreter.races import RaceCheck
from pcf_xdsl.interpreter.scheduler import Cancelled, Scheduler, Stalled
from pcf_xdsl.interpreter.trace import Shadow
from pcf_xdsl.interpreter.workers import Env, Home, Task, Team, Worker
from pcf_xdsl.support.diagnostics import OpError, describe

Values: TypeAlias = Sequence[Any]
Step: TypeAlias = Callable[[Env], Any]

_T = TypeVar("_T")

ALLOCAS = 0
"""The key, in an environment, of the buffers that end with the current function or scope."""

SLOW_STEP = 16
"""A barrier, a worker's start or a slice counts as this many steps, so the limit bounds time."""

ELEMENTS_PER_STEP = 256

_TURN = 250_000
"""A worker that takes this many steps in a row gives way to the others."""


class _Code(NamedTuple):
    arguments: list[int]
    steps: list[tuple[Operation, Step]]
    """The last one returns an `Exit`."""


class Machine:
    """The state of one run."""

    def __init__(
        self,
        grid: Grid,
        step_for: Callable[[Machine, Operation], Step],
        call_external: Callable[[Operation, Values], Values],
        counts: WorkerCounts,
        seed: int | None,
        max_steps: int,
        traces: bool,
    ) -> None:
        self.grid = grid
        self.counts = counts
        self.symbols = SymbolTableCollection()
        self.verdict: Finding | None = None
        """The first finding, unless a race may explain it."""
        self.races: list[Race] = []
        self.globals: dict[Operation, Any] = {}
        races = RaceCheck(self._note_race, traces)
        self.scheduler = Scheduler(seed, races.now)
        traced: list[Any] | None = [] if traces else None
        self.memory = Memory(self.scheduler, races, self.charge, self._note_unwritten, traced)
        self._step_for = step_for
        self._call_external = call_external
        self._codes: dict[int, _Code] = {}
        self._nestings: dict[tuple[int, type], pcf.Nesting] = {}
        self._static: dict[tuple[Worker, object], Shadow] = {}
        self._max_steps = self._steps_in_reserve = max_steps
        self._steps_in_turn = 0
        self._had_last_turn: Worker | None = None

    def run_region(self, region: Region, arguments: Values, env: Env) -> Values:
        block = region.first_block
        while block is not None:
            keys, steps = self._codes.get(id(block)) or self._compile(block)
            op, outcome = steps[-1][0], None
            try:
                self._steps_in_turn -= len(steps) + 1
                if self._steps_in_turn < 0:
                    self._next_turn()
                if keys or arguments:
                    env.update(zip(keys, arguments, strict=True))
                for op, step in steps:  # noqa: B007 (the handler names the op)
                    outcome = step(env)
                assert outcome is not None
                block, arguments = outcome
            except OpError:
                raise
            except Exception as error:
                raise self._explain(op, error) from _cause(error)
        return arguments

    def call(self, callee: Operation, arguments: Values) -> Values:
        body = callee.regions[0]
        if body.first_block is None or body.first_block.is_empty:
            return self._call_external(callee, arguments)
        return self.run_with_own_stack(body, arguments, {}, callee)

    def run_with_own_stack(
        self, body: Region, arguments: Values, env: Env, op: Operation
    ) -> Values:
        """Run a region of `op` at whose end its `memref.alloca`s are gone."""
        outer = env.get(ALLOCAS)
        allocas = env[ALLOCAS] = list[MemRef]()
        results = self.run_region(body, arguments, env)
        env[ALLOCAS] = outer
        for alloca in allocas:
            alloca.buffer.freed_by = op
        return results

    def charge(self, elements: int = 0) -> None:
        self._steps_in_turn -= SLOW_STEP + elements // ELEMENTS_PER_STEP

    def charge_now(self, elements: int) -> None:
        """`charge` for work that is still to come, and stop here if it passes the step limit."""
        self.charge(elements)
        if self._steps_in_turn < 0:
            self._next_turn()

    def shut_down(self) -> None:
        self.scheduler.cancelled = True
        self._steps_in_turn = -1
        self.scheduler.shut_down()

    def _nesting(self, op: Operation, scope: pcf.ScopeAttr) -> pcf.Nesting:
        key = id(op), type(scope)
        if key not in self._nestings:
            self._nestings[key] = pcf.nesting(op, scope)
        return self._nestings[key]

    def member_for(self, op: Operation, scope: pcf.ScopeAttr) -> Worker | None:
        """The running worker of `scope` that has reached `op`; None if `op` has to fork them.

        Ambient workers are there in a called function too, where a launch would start new ones.
        """
        is_lexical = scope.launches or scope.fixed_num_workers == 1
        if is_lexical and self._nesting(op, scope) is pcf.Nesting.OUTERMOST:
            return None
        return self.scheduler.current.member_of(scope)

    def is_alone(self, op: Operation, scope: pcf.ScopeAttr) -> bool:
        """Whether just one of the running workers of `scope` has reached `op`."""
        nesting = self._nesting(op, scope)
        if nesting is pcf.Nesting.OUTERMOST:
            member = self.member_for(op, scope)
            return any(member in worker.loops for worker in self.scheduler.current.lineage())
        return nesting is pcf.Nesting.ALONE

    def fork(
        self,
        scope: pcf.ScopeAttr,
        body: Callable[[Worker, Env], object],
        env: Env,
        joins: bool,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        """Run `body` on each worker of `scope`, with its own copy of `env`."""
        scheduler = self.scheduler
        team = self._team(scope, shape or self.counts.shape(scope))

        def run_worker(worker: Worker) -> bool:
            self.charge()
            try:
                with np.errstate(all="ignore"):
                    body(worker, env.copy())
            except (Race, StepLimit, BarrierDivergence):
                raise
            except Finding as finding:
                # The others go on: a race with one of them may be the cause.
                self.note(finding)
                return False
            return True

        team.shared = {}
        scheduler.fork(team, run_worker)
        team.shared = {}
        if joins:
            scheduler.order(team.parent, team.barrier)
            if team.parent.team is None and not isinstance(self.verdict, Race | None):
                raise Stalled

    def on_workers(
        self,
        op: Operation,
        scope: pcf.ScopeAttr,
        body: Callable[[tuple[int, ...], int, Env], object],
        env: Env,
        sync: bool,
    ) -> None:
        """Call `body` with the team's shape and a worker's index, on each worker that `op` has."""
        member = self.member_for(op, scope)
        if member is None and runs_in_place(scope):
            body((1,), 0, env)
        elif member is None:
            shape = self.counts.shape(scope)
            joins = sync or scope.launches
            self.fork(scope, lambda worker, env: body(shape, worker.index, env), env, joins)
        elif self.is_alone(op, scope):
            body((1,), 0, env)
        else:
            body(team_of(member).shape, member.index, env)
            if sync:
                self.wait(op, team_of(member))

    def as_task(self, task: Task | None, region: Region, arguments: Values, env: Env) -> Values:
        """Run a region, and check its accesses against those of other tasks."""
        if task is None:
            return self.run_region(region, arguments, env)
        worker = task.worker
        outer = worker.tasks
        worker.switch_tasks((*outer, task))
        results = self.run_region(region, arguments, env)
        worker.switch_tasks(outer)
        return results

    def barrier(self, op: Operation, scope: pcf.ScopeAttr, orders: bool = True) -> None:
        worker, name = self.scheduler.current, self.grid.barrier_of(scope)
        around = (member.team for member in worker.lineage() if member.team)
        teams = [team for team in around if team.barrier == name or team.is_of(scope)]
        if teams:
            # A launch has a barrier of its own; ambient scopes that nest have one between them.
            self.wait(op, teams[0 if scope.launches else -1], orders)
        elif orders:
            self.scheduler.order(worker, name)

    def wait(self, op: Operation, team: Team, orders: bool = True) -> None:
        self.charge()
        self.scheduler.barrier(op, team, orders)

    def shared(self, member: Worker | None, key: object, make: Callable[[], _T]) -> _T:
        """One value for the whole team of `member`, until its workers have finished."""
        if member is None:
            return make()
        values = team_of(member).shared
        if key not in values:
            values[key] = make()
        return values[key]

    def allocate(
        self, result: SSAValue, shape: Values, member: Worker | None, is_static: bool
    ) -> MemRef:
        """A buffer for the whole team of `member`.

        GPU shared memory is static: each time that `result` is allocated, it is at the same place.
        So its accesses can race with those to the buffer that it replaces.
        """
        self.charge()
        key = result, tuple(shape)
        owner = team_of(member).parent if member else self.scheduler.current

        def make() -> MemRef:
            place = key, owner.tasks
            made = self.memory.allocate(result, shape, shadow=self._static.get((owner, place)))
            made.buffer.owner = owner
            if is_static:
                made.buffer.is_static, made.buffer.home = True, Home.WORKGROUP
                self._static[owner, place] = made.buffer.shadow
            return made

        return self.shared(member, key, make)

    def from_first_worker(
        self, op: Operation, member: Worker, make: Callable[[], _T], orders: bool = True
    ) -> _T:
        """What the team's first worker makes, after a barrier."""
        team = team_of(member)
        # It may get here again before the others have woken, but not twice.
        slot = "broadcast", team.barriers_passed % 2
        if member.index == 0:
            team.shared[slot] = make()
        self.wait(op, team, orders)
        return team.shared[slot]

    def note(self, finding: Finding) -> None:
        self.verdict = self.verdict or finding

    def _team(self, scope: pcf.ScopeAttr, shape: tuple[int, ...]) -> Team:
        parent, workers = self.scheduler.current, self.scheduler.workers
        for team in parent.teams:
            if team.shape == shape and team.is_of(scope):
                return team
        if min(shape) < 1 or prod(shape) > MAX_WORKERS:
            raise Unsupported(
                f"a scope can have 1 to {MAX_WORKERS:,} workers, not {shape_text(shape)}"
            )
        team = Team(parent, scope, self.grid.barrier_of(scope), shape, len(workers))
        parent.teams.append(team)
        workers += team.workers
        return team

    def _compile(self, block: Block) -> _Code:
        steps = [(op, self._step_or_failure(op)) for op in block.ops]
        last = block.last_op
        if last is None or not last.has_trait(IsTerminator):
            owner = block.parent_op()
            assert owner is not None
            steps.append((owner, lambda env: (None, ())))
        code = self._codes[id(block)] = _Code([id(argument) for argument in block.args], steps)
        return code

    def _step_or_failure(self, op: Operation) -> Step:
        # What cannot run is an error only once it is reached, after any finding before it.
        try:
            return self._step_for(self, op)
        except RecursionError:
            raise
        except Exception as error:
            failure = error

        def fail(env: Env) -> None:
            raise failure

        return fail

    def _next_turn(self) -> None:
        scheduler = self.scheduler
        if scheduler.cancelled:
            raise Cancelled
        granted = min(_TURN - self._steps_in_turn, self._steps_in_reserve)
        self._steps_in_reserve -= granted
        self._steps_in_turn += granted
        if self._steps_in_turn < 0:
            raise Fault(
                f"passes the step limit of {self._max_steps:,}; if the program does end, "
                "raise max_steps",
                StepLimit,
            )
        previous, self._had_last_turn = self._had_last_turn, scheduler.current
        if previous is scheduler.current:
            scheduler.give_way()

    def _explain(self, op: Operation, error: Exception) -> OpError:
        worker = self.scheduler.current
        if isinstance(error, Fault):
            return error.at(op, worker)
        if isinstance(error, RecursionError):
            problem = "passes the step limit for recursion: calls nest thousands deep; does it end?"
            return Fault(problem, StepLimit).at(op, worker)
        if isinstance(error, Unsupported | DiagnosticException):
            return OpError(op, f"cannot be run: {error}")
        if isinstance(error, MemoryError):
            return OpError(op, "cannot be run: there is not enough memory")
        return OpError(op, f"cannot be run: {describe(error)}")

    def _note_race(self, race: Race, is_certain: bool) -> None:
        self.races.append(race)
        if is_certain and not isinstance(self.verdict, Race):
            self.verdict = race
            if self.memory.traced is None:
                raise race

    def _note_unwritten(self, op: Operation, fault: Fault) -> None:
        worker, races = self.scheduler.current, self.memory.races
        if worker.team is None:
            raise fault
        # It goes on with a zero: whether this is a race shows only when the others have run.
        races.certain_before = min(races.certain_before, races.now())
        if self.verdict is None:
            self.verdict = fault.at(op, worker)


def runs_in_place(scope: pcf.ScopeAttr) -> bool:
    """Whether the scope's one worker is whichever reaches its op, as for `#pcf.sequential`."""
    return scope.fixed_num_workers == 1 and not scope.launches


def team_of(member: Worker) -> Team:
    assert member.team is not None, "only the root is in no team"
    return member.team


def _cause(error: Exception) -> Exception | None:
    """An error of ours says all in the message that is made of it."""
    return None if isinstance(error, Fault | Unsupported | RecursionError | MemoryError) else error
