"""Structured ops of kinds that the random graphs do not build."""

import numpy as np
import pytest
from xdsl.dialects import arith, cf
from xdsl.rewriter import InsertPoint, Rewriter

import pcf_xdsl

EVERYTHING = "pcf-parallelize{min-work=1 threads=8}"
ADD = "%r = arith.addf %a, %b : f32  linalg.yield %r : f32"
ADD_TO_BOTH = """%r = arith.addf %a, %b : f32  %s = arith.addf %a, %c : f32
    linalg.yield %r, %s : f32, f32"""
MULTIPLY_ADD = """%p = arith.mulf %a, %b : f32  %r = arith.addf %p, %c : f32
    linalg.yield %r : f32"""


def generic(loops, inputs, outputs, body, element="f32"):
    """A function of one op. Each operand is a pair of its indices and its shape."""
    operands = [*inputs, *outputs]
    names = [f"%x{number}" for number in range(len(operands))]
    types = [f"tensor<{shape and shape + 'x'}{element}>" for _, shape in operands]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({at})>" for at, _ in operands)
    kinds = ["parallel" if all(i in at for at, _ in outputs) else "reduction" for i in loops]
    ins, outs = (
        f"{', '.join(names[part])} : {', '.join(types[part])}"
        for part in (slice(len(inputs)), slice(len(inputs), None))
    )
    results = ", ".join(types[len(inputs) :])
    return pcf_xdsl.parse(f"""
    func.func @main({", ".join(map(": ".join, zip(names, types, strict=True)))}) -> ({results}) {{
      %y:{len(outputs)} = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = [{", ".join(f'"{kind}"' for kind in kinds)}]}} ins({ins}) outs({outs}) {{
      ^bb0({", ".join(f"%{name}: {element}" for name in "abc"[: len(operands)])}):
        {body}
      }} -> ({results})
      return {", ".join(f"%y#{number}" for number in range(len(outputs)))} : {results}
    }}""")


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    "outputs", [[("i", "90"), ("j", "3")], [("i, j", "90x3"), ("j", "3")]], ids=["rows", "all"]
)
def test_a_loop_that_only_some_outputs_reduce_is_not_split(outputs):
    module = generic("ij", [("i, j", "90x3")], outputs, ADD_TO_BOTH)
    arguments = arrays((90, 3), *([*map(int, shape.split("x"))] for _, shape in outputs))
    got = pcf_xdsl.run(pcf_xdsl.lower(module, EVERYTHING), "main", *arguments)
    np.testing.assert_equal(got, pcf_xdsl.run(module, "main", *arguments))


@pytest.mark.parametrize(("op", "flags"), [("maxnumf", "fast"), ("minnumf", "nnan")])
def test_a_partial_result_starts_from_a_number_that_its_flags_admit(op, flags):
    body = f"%r = arith.{op} %a, %b fastmath<{flags}> : f32  linalg.yield %r : f32"
    module = generic("ij", [("i, j", "100x5")], [("j", "5")], body)
    assert "x5xf32, #pcf_ext.threads" in (text := str(pcf_xdsl.lower(module, EVERYTHING)))
    assert "0x7fc00000" not in text.lower() and "0xff800000" not in text.lower()
    x, y = arrays((100, 5), 5)
    wanted = getattr(np, op[:3])([*x, y], axis=0)
    np.testing.assert_array_equal(pcf_xdsl.jit(module, passes=EVERYTHING)(x, y), wanted)


@pytest.mark.parametrize("flags", ["", "overflow<nsw>"])
def test_a_sum_that_must_not_overflow_keeps_its_order(flags):
    body = f"%r = arith.addi %a, %b {flags} : i8  linalg.yield %r : i8"
    module = generic("i", [("i", "9000")], [("", "")], body, "i8")
    assert ("pcf.loop" in str(pcf_xdsl.lower(module, EVERYTHING))) == (not flags)


@pytest.mark.parametrize("passes", [EVERYTHING, "pcf-tile{sizes=3,7}"])
@pytest.mark.parametrize(("length", "window"), [(25, 2), (0, 0)])
def test_a_window_may_be_empty_at_run_time(passes, length, window):
    inputs = [("c, i + k", "?x?"), ("o, c, k", "?x?x?")]
    module = generic("oick", inputs, [("o, i", "?x?")], MULTIPLY_ADD)
    arguments = arrays((3, length), (4, 3, window), (4, 20))
    got = pcf_xdsl.run(pcf_xdsl.lower(module, passes), "main", *arguments)
    np.testing.assert_array_equal(got, pcf_xdsl.run(module, "main", *arguments))


