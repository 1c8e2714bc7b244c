"""The code around the ops of an ambient scope, which every worker runs once they are lowered.

The program means it to run once. Where it reads, a barrier keeps the workers of a later op from
overwriting what slower ones still have to read. Where it writes shared memory, we can only warn.
"""

import sys
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Access, Analysis, Effect, Runs, behavior_of, storage_of
from pcf_xdsl.analysis.calls import function_of, is_external
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.extensions.gpu.attributes import WORKGROUP_SPACE, named_space
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.pcf.teams import team_root
from pcf_xdsl.support.diagnostics import OpError, op_name, report
from pcf_xdsl.support.rewriting import ancestors, rewriter_at, walk
from pcf_xdsl.transforms.pcf_common.allocation import is_reused
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient

_MAX_COMPARED = 64
"""With more buffers read outside than this, each op that writes anything waits."""

_ALREADY_ON_ALL = ("gpu.func", "gpu.launch")


def guard_outside_code(analysis: Analysis) -> None:
    """Warn on standard error, and insert `pcf_ext.barrier`s."""
    warnings: dict[Operation, str] = {}
    waiting: list[pcf.ParallelOp] = []
    for outside in _each_outside(analysis):
        warnings = dict(outside.warnings()) | warnings
        waiting += [op for op in outside.ops if op.scope.has_barrier and outside.may_overtake(op)]
    for op, message in warnings.items():
        print(report(op, "warning", f"'{op_name(op)}' {message}"), file=sys.stderr)
    for op in waiting:
        rewriter_at(op).insert(pcf_ext.BarrierOp(op.scope))


def refuse_outside_code(analysis: Analysis) -> None:
    """Raise an `OpError` where running that code on every worker may change the result."""
    for outside in _each_outside(analysis):
        for op, message in outside.warnings():
            raise OpError(op, message)
        for op in outside.ops:
            outside.refuse_private_results(op)
            if not outside.can_wait and outside.may_overtake(op):
                raise OpError(
                    op,
                    "may overwrite what the code before it reads, which each of its workers runs, "
                    "and they cannot wait for each other; read a buffer that it does not write",
                )
            if not outside.can_wait and (read := outside.later_read(op)) is not None:
                raise OpError(
                    read,
                    f"may read what the workers of {op.scope} write before it, and they cannot "
                    "wait for each other; move it to a function that is launched on its own",
                    notes=[(op, "they write it here")],
                )


def _each_outside(analysis: Analysis) -> list["_Outside"]:
    teams: dict[object, list[pcf.ParallelOp]] = {}
    for op in analysis.ops_of(pcf.ParallelOp):
        if is_ambient(op.scope):
            teams.setdefault(_hardware(op.scope), []).append(op)
    # Each thread is a lane, so threads make all lanes run a subgroup's code too.
    in_group = teams.get(WORKGROUP_SPACE, [])
    threads = [op for op in in_group if isinstance(op.scope, pcf_ext.GPUThreadAttr)]
    lanes = teams.pop(LaneScopeAttr, [])
    found = [_Outside(analysis, ops[0].scope, ops) for ops in teams.values()]
    if lanes or 0 < len(threads) < len(in_group):
        found.append(_Outside(analysis, LaneScopeAttr(), lanes + threads))
    return found


def synced_subgroups(op: pcf.ParallelOp) -> pcf.ParallelOp | None:
    """For an op on lanes, the op on subgroups around it, if that ends in a barrier for them all."""
    outer = team_root(op, SubgroupScopeAttr()) if isinstance(op.scope, LaneScopeAttr) else None
    return outer if isinstance(outer, pcf.ParallelOp) and outer.sync else None


def _hardware(scope: pcf.ScopeAttr) -> object:
    """The same for scopes that are views of one set of workers, as threads and subgroups are."""
    space = scope.memory_space
    return type(scope) if isinstance(space, NoneAttr | None) else space


