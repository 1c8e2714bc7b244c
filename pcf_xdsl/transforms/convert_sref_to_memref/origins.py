"""Turning the ops that make references into ones that make memrefs."""

from collections.abc import Container
from dataclasses import dataclass, field

from xdsl.dialects import memref
from xdsl.dialects.builtin import BoolAttr, MemRefType, NoneAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.creating import create_grouped
from pcf_xdsl.support.rewriting import ancestors, keeping_location
from pcf_xdsl.transforms.convert_sref_to_memref.casts import cast_to
from pcf_xdsl.transforms.convert_sref_to_memref.checks import allocated_type, check_references
from pcf_xdsl.transforms.convert_sref_to_memref.sharing import Sharing
from pcf_xdsl.transforms.pcf_common.allocation import allocate_shared, memory_space_for
from pcf_xdsl.transforms.pcf_common.initializers import LowerInitializer
from pcf_xdsl.transforms.pcf_common.per_module import PerModule
from pcf_xdsl.transforms.pcf_common.scopes import blaming
from pcf_xdsl.transforms.pcf_resolve_tokens import has_tokens, needs_sync

_SYNC = {flag: BoolAttr.from_bool(flag) for flag in (False, True)}


@dataclass(frozen=True)
class _Allocating(RewritePattern):
    allocated: list[memref.AllocOp] = field(default_factory=list[memref.AllocOp])
    """Collects the allocations that the pattern makes."""

    module: PerModule[Sharing] = field(
        default_factory=lambda: PerModule(check_references), kw_only=True
    )
    initializers: LowerInitializer = field(default_factory=LowerInitializer, kw_only=True)

    def begin(self, op: Operation, rewriter: PatternRewriter) -> Sharing:
        """Check the module, and lower the initializers that decide where `op` ends up."""
        sharing = self.module.around(op)
        for outer in [op, *ancestors(op)][::-1]:
            if type(outer) is pcf.GenericOp and outer.initializer.first_block is not None:
                self.initializers.match_and_rewrite(outer, rewriter)
        rewriter.insertion_point = InsertPoint.before(op)
        return sharing


class ConvertAlloc(_Allocating):
    """`pcf.alloc` becomes `memref.alloc` in its scope's memory space.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/reduction.mlir")
        >>> PatternRewriteWalker(ConvertAlloc()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.AllocOp, rewriter: PatternRewriter) -> None:
        if has_tokens(ref := op.result.type):
            return
        self.begin(op, rewriter)
        space = memory_space_for(op, ref.scope)
        buffer_type = MemRefType(ref.element_type, ref.shape, NoneAttr(), space)
        alloc, buffer = allocate_shared(rewriter, op, ref.scope, buffer_type, op.dynamic_sizes)
        alloc.attributes |= op.attributes
        self.allocated.append(alloc)
        rewriter.replace(op, [], [buffer])


@dataclass(frozen=True)
class ConvertResults(_Allocating):
    """A result and its reference both become the tied init, or a new allocation.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/matmul.mlir")
        >>> PatternRewriteWalker(ConvertResults()).rewrite_module(module)
        True
    """

    unsynced: Container[pcf.ParallelOp] = field(default=(), kw_only=True)
    """Ops that need no barrier, although their references ask for one."""

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.ParallelOp, rewriter: PatternRewriter) -> None:
        if not op.results:
            return
        sharing, outs, sync = self.begin(op, rewriter), op.outs, needs_sync(op)
        sync &= op not in self.unsynced
        allocates = any(isinstance(out, pcf.Untied) for out in outs)
        if allocates and op.scope.has_barrier and sharing.overwrites(op, op.scope):
            # Some workers may still be reading the results of the last round or call.
            with blaming(op):
                op.scope.build_barrier(rewriter)
        results: list[SSAValue] = []
        for reference, out in zip(op.refs, outs, strict=True):
            if isinstance(out, pcf.Untied):
                assert isa(out.type, MemRefType)
                buffer_type = allocated_type(op, out.type)
                alloc, buffer = allocate_shared(rewriter, op, op.scope, buffer_type, out.sizes)
                self.allocated.append(alloc)
                results.append(cast_to(rewriter, buffer, out.type))
            else:
                results.append(buffer := out)
            rewriter.replace_all_uses_with(reference, buffer)
            rewriter.erase_block_argument(reference)

        *initializer, body = map(rewriter.move_region_contents_to_new_regions, op.regions)
        if isinstance(op, pcf.LoopOp):
            properties = {"scope": op.scope, "sync_on_return": _SYNC[sync]}
            bare = create_grouped(pcf.LoopOp, [op.counts, (), ()], None, properties, region=body)
        else:
            assert isinstance(op, pcf.GenericOp)
            bare = pcf.GenericOp(
                op.scope, op.num_ids, initializer=initializer[0], body=body, sync=sync
            )
        bare.attributes = op.attributes
        rewriter.replace(op, bare, results)