def test_a_group_does_not_move_past_a_fill_of_its_result():
    module = pcf_xdsl.parse("""!m = tensor<40x12xf32>  !v = tensor<40xf32>
    func.func @main(%x: !m, %y: !v, %s: f32) -> (!v, !v) {
      %sums = linalg.reduce { arith.addf } ins(%x : !m) outs(%y : !v) dimensions = [1]
      %filled = linalg.fill ins(%s : f32) outs(%sums : !v) -> !v
      %twice = linalg.add ins(%sums, %sums : !v, !v) outs(%y : !v) -> !v
      %more = linalg.reduce { arith.addf } ins(%x : !m) outs(%filled : !v) dimensions = [1]
      return %twice, %more : !v, !v
    }""")
    arguments = [*arrays((40, 12), 40), 7.0]
    got = pcf_xdsl.run(pcf_xdsl.lower(module, "pcf-group{min-work=1}"), "main", *arguments)
    np.testing.assert_equal(got, pcf_xdsl.run(module, "main", *arguments))


@pytest.mark.parametrize("shape", ["?x?", "?x10"])
def test_a_small_call_of_dynamic_shapes_gets_a_team_of_one(shape):
    module = pcf_xdsl.parse(f"""!t = tensor<{shape}xf32>
    func.func @main(%x: !t) -> !t {{
      %y = linalg.softmax dimension(1) ins(%x : !t) outs(%x : !t) -> !t
      return %y : !t
    }}""")
    lowered = pcf_xdsl.lower(module, "pcf-parallelize,pcf-bufferize,lower-pcf")
    (launch,) = (op for op in lowered.walk() if op.name == "omp.parallel")
    advice = "Shared."
    is_alone = arith.XOrIOp(launch.if_expr, true := arith.ConstantOp.from_int_and_width(1, 1))
    Rewriter.insert_op([true, is_alone, cf.AssertOp(is_alone, advice)], InsertPoint.before(launch))
    native = pcf_xdsl.jit(lowered)
    for x in arrays((0, 10), (64, 10)):
        np.testing.assert_allclose(native(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)
    (x,) = arrays((9000, 10))
    with pytest.raises(Exception, match=advice):
        native(x)
    np.testing.assert_allclose(pcf_xdsl.jit(module)(x).sum(1), 1, 1e-5)


@pytest.mark.parametrize(
    ("between", "shape"),
    [
        ("expand_shape %y [[0, 1], [2]] output_shape [8, 8, 48] : !m into", "8x8x48"),
        ("extract_slice %y[1, 3] [30, 20] [2, 2] : !m to", "30x20"),
        ("extract_slice %y[0, 3] [64, 1] [1, 1] : !m to", "64"),
    ],
)
def test_no_whole_intermediate_is_kept_for_a_reshape_or_a_slice(between, shape):
    module = pcf_xdsl.parse(f"""!m = tensor<64x48xf32>  !r = tensor<{shape}xf32>
    func.func @main(%x: !m) -> !r {{
      %e = tensor.empty() : !m
      %y = linalg.{"softmax dimension(1)" if "expand" in between else "exp"}
          ins(%x : !m) outs(%e : !m) -> !m
      %z = tensor.{between} !r
      %o = tensor.empty() : !r
      %r = linalg.sqrt ins(%z : !r) outs(%o : !r) -> !r
      return %r : !r
    }}""")
    lowered = pcf_xdsl.lower(module, "pcf-parallelize{min-work=1 threads=2},pcf-bufferize")
    assert [op.name for op in lowered.walk()].count("memref.alloc") == 1
    (x,) = arrays((64, 48))
    np.testing.assert_allclose(pcf_xdsl.jit(lowered)(x), pcf_xdsl.run(module, "main", x), 1e-5)


def test_a_dynamic_size_may_be_the_constant_zero():
    module = pcf_xdsl.parse("""!t = tensor<100000x?xf32>
    func.func @main(%x: !t) -> !t {
      %none = arith.constant 0 : index
      %blank = tensor.empty(%none) : !t
      %y = linalg.exp ins(%x : !t) outs(%blank : !t) -> !t
      return %y : !t
    }""")
    assert pcf_xdsl.jit(module)(*arrays((100000, 0))).shape == (100000, 0)


@pytest.mark.parametrize("columns", [35, 45, 48])
def test_a_register_tile_of_three_vectors_is_held_in_two_pieces(columns):
    """With 45 columns, the second piece of the last tile starts past the end."""
    operands = [("i, k", "9x6"), ("k, j", f"6x{columns}")], [("i, j", f"9x{columns}")]
    steps = "pcf-tile{sizes=0,40}," * (columns == 45) + "pcf-contraction-kernels{vector-bits=512}"
    module = pcf_xdsl.lower(generic("ijk", *operands, MULTIPLY_ADD), steps)
    assert "vector<32xf32>" in str(module) and "vector<16xf32>" in str(module)
    a, b, c = arrays((9, 6), (6, columns), (9, columns))
    np.testing.assert_array_equal(pcf_xdsl.run(module, "main", a, b, c), a @ b + c)
    np.testing.assert_array_equal(pcf_xdsl.jit(module)(a, b, c), a @ b + c)
