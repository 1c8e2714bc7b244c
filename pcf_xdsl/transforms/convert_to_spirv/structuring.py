"""A region of plain blocks as selections and loops.

A variable says which block is next. The blocks follow each other in an order in which only back
edges go backwards, each in an `if` on that variable, and each natural loop in a `do ... while`:

    entry; do { if next == 1 { ^header }; if next == 2 { ^latch } } while next == 1; ...

So workers that part ways meet again after every block, as barriers need. A value that crosses from
one block to another goes through variables too, which any driver turns back into registers.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import DenseIntElementsAttr, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Values
from pcf_xdsl.dialects import spirv
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import DominatorTree, reverse_post_order, successors
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_to_spirv.builder import KernelBuilder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Translator
from pcf_xdsl.transforms.lower_to_llvm.values import from_parts, part_types

_DONE = -1


class _Slot:
    """Variables for values of the source's `types`."""

    def __init__(self, b: KernelBuilder, types: Sequence[Attribute]) -> None:
        self._b, self._types, self._join = b, types, b.join(part_types(types))
        self._variables = [b.memory.local(object(), type) for type in self._join.leaf_types]
        self._fixed: Values | None = None

    def store(self, parts: Values, *, only_store: bool = False) -> None:
        leaves = self._join.send(parts)
        if only_store and all(map(self._b.is_hoisted, leaves)):
            self._fixed = leaves
            return
        for variable, leaf in zip(self._variables, leaves, strict=True):
            self._b.place(spirv.StoreOp(variable, leaf))

    def load(self) -> Results:
        leaves = self._fixed or [self._b.place(spirv.LoadOp(v)).value for v in self._variables]
        return from_parts(self._join.receive(leaves), self._types)


def _natural_loops(region: Region, order: Sequence[Block]) -> dict[Block, set[Block]]:
    """The blocks of each header's loop."""
    tree, number = DominatorTree(region), {block: at for at, block in enumerate(order)}
    before: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for successor in successors(block):
            before[successor].append(block)
    loops: dict[Block, set[Block]] = {}
    for header in order:
        pending = [block for block in before[header] if number[block] >= number[header]]
        for latch in pending:
            if not tree.dominates(header, latch) and latch.last_op is not None:
                raise OpError(
                    latch.last_op,
                    "closes a loop that can be entered at several blocks, and SPIR-V has no such "
                    "irreducible control flow; copy those blocks, so that the loop has one entry",
                )
        for block in pending:
            members = loops.setdefault(header, {header})
            if block not in members:
                members.add(block)
                pending += before[block]
    return loops


class Structurer:
    def __init__(
        self,
        t: Translator,
        b: KernelBuilder,
        region: Region,
        exit_name: str,
        types: Sequence[Attribute],
    ) -> None:
        self._t, self._b, self._exit_name = t, b, exit_name
        self._order = reverse_post_order(region)
        self._numbers = {block: number for number, block in enumerate(self._order)}
        self._loops = _natural_loops(region, self._order)
        self._next, self._results = b.memory.local(object(), i32), _Slot(b, types)
        later = self._order[1:]
        homes: dict[SSAValue, Block] = {
            argument: block for block in later for argument in block.args
        }
        homes |= {result: block for block in later for op in block.ops for result in op.results}
        self._needs: dict[Block, dict[SSAValue, None]] = {
            block: dict.fromkeys(block.args) for block in later
        }
        for block, needs in self._needs.items():
            used = (value for op in block.ops for inner in walk(op) for value in inner.operands)
            needs.update((value, None) for value in used if homes.get(value, block) is not block)
        crossing = {value: None for needs in self._needs.values() for value in needs}
        self._slots = {value: _Slot(b, [value.type]) for value in crossing}

    def run(
        self, lower: Callable[[Operation], None], bind: Callable[[Values, Results], None]
    ) -> Results:
        """What the region gives. The arguments of its entry block are bound already."""

        def write(block: Block) -> None:
            for value in self._needs.get(block, ()):
                bind([value], self._slots[value].load())
            *ops, end = block.ops
            for op in ops:
                lower(op)
                for result in filter(self._slots.__contains__, op.results):
                    self._slots[result].store(self._t.parts([result]), only_store=True)
            self._b.location = end.location
            self._leave(end)

        write(self._order[0])
        self._sequence(self._order[1:], write)
        return self._results.load()

    def _is_next(self, block: Block) -> SSAValue:
        number = self._b.place(spirv.LoadOp(self._next)).value
        return self._b.compare("eq", number, self._numbers[block])

    def _sequence(self, blocks: Sequence[Block], write: Callable[[Block], None]) -> None:
        def round_of(header: Block, *others: Block) -> Values:
            self._b.if_else(self._is_next(header), partial(write, header))
            self._sequence(others, write)
            return [self._is_next(header)]

        done = set[Block]()
        for block in (block for block in blocks if block not in done):
            if members := self._loops.get(block):
                done |= members
                self._b.repeat(
                    [], partial(round_of, *sorted(members, key=self._numbers.__getitem__))
                )
            else:
                self._b.if_else(self._is_next(block), partial(write, block))

    def _go(self, number: int) -> Values:
        self._b.place(spirv.StoreOp(self._next, self._b.constant(number, i32)))
        return ()

    def _jump(self, target: Block, values: Values) -> Values:
        for argument, value in zip(target.args, values, strict=True):
            self._slots[argument].store(self._t.parts([value]))
        return self._go(self._numbers[target])

    def _leave(self, op: Operation) -> None:
        t, b = self._t, self._b
        edges = zip(op.successors, successor_operands(op) or (), strict=False)
        jumps = [partial(self._jump, *edge) for edge in edges]
        if op.name == self._exit_name:
            self._results.store(t.parts(op.operands))
            self._go(_DONE)
        elif op.name == "ub.unreachable":
            self._go(_DONE)
        elif op.name == "cf.br":
            jumps[0]()
        elif op.name == "cf.cond_br":
            b.if_else(t.scalar(op.operands[0]), *jumps)
        elif op.name == "cf.switch":
            flag, given = t.scalar(op.operands[0]), op.properties.get("case_values")
            numbers = given.get_values() if isa(given, DenseIntElementsAttr) else ()
            chosen = b.constant(0, i32)
            # The first case with a value is the one that is taken.
            for case, number in reversed(list(enumerate(numbers, 1))):
                chosen = b.select(b.compare("eq", flag, number), case, chosen)
            b.switch(chosen, dict(enumerate(jumps[1:], 1)), jumps[0])
        else:
            raise OpError(op, "cannot end a block of a kernel; use the branches of cf")
