"""Runs the regions of a shader on the active lanes of a subgroup.

Lanes that part ways wait at their blocks, and the earliest such block runs next. So they meet again
at a merge block, and all of them end one round of a loop before any starts the next.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import atomics, groups, spec_constants
from pcf_xdsl.dialects.spirv.access import CopyMemoryOp
from pcf_xdsl.dialects.spirv.constants import UndefOp
from pcf_xdsl.dialects.spirv.control_flow import (
    BranchingOp,
    ConstructOp,
    ReturningOp,
    UnreachableOp,
)
from pcf_xdsl.dialects.spirv.family import ValueOp
from pcf_xdsl.dialects.spirv.memory import ArrayLengthOp
from pcf_xdsl.dialects.spirv.structure import symbols_of
from pcf_xdsl.interpreter.findings import Finding, StepLimit, Unsupported
from pcf_xdsl.interpreter.shaders import accesses
from pcf_xdsl.interpreter.shaders.computing import value_step
from pcf_xdsl.interpreter.shaders.gaps import GAPS, Gap, needed_parts
from pcf_xdsl.interpreter.shaders.invocations import Fence, Invocation, Reach
from pcf_xdsl.interpreter.shaders.memory import Layout, Shape
from pcf_xdsl.interpreter.shaders.state import Env, Step, Subgroup
from pcf_xdsl.interpreter.shaders.subgroups import subgroup_step
from pcf_xdsl.interpreter.shaders.values import Mask, arrays_in, blend, constant, zeros
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import reverse_post_order, successors

_ROUNDS_IN_A_TURN = 16
_RETURNED = "returned"


class Pause(NamedTuple):
    """Why a subgroup lets the others run: it is at a barrier, or has gone round a loop."""

    op: Operation
    mask: Mask
    trail: tuple[object, ...] = ()
    """The calls and rounds that led here, which tell one instance of a barrier from another."""
    is_stuck: bool = False
    """Whether the loop goes on for ever unless another subgroup writes something."""


Running: TypeAlias = Generator[Pause, None, Mask]
"""It ends with the lanes that go on."""


@dataclass
class _Code:
    """A block."""

    steps: list[tuple[Step, bool]]
    """With whether each is `Running`."""
    end: Operation
    arguments: tuple[SSAValue, ...]
    edges: list[tuple[int, tuple[SSAValue, ...]]]
    kept: list[SSAValue]
    """Values that lanes may still need which are waiting outside a loop."""
    is_in_loop: bool


class Program:
    """The functions of a module, for subgroups with a given number of lanes."""

    def __init__(
        self, module: spirv.ModuleOp, layout_of: Callable[[Attribute], Layout], lanes: int
    ) -> None:
        self.symbols = symbols_of(module)
        self.values = spec_constants.SpecValues(self.symbols)
        self.lanes = lanes
        # Only Vulkan's own model asks for an acquire after `memoryBarrierBuffer(); barrier();`.
        self.barriers_acquire = module.memory_model.text != "Vulkan"
        self._layout_of = layout_of
        self._regions: dict[Region, list[_Code]] = {}
        self._open: list[Region] = []

    def shape_of(self, type: Attribute) -> Shape:
        return Shape(type, self._layout_of(type))

    def compile(self, region: Region) -> list[_Code]:
        """Refuses what cannot run, in the functions that it calls too."""
        if region in self._open:
            raise Unsupported("a shader cannot be recursive")
        if region not in self._regions:
            self._open.append(region)
            blocks = _in_order(region)
            numbers = {block: number for number, block in enumerate(blocks)}
            loops = any(numbers[s] <= numbers[b] for b in blocks for s in successors(b))
            self._regions[region] = [self._code(block, numbers, loops) for block in blocks]
            self._open.pop()
        return self._regions[region]

    def run(self, codes: list[_Code], group: Subgroup, env: Env, mask: Mask) -> Running:
        waiting, merged, rounds, before = {0: mask}, np.zeros_like(mask), 0, None
        while waiting:
            mask = waiting.pop(number := min(waiting))
            code = codes[number]
            group.steps += len(code.steps) + 1
            if group.steps > (limit := group.dispatch.max_steps):
                problem = f"passes the step limit of {limit:,}; if it does end, raise max_steps"
                raise group.fail(StepLimit, code.end, problem, mask)
            old = [(value, env[value]) for value in code.kept if value in env]
            entered = mask
            for step, may_pause in code.steps:
                if not may_pause:
                    step(group, env, mask)
                    continue
                mask = yield from _marked(step(group, env, mask), rounds * code.is_in_loop)
                if not mask.any():
                    break
            for value, earlier in old:
                env[value] = blend(entered, env[value], earlier)
            if not mask.any():
                continue
            if not code.edges:
                merged = merged | _leave(code.end, group, env, mask)
                continue
            ways = [
                (target, lanes, [env[value] for value in values])
                for (target, values), lanes in zip(
                    code.edges, _split(code.end, env, mask), strict=True
                )
                if lanes.any()
            ]
            for target, lanes, values in ways:
                for argument, value in zip(codes[target].arguments, values, strict=True):
                    env[argument] = blend(lanes, value, env.get(argument))
                waiting[target] = waiting[target] | lanes if target in waiting else lanes
            if (target := min(waiting)) <= number:
                rounds += 1
                if rounds % _ROUNDS_IN_A_TURN == 0:
                    carried = [env[argument] for argument in codes[target].arguments]
                    state = _state(group, waiting[target], carried)
                    yield Pause(code.end, mask, is_stuck=state == before)
                    before = state
        return merged

    def _code(self, block: Block, numbers: dict[Block, int], loops: bool) -> _Code:
        *ops, end = block.ops
        steps: list[tuple[Step, bool]] = []
        for op in ops:
            try:
                running = self._running_step(op)
                steps.append((running or self._step(op), running is not None))
            except Unsupported as error:
                raise OpError(op, f"cannot be run: {error}") from None
        if not isinstance(end, BranchingOp | ReturningOp | UnreachableOp | spirv.MergeOp):
            raise OpError(end, "cannot be run: a shader's blocks end in SPIR-V's terminators")
        edges = end.edges if isinstance(end, BranchingOp) else []
        results = (result for op in ops for result in op.results) if loops else ()
        kept = [r for r in results if any(not block.is_ancestor(u.operation) for u in r.uses)]
        targets = [(numbers[target], tuple(values)) for target, values in edges]
        return _Code(
            steps, end, block.args, targets, list(kept), isinstance(block.parent_op(), spirv.LoopOp)
        )

    def _running_step(self, op: Operation) -> Step | None:
        match op:
            case ConstructOp() if op.body.blocks:
                codes = self.compile(op.body)
                return lambda group, env, mask: self.run(codes, group, env, mask)
            case spirv.FunctionCallOp():
                return self._call(op)
            case groups.ControlBarrierOp() if Reach.of(op.execution_scope) > Reach.WORKGROUP:
                raise Unsupported("workgroups cannot wait for each other; use two dispatches")
            case groups.ControlBarrierOp() if Reach.of(op.execution_scope) is Reach.WORKGROUP:

                def wait(group: Subgroup, env: Env, mask: Mask) -> Running:
                    yield Pause(op, mask)
                    return mask

                return wait
            case _:
                return None

    def _call(self, op: spirv.FunctionCallOp) -> Step:
        body = self.symbols[op.callee.string_value()].regions[0]
        if body.first_block is None:
            raise Unsupported(f"{op.callee} has no body")
        codes = self.compile(body)
        needed = {value: needed_parts(value) for value in (*codes[0].arguments, *op.results)}

        def hand_over(group: Subgroup, env: Env, value: SSAValue, gaps: list[Gap]) -> None:
            env[value, GAPS] = gaps
            for gap in gaps:
                group.check_written(op, gap.at(needed[value]))

        def call(group: Subgroup, env: Env, mask: Mask) -> Running:
            given = (env[operand] for operand in op.operands)
            inner: Env = dict(zip(codes[0].arguments, given, strict=True))
            for argument, operand in zip(codes[0].arguments, op.operands, strict=True):
                hand_over(group, inner, argument, _gaps_of(operand, env, mask))
            live = len(group.own)
            yield from _marked(self.run(codes, group, inner, mask), op)
            del group.own[live:]
            for result in op.results:
                env[result] = inner[_RETURNED]
                hand_over(group, env, result, inner[_RETURNED, GAPS])
            return mask

        return call

    def _step(self, op: Operation) -> Step:
        match op:
            case ValueOp():
                return value_step(op)
            case spirv.ConstantOp():
                return _giving(op, constant(op.value, op.result.type, self.lanes))
            case spec_constants.ReferenceOfOp():
                return _giving(op, constant(self.values[op.spec_const], op.result.type, self.lanes))
            case UndefOp():
                return _giving(op, zeros(op.result.type, self.lanes))
            case spec_constants.SpecConstantOperationOp():
                wrapped, end = op.body.block.ops
                inner = self._step(wrapped)
                return lambda group, env, mask: (
                    inner(group, env, mask),
                    env.update({op.result: env[end.operands[0]]}),
                )
            case spirv.AddressOfOp():
                variable = self.symbols[op.variable.string_value()]
                return lambda group, env, _: env.update({op.pointer: group.variables[variable]})
            case spirv.VariableOp():
                return self._variable(op)
            case groups.BarrierOp():
                return self._barrier(op)
            case ConstructOp():
                return lambda group, env, mask: None
            case _:
                for kind, define in _DEFINITIONS.items():
                    if isinstance(op, kind):
                        return define(op)
                raise Unsupported("it is no op of a compute shader that the interpreter knows")

    def _variable(self, op: spirv.VariableOp) -> Step:
        shape = self.shape_of(op.pointer.type.pointee)
        # Ask now, so that a variable that holds a pointer is refused before anything runs.
        _ = shape.dtype

        def allocate(group: Subgroup, env: Env, mask: Mask) -> None:
            env[op.pointer] = group.allocate(op, shape, op.initializer and env[op.initializer])

        return allocate

    def _barrier(self, op: groups.BarrierOp) -> Step:
        """One that waits for no other subgroup."""
        fence = Fence.of(op.memory_scope, op.memory_semantics)
        is_control = isinstance(op, groups.ControlBarrierOp)
        reach = Reach.of(op.execution_scope) if is_control else Reach.INVOCATION
        return lambda group, env, mask: Invocation.meet(
            group.active(mask), reach, fence, group.dispatch.tick(), self.barriers_acquire
        )


_DEFINITIONS: dict[type[Operation], Callable[[Any], Step]] = {
    spirv.LoadOp: accesses.load,
    spirv.StoreOp: accesses.store,
    CopyMemoryOp: accesses.copy,
    spirv.AccessChainOp: accesses.access_chain,
    ArrayLengthOp: accesses.array_length,
    atomics.AtomicAccessOp: accesses.atomic,
    groups.SubgroupOp: subgroup_step,
}


def _giving(op: Operation, value: Any) -> Step:
    (result,) = op.results
    return lambda group, env, mask: env.__setitem__(result, value)


def _marked(running: Running, mark: object) -> Running:
    """With the mark added to the trail of each pause."""
    while True:
        try:
            pause = next(running)
        except StopIteration as end:
            return end.value
        yield pause._replace(trail=(mark, *pause.trail))


def _in_order(region: Region) -> list[Block]:
    """Each after those that lead to it, but for loops. A continue and a merge block are last."""
    order = reverse_post_order(region)
    owner = region.parent
    count = 2 if isinstance(owner, spirv.LoopOp) else int(isinstance(owner, ConstructOp))
    last = list(region.blocks)[::-1][:count][::-1]
    return [block for block in order if block not in last] + [b for b in last if b in order]


def _split(branch: Operation, env: Env, mask: Mask) -> list[Mask]:
    """The lanes that take each edge."""
    if isinstance(branch, spirv.BranchConditionalOp):
        return [mask & env[branch.condition], mask & ~env[branch.condition]]
    if not isinstance(branch, spirv.SwitchOp):
        return [mask]
    selector, cases = env[branch.selector], list[Mask]()
    for value in branch.case_values:
        cases.append(mask & (selector == value % (1 << 8 * selector.itemsize)))
        mask = mask & ~cases[-1]
    return [mask, *cases]


def _gaps_of(value: SSAValue, env: Env, mask: Mask) -> list[Gap]:
    return [gap.within(mask) for gap in env.get((value, GAPS), ())]


def _leave(end: Operation, group: Subgroup, env: Env, mask: Mask) -> Mask | bool:
    """The lanes that go on after the region."""
    if isinstance(end, UnreachableOp):
        raise group.fail(Finding, end, "is reached", mask)
    if isinstance(end, ReturningOp):
        for value in end.operands:
            env[_RETURNED] = blend(mask, env[value], env.get(_RETURNED))
            env.setdefault((_RETURNED, GAPS), []).extend(_gaps_of(value, env, mask))
        return False
    construct = end.parent_op()
    assert construct is not None
    env.update(zip(construct.results, [env[value] for value in end.operands], strict=True))
    return mask


def _state(group: Subgroup, mask: Mask, carried: list[Any]) -> tuple[int, list[bytes]]:
    """All that the next round of a loop can depend on."""
    arrays = mask, *arrays_in(carried), *(storage.data for storage in group.own)
    return group.dispatch.changes, [array.tobytes() for array in arrays]
