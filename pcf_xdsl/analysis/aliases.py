"""Which buffers a value may be or view, and what may happen to a buffer through its views."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.behavior import (
    Behavior,
    Effect,
    Runs,
    Storage,
    entry_arguments,
    is_buffer,
    is_tensor,
    selects,
)
from pcf_xdsl.analysis.calls import Calls, is_external, is_function
from pcf_xdsl.analysis.flow import Flow, Node, Slot, is_exit, values_of
from pcf_xdsl.analysis.symbols import Symbols
from pcf_xdsl.analysis.table import behavior_of, is_described
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.branches import successor_operands

_ACCESSES = (Effect.READ, Effect.WRITE, Effect.FREE, Effect.KEEP)
_WORST = Effect.READ | Effect.WRITE | Effect.FREE | Effect.KEEP
_MAX_ROOTS = 16
"""A value with more origins than this may alias anything, which keeps the analysis linear."""

_Roots = frozenset[SSAValue | Operation | None]
_ELSEWHERE: _Roots = frozenset([None])


def _is_followed(value: Node) -> bool:
    # A tensor counts, since bufferization may make it a view of the buffer that it was read from.
    return is_buffer(value.type) or is_tensor(value.type)


def _is_marked_no_alias(value: SSAValue, function: Operation) -> bool:
    marks = function.get_attr_or_prop("arg_attrs")
    if not isinstance(value, BlockArgument) or not isa(marks, ArrayAttr[DictionaryAttr]):
        return False
    is_parameter = value.block.prev_block is None and value.index < len(marks)
    return is_parameter and "llvm.noalias" in marks.data[value.index].data


def _holds_a_tensor(value: SSAValue) -> bool:
    """Whether it is a PCF op's reference to a tensor result, which no other memory can be."""
    if not isinstance(value, BlockArgument):
        return False
    op = value.block.parent_op()
    if not isinstance(op, pcf.ParallelOp) or value not in (refs := op.refs):
        return False
    return is_tensor(op.results[refs.index(value)].type)


def storage_of(value: SSAValue) -> Storage | None:
    """Where `value` lives if it is one of `Aliases.origins`; None if it comes from elsewhere."""
    return behavior_of(value.op).allocates if isinstance(value, OpResult) else None


