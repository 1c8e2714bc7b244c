"""Each op that computes, run natively against a model of the SPIR-V specification."""

import itertools
import math
import operator
import struct

import numpy as np
import pytest
from shaders import assert_mlir_sees_the_same, assert_mlir_translates, convert

import pcf_xdsl
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import arithmetic, geometry
from pcf_xdsl.transforms.convert_spirv_to_llvm.arithmetic import FORMULAS, TYPED_FORMULAS
from pcf_xdsl.transforms.convert_spirv_to_llvm.geometry import GEOMETRY

pytest.importorskip("llvmlite")

INTS = [0, 1, -1, 2, -2, 7, -7, 31, 300, -(2**31), 2**31 - 1]
FLOATS = [0.0, -0.0, 0.5, -0.75, 1.0, 2.5, -3.0, 1e-7, 7.25, math.inf, -math.inf, math.nan]
DTYPES = {"i8": "i1", "i16": "i2", "i32": "i4", "si32": "i4", "ui32": "i4", "i64": "i8"}
DTYPES |= {"f16": "f2", "f32": "f4", "f64": "f8", "i1": "i4"}


def shader(cases, lanes):
    """For each (op, operand types, result type): a buffer per operand, and one for the result."""

    def wide(type):
        return type if lanes == 1 else f"vector<{lanes}x{type}>"

    variables, lines = [], []

    def element(type):
        n = len(variables)
        pointer = f"!spirv.ptr<!spirv.struct<(!spirv.rtarray<{type}>)>, StorageBuffer>"
        variables.append(f"spirv.GlobalVariable @b{n} bind(0, {n}) : {pointer}")
        lines.append(f"%a{n} = spirv.mlir.addressof @b{n} : {pointer}")
        lines.append(
            f"%p{n} = spirv.AccessChain %a{n}[%zero, %i] : {pointer}, i32, i32"
            f" -> !spirv.ptr<{type}, StorageBuffer>"
        )
        return n

    for name, operand_types, result_type in cases:
        types, operands = [wide(type) for type in operand_types], []
        for type in types:
            n = element(type)
            lines.append(f'%v{n} = spirv.Load "StorageBuffer" %p{n} : {type}')
            operands.append(f"%v{n}")
        stored = wide("i32" if result_type == "i1" else result_type)
        n = element(stored)
        signature = f"({', '.join(types)}) -> {wide(result_type)}"
        lines.append(f'%r{n} = "spirv.{name}"({", ".join(operands)}) : {signature}')
        if result_type == "i1":
            lines.append(f"%s{n} = spirv.Select %r{n}, %yes, %no : {wide('i1')}, {stored}")
        value = f"%s{n}" if result_type == "i1" else f"%r{n}"
        lines.append(f'spirv.Store "StorageBuffer" %p{n}, {value} : {stored}')
    yes, no = ("1", "0") if lanes == 1 else ("dense<1>", "dense<0>")
    newline = "\n"
    return f"""spirv.module Logical GLSL450 {{
      spirv.GlobalVariable @group built_in("WorkgroupId") : !spirv.ptr<vector<3xi32>, Input>
      {newline.join(variables)}
      spirv.func @main() "None" {{
        %zero = spirv.Constant 0 : i32
        %yes = spirv.Constant {yes} : {wide("i32")}
        %no = spirv.Constant {no} : {wide("i32")}
        %g = spirv.mlir.addressof @group : !spirv.ptr<vector<3xi32>, Input>
        %ids = spirv.Load "Input" %g : vector<3xi32>
        %i = spirv.CompositeExtract %ids[0 : i32] : vector<3xi32>
        {newline.join(lines)}
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main, @group
      spirv.ExecutionMode @main "LocalSize", 1, 1, 1
    }}"""


