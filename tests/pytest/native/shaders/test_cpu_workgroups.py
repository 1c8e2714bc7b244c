"""Barriers, `threads=` and specialization on the CPU, where invocations run side by side."""

import numpy as np
import pytest
from binaries import assemble, glslang, optimized, read

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError

pytest.importorskip("llvmlite")

HEAD = """#version 450
layout(binding = 0) buffer Data { int v[]; };
#define OWN int(gl_LocalInvocationIndex)
#define AT int(gl_GlobalInvocationID.x)
"""


def shader(source, size="local_size_x = 20", optimize=False):
    binary = glslang(f"{HEAD}layout({size}) in;\n{source}", "-g")
    return read(optimized(binary) if optimize else binary)


def run(module, data, groups=1, **options):
    data = np.array(data, np.int32)
    pcf_xdsl.dispatch(module, groups=np.atleast_1d(groups), buffers={(0, 0): data}, **options)
    return data.tolist()


@pytest.mark.parametrize("optimize", [False, True])
def test_barriers_in_a_loop_in_a_called_function(optimize):
    source = """
    layout(constant_id = 1) const int BIAS = 0;
    shared int sums[gl_WorkGroupSize.x];
    int scan(int x) {
      for (int reach = 1; reach < gl_WorkGroupSize.x; reach *= 2) {
        sums[OWN] = x;
        memoryBarrierShared();
        barrier();
        if (OWN >= reach) x += sums[OWN - reach];
        barrier();
      }
      return x;
    }
    void main() { int kept = v[AT]; v[AT] = scan(scan(kept)) - kept + BIAS; }"""
    module = shader(source, "local_size_x_id = 0", optimize)
    for size, threads in [(1, None), (37, 3)]:
        data = np.arange(5 * size).reshape(5, size) % 7
        expected = data.cumsum(1).cumsum(1) - data + 9
        constants = {0: size, "BIAS": np.int32(9)}
        assert run(module, data, 5, specialization=constants, threads=threads) == expected.tolist()


@pytest.mark.parametrize("size", [(8, 2, 3), (3, 5, 2)])
def test_ids_of_a_three_dimensional_grid(size):
    source = """
    shared ivec4 ids[gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z];
    void main() {
      ids[ids.length() - 1 - OWN] = ivec4(gl_LocalInvocationID, OWN);
      barrier();
      uvec3 all = gl_NumWorkGroups * gl_WorkGroupSize, id = gl_GlobalInvocationID;
      for (int k = 0; k < 4; k++) v[((id.z * all.y + id.y) * all.x + id.x) * 4 + k] += ids[OWN][k];
    }"""
    layout = ", ".join(f"local_size_{axis} = {n}" for axis, n in zip("xyz", size, strict=True))
    z, y, x = np.indices(size[::-1])[:, ::-1, ::-1, ::-1]
    expected = np.tile(np.stack([x, y, z, (z * size[1] + y) * size[0] + x], -1), (2, 3, 4, 1))
    assert run(shader(source, layout), 0 * expected, (4, 3, 2), threads=2) == expected.tolist()


def test_private_arrays_and_tables_outlast_a_barrier():
    source = """
    const int primes[20] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29,
                            31, 37, 41, 43, 47, 53, 59, 61, 67, 71};
    struct Mixed { bool odd; double half_; int seen[3]; };
    Mixed mixed[2];
    void main() {
      int own[3], changed[20] = primes;
      for (int k = 0; k < 3; k++) own[(k + OWN) % 3] = k;
      changed[OWN] = 0;
      mixed[OWN & 1] = Mixed(OWN % 2 == 1, OWN * 0.5, own);
      barrier();
      Mixed m = mixed[OWN & 1];
      v[AT] = m.seen[0] + int(m.half_ * 20) + (m.odd ? primes[OWN] : changed[OWN] - changed[19]);
    }"""
    primes = [n for n in range(2, 72) if all(n % d for d in range(2, n))]
    expected = [-n % 3 + 10 * n + (primes[n] if n % 2 else -71) for n in range(20)]
    assert run(shader(source), [0] * 20) == expected


@pytest.mark.parametrize(
    "body",
    [
        "if (OWN != 3) barrier();",
        "if (OWN >= 16) return; barrier();",
        "for (int k = 0; k <= OWN / 16; k++) barrier();",
        "if (OWN < 16) barrier(); else barrier();",
    ],
)
def test_a_divergent_barrier_is_an_error(body):
    with pytest.raises(OpError, match=r"comp:6.*'spirv.ControlBarrier' is reached by only some"):
        run(shader(f"void main() {{ {body} }}"), [0], 8, threads=2)


def test_a_barrier_may_depend_on_data_that_is_the_same_for_all():
    source = "void main() { while (v[AT] < 3) { v[AT]++; barrier(); } }"
    assert run(shader(source), [1] * 20 + [7] * 20, 2) == [3] * 20 + [7] * 20


@pytest.mark.parametrize("index", ["AT", "19 - AT", "AT * AT % 20 + AT / 19 * 18", "19", "AT - 1"])
def test_only_the_lanes_that_run_are_checked(index):
    module = shader(f"void main() {{ barrier(); if (AT >= v[0]) v[{index}] = v[0]; }}")
    memory = np.zeros(40, np.int32)
    with pytest.raises(OpError, match=r"'spirv.Store' writes outside the buffer at binding"):
        pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): memory[10:29]})
    memory[10] = 20
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): memory[10:11]})
    assert memory.sum() == 20


