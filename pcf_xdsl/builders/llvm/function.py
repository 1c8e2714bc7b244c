"""Writing the body of a new llvm function, with its branches and loops."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerType, LocationAttr, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pcf_xdsl.builders.code import Condition, Values
from pcf_xdsl.builders.llvm.ops import Index, LLVMBuilder, OpT

CONSTANTS = {f"llvm.mlir.{name}" for name in ("constant", "zero", "addressof", "poison")}


class FunctionBuilder(LLVMBuilder):
    """Builds a function's body block by block. Each constant is made once, at its start.

    Args:
        arg_types: The types of the function's arguments.
        location: The location of every op.
        index_type: The integer type that stands for `index`.

    Example:
        >>> from xdsl.dialects import builtin, llvm
        >>> b = FunctionBuilder([llvm.LLVMPointerType()], builtin.UnknownLoc())
        >>> carried = b.loop(8, lambda i: b.store(i, b.advance(b.entry.args[0], i, builtin.i64)))
        >>> end = b.append(llvm.ReturnOp())
        >>> body = b.finish()
    """

    def __init__(
        self, arg_types: Sequence[Attribute], location: LocationAttr, index_type: IntegerType = i64
    ) -> None:
        super().__init__(self._add, index_type)
        self.entry = self.block = Block(arg_types=arg_types)
        self.region = Region(self.entry)
        self.location = location
        self._prologue: list[Operation] = []
        self._constants: dict[tuple[object, ...], SSAValue] = {}

    def finish(self) -> Region:
        """The body, less the constants that were folded into all their users."""
        for op in self._prologue:
            if op.name in CONSTANTS and op.results[0].first_use is None:
                self.entry.erase_op(op)
        return self.region

    def _add(self, op: Operation) -> None:
        op.location = self.location
        self.block.add_op(op)

    def hoist(self, op: OpT) -> OpT:
        """Put `op` at the start of the function, after what was hoisted before it."""
        op.location = self.location
        if self._prologue:
            self.entry.insert_op_after(op, self._prologue[-1])
        elif self.entry.first_op is not None:
            self.entry.insert_op_before(op, self.entry.first_op)
        else:
            self.entry.add_op(op)
        self._prologue.append(op)
        return op

    def _literal(self, name: str, type: Attribute, **properties: Attribute) -> SSAValue:
        key = name, type, *properties.values()
        if key not in self._constants:
            self._constants[key] = super()._literal(name, type, **properties)
        return self._constants[key]

    def value(self, index: Index) -> SSAValue:
        # Most constants are indices, and a number is quicker to look up than an attribute.
        if not isinstance(index, int):
            return index
        if (index,) not in self._constants:
            self._constants[index,] = super().value(index)
        return self._constants[index,]

    # Control flow

    def enter(self, block: Block) -> Values:
        self.region.add_block(block)
        self.block = block
        return block.args

    def jump(self, target: Block, values: Values = ()) -> None:
        self.append(llvm.BrOp.create(operands=values, successors=(target,)))

    def fork(self, condition: SSAValue) -> tuple[Block, Block]:
        then, otherwise = Block(), Block()
        self.append(llvm.CondBrOp(condition, then, (), otherwise, ()))
        return then, otherwise

    def if_else(
        self,
        condition: Condition,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] = lambda: None,
    ) -> Values:
        """The values of the arm that runs. An arm that cannot run is not built."""
        if isinstance(condition, bool):
            return (then() if condition else otherwise()) or ()
        first, second = self.fork(condition)
        self.enter(first)
        values = then() or ()
        join = Block(arg_types=[value.type for value in values])
        self.jump(join, values)
        self.enter(second)
        self.jump(join, otherwise() or ())
        return self.enter(join)

    def loop(
        self,
        stop: Index,
        body: Callable[..., Values | None],
        initial: Values = (),
        *,
        start: Index = 0,
        step: int = 1,
    ) -> Values:
        """Run `carried = body(index, *carried)` for each index of the range."""
        header = Block(arg_types=[self.index_type, *(value.type for value in initial)])
        self.jump(header, [self.value(start), *initial])
        index, *carried = self.enter(header)
        inside, after = self.fork(self.compare("slt", index, self.value(stop)))
        self.enter(inside)
        updated = body(index, *carried) or ()
        self.jump(header, [self.value(self.add(index, step)), *updated])
        self.enter(after)
        return carried

    @contextmanager
    def for_(self, stop: Index) -> Generator[SSAValue]:
        """Write the body of a loop from 0 that carries nothing, given its index."""
        header = Block(arg_types=[self.index_type])
        self.jump(header, [self.value(0)])
        (index,) = self.enter(header)
        inside, after = self.fork(self.compare("slt", index, stop))
        self.enter(inside)
        yield index
        self.jump(header, [self.value(self.add(index, 1))])
        self.enter(after)
