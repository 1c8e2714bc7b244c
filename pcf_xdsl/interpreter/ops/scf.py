"""The scf dialect but for its forall. Parallel iterations run in order, each as a task."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import scf

from pcf_xdsl.dialects.extensions.scf import is_unsigned
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.steps import Action, Values, action, reader
from pcf_xdsl.interpreter.workers import Batch, Env, Task


def loop_range(start: int, stop: int, step: int) -> range:
    if step <= 0 and start < stop:
        raise Fault(f"needs a positive step, not {step}")
    return range(start, stop, max(step, 1))


def points(ranges: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """The last varies fastest. Unlike `itertools.product`, this lists no range in advance."""
    if not ranges:
        yield ()
    elif all(ranges):
        for outer in points(ranges[:-1]):
            for index in ranges[-1]:
                yield *outer, index


@action(scf.IfOp)
def define_if(machine: Machine, op: scf.IfOp) -> Action:
    condition, if_true, if_false = id(op.cond), op.true_region, op.false_region
    return lambda env: machine.run_region(if_true if env[condition] else if_false, (), env)


@action(scf.ExecuteRegionOp)
def define_execute_region(machine: Machine, op: scf.ExecuteRegionOp) -> Action:
    region = op.region
    return lambda env: machine.run_region(region, (), env)


@action(scf.IndexSwitchOp)
def define_index_switch(machine: Machine, op: scf.IndexSwitchOp) -> Action:
    cases = dict(reversed(list(zip(op.cases.get_values(), op.case_regions, strict=True))))
    index, default = id(op.arg), op.default_region
    return lambda env: machine.run_region(cases.get(env[index], default), (), env)


@action(scf.ForOp)
def define_for(machine: Machine, op: scf.ForOp) -> Action:
    element, body = element_of(op.lb.type), op.body
    read = element.unsigned if is_unsigned(op) else element.signed
    bounds, inits = reader([op.lb, op.ub, op.step]), reader(op.iter_args)

    def run(env: Env) -> Values:
        carried = inits(env)
        for index in map(element.fit, loop_range(*map(read, bounds(env)))):
            carried = machine.run_region(body, (index, *carried), env)
        return carried

    return run


@action(scf.WhileOp)
def define_while(machine: Machine, op: scf.WhileOp) -> Action:
    inits, before, after = reader(op.arguments), op.before_region, op.after_region

    def run(env: Env) -> Values:
        carried = inits(env)
        while True:
            goes_on, *forwarded = machine.run_region(before, carried, env)
            if not goes_on:
                return forwarded
            carried = machine.run_region(after, forwarded, env)

    return run


@action(scf.ParallelOp)
def define_parallel(machine: Machine, op: scf.ParallelOp) -> Action:
    bounds = [reader(part) for part in zip(op.lowerBound, op.upperBound, op.step, strict=True)]
    index = element_of(op.lowerBound[0].type)
    read = index.unsigned if is_unsigned(op) else index.signed
    inits, body, last = reader(op.initVals), op.body, op.body.block.last_op
    reductions = last.regions if last else ()

    def run(env: Env) -> Values:
        totals = inits(env)
        batch, worker = Batch(), machine.scheduler.current
        for point in points([loop_range(*map(read, bound(env))) for bound in bounds]):
            parts = machine.as_task(Task(batch, worker, point), body, [*map(index.fit, point)], env)
            totals = [
                machine.run_region(reduction, (total, part), env)[0]
                for reduction, total, part in zip(reductions, totals, parts, strict=True)
            ]
        return totals

    return run
