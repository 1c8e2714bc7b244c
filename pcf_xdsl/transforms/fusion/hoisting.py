"""Moving before a loop what an op that is fused into it needs."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import Analysis, Effect, effects_within, is_pure
from pcf_xdsl.analysis.effects import may_trap
from pcf_xdsl.analysis.slices import measured
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import size_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.dialects.extensions.linalg.base import shape_of
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.fusion.matching import Unfusable
from pcf_xdsl.transforms.pcf_common.per_module import root_of
from pcf_xdsl.transforms.pcf_common.scopes import has_one_worker, is_ambient


def captured_by(op: Operation) -> Iterator[SSAValue]:
    """The values from around `op` that its regions use."""
    for inner in walk(op):
        if inner is not op:
            yield from (value for value in inner.operands if not op.is_ancestor(value.owner))


def ops_between(first: Operation, last: Operation) -> Iterator[Operation]:
    op = first.next_op
    while op is not None and op is not last:
        yield op
        op = op.next_op


def plan_hoisting(loop: Operation, user: Operation, needed: Iterable[Mixed]) -> list[Operation]:
    """The ops to move, in order, so that `needed` exists before `loop`.

    `user` follows the loop in its block, or stands directly in its body. Raises `Unfusable`.
    """
    is_inside = user.parent_op() is loop
    candidates = [*loop.regions[-1].ops] if is_inside else [*ops_between(loop, user)]
    movable, moving = set(candidates), set[Operation]()
    pending = [value for value in needed if isinstance(value, SSAValue)]
    for value in pending:
        owner = value.owner
        if isinstance(owner, Operation) and owner in movable:
            if owner in moving:
                continue
            if not is_pure(owner):
                raise Unfusable(
                    f"it needs a '{op_name(owner)}' that cannot move before the '{loop.name}'"
                )
            moving.add(owner)
            if not _measures(owner, loop):
                pending += (*owner.operands, *captured_by(owner))
        elif loop.is_ancestor(owner):
            what = "differs between the iterations" if is_inside else "depends on a whole result"
            raise Unfusable(f"it needs a value that {what} of the '{loop.name}'")
    if is_inside:
        if any(map(_may_fail, moving)):
            raise Unfusable(f"it needs an op that may fail, and the '{loop.name}' may never run it")
    elif any(map(_may_fail, (*moving, user))):
        for op in candidates:
            if effects_within(op) & Effect.OUTPUT:
                raise Unfusable(
                    f"it may fail, and so cannot move before the '{op_name(op)}' above it"
                )
    if isinstance(loop, pcf.ParallelOp):
        require_same_for_all(loop, pending)
    return [op for op in candidates if op in moving]


def _measures(op: Operation, loop: Operation) -> bool:
    """Whether `op` gives a size of a result of `loop`, which is known before that runs."""
    return (dimension := measured(op)) is not None and dimension.of.owner is loop


def _may_fail(op: Operation) -> bool:
    """A structured op or a slice fails only if dynamic sizes do not fit."""
    for inner in walk(op):
        if structured(inner) or inner.name.endswith("_slice"):
            if any(DYNAMIC_INDEX in shape_of(v) or v.type.name == "index" for v in inner.operands):
                return True
        elif not (inner.name.endswith((".yield", ".empty")) or measured(inner)) and may_trap(inner):
            return True
    return False


def require_same_for_all(op: pcf.ParallelOp, values: Sequence[SSAValue]) -> None:
    """Where all workers run the code around `op`, each has its own values and its own pace."""
    in_team = pcf.nesting(op, op.scope) is pcf.Nesting.IN_TEAM
    if not values or has_one_worker(op) or not (in_team or is_ambient(op.scope)):
        return
    varying = Analysis(root_of(op)).varying(op.scope)
    for value in values:
        source = value.op if isinstance(value, OpResult) else None
        if isinstance(source, pcf.ParallelOp) and source.scope.same_workers(op.scope):
            is_awaited = source.sync or source.has_syncing_refs
            if not is_awaited and op.scope.has_barrier:
                raise Unfusable(f"it needs the result of a '{source.name}' that has no 'sync true'")
        elif value in varying:
            raise Unfusable("it needs a value that may differ from worker to worker")


def hoist(ops: Sequence[Operation], loop: Operation, rewriter: PatternRewriter) -> None:
    for op in ops:
        if _measures(op, loop) and (dimension := measured(op)):
            own = rewriter_at(op, rewriter)
            own.insertion_point = InsertPoint.before(loop)
            code = Code(own)
            own.replace(op, [], [code.index(size_of(code, *dimension))])
        else:
            op.detach()
            rewriter.insert(op, InsertPoint.before(loop))
