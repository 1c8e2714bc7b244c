"""The math ops that GLSL.std.450 lacks, or defines only for some operands."""

import math
from collections.abc import Callable
from functools import cache, partial

from xdsl.builder import Builder
from xdsl.dialects import scf
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, f32, f64, i1, i32
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects.spirv.types import struct_of
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.builder import KernelBuilder
from pcf_xdsl.transforms.convert_to_spirv.scalars import bits_of
from pcf_xdsl.transforms.convert_to_spirv.translator import KernelTranslator, Rules
from pcf_xdsl.transforms.convert_to_spirv.values import bits_in, members_of
from pcf_xdsl.transforms.lower_to_llvm import RULES as LLVM_RULES
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import Site, rowwise
from pcf_xdsl.transforms.lower_to_llvm.translator import Results
from pcf_xdsl.transforms.pcf_approximate_math.formulas import FORMULAS
from pcf_xdsl.transforms.pcf_approximate_math.numbers import Real

RULES = Rules()

_SERIES_TERMS = 9
_FRACTION_TERMS = 24
"""Enough for the continued fraction of erfc to reach f32's precision from 1.25 on."""


@cache
def _polynomial_body(name: str) -> Region:
    block = Block(arg_types=[f32])
    code = Code(Builder(InsertPoint.at_end(block)))
    code.insert(scf.YieldOp(FORMULAS[f"math.{name}"](Real(code, block.args[0])).value))
    return Region(block)


def _polynomial(name: str, t: KernelTranslator, x: SSAValue) -> SSAValue:
    (result,) = t.region(_polynomial_body(name), [(x,)], "scf.yield", [f32])
    assert isinstance(result, tuple)
    return result[0]


def _size(b: KernelBuilder, x: SSAValue) -> SSAValue:
    return b.apply("intr.fabs", x)


def _device(name: str, t: KernelTranslator, x: SSAValue) -> SSAValue:
    return t.b.pure(f"GL.{name}", x)


def _logarithm(name: str, t: KernelTranslator, x: SSAValue) -> SSAValue:
    b = t.b
    result = b.select(b.compare("oeq", x, 0), -math.inf, b.pure(f"GL.{name}", x))
    result = b.select(b.compare("oeq", x, math.inf), math.inf, result)
    return b.select(b.compare("ult", x, 0), math.nan, result)


def _atan2(t: KernelTranslator, y: SSAValue, x: SSAValue) -> SSAValue:
    """Devices may be off by 4,096 units. This is Taylor's series for half the angle to an axis."""
    b, rise, run = t.b, _size(t.b, y), _size(t.b, x)
    is_steep = b.compare("ogt", rise, run)
    slope = b.apply("fdiv", b.select(is_steep, run, rise), b.select(is_steep, rise, run))
    slope = b.select(b.compare("oeq", rise, 0), 0, b.select(b.compare("oeq", rise, run), 1, slope))
    length = b.pure("GL.Sqrt", b.apply("intr.fma", slope, slope, 1))
    half = b.apply("fdiv", slope, b.apply("fadd", length, 1))
    series, square = b.constant(0, f32), b.apply("fmul", half, half)
    for term in reversed(range(_SERIES_TERMS)):
        series = b.apply("intr.fma", series, square, 2 * (-1) ** term / (2 * term + 1))
    angle = b.apply("fmul", series, half)
    angle = b.select(is_steep, b.apply("fsub", math.pi / 2, angle), angle)
    angle = b.select(b.compare("slt", bits_of(b, x), 0), b.apply("fsub", math.pi, angle), angle)
    return b.select(b.compare("uno", x, y), math.nan, b.apply("intr.copysign", angle, y))


def _other_leg(b: KernelBuilder, x: SSAValue) -> SSAValue:
    return b.apply("intr.sqrt", b.apply("fmul", b.apply("fsub", 1, x), b.apply("fadd", 1, x)))


def _asin(t: KernelTranslator, x: SSAValue) -> SSAValue:
    return _atan2(t, x, _other_leg(t.b, x))


def _acos(t: KernelTranslator, x: SSAValue) -> SSAValue:
    return _atan2(t, _other_leg(t.b, x), x)


