"""Which value owns each buffer, and where it dies.

An *owner* is a value through which a buffer will be freed: an allocation, or a block argument or
result that took one over. At any time a buffer has one owner. That one is freed after the last use
of each value that may be the same buffer, unless a terminator hands it on to the next.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from pcf_xdsl.analysis import Analysis, Effect, Runs, behavior_of, is_buffer
from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.analysis.lifetimes import defining_block, live_on_entry
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.dominance import reverse_post_order
from pcf_xdsl.support.rewriting import ancestors, walk

# We know how to make these carry one more value.
_CARRIERS = frozenset(
    {"affine.for", "affine.if"}
    | {f"scf.{name}" for name in ("execute_region", "for", "if", "index_switch", "while")}
)
# The result of each has the base address of its operand.
VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        *("assume_alignment", "cast", "collapse_shape", "expand_shape"),
        *("reinterpret_cast", "reshape", "subview", "transpose"),
    )
)


class _Known(NamedTuple):
    owners: frozenset[SSAValue] = frozenset()
    """Those whose buffer the value may be."""
    surely: SSAValue | None = None
    """The one whose buffer it always is."""
    can_own: bool = True
    """Whether its base address is the buffer's, so that it can be compared and freed."""


@dataclass
class _Receiver:
    """A block argument or a result, with all that the ops which give it a value have said."""

    owns: set[bool] = field(default_factory=set[bool])
    others: set[SSAValue] = field(default_factory=set[SSAValue])
    can_own: bool = True


class Passed(NamedTuple):
    value: SSAValue
    receivers: Sequence[SSAValue]


class Fate(NamedTuple):
    """What becomes of an owner at a terminator."""

    owner: SSAValue
    heirs: Sequence[int]
    """The passed values that may be its buffer. The first that is takes it; else it is freed."""
    is_sure: bool


class Handover(NamedTuple):
    """An op that passes values to a region, to results, or to its successor of this number."""

    op: Operation
    successor: int | None
    passed: Sequence[Passed]
    fates: Sequence[Fate]


