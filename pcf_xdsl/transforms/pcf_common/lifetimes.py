"""Freeing the buffers that the lowering allocated, after their last use."""

from collections.abc import Iterable, Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, TensorType, UnrankedMemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.pcf_common.flow import Call, Flow, Return, Slot

# Ops of these dialects are done with a buffer when they end, or give a view of it as a result.
_BORROWING_DIALECTS = ("affine.", "iree_codegen.", "linalg.", "memref.", "tensor.", "vector.")
_KEEPING_OPS = ("memref.dealloc", "memref.extract_aligned_pointer_as_index", "memref.realloc")
_VIEWS = (MemRefType, UnrankedMemRefType, TensorType)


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
        self.kept: dict[Slot, bool] = {}

    def ends(self, alloc: memref.AllocOp) -> list[InsertPoint]:
        """Where the buffer dies, once on each path; nowhere if that is not certain."""
        block, region = alloc.parent, alloc.parent_region()
        users = self._users(alloc.memref)
        if users is None or block is None or region is None:
            return []
        outer_users: list[Operation] = [alloc]
        for user in users:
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

    def _users(self, buffer: SSAValue) -> list[Operation] | None:
        """The ops that use the buffer or a view of it, or None if one may keep or free it."""
        users: list[Operation] = []
        pending, seen = [buffer], {buffer}
        while pending:
            for use in pending.pop().uses:
                users.append(use.operation)
                views = self._views(use.operation, use.index)
                if views is None:
                    return None
                pending += [view for view in views if view not in seen]
                seen.update(views)
        return users

    def _views(self, user: Operation, position: int) -> list[SSAValue] | None:
        results = [result for result in user.results if isinstance(result.type, _VIEWS)]
        if targets := self.flow.targets(user).get(position):
            values = [target for target in targets if isinstance(target, SSAValue)]
            if isinstance(user, Call):
                return None if self._keeps(targets[0]) else [*results]
            return [] if isinstance(user, Return) else values
        name = op_name(user)
        is_stored = position == 0 and name in ("memref.store", "affine.store")
        if is_stored or name in _KEEPING_OPS or not name.startswith(_BORROWING_DIALECTS):
            return None
        return None if user.has_trait(IsTerminator) else [*results]

    def _keeps(self, parameter: SSAValue | Slot) -> bool:
        """Whether a callee may keep or free this argument. An external one only borrows it."""
        assert isinstance(parameter, Slot)
        if parameter not in self.kept:
            function = parameter.function
            entry = function.body.first_block
            # A call back into this function is answered with the safe guess.
            self.kept[parameter] = True
            self.kept[parameter] = (
                entry is not None and self._users(entry.args[parameter.position]) is None
            )
        return self.kept[parameter]


def _exits(op: Operation) -> bool:
    return op.next_op is None and not op.successors and op.has_trait(IsTerminator)
