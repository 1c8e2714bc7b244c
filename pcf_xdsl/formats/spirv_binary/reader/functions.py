"""A function's blocks, nested in regions.

A region has one way out, its merge block. A break or a continue from inside a selection therefore
goes to that block too, with a flag, and a branch after the selection does the jump:

    %break = spirv.mlir.selection -> i1 {
      spirv.BranchConditional %c, ^then, ^merge(%false : i1)
    ^then:
      ...
      spirv.Branch ^merge(%true : i1)
    ^merge(%flag: i1):
      spirv.mlir.merge %flag : i1
    }
    spirv.BranchConditional %break, ^loop_merge, ^rest

The results of a construct are one flag for each exit but the last, the phis of every exit, and the
values that are used outside. On the way to one exit the phis of the others are undefined.
"""

from collections.abc import Sequence
from itertools import islice, takewhile

from xdsl.dialects.builtin import IntegerType, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.formats.spirv_binary.grammar import FUNCTION_CONTROL, LOOP_CONTROL, SELECTION_CONTROL
from pcf_xdsl.formats.spirv_binary.reader.declarations import Declarations
from pcf_xdsl.formats.spirv_binary.reader.flow import Construct, Flow, Node
from pcf_xdsl.formats.spirv_binary.reader.instructions import Body
from pcf_xdsl.formats.spirv_binary.words import Instruction
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.syntax import Edge, add_attributes


