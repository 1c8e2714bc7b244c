"""Freeing the buffers that the lowering allocated, after their last use."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from xdsl.dialects import memref
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Operation, SSAValue, Use
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import ancestors, rewriter_at
from pcf_xdsl.transforms.pcf_common.flow import Call, Flow

# Ops of these dialects are done with a buffer when they end, or give a view of it as a result.
_BORROWING_DIALECTS = ("affine.", "iree_codegen.", "linalg.", "memref.", "tensor.", "vector.")
_KEEPING_OPS = (
    "memref.dealloc",
    "memref.dma_start",
    "memref.extract_aligned_pointer_as_index",
    "memref.realloc",
)
# The regions of these may still be running after the op.
_ASYNCHRONOUS_OPS = ("async.", "gpu.launch", "omp.target", "omp.task")


def free_after_last_use(ops: Sequence[Operation], allocations: Iterable[memref.AllocOp]) -> None:
    """Add a `memref.dealloc` for each allocation that cannot outlive its region.

    Memory in a GPU address space belongs to the kernel, and is never freed.
    """
    lifetimes = _Lifetimes(ops)
    places = [
        (alloc, lifetimes.ends(alloc))
        for alloc in allocations
        if isinstance(alloc.memref.type.memory_space, NoneAttr)
    ]
    for alloc, ends in places:
        for end in ends:
            rewriter_at(alloc).insert(memref.DeallocOp.get(alloc), end)


class _Lifetimes:
    def __init__(self, ops: Sequence[Operation]) -> None:
        self.flow = Flow(ops)
        self.order = {op: position for position, op in enumerate(ops)}
        self.borrowed = set[SSAValue]()

    def ends(self, alloc: memref.AllocOp) -> list[InsertPoint]:
        """Where the buffer dies, once on each path; nowhere if that is not certain."""
        block, region = alloc.parent, alloc.parent_region()
        uses = self._uses(alloc.memref)
        if block is None or region is None or self._may_keep(uses):
            return []
        outer_users: list[Operation] = [alloc]
        for use in uses:
            user = use.operation
            while user is not None and user.parent_region() is not region:
                user = user.parent_op()
            if user is None or _exits(user):
                return []
            outer_users.append(user)
        if all(user.parent is block and not user.successors for user in outer_users):
            return [InsertPoint.after(max(outer_users, key=self.order.__getitem__))]
        # Only the entry block is sure to run once, and before every exit.
        exits = (other.last_op for other in region.blocks) if block is region.first_block else ()
        return [InsertPoint.before(last) for last in exits if last is not None and _exits(last)]

    def _uses(self, buffer: SSAValue) -> list[Use]:
        return [use for alias in self.flow.aliases(buffer) for use in alias.uses]

    def _may_keep(self, uses: Sequence[Use]) -> bool:
        """Whether a user or its callees may keep or free the buffer. An external one does not."""
        pending, seen = list(uses), set[SSAValue]()
        while pending:
            use = pending.pop()
            if not self._borrows(use):
                return True
            if isinstance(call := use.operation, Call):
                entry = self.flow.callee(call).body.first_block
                parameter = None if entry is None else entry.args[use.index]
                if (
                    parameter is not None
                    and parameter not in seen
                    and parameter not in self.borrowed
                ):
                    seen.add(parameter)
                    pending += self._uses(parameter)
        self.borrowed |= seen
        return False

    def _borrows(self, use: Use) -> bool:
        user, name = use.operation, op_name(use.operation)
        maker = user.operands[use.index].owner.parent_op()
        between = takewhile(lambda outer: outer is not maker, ancestors(user))
        if any(op_name(outer).startswith(_ASYNCHRONOUS_OPS) for outer in between):
            return False
        if use.index in self.flow.targets(user):
            return True
        is_stored = use.index == 0 and name in ("memref.store", "affine.store")
        is_kept = is_stored or name in _KEEPING_OPS or user.has_trait(IsTerminator)
        return name.startswith(_BORROWING_DIALECTS) and not is_kept


def _exits(op: Operation) -> bool:
    return op.next_op is None and not op.successors and op.has_trait(IsTerminator)
