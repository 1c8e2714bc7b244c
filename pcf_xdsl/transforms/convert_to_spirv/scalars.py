"""What each instruction of LLVM is on scalars in SPIR-V, whose nearest op may mean less."""

import math
from collections.abc import Callable, Collection
from functools import partial

from xdsl.dialects.builtin import AnyFloat, IntegerType, bf16, f16, f32, f64, i1, i16, i32, i64
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.code import Values
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.emitter import Emitter
from pcf_xdsl.transforms.convert_to_spirv.ranges import always, range_of_result, whole_range
from pcf_xdsl.transforms.convert_to_spirv.values import (
    NATIVE,
    Held,
    Pointer,
    as_pointer,
    bits_in,
    carrier_of,
)

_ORDERS = {"gt": "GreaterThan", "ge": "GreaterThanEqual", "lt": "LessThan", "le": "LessThanEqual"}
_RELATIONS = {"eq": "Equal", "ne": "NotEqual", **_ORDERS}

_SAME_MEANING = {
    **{"add": "IAdd", "sub": "ISub", "mul": "IMul", "sdiv": "SDiv", "udiv": "UDiv"},
    **{"urem": "UMod", "and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor"},
    **{"shl": "ShiftLeftLogical", "lshr": "ShiftRightLogical", "ashr": "ShiftRightArithmetic"},
    **{f"intr.{name.lower()}": f"GL.{name}" for name in ("SMin", "SMax", "UMin", "UMax")},
    **{f"intr.{name.lower()}": f"GL.{name}" for name in ("Floor", "Ceil", "Trunc", "RoundEven")},
    **{"intr.abs": "GL.SAbs", "intr.fabs": "GL.FAbs", "fneg": "FNegate"},
    **{"sitofp": "ConvertSToF", "uitofp": "ConvertUToF"},
    **{"fptosi": "ConvertFToS", "fptoui": "ConvertFToU"},
    **{"icmp.eq": "IEqual", "icmp.ne": "INotEqual"},
    **{f"icmp.{s}{key}": s.upper() + name for s in "su" for key, name in _ORDERS.items()},
    **{f"fcmp.o{key}": f"FOrd{name}" for key, name in _RELATIONS.items()},
    **{f"fcmp.u{key}": f"FUnord{name}" for key, name in _RELATIONS.items()},
}
_ROUNDING = {"fadd": "FAdd", "fsub": "FSub", "fmul": "FMul", "fdiv": "FDiv", "intr.fma": "GL.Fma"}
_ON_BOOLS = {"and": "LogicalAnd", "or": "LogicalOr", "xor": "LogicalNotEqual"}
_SIGNED = ("sdiv", "srem", "ashr", "intr.smin", "intr.smax", "intr.abs", "sitofp", "icmp.s")
_RIGHT_IDENTITY = {
    **dict.fromkeys(("add", "sub", "or", "xor", "shl", "lshr", "ashr"), 0),
    **{"mul": 1, "udiv": 1, "sdiv": 1, "and": -1},
}
_FRACTION_BITS: dict[Attribute, int] = {f32: 23, f64: 52}


def bits_of(b: Emitter, value: SSAValue) -> SSAValue:
    return b.emit("bitcast", [value], IntegerType(bits_in(value.type)))


def is_nan(b: Emitter, value: SSAValue) -> SSAValue:
    return b.pure("IsNan", value, type=i1)


# Changing type


def _resize(b: Emitter, type: Attribute, value: SSAValue, signed: bool = False) -> SSAValue:
    if value.type == type:
        return value
    if value.type == i1:
        return b.select(value, b.constant(-1 if signed else 1, type), 0)
    if isinstance(value, Held):
        spare, value = bits_in(value.value.type) - bits_in(value.type), value.value
        value = b.apply("ashr", b.apply("shl", value, spare), spare) if signed else value
        return _resize(b, type, value, signed)
    if type == i1:
        word = value if bits_in(value.type) > 16 else _resize(b, i32, value)
        return b.compare("ne", b.apply("and", word, 1), 0)
    if type not in NATIVE:
        wide = _resize(b, carrier_of(type), value, signed)
        return Held(type, b.apply("and", wide, (1 << bits_in(type)) - 1))
    (low, high), (least, most) = b.range_of(value), whole_range(bits_in(type))
    if low == high:
        return b.constant(low if signed else low % 2 ** bits_in(value.type), type)
    result = b.pure("SConvert" if signed else "UConvert", value, type=type)
    if (least if signed else 0) <= low and high <= most:
        b.ranges[result] = low, high
    return result


