"""What the reader says about mistakes and about ops that it lacks, and that its advice works."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from peers import tool
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl
import pcf_xdsl.notebook


def complaint(text, **options):
    with pytest.raises((ParseError, DiagnosticException)) as caught:
        pcf_xdsl.parse(text, **options)
    return str(caught.value).splitlines()[0]


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("gpu.cluster_id", "MLIR"),
        ("sparse_tensor.convert", "MLIR"),
        ("amdgpu.mfma", "MLIR"),
        ("iree_codegen.inner_tiled", "IREE"),
        ("stream.cmd.execute", "IREE"),
    ],
)
def test_an_op_that_we_lack_is_not_taken_for_a_typo(name, owner):
    for text in (f"{name} %a", f'"{name}"() : () -> ()'):
        assert re.search(f"{name} .* an op of {owner} that", message := complaint(text))
        assert "did you mean" not in message


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("memref.laod %a", "memref.load"),
        ("gpu.clustr_id x", "gpu.cluster_id"),
        ("module attributes {a = #iree_codegen.workgroup_maping<x>} {}", "workgroup_mapping"),
    ],
)
def test_a_typo_gets_a_suggestion(text, meant):
    assert re.search(rf"did you mean \S*{meant}\?", complaint(text))


SHAPE = """func.func @f(%a: index) -> index {
  %sum = shape.add %a, %a : index, index -> index
  return %sum : index
}"""


def test_both_ways_round_an_op_that_we_lack_work():
    assert re.search("lower it with mlir-opt.*--mlir-print-op-generic", complaint(SHAPE))
    lowered = tool("mlir-opt-22", "--convert-shape-to-std", stdin=SHAPE)
    assert pcf_xdsl.run(pcf_xdsl.parse(lowered), "f", 4) == 8
    generic = tool("mlir-opt-22", "--mlir-print-op-generic", stdin=SHAPE)
    kept = pcf_xdsl.lower(pcf_xdsl.parse(generic, allow_unregistered=True), "lower-pcf")
    assert "shape.add" in tool("mlir-opt-22", stdin=str(kept))


@pytest.mark.parametrize(
    "text",
    [
        'spirv.module Logical GLSL450 { "acme.marker"() : () -> () }',
        """func.func @f(%m: vector<2xi1>) {
          vector.mask %m { "acme.marker"() : () -> () } : vector<2xi1>
          return
        }""",
    ],
)
def test_an_unregistered_op_is_called_by_its_name(text):
    assert "acme.marker" in complaint(text, allow_unregistered=True)


def in_loop(line, count="%one", end="pcf.return"):
    return f"""!ref = !pcf.sref<1xf32, #pcf.sequential>
    func.func @f(%x: f32) -> tensor<1xf32> {{
      %one = arith.constant 1 : index
      %r = pcf.loop scope(#pcf.sequential) count({count})
          execute(%ref)[%i: index] : (!ref) -> (tensor<1xf32>) {{
        {line}
        {end}
      }}
      return %r : tensor<1xf32>
    }}"""


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (in_loop("", count="1"), r"literal 1; define one with arith.constant \(in 'pcf.loop'\)"),
        (in_loop("%y = arith.addf %x, 2.0 : f32"), "literal 2.0.*arith.addf"),
        (in_loop("pcf.write_slice %x into %ref[0] [1] [1] : f32 into !ref"), "vector.broadcast"),
        (in_loop("%y = pcf.read_slice %ref[0] [1] [1] : !ref to f32"), "vector.extract"),
        (in_loop("", end="pcf.return %x : f32"), "takes no values.*pcf.write_slice"),
        (in_loop("%y = arith.addf %x %x : f32"), r"\(in 'arith.addf'\)"),
    ],
)
def test_a_common_mistake_is_explained(text, advice):
    assert re.search(advice, complaint(text))


def test_the_advice_for_scalars_works():
    text = in_loop("""%v = vector.broadcast %x : f32 to vector<1xf32>
        pcf.write_slice %v into %ref[0] [1] [1] : vector<1xf32> into !ref
        %w = pcf.read_slice %ref[0] [1] [1] : !ref to vector<1xf32>
        %y = vector.extract %w[0] : f32 from vector<1xf32>""")
    np.testing.assert_array_equal(pcf_xdsl.run(pcf_xdsl.parse(text), "f", 2.5), [2.5])


@pytest.mark.parametrize("given", ["func.func @main() { return }", Path("main.mlir"), None])
@pytest.mark.parametrize(
    "call",
    [
        pcf_xdsl.run,
        pcf_xdsl.jit,
        pcf_xdsl.to_spirv,
        pcf_xdsl.notebook.cfg,
        lambda module: pcf_xdsl.lower(module, "lower-pcf"),
        lambda module: pcf_xdsl.dispatch(module, groups=(1,), buffers={}),
        lambda module: pcf_xdsl.notebook.steps(module, "lower-pcf"),
    ],
)
def test_what_is_not_a_module_is_a_type_error(call, given):
    with pytest.raises(TypeError, match=r"(?i)module"):
        call(given)


SORT = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %r = "stablehlo.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<3xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}"""


def test_the_commands_in_the_advice_take_a_sort_of_jax_to_a_run():
    text = SORT
    for lacking in ("stablehlo.sort", "iree_linalg_ext.sort"):
        option = re.search(rf"{lacking} .*?lower it with iree-opt (\S+)[.,] ", complaint(text))[1]
        text = tool("iree-opt", *shlex.split(option), stdin=text)
    assert pcf_xdsl.run(pcf_xdsl.parse(text), "main", np.float32([4, 1, 2])).tolist() == [1, 2, 4]
