"""The scf dialect. A parallel loop's iterations run in order, on the worker that reaches it."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions.scf import ForallOp, is_unsigned
from pcf_xdsl.dialects.extensions.tensor import ParallelInsertSliceOp
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault, Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Elements, Tensor
from pcf_xdsl.interpreter.ops.tensor import insertion
from pcf_xdsl.interpreter.steps import Action, Values, action, reader
from pcf_xdsl.interpreter.workers import Env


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
        for point in points([loop_range(*map(read, bound(env))) for bound in bounds]):
            parts = machine.run_region(body, [*map(index.fit, point)], env)
            totals = [
                machine.run_region(reduction, (total, part), env)[0]
                for reduction, total, part in zip(reductions, totals, parts, strict=True)
            ]
        return totals

    return run


@action(ForallOp)
def define_forall(machine: Machine, op: ForallOp) -> Action:
    triples = zip(op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps, strict=True)
    bounds, inits, body = [*map(reader, triples)], reader(op.shared_outs), op.body
    outs, last = op.shared_out_arguments, body.block.last_op
    assert last is not None
    inserts = [_checked_insert(inner, op) for inner in last.regions[0].ops]
    changes_of = [(outs.index(insert.dest), insertion(insert)) for insert in inserts]

    def run(env: Env) -> Values:
        tensors: Sequence[Tensor] = inits(env)
        changes: list[list[tuple[Elements, Tensor]]] = [[] for _ in tensors]
        for point in points([loop_range(*bound(env)) for bound in bounds]):
            machine.run_region(body, (*point, *tensors), env)
            for position, change in changes_of:
                changes[position].append(change(env))
        return [tensor.updated(*own) for tensor, own in zip(tensors, changes, strict=True)]

    return run


def _checked_insert(op: Operation, forall: ForallOp) -> ParallelInsertSliceOp:
    if not isinstance(op, ParallelInsertSliceOp) or op.dest not in forall.shared_out_arguments:
        raise Unsupported(f"its '{op.name}' is not an insertion into one of its shared_outs")
    return op