def _rounded_to_odd(b: Emitter, value: SSAValue) -> SSAValue:
    """An f32 that rounds to a narrower type as the f64 does."""
    single = b.pure("FConvert", value, type=f32)
    size, back = b.apply("intr.fabs", value), b.apply("intr.fabs", b.resize(single, f64))
    bits = b.apply("sub", bits_of(b, single), b.resize(b.compare("ogt", back, size), i32))
    odd = b.apply("or", bits, b.resize(b.compare("one", back, size), i32))
    return b.emit("bitcast", [odd], f32)


def _without_last_bits(b: Emitter, value: SSAValue, count: int) -> SSAValue:
    """An f32, rounded to the nearest that has zeros there; a tie goes to even."""
    bits = bits_of(b, value)
    half = b.apply("add", b.apply("and", b.apply("lshr", bits, count), 1), (1 << count - 1) - 1)
    rounded = b.apply("and", b.apply("add", bits, half), -1 << count)
    return b.select(is_nan(b, value), math.nan, b.emit("bitcast", [rounded], f32))


def _convert_float(b: Emitter, type: Attribute, value: SSAValue) -> SSAValue:
    value = value.value if isinstance(value, Held) else value
    if bits_in(type) == 16 and value.type != f16:
        value = _rounded_to_odd(b, value) if value.type == f64 else value
        if type == bf16:
            return Held(type, _without_last_bits(b, value, 16))
        # A device may round either way, so it only gets numbers that f16 has.
        size = b.apply("intr.fabs", value)
        tiny = b.apply("fmul", b.apply("intr.roundeven", b.apply("fmul", value, 2**24)), 2**-24)
        value = b.select(b.compare("olt", size, 2**-14), tiny, _without_last_bits(b, value, 13))
        value = b.select(b.compare("oge", size, 65520), b.apply("fmul", value, math.inf), value)
    return value if value.type == type else b.pure("FConvert", value, type=type)


def _bitcast(b: Emitter, type: Attribute, value: SSAValue) -> SSAValue:
    if value.type == type:
        return value
    if isinstance(value, Held):
        return _bitcast(b, type, _resize(b, i16, b.apply("lshr", bits_of(b, value.value), 16)))
    if type == bf16:
        word = b.apply("shl", _resize(b, i32, _bitcast(b, i16, value)), 16)
        return Held(type, _bitcast(b, f32, word))
    return b.pure("Bitcast", value, type=type)


def _select(b: Emitter, type: Attribute, condition: SSAValue, *arms: SSAValue) -> SSAValue:
    if isinstance(known := b.static(condition), int) or arms[0] is arms[1]:
        return arms[known == 0]
    if isinstance(arms[0], Pointer):
        first, second = map(as_pointer, arms)
        start = b.choose(condition, b.bytes_into(first), b.bytes_into(second))
        roots = list(dict.fromkeys(first.roots + second.roots))
        return Pointer(roots, b.choose(condition, first.tag, second.tag), start)
    if held := [arm.value for arm in arms if isinstance(arm, Held)]:
        return Held(type, b.select(condition, *held))
    if type == i1 and b.static(arms[0]) == 1 and b.static(arms[1]) == 0:
        return condition
    result = b.pure("Select", condition, *arms, type=type)
    if isinstance(type, IntegerType) and bits_in(arms[0].type) > 1:
        ends = [end for arm in arms for end in b.range_of(arm)]
        b.ranges[result] = min(ends), max(ends)
    return result


# Counting bits, which Vulkan does only in words


def _words(b: Emitter, value: SSAValue) -> Values:
    """The lowest first."""
    if bits_in(value.type) <= 32:
        return [b.resize(value, i32)]
    wide = b.resize(value, i64)
    return [b.resize(part, i32) for part in (wide, b.apply("lshr", wide, 32))]


def _count_ones(b: Emitter, type: Attribute, value: SSAValue) -> SSAValue:
    return b.resize(b.fold("add", [b.pure("BitCount", word) for word in _words(b, value)]), type)


def _leading_zeros(b: Emitter, type: Attribute, value: SSAValue) -> SSAValue:
    highest = b.constant(-1, i32)
    for number, word in enumerate(_words(b, value)):
        found = b.apply("add", b.pure("GL.FindUMsb", word), 32 * number)
        highest = b.select(b.compare("ne", word, 0), found, highest)
    return b.resize(b.apply("sub", bits_in(type) - 1, highest), type)


