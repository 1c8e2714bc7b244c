"""Structure for branches whose arms share blocks, such as those of `if (a && b) ... else ...`.

The blocks are put in a row, each behind a guard that asks whether it is the next:

    ^guard1(%next, ...): BranchConditional %next == 1, ^block1, ^guard2(%next, ...)
    ^block1:             Branch ^guard2(%c3, ...)

No block is copied, so invocations meet again where they did. The guards hand on the values that
later blocks need.
"""

from collections.abc import Sequence
from functools import cache
from typing import cast

from xdsl.dialects.builtin import IntegerAttr, IntegerType, i1, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.control_flow import BranchingOp, ConstructOp, Edge
from pcf_xdsl.formats.spirv_binary.writer.structure import Structure, Tangled
from pcf_xdsl.support.dominance import reverse_post_order, successors
from pcf_xdsl.support.rewriting import walk


def untangled(module: spirv.ModuleOp) -> spirv.ModuleOp:
    """A copy in which the arms of every branch meet."""
    copy = module.clone()
    for op in [op for op in walk(copy) if isinstance(op, spirv.FuncOp | ConstructOp)]:
        try:
            if op.body.blocks:
                Structure(op.body)
        except Tangled:
            _Row(op.body).build()
    return copy


def _redirected(op: BranchingOp, edges: Sequence[Edge]) -> Operation:
    if isinstance(op, spirv.BranchConditionalOp):
        return spirv.BranchConditionalOp(op.condition, edges[0], edges[1])
    if isinstance(op, spirv.SwitchOp):
        cases = list(zip(op.case_values, edges[1:], strict=True))
        return spirv.SwitchOp(cast("SSAValue[IntegerType]", op.selector), edges[0], cases)
    return spirv.BranchOp(*edges[0])


class _Row:
    """Block 0 is the one that all others follow, and has no guard."""

    def __init__(self, region: Region) -> None:
        owner, blocks = region.parent, list(region.blocks)
        is_loop = isinstance(owner, spirv.LoopOp)
        ends = blocks[-2:] if is_loop else blocks[-1:] * isinstance(owner, ConstructOp)
        self._region = region
        self._inner = [block for block in reverse_post_order(region) if block not in ends][is_loop:]
        reached = {target for block in self._inner for target in successors(block)}
        self._blocks = [*self._inner, *(end for end in ends if end in reached)]
        self._numbers = {block: number for number, block in enumerate(self._blocks)}
        self._guards = [Block(arg_types=[i32]) for _ in self._blocks]
        self._carried: list[dict[SSAValue, SSAValue]] = [{} for _ in self._blocks]
        """The argument that stands for each value in each guard."""
        self._undefined = cache(self._new_undefined)

    def _at_top(self, op: Operation) -> SSAValue:
        Rewriter.insert_op(op, InsertPoint.at_start(self._inner[0]))
        return op.results[0]

    def _new_undefined(self, type: Attribute) -> SSAValue:
        return self._at_top(spirv.UndefOp(type))

    def _number_of(self, block: Block) -> SSAValue:
        return self._at_top(spirv.ConstantOp(IntegerAttr(self._numbers[block], i32)))

    def _carry(self, value: SSAValue, source: int, target: int) -> SSAValue:
        for number in range(target, source, -1):
            if value not in self._carried[number]:
                guard = self._guards[number]
                self._carried[number][value] = guard.insert_arg(value.type, len(guard.args))
        return self._carried[target][value]

    def _carry_values(self) -> None:
        for number, block in enumerate(self._inner):
            for target in successors(block):
                for argument in target.args:
                    self._carry(argument, number, self._numbers[target])
            own = (*block.args, *(result for op in block.ops for result in op.results))
            for use in [use for value in own for use in value.uses] if number else ():
                assert use.operation.parent is not None
                home = self._region.find_ancestor_block_in_region(use.operation.parent)
                assert home is not None
                # The guard of the continue block stands before the merge block too.
                later = min(self._numbers.get(home, len(self._inner)), len(self._inner))
                if number < later < len(self._blocks):
                    operands = use.operation.operands
                    operands[use.index] = self._carry(operands[use.index], number, later)

    def _onward(self, number: int, next: SSAValue, given: dict[SSAValue, SSAValue]) -> Edge:
        """The edge to the guard after block `number`."""
        known = self._carried[number] | given
        values = [known.get(v) or self._undefined(v.type) for v in self._carried[number + 1]]
        return self._guards[number + 1], [next, *values]

    def _redirect(self, number: int, block: Block) -> None:
        if not isinstance(end := block.last_op, BranchingOp):
            return
        own = {result: result for op in block.ops for result in op.results}
        edges = [
            self._onward(
                number, self._number_of(to), {**own, **dict(zip(to.args, values, strict=True))}
            )
            for to, values in end.edges
        ]
        new = _redirected(end, edges)
        new.location, new.attributes = end.location, end.attributes
        Rewriter.replace_op(end, new)

    def _guard(self, number: int, block: Block) -> Block:
        guard = self._guards[number]
        enter = block, [self._carried[number][argument] for argument in block.args]
        if block is self._blocks[-1]:
            guard.add_op(spirv.BranchOp(*enter))
        else:
            operands = guard.args[0], self._number_of(block)
            test = spirv.OPS["IEqual"].create(operands=operands, result_types=[i1])
            skip = self._onward(number, guard.args[0], {})
            guard.add_ops([test, spirv.BranchConditionalOp(test.results[0], enter, skip)])
        return guard

    def build(self) -> None:
        self._carry_values()
        for number, block in enumerate(self._inner):
            self._redirect(number, block)
        for number, block in enumerate(self._blocks[1:], 1):
            self._region.insert_block_after(self._guard(number, block), self._inner[0])
        if isinstance(self._region.parent, spirv.SelectionOp):
            # The arms of a selection's own branch must go on to its merge block.
            self._region.insert_block(Block([spirv.BranchOp(self._inner[0])]), 0)
