"""Whether an op of a scope that has no barrier, such as a dispatch's workgroups, would need one."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import is_

from xdsl.dialects.builtin import BoolAttr, MemRefType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Access, Analysis, Effect, Runs, behavior_of, is_pure, storage_of
from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.dialects.pcf.teams import belongs_to, team_root
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.dominance import reachable, successors
from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient

__all__ = ["EraseSelfCopy"]

_CHANGES = Effect.WRITE | Effect.FREE


def lacks_barrier(scope: pcf.ScopeAttr) -> bool:
    return is_ambient(scope) and not scope.has_barrier


def should_sync(scope: pcf.ScopeAttr, is_awaited: Callable[[], bool] = lambda: False) -> bool:
    """Whether a new op of `scope` gets `sync true`, since what follows may read what it wrote.

    A launch joins its workers anyway. With no barrier, `sync true` cannot be lowered, so it is
    given only if something `is_awaited`; see `waiting_op`.
    """
    return is_awaited() if lacks_barrier(scope) else scope.has_barrier and not scope.launches


def _tied_init(value: SSAValue) -> SSAValue:
    while isinstance(value, OpResult) and isinstance(value.op, pcf.ParallelOp):
        if not isinstance(out := value.op.outs[value.index], SSAValue):
            break
        value = out
    return value


def is_same_view(a: SSAValue, b: SSAValue) -> bool:
    """Whether two memrefs are the same elements, by being made in the same way."""
    a, b = _tied_init(a), _tied_init(b)
    if a is b or not (isinstance(a, OpResult) and isinstance(b, OpResult)):
        return a is b
    first, second = a.op, b.op
    return (
        (first.name, a.index, a.type, first.properties, len(first.operands))
        == (second.name, b.index, b.type, second.properties, len(second.operands))
        and first.attributes == second.attributes
        and not first.regions
        and is_pure(first)
        and all(map(is_same_view, first.operands, second.operands))
    )


class EraseSelfCopy(RewritePattern):
    """IREE's bufferization copies a binding onto itself, which on every workgroup is a race.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''%m = memref.alloc() : memref<4xf32>
        ...   memref.copy %m, %m : memref<4xf32> to memref<4xf32>''')
        >>> PatternRewriteWalker(EraseSelfCopy()).rewrite_module(module)
        True
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if len(op.operands) != 2 or op.results or not isa(op.operands[0].type, MemRefType):
            return
        is_copy = op.name == "memref.copy"
        if (view := structured(op)) is not None and len(view.inputs) == 1:
            is_copy = (
                view.maps[0] == view.maps[1]
                and list(view.yielded) == [view.body.args[0]]
                and len(view.body.ops) == 1
            )
        if is_copy and is_same_view(*op.operands):
            rewriter.erase(op)


def _around(
    op: Operation,
    analysis: Analysis,
    is_later: bool,
    within: Operation | None = None,
    *,
    is_last: Callable[[Operation], bool] = lambda op: False,
    repeating: Collection[Runs] = (Runs.LOOP, Runs.PARALLEL_LOOP, Runs.LATER),
) -> Iterator[Operation]:
    """The ops that a worker may run after `op`, or before it, here and in the callers."""
    pending, seen = [op], {op}
    for site in pending:
        other = site
        while (other := other.next_op if is_later else other.prev_op) is not None:
            yield other
            if is_last(other):
                break
        block, parent = block_of(site), site.parent_op()
        if other is not None or parent is None or block.parent is None:
            continue
        others = (other for other in block.parent.blocks if other is not block)
        blocks = reachable(successors(block)) if is_later else others
        yield from (other for reached in blocks for other in reached.ops)
        if parent is within:
            continue
        runs = behavior_of(parent).runs
        if runs in repeating:
            yield parent
        outer = analysis.calls.callers(parent) if is_function(parent) else [parent]
        if is_function(parent) or runs is not Runs.NEVER:
            pending += [other for other in outer if other not in seen]
            seen.update(outer)


def _is_own(buffer: SSAValue | None, analysis: Analysis) -> bool:
    """Whether each workgroup has a `buffer` of its own, from an allocation that each runs."""
    return buffer is not None and all(
        isinstance(root, SSAValue)
        and storage_of(root) is not None
        and isa(root.type, MemRefType)
        and not isinstance(root.owner, pcf.ParallelOp)
        for root in analysis.aliases.roots(buffer)
    )


def _footprint(op: Operation, analysis: Analysis) -> dict[SSAValue | None, Effect]:
    """What `op` may do to the buffers that it does not allocate."""

    def is_local(buffer: SSAValue | None) -> bool:
        return buffer is not None and all(
            isinstance(root, SSAValue)
            and storage_of(root)
            and op.is_ancestor(root.owner)
            and root.owner is not op
            for root in analysis.aliases.roots(buffer)
        )

    own: dict[SSAValue | None, Effect] = {}
    for _, buffer, effect in analysis.effects.accesses(op):
        if not is_local(buffer):
            own[buffer] = own.get(buffer, Effect.NONE) | effect
    return own


def _conflicting(
    own: dict[SSAValue | None, Effect], others: Iterable[Operation], analysis: Analysis
) -> Iterator[Operation]:
    """The ops in `others` whose order with the accesses `own` may matter."""
    may_alias = analysis.aliases.may_alias

    def conflicts(access: Access) -> bool:
        if access.effect is Effect.FREE and _is_own(access.buffer, analysis):
            return False
        return any(
            (effect | access.effect) & _CHANGES
            and (buffer is None or access.buffer is None or may_alias(buffer, access.buffer))
            for buffer, effect in own.items()
        )

    accesses = (access for other in others for access in analysis.effects.accesses(other))
    return (access.op for access in accesses if conflicts(access))


def unordered_follower(op: pcf.ParallelOp, analysis: Analysis) -> Operation | None:
    """An access in a later op of the scope, or a later round of `op`, with no barrier before it.

    The two race unless each element stays with one worker, which depends on how many there are.
    """
    scope = op.scope

    def waits(other: Operation) -> bool:
        asks = isinstance(other, pcf_ext.BarrierOp) or (
            isinstance(other, pcf.ParallelOp) and (other.sync or other.has_syncing_refs)
        )
        return asks and scope.has_barrier and belongs_to(other, scope)

    if waits(op):
        return None
    later = _around(op, analysis, is_later=True, is_last=waits, repeating=[Runs.LOOP])
    own = _footprint(op, analysis)
    for other in _conflicting(own, later, analysis):
        called = filter(None, analysis.calls.reached_from(partial(is_, other)))
        if any(team_root(each, scope) for each in (other, *_conflicting(own, called, analysis))):
            return other
    return None


def waiting_op(
    op: Operation, analysis: Analysis, within: Operation | None = None
) -> Operation | None:
    """An op that is right only if it and all workers of `op` wait for each other.

    With `within`, only one in the same run of that op's body counts.
    """
    aliases, effects, own = analysis.aliases, analysis.effects, _footprint(op, analysis)
    later = _around(op, analysis, is_later=True, within=within)
    if (found := next(_conflicting(own, later, analysis), None)) is not None:
        return found
    # A fast worker would overwrite what a slow one has yet to read, or be overwritten by it.
    written = [b for b, effect in own.items() if b is not None and effect & Effect.WRITE]
    shared = {root for b in written if not _is_own(b, analysis) for root in aliases.origins(b)}
    for earlier in _around(op, analysis, is_later=False, within=within) if shared else ():
        for access in () if isinstance(earlier, pcf.ParallelOp) else effects.accesses(earlier):
            if access.buffer is not None and not shared.isdisjoint(aliases.origins(access.buffer)):
                return access.op
    return None


def cannot_wait(op: pcf.ParallelOp, waiting: Operation) -> OpError:
    return OpError(
        op,
        f"failed to construct requested barrier: {op.scope} has none, and "
        f"'{op_name(waiting)}' needs it; move that op to a function that is launched on "
        "its own, or use a scope that has a barrier",
        notes=[(waiting, "this op uses the same memory")],
    )


@contextmanager
def syncing_new_loops(module: Operation, scope: pcf.ScopeAttr) -> Generator[None]:
    """Loops on buffers that are made meanwhile get `sync true` if another op counts on them."""
    old = set(walk(module)) if lacks_barrier(scope) else None
    yield
    if old is not None:
        analysis = Analysis(module)
        for loop in analysis.ops_of(pcf.LoopOp):
            if loop not in old and not loop.results and waiting_op(loop, analysis) is not None:
                loop.sync_on_return = BoolAttr.from_bool(True)


def ops_without_sync(module: Operation) -> list[pcf.ParallelOp]:
    """The ops whose references ask for a barrier that their scope lacks, and that nothing needs.

    Raises an `OpError` if something does need it.
    """
    ops = list(walk(module))
    asking = [
        op
        for op in ops
        if isinstance(op, pcf.ParallelOp)
        and lacks_barrier(op.scope)
        and op.has_syncing_refs
        and not op.sync
    ]
    if not asking:
        return []
    rewrite_each(ops, EraseSelfCopy())
    analysis = Analysis(module)
    for op in asking:
        is_alone = pcf.nesting(op, op.scope) is pcf.Nesting.ALONE
        if not is_alone and (waiting := waiting_op(op, analysis)) is not None:
            raise cannot_wait(op, waiting)
    return asking