def _trailing_zeros(b: Emitter, type: Attribute, value: SSAValue) -> SSAValue:
    below = b.apply("and", b.apply("sub", value, 1), b.apply("xor", value, -1))
    return _count_ones(b, type, below)


_ON_ANY_TYPE: dict[str, Callable[..., SSAValue]] = {
    "zext": _resize,
    "trunc": _resize,
    "sext": partial(_resize, signed=True),
    "fpext": _convert_float,
    "fptrunc": _convert_float,
    "bitcast": _bitcast,
    "select": _select,
    "intr.ctpop": _count_ones,
    "intr.ctlz": _leading_zeros,
    "intr.cttz": _trailing_zeros,
}


# Ops that Vulkan leaves undefined for some operands


def _signed_remainder(b: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """`SRem` is undefined for a negative operand."""
    if min(b.range_of(x)[0], b.range_of(y)[0]) >= 0:
        return b.apply("urem", x, y)
    return b.apply("sub", x, b.apply("mul", b.apply("sdiv", x, y), y))


def _float_remainder(b: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """`FRem` goes through a rounded quotient. This is long division, where each step is exact."""
    if x.type == f16:
        return b.resize(_float_remainder(b, b.resize(x, f32), b.resize(y, f32)), f16)
    size, divisor = b.apply("intr.fabs", x), b.apply("intr.fabs", y)
    digits = _FRACTION_BITS[x.type]
    is_defined = b.apply("and", b.compare("olt", size, math.inf), b.compare("ogt", divisor, 0))
    normal = b.select(b.compare("olt", divisor, 1), b.apply("fmul", divisor, 2**digits), divisor)
    fraction = b.apply("and", bits_of(b, normal), (1 << digits) - 1)

    def subtract(rest: SSAValue) -> Values:
        exponent = b.apply("and", bits_of(b, rest), -1 << digits)
        part = b.emit("bitcast", [b.apply("or", exponent, fraction)], x.type)
        part = b.select(b.compare("ogt", part, rest), b.apply("fmul", part, 0.5), part)
        is_normal = b.compare("ne", exponent, 0)
        return [b.apply("fsub", rest, b.select(is_normal, b.pure("GL.FMax", part, divisor), rest))]

    def test(rest: SSAValue) -> Values:
        return [b.apply("and", is_defined, b.compare("oge", rest, divisor)), rest]

    (rest,) = b.repeat([size], test, subtract)
    return b.select(is_defined, b.apply("intr.copysign", rest, x), math.nan)


def _copy_sign(b: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """Not by masking the bits of both, which lavapipe can get wrong on a CPU with AVX-512."""
    size = b.apply("intr.fabs", x)
    return b.select(b.compare("slt", bits_of(b, y), 0), b.apply("fneg", size), size)


def _round(b: Emitter, x: SSAValue, *, to_even: bool = False) -> SSAValue:
    """`Round` may take a tie either way."""
    size = b.apply("intr.fabs", x)
    whole = b.apply("intr.floor", size)
    rest = b.apply("fsub", size, whole)
    goes_up = b.compare("oge", rest, 0.5)
    if to_even:
        half = b.apply("fmul", whole, 0.5)
        is_odd = b.compare("one", b.apply("intr.floor", half), half)
        goes_up = b.select(is_odd, goes_up, b.compare("ogt", rest, 0.5))
    return _copy_sign(b, b.select(goes_up, b.apply("fadd", whole, 1), whole), x)


def _times_zero(b: Emitter, x: SSAValue) -> SSAValue:
    """lavapipe takes any product with a constant zero for zero."""
    is_finite = b.compare("olt", b.apply("intr.fabs", x), math.inf)
    return b.select(is_finite, _copy_sign(b, b.constant(0, x.type), x), math.nan)


def _either_nan(b: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.apply("or", is_nan(b, x), is_nan(b, y))


def _neither_nan(b: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.pure("LogicalNot", _either_nan(b, x, y))


def _square_root(b: Emitter, x: SSAValue) -> SSAValue:
    return b.select(b.compare("olt", x, 0), math.nan, b.pure("GL.Sqrt", x))


def _extreme(b: Emitter, name: str, x: SSAValue, y: SSAValue, flags: Collection[str]) -> SSAValue:
    """`FMin` and `FMax` may give either operand for a NaN, and either of two zeros."""
    is_min = "min" in name
    kind = "Min" if is_min else "Max"
    if name.endswith("num"):
        return b.pure(f"GL.{'F' if 'nnan' in flags else 'N'}{kind}", x, y)
    result = b.pure(f"GL.F{kind}", x, y)
    if "nsz" not in flags:
        both = b.apply("or" if is_min else "and", bits_of(b, x), bits_of(b, y))
        result = b.select(b.compare("oeq", x, y), b.emit("bitcast", [both], x.type), result)
    return result if "nnan" in flags else b.select(_either_nan(b, x, y), math.nan, result)


_FORMULAS: dict[str, Callable[..., SSAValue]] = {
    "srem": _signed_remainder,
    "frem": _float_remainder,
    "intr.copysign": _copy_sign,
    "intr.round": _round,
    "intr.sqrt": _square_root,
    "fcmp.uno": _either_nan,
    "fcmp.ord": _neither_nan,
}


def _logical(b: Emitter, name: str, x: SSAValue, y: SSAValue) -> SSAValue:
    x, y = (y, x) if isinstance(b.static(x), int) else (x, y)
    if not isinstance(known := b.static(y), int):
        return b.pure(_ON_BOOLS[name], x, y)
    if name == "xor" and known:
        return b.constant(not b.static(x), i1) if x in b.ranges else b.pure("LogicalNot", x)
    return x if bool(known) == (name == "and") else y


def _on_integers(b: Emitter, name: str, x: SSAValue, y: SSAValue) -> SSAValue:
    if name in ("add", "mul", "and", "or", "xor") and isinstance(b.static(x), int):
        x, y = y, x
    left, right = b.range_of(x), b.range_of(y)
    if name.startswith("icmp."):
        known = always(name[5:], left, right)
        return (
            b.pure(_SAME_MEANING[name], x, y, type=i1) if known is None else b.constant(known, i1)
        )
    if b.static(y) == _RIGHT_IDENTITY.get(name) or (
        name == "urem" and 0 <= left[0] <= left[1] < right[0]
    ):
        return x
    found, (least, most) = range_of_result(name, left, right), whole_range(bits_in(x.type))
    if found and found[0] == found[1]:
        return b.constant(found[0], x.type)
    result = _FORMULAS[name](b, x, y) if name == "srem" else b.pure(_SAME_MEANING[name], x, y)
    if found and least <= found[0] and found[1] <= most:
        b.ranges[result] = found
    return result


def compute(
    b: Emitter, name: str, operands: Values, type: Attribute, flags: Collection[str]
) -> SSAValue:
    """`name` is that of an llvm op, with its predicate if it has one. `flags` are of fast math."""
    if name in _ON_ANY_TYPE:
        return _ON_ANY_TYPE[name](b, type, *operands)
    if name in ("fcmp.true", "fcmp.false"):
        return b.constant(name == "fcmp.true", i1)
    given, is_test = operands[0].type, "cmp." in name
    if given == i1 and name in _ON_BOOLS:
        return _logical(b, name, *operands)

    def wide(type: Attribute) -> Attribute:
        return i32 if type == i1 else carrier_of(type)

    if wide(given) != given or (not is_test and wide(type) != type):
        operands = [b.resize(x, wide(x.type), signed=name.startswith(_SIGNED)) for x in operands]
        return b.resize(compute(b, name, operands, type if is_test else wide(type), flags), type)
    if len(operands) == 2 and not isinstance(given, AnyFloat):
        return _on_integers(b, name, *operands)
    if name == "fmul" and "nnan" not in flags and b.constant(0, type) in operands:
        return _times_zero(b, operands[operands[0] is b.constant(0, type)])
    if name in _ROUNDING:
        return b.pure(_ROUNDING[name], *operands, exact="contract" not in flags)
    if name.endswith("tofp") and type == f16:
        return b.resize(b.pure(_SAME_MEANING[name], *operands, type=f32), f16)
    # Drivers emulate these for f64, and lavapipe gets ties and the sign of zero wrong.
    if name == "intr.roundeven" and type == f64:
        return _round(b, operands[0], to_even=True)
    if name in ("intr.trunc", "intr.ceil") and type == f64:
        return _copy_sign(b, b.pure(_SAME_MEANING[name], *operands), operands[0])
    if name in _SAME_MEANING:
        return b.pure(_SAME_MEANING[name], *operands, type=type)
    if name in ("intr.minimum", "intr.maximum", "intr.minnum", "intr.maxnum"):
        return _extreme(b, name, operands[0], operands[1], flags)
    if name not in _FORMULAS:
        raise Unsupported("has no form in a kernel; rewrite it with other ops")
    return _FORMULAS[name](b, *operands)
