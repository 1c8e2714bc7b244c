"""The interpreter computes what a Vulkan driver does, and what the specification says."""

import numpy as np
import pytest
from checked_shaders import run, shader
from driver import vulkan_device

import pcf_xdsl
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import composites, groups
from pcf_xdsl.dialects.spirv.family import ValueOp
from pcf_xdsl.interpreter.shaders.formulas import FORMULAS, TO_DTYPE
from pcf_xdsl.interpreter.shaders.subgroups import _COMBINERS, _FORMULAS

LANES = 16
INPUTS = """layout(binding = 1) readonly buffer In { uvec4 words[]; };
layout(binding = 2) readonly buffer Reals { vec4 reals[]; };
layout(binding = 3) readonly buffer Rows { layout(row_major) mat2x3 rows[]; };
struct Pair { uint first; uint rest[2]; };
uint counter = 3;
uint early(uint n) { for (uint i = 0; i < 8; i++) { if (i * i > n) return i; } return 99; }
void bump(inout uint n) { n += counter++; }"""
PRELUDE = """uint a = words[t].x, b = words[t].y, c = words[t].z, small = words[t].w % 13 + 1;
int i = int(a), j = int(b) >> 20 | 1;
vec4 v = reals[t], w = reals[t + 16]; float x = v.x, y = v.y, z = v.z, p = abs(x) + 0.1;
mat3 m = mat3(v.xyz, w.xyz, v.wzy * w.yxw) + mat3(4); uint hi, lo; int e, f; float whole;
uint lane = gl_SubgroupInvocationID; bool odd = (a & 1) == 1;"""

