"""Where the lanes of a gang may part, and which values are the same in all of them.

Of the nodes at which lanes wait, the earliest runs next, with just those lanes. Each selection and
loop is a run of nodes that ends with its merge block, so lanes that part in it meet again there.
"""

from collections.abc import Iterable, Mapping, Sequence

from pcf_xdsl.native.shaders.cpu.gangs.steps import Kind, Node, Register, Step, Stride

_REMOVABLE = Kind.COPY, Kind.COMPUTE, Kind.POINTER, Kind.SUBGROUP
_LARGEST_STRIDE = 2**16
"""Keeps the lanes of a 32-bit index from wrapping round to a valid one."""


def _computed_stride(step: Step, strides: Sequence[int]) -> Stride:
    if not any(strides):
        return 0
    x, y = step.operands[0].number, step.operands[-1].number
    match step.name:
        case "add":
            return strides[0] + strides[1]
        case "sub":
            return strides[0] - strides[1]
        case "mul" if x is not None or y is not None:
            return sum(strides) * int(x or y or 0)
        case "shl" if y is not None and 0 <= y < 32:
            return strides[0] << int(y)
        case _:
            return None


def stride_of(step: Step, strides: Sequence[Stride]) -> Stride:
    """That of a step's result, given those of what it reads."""
    known = [stride for stride in strides if stride is not None]
    match step.kind:
        case Kind.COPY:
            return strides[0]
        case Kind.COMPUTE if len(known) == len(strides):
            stride = _computed_stride(step, known)
            return stride if abs(stride or 0) <= _LARGEST_STRIDE else None
        case Kind.LOAD | Kind.POINTER | Kind.SIZE if step.address is not None:
            is_private = step.address.memory is not None and step.address.memory.is_private
            return None if is_private or any(stride != 0 for stride in strides) else 0
        case Kind.SUBGROUP:
            name = step.name.split()[0]
            if name == "shuffle":
                return 0 if 0 in strides else None
            return {"lane": 1, "subgroup_size": 0, "ballot": 0, "reduce": 0}.get(name)
        case _:
            return None


class Divergence:
    """`inputs` are the registers that hold one value throughout. Removes steps that have no use."""

    def __init__(self, nodes: Sequence[Node], inputs: Mapping[Register, Stride]) -> None:
        self._position = {node: position for position, node in enumerate(nodes)}
        self._strides, self._inputs = dict(inputs), inputs
        self.live: dict[Node, set[Register]] = {node: set() for node in nodes}
        """The registers whose values an invocation needs as it enters each node."""
        self.waiting: dict[Node, set[Node]] = {node: set() for node in nodes}
        """The later nodes at which other lanes may wait while each runs."""
        self.skippable: set[Node] = set()
        """Those whose turn may come with no lane there."""
        self._changed = True
        while self._changed:
            self._changed = False
            for node in reversed(nodes):
                self._needed_steps(node)
        for node in nodes:
            node.steps = self._needed_steps(node)
        self._changed = True
        while self._changed:
            self._changed = False
            for node in nodes:
                self._follow_values(node)
                self._follow_lanes(node)

    def stride(self, register: Register) -> Stride:
        return self._strides.get(register, 0)

    def earliest(self, nodes: Iterable[Node]) -> Node:
        return min(nodes, key=self._position.__getitem__)

    def live_after(self, node: Node) -> set[Register]:
        return set[Register]().union(*(self.live[target] for _, target in node.exits))

    def is_awaited(self, register: Register, node: Node) -> bool:
        """Whether lanes that do not run `node` may still need their value of the register."""
        return any(register in self.live[other] for other in self.waiting[node])

    def diverges(self, node: Node) -> bool:
        return any(self.stride(condition) != 0 for condition in node.conditions)

    def _needed_steps(self, node: Node) -> list[Step]:
        live, needed = self.live_after(node).union(node.conditions), list[Step]()
        for step in reversed(node.steps):
            if step.kind not in _REMOVABLE or step.result in live:
                live -= {step.result}
                live.update(step.reads)
                needed.append(step)
        live = {each for each in live if each.number is None and each not in self._inputs}
        if live != self.live[node]:
            self.live[node], self._changed = live, True
        return needed[::-1]

    def _follow_values(self, node: Node) -> None:
        kept = self.live_after(node) if self.waiting[node] else ()
        for step in node.steps:
            if (result := step.result) is None:
                continue
            stride = stride_of(step, [self.stride(register) for register in step.reads])
            is_mixed = result in kept and self.is_awaited(result, node)
            if is_mixed or self._strides.get(result, stride) != stride:
                stride = None
            if result not in self._strides or self._strides[result] != stride:
                self._strides[result], self._changed = stride, True

    def _follow_lanes(self, node: Node) -> None:
        waiting, targets = self.waiting[node], {target for _, target in node.exits}
        if node in self.skippable and waiting:
            self._go_on(waiting, None)
        if self.diverges(node):
            self._go_on(waiting | targets, None)
        elif node.barrier is None:  # All lanes pass a barrier together.
            for target in targets:
                self._go_on(waiting | {target}, target)

    def _go_on(self, nodes: set[Node], certain: Node | None) -> None:
        """Lanes may be at each of `nodes`, and some are at `certain`."""
        first = self.earliest(nodes)
        if first is not certain and first not in self.skippable:
            self.skippable.add(first)
            self._changed = True
        if new := nodes - {first} - self.waiting[first]:
            self.waiting[first] |= new
            self._changed = True
