"""What the arithmetic ops and GLSL.std.450 compute, by the Khronos specifications.

Where those leave a result undefined, it is some value of its type.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.shaders.values import per_lane, signed
from pcf_xdsl.interpreter.steps import Binary, Unary

Formula: TypeAlias = Callable[..., Any]

DIVISIONS = {"SDiv", "UDiv", "SMod", "SRem", "UMod"}


def _width(x: Array) -> int:
    return 8 * x.itemsize


def _on_signed(formula: Formula) -> Formula:
    def compute(*operands: Array) -> Array:
        result = formula(*map(signed, operands))
        return result if result.dtype == bool else result.astype(operands[0].dtype)

    return compute


def _exact(x: Array, is_signed: bool = False) -> Array:
    """As Python's integers, which do not wrap."""
    return (signed(x) if is_signed else x).astype(object)


def _wrapped(x: Array, dtype: np.dtype[Any]) -> Array:
    return (x % (1 << 8 * dtype.itemsize)).astype(dtype)


def _remainder(x: Array, y: Array) -> Array:
    return np.fmod(x, np.where(y == -1, 1, y).astype(y.dtype))


def _quotient(x: Array, y: Array) -> Array:
    return (x - _remainder(x, y)) // y


def bits_of(x: Array) -> Array:
    """Along a new last axis, the lowest first."""
    return np.unpackbits(x[..., None].astype(f"<u{x.itemsize}").view("u1"), -1, bitorder="little")


def from_bits(bits: Array, dtype: np.dtype[Any]) -> Array:
    return np.ascontiguousarray(np.packbits(bits, -1, bitorder="little")).view(dtype)


def lowest(bits: Array) -> Array:
    return np.where(bits.any(-1), bits.argmax(-1), -1)


def highest(bits: Array) -> Array:
    return np.where(bits.any(-1), bits.shape[-1] - 1 - bits[..., ::-1].argmax(-1), -1)


def _count(x: Array, count: Array) -> Array:
    return (count % _width(x)).astype(x.dtype)


def _field(x: Array, offset: Array, count: Array) -> tuple[Array, Array]:
    """A bit field's offset, and as many low ones as it has bits."""
    offset, count = (_exact(per_lane(np.minimum(n, _width(x)), x)) for n in (offset, count))
    return offset, (1 << count) - 1


def _extract(x: Array, offset: Array, count: Array, is_signed: bool) -> Array:
    offset, ones = _field(x, offset, count)
    field, sign = (_exact(x) >> offset) & ones, (ones + 1) // 2 * is_signed
    return _wrapped((field ^ sign) - sign, x.dtype)


def _insert(x: Array, y: Array, offset: Array, count: Array) -> Array:
    offset, ones = _field(x, offset, count)
    return _wrapped(_exact(x) & ~(ones << offset) | (_exact(y) & ones) << offset, x.dtype)


def _wide_product(x: Array, y: Array, is_signed: bool) -> tuple[Array, Array]:
    product = _exact(x, is_signed) * _exact(y, is_signed)
    return _wrapped(product, x.dtype), _wrapped(product >> _width(x), x.dtype)


def _dot(x: Array, y: Array) -> Array:
    return (x * y).sum(-1) if x.ndim > 1 else x * y


def _spread_dot(x: Array, y: Array) -> Array:
    return per_lane(_dot(x, y), x)


def _length(x: Array) -> Array:
    return np.sqrt(_dot(x, x)) if x.ndim > 1 else abs(x)


def _refract(incident: Array, normal: Array, ratio: Array) -> Array:
    ratio, cosine = per_lane(ratio.astype(normal.dtype), normal), _spread_dot(normal, incident)
    k = 1 - ratio * ratio * (1 - cosine * cosine)
    return np.where(k < 0, 0, ratio * incident - (ratio * cosine + np.sqrt(k)) * normal)


def _smooth_step(low: Array, high: Array, x: Array) -> Array:
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def _quantize(x: Array) -> Array:
    half = x.astype(np.float16).astype(x.dtype)
    return np.where(abs(half) < 2.0**-14, np.copysign(np.zeros_like(x), x), half)


def _split_exponent(x: Array) -> tuple[Array, Array]:
    fraction, exponent = np.frexp(x)
    return fraction, exponent.astype(np.uint32)


def _inverse(x: Array) -> Array:
    wide = x.astype(float)
    determinant = np.linalg.det(wide)
    is_regular = per_lane(np.isfinite(determinant) & (determinant != 0), x)
    inverse = np.linalg.inv(np.where(is_regular, wide, np.eye(x.shape[-1])))
    return np.where(is_regular, inverse, np.nan).astype(x.dtype)


def _as(x: Array, dtype: Any) -> Array:
    """The same bits, with a last axis of the new components."""
    return np.ascontiguousarray(x).reshape(len(x), -1).view(dtype)


def _pack(dtype: type[np.integer[Any]], x: Array) -> Array:
    limits = np.iinfo(dtype)
    scaled = np.rint(np.clip(x, -1 if limits.min else 0, 1) * limits.max)
    return _as(scaled.astype(dtype), np.uint32)[:, 0]


