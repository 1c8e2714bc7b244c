"""What `pcf-parallelize` decides, and its results in native code."""

import re

import numpy as np
import pytest
from paths import ROOT

import pcf_xdsl

RNG = np.random.default_rng(0)
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i8": np.int8, "i32": np.int32}
SOFTMAX = (ROOT / "examples/softmax.mlir").read_text()


def function(parameters, result, body):
    listed = ", ".join(f"%{name}: tensor<{type}>" for name, type in parameters.items())
    return pcf_xdsl.parse(f"""
    func.func @main({listed}) -> tensor<{result}> {{
      {body}
      return %r : tensor<{result}>
    }}""")


def named(op, a, b, c):
    operands = f"ins(%a, %b : tensor<{a}>, tensor<{b}>) outs(%c : tensor<{c}>)"
    body = f"%r = linalg.{op} {operands} -> tensor<{c}>"
    return function({"a": a, "b": b, "c": c}, c, body)


def summed(type, result, dimensions):
    operands = f"ins(%x : tensor<{type}>) outs(%y : tensor<{result}>)"
    body = f"%r = linalg.reduce {{ arith.addf }} {operands} dimensions = {dimensions}"
    return function({"x": type, "y": result}, result, body)


def parallelized(module, options=""):
    return str(pcf_xdsl.lower(module, f"pcf-parallelize{{{options}}}"))


def test_softmax_is_one_loop_with_no_whole_intermediate():
    lowered = str(pcf_xdsl.lower(pcf_xdsl.parse(SOFTMAX), "pcf-parallelize,pcf-bufferize"))
    assert lowered.count("pcf.loop") == len(re.findall(r"memref\.alloc\b", lowered)) == 1
    assert "math.exp" not in lowered and "memref.copy" not in lowered


def test_small_work_stays_on_one_thread():
    small = pcf_xdsl.parse(SOFTMAX.replace("256", "1"))
    assert "pcf.loop" not in parallelized(small)
    assert "pcf.loop" in parallelized(small, "min-work=1")


@pytest.mark.parametrize(
    ("narrow", "wide", "bits", "dynamic"),
    [
        ("f32", "f32", 128, False),
        ("f32", "f32", 512, True),
        ("f64", "f64", 256, False),
        ("f16", "f32", 256, True),
        ("f16", "f16", 256, False),
        ("i8", "i32", 256, False),
    ],
)
def test_ragged_products_of_every_type_and_vector_width(narrow, wide, bits, dynamic):
    shapes = (37, 301), (301, 83), (37, 83)
    texts = ["?x?" if dynamic else f"{rows}x{columns}" for rows, columns in shapes]
    types = narrow, narrow, wide
    module = named("matmul", *(f"{text}x{type}" for text, type in zip(texts, types, strict=True)))
    passes = f"pcf-parallelize{{vector-bits={bits}}}"
    assert "vector.transfer_write" in str(pcf_xdsl.lower(module, passes))
    a, b, c = (RNG.integers(-2, 3, s).astype(DTYPES[t]) for s, t in zip(shapes, types, strict=True))
    got = pcf_xdsl.jit(module, passes=passes)(a, b, c)
    np.testing.assert_array_equal(got, a.astype(int) @ b.astype(int) + c)


def test_bf16_is_rounded_as_in_the_interpreter():
    text = SOFTMAX.replace("f32", "bf16").replace("0xFF800000", "0xFF80")
    module = pcf_xdsl.parse(text.replace("256", "9").replace("1024", "12"))
    x = RNG.integers(-2, 3, (9, 12)).astype(np.float32)
    native = pcf_xdsl.jit(module, "softmax", passes="pcf-parallelize{min-work=1}")
    got, wanted = native(x), pcf_xdsl.run(module, "softmax", x)
    np.testing.assert_allclose(np.float32(got), np.float32(wanted), rtol=0.05)


@pytest.mark.parametrize(
    "module",
    [
        named("matmul", "40x600xf32", "600x50xf32", "40x50xf32"),
        named("conv_2d_nhwc_hwcf", "2x9x11x7xf32", "3x3x7x19xf32", "2x7x9x19xf32"),
        named("conv_2d_nchw_fchw", "2x7x9x21xf32", "10x7x3x3xf32", "2x10x7x19xf32"),
        summed("30x50x70xf32", "50xf32", [0, 2]),
    ],
    ids=["matmul", "nhwc", "nchw", "sum"],
)
def test_exact_keeps_every_bit(module):
    shapes = [type.get_shape() for type in module.body.block.first_op.function_type.inputs]
    arguments = [RNG.standard_normal(shape, "float32") for shape in shapes]
    wanted = pcf_xdsl.run(module, "main", *arguments)
    np.testing.assert_array_equal(pcf_xdsl.jit(module, exact=True)(*arguments), wanted)
    np.testing.assert_allclose(pcf_xdsl.jit(module)(*arguments), wanted, atol=1e-3)


