"""Shaders that glslang compiles: they survive as text, convert, and compute the right values."""

import numpy as np
import pytest
from shaders import assert_mlir_sees_the_same, assert_mlir_translates, convert, from_glsl

import pcf_xdsl

pytest.importorskip("llvmlite")

INTS = "layout(binding = 0) buffer Data { int v[]; };\n"
FLOATS = "layout(binding = 0) buffer Data { float v[]; };\n"


def run(source, *arrays, groups=(1, 1, 1), push=None, optimize=False):
    text = from_glsl(source, optimize)
    assert_mlir_sees_the_same(text)
    assert_mlir_translates(convert(text))
    buffers = {(0, binding): array for binding, array in enumerate(arrays)}
    pcf_xdsl.dispatch(pcf_xdsl.parse(text), groups=groups, buffers=buffers, push_constants=push)


both = pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimized"])


@both
def test_every_built_in_on_a_three_dimensional_grid(optimize):
    source = """
    layout(local_size_x = 2, local_size_y = 3, local_size_z = 4) in;
    layout(binding = 0) buffer Data { uvec4 v[]; };
    void main() {
      uvec3 size = gl_NumWorkGroups * gl_WorkGroupSize, id = gl_GlobalInvocationID;
      uint at = 2u * ((id.z * size.y + id.y) * size.x + id.x);
      v[at] = uvec4(gl_LocalInvocationID, gl_LocalInvocationIndex);
      v[at + 1u] += uvec4(gl_WorkGroupID, 1u);
    }"""
    out = np.zeros((8, 3, 6, 8), np.uint32)
    run(source, out, groups=(3, 1, 2), optimize=optimize)
    z, y, x = np.indices((8, 3, 6))
    index = (z % 4 * 3 + y % 3) * 2 + x % 2
    expected = [x % 2, y % 3, z % 4, index, x // 2, y // 3, z // 4, np.ones_like(x)]
    np.testing.assert_array_equal(out, np.stack(expected, -1))


def test_calls_with_out_parameters_and_private_state():
    source = """
    int calls = 10;
    struct Pair { int a; bool odd; };
    Pair split(int x, out int rest) { calls++; rest = x >> 1; return Pair(x, (x & 1) == 1); }
    bool noisy(int x) { calls += 100; return x > 4; }
    void main() {
      uint i = gl_GlobalInvocationID.x;
      int rest;
      Pair p = split(v[i], rest);
      if (p.odd && noisy(p.a) || rest == 1) rest = -rest;
      v[i] = calls * 100 + rest;
    }"""
    data = np.arange(10, dtype=np.int32)
    run(INTS + source, data, groups=(10,))
    flips = [(x % 2 and x > 4) or x // 2 == 1 for x in range(10)]
    expected = [(11 + 100 * (x % 2)) * 100 + x // 2 * (-1 if flips[x] else 1) for x in range(10)]
    assert data.tolist() == expected


def test_loops_with_break_switch_and_tables():
    source = """
    const int table[2][3] = int[2][3](int[3](5, -7, 11), int[3](2, 3, -1));
    void main() {
      uint i = gl_GlobalInvocationID.x;
      int total = 0;
      for (int k = 0; k < v[i]; k++) {
        int fresh[2] = int[2](1, 2);
        fresh[k & 1] += table[k & 1][k % 3];
        switch (k - 2) {
          case -2: total += 1000;
          case 1: total += fresh[0]; break;
          default: total += fresh[1];
        }
      }
      int n = 0;
      do { n++; total -= 1; } while (n < 3);
      v[i] = total;
    }"""

    def model(count):
        total = -3
        for k in range(count):
            fresh = [1, 2]
            fresh[k & 1] += [[5, -7, 11], [2, 3, -1]][k & 1][k % 3]
            total += 1000 * (k == 0) + fresh[k not in (0, 3)]
        return total

    data = np.arange(9, dtype=np.int32)
    run(INTS + source, data, groups=(9,))
    assert data.tolist() == [model(count) for count in range(9)]


@both
def test_large_tables(optimize):
    table = np.arange(300) ** 3 % 1001 - 500
    listed = ", ".join(map(str, table))
    source = f"""
    const int table[300] = int[300]({listed});
    int own[300] = int[300]({listed});
    void main() {{
      uint i = gl_GlobalInvocationID.x;
      own[v[i]] *= 2;
      v[i] = table[299 - v[i]] + own[v[i]];
    }}"""
    given = np.array([0, 7, 7, 299], np.int32)
    data = given.copy()
    run(INTS + source, data, groups=(4,), optimize=optimize)
    np.testing.assert_array_equal(data, table[299 - given] + 2 * table[given])


@both
def test_std140_to_std430(optimize):
    source = """
    struct Padded { vec3 position; float mass; float weights[2]; vec2 uv; };
    struct Item { vec3 position; float mass; float weights[2]; vec2 uv; };
    layout(std140, binding = 0) uniform In { float scale; Padded items[2]; } source;
    layout(std430, binding = 1) buffer Out { float first; Item items[]; } target;
    void main() {
      uint i = gl_GlobalInvocationID.x;
      vec3 position = source.items[i].position.zxy * source.scale;
      target.items[i].position = position;
      target.items[i].mass = source.items[i].mass;
      target.items[i].weights = source.items[i].weights;
      target.items[i].uv = source.items[i].uv;
      target.items[i + 2u] = target.items[i];
    }"""
    given = np.arange(36, dtype=np.float32) + 2
    out = np.full(36, -1, np.float32)
    run(source, given, out, groups=(2,), optimize=optimize)
    items = given[4:].reshape(2, 16)[:, [2, 0, 1, 3, 4, 8, 12, 13]]
    items[:, :3] *= given[0]
    assert out.tolist() == [-1] * 4 + items.ravel().tolist() * 2


@both
def test_vec3_arrays_keep_their_padding(optimize):
    source = """
    layout(binding = 0) buffer Data { vec3 v[]; };
    void main() {
      uint i = gl_GlobalInvocationID.x;
      vec3 a = v[i], b = vec3(1.0, -2.0, 0.5);
      v[i] = cross(a, b) + reflect(a, normalize(b)) * dot(a, b) + vec3(length(a) - distance(a, b));
    }"""
    data = np.random.default_rng(0).uniform(-2, 2, (5, 4)).astype(np.float32)
    a, b, expected = data[:, :3].astype(float), np.array([1, -2, 0.5]), data.copy()
    n = b / np.linalg.norm(b)
    gap = np.linalg.norm(a, axis=1) - np.linalg.norm(a - b, axis=1)
    reflected = a - 2 * (a @ n)[:, None] * n
    expected[:, :3] = np.cross(a, b) + reflected * (a @ b)[:, None] + gap[:, None]
    run(source, data, groups=(5,), optimize=optimize)
    np.testing.assert_allclose(data, expected, rtol=1e-4)


@both
@pytest.mark.parametrize("order", ["column_major", "row_major"])
def test_matrices_in_a_uniform_buffer(order, optimize):
    source = f"""
    layout(std140, {order}, binding = 0) uniform In {{ mat3x2 m; }};
    layout(binding = 1) buffer Out {{ vec2 a; vec2 column; vec3 b; float one; mat2 square; }};
    void main() {{
      a = m * vec3(1.0, 2.0, 3.0);
      column = m[gl_NumWorkGroups.x];
      b = vec2(1.0, -1.0) * m;
      one = m[2][1];
      square = m * transpose(m) * 2.0;
    }}"""
    given, out = np.arange(12, dtype=np.float32) ** 2, np.zeros(12, np.float32)
    run(source, given, out, optimize=optimize)
    m = given.reshape(3, 4)[:, :2].T if order == "column_major" else given.reshape(3, 4)[:2, :3]
    parts = m @ [1, 2, 3], m[:, 1], [1, -1] @ m, [m[1, 2]], (2 * m @ m.T).ravel()
    assert out.tolist() == np.concatenate(parts).tolist()


@both
def test_vectors_of_bools_and_swizzles(optimize):
    source = """
    layout(binding = 0) buffer Data { ivec4 v[]; };
    void main() {
      uint i = gl_GlobalInvocationID.x;
      ivec4 x = v[i];
      bvec4 small = lessThan(x, ivec4(3));
      small[i] = !small[i];
      x.wy = x.xz;
      ivec4 y = mix(x, -x, small);
      y[3u - i] += 100;
      v[i] = i > 1u ? y : y.wzyx;
    }"""
    data = np.arange(16, dtype=np.int32).reshape(4, 4) % 7
    expected = []
    for i, x in enumerate(data):
        y = np.where((x < 3) ^ (np.arange(4) == i), -1, 1) * x[[0, 2, 2, 0]]
        y[3 - i] += 100
        expected.append(y if i > 1 else y[::-1])
    run(source, data, groups=(4,), optimize=optimize)
    np.testing.assert_array_equal(data, expected)


@both
def test_wide_and_narrow_numbers(optimize):
    source = """
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(binding = 0) buffer Data { int8_t a; uint8_t b; int16_t c; int64_t d; double e;
                                      float16_t h; uint16_t u; };
    void main() {
      d = (int64_t(a) << 40) + int64_t(c) * 5000000000l;
      u = uint16_t(b) * 300us;
      e = sqrt(e) + double(b);
      a = a >> 2;
      h = h * 2.5hf;
    }"""
    fields = zip("abcdehu", ["i1", "u1", "i2", "i8", "f8", "f2", "u2"], strict=True)
    data = np.array([(-100, 250, -3, 0, 2.0, 3.0, 0)], np.dtype(list(fields), align=True))
    run(source, data, optimize=optimize)
    d = (-100 << 40) - 15_000_000_000
    assert data[0].tolist() == (-25, 250, -3, d, 2**0.5 + 250, 7.5, 75000 % 2**16)


def test_specialization_constants_have_their_defaults():
    source = """
    layout(local_size_x = 4, local_size_x_id = 0, local_size_y_id = 3, local_size_z_id = 4) in;
    layout(constant_id = 1) const int SCALE = -3;
    layout(constant_id = 2) const bool ON = true;
    const int TWICE = SCALE * 2;
    void main() { if (ON) v[gl_GlobalInvocationID.x] *= TWICE + 4; }"""
    data = np.arange(9, dtype=np.int32)
    run(INTS + source, data, groups=(2,))
    assert data.tolist() == [-2 * x for x in range(8)] + [8]


@both
def test_atomics_shared_memory_and_push_constants(optimize):
    source = """
    layout(local_size_x = 4) in;
    layout(push_constant) uniform Push { int base; layout(offset = 8) float factor; };
    shared int scratch[4];
    void main() {
      int i = int(gl_GlobalInvocationID.x);
      scratch[gl_LocalInvocationIndex] = base + int(float(i) * factor);
      int mine = scratch[gl_LocalInvocationIndex];
      atomicAdd(v[0], mine);
      atomicMin(v[1], mine);
      atomicMax(v[2], mine);
      atomicCompSwap(v[3], i, i + 1);
      atomicXor(v[4], 1 << i);
    }"""
    data = np.zeros(5, np.int32)
    run(INTS + source, data, groups=(2,), push=[-5, 0, 2.0], optimize=optimize)
    assert data.tolist() == [16, -5, 9, 8, 255]


@both
def test_common_math(optimize):
    formulas = {
        "mix(x, 4.0, 0.25)": lambda x: 0.75 * x + 1,
        "clamp(x, -0.5, 0.5) + sign(x)": lambda x: np.clip(x, -0.5, 0.5) + np.sign(x),
        "mod(x, -0.75)": lambda x: np.mod(x, -0.75),
        "fract(x) + ceil(x) + roundEven(x)": lambda x: x % 1 + np.ceil(x) + np.rint(x),
        "pow(abs(x), 1.5) + inversesqrt(x + 3.0)": lambda x: abs(x) ** 1.5 + (x + 3) ** -0.5,
        "exp2(x) + log2(x + 3.0) + tanh(x)": lambda x: 2**x + np.log2(x + 3) + np.tanh(x),
        "fma(sin(x), cos(x), atan(x))": lambda x: np.sin(x) * np.cos(x) + np.arctan(x),
        "max(x, min(-x, 1.0))": lambda x: np.maximum(x, np.minimum(-x, 1)),
        "isinf(1.0 / x) || isnan(x) ? 1.0 : 0.0": lambda x: x == 0,
        "intBitsToFloat(floatBitsToInt(x) & 0x7fffffff)": abs,
        "unpackHalf2x16(packHalf2x16(vec2(1.0, x))).y": lambda x: x,
    }
    stores = "".join(f"v[{k}u * 8u + i] = {text};\n" for k, text in enumerate(formulas))
    source = f"void main() {{ uint i = gl_GlobalInvocationID.x; float x = v[i]; {stores} }}"
    x = np.array([-2.5, -1.25, -0.5, 0, 0.125, 0.5, 1.5, 2.75])
    data = np.tile(x, (len(formulas), 1)).astype(np.float32)
    run(FLOATS + source, data, groups=(8,), optimize=optimize)
    np.testing.assert_allclose(data, [f(x) for f in formulas.values()], rtol=1e-5, atol=1e-6)


def test_images_are_refused():
    text = from_glsl("""layout(binding = 0, r32f) uniform image2D picture;
        void main() { imageStore(picture, ivec2(0), vec4(1.0)); }""")
    with pytest.raises(Exception, match="images are not supported"):
        convert(text)
