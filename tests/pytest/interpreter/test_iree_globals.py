"""util.global, with its initializers, loads and stores."""

import numpy as np
import pytest
from peers import tool
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl
from pcf_xdsl.interpreter import Race, UninitializedRead


def run(declarations, body, type="i32"):
    text = f"{declarations} util.func @main() -> {type} {{ {body} util.return %r : {type} }}"
    return pcf_xdsl.run(pcf_xdsl.parse(text))


def test_initializers_run_in_order_before_the_function():
    declarations = """
    util.global private @weights = dense<[1, 2]> : tensor<2xi32>
    util.global private @twice : tensor<?xi32>
    util.initializer {
      %w = util.global.load @weights : tensor<2xi32>
      %sum = arith.addi %w, %w : tensor<2xi32>
      util.global.store %sum, @twice : tensor<2xi32>
      util.return
    }
    util.global private @square : tensor<2xi32>
    util.initializer {
      %w = util.global.load @twice : tensor<2xi32>
      %product = arith.muli %w, %w : tensor<2xi32>
      util.global.store %product, @square : tensor<2xi32>
      util.return
    }"""
    body = "%r = util.global.load immutable @square : tensor<2xi32>"
    assert run(declarations, body, "tensor<2xi32>").tolist() == [4, 16]


STEP = """%old = util.global.load @steps : i32
  %three = util.unfoldable_constant 3 : i32
  %r = arith.addi %old, %three : i32
  util.global.store %r, @steps : i32"""


def test_a_number_starts_at_zero_and_keeps_what_is_stored():
    body = f"scf.forall (%i) in (1) {{ {STEP} }} {STEP}"
    assert run("util.global mutable @steps : i32", body) == 6


def test_workers_that_store_to_one_global_race():
    body = f"""pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %n: index] {{
      {STEP}
      pcf.return
    }} {STEP}"""
    with pytest.raises(Race, match="@steps"):
        run("util.global mutable @steps = 0 : i32", body)


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ("", UninitializedRead, "@t"),
        ("= #util.uninitialized : tensor<i32>", UninitializedRead, "never written"),
        (
            '= #flow.parameter.named<"a"::"b"> : tensor<i32>',
            DiagnosticException,
            "not in this file",
        ),
    ],
)
def test_a_tensor_with_no_value_cannot_be_read(value, error, message):
    body = "%t = util.global.load @t : tensor<i32> %r = tensor.extract %t[] : tensor<i32>"
    with pytest.raises(error, match=message):
        run(f"util.global @t : tensor<i32> {value}", body)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("util.global @steps = 0 : i32", "declare it `mutable`"),
        ("util.global mutable @steps : f32", "is a f32"),
        ("util.global mutable @steps : i32 = 1.0 : f32", "its value a f32"),
        ("util.global mutable @other : i32", "finds no util.global @steps"),
        ("util.global mutable @steps", "expected `: type`"),
    ],
)
def test_a_global_that_does_not_fit_its_uses_is_refused(declaration, message):
    with pytest.raises((DiagnosticException, ParseError), match=message):
        run(declaration, STEP)


def test_weights_from_a_parameter_file_run_once_iree_has_put_them_in(tmp_path):
    runtime = pytest.importorskip("iree.runtime")
    index = runtime.ParameterIndex()
    index.add_buffer("w", np.array([5, 7], np.int32))
    index.create_archive_file(str(path := tmp_path / "weights.irpa"))
    text = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2xi32>
    util.func @main() -> tensor<2xi32> {
      %w = util.global.load @w : tensor<2xi32>
      util.return %w : tensor<2xi32>
    }"""
    option = f"--iree-io-import-parameters=paths=model={path} keys=w maximum-size=1024"
    assert pcf_xdsl.run(pcf_xdsl.parse(tool("iree-opt", option, stdin=text))).tolist() == [5, 7]