INTEGERS = """
a + b; a - b; a * b; a / small; a % small; i / j; (i & 0xffff) % abs(j); -i; ~a; a & b; a | b;
a ^ b; a << small; a >> small; i >> small; a < b; i < j; a >= b; i >= j; a > b; i > j; a <= b;
i <= j; a == a; a != b; min(a, b); max(a, b); min(i, j); max(i, j); abs(i); sign(j);
clamp(i, -5, 1 << 30); clamp(a, 7u, 1u << 31); findLSB(a << small); findMSB(a >> small); findMSB(j);
findLSB(t); bitCount(a); bitfieldReverse(a); bitfieldExtract(i, int(small), 7);
bitfieldExtract(a, 3, int(small)); bitfieldInsert(a, b, int(small), 9); uaddCarry(a, b, hi) + hi;
usubBorrow(a, b, hi) + hi; (umulExtended(a, b, hi, lo), hi ^ lo); (imulExtended(i, j, e, f), e ^ f);
odd ? a : b; mix(uvec2(a, b), uvec2(c), bvec2(odd, !odd)).y; any(lessThan(v, w));
all(lessThan(v, w)); odd != (a < b); int(x * 100); uint(p * 100); int64_t(i) * j >> 17;
uint64_t(a) * b / small >> 20; int16_t(i) / int16_t(3); uint8_t(a) + uint8_t(b);
unpack32(uint64_t(a) << small).y; packHalf2x16(round(v.xy * 8)); packUnorm4x8(v); packSnorm4x8(v);
packUnorm2x16(v.xy); packSnorm2x16(v.xy); floatBitsToUint(x); isnan(sqrt(x)); isinf(x / float(t));
x < y; x != y; x >= y; (frexp(x * 100, e), e); early(small * 6); (bump(a), bump(a), a);
words.length(); uvec4(a, b, c, 1)[t % 4]; Pair(a, uint[2](b, c)).rest[t % 2]
"""
FLOATS = """
x + y; x - y; x * y; x / p; -x; mod(x, p); abs(x); sign(x); floor(x); ceil(x); trunc(x);
roundEven(x); round(x); fract(x); sqrt(p); inversesqrt(p); exp(x); exp2(x); log(p); log2(p); sin(x);
cos(x); tan(x / 2); asin(x / 3); acos(x / 3); atan(x); atan(x, y); sinh(x); cosh(x); tanh(x);
asinh(x); acosh(p + 1); atanh(x / 3); radians(x); degrees(x); pow(p, y); min(x, y); max(x, y);
clamp(x, -1, p); mix(x, y, z); step(x, y); smoothstep(-1, p, y); fma(x, y, z);
ldexp(x, (j & 7) - 4); frexp(x, e); modf(x, whole) + 10 * whole; length(v); length(x);
distance(v, w); dot(v, w); normalize(v).y; cross(v.xyz, w.xyz).y; reflect(v, w).z;
refract(normalize(v), normalize(w), 1.2).x; faceforward(v, w, v.yxwz).x; (m * v.xyz).y;
(v.xyz * m).y; (m * transpose(m) * m)[1][2]; determinant(m); inverse(m)[0][1];
outerProduct(v.xy, w.xyz)[2][1]; (m * x)[2][0]; (rows[t % 4] * v.xy).z; rows[1][t % 2][t % 3];
float(i); float(a); float(double(x) / p); float(float16_t(round(x * 8))); unpackUnorm4x8(a).y;
unpackSnorm4x8(a).w; unpackUnorm2x16(a).y; unpackSnorm2x16(a).x; unpackHalf2x16(a & 0xbfffbfff).y;
packDouble2x32(unpackDouble2x32(x))
"""
SUBGROUPS = """
subgroupElect(); subgroupAll(odd); subgroupAny(a < b); subgroupAllEqual(odd);
subgroupBallot(a < b).x; subgroupBroadcastFirst(a); subgroupInverseBallot(uvec4(0x5a));
subgroupBallotBitExtract(uvec4(a), 2); subgroupBallotBitCount(subgroupBallot(true));
subgroupBallotInclusiveBitCount(uvec4(0xb7)); subgroupBallotExclusiveBitCount(uvec4(0xb7));
subgroupBallotFindLSB(subgroupBallot(true)); subgroupBallotFindMSB(subgroupBallot(true));
subgroupAdd(a); subgroupMul(a); subgroupMin(a); subgroupMax(i); subgroupAnd(a);
subgroupOr(a & b & c); subgroupXor(a); subgroupXor(a < b); subgroupAnd(a < b);
subgroupInclusiveAdd(uvec2(a, b)).y; subgroupExclusiveAdd(a); subgroupExclusiveMul(a);
subgroupExclusiveMin(i); subgroupExclusiveMax(i); subgroupExclusiveAnd(a); subgroupInclusiveMin(a);
subgroupAdd(round(p * 8)); floatBitsToUint(subgroupExclusiveMin(x));
floatBitsToUint(subgroupMax(x)); gl_SubgroupID; gl_NumSubgroups; gl_SubgroupEqMask.x;
gl_SubgroupGeMask.x; gl_SubgroupGtMask.x; gl_SubgroupLeMask.x; gl_SubgroupLtMask.x
"""
SHUFFLES = """
subgroupBroadcast(a, 2); subgroupShuffle(a, b % 4); subgroupShuffleXor(a, 3);
subgroupShuffleUp(a, 1) * uint(lane > 0); subgroupShuffleDown(a, 1) * uint(lane == 0);
subgroupQuadBroadcast(a, 1); subgroupQuadSwapHorizontal(a); subgroupQuadSwapVertical(a);
subgroupQuadSwapDiagonal(a)
"""


def table(expressions, form="uint({})", guard="true"):
    """A shader that stores each expression, and the expressions."""
    listed = [each.strip() for each in expressions.split(";")]
    lines = (f"data[{n * LANES} + t] = {form.format(e)};" for n, e in enumerate(listed))
    return f"{PRELUDE}\nif ({guard}) {{\n" + "\n".join(lines) + "\n}", listed


