"""lower-linalg-to-loops, and the decompositions of softmax, pack and unpack."""

import numpy as np
import pytest
from linalg_programs import arguments_for, named_op, relayout
from peers import tool
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.transforms.lower_linalg import DecomposeComposite, StructuredToLoops

RNG = np.random.default_rng(0)


def decomposed(module):
    module = module.clone()
    PatternRewriteWalker(DecomposeComposite()).rewrite_module(module)
    module.verify()
    assert not {op.name for op in module.walk()} & {
        "linalg.softmax",
        "linalg.pack",
        "linalg.unpack",
    }
    return module


def results(text_for, *arguments):
    """What each engine leaves in the second argument, before and after each rewrite."""
    on_tensors, on_buffers = (pcf_xdsl.parse(text_for(kind)) for kind in ("tensor", "memref"))
    for module in (on_tensors, decomposed(on_tensors)):
        yield pcf_xdsl.run(module, "main", *arguments)
    loops = pcf_xdsl.lower(on_buffers, "lower-linalg-to-loops")
    for module in (on_buffers, loops, None):
        source, dest, *rest = arguments[0], arguments[1].copy(), *arguments[2:]
        if module is None:
            pcf_xdsl.jit(on_buffers)(source, dest, *rest)
        else:
            pcf_xdsl.run(module, "main", source, dest, *rest)
        yield dest


@pytest.mark.parametrize(("shape", "axis"), [("3x?x2", 0), ("?x5x2", 1)])
def test_softmax(shape, axis):
    def text_for(kind):
        type = f"{kind}<{shape}xf32>"
        op = f"linalg.softmax dimension({axis}) ins(%a : {type}) outs(%b : {type})"
        head = f"func.func @main(%a: {type}, %b: {type})"
        if kind == "memref":
            return f"{head} {{ {op}\n return }}"
        return f"{head} -> {type} {{ %r = {op} -> {type}\n return %r : {type} }}"

    x = RNG.normal(200, 3, (3, 5, 2)).astype("f4")
    powers = np.exp(x.astype(float))
    *interpreted, native = results(text_for, x, np.zeros_like(x))
    assert len({each.tobytes() for each in interpreted}) == 1
    for each in (interpreted[0], native):
        np.testing.assert_allclose(each, powers / powers.sum(axis, keepdims=True), 1e-5)


@pytest.mark.parametrize("name", ["pack", "unpack"])
@pytest.mark.parametrize(
    ("plain", "packed", "tiles", "rows"),
    [
        ("6x2x4", "2x2x2x2x3", "2, 3", 6),
        ("5x2x4", "2x2x2x2x3", "2, 3", 5),
        ("?x2x4", "2x2x?x2x?", "2, %n", 4),
    ],
)
def test_pack_and_unpack(name, plain, packed, tiles, rows):
    flat, tiled = RNG.random((rows, 2, 4), "f4"), np.full((2, 2, 2, 2, 3), -1, "f4")
    for (i, j, k), value in np.ndenumerate(flat):
        tiled[j, k // 2, i // 3, k % 2, i % 3] = value
    options = f"outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [{tiles}]"
    source, expected = (flat, tiled) if name == "pack" else (tiled, flat)

    def text_for(kind):
        return relayout(name, plain, packed, options, kind, name == "pack" and rows != 6)

    for result in results(text_for, source, np.zeros_like(expected), -1.0, 3):
        assert result.tolist() == expected.tolist()


NAMED = [
    ("matmul", "f32", "f32"),
    ("dot", "i8", "i32"),
    ("conv_2d_nhwc_hwcf_q", "i8", "i32"),
    ("depthwise_conv_2d_nchw_chw", "f32", "f64"),
    ("pooling_nchw_max", "f32", "f32"),
    ("fill_rng_2d", "f32", "f32"),
]
MODULE = "\n".join(named_op(*parts, "memref") for parts in NAMED)


@pytest.mark.parametrize("parts", NAMED, ids="_".join)
def test_native_code_rounds_as_the_interpreter_does(parts):
    module, name = pcf_xdsl.parse(named_op(*parts, "memref")), "_".join(parts)
    *inputs, out = arguments_for(module.body.op, RNG)
    expected = out.copy()
    pcf_xdsl.run(module, name, *inputs, expected)
    pcf_xdsl.jit(module, name)(*inputs, out)
    assert out.tobytes() == expected.tobytes()


def test_native_pooling_agrees_with_numpy():
    module = pcf_xdsl.parse(named_op("pooling_nchw_max", kind="memref"))
    image, window, out = arguments_for(module.body.op, RNG)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (2, 3))
    expected = np.maximum(out, windows[:, :, ::2, :, :, ::2].max((4, 5)))
    pcf_xdsl.jit(module, "pooling_nchw_max_f32_f32")(image, window, out)
    assert out.tolist() == expected.tolist()


def test_our_loops_and_mlirs_give_the_same_values():
    module = pcf_xdsl.parse(MODULE)
    theirs = pcf_xdsl.parse(tool("mlir-opt-22", "--convert-linalg-to-loops", stdin=MODULE))
    ours = pcf_xdsl.lower(module, "lower-linalg-to-loops")
    tool("mlir-opt-22", stdin=str(ours))
    for function in module.ops:
        *inputs, out = arguments_for(function, RNG)
        outs = out, out.copy()
        for lowered, each in zip((ours, theirs), outs, strict=True):
            pcf_xdsl.run(lowered, function.sym_name.data, *inputs, each)
        assert outs[0].tobytes() == outs[1].tobytes()


def test_the_patterns_give_the_result_of_the_pass():
    options = "inner_dims_pos = [0] inner_tiles = [2]"
    module = pcf_xdsl.parse(MODULE + relayout("pack", "3", "2x2", options, padding=True))
    expected = pcf_xdsl.lower(module, "lower-linalg-to-loops")
    patterns = [DecomposeComposite(), StructuredToLoops()]
    applier = GreedyRewritePatternApplier(patterns, dce_enabled=False)
    PatternRewriteWalker(applier).rewrite_module(module)
    assert module.is_structurally_equivalent(expected)


def test_tensors_are_refused():
    with pytest.raises(DiagnosticException, match="run pcf-bufferize first"):
        pcf_xdsl.lower(pcf_xdsl.parse(named_op("exp")), "lower-linalg-to-loops")
