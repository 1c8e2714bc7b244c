"""Launches, global ids, and exchanges between lanes. The other ids and the barrier are in `grid`.

An exchange waits for every lane that takes part, but orders no accesses to memory.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from xdsl.dialects import gpu
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.gpu import (
    RotateOp,
    ShuffleMode,
    ShuffleOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
)
from pcf_xdsl.dialects.extensions.gpu.attributes import named_space
from pcf_xdsl.interpreter.counts import MAX_WORKERS
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import BarrierDivergence, Unsupported
from pcf_xdsl.interpreter.grid import BLOCK, THREAD, xyz
from pcf_xdsl.interpreter.ids import Group, locate, subgroup_of, workgroup_of
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.vector.reductions import combiner, on_arrays
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Unary,
    Values,
    action,
    function,
    reader,
    shape_of,
)
from pcf_xdsl.interpreter.workers import Env, Worker


@action(gpu.GlobalIdOp)
def define_global_id(machine: Machine, op: gpu.GlobalIdOp) -> Action:
    def global_id(env: Env) -> Values:
        block, _ = locate(machine, BLOCK, xyz(op))
        thread, block_size = locate(machine, THREAD, xyz(op))
        return [block * block_size + thread]

    return global_id


@action(gpu.LaunchOp)
def define_launch(machine: Machine, op: gpu.LaunchOp) -> Action:
    grid_size = reader([op.gridSizeX, op.gridSizeY, op.gridSizeZ])
    block_size = reader([op.blockSizeX, op.blockSizeY, op.blockSizeZ])

    def attributed(buffer: SSAValue, thread: Worker) -> Any:
        if not isa(buffer.type, MemRefType):
            raise Unsupported("clusters of blocks are not supported")
        is_shared = named_space(buffer.type.memory_space) == THREAD.memory_space
        member = thread if is_shared else None
        return machine.allocate(buffer, shape_of(buffer.type), member, is_shared)

    def run_block(block: Worker, env: Env) -> None:
        def run_thread(thread: Worker, env: Env) -> None:
            arguments = (*block.ids, *thread.ids, *grid_size(env), *block_size(env))
            buffers = [attributed(each, thread) for each in op.body.blocks[0].args[12:]]
            machine.run_with_own_stack(op.body, (*arguments, *buffers), env, op)

        machine.fork(THREAD, run_thread, env, joins=True, shape=tuple(block_size(env)))

    def launch(env: Env) -> Values:
        machine.fork(BLOCK, run_block, env, joins=True, shape=tuple(grid_size(env)))
        return [None] * len(op.results)

    return launch


@dataclass
class _Meeting:
    """The workers that have reached an op, and what each has brought, by lane."""

    workers: dict[int, Worker] = field(default_factory=dict[int, Worker])
    values: dict[int, Any] = field(default_factory=dict[int, Any])
    outcome: Any = None


def _exchange(
    machine: Machine, op: Operation, group: Group, lanes: range, value: Any, conclude: Unary
) -> Any:
    """Wait until all of `lanes` have brought a value. Each gets what `conclude` makes of them."""
    machine.charge()
    scheduler, key = machine.scheduler, (op, group.number, lanes)
    me, meeting = scheduler.current, group.team.shared.setdefault(key, _Meeting())
    meeting.workers[group.lane], meeting.values[group.lane] = me, value

    def divergence() -> BarrierDivergence:
        first, *more = (lane for lane in lanes if lane not in meeting.values)
        others = f" and {len(more)} more" if more else ""
        problem = (
            f"is an exchange that some workers never reach: {me} waits here for lane {first}"
            f"{others}; every lane must reach it, so move it out of the branch"
        )
        return BarrierDivergence(op, problem, [me])

    if len(meeting.values) < len(lanes):
        scheduler.wait(divergence)
    else:
        del group.team.shared[key]
        meeting.outcome = conclude([meeting.values[lane] for lane in lanes])
        scheduler.wake([meeting.workers[lane] for lane in lanes if lane != group.lane])
    return meeting.outcome


def _from_lane(
    machine: Machine, op: Operation, value: Any, width: int, source: Callable[[int], int]
) -> Values:
    """Another lane's value and True; or, if there is no such lane, poison and False."""
    group = subgroup_of(machine)
    lanes, wanted = range(min(width, group.size)), source(group.lane)
    if group.lane not in lanes:
        return [value, False]
    values = _exchange(machine, op, group, lanes, value, list)
    return [values[wanted], True] if wanted in lanes else [value, False]


_SOURCES: dict[str, Callable[[int, int], int]] = {
    ShuffleMode.XOR: lambda lane, offset: lane ^ offset,
    ShuffleMode.UP: operator.sub,
    ShuffleMode.DOWN: operator.add,
    ShuffleMode.IDX: lambda lane, offset: offset,
}


@action(ShuffleOp)
def define_shuffle(machine: Machine, op: ShuffleOp) -> Action:
    source, operands = _SOURCES[op.mode.data], reader(op.operands)

    def shuffle(env: Env) -> Values:
        value, offset, width = operands(env)
        return _from_lane(machine, op, value, width, lambda lane: source(lane, offset))

    return shuffle


@action(RotateOp)
def define_rotate(machine: Machine, op: RotateOp) -> Action:
    offset, width = op.offset.value.data, op.width.value.data
    return lambda env: _from_lane(
        machine, op, env[id(op.value)], width, lambda lane: (lane + offset) % width
    )


@function(SubgroupBroadcastOp)
def define_broadcast(machine: Machine, op: Operation) -> Function:
    def broadcast(value: Any, lane: int = 0) -> Any:
        return _from_lane(machine, op, value, MAX_WORKERS, lambda _: lane)[0]

    return broadcast


def _combine(kind: str, type: Attribute) -> Binary:
    element = element_of(type)
    if kind in ("min", "max"):
        kind += "numf" if element.is_float else "si"
    kernel = combiner(kind, element)
    return on_arrays(kernel, element) if isinstance(type, VectorType) else kernel.scalar


@function(SubgroupReduceOp)
def define_subgroup_reduce(machine: Machine, op: SubgroupReduceOp) -> Unary:
    combine, stride = _combine(op.op.data, op.result.type), op.cluster_stride.value.data

    def subgroup_reduce(value: Any) -> Any:
        group = subgroup_of(machine)
        span = group.size if op.cluster_size is None else op.cluster_size.value.data * stride
        start = group.lane // span * span
        lanes = range(start + group.lane % stride, min(start + span, group.size), stride)
        return _exchange(machine, op, group, lanes, value, partial(reduce, combine))

    return subgroup_reduce


@action(gpu.AllReduceOp)
def define_all_reduce(machine: Machine, op: gpu.AllReduceOp) -> Action:
    def run_body(lhs: Any, rhs: Any) -> Any:
        return machine.run_region(op.body, (lhs, rhs), {})[0]

    fold = partial(reduce, run_body if op.op is None else _combine(op.op.data, op.result.type))

    def all_reduce(env: Env) -> Values:
        group = workgroup_of(machine)
        return [_exchange(machine, op, group, range(group.size), env[id(op.operand)], fold)]

    return all_reduce
