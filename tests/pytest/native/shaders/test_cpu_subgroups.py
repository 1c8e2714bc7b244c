"""Each subgroup op, under divergence, against its definition in Python."""

import operator
from functools import reduce

import numpy as np
import pytest
from binaries import glslang, read
from driver import run_on_driver, vulkan_device
from shaders import assert_mlir_translates

import pcf_xdsl

pytest.importorskip("llvmlite")

KINDS = "basic vote ballot arithmetic shuffle shuffle_relative clustered quad"
EXTENSIONS = "".join(
    f"#extension GL_KHR_shader_subgroup_{kind} : require\n" for kind in KINDS.split()
)
COMBINERS = {
    "Add": (operator.add, 0),
    "Mul": (operator.mul, 1),
    "Min": (min, 2**31 - 1),
    "Max": (max, -(2**31)),
    "And": (operator.and_, -1),
    "Or": (operator.or_, 0),
    "Xor": (operator.xor, 0),
}


def mask(lanes):
    bits = sum(1 << lane for lane in lanes)
    return sum((bits >> 32 * word) % 2**32 * (2 * word + 1) for word in range(4))


def combined(name, xs, keep):
    function, identity = COMBINERS[name]
    return reduce(function, (x for lane, x in xs.items() if keep(lane)), identity)


