"""`scf.forall`. Its iterations are tasks, or workers where they meet at a barrier."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.extensions.tensor import ParallelInsertSliceOp
from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.dialects.pcf.distribution import ONE_WORKER
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.grid import LANE, SUBGROUP, THREAD
from pcf_xdsl.interpreter.ids import asks_for_id, ops_run_by, sources_of
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.scf import loop_range, points
from pcf_xdsl.interpreter.ops.tensor import insertion
from pcf_xdsl.interpreter.steps import Action, Values, action, reader
from pcf_xdsl.interpreter.workers import Batch, Env, Home, Task, Worker

_IN_WORKGROUP: dict[str, ScopeAttr] = {
    "gpu.thread": THREAD,
    "gpu.warp": SUBGROUP,
    "gpu.warpgroup": SUBGROUP,
    "gpu.lane": LANE,
    "iree_gpu.lane_id": LANE,
}
_WORKGROUPS = {"gpu.block", "iree_codegen.workgroup_mapping"}


@action(ForallOp)
def define_forall(machine: Machine, op: ForallOp) -> Action:
    triples = zip(op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps, strict=True)
    bounds, inits, body = [*map(reader, triples)], reader(op.shared_outs), op.body
    outs, last = op.shared_out_arguments, body.block.last_op
    assert last is not None
    inserts = [_checked_insert(inner, op) for inner in last.regions[0].ops]
    changes = [(insert, outs.index(insert.dest), insertion(insert)) for insert in inserts]
    mapping = [entry.name for entry in op.mapping or ()]
    scope = next(filter(None, map(_IN_WORKGROUP.get, mapping)), None)
    waits = scope is not None and any(_is_barrier(machine, o) for o in ops_run_by(machine, op))
    homes: tuple[Home, ...] = (Home.PRIVATE,) if scope else ()
    if _WORKGROUPS.intersection(mapping):
        homes = Home.PRIVATE, Home.STACK, Home.WORKGROUP
    is_share = not mapping and _is_share(machine, op)

    def run(env: Env) -> Values:
        tensors, ranges = inits(env), [loop_range(*bound(env)) for bound in bounds]
        results: list[MemRef] = list(map(machine.memory.holding, op.results, tensors))

        def iterate(point: Sequence[int], env: Env) -> None:
            machine.run_region(body, (*point, *tensors), env)
            for insert, position, change in changes:
                results[position].scatter(insert, *change(env))

        def on_worker(worker: Worker, env: Env) -> None:
            iterate([each[i] for each, i in zip(ranges, worker.ids[::-1], strict=True)], env)

        if scope and waits and all(ranges):
            shape = tuple(map(len, ranges))[::-1]
            machine.fork(scope, on_worker, env, joins=True, shape=shape)
        else:
            batch, worker = Batch(own_homes=homes), machine.scheduler.current
            outer = worker.tasks
            for point in points(ranges):
                if not is_share:
                    worker.switch_tasks((*outer, Task(batch, worker, point)))
                iterate(point, env)
            if not is_share:
                worker.switch_tasks(outer)
        return [result.peek() for result in results]

    return run


def _is_share(machine: Machine, op: ForallOp) -> bool:
    """Whether it is what a `pcf.loop` leaves for one worker, which may count on its order."""
    starts = [start for start in op.mixed_lower_bounds if isinstance(start, SSAValue)]
    sources = (source for source in sources_of(starts) if not source.is_ancestor(op))
    return ONE_WORKER in op.attributes or any(asks_for_id(machine, source) for source in sources)


def _is_barrier(machine: Machine, op: Operation) -> bool:
    scope = op.properties.get("scope") if op.name == "pcf_ext.barrier" else None
    scope = scope if isinstance(scope, ScopeAttr) else machine.grid.waited_for_by(op)
    return scope is not None and machine.grid.barrier_of(scope) == machine.grid.barrier_of(THREAD)


def _checked_insert(op: Operation, forall: ForallOp) -> ParallelInsertSliceOp:
    if not isinstance(op, ParallelInsertSliceOp) or op.dest not in forall.shared_out_arguments:
        raise Unsupported(f"its '{op.name}' is not an insertion into one of its shared_outs")
    return op
