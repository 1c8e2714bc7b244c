"""The selections and loops of a function, where each can be left to, and the values that leave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Region

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import INT
from pcf_xdsl.formats.spirv_binary.reader.declarations import Declarations
from pcf_xdsl.formats.spirv_binary.words import Instruction
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.dominance import DominatorTree
from pcf_xdsl.support.limits import MAX_REGION_DEPTH

MAX_DEPTH = MAX_REGION_DEPTH - 4
"""So that the text, in its two modules and its function, parses back."""
_TERMINATORS = "Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable"
_ADDRESSING = "AccessChain", "InBoundsAccessChain", "CopyObject"


@dataclass(eq=False)
class Node:
    """A block of the binary."""

    label: int
    terminator: Instruction
    merge: Instruction | None
    phis: list[Instruction]
    body: list[Instruction]
    edges: list[tuple[Node, list[int]]] = field(default_factory=list[tuple["Node", list[int]]])
    """Each target, with the ids that its phis take. A switch's default comes first."""
    literals: list[int] = field(default_factory=list[int])


class Construct:
    """A selection, a loop, or the body of the function: what becomes one region."""

    def __init__(self, header: Node, parent: Construct | None) -> None:
        self.header = header
        self.parent = parent
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.merge: Node | None = None
        self.is_loop = False
        self.latch: Node | None = None
        """A loop's continue target, unless that is its header."""
        self.items: list[Node | Construct] = []
        """What stands directly in it, each after all that can run before it."""
        self.arrivals = Counter[Node]()
        self.exits: dict[Node, list[Node | Construct]] = {}
        """Each block outside that it can be left to, the merge last, with the items that do so."""
        self.leaving: dict[int, None] = {}
        """The values from inside that are used outside."""

    def holds(self, other: Construct | None) -> bool:
        while other is not None and other.depth > self.depth:
            other = other.parent
        return other is self