class Ownership:
    """Follows `buffers` through their functions. Those that someone may keep or free are left."""

    def __init__(self, analysis: Analysis, buffers: Iterable[SSAValue]) -> None:
        self._analysis = analysis
        self._buffers = dict.fromkeys(self._not_kept(list(buffers)))
        self._followed = analysis.aliases.views(*self._buffers)
        self._last_use: defaultdict[Block, dict[SSAValue, int]] = defaultdict(dict)
        self._live_in: defaultdict[Block, list[SSAValue]] = defaultdict(list)
        self._concerned = set[Operation]()
        for value in self._followed:
            self._note_uses(value)
        self._known: dict[SSAValue, _Known] = {}
        self._receivers: defaultdict[SSAValue, _Receiver] = defaultdict(_Receiver)
        self.deaths: list[tuple[SSAValue, Operation | Block]] = []
        """Each owner that dies after an op, or at the start of a block."""
        self.handovers: list[Handover] = []
        self.at_terminator: dict[Operation, list[SSAValue]] = {}
        """The owners that are alive at each branch."""
        self._changed = bool(self._followed)
        while self._changed:
            self._changed = False
            self.deaths, self.handovers = [], []
            for region in analysis.root.regions:
                self._region(region, ())

    def needs_flag(self, value: SSAValue) -> bool:
        """Whether only a run tells if `value` is an owner."""
        return value in self._receivers and len(self._receivers[value].owns) == 2

    def _sources(self, value: SSAValue) -> Sequence[SSAValue]:
        """A tensor may live in the buffer that it was read from, but it does not lend that out."""
        sources = self._analysis.aliases.sources(value)
        return [s for s in sources if is_buffer(s.type)] if is_buffer(value.type) else sources

    def _not_kept(self, buffers: Sequence[SSAValue]) -> list[SSAValue]:
        aliases = self._analysis.aliases
        pending = [
            view
            for view in aliases.views(*buffers)
            if is_buffer(view.type)
            for use in view.uses
            if aliases.effect_of_use(use.operation, use.index) & (Effect.KEEP | Effect.FREE)
        ]
        kept = set[SSAValue]()
        for value in pending:
            if value not in kept:
                kept.add(value)
                pending += self._sources(value)
        return [buffer for buffer in buffers if buffer not in kept]

    def _note_uses(self, value: SSAValue) -> None:
        lifetimes = self._analysis.lifetimes
        for block, op in lifetimes.last_uses(value).items():
            self._last_use[block][value] = lifetimes.position(op)
        for block in live_on_entry(value, (use.operation for use in value.uses)):
            self._live_in[block].append(value)
        owner = value.owner
        maker = owner if isinstance(owner, Operation) else owner.parent_op()
        assert maker is not None
        self._concerned.add(maker)
        for outer in ancestors(maker):
            if outer in self._concerned:
                break
            self._concerned.add(outer)

    def _of(self, value: SSAValue) -> _Known:
        return self._known.get(value) or _Known()

    def _in_order(self, owners: Iterable[SSAValue]) -> list[SSAValue]:
        def place(owner: SSAValue) -> tuple[int, int]:
            made = owner.owner
            if isinstance(made, Operation):
                return self._analysis.lifetimes.position(made) * 2 + 1, made.results.index(owner)
            assert made.first_op is not None
            return self._analysis.lifetimes.position(made.first_op) * 2, made.args.index(owner)

        return sorted(owners, key=place)

    def _region(self, region: Region, given: Collection[SSAValue]) -> None:
        local = set(given)
        reached = reverse_post_order(region)
        for block in reached:
            self._block(block, given if block is reached[0] else self._kept(block, local), local)
        for block in set(region.blocks).difference(reached):
            if (last := block.last_op) is not None:
                self.handovers += [Handover(last, *edge, ()) for edge in self._edges(last)]

    def _kept(self, block: Block, local: set[SSAValue]) -> set[SSAValue]:
        """The owners that stay as they are on each branch to `block`."""
        return {o for value in self._live_in.get(block, ()) for o in self._of(value).owners} & local

    def _block(self, block: Block, given: Collection[SSAValue], local: set[SSAValue]) -> None:
        terminator, position = block.last_op, self._analysis.lifetimes.position
        if terminator is None:
            return
        last_use = dict(self._last_use.get(block, {}))
        for successor in terminator.successors:
            last_use |= dict.fromkeys(self._live_in.get(successor, ()), position(terminator))
        until = dict.fromkeys(given, -1)
        dying: defaultdict[int, set[SSAValue]] = defaultdict(set, {-1: set(given)})

        def extend(value: SSAValue, now: int) -> None:
            needed = last_use.get(value, now)
            for owner in self._of(value).owners:
                if until.get(owner, needed) < needed:
                    dying[until[owner]].discard(owner)
                    dying[needed].add(owner)
                    until[owner] = needed

        def define(values: Iterable[SSAValue], now: int) -> None:
            followed = [value for value in values if value in self._followed]
            for value in followed:
                self._known[value] = self._learn(value)
                if self._known[value].surely is value:
                    until[value] = now
                    dying[now].add(value)
                    local.add(value)
            for value in followed:
                extend(value, now)

        def bury(now: int, after: Operation | Block) -> None:
            for owner in self._in_order(dying.pop(now, ())):
                del until[owner]
                self.deaths.append((owner, after))

        define(block.args, -1)
        for value in last_use:
            if defining_block(value) is not block:
                extend(value, -1)
        bury(-1, block)
        is_ended = terminator.has_trait(IsTerminator)
        for op in block.ops:
            if op is terminator and is_ended:
                self._leave(op, until, local)
                break
            now = position(op)
            if op in self._concerned:
                for owner in self._enter(op, dying[now]):
                    dying[now].discard(owner)
                    del until[owner]
                define(op.results, now)
            if now in dying:
                bury(now, op)

    def _learn(self, value: SSAValue) -> _Known:
        if value in self._buffers:
            return _Known(frozenset([value]), value)
        if (receiver := self._receivers.get(value)) is not None:
            if True not in receiver.owns:
                return _Known(frozenset(receiver.others), None, receiver.can_own)
            return _Known(frozenset([value, *receiver.others]), value, receiver.can_own)
        sources = [self._of(source) for source in self._sources(value)]
        name = value.owner.name if isinstance(value.owner, Operation) else None
        if name in VIEWS and len(sources) == 1:
            return sources[0]
        owners = frozenset(owner for source in sources for owner in source.owners)
        return _Known(owners, None, name == "arith.select" and all(s.can_own for s in sources))

    def _enter(self, op: Operation, dying: Collection[SSAValue]) -> Collection[SSAValue]:
        """Go through the regions of `op`, and return those of `dying` that it takes over."""
        taken: Collection[SSAValue] = ()
        given: Collection[SSAValue] = ()
        if op.name in _CARRIERS and any(value in self._followed for value in values_of(op)):
            if behavior_of(op).runs is Runs.LOOP:
                passed = self._passed(op)
                inside = {
                    owner
                    for region in op.regions
                    for value in self._last_use.get(region.block, ())
                    if defining_block(value) is not region.block
                    for owner in self._of(value).owners
                }
                whole = {self._of(item.value).surely for item in passed}
                taken = [owner for owner in dying if owner in whole and owner not in inside]
                self._hand_over(op, None, passed, taken)
            elif op.results:
                taken = given = list(dying)
        for region in op.regions:
            self._region(region, given)
        return taken

    def _passed(self, op: Operation) -> list[Passed]:
        return [
            Passed(op.operands[position], [node for node in nodes if isinstance(node, SSAValue)])
            for position, nodes in self._analysis.flow.targets(op).items()
        ]

    def _edges(self, branch: Operation) -> list[tuple[int, list[Passed]]]:
        lists = successor_operands(branch) or [()] * len(branch.successors)
        return [
            (number, [Passed(v, [a]) for v, a in zip(values, block.args, strict=False)])
            for number, (values, block) in enumerate(zip(lists, branch.successors, strict=True))
        ]

    def _leave(self, last: Operation, alive: Mapping[SSAValue, int], local: set[SSAValue]) -> None:
        parent = last.parent_op()
        assert parent is not None
        if last.successors:
            self.at_terminator[last] = self._in_order(alive)
            for number, passed in self._edges(last):
                kept = self._kept(last.successors[number], local)
                self._hand_over(last, number, passed, [o for o in alive if o not in kept])
        elif parent.name in _CARRIERS or is_function(parent):
            self._hand_over(last, None, self._passed(last) or self._unfollowed(last), alive)
        else:
            # What leaves an op that cannot tell its new owner is never freed.
            needed = {
                owner
                for inner in walk(last)
                for value in inner.operands
                for owner in self._of(value).owners
            }
            self._hand_over(last, None, (), [owner for owner in alive if owner not in needed])
        for region in last.regions if last in self._concerned else ():
            self._region(region, ())

    @staticmethod
    def _unfollowed(last: Operation) -> list[Passed]:
        return [Passed(value, ()) for value in last.operands]

    def _hand_over(
        self,
        op: Operation,
        successor: int | None,
        passed: Sequence[Passed],
        dying: Collection[SSAValue],
    ) -> None:
        known = [self._of(item.value) for item in passed]
        holders: dict[SSAValue, list[int]] = {owner: [] for owner in self._in_order(dying)}
        for number, each in enumerate(known):
            for owner in each.owners & holders.keys():
                holders[owner].append(number)
        fates: dict[SSAValue, Fate] = {}
        for owner, heirs in holders.items():
            able = [n for n in heirs if isinstance(passed[n].value.type, MemRefType)]
            if sure := [n for n in able if known[n].surely is owner]:
                fates[owner] = Fate(owner, sure[:1], True)
            elif able == heirs and all(known[n].can_own for n in heirs):
                fates[owner] = Fate(owner, heirs, False)
        self.handovers.append(Handover(op, successor, passed, list(fates.values())))

        for number, (item, each) in enumerate(zip(passed, known, strict=True)):
            gets = [fates[o] for o in each.owners if o in fates and number in fates[o].heirs]
            always = any(fate.is_sure and not self.needs_flag(fate.owner) for fate in gets)
            owns = {True} if always else {True, False} if gets else {False}
            for side, value in enumerate(item.receivers):
                if value not in self._followed:
                    continue
                others = {owner for owner in each.owners if owner not in holders}
                for owner in each.owners & fates.keys():
                    others.update(passed[heir].receivers[side] for heir in fates[owner].heirs)
                self._update(value, owns, others - {value}, each.can_own)

    def _update(
        self, value: SSAValue, owns: set[bool], others: set[SSAValue], can_own: bool
    ) -> None:
        receiver = self._receivers[value]
        if not (
            owns <= receiver.owns and others <= receiver.others and receiver.can_own <= can_own
        ):
            receiver.owns |= owns
            receiver.others |= others
            receiver.can_own &= can_own
            self._changed = True
