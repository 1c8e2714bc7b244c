"""Runs an entry point over a grid, one workgroup after another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.groups import ControlBarrierOp
from pcf_xdsl.dialects.spirv.memory import ZEROED
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import BarrierDivergence, Finding, Race, StepLimit, Trace
from pcf_xdsl.interpreter.grid import BLOCK, THREAD
from pcf_xdsl.interpreter.shaders.flow import Pause, Program, Running
from pcf_xdsl.interpreter.shaders.invocations import BUFFERS, SHARED, Fence, Invocation, Reach
from pcf_xdsl.interpreter.shaders.memory import Layout, Pointer, Shape, Storage
from pcf_xdsl.interpreter.shaders.messages import finding
from pcf_xdsl.interpreter.shaders.recording import Recording
from pcf_xdsl.interpreter.shaders.state import Dispatch, Subgroup
from pcf_xdsl.interpreter.shaders.subgroups import ballots
from pcf_xdsl.interpreter.shaders.values import constant, form_of
from pcf_xdsl.interpreter.workers import Team, Worker
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.rewriting import collector_paused, walk

MAX_STEPS = 1_000_000
"""For each subgroup."""
MAX_INVOCATIONS = 2**20
MAX_VARIABLE_BYTES = 2**24

_RELATIONS = {
    "Eq": np.equal,
    "Ge": np.greater_equal,
    "Gt": np.greater,
    "Le": np.less_equal,
    "Lt": np.less,
}
_OTHER_ARITHMETIC = "DenormFlushToZero", "RoundingModeRTZ", "RoundingModeRTP", "RoundingModeRTN"


class EntryPoint:
    """A function of a verified module, ready to be dispatched."""

    def __init__(
        self,
        module: spirv.ModuleOp,
        function: spirv.FuncOp,
        variables: Sequence[spirv.GlobalVariableOp],
        local_size: tuple[int, ...],
        subgroup_size: int,
        layout_of: Callable[[Attribute], Layout],
    ) -> None:
        """`variables` are those that it reaches, less the Private ones."""
        self._local_size, self._subgroup_size = local_size, subgroup_size
        lanes = min(subgroup_size, 1 << (prod(local_size) - 1).bit_length())
        self._program = program = Program(module, layout_of, lanes)
        _check_limits(module, function, program)
        self._codes = program.compile(function.body)
        named = (op for op in module.body.ops if isinstance(op, spirv.GlobalVariableOp))
        private = [variable for variable in named if variable.storage_class == "Private"]
        self._shapes = {v: program.shape_of(v.type.pointee) for v in (*variables, *private)}
        self._zeros = np.zeros(lanes, int)

    def run(
        self,
        groups: tuple[int, ...],
        arrays: Mapping[spirv.GlobalVariableOp, Array],
        written: Sequence[Array],
        max_steps: int | None = None,
        trace: bool = False,
    ) -> Trace | None:
        """Raises the first finding. `written` are the arrays that the shader may write."""
        if (count := prod(groups) * prod(self._local_size)) > MAX_INVOCATIONS:
            raise ValueError(
                f"the interpreter checks at most {MAX_INVOCATIONS:,} invocations, not {count:,}; "
                "dispatch fewer groups"
            )
        recording = Recording() if trace else None
        dispatch = Dispatch(max_steps or MAX_STEPS, recording)
        buffers = dict(self._bind(arrays, written, recording))
        workers = [root := Worker(0), *Team(root, BLOCK, "", groups, 1).workers]
        new = partial(Invocation, subgroup_size=self._subgroup_size)
        try:
            with np.errstate(all="ignore"), collector_paused():
                for workgroup in workers[1:]:
                    team = Team(workgroup, THREAD, "", self._local_size, len(workers), new)
                    workers += team.workers
                    self._run_workgroup(dispatch, team, groups, buffers)
                    if dispatch.verdict and not isinstance(dispatch.verdict, Race):
                        break
        except Race as race:
            dispatch.note(race)
        traced = recording and Trace(None, workers, recording.buffers, [*dispatch.races.values()])
        if dispatch.verdict:
            dispatch.verdict.trace = traced
            raise dispatch.verdict.with_traceback(None) from None
        return traced

    def _of_class(self, name: str) -> dict[spirv.GlobalVariableOp, Shape]:
        return {v: shape for v, shape in self._shapes.items() if v.storage_class == name}

    def _bind(
        self,
        arrays: Mapping[spirv.GlobalVariableOp, Array],
        written: Sequence[Array],
        recording: Recording | None,
    ) -> Iterator[tuple[spirv.GlobalVariableOp, Pointer]]:
        grain = min((self._shapes[variable].grain for variable in arrays), default=1)
        for variable, array in arrays.items():
            data = array.reshape(-1).view(np.uint8)
            is_traced = recording is not None and variable.slot is not None
            is_watched = is_traced or any(np.may_share_memory(array, other) for other in written)
            kind = BUFFERS if is_watched else None
            storage = Storage(data, grain, None, kind, data.ctypes.data // grain)
            pointer = Pointer(variable, storage, self._shapes[variable], self._zeros)
            if recording and is_traced:
                recording.declare(pointer, True)
            yield variable, pointer

    def _shared(self, dispatch: Dispatch) -> Iterator[tuple[spirv.GlobalVariableOp, Pointer]]:
        """New memory for a workgroup. Its blocks, if it has any, are all at one address."""
        shapes = self._of_class("Workgroup")
        blocks = [variable for variable in shapes if _is_block(variable)]
        dispatch.histories[SHARED].clear()
        cells = 0
        for variables in filter(None, [blocks, *([v] for v in shapes if v not in blocks)]):
            size = max(shapes[variable].layout.size for variable in variables)
            storage = Storage.unwritten(size, min(shapes[v].grain for v in variables), SHARED)
            storage.first_cell, cells = cells, cells + size
            for variable in variables:
                if ZEROED in variable.attributes:
                    storage.defined = None
                pointer = Pointer(variable, storage, shapes[variable], self._zeros)
                if dispatch.recording:
                    dispatch.recording.declare(pointer, False)
                yield variable, pointer

    def _start(self, group: Subgroup, groups: tuple[int, ...]) -> Running:
        program = self._program
        for variable, shape in self._of_class("Input").items():
            assert variable.built_in is not None
            dtype, lane_shape = form_of(shape.type)
            value = _built_in(variable.built_in.data, group, groups, self._local_size)
            value = np.broadcast_to(value, (program.lanes, *lane_shape)).astype(dtype)
            group.variables[variable] = group.allocate(variable, shape, value)
        for variable, shape in self._of_class("Private").items():
            name = variable.initializer
            value = name and constant(program.values[name], shape.type, program.lanes)
            group.variables[variable] = group.allocate(variable, shape, value)
        return program.run(self._codes, group, {}, group.lanes < len(group.members))

    def _run_workgroup(
        self,
        dispatch: Dispatch,
        team: Team,
        groups: tuple[int, ...],
        buffers: Mapping[spirv.GlobalVariableOp, Pointer],
    ) -> None:
        members = [worker for worker in team.workers if isinstance(worker, Invocation)]
        size, shared = self._subgroup_size, dict(self._shared(dispatch))
        running: dict[Subgroup, Running] = {}
        for first in range(0, len(members), size):
            group = Subgroup(dispatch, members[first : first + size], self._program.lanes, size)
            group.variables |= {**buffers, **shared}
            running[group] = self._start(group, groups)
        while waiting := _run_to_barrier(dispatch, running):
            first, pause = next(iter(waiting.items()))
            barrier = pause.op
            assert isinstance(barrier, ControlBarrierOp)
            here = {g: p for g, p in waiting.items() if (p.op, p.trail) == (pause.op, pause.trail)}
            arrived = {member for g, p in here.items() for member in g.active(p.mask)}
            if absent := [member for member in members if member not in arrived]:
                elsewhere = [(g, p) for g, p in waiting.items() if g not in here][:1]
                return dispatch.note(_divergence(first, pause, absent, elsewhere))
            fence = Fence.of(barrier.memory_scope, barrier.memory_semantics)
            takes_all = self._program.barriers_acquire
            Invocation.meet(members, Reach.WORKGROUP, fence, dispatch.tick(), takes_all)


def _run_to_barrier(dispatch: Dispatch, running: dict[Subgroup, Running]) -> dict[Subgroup, Pause]:
    """The subgroups that wait there; none if all have ended, or one cannot go on."""
    waiting: dict[Subgroup, Pause] = {}
    ready, has_failed = list(running), False
    while ready:
        looping: dict[Subgroup, Pause] = {}
        changes = dispatch.changes
        for group in ready:
            try:
                pause = next(running[group])
                (waiting if isinstance(pause.op, ControlBarrierOp) else looping)[group] = pause
            except StopIteration:
                pass
            except Race:
                raise
            except Finding as found:
                # The others go on: a race with one of them may be the cause.
                dispatch.note(found)
                if isinstance(found, StepLimit):
                    return {}
                has_failed = True
        ready = list(looping)
        if ready and changes == dispatch.changes and all(p.is_stuck for p in looping.values()):
            problem = (
                "is in a loop that never ends: nothing that it reads will change. An invocation "
                "cannot wait for its own subgroup or for a later workgroup; use a barrier, or two "
                "dispatches"
            )
            pause = looping[ready[0]]
            dispatch.note(ready[0].fail(StepLimit, pause.op, problem, pause.mask))
            return {}
    return {} if has_failed else {group: waiting[group] for group in running if group in waiting}


def _divergence(
    group: Subgroup, at: Pause, absent: list[Invocation], elsewhere: list[tuple[Subgroup, Pause]]
) -> Finding:
    me, more = group.active(at.mask)[0], f" and {len(absent) - 1} more" * (len(absent) > 1)
    problem = (
        f"is a barrier that some invocations never reach: {me} waits here for {absent[0]}{more}; "
        "all of a workgroup must reach the same barriers, so move it out of the branch or the "
        "loop, and before any early return"
    )
    notes = [(p.op, f"{other.active(p.mask)[0]} waits at this barrier") for other, p in elsewhere]
    return finding(BarrierDivergence, at.op, problem, [me, *absent], notes)


def _is_block(variable: spirv.GlobalVariableOp) -> bool:
    type = variable.type.pointee
    return isinstance(type, spirv.StructType) and any(d.data == "Block" for d in type.decorations)


def _built_in(name: str, group: Subgroup, groups: Sequence[int], size: Sequence[int]) -> Any:
    first = group.members[0]
    index = first.index + group.lanes
    if name.endswith("Mask"):
        return ballots(_RELATIONS[name[8:10]](np.arange(group.size), group.lanes[:, None]))
    x, y, _ = size
    local = np.column_stack([index % x, index // x % y, index // (x * y)])
    return {
        "GlobalInvocationId": np.multiply(first.workgroup.ids, size) + local,
        "LocalInvocationId": local,
        "LocalInvocationIndex": index,
        "WorkgroupId": first.workgroup.ids,
        "NumWorkgroups": groups,
        "WorkgroupSize": size,
        "SubgroupLocalInvocationId": group.lanes,
        "SubgroupId": first.index // group.size,
        "NumSubgroups": -(-prod(size) // group.size),
        "SubgroupSize": group.size,
    }[name]


def _check_limits(module: spirv.ModuleOp, function: spirv.FuncOp, program: Program) -> None:
    for op in walk(module):
        if isinstance(op, spirv.ExecutionModeOp) and op.fn.root_reference == function.sym_name:
            if (mode := op.execution_mode.text).startswith(_OTHER_ARITHMETIC):
                raise OpError(op, f"asks for {mode}, which is not supported")
        elif isinstance(op, spirv.GlobalVariableOp | spirv.VariableOp):
            type = op.pointer.type if isinstance(op, spirv.VariableOp) else op.type
            if type.storage_class.text in ("Function", "Private", "Workgroup"):
                try:
                    if program.shape_of(type.pointee).layout.size > MAX_VARIABLE_BYTES:
                        raise Unsupported(f"has over {MAX_VARIABLE_BYTES:,} bytes; use a buffer")
                except Unsupported as error:
                    raise OpError(op, str(error)) from None
