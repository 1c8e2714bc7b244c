"""What each SPIR-V op that only computes becomes, in tables by the op's name.

Where SPIR-V leaves a result undefined (a division by zero, a shift by the whole width, a float
too large for an integer), it is some value here: never poison, and never a trap.
"""

import math
from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import BoolAttr, IntegerType, VectorType, f64, i8, i32
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.builders.llvm.types import member_types
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.types import lanes_of, scalar_of, shaped_like

Formula = Callable[..., SSAValue]
"""Takes a builder and the operands, and in `TYPED_FORMULAS` the result type between them."""

_DEFINED_EVERYWHERE = BoolAttr.from_bool(False)

_SAME_NAME_INTRINSICS = """
    FAbs Floor Ceil Trunc RoundEven Sqrt Exp Exp2 Log Log2 Pow Fma SMax SMin UMax UMin
    Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh
"""
_ONE_OP = {
    **{f"GL.{name}": f"intr.{name.lower()}" for name in _SAME_NAME_INTRINSICS.split()},
    "IAdd": "add",
    "ISub": "sub",
    "IMul": "mul",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "BitCount": "intr.ctpop",
    "BitReverse": "intr.bitreverse",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "FAdd": "fadd",
    "FSub": "fsub",
    "FMul": "fmul",
    "FDiv": "fdiv",
    "FRem": "frem",
    "FNegate": "fneg",
    "GL.Round": "intr.roundeven",  # A half may go either way. The other devices choose this.
    "GL.FMax": "intr.maxnum",
    "GL.FMin": "intr.minnum",
    "GL.NMax": "intr.maxnum",
    "GL.NMin": "intr.minnum",
}

_ORDERS = {"GreaterThan": "gt", "GreaterThanEqual": "ge", "LessThan": "lt", "LessThanEqual": "le"}
_RELATIONS = _ORDERS | {"Equal": "eq", "NotEqual": "ne"}
_PREDICATES = {
    "IEqual": "eq",
    "INotEqual": "ne",
    "LogicalEqual": "eq",
    "LogicalNotEqual": "ne",
    "Ordered": "ord",
    "Unordered": "uno",
    **{sign + name: sign.lower() + order for sign in "SU" for name, order in _ORDERS.items()},
    **{f"FOrd{name}": f"o{relation}" for name, relation in _RELATIONS.items()},
    **{f"FUnord{name}": f"u{relation}" for name, relation in _RELATIONS.items()},
}


def _one_op(name: str, b: LLVMBuilder, *operands: SSAValue) -> SSAValue:
    return b.apply(name, *operands)


