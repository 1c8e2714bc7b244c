"""What would end the process, or hang it, is an exception."""

import os
import subprocess
import sys

import numpy as np
import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

pytest.importorskip("llvmlite")


def compiled(text):
    return pcf_xdsl.jit(pcf_xdsl.parse(text, "input.mlir"), "f")


def function(body, arguments=""):
    return f"func.func @f({arguments}) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @g() { return }", "no function @f; it has @g"),
        ("func.func private @f()", "only declares @f"),
        (
            "func.func private @not_in_any_library()\n"
            + function("func.call @not_in_any_library() : () -> ()"),
            "declares @not_in_any_library, which neither",
        ),
        (
            function(
                "pcf.generic scope(#pcf_ext.gpu_thread) execute[%i: index, %n: index] "
                "{ pcf.return }"
            ),
            "GPU",
        ),
        (
            function(
                "%n = llvm.mlir.constant(100000000) : i64\n"
                "%p = llvm.alloca %n x f32 : (i64) -> !llvm.ptr"
            ),
            "bytes of the stack",
        ),
        (
            function('llvm.inline_asm has_side_effects "no such instruction", "" : () -> ()'),
            "cannot generate code",
        ),
        (
            function('%i = llvm.call_intrinsic "llvm.amdgcn.s.memtime"() : () -> i64'),
            "cannot generate code",
        ),
        (
            'module attributes {llvm.target_triple = "nvptx64-nvidia-cuda"} {' + function("") + "}",
            "is for nvptx64",
        ),
    ],
)
def test_what_cannot_be_compiled(text, message):
    with pytest.raises(DiagnosticException, match=message):
        compiled(text)


def test_inline_assembly_that_is_valid_runs():
    f = compiled("""llvm.func @f(%x: i64) -> i64 {
      %y = llvm.inline_asm "", "=r,0" %x : (i64) -> i64
      llvm.return %y : i64
    }""")
    assert f(7) == 7


def test_an_assertion_gives_its_message_and_line():
    f = compiled(function('cf.assert %ok, "100% \\"wrong\\""', "%ok: i1"))
    with pytest.raises(DiagnosticException, match=r'input\.mlir:2:1.*failed: 100% "wrong"'):
        f(False)
    assert f(True) is None


@pytest.mark.parametrize("type", ["i32", "vector<2xi32>"])
def test_integer_division_is_checked(type):
    divide = compiled(f"""func.func @f(%a: {type}, %b: {type}) -> {type} {{
      %q = arith.divsi %a, %b : {type}
      return %q : {type}
    }}""")

    def f(a, b):
        return divide(a, b) if type == "i32" else divide([1, a], [1, b])[1]

    with pytest.raises(DiagnosticException, match=r"input\.mlir:2.*divides by zero"):
        f(1, 0)
    with pytest.raises(DiagnosticException, match="overflows"):
        f(-(2**31), -1)
    assert (f(7, -1), f(-(2**31), 2)) == (-7, -(2**30))


@pytest.mark.parametrize(
    "body",
    [
        "llvm.unreachable",
        "llvm.intr.trap\nllvm.return",
        "llvm.call @abort() : () -> ()\nllvm.return",
    ],
)
def test_dead_ends(body):
    f = compiled(f"llvm.func @abort()\nllvm.func @f() {{\n{body}\n}}")
    with pytest.raises(DiagnosticException, match="was reached"):
        f()


@pytest.mark.parametrize(("op", "error"), [("alloc", MemoryError), ("alloca", DiagnosticException)])
def test_a_buffer_that_is_too_large(op, error):
    f = compiled(f"""func.func @f(%n: index, %i: index) -> i8 {{
      %m = memref.{op}(%n) : memref<?xi8>
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i8
      memref.store %one, %m[%i] : memref<?xi8>
      %v = memref.load %m[%c0] : memref<?xi8>
      %two = arith.addi %v, %v : i8
      memref.store %two, %m[%i] : memref<?xi8>
      %w = memref.load %m[%c0] : memref<?xi8>
      return %w : i8
    }}""")
    with pytest.raises(error):
        f(2**60, 0)
    assert f(4, 0) == 2


def test_freeing_what_was_not_allocated():
    f = compiled("""memref.global "private" constant @g : memref<i8> = dense<0>
    func.func @f(%global: i1, %argument: memref<i8>) {
      %g = memref.get_global @g : memref<i8>
      %m = arith.select %global, %g, %argument : memref<i8>
      memref.dealloc %m : memref<i8>
      return
    }""")
    array = np.array(5, "i1")
    with pytest.raises(DiagnosticException, match="frees a global"):
        f(True, array)
    f(False, array)
    assert array == 5


