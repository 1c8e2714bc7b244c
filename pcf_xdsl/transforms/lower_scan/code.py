"""Writing arithmetic, loops and copies of regions through a rewriter."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.dialects.extensions.scf import ExecuteRegionOp
from pcf_xdsl.support.mixed import materialize

Values = Sequence[SSAValue]


@dataclass(frozen=True)
class Code:
    """Each method adds ops at the rewriter's insertion point."""

    rewriter: PatternRewriter

    def value(self, op: Operation) -> SSAValue:
        return self.rewriter.insert(op).results[0]

    def index(self, value: SSAValue | int) -> SSAValue:
        return materialize(self.rewriter, value)

    def binary(
        self,
        op: type[arith.SignlessIntegerBinaryOperation],
        left: SSAValue | int,
        right: SSAValue | int,
    ) -> SSAValue:
        return self.value(op(self.index(left), self.index(right)))

    def compare(self, left: SSAValue, predicate: str, right: SSAValue | int) -> SSAValue:
        return self.value(arith.CmpiOp(left, self.index(right), predicate))

    def select(self, condition: SSAValue, then: SSAValue | int, other: SSAValue | int) -> SSAValue:
        return self.value(arith.SelectOp(condition, self.index(then), self.index(other)))

    @contextmanager
    def at(self, point: InsertPoint) -> Generator[None]:
        outer, self.rewriter.insertion_point = self.rewriter.insertion_point, point
        yield
        self.rewriter.insertion_point = outer

    @contextmanager
    def body(self, block: Block, terminator: Operation) -> Generator[Values]:
        """Fill `block`, given its arguments, and end it."""
        with self.at(InsertPoint.at_end(block)):
            yield block.args
            self.rewriter.insert(terminator)

    def loop(
        self,
        start: SSAValue | int,
        stop: SSAValue,
        carried: Values,
        body: Callable[[SSAValue, Values], Values],
        step: SSAValue | int = 1,
    ) -> Values:
        """An `scf.for`, whose `body` turns the index and the carried values into the next ones."""
        block = Block(arg_types=[IndexType(), *(value.type for value in carried)])
        op = scf.ForOp(self.index(start), stop, self.index(step), carried, block)
        self.rewriter.insert(op)
        with self.at(InsertPoint.at_end(block)):
            self.rewriter.insert(scf.YieldOp(*body(block.args[0], block.args[1:])))
        return op.results

    def choose(self, condition: SSAValue, then: Callable[[], Values], other: Values) -> Values:
        """An `scf.if` that gives the values that `then` builds, or else `other`."""
        regions = Region(Block()), Region(Block())
        op = self.rewriter.insert(scf.IfOp(condition, [value.type for value in other], *regions))
        for region, values in zip(regions, (then, lambda: other), strict=True):
            with self.at(InsertPoint.at_end(region.block)):
                self.rewriter.insert(scf.YieldOp(*values()))
        return op.results

    def inline(self, region: Region, arguments: Values) -> Values:
        """Move the ops of `region` here, and return what it yields.

        A region with branches goes into an `scf.execute_region`.
        """
        entry = region.blocks[0]
        for argument, value in zip(entry.args, arguments, strict=True):
            self.rewriter.replace_all_uses_with(argument, value)
        while entry.args:
            entry.erase_arg(entry.args[-1])
        ends = [op for block in region.blocks if (op := block.last_op) is not None]
        exits = [op for op in ends if op.name.endswith(".yield")]
        if entry.next_block is None:
            values = tuple(exits[0].operands)
            self.rewriter.erase(exits[0])
            self.rewriter.inline_block(entry, self.rewriter.insertion_point)
            return values
        wrapper = self.rewriter.insert(ExecuteRegionOp(exits[0].operand_types, Region()))
        region.move_blocks(wrapper.region)
        for op in exits:
            self.rewriter.replace(op, scf.YieldOp(*op.operands))
        return wrapper.results

    def call(self, region: Region, arguments: Values) -> Values:
        """Like `inline`, on a copy."""
        return self.inline(region.clone(), arguments)
