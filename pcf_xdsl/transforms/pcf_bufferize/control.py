"""Planning the tensors that loops, branches and parallel ops carry."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, Region, SSAValue

from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.transforms.convert_sref_to_memref.casts import common_type
from pcf_xdsl.transforms.pcf_bufferize.buffers import Buffer, Given, Root, Shared, Viewed
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    buffer_type,
    dense_type,
    is_tensor,
    tensor_type,
)
from pcf_xdsl.transforms.pcf_bufferize.placement import Placement, scope_of
from pcf_xdsl.transforms.pcf_bufferize.plan import Reason
from pcf_xdsl.transforms.pcf_bufferize.roles import (
    Insert,
    Load,
    Store,
    Update,
    View,
    is_undefined,
    tensor_operands,
)
from pcf_xdsl.transforms.pcf_bufferize.teams import (
    can_allocate_result,
    is_shared_by_workers,
    no_place_for_result,
)
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient

_MAX_LENT = 16
"""A result that could be more buffers than this gets its own, which keeps the planning linear."""


def owned(value: SSAValue, scope: Operation | Block | None) -> Buffer:
    """The buffer of a block argument or a result that is always given a whole allocation."""
    return Buffer(Root(scope, is_owned=True), dense_type(tensor_type(value)), Given(value))


def _last_tensors(op: Operation, receivers: Sequence[SSAValue]) -> list[tuple[int, SSAValue]]:
    """The position of each tensor among the last operands of `op`, with the value it becomes."""
    pairs = enumerate(receivers, len(op.operands) - len(receivers))
    return [(position, value) for position, value in pairs if is_tensor(value.type)]


class _Arm(NamedTuple):
    """What one exit of a branching op gives for one result."""

    exit: Operation
    operand: int
    buffer: Buffer
    obstacle: Reason | None


class ControlFlow:
    """`visit` plans the ops of a region, except for the exits that are planned here."""

    def __init__(self, placement: Placement, visit: Callable[[Region], None]) -> None:
        self._at, self._visit = placement, visit
        self._plan = placement.plan
        self._arms: dict[SSAValue, list[_Arm]] = {}
        self._unfinished: list[SSAValue] = []

    # Loops

    def loop(self, op: Operation) -> None:
        """A tensor stays in one buffer if each round leaves it there, which is the guess.

        If not, the loop carries allocations, and owns them.
        """
        at, first, last = self._at, op.regions[0].block, op.regions[-1].block
        arguments = first.args if op.name == "scf.while" else first.args[1:]
        copied, outer = set[int](), dict[Root, Buffer]()
        slots: dict[SSAValue, Buffer] = {}
        for index, (position, argument) in enumerate(_last_tensors(op, arguments)):
            if argument in at.vetoed:
                self._plan.operands[op][position] = at.moved(position, copied)
                slots[argument] = owned(argument, op)
                continue
            results = [result for result in op.results if is_tensor(result.type)][index : index + 1]
            result = results[0] if results and results[0].type == argument.type else None
            buffer = at.written(Update(op.operands[position], position, result), copied)
            self._plan.operands[op][position] = None
            slots[argument] = Buffer(Root(op), buffer.type, Viewed(buffer))
            outer[slots[argument].root] = buffer
        for argument, slot in slots.items():
            at.place(argument, slot)
            for block in (first, last):
                assert block.last_op is not None
                position = len(block.last_op.operands) - len(arguments) + arguments.index(argument)
                if block is last or len(op.results) == len(arguments):
                    at.slots[block.last_op, position] = slot

        self._visit(op.regions[0])
        finals = self._condition(op, outer) if op.name == "scf.while" else None
        if finals is not None:
            self._visit(op.regions[1])
        self._next_round(last, arguments, slots)
        if finals is None:
            finals = [outer.get(slot.root) for slot in slots.values()]
        at.move_to(op)
        results = [result for result in op.results if is_tensor(result.type)]
        for result, final in zip(results, finals, strict=True):
            at.place(result, final or owned(result, scope_of(op)))

    def _condition(self, op: Operation, outer: dict[Root, Buffer]) -> list[Buffer | None]:
        """Plan the `scf.condition`, and return the buffer from outside that each result is."""
        at, condition = self._at, op.regions[0].block.last_op
        assert condition is not None
        at.move_to(condition)
        copied, buffers = set[int](), dict[SSAValue, Buffer]()
        for position, argument in _last_tensors(condition, op.regions[1].block.args):
            buffer = self._plan.buffers.get(condition.operands[position])
            if buffer is not None and buffer.root in outer and not buffer.path:
                self._plan.operands[condition][position] = None
                whole = outer[buffer.root]
                buffers[argument] = Buffer(buffer.root, whole.type, Viewed(whole))
            else:
                self._plan.operands[condition][position] = at.moved(position, copied)
                buffers[argument] = owned(argument, op)
        last = op.regions[1].block.last_op
        assert last is not None
        for argument, buffer in buffers.items():
            at.place(argument, buffer)
        # A slot that moves has another buffer by now.
        for key in [(last, position) for position in range(len(op.operands))]:
            if key in at.slots and at.slots[key].root.is_owned:
                del at.slots[key]
        return [outer.get(buffer.root) for buffer in buffers.values()]

    def _next_round(
        self, block: Block, arguments: Sequence[SSAValue], slots: dict[SSAValue, Buffer]
    ) -> None:
        at, last, copied = self._at, block.last_op, set[int]()
        assert last is not None
        at.move_to(last)
        for position, argument in _last_tensors(last, arguments):
            slot, value = slots[argument], last.operands[position]
            if slot.root.is_owned:
                self._plan.operands[last][position] = at.moved(position, copied)
                continue
            self._plan.operands[last][position] = None
            if is_undefined(value):
                stays = DYNAMIC_INDEX not in tensor_type(value).get_shape()
            else:
                stays = self._plan.buffers[value].is_at(slot)
            if not stays:
                at.vetoed.add(argument)

    # Branches

    def branch(self, op: Operation) -> None:
        """Each block argument owns its buffer."""
        at, lists = self._at, successor_operands(op) or ()
        first = len(op.operands) - sum(map(len, lists))
        everything = range(first, len(op.operands))
        for values, block in zip(lists, op.successors, strict=True):
            own = range(first, first := first + len(values))
            copied = set(everything).difference(own)
            at.move_to(op)
            for position in own:
                if is_tensor(op.operands[position].type):
                    self._plan.operands[op][position] = at.moved(position, copied, block)

    def leave_choice(self, exit: Operation) -> None:
        at, parent = self._at, exit.parent_op()
        assert parent is not None
        for position, result in _last_tensors(exit, parent.results):
            value = exit.operands[position]
            obstacle = None if is_undefined(value) else at.why_not_movable(position)
            arm = _Arm(exit, position, at.buffer_of(value), obstacle)
            self._arms.setdefault(result, []).append(arm)

    def choice(self, op: Operation) -> None:
        """A result is the buffer that all exits give, or owns theirs, or else borrows them."""
        at = self._at
        for region in op.regions:
            self._visit(region)
        buffers: dict[SSAValue, Buffer] = {}
        for result in (result for result in op.results if is_tensor(result.type)):
            arms = self._arms.pop(result, [])
            given = [arm.buffer for arm in arms]
            lent = {each: None for buffer in given for each in (buffer, *buffer.root.borrows)}
            roots = [each.root for each in lent]
            is_mixed = any(r.is_freed_later for r in roots) and any(r.is_owned for r in roots)
            can_lend = len(lent) <= _MAX_LENT and not is_mixed
            start, must_own = at.facts.order.start[op], result in at.vetoed or not can_lend
            if len(set(given)) == 1 and at.first_placed.get(given[0], start) < start:
                buffers[result], passed = given[0], [None] * len(arms)
            elif must_own or not any(arm.obstacle for arm in arms):
                buffers[result], passed = owned(result, scope_of(op)), map(self._own, arms)
            else:
                root = Root(
                    read_only="a branch may have given it a buffer that is in use", borrows=lent
                )
                type = reduce(common_type, (buffer.type for buffer in given))
                buffers[result], passed = Buffer(root, type, Given(result), guess=result), given
            for arm, buffer in zip(arms, passed, strict=True):
                self._plan.operands[arm.exit][arm.operand] = buffer
        at.move_to(op)
        for result, buffer in buffers.items():
            at.place(result, buffer)

    def _own(self, arm: _Arm) -> Buffer:
        at, buffer = self._at, arm.buffer
        if arm.obstacle is not None:
            at.move_to(arm.exit)
            buffer = at.allocation(arm.buffer)
            at.copy(arm.buffer, buffer, f"operand {arm.operand}", arm.obstacle)
        buffer.root.is_given_away = True
        return buffer

    # Parallel ops

    def parallel(self, op: Operation) -> None:
        """The op writes each init as a whole. Its body sees that buffer as memory."""
        at, copied = self._at, set[int]()
        if isinstance(op, pcf.ParallelOp):
            references = op.refs
            for reference, out in zip(references, op.outs, strict=True):
                if isinstance(out, SSAValue) and not is_tensor(out.type):
                    at.behind[reference] = Buffer(
                        Root(is_freed_later=True), buffer_type(out), Given(out)
                    )
        else:
            references = op.regions[0].block.args[-len(op.results) :] if op.results else ()
        outs = [
            pair for pair in zip(op.results, references, strict=True) if is_tensor(pair[0].type)
        ]
        for position, (result, reference) in zip(tensor_operands(op), outs, strict=True):
            update = Update(op.operands[position], position, result)
            if isinstance(op, pcf.ParallelOp) and is_shared_by_workers(op):
                buffer = self._in_common_memory(op, update, copied) or self._shared(op, update)
            else:
                buffer = at.written(update, copied)
            at.behind[reference] = self._plan.operands[op][position] = buffer
        for region in op.regions:
            self._visit(region)
        at.move_to(op)
        for result, reference in outs:
            at.place(result, at.behind[reference])

    def _in_common_memory(
        self, op: pcf.ParallelOp, update: Update, copied: set[int]
    ) -> Buffer | None:
        """Memory from outside, if nothing but the op needs to touch it for this result."""
        at, (start, operand, result, _, _) = self._at, update
        assert result is not None and operand is not None
        if not is_ambient(op.scope) or result in at.vetoed:
            return None
        buffer = at.wish(result) if is_undefined(start) else self._plan.buffers[start]
        if buffer is None or at.obstacle(buffer, {operand, *copied}):
            return None
        origin, roles = start.owner, at.facts.roles
        while isinstance(origin, Operation) and isinstance(roles.get(origin), View):
            origin = origin.operands[0].owner
        role = roles.get(origin) if isinstance(origin, Operation) else None
        is_parameter = origin is at.facts.order.function.regions[0].first_block
        is_loaded = isinstance(role, Load) or is_undefined(start)
        if not (is_parameter or (is_loaded and buffer.root.memory is not None)):
            return None
        has_other_readers = any(read.op is not op for read in at.facts.reads.of.get(start, ()))
        if has_other_readers and not is_undefined(start) and can_allocate_result(op):
            return None
        self._unfinished.append(result)
        return at.claim(buffer)

    def _shared(self, op: pcf.ParallelOp, update: Update) -> Buffer:
        if not can_allocate_result(op):
            self._plan.refusal = self._plan.refusal or no_place_for_result(op)
        like = self._plan.buffers.get(update.start) or update.start
        type = dense_type(tensor_type(update.start), op.scope.memory_space)
        root = Root(read_only="it is shared with other workers", is_freed_later=True)
        return Buffer(root, type, Shared(op, like))

    def check_unfinished(self) -> None:
        """A result in common memory is only there when all workers are done: no one may copy it."""
        facts = self._at.facts
        for result in self._unfinished:
            pending = [result]
            for value in pending:
                for read in facts.reads.of.get(value, ()):
                    role = facts.roles[read.op]
                    if self._plan.copies.get(read.op) or not isinstance(
                        role, Store | Insert | View
                    ):
                        self._at.vetoed.add(result)
                    else:
                        pending += read.op.results
