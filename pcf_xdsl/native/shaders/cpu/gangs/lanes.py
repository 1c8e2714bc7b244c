"""Values and masks of a gang, as its code is being written."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import BoolAttr, IntegerType, VectorType, i1
from xdsl.ir import Attribute, Block, SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.native.shaders.cpu.gangs.steps import Stride


class Value(NamedTuple):
    """With a stride, `ssa` is the scalar of lane 0. Without, it is a vector of all lanes."""

    ssa: SSAValue
    stride: Stride = None


class Lanes:
    """A mask is an integer with a bit for each lane. Code runs only while some lane is active."""

    def __init__(self, b: FunctionBuilder, count: int) -> None:
        self.b, self.count = b, count
        self.width = max(count, 2)
        self.mask_type = IntegerType(self.width)
        self.active: SSAValue | None = None
        """The mask of the lanes that run. None if it is known that all do."""

    @property
    def mask(self) -> SSAValue:
        return self.active or self.b.constant(-1, self.mask_type)

    def vector_of(self, type: Attribute) -> VectorType:
        return VectorType(type, [self.width])

    def multiples(self, type: Attribute, stride: int) -> SSAValue:
        return self.b.constant_from(self.vector_of(type), (n * stride for n in range(self.width)))

    def wide(self, value: Value) -> SSAValue:
        if value.stride is None:
            return value.ssa
        same = self.b.splat(value.ssa, self.width)
        if not value.stride:
            return same
        return self.b.apply("add", same, self.multiples(value.ssa.type, value.stride))

    def flags(self, mask: SSAValue) -> SSAValue:
        return self.b.emit("bitcast", [mask], self.vector_of(i1))

    def where(self, flags: SSAValue) -> SSAValue:
        """The mask of the active lanes in which `flags` holds."""
        return self.b.apply("and", self.b.emit("bitcast", [flags], self.mask_type), self.mask)

    def blend(self, new: SSAValue, old: SSAValue) -> SSAValue:
        return new if self.active is None else self.b.select(self.flags(self.active), new, old)

    def in_turn(self, action: Callable[[SSAValue], SSAValue | None], type: Attribute) -> SSAValue:
        """Run `action` with the number of each active lane. Gives the vector of its results."""
        b, vector = self.b, self.vector_of(type)
        header = Block(arg_types=[self.mask_type, vector])
        b.jump(header, [self.mask, b.constant(0, vector)])
        left, results = b.enter(header)
        again, done = b.fork(b.compare("ne", left, 0))
        b.enter(again)
        lane = b.apply("intr.cttz", left, is_zero_poison=BoolAttr.from_bool(False))
        lane = b.resize(lane, b.index_type)
        result = action(lane)
        updated = results if result is None else b.with_lane(results, lane, result)
        b.jump(header, [b.apply("and", left, b.apply("sub", left, 1)), updated])
        b.enter(done)
        return results