def _atan(t: KernelTranslator, x: SSAValue) -> SSAValue:
    return _atan2(t, x, t.b.constant(1, f32))


def _power(t: KernelTranslator, x: SSAValue, y: SSAValue) -> SSAValue:
    """`Pow` is undefined for a negative base, and for 0 to a power that is not positive."""
    b, size, half = t.b, _size(t.b, x), t.b.apply("fmul", y, 0.5)
    is_whole = b.compare("oeq", b.apply("intr.floor", y), y)
    is_odd = b.apply("and", is_whole, b.compare("one", b.apply("intr.floor", half), half))
    is_infinite = b.compare("oeq", size, math.inf)
    is_extreme = b.fold(
        "or", [is_infinite, b.compare("oeq", x, 0), b.compare("oeq", _size(b, y), math.inf)]
    )
    vanishes = b.apply("xor", b.compare("ogt", size, 1), b.compare("ogt", y, 0))
    limit = b.select(vanishes, b.constant(0, f32), math.inf)
    result = b.select(is_extreme, limit, b.pure("GL.Pow", size, y))
    result = b.select(b.compare("oeq", size, 1), 1, result)
    result = b.select(is_odd, b.apply("intr.copysign", result, x), result)
    is_complex = b.select(b.apply("or", is_whole, is_infinite), 0, b.compare("olt", x, 0))
    result = b.select(b.apply("or", is_complex, b.compare("uno", x, y)), math.nan, result)
    return b.select(b.apply("or", b.compare("oeq", y, 0), b.compare("oeq", x, 1)), 1, result)


def _cube_root(t: KernelTranslator, x: SSAValue) -> SSAValue:
    return t.b.apply("intr.copysign", _power(t, _size(t.b, x), t.b.constant(1 / 3, f32)), x)


def _erfc(t: KernelTranslator, x: SSAValue) -> SSAValue:
    b = t.b
    fraction = far = b.pure("GL.FMin", x, b.constant(11, f32))
    for term in range(_FRACTION_TERMS, 0, -1):
        fraction = b.apply("fadd", far, b.apply("fdiv", term / 2, fraction))
    bell = b.pure("GL.Exp", b.apply("fneg", b.apply("fmul", far, far)))
    tail = b.apply("fdiv", bell, b.apply("fmul", fraction, math.sqrt(math.pi)))
    return b.select(b.compare("ogt", x, 1.25), tail, b.apply("fsub", 1, _polynomial("erf", t, x)))


# Devices compute these from exp and log, and so lose small operands.


def _sinh(t: KernelTranslator, x: SSAValue) -> SSAValue:
    b, grown = t.b, _polynomial("expm1", t, _size(t.b, x))
    twice = b.apply("fadd", grown, b.apply("fdiv", grown, b.apply("fadd", grown, 1)))
    near = b.apply("intr.copysign", b.apply("fmul", twice, 0.5), x)
    return b.select(b.compare("olt", _size(b, x), 1), near, b.pure("GL.Sinh", x))


def _log_of_sum(t: KernelTranslator, size: SSAValue, excess: SSAValue) -> SSAValue:
    """log(1 + excess), where that is log(2 size) for a large size."""
    b = t.b
    far = b.apply("fadd", _logarithm("Log", t, size), math.log(2))
    return b.select(b.compare("ogt", size, 2**12), far, _polynomial("log1p", t, excess))


def _asinh(t: KernelTranslator, x: SSAValue) -> SSAValue:
    b, size, square = t.b, _size(t.b, x), t.b.apply("fmul", x, x)
    root = b.apply("fadd", b.pure("GL.Sqrt", b.apply("fadd", square, 1)), 1)
    excess = b.apply("fadd", size, b.apply("fdiv", square, root))
    return b.apply("intr.copysign", _log_of_sum(t, size, excess), x)


def _acosh(t: KernelTranslator, x: SSAValue) -> SSAValue:
    b, above = t.b, t.b.apply("fsub", x, 1)
    root = b.pure("GL.Sqrt", b.apply("fmul", above, b.apply("fadd", x, 1)))
    return b.select(
        b.compare("olt", x, 1), math.nan, _log_of_sum(t, x, b.apply("fadd", above, root))
    )


