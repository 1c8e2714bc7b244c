"""The code of a gang: each node under its mask, cut into phases at the barriers."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.builders.llvm.types import least_bytes
from pcf_xdsl.dialects.extensions.llvm import SwitchOp, create
from pcf_xdsl.native.shaders.cpu.bounds import BoundsChecks
from pcf_xdsl.native.shaders.cpu.gangs.accesses import Accesses, Frame
from pcf_xdsl.native.shaders.cpu.gangs.divergence import Divergence, stride_of
from pcf_xdsl.native.shaders.cpu.gangs.lanes import Lanes, Value
from pcf_xdsl.native.shaders.cpu.gangs.steps import Kind, Node, Register, Step
from pcf_xdsl.native.shaders.cpu.gangs.subgroups import subgroup_function

DIVERGENT = (
    "is reached by only some invocations of a workgroup; move it out of the branch or the loop "
    "that they take differently, and let none return before it"
)


class GangCode:
    """Registers and masks are stack slots, which LLVM turns back into values.

    `present` is the mask of the lanes that have an invocation, or None if all always do.
    """

    def __init__(
        self,
        lanes: Lanes,
        frame: Frame,
        checks: BoundsChecks,
        nodes: Sequence[Node],
        inputs: Mapping[Register, Value],
        present: SSAValue | None,
    ) -> None:
        self._lanes, self._b, self._frame, self._checks = lanes, lanes.b, frame, checks
        self._nodes, self._inputs, self._present = nodes, inputs, present
        self._facts = Divergence(nodes, {each: value.stride for each, value in inputs.items()})
        self._accesses = Accesses(lanes, frame, checks, self._read)
        self._blocks = {node: Block() for node in nodes}
        self._turns = {node: Block() for node in self._facts.skippable if self._facts.waiting[node]}
        self._slots: dict[Register | Node, SSAValue] = {}
        self._known: dict[Register, Value] = {}
        self._numbers: dict[Register, int] = {}
        self.barriers: list[Operation] = []
        """Phase 1 starts after the first, and so on. Phase 0 is the start, and also the end."""
        self._resumptions: list[Block] = []

    def write(self, phase: SSAValue) -> None:
        """Finish a function that runs `phase`, and returns the next one."""
        b, entry = self._b, self._b.block
        for node in self._nodes:
            for step in node.steps:
                if step.result is not None:
                    self._numbers.setdefault(step.result, len(self._numbers))
        for node in self._nodes:
            self._write_node(node)
        cases = [(number, block, ()) for number, block in enumerate(self._resumptions, 1)]
        b.block = entry
        b.append(SwitchOp(phase, self._blocks[self._nodes[0]], (), cases))

    # Registers

    def _type(self, holder: Register | Node) -> Attribute:
        if isinstance(holder, Node):
            return self._lanes.mask_type
        is_wide = self._facts.stride(holder) is None
        return self._lanes.vector_of(holder.type) if is_wide else holder.type

    def _slot(self, holder: Register | Node) -> SSAValue:
        """That of a node holds the mask of the lanes that wait there."""
        if holder not in self._slots:
            b, type = self._b, self._type(holder)
            self._slots[holder] = slot = b.stack(type, alignment=64)
            zero = b.hoist(create("mlir.zero", (), type)).results[0]
            b.hoist(create("store", [zero, slot]))
        return self._slots[holder]

    def _get(self, holder: Register | Node) -> SSAValue:
        return self._b.load(self._slot(holder), self._type(holder))

    def _read(self, register: Register) -> Value:
        if register.number is not None:
            return Value(self._b.constant(register.number, register.type), 0)
        if register not in self._known:
            self._known[register] = Value(self._get(register), self._facts.stride(register))
        return self._known[register]

    def _in_order(self, registers: set[Register]) -> list[Register]:
        """So that one shader always gives the same code."""
        return sorted(registers, key=self._numbers.__getitem__)

    def _keep_results(self, node: Node) -> None:
        live = self._facts.live_after(node)
        for register in self._in_order({s.result for s in node.steps if s.result} & live):
            value = self._known[register]
            new = self._lanes.wide(value) if self._facts.stride(register) is None else value.ssa
            if self._facts.is_awaited(register, node):
                new = self._lanes.blend(new, self._get(register))
            self._b.store(new, self._slot(register))

    # Steps

    def _write_step(self, step: Step) -> None:
        b, lanes = self._b, self._lanes
        b.location = step.origin.location
        values = [self._read(register) for register in step.reads]
        stride = stride_of(step, [value.stride for value in values])
        if step.address is not None:
            result = self._accesses.write(step, step.address, stride == 0)
        elif step.result is None:
            b.append(create("fence", (), None, **step.properties))
            return
        elif step.kind is Kind.COPY:
            result = values[0].ssa
        elif step.kind is Kind.SUBGROUP:
            result = subgroup_function(lanes, step.name, values)
        elif stride is None:
            type = lanes.vector_of(step.result.type)
            result = b.emit(step.name, [lanes.wide(v) for v in values], type, **step.properties)
        else:
            result = b.emit(step.name, [v.ssa for v in values], step.result.type, **step.properties)
        if step.result is not None and result is not None:
            self._known[step.result] = Value(result, stride)

    # Control flow

    def _turn(self, node: Node) -> Block:
        """Runs the node if any lane waits there, and otherwise goes on to the next."""
        return self._turns.get(node) or self._blocks[node]

    def _write_node(self, node: Node) -> None:
        b, lanes, waiting = self._b, self._lanes, self._facts.waiting[node]
        if node in self._turns:
            b.enter(self._turns[node])
            anyone, following = b.compare("ne", self._get(node), 0), self._facts.earliest(waiting)
            b.append(llvm.CondBrOp(anyone, self._blocks[node], (), self._turn(following), ()))
        b.enter(self._blocks[node])
        self._known = dict(self._inputs)
        lanes.active = self._get(node) if waiting else self._present
        b.store(b.constant(0, lanes.mask_type), self._slot(node))
        for step in node.steps:
            self._write_step(step)
        conditions = [self._read(condition) for condition in node.conditions]
        self._keep_results(node)
        b.location = (node.barrier or node.origin).location
        if node is self._nodes[-1]:
            b.append(llvm.ReturnOp(b.constant(0, i32)))
        elif not node.exits:
            b.append(llvm.UnreachableOp())
        elif node.barrier is not None:
            self._wait(node, node.barrier)
        elif self._facts.diverges(node):
            self._part(node, conditions)
        else:
            self._branch(node, conditions)

    def _send(self, mask: SSAValue, target: Node, may_have_others: bool) -> None:
        both = self._b.apply("or", mask, self._get(target)) if may_have_others else mask
        self._b.store(both, self._slot(target))

    def _part(self, node: Node, conditions: Sequence[Value]) -> None:
        b, lanes, occupied = self._b, self._lanes, set(self._facts.waiting[node])
        for condition, (_, target) in zip([*conditions, None], node.exits, strict=True):
            taking = lanes.mask if condition is None else lanes.where(lanes.wide(condition))
            self._send(taking, target, target in occupied)
            occupied.add(target)
            lanes.active = b.apply("xor", lanes.mask, taking)
        b.jump(self._turn(self._facts.earliest(occupied)))

    def _branch(self, node: Node, conditions: Sequence[Value]) -> None:
        """All active lanes go the same way."""
        b, waiting = self._b, self._facts.waiting[node]
        for condition, (_, target) in zip([*conditions, None], node.exits, strict=True):
            arms = () if condition is None else b.fork(condition.ssa)
            if arms:
                b.enter(arms[0])
            self._send(self._lanes.mask, target, target in waiting)
            first = self._facts.earliest({target, *waiting})
            b.jump(self._blocks[first] if first is target else self._turn(first))
            if arms:
                b.enter(arms[1])

    def _saved(self, register: Register) -> SSAValue:
        """Its place in the frame. A vector of bools lies there as a mask does."""
        lanes = 1 if self._facts.stride(register) is not None else self._lanes.width
        size = -(-lanes // 8) if register.type == i1 else least_bytes(register.type) * lanes
        return self._frame.slot(register, size)

    def _wait(self, node: Node, barrier: Operation) -> None:
        b, lanes, ((_, after),) = self._b, self._lanes, node.exits
        if self._facts.waiting[node]:
            everyone = self._present or b.constant(-1, lanes.mask_type)
            self._checks.insist(b, b.compare("eq", lanes.mask, everyone), barrier, DIVERGENT)
        registers = self._in_order(self._facts.live[after])
        for register in registers:
            b.store(self._get(register), self._saved(register))
        self.barriers.append(barrier)
        b.append(llvm.ReturnOp(b.constant(len(self.barriers), i32)))
        self._resumptions.append(Block())
        b.enter(self._resumptions[-1])
        for register in registers:
            b.store(b.load(self._saved(register), self._type(register)), self._slot(register))
        b.jump(self._blocks[after])