def _comparison(predicate: str, b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.compare(predicate, x, y)


def _divide(name: str, b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    traps = b.compare("eq", y, 0)
    if name.startswith("s"):
        lowest = b.compare("eq", x, 2 ** (width_of(x.type) - 1))
        traps = b.apply("or", traps, b.apply("and", lowest, b.compare("eq", y, -1)))
    return b.apply(name, x, b.select(traps, 1, y))


def _signed_modulo(b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    """The remainder with the sign of `y`."""
    rest = _divide("srem", b, x, y)
    signs_differ = b.compare("slt", b.apply("xor", rest, y), 0)
    wraps = b.apply("and", signs_differ, b.compare("ne", rest, 0))
    return b.select(wraps, b.apply("add", rest, y), rest)


def _float_modulo(b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    rest = b.apply("frem", x, y)
    signed = b.apply("intr.copysign", rest, y)
    return b.select(b.compare("oeq", rest, signed), signed, b.apply("fadd", rest, y))


def _shift(name: str, b: LLVMBuilder, x: SSAValue, count: SSAValue) -> SSAValue:
    count = b.resize(count, x.type)
    return b.apply(name, x, b.apply("and", count, width_of(x.type) - 1))


def low_bits(b: LLVMBuilder, like: SSAValue, count: SSAValue) -> SSAValue:
    """A mask of `count` ones, where `count` may be the whole width."""
    count = b.splat(b.resize(count, like.type), lanes_of(like.type))
    ones = b.apply("sub", _shift("shl", b, b.constant(1, like.type), count), 1)
    return b.select(b.compare("ult", count, width_of(like.type)), ones, -1)


def _bit_field(
    signed: bool, b: LLVMBuilder, x: SSAValue, offset: SSAValue, count: SSAValue
) -> SSAValue:
    mask = low_bits(b, x, count)
    field = b.apply("and", _shift("lshr", b, x, b.splat(offset, lanes_of(x.type))), mask)
    if not signed:
        return field
    sign = b.apply("xor", mask, b.apply("lshr", mask, 1))
    return b.apply("sub", b.apply("xor", field, sign), sign)


def _insert_bit_field(
    b: LLVMBuilder, x: SSAValue, y: SSAValue, offset: SSAValue, count: SSAValue
) -> SSAValue:
    offset = b.splat(offset, lanes_of(x.type))
    mask = _shift("shl", b, low_bits(b, x, count), offset)
    return b.apply("xor", x, b.apply("and", b.apply("xor", x, _shift("shl", b, y, offset)), mask))


def _highest_bit(b: LLVMBuilder, x: SSAValue) -> SSAValue:
    zeros = b.apply("intr.ctlz", x, is_zero_poison=_DEFINED_EVERYWHERE)
    return b.apply("sub", width_of(x.type) - 1, zeros)


def _highest_signed_bit(b: LLVMBuilder, x: SSAValue) -> SSAValue:
    return _highest_bit(b, b.apply("xor", x, b.apply("ashr", x, width_of(x.type) - 1)))


def _lowest_bit(b: LLVMBuilder, x: SSAValue) -> SSAValue:
    zeros = b.apply("intr.cttz", x, is_zero_poison=_DEFINED_EVERYWHERE)
    return b.select(b.compare("eq", x, 0), -1, zeros)


def _clamp(
    at_least: str, at_most: str, b: LLVMBuilder, x: SSAValue, low: float, high: float
) -> SSAValue:
    return b.apply(f"intr.{at_most}", b.apply(f"intr.{at_least}", x, low), high)


_clamp_float = partial(_clamp, "maxnum", "minnum")


def _float_sign(b: LLVMBuilder, x: SSAValue) -> SSAValue:
    return b.select(b.compare("one", x, 0), b.apply("intr.copysign", 1, x), x)


def _mix(b: LLVMBuilder, x: SSAValue, y: SSAValue, a: SSAValue) -> SSAValue:
    return b.apply("fadd", b.apply("fmul", x, b.apply("fsub", 1, a)), b.apply("fmul", y, a))


def _step(b: LLVMBuilder, edge: SSAValue, x: SSAValue) -> SSAValue:
    return b.select(b.compare("olt", x, edge), b.constant(0, x.type), 1)


def _smooth_step(b: LLVMBuilder, low: SSAValue, high: SSAValue, x: SSAValue) -> SSAValue:
    t = _clamp_float(b, b.apply("fdiv", b.apply("fsub", x, low), b.apply("fsub", high, low)), 0, 1)
    return b.apply("fmul", b.apply("fmul", t, t), b.apply("fsub", 3, b.apply("fmul", 2, t)))


def _in_double(formula: Formula, b: LLVMBuilder, x: SSAValue) -> SSAValue:
    """For a formula that loses digits near zero."""
    return b.resize(formula(b, b.resize(x, f64)), x.type)


def _area_function(offset: int, b: LLVMBuilder, x: SSAValue) -> SSAValue:
    """log(x + sqrt(x * x + offset))"""
    root = b.apply("intr.sqrt", b.apply("fadd", b.apply("fmul", x, x), offset))
    return b.apply("intr.log", b.apply("fadd", x, root))


def _odd(formula: Formula, b: LLVMBuilder, x: SSAValue) -> SSAValue:
    """asinh or atanh, from their formula for positive numbers. Both are x for a tiny x."""
    size = b.apply("intr.fabs", x)
    result = b.apply("intr.copysign", formula(b, size), x)
    return b.select(b.compare("olt", size, 1e-5), x, result)


def _atanh(b: LLVMBuilder, x: SSAValue) -> SSAValue:
    ratio = b.apply("fdiv", b.apply("fadd", 1, x), b.apply("fsub", 1, x))
    return b.apply("fmul", 0.5, b.apply("intr.log", ratio))


def _ldexp(b: LLVMBuilder, x: SSAValue, exponent: SSAValue) -> SSAValue:
    if width_of(exponent.type) > 32:
        exponent = _clamp("smax", "smin", b, exponent, -(2**16), 2**16)
    return b.per_lane(partial(b.apply, "intr.ldexp"), x, b.resize(exponent, i32, signed=True))


def dot(b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.fold("fadd", b.lanes(b.apply("fmul", x, y)))


def scale(b: LLVMBuilder, x: SSAValue, factor: SSAValue) -> SSAValue:
    return b.apply("fmul", x, b.splat(factor, lanes_of(x.type)))


def _length(b: LLVMBuilder, x: SSAValue) -> SSAValue:
    if x.type == scalar_of(x.type):
        return b.apply("intr.fabs", x)
    return b.apply("intr.sqrt", dot(b, x, x))


def _cross(b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    u, v = b.lanes(x), b.lanes(y)
    pairs = (1, 2), (2, 0), (0, 1)
    parts = [
        b.apply("fsub", b.apply("fmul", u[i], v[j]), b.apply("fmul", v[i], u[j])) for i, j in pairs
    ]
    return b.aggregate(x.type, parts)


def _reflect(b: LLVMBuilder, x: SSAValue, normal: SSAValue) -> SSAValue:
    return b.apply("fsub", x, scale(b, normal, b.apply("fmul", 2, dot(b, normal, x))))


_Unary = Callable[[LLVMBuilder, SSAValue], SSAValue]
_UNARY: dict[str, _Unary] = {
    "SNegate": lambda b, x: b.apply("sub", 0, x),
    "Not": lambda b, x: b.apply("xor", x, -1),
    "LogicalNot": lambda b, x: b.apply("xor", x, -1),
    "Any": lambda b, x: b.fold("or", b.lanes(x)),
    "All": lambda b, x: b.fold("and", b.lanes(x)),
    "IsNan": lambda b, x: b.compare("uno", x, x),
    "IsInf": lambda b, x: b.compare("oeq", b.apply("intr.fabs", x), math.inf),
    "IsFinite": lambda b, x: b.compare("olt", b.apply("intr.fabs", x), math.inf),
    "GL.SAbs": lambda b, x: b.apply("intr.abs", x, is_int_min_poison=_DEFINED_EVERYWHERE),
    "GL.SSign": lambda b, x: _clamp("smax", "smin", b, x, -1, 1),
    "GL.FSign": _float_sign,
    "GL.FindILsb": _lowest_bit,
    "GL.FindUMsb": _highest_bit,
    "GL.FindSMsb": _highest_signed_bit,
    "GL.Fract": lambda b, x: b.apply("fsub", x, b.apply("intr.floor", x)),
    "GL.InverseSqrt": lambda b, x: b.apply("fdiv", 1, b.apply("intr.sqrt", x)),
    "GL.Radians": lambda b, x: b.apply("fmul", x, math.pi / 180),
    "GL.Degrees": lambda b, x: b.apply("fmul", x, 180 / math.pi),
    "GL.Asinh": partial(_in_double, partial(_odd, partial(_area_function, 1))),
    "GL.Acosh": partial(_in_double, partial(_area_function, -1)),
    "GL.Atanh": partial(_in_double, partial(_odd, _atanh)),
    "GL.Length": _length,
    "GL.Normalize": lambda b, x: b.apply("fdiv", x, b.splat(_length(b, x), lanes_of(x.type))),
}


def _distance(b: LLVMBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    return _length(b, b.apply("fsub", x, y))


FORMULAS: dict[str, Formula] = {
    **{name: partial(_one_op, op) for name, op in _ONE_OP.items()},
    **{name: partial(_comparison, predicate) for name, predicate in _PREDICATES.items()},
    **_UNARY,
    "SDiv": partial(_divide, "sdiv"),
    "UDiv": partial(_divide, "udiv"),
    "SRem": partial(_divide, "srem"),
    "UMod": partial(_divide, "urem"),
    "SMod": _signed_modulo,
    "FMod": _float_modulo,
    "ShiftLeftLogical": partial(_shift, "shl"),
    "ShiftRightLogical": partial(_shift, "lshr"),
    "ShiftRightArithmetic": partial(_shift, "ashr"),
    "BitFieldSExtract": partial(_bit_field, True),
    "BitFieldUExtract": partial(_bit_field, False),
    "BitFieldInsert": _insert_bit_field,
    "Select": LLVMBuilder.select,
    "Dot": dot,
    "VectorTimesScalar": scale,
    "GL.SClamp": partial(_clamp, "smax", "smin"),
    "GL.UClamp": partial(_clamp, "umax", "umin"),
    "GL.FClamp": _clamp_float,
    "GL.NClamp": _clamp_float,
    "GL.FMix": _mix,
    "GL.Step": _step,
    "GL.SmoothStep": _smooth_step,
    "GL.Ldexp": _ldexp,
    "GL.Distance": _distance,
    "GL.Cross": _cross,
    "GL.Reflect": _reflect,
}


def _cast(name: str, b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    return x if x.type == type else b.emit(name, [x], type)


def _truncate_float(name: str, b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    return b.apply("freeze", b.emit(name, [x], type))


def _resize(signed: bool, b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    return b.resize(x, type, signed=signed)


def _with_carry(name: str, b: LLVMBuilder, type: Attribute, x: SSAValue, y: SSAValue) -> SSAValue:
    result = b.apply(name, x, y)
    carry = b.compare("ult", result, x) if name == "add" else b.compare("ult", x, y)
    return b.aggregate(type, [result, b.resize(carry, x.type)])


def _wide_product(
    signed: bool, b: LLVMBuilder, type: Attribute, x: SSAValue, y: SSAValue
) -> SSAValue:
    width = width_of(x.type)
    product = b.apply("mul", *(b.resize(v, IntegerType(2 * width), signed=signed) for v in (x, y)))
    halves = product, b.apply("lshr", product, width)
    return b.aggregate(type, [b.resize(half, IntegerType(width)) for half in halves])


def _integer_dot(
    signs: tuple[bool, bool], b: LLVMBuilder, type: Attribute, *operands: SSAValue
) -> SSAValue:
    if operands[0].type == i32:
        operands = tuple(b.emit("bitcast", [x], VectorType(i8, [4])) for x in operands)
    wide = (b.resize(x, type, signed=signed) for x, signed in zip(operands, signs, strict=True))
    return b.fold("add", b.lanes(b.apply("mul", *wide)))


def _saturating_dot(
    name: str, add: str, b: LLVMBuilder, type: Attribute, x: SSAValue, y: SSAValue, total: SSAValue
) -> SSAValue:
    return b.apply(f"intr.{add}.sat", TYPED_FORMULAS[name](b, type, x, y), total)


def _frexp(b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    # As a double, and scaled up if it is tiny, no number is subnormal.
    wide = b.resize(x, f64)
    tiny = b.compare("olt", b.apply("intr.fabs", wide), 2.0**-1022)
    normal = b.select(tiny, b.apply("fmul", wide, 2.0**64), wide)
    bits = b.emit("bitcast", [normal], shaped_like(x.type, IntegerType(64)))
    field = b.apply("and", b.resize(b.apply("lshr", bits, 52), i32), 0x7FF)
    bias = b.select(tiny, b.constant(1022 + 64, member_types(type)[1]), 1022)
    exponent = b.select(b.compare("oeq", x, 0), 0, b.apply("sub", field, bias))
    return b.aggregate(type, [_ldexp(b, x, b.apply("sub", 0, exponent)), exponent])


TYPED_FORMULAS: dict[str, Formula] = {
    "SConvert": partial(_resize, True),
    "UConvert": partial(_resize, False),
    "FConvert": partial(_resize, False),
    "ConvertSToF": partial(_cast, "sitofp"),
    "ConvertUToF": partial(_cast, "uitofp"),
    "ConvertFToS": partial(_truncate_float, "fptosi"),
    "ConvertFToU": partial(_truncate_float, "fptoui"),
    # The two types of a logical copy differ only in their layout, which a value does not have.
    **dict.fromkeys(
        ["Bitcast", "CopyLogical", "GL.PackDouble2x32", "GL.UnpackDouble2x32"],
        partial(_cast, "bitcast"),
    ),
    "IAddCarry": partial(_with_carry, "add"),
    "ISubBorrow": partial(_with_carry, "sub"),
    "SMulExtended": partial(_wide_product, True),
    "UMulExtended": partial(_wide_product, False),
    "SDot": partial(_integer_dot, (True, True)),
    "UDot": partial(_integer_dot, (False, False)),
    "SUDot": partial(_integer_dot, (True, False)),
    "SDotAccSat": partial(_saturating_dot, "SDot", "sadd"),
    "UDotAccSat": partial(_saturating_dot, "UDot", "uadd"),
    "SUDotAccSat": partial(_saturating_dot, "SUDot", "sadd"),
    "GL.FrexpStruct": _frexp,
}
