"""Malformed ops that xDSL's verifier lets through get a diagnostic from whatever meets them."""

import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl


def main(body, declarations=""):
    return f"""{declarations}
    func.func @main() {{
      %c = arith.constant 1 : index
      %short = arith.constant 1 : i16
      %m = memref.alloca() : memref<4xi16>
      {body}
      return
    }}"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('"vector.print"(%m) : (memref<4xi16>) -> ()', "only scalars and vectors"),
        (
            """"memref.reinterpret_cast"(%m) <{static_offsets = array<i64>,
              static_sizes = array<i64: 4>, static_strides = array<i64: 1>,
              operandSegmentSizes = array<i32: 1, 0, 0, 0>}> : (memref<4xi16>) -> memref<4xi16>""",
            "needs one offset",
        ),
        (
            """"affine.for"() <{lowerBoundMap = affine_map<() -> ()>, step = 1 : index,
              upperBoundMap = affine_map<() -> (4)>, operandSegmentSizes = array<i32: 0, 0, 0>}> ({
            ^bb0(%i: index):
              "affine.yield"() : () -> ()
            }) : () -> ()""",
            "bound has no results",
        ),
        (
            """"memref.alloca_scope"() ({
            ^bb0(%i: index):
              "memref.alloca_scope.return"() : () -> ()
            }) : () -> ()""",
            "'memref.alloca_scope' .*index",
        ),
    ],
    ids=["print", "reinterpret_cast", "affine.for", "alloca_scope"],
)
def test_the_interpreter_refuses(body, message):
    module = pcf_xdsl.parse(main(body))
    with pytest.raises(DiagnosticException, match=message):
        pcf_xdsl.run(module)


def test_a_comparison_of_two_types_is_not_lowered():
    compare = '"arith.cmpi"(%c, %short) <{predicate = 0 : i64}> : (index, i16) -> i1'
    with pytest.raises(DiagnosticException, match="values of two types"):
        pcf_xdsl.lower(pcf_xdsl.parse(main(compare)), "lower-to-llvm")


@pytest.mark.parametrize("call", ["() : () -> i16", "(%short) : (i16) -> f32"])
def test_a_call_that_does_not_fit_its_callee_is_not_compiled(call):
    pytest.importorskip("llvmlite")
    callee = "llvm.func @same(%x: i16) -> i16 { llvm.return %x : i16 }"
    module = pcf_xdsl.parse(main(f"%r = llvm.call @same{call}", callee))
    with pytest.raises(DiagnosticException, match="does not fit its callee's type"):
        pcf_xdsl.jit(module)
