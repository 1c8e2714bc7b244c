"""Shared loops and data-sharing clauses, in the interpreter and as native code."""

from itertools import product

import numpy as np
import peers
import pytest
from interpreting import program
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

on_both_engines = pytest.mark.parametrize("engine", ["run", "jit"])

DECLARATIONS = """
func.func private @omp_get_thread_num() -> i32
omp.declare_reduction @add : i64 init {
^bb0(%mold: i64):
  %zero = arith.constant 0 : i64
  omp.yield(%zero : i64)
} combiner {
^bb0(%a: i64, %b: i64):
  %sum = arith.addi %a, %b : i64
  omp.yield(%sum : i64)
}
omp.private {type = firstprivate} @copied : i64 copy {
^bb0(%from: !llvm.ptr, %to: !llvm.ptr):
  %value = llvm.load %from : !llvm.ptr -> i64
  llvm.store %value, %to : i64, !llvm.ptr
  omp.yield(%to : !llvm.ptr)
}"""
SCHEDULES = ["static", "static = %k3 : i64", "dynamic", "dynamic = %k4 : i64", "guided"]
SCHEDULES = ["", *(f"schedule({each})" for each in (*SCHEDULES, "auto", "runtime"))]


def function(engine, module):
    if engine == "jit":
        return pcf_xdsl.jit(module, "main")
    return lambda *arguments: pcf_xdsl.run(module, "main", *arguments)


def team(body, clauses=""):
    return f"omp.parallel num_threads(%k3 : i64) {clauses} {{\n{body}\nomp.terminator }}\n"


def loop(body, clauses="", head="(%i) : index = (%c0) to (%c8) step (%c1)", wrapper="wsloop"):
    return f"omp.{wrapper} {clauses} {{ omp.loop_nest {head} {{\n{body}\nomp.yield }} }}\n"


@on_both_engines
def test_each_schedule_runs_each_iteration_once(engine):
    heads = [
        f"(%i, %j) : i32 = (%a, %d) to (%b, %e) {inclusive} step (%s, %t) {collapse}"
        for inclusive, collapse in [("", "collapse(2)"), ("inclusive", "")]
    ]
    loops = [
        loop(
            f"""%n = arith.constant {number} : index
            %x = arith.index_cast %i : i32 to index
            %y = arith.index_cast %j : i32 to index
            %old = memref.load %seen[%n, %x, %y] : memref<16x12x12xi64>
            %new = arith.addi %old, %k1 : i64
            memref.store %new, %seen[%n, %x, %y] : memref<16x12x12xi64>""",
            f"nowait {schedule}",
            head,
        )
        for number, (schedule, head) in enumerate(product(SCHEDULES, heads))
    ]
    bounds = ", ".join(f"%{name}: i32" for name in "absdet")
    main = function(engine, program(team("".join(loops)), f"%seen: memref<16x12x12xi64>, {bounds}"))
    for a, b, s, d, e, t in [(0, 10, 1, 1, 8, 3), (11, 1, -2, 5, 3, -1), (4, 4, 1, 0, 2, 5)]:
        seen, expected = np.zeros((2, 16, 12, 12), np.int64)
        main(seen, a, b, s, d, e, t)
        expected[0::2, a:b:s, d:e:t] = 1
        expected[1::2, a : b + np.sign(s) : s, d : e + np.sign(t) : t] = 1
        assert np.array_equal(seen, expected)


@on_both_engines
def test_a_static_schedule_says_which_thread(engine):
    note = """%me = func.call @omp_get_thread_num() : () -> i32
    memref.store %me, %who[%c{}, %i] : memref<2x8xi32>"""
    body = loop(note.format(0), SCHEDULES[1]) + loop(note.format(1), "schedule(static = %k2 : i64)")
    who = np.zeros((2, 8), np.int32)
    function(engine, program(team(body), "%who: memref<2x8xi32>", before=DECLARATIONS))(who)
    assert who.tolist() == [[0, 0, 0, 1, 1, 1, 2, 2], [0, 0, 1, 1, 2, 2, 0, 0]]


def add(value, pointer="%p", name="new"):
    return f"""%before_{name} = llvm.load {pointer} : !llvm.ptr -> i64
    %{name} = arith.addi %before_{name}, {value} : i64
    llvm.store %{name}, {pointer} : i64, !llvm.ptr\n"""


@on_both_engines
def test_reductions_and_private_variables(engine):
    head, reduction = (
        "(%i) : i64 = (%k0) to (%k8) step (%k1)",
        "reduction(@add %{} -> %p : !llvm.ptr)",
    )
    in_memref = """%old = memref.load %p[] : memref<i64>
    scf.for %j = %c0 to %c2 step %c1 {
      %new = arith.addi %old, %i : i64
      memref.store %new, %p[] : memref<i64>
    }"""
    simd = loop(add("%i"), reduction.format("q"), head, "simd")
    body = [
        team(loop(add("%i"), "schedule(dynamic) " + reduction.format("a"), head)),
        team(add("%k2"), reduction.format("b")),
        loop(add("%i"), reduction.format("c"), head, "simd"),
        loop(add("%i"), reduction.format("d"), head),
        team(f"omp.wsloop reduction(@add %e -> %q : !llvm.ptr) {{ {simd} }}"),
        team(
            f"{add('%k1', name='own')} omp.critical {{ {add('%own', '%g')} omp.terminator }}",
            "private(@copied %f -> %p : !llvm.ptr)",
        ),
        team(loop(in_memref, "reduction(@add %m -> %p : memref<i64>)", head)),
    ]
    arguments = ", ".join(f"%{name}: !llvm.ptr" for name in "abcdefg") + ", %m: memref<i64>"
    cells = [np.array(100) for _ in range(8)]
    function(engine, program("".join(body), arguments, before=DECLARATIONS))(*cells)
    assert cells == [128, 106, 128, 128, 128, 100, 403, 128]


@on_both_engines
def test_what_mlir_makes_of_a_parallel_loop(engine):
    text = """func.func @main(%m: memref<?x?xf32>, %rows: index, %columns: index) -> f32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %start = arith.constant 0.5 : f32
      %r = scf.parallel (%i, %j) = (%c0, %c0) to (%rows, %columns) step (%c1, %c1)
          init(%start) -> f32 {
        %x = memref.load %m[%i, %j] : memref<?x?xf32>
        scf.reduce(%x : f32) {
        ^bb0(%a: f32, %b: f32):
          %sum = arith.addf %a, %b : f32
          scf.reduce.return %sum : f32
        }
      }
      return %r : f32
    }"""
    module = pcf_xdsl.parse(peers.tool("mlir-opt-22", "--convert-scf-to-openmp", stdin=text))
    assert function(engine, module)(np.arange(35, dtype=np.float32).reshape(5, 7), 5, 7) == 595.5


@on_both_engines
@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (loop("", "ordered(0)"), "'omp.wsloop'.*has the clause 'ordered'"),
        (loop("", "reduction(byref @add %a -> %p : !llvm.ptr)"), "has the clause 'byref'"),
        (loop("", "reduction(@copied %a -> %p : !llvm.ptr)"), "name of an omp.declare_reduction"),
        (loop("", head="(%i) : i64 = (%k0) to (%k8) step (%k1) tiles(2)"), "'tiles'"),
    ],
)
def test_a_clause_that_is_not_supported_is_named(engine, body, problem):
    module = program(team(body), "%a: !llvm.ptr", before=DECLARATIONS)
    with pytest.raises(DiagnosticException, match=problem):
        function(engine, module)(np.array(0))
