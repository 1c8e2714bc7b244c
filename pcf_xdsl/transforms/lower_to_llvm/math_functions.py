"""The math dialect: LLVM's intrinsics where it has one, and otherwise the C library."""

import math

from xdsl.dialects import llvm
from xdsl.dialects.builtin import bf16, f16, f32, f64, i1
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import FALSE
from pcf_xdsl.builders.llvm.types import integer_width, row_of, row_width
from pcf_xdsl.dialects.extensions.arith.ops import least_normal
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import Formula, Site, floating, plain, rowwise
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Rules

RULES = Rules()


def _c_function(name: str, type: Attribute) -> tuple[str, Attribute]:
    """The C library's version of `name` for the lanes of `type`, and the type that it takes."""
    element = element_type(type)
    if element not in (f16, bf16, f32, f64):
        raise Unsupported(f"works on {element}; only f16, bf16, f32 and f64 are lowered")
    return (name, f64) if element == f64 else (f"{name}f", f32)


def _library(name: str) -> Formula:
    def formula(site: Site, row: SSAValue) -> SSAValue:
        b, width = site.b, row_width(site.type)
        function, type = _c_function(name, site.type)
        row = b.resize(row, type)
        lanes = [site.symbols.call_c(b, function, [b.lane(row, i)], type)[0] for i in range(width)]
        return b.resize(b.row(lanes), site.type)

    return formula


def _library_intrinsic(name: str) -> Formula:
    """An intrinsic that LLVM turns into a call, which a function of that name would capture."""

    def formula(site: Site, *rows: SSAValue) -> SSAValue:
        function, type = _c_function(name, rows[0].type)
        site.symbols.reserve(function, llvm.LLVMFunctionType([type] * len(rows), type))
        return site.b.apply(f"intr.{name}", *rows, fastmathFlags=site.fast_math)

    return formula


def _defined_everywhere(name: str, flag: str) -> Formula:
    """An intrinsic whose flag would make zero, or the least integer, give poison."""

    def formula(site: Site, row: SSAValue) -> SSAValue:
        return site.b.apply(f"intr.{name}", row, **{flag: FALSE})

    return formula


def _reciprocal_root(site: Site, row: SSAValue) -> SSAValue | tuple[SSAValue, ...]:
    root = site.b.apply("intr.sqrt", row, fastmathFlags=site.fast_math)
    return floating("fdiv")(site, site.b.constant(1.0, site.type), root)


def _is_odd(b: Builder, row: SSAValue) -> SSAValue:
    return b.resize(row, row_of(i1, row_width(row.type)), signed=False)


def _float_to_integer_power(site: Site, base: SSAValue, power: SSAValue) -> SSAValue:
    """Through `pow`, as `llvm.powi` needs a run-time library and takes no i64 or vector."""
    b, wide = site.b, row_of(f64, row_width(site.type))
    _c_function("pow", site.type)
    site.symbols.reserve("pow", llvm.LLVMFunctionType([f64, f64], f64))
    base = b.resize(base, f64)
    size = b.apply("intr.pow", b.apply("intr.fabs", base), b.emit("sitofp", (power,), wide))
    # The sign comes from the integer, because a large odd one is even as a float.
    result = b.select(_is_odd(b, power), b.apply("intr.copysign", size, base), size)
    return b.resize(result, site.type)


def _integer_power(site: Site, base: SSAValue, power: SSAValue) -> SSAValue:
    b = site.b
    zero, one = b.constant(0, site.type), b.constant(1, site.type)

    def square_and_multiply(
        _: SSAValue, result: SSAValue, factor: SSAValue, bits: SSAValue
    ) -> Values:
        result = b.select(_is_odd(b, bits), b.apply("mul", result, factor), result)
        return result, b.apply("mul", factor, factor), b.apply("lshr", bits, one)

    result = b.loop(integer_width(site.type), square_and_multiply, (one, base, power))[0]
    # A negative power truncates to zero, unless the base is 1 or -1.
    is_fraction = b.compare("ne", b.apply("intr.abs", base, is_int_min_poison=FALSE), one)
    vanishes = b.apply("and", b.compare("slt", power, zero), is_fraction)
    return b.select(vanishes, zero, result)


def _sine_and_cosine(site: Site, row: SSAValue) -> tuple[SSAValue, ...]:
    sine, cosine = (_library_intrinsic(name)(site, row) for name in ("sin", "cos"))
    assert isinstance(sine, SSAValue) and isinstance(cosine, SSAValue)
    return sine, cosine


def _clamp(site: Site, row: SSAValue, least: SSAValue, most: SSAValue) -> SSAValue:
    lowered = site.b.apply("intr.minimum", row, most, fastmathFlags=site.fast_math)
    return site.b.apply("intr.maximum", lowered, least, fastmathFlags=site.fast_math)


def _against_infinity(predicate: str) -> Formula:
    def formula(site: Site, row: SSAValue) -> SSAValue:
        return site.b.compare(predicate, site.b.apply("intr.fabs", row), math.inf)

    return formula


def _is_tiny(site: Site, row: SSAValue) -> SSAValue:
    least = least_normal(element_type(site.op.operand_types[0]))
    return site.b.compare("olt", site.b.apply("intr.fabs", row), least)


def _is_normal(site: Site, row: SSAValue) -> SSAValue:
    b = site.b
    is_finite = b.compare("olt", b.apply("intr.fabs", row), math.inf)
    return b.select(_is_tiny(site, row), 0, is_finite)


def _flush(site: Site, row: SSAValue) -> SSAValue:
    return site.b.select(_is_tiny(site, row), site.b.apply("intr.copysign", 0.0, row), row)


_EXACT = ("ceil", "copysign", "floor", "fma", "round", "roundeven", "sqrt", "trunc")
_CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh")
_EXPONENTIAL = ("exp", "exp2", "log", "log2", "log10")
LIBRARY_INTRINSICS = (*_CIRCULAR, *_EXPONENTIAL)
C_ONLY = ("acosh", "asinh", "atanh", "cbrt", "erf", "erfc", "expm1", "log1p")

_FORMULAS: dict[str, Formula] = {
    **{name: floating(f"intr.{name}") for name in _EXACT},
    **{name: _library_intrinsic(name) for name in LIBRARY_INTRINSICS},
    **{name: _library(name) for name in C_ONLY},
    "absf": floating("intr.fabs"),
    "ctpop": plain("intr.ctpop"),
    "absi": _defined_everywhere("abs", "is_int_min_poison"),
    "ctlz": _defined_everywhere("ctlz", "is_zero_poison"),
    "cttz": _defined_everywhere("cttz", "is_zero_poison"),
    "powf": _library_intrinsic("pow"),
    "fpowi": _float_to_integer_power,
    "ipowi": _integer_power,
    "rsqrt": _reciprocal_root,
    "sincos": _sine_and_cosine,
    "clampf": _clamp,
    "isnan": _against_infinity("uno"),
    "isinf": _against_infinity("oeq"),
    "isfinite": _against_infinity("olt"),
    "isnormal": _is_normal,
}
RULES.update({f"math.{name}": rowwise(formula) for name, formula in _FORMULAS.items()})
RULES["arith.flush_denormals"] = rowwise(_flush)