@pytest.mark.parametrize("declaration", ["shared int a[19];", "int a[19];"])
def test_shared_and_private_arrays_are_checked(declaration):
    with pytest.raises(OpError, match=r"'spirv.Load' reads outside"):
        run(shader(declaration + "void main() { barrier(); v[0] = a[OWN]; }"), [0])


def test_atomics_from_many_threads_and_the_length_of_an_array():
    source = """
    #extension GL_KHR_memory_scope_semantics : require
    #define RELAXED gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed
    shared int count;
    int last() { return v.length() - 1; }
    void main() {
      if (OWN % 2 == 0) atomicAdd(count, 1);
      WAIT;
      atomicAdd(v[0], 1);
      atomicMax(v[1], atomicLoad(count, RELAXED));
      atomicStore(v[last()], last(), RELAXED);
    }"""
    for wait in "barrier()", "memoryBarrier()":
        module = shader(source.replace("WAIT", wait))
        assert run(module, [0] * 4, 5000, threads=4) == [100_000, 10, 0, 3]


def test_a_lock_in_a_shader_with_barriers():
    source = """
    shared int lock, total;
    void main() {
      while (atomicCompSwap(lock, 0, 1) != 0) {}
      total += OWN;
      atomicExchange(lock, 0);
      barrier();
      v[AT] = total;
    }"""
    assert run(shader(source), [0] * 20) == [190] * 20


def test_with_no_barrier_and_no_threads_invocations_run_in_order():
    assert run(shader("void main() { v[AT + 1] = v[AT] + 1; }"), [0] * 41, 2) == [*range(41)]


def test_workgroup_blocks_are_one_memory():
    source = """
    #extension GL_EXT_shared_memory_block : require
    shared Words { int words[20]; };
    shared Pairs { ivec2 pairs[10]; };
    void main() { words[OWN] = OWN; barrier(); v[AT] = pairs[OWN / 2].y; }"""
    text = f"{HEAD}layout(local_size_x = 20) in;{source}"
    assert run(read(glslang(text, target="vulkan1.2")), [0] * 20) == [n | 1 for n in range(20)]


def test_pointers_that_are_chosen_at_run_time():
    module = read(
        assemble("""
        OpCapability Shader
        OpCapability VariablePointers
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %index
        OpExecutionMode %main LocalSize 5 1 1
        OpDecorate %index BuiltIn LocalInvocationIndex
        OpDecorate %words ArrayStride 4
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %block Block
        OpDecorate %data DescriptorSet 0
        OpDecorate %data Binding 0
        %void = OpTypeVoid
        %plain = OpTypeFunction %void
        %bool = OpTypeBool
        %int = OpTypeInt 32 0
        %words = OpTypeRuntimeArray %int
        %block = OpTypeStruct %words
        %to_block = OpTypePointer StorageBuffer %block
        %to_word = OpTypePointer StorageBuffer %int
        %to_input = OpTypePointer Input %int
        %data = OpVariable %to_block StorageBuffer
        %index = OpVariable %to_input Input
        %zero = OpConstant %int 0
        %two = OpConstant %int 2
        %main = OpFunction %void None %plain
        %entry = OpLabel
        %own = OpLoad %int %index
        %mine = OpAccessChain %to_word %data %zero %own
        %first = OpAccessChain %to_word %data %zero %zero
        %early = OpULessThan %bool %own %two
        %chosen = OpSelect %to_word %early %mine %first
        %value = OpLoad %int %chosen
        OpControlBarrier %two %two %zero
        OpStore %mine %value
        OpReturn
        OpFunctionEnd""")
    )
    assert run(module, [5, 6, 7, 8, 9]) == [5, 6, 5, 5, 5]


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"device": "gpu"}, ValueError, "device must be one of 'cpu', 'interpreter', 'vulkan'"),
        ({"threads": 0}, ValueError, "threads must be from 1 to"),
        ({"threads": 2.0}, TypeError, "threads must be an integer"),
        ({"subgroup_size": 12}, ValueError, "subgroup_size must be a power of two"),
        ({"specialization": [1]}, TypeError, "specialization must map"),
        ({"specialization": {0: "1"}}, TypeError, "constant 0 must be a number"),
        ({"specialization": {0: 1.5}}, ValueError, "cannot be 1.5"),
        ({"specialization": {"N": 1}}, ValueError, "no specialization constant 'N'"),
        ({"groups": [2**31] * 3}, ValueError, "too many groups"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        run(shader("void main() {}", "local_size_x_id = 0"), [0], **options)


def test_a_device_prepares_a_shader_once():
    class Device:
        def __init__(self):
            self.sizes = []

        def prepare(self, shader):
            self.sizes.append(shader.local_size[0])
            return lambda launch: None

    module, device = shader("void main() {}", "local_size_x_id = 0"), Device()
    for size in 4, 8, 4, 8:
        run(module, [0], device=device, specialization={0: size})
    assert device.sizes == [4, 8]


@pytest.mark.parametrize("body", ["barrier();", "v[0] = v.length();"])
def test_jit_sends_a_shader_that_needs_its_grid_to_dispatch(body):
    with pytest.raises(OpError, match=r"shader\.comp:6.*pcf_xdsl\.dispatch"):
        pcf_xdsl.jit(shader(f"void main() {{ {body} }}"), "main")
