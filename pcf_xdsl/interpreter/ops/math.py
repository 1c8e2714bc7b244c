"""The math dialect. Floats are computed in double precision and then rounded to their type."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.interpreter.elements import Element, element_of
from pcf_xdsl.interpreter.findings import DivisionByZero, Fault
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.arith import elementwise
from pcf_xdsl.interpreter.steps import Function, function

_SAME_NAME = "cbrt ceil copysign cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh"
_INVERSES = ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x)


def _reciprocal_root(x: Any) -> Any:
    return 1 / np.sqrt(x)


_FLOAT: dict[str, Function] = {
    **{name: getattr(np, name) for name in f"{_SAME_NAME} sqrt tan tanh trunc".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERSES},
    **dict.fromkeys(("powf", "fpowi"), np.float_power),
    "absf": np.abs,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "round": _round_away,
    "roundeven": np.rint,
    "rsqrt": _reciprocal_root,
}


def _fused_multiply_add(element: Element) -> Function:
    """`a * b + c` with one rounding."""

    def compute(a: float, b: float, c: float) -> float:
        if not (math.isfinite(a) and math.isfinite(b)):
            return a * b + c
        if not math.isfinite(c):
            return c
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        if not exact:
            return a * b + c  # It has the right sign of zero.
        try:
            nearest = float(exact)
        except OverflowError:
            return math.inf if exact > 0 else -math.inf
        if element.width < 64 and nearest != exact and not np.float64(nearest).view(np.int64) % 2:
            # Rounding to odd first keeps the second rounding from seeing a false tie.
            nearest = math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
        return element.fit(nearest)

    return compute


def _integer_power(element: Element) -> Function:
    def compute(base: int, exponent: int) -> int:
        base, exponent = element.signed(base), element.signed(exponent)
        if exponent < 0 and base == 0:
            raise Fault("is a division by zero: 0 to a negative power", DivisionByZero)
        if exponent < 0 and abs(base) > 1:
            return 0
        return element.fit(pow(base, abs(exponent), 1 << element.width))

    return compute


_BITS: dict[str, Callable[[Element, int], int]] = {
    "absi": lambda element, a: abs(a),
    "ctlz": lambda element, a: element.width - element.unsigned(a).bit_length(),
    "cttz": lambda element, a: (a & -a).bit_length() - 1 if a else element.width,
    "ctpop": lambda element, a: element.unsigned(a).bit_count(),
}
_BITS_OF_OP: dict[str, Callable[[Element, int], int]] = {
    **{f"math.{name}": compute for name, compute in _BITS.items()},
    **{f"llvm.intr.{name}": _BITS[name] for name in ("ctlz", "cttz", "ctpop")},
    "llvm.intr.abs": _BITS["absi"],
    "llvm.intr.bitreverse": lambda element, a: int(
        f"{element.unsigned(a):0{element.width}b}"[::-1], 2
    ),
}


_FLOAT_OF_OP = {
    **{f"{dialect}.{name}": _FLOAT[name] for name in _FLOAT for dialect in ("math", "llvm.intr")},
    **{"llvm.intr.fabs": _FLOAT["absf"], "llvm.intr.pow": _FLOAT["powf"]},
}


@function(*_FLOAT_OF_OP)
def define_float(machine: Machine, op: Operation) -> Function:
    compute, element = _FLOAT_OF_OP[op.name], element_of(op.result_types[0])

    def on_arrays(*operands: Any) -> Any:
        return np.asarray(compute(*(o.astype(np.float64) for o in operands)), element.dtype)

    def scalar(*operands: float) -> float:
        return element.fit(float(compute(*operands)))

    return elementwise(machine, op, scalar, on_arrays if element.is_native else None)


@function(*_BITS_OF_OP)
def define_bits(machine: Machine, op: Operation) -> Function:
    compute, element = _BITS_OF_OP[op.name], element_of(op.result_types[0])

    def scalar(a: int) -> int:
        return element.fit(compute(element, a))

    return elementwise(machine, op, scalar)


@function("math.fma", "vector.fma", "llvm.intr.fma", "llvm.intr.fmuladd")
def define_fma(machine: Machine, op: Operation) -> Function:
    return elementwise(machine, op, _fused_multiply_add(element_of(op.result_types[0])))


@function("math.ipowi")
def define_integer_power(machine: Machine, op: Operation) -> Function:
    return elementwise(machine, op, _integer_power(element_of(op.result_types[0])))