@pytest.mark.parametrize(
    "body",
    [
        "%m = memref.alloca() : memref<4xf32>",
        "%m = memref.alloc() : memref<4xf32>\nmemref.dealloc %m : memref<4xf32>",
    ],
)
def test_returning_a_buffer_that_is_gone(body):
    f = compiled(f"func.func @f() -> memref<4xf32> {{\n{body}\nreturn %m : memref<4xf32>\n}}")
    with pytest.raises(DiagnosticException, match="returns a stack buffer, or one that it has"):
        f()


def test_a_failure_in_a_nested_team_reaches_the_caller():
    team = "pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %n: index]"
    barrier = "pcf_ext.barrier scope(#pcf_ext.threads<2>)"
    f = compiled(f"""func.func private @inner(%outer: index, %who: index) {{
      {team} {{
        %ok = arith.cmpi ne, %outer, %who : index
        cf.assert %ok, "deep down"
        {barrier}
        pcf.return
      }}
      return
    }}
    func.func @f(%who: index) {{
      {team} {{
        func.call @inner(%id, %who) : (index, index) -> ()
        {barrier}
        pcf.return
      }}
      return
    }}""")
    for who in (0, 1):
        with pytest.raises(DiagnosticException, match="deep down"):
            f(who)
    assert f(2) is None


# Worker %who fails in phase %when. Each worker counts the phases that it finishes.
PHASES = """
func.func private @omp_get_thread_num() -> i32
func.func @f(%threads: i32, %who: i32, %when: index, %done: memref<3xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  omp.parallel num_threads(%threads : i32) {
    %me = func.call @omp_get_thread_num() : () -> i32
    %slot = arith.index_cast %me : i32 to index
    %other = arith.cmpi ne, %me, %who : i32
    scf.for %phase = %c0 to %c3 step %c1 {
      omp.barrier
      %later = arith.cmpi ne, %phase, %when : index
      %ok = arith.ori %other, %later : i1
      omp.critical {
        cf.assert %ok, "worker gave up"
        omp.terminator
      }
      %next = arith.addi %phase, %c1 : index
      memref.store %next, %done[%slot] : memref<3xindex>
    }
    omp.terminator
  }
  return
}
"""


def test_a_worker_that_fails_stops_its_team_at_the_next_barrier():
    f = compiled(PHASES)
    for who in range(3):
        for when in range(4):
            done = np.zeros(3, np.int64)
            if when < 3:
                with pytest.raises(DiagnosticException, match="worker gave up"):
                    f(3, who, when, done)
            else:
                f(3, who, when, done)
            assert done.tolist() == [min(when + (worker != who), 3) for worker in range(3)]
    with pytest.raises(DiagnosticException, match="between 1 and 4096 threads"):
        f(-1, 0, 0, done)


def test_a_barrier_that_some_workers_skip():
    f = compiled(
        function("""
        pcf.generic scope(#pcf_ext.threads<3>) execute[%id: index, %n: index] {
          %c0 = arith.constant 0 : index
          %first = arith.cmpi eq, %id, %c0 : index
          scf.if %first { pcf_ext.barrier scope(#pcf_ext.threads<3>) }
          pcf.return
        }""")
    )
    with pytest.raises(DiagnosticException, match="others waited at a barrier"):
        f()


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_without_llvmlite():
    printed = python("""
import sys
sys.modules["llvmlite"] = None
import pcf_xdsl
try:
    pcf_xdsl.jit(pcf_xdsl.parse("func.func @main() { return }"))
except ImportError as error:
    print(error)
""")
    assert "pip install llvmlite" in printed


def test_only_threads_need_an_openmp_runtime():
    printed = python(
        """
import pcf_xdsl
text = '''func.func @main(%n: index) -> index {
  pcf.loop scope(#SCOPE) count(%n) execute[%i: index] { pcf.return }
  return %n : index
}'''
print(pcf_xdsl.jit(pcf_xdsl.parse(text.replace("SCOPE", "pcf.sequential")))(3))
try:
    pcf_xdsl.jit(pcf_xdsl.parse(text.replace("SCOPE", "pcf_ext.threads")))
except ImportError as error:
    print(error)
""",
        PCF_XDSL_OPENMP="no-such-library.so",
    )
    assert printed.startswith("3\n") and "need an OpenMP runtime" in printed


def test_threads_work_on_both_sides_of_a_fork():
    printed = python("""
import os, signal, numpy, pcf_xdsl
f = pcf_xdsl.jit(pcf_xdsl.parse('''func.func @main(%m: memref<2xindex>) -> memref<2xindex> {
  pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %n: index] {
    memref.store %n, %m[%id] : memref<2xindex>
    pcf.return
  }
  return %m : memref<2xindex>
}'''))
f(numpy.zeros(2, int))
if os.fork():
    os.wait()
signal.alarm(60)
print(f(numpy.zeros(2, int)))
""")
    assert printed == "[2 2]\n[2 2]\n"
