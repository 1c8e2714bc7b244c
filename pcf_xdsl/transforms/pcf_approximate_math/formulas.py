"""Math functions of an f32 without branches or calls, so that LLVM can vectorize them.

Each list of coefficients is a minimax fit of the relative error on the stated range, rounded to
f32 one coefficient at a time, lowest first, with the rest fitted again.
"""

import math
from collections.abc import Callable

from pcf_xdsl.transforms.pcf_approximate_math.numbers import Real

# (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2
_EXP = 0.49999997, 0.16666546, 0.041667435, 0.008366277, 0.0013870724
# (ln(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2)
_LOG = (
    *(-0.4999999, 0.33333948, -0.25001785, 0.19962157),
    *(-0.1657003, 0.14916763, -0.14309868, 0.087405376),
)
# erf(x) / x - 1 in x^2, for |x| <= 1
_ERF = 0.12837912, -0.37612325, 0.11280175, -0.026711227, 0.004917484, -0.00056312163
# ln(erfc(x)) / x for 1 <= x <= 4
_LOG_ERFC = -1.1284755, -0.6358465, -0.10509655, 0.022786012, -0.0031830943, 0.0002101792

_LN2, _LOG2_E = math.log(2), math.log2(math.e)
_LN2_HEAD = 355 / 512
"""So few bits that its product with an exponent is exact."""

_ROUNDER = 1.5 * 2**23
"""A sum with this is rounded to a whole number, which the sum's low bits then hold."""

_BIAS, _MANTISSA_BITS = 127, 23
_SQRT_HALF_BITS = 0x3F3504F3
_SMALLEST_NORMAL = 2.0**-126


def _reduced(x: Real, bias: int) -> tuple[Real, Real]:
    """x as n ln(2) + r: a float whose low bits are n + bias, and r."""
    biased = x.fma(_LOG2_E, _ROUNDER + bias)
    n = biased - (_ROUNDER + bias)
    return biased, n.fma(_LN2_HEAD - _LN2, n.fma(-_LN2_HEAD, x))


def _power_of_two(biased: Real) -> Real:
    return (biased.bits() << _MANTISSA_BITS).reinterpreted()


def _scaled_exp(r: Real, twice_biased: Real) -> Real:
    """e^r 2^n. Two factors make up the power, since one could not be denormal or overflow."""
    bits = twice_biased.bits()
    half = bits >> 1 << _MANTISSA_BITS
    rest = (bits << _MANTISSA_BITS) - half
    return r.polynomial((1.0, 1.0, *_EXP)) * half.reinterpreted() * rest.reinterpreted()


def _small_expm1(r: Real) -> Real:
    return (r * r).fma(r.polynomial(_EXP), r)


def exp(x: Real) -> Real:
    biased, r = _reduced(x.at_least(-104).at_most(89), 2 * _BIAS)
    return _scaled_exp(r, biased)


def exp2(x: Real) -> Real:
    x = x.at_least(-151).at_most(129)
    biased = x + (_ROUNDER + 2 * _BIAS)
    return _scaled_exp((x - (biased - (_ROUNDER + 2 * _BIAS))) * _LN2, biased)


def expm1(x: Real) -> Real:
    # Half of the result first, since 2^n overflows a little before e^x does.
    biased, r = _reduced(x.at_least(-18).at_most(89), _BIAS - 1)
    scale = _power_of_two(biased)
    half = scale.fma(_small_expm1(r), scale - 0.5)
    return (half + half).unless(abs(x).test("olt", 2.0**-24), x)


def tanh(x: Real) -> Real:
    size = abs(x).at_most(9.5)
    biased, r = _reduced(size + size, _BIAS)
    scale = _power_of_two(biased)
    grown = scale.fma(_small_expm1(r), scale - 1.0)
    return (grown / (grown + 2.0)).with_sign_of(x)


def erf(x: Real) -> Real:
    size = abs(x).at_most(4)
    near = size.fma((size * size).polynomial(_ERF), size)
    biased, r = _reduced(size * size.polynomial(_LOG_ERFC), _BIAS)
    far = x.constant(1) - r.polynomial((1.0, 1.0, *_EXP)) * _power_of_two(biased)
    return far.unless(size.test("olt", 1), near).with_sign_of(x)


def _logarithm(x: Real, combine: Callable[[Real, Real], Real]) -> Real:
    """`combine` gets n and ln(m), where x is 2^n m."""
    is_denormal = x.test("olt", _SMALLEST_NORMAL)
    bits = x.unless(is_denormal, x * 2.0**_MANTISSA_BITS).bits()
    n = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    f = (bits - (n << _MANTISSA_BITS)).reinterpreted() - 1.0
    exponent = n.converted() - x.constant(0).unless(is_denormal, _MANTISSA_BITS)
    result = combine(exponent, (f * f).fma(f.polynomial(_LOG), f))
    result = result.unless(x.test("oeq", math.inf), math.inf)
    return result.unless(x.test("oeq", 0), -math.inf).unless(x.test("ult", 0), math.nan)


def log(x: Real) -> Real:
    return _logarithm(x, lambda n, rest: n.fma(_LN2, rest))


def log2(x: Real) -> Real:
    return _logarithm(x, lambda n, rest: rest.fma(_LOG2_E, n))


def log10(x: Real) -> Real:
    return _logarithm(x, lambda n, rest: n.fma(math.log10(2), rest * math.log10(math.e)))


def log1p(x: Real) -> Real:
    rounded = x + 1.0
    lost = (x - (rounded - 1.0)) / rounded
    result = _logarithm(rounded, lambda n, rest: n.fma(_LN2, rest + lost))
    return result.unless(x.test("oeq", 0), x)


FORMULAS: dict[str, Callable[[Real], Real]] = {
    f"math.{formula.__name__}": formula
    for formula in (erf, exp, exp2, expm1, log, log1p, log2, log10, tanh)
}
