"""`fold-forall-into-pcf-loop`: an `scf.forall` around a `pcf.loop` joins that loop's counts."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import is_pure
from pcf_xdsl.analysis.counters import share_workers
from pcf_xdsl.analysis.coverage import covers
from pcf_xdsl.analysis.slices import Indices, slice_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.extensions.tensor import ParallelInsertSliceOp
from pcf_xdsl.dialects.pcf.distribution import ONE_WORKER
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.convert_forall_to_pcf.forall import convert, loop_order
from pcf_xdsl.transforms.fusion.editing import redirect
from pcf_xdsl.transforms.fusion.hoisting import (
    captured_by,
    hoist,
    ops_between,
    plan_hoisting,
    require_same_for_all,
)
from pcf_xdsl.transforms.fusion.matching import FusionPattern, Refusal, Unfusable, accesses_of
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused

__all__ = [
    "Fold",
    "FoldForall",
    "FoldForallIntoPCFLoopPass",
    "Refusal",
    "fold_forall",
    "match_fold",
]


@dataclass(frozen=True)
class Fold:
    """A match: `op` and the `loop` in it can be one, once the ops in `hoisted` are before them.

    It holds until the IR changes.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/fold.mlir")
        >>> found = [match_fold(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Fold))
    """

    op: ForallOp
    loop: pcf.LoopOp
    hoisted: Sequence[Operation]


def match_fold(op: Operation) -> Fold | Refusal | None:
    """Whether an `scf.forall` does nothing but run a `pcf.loop` and insert its results.

    Args:
        op: Any op.

    Returns:
        A `Fold`, or a `Refusal` with the reason; the IR is not changed.
        None unless `op` is a forall with a `pcf.loop` directly in its body.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/fold.mlir")
        >>> found = [match_fold(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Fold))
    """
    if not isinstance(op, ForallOp):
        return None
    loop = next((inner for inner in op.body.ops if isinstance(inner, pcf.LoopOp)), None)
    if loop is None:
        return None
    try:
        _require_alone(op, loop)
        inserts = list(op.terminator.region.ops)
        for result in loop.results:
            user = result.get_user_of_unique_use()
            if not (isinstance(user, ParallelInsertSliceOp) and user in inserts):
                raise Unfusable("a result of its 'pcf.loop' does not go just to a shared output")
            _require_direct(loop, result, user)
        if len(inserts) != len(loop.results):
            raise Unfusable("it inserts a tensor that its 'pcf.loop' does not give")
        require_same_for_all(loop, [*op.operands, *captured_by(op)])
        return Fold(op, loop, plan_hoisting(op, loop, loop.counts))
    except Unfusable as reason:
        return Refusal(op, str(reason))


def _require_alone(op: ForallOp, loop: pcf.LoopOp) -> None:
    if loop_order(op, pcf.SequentialAttr()) is None:
        raise Unfusable("its mapping gives its iterations to other workers")
    if ONE_WORKER in op.attributes:
        raise Unfusable("it is the share of one worker, which runs it in order")
    for other in op.body.ops:
        if other not in (loop, op.terminator) and not is_pure(other):
            raise Unfusable(
                f"the '{op_name(other)}' in it would run for each iteration of the loop"
            )
    for inner in walk(loop):
        if isinstance(inner, pcf.AllocOp) and share_workers(loop.scope, inner.result.type.scope):
            raise Unfusable("its iterations would share the buffer of a 'pcf.alloc'")


def _require_direct(loop: pcf.LoopOp, result: OpResult, insert: ParallelInsertSliceOp) -> None:
    """The loop must be able to work in the slice of the shared output that `insert` replaces."""
    if len(shape_of(result)) != len(insert.mixed_sizes):
        raise Unfusable("it inserts a result into a tensor of more dimensions")
    reads, _ = accesses_of(loop.refs[result.index])
    init, indices = loop.outs[result.index], Indices()
    source = init.owner if isinstance(init, SSAValue) else None
    is_of_output = isinstance(source, tensor.ExtractSliceOp) and source.source is insert.dest
    if is_of_output and indices.box(slice_of(source)) == indices.box(slice_of(insert)):
        return
    is_blank = source is None or isinstance(source, tensor.EmptyOp)
    if not is_blank and (reads or not covers(result)):
        raise Unfusable(
            "an init of its 'pcf.loop' matters, and is not the slice that the result replaces"
        )


def fold_forall(match: Fold, rewriter: PatternRewriter | None = None) -> None:
    """Replace a forall and the `pcf.loop` in it by one `pcf.loop`.

    Args:
        match: What `match_fold` gave, with no change to the IR since.
        rewriter: Inside a pattern, that pattern's rewriter.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/fold.mlir")
        >>> found = [match_fold(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Fold))
        >>> fold_forall(match)
    """
    op, inner = match.op, match.loop
    rewriter = rewriter_at(op, rewriter)
    hoist(match.hoisted, op, rewriter)
    hoist([*ops_between(inner, op.terminator)], inner, rewriter)
    outer = convert(
        op, rewriter, inner.scope, loop_order(op, pcf.SequentialAttr()) or (), inner.sync
    )
    for result, reference in zip(inner.results, inner.refs, strict=True):
        write = result.get_user_of_unique_use()
        assert isinstance(write, pcf.WriteSliceOp)
        reads, writes = accesses_of(reference)
        for access in (*reads, *writes):
            redirect(access, write.dest, slice_of(write), rewriter)
        rewriter.erase(write)

    sync = pcf.SyncOnReturnAttr() if inner.has_syncing_refs else None
    references = [
        pcf.SRefType(element_type(r), shape_of(r), inner.scope, sync) for r in outer.results
    ]
    counts = [*inner.counts, *outer.counts]
    body = Block(arg_types=[*references, *[IndexType()] * len(counts)])
    both = pcf.LoopOp(inner.scope, counts, outer.outs, body=Region(body), sync=inner.sync)
    both.attributes = outer.attributes | inner.attributes
    own, others = both.indices[: len(inner.counts)], both.indices[len(inner.counts) :]
    unused = [*inner.operands]
    assert inner.entry.last_op is not None
    rewriter.erase(inner.entry.last_op)
    rewriter.inline_block(inner.entry, InsertPoint.before(inner), [*inner.results, *own])
    rewriter.erase(inner)
    rewriter.inline_block(outer.entry, InsertPoint.at_end(body), [*both.refs, *others])
    rewriter.replace(outer, both)
    erase_unused(unused, rewriter)


class FoldForall(FusionPattern[Fold]):
    """`match_fold` and `fold_forall`, as a pattern.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/fusion/fold.mlir")
        >>> PatternRewriteWalker(FoldForall()).rewrite_module(module)
        True
    """

    def match(self, op: Operation) -> Fold | Refusal | None:
        return match_fold(op)

    def rewrite(self, match: Fold, rewriter: PatternRewriter) -> None:
        fold_forall(match, rewriter)


@dataclass(frozen=True)
class FoldForallIntoPCFLoopPass(ModulePass):
    """Makes one op of an `scf.forall` and the `pcf.loop` in it, where that is safe.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/fold.mlir")
        >>> str(pcf_xdsl.lower(module, "fold-forall-into-pcf-loop")) != str(module)
        True
    """

    name = "fold-forall-into-pcf-loop"

    remarks: bool = True
    """Say on standard error why a forall is left outside."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        FoldForall().apply(op, self.remarks)