def on_both(body, rows, optimize=False):
    device, rng = vulkan_device(), np.random.default_rng(1)
    more = [
        rng.integers(0, 2**32, 4 * LANES, np.uint32),
        *(rng.uniform(-2, 2, size).astype(np.float32) for size in (8 * LANES, 24)),
    ]
    options = {"more": more, "subgroup_size": device.subgroup_size}
    module, data = shader(body, INPUTS, LANES, optimize), np.zeros((rows, LANES), np.uint32)
    return [run(module, 1, data, each, **options) for each in ("interpreter", device)]


@pytest.mark.parametrize(
    ("expressions", "guard"),
    [(INTEGERS, "true"), (SUBGROUPS, "true"), (SUBGROUPS, "c % 3 > 0"), (SHUFFLES, "true")],
    ids=["integers", "subgroups", "divergent", "shuffles"],
)
def test_integers_equal_the_drivers(expressions, guard):
    body, listed = table(expressions, guard=guard)
    ours, theirs = on_both(body, len(listed))
    assert [e for e, a, b in zip(listed, ours, theirs, strict=True) if (a != b).any()] == []


def test_floats_are_close_to_the_drivers():
    body, listed = table(FLOATS, "floatBitsToUint(float({}))")
    ours, theirs = (words.view(np.float32) for words in on_both(body, len(listed)))
    is_close = np.isclose(ours, theirs, rtol=1e-3, atol=1e-3).all(1)
    assert [e for e, close in zip(listed, is_close, strict=True) if not close] == []


@pytest.mark.parametrize("optimize", [False, True])
def test_lanes_part_and_meet_as_on_the_driver(optimize):
    body = f"""{PRELUDE}
    uint total = 0, last = 0, other = 1;
    for (uint k = 0; k < small; k++) {{
      uint swap = last; last = other; other = swap + k;
      if ((a >> k & 7) == 0) break;
      if ((b >> k & 3) == 0) continue;
      switch (c >> k & 3) {{
        case 0: total += 5;
        case 1: total *= 3; break;
        case 2: if (odd) continue;
        default: total += subgroupMax(0u) + early(k);
      }}
      total += subgroupAdd(1u);
    }}
    data[t] = total; data[16 + t] = last; data[32 + t] = subgroupAdd(1u);
    if (odd) return;
    data[48 + t] = subgroupAdd(1u);"""
    ours, theirs = on_both(body, 4, optimize)
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("size", [1, 4, 16, 128])
def test_the_caller_sets_the_subgroup_size(size):
    body = """data[t] = subgroupAdd(t); data[20 + t] = gl_SubgroupSize;
    data[40 + t] = subgroupClusteredAdd(1u, 4);"""
    data = run(shader(body, size=20), subgroup_size=size)
    sums = np.add.reduceat(np.arange(20), np.arange(0, 20, size))
    assert data[:20].tolist() == np.repeat(sums, size)[:20].tolist()
    assert set(data[20:40]) == {size}
    assert set(data[40:60]) == {min(size, 4)}


def test_each_atomic_gives_the_old_value():
    calls = "Add", "Min", "Max", "And", "Or", "Xor", "Exchange"
    body = "".join(f"data[{8 + n}] = atomic{name}(data[{n}], 6u);" for n, name in enumerate(calls))
    body += "data[15] = atomicCompSwap(data[7], 1u, 2u) + atomicCompSwap(data[7], 12u, 3u);"
    data = run(shader(body, size=1), data=np.full(16, 12, np.uint32))
    assert data.tolist() == [18, 6, 12, 4, 14, 10, 6, 3, *[12] * 7, 24]


def words(*numbers, dtype=np.uint32):
    return np.array(numbers).astype(dtype)