class Aliases:
    """The buffers of a module, followed through views, control flow and calls.

    An external function borrows its memrefs: it may read, write and return them, but neither
    keeps nor frees them. With a pointer it may do anything.

    Get it as `Analysis.aliases`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> x, y = (op.results[0] for op in module.walk() if op.name == "memref.alloca")
        >>> Analysis(module).aliases.may_alias(x, y)
        False
    """

    def __init__(
        self, ops: Sequence[Operation], symbols: Symbols, calls: Calls, flow: Flow
    ) -> None:
        self._symbols, self._calls, self._flow = symbols, calls, flow
        self._values: list[SSAValue] = []
        # Edges within one function, and those into and out of a callee.
        self._views: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._sources: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._given: defaultdict[SSAValue, list[tuple[SSAValue, Operation]]] = defaultdict(list)
        self._signatures: defaultdict[Node, list[Node]] = defaultdict(list)
        self._opaque = set[SSAValue]()
        self._own: dict[tuple[Operation, int], Effect] = {}
        self._returns: list[tuple[SSAValue, Operation]] = []
        self._late: dict[Operation | None, Operation | None] = {}
        for op in ops:
            self._add(op)
        self._returned = self._follow_returns()

    def views(self, *buffers: SSAValue) -> dict[SSAValue, None]:
        """The buffers, and the values of their function that may be or view them, in order."""
        found = dict.fromkeys(buffers)
        pending = list(found)
        for value in pending:
            for view in self._views.get(value, ()):
                if view not in found:
                    found[view] = None
                    pending.append(view)
        return found

    def sources(self, value: SSAValue) -> Sequence[SSAValue]:
        """The values of its function that `value` may directly be or view."""
        return self._sources.get(value, ())

    def origins(self, value: SSAValue) -> list[SSAValue]:
        """Where in its function the memory of `value` may come from.

        Each is an allocation or a global (see `storage_of`), a parameter, or a value whose
        memory is not known, such as a loaded memref or the result of a call.
        """
        seen, pending = {value}, [value]
        for node in pending:
            for source in self.sources(node):
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return [node for node in pending if self.is_origin(node)]

    def roots(self, value: SSAValue) -> frozenset[SSAValue | Operation | None]:
        """Where in the module the memory of `value` may come from, across calls.

        Each is an allocation, the op that defines a global, a parameter that is marked
        `llvm.noalias`, the reference to a tensor result, or None. None means memory from
        elsewhere, or too many places to list.
        """
        return _ELSEWHERE if self._is_vague(value) else self._roots[value]

    def _is_vague(self, value: SSAValue) -> bool:
        return not 0 < len(self._roots.get(value, ())) <= _MAX_ROOTS

    def may_alias(self, a: SSAValue, b: SSAValue) -> bool:
        """Whether two buffers may share memory. Constant time."""
        if self._is_vague(a) or self._is_vague(b):
            return True
        first, second = self._roots[a], self._roots[b]
        return (
            not first.isdisjoint(second)
            or (None in first and any(map(self._is_exposed, second)))
            or (None in second and any(map(self._is_exposed, first)))
        )

    def effect_of_use(self, op: Operation, position: int) -> Effect:
        """What `op` and its callees may do to its operand, not counting the views it gives."""
        effect = self._own.get((op, position), Effect.NONE)
        if behavior_of(op).calls and (callee := self._calls.callee(op)) is not None:
            for parameter in entry_arguments(callee)[position : position + 1]:
                effect |= self.effect_on(parameter)
        return effect

    def effect_on(self, buffer: SSAValue) -> Effect:
        """What may be done to `buffer` through it and its views, in its function and callees."""
        effect = Effect.NONE
        for kind in _ACCESSES:
            if buffer in self._users[kind]:
                effect |= kind
        return effect

    def user(self, buffer: SSAValue, effect: Effect) -> Operation | None:
        """An op that gives `effect_on(buffer)` one of these effects, to name in a message."""
        found = (self._users[kind].get(buffer) for kind in _ACCESSES if kind & effect)
        return next(filter(None, found), None)

    def returner(self, buffer: SSAValue) -> Operation | None:
        """A terminator by which the function of `buffer` may return it or a view of it."""
        return self._returned.get(buffer)

    def escapes(self, buffer: SSAValue) -> bool:
        """Whether `buffer` may be reached other than by its `views`: it is kept or returned."""
        return buffer in self._users[Effect.KEEP] or buffer in self._returned

    def writer(self, buffer: SSAValue) -> Operation | None:
        """An op that may write or free `buffer`, or that keeps it so that others may."""
        return self.user(buffer, Effect.WRITE | Effect.FREE | Effect.KEEP)

    def freer(self, buffer: SSAValue) -> Operation | None:
        """An op that may free `buffer`, through a view or after it was kept."""
        kept = buffer in self._users[Effect.KEEP]
        return self.user(buffer, Effect.FREE) or (self._freer_of_unknown if kept else None)

    def _add(self, op: Operation) -> None:
        behavior, parent = behavior_of(op), op.parent_op()
        late = self._late.get(parent)
        if op.regions:
            self._late[op] = op if behavior.runs is Runs.LATER else late
        made = [value for value in values_of(op) if _is_followed(value)]
        self._values += made
        taken = [(i, value) for i, value in enumerate(op.operands) if _is_followed(value)]
        if made:
            self._add_views(op, behavior, made, taken)
        if op.next_op is None and parent is not None:
            self._add_unknown_jumps(op, parent)
        if not taken:
            return
        targets = self._flow.targets(op)
        for position, value in taken:
            effect = behavior.effect_on(op, position)
            if is_tensor(value.type):
                is_plain = not behavior.other_effects(op) & Effect.KEEP
                effect = Effect.READ if is_plain else effect
            if position in targets:
                effect |= self._hand_on(op, value, targets[position])
            elif behavior.calls:
                effect = _WORST
            elif op.successors or (is_exit(op) and not op.regions):
                effect |= Effect.KEEP
            if late is not None and self._late_around(value) is not late:
                effect |= Effect.KEEP
            if effect:
                self._own[op, position] = effect

    def _late_around(self, value: SSAValue) -> Operation | None:
        return self._late.get(value.owner.parent_op())

    def _add_views(
        self,
        op: Operation,
        behavior: Behavior,
        made: Sequence[SSAValue],
        taken: Sequence[tuple[int, SSAValue]],
    ) -> None:
        entering = [v for v in made if isinstance(v.owner, Operation) or v.owner.prev_block is None]
        if callable(behavior.views):
            for buffer, view in behavior.views(op):
                self._link(buffer, view)
        elif not (behavior.calls or behavior.passes):
            for position, buffer in taken:
                is_viewed = selects(behavior.views, op, position)
                for view in entering:
                    if is_viewed or (is_tensor(buffer.type) and is_tensor(view.type)):
                        self._link(buffer, view)
        if behavior.calls or (behavior.keeps and behavior.views):
            self._opaque.update(entering)
        for slot, value in self._flow.signature_edges(op):
            self._signatures[slot].append(value)

    def _add_unknown_jumps(self, op: Operation, parent: Operation) -> None:
        if op.successors and successor_operands(op) is None:
            self._opaque.update(value for block in op.successors for value in block.args)
        elif is_exit(op) and not is_described(op):
            self._opaque.update(parent.results)

    def _hand_on(self, op: Operation, value: SSAValue, targets: Iterable[Node]) -> Effect:
        for target in targets:
            if not isinstance(target, Slot):
                self._link(value, target)
            elif target.is_result:
                self._returns.append((value, op))
                self._signatures[value].append(target)
            elif is_external(target.function):
                self._link_results(value, op)
                return _WORST if value.type.name == "llvm.ptr" else Effect.READ | Effect.WRITE
            else:
                self._given[entry_arguments(target.function)[target.position]].append((value, op))
                self._signatures[value].append(target)
        return Effect.NONE

    def _link(self, buffer: SSAValue, view: SSAValue) -> None:
        self._views[buffer].append(view)
        self._sources[view].append(buffer)

    def _link_results(self, argument: SSAValue, call: Operation) -> list[SSAValue]:
        results: list[SSAValue] = [*filter(_is_followed, call.results)]
        for result in results:
            self._link(argument, result)
        return results

    def _follow_returns(self) -> dict[SSAValue, Operation]:
        """Find what is returned, and make a call's results view each argument that may be."""
        returned: dict[SSAValue, Operation] = {}
        pending = self._returns
        while pending:
            value, by = pending.pop()
            if value in returned:
                continue
            returned[value] = by
            pending += [(source, by) for source in self.sources(value)]
            for argument, call in self._given.get(value, ()):
                results = self._link_results(argument, call)
                pending += [(argument, returned[v]) for v in results if v in returned]
        return returned

    @cached_property
    def _users(self) -> dict[Effect, dict[SSAValue, Operation]]:
        users: dict[Effect, dict[SSAValue, Operation]] = {}
        for kind in _ACCESSES:
            found = users[kind] = {}
            pending = [(op.operands[i], op) for (op, i), own in self._own.items() if kind in own]
            for value, op in pending:
                if value not in found:
                    found[value] = op
                    pending += [(source, op) for source in self.sources(value)]
                    pending += [(argument, op) for argument, _ in self._given.get(value, ())]
        return users

    def is_origin(self, value: SSAValue) -> bool:
        """Whether `value` is one of its own `origins`."""
        return value not in self._sources or value in self._opaque

    def _first_roots(self) -> Iterator[tuple[Node, _Roots]]:
        for value in filter(self.is_origin, self._values):
            storage, owner = storage_of(value), value.owner
            op = owner if isinstance(owner, Operation) else owner.parent_op()
            assert op is not None
            if storage is Storage.GLOBAL:
                yield value, frozenset([next(self._symbols.referenced_by(op), None)])
            elif storage is not None:
                yield value, frozenset([value])
            elif not self._comes_from_module(value, op):
                yield value, frozenset([value]) if _is_marked_no_alias(value, op) else _ELSEWHERE

    def _comes_from_module(self, value: SSAValue, op: Operation) -> bool:
        """Whether the edges of signatures give all that `value` may be."""
        if is_function(op):
            is_parameter = value.owner is op.regions[0].first_block
            return is_parameter and not self._calls.has_unknown_callers(op)
        callee = self._calls.callee(op)
        return callee is not None and not is_external(callee)

    @cached_property
    def _roots(self) -> dict[Node, _Roots]:
        roots: dict[Node, _Roots] = {}
        own = set(filter(_holds_a_tensor, self._values))
        pending = list(self._first_roots())
        pending += [(value, frozenset([value])) for value in self._values if value in own]
        while pending:
            node, more = pending.pop()
            if isinstance(node, SSAValue) and node in own:
                more = frozenset([node])
            known = roots.get(node, frozenset())
            if len(known) <= _MAX_ROOTS and not more <= known:
                merged = roots[node] = known | more
                views = () if isinstance(node, Slot) else self._views.get(node, ())
                pending += [(to, merged) for to in (*views, *self._signatures.get(node, ()))]
        return roots

    def _is_exposed(self, root: SSAValue | Operation | None) -> bool:
        """Whether memory from elsewhere may be this allocation or global.

        One that is only returned may come back in a later call, which then makes a new one.
        """
        return not isinstance(root, SSAValue) or root in self._kept_anywhere

    @cached_property
    def _kept_anywhere(self) -> set[Node]:
        """What its function, a callee or a caller may keep."""
        givers: defaultdict[Node, list[Node]] = defaultdict(list)
        for giver, takers in self._signatures.items():
            for taker in takers:
                givers[taker].append(giver)
        kept, pending = set[Node](), list[Node](self._users[Effect.KEEP])
        for node in pending:
            if node not in kept:
                kept.add(node)
                pending += givers.get(node, ())
                pending += () if isinstance(node, Slot) else self.sources(node)
        return kept

    @cached_property
    def _freer_of_unknown(self) -> Operation | None:
        for value, op in self._users[Effect.FREE].items():
            if self.is_origin(value) and storage_of(value) is None:
                return op
        return None
