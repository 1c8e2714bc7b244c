"""Reductions that keep a dimension, and broadcasts by `tensor.extract`, fuse like any other op."""

import numpy as np
import pytest

import pcf_xdsl
from pcf_xdsl.dialects.extensions.linalg import structured

CENTERED = """!t = tensor<?x10xf32>
!column = tensor<?x1xf32>
#each = affine_map<(i, j) -> (i, j)>
func.func @main(%x: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !t
  %blank = tensor.empty(%n) : !column
  %zeros = linalg.fill ins(%zero : f32) outs(%blank : !column) -> !column
  %sums = linalg.generic {indexing_maps = [#each, affine_map<(i, j) -> (i, 0)>],
      iterator_types = ["parallel", "reduction"]} ins(%x : !t) outs(%zeros : !column) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    linalg.yield %c : f32
  } -> !column
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
      outs(%x : !t) {
  ^bb0(%a: f32):
    %i = linalg.index 0 : index
    %is_one = arith.cmpi PREDICATE, %n, %c1 : index
    %row = arith.select %is_one, %c0, %i : index
    %sum = tensor.extract %sums[%row, %c0] : !column
    %b = arith.subf %a, %sum : f32
    linalg.yield %b : f32
  } -> !t
  return %y : !t
}"""


def numbers(*shape):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize(("predicate", "loops"), [("eq", 1), ("ne", 2)])
def test_a_kept_dimension_and_a_broadcast_share_one_loop(predicate, loops):
    module = pcf_xdsl.parse(CENTERED.replace("PREDICATE", predicate))
    parallel = pcf_xdsl.lower(module, "pcf-parallelize")
    assert str(parallel).count("pcf.loop") == loops
    native = pcf_xdsl.jit(module)
    for rows in 0, 1, 19, 20_001:
        x = numbers(rows, 10)
        sums = x.sum(1, keepdims=True)
        wanted = x - (sums if predicate == "eq" else sums[:1])
        np.testing.assert_array_equal(native(x), wanted)
        if rows < 100:
            np.testing.assert_array_equal(pcf_xdsl.run(parallel, "main", x, workers=3), wanted)


@pytest.mark.parametrize(("source", "inputs"), [("4x3", 1), ("5x3", 0), ("?x3", 0)])
def test_an_extract_becomes_an_input_only_if_the_loops_span_its_tensor(source, inputs):
    module = pcf_xdsl.parse(f"""!t = tensor<3x4xf32>
    func.func @main(%x: tensor<{source}xf32>, %y: !t) -> !t {{
      %z = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}} outs(%y : !t) {{
      ^bb0(%a: f32):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %b = tensor.extract %x[%j, %i] : tensor<{source}xf32>
        linalg.yield %b : f32
      }} -> !t
      return %z : !t }}""")
    fused = pcf_xdsl.lower(module, "pcf-fuse-elementwise")
    assert [len(view.inputs) for op in fused.walk() if (view := structured(op))] == [inputs]
    x = numbers(4 if inputs else 5, 3)
    np.testing.assert_array_equal(pcf_xdsl.run(fused, "main", x, numbers(3, 4)), x[:4].T)
