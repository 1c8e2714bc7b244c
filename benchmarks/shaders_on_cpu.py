"""Shaders on the CPU device against the same binaries on lavapipe, with as many threads.

Usage: python benchmarks/shaders_on_cpu.py [THREADS]

lavapipe's arrays stay on its device, so neither side's time includes a copy.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import interleaved_seconds, print_table
from xdsl.dialects.builtin import ModuleOp

import pcf_xdsl

MATMUL = """
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Sizes { uint n; };
shared float left[16][16], right[16][16];
void main() {
  uvec2 own = gl_LocalInvocationID.xy, at = gl_GlobalInvocationID.xy;
  float total = 0;
  for (uint start = 0; start < n; start += 16) {
    left[own.y][own.x] = at.y < n && start + own.x < n ? a[at.y * n + start + own.x] : 0;
    right[own.y][own.x] = at.x < n && start + own.y < n ? b[(start + own.y) * n + at.x] : 0;
    barrier();
    for (uint k = 0; k < 16; k++) total += left[own.y][k] * right[k][own.x];
    barrier();
  }
  if (at.x < n && at.y < n) c[at.y * n + at.x] = total;
}"""
REDUCTION = """
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Sizes { uint n; };
shared float partial[256];
void main() {
  uint own = gl_LocalInvocationID.x, at = gl_GlobalInvocationID.x;
  partial[own] = at < n ? x[at] : 0;
  barrier();
  for (uint reach = 128; reach > 0; reach >>= 1) {
    if (own < reach) partial[own] += partial[own + reach];
    barrier();
  }
  if (own == 0) sums[gl_WorkGroupID.x] = partial[0];
}"""
N_BODY = """
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Bodies { vec4 bodies[]; };
layout(binding = 1) writeonly buffer Moved { vec4 moved[]; };
layout(push_constant) uniform Sizes { uint n; };
shared vec4 tile[64];
vec3 pull(vec3 place, vec4 other) {
  vec3 apart = other.xyz - place;
  float near = inversesqrt(dot(apart, apart) + 0.01);
  return apart * (other.w * near * near * near);
}
void main() {
  uint at = gl_GlobalInvocationID.x;
  vec3 place = bodies[at].xyz, force = vec3(0);
#if TILED
  for (uint start = 0; start < n; start += 64) {
    tile[gl_LocalInvocationID.x] = bodies[start + gl_LocalInvocationID.x];
    barrier();
    for (uint k = 0; k < 64; k++) force += pull(place, tile[k]);
    barrier();
  }
#else
  for (uint k = 0; k < n; k++) force += pull(place, bodies[k]);
#endif
  moved[at] = vec4(place + 0.001 * force, bodies[at].w);
}"""
# The source, the grid, the push constant, and the length of each array. The last is the result.
KERNELS = {
    "tiled matmul, 384 x 384": (MATMUL, (24, 24), 384, [384**2] * 3),
    "tree reduction of 2^21": (REDUCTION, (2**13,), 2**21, [2**21, 2**13]),
    "n-body step, 4096": ("#define TILED 0" + N_BODY, (64,), 4096, [4 * 4096] * 2),
    "tiled n-body step, 4096": ("#define TILED 1" + N_BODY, (64,), 4096, [4 * 4096] * 2),
}


def compiled(source: str) -> tuple[ModuleOp, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "shader.spv"
        command = ["glslangValidator", "-V", "--stdin", "-S", "comp", "--quiet", "-o", str(path)]
        subprocess.run(command, input=f"#version 450\n{source}", text=True, check=True)
        return pcf_xdsl.parse_file(path), path.read_bytes()


def row(name: str, threads: int) -> list[object]:
    from pcf_xdsl.native.vulkan import choose_device

    source, groups, size, lengths = KERNELS[name]
    (module, binary), lavapipe = compiled(source), choose_device("llvmpipe")
    random = np.random.default_rng(0)
    arrays = {(0, n): random.random(length, np.float32) for n, length in enumerate(lengths)}
    on_device = {slot: lavapipe.array(array) for slot, array in arrays.items()}
    theirs = partial(lavapipe.load(binary), groups, on_device, [size])
    ours = partial(
        pcf_xdsl.dispatch,
        module,
        groups=groups,
        buffers=arrays,
        push_constants=[size],
        threads=threads,
    )
    start = time.perf_counter()
    ours()
    first = time.perf_counter() - start
    theirs()
    result = max(arrays)
    np.testing.assert_allclose(arrays[result], on_device[result].numpy(), rtol=1e-4, atol=1e-4)
    our, their = map(min, interleaved_seconds([ours, theirs], 2))
    return [name, f"{first:.2f}", f"{our * 1e3:.1f}", f"{their * 1e3:.1f}", f"{our / their:.2f}"]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else len(os.sched_getaffinity(0))
    os.environ["LP_NUM_THREADS"] = str(count)
    print_table(
        [f"{count} threads", "first call (s)", "dispatch (ms)", "lavapipe (ms)", "ratio"],
        (row(name, count) for name in KERNELS),
    )
