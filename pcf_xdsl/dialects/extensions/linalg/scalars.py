"""The scalar arithmetic that the bodies of named ops are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, math
from xdsl.dialects import complex as complex_dialect
from xdsl.dialects.builtin import (
    AnyFloat,
    ComplexType,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    f32,
    f64,
    i1,
    i32,
)
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

_Make = Callable[..., Operation]


class ScalarFunction(NamedTuple):
    """The op that computes a function on each kind of element, where there is one."""

    arity: int
    on_floats: _Make
    on_integers: _Make | None = None
    on_booleans: _Make | None = None
    on_complex: _Make | None = None


_MATH = {
    "abs": math.AbsFOp, "acos": math.AcosOp, "acosh": math.AcoshOp, "asin": math.AsinOp,
    "asinh": math.AsinhOp, "atan": math.AtanOp, "atanh": math.AtanhOp, "ceil": math.CeilOp,
    "cos": math.CosOp, "erf": math.ErfOp, "exp": math.ExpOp, "floor": math.FloorOp,
    "log": math.LogOp, "log10": math.Log10Op, "log1p": math.Log1pOp, "log2": math.Log2Op,
    "negf": arith.NegfOp, "round": math.RoundOp, "rsqrt": math.RsqrtOp, "sin": math.SinOp,
    "sqrt": math.SqrtOp, "tan": math.TanOp, "tanh": math.TanhOp,
}  # fmt: skip


def _refuse_unsigned_division(lhs: SSAValue, rhs: SSAValue) -> Operation:
    raise VerifyException(f"div_unsigned is not defined on {lhs.type}")


FUNCTIONS = {name: ScalarFunction(1, make) for name, make in _MATH.items()} | {
    "reciprocal": ScalarFunction(1, arith.DivfOp),
    "square": ScalarFunction(1, arith.MulfOp),
    "add": ScalarFunction(2, arith.AddfOp, arith.AddiOp, arith.OrIOp, complex_dialect.AddOp),
    "sub": ScalarFunction(2, arith.SubfOp, arith.SubiOp, None, complex_dialect.SubOp),
    "mul": ScalarFunction(2, arith.MulfOp, arith.MuliOp, arith.AndIOp, complex_dialect.MulOp),
    "div": ScalarFunction(2, arith.DivfOp, arith.DivSIOp, None, complex_dialect.DivOp),
    "div_unsigned": ScalarFunction(2, _refuse_unsigned_division, arith.DivUIOp),
    "max_signed": ScalarFunction(2, arith.MaximumfOp, arith.MaxSIOp, arith.MaxSIOp),
    "min_signed": ScalarFunction(2, arith.MinimumfOp, arith.MinSIOp, arith.MinSIOp),
    "max_unsigned": ScalarFunction(2, arith.MaximumfOp, arith.MaxUIOp, arith.MaxUIOp),
    "min_unsigned": ScalarFunction(2, arith.MinimumfOp, arith.MinUIOp, arith.MinUIOp),
    "powf": ScalarFunction(2, math.PowFOp),
    "select": ScalarFunction(3, arith.SelectOp, arith.SelectOp, arith.SelectOp, arith.SelectOp),
}


@dataclass(frozen=True)
class Scalars:
    """Appends scalar ops to `block`. With `unsigned`, casts take integers as unsigned."""

    block: Block
    unsigned: bool = False

    def add(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def constant(self, value: float, type: Attribute) -> SSAValue:
        if isinstance(type, AnyFloat):
            return self.add(arith.ConstantOp(FloatAttr(value, type)))
        assert isa(type, IntegerType | IndexType)
        return self.add(arith.ConstantOp(IntegerAttr(int(value), type)))

    def apply(self, name: str, *operands: SSAValue) -> SSAValue:
        """The function `name` of `FUNCTIONS`, by the op for the operands' type."""
        function, type = FUNCTIONS[name], operands[-1].type
        if name in ("reciprocal", "square") and isinstance(type, AnyFloat):
            operands = (self.constant(1, type) if name == "reciprocal" else operands[0], *operands)
        make = None
        if isinstance(type, AnyFloat):
            make = function.on_floats
        elif isinstance(type, IntegerType | IndexType):
            make = function.on_booleans if type == i1 else function.on_integers
        elif isinstance(type, ComplexType):
            make = function.on_complex
        if make is None:
            raise VerifyException(f"{name} is not defined on {type}")
        return self.add(make(*operands))

    def cast(self, value: SSAValue, to: Attribute) -> SSAValue:
        """`value` converted to the type `to`, as MLIR's named ops convert their inputs."""
        source = value.type
        if source == to:
            return value
        if isa(to, ComplexType):
            return self._cast_to_complex(value, to)
        if isa(source, IndexType) and isa(to, IntegerType):
            return self.add(arith.IndexCastOp(value, to))
        if isa(source, IntegerType) and isa(to, IntegerType) and source.width != to.width:
            widen = arith.ExtUIOp if self.unsigned else arith.ExtSIOp
            return self.add((widen if to.bitwidth > source.bitwidth else arith.TruncIOp)(value, to))
        if isa(source, IntegerType) and isinstance(to, AnyFloat):
            return self.add((arith.UIToFPOp if self.unsigned else arith.SIToFPOp)(value, to))
        if isinstance(source, AnyFloat) and isa(to, IntegerType):
            return self.add((arith.FPToUIOp if self.unsigned else arith.FPToSIOp)(value, to))
        if isinstance(source, AnyFloat) and isinstance(to, AnyFloat):
            if source.bitwidth == to.bitwidth < f32.bitwidth:
                return self.cast(self.cast(value, f32), to)
            resize = arith.ExtFOp if to.bitwidth > source.bitwidth else arith.TruncFOp
            return self.add(resize(value, to))
        raise VerifyException(f"cannot convert an element of {source} to {to}")

    def _cast_to_complex(self, value: SSAValue, to: ComplexType) -> SSAValue:
        part = to.element_type
        if isa(value.type, ComplexType):
            real, imaginary = (
                self.cast(self.add(take(value)), part)
                for take in (complex_dialect.ReOp, complex_dialect.ImOp)
            )
        else:
            real, imaginary = self.cast(value, part), self.constant(0, part)
        return self.add(complex_dialect.CreateOp(real, imaginary, to))


