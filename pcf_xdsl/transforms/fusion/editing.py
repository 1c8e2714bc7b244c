"""Changing the results of a PCF op, and the reference that a slice is taken from."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis.slices import Slice, slice_of
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.references import Piece
from pcf_xdsl.dialects.pcf.syntax import Out
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.pcf_common.scopes import has_one_worker


def code_at(point: InsertPoint, like: Operation, rewriter: PatternRewriter) -> Code:
    """Inserts at `point` with the location of `like`, and tells the driver of `rewriter`."""
    own = rewriter_at(like, rewriter)
    own.insertion_point = point
    return Code(own)


def reference_like(reference: SSAValue, type: Piece) -> pcf.SRefType:
    old = reference.type
    assert isinstance(old, pcf.SRefType)
    return pcf.SRefType(type.element_type, type.get_shape(), old.scope, old.sync_scope)


def add_reference(op: pcf.ParallelOp, like: SSAValue, type: Attribute, number: int) -> SSAValue:
    """A new argument for the result `number`, after the others. `with_results` must follow."""
    first = len(op.leading_args) if isinstance(op, pcf.GenericOp) else 0
    return op.entry.insert_arg(reference_like(like, cast(Piece, type)), first + number)


def with_results(
    op: pcf.ParallelOp, added: Sequence[Out], dropped: Sequence[OpResult], rewriter: PatternRewriter
) -> Sequence[OpResult]:
    """Replace `op` by one that has the `added` results last, and give those.

    Each has a reference from `add_reference`. Nothing uses the `dropped` ones, or their references.
    """
    kept = [result for result in op.results if result not in dropped]
    old, references = op.outs, op.refs
    outs = [*(old[result.index] for result in kept), *added]
    # The barrier that a reference asked for may also order other memory.
    waited = op.has_syncing_refs and op.scope.has_barrier and not has_one_worker(op)
    for result in dropped:
        op.entry.erase_arg(references[result.index])
    regions = [rewriter.move_region_contents_to_new_regions(region) for region in op.regions]
    if isinstance(op, pcf.GenericOp):
        new = pcf.GenericOp(op.scope, op.num_ids, outs, initializer=regions[0], body=regions[1])
    else:
        assert isinstance(op, pcf.LoopOp)
        new = pcf.LoopOp(op.scope, op.counts, outs, body=regions[0])
    new.sync_on_return = BoolAttr.from_bool(op.sync or (waited and not new.has_syncing_refs))
    new.attributes, new.location = op.attributes, op.location
    results = dict(zip(kept, new.results, strict=False))
    operands = [*op.operands]
    rewriter.replace(op, new, [results.get(result) for result in op.results])
    erase_unused(operands, rewriter)
    return new.results[len(kept) :]


def redirect(op: pcf.SliceOp, reference: SSAValue, part: Slice, rewriter: PatternRewriter) -> None:
    """Make `op` slice `reference`, of which what it slices now is `part`."""
    code, own = code_at(InsertPoint.before(op), op, rewriter), slice_of(op)
    offsets = [
        code.add(start, code.mul(offset, stride))
        for start, offset, stride in zip(part.offsets, own.offsets, part.strides, strict=True)
    ]
    lists = offsets, own.sizes, [*map(code.mul, own.strides, part.strides)]
    if isinstance(op, pcf.WriteSliceOp):
        new = pcf.WriteSliceOp(op.source, reference, *lists)
    else:
        assert isinstance(op, pcf.ReadSliceOp)
        new = pcf.ReadSliceOp(reference, op.result.type, *lists)
    new.attributes, new.location = op.attributes, op.location
    rewriter.replace(op, new)
