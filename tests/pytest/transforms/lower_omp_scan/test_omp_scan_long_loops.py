"""OpenMP scan loops of several tiles, which MLIR or the JIT finishes and runs."""

from itertools import accumulate

import numpy as np
import peers
import pytest
from omp_programs import INCLUSIVE, INPUT, OUTPUT, PLUS, scan_loop

import pcf_xdsl

CALL_SCAN = """func.call @scan(%n, %items, %out, %total)
  : (index, memref<?xi64>, memref<?xi64>, memref<i64>) -> ()"""
MAIN = """
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 100000 : index
  %middle = arith.constant 40000 : index
  %three = arith.constant 3 : i64
  %items = memref.alloc(%n) : memref<?xi64>
  %out = memref.alloc(%n) : memref<?xi64>
  %total = memref.alloca() : memref<i64>
  memref.store %three, %total[] : memref<i64>
  scf.for %i = %c0 to %n step %c1 { memref.store %three, %items[%i] : memref<?xi64> }
  AROUND
  %a = memref.load %total[] : memref<i64>
  %b = memref.load %out[%middle] : memref<?xi64>
  %both = arith.muli %a, %b : i64
  func.return %both : i64
}"""


@pytest.mark.parametrize("orphaned", [False, True])
def test_memref_dialect_in_mlir(orphaned):
    team = "omp.parallel { LOOP\n omp.terminator }"
    body = f"cf.br ^a\n ^a: {INPUT} {INCLUSIVE} cf.br ^b\n ^b: {OUTPUT}"
    text = scan_loop(body, around="LOOP" if orphaned else team)
    text += MAIN.replace("AROUND", team.replace("LOOP", CALL_SCAN) if orphaned else CALL_SCAN)
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(text), "lower-omp-scan,lower-pcf")
    assert peers.run_in_mlir(str(lowered)) == 300003 * 120006


# 8 KB for each of MAIN's iterations would be far more than a stack holds.
THROUGH_THE_STACK = """%slot = memref.alloca() : memref<1000xi64>
  %at = arith.constant 999 : index
  memref.store IN, %slot[%at] : memref<1000xi64>
  OUT = memref.load %slot[%at] : memref<1000xi64>
"""


def slots_in_body_and_combiner():
    def copy(source, result):
        return THROUGH_THE_STACK.replace("IN", source).replace("OUT", result)

    body = INPUT.replace("%item =", "%loaded =").replace(
        "%old =", copy("%loaded", "%item") + "%old ="
    )
    before = PLUS.replace("%sum = arith.addi %l,", copy("%l", "%left") + "%sum = arith.addi %left,")
    return scan_loop(body + INCLUSIVE + OUTPUT, before=before)


def test_stack_slots_stay_private_to_their_thread():
    for pipeline in ("lower-omp-scan,verify-cfg", "lower-omp-scan,lower-pcf,verify-cfg"):
        module = pcf_xdsl.lower(pcf_xdsl.parse(slots_in_body_and_combiner()), pipeline)
        out = np.zeros(5, np.int64)
        pcf_xdsl.run(module, "scan", 5, np.arange(5), out, np.array(1), workers=3)
        assert out.tolist() == [1, 2, 4, 7, 11]


def test_stack_slots_are_not_made_for_each_iteration():
    text = slots_in_body_and_combiner() + MAIN.replace("AROUND", CALL_SCAN)
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(text), "lower-omp-scan,lower-pcf")
    assert peers.run_in_mlir(str(lowered)) == 300003 * 120006


# Composes x -> 3 * x + i, held in a struct, for i from 70000 down to 1.
LLVM_PROGRAM = """
!map = !llvm.struct<(i32, !llvm.array<1 x i32>)>
omp.declare_reduction @then : !map init {
^bb0(%unused: !map):
  %one = llvm.mlir.constant(1 : i32) : i32
  %zero = llvm.mlir.zero : !map
  %same = llvm.insertvalue %one, %zero[0] : !map
  omp.yield(%same : !map)
} combiner {
^bb0(%f: !map, %g: !map):
  %fa = llvm.extractvalue %f[0] : !map
  %fb = llvm.extractvalue %f[1, 0] : !map
  %ga = llvm.extractvalue %g[0] : !map
  %gb = llvm.extractvalue %g[1, 0] : !map
  %a = llvm.mul %fa, %ga : i32
  %scaled = llvm.mul %fb, %ga : i32
  %b = llvm.add %scaled, %gb : i32
  %half = llvm.insertvalue %a, %f[0] : !map
  %whole = llvm.insertvalue %b, %half[1, 0] : !map
  omp.yield(%whole : !map)
}
llvm.func @main() -> i64 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %three = llvm.mlir.constant(3 : i32) : i32
  %back = llvm.mlir.constant(-1 : i32) : i32
  %n = llvm.mlir.constant(70000 : i32) : i32
  %zero = llvm.mlir.zero : !map
  %start = llvm.insertvalue %one, %zero[0] : !map
  %total = llvm.alloca %one x !map : (i32) -> !llvm.ptr
  %out = llvm.alloca %n x i32 : (i32) -> !llvm.ptr
  llvm.store %start, %total : !map, !llvm.ptr
  omp.parallel num_threads(%three : i32) {
    %k = llvm.alloca %one x i32 : (i32) -> !llvm.ptr
    omp.wsloop reduction(mod: inscan, @then %total -> %x : !llvm.ptr) {
      omp.loop_nest (%i) : i32 = (%n) to (%one) inclusive step (%back) {
        llvm.store %i, %k : i32, !llvm.ptr
        %before = llvm.load %x : !llvm.ptr -> !map
        %offset = llvm.extractvalue %before[1, 0] : !map
        %row = llvm.sub %i, %one : i32
        %slot = llvm.getelementptr %out[%row] : (!llvm.ptr, i32) -> !llvm.ptr, i32
        llvm.store %offset, %slot : i32, !llvm.ptr
        omp.scan exclusive(%x : !llvm.ptr)
        %b = llvm.load %k : !llvm.ptr -> i32
        %half = llvm.insertvalue %three, %zero[0] : !map
        %map = llvm.insertvalue %b, %half[1, 0] : !map
        llvm.store %map, %x : !map, !llvm.ptr
        omp.yield
      }
    }
    omp.terminator
  }
  %end = llvm.load %total : !llvm.ptr -> !map
  %last = llvm.extractvalue %end[1, 0] : !map
  %slot = llvm.getelementptr %out[99] : (!llvm.ptr) -> !llvm.ptr, i32
  %middle = llvm.load %slot : !llvm.ptr -> i32
  %both = llvm.xor %last, %middle : i32
  %wide = llvm.zext %both : i32 to i64
  llvm.return %wide : i64
}"""


def llvm_program_result():
    running = list(accumulate(range(70000, 0, -1), lambda x, i: (3 * x + i) % 2**32, initial=0))
    return running[-1] ^ running[70000 - 100]


def test_llvm_dialect_with_a_struct_natively():
    pytest.importorskip("llvmlite")
    assert pcf_xdsl.jit(pcf_xdsl.parse(LLVM_PROGRAM))() == llvm_program_result()


def test_llvm_dialect_with_a_struct_in_mlir():
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(LLVM_PROGRAM), "lower-omp-scan,lower-pcf,verify-cfg")
    assert peers.run_in_mlir(str(lowered)) == llvm_program_result()