Body = Callable[[Scalars, Sequence[SSAValue]], SSAValue]
"""Builds what a named op yields from its block arguments, of which the last is the output's."""


def converted(scalars: Scalars, args: Sequence[SSAValue]) -> SSAValue:
    return scalars.cast(args[0], args[-1].type)


def elementwise(name: str) -> Body:
    return lambda scalars, args: scalars.apply(name, *args[:-1])


def multiply_add(scalars: Scalars, args: Sequence[SSAValue]) -> SSAValue:
    """`out + a * b`. With four inputs, the last two are zero points to subtract first."""
    *inputs, out = args
    factors: list[SSAValue] = []
    for position in (0, 1):
        factor = scalars.cast(inputs[position], out.type)
        if zero_points := inputs[2:]:
            factor = scalars.apply("sub", factor, scalars.cast(zero_points[position], out.type))
        factors.append(factor)
    return scalars.apply("add", out, scalars.apply("mul", *factors))


def pooled(name: str) -> Body:
    return lambda scalars, args: scalars.apply(name, args[-1], converted(scalars, args))


def random_number(scalars: Scalars, args: Sequence[SSAValue]) -> SSAValue:
    """Two rounds of a linear congruential generator, scaled to lie between two bounds."""
    low, high, state, out = args
    for dim in (0, 1):
        index = scalars.cast(scalars.add(IndexOp(dim)), i32)
        state = scalars.apply("add", index, state)
        state = scalars.apply("mul", state, scalars.constant(1103515245, i32))
        state = scalars.apply("add", state, scalars.constant(12345, i32))
    positive = scalars.apply("add", scalars.constant(2**31 - 1, f64), scalars.cast(state, f64))
    width = scalars.apply("sub", high, low)
    scale = scalars.apply("mul", width, scalars.constant(2.3283064e-10, f64))
    return scalars.cast(scalars.apply("add", scalars.apply("mul", positive, scale), low), out.type)
