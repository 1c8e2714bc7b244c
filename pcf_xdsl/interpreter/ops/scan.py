"""`pcf_ext.scan`, by its definition: one left fold, with no tiles and no use of the identity."""

from dataclasses import dataclass, field
from itertools import accumulate
from math import prod

from pcf_xdsl.dialects.pcf_ext import ScanOp
from pcf_xdsl.interpreter.ids import may_use_id
from pcf_xdsl.interpreter.machine import Machine, runs_in_place
from pcf_xdsl.interpreter.steps import Action, Values, action, reader
from pcf_xdsl.interpreter.workers import Batch, Env, Home, Task
from pcf_xdsl.support.diagnostics import OpError


@dataclass
class _Exchange:
    """What the workers hand each other, outside the program's memory."""

    operands: dict[int, str] = field(default_factory=dict[int, str])
    contributions: dict[int, Values] = field(default_factory=dict[int, Values])
    prefixes: list[Values] = field(default_factory=list[Values])
    """The start values, and then the inclusive prefix of each iteration."""


@action(ScanOp)
def define_scan(machine: Machine, op: ScanOp) -> Action:
    """Any worker may get any iteration, and waiting for a prefix orders nothing.

    So a program that counts on any order between iterations has a race.
    """
    op.check_scope()
    scope, operands, starts = op.scope, reader(op.operands), reader(op.starts)
    # With its id, an iteration can find the elements that its worker has to itself.
    follows_worker = may_use_id(machine, op)
    # A scan that runs in place owns every buffer. Only its stack is scratch, as a thread's is.
    in_place = runs_in_place(scope)
    scratch = (Home.STACK,) if in_place else ()

    def scan(env: Env) -> Values:
        iterations, totals = range(env[id(op.count)]), starts(env)

        def work(shape: tuple[int, ...], number: int, env: Env) -> None:
            nonlocal totals
            worker, workers = machine.scheduler.current, prod(shape)
            member = worker.member_of(scope) if workers > 1 else None
            exchange = machine.shared(member, op, _Exchange)
            batch = Batch(workers > 1, own_buffers=not in_place, own_homes=scratch, resumes=True)
            tasks: dict[int, Task | None] = {}

            def wait() -> None:
                if member:
                    machine.barrier(op, scope, orders=False)

            def combine(a: Values, b: Values) -> Values:
                return machine.run_region(op.combiner, (*a, *b), env)

            exchange.operands[number] = mine = repr(operands(env))
            for index in iterations[number::workers]:
                task = tasks[index] = None if follows_worker else Task(batch, worker, (index,))
                exchange.contributions[index] = machine.as_task(task, op.input, (index,), env)
            wait()
            if number == 0:
                if other := next((w for w in range(workers) if exchange.operands[w] != mine), 0):
                    raise OpError(
                        op,
                        f"gets different operands on workers 0 and {other}; all workers of a team "
                        "must reach a scan with the same operands",
                    )
                items = map(exchange.contributions.pop, iterations)
                exchange.prefixes = list(accumulate(items, combine, initial=starts(env)))
            wait()
            prefixes = exchange.prefixes
            for index, task in tasks.items():
                machine.as_task(task, op.scan, (index, *prefixes[index + op.inclusive]), env)
            totals = prefixes[-1]

        machine.on_workers(op, scope, work, env, sync=scope.has_barrier)
        return totals

    return scan
