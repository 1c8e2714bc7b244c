"""Matrices, rays, packing and float atomics, against NumPy and against a driver."""

import numpy as np
import pytest
from binaries import glslang, read
from driver import run_on_driver

import pcf_xdsl

pytest.importorskip("llvmlite")


def refract(x, normal, ratio):
    k = 1 - ratio**2 * (1 - (normal @ x) ** 2)
    return ratio * x - (ratio * (normal @ x) + np.sqrt(k)) * normal if k >= 0 else 0 * x


def quantized(x, one, lowest):
    return np.round(np.clip(x, lowest, 1) * one) / one


# Row n of `m` is the shader's column n, and a, b and c are the first three.
CASES = {
    "vec4(determinant(m), determinant(mat3(m)), determinant(mat2(m)), 0)": lambda m, a, b, c: [
        *(np.linalg.det(m[:n, :n]) for n in (4, 3, 2)),
        0,
    ],
    "inverse(m) * vec4(1, 2, 3, 4)": lambda m, a, b, c: np.linalg.solve(m.T, [1, 2, 3, 4]),
    "(inverse(mat3(m)) * vec3(1, 2, 3)).xyzx": lambda m, a, b, c: np.linalg.solve(
        m[:3, :3].T, [1, 2, 3]
    )[[0, 1, 2, 0]],
    "vec4(inverse(mat2(m)))": lambda m, a, b, c: np.linalg.inv(m[:2, :2]).ravel(),
    "outerProduct(a, b.xyz)[2]": lambda m, a, b, c: a * b[2],
    "faceforward(a, b, c)": lambda m, a, b, c: a if c @ b < 0 else -a,
    "refract(a / 2, b / 2, 1.1)": lambda m, a, b, c: refract(a / 2, b / 2, 1.1),
    "refract(a, b, 0.5)": lambda m, a, b, c: refract(a, b, 0.5),
    "modf(a, whole) + 10 * whole": lambda m, a, b, c: np.modf(a)[0] + 10 * np.trunc(a),
    "unpackUnorm4x8(packUnorm4x8(a) >> 8)": lambda m, a, b, c: [*quantized(a, 255, 0)[1:], 0],
    "unpackSnorm4x8(packSnorm4x8(a))": lambda m, a, b, c: quantized(a, 127, -1),
    "unpackUnorm2x16(packUnorm2x16(a.xy)).xyxy": lambda m, a, b, c: (
        [*quantized(a[:2], 65535, 0)] * 2
    ),
    "unpackSnorm2x16(packSnorm2x16(a.xy) << 16 | 0x8000).xyxy": lambda m, a, b, c: (
        [-1, quantized(a[0], 32767, -1)] * 2
    ),
    "vec4(packDouble2x32(unpackDouble2x32(a.x) ^ uvec2(0, 1u << 31)))": lambda m, a, b, c: (
        [-a[0]] * 4
    ),
    "vec4(copied[at].row[at % 4], sin(a.x), ldexp(a.y, 2), copied.length())": lambda m, a, b, c: [
        a[0],
        np.sin(a[0]),
        a[1] * 4,
        12,
    ],
}
SOURCE = """#version 450
layout(local_size_x = 12) in;
struct Row { vec4 row; };
layout(binding = 0) buffer X { mat4 matrices[]; };
layout(binding = 1) buffer Y { vec4 results[]; };
layout(binding = 2) buffer Z { float before; Row copied[]; };
void main() {
  uint at = gl_LocalInvocationIndex;
  mat4 m = matrices[at];
  vec4 a = m[0], b = m[1], c = m[2], whole;
  Row own = Row(a.xxxx);
  copied[at] = own;
"""
SOURCE += "".join(f"results[at * {len(CASES)} + {n}] = {x};\n" for n, x in enumerate(CASES)) + "}"


@pytest.mark.parametrize("way", ["in order", "in gangs", "on a driver"])
def test_each_function(way):
    matrices = np.random.default_rng(1).uniform(-1.5, 1.5, (12, 4, 4)).astype(np.float32)
    arrays = [matrices, np.zeros((12, len(CASES), 4), np.float32), np.zeros(54, np.float32)]
    binary = glslang(SOURCE, target="vulkan1.2")
    if way == "on a driver":
        arrays = run_on_driver(binary, *arrays)
    else:
        buffers = {(0, n): array for n, array in enumerate(arrays)}
        threads = 1 if way == "in gangs" else None
        pcf_xdsl.dispatch(read(binary), groups=[1], buffers=buffers, threads=threads)
    for n, (case, model) in enumerate(CASES.items()):
        expected = [model(m, *m[:3]) for m in matrices.astype(float)]
        np.testing.assert_allclose(arrays[1][:, n], expected, 1e-4, 1e-5, err_msg=case)


def test_the_least_and_the_greatest_float_atomically():
    source = """#version 450
    #extension GL_EXT_shader_atomic_float2 : require
    layout(binding = 0) buffer X { float least, greatest, x[]; };
    void main() { float own = x[gl_WorkGroupID.x];
      atomicMin(least, own); atomicMax(greatest, own); }
    """
    data = np.array([0, 0, -1, 2.5, -7, np.nan], np.float32)
    pcf_xdsl.dispatch(read(glslang(source)), groups=[4], buffers={(0, 0): data})
    assert data[:2].tolist() == [-7, 2.5]


def test_quantizing_rounds_overflows_and_flushes():
    text = """spirv.module Logical GLSL450 { spirv.func @main(%x: f32) -> f32 "None" {
      %y = spirv.QuantizeToF16 %x : f32
      spirv.ReturnValue %y : f32 } }"""
    quantize = pcf_xdsl.jit(pcf_xdsl.parse(text))
    assert [quantize(x) for x in (0.1, -1e6, 3e-5)] == [float(np.float16(0.1)), -np.inf, 0]
