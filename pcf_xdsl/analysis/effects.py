"""What an op, a region or a function may read, write, free or wait for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr
from xdsl.traits import is_speculatable

from pcf_xdsl.analysis.aliases import Aliases
from pcf_xdsl.analysis.behavior import Effect, Runs, Storage, is_buffer
from pcf_xdsl.analysis.calls import Calls, is_external, is_function, is_query
from pcf_xdsl.analysis.table import behavior_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.mixed import constant_of

_DIVISION = re.compile(r"(div|rem)[su]i?$|\.[su](div|rem)$")
_ON_MEMORY = Effect.READ | Effect.WRITE | Effect.FREE


def own_effects(op: Operation) -> Effect:
    """What `op` may do itself, leaving out the ops in its regions. A call may do anything."""
    behavior = behavior_of(op)
    if behavior.calls:
        return Effect.ANY
    effects = behavior.other_effects(op)
    for position, operand in enumerate(op.operands):
        if is_buffer(operand.type):
            effects |= behavior.effect_on(op, position)
    if behavior.allocates in (Storage.HEAP, Storage.STACK):
        outs = op.outs if isinstance(op, pcf.ParallelOp) else op.results
        made = (out for out in outs if isinstance(out, pcf.Untied) or out.owner is op)
        if any(is_buffer(out.type) for out in made):
            effects |= Effect.ALLOCATE
    return effects


def _running(root: Operation) -> Iterator[Operation]:
    """`root` and the ops that run with it, which those of a nested definition do not."""
    stack = [root]
    while stack:
        yield (op := stack.pop())
        if op is root or behavior_of(op).runs is not Runs.NEVER:
            for region in reversed(op.regions):
                for block in reversed(region.blocks):
                    stack.extend(reversed(block.ops))


def effects_within(op: Operation) -> Effect:
    """What an op and the ops in it may do. This needs no `Analysis`, so a call may do anything.

    Args:
        op: Any op.

    Returns:
        The effects, combined.

    Example:
        >>> Effect.WRITE in effects_within(pcf_xdsl.parse_file("examples/hello.mlir").ops.first)
        True
    """
    effects = Effect.NONE
    for inner in _running(op):
        effects |= own_effects(inner)
    return effects


def is_pure(op: Operation) -> bool:
    """Whether running `op` and its regions again gives the same results and does nothing else.

    This needs no `Analysis`, so it does not look into calls.

    Args:
        op: Any op.

    Returns:
        False if that is not certain.

    Example:
        >>> is_pure(pcf_xdsl.parse("%c = arith.constant 1 : i32").ops.first)
        True
    """
    return not any(own_effects(inner) & ~Effect.KEEP for inner in _running(op))


def may_trap(op: Operation) -> bool:
    """Whether a pure op may fail on some operands, so that it must stay under its conditions."""
    if op.name.startswith(("arith.", "index.", "llvm.")) and _DIVISION.search(op.name):
        return constant_of(op.operands[1]) in (None, 0, -1)
    if op.name == "memref.dim":
        return constant_of(op.operands[1]) is None
    if isinstance(mapping := op.properties.get("map"), AffineMapAttr):
        parts = (part for result in mapping.data.results for part in result.dfs())
        return any(
            isinstance(part, AffineBinaryOpExpr)
            and part.kind not in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
            and not isinstance(part.rhs, AffineConstantExpr)
            for part in parts
        )
    if op.name.startswith("affine.delinearize"):
        return len(op.operands) > 1
    # One operand leaves no index to be out of bounds, and no divisor.
    return len(op.operands) > 1 and (op.name.endswith(".extract") or not is_speculatable(op))


class Access(NamedTuple):
    """An op that may read, write or free a buffer, or any buffer if that is None."""

    op: Operation
    buffer: SSAValue | None
    effect: Effect


class Effects:
    """The effects of each op of a module, with those of its regions and its callees.

    Get it as `Analysis.effects`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> Effect.WRITE in Analysis(module).effects.of(module.ops.first.body)
        True
    """

    def __init__(self, ops: Sequence[Operation], calls: Calls) -> None:
        self._calls = calls
        self._effects: defaultdict[Operation, Effect] = defaultdict(lambda: Effect.NONE)
        pending = [(op, effects) for op in ops if (effects := self._own(op))]
        while pending:
            op, effects = pending.pop()
            if effects in self._effects[op]:
                continue
            self._effects[op] |= effects
            if is_function(op):
                pending += [(call, effects) for call in calls.callers(op)]
            elif behavior_of(op).runs is not Runs.NEVER and (parent := op.parent_op()):
                pending.append((parent, effects))

    def _own(self, op: Operation) -> Effect:
        if is_function(op):
            return Effect.ANY if is_external(op) and not is_query(op) else Effect.NONE
        return own_effects(op) if self._calls.callee(op) is None else Effect.NONE

    def of(self, code: Operation | Region) -> Effect:
        """What running an op or a region may do; for a function, what calling it may do."""
        if isinstance(code, Operation):
            return self._effects.get(code, Effect.NONE)
        effects = Effect.NONE
        for op in (op for block in code.blocks for op in block.ops):
            effects |= self.of(op)
        return effects

    def own_accesses(self, op: Operation) -> Iterator[Access]:
        """The reads, writes and frees of `op` but not its regions. A call's are of any buffer."""
        behavior = behavior_of(op)
        anywhere = self.of(op) if behavior.calls else behavior.other_effects(op)
        if anywhere & _ON_MEMORY:
            yield Access(op, None, anywhere & _ON_MEMORY)
        for position, operand in enumerate(op.operands):
            if is_buffer(operand.type) and (
                effect := behavior.effect_on(op, position) & _ON_MEMORY
            ):
                yield Access(op, operand, effect)

    def accesses(self, op: Operation) -> Iterator[Access]:
        """The `own_accesses` of `op` and of the ops in it."""
        for inner in _running(op):
            yield from self.own_accesses(inner)

    def may_access(self, op: Operation, buffer: SSAValue, effect: Effect, aliases: Aliases) -> bool:
        """Whether `op` may have one of these effects on memory that `buffer` shares."""
        return bool(self.of(op) & effect) and any(
            access.effect & effect
            and (access.buffer is None or aliases.may_alias(access.buffer, buffer))
            for access in self.accesses(op)
        )