def _atanh(t: KernelTranslator, x: SSAValue) -> SSAValue:
    b, size = t.b, _size(t.b, x)
    excess = b.apply("fdiv", b.apply("fadd", size, size), b.apply("fsub", 1, size))
    return b.apply("intr.copysign", b.apply("fmul", _polynomial("log1p", t, excess), 0.5), x)


_ON_F32: dict[str, Callable[..., SSAValue]] = {
    **{name.lower(): partial(_device, name) for name in ("Exp", "Exp2", "Sin", "Cos", "Tan")},
    "cosh": partial(_device, "Cosh"),
    **{name.lower(): partial(_logarithm, name) for name in ("Log", "Log2")},
    **{"asin": _asin, "acos": _acos, "atan": _atan},
    **{name: partial(_polynomial, name) for name in ("erf", "expm1", "log1p", "log10", "tanh")},
    **{"atan2": _atan2, "powf": _power, "cbrt": _cube_root, "erfc": _erfc},
    **{"sinh": _sinh, "asinh": _asinh, "acosh": _acosh, "atanh": _atanh},
}


@RULES(*(f"math.{name}" for name in (*_ON_F32, "sincos")))
def _in_single_precision(t: KernelTranslator, op: Operation) -> Results | None:
    if get_element_type_or_self(op.results[0].type) == f64:
        raise Unsupported("works on f64, and Vulkan has it only for f32; use arith.truncf first")
    name = op.name.removeprefix("math.")

    def formula(site: Site, *rows: SSAValue) -> tuple[SSAValue, ...]:
        b, singles = t.b, [t.b.resize(row, f32) for row in rows]
        functions = [_ON_F32[each] for each in (("sin", "cos") if name == "sincos" else (name,))]
        return tuple(b.resize(b.per_lane(partial(f, t), *singles), site.type) for f in functions)

    return rowwise(formula)(t, op)


@RULES("math.fpowi")
def _integer_power(t: KernelTranslator, op: Operation) -> Results | None:
    b = t.b

    def multiply(bits: SSAValue, result: SSAValue, factor: SSAValue) -> Values:
        result = b.select(b.resize(bits, i1), b.apply("fmul", result, factor), result)
        return b.apply("lshr", bits, 1), result, b.apply("fmul", factor, factor)

    def power(base: SSAValue, exponent: SSAValue) -> SSAValue:
        wide = b.resize(base, f64 if base.type == f64 else f32)
        count = b.select(b.compare("slt", exponent, 0), b.apply("sub", 0, exponent), exponent)
        state: Values = [count, b.constant(1, wide.type), wide]
        if isinstance(known := b.static(exponent), int):
            for _ in range(abs(known).bit_length()):
                state = multiply(*state)
        else:
            state = b.repeat(state, lambda *xs: [b.compare("ne", xs[0], 0), *xs], multiply)
        result = b.select(b.compare("slt", exponent, 0), b.apply("fdiv", 1, state[1]), state[1])
        return b.resize(result, base.type)

    def formula(site: Site, *rows: SSAValue) -> SSAValue:
        return b.per_lane(power, *rows)

    return rowwise(formula)(t, op)


@RULES("arith.mulsi_extended", "arith.mului_extended")
def _multiply_extended(t: KernelTranslator, op: Operation) -> Results | None:
    """SPIR-V's own op needs no integers of twice the width."""
    b, type = t.b, members_of(t.scalar(op.operands[0]))[0].type
    if bits_in(type) not in (32, 64):
        return LLVM_RULES[op.name](t, op)

    def high(*factors: SSAValue) -> SSAValue:
        name = "SMulExtended" if "mulsi" in op.name else "UMulExtended"
        pair, second = b.pure(name, *factors, type=struct_of([type] * 2)), IntegerAttr(1, i32)
        return b.effect("CompositeExtract", pair, type=type, indices=ArrayAttr([second]))[0]

    def formula(site: Site, *rows: SSAValue) -> tuple[SSAValue, ...]:
        return b.apply("mul", *rows), b.per_lane(high, *rows)

    return rowwise(formula)(t, op)
