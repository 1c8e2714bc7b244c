"""Refusing programs that count on a new buffer where the workers get one that is in use."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from xdsl.dialects import memref
from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.teams import in_lone_op
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import DominatorTree
from pcf_xdsl.transforms.pcf_common.allocation import is_reused
from pcf_xdsl.transforms.pcf_common.flow import Flow
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient


def check_sharing(flow: Flow, ops: Sequence[Operation]) -> None:
    dominators = cache(DominatorTree)
    for op, scope, buffer in _allocations(ops):
        if is_ambient(scope) and in_lone_op(op, scope):
            raise OpError(
                op,
                f"allocates for one worker of {scope}, but all of them would get the same buffer; "
                "use #pcf.sequential for the inner op, or tie a slice of a shared buffer",
            )
        if not is_reused(op, scope):
            continue
        for alias in flow.aliases(buffer):
            frees = any(isinstance(use.operation, memref.DeallocOp) for use in alias.uses)
            if frees and scope.launches:
                raise OpError(
                    op,
                    f"allocates once, before the workers of {scope} start, but its buffer is freed "
                    "while they may need it again; remove the memref.dealloc",
                )
            if _is_from_last_round(alias, op, dominators):
                raise OpError(
                    op,
                    f"gives the workers of {scope} the same buffer each time, but a loop carries "
                    "it to the next round; allocate two buffers before the loop, and swap them",
                )


def _allocations(ops: Sequence[Operation]) -> Iterator[tuple[Operation, pcf.ScopeAttr, SSAValue]]:
    for op in ops:
        if isinstance(op, pcf.AllocOp):
            yield op, op.result.type.scope, op.result
        elif isinstance(op, pcf.ParallelOp):
            for result, out in zip(op.results, op.outs, strict=True):
                if isinstance(out, pcf.Untied):
                    yield op, op.scope, result


def _is_from_last_round(
    alias: SSAValue, op: Operation, dominators: Callable[[Region], DominatorTree]
) -> bool:
    """Whether this alias of what `op` allocates is in use, and exists before `op` runs."""
    if not isinstance(alias, BlockArgument) or alias.first_use is None:
        return False
    region, block = alias.block.parent, op.parent
    while block is not None and block.parent is not region:
        block = block.parent_block()
    return (
        block is not None
        and region is not None
        and dominators(region).dominates(alias.block, block)
    )
