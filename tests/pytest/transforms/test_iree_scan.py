"""iree_linalg_ext.scan, against the loops that IREE makes of it."""

import numpy as np
import pytest
from peers import tool
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

X = np.array([[1, 2, 4], [8, 16, 32]])


def scan(kind, axis, inclusive, total="?"):
    a, b = f"{kind}<?x3xi64>", f"{kind}<{total}xi64>"
    types, results = (f"{a}, {b}", "%r#0, %r#1 : ") if kind == "tensor" else ("", "")
    return f"""func.func @main(%x: {a}, %y: {a}, %total: {b}) -> ({types}) {{
      {types and "%r:2 ="} iree_linalg_ext.scan dimension({axis}) inclusive({inclusive})
          ins(%x : {a}) outs(%y, %total : {a}, {b}) {{
      ^bb0(%left: i64, %right: i64):
        %difference = arith.subi %left, %right : i64
        iree_linalg_ext.yield %difference : i64
      }} {types and "->"} {types}
      return {results}{types}
    }}"""


def outputs(function, axis):
    arrays = [np.zeros_like(X), np.full(X.shape[1 - axis], 100)]
    return [array.tolist() for array in function(X, *arrays) or arrays]


def interpreted(module):
    return lambda *arrays: pcf_xdsl.run(module, "main", *arrays)


CASES = [
    (1, "true", [[[1, -1, -5], [8, -8, -40]], [-5, -40]]),
    (0, "false", [[[100, 100, 100], [99, 98, 96]], [99, 98, 96]]),
]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(("axis", "inclusive", "wanted"), CASES)
def test_a_scan_is_the_same_in_the_interpreter_and_natively(kind, axis, inclusive, wanted):
    module = pcf_xdsl.parse(scan(kind, axis, inclusive))
    assert outputs(interpreted(module), axis) == outputs(pcf_xdsl.jit(module), axis) == wanted


@pytest.mark.parametrize(("axis", "inclusive", "wanted"), CASES)
def test_iree_reads_what_we_print_and_agrees(axis, inclusive, wanted):
    text = str(pcf_xdsl.parse(scan("memref", axis, inclusive, X.shape[1 - axis])))
    to_loops = "--pass-pipeline=builtin.module(func.func(iree-linalg-ext-to-loops))"
    for option in (to_loops, "--mlir-print-op-generic"):
        module = pcf_xdsl.parse(tool("iree-opt", option, stdin=text))
        assert outputs(interpreted(module), axis) == wanted


def test_an_accumulator_of_another_size_is_an_error():
    with pytest.raises(DiagnosticException, match="does not fit the input"):
        pcf_xdsl.parse(scan("tensor", 0, "true", 2))
    with pytest.raises(DiagnosticException, match="its accumulator has the shape 2, and needs 3"):
        outputs(interpreted(pcf_xdsl.parse(scan("tensor", 0, "true"))), 1)