class Flow:
    def __init__(self, instructions: Sequence[Instruction], module: Declarations) -> None:
        self._module, self._index = module, module.index
        self._nodes = {node.label: node for node in self._split(instructions)}
        self.homes: dict[int, tuple[Node, Construct]] = {}
        """Where each value that can be reached is defined."""
        self._owners: dict[Node, Construct] = {}
        self._outside = Counter[Node]()
        self._connect()
        self._skip_empty_arms()
        self.body = Construct(next(iter(self._nodes.values())), None)
        self._explore(self.body)
        self._blocks = {node: Block() for node in self._owners}
        for node, block in self._blocks.items():
            block.add_op(spirv.BranchOp.create(successors=[self._blocks[n] for n, _ in node.edges]))
        self._tree = DominatorTree(Region(list(self._blocks.values())))
        self._note_definitions(self.body)
        self._note_uses(self.body)

    def _split(self, instructions: Sequence[Instruction]) -> Iterator[Node]:
        label, merge = 0, None
        phis: list[Instruction] = []
        body: list[Instruction] = []
        for instruction in self._index.visit(instructions):
            name = instruction.name
            if name == "FunctionEnd" and not label:
                return
            if (name == "Label") == bool(label) or name == "FunctionEnd":
                raise Unsupported("is out of place: a block is a label, a body and a terminator")
            if name == "Label":
                label, merge, phis, body = instruction.result, None, [], []
            elif name in _TERMINATORS[: 3 if merge else None]:
                yield Node(label, instruction, merge, phis, body)
                label = 0
            elif merge is not None or (name == "Phi" and body):
                raise Unsupported(
                    "is out of place: phis start a block, and a branch follows a merge"
                )
            elif name in ("SelectionMerge", "LoopMerge"):
                merge = instruction
            else:
                (phis if name == "Phi" else body).append(instruction)

    def _node(self, label: int) -> Node:
        if label not in self._nodes or label == next(iter(self._nodes)):
            raise Unsupported(f"names %{label}, which is no block that can be branched to")
        return self._nodes[label]

    def _targets(self, node: Node) -> Sequence[int]:
        words = node.terminator.words
        match node.terminator.name:
            case "Branch":
                return words
            case "BranchConditional":
                return words[1:3]
            case "Switch":
                type = self._module.types[self._index.definition(words[0]).type]
                step = 2 + (width_of(type) > 32)
                if not INT.holds(type) or (len(words) - 2) % step:
                    raise Unsupported("needs an integer, and a number of its width for each case")
                starts = range(2, len(words), step)
                node.literals = [words[at] | (step - 2) * words[at + 1] << 32 for at in starts]
                return [words[1], *(words[at + step - 1] for at in starts)]
            case _:
                return ()

    def _connect(self) -> None:
        inputs = {
            phi: dict(zip(phi.words[1::2], phi.words[::2], strict=False))
            for node in self._nodes.values()
            for phi in node.phis
        }
        for node in self._nodes.values():
            self._index.current = node.terminator
            for target in map(self._node, self._targets(node)):
                self._index.spend(len(target.phis))
                if not all(node.label in inputs[phi] for phi in target.phis):
                    raise Unsupported(f"goes to %{target.label}, whose phis have no value for it")
                node.edges.append((target, [inputs[phi][node.label] for phi in target.phis]))

    def _skip_empty_arms(self) -> None:
        """`if (c) break;` needs no selection: a conditional branch may leave its construct."""
        merges = [(node.label, node.merge) for node in self._nodes.values() if node.merge]
        ends = {id for label, merge in merges for id in merge.ids() if id != label}
        for node in self._nodes.values():
            merge = node.merge
            if (
                not merge
                or merge.name == "LoopMerge"
                or node.terminator.name != "BranchConditional"
            ):
                continue
            arms = [side for side, (to, _) in enumerate(node.edges) if to.label != merge.words[0]]
            if len(arms) != 1:
                continue
            arm, _ = edge = node.edges[arms[0]]
            is_empty = not (arm.phis or arm.body or arm.merge) and arm.terminator.name == "Branch"
            if is_empty and arm.label not in ends:
                edge = arm.edges[0]
            if edge[0].label in ends and edge[0].label != merge.words[0]:
                node.edges[arms[0]], node.merge = edge, None

    def _open(self, header: Node, merge: Instruction, parent: Construct) -> Construct:
        self._index.current = merge
        construct = Construct(header, parent)
        if construct.depth > MAX_DEPTH:
            raise Unsupported(
                f"nests more than {MAX_DEPTH} deep, which is the limit; "
                "move the inner selections and loops into a function"
            )
        bounds = [self._node(label) for label in merge.ids()]
        construct.merge, construct.is_loop = bounds[0], merge.name == "LoopMerge"
        if construct.is_loop and bounds[1] is not header:
            construct.latch = bounds[1]
        if construct.merge in (header, construct.latch) or self._outside[bounds[-1]] > (
            not construct.is_loop
        ):
            raise Unsupported("names a block that already ends a selection or a loop")
        self._outside.update([*bounds, header])
        self._explore(construct)
        self._outside.subtract([*bounds, header])
        if construct.merge in construct.exits:
            construct.exits[construct.merge] = construct.exits.pop(construct.merge)
        return construct

    def _enter(self, node: Node, construct: Construct) -> tuple[Node | Construct, Iterator[Node]]:
        self._owners.setdefault(node, construct)
        if node.merge and (node is not construct.header or construct.parent is None):
            inner = self._open(node, node.merge, construct)
            return inner, iter(inner.exits)
        return node, reversed([target for target, _ in node.edges])

    def _explore(self, construct: Construct) -> None:
        stack = [self._enter(construct.header, construct)]
        while stack:
            item, targets = stack[-1]
            for target in targets:
                construct.arrivals[target] += 1
                if target is construct.header and construct.is_loop:
                    continue
                if self._outside[target] and target is not construct.latch:
                    construct.exits.setdefault(target, []).append(item)
                elif target not in self._owners:
                    stack.append(self._enter(target, construct))
                    break
                elif self._owners[target] is not construct:
                    self._index.current = (
                        item if isinstance(item, Node) else item.header
                    ).terminator
                    raise Unsupported(f"leads to %{target.label}, inside another selection or loop")
            else:
                construct.items.append(stack.pop()[0])
        construct.items.reverse()

    def _placed(self, construct: Construct) -> Iterator[tuple[Node, Construct, Construct]]:
        """Each node, with the construct of its body and that of its terminator.

        The body of a selection's header runs before the selection.
        """
        for item in construct.items:
            if isinstance(item, Construct):
                yield from self._placed(item)
            elif item is construct.header and not construct.is_loop:
                yield item, construct.parent or construct, construct
            else:
                yield item, construct, construct

    def _note_definitions(self, body: Construct) -> None:
        for node, construct, _ in self._placed(body):
            for instruction in self._index.visit((*node.phis, *node.body)):
                if instruction.name == "Variable" and node is not body.header:
                    raise Unsupported("must be in the first block of its function")
                if instruction.name == "Phi" and node is body.header:
                    raise Unsupported("cannot be in the first block of its function")
                if instruction.result and instruction.name != "Undef":
                    self.homes[instruction.result] = node, construct

    def _note_uses(self, body: Construct) -> None:
        for node, construct, last in self._placed(body):
            for instruction in self._index.visit(node.body):
                self._use(instruction.ids(), node, construct)
            self._index.current = node.terminator
            passed = [id for _, ids in node.edges for id in ids]
            self._use([*node.terminator.words[:1], *passed], node, last)

    def is_recomputed(self, id: int) -> bool:
        """A pointer cannot pass through a phi, so it is computed again outside its construct."""
        definition = self._index.definitions[id]
        return definition.name in _ADDRESSING and isinstance(
            self._module.types[definition.type], spirv.PointerType
        )

    def _use(self, ids: Sequence[int], node: Node, construct: Construct, depth: int = 0) -> None:
        for id in ids:
            if id not in self.homes:
                continue
            source, home = self.homes[id]
            if not self._dominates(source, node):
                raise Unsupported(f"uses %{id}, which is not defined on every path to it")
            if home.holds(construct):
                continue
            self._index.spend(1)
            if self.is_recomputed(id) and depth < MAX_DEPTH:
                self._use(self._index.definitions[id].ids(), node, construct, depth + 1)
            elif depth == MAX_DEPTH:
                raise Unsupported(f"uses a chain of more than {MAX_DEPTH} pointers, the limit")
            else:
                while home.parent is not None and not home.holds(construct):
                    home.leaving[id] = None
                    home = home.parent

    def _dominates(self, first: Node, second: Node) -> bool:
        return self._tree.dominates(self._blocks[first], self._blocks[second])

    def is_defined_after(self, id: int, item: Node | Construct) -> bool:
        """Whether the value exists where `item` is left. Where it does not, nothing reads it."""
        source, home = self.homes[id]
        if isinstance(item, Node):
            return self._dominates(source, item)
        return item.holds(home) or self._dominates(source, item.header)
