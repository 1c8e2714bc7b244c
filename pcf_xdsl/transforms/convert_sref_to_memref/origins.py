"""Turning the ops that make references into ones that make memrefs."""

from dataclasses import dataclass, field

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.convert_sref_to_memref.casts import (
    Buffer,
    cast_to,
    check_strided,
    layout_of,
)
from pcf_xdsl.transforms.pcf_common.allocation import allocate_shared, is_reused, memory_space_for
from pcf_xdsl.transforms.pcf_common.scopes import blaming


def check_results(op: pcf.ParallelOp) -> None:
    for out in op.outs:
        if not isa(out.type, MemRefType):
            raise OpError(
                op, f"has a result of type {out.type}, so it must be bufferized first (to memrefs)"
            )
        check_strided(op, out.type)
        if isinstance(out, pcf.Untied):
            _allocated_type(op, out.type)


def _allocated_type(op: pcf.ParallelOp, result: Buffer) -> Buffer:
    """What to allocate for an untied result: row-major, if the result's type allows that."""
    space = memory_space_for(op, op.scope)
    dense = MemRefType(result.element_type, result.shape, NoneAttr(), space)
    pairs = zip(layout_of(result), layout_of(dense), strict=True)
    if all(wanted in (None, actual) for wanted, actual in pairs):
        return dense
    assert isinstance(result.layout, StridedLayoutAttr)
    raise OpError(
        op, f"allocates its results row-major, which {result} is not; allocate it and tie it"
    )


@dataclass(frozen=True)
class _Allocating(RewritePattern):
    allocated: list[memref.AllocOp] = field(default_factory=list[memref.AllocOp])
    """Collects the allocations that the pattern makes."""


class ConvertAlloc(_Allocating):
    """`pcf.alloc` becomes `memref.alloc` in its scope's memory space."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pcf.AllocOp, rewriter: PatternRewriter) -> None:
        ref = op.result.type
        space = memory_space_for(op, ref.scope)
        buffer_type = MemRefType(ref.element_type, ref.shape, NoneAttr(), space)
        alloc, buffer = allocate_shared(rewriter, op, ref.scope, buffer_type, op.dynamic_sizes)
        alloc.attributes |= op.attributes
        self.allocated.append(alloc)
        rewriter.replace(op, [], [buffer])


class ConvertResults(_Allocating):
    """A result and its reference both become the tied init, or a new allocation."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pcf.ParallelOp, rewriter: PatternRewriter) -> None:
        if not op.results:
            return
        check_results(op)
        allocates = any(isinstance(out, pcf.Untied) for out in op.outs)
        if allocates and op.scope.has_barrier and is_reused(op, op.scope):
            # Some workers may still be reading the last round's results.
            with blaming(op):
                op.scope.build_barrier(rewriter)
        results: list[SSAValue] = []
        for reference, out in zip(op.refs, op.outs, strict=True):
            if isinstance(out, pcf.Untied):
                assert isa(out.type, MemRefType)
                buffer_type = _allocated_type(op, out.type)
                alloc, buffer = allocate_shared(rewriter, op, op.scope, buffer_type, out.sizes)
                self.allocated.append(alloc)
                results.append(cast_to(rewriter, buffer, out.type))
            else:
                results.append(buffer := out)
            rewriter.replace_all_uses_with(reference, buffer)
            rewriter.erase_block_argument(reference)

        *initializer, body = map(rewriter.move_region_contents_to_new_regions, op.regions)
        if isinstance(op, pcf.LoopOp):
            bare = pcf.LoopOp(op.scope, op.counts, body=body, sync=op.sync)
        else:
            assert isinstance(op, pcf.GenericOp)
            bare = pcf.GenericOp(
                op.scope, op.num_ids, initializer=initializer[0], body=body, sync=op.sync
            )
        bare.attributes = op.attributes
        rewriter.replace(op, bare, results)
