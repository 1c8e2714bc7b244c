"""The option `loops=for`: only the scf ops that xDSL's own passes and back ends take."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Literal

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.affine import LinearizeIndexOp
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.support.rewriting import keeping_location, rewrite_each, walk

Loops = Literal["forall", "for"]


class ForallToFor(RewritePattern):
    """An `scf.forall` with no results and no mapping becomes a nest of `scf.for`.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> PatternRewriteWalker(ForallToFor()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: ForallOp, rewriter: PatternRewriter) -> None:
        if op.results or op.mapping or not op.terminator.region.block.is_empty:
            return
        code, indices = Code(rewriter), list[SSAValue]()
        triples = zip(op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps, strict=True)
        for start, stop, step in [code.indices(triple) for triple in triples]:
            loop = code.for_op(start, stop, step)
            indices.append(loop.body.block.args[0])
            end = rewriter.insert(scf.YieldOp(), InsertPoint.at_end(loop.body.block))
            rewriter.insertion_point = InsertPoint.before(end)
            if len(indices) == op.rank:
                loop.attributes |= op.attributes
        rewriter.erase(op.terminator)
        rewriter.inline_block(op.body.block, rewriter.insertion_point, indices)
        rewriter.erase(op)


class _InlineRegion(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ExecuteRegionOp, rewriter: PatternRewriter) -> None:
        end = op.region.blocks[0].last_op
        if len(op.region.blocks) == 1 and isinstance(end, scf.YieldOp) and not op.attributes:
            results = list(end.operands)
            rewriter.erase(end)
            rewriter.inline_block(op.region.block, InsertPoint.before(op))
            rewriter.replace(op, [], results)


class _ExpandLinearization(RewritePattern):
    """As scopes build it: the indices, slowest first, and then a size for each."""

    @keeping_location
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, LinearizeIndexOp) and len(op.dynamic_basis) == len(op.multi_index):
            code, linear = Code(rewriter), op.multi_index[0]
            for index, size in zip(op.multi_index[1:], op.dynamic_basis[1:], strict=True):
                linear = code.value(arith.AddiOp(code.value(arith.MuliOp(linear, size)), index))
            rewriter.replace(op, [], [linear])


@contextmanager
def emitting(loops: Loops, module: Operation) -> Generator[None]:
    """Bring the ops that are built meanwhile into the form that `loops` asks for."""
    old = set(walk(module)) if loops == "for" else None
    yield
    if old is not None:
        new = (op for op in walk(module) if op not in old)
        rewrite_each(new, ForallToFor(), _InlineRegion(), _ExpandLinearization())
