"""Deciding which buffer each tensor of a function gets, and which copies that takes.

The planner goes through the ops once, in order. Three choices depend on ops further on: to leave a
loaded or stored tensor in its memory, to keep a loop's tensor in one buffer, and to let a branch
lend a buffer. It guesses that they work, and starts again without those that did not.
"""

from collections.abc import Collection, Sequence
from itertools import count

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.behavior import entry_arguments
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.pcf_bufferize.buffers import Buffer, Given, Guess, Root
from pcf_xdsl.transforms.pcf_bufferize.control import ControlFlow, owned
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    Subview,
    buffer_type,
    dense_type,
    fits,
    is_strided,
    is_tensor,
    tensor_type,
)
from pcf_xdsl.transforms.pcf_bufferize.placement import Facts, Placement, scope_of
from pcf_xdsl.transforms.pcf_bufferize.plan import Plan, Reason
from pcf_xdsl.transforms.pcf_bufferize.roles import (
    CHOICES,
    LOOPS,
    PARALLEL,
    RETURNS,
    Compute,
    Constant,
    Export,
    Insert,
    Load,
    Store,
    Undefined,
    Update,
    View,
    tensor_operands,
)

_MAX_ATTEMPTS = 16
"""Where each wrong guess only uncovers the next, all are given up after this many walks."""

_CONSTANT = "it is a constant"
_ARGUMENT = "it is an argument that is not marked bufferization.writable"
_NEVER_WRITTEN = (_ARGUMENT, _CONSTANT)


def plan_function(facts: Facts, parameters: Sequence[Attribute], writable: Collection[int]) -> Plan:
    """`parameters` are the types that the function will take. It may write those in `writable`."""
    vetoed = set[Guess]()
    attempts = count(1)
    while True:
        if next(attempts) == _MAX_ATTEMPTS:
            carriers = (op for op in facts.roles if op.name in LOOPS | CHOICES)
            vetoed.update(facts.memory.locations, *map(values_of, carriers))
        known = len(vetoed)
        plan = _Planner(facts, vetoed).run(parameters, writable)
        if len(vetoed) == known:
            break
    if plan.refusal is not None:
        raise plan.refusal
    return plan


