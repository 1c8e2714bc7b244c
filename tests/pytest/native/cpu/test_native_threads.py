"""Teams, locks and stacks, under OpenMP's settings and beside other users of it."""

import ctypes.util
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

pytest.importorskip("llvmlite")

PRELUDE = """
import ctypes, os, sys, numpy as np, pcf_xdsl
module = pcf_xdsl.parse(sys.stdin.read())
def attempt(symbol, *arguments):
    try:
        print(pcf_xdsl.jit(module, symbol)(*arguments))
    except Exception as error:
        print(str(error).splitlines()[0])
"""


def python(text, script, before="", **variables):
    command = ["sh", "-c", before + 'exec "$@"', "sh", sys.executable, "-c", PRELUDE + script]
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = subprocess.run(
        command, input=text, env=inherited | variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


TEAMS = """
func.func @three(%out: memref<2x3xindex>, %row: index) -> memref<2x3xindex> {
  pcf.generic scope(#pcf_ext.threads<3>) execute[%id: index, %n: index] {
    memref.store %n, %out[%row, %id] : memref<2x3xindex>
    pcf.return
  }
  return %out : memref<2x3xindex>
}
func.func @nested(%out: memref<2x3xindex>) -> memref<2x3xindex> {
  pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %n: index] {
    %same = func.call @three(%out, %id) : (memref<2x3xindex>, index) -> memref<2x3xindex>
    pcf.return
  }
  return %out : memref<2x3xindex>
}
func.func @many() {
  pcf.generic scope(#pcf_ext.threads<9>) execute[%id: index, %n: index] { pcf.return }
  return
}
func.func private @fill(%size: index, %at: index) -> i8 {
  %seven = arith.constant 7 : i8
  %bytes = memref.alloca(%size) : memref<?xi8>
  linalg.fill ins(%seven : i8) outs(%bytes : memref<?xi8>)
  %found = memref.load %bytes[%at] : memref<?xi8>
  return %found : i8
}
func.func @deep(%size: index, %out: memref<2xi8>) -> memref<2xi8> {
  pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %n: index] {
    %found = func.call @fill(%size, %id) : (index, index) -> i8
    memref.store %found, %out[%id] : memref<2xi8>
    pcf.return
  }
  return %out : memref<2xi8>
}"""
DEEP = 'attempt("deep", 3 << 20, np.zeros(2, "i1"))\n'


@pytest.mark.parametrize("library", ["gomp", "omp"])
def test_a_team_gets_its_threads_and_stack_or_fails(library):
    name = ctypes.util.find_library(library) or pytest.skip(f"needs lib{library}")
    script = f"""ctypes.CDLL("{name}", ctypes.RTLD_LOCAL)
attempt("nested", np.zeros((2, 3), int))
attempt("many")
{DEEP}print("libgomp" in open("/proc/self/maps").read())"""
    settings = {"OMP_DYNAMIC": "true", "OMP_THREAD_LIMIT": "8", "OMP_STACKSIZE": "1M"}
    (*rows, too_many, too_deep, has_gomp), _ = python(TEAMS, script, **settings)
    assert rows == ["[[3 3 3]", " [3 3 3]]"]
    assert "fewer than the 9 threads" in too_many and "OMP_THREAD_LIMIT" in too_many
    assert "more stack than this thread has" in too_deep and "OMP_STACKSIZE" in too_deep
    assert has_gomp == str(library == "gomp"), "the runtime that is there already must be used"


def test_the_defaults_of_a_runtime_that_the_jit_loads():
    name = ctypes.util.find_library("gomp") or pytest.skip("needs libgomp")
    printed, report = python(
        TEAMS,
        DEEP + 'print([name for name in os.environ if "SPIN" in name or "STACKSIZE" in name])',
        "ulimit -s unlimited; ",
        PCF_XDSL_OPENMP=name,
        OMP_DISPLAY_ENV="verbose",
    )
    assert printed == ["[7 7]", "[]"]
    assert "GOMP_SPINCOUNT = '3000'" in report


def test_recursion_with_large_frames_is_an_error():
    f = pcf_xdsl.jit(
        pcf_xdsl.parse("""func.func @main(%depth: index) -> index {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %size = arith.constant 100000 : index
          %frame = memref.alloca() : memref<100000xindex>
          %at = arith.remui %depth, %size : index
          linalg.fill ins(%c1 : index) outs(%frame : memref<100000xindex>)
          %more = arith.cmpi ne, %depth, %c0 : index
          %below = scf.if %more -> index {
            %less = arith.subi %depth, %c1 : index
            %sum = func.call @main(%less) : (index) -> index
            scf.yield %sum : index
          } else { scf.yield %c0 : index }
          %own = memref.load %frame[%below] : memref<100000xindex>
          %total = arith.addi %below, %own : index
          return %total : index
        }""")
    )
    outcomes = []

    def call():
        outcomes.append(f(1))
        with pytest.raises(DiagnosticException, match=r"<string>:5.*more stack") as error:
            f(1000)
        outcomes.append(error.type)

    usual = threading.stack_size(4 << 20)
    thread = threading.Thread(target=call)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert len(outcomes) == 2 and outcomes[0] == 2


@pytest.mark.parametrize(
    ("between", "is_marked"),
    [
        ("", True),
        ("omp.parallel { omp.barrier omp.terminator }", True),
        ("func.call @sched_yield() : () -> ()", False),
        ("omp.critical { omp.terminator }", False),
        ("%old = memref.atomic_rmw addi %x, %flag[] : (i32, memref<i32>) -> i32", False),
    ],
)
def test_arrays_are_not_private_to_a_call_that_meets_other_callers(between, is_marked):
    module = pcf_xdsl.parse(f"""func.func private @sched_yield()
    func.func @main(%sum: memref<i32>, %flag: memref<i32>, %x: i32) {{
      memref.store %x, %sum[] : memref<i32>
      {between}
      return
    }}""")
    lines = pcf_xdsl.jit(module).llvm_ir().splitlines()
    (header,) = (line for line in lines if line.startswith("define") and '"main"' in line)
    assert ("noalias" in header) == is_marked


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_critical_sections_exclude_those_of_c(tmp_path):
    (tmp_path / "add.c").write_text("""#include <unistd.h>
    void add(int *sum) { int old = *sum; usleep(50000); *sum = old + 1; }
    void add_in_c(int *sums) {
      #pragma omp critical
      add(sums);
      #pragma omp critical(second)
      add(sums + 1);
    }""")
    library = tmp_path / "add.so"
    command = ["gcc", "-shared", "-fPIC", "-fopenmp", tmp_path / "add.c", "-o", library]
    subprocess.run(command, check=True)
    text = """omp.critical.declare @second
    llvm.func @add(!llvm.ptr)
    llvm.func @add_in_c(!llvm.ptr)
    func.func @f(%sums: !llvm.ptr) {
      %one = arith.constant 1 : i32
      %two = arith.constant 2 : i32
      %next = llvm.getelementptr %sums[1] : (!llvm.ptr) -> !llvm.ptr, i32
      omp.parallel num_threads(%two : i32) {
        omp.master {
          omp.critical { llvm.call @add(%sums) : (!llvm.ptr) -> () omp.terminator }
          omp.terminator
        }
        omp.masked filter(%one : i32) {
          llvm.call @add_in_c(%sums) : (!llvm.ptr) -> ()
          omp.terminator
        }
        omp.master {
          omp.critical(@second) {
            llvm.call @add(%next) : (!llvm.ptr) -> ()
            llvm.call @add(%next) : (!llvm.ptr) -> ()
            omp.terminator
          }
          omp.terminator
        }
        omp.terminator
      }
      return
    }"""
    script = f"""ctypes.CDLL("{library}", ctypes.RTLD_GLOBAL)
pcf_xdsl.jit(module, "f")(sums := np.zeros(2, "i4"))
print(sums)"""
    assert python(text, script)[0] == ["[2 3]"]


def test_threads_may_allocate_and_free_at_once():
    f = pcf_xdsl.jit(
        pcf_xdsl.parse("""func.func @main(%size: index, %out: memref<400xindex>) {
          %n = arith.constant 400 : index
          pcf.loop scope(#pcf_ext.threads<4>) count(%n) execute[%i: index] {
            %own = memref.alloc(%size) : memref<?xindex>
            memref.store %i, %own[%i] : memref<?xindex>
            %at = memref.load %out[%i] : memref<400xindex>
            %back = memref.load %own[%at] : memref<?xindex>
            %twice = arith.addi %back, %i : index
            memref.store %twice, %out[%i] : memref<400xindex>
            memref.dealloc %own : memref<?xindex>
            pcf.return
          }
          return
        }""")
    )
    for size in (400, 200_000):
        f(size, out := np.arange(400))
        assert out.tolist() == list(range(0, 800, 2))
