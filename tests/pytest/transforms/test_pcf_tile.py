"""`pcf-tile`, run before and after."""

import numpy as np
import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

A, B = (
    np.random.default_rng(n).standard_normal(s, "float32") for n, s in enumerate([(7, 9), (9, 5)])
)


def matmul(a="7x9", b="9x5", c="7x5"):
    return pcf_xdsl.parse(f"""
    func.func @main(%a: tensor<{a}xf32>, %b: tensor<{b}xf32>, %c: tensor<{c}xf32>)
        -> tensor<{c}xf32> {{
      %r = linalg.matmul ins(%a, %b : tensor<{a}xf32>, tensor<{b}xf32>)
                         outs(%c : tensor<{c}xf32>) -> tensor<{c}xf32>
      return %r : tensor<{c}xf32>
    }}""")


def generic(maps, kinds, input, output, kind="tensor", marks=""):
    result = f" -> tensor<{output}>" if kind == "tensor" else ""
    maps = ", ".join(f"affine_map<(i, j) -> ({results})>" for results in maps)
    return pcf_xdsl.parse(
        f"""
    func.func @main(%x: {kind}<{input}> {marks}, %y: {kind}<{output}> {marks}){result} {{
      {"%r = " * bool(result)}linalg.generic {{indexing_maps = [{maps}], iterator_types = {kinds}}}
          ins(%x : {kind}<{input}>) outs(%y : {kind}<{output}>) {{
      ^bb0(%a: f32, %b: f32):
        %s = arith.addf %a, %b : f32
        linalg.yield %s : f32
      }}{result}
      return {f"%r : tensor<{output}>" * bool(result)}
    }}""".replace("'", '"')
    )


@pytest.mark.parametrize("shapes", [(), ("?x?",) * 3])
@pytest.mark.parametrize("sizes", ["3,2", "0,4", "2,2,4", "0,0,2", "100"])
def test_ragged_and_dynamic_tiles(shapes, sizes):
    module, c = matmul(*shapes), np.ones((7, 5), "float32")
    tiled = pcf_xdsl.lower(module, f'pcf-tile{{op="linalg.matmul" sizes={sizes}}}')
    assert "pcf.loop" in str(tiled)
    wanted = pcf_xdsl.run(module, "main", A, B, c)
    np.testing.assert_array_equal(pcf_xdsl.run(tiled, "main", A, B, c, workers=3), wanted)


@pytest.mark.parametrize(
    "scope",
    [
        *("#pcf.sequential", "#pcf_ext.threads<2, cyclic>", "#pcf_ext.gpu_block"),
        *("#pcf_ext.gpu_thread", "#iree_codegen.workgroup_scope", "#iree_gpu.lane_scope"),
    ],
)
def test_any_scope(scope):
    tiled = pcf_xdsl.lower(matmul(), f'pcf-tile{{sizes=2,2 scope="{scope}"}}')
    assert f"scope({scope})" in str(tiled)
    got = pcf_xdsl.run(tiled, "main", A, B, np.zeros((7, 5), "float32"))
    np.testing.assert_allclose(got, A @ B, atol=1e-5)


def test_a_size_of_zero_at_run_time():
    tiled = pcf_xdsl.lower(matmul(*("?x?",) * 3), "pcf-tile{sizes=2,2,2}")
    c = np.ones((7, 5), "float32")
    np.testing.assert_array_equal(pcf_xdsl.run(tiled, "main", A[:, :0], B[:0], c), c)
    assert pcf_xdsl.run(tiled, "main", A[:0], B, c[:0]).shape == (0, 5)


def test_buffers_must_be_known_apart():
    parts = ["i, j", "j, i"], ["parallel"] * 2, "7x9xf32", "9x7xf32", "memref"
    with pytest.raises(DiagnosticException, match=r"share memory.*\{llvm.noalias\}"):
        pcf_xdsl.lower(generic(*parts), "pcf-tile{sizes=2,4}")
    tiled = pcf_xdsl.lower(generic(*parts, "{llvm.noalias}"), "pcf-tile{sizes=2,4}")
    pcf_xdsl.run(tiled, "main", A, out := np.zeros((9, 7), "float32"), workers=4)
    np.testing.assert_array_equal(out, A.T)


@pytest.mark.parametrize(
    ("parts", "refused", "message", "advised"),
    [
        ((["6 - i, j", "i, j"], ["parallel"] * 2, "7x9xf32", "7x9xf32"), "2,2", "loop 0", "0,2"),
        ((["i, j", ""], ["reduction"] * 2, "7x9xf32", "f32"), "2,2", "another order", "1,2"),
    ],
)
def test_what_cannot_be_tiled_is_refused_with_advice(parts, refused, message, advised):
    module = generic(*parts)
    with pytest.raises(DiagnosticException, match=message):
        pcf_xdsl.lower(module, f"pcf-tile{{sizes={refused}}}")
    init = np.ones((7, 9) if parts[0][1] else (), "float32")
    got = pcf_xdsl.run(pcf_xdsl.lower(module, f"pcf-tile{{sizes={advised}}}"), "main", A, init)
    np.testing.assert_array_equal(got, pcf_xdsl.run(module, "main", A, init))


@pytest.mark.parametrize(
    ("options", "message"),
    [('op="linalg.fill"', "has linalg.matmul"), ("sizes=-1", "0 or more"), ("scope=x", "scope")],
)
def test_bad_options(options, message):
    with pytest.raises(DiagnosticException, match=message):
        pcf_xdsl.lower(matmul(), f"pcf-tile{{{options}}}")
