"""The casts of arith and index."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions.arith.ops import rounding_mode
from pcf_xdsl.interpreter import arrays
from pcf_xdsl.interpreter.elements import Array, Element, element_of
from pcf_xdsl.interpreter.kernels import Kernel, kernel


def _resize(*, signed: bool) -> Callable[[Element, Element], Kernel]:
    def cast(old: Element, new: Element) -> Kernel:
        read, fit = old.signed if signed else old.unsigned, new.fit
        read_all = arrays.signed if signed else arrays.unsigned
        return Kernel.unary(lambda a: fit(read(a)), lambda a: arrays.fitted(new, read_all(old, a)))

    return cast


def _fit(old: Element, new: Element) -> Kernel:
    return Kernel.unary(new.fit, lambda a: arrays.fitted(new, a))


def _to_float(*, signed: bool) -> Callable[[Element, Element], Kernel]:
    def cast(old: Element, new: Element) -> Kernel:
        read = old.signed if signed else old.unsigned
        read_all = arrays.signed if signed else arrays.unsigned
        # On its way to bf16, a wider integer would be rounded to f64 first.
        is_exact = new.is_native or old.width <= 53
        return Kernel.unary(
            lambda a: new.from_integer(read(a)),
            (lambda a: arrays.fitted(new, read_all(old, a))) if is_exact else None,
        )

    return cast


def _to_integer(old: Element, new: Element) -> Kernel:
    def on_arrays(a: Array) -> Array:
        whole = np.fmod(np.where(np.isfinite(a), a, 0).astype(np.float64), 2.0**64)
        size = np.abs(whole).astype(np.uint64)
        return arrays.fitted(new, np.where(whole < 0, -size, size))

    return Kernel.unary(lambda a: new.fit(int(a)) if math.isfinite(a) else 0, on_arrays)


def _bitcast(old: Element, new: Element) -> Kernel:
    return Kernel.unary(
        lambda a: new.from_bits(old.to_bits(a)),
        lambda a: arrays.from_bits(new, arrays.to_bits(old, a)),
    )


CASTS: dict[str, Callable[[Element, Element], Kernel]] = {
    **dict.fromkeys(("extsi", "index_cast", "casts"), _resize(signed=True)),
    **dict.fromkeys(("extui", "index_castui", "castu"), _resize(signed=False)),
    **dict.fromkeys(("trunci", "extf", "truncf", "convertf"), _fit),
    **dict.fromkeys(("fptosi", "fptoui"), _to_integer),
    "sitofp": _to_float(signed=True),
    "uitofp": _to_float(signed=False),
    "bitcast": _bitcast,
}


def _rounding(op: Operation) -> Callable[[float], float]:
    """Rounds to the op's result type, in the op's mode."""
    element, mode = element_of(op.result_types[0]), rounding_mode(op)
    if mode == "to_nearest_even":
        return element.fit

    def neighbour(value: float, step: int) -> float:
        return element.from_bits(element.to_bits(value) + step)

    def rounded(exact: float) -> float:
        nearest = element.fit(exact)
        if nearest == exact or math.isnan(nearest) or math.isnan(exact):
            return nearest
        went_out = abs(nearest) > abs(exact)
        inner = neighbour(nearest, -1) if went_out else nearest
        outer = nearest if went_out else neighbour(nearest, 1)
        if mode == "to_nearest_away":
            return outer if exact - inner == outer - exact else nearest
        return outer if mode == ("upward" if exact > 0 else "downward") else inner

    return rounded


@kernel(*(f"{'index' if name.startswith('cast') else 'arith'}.{name}" for name in CASTS))
def define_cast(op: Operation) -> Kernel:
    if rounding_mode(op) != "to_nearest_even":
        return Kernel(_rounding(op))
    old, new = element_of(op.operand_types[0]), element_of(op.result_types[0])
    return CASTS[op.name.partition(".")[2]](old, new)


@kernel("arith.scaling_extf", "arith.scaling_truncf")
def define_scaling(op: Operation) -> Kernel:
    rounded, scaled = _rounding(op), np.multiply if "extf" in op.name else np.divide

    def scalar(value: float, scale: float) -> Any:
        # The scale counts as an f8E8M0FNU, which has only an exponent.
        exponent = math.frexp(scale)[1] - 1 if scale else -127
        power = 2.0 ** max(exponent, -127) if math.isfinite(scale) else math.nan
        return rounded(float(scaled(value, power)))

    return Kernel(scalar)
