"""`pcf-tile-copies`: the large copies that bufferization leaves are shared among workers."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.structured import may_overlap_itself, outside_parallel_ops
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import sizes_of, slice_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.dialects.extensions.memref import CopyOp
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.transforms.pcf_common.scopes import scope_option
from pcf_xdsl.transforms.tiling.costs import byte_size
from pcf_xdsl.transforms.tiling.tiles import tile_span
from pcf_xdsl.transforms.workgroup_sync import should_sync, syncing_new_loops

__all__ = ["PCFTileCopiesPass"]

_TILES = 64


@dataclass(frozen=True)
class PCFTileCopiesPass(ModulePass):
    """Splits each large `memref.copy` outside any parallel op into a `pcf.loop` of smaller ones.

    Example:
        >>> module = pcf_xdsl.parse('''%a = memref.alloc() : memref<1000000xf32>
        ...   %b = memref.alloc() : memref<1000000xf32>
        ...   memref.copy %a, %b : memref<1000000xf32> to memref<1000000xf32>''')
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "pcf-tile-copies"))
        True
    """

    name = "pcf-tile-copies"

    min_bytes: int = 1 << 19
    """A smaller copy stays on one thread. A dynamic size is compared when the copy runs."""
    scope: str = "#pcf_ext.threads"
    """The workers that share the copy."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        scope, analysis = scope_option(ctx, self.name, self.scope), Analysis(op)
        copies = [op for op in outside_parallel_ops(analysis) if _can_split(op, analysis)]
        with syncing_new_loops(op, scope):
            for copy in copies:
                _split(copy, scope, self.min_bytes)


def _can_split(op: Operation, analysis: Analysis) -> bool:
    if not isinstance(op, memref.CopyOp):
        return False
    source, target = op.operand_types
    return (
        isa(source, MemRefType)
        and isa(target, MemRefType)
        and any(size != 1 for size in target.get_shape())
        and not (may_overlap_itself(source) or may_overlap_itself(target))
        and not analysis.aliases.may_alias(*op.operands)
    )


def _split(copy: Operation, scope: pcf.ScopeAttr, min_bytes: int) -> None:
    code, (source, target) = Code.before(copy), copy.operands
    sizes = sizes_of(code, target)
    size = code.product([*sizes, byte_size(element_type(target))])
    if (is_large := code.compare(size, "sge", max(1, min_bytes))) is False:
        return
    dim = next(dim for dim, length in enumerate(shape_of(target)) if length != 1)

    def in_parallel() -> None:
        step = code.ceil_div(sizes[dim], _TILES)
        count = code.index(code.ceil_div(sizes[dim], step))
        loop = code.insert(pcf.LoopOp(scope, [count], sync=should_sync(scope)))
        with code.body(loop.entry, pcf.ReturnOp()) as (number,):
            span = tile_span(code, code.mul(number, step), step, sizes[dim])
            offsets = [span.offset if i == dim else 0 for i in range(len(sizes))]
            part = [*sizes[:dim], span.size, *sizes[dim + 1 :]]
            code.insert(CopyOp(*(slice_of(code, array, offsets, part) for array in copy.operands)))

    def alone() -> None:
        code.insert(CopyOp(source, target))

    code.if_else(is_large, in_parallel, alone)
    Rewriter.erase_op(copy)
