"""Walks source regions and builds their llvm form beside them, one rule per op."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.dialects import llvm
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pcf_xdsl.builders.llvm.ops import Index, folded
from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.support.diagnostics import OpError, Unsupported, op_name
from pcf_xdsl.support.dominance import reverse_post_order
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.refusals import advice
from pcf_xdsl.transforms.lower_to_llvm.symbols import Definitions
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import (
    Buffer,
    Lowered,
    Rows,
    from_parts,
    pack,
    part_types,
    to_parts,
    unpack,
)

Results = Sequence[Lowered]
Rule = Callable[["Translator", Any], Results | None]
"""Emits what an op does, and gives its results."""

RuleT = TypeVar("RuleT", bound=Rule)


class Rules(dict[str, Rule]):
    """A table from op names to rules, which a decorator fills."""

    def __call__(self, *names: str) -> Callable[[RuleT], RuleT]:
        def add(rule: RuleT) -> RuleT:
            self.update(dict.fromkeys(names, rule))
            return rule

        return add


class Translator:
    """Lowers the body of one function. It reads the source and never changes it.

    A rule gets it, to look up the op's operands and to build ops with its `b`.

    Example:
        >>> def square(t: Translator, op):
        ...     x = t.scalar(op.operands[0])
        ...     return [(t.b.apply("fmul", x, x),)]
    """

    def __init__(
        self, rules: Mapping[str, Rule], symbols: Definitions, name: str, b: Builder
    ) -> None:
        self.rules = rules
        self.symbols = symbols
        self.name = name
        self.b = b
        self.blocks: dict[Block, Block] = {}
        self._values: dict[SSAValue, Lowered] = {}

    def __getitem__(self, value: SSAValue) -> Lowered:
        if value not in self._values:
            raise Unsupported("uses a value that is not defined before it in its function")
        return self._values[value]

    def rows(self, value: SSAValue) -> Rows:
        lowered = self[value]
        if isinstance(lowered, Buffer):
            raise Unsupported(
                f"works on {value.type}; run pcf-bufferize and lower-linalg-to-loops first"
            )
        return lowered

    def scalar(self, value: SSAValue) -> SSAValue:
        return self.rows(value)[0]

    def index(self, value: int | SSAValue) -> Index:
        return value if isinstance(value, int) else folded(self.scalar(value))

    def indices(self, values: Sequence[int | SSAValue]) -> list[Index]:
        return [self.index(value) for value in values]

    def buffer(self, value: SSAValue) -> Buffer:
        lowered = self[value]
        if not isinstance(lowered, Buffer):
            raise Unsupported(f"needs a ranked memref, but has {value.type}")
        return lowered

    def packed(self, value: SSAValue) -> SSAValue:
        return pack(self.b, self[value], value.type)

    def parts(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return to_parts(self.b, [self[value] for value in values], [value.type for value in values])

    @contextmanager
    def building(self, b: Builder) -> Generator[None]:
        """Emit into another function for a while."""
        outer, self.b = self.b, b
        yield
        self.b = outer

    def region(
        self,
        region: Region,
        arguments: Results,
        exit_name: str = "",
        types: Sequence[Attribute] = (),
    ) -> Results:
        """Emit `region` here. Its `exit_name` ops continue after it, with values of `types`."""
        blocks = reverse_post_order(region)
        if not blocks:
            if types:
                raise Unsupported("has results, so none of its regions may be empty")
            return ()
        if len(arguments) != len(blocks[0].args):
            raise Unsupported(f"needs {len(arguments)} arguments in its region")
        for block in blocks[1:]:
            self.blocks[block] = Block(arg_types=part_types(block.arg_types))
        location = self.b.location
        after: Block | None = None
        for block in blocks:
            if block is not blocks[0]:
                arguments = from_parts(self.b.enter(self.blocks[block]), block.arg_types)
            self._bind(block.args, arguments)
            for op in block.ops:
                if op.name != exit_name:
                    self._lower(op)
                    continue
                self.b.location = location
                if tuple(op.operand_types) != tuple(types):
                    raise OpError(op, "does not give the types that its parent returns")
                if len(blocks) == 1:
                    return [self[value] for value in op.operands]
                after = after or Block(arg_types=part_types(types))
                self.b.jump(after, self.parts(op.operands))
        self.b.location = location
        if not exit_name:
            return ()
        return from_parts(self.b.enter(after or Block(arg_types=part_types(types))), types)

    def finish(self) -> Region:
        """The function's body, which now frees its scratch memory wherever it returns."""
        b = self.b
        for block in b.region.blocks if b.heap_slots else ():
            if isinstance(exit := block.last_op, llvm.ReturnOp):
                exit.detach()
                b.block = block
                for slot in b.heap_slots:
                    self.symbols.call_c(b, "free", [b.load(slot, PTR)], None)
                b.append(exit)
        return b.finish()

    def _lower(self, op: Operation) -> None:
        self.b.location = op.location
        try:
            results = self.rules.get(op_name(op), _pass_through)(self, op)
        except Unsupported as problem:
            raise OpError(op, str(problem)) from None
        self._bind(op.results, results or ())

    def _bind(self, values: Sequence[SSAValue], results: Results) -> None:
        for value, lowered in zip(values, results, strict=True):
            self._values[value] = lowered
            if value.name_hint and not isinstance(lowered, Buffer) and not lowered[0].name_hint:
                lowered[0].name_hint = value.name_hint


def _pass_through(t: Translator, op: Operation) -> Results:
    if not op_name(op).startswith("llvm.") or op.regions or op.successors:
        raise Unsupported(advice(op_name(op)))
    copy = op.create(
        operands=[t.packed(operand) for operand in op.operands],
        result_types=[llvm_type(type) for type in op.result_types],
        properties=op.properties,
        attributes=op.attributes,
    )
    t.b.append(copy)
    return [unpack(t.b, new, old.type) for new, old in zip(copy.results, op.results, strict=True)]
