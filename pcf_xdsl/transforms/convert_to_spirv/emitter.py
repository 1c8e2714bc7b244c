"""Writing the spirv ops of one function: constants, pure ops once each, selections and loops."""

from collections import ChainMap, Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr, LocationAttr, UnitAttr, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import Pure

from pcf_xdsl.builders.code import Condition, Values
from pcf_xdsl.builders.llvm.ops import Index, OpT
from pcf_xdsl.builders.llvm.types import PTR, member_types
from pcf_xdsl.dialects import spirv
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.ranges import Range, whole_range
from pcf_xdsl.transforms.convert_to_spirv.values import (
    Bundle,
    Held,
    Knowledge,
    Pointer,
    Retry,
    as_pointer,
    bits_in,
    carrier_of,
    is_bundled,
    members_of,
)
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder

MAX_OPS = 400_000
"""Calls are inlined and vectors unrolled, so a short function can make a large kernel."""
_UNROLLED_ROUNDS = 16


class Emitter(Builder):
    """The builder that the rules of `lower-to-llvm` expect, with SPIR-V's control flow."""

    block: Block

    def __init__(self, location: LocationAttr, knowledge: Knowledge) -> None:
        super().__init__([], location)
        self.knowledge = knowledge
        self.site: object = None
        """Tells the op that is being converted from any other, in every attempt."""
        self.depth = self.loop_depth = self._size = 0
        self.ranges: dict[SSAValue, Range] = {}
        self._start, self._unrolls = Block(), False
        self._made = ChainMap[object, SSAValue]({}, {})
        self._joins = Counter[object]()

    def finish(self) -> Region:
        """The body, less what has no effect and no use."""
        self.effect("Return")
        if (first := self.entry.first_op) is not None:
            self.entry.insert_ops_before(list(map(self._start.detach_op, self._start.ops)), first)
        _drop_unused(self.region)
        return self.region

    # Ops

    def charge(self) -> None:
        self._size += 1
        if self._size > MAX_OPS:
            raise Unsupported(
                f"makes the kernel larger than {MAX_OPS:,} ops, which is the limit; "
                "use loops in place of large vectors and repeated calls"
            )

    def place(self, op: OpT) -> OpT:
        self.charge()
        op.location = self.location
        self.block.add_op(op)
        return op

    def effect(
        self, name: str, *operands: SSAValue, type: Attribute | None = None, **properties: Attribute
    ) -> Values:
        """The results of a new `spirv.<name>`."""
        types = () if type is None else (type,)
        op = spirv.OPS[name].create(operands=operands, result_types=types, properties=properties)
        return self.place(op).results

    def pure(
        self, name: str, *operands: SSAValue, type: Attribute | None = None, exact: bool = False
    ) -> SSAValue:
        """Of its first operand's type by default. A driver may not fuse or reorder `exact` ops."""
        key = name, type, exact, *operands
        if (result := self._made.get(key)) is None:
            op = spirv.OPS[name].create(operands=operands, result_types=[type or operands[0].type])
            if exact:
                op.attributes["no_contraction"] = UnitAttr()
            result = self._made[key] = self.place(op).results[0]
        return result

    def once(self, key: object, build: Callable[[], SSAValue]) -> SSAValue:
        """A value that is built at the start of the function, the first time that it is needed."""
        hoisted = self._made.maps[-1]
        if (result := hoisted.get(key)) is None:
            outer = self.block, self._made
            self.block, self._made = self._start, ChainMap(hoisted)
            result = hoisted[key] = build()
            self.block, self._made = outer
        return result

    def is_hoisted(self, value: SSAValue) -> bool:
        return isinstance(value.owner, Operation) and value.owner.parent is self._start

    # Constants

    def constant(self, number: float, type: Attribute) -> SSAValue:
        if is_bundled(type):
            members = member_types(type)
            return Bundle(type, [self.constant(number, members[0])] * len(members))
        carrier = carrier_of(type)
        if isinstance(type, AnyFloat):
            number = FloatAttr(float(number), type).value.data
        else:
            number = int(number) % 2 ** bits_in(type)
        if carrier != type:
            return Held(type, self.constant(number, carrier))

        def build() -> SSAValue:
            if isinstance(type, AnyFloat):
                return self.place(spirv.ConstantOp(FloatAttr(number, type), type)).result
            value = IntegerAttr(int(number), bits_in(type), truncate_bits=True)
            result = self.place(spirv.ConstantOp(value, type)).result
            signed = int(number) if type == i1 else value.value.data
            self.ranges[result] = signed, signed
            return result

        return self.once((repr(number), type), build)

    def _row_constant(self, type: Attribute, numbers: Sequence[float]) -> SSAValue:
        return Bundle(type, list(map(self.constant, numbers, member_types(type))))

    def poison(self, type: Attribute) -> SSAValue:
        return Pointer((), -1) if type == PTR else self.constant(0, type)

    def range_of(self, value: Index) -> Range:
        if isinstance(value, int):
            return value, value
        known = None if value.type == i1 else self.ranges.get(value)
        return known or whole_range(bits_in(value.type))

    def static(self, value: Index) -> Index:
        """The number that an integer or a bool is known to be, or else `value`."""
        known = None if isinstance(value, int) else self.ranges.get(value)
        return known[0] if known and known[0] == known[1] else value

    def choose(self, condition: Condition, then: Index, otherwise: Index) -> Index:
        return self.static(self.select(condition, then, otherwise))

    def bytes_into(self, pointer: Pointer) -> Index:
        return self.add(pointer.start, self.mul(pointer.count, pointer.unit))

    # Control flow

    def join(self, types: Sequence[Attribute]) -> "Join":
        key = None
        if PTR in types:
            self._joins[self.site] += 1
            key = self.site, self._joins[self.site]
        return Join(self, types, key)

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        outer = self.block, self._made
        self.block, self._made = block, self._made.new_child()
        self.depth += 1
        yield
        self.depth -= 1
        self.block, self._made = outer

    def _select_among(
        self, arms: Sequence[Callable[[], Values | None]], branch: Callable[..., Operation]
    ) -> Values:
        """A selection whose header is the `branch` to a block for each of `arms`."""
        header, blocks = Block(), [Block() for _ in arms]
        join, merge = None, Block()
        for block, arm in zip(blocks, arms, strict=True):
            with self._inside(block):
                values = arm() or ()
                if isinstance(block.last_op, spirv.ReturnOp):
                    continue
                if join is None:
                    join = self.join([value.type for value in values])
                    merge = Block(arg_types=join.leaf_types)
                self.place(spirv.BranchOp(merge, join.send(values)))
        # If the last arm computes nothing, it needs no block.
        edges: list[tuple[Block, Values]] = [(block, ()) for block in blocks]
        if isinstance(only := blocks[-1].first_op, spirv.BranchOp):
            edges[-1] = merge, tuple(only.operands)
            blocks.pop().erase_op(only)
        with self._inside(header):
            self.place(branch(*edges))
        with self._inside(merge):
            self.place(spirv.MergeOp(merge.args))
        op = self.place(spirv.SelectionOp(Region([header, *blocks, merge]), merge.arg_types))
        return join.receive(op.results) if join else ()

    def if_else(
        self,
        condition: Condition,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] = lambda: None,
    ) -> Values:
        known = self.static(condition)
        if isinstance(known, int):
            return (then() if known else otherwise()) or ()
        return self.branch(known, then, otherwise)

    def branch(
        self,
        condition: SSAValue,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] = lambda: None,
    ) -> Values:
        """Like `if_else`, but always a selection, so `then` may end in a `spirv.Return`."""
        return self._select_among([then, otherwise], partial(spirv.BranchConditionalOp, condition))

    def switch(
        self,
        selector: SSAValue,
        cases: dict[int, Callable[[], Values]],
        default: Callable[[], Values],
    ) -> Values:
        if isinstance(known := self.static(selector), int) or not cases:
            return (cases.get(known, default) if isinstance(known, int) else default)()

        def branch(*edges: tuple[Block, Values]) -> Operation:
            typed = SSAValue.get(selector, type=type(self.index_type))
            return spirv.SwitchOp(typed, edges[-1], list(zip(cases, edges, strict=False)))

        return self._select_among([*cases.values(), default], branch)

    def repeat(
        self,
        initial: Values,
        test: Callable[..., Values],
        body: Callable[..., Values] = lambda *values: values,
    ) -> Values:
        """As `scf.while`: `test` gives a condition, and the values for `body` or for after it.

        The loop is left only at the start of a round. Where lanes leave in different rounds,
        lavapipe loses what the early ones computed in the round in which they left.
        """
        results: list[tuple[Join, Values]] = []

        def one_round(_: SSAValue, *carried: SSAValue) -> Values:
            condition, *values = test(*carried)
            join = self.join([value.type for value in values])
            variables = [self.variable(type) for type in join.leaf_types]
            for variable, leaf in zip(variables, join.send(values), strict=True):
                self.place(spirv.StoreOp(variable, leaf))
            results.append((join, variables))
            return [condition, *self.if_else(condition, lambda: body(*values), lambda: carried)]

        self._loop([self.constant(1, i1), *initial], lambda *state: [state[0], *state], one_round)
        ((join, variables),) = results
        return join.receive([self.place(spirv.LoadOp(each)).value for each in variables])

    def variable(self, type: Attribute) -> SSAValue:
        pointer = spirv.PointerType(type, spirv.StorageClassAttr.of("Function"))
        return self.once(object(), lambda: self.place(spirv.VariableOp(pointer)).pointer)

    def _loop(
        self, initial: Values, test: Callable[..., Values], body: Callable[..., Values]
    ) -> Values:
        carried = self.join([value.type for value in initial])
        entry, header, inside, latch = (
            Block(),
            Block(arg_types=carried.leaf_types),
            Block(),
            Block(),
        )
        first = carried.send(initial)
        with self._inside(entry):
            self.place(spirv.BranchOp(header, first))
        self.loop_depth += 1
        with self._inside(header):
            condition, *values = test(*carried.receive(header.args))
            results = self.join([value.type for value in values])
            merge = Block(arg_types=results.leaf_types)
            leaves = results.send(values)
            self.place(spirv.BranchConditionalOp(condition, (inside, ()), (merge, leaves)))
            with self._inside(inside):
                updated = carried.send(body(*values))
                self.place(spirv.BranchOp(latch))
        self.loop_depth -= 1
        for block, end in (
            (latch, spirv.BranchOp(header, updated)),
            (merge, spirv.MergeOp(merge.args)),
        ):
            with self._inside(block):
                self.place(end)
        region = Region([entry, header, inside, latch, merge])
        return results.receive(self.place(spirv.LoopOp(region, merge.arg_types)).results)

    def count(
        self,
        bounds: Values,
        body: Callable[..., Values | None],
        initial: Values = (),
        predicate: str = "slt",
        runs_once: bool = False,
    ) -> Values:
        """As `scf.for`, whose `bounds` are the start, the stop and the step."""
        start, stop, step = bounds
        (low, _), (least, most), (short, long) = map(self.range_of, bounds)
        is_signed = predicate == "slt" or min(low, least, short) >= 0
        largest = whole_range(bits_in(start.type))[1]
        if runs_once or (is_signed and most - low <= max(short, 0)):
            enters = self.compare(predicate, start, stop)
            return self.if_else(enters, lambda: body(start, *initial), lambda: initial)

        def step_on(index: SSAValue, *carried: SSAValue) -> Values:
            if is_signed:
                self.ranges[index] = low, most - 1
            updated = body(index, *carried) or ()
            self.ranges.pop(index, None)
            distance = step
            if self.static(step) != 1 and not (is_signed and most + long <= largest):
                # The last step must not wrap round.
                distance = self.apply("intr.umin", step, self.apply("sub", stop, index))
            return [self.apply("add", index, distance), *updated]

        def test(index: SSAValue, *carried: SSAValue) -> Values:
            return [self.compare(predicate, index, stop), index, *carried]

        return self._loop([start, *initial], test, step_on)[1:]

    def loop(
        self,
        stop: Index,
        body: Callable[..., Values | None],
        initial: Values = (),
        *,
        start: Index = 0,
        step: int = 1,
    ) -> Values:
        """An outermost short loop is unrolled: one over a vector's lanes needs constant indices."""
        rounds = (
            range(start, stop, step) if isinstance(start, int) and isinstance(stop, int) else None
        )
        if rounds is None or len(rounds) > _UNROLLED_ROUNDS or self._unrolls:
            return self.count([*map(self.value, (start, stop, step))], body, initial)
        self._unrolls = True
        for index in rounds:
            initial = body(self.value(index), *initial) or ()
        self._unrolls = False
        return initial

    def enter(self, block: Block) -> Values:
        raise Unsupported("has no form in a kernel; write it with scf loops")


