"""linalg in the interpreter, with all its checks on, beside the same arithmetic in NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from timing import Row, best_seconds, print_table

import pcf_xdsl

RNG = np.random.default_rng(0)


def function(op: str, *shapes: tuple[int, ...], kind: str = "tensor", after: str = "") -> str:
    """`@main`, which is `op` on its arguments; the last is the output."""
    types = [f"{kind}<{''.join(f'{size}x' for size in shape)}f32>" for shape in shapes]
    names = [f"%{letter}" for letter in "abc"[: len(shapes)]]
    signature = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
    ins = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])})"
    text = f"{op} {ins} outs({names[-1]} : {types[-1]}) {after}"
    if kind == "memref":
        return f"func.func @main({signature}) {{ {text}\n return }}"
    arrow = "" if "dimensions" in after else f"-> {types[-1]}"
    return f"""func.func @main({signature}) -> {types[-1]} {{
      %r = {text} {arrow}
      return %r : {types[-1]} }}"""


SAME = "affine_map<(i, j) -> (i, j)>"
GELU = f"""linalg.generic {{indexing_maps = [{SAME}, affine_map<(i, j) -> (j)>, {SAME}],
                           iterator_types = ["parallel", "parallel"]}}"""
GELU_BODY = """{ ^bb0(%in: f32, %bias: f32, %out: f32):
  %scale = arith.constant 0.8 : f32
  %x = arith.addf %in, %bias : f32
  %scaled = arith.mulf %x, %scale : f32
  %t = math.tanh %scaled : f32
  %gated = arith.mulf %x, %t : f32
  %y = arith.addf %x, %gated : f32
  linalg.yield %y : f32 }"""


def gelu(x: np.ndarray, bias: np.ndarray, out: np.ndarray) -> np.ndarray:
    x = x + bias
    return x + x * np.tanh(x * np.float32(0.8))


def convolution(image: np.ndarray, filter: np.ndarray, out: np.ndarray) -> np.ndarray:
    windows = sliding_window_view(image, (3, 3), (1, 2))
    return out + np.tensordot(windows, filter, ((4, 5, 3), (0, 1, 2)))


def softmax(x: np.ndarray, out: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def measure(
    name: str, peer: Callable[..., np.ndarray], op: str, *shapes: tuple[int, ...], **options: str
) -> Row:
    module = pcf_xdsl.parse(function(op, *shapes, **options))
    arrays = [RNG.random(shape, np.float32) for shape in shapes]
    expected, out = peer(*arrays), np.array(arrays[-1])
    result = pcf_xdsl.run(module, "main", *arrays[:-1], out)
    np.testing.assert_allclose(out if result is None else result, expected, 1e-3)
    ours = best_seconds(partial(pcf_xdsl.run, module, "main", *arrays[:-1], out), repeats=3)
    theirs = best_seconds(partial(peer, *arrays), repeats=3)
    return name, f"{ours * 1e3:.0f}", f"{theirs * 1e3:.1f}", f"{ours / theirs:.0f}"


def product(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return c + a @ b


if __name__ == "__main__":
    square, wide, add = [(256, 256)] * 3, (1024, 3072), "linalg.reduce { arith.addf }"
    layer = (1, 58, 58, 64), (3, 3, 64, 64), (1, 56, 56, 64)
    print_table(
        ["Op", "Interpreter (ms)", "NumPy (ms)", "Ratio"],
        [
            measure("matmul 256 x 256 x 256, tensors", product, "linalg.matmul", *square),
            measure("The same on memrefs", product, "linalg.matmul", *square, kind="memref"),
            measure(
                "3 x 3 convolution, 56 x 56 x 64", convolution, "linalg.conv_2d_nhwc_hwcf", *layer
            ),
            measure(
                "Bias and GELU, 1024 x 3072", gelu, GELU, wide, wide[1:], wide, after=GELU_BODY
            ),
            measure("softmax, 1024 x 3072", softmax, "linalg.softmax dimension(1)", wide, wide),
            measure(
                "Its row sums",
                lambda x, s: s + x.sum(1),
                add,
                wide,
                wide[:1],
                after="dimensions = [1]",
            ),
            measure(
                "Its total", lambda x, s: s + x.sum(), add, wide, (), after="dimensions = [0, 1]"
            ),
        ],
    )
