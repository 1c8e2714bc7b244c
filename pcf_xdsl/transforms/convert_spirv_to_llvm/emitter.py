"""Short spellings of the llvm ops that the patterns build."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntAttr,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.types import lanes_of, scalar_of, shaped_like
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import POINTER

Operand = SSAValue | float
"""A number stands for a constant of the type of the values beside it."""


def byte_array(size: int) -> Attribute:
    return llvm.LLVMArrayType(IntAttr(size), i8)


def member_types(type: Attribute) -> Sequence[Attribute]:
    """The members of an LLVM struct, array or vector."""
    if isinstance(type, llvm.LLVMStructType):
        return type.types.data
    if isinstance(type, llvm.LLVMArrayType):
        return [type.type] * type.size.data
    return [scalar_of(type)] * lanes_of(type)


def _reads_back(number: float) -> bool:
    """xDSL misreads a float in `dense<...>` that it prints in hexadecimal, and drops a -0.0."""
    return abs(number) < 1e6 and (number != 0 or math.copysign(1, number) > 0)


@dataclass(frozen=True)
class Emitter:
    builder: Builder

    def __call__(
        self, name: str, *operands: Operand, type: Attribute | None = None, **properties: Attribute
    ) -> SSAValue:
        """The result of `llvm.<name>`, whose type is by default that of its operands."""
        values = self._values(operands)
        op = create(name, values, type or values[0].type, **properties)
        return self.builder.insert(op).results[0]

    def _values(self, operands: Sequence[Operand]) -> list[SSAValue]:
        types = [operand.type for operand in operands if isinstance(operand, SSAValue)]
        return [x if isinstance(x, SSAValue) else self.constant(types[0], x) for x in operands]

    def constant(self, type: Attribute, number: float) -> SSAValue:
        """A scalar, or a vector with `number` in each component."""
        return self.constant_from(type, iter([number] * lanes_of(type)))

    def constant_from(self, type: Attribute, scalars: Iterator[float]) -> SSAValue:
        """A constant of any type, which takes as many of `scalars` as it needs."""
        scalar = scalar_of(type)
        if not isa(scalar, IntegerType | AnyFloat):
            return self.compose(type, [self.constant_from(t, scalars) for t in member_types(type)])
        numbers = [next(scalars) for _ in range(lanes_of(type))]
        value: Attribute
        if isinstance(scalar, IntegerType):
            half = 2 ** (scalar.bitwidth - 1)
            signed = [(int(number) + half) % (2 * half) - half for number in numbers]
            if type == scalar:
                value = IntegerAttr(signed[0], scalar)
            else:
                value = DenseIntOrFPElementsAttr.from_list(
                    VectorType(scalar, [len(signed)]), signed
                )
        elif type == scalar:
            value = FloatAttr(float(numbers[0]), scalar)
        elif all(map(_reads_back, numbers)):
            value = DenseIntOrFPElementsAttr.from_list(VectorType(scalar, [len(numbers)]), numbers)
        else:
            bits = (int.from_bytes(scalar.pack([number]), "little") for number in numbers)
            words = self.constant_from(shaped_like(type, IntegerType(scalar.bitwidth)), bits)
            return self("bitcast", words, type=type)
        return self("mlir.constant", type=type, value=value)

    def compare(self, predicate: str, x: Operand, y: Operand) -> SSAValue:
        x, y = self._values([x, y])
        if isinstance(scalar_of(x.type), AnyFloat):
            name, flag = "fcmp", llvm.FCmpPredicateFlag(predicate)
        else:
            name, flag = "icmp", llvm.ICmpPredicateFlag(predicate)
        number = IntegerAttr(flag.to_int(), i64)
        return self(name, x, y, type=shaped_like(x.type, i1), predicate=number)

    def select(self, condition: SSAValue, x: Operand, y: Operand) -> SSAValue:
        x, y = self._values([x, y])
        return self("select", condition, x, y, type=x.type)

    def resize(self, value: SSAValue, scalar: Attribute, extend: str = "zext") -> SSAValue:
        """`value` with components of another width; `extend` is zext, sext or fpext."""
        old, new = width_of(value.type), width_of(scalar)
        if old == new:
            return value
        narrow = "fptrunc" if extend == "fpext" else "trunc"
        return self(extend if old < new else narrow, value, type=shaped_like(value.type, scalar))

    def extract(self, composite: SSAValue, index: int) -> SSAValue:
        type = composite.type
        if isa(type, VectorType):
            position = self.constant(i32, index)
            return self("extractelement", composite, position, type=type.element_type)
        member = type.type if isinstance(type, llvm.LLVMArrayType) else member_types(type)[index]
        position = DenseArrayBase.from_list(i64, [index])
        return self("extractvalue", composite, type=member, position=position)

    def insert(self, composite: SSAValue, index: int, member: SSAValue) -> SSAValue:
        if isa(composite.type, VectorType):
            return self("insertelement", composite, member, self.constant(i32, index))
        position = DenseArrayBase.from_list(i64, [index])
        return self("insertvalue", composite, member, position=position)

    def members(self, composite: SSAValue) -> list[SSAValue]:
        return [self.extract(composite, i) for i in range(len(member_types(composite.type)))]

    def compose(self, type: Attribute, members: Sequence[SSAValue]) -> SSAValue:
        composite = self("mlir.undef", type=type)
        for index, member in enumerate(members):
            composite = self.insert(composite, index, member)
        return composite

    def lanes(self, value: SSAValue) -> list[SSAValue]:
        """The components of a vector; a scalar is its own."""
        return self.members(value) if isa(value.type, VectorType) else [value]

    def spread(self, scalar: SSAValue, like: SSAValue) -> SSAValue:
        """`scalar`, in as many components as `like` has."""
        if not isa(like.type, VectorType):
            return scalar
        return self.compose(shaped_like(like.type, scalar.type), [scalar] * lanes_of(like.type))

    def per_lane(self, action: Callable[..., SSAValue], *values: SSAValue) -> SSAValue:
        results = [action(*lane) for lane in zip(*map(self.lanes, values), strict=True)]
        return results[0] if len(results) == 1 else self.compose(values[0].type, results)

    def fold(self, name: str, values: Sequence[SSAValue]) -> SSAValue:
        """`values` combined from left to right by `llvm.<name>`."""
        total = values[0]
        for value in values[1:]:
            total = self(name, total, value)
        return total

    def advance(self, pointer: SSAValue, stride: int, index: SSAValue | None = None) -> SSAValue:
        """The address `stride` bytes on, or `index` times as many. The index is signed."""
        if index is None and stride == 0:
            return pointer
        if index is None and 0 < stride < 2**31:
            op = llvm.GEPOp(pointer, [stride], i8)
        else:
            if index is None:
                stride, index = 1, self.constant(i64, stride)
            op = llvm.GEPOp(pointer, [llvm.GEP_USE_SSA_VAL], byte_array(stride), [index], POINTER)
        return self.builder.insert(op).result

    def allocate(self, type: Attribute, alignment: int) -> SSAValue:
        return self.builder.insert(llvm.AllocaOp(self.constant(i32, 1), type, alignment)).res
