"""Choosing the buffer in which an op writes a tensor."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.references import dynamic_layout
from pcf_xdsl.transforms.pcf_bufferize.buffers import (
    Allocated,
    Buffer,
    Conflict,
    Given,
    Guess,
    Path,
    Root,
    Tenants,
    Viewed,
    may_overlap,
)
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    BufferType,
    buffer_type,
    dense_type,
    fits,
    is_strided,
    tensor_type,
)
from pcf_xdsl.transforms.pcf_bufferize.memory import Location, Memory, blocks_around
from pcf_xdsl.transforms.pcf_bufferize.plan import Copy, Plan, Reason
from pcf_xdsl.transforms.pcf_bufferize.reads import Order, Reads, Target
from pcf_xdsl.transforms.pcf_bufferize.roles import (
    LOOPS,
    RETURNS,
    Insert,
    Load,
    Role,
    Store,
    Update,
    is_undefined,
)


@dataclass(frozen=True)
class Facts:
    """What holds of a function whichever way it is planned."""

    order: Order
    roles: Mapping[Operation, Role]
    indices: Indices
    reads: Reads
    memory: Memory
    lends_results: bool
    """Whether its callers are known, so that it may return the buffer of a parameter."""


def scope_of(op: Operation) -> Operation | Block:
    block = blocks_around(op)[-1]
    parent = block.parent_op()
    return parent if parent is not None and parent.name in LOOPS else block


def stated_space(value: SSAValue) -> Attribute | None:
    maker = value.owner
    if isinstance(maker, Operation) and maker.name == "bufferization.alloc_tensor":
        return maker.get_attr_or_prop("memory_space")
    return None


class Placement:
    """One walk over a function. Each write is checked against the tensors that are alive then.

    So any buffer may be proposed for a write: a poor proposal costs a copy, never a wrong result.
    """

    def __init__(self, facts: Facts, vetoed: set[Guess]) -> None:
        self.facts, self.vetoed = facts, vetoed
        self.tenants = Tenants(facts.reads, facts.order.start)
        self.plan = Plan(self.tenants.buffers)
        self.first_placed: dict[Buffer, int] = {}
        self.slots: dict[tuple[Operation, int], Buffer] = {}
        """For an operand of a loop's terminator, the buffer in which that round got it."""
        self.behind: dict[SSAValue, Buffer] = {}
        """The buffer of each reference and shared output."""
        self.declined: dict[Operation, Reason] = {}
        """Why the source of an insertion or a store was not computed in its destination."""
        self.op = facts.order.function
        self._memories: dict[SSAValue, Root] = {}
        self._inhabited: dict[Root, None] = {}
        self._reserved: dict[SSAValue, Buffer | None] = {}
        self._destinations: dict[tuple[Operation, Buffer | None], Buffer] = {}
        self._claimed: list[tuple[Root, Path]] = []
        self._spare: defaultdict[Hashable, list[tuple[int, int, Buffer]]] = defaultdict(list)
        self._serial = count()

    def move_to(self, op: Operation) -> None:
        self.op, self._claimed = op, []

    @property
    def now(self) -> int:
        return self.facts.order.start.get(self.op, 0)

    def place(self, value: SSAValue, buffer: Buffer) -> Buffer:
        buffer = buffer.as_shape(tensor_type(value).get_shape())
        self.tenants.place(value, buffer)
        self.first_placed.setdefault(buffer, self.now)
        for each in (buffer, *buffer.root.borrows):
            if each.root.memory is not None:
                self._inhabited[each.root] = None
        return buffer

    def buffer_of(self, value: SSAValue) -> Buffer:
        """For the op at hand to read."""
        return self.fresh(value) if is_undefined(value) else self.plan.buffers[value]

    def copy(self, source: Buffer, dest: Buffer, what: str, reason: Reason) -> None:
        if 0 in source.type.get_shape():
            return
        if source.root.borrows and reason.reader is None:
            # It is cheaper to copy only in the branches that lend a buffer.
            lenders = (source, *source.root.borrows)
            self.vetoed.update(each.guess for each in lenders if each.root.borrows and each.guess)
        self.plan.copies[self.op].append(Copy(source, dest, what, reason))

    # New buffers

    def allocation(self, like: SSAValue | Buffer) -> Buffer:
        is_value = isinstance(like, SSAValue)
        type = (
            dense_type(tensor_type(like), stated_space(like)) if is_value else dense_type(like.type)
        )
        return Buffer(Root(scope_of(self.op), is_owned=True), type, Allocated(like))

    def fresh(self, like: SSAValue | Buffer) -> Buffer:
        """A buffer of this block that holds nothing that is needed, or else a new one."""
        buffer = self.allocation(like)
        sizes: tuple[Hashable, ...] = ()
        if DYNAMIC_INDEX in buffer.type.get_shape():
            if not isinstance(like, SSAValue):
                return buffer
            assert isinstance(like.owner, Operation)
            sizes = tuple(map(self.facts.indices.linear, like.owner.operands))
        spare = self._spare[self.op.parent, buffer.type, sizes]
        while spare and spare[0][0] < self.now:
            *_, old = heapq.heappop(spare)
            if old.root.is_given_away:
                continue
            if old.root.last_read < self.now:
                buffer = old
                break
            heapq.heappush(spare, (old.root.last_read, next(self._serial), old))
        heapq.heappush(spare, (self.now, next(self._serial), buffer))
        return self.claim(buffer)

    def claim(self, buffer: Buffer) -> Buffer:
        """Note that the op at hand writes `buffer`."""
        root = buffer.root
        root.is_written, root.last_read = True, max(root.last_read, self.now)
        self._claimed.append((root, buffer.path))
        return buffer

    # The program's own memory

    def memory_of(self, op: Operation) -> Buffer:
        """What a load reads or a store writes."""
        role, (base, path) = self.facts.roles[op], self.facts.memory.locations[op]
        assert isinstance(role, Load | Store)
        root = self._memories.setdefault(base, Root(memory=base))
        type, behind = role.memory.type, self.behind.get(base)
        is_of_pcf = isinstance(base.type, pcf.SRefType) or isinstance(base.owner, pcf.ParallelOp)
        root.is_freed_later = behind.root.is_freed_later if behind else is_of_pcf
        if (behind := self.behind.get(role.memory)) is not None:
            whole = Buffer(root, behind.type, Viewed(behind))
        elif isinstance(type, pcf.SRefType):
            if type.has_sync_scope and not type.syncs_on_return:
                root.read_only = "each write to its reference must be signalled"
            view = MemRefType(type.element_type, type.shape, dynamic_layout(type.get_num_dims()))
            whole = Buffer(root, view, Given(role.memory))
        else:
            whole = Buffer(root, buffer_type(role.memory), Given(role.memory))
        return replace(whole.part(role.part, self.facts.indices), path=path, guess=op)

    def inhabited_memories(self) -> list[Root]:
        self._inhabited = {root: None for root in self._inhabited if root.last_read >= self.now}
        return list(self._inhabited)

    # Writing

    def obstacle(
        self, buffer: Buffer, harmless: Collection[int] = (), twins: Collection[int] = ()
    ) -> Reason | None:
        """Why the op at hand cannot write `buffer`, if it cannot."""
        root, memory = buffer.root, self.facts.memory
        if root.read_only:
            return Reason(root.read_only)
        base = root.memory
        if base is not None and not memory.may_write(self.op, Location(base, buffer.path)):
            return Reason("it lies in memory that must keep its content here")
        if any(
            (other is root and may_overlap(path, buffer.path))
            or (
                other is not root and base and other.memory and memory.may_alias(base, other.memory)
            )
            for other, path in self._claimed
        ):
            return Reason("the op writes another result there")
        conflict = next(self._conflicts(buffer, harmless, twins), None)
        return conflict and Reason("its old content is still needed", conflict.read.op)

    def _conflicts(
        self, buffer: Buffer, harmless: Collection[int], twins: Collection[int]
    ) -> Iterator[Conflict]:
        root = buffer.root
        yield from self.tenants.conflicts(self.op, root, buffer.path, harmless, twins)
        for other in self.inhabited_memories() if root.memory else ():
            assert root.memory and other.memory
            if other is not root and self.facts.memory.may_alias(root.memory, other.memory):
                yield from self.tenants.conflicts(self.op, other, None, harmless)

    def written(
        self,
        update: Update,
        copied: set[int],
        type: BufferType | None = None,
        moves: Reason | None = None,
    ) -> Buffer:
        """The buffer in which the op at hand makes `update`, which has `type` if that is given.

        `copied` has the operands that were copied for its earlier updates, and gains this one.
        `moves` is the reason, if it is known already that the operand's own buffer will not do.
        """
        start, operand, result, keeps, twins = update
        old = self.plan.buffers.get(start)
        source = old if keeps else None
        reason = moves or Reason("the callee needs another layout")
        if source is not None and operand is not None:
            if moves is None and (type is None or fits(source.type, type)):
                if (found := self.obstacle(source, {operand, *copied}, twins)) is None:
                    return self.claim(source)
                reason = found
            twins = ()
        shape = tensor_type(start).get_shape()
        for proposal in self._proposals(update, is_copied=source is not None):
            buffer = old if old and old.is_at(proposal) else proposal.as_shape(shape)
            if type is not None and not fits(buffer.type, type):
                continue
            if (found := self.obstacle(buffer, copied, twins)) is None:
                self.claim(buffer)
                break
            if result is not None and (target := self.facts.reads.targets.get(result)):
                text = f"it could not be computed in its destination: {found.text}"
                self.declined.setdefault(target.op, found._replace(text=text))
        else:
            buffer = self.fresh(old or start)
        if source is not None and operand is not None:
            self.copy(source, buffer, f"operand {operand}", reason)
            copied.add(operand)
        return buffer

    def _proposals(self, update: Update, is_copied: bool) -> Iterator[Buffer]:
        if stated_space(update.start) is not None:
            return
        target = self.facts.reads.targets.get(update.result) if update.result else None
        if update.result and (wished := self.wish(update.result)) is not None:
            yield wished
        if is_copied:
            return
        slot = target and self.slots.get((target.op, target.operand))
        is_returned = target is not None and target.op.name in RETURNS
        inputs = (self.op.operands[twin] for twin in update.twins)
        for value in (update.start, *(v for v in inputs if v.type == update.start.type)):
            buffer = self.plan.buffers.get(value)
            is_read = any(read.op is self.op for read in self.facts.reads.of.get(value, ())[-1:])
            if buffer is None or not (is_read or self.is_at_hand(buffer)):
                continue
            root = buffer.root
            if (root.is_owned and buffer.is_whole) or (slot and slot.is_at(buffer)):
                yield buffer
            elif value is update.start:
                is_parameter = root.scope is self.facts.order.function.regions[0].first_block
                if is_parameter and not root.is_owned:
                    if is_returned and self.facts.lends_results and buffer.is_whole:
                        yield buffer
                elif not is_returned:
                    yield buffer

    def is_at_hand(self, buffer: Buffer) -> bool:
        """Whether a buffer in which nothing lives is free: not another round's or worker's."""
        root = buffer.root
        return root.memory is not None or (
            root.scope is scope_of(self.op) and not root.is_given_away
        )

    # Destinations

    def wish(self, value: SSAValue) -> Buffer | None:
        """Where `value` will have to be in the end, if that buffer can be had already."""
        if (target := self.facts.reads.targets.get(value)) is None:
            return None
        buffer = self._destination(target)
        for step in target.steps:
            buffer = buffer and buffer.view(step, self.facts.indices)
        if buffer is None or buffer.root.is_given_away or not is_strided(buffer.type):
            return None
        return buffer.as_shape(tensor_type(value).get_shape())

    def _destination(self, target: Target) -> Buffer | None:
        op, role = target.op, self.facts.roles[target.op]
        shape = tensor_type(op.operands[target.operand]).get_shape()
        if not isinstance(role, Store | Insert):
            slot = self.slots.get((op, target.operand))
            is_same = slot and slot.type.get_shape() == shape and DYNAMIC_INDEX not in shape
            return slot if is_same else None
        needed = [] if role.part is None else role.part.slice.values
        needed += [role.memory] if isinstance(role, Store) else []
        if op in self.vetoed or not self._are_available(needed):
            return None
        whole = None if isinstance(role, Store) else self.reserved(op.operands[1], op.results[0])
        if (op, whole) not in self._destinations:
            if isinstance(role, Store):
                self._destinations[op, whole] = self.memory_of(op).as_shape(shape)
            elif whole is not None:
                part = whole.part(role.part, self.facts.indices)
                self._destinations[op, whole] = part.as_shape(shape)
        return self._destinations.get((op, whole))

    def _are_available(self, values: Collection[SSAValue]) -> bool:
        return all(self.facts.order.is_available(value, self.op) for value in values)

    def reserved(self, dest: SSAValue, result: SSAValue) -> Buffer | None:
        """The buffer that the insertion which makes `result` out of `dest` is likely to write."""
        chain = [result]
        while dest not in self.plan.buffers and dest not in self._reserved:
            maker = dest.owner
            if not isinstance(maker, Operation):
                return None
            if not isinstance(self.facts.roles.get(maker), Insert):
                break
            chain.append(dest)
            dest = maker.operands[1]
        if result in self._reserved and is_undefined(dest):
            return self._reserved[result]
        buffer = self.plan.buffers.get(dest) or self._reserved.get(dest)
        if buffer is None and is_undefined(dest):
            assert isinstance(dest.owner, Operation)
            if (buffer := self._reserved.get(chain[-1])) is None:
                buffer = None if stated_space(dest) else self.wish(chain[-1])
                if buffer is None or self.obstacle(buffer):
                    is_sized = self._are_available(dest.owner.operands)
                    buffer = self.allocation(dest) if is_sized else None
        if buffer is not None:
            self._reserved.update(dict.fromkeys(chain, buffer))
        return buffer

    # Handing a buffer on

    def why_not_movable(
        self, operand: int, harmless: Collection[int] = (), successor: Block | None = None
    ) -> Reason | None:
        """Why the op at hand cannot give an operand's buffer away, for others to write or free."""
        buffer = self.plan.buffers[self.op.operands[operand]]
        root = buffer.root
        if not root.is_owned:
            return Reason(root.read_only or "its buffer belongs to other code")
        if not buffer.is_whole or not fits(buffer.type, dense_type(buffer.type)):
            return Reason("it is only a part of its buffer, or in another memory space")
        if any(other is root for other, _ in self._claimed):
            return Reason("the op passes that buffer twice")
        for read, _ in self.tenants.conflicts(self.op, root, None, {operand, *harmless}):
            if successor is None or read.successor in (None, successor):
                return Reason("its content is still needed", read.op)
        return None

    def moved(self, operand: int, copied: set[int], successor: Block | None = None) -> Buffer:
        """A whole allocation with the content of an operand, which nothing else will use."""
        value = self.op.operands[operand]
        if is_undefined(value):
            buffer = self.fresh(value)
            if stated_space(value) is not None:
                buffer = self.fresh(buffer)
        elif (reason := self.why_not_movable(operand, copied, successor)) is None:
            buffer = self.claim(self.plan.buffers[value])
        else:
            source = self.plan.buffers[value]
            self.copy(source, buffer := self.fresh(source), f"operand {operand}", reason)
            copied.add(operand)
        buffer.root.is_given_away = True
        return buffer