class _Planner:
    def __init__(self, facts: Facts, vetoed: set[Guess]) -> None:
        self._facts, self._at = facts, Placement(facts, vetoed)
        self._plan = self._at.plan
        self._control = ControlFlow(self._at, self._region)
        self._parameters: dict[Root, int] = {}

    def run(self, parameters: Sequence[Attribute], writable: Collection[int]) -> Plan:
        function = self._facts.order.function
        for number, (value, type) in enumerate(
            zip(entry_arguments(function), parameters, strict=False)
        ):
            if is_tensor(value.type):
                assert isa(type, MemRefType)
                root = Root(
                    function.regions[0].first_block, None if number in writable else _ARGUMENT
                )
                self._parameters[root] = number
                self._at.place(value, Buffer(root, type, Given(value)))
        for region in function.regions:
            self._region(region)
        self._control.check_unfinished()
        return self._plan

    def _region(self, region: Region) -> None:
        at, facts = self._at, self._facts
        for number, block in enumerate(facts.order.blocks[region]):
            for argument in block.args if number else ():
                if is_tensor(argument.type):
                    at.place(argument, owned(argument, block))
            for op in block.ops:
                role = facts.roles.get(op)
                if role is not None or op in facts.memory.changes:
                    at.move_to(op)
                    if not isinstance(role, Store):
                        self._memory_changes(op)
                if role is not None:
                    self._op(op, role)
                elif op in facts.order.start:
                    for inner in op.regions:
                        self._region(inner)

    def _op(self, op: Operation, role: object) -> None:
        at, control = self._at, self._control
        match role:
            case Undefined():
                pass
            case Constant():
                at.place(op.results[0], _read_only(op.results[0], _CONSTANT))
            case View():
                self._view(op, role)
            case Load():
                self._load(op)
            case Store():
                self._store(op)
            case Insert():
                self._insert(op, role.part)
            case Export():
                self._export(op)
            case Compute():
                self._compute(op, role)
            case _ if op.name in LOOPS:
                control.loop(op)
            case _ if op.name in CHOICES:
                control.choice(op)
            case _ if op.name in PARALLEL:
                control.parallel(op)
            case _ if op.name in RETURNS:
                self._return(op)
            case _ if op.successors:
                control.branch(op)
            case _:
                if (parent := op.parent_op()) is not None and parent.name in CHOICES:
                    control.leave_choice(op)

    def _memory_changes(self, op: Operation) -> None:
        """Take back each guess that left a tensor in memory which `op` may change."""
        at, memory = self._at, self._facts.memory
        for access in memory.changes.get(op, ()):
            for root in at.inhabited_memories():
                assert root.memory is not None
                if not memory.reaches(access, root.memory):
                    continue
                there = access.location
                path = there.path if there is not None and there.base is root.memory else None
                for _, buffer in at.tenants.conflicts(op, root, path):
                    assert isinstance(buffer.guess, Operation)
                    if not memory.is_outside_team(access, buffer.guess):
                        at.vetoed.add(buffer.guess)

    def _view(self, op: Operation, role: View) -> None:
        at = self._at
        source = at.buffer_of(op.operands[0])
        if (view := source.view(role.step, self._facts.indices)) is None:
            reason = Reason("the dimensions that it collapses may not be contiguous")
            at.copy(source, dense := at.fresh(source), "its operand", reason)
            view = dense.view(role.step, self._facts.indices)
            assert view is not None
        at.place(op.results[0], view)

    def _load(self, op: Operation) -> None:
        at, (result,) = self._at, op.results
        buffer = at.memory_of(op).as_shape(tensor_type(result).get_shape())
        if op in at.vetoed or not is_strided(buffer.type):
            source, wished = buffer, at.wish(result)
            is_free = wished is not None and not at.obstacle(wished)
            buffer = at.claim(wished) if wished and is_free else at.fresh(source)
            reason = Reason("that memory may change while the tensor is still needed")
            at.copy(source, buffer, "what it reads", reason)
        at.place(result, buffer)

    def _store(self, op: Operation) -> None:
        at = self._at
        source, dest = self._plan.buffers.get(op.operands[0]), at.memory_of(op)
        if source is not None and (dest.root.read_only or not source.is_at(dest)):
            self._memory_changes(op)
            at.copy(source, dest, "its source", self._why_elsewhere(op.operands[0], dest))

    def _why_elsewhere(self, value: SSAValue, dest: Buffer) -> Reason:
        if read_only := self._plan.buffers[value].root.read_only or dest.root.read_only:
            return Reason(read_only)
        return self._at.declined.get(self._at.op) or Reason(
            "it has a buffer before this destination is free to be written"
        )

    def _insert(self, op: Operation, part: Subview | None) -> None:
        at, indices = self._at, self._facts.indices
        (value, dest, *_), (result,) = op.operands, op.results
        source, old = self._plan.buffers.get(value), self._plan.buffers.get(dest)
        whole = old or at.reserved(dest, result)
        if whole is None or (old is None and whole.root.is_given_away):
            whole = at.allocation(dest)
        piece = whole.part(part, indices)
        if source is not None and not source.is_at(piece):
            if (reason := at.obstacle(piece, [1])) is None:
                at.claim(piece)
            elif part is not None and old is not None and not at.obstacle(piece, [0, 1]):
                reason = Reason("it may overlap the place where it goes")
                at.copy(source, staged := at.fresh(source), "its source", reason)
                at.copy(staged, at.claim(piece), "its source", reason)
                source = None
            else:
                whole = at.written(
                    Update(dest, 1, result, keeps=part is not None), set(), moves=reason
                )
                piece = whole.part(part, indices)
            if source is not None:
                at.copy(source, piece, "its source", self._why_elsewhere(value, piece))
        at.place(result, whole)

    def _export(self, op: Operation) -> None:
        at, wanted = self._at, buffer_type(op.results[0])
        buffer = self._plan.buffers.get(op.operands[0])
        # After the call, the caller may write or free the buffer that it passed.
        fixed = [_CONSTANT] if at.facts.memory.outlives_call(op.results[0]) else _NEVER_WRITTEN
        is_fixed = buffer is not None and buffer.root.read_only in fixed
        if not (buffer and is_fixed and "read_only" in op.properties and fits(buffer.type, wanted)):
            buffer = at.moved(0, set())
            if not fits(dense_type(buffer.type, wanted.memory_space), wanted):
                raise OpError(op, f"cannot allocate a {wanted}; ask for a row-major layout")
        self._plan.operands[op][0] = buffer

    def _compute(self, op: Operation, role: Compute) -> None:
        at, operands, copied = self._at, self._plan.operands[op], set[int]()
        gives_buffers = any(is_tensor(r.type) and r not in role.passed_on for r in op.results)
        updated = {update.operand for update in role.updates}
        for position in tensor_operands(op):
            if position in updated:
                continue
            buffer = at.buffer_of(op.operands[position])
            type, is_lent = role.types.get(position), buffer.root.is_freed_later and gives_buffers
            if type is not None and (is_lent or not fits(buffer.type, type)):
                source, buffer = buffer, at.fresh(buffer)
                if position not in role.unread:
                    why = source.root.read_only if is_lent else None
                    reason = Reason(why or "the callee needs another layout")
                    at.copy(source, buffer, f"operand {position}", reason)
                copied.add(position)
            operands[position] = buffer
        results: dict[SSAValue, Buffer | None] = {}
        for update in role.updates:
            position = update.operand
            buffer = at.written(
                update, copied, None if position is None else role.types.get(position)
            )
            if position is not None:
                operands[position] = buffer
            if update.result is not None:
                results[update.result] = buffer
        results |= {result: operands[position] for result, position in role.passed_on.items()}
        for region in op.regions:
            for argument in region.blocks[0].args if role.is_kept and region.blocks else ():
                if is_tensor(argument.type):
                    at.place(argument, _read_only(argument, "an op that stays on tensors gives it"))
            self._region(region)
        at.move_to(op)
        for result in (result for result in op.results if is_tensor(result.type)):
            if (buffer := results.get(result)) is not None:
                at.place(result, buffer)
            elif role.is_call:
                at.place(result, owned(result, scope_of(op)))
            else:
                at.place(result, _read_only(result, "an op that stays on tensors gives it"))

    def _return(self, op: Operation) -> None:
        copied, parameters = set[int](), entry_arguments(self._facts.order.function)
        for position in tensor_operands(op):
            value = op.operands[position]
            buffer = self._plan.buffers.get(value)
            number = self._parameters.get(buffer.root) if buffer and not buffer.path else None
            may_lend = self._facts.lends_results
            if number is not None and may_lend and parameters[number].type == value.type:
                self._plan.returned[position] = number
            else:
                buffer = self._at.moved(position, copied)
            self._plan.operands[op][position] = buffer


def _read_only(value: SSAValue, why: str) -> Buffer:
    return Buffer(Root(read_only=why), dense_type(tensor_type(value)), Given(value))
