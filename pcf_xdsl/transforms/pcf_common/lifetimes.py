"""Freeing the buffers that the lowering allocated, after their last use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from xdsl.dialects import memref
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pcf_xdsl.support.cfg import block_of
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
    buffers: defaultdict[Block, list[SSAValue]] = defaultdict(list)
    for alloc in allocations:
        if isinstance(alloc.memref.type.memory_space, NoneAttr):
            buffers[block_of(alloc)].append(alloc.memref)
    lifetimes = _Lifetimes(ops)
    places = [place for block, made in buffers.items() for place in lifetimes.ends(block, made)]
    for buffer, end in places:
        assert isinstance(buffer.owner, Operation)
        rewriter_at(buffer.owner).insert(memref.DeallocOp.get(buffer), end)


class _Lifetimes:
    """A buffer lives until an op of its block, known by its position, or else for longer."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        self.flow, self.ops = Flow(ops), ops
        self.position = {op: position for position, op in enumerate(ops)}
        self.past_block, self.past_region = len(ops), len(ops) + 1
        self.borrowed = set[SSAValue]()

    def ends(
        self, block: Block, buffers: Sequence[SSAValue]
    ) -> Iterator[tuple[SSAValue, InsertPoint]]:
        """Where each buffer of `block` dies, once on each path; nowhere if that is not certain."""
        sources = self.flow.aliases(*buffers)
        needs = [(self._needed_until(use, block), alias) for alias in sources for use in alias.uses]
        # Latest first, so that the first need to reach a value is its last.
        needs.sort(key=lambda need: -need[0])
        last_need: dict[SSAValue, int] = {}
        for until, alias in needs:
            pending = [alias]
            while pending:
                if (value := pending.pop()) not in last_need:
                    last_need[value] = until
                    pending += sources[value]

        # Only the entry block is sure to run once, and before every exit.
        others = block.parent.blocks if block.parent and block.prev_block is None else ()
        exits = [other.last_op for other in others if other.last_op and _exits(other.last_op)]
        for buffer in buffers:
            assert isinstance(buffer.owner, Operation)
            until = last_need.get(buffer, self.position[buffer.owner])
            if until < self.past_block:
                yield buffer, InsertPoint.after(self.ops[until])
            elif until == self.past_block:
                yield from ((buffer, InsertPoint.before(last)) for last in exits)

    def _needed_until(self, use: Use, block: Block) -> int:
        user = use.operation
        while user is not None and user.parent_region() is not block.parent:
            user = user.parent_op()
        if user is None or _exits(user) or self._may_keep(use):
            return self.past_region
        stays = user.parent is block and not user.successors
        return self.position[user] if stays else self.past_block

    def _may_keep(self, use: Use) -> bool:
        """Whether the user or its callees may keep or free the buffer. An external one does not."""
        pending, seen = [use], set[SSAValue]()
        while pending:
            use = pending.pop()
            if not self._borrows(use):
                return True
            call = use.operation
            if isinstance(call, Call) and (entry := self.flow.callee(call).body.first_block):
                parameter = entry.args[use.index]
                if parameter not in seen and parameter not in self.borrowed:
                    seen.add(parameter)
                    pending += [u for alias in self.flow.aliases(parameter) for u in alias.uses]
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
