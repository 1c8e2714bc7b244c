"""`pcf_ext.scan` to PCF, which is the first step of `lower-pcf`."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf_ext.scan import ScanOp
from pcf_xdsl.support.rewriting import keeping_location, rewrite_each, walk
from pcf_xdsl.transforms.lower_scan.tiles import TiledScan

__all__ = ["LowerScan", "lower_scans"]


def _has_one_worker(op: ScanOp) -> bool:
    scope, nesting = op.scope, pcf.nesting(op, op.scope)
    if nesting is pcf.Nesting.ALONE or not (scope.has_barrier and scope.can_allocate):
        return True
    if scope.fixed_num_workers != 1:
        return False
    # A launching op may join a larger team, and ops in its phases must not launch their own.
    inner_scopes = (inner.properties.get("scope") for inner in walk(op) if inner is not op)
    return not scope.launches or (
        nesting is pcf.Nesting.OUTERMOST
        and not any(other is not None and scope.same_workers(other) for other in inner_scopes)
    )


def _build_plain_loop(op: ScanOp, code: Code) -> Values:
    def iteration(index: SSAValue, before: Values) -> Values:
        after = code.inline(op.combiner, [*before, *code.inline(op.input, [index])])
        code.inline(op.scan, [index, *(after if op.inclusive else before)])
        return after

    return code.loop(0, op.count, op.starts, iteration)


class LowerScan(RewritePattern):
    """A plain loop for one worker, and a tiled scan in shared memory for a team.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/stream_compaction.mlir")
        >>> PatternRewriteWalker(LowerScan()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: ScanOp, rewriter: PatternRewriter, /) -> None:
        op.check_scope()
        if any(type(inner) is ScanOp for inner in walk(op) if inner is not op):
            return  # Those come first, so a combiner's scan is lowered once and not once per copy.
        code = Code(rewriter)
        totals = _build_plain_loop(op, code) if _has_one_worker(op) else TiledScan(op, code).build()
        rewriter.replace(op, (), totals)


def lower_scans(ctx: Context, module: ModuleOp) -> None:
    """Lower every `pcf_ext.scan` of a module.

    Args:
        ctx: The context, which gets the dialects of the new ops.
        module: The module, which is changed in place.

    Raises:
        OpError: A scan cannot be lowered. Nothing has been changed then.

    Example:
        >>> from xdsl.context import Context
        >>> pcf_xdsl.register(ctx := Context())
        >>> lower_scans(ctx, module := pcf_xdsl.parse_file("examples/stream_compaction.mlir"))
        >>> "pcf_ext.scan" in str(module)
        False
    """
    scans = [op for op in walk(module) if type(op) is ScanOp]
    for op in scans:
        op.check_scope()
    if scans:
        for dialect in ("arith", "memref", "pcf", "scf"):
            ctx.get_optional_dialect(dialect)
    rewrite_each(reversed(scans), LowerScan())