class Join:
    """A place where control flow meets, and values of `types` arrive as scalars of SPIR-V."""

    def __init__(self, b: Emitter, types: Sequence[Attribute], key: object) -> None:
        self._b, self._types, self._key, self._is_used = b, types, key, False
        self.leaf_types = [leaf for type in types for leaf in self._leaf_types(type)]

    def _leaf_types(self, type: Attribute) -> list[Attribute]:
        if is_bundled(type):
            members = member_types(type)
            return self._leaf_types(members[0]) * len(members)
        return [self._b.index_type] * 2 if type == PTR else [carrier_of(type)]

    def send(self, values: Values) -> Values:
        return [leaf for at, value in enumerate(values) for leaf in self._leaves(at, value)]

    def _leaves(self, position: int, value: SSAValue) -> Values:
        if is_bundled(value.type):
            return [leaf for member in members_of(value) for leaf in self._leaves(position, member)]
        if value.type != PTR:
            return [value.value if isinstance(value, Held) else value]
        b, pointer = self._b, as_pointer(value)
        roots = b.knowledge.joined.setdefault((self._key, position), {})
        if not roots.keys() >= set(pointer.roots):
            roots.update(dict.fromkeys(pointer.roots))
            if self._is_used:
                raise Retry
        return [b.value(pointer.tag), b.value(b.bytes_into(pointer))]

    def receive(self, leaves: Values) -> Values:
        self._is_used, remaining = True, iter(leaves)
        return [self._value(at, type, remaining) for at, type in enumerate(self._types)]

    def _value(self, position: int, type: Attribute, leaves: Iterator[SSAValue]) -> SSAValue:
        if is_bundled(type):
            return Bundle(type, [self._value(position, t, leaves) for t in member_types(type)])
        if type == PTR:
            roots = self._b.knowledge.joined.get((self._key, position), {})
            return Pointer(list(roots), next(leaves), next(leaves))
        leaf = next(leaves)
        return leaf if leaf.type == type else Held(type, leaf)


def _drop_unused(region: Region) -> None:
    for block in reversed(region.blocks):
        for op in reversed(list(block.ops)):
            is_harmless = op.has_trait(Pure) or isinstance(op, spirv.LoadOp | spirv.VariableOp)
            if op.regions:
                _drop_unused(op.regions[0])
            elif is_harmless and op.results[0].first_use is None:
                block.erase_op(op)
