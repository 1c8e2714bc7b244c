"""`scf.forall` to `scf.parallel`, and that to a nest of `scf.for`."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.dialects.extensions.scf import ForallOp, ForOp, is_unsigned
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.regions import check_regions
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_scf_to_cf.base import (
    SCFLowering,
    insert_at,
    loop_annotations,
    terminator,
)


def _check_mapping(op: Operation) -> None:
    """A mapping only places iterations, unless they also wait for each other."""
    if not op.get_attr_or_prop("mapping"):
        return
    for inner in walk(op):
        if inner.name == "gpu.barrier":
            raise OpError(
                op,
                "has a mapping and a barrier, so its iterations cannot run one after another; "
                "distribute it first, for example with convert-forall-to-pcf and lower-pcf",
                notes=[(inner, "the barrier is here")],
            )


class ForallToParallel(SCFLowering[ForallOp]):
    """The same body in an `scf.parallel`, with a constant for each static bound.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> PatternRewriteWalker(ForallToParallel()).rewrite_module(module)
        True
    """

    op_name = ForallOp.name

    def check(self, op: Operation) -> None:
        if not isinstance(op, ForallOp):
            raise OpError(op, "comes from another package; convert it to scf.parallel first")
        if op.shared_outs:
            raise OpError(
                op,
                "has shared_outs, which branches cannot express; run pcf-bufferize first",
            )
        if not op.terminator.region.block.is_empty:
            raise OpError(op.terminator, "holds ops but has no shared_outs; move them to the body")
        _check_mapping(op)

    def lower(self, op: ForallOp, rewriter: PatternRewriter) -> Sequence[Operation]:
        here = InsertPoint.before(op)

        def as_value(bound: Mixed) -> SSAValue:
            if not isinstance(bound, int):
                return bound
            constant = arith.ConstantOp.from_int_and_width(bound, IndexType())
            return insert_at(here, constant, op, rewriter).result

        lower, upper, steps = (
            [as_value(bound) for bound in bounds]
            for bounds in (op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps)
        )
        old_exit = op.terminator
        insert_at(InsertPoint.before(old_exit), scf.ReduceOp(), op, rewriter)
        rewriter.erase(old_exit)
        body = rewriter.move_region_contents_to_new_regions(op.body)
        parallel = scf.ParallelOp(lower, upper, steps, body)
        parallel.attributes = loop_annotations(op)
        insert_at(here, parallel, op, rewriter)
        rewriter.erase(op)
        return [parallel]


class ParallelToFor(SCFLowering[scf.ParallelOp]):
    """One loop for each dimension, the first outermost, each carrying all the reductions.

    The innermost holds the body and then each reduction's region, applied to (so far, new value).

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''%n = arith.constant 4 : index
        ...   scf.parallel (%i) = (%n) to (%n) step (%n) {}''')
        >>> PatternRewriteWalker(ParallelToFor()).rewrite_module(module)
        True
    """

    op_name = scf.ParallelOp.name

    def check(self, op: scf.ParallelOp) -> None:
        check_regions(op)
        check_regions(terminator(op.body))
        _check_mapping(op)

    def lower(self, op: scf.ParallelOp, rewriter: PatternRewriter) -> Sequence[Operation]:
        body, reduce = op.body.block, terminator(op.body)
        here = InsertPoint.before(op)
        carried: Sequence[SSAValue] = op.initVals
        loops: list[ForOp] = []
        for lower, upper, step, old_counter in zip(
            op.lowerBound, op.upperBound, op.step, body.args, strict=True
        ):
            block = Block(arg_types=(old_counter.type, *op.result_types))
            for argument in block.args:
                argument.location = op.location
            block.args[0].location = old_counter.location
            loop = ForOp(lower, upper, step, carried, block, unsigned=is_unsigned(op))
            loops.append(insert_at(here, loop, op, rewriter))
            here, carried = InsertPoint(block), block.args[1:]

        rewriter.inline_block(body, here, [loop.body.block.args[0] for loop in loops])
        results = _inline_reductions(reduce, carried, rewriter)
        for loop in reversed(loops):
            insert_at(InsertPoint(loop.body.block), scf.YieldOp(*results), op, rewriter)
            results = loop.results
        if loops:
            loops[-1].attributes = loop_annotations(op)
        rewriter.replace(op, (), results)
        return loops


def _inline_reductions(
    reduce: Operation, so_far: Sequence[SSAValue], rewriter: PatternRewriter
) -> Sequence[SSAValue]:
    """Replace `reduce` by the ops of its regions, and return the values they give."""
    results: list[SSAValue] = []
    for region, left, right in zip(reduce.regions, so_far, reduce.operands, strict=True):
        old_exit = cast(scf.ReduceReturnOp, terminator(region))
        rewriter.inline_block(region.block, InsertPoint.before(reduce), (left, right))
        results.append(old_exit.result)
        rewriter.erase(old_exit)
    rewriter.erase(reduce)
    return results
