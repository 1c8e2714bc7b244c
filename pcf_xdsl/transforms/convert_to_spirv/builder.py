"""The llvm ops that rules ask for, taken apart into scalars and written as spirv ops."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, LocationAttr, VectorType, i32
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Condition, Values
from pcf_xdsl.builders.llvm.ops import Index, OpT
from pcf_xdsl.builders.llvm.types import member_types
from pcf_xdsl.dialects.spirv.attributes import MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.emitter import Emitter
from pcf_xdsl.transforms.convert_to_spirv.memory import Memory, repack
from pcf_xdsl.transforms.convert_to_spirv.scalars import compute
from pcf_xdsl.transforms.convert_to_spirv.values import (
    Bundle,
    Knowledge,
    as_pointer,
    bytes_in,
    is_bundled,
    members_of,
)

_PREDICATES = {
    name: {flag.to_int(): flag.value.lstrip("_") for flag in flags}
    for name, flags in (("icmp", llvm.ICmpPredicateFlag), ("fcmp", llvm.FCmpPredicateFlag))
}
_REDUCE = "intr.vector.reduce."
_COMBINERS = {
    **{name: f"intr.{name}" for name in ("smin", "smax", "umin", "umax")},
    **{"fmin": "intr.minnum", "fmax": "intr.maxnum"},
    **{"fminimum": "intr.minimum", "fmaximum": "intr.maximum"},
}

Failure = tuple[Operation, str]
"""An op that can fail at run time, and what has then gone wrong."""


class KernelBuilder(Emitter):
    def __init__(self, location: LocationAttr, knowledge: Knowledge, name: str) -> None:
        super().__init__(location, knowledge)
        self.memory = Memory(self, name)
        self.failures: list[Failure] = []
        self.status_binding = 0
        self.waits = False
        """Whether the kernel has a barrier or an exchange, which a return would leave waiting."""
        self._tables = 0

    def append(self, op: OpT) -> OpT:
        if op.name not in ("llvm.intr.masked.store", "llvm.intr.masked.scatter"):
            raise Unsupported("has no form in a kernel; rewrite it with other ops")
        row, pointers, mask = op.operands
        for value, pointer, wanted in self._masked_lanes(row, pointers, mask):
            self.if_else(wanted, lambda value=value, pointer=pointer: self.store(value, pointer))
        return op

    hoist = append

    def _masked_lanes(
        self, row: SSAValue, pointers: SSAValue, mask: SSAValue
    ) -> list[tuple[SSAValue, SSAValue, SSAValue]]:
        lanes = members_of(row)
        places = members_of(pointers)
        if not isinstance(pointers, Bundle):
            places = [self.advance(pointers, i, lane.type) for i, lane in enumerate(lanes)]
        return list(zip(lanes, places, members_of(mask), strict=True))

    def _masked_load(self, old: SSAValue, pointer: SSAValue, wanted: SSAValue) -> SSAValue:
        return self.if_else(wanted, lambda: [self.load(pointer, old.type)], lambda: [old])[0]

    def emit(
        self, name: str, operands: Values, type: Attribute, **properties: Attribute
    ) -> SSAValue:
        if name in ("intr.masked.load", "intr.masked.gather"):
            pointers, mask, row = operands
            lanes = self._masked_lanes(row, pointers, mask)
            return Bundle(type, [self._masked_load(*lane) for lane in lanes])
        if name.startswith(_REDUCE):
            kind, terms = name.removeprefix(_REDUCE), [*operands[:-1], *members_of(operands[-1])]
            total = terms[0]
            for term in terms[1:]:
                total = self.apply(_COMBINERS.get(kind, kind), total, term, **properties)
            return total
        if name == "bitcast" and (is_bundled(type) or is_bundled(operands[0].type)):
            lanes = repack(self, members_of(operands[0]), member_types(type)[0])
            return Bundle(type, lanes) if is_bundled(type) else lanes[0]
        if is_bundled(type):
            types = member_types(type)
            rows = [x.members if isinstance(x, Bundle) else [x] * len(types) for x in operands]
            lanes = zip(*rows, strict=True)
            return Bundle(type, [self.emit(name, lane, types[0], **properties) for lane in lanes])
        if name == "getelementptr":
            return self.advance(operands[0], operands[1], properties["elem_type"])
        if isinstance(predicate := properties.get("predicate"), IntegerAttr):
            name += "." + _PREDICATES[name][predicate.value.data]
        given = properties.get("fastmathFlags")
        flags = [flag.value for flag in given.data] if isinstance(given, llvm.FastMathAttr) else ()
        return compute(self, name, operands, type, flags)

    # Rows and aggregates

    def lane(self, row: SSAValue, index: Index) -> SSAValue:
        result, *others = lanes = members_of(row)
        if isinstance(index := self.static(index), int):
            return lanes[index % len(lanes)]
        for number, lane in enumerate(others, 1):
            result = self.select(self.equal(index, number), lane, result)
        return result

    def with_lane(self, row: SSAValue, index: Index, element: SSAValue) -> SSAValue:
        if not isinstance(row, Bundle):
            return element
        index, lanes = self.static(index), enumerate(row.members)
        if isinstance(index, int):
            return Bundle(row.type, [element if i == index else old for i, old in lanes])
        return Bundle(row.type, [self.select(self.equal(index, i), element, x) for i, x in lanes])

    def row(self, elements: Values) -> SSAValue:
        if len(elements) == 1:
            return elements[0]
        return Bundle(VectorType(elements[0].type, [len(elements)]), elements)

    def splat(self, element: SSAValue, width: int) -> SSAValue:
        return self.row([element] * width)

    def shuffle(self, first: SSAValue, second: SSAValue, lanes: Sequence[int]) -> SSAValue:
        both = [*members_of(first), *members_of(second)]
        return Bundle(VectorType(both[0].type, [len(lanes)]), [both[lane] for lane in lanes])

    def field(self, aggregate: SSAValue, type: Attribute, *position: int) -> SSAValue:
        for index in position:
            aggregate = members_of(aggregate)[index]
        return aggregate

    def with_field(self, aggregate: SSAValue, value: SSAValue, *position: int) -> SSAValue:
        if not position:
            return value
        members, (index, *rest) = list(members_of(aggregate)), position
        members[index] = self.with_field(members[index], value, *rest)
        return Bundle(aggregate.type, members)

    # Memory

    def advance(
        self, pointer: SSAValue, count: Index, element: Attribute, *, in_bounds: bool = True
    ) -> SSAValue:
        return self.memory.advance(pointer, count, element)

    def address_bits(self, pointer: SSAValue) -> SSAValue:
        raise Unsupported("asks for an address, which a kernel's memory does not have")

    def size_of(self, type: Attribute) -> Index:
        return bytes_in(type)

    def load(self, pointer: SSAValue, type: Attribute) -> SSAValue:
        return self.memory.load(pointer, type)

    def store(self, value: SSAValue, pointer: SSAValue) -> None:
        self.memory.store(value, pointer)

    def move(self, target: SSAValue, source: SSAValue, count: Index, element: Attribute) -> None:
        """From the last element down, if the target may lie after the source in one root."""
        new, old = as_pointer(target), as_pointer(source)
        descends: Condition = False
        if not set(new.roots).isdisjoint(old.roots):
            descends = self.compare("ugt", self.bytes_into(new), self.bytes_into(old))

        def copy(index: SSAValue) -> None:
            at = self.select(descends, self.sub(self.sub(count, 1), index), index)
            value = self.load(self.advance(source, at, element), element)
            self.store(value, self.advance(target, at, element))

        self.loop(count, copy)

    def stack(
        self, element: Attribute, count: Index = 1, alignment: int = 16, *, hoisted: bool = True
    ) -> SSAValue:
        self._tables += 1
        size = self.range_of(count)[1] * bytes_in(element)
        return self.memory.root((self.site, self._tables), "scratch", "Function", size)

    # Failures

    def require(self, condition: Condition, op: Operation, problem: str) -> None:
        """If `condition` fails, leave the failure's number in the status buffer."""
        if self.static(condition) == 1:
            return
        self.failures.append((op, problem))
        status = self.memory.root("status", "status", "StorageBuffer", binding=self.status_binding)
        status.roots[0].is_written = True
        returns = not (self.waits and self.depth)

        def fail() -> None:
            (cell,) = self.memory.cells(status.roots[0], status, i32)
            self.effect(
                "AtomicUMax",
                *(cell, self.constant(len(self.failures), i32)),
                type=i32,
                memory_scope=ScopeAttr.of("Device"),
                semantics=MemorySemanticsAttr.of("None"),
            )
            if returns:
                self.effect("Return")

        holds = condition if isinstance(condition, SSAValue) else self.compare("eq", 0, 1)
        self.branch(self.pure("LogicalNot", holds), fail)