class _Outside:
    def __init__(
        self, analysis: Analysis, scope: pcf.ScopeAttr, ops: Sequence[pcf.ParallelOp]
    ) -> None:
        self._analysis, self._scope = analysis, scope
        self._space = WORKGROUP_SPACE if isinstance(scope, LaneScopeAttr) else scope.memory_space
        self._scopes = list({type(op.scope): op.scope for op in ops}.values())
        outermost = [op for op in ops if self._is_outside(op)]
        self.ops = [op for op in outermost if _hardware(op.scope) == _hardware(scope)]
        self.can_wait = self._scope.has_barrier
        calls = analysis.calls
        inside = calls.reached_from(lambda call: not self._is_outside(call))
        # The functions that all workers run: those with such an op, their callers and callees.
        kernels = dict.fromkeys(function_of(op) for op in outermost)
        pending = list(kernels)
        for function in pending:
            for call in filter(self._is_outside, calls.callers(function) if function else ()):
                if (caller := function_of(call)) not in kernels:
                    kernels[caller] = None
                    pending.append(caller)
        kernels = {function: None for function in kernels if function not in inside}
        called = calls.reached_from(lambda c: function_of(c) in kernels and self._is_outside(c))
        self._functions = kernels | called
        self._accesses = [*self._find_accesses()]
        self._first_reads: dict[SSAValue | None, Operation] = {}
        for access in self._accesses:
            if access.effect & Effect.READ and self._is_shared(access.buffer):
                self._first_reads.setdefault(access.buffer, access.op)

    def _is_outside(self, op: Operation) -> bool:
        return all(pcf.nesting(op, scope) is pcf.Nesting.OUTERMOST for scope in self._scopes) and (
            not any(outer.name in _ALREADY_ON_ALL for outer in ancestors(op))
        )

    def _find_accesses(self) -> Iterator[Access]:
        calls, effects = self._analysis.calls, self._analysis.effects
        for function in filter(None, self._functions):
            for op in walk(function):
                if not effects.of(op) or behavior_of(op).runs is Runs.NEVER:
                    continue
                callee = calls.callee(op)
                if callee is None and (accesses := [*effects.own_accesses(op)]):
                    yield from accesses if self._is_outside(op) else ()
                elif callee is not None and is_external(callee) and self._is_outside(op):
                    buffers = (v for v in op.operands if isa(v.type, MemRefType))
                    yield from (Access(op, v, Effect.READ | Effect.WRITE) for v in buffers)

    def _is_shared(self, buffer: SSAValue | None) -> bool:
        """Whether all workers may get the same memory, which a plain allocation does not give."""
        return buffer is None or not all(
            isinstance(root, SSAValue) and storage_of(root) and self._is_private(root)
            for root in self._analysis.aliases.roots(buffer)
        )

    def _is_private(self, allocation: SSAValue) -> bool:
        type = allocation.type
        if isinstance(maker := allocation.owner, pcf.ParallelOp):
            return not is_ambient(maker.scope)
        if isinstance(type, pcf.SRefType):
            return not is_ambient(type.scope)
        space = type.memory_space if isa(type, MemRefType) else NoneAttr()
        return named_space(space) != self._space

    def warnings(self) -> Iterator[tuple[Operation, str]]:
        for op, buffer, effect in self._accesses:
            if buffer is None or not effect & Effect.WRITE or not self._is_shared(buffer):
                continue
            if behavior_of(op).other_effects(op) & Effect.KEEP or self._runs_as_written(op):
                continue
            advice = f"move it into a pcf.loop of {self._scope} with a count of 1"
            yield (
                op,
                (
                    f"may write memory that the workers of {self._scope} share, and once lowered "
                    f"each of them runs it; {advice}"
                ),
            )

    def refuse_private_results(self, op: pcf.ParallelOp) -> None:
        """A plain allocation before `op` is one buffer as written, and one per worker later."""
        aliases = self._analysis.aliases
        own = {value for inner in walk(op) for value in values_of(inner)}
        written = (
            value
            for inner in walk(op)
            for at, value in enumerate(inner.operands)
            if aliases.effect_of_use(inner, at) & Effect.WRITE
        )
        waits = self.can_wait and Effect.WAIT in self._analysis.effects.of(op.regions[-1])
        for root in {root: None for value in written for root in aliases.roots(value)}:
            if not isinstance(root, OpResult) or root in own or self._is_shared(root):
                continue
            uses = (use for view in aliases.views(root) for use in view.uses)
            is_read_after = any(
                aliases.effect_of_use(use.operation, use.index) & Effect.READ
                and not op.is_ancestor(use.operation)
                for use in uses
            )
            is_plain = isa(root.type, MemRefType) and isinstance(root.type.memory_space, NoneAttr)
            if self._is_outside(root.op) and (is_read_after or (waits and is_plain)):
                advice = "use pcf.alloc" if self.can_wait else "pass the buffer as an argument"
                raise OpError(
                    root.op,
                    f"gives each worker of {op.scope} a buffer of its own, so none would see what "
                    f"the others write; {advice}",
                    notes=[(op, "they write it here")],
                )

    def _runs_as_written(self, op: Operation) -> bool:
        """Whether `op` is in an initializer, or tells the workers apart by their lowered ids."""
        varying = self._analysis.varying(self._scope)
        return any(
            not varying.isdisjoint(inner.operands) or self._initializes(inner)
            for inner in (op, *ancestors(op))
        )

    def _initializes(self, op: Operation) -> bool:
        parent = op.parent_op()
        is_ours = isinstance(parent, pcf.GenericOp) and self._scope.same_workers(parent.scope)
        return is_ours and parent is not None and op.parent_region() is parent.regions[0]

    def may_overtake(self, op: pcf.ParallelOp) -> bool:
        """Whether `op` may write what the code outside has read since the last barrier."""
        analysis, function = self._analysis, function_of(op)
        if function not in self._functions or not analysis.effects.of(op) & Effect.WRITE:
            return False
        if (last := op.prev_op) is not None and self._is_barrier(last):
            return False
        if len(self._first_reads) > _MAX_COMPARED:
            return True
        is_repeated = is_reused(op, op.scope) or analysis.calls.is_called(function)
        position = analysis.lifetimes.position

        def may_precede(read: Operation) -> bool:
            if (other := function_of(read)) is not function:
                return analysis.calls.is_called(function) or analysis.calls.is_called(other)
            return is_repeated or position(read) < position(op)

        return any(
            buffer is None
            or analysis.effects.may_access(op, buffer, Effect.WRITE, analysis.aliases)
            for buffer, read in self._first_reads.items()
            if may_precede(read)
        )

    def later_read(self, op: pcf.ParallelOp) -> Operation | None:
        """An op outside that may read what `op` has written, with no barrier known between them."""
        analysis, function = self._analysis, function_of(op)
        position = analysis.lifetimes.position
        for read, buffer, effect in self._accesses:
            is_later = function_of(read) is not function or position(read) > position(op)
            if not (is_later and effect & Effect.READ and self._is_shared(buffer)):
                continue
            if buffer is None or not analysis.effects.may_access(
                op, buffer, Effect.WRITE, analysis.aliases
            ):
                continue
            if (waited := synced_subgroups(op)) is None or waited.is_ancestor(read):
                return read
        return None

    def _is_barrier(self, op: Operation) -> bool:
        waits = isinstance(op, pcf_ext.BarrierOp) or (isinstance(op, pcf.ParallelOp) and op.sync)
        return waits and op.properties["scope"] in self._scopes
