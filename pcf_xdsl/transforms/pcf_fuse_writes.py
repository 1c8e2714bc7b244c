"""`pcf-fuse-writes`: a parallel op whose result is written to a reference writes there itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.analysis import Analysis, Effect
from pcf_xdsl.analysis.slices import slice_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.extensions.tensor import ParallelInsertSliceOp
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.convert_forall_to_pcf.forall import insert_to_write
from pcf_xdsl.transforms.fusion.editing import redirect, with_results
from pcf_xdsl.transforms.fusion.hoisting import hoist, ops_between, plan_hoisting
from pcf_xdsl.transforms.fusion.matching import (
    FusionPattern,
    Refusal,
    Unfusable,
    accesses_of,
    require_covered,
)
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.pcf_common.per_module import root_of

__all__ = ["FuseWrite", "PCFFuseWritesPass", "Refusal", "Write", "fuse_write", "match_write"]


@dataclass(frozen=True)
class Write:
    """A match: `op` can move into `loop`, once the ops in `hoisted` are before that.

    It holds until the IR changes.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/write.mlir")
        >>> found = [match_write(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Write))
    """

    op: pcf.WriteSliceOp
    loop: ForallOp | pcf.ParallelOp
    hoisted: Sequence[Operation]


def match_write(op: Operation, *, assume_covered: bool = False) -> Write | Refusal | None:
    """Whether a `pcf.write_slice` can move into the `scf.forall` or PCF op that gives its tensor.

    Args:
        op: Any op.
        assume_covered: Promise that the iterations' slices cover the result and do not overlap.

    Returns:
        A `Write`, or a `Refusal` with the reason; the IR is not changed.
        None for any other op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/write.mlir")
        >>> found = [match_write(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Write))
    """
    if not isinstance(op, pcf.WriteSliceOp) or not isinstance(op.source.type, TensorType):
        return None
    source = op.source
    if not (isinstance(source, OpResult) and isinstance(source.op, ForallOp | pcf.ParallelOp)):
        return None
    loop = source.op
    try:
        if op.parent is not loop.parent:
            raise Unfusable(f"it is not in the block of the '{loop.name}'")
        if not source.has_one_use():
            raise Unfusable("another op needs the result too")
        if isinstance(loop, pcf.ParallelOp) and accesses_of(loop.refs[source.index])[0]:
            raise Unfusable(f"the '{loop.name}' reads the result's reference")
        require_covered(source, assume_covered)
        _require_undisturbed(op, loop)
        return Write(op, loop, plan_hoisting(loop, op, op.operands[1:]))
    except Unfusable as reason:
        return Refusal(op, str(reason))


def _require_undisturbed(write: pcf.WriteSliceOp, loop: Operation) -> None:
    """The write happens earlier than it did, which nothing may notice."""
    analysis = Analysis(root_of(write))

    def may_be_its_reference(buffer: SSAValue | None) -> bool:
        return buffer is None or analysis.aliases.may_alias(buffer, write.dest)

    # The loop's own barrier comes after its writes, and stays.
    inside = (op for region in loop.regions for block in region.blocks for op in block.ops)
    for op in (*inside, *ops_between(loop, write)):
        buffers = (access.buffer for access in analysis.effects.accesses(op))
        # After a wait, other workers' accesses count too.
        if analysis.effects.of(op) & Effect.WAIT or any(map(may_be_its_reference, buffers)):
            raise Unfusable(
                f"the '{op_name(op)}' above it may use its reference, or wait for others"
            )


def fuse_write(match: Write, rewriter: PatternRewriter | None = None) -> None:
    """Move a write into its loop, which is replaced by one without that result.

    Args:
        match: What `match_write` gave, with no change to the IR since.
        rewriter: Inside a pattern, that pattern's rewriter.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/write.mlir")
        >>> found = [match_write(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Write))
        >>> fuse_write(match)
    """
    op, loop = match.op, match.loop
    rewriter = rewriter_at(op, rewriter)
    hoist(match.hoisted, loop, rewriter)
    result, reference, part = op.source, op.dest, slice_of(op)
    assert isinstance(result, OpResult)
    rewriter.erase(op)
    if isinstance(loop, pcf.ParallelOp):
        for write in accesses_of(loop.refs[result.index])[1]:
            redirect(write, reference, part, rewriter)
        with_results(loop, [], [result], rewriter)
        return
    argument, init = loop.shared_out_arguments[result.index], loop.shared_outs[result.index]
    for insert in list(loop.terminator.region.ops):
        if isinstance(insert, ParallelInsertSliceOp) and insert.dest is argument:
            write = insert_to_write(insert, reference, loop.terminator, rewriter)
            redirect(write, reference, part, rewriter)
    # An iteration reads a shared output as it was before the loop.
    rewriter.replace_all_uses_with(argument, init)
    loop.body.block.erase_arg(argument)
    outs = [out for number, out in enumerate(loop.shared_outs) if number != result.index]
    body = rewriter.move_region_contents_to_new_regions(loop.body)
    new = ForallOp(loop.mixed_lower_bounds, loop.mixed_upper_bounds, loop.mixed_steps, body, outs)
    new.mapping, new.attributes, new.location = loop.mapping, loop.attributes, loop.location
    rewriter.replace(loop, new, [*new.results[: result.index], None, *new.results[result.index :]])
    erase_unused([init], rewriter)


@dataclass(frozen=True)
class FuseWrite(FusionPattern[Write]):
    """`match_write` and `fuse_write`, as a pattern.

    Args:
        assume_covered: Promise that the iterations' slices cover the result and do not overlap.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/fusion/write.mlir")
        >>> PatternRewriteWalker(FuseWrite()).rewrite_module(module)
        True
    """

    assume_covered: bool = False

    def match(self, op: Operation) -> Write | Refusal | None:
        return match_write(op, assume_covered=self.assume_covered)

    def rewrite(self, match: Write, rewriter: PatternRewriter) -> None:
        fuse_write(match, rewriter)


@dataclass(frozen=True)
class PCFFuseWritesPass(ModulePass):
    """Moves a `pcf.write_slice` into the forall or PCF op that computes it, where that is safe.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/fusion/write.mlir")
        >>> str(pcf_xdsl.lower(module, "pcf-fuse-writes")) != str(module)
        True
    """

    name = "pcf-fuse-writes"

    assume_covered: bool = False
    """Promise that the iterations' slices cover each result and do not overlap."""
    remarks: bool = True
    """Say on standard error why an op is left outside."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        FuseWrite(self.assume_covered).apply(op, self.remarks)
