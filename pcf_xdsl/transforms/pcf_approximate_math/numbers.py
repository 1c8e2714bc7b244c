"""f32 and i32 values with Python's operators, so that a formula reads as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerAttr, VectorType, f32, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.lanewise import lanewise


def like(type: Attribute, element: Attribute) -> Attribute:
    """`element`, or a vector of it if `type` is one."""
    if isa(type, VectorType[Attribute]):
        return VectorType(element, type.get_shape(), type.scalable_dims)
    return element


@dataclass(frozen=True)
class _Number:
    code: Code
    value: SSAValue

    def _operand(self, other: _Number | float) -> SSAValue:
        if isinstance(other, _Number):
            return other.value
        return self.code.constant(other, self.value.type)

    def _apply(
        self, op: type[Operation], *others: _Number | float, to: Attribute | None = None
    ) -> SSAValue:
        type = self.value.type if to is None else like(self.value.type, to)
        operands = [self.value, *map(self._operand, others)]
        return self.code.value(lanewise(op, operands, type))


class Bits(_Number):
    def __add__(self, other: Bits | int) -> Bits:
        return Bits(self.code, self._apply(arith.AddiOp, other))

    def __sub__(self, other: Bits | int) -> Bits:
        return Bits(self.code, self._apply(arith.SubiOp, other))

    def __lshift__(self, places: int) -> Bits:
        return Bits(self.code, self._apply(arith.ShLIOp, places))

    def __rshift__(self, places: int) -> Bits:
        return Bits(self.code, self._apply(arith.ShRSIOp, places))

    def reinterpreted(self) -> Real:
        return Real(self.code, self._apply(arith.BitcastOp, to=f32))

    def converted(self) -> Real:
        return Real(self.code, self._apply(arith.SIToFPOp, to=f32))


class Real(_Number):
    """No op carries a fast-math flag: the formulas depend on each rounding."""

    def _real(self, op: type[Operation], *others: Real | float) -> Real:
        return Real(self.code, self._apply(op, *others))

    def __add__(self, other: Real | float) -> Real:
        return self._real(arith.AddfOp, other)

    def __sub__(self, other: Real | float) -> Real:
        return self._real(arith.SubfOp, other)

    def __mul__(self, other: Real | float) -> Real:
        return self._real(arith.MulfOp, other)

    def __truediv__(self, other: Real | float) -> Real:
        return self._real(arith.DivfOp, other)

    def __abs__(self) -> Real:
        return self._real(math.AbsFOp)

    def constant(self, number: float) -> Real:
        return Real(self.code, self._operand(number))

    def fma(self, factor: Real | float, addend: Real | float) -> Real:
        return self._real(math.FmaOp, factor, addend)

    def with_sign_of(self, other: Real) -> Real:
        return self._real(math.CopySignOp, other)

    def bits(self) -> Bits:
        return Bits(self.code, self._apply(arith.BitcastOp, to=i32))

    def test(self, predicate: str, other: Real | float) -> SSAValue:
        operands = self.value, self._operand(other)
        number = IntegerAttr(arith.CMPF_COMPARISON_OPERATIONS.index(predicate), i64)
        type = like(self.value.type, i1)
        return self.code.value(lanewise(arith.CmpfOp, operands, type, {"predicate": number}))

    def unless(self, condition: SSAValue, other: Real | float) -> Real:
        """`other` where the condition holds, and this number elsewhere."""
        operands = [condition, self._operand(other), self.value]
        select = lanewise(arith.SelectOp, operands, self.value.type)
        return Real(self.code, self.code.value(select))

    def at_most(self, limit: float) -> Real:
        """NaN stays, as it does in `at_least`."""
        return self.unless(self.test("ogt", limit), limit)

    def at_least(self, limit: float) -> Real:
        return self.unless(self.test("olt", limit), limit)

    def polynomial(self, coefficients: Sequence[float]) -> Real:
        """Lowest power first."""
        result = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result.fma(self, coefficient)
        return result
