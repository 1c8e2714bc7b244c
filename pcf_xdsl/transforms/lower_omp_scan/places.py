"""Which loads and stores of a loop body reach the same variable."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import takewhile

from xdsl.dialects import omp
from xdsl.ir import Operation, Region, SSAValue

from pcf_xdsl.analysis import Effect, behavior_of, is_pure
from pcf_xdsl.dialects.extensions.omp import CriticalOp
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.dominance import DominatorTree
from pcf_xdsl.support.rewriting import ancestors, walk

# The accesses to a single variable, which the second half of a loop can repeat.
LOADS = frozenset({"llvm.load", "memref.load"})
STORES = frozenset({"llvm.store", "memref.store"})

Place = tuple[int, ...]
"""The value numbers of a pointer or memref and its indices."""


def address_of(op: Operation) -> tuple[SSAValue, ...]:
    """The pointer or memref of a load or a store, and its indices."""
    return tuple(op.operands[1:] if op.name in STORES else op.operands)


def walk_all(ops: Iterable[Operation]) -> Iterator[Operation]:
    return (inner for op in ops for inner in walk(op))


class Places:
    """Recognizes the addresses in a loop body that are the same in every iteration."""

    def __init__(
        self, nest: omp.LoopNestOp, ops: Sequence[Operation], reductions: Collection[SSAValue]
    ) -> None:
        self._nest = nest
        self._trees: dict[Region, DominatorTree] = {}
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[SSAValue, int | None] = dict.fromkeys(reductions)
        for op in walk(nest):
            arguments = (a for region in op.regions for block in region.blocks for a in block.args)
            self._known |= dict.fromkeys([*op.results, *arguments])
        for op in walk_all(ops):
            for result in op.results:
                self._known[result] = self._computed_by(op, result.index)

    def _computed_by(self, op: Operation, result: int) -> int | None:
        operands = tuple(map(self._number, op.operands))
        if op.regions or None in operands or not is_pure(op):
            return None
        key = op.name, result, operands, op.result_types, frozenset(op.properties.items())
        return self._numbers.setdefault(key, len(self._numbers))

    def _number(self, value: SSAValue) -> int | None:
        if value not in self._known:
            constant = None
            if isinstance(value.owner, Operation) and not value.owner.operands:
                constant = self._computed_by(value.owner, value.owner.results.index(value))
            own = self._numbers.setdefault(value, len(self._numbers))
            self._known[value] = own if constant is None else constant
        return self._known[value]

    def _is_synchronized(self, op: Operation) -> bool:
        """Whether the op shares its variable between iterations on purpose."""
        inside = takewhile(lambda parent: parent is not self._nest, ancestors(op))
        return behavior_of(op).other_effects(op) is Effect.WAIT or any(
            isinstance(parent, CriticalOp) for parent in inside
        )

    def accessed_by(self, op: Operation) -> Place:
        """What a load or store accesses; empty for other ops and for addresses that vary."""
        if op.name not in LOADS | STORES or self._is_synchronized(op):
            return ()
        address = address_of(op)
        numbers = [number for value in address if (number := self._number(value)) is not None]
        return tuple(numbers) if len(numbers) == len(address) else ()

    def passed_to(self, op: Operation, places: Collection[Place]) -> list[Place]:
        """Those of `places` that an op with unknown effects, such as a call, can reach."""
        if op.name in LOADS | STORES or op.regions or is_pure(op) or self._is_synchronized(op):
            return []
        operands = set(map(self._number, op.operands))
        return [place for place in places if place[0] in operands]

    def precedes(self, earlier: Operation, later: Operation) -> bool:
        """Whether `later` runs only after `earlier`, which comes first in the text."""
        region = earlier.parent_region()
        peer = next((op for op in (later, *ancestors(later)) if op.parent_region() is region), None)
        if region is None or peer is None:
            return False
        if region not in self._trees:
            self._trees[region] = DominatorTree(region)
        return self._trees[region].dominates(block_of(earlier), block_of(peer))