# `xs` holds x for each active lane, `n` is this lane, and `size` the subgroup's. None is undefined.
CASES = {
    "subgroupElect()": lambda xs, n, size: n == min(xs),
    "subgroupAll(x > -8)": lambda xs, n, size: min(xs.values()) > -8,
    "subgroupAny(x > 7)": lambda xs, n, size: max(xs.values()) > 7,
    "subgroupAllEqual(vec2(1, x / 9))": lambda xs, n, size: (
        len({int(x / 9) for x in xs.values()}) == 1
    ),
    "fold(subgroupBallot(x > 0))": lambda xs, n, size: mask(k for k in xs if xs[k] > 0),
    "subgroupInverseBallot(uvec4(0x55555555))": lambda xs, n, size: n % 2 == 0,
    "subgroupBallotBitExtract(ACTIVE, LANE / 2)": lambda xs, n, size: n // 2 in xs,
    "subgroupBallotBitCount(uvec4(-1))": lambda xs, n, size: size,
    "subgroupBallotInclusiveBitCount(ACTIVE)": lambda xs, n, size: sum(k <= n for k in xs),
    "subgroupBallotExclusiveBitCount(ACTIVE)": lambda xs, n, size: sum(k < n for k in xs),
    "subgroupBallotFindLSB(ACTIVE)": lambda xs, n, size: min(xs),
    "subgroupBallotFindMSB(ACTIVE)": lambda xs, n, size: max(xs),
    "fold(gl_SubgroupEqMask)": lambda xs, n, size: mask([n]),
    "fold(gl_SubgroupGeMask)": lambda xs, n, size: mask(range(n, size)),
    "fold(gl_SubgroupGtMask)": lambda xs, n, size: mask(range(n + 1, size)),
    "fold(gl_SubgroupLeMask)": lambda xs, n, size: mask(range(n + 1)),
    "fold(gl_SubgroupLtMask)": lambda xs, n, size: mask(range(n)),
    "gl_NumSubgroups": lambda xs, n, size: -(-150 // size),
    "gl_LocalInvocationIndex - gl_SubgroupID * gl_SubgroupSize": lambda xs, n, size: n,
    "subgroupBroadcastFirst(ivec2(0, x)).y": lambda xs, n, size: xs[min(xs)],
    "subgroupBroadcast(x, 3)": lambda xs, n, size: xs.get(3),
    "subgroupShuffle(x, LANE / 2)": lambda xs, n, size: xs.get(n // 2),
    "subgroupShuffleXor(x, 5)": lambda xs, n, size: xs.get(n ^ 5),
    "subgroupShuffleUp(x, 2)": lambda xs, n, size: xs.get(n - 2),
    "subgroupShuffleDown(float(x), 1)": lambda xs, n, size: xs.get(n + 1),
    "subgroupQuadBroadcast(x, 2)": lambda xs, n, size: xs.get(n // 4 * 4 + 2),
    "subgroupQuadSwapHorizontal(x)": lambda xs, n, size: xs.get(n ^ 1),
    "subgroupQuadSwapVertical(x)": lambda xs, n, size: xs.get(n ^ 2),
    "subgroupQuadSwapDiagonal(x)": lambda xs, n, size: xs.get(n ^ 3),
    "subgroupAdd(float(x))": lambda xs, n, size: sum(xs.values()),
    "subgroupMax(float(x - 20))": lambda xs, n, size: max(xs.values()) - 20,
    "subgroupMin(double(x + 20))": lambda xs, n, size: min(xs.values()) + 20,
    "subgroupMin(uint(x))": lambda xs, n, size: min(x % 2**32 for x in xs.values()),
    "subgroupXor(x > 0)": lambda xs, n, size: sum(x > 0 for x in xs.values()) % 2,
    "subgroupInclusiveAdd(x)": lambda xs, n, size: combined("Add", xs, lambda k: k <= n),
    "subgroupClusteredAdd(x, 4)": lambda xs, n, size: combined("Add", xs, lambda k: k ^ n < 4),
    **{
        f"subgroupExclusive{name}(x)": lambda xs, n, size, name=name: combined(name, xs, n.__gt__)
        for name in COMBINERS
    },
}
DATA = np.random.default_rng(0).integers(-9, 10, 150, dtype=np.int32)


def binary(cases):
    lines = "".join(f"y[{n} * 150 + at] = int({case});\n" for n, case in enumerate(cases))
    return glslang(f"""#version 450
    {EXTENSIONS}
    #define ACTIVE subgroupBallot(true)
    #define LANE gl_SubgroupInvocationID
    layout(local_size_x = 150) in;
    layout(binding = 0) buffer X {{ int xs[]; }};
    layout(binding = 1) buffer Y {{ int y[]; }};
    uint fold(uvec4 m) {{ return m.x + 3 * m.y + 5 * m.z + 7 * m.w; }}
    void main() {{
      uint at = gl_LocalInvocationIndex;
      int x = xs[at];
      if (x % 4 == 0) return;
      subgroupBarrier();
      {lines}
    }}""")


def assert_as_defined(results, cases, size):
    for at in np.flatnonzero(DATA % 4).tolist():
        start = at - at % size
        xs = {n: x for n, x in enumerate(DATA[start : start + size].tolist()) if x % 4}
        for case, result in zip(cases, results[:, at].tolist(), strict=True):
            expected = CASES[case](xs, at % size, size)
            assert expected is None or (result - expected) % 2**32 == 0, (case, at)


@pytest.mark.parametrize("size", [1, 8, None, 128])
def test_each_op(size):
    cases = [case for case in CASES if size != 128 or "fold" in case or "Ballot" in case]
    results = np.zeros((len(cases), 150), np.int32)
    buffers = {(0, 0): DATA, (0, 1): results}
    pcf_xdsl.dispatch(read(binary(cases)), groups=[1], buffers=buffers, subgroup_size=size)
    assert_as_defined(results, cases, size or 32)


def test_a_driver_agrees_with_the_definitions():
    # lavapipe has no clustered ops, counts bits past the subgroup, and leaves a partial one out.
    unlike = "Clustered", "uvec4(-1)", "NumSubgroups"
    cases = [case for case in CASES if not any(word in case for word in unlike)]
    _, results = run_on_driver(binary(cases), DATA, np.zeros((len(cases), 150), np.int32))
    assert_as_defined(results, cases, vulkan_device().subgroup_size)


def test_the_conversion_is_valid_for_mlir():
    assert_mlir_translates(pcf_xdsl.lower(read(binary(CASES)), "convert-spirv-to-llvm"))


def test_rotation_in_a_cluster_and_in_the_subgroup():
    words = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i16, stride=2> [0])>, StorageBuffer>"
    module = pcf_xdsl.parse(f"""spirv.module Logical GLSL450 {{
      spirv.GlobalVariable @index built_in("LocalInvocationIndex") : !spirv.ptr<i32, Input>
      spirv.GlobalVariable @data bind(0, 0) : {words}
      spirv.func @main() "None" {{
        %0 = spirv.Constant 0 : i32
        %1 = spirv.Constant 1 : i32
        %4 = spirv.Constant 4 : i32
        %index = spirv.mlir.addressof @index : !spirv.ptr<i32, Input>
        %i = spirv.Load "Input" %index : i32
        %data = spirv.mlir.addressof @data : {words}
        %p = spirv.AccessChain %data[%0, %i] : {words}, i32, i32 -> !spirv.ptr<i16, StorageBuffer>
        %x = spirv.Load "StorageBuffer" %p : i16
        %y = spirv.GroupNonUniformRotateKHR <Subgroup> %x, %1, cluster_size(%4)
          : i16, i32, i32 -> i16
        %z = spirv.GroupNonUniformRotateKHR <Subgroup> %y, %4 : i16, i32 -> i16
        spirv.Store "StorageBuffer" %p, %z : i16
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main, @index
      spirv.ExecutionMode @main "LocalSize", 8, 1, 1
      spirv.ExecutionMode @main "SubgroupSize", 8
    }}""")
    data = np.arange(8, dtype=np.int16)
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data})
    assert data.tolist() == [5, 6, 7, 4, 1, 2, 3, 0]
    with pytest.raises(ValueError, match="needs subgroups of 8"):
        pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data}, subgroup_size=4)
