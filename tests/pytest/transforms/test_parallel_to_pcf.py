"""convert-forall-to-pcf, on scf.parallel and on foralls that are mapped to workgroups."""

import numpy as np
import pytest
from pcf_programs import assert_refused, count, lowered
from peers import tool

import pcf_xdsl


def convert(scope):
    return f'convert-forall-to-pcf{{scope="{scope}"}}'


# The second reduction keeps the last value: it is associative, but not commutative.
REDUCE = """func.func @f(%rows: index, %columns: index) -> (index, index, f32) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c1 = arith.constant 1 : index
  %init = arith.constant 1000 : index
  %low = arith.constant -3 : index
  %half = arith.constant 0.5 : f32
  %r:3 = scf.parallel (%i, %j) = (%low, %c0) to (%rows, %columns) step (%c2, %c1)
      init (%init, %init, %half) -> (index, index, f32) {
    %scaled = arith.muli %i, %init : index
    %value = arith.addi %scaled, %j : index
    scf.reduce(%value, %value, %half : index, index, f32) {
    ^bb0(%a: index, %b: index):
      %sum = arith.addi %a, %b : index
      scf.reduce.return %sum : index
    }, {
    ^bb0(%a: index, %b: index):
      scf.reduce.return %b : index
    }, {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      scf.reduce.return %sum : f32
    }
  }
  return %r#0, %r#1, %r#2 : index, index, f32
}"""
SIZES = [(6, 3), (-3, 4), (5, 0), (5, -1), (-2, 1), (601, 2)]


def reduced(rows, columns):
    values = [1000 * i + j for i in range(-3, rows, 2) for j in range(columns)]
    return 1000 + sum(values), [1000, *values][-1], 0.5 + len(values) / 2


@pytest.mark.parametrize("scope", ["#pcf.sequential", "#pcf_ext.threads<3>", "#pcf_ext.gpu_thread"])
def test_reductions_keep_their_init_and_their_order(scope):
    converted = lowered(REDUCE, convert(scope))
    assert (count(converted, "scf.parallel"), count(converted, "pcf.loop")) == (0, 1)
    for module in (converted, pcf_xdsl.lower(converted, "lower-pcf")):
        assert [pcf_xdsl.run(module, "f", *s) for s in SIZES] == [reduced(*s) for s in SIZES]


def test_reductions_run_natively_and_mlir_reads_them():
    converted = lowered(REDUCE, convert("#pcf_ext.threads<2>"))
    native = pcf_xdsl.jit(converted, "f")
    assert [native(*sizes) for sizes in SIZES] == [reduced(*sizes) for sizes in SIZES]
    tool("mlir-opt-22", stdin=str(pcf_xdsl.lower(converted, "lower-pcf")))


def test_a_reduction_needs_workers_that_can_share_its_parts():
    assert_refused(REDUCE, convert("#pcf_ext.gpu_block"), "cannot hand.*#pcf_ext.threads")


def test_a_reduction_inside_a_parallel_loop_stays_with_its_worker():
    text = """func.func @f(%in: memref<3x5xi64>, %out: memref<3xi64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c5 = arith.constant 5 : index
      %one = arith.constant 1 : i64
      scf.parallel (%i) = (%c0) to (%c3) step (%c1) {
        %total = scf.parallel (%j) = (%c0) to (%c5) step (%c1) init (%one) -> i64 {
          %value = memref.load %in[%i, %j] : memref<3x5xi64>
          scf.reduce(%value : i64) {
          ^bb0(%a: i64, %b: i64):
            %sum = arith.addi %a, %b : i64
            scf.reduce.return %sum : i64
          }
        }
        memref.store %total, %out[%i] : memref<3xi64>
      }
      return
    }"""
    module = lowered(text, convert("#pcf_ext.threads"))
    assert [count(module, name) for name in ("scf.parallel", "pcf.loop", "scf.for")] == [0, 1, 1]
    numbers, sums = np.arange(15).reshape(3, 5), np.zeros(3, np.int64)
    pcf_xdsl.run(module, "f", numbers, sums)
    assert sums.tolist() == [11, 36, 61]


def on_workgroups(after=""):
    return f"""func.func @f(%m: memref<4x6xindex>, %n: index) {{
      %c0 = arith.constant 0 : index
      %c9 = arith.constant 9 : index
      scf.forall (%i, %j) = (1, 0) to (4, %n) step (1, 2) {{
        %tens = arith.muli %i, %c9 : index
        %value = arith.addi %tens, %j : index
        memref.store %value, %m[%i, %j] : memref<4x6xindex>
      }} {{mapping = [#iree_codegen.workgroup_mapping<z>, #iree_codegen.workgroup_mapping<x>]}}
      {after}
      return
    }}"""


@pytest.mark.parametrize("n", [5, 0, -2])
def test_a_forall_of_workgroups_gets_their_scope(n):
    text = on_workgroups("memref.copy %m, %m : memref<4x6xindex> to memref<4x6xindex>")
    converted = lowered(text, "convert-forall-to-pcf")
    assert "pcf.loop scope(#iree_codegen.workgroup_scope<linearize>)" in str(converted)
    assert count(converted, "iree_codegen.workgroup_count_hint") == 1
    wanted, found = np.zeros((2, 4, 6), np.int64)
    pcf_xdsl.run(pcf_xdsl.parse(text), "f", wanted, n)
    pcf_xdsl.run(pcf_xdsl.lower(converted, "lower-pcf"), "f", found, n, workers=(2, 2, 1))
    assert found.tolist() == wanted.tolist()
    assert wanted.any() == (n > 0)


def test_workgroups_are_not_lowered_if_a_later_op_reads_what_they_wrote():
    text = on_workgroups("%first = memref.load %m[%c0, %c0] : memref<4x6xindex>")
    assert_refused(text, "convert-forall-to-pcf,lower-pcf", "failed to construct requested barrier")
    pcf_xdsl.run(lowered(text, "convert-forall-to-pcf"), "f", np.zeros((4, 6), np.int64), 5)
