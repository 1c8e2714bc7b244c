"""The loads, stores and atomics of a gang, each checked against the size of its variable."""

from collections.abc import Callable, Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, i1, i8, i32, i64
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm.ops import folded
from pcf_xdsl.builders.llvm.types import integer_width, least_bytes
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.native.shaders.cpu.bounds import UNKNOWN_BUFFER, BoundsChecks, clear
from pcf_xdsl.native.shaders.cpu.gangs.lanes import Lanes, Value
from pcf_xdsl.native.shaders.cpu.gangs.steps import Address, Kind, Memory, Register, Step
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import round_up

FRAME_ALIGNMENT = 64


class Frame:
    """What a gang keeps in memory: its private arrays, and its registers while it waits."""

    def __init__(self, lanes: Lanes, base: SSAValue) -> None:
        self._b, self._base = lanes.b, base
        self._offsets: dict[object, int] = {}
        self.size = 0

    def slot(self, key: object, size: int) -> SSAValue:
        if key not in self._offsets:
            alignment = min(FRAME_ALIGNMENT, 1 << size.bit_length())
            self._offsets[key] = round_up(self.size, alignment)
            self.size = self._offsets[key] + size
        return self._b.advance(self._base, self._offsets[key], i8)


class Accesses:
    def __init__(
        self, lanes: Lanes, frame: Frame, checks: BoundsChecks, read: Callable[[Register], Value]
    ) -> None:
        self._lanes, self._b, self._frame = lanes, lanes.b, frame
        self._checks, self._read = checks, read

    def write(self, step: Step, address: Address, is_uniform: bool) -> SSAValue | None:
        """The code of a step. Gives its result, if it has one: a scalar if `is_uniform`."""
        b, lanes, memory = self._b, self._lanes, address.memory
        offsets = self._offsets(address)
        if step.kind is Kind.SIZE:
            if memory is None or not is_uniform:
                raise OpError(step.origin, UNKNOWN_BUFFER)
            return b.apply("intr.usub.sat", self._size(memory), offsets.ssa)
        if step.kind is Kind.CLEAR and memory is not None:
            return clear(b, self._base(memory), self._gang_bytes(memory))
        if step.kind is Kind.FILL and step.source and (table := step.source.base):
            size, targets = step.source.least_size, self._pointers(*self._place(memory, offsets))
            lanes.in_turn(lambda lane: b.move(b.lane(targets, lane), table, size, i8), i1)
            return None
        if step.kind is Kind.POINTER:
            base, offsets = self._place(memory, offsets)
            return self._sum(Value(b.address_bits(base), 0), offsets, as_vector=not is_uniform).ssa
        if memory is not None:
            self._check(step, address, memory, offsets)
        base, offsets = self._place(memory, offsets)
        operands = [self._read(operand) for operand in step.operands]
        if step.kind is Kind.SERIAL:
            return self._serial(step, self._pointers(base, offsets), operands)
        if step.kind is Kind.LOAD:
            return self._load(step.moved_type, base, offsets, is_uniform)
        return self._store(step.moved_type, base, offsets, operands[0])

    # Addresses

    def _sum(self, x: Value, y: Value, as_vector: bool = False) -> Value:
        if as_vector or x.stride is None or y.stride is None:
            return Value(self._b.apply("add", self._lanes.wide(x), self._lanes.wide(y)))
        return Value(self._b.apply("add", x.ssa, y.ssa), x.stride + y.stride)

    def _scaled(self, x: Value, factor: int) -> Value:
        return Value(self._b.apply("mul", x.ssa, factor), x.stride and x.stride * factor)

    def _offsets(self, address: Address) -> Value:
        total = Value(self._b.constant(address.offset, i64), 0)
        indices = [(self._read(index), stride) for index, stride in address.terms]
        for index, stride in sorted(indices, key=lambda term: term[0].stride is None):
            if index.stride and integer_width(index.ssa.type) < 32:
                index = Value(self._lanes.wide(index))  # It may wrap from one lane to the next.
            extended = Value(self._b.resize(index.ssa, i64, signed=True), index.stride)
            total = self._sum(total, self._scaled(extended, stride))
        return total

    def _gang_bytes(self, memory: Memory) -> int:
        return round_up(memory.least_size, memory.unit or 1) * self._lanes.width

    def _base(self, memory: Memory) -> SSAValue:
        return memory.base or self._frame.slot(memory, self._gang_bytes(memory))

    def _size(self, memory: Memory) -> SSAValue:
        return memory.size or self._b.constant(memory.least_size, i64)

    def _place(self, memory: Memory | None, offsets: Value) -> tuple[SSAValue, Value]:
        """Where the bytes at `offsets` of each lane's view of the variable lie."""
        b = self._b
        if memory is None:
            is_uniform = offsets.stride == 0
            bits = offsets.ssa if is_uniform else self._lanes.wide(offsets)
            return b.null(), Value(bits, 0 if is_uniform else None)
        if memory.is_private:
            if memory.unit < memory.least_size:
                offsets = self._scaled(offsets, self._lanes.width)
            offsets = self._sum(offsets, Value(b.constant(0, i64), memory.unit))
        return self._base(memory), offsets

    def _at(self, base: SSAValue, offsets: SSAValue) -> SSAValue:
        """For one offset or a vector of them."""
        b, is_vector = self._b, offsets.type != i64
        if base is b.null():
            return b.emit(
                "inttoptr", [offsets], self._lanes.vector_of(base.type) if is_vector else base.type
            )
        bases = b.splat(base, self._lanes.width) if is_vector else base
        return b.advance(bases, offsets, i8, in_bounds=False)

    def _pointers(self, base: SSAValue, offsets: Value) -> SSAValue:
        return self._at(base, self._lanes.wide(offsets))

    def _check(self, step: Step, address: Address, memory: Memory, offsets: Value) -> None:
        b, lanes, width = self._b, self._lanes, least_bytes(step.moved_type)
        if not address.terms and 0 <= address.offset <= memory.least_size - width:
            return
        starts = b.apply("intr.usub.sat", self._size(memory), width - 1)
        problem = f"{'reads' if step.name == 'load' else 'writes'} outside {memory.description}"

        def check_each_lane() -> None:
            outside = b.compare("uge", lanes.wide(offsets), b.splat(starts, lanes.width))
            self._checks.insist(b, b.compare("eq", lanes.where(outside), 0), step.origin, problem)

        if offsets.stride == 0:
            self._checks.insist(b, b.compare("ult", offsets.ssa, starts), step.origin, problem)
        elif offsets.stride is not None and 0 < offsets.stride < 2**32:
            room = b.apply("intr.usub.sat", starts, offsets.stride * (lanes.width - 1))
            b.if_else(b.compare("uge", offsets.ssa, room), check_each_lane)
        else:
            check_each_lane()

    # Accesses

    def _harmless(self, base: SSAValue, offsets: Value) -> list[SSAValue]:
        """Pointers and flags for a gather or scatter of all lanes, which needs no branch."""
        b, lanes = self._b, self._lanes
        spare = b.splat(self._frame.slot("spare", 8), lanes.width)
        return [
            lanes.blend(self._pointers(base, offsets), spare),
            b.constant(1, lanes.vector_of(i1)),
        ]

    def _load(self, type: Attribute, base: SSAValue, offsets: Value, is_uniform: bool) -> SSAValue:
        b, lanes = self._b, self._lanes
        if is_uniform:
            return b.load(self._at(base, offsets.ssa), type)
        vector, alignment = lanes.vector_of(type), IntegerAttr(least_bytes(type), i32)
        if offsets.stride != least_bytes(type):
            name, operands = "gather", self._harmless(base, offsets)
        else:
            name, operands = "load", [self._at(base, offsets.ssa), lanes.flags(lanes.mask)]
        operands.append(b.constant(0, vector))
        return b.emit(f"intr.masked.{name}", operands, vector, alignment=alignment)

    def _store(self, type: Attribute, base: SSAValue, offsets: Value, value: Value) -> None:
        b, lanes = self._b, self._lanes
        if offsets.stride == 0 and value.stride == 0:
            return b.store(value.ssa, self._at(base, offsets.ssa))
        values, alignment = lanes.wide(value), IntegerAttr(least_bytes(type), i32)
        if offsets.stride != least_bytes(type):
            operands = values, *self._harmless(base, offsets)
            b.append(create("intr.masked.scatter", operands, alignment=alignment))
            return None
        start = self._at(base, offsets.ssa)

        def store_some() -> None:
            operands = values, start, lanes.flags(lanes.mask)
            b.append(create("intr.masked.store", operands, alignment=alignment))

        # A masked store is slow on some processors, even with every lane set.
        is_whole = folded(lanes.mask) == -1 or b.compare("eq", lanes.mask, -1)
        b.if_else(is_whole, lambda: b.store(values, start), store_some)
        return None

    def _serial(self, step: Step, pointers: SSAValue, operands: Sequence[Value]) -> SSAValue:
        b, type = self._b, step.moved_type
        vectors = [pointers, *map(self._lanes.wide, operands)]

        def access(lane: SSAValue) -> SSAValue | None:
            own = [b.lane(vector, lane) for vector in vectors]
            if step.name == "store":
                b.append(create("store", own[::-1], None, **step.properties))
                return None
            if step.name == "cmpxchg":
                pair = llvm.LLVMStructType.from_type_list([type, i1])
                return b.member(b.emit(step.name, own, pair, **step.properties), 0)
            return b.emit(step.name, own, type, **step.properties)

        return self._lanes.in_turn(access, type)
