"""Freeing the buffers that a pass allocated, through branches and loops.

Where only a run tells whether a block argument or a result owns its buffer, an `i1` travels
with it. Where only a run tells whether two values are one buffer, their addresses are compared.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp, i1
from xdsl.ir import Block, Operation, SSAValue

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.builders.code import Code, Condition
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.carried import append_operand, append_value, jump_of_edge
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.transforms.deallocation.ownership import Handover, Ownership
from pcf_xdsl.transforms.deallocation.results import with_received


def deallocate(module: ModuleOp, buffers: Iterable[SSAValue]) -> None:
    """Free each of `buffers`, which are new where they are defined, after its last use.

    One that its function returns goes to the caller, which frees it if that result is always such
    a buffer. One that an op may keep or free is left alone, and so is GPU shared memory, which
    belongs to the kernel.
    """
    buffers = [buffer for buffer in buffers if not _is_on_gpu(buffer)]
    if buffers:
        with deep_stack():
            analysis = Analysis(module)
            ownership = Ownership(analysis, with_received(analysis, buffers))
        _Freeing(ownership).run()


def _is_on_gpu(buffer: SSAValue) -> bool:
    return SSAValue.get(buffer, type=MemRefType).type.memory_space.name.startswith("gpu.")


class _Freeing:
    def __init__(self, ownership: Ownership) -> None:
        self._ownership = ownership
        self._flags: dict[SSAValue, SSAValue] = {}

    def run(self) -> None:
        ownership = self._ownership
        for handover in ownership.handovers:
            for item in handover.passed:
                for value in item.receivers:
                    if ownership.needs_flag(value) and value not in self._flags:
                        self._flags[value] = append_value(value.owner, i1)
        for owner, after in reversed(ownership.deaths):
            code = (
                Code.before(next(iter(after.ops)))
                if isinstance(after, Block)
                else Code.after(after)
            )
            self._free(code, owner, self._owns(owner))
        for branch, owners in ownership.at_terminator.items():
            if isinstance(branch, pcf.BranchCondReturnOp):
                code = Code.before(branch)
                for owner in owners:
                    self._free(code, owner, code.all([branch.condition, self._owns(owner)]))
        for handover in ownership.handovers:
            self._hand_over(handover)

    def _owns(self, owner: SSAValue) -> Condition:
        return self._flags.get(owner, True)

    def _free(self, code: Code, owner: SSAValue, condition: Condition) -> None:
        def free() -> None:
            op = code.insert(memref.DeallocOp.get(owner))
            if isinstance(owner.owner, Operation):
                op.location = owner.owner.location

        code.if_else(condition, free)

    def _hand_over(self, handover: Handover) -> None:
        op, successor, passed, fates = handover
        flagged = [n for n, item in enumerate(passed) if self._flags.keys() & item.receivers]
        if not flagged and all(fate.is_sure for fate in fates):
            return
        values = [item.value for item in passed]
        if successor is not None:
            op = jump_of_edge(op, successor, len(values))
        code = Code.before(op)
        inherited: list[list[Condition]] = [[] for _ in passed]
        for owner, heirs, is_sure in fates:
            left = self._owns(owner)
            for heir in heirs:
                if is_sure:
                    inherited[heir].append(left)
                    left = False
                    continue
                ours, theirs = _address(code, owner), _address(code, values[heir])
                if heir in flagged:
                    inherited[heir].append(code.all([left, code.compare(ours, "eq", theirs)]))
                left = code.all([left, code.compare(ours, "ne", theirs)])
            self._free(code, owner, left)
        for number in flagged:
            append_operand(op, code.boolean(_any(code, inherited[number])))


def _address(code: Code, buffer: SSAValue) -> SSAValue:
    return code.value(memref.ExtractAlignedPointerAsIndexOp.get(buffer))


def _any(code: Code, conditions: Sequence[Condition]) -> Condition:
    values = [condition for condition in conditions if isinstance(condition, SSAValue)]
    if any(condition is True for condition in conditions) or not values:
        return any(condition is True for condition in conditions)
    return reduce(lambda a, b: code.value(arith.OrIOp(a, b)), values)
