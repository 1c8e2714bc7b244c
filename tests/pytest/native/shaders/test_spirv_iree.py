"""Kernels that iree-compile emits for Vulkan give what NumPy does."""

import re

import numpy as np
import pytest
from peers import tool
from shaders import assert_mlir_translates, convert

import pcf_xdsl

pytest.importorskip("llvmlite")

RANDOM = np.random.default_rng(0)


def linalg(signature, maps, iterators, body, fill=None):
    """A function of one linalg.generic; `signature` lists the tensors, the result last."""
    *inputs, output = (f"tensor<{shape}>" for shape in signature.split())
    scalars = [shape.rpartition("x")[2] for shape in signature.split()]
    loops = ", ".join("ijkl"[: len(iterators)])
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
    start = f"%start = tensor.empty() : {output}"
    if fill is not None:
        start = f"""%empty = tensor.empty() : {output}
          %fill = arith.constant {fill} : {scalars[-1]}
          %start = linalg.fill ins(%fill : {scalars[-1]}) outs(%empty : {output}) -> {output}"""
    names = [f"%t{n}" for n in range(len(inputs))]
    parameters = ", ".join(map(": ".join, zip(names, inputs, strict=True)))
    return f"""func.func @f({parameters}) -> {output} {{
      {start}
      %out = linalg.generic {{
        indexing_maps = [{", ".join(f"affine_map<({loops}) -> ({m})>" for m in maps)}],
        iterator_types = [{kinds}]
      }} ins({", ".join(names)} : {", ".join(inputs)}) outs(%start : {output}) {{
      ^body({", ".join(f"%{name}: {type}" for name, type in zip("abc", scalars, strict=False))}):
        {body}
        linalg.yield %r : {scalars[-1]}
      }} -> {output}
      return %out : {output}
    }}"""


def floats(*shape):
    return RANDOM.uniform(-2, 2, shape).astype(np.float32)


def ints(dtype, *shape):
    return RANDOM.integers(-100, 100, shape).astype(dtype)


KERNELS = {
    "transposed_tanh": (
        linalg("12x20xf32 20x12xf32", ["j, i", "i, j"], "pp", "%r = math.tanh %a : f32"),
        [floats(12, 20)],
        lambda a: np.tanh(a.T),
    ),
    "row_maximum": (
        linalg(
            "8x16x12xf32 8x16xf32",
            ["i, j, k", "i, j"],
            "ppr",
            "%r = arith.maximumf %a, %b : f32",
            fill="0xFF800000",
        ),
        [floats(8, 16, 12) - 3],
        lambda a: a.max(2),
    ),
    "bytes": (
        linalg("37xi8 37xi8 37xi8", ["i"] * 3, "p", "%r = arith.maxsi %a, %b : i8"),
        [ints(np.int8, 40), ints(np.int8, 40)],
        lambda a, b: np.maximum(a, b)[:37],
    ),
    "signed_remainder": (
        linalg(
            "5x9xi32 9xi32 5x9xi32", ["i, j", "j", "i, j"], "pp", "%r = arith.remsi %a, %b : i32"
        ),
        [ints(np.int32, 5, 9), ints(np.int32, 9) | 1],
        np.fmod,
    ),
    "convolution": (
        linalg(
            "10x12xf32 3x3xf32 8x10xf32",
            ["i + k, j + l", "k, l", "i, j"],
            "pprr",
            "%m = arith.mulf %a, %b : f32\n%r = arith.addf %m, %c : f32",
            fill="0.0",
        ),
        [floats(10, 12), floats(3, 3)],
        lambda a, b: (np.lib.stride_tricks.sliding_window_view(a, (3, 3)) * b).sum((2, 3)),
    ),
}


def compile_for_vulkan(program, *flags):
    """The spirv.module of the one kernel, and its group counts."""
    text = tool(
        "iree-compile",
        "-",
        "--iree-hal-target-device=vulkan",
        "--compile-to=executable-targets",
        *flags,
        stdin=program,
    )
    module = re.search(r"(?ms)^( *)spirv\.module .*?^\1\}", text)[0]
    constants = dict(re.findall(r"(%\w+) = arith.constant (\d+) : index", text))
    counts = re.search(r"hal.return (%\w+), (%\w+), (%\w+) :", text).groups()
    # The function's attributes are of IREE's own dialects.
    module = re.sub(r'("None") attributes \{.*\} \{', r"\1 {", module)
    return module, [int(constants[count]) for count in counts]


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name):
    program, inputs, model = KERNELS[name]
    text, groups = compile_for_vulkan(program)
    assert_mlir_translates(convert(text))
    expected = model(*inputs)
    out = np.zeros(expected.size + 3, expected.dtype)
    buffers = {(0, binding): array for binding, array in enumerate([*inputs, out])}
    pcf_xdsl.dispatch(pcf_xdsl.parse(text), groups=groups, buffers=buffers)
    np.testing.assert_allclose(out[:-3], expected.ravel(), rtol=1e-4, atol=1e-5)