NAN = words(np.nan, dtype=np.float32)
ONE = words(1, dtype=np.float32)


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("SRem", [words(-7, 7), words(2, -2)], words(-1, 1)),
        ("SMod", [words(-7, 7), words(2, -2)], words(1, -1)),
        ("SDiv", [words(-7, -(2**31)), words(2, -1)], words(-3, -(2**31))),
        ("FRem", [-7 * ONE, 2 * ONE], -ONE),
        ("GL.NMin", [NAN, ONE], ONE),
        ("GL.NClamp", [NAN, ONE, 2 * ONE], ONE),
        ("FOrdNotEqual", [NAN, ONE], [False]),
        ("FUnordEqual", [NAN, ONE], [True]),
        ("QuantizeToF16", [words(1e-6, 1e6, 1.0001, dtype="f4")], [0, np.inf, 1]),
        ("BitFieldSExtract", [words(-1, -1), words(0, 0), words(0, 32)], words(0, -1)),
        ("SDot", [words(0x01FF), words(0x0302)], words(1)),
        ("SUDot", [words(0xFF), words(0xFF)], words(-255)),
        ("UDotAccSat", [words(2), words(3), words(-2)], words(-1)),
        ("SDotAccSat", [words(0xFF), words(3), words(-(2**31))], words(-(2**31))),
    ],
)
def test_what_glsl_cannot_say(name, operands, expected):
    with np.errstate(all="ignore"):
        if name in TO_DTYPE:
            result = TO_DTYPE[name](np.dtype(np.uint32), *operands)
        else:
            result = FORMULAS[name](*operands)
    assert result.tolist() == list(expected)


def test_every_op_that_computes_has_a_formula():
    for op in spirv.SPIRV.operations:
        name = op.name.removeprefix("spirv.")
        if issubclass(op, ValueOp) and op.__module__ != composites.__name__:
            assert name in {*FORMULAS, *TO_DTYPE, "Select"}
        elif issubclass(op, groups.SubgroupOp) and not issubclass(op, groups.MaskCountOp):
            assert name.endswith((*_FORMULAS, *_COMBINERS))


def test_lanes_may_point_into_different_variables():
    pointer = "!spirv.ptr<i32, StorageBuffer>"
    block = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i32, stride=4> [0]), Block>, StorageBuffer>"
    module = pcf_xdsl.parse(f"""spirv.module Logical GLSL450 {{
      spirv.GlobalVariable @a bind(0, 0) : {block}
      spirv.GlobalVariable @b bind(0, 1) : {block}
      spirv.GlobalVariable @t built_in("LocalInvocationIndex") : !spirv.ptr<i32, Input>
      spirv.func @main() "None" {{
        %zero = spirv.Constant 0 : i32
        %two = spirv.Constant 2 : i32
        %id = spirv.mlir.addressof @t : !spirv.ptr<i32, Input>
        %t = spirv.Load "Input" %id : i32
        %a = spirv.mlir.addressof @a : {block}
        %b = spirv.mlir.addressof @b : {block}
        %low = spirv.ULessThan %t, %two : i32
        %chosen = spirv.Select %low, %a, %b : i1, {block}
        %place = spirv.AccessChain %chosen[%zero, %t] : {block}, i32, i32 -> {pointer}
        %next = spirv.GroupNonUniformRotateKHR <Subgroup> %t, %two : i32, i32 -> i32
        spirv.Store "StorageBuffer" %place, %next : i32
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main, @t
      spirv.ExecutionMode @main "LocalSize", 4, 1, 1
    }}""")
    other = np.full(4, 9, np.uint32)
    data = run(module, data=other, more=[other], subgroup_size=4)
    assert (data.tolist(), other.tolist()) == ([2, 3, 9, 9], [9, 9, 0, 1])


@pytest.mark.parametrize("device", ["interpreter", "cpu", "vulkan"])
def test_every_device_rounds_a_half_to_the_even_number(device):
    if device == "cpu":
        pytest.importorskip("llvmlite")
    body = "float x = t + 0.5; data[t] = uint(round(x)); data[8 + t] = packUnorm4x8(vec4(x / 255));"
    data = run(shader(body), device=vulkan_device() if device == "vulkan" else device)
    assert data[:8].tolist() == [0, 2, 2, 4, 4, 6, 6, 8]
    assert (data[8:11] % 256).tolist() == [0, 2, 2]
