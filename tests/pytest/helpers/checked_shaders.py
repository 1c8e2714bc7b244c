"""Short ways to write a compute shader in GLSL and run it in the interpreter."""

from functools import cache

import numpy as np
from binaries import glslang, optimized, read

import pcf_xdsl

_EXTENSIONS = [
    *(
        f"KHR_shader_subgroup_{name}"
        for name in ("vote", "ballot", "arithmetic", "shuffle", "shuffle_relative", "clustered")
    ),
    "KHR_shader_subgroup_quad",
    "KHR_memory_scope_semantics",
    "EXT_shader_explicit_arithmetic_types",
]


@cache
def shader(body, before="", size=8, optimize=False, qualifier=""):
    """Its `main` has `t` and `g`, the local and the global index, and the buffer `uint data[]`."""
    lines = [
        "#version 450",
        *(f"#extension GL_{name} : enable" for name in _EXTENSIONS),
        f"layout(local_size_x = {size}) in;",
        f"layout(binding = 0) {qualifier} buffer Data {{ uint data[]; }};",
        before,
        "void main() {",
        "uint t = gl_LocalInvocationIndex, g = gl_GlobalInvocationID.x;",
        body,
        "}",
    ]
    binary = glslang("\n".join(lines), "-g")
    return read(optimized(binary) if optimize else binary)


def run(module, groups=1, data=None, device="interpreter", more=(), **options):
    """What the shader leaves in `data`. `more` are the buffers after it."""
    data = np.zeros(64, np.uint32) if data is None else data.copy()
    buffers = {(0, binding): array for binding, array in enumerate([data, *more])}
    pcf_xdsl.dispatch(module, groups=(groups,), buffers=buffers, device=device, **options)
    return data