class _RegionBuilder:
    def __init__(self, body: Body, construct: Construct, first: Block) -> None:
        self.body, self.flow, self.index = body, body.flow, body.index
        self.construct = construct
        self.region = Region(first)
        self.blocks: dict[Node, Block] = {}
        """The block in which each node's instructions go."""
        self.back_edge: Block | None = None
        exits = construct.exits
        departures = [item for items in exits.values() for item in items]
        types = [i1] * (len(exits) - 1) + [type for node in exits for type in self._phi_types(node)]
        self.index.spend(len(departures) * (len(types) + len(construct.leaving)))
        self.partial = [
            id
            for id in construct.leaving
            if not all(self.flow.is_defined_after(id, item) for item in departures)
        ]
        """The leaving values that some exits lack, and that so pass through the merge's phis."""
        self.merge = Block(arg_types=[*types, *map(body.type_of, self.partial)])

    def _phi_types(self, node: Node) -> list[Attribute]:
        return [self.body.type_of(phi.result) for phi in node.phis]

    def _bind(self, node: Node, block: Block, values: Sequence[SSAValue]) -> None:
        self.blocks[node] = block
        for phi, value in zip(node.phis, values, strict=True):
            self.body.define(phi.result, value)

    def _block_of(self, node: Node) -> Block:
        if node not in self.blocks:
            block = Block(arg_types=self._phi_types(node))
            self._bind(node, block, block.args)
        return self.blocks[node]

    def _exit(self, item: Node | Construct, target: Node, values: Sequence[SSAValue]) -> Edge:
        body, exits = self.body, list(self.construct.exits)
        arguments = [body.flag(node is target) for node in exits[:-1]]
        for node in exits:
            arguments += values if node is target else map(body.undefined, self._phi_types(node))
        for id in self.partial:
            is_defined = self.flow.is_defined_after(id, item)
            arguments.append(body.value(id) if is_defined else body.undefined(body.type_of(id)))
        return self.merge, arguments

    def _own_latch(self) -> Block:
        """A continue block for a loop whose binary has none that MLIR's rules accept."""
        if self.back_edge is None:
            header = self.blocks[self.construct.header]
            self.back_edge = Block(arg_types=header.arg_types)
            self.back_edge.add_op(spirv.BranchOp(header, self.back_edge.args))
        return self.back_edge

    def _edge(self, item: Node | Construct, target: Node, values: Sequence[SSAValue]) -> Edge:
        construct = self.construct
        if target in construct.exits:
            return self._exit(item, target, values)
        if target is construct.header:
            latch = construct.latch and self.blocks.get(construct.latch)
            if self.body.block is not latch or construct.arrivals[target] > 1:
                return self._own_latch(), values
            self.back_edge = latch
        return self._block_of(target), values

    def _jump(self, item: Node | Construct, target: Node, values: Sequence[SSAValue]) -> None:
        construct = self.construct
        is_special = target in construct.exits or target in (construct.header, construct.latch)
        heads_selection = item is construct.header and construct.parent and not construct.is_loop
        if is_special or heads_selection or construct.arrivals[target] > 1:
            self.body.add(spirv.BranchOp(*self._edge(item, target, values)))
        else:
            if [value.type for value in values] != self._phi_types(target):
                raise Unsupported(f"gives the phis of %{target.label} values of other types")
            self._bind(target, self.body.block, values)

    def _terminate(self, node: Node) -> None:
        body, instruction = self.body, node.terminator
        self.index.current = instruction
        jumps = [(target, [body.value(id) for id in ids]) for target, ids in node.edges]
        if instruction.name == "Branch":
            self._jump(node, *jumps[0])
            return
        edges = [self._edge(node, *jump) for jump in jumps]
        operands = [body.value(id) for id in instruction.words[:1]]
        if instruction.name == "BranchConditional":
            weights = instruction.words[3:] or None
            body.add(spirv.BranchConditionalOp(operands[0], edges[0], edges[1], weights))
        elif instruction.name == "Switch" and isa(selector := operands[0], SSAValue[IntegerType]):
            cases = list(zip(node.literals, edges[1:], strict=True))
            body.add(spirv.SwitchOp(selector, edges[0], cases))
        else:
            body.add(spirv.OPS[instruction.name].create(operands=operands))

    def _after(self, inner: Construct, op: Operation) -> None:
        """Go where the flags of `op` say."""
        results = iter(op.results)
        flags = list(islice(results, max(0, len(inner.exits) - 1)))
        jumps = [(node, list(islice(results, len(node.phis)))) for node in inner.exits]
        for flag, jump in zip(flags, jumps, strict=False):
            flag.name_hint = "leave"
            rest = Block()
            self.body.add(spirv.BranchConditionalOp(flag, self._edge(inner, *jump), (rest, ())))
            self.region.add_block(rest)
            self.body.block = rest
        if jumps:
            self._jump(inner, *jumps[-1])
        else:
            self.body.add(spirv.UnreachableOp())

    def _nest(self, inner: Construct) -> None:
        body, header = self.body, inner.header
        assert header.merge is not None
        if not inner.is_loop:
            body.read(header.body)
        outer = body.block
        body.open.add(inner)
        self.index.current = header.merge
        builder = _RegionBuilder(body, inner, Block())
        builder.fill()
        leaving = builder.close()
        body.open.remove(inner)

        self.index.current, body.block = header.merge, outer
        types = [value.type for value in (*builder.merge.args, *leaving.values())]
        if inner.is_loop:
            control = LOOP_CONTROL.known_flags(header.merge.words[2])
            op = spirv.LoopOp(builder.region, types, control)
        else:
            control = SELECTION_CONTROL.known_flags(header.merge.words[1])
            op = spirv.SelectionOp(builder.region, types, control)
        body.add(op)
        # MLIR's syntax for the two has no place for attributes.
        op.attributes.clear()
        for id, result in zip(
            reversed([*builder.partial, *leaving]), op.results[::-1], strict=False
        ):
            body.define(id, result)
        self._after(inner, op)

    def fill(self) -> None:
        body, construct, header = self.body, self.construct, self.construct.header
        first = self.region.blocks[0]
        if construct.is_loop:
            # Until now the header's phis stood for the values that the loop starts with.
            starts = [body.value(phi.result) for phi in header.phis]
            first.add_op(spirv.BranchOp(self._block_of(header), starts))
        else:
            self.blocks[header] = first
        for item in construct.items:
            body.block = self.blocks[item if isinstance(item, Node) else item.header]
            if body.block.parent is None:
                self.region.add_block(body.block)
            if isinstance(item, Construct):
                self._nest(item)
                continue
            if item is not header or construct.is_loop or construct.parent is None:
                body.read(item.body)
            self._terminate(item)

    def close(self) -> dict[int, SSAValue]:
        """Adds the last blocks, and returns the leaving values that need no phi."""
        if self.construct.is_loop:
            latch = self._own_latch()
            self.region.add_block(self.region.detach_block(latch) if latch.parent else latch)
        partial = set(self.partial)
        whole = {id: self.body.value(id) for id in self.construct.leaving if id not in partial}
        self.merge.add_op(spirv.MergeOp([*self.merge.args, *whole.values()]))
        self.region.add_block(self.merge)
        return whole


def read_function(instructions: Sequence[Instruction], module: Declarations) -> spirv.FuncOp:
    index, head = module.index, instructions[0]
    index.current = head
    type = module.types.signature(head.words[1])
    parameters = list(takewhile(lambda each: each.name == "FunctionParameter", instructions[1:]))
    inputs = tuple(module.types[each.type] for each in parameters)
    if (inputs, tuple(module.types.results(head.type))) != (type.inputs.data, type.outputs.data):
        raise Unsupported(f"has parameters or a result that differ from its type, {type}")
    region = Region()
    if len(rest := instructions[1 + len(parameters) :]) > 1:
        flow, entry = Flow(rest, module), Block(arg_types=inputs)
        body = Body(module, flow, entry)
        for parameter, argument in zip(parameters, entry.args, strict=True):
            body.define(parameter.result, argument)
        builder = _RegionBuilder(body, flow.body, entry)
        builder.fill()
        body.finish()
        region = builder.region
    index.current = head
    control = FUNCTION_CONTROL.known_flags(head.words[0])
    op = spirv.FuncOp(module.function_symbol(head.result), type, region, control)
    return add_attributes(index.located(op), index.attributes(head.result))
