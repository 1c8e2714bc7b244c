"""Refusing values that would cross the scan directive in a thread's own memory.

The two halves of the body run in separate loops, so other iterations overwrite that memory
between them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.dialects import llvm, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Access, Analysis, Effect, Storage, behavior_of, is_buffer, storage_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.teams import team_root
from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.mixed import constant_of
from pcf_xdsl.transforms.lower_omp_scan.loop import ScanLoop
from pcf_xdsl.transforms.lower_omp_scan.places import LOADS, STORES, address_of, walk_all
from pcf_xdsl.transforms.lower_omp_scan.split import Split, refusal


def check_own_memory(loop: ScanLoop, analysis: Analysis) -> None:
    memories, split = _OwnMemory(loop, analysis), loop.split
    written = memories.accesses(split.first, Effect.WRITE)
    rewritten = memories.accesses(split.second, Effect.WRITE)
    for memory, reads in memories.accesses(split.second, Effect.READ).items():
        writers = [access.op for access in written.get(memory, ())]
        for read in (access.op for access in reads) if writers else ():
            later = rewritten.get(memory, ())
            if any(_renews(write, read, memory, split, analysis) for write in later):
                continue
            for writer in reversed(writers):
                if writer in split.repeated and _is_same_place(writer, read, split):
                    break
                if writer not in split.repeated and not _are_apart(writer, read):
                    raise refusal(
                        read,
                        f"is in memory that '{op_name(writer)}' may write first",
                        writer,
                        "give each side of the directive a buffer of its own",
                    )


class _OwnMemory:
    def __init__(self, loop: ScanLoop, analysis: Analysis) -> None:
        self._loop, self._analysis = loop, analysis
        self._team = team_root(loop.op, ThreadsAttr())
        self._privates = {variable.private for variable in loop.privates}

    def accesses(self, ops: Sequence[Operation], kind: Effect) -> dict[SSAValue, list[Access]]:
        """The accesses of this kind, in order, for each memory that they may reach."""
        found: defaultdict[SSAValue, list[Access]] = defaultdict(list)
        for op in walk_all(ops):
            for position, buffer in enumerate(op.operands):
                effect = self._analysis.aliases.effect_of_use(op, position)
                # A callee that keeps the address may use it at once.
                counted = kind | Effect.KEEP if behavior_of(op).calls else kind
                if effect & counted and is_buffer(buffer.type):
                    for memory in self._memories(buffer):
                        found[memory].append(Access(op, buffer, kind))
        return found

    def _memories(self, buffer: SSAValue) -> Iterator[SSAValue]:
        aliases = self._analysis.aliases
        pending, seen = [buffer], set[SSAValue]()
        while pending:
            for origin in set(aliases.origins(pending.pop())) - seen:
                seen.add(origin)
                if self._is_own(origin):
                    yield origin
                elif isinstance(load := origin.owner, Operation) and load.name in LOADS:
                    pending += self._stored_in(address_of(load)[0])

    def _stored_in(self, holder: SSAValue) -> Iterator[SSAValue]:
        """The buffers whose addresses the function stores in `holder`."""
        aliases = self._analysis.aliases
        for view in aliases.views(*aliases.origins(holder)):
            stores = (u.operation for u in view.uses if u.operation.name in STORES and u.index == 1)
            yield from (op.operands[0] for op in stores if is_buffer(op.operands[0].type))

    def _is_own(self, origin: SSAValue) -> bool:
        if isinstance(origin, BlockArgument):
            is_team_private = self._team is not None and origin.block.parent_op() is self._team
            return origin in self._privates or is_team_private
        if self._team is None:
            # One thread runs each iteration whole, but an exclusive scan swaps the halves.
            return not self._loop.inclusive and storage_of(origin) in (Storage.HEAP, Storage.STACK)
        maker = origin.owner
        assert isinstance(maker, Operation)
        if not self._team.is_ancestor(maker) or _is_shared_by_threads(origin):
            return False
        roots = self._analysis.aliases.roots(origin) if behavior_of(maker).calls else [origin]
        return any(
            isinstance(root, SSAValue) and storage_of(root) in (Storage.HEAP, Storage.STACK)
            for root in roots
        )


def _is_shared_by_threads(allocation: SSAValue) -> bool:
    holder = allocation.type if isinstance(allocation.type, pcf.SRefType) else allocation.owner
    return isinstance(holder, pcf.SRefType | pcf.ParallelOp) and holder.scope.launches


def _is_same_place(store: Operation, load: Operation, split: Split) -> bool:
    if store.name not in STORES or load.name not in LOADS:
        return False
    if store.operands[0].type != load.results[0].type:
        return False
    place = split.places.accessed_by(store)
    is_fixed = bool(place) and place == split.places.accessed_by(load)
    return is_fixed or address_of(store) == address_of(load)


def _are_apart(store: Operation, load: Operation) -> bool:
    """Whether the two go to elements or members of one buffer that differ by their constants."""
    if store.name not in STORES or load.name not in LOADS:
        return False
    (first, *ours), (second, *theirs) = address_of(store), address_of(load)
    if isinstance(a := first.owner, llvm.GEPOp) and isinstance(b := second.owner, llvm.GEPOp):
        paths = a.rawConstantIndices.get_values(), b.rawConstantIndices.get_values()
        is_alike = tuple(a.operands) == tuple(b.operands) == (a.ptr,) and a.elem_type == b.elem_type
        return is_alike and any(x != y for x, y in zip(*paths, strict=False))
    pairs = zip(map(constant_of, ours), map(constant_of, theirs), strict=False)
    return first is second and any(None not in (x, y) and x != y for x, y in pairs)


def _renews(
    write: Access, read: Operation, memory: SSAValue, split: Split, analysis: Analysis
) -> bool:
    """Whether `write` is sure to replace all that `read` gets from `memory`, before it."""
    op = write.op
    if _is_same_place(op, read, split):
        sure = op
    elif write.buffer is not memory or (sure := _overwriter(op, memory)) is None:
        return False
    position = analysis.lifetimes.position
    is_earlier = position(sure) < position(read) and not sure.is_ancestor(read)
    return is_earlier and split.places.precedes(sure, read)


def _overwriter(op: Operation, memory: SSAValue) -> Operation | None:
    """`op`, or the loops around it, if they write every element of `memory`."""
    if op.name in ("linalg.copy", "linalg.fill", "memref.copy"):
        return op
    if isinstance(op, llvm.StoreOp):
        slot = memory.owner
        if not isinstance(slot, llvm.AllocaOp):
            return None
        return op if slot.elem_type == op.value.type and constant_of(slot.size) == 1 else None
    if not isinstance(op, memref.StoreOp) or not isa(memory.type, MemRefType):
        return None
    extents = {
        index: size
        for index, size in zip(op.indices, memory.type.get_shape(), strict=True)
        if size != 1
    }
    if len(extents) != sum(size != 1 for size in memory.type.get_shape()):
        return None
    while extents:
        if not isinstance(loop := op.parent_op(), scf.ForOp):
            return None
        wanted = 0, extents.pop(loop.body.block.args[0], -1), 1
        if tuple(map(constant_of, (loop.lb, loop.ub, loop.step))) != wanted:
            return None
        op = loop
    return op
