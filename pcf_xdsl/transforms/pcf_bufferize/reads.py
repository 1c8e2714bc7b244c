"""When the content of each tensor is needed, and where it is going.

Both follow from the program alone, whichever buffers the tensors get.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, Region, SSAValue

from pcf_xdsl.analysis import Runs, behavior_of, is_pure
from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.analysis.lifetimes import defining_block, live_on_entry, users_up_to
from pcf_xdsl.analysis.slices import Box, Indices
from pcf_xdsl.support.dominance import reverse_post_order
from pcf_xdsl.transforms.pcf_bufferize.layouts import Cast, Reshape, Subview, is_tensor, tensor_type
from pcf_xdsl.transforms.pcf_bufferize.roles import (
    LOOPS,
    PARALLEL,
    RETURNS,
    Compute,
    Control,
    Insert,
    Load,
    Role,
    Store,
    View,
    tensor_operands,
)
from pcf_xdsl.transforms.pcf_bufferize.teams import is_shared_by_workers


def is_definition(op: Operation) -> bool:
    """Whether the regions of `op` are code of their own, as those of a function are."""
    return bool(op.regions) and (behavior_of(op).runs is Runs.NEVER or is_function(op))


class Order:
    """Numbers the ops of one function, each after those that dominate it."""

    def __init__(self, function: Operation) -> None:
        self.function = function
        self.ops: list[Operation] = []
        self.blocks: dict[Region, list[Block]] = {}
        self.start: dict[Operation | Block, int] = {}
        self.end: dict[Operation | Block, int] = {}
        self._count = 0
        self._regions(function)

    def _tick(self) -> int:
        self._count += 1
        return self._count

    def _regions(self, parent: Operation) -> None:
        for region in parent.regions:
            is_plain = region.first_block is region.last_block
            self.blocks[region] = list(region.blocks) if is_plain else reverse_post_order(region)
            for block in self.blocks[region]:
                self.start[block] = self._tick()
                for op in block.ops:
                    if not is_definition(op):
                        self.ops.append(op)
                        self.start[op] = self._tick()
                        self._regions(op)
                        self.end[op] = self._tick()
                self.end[block] = self._tick()

    def is_available(self, value: SSAValue, before: Operation, depth: int = 8) -> bool:
        """Whether `value`, which a later op of its block uses, can be had just before `before`."""
        maker = value.owner
        if self.start.get(maker, 0) < self.start[before]:
            return True
        return (
            isinstance(maker, Operation)
            and depth > 0
            and not maker.regions
            and not any(is_tensor(each.type) for each in (*maker.operands, *maker.results))
            and is_pure(maker)
            and all(self.is_available(operand, before, depth - 1) for operand in maker.operands)
        )


class Read(NamedTuple):
    time: int
    op: Operation
    operand: int | None = None
    """None if `op` comes later than `time` says: in the next round, or in another block."""
    only: Box | None = None
    spares: Box | bool = False
    """The part that the op replaces, and does not read; True for all of it."""
    successor: Block | None = None
    """The block through which the way to `op` goes."""


class Target(NamedTuple):
    """The op that finally takes a tensor, after those that would update it in place."""

    op: Operation
    operand: int
    steps: tuple[Reshape, ...] = ()
    """From the shape that the op takes back to that of the tensor."""


_TIME = attrgetter("time")


class Reads:
    def __init__(self, order: Order, roles: Mapping[Operation, Role], indices: Indices) -> None:
        self._order, self._roles, self._indices = order, roles, indices
        self.late: Operation | None = None
        """An op whose regions read a tensor from outside, and may run after the op has ended."""
        self.of: defaultdict[SSAValue, list[Read]] = defaultdict(list)
        self.targets: dict[SSAValue, Target] = {}
        for op in reversed(order.ops):
            if (role := roles.get(op)) is not None:
                self._note_targets(op, role)
                self._note_reads(op, role)
        for value, reads in self.of.items():
            self._extend(value, reads)
            reads.sort(key=_TIME)

    def last(self, value: SSAValue) -> int:
        reads = self.of.get(value)
        return reads[-1].time if reads else 0

    def from_op(self, value: SSAValue, op: Operation) -> Iterator[Read]:
        """The reads of `value` by `op`, and those that may follow it."""
        reads, order = self.of[value], self._order
        number = bisect_left(reads, order.start[op], key=_TIME)
        block, parent = op.parent, op.parent_op()
        while number < len(reads):
            read = reads[number]
            assert block is not None and parent is not None
            if read.time <= order.end[block]:
                yield read
                number += 1
            elif parent is order.function:
                return
            else:
                # Of the other blocks of an op, only those of a loop run after this one.
                if parent.name not in LOOPS and _are_alternatives(parent):
                    number = bisect_left(reads, order.end[parent], number, key=_TIME)
                block, parent = parent.parent, parent.parent_op()

    def _note_reads(self, op: Operation, role: Role) -> None:
        time, positions = self._order.start[op], tensor_operands(op)
        only, spares = None, False
        match role:
            case View(step=step):
                positions = positions if self.of.get(op.results[0]) else []
                only = self._indices.box(step.slice) if isinstance(step, Subview) else None
            case Load():
                positions = []
            case Store():
                positions = [0]
            case Insert(part=part):
                spares = True if part is None else self._indices.box(part.slice)
            case Compute(updates=updates, unread=unread):
                skipped = {*unread, *(update.operand for update in updates if not update.keeps)}
                positions = [position for position in positions if position not in skipped]
            case _:
                pass
        for position in positions:
            read = Read(time, op, position, only, spares if position == 1 else False)
            self.of[op.operands[position]].append(read)

    def _extend(self, value: SSAValue, reads: list[Read]) -> None:
        """Add what loops and branches make of the reads of `value`."""
        home, order = defining_block(value), self._order
        remote = [read.op for read in reads if read.op.parent is not home]
        repeated: dict[Operation, Operation] = {}
        for user in remote:
            _, *around = users_up_to(user, home)
            for outer in around:
                if (runs := behavior_of(outer).runs) is not Runs.ONCE:
                    repeated[outer] = user
                if runs is Runs.LATER and outer not in self._roles:
                    self.late = outer
        reads += (Read(order.end[loop], user) for loop, user in repeated.items())
        for block in live_on_entry(value, remote):
            for earlier in block.predecessors():
                reads.append(Read(order.end[earlier], remote[0], successor=block))

    def _note_targets(self, op: Operation, role: Role) -> None:
        def aim(value: SSAValue, target: Target | None) -> None:
            if target is not None and defining_block(value) is op.parent:
                self.targets.setdefault(value, target)

        match role:
            case Store():
                aim(op.operands[0], Target(op, 0))
            case Insert():
                aim(op.operands[0], Target(op, 0))
                aim(op.operands[1], self.targets.get(op.results[0]))
            case View(step=Cast()):
                aim(op.operands[0], self.targets.get(op.results[0]))
            case View(step=Reshape() as step) if target := self.targets.get(op.results[0]):
                shape = tensor_type(op.operands[0]).get_shape()
                if DYNAMIC_INDEX not in (*shape, *step.shape):
                    aim(op.operands[0], target._replace(steps=(*target.steps, step.undone(shape))))
            case Compute(updates=updates):
                for start, _, result, keeps, twins in updates:
                    target = None if result is None else self.targets.get(result)
                    inputs = (op.operands[twin] for twin in twins)
                    dying = (v for v in inputs if v.type == start.type and not self.of.get(v))
                    computed = (v for v in dying if _is_computed(v))
                    if (earlier := start if keeps else next(computed, None)) is not None:
                        aim(earlier, target)
            case Control() if op.name in LOOPS | PARALLEL and not is_shared_by_workers(op):
                starts = [op.operands[position] for position in tensor_operands(op)]
                results = [result for result in op.results if is_tensor(result.type)]
                for start, result in zip(starts, results, strict=False):
                    if start.type == result.type:
                        aim(start, self.targets.get(result))
            case Control() if op.name in RETURNS or _ends_round(op):
                for position in tensor_operands(op):
                    aim(op.operands[position], Target(op, position))
            case _:
                pass


_LENDERS = frozenset({"arith.constant", "pcf.read_slice", "tensor.empty", "tensor.extract_slice"})


def _is_computed(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and value.owner.name not in _LENDERS


def _ends_round(op: Operation) -> bool:
    parent = op.parent_op()
    return op.next_op is None and parent is not None and parent.name in LOOPS


def _are_alternatives(op: Operation) -> bool:
    """Whether no region of `op` runs after another. Branches within one have reads of their own."""
    return len(op.regions) == 1 or op.name in ("affine.if", "scf.if", "scf.index_switch")