def check(table, lanes, inputs):
    """`table` maps a case to its model, which gives None where the result is undefined."""
    arrays, checks = [], []
    count = max(math.prod(len(inputs[type]) for type in types) for _, types, _ in table) * lanes
    for (name, types, result_type), model in table.items():
        rows = itertools.cycle(itertools.product(*(inputs[type] for type in types)))
        rows = list(itertools.islice(rows, count))
        columns = [
            np.array(c).astype(DTYPES[t])
            for c, t in zip(zip(*rows, strict=True), types, strict=True)
        ]
        arrays += [*columns, np.zeros(count, DTYPES[result_type])]
        checks.append((name, model, columns, arrays[-1]))
    buffers = {(0, n): array for n, array in enumerate(arrays)}
    pcf_xdsl.dispatch(
        pcf_xdsl.parse(shader(table, lanes)), groups=[count // lanes], buffers=buffers
    )
    for name, model, columns, results in checks:
        with np.errstate(all="ignore"):
            expected = [model(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]
        defined = [value is not None for value in expected]
        expected = [value for value in expected if value is not None]
        if results.dtype.kind == "i":
            modulus = 256**results.itemsize
            got = [value % modulus for value in results[defined].tolist()]
            assert got == [int(value) % modulus for value in expected], name
        else:
            np.testing.assert_allclose(results[defined], expected, 2e-6, 1e-12, err_msg=name)


def u(x):
    return x % 2**32


def truncated(x, y):
    return None if y == 0 or (x, y) == (-(2**31), -1) else int(x / y)


ORDERS = {
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
}
RELATIONS = ORDERS | {"Equal": operator.eq, "NotEqual": operator.ne}
INT_UNARY = {
    "SNegate": operator.neg,
    "Not": operator.invert,
    "BitCount": lambda x: u(x).bit_count(),
    "BitReverse": lambda x: int(f"{u(x):032b}"[::-1], 2),
    "GL.SAbs": abs,
    "GL.SSign": np.sign,
    "GL.FindILsb": lambda x: (x & -x).bit_length() - 1,
    "GL.FindUMsb": lambda x: u(x).bit_length() - 1,
    "GL.FindSMsb": lambda x: max(x, ~x).bit_length() - 1,
}
INT_BINARY = {
    "IAdd": operator.add,
    "ISub": operator.sub,
    "IMul": operator.mul,
    "SDiv": truncated,
    "SRem": lambda x, y: None if truncated(x, y) is None else x - y * truncated(x, y),
    "SMod": lambda x, y: x % y if y else None,
    "UDiv": lambda x, y: u(x) // u(y) if y else None,
    "UMod": lambda x, y: u(x) % u(y) if y else None,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "GL.SMax": max,
    "GL.SMin": min,
    "GL.UMax": lambda x, y: max(u(x), u(y)),
    "GL.UMin": lambda x, y: min(u(x), u(y)),
}
INTEGER_CASES = {
    **{(name, ("i32",), "i32"): model for name, model in INT_UNARY.items()},
    **{(name, ("si32", "si32"), "si32"): model for name, model in INT_BINARY.items()},
    ("IEqual", ("i32", "i32"), "i1"): operator.eq,
    ("INotEqual", ("i32", "i32"), "i1"): operator.ne,
    # The op decides the signedness, and never the type.
    **{(f"S{name}", ("ui32", "ui32"), "i1"): model for name, model in ORDERS.items()},
    **{
        (f"U{name}", ("si32", "si32"), "i1"): lambda x, y, model=model: model(u(x), u(y))
        for name, model in ORDERS.items()
    },
    ("GL.SClamp", ("i32",) * 3, "i32"): lambda x, low, high: min(max(x, low), high),
    ("GL.UClamp", ("i32",) * 3, "i32"): lambda x, low, high: min(max(u(x), u(low)), u(high)),
    ("ShiftLeftLogical", ("i64", "i8"), "i64"): lambda x, n: x << n if 0 <= n < 64 else None,
    ("ShiftRightLogical", ("si32", "i64"), "si32"): lambda x, n: u(x) >> n if 0 <= n < 32 else None,
    ("ShiftRightArithmetic", ("i8", "i32"), "i8"): lambda x, n: x >> n if 0 <= n < 8 else None,
    ("SConvert", ("i8",), "i64"): int,
    ("UConvert", ("si32",), "i64"): u,
    ("UConvert", ("i64",), "i16"): int,
    ("ConvertSToF", ("ui32",), "f64"): float,
    ("ConvertUToF", ("si32",), "f32"): u,
}


def ordered(*numbers):
    return not any(map(math.isnan, numbers))


def finite(model):
    return lambda *numbers: model(*numbers) if all(map(math.isfinite, numbers)) else None


NUMPY_NAMES = "Floor Ceil Sqrt Exp Exp2 Log Log2 Sin Cos Tan Sinh Cosh Tanh"
INVERTED = "sin cos tan sinh cosh tanh"
FLOAT_UNARY = {
    "FNegate": operator.neg,
    "GL.FAbs": abs,
    "GL.FSign": np.sign,
    "GL.Round": finite(lambda x: None if x % 1 == 0.5 else round(x)),
    "GL.RoundEven": np.rint,
    "GL.Fract": finite(lambda x: x % 1),
    "GL.InverseSqrt": lambda x: x**-0.5 if x > 0 else None,
    **{f"GL.{name}": getattr(np, name.lower()) for name in NUMPY_NAMES.split()},
    **{f"GL.A{name}": getattr(np, f"arc{name}") for name in INVERTED.split()},
}
FLOAT_BINARY = {
    "FAdd": operator.add,
    "FSub": operator.sub,
    "FMul": operator.mul,
    "FDiv": np.divide,
    "FRem": np.fmod,
    "FMod": np.mod,
    "GL.FMax": np.fmax,
    "GL.FMin": np.fmin,
    "GL.Pow": lambda x, y: np.float32(np.power(x, y)) if x > 0 else None,
}
FLOAT_CASES = {
    **{(name, ("f32",), "f32"): model for name, model in FLOAT_UNARY.items()},
    **{(name, ("f32", "f32"), "f32"): model for name, model in FLOAT_BINARY.items()},
    **{
        (f"FOrd{name}", ("f32", "f32"), "i1"): lambda x, y, m=model: ordered(x, y) and m(x, y)
        for name, model in RELATIONS.items()
    },
    **{
        (f"FUnord{name}", ("f64", "f64"), "i1"): lambda x, y, m=model: not ordered(x, y) or m(x, y)
        for name, model in RELATIONS.items()
    },
    ("Ordered", ("f32", "f32"), "i1"): ordered,
    ("Unordered", ("f32", "f32"), "i1"): lambda x, y: not ordered(x, y),
    ("IsNan", ("f16",), "i1"): math.isnan,
    ("IsInf", ("f32",), "i1"): math.isinf,
    ("IsFinite", ("f64",), "i1"): math.isfinite,
    ("GL.Fma", ("f64",) * 3, "f64"): lambda x, y, z: x * y + z,
    ("GL.FMix", ("f64",) * 3, "f64"): lambda x, y, a: x * (1 - a) + y * a,
    ("GL.FClamp", ("f32",) * 3, "f32"): finite(lambda x, low, high: min(max(x, low), high)),
    ("GL.Ldexp", ("f64", "i8"), "f64"): math.ldexp,
    ("FConvert", ("f16",), "f64"): float,
    ("FConvert", ("f64",), "f32"): float,
    ("ConvertFToS", ("f32",), "i16"): finite(int),
    ("ConvertFToU", ("f64",), "i64"): finite(lambda x: int(x) if x > -1 else None),
    ("Bitcast", ("f32",), "si32"): lambda x: struct.unpack("i", struct.pack("f", x))[0],
}
# MLIR 22 does not have these yet.
NEWER_CASES = {
    ("GL.Trunc", ("f32",), "f32"): np.trunc,
    ("GL.Radians", ("f32",), "f32"): np.radians,
    ("GL.Degrees", ("f32",), "f32"): np.degrees,
    ("GL.Atan2", ("f32", "f32"), "f32"): np.arctan2,
    ("GL.NMax", ("f32", "f32"), "f32"): np.fmax,
    ("GL.NMin", ("f32", "f32"), "f32"): np.fmin,
    ("GL.NClamp", ("f32",) * 3, "f32"): lambda x, low, high: np.fmin(np.fmax(x, low), high),
    ("GL.Step", ("f32", "f32"), "f32"): lambda edge, x: float(not x < edge),
    ("GL.SmoothStep", ("f64",) * 3, "f64"): finite(
        lambda a, b, x: (t := np.clip((x - a) / (b - a), 0, 1)) * t * (3 - 2 * t) if a < b else None
    ),
}
INPUTS = {type: FLOATS if type.startswith("f") else INTS for type in DTYPES}


@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize(
    "table", [INTEGER_CASES, FLOAT_CASES, NEWER_CASES], ids=["integer", "float", "newer"]
)
def test_componentwise_ops(table, lanes):
    check(table, lanes, INPUTS)


@pytest.mark.parametrize("lanes", [1, 2])
def test_mlir_reads_componentwise_ops_and_their_conversion(lanes):
    def wide(type):
        return type if lanes == 1 else f"vector<{lanes}x{type}>"

    arguments = ", ".join(f"%{type}: {wide(type)}" for type in DTYPES)
    ops = [
        f'"spirv.{name}"({", ".join(f"%{type}" for type in types)})'
        f" : ({', '.join(map(wide, types))}) -> {wide(result)}"
        for name, types, result in INTEGER_CASES | FLOAT_CASES
    ]
    text = "\n".join([f'spirv.func @f({arguments}) "None" {{', *ops, "spirv.Return }"])
    assert_mlir_sees_the_same(text)
    assert_mlir_translates(convert(text))


def test_bit_fields_up_to_the_whole_width():
    def signed_field(x, offset, count):
        field = u(x) >> offset & (1 << count) - 1
        return field - (field >> count - 1 << count) if count else 0

    def inserted(x, y, offset, count):
        mask = (1 << count) - 1 << offset
        return x & ~mask | y << offset & mask

    def inside(model):
        return lambda *values: model(*values) if values[-2] + values[-1] <= 32 else None

    table = {
        ("BitFieldUExtract", ("i32", "i8", "i64"), "i32"): inside(
            lambda x, offset, count: u(x) >> offset & (1 << count) - 1
        ),
        ("BitFieldSExtract", ("i32", "i8", "i64"), "i32"): inside(signed_field),
        ("BitFieldInsert", ("i32", "i32", "i8", "i64"), "i32"): inside(inserted),
    }
    check(table, 1, {"i32": [0, -1, 0x12345678, -77], "i8": [0, 3, 28, 32], "i64": [0, 1, 4, 32]})


PAIR = "!spirv.struct<(i32, i32)>"
PRELUDE = """
  %big = spirv.Constant -2 : i32
  %three = spirv.Constant 3 : i32
  %t = spirv.Constant true
  %f = spirv.Constant false
  %v = spirv.Constant dense<[1.5, -2.0, 4.0]> : vector<3xf32>
  %w = spirv.Constant dense<[10.0, 20.0]> : vector<2xf32>
  %x = spirv.Constant 0.15625 : f32
"""
F2, F3, F4 = (f"vector<{n}xf32>" for n in (2, 3, 4))
BYTES = "<PackedVectorFormat4x8Bit> : i32 -> i32"
NESTED = f"!spirv.array<2 x {F2}>"
PROGRAMS = [
    (f"spirv.IAddCarry %big, %three : {PAIR}", PAIR, "2i", (1, 1)),
    (f"spirv.ISubBorrow %three, %big : {PAIR}", PAIR, "2i", (5, 1)),
    (f"spirv.UMulExtended %big, %three : {PAIR}", PAIR, "2i", (-6, 2)),
    (f"spirv.SMulExtended %big, %three : {PAIR}", PAIR, "2i", (-6, -1)),
    (f"spirv.SDot %big, %big, {BYTES}", "i32", "i", (7,)),
    (f"spirv.UDot %big, %three, {BYTES}", "i32", "i", (254 * 3,)),
    (f"spirv.SUDot %big, %big, {BYTES}", "i32", "i", (-2 * 254 - 3 * 255,)),
    (f"spirv.SDotAccSat %big, %three, %big, {BYTES}", "i32", "i", (-8,)),
    (f"spirv.UDotAccSat %big, %three, %big, {BYTES}", "i32", "I", (2**32 - 1,)),
    (f"spirv.SUDotAccSat %three, %big, %three, {BYTES}", "i32", "i", (3 * 254 + 3,)),
    (
        "spirv.GL.FrexpStruct %x : f32 -> !spirv.struct<(f32, i32)>",
        "!spirv.struct<(f32, i32)>",
        "fi",
        (0.625, -2),
    ),
    (
        f"spirv.VectorShuffle [4 : i32, 1 : i32, 3 : i32] %v, %w : {F3}, {F2} -> {F3}",
        F3,
        "3f",
        (20, -2, 10),
    ),
    (f"spirv.CompositeConstruct %x, %v : (f32, {F3}) -> {F4}", F4, "4f", (0.15625, 1.5, -2, 4)),
    (
        f"spirv.CompositeConstruct %w, %w : ({F2}, {F2}) -> {NESTED}\n"
        f"%s = spirv.CompositeInsert %x, %r[1 : i32, 0 : i32] : f32 into {NESTED}",
        NESTED,
        "4f",
        (10, 20, 0.15625, 20),
    ),
    (
        f"spirv.Constant 1 : i8\n%e = spirv.VectorExtractDynamic %v[%r] : {F3}, i8\n"
        f"%s = spirv.VectorInsertDynamic %e, %w[%r] : {F2}, i8",
        F2,
        "2f",
        (10, -2),
    ),
    (f"spirv.FNegate %w : {F2}\n%s = spirv.Select %f, %w, %r : i1, {F2}", F2, "2f", (-10, -20)),
    (
        "spirv.LogicalOr %t, %f : i1\n%a = spirv.LogicalAnd %t, %f : i1\n"
        "%n = spirv.LogicalNot %t : i1\n%e = spirv.LogicalEqual %a, %n : i1\n"
        "%d = spirv.LogicalNotEqual %r, %n : i1\n"
        "%b = spirv.CompositeConstruct %r, %a, %e, %d : (i1, i1, i1, i1) -> vector<4xi1>\n"
        "%one = spirv.Constant dense<1> : vector<4xi8>\n"
        "%two = spirv.Constant dense<2> : vector<4xi8>\n"
        "%s = spirv.Select %b, %one, %two : vector<4xi1>, vector<4xi8>",
        "vector<4xi8>",
        "4b",
        (1, 2, 1, 1),
    ),
    (
        f"spirv.Constant dense<[1.0, -2.0, 0.0, 0.5]> : {F4}\n"
        f"%s = spirv.GL.PackSnorm4x8 %r : {F4} -> i32",
        "i32",
        "4b",
        (127, -127, 0, 64),
    ),
    (
        f"spirv.Constant 0x7F80 : i32\n%s = spirv.GL.UnpackSnorm4x8 %r : i32 -> {F4}",
        F4,
        "4f",
        (-1, 1, 0, 0),
    ),
    (f"spirv.Constant dense<0xFF800000> : {F2}", F2, "2f", (-math.inf, -math.inf)),
    (f"spirv.Constant dense<[0x4CEB79A2, 1.0]> : {F2}", F2, "2f", (123456784, 1)),
    (
        "spirv.Constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi16> "
        ": !spirv.array<2 x !spirv.array<2 x i16>>",
        "!spirv.array<2 x !spirv.array<2 x i16>>",
        "4h",
        (1, 2, 3, 4),
    ),
    ("spirv.Constant 4000000000 : ui32", "ui32", "I", (4000000000,)),
]


def function(body, type):
    """Stores the last of %s and %r."""
    return f"""spirv.module Logical GLSL450 {{
      spirv.func @main(%out: !spirv.ptr<{type}, StorageBuffer>) "None" {{
        {PRELUDE}
        %r = {body}
        spirv.Store "StorageBuffer" %out, {"%s" if "%s =" in body else "%r"} : {type}
        spirv.Return
      }}
    }}"""


def stored_by(text, layout):
    out = np.zeros(16, np.uint8)
    pcf_xdsl.jit(pcf_xdsl.parse(str(convert(text))))(out)
    return struct.unpack_from(layout, out)


@pytest.mark.parametrize("body, type, layout, expected", PROGRAMS, ids=lambda p: str(p)[:24])
def test_composite_and_packed_ops(body, type, layout, expected):
    assert stored_by(function(body, type), layout) == expected


@pytest.mark.parametrize("name, expected", [("Any", 3), ("All", -2)])
def test_reductions_of_bools(name, expected):
    body = f"""spirv.Constant dense<[false, true]> : vector<2xi1>
      %c = spirv.{name} %r : vector<2xi1>
      %s = spirv.Select %c, %three, %big : i1, i32"""
    assert stored_by(function(body, "i32"), "i") == (expected,)


def test_signed_zeros_survive_the_text():
    text = str(pcf_xdsl.parse(function(f"spirv.Constant dense<[0.0, -0.0]> : {F2}", F2)))
    assert stored_by(text, "2I") == (0, 2**31)


def test_mlir_reads_composite_and_packed_ops():
    text = "\n".join(function(body, type) for body, type, _, _ in PROGRAMS)
    assert_mlir_sees_the_same(text)


def test_every_op_of_a_family_has_a_formula():
    names = {name for name, op in spirv.OPS.items() if op in arithmetic.OPS + geometry.OPS}
    assert names - FORMULAS.keys() - TYPED_FORMULAS.keys() - GEOMETRY.keys() == set()
