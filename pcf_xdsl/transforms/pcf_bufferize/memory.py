"""Tensors that live in the program's own memrefs and references.

A tensor that is loaded can stay a view, until something else writes that memory. One that will be
stored can be computed there, from the last op that touches that memory until the store.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from pcf_xdsl.analysis import Analysis, Effect, behavior_of, is_buffer
from pcf_xdsl.analysis.slices import Indices, slice_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.teams import team_root
from pcf_xdsl.transforms.pcf_bufferize.buffers import Path, extended, may_overlap
from pcf_xdsl.transforms.pcf_bufferize.layouts import Shape, Subview, is_tensor
from pcf_xdsl.transforms.pcf_bufferize.reads import Order
from pcf_xdsl.transforms.pcf_bufferize.roles import CHOICES, Load, Role, Store, is_shared_output

_CHANGES = Effect.WRITE | Effect.FREE | Effect.WAIT


class Location(NamedTuple):
    base: SSAValue
    path: Path


class Access(NamedTuple):
    op: Operation
    location: Location | None
    """None for any memory."""
    effect: Effect
    team: Operation | None = None
    """For a barrier, the op in which its workers run. It means nothing to the code around that."""


def _shape(value: SSAValue) -> Shape:
    return value.type.get_shape() if isinstance(value.type, ShapedType) else ()


def result_behind(reference: SSAValue) -> SSAValue | None:
    """The result of which `reference` is the reference, or the shared output."""
    if not isinstance(reference, BlockArgument):
        return None
    parent = reference.block.parent_op()
    if isinstance(parent, pcf.ParallelOp) and reference in parent.refs:
        return parent.results[list(parent.refs).index(reference)]
    if parent is not None and is_shared_output(reference):
        return parent.results[reference.index - len(reference.block.args)]
    return None


class Memory:
    """What one function does to memory, apart from the tensors' own buffers."""

    def __init__(
        self, analysis: Analysis, order: Order, roles: Mapping[Operation, Role], indices: Indices
    ) -> None:
        self._analysis, self._order, self._indices = analysis, order, indices
        self.locations: dict[Operation, Location] = {}
        """Of each load and store of a tensor."""
        self.changes: defaultdict[Operation, list[Access]] = defaultdict(list)
        self._accesses: list[Access] = []
        self._restricted = set[SSAValue]()
        self._stores: defaultdict[tuple[Block, Location], list[tuple[int, Operation]]] = (
            defaultdict(list)
        )
        self._quiet_since: dict[Operation, int] = {}
        self._views: dict[SSAValue, Mapping[SSAValue, None]] = {}
        for op, role in roles.items():
            if isinstance(role, Load | Store):
                self._note(op, role)
        for op in order.ops if self.locations else ():
            for access in self._accesses_of(op, roles.get(op)):
                self._accesses.append(access)
                if access.effect & _CHANGES:
                    self.changes[op].append(access)
        self._times = [order.start[access.op] for access in self._accesses]
        for stores in self._stores.values():
            stores.sort(key=lambda store: store[0])

    def _note(self, op: Operation, role: Load | Store) -> None:
        assert op.parent is not None
        location = self.locations[op] = self._locate(role.memory, role.part)
        if "restrict" in op.properties:
            self._restricted.add(location.base)
        if isinstance(role, Store):
            self._stores[op.parent, location].append((self._order.start[op], op))
        elif "writable" in op.properties:
            self._stores[op.parent, location].append((self._order.end[op.parent], op))

    def _locate(self, memory: SSAValue, part: Subview | None = None) -> Location:
        maker = memory.owner
        base, path = memory, ()
        if isinstance(maker, Operation) and maker.name in ("memref.subview", "pcf.get_memref"):
            base, path = self._locate(
                maker.operands[0], Subview.of(slice_of(maker), _shape(memory))
            )
        if part is not None:
            path = extended(path, _shape(memory), part, self._indices)
        return Location(base, path)

    def _accesses_of(self, op: Operation, role: Role | None) -> Iterator[Access]:
        if isinstance(role, Load | Store):
            effect = Effect.READ if isinstance(role, Load) else Effect.WRITE
            yield Access(op, self.locations[op], effect)
            return
        behavior, scope = behavior_of(op), op.properties.get("scope")
        effects = self._analysis.effects.of(op) if behavior.calls else behavior.other_effects(op)
        team = team_root(op, scope) if isinstance(scope, pcf.ScopeAttr) else None
        if isinstance(op, pcf.ParallelOp):
            in_team = pcf.nesting(op, op.scope) is pcf.Nesting.IN_TEAM
            waits = effects or any(map(is_tensor, op.result_types))
            effects = Effect.WAIT if in_team and waits else Effect.NONE
        if effects & (_CHANGES | Effect.READ):
            yield Access(op, None, effects, team)
        for position, operand in enumerate(op.operands):
            if is_buffer(operand.type):
                effect = effects if behavior.calls else behavior.effect_on(op, position)
                part = None
                if isinstance(op, pcf.SliceOp) and operand is op.reference:
                    part = Subview.of(slice_of(op), _shape(operand))
                if effect & (_CHANGES | Effect.READ):
                    yield Access(op, self._locate(operand, part), effect)

    def _holds_result(self, base: SSAValue) -> bool:
        """Whether `base` is the reference of a tensor, which no memory from outside can be."""
        result = result_behind(base)
        return result is not None and is_tensor(result.type) and not self._escapes(base)

    def _escapes(self, base: SSAValue) -> bool:
        return is_buffer(base.type) and any(
            self._analysis.aliases.effect_of_use(use.operation, use.index) & Effect.KEEP
            for view in self._views_of(base)
            if is_buffer(view.type)
            for use in view.uses
        )

    def outlives_call(self, buffer: SSAValue) -> bool:
        return self._analysis.aliases.escapes(buffer)

    def _views_of(self, base: SSAValue) -> Mapping[SSAValue, None]:
        if base not in self._views:
            is_memory = is_buffer(base.type)
            self._views[base] = self._analysis.aliases.views(base) if is_memory else {}
        return self._views[base]

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        """Whether two different bases may share memory."""
        if self._holds_result(first) or self._holds_result(second):
            # The analysis takes a result whose init was loaded for a view of that memory.
            pairs = (first, second), (second, first)
            return any(self._holds_result(a) and b in self._views_of(a) for a, b in pairs)
        if first in self._restricted and second in self._restricted:
            return False
        return self._analysis.aliases.may_alias(first, second)

    def reaches(self, access: Access, base: SSAValue) -> bool:
        """Whether `access` may concern some of the memory of `base`."""
        if access.location is None:
            return bool(access.effect & Effect.WAIT) or not self._holds_result(base)
        return access.location.base is base or self.may_alias(access.location.base, base)

    def is_outside_team(self, access: Access, op: Operation) -> bool:
        team, order = access.team, self._order
        return team is not None and not order.start[team] < order.start[op] < order.end[team]

    def may_write(self, op: Operation, written: Location) -> bool:
        """Whether a store will overwrite what `op` writes there, before anything can see it."""
        now = self._order.start[op]
        for block in blocks_around(op):
            for length in range(len(written.path) + 1):
                stores = self._stores.get(
                    (block, Location(written.base, written.path[:length])), []
                )
                number = bisect_left(stores, now, key=lambda store: store[0])
                if number < len(stores) and self._last_access(*stores[number]) < now:
                    return True
        return False

    def _last_access(self, time: int, store: Operation) -> int:
        """When the memory of `store` is last touched in its block, before `time`."""
        if store not in self._quiet_since:
            assert store.parent is not None
            base, path = self.locations[store]
            first = self._order.start[store.parent]
            self._quiet_since[store] = first
            for number in reversed(range(bisect_left(self._times, time))):
                access = self._accesses[number]
                if self._times[number] < first:
                    break
                there = access.location
                if there is not None and there.base is base and not may_overlap(there.path, path):
                    continue
                if self.reaches(access, base) and not self.is_outside_team(access, store):
                    self._quiet_since[store] = self._times[number]
                    break
        return self._quiet_since[store]


def blocks_around(op: Operation) -> Sequence[Block]:
    """The block of `op`, and those around it in which it runs at most once."""
    blocks: list[Block] = []
    block = op.parent
    while block is not None:
        blocks.append(block)
        parent = block.parent_op()
        is_once = parent is not None and parent.name in CHOICES
        block = (
            block.parent_block() if is_once and not (block.prev_block or block.next_block) else None
        )
    return blocks
