"""The math dialect. Floats are computed in double precision and then rounded to their type."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions.arith.ops import least_normal
from pcf_xdsl.interpreter import arrays
from pcf_xdsl.interpreter.elements import Array, Element, element_of
from pcf_xdsl.interpreter.findings import DivisionByZero, Fault
from pcf_xdsl.interpreter.kernels import Kernel, kernel, kernels
from pcf_xdsl.interpreter.ops.arith import KERNELS
from pcf_xdsl.interpreter.steps import Function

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
    "absf": np.abs,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "powf": np.float_power,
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


def _in_double(compute: Function, element: Element) -> Kernel:
    def scalar(*operands: float) -> float:
        return element.fit(float(compute(*operands)))

    def on_arrays(*operands: Array) -> Array:
        return arrays.fitted(element, compute(*(each.astype(float) for each in operands)))

    return Kernel(scalar, on_arrays)


@kernel(*_FLOAT_OF_OP)
def define_float(op: Operation) -> Kernel:
    return _in_double(_FLOAT_OF_OP[op.name], element_of(op.result_types[0]))


@kernels("math.sincos")
def define_sincos(op: Operation) -> list[Kernel]:
    return [_in_double(compute, element_of(op.result_types[0])) for compute in (np.sin, np.cos)]


@kernel("math.fpowi")
def define_float_to_integer_power(op: Operation) -> Kernel:
    element, integer = map(element_of, op.operand_types)

    def power(base: Any, exponent: Any) -> Any:
        # The sign comes from the integer, because a large odd one is even as a float.
        size: Any = np.float_power(np.abs(base), exponent * 1.0)
        return np.copysign(size, np.where(exponent & 1, base, 1.0))

    return Kernel.binary(
        lambda base, exponent: element.fit(float(power(base, integer.signed(exponent)))),
        lambda base, exponent: arrays.fitted(
            element, power(base, arrays.signed(integer, exponent))
        ),
    )


@kernel("math.clampf")
def define_clamp(op: Operation) -> Kernel:
    def clamp(lower: Any, higher: Any) -> Callable[[Any, Any, Any], Any]:
        return lambda value, least, most: higher(lower(value, most), least)

    element = element_of(op.result_types[0])
    return Kernel(*map(clamp, KERNELS["minimumf"](element), KERNELS["maximumf"](element)))


_CLASSES: dict[str, Callable[[Any, float], Any]] = {
    "math.isnan": lambda size, least: size != size,
    "math.isinf": lambda size, least: size == math.inf,
    "math.isfinite": lambda size, least: size < math.inf,
    "math.isnormal": lambda size, least: (least <= size) & (size < math.inf),
}


@kernel(*_CLASSES)
def define_classification(op: Operation) -> Kernel:
    holds, least = _CLASSES[op.name], least_normal(element_of(op.operand_types[0]).type)

    def classify(x: Any) -> Any:
        return holds(abs(x), least)

    return Kernel(classify, classify)


@kernel("arith.flush_denormals")
def define_flush(op: Operation) -> Kernel:
    element = element_of(op.result_types[0])
    least = least_normal(element.type)

    def flush(x: Any) -> Any:
        return x * (abs(x) >= least)

    return _in_double(flush, element)


@kernel(*_BITS_OF_OP)
def define_bits(op: Operation) -> Kernel:
    compute, element = _BITS_OF_OP[op.name], element_of(op.result_types[0])
    on_arrays = np.abs if compute is _BITS["absi"] and element.is_native else None
    return Kernel.unary(lambda a: element.fit(compute(element, a)), on_arrays)


@kernel("math.fma", "vector.fma", "llvm.intr.fma", "llvm.intr.fmuladd")
def define_fma(op: Operation) -> Kernel:
    return fma_kernel(element_of(op.result_types[0]))


def fma_kernel(element: Element) -> Kernel:
    def on_arrays(a: Array, b: Array, c: Array) -> Array:
        """The product is exact in f64, and the sum's error tells how to round it to odd."""
        product = a.astype(float) * b.astype(float)
        addend = c.astype(float)
        total = np.asarray(product + addend)
        part = total - product
        error = (product - (total - part)) + (addend - part)
        is_off = (np.abs(error) > 0) & (total.view(np.int64) % 2 == 0)
        odd = np.nextafter(total, np.copysign(math.inf, error))
        return arrays.fitted(element, np.where(is_off, odd, total))

    return Kernel(_fused_multiply_add(element), on_arrays if element.width < 64 else None)


@kernel("math.ipowi")
def define_integer_power(op: Operation) -> Kernel:
    return Kernel(_integer_power(element_of(op.result_types[0])))