def _unpack(dtype: type[np.integer[Any]], x: Array) -> Array:
    return np.maximum(_as(x, dtype).astype(np.float32) / np.iinfo(dtype).max, -1)


def _ordered(x: Array, y: Array) -> Array:
    return ~(np.isnan(x) | np.isnan(y))


def _if_ordered(test: Formula, x: Array, y: Array) -> Array:
    return test(x, y) & _ordered(x, y)


def _or_unordered(test: Formula, x: Array, y: Array) -> Array:
    return test(x, y) | ~_ordered(x, y)


def _clamp(x: Array, low: Array, high: Array) -> Array:
    return np.fmin(np.fmax(x, low), high)


def _select(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


_ORDERS = {
    "GreaterThan": np.greater,
    "GreaterThanEqual": np.greater_equal,
    "LessThan": np.less,
    "LessThanEqual": np.less_equal,
}
_EQUALITIES = {"Equal": np.equal, "NotEqual": np.not_equal}
_NORMS = {"Snorm4x8": np.int8, "Unorm4x8": np.uint8, "Snorm2x16": np.int16, "Unorm2x16": np.uint16}
_AS_IN_NUMPY = "Floor Ceil Trunc Sqrt Exp Exp2 Log Log2 Sin Cos Tan Sinh Cosh Tanh Radians Degrees"
_ARCS = "sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"

_UNARY: dict[str, Unary] = {
    "Any": lambda x: x.any(-1),
    "All": lambda x: x.all(-1),
    "BitCount": lambda x: bits_of(x).sum(-1).astype(x.dtype),
    "BitReverse": lambda x: from_bits(bits_of(x)[..., ::-1], x.dtype)[..., 0],
    "Transpose": lambda x: x.swapaxes(1, 2),
    "CopyLogical": lambda x: x,
    "GL.FindILsb": lambda x: lowest(bits_of(x)).astype(x.dtype),
    "GL.FindUMsb": lambda x: highest(bits_of(x)).astype(x.dtype),
    "GL.FindSMsb": lambda x: highest(bits_of(_select(signed(x) < 0, ~x, x))).astype(x.dtype),
    "GL.Fract": lambda x: x - np.floor(x),
    "GL.InverseSqrt": lambda x: 1 / np.sqrt(x),
    "GL.Normalize": lambda x: x / per_lane(_length(x), x),
    "GL.Determinant": lambda x: np.linalg.det(x.astype(float)).astype(x.dtype),
    "GL.PackHalf2x16": lambda x: _as(x.astype(np.float16), np.uint32)[:, 0],
    "GL.UnpackHalf2x16": lambda x: _as(x, np.float16).astype(np.float32),
    "GL.PackDouble2x32": lambda x: _as(x, np.float64)[:, 0],
    "GL.UnpackDouble2x32": lambda x: _as(x, np.uint32),
}
_BINARY: dict[str, Binary] = {
    "Unordered": lambda x, y: ~_ordered(x, y),
    "ShiftLeftLogical": lambda x, y: x << _count(x, y),
    "ShiftRightLogical": lambda x, y: x >> _count(x, y),
    "ShiftRightArithmetic": lambda x, y: (signed(x) >> signed(_count(x, y))).view(x.dtype),
    "IAddCarry": lambda x, y: (x + y, (x + y < x).astype(x.dtype)),
    "ISubBorrow": lambda x, y: (x - y, (x < y).astype(x.dtype)),
    "VectorTimesScalar": lambda x, y: x * per_lane(y, x),
    "MatrixTimesScalar": lambda x, y: x * per_lane(y, x),
    "MatrixTimesVector": lambda x, y: (x * y[:, :, None]).sum(1),
    "VectorTimesMatrix": lambda x, y: (x[:, None] * y).sum(2),
    "MatrixTimesMatrix": lambda x, y: (x[:, None] * y[..., None]).sum(2),
    "OuterProduct": lambda x, y: x[:, None] * y[..., None],
    "GL.Step": lambda edge, x: (~(x < edge)).astype(x.dtype),
    "GL.Ldexp": lambda x, y: np.ldexp(x, np.clip(signed(y).astype(int), -9999, 9999).astype("i4")),
    "GL.Distance": lambda x, y: _length(x - y),
    "GL.Reflect": lambda incident, normal: incident - 2 * _spread_dot(normal, incident) * normal,
}
_TERNARY: dict[str, Callable[[Any, Any, Any], Any]] = {
    "GL.FMix": lambda x, y, a: x * (1 - a) + y * a,
    "GL.Fma": lambda x, y, z: (x.astype(np.longdouble) * y + z).astype(x.dtype),
    "GL.FaceForward": lambda normal, x, y: _select(_spread_dot(y, x) < 0, normal, -normal),
}
FORMULAS: dict[str, Formula] = {
    **_UNARY,
    **_BINARY,
    **_TERNARY,
    **dict.fromkeys(["IAdd", "FAdd"], np.add),
    **dict.fromkeys(["ISub", "FSub"], np.subtract),
    **dict.fromkeys(["IMul", "FMul"], np.multiply),
    **dict.fromkeys(["SNegate", "FNegate"], np.negative),
    **dict.fromkeys(["Not", "LogicalNot"], np.invert),
    **dict.fromkeys(["BitwiseAnd", "LogicalAnd"], np.bitwise_and),
    **dict.fromkeys(["BitwiseOr", "LogicalOr"], np.bitwise_or),
    **dict.fromkeys(["UMod", "FMod"], np.mod),
    "BitwiseXor": np.bitwise_xor,
    "UDiv": np.floor_divide,
    "FDiv": np.divide,
    "FRem": np.fmod,
    "SRem": _on_signed(_remainder),
    "SMod": _on_signed(np.mod),
    "SDiv": _on_signed(_quotient),
    **{f"{kind}{name}": test for kind in ("I", "Logical") for name, test in _EQUALITIES.items()},
    **{f"U{name}": test for name, test in _ORDERS.items()},
    **{f"S{name}": _on_signed(test) for name, test in _ORDERS.items()},
    **{f"FOrd{n}": partial(_if_ordered, test) for n, test in (_ORDERS | _EQUALITIES).items()},
    **{f"FUnord{n}": partial(_or_unordered, test) for n, test in (_ORDERS | _EQUALITIES).items()},
    "Ordered": _ordered,
    "IsNan": np.isnan,
    "IsInf": np.isinf,
    "IsFinite": np.isfinite,
    "BitFieldSExtract": partial(_extract, is_signed=True),
    "BitFieldUExtract": partial(_extract, is_signed=False),
    "BitFieldInsert": _insert,
    "SMulExtended": partial(_wide_product, is_signed=True),
    "UMulExtended": partial(_wide_product, is_signed=False),
    "QuantizeToF16": _quantize,
    "Dot": _dot,
    **{f"GL.{name}": getattr(np, name.lower()) for name in _AS_IN_NUMPY.split()},
    **{f"GL.A{name}": getattr(np, f"arc{name}") for name in _ARCS},
    **dict.fromkeys(["GL.Round", "GL.RoundEven"], np.rint),
    **dict.fromkeys(["GL.UMax", "GL.FMax", "GL.NMax"], np.fmax),
    **dict.fromkeys(["GL.UMin", "GL.FMin", "GL.NMin"], np.fmin),
    **dict.fromkeys(["GL.UClamp", "GL.FClamp", "GL.NClamp"], _clamp),
    "GL.SMax": _on_signed(np.maximum),
    "GL.SMin": _on_signed(np.minimum),
    "GL.SClamp": _on_signed(_clamp),
    "GL.SAbs": _on_signed(np.abs),
    "GL.SSign": _on_signed(np.sign),
    "GL.FAbs": np.abs,
    "GL.FSign": np.sign,
    "GL.Pow": np.power,
    "GL.SmoothStep": _smooth_step,
    "GL.FrexpStruct": _split_exponent,
    "GL.ModfStruct": np.modf,
    "GL.Length": _length,
    "GL.Cross": np.cross,
    "GL.Refract": _refract,
    "GL.MatrixInverse": _inverse,
    **{f"GL.Pack{name}": partial(_pack, dtype) for name, dtype in _NORMS.items()},
    **{f"GL.Unpack{name}": partial(_unpack, dtype) for name, dtype in _NORMS.items()},
}


def _integer_dot(signs: tuple[bool, bool], dtype: np.dtype[Any], *operands: Array) -> Array:
    """A word stands for its four bytes. With an accumulator, the sum saturates."""
    x, y = (part if part.ndim > 1 else _as(part, np.uint8) for part in operands[:2])
    total = (_exact(x, signs[0]) * _exact(y, signs[1])).sum(-1)
    if len(operands) == 3:
        limits = np.iinfo(f"{'ui'[signs[0]]}{dtype.itemsize}")
        total = np.clip(total + _exact(operands[2], signs[0]), limits.min, limits.max)
    return _wrapped(total, dtype)


_SIGNS = {"S": (True, True), "U": (False, False), "SU": (True, False)}

_CONVERSIONS: dict[str, Binary] = {
    "UConvert": lambda dtype, x: x.astype(dtype),
    "SConvert": lambda dtype, x: signed(x).astype(dtype),
    "ConvertFToS": lambda dtype, x: x.astype(f"i{dtype.itemsize}").view(dtype),
    "Bitcast": lambda dtype, x: y[:, 0] if (y := _as(x, dtype)).shape[1] == 1 else y,
}
TO_DTYPE: dict[str, Formula] = {
    **_CONVERSIONS,
    **dict.fromkeys(["FConvert", "ConvertUToF", "ConvertFToU"], _CONVERSIONS["UConvert"]),
    "ConvertSToF": _CONVERSIONS["SConvert"],
    **{
        f"{kind}Dot{suffix}": partial(_integer_dot, signs)
        for kind, signs in _SIGNS.items()
        for suffix in ("", "AccSat")
    },
}
"""These take the result's dtype first."""