def test_column_sums_keep_partial_sums_unless_exact():
    module = summed("20000x8xf32", "8xf32", [0])
    partial = r"sref<\d+x8xf32"
    assert re.search(partial, parallelized(module))
    assert not re.search(partial, parallelized(module, "exact=true"))
    x = RNG.integers(-2, 3, (20000, 8)).astype(np.float32)
    np.testing.assert_array_equal(pcf_xdsl.jit(module)(x, x[0]), x.sum(0) + x[0])


def test_a_product_that_is_computed_twice_rounds_alike():
    # With a fused multiply-subtract, `x * s - max(x * s)` could be huge, and its exponential too.
    scaled = """
  %scale = arith.constant dense<0.3> : tensor<256x1024xf32>
  %x = linalg.mul ins(%raw, %scale : tensor<256x1024xf32>, tensor<256x1024xf32>)
      outs(%matrix : tensor<256x1024xf32>) -> tensor<256x1024xf32>
  %lowests ="""
    module = pcf_xdsl.parse(SOFTMAX.replace("(%x: ", "(%raw: ").replace("  %lowests =", scaled))
    y = pcf_xdsl.jit(module, "softmax")(RNG.standard_normal((256, 1024), "float32") * 1e20)
    np.testing.assert_array_equal(y.max(axis=1), 1)


def test_the_users_own_loops_and_teams_are_left_alone():
    module = pcf_xdsl.parse("""
    func.func private @called(%a: tensor<400x400xf32>) -> tensor<400x400xf32> {
      %r = linalg.exp ins(%a : tensor<400x400xf32>)
          outs(%a : tensor<400x400xf32>) -> tensor<400x400xf32>
      return %r : tensor<400x400xf32>
    }
    func.func @main(%a: tensor<400x400xf32>, %n: index, %x: f32) -> f32 {
      pcf.loop scope(#pcf_ext.threads) count(%n) execute[%i: index] {
        %b = linalg.softmax dimension(1) ins(%a : tensor<400x400xf32>)
            outs(%a : tensor<400x400xf32>) -> tensor<400x400xf32>
        %c = func.call @called(%b) : (tensor<400x400xf32>) -> tensor<400x400xf32>
        pcf.return
      }
      %y = math.exp %x fastmath<afn> : f32
      %z = arith.addf %x, %y : f32
      return %z : f32
    }""")
    assert parallelized(module, "min-work=1") == str(module)


@pytest.mark.parametrize("marks", ["", "{llvm.noalias}"])
def test_buffers_are_shared_among_threads_only_if_they_are_apart(marks):
    module = pcf_xdsl.parse(f"""
    func.func @main(%a: memref<300x300xf32> {marks}, %b: memref<300x300xf32> {marks}) {{
      linalg.transpose ins(%a : memref<300x300xf32>) outs(%b : memref<300x300xf32>)
          permutation = [1, 0]
      return
    }}""")
    assert ("pcf.loop" in parallelized(module)) == bool(marks)
    a, b = RNG.standard_normal((2, 300, 300), "float32")
    pcf_xdsl.jit(module)(a, b)
    np.testing.assert_array_equal(b, a.T)


@pytest.mark.parametrize("type", ["1x70x9xf32", "1x?x?xf32"])
@pytest.mark.parametrize("min_bytes", [1, 10_000])
def test_copies_are_shared(type, min_bytes):
    module = pcf_xdsl.parse(f"""
    func.func @main(%a: memref<{type}> {{llvm.noalias}}, %b: memref<{type}> {{llvm.noalias}}) {{
      memref.copy %a, %b : memref<{type}> to memref<{type}>
      return
    }}""")
    tiled = pcf_xdsl.lower(module, f"pcf-tile-copies{{min-bytes={min_bytes}}}")
    assert ("pcf.loop" in str(tiled)) == (min_bytes == 1 or "?" in type)
    a, b = RNG.standard_normal((2, 1, 70, 9), "float32")
    pcf_xdsl.run(tiled, "main", a, b)
    np.testing.assert_array_equal(b, a)
