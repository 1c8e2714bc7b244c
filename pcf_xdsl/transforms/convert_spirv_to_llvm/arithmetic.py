"""What each SPIR-V op that only computes becomes, in tables by the op's name.

Where SPIR-V leaves a result undefined (a division by zero, a shift by the whole width, a float
too large for an integer), it is some value here: never poison, and never a trap.
"""

import math
from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import BoolAttr, IntegerType, VectorType, f16, f32, f64, i8, i32
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.types import scalar_of, shaped_like
from pcf_xdsl.transforms.convert_spirv_to_llvm.emitter import Emitter, member_types

Formula = Callable[..., SSAValue]
"""Takes an emitter and the operands, and in `TYPED_FORMULAS` the result type between them."""

_DEFINED_EVERYWHERE = BoolAttr.from_bool(False)

_SAME_NAME_INTRINSICS = """
    FAbs Floor Ceil Trunc Round RoundEven Sqrt Exp Exp2 Log Log2 Pow Fma SMax SMin UMax UMin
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


def _one_op(name: str, emit: Emitter, *operands: SSAValue) -> SSAValue:
    return emit(name, *operands)


def _comparison(predicate: str, emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    return emit.compare(predicate, x, y)


def _divide(name: str, emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    traps = emit.compare("eq", y, 0)
    if name.startswith("s"):
        lowest = emit.compare("eq", x, 2 ** (width_of(x.type) - 1))
        traps = emit("or", traps, emit("and", lowest, emit.compare("eq", y, -1)))
    return emit(name, x, emit.select(traps, 1, y))


def _signed_modulo(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """The remainder with the sign of `y`."""
    rest = _divide("srem", emit, x, y)
    signs_differ = emit.compare("slt", emit("xor", rest, y), 0)
    wraps = emit("and", signs_differ, emit.compare("ne", rest, 0))
    return emit.select(wraps, emit("add", rest, y), rest)


def _float_modulo(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    rest = emit("frem", x, y)
    signed = emit("intr.copysign", rest, y)
    return emit.select(emit.compare("oeq", rest, signed), signed, emit("fadd", rest, y))


def _shift(name: str, emit: Emitter, x: SSAValue, count: SSAValue) -> SSAValue:
    count = emit.resize(count, scalar_of(x.type))
    return emit(name, x, emit("and", count, width_of(x.type) - 1))


def _low_bits(emit: Emitter, like: SSAValue, count: SSAValue) -> SSAValue:
    """A mask of `count` ones, where `count` may be the whole width."""
    count = emit.spread(emit.resize(count, scalar_of(like.type)), like)
    ones = emit("sub", _shift("shl", emit, emit.constant(like.type, 1), count), 1)
    return emit.select(emit.compare("ult", count, width_of(like.type)), ones, -1)


def _bit_field(
    signed: bool, emit: Emitter, x: SSAValue, offset: SSAValue, count: SSAValue
) -> SSAValue:
    mask = _low_bits(emit, x, count)
    field = emit("and", _shift("lshr", emit, x, emit.spread(offset, x)), mask)
    if not signed:
        return field
    sign = emit("xor", mask, emit("lshr", mask, 1))
    return emit("sub", emit("xor", field, sign), sign)


def _insert_bit_field(
    emit: Emitter, x: SSAValue, y: SSAValue, offset: SSAValue, count: SSAValue
) -> SSAValue:
    offset = emit.spread(offset, x)
    mask = _shift("shl", emit, _low_bits(emit, x, count), offset)
    return emit("xor", x, emit("and", emit("xor", x, _shift("shl", emit, y, offset)), mask))


def _highest_bit(emit: Emitter, x: SSAValue) -> SSAValue:
    zeros = emit("intr.ctlz", x, is_zero_poison=_DEFINED_EVERYWHERE)
    return emit("sub", width_of(x.type) - 1, zeros)


def _highest_signed_bit(emit: Emitter, x: SSAValue) -> SSAValue:
    return _highest_bit(emit, emit("xor", x, emit("ashr", x, width_of(x.type) - 1)))


def _lowest_bit(emit: Emitter, x: SSAValue) -> SSAValue:
    zeros = emit("intr.cttz", x, is_zero_poison=_DEFINED_EVERYWHERE)
    return emit.select(emit.compare("eq", x, 0), -1, zeros)


def _clamp(
    at_least: str, at_most: str, emit: Emitter, x: SSAValue, low: float, high: float
) -> SSAValue:
    return emit(f"intr.{at_most}", emit(f"intr.{at_least}", x, low), high)


_clamp_float = partial(_clamp, "maxnum", "minnum")


def _float_sign(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.select(emit.compare("one", x, 0), emit("intr.copysign", 1, x), x)


def _mix(emit: Emitter, x: SSAValue, y: SSAValue, a: SSAValue) -> SSAValue:
    return emit("fadd", emit("fmul", x, emit("fsub", 1, a)), emit("fmul", y, a))


def _step(emit: Emitter, edge: SSAValue, x: SSAValue) -> SSAValue:
    return emit.select(emit.compare("olt", x, edge), emit.constant(x.type, 0), 1)


def _smooth_step(emit: Emitter, low: SSAValue, high: SSAValue, x: SSAValue) -> SSAValue:
    t = _clamp_float(emit, emit("fdiv", emit("fsub", x, low), emit("fsub", high, low)), 0, 1)
    return emit("fmul", emit("fmul", t, t), emit("fsub", 3, emit("fmul", 2, t)))


def _in_double(formula: Formula, emit: Emitter, x: SSAValue) -> SSAValue:
    """For a formula that loses digits near zero."""
    return emit.resize(formula(emit, emit.resize(x, f64, "fpext")), scalar_of(x.type), "fpext")


def _area_function(offset: int, emit: Emitter, x: SSAValue) -> SSAValue:
    """log(x + sqrt(x * x + offset))"""
    root = emit("intr.sqrt", emit("fadd", emit("fmul", x, x), offset))
    return emit("intr.log", emit("fadd", x, root))


def _odd(formula: Formula, emit: Emitter, x: SSAValue) -> SSAValue:
    """asinh or atanh, from their formula for positive numbers. Both are x for a tiny x."""
    size = emit("intr.fabs", x)
    result = emit("intr.copysign", formula(emit, size), x)
    return emit.select(emit.compare("olt", size, 1e-5), x, result)


def _atanh(emit: Emitter, x: SSAValue) -> SSAValue:
    ratio = emit("fdiv", emit("fadd", 1, x), emit("fsub", 1, x))
    return emit("fmul", 0.5, emit("intr.log", ratio))


def _ldexp(emit: Emitter, x: SSAValue, exponent: SSAValue) -> SSAValue:
    if width_of(exponent.type) > 32:
        exponent = _clamp("smax", "smin", emit, exponent, -(2**16), 2**16)
    return emit.per_lane(partial(emit, "intr.ldexp"), x, emit.resize(exponent, i32, "sext"))


def dot(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    return emit.fold("fadd", emit.lanes(emit("fmul", x, y)))


def scale(emit: Emitter, x: SSAValue, factor: SSAValue) -> SSAValue:
    return emit("fmul", x, emit.spread(factor, x))


def _length(emit: Emitter, x: SSAValue) -> SSAValue:
    if x.type == scalar_of(x.type):
        return emit("intr.fabs", x)
    return emit("intr.sqrt", dot(emit, x, x))


def _cross(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    a, b = emit.lanes(x), emit.lanes(y)
    pairs = (1, 2), (2, 0), (0, 1)
    parts = [emit("fsub", emit("fmul", a[i], b[j]), emit("fmul", b[i], a[j])) for i, j in pairs]
    return emit.compose(x.type, parts)


def _reflect(emit: Emitter, x: SSAValue, normal: SSAValue) -> SSAValue:
    return emit("fsub", x, scale(emit, normal, emit("fmul", 2, dot(emit, normal, x))))


def _pack_snorm(emit: Emitter, x: SSAValue) -> SSAValue:
    rounded = emit("intr.round", emit("fmul", _clamp_float(emit, x, -1, 1), 127))
    return emit("bitcast", emit("fptosi", rounded, type=VectorType(i8, [4])), type=i32)


def _unpack_snorm(emit: Emitter, x: SSAValue) -> SSAValue:
    parts = emit("sitofp", emit("bitcast", x, type=VectorType(i8, [4])), type=VectorType(f32, [4]))
    return _clamp_float(emit, emit("fdiv", parts, 127), -1, 1)


def _unpack_half(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.resize(emit("bitcast", x, type=VectorType(f16, [2])), f32, "fpext")


_Unary = Callable[[Emitter, SSAValue], SSAValue]
_UNARY: dict[str, _Unary] = {
    "SNegate": lambda emit, x: emit("sub", 0, x),
    "Not": lambda emit, x: emit("xor", x, -1),
    "LogicalNot": lambda emit, x: emit("xor", x, -1),
    "Any": lambda emit, x: emit.fold("or", emit.lanes(x)),
    "All": lambda emit, x: emit.fold("and", emit.lanes(x)),
    "IsNan": lambda emit, x: emit.compare("uno", x, x),
    "IsInf": lambda emit, x: emit.compare("oeq", emit("intr.fabs", x), math.inf),
    "IsFinite": lambda emit, x: emit.compare("olt", emit("intr.fabs", x), math.inf),
    "GL.SAbs": lambda emit, x: emit("intr.abs", x, is_int_min_poison=_DEFINED_EVERYWHERE),
    "GL.SSign": lambda emit, x: _clamp("smax", "smin", emit, x, -1, 1),
    "GL.FSign": _float_sign,
    "GL.FindILsb": _lowest_bit,
    "GL.FindUMsb": _highest_bit,
    "GL.FindSMsb": _highest_signed_bit,
    "GL.Fract": lambda emit, x: emit("fsub", x, emit("intr.floor", x)),
    "GL.InverseSqrt": lambda emit, x: emit("fdiv", 1, emit("intr.sqrt", x)),
    "GL.Radians": lambda emit, x: emit("fmul", x, math.pi / 180),
    "GL.Degrees": lambda emit, x: emit("fmul", x, 180 / math.pi),
    "GL.Asinh": partial(_in_double, partial(_odd, partial(_area_function, 1))),
    "GL.Acosh": partial(_in_double, partial(_area_function, -1)),
    "GL.Atanh": partial(_in_double, partial(_odd, _atanh)),
    "GL.Length": _length,
    "GL.Normalize": lambda emit, x: emit("fdiv", x, emit.spread(_length(emit, x), x)),
    "GL.PackHalf2x16": lambda emit, x: emit("bitcast", emit.resize(x, f16, "fpext"), type=i32),
    "GL.UnpackHalf2x16": _unpack_half,
    "GL.PackSnorm4x8": _pack_snorm,
    "GL.UnpackSnorm4x8": _unpack_snorm,
}


def _distance(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    return _length(emit, emit("fsub", x, y))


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
    "Select": Emitter.select,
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


def _cast(name: str, emit: Emitter, type: Attribute, x: SSAValue) -> SSAValue:
    return x if x.type == type else emit(name, x, type=type)


def _truncate_float(name: str, emit: Emitter, type: Attribute, x: SSAValue) -> SSAValue:
    return emit("freeze", emit(name, x, type=type))


def _resize(extend: str, emit: Emitter, type: Attribute, x: SSAValue) -> SSAValue:
    return emit.resize(x, scalar_of(type), extend)


def _with_carry(name: str, emit: Emitter, type: Attribute, x: SSAValue, y: SSAValue) -> SSAValue:
    result = emit(name, x, y)
    carry = emit.compare("ult", result, x) if name == "add" else emit.compare("ult", x, y)
    return emit.compose(type, [result, emit.resize(carry, scalar_of(x.type))])


def _wide_product(
    extend: str, emit: Emitter, type: Attribute, x: SSAValue, y: SSAValue
) -> SSAValue:
    width = width_of(x.type)
    product = emit("mul", *(emit.resize(v, IntegerType(2 * width), extend) for v in (x, y)))
    halves = product, emit("lshr", product, width)
    return emit.compose(type, [emit.resize(half, IntegerType(width)) for half in halves])


def _integer_dot(
    extends: tuple[str, str], emit: Emitter, type: Attribute, *operands: SSAValue
) -> SSAValue:
    if operands[0].type == i32:
        operands = tuple(emit("bitcast", x, type=VectorType(i8, [4])) for x in operands)
    wide = (emit.resize(x, type, extend) for x, extend in zip(operands, extends, strict=True))
    return emit.fold("add", emit.lanes(emit("mul", *wide)))


def _saturating_dot(
    name: str, add: str, emit: Emitter, type: Attribute, x: SSAValue, y: SSAValue, total: SSAValue
) -> SSAValue:
    return emit(f"intr.{add}.sat", TYPED_FORMULAS[name](emit, type, x, y), total)


def _frexp(emit: Emitter, type: Attribute, x: SSAValue) -> SSAValue:
    # As a double, and scaled up if it is tiny, no number is subnormal.
    wide = emit.resize(x, f64, "fpext")
    tiny = emit.compare("olt", emit("intr.fabs", wide), 2.0**-1022)
    normal = emit.select(tiny, emit("fmul", wide, 2.0**64), wide)
    bits = emit("bitcast", normal, type=shaped_like(x.type, IntegerType(64)))
    field = emit("and", emit.resize(emit("lshr", bits, 52), i32), 0x7FF)
    bias = emit.select(tiny, emit.constant(member_types(type)[1], 1022 + 64), 1022)
    exponent = emit.select(emit.compare("oeq", x, 0), 0, emit("sub", field, bias))
    return emit.compose(type, [_ldexp(emit, x, emit("sub", 0, exponent)), exponent])


TYPED_FORMULAS: dict[str, Formula] = {
    "SConvert": partial(_resize, "sext"),
    "UConvert": partial(_resize, "zext"),
    "FConvert": partial(_resize, "fpext"),
    "ConvertSToF": partial(_cast, "sitofp"),
    "ConvertUToF": partial(_cast, "uitofp"),
    "ConvertFToS": partial(_truncate_float, "fptosi"),
    "ConvertFToU": partial(_truncate_float, "fptoui"),
    "Bitcast": partial(_cast, "bitcast"),
    "IAddCarry": partial(_with_carry, "add"),
    "ISubBorrow": partial(_with_carry, "sub"),
    "SMulExtended": partial(_wide_product, "sext"),
    "UMulExtended": partial(_wide_product, "zext"),
    "SDot": partial(_integer_dot, ("sext", "sext")),
    "UDot": partial(_integer_dot, ("zext", "zext")),
    "SUDot": partial(_integer_dot, ("sext", "zext")),
    "SDotAccSat": partial(_saturating_dot, "SDot", "sadd"),
    "UDotAccSat": partial(_saturating_dot, "UDot", "uadd"),
    "SUDotAccSat": partial(_saturating_dot, "SUDot", "sadd"),
    "GL.FrexpStruct": _frexp,
}
