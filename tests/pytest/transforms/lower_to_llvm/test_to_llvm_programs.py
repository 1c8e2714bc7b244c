"""Functions, control flow and threads through lower-to-llvm, and what it refuses."""

import re
import subprocess

import numpy as np
import peers
import pytest
from random_scf import random_case
from to_llvm import compiled, lowered, printed, run_ours_in_mlir
from xdsl.context import Context
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.support.limits import MAX_REGION_DEPTH
from pcf_xdsl.transforms.lower_to_llvm import LowerToLLVMPass

INDICES = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(9))


@pytest.mark.parametrize("seed", range(4))
def test_random_control_flow(seed):
    text, expected = random_case(seed)
    assert compiled(text, "main")() == expected


def test_mlir_runs_our_lowering_to_the_value_of_its_own():
    odd = "memref<?xi64, strided<[2], offset: ?>>"
    text = f"""
    func.func private @ends(%m: {odd}) -> (i64, vector<2x2xi64>) {{
      {INDICES}
      %pad = arith.constant -5 : i64
      %first = memref.load %m[%c0] : {odd}
      %v = vector.transfer_read %m[%c2], %pad : {odd}, vector<2xi64>
      %w = vector.broadcast %v : vector<2xi64> to vector<2x2xi64>
      return %first, %w : i64, vector<2x2xi64>
    }}
    func.func @main() -> i64 {{
      {INDICES}
      %m = memref.alloc(%c8) {{alignment = 64 : i64}} : memref<?xi64>
      affine.for %i = 0 to 8 {{
        %v = arith.index_cast %i : index to i64
        %square = arith.muli %v, %v overflow<nsw> : i64
        affine.store %square, %m[%i] : memref<?xi64>
      }}
      %view = memref.subview %m[%c1][%c3][2] : memref<?xi64> to {odd}
      %copy = memref.alloc(%c3) : memref<?xi64>
      memref.copy %view, %copy : {odd} to memref<?xi64>
      %a, %w = func.call @ends(%view) : ({odd}) -> (i64, vector<2x2xi64>)
      %tail = vector.transfer_read %copy[%c1], %a : memref<?xi64>, vector<4xi64>
      vector.transfer_write %tail, %m[%c6] : vector<4xi64>, memref<?xi64>
      %all = vector.load %m[%c0] : memref<?xi64>, vector<8xi64>
      %row = vector.extract %w[1] : vector<2xi64> from vector<2x2xi64>
      %product = vector.reduction <mul>, %row : vector<2xi64> into i64
      %sum = vector.reduction <add>, %all, %product : vector<8xi64> into i64
      %three = arith.constant 3 : i64
      %q = arith.floordivsi %sum, %three : i64
      %f = arith.sitofp %q : i64 to f64
      %g = math.absf %f fastmath<nnan> : f64
      %r = arith.fptosi %g : f64 to i64
      %ok = arith.cmpi sgt, %r, %a : i64
      cf.assert %ok, "too small"
      memref.dealloc %m : memref<?xi64>
      return %r : i64
    }}"""
    assert run_ours_in_mlir(text) == peers.run_in_mlir(text) == compiled(text, "main")() == 12


def link_and_run(text, c_source, folder):
    """Compile our output with MLIR's translator and LLVM, and link it to a C program."""
    llvm_ir = peers.tool("mlir-translate-22", "--mlir-to-llvmir", stdin=printed(lowered(text)))
    object, program = str(folder / "kernel.o"), str(folder / "program")
    peers.tool("llc-22", "-filetype=obj", "-relocation-model=pic", "-o", object, stdin=llvm_ir)
    peers.tool("gcc", "-fopenmp", object, "-o", program, "-xc", "-", stdin=c_source)
    return subprocess.run([program], capture_output=True, text=True, timeout=60)


def test_c_calls_and_is_called_by_both_conventions(tmp_path):
    view = "memref<?xi32, strided<[?], offset: ?>>"
    text = f"""
    func.func private @pick({view}) -> (i32, index) attributes {{llvm.emit_c_interface}}
    func.func @both(%m: {view}) -> (i32, index) attributes {{llvm.emit_c_interface}} {{
      %r:2 = func.call @pick(%m) : ({view}) -> (i32, index)
      return %r#0, %r#1 : i32, index
    }}
    func.func @at(%m: {view}, %i: index) -> i32 {{
      %size = arith.constant 3 : index
      %ok = arith.cmpi ult, %i, %size : index
      cf.assert %ok, "100% \\22out\\22 of range"
      omp.parallel {{
        omp.barrier
        omp.terminator
      }}
      %v = memref.load %m[%i] : {view}
      return %v : i32
    }}"""
    source = """
    #include <stdio.h>
    typedef struct { int *allocated, *aligned; long offset, size, stride; } View;
    typedef struct { int value; long size; } Pair;
    int at(int *, int *, long, long, long, long);
    void _mlir_ciface_both(Pair *, View *);
    void _mlir_ciface_pick(Pair *r, View *v) { *r = (Pair){v->aligned[v->offset], v->size}; }
    int main(void) {
      int data[] = {10, 11, 12, 13, 14, 15};
      Pair pair;
      _mlir_ciface_both(&pair, &(View){0, data, 1, 3, 2});
      printf("%d %ld %d\\n", pair.value, pair.size, at(0, data, 1, 3, 2, 2));
      return at(0, data, 1, 3, 2, 3);
    }"""
    done = link_and_run(text, source, tmp_path)
    assert (done.stdout, done.returncode) == ('11 3 15\n100% "out" of range\n', -6)


def test_switch_and_blocks_out_of_order():
    f = compiled("""
    func.func @f(%x: i64, %m: memref<?xi64>) -> i64 {
      cf.br ^first
    ^last(%v: i64, %n: memref<?xi64>):
      %w = memref.load %n[%c0] : memref<?xi64>
      %r = arith.addi %v, %w : i64
      return %r : i64
    ^never:
      cf.br ^last(%x, %m : i64, memref<?xi64>)
    ^first:
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i64
      %two = arith.constant 2 : i64
      cf.switch %x : i64, [
        default: ^last(%x, %m : i64, memref<?xi64>),
        -1: ^last(%one, %m : i64, memref<?xi64>),
        4294967296: ^last(%two, %m : i64, memref<?xi64>),
        -1: ^last(%two, %m : i64, memref<?xi64>)
      ]
    }""")
    assert [f(x, np.array([100])) for x in (0, -1, 2**32)] == [100, 101, 102]


def test_affine_loops_and_conditions():
    f = compiled("""
    func.func @f(%n: index) -> index {
      %c0 = arith.constant 0 : index
      %sum = "affine.for"(%n, %c0) <{
          lowerBoundMap = affine_map<() -> (1, -4)>, upperBoundMap = affine_map<()[s0] -> (s0, 20)>,
          step = 3 : index, operandSegmentSizes = array<i32: 0, 1, 1>}> ({
      ^body(%i: index, %acc: index):
        %term = "affine.if"(%i) <{condition = affine_set<(d0) : (d0 mod 2 == 0, d0 - 5 >= 0)>}> ({
          "affine.yield"(%i) : (index) -> ()
        }, {
          "affine.yield"(%c0) : (index) -> ()
        }) : (index) -> index
        %next = arith.addi %acc, %term : index
        "affine.yield"(%next) : (index) -> ()
      }) : (index, index) -> index
      return %sum : index
    }""")
    assert [f(n) for n in (0, 10, 11, 99)] == [0, 0, 10, 26]


def test_llvm_ops_mix_with_the_others():
    f = compiled("""
    llvm.func @f(%p: !llvm.ptr, %n: i64) -> i64 {
      %m = memref.alloca() : memref<i64>
      %v = llvm.load %p : !llvm.ptr -> i64
      %one = vector.broadcast %v : i64 to vector<1xi64>
      %twice = llvm.add %one, %one : vector<1xi64>
      %w = vector.extract %twice[0] : i64 from vector<1xi64>
      memref.store %w, %m[] : memref<i64>
      llvm.br ^next(%n : i64)
    ^next(%k: i64):
      %x = memref.load %m[] : memref<i64>
      %r = arith.subi %x, %k : i64
      llvm.return %r : i64
    }""")
    assert f(np.array([21]), 2) == 40


def test_lowering_twice_changes_nothing():
    once = lowered(random_case(0)[0])
    twice = pcf_xdsl.lower(once, "lower-to-llvm")
    assert once.is_structurally_equivalent(twice)


def test_nested_modules_are_lowered_and_ops_keep_their_lines():
    module = lowered("""builtin.module { builtin.module @inner {
      func.func @f(%n: index) {
        %m = memref.alloc(%n) : memref<?xi8>
        return
      }
    } }""")
    (inner,) = module.ops
    malloc, function = inner.ops
    assert (malloc.sym_name.data, function.name) == ("malloc", "llvm.func")
    assert [op.location.line.data for op in function.body.ops][-2:] == [3, 4]


def test_regions_nest_to_the_limit():
    depth = MAX_REGION_DEPTH - 2
    body = "affine.for %i{} = 0 to 1 {{\n"
    text = f"""func.func @f(%m: memref<index>, %x: index) {{
      {"".join(map(body.format, range(depth)))} memref.store %x, %m[] : memref<index> {"}" * depth}
      return
    }}"""
    cell = np.zeros((), np.int64)
    compiled(text)(cell, 5)
    assert cell == 5


# Threads

THREAD_IDS = """
func.func private @omp_get_thread_num() -> i32
func.func private @omp_get_num_threads() -> i32
"""
WHO = """
%id32 = func.call @omp_get_thread_num() : () -> i32
%count32 = func.call @omp_get_num_threads() : () -> i32
%id = arith.index_cast %id32 : i32 to index
%count = arith.index_cast %count32 : i32 to index
"""


def test_threads_see_captures_clauses_and_barriers():
    text = f"""{THREAD_IDS}
    func.func @f(%out: memref<?xindex>, %n: i32, %forks: i1, %scale: vector<2xindex>) {{
      {INDICES}
      %shared = memref.alloca() : memref<8xindex>
      omp.parallel if(%forks) num_threads(%n : i32) {{
        {WHO}
        %own = memref.alloca() : memref<index>
        %factor = vector.extract %scale[1] : index from vector<2xindex>
        %value = arith.muli %id, %factor : index
        memref.store %value, %own[] : memref<index>
        memref.store %c8, %shared[%id] : memref<8xindex>
        omp.barrier
        omp.parallel num_threads(%c1 : index) {{
          %inner = memref.load %own[] : memref<index>
          memref.store %inner, %shared[%id] : memref<8xindex>
          omp.terminator
        }}
        omp.barrier
        %after = arith.addi %id, %c1 : index
        %right = arith.remui %after, %count : index
        %theirs = memref.load %shared[%right] : memref<8xindex>
        memref.store %theirs, %out[%id] : memref<?xindex>
        omp.terminator
      }}
      return
    }}
    func.func @g(%out: memref<?xindex>, %n: i32, %forks: i1) {{
      %scale = arith.constant dense<[1, 10]> : vector<2xindex>
      func.call @f(%out, %n, %forks, %scale) : (memref<?xindex>, i32, i1, vector<2xindex>) -> ()
      return
    }}"""
    g = compiled(text, "g")
    for forks, expected in ((True, [10, 20, 0, -1]), (False, [0, -1, -1, -1])):
        out = np.full(4, -1)
        g(out, 3, forks)
        assert out.tolist() == expected


def test_single_master_and_critical():
    def increment(slot):
        return f"""{{
          %old = memref.load %m[%c{slot}] : memref<4xindex>
          %new = arith.addi %old, %c1 : index
          memref.store %new, %m[%c{slot}] : memref<4xindex>
          omp.terminator
        }}"""

    text = f"""
    omp.critical.declare @lock
    func.func @main() -> i64 {{
      {INDICES}
      %m = memref.alloca() : memref<4xindex>
      %zeros = arith.constant dense<0> : vector<4xindex>
      vector.store %zeros, %m[%c0] : memref<4xindex>, vector<4xindex>
      %three = arith.constant 3 : i32
      omp.parallel num_threads(%three : i32) {{
        omp.single {increment(0)}
        omp.master {increment(1)}
        omp.critical {increment(2)}
        omp.critical(@lock) {increment(3)}
        omp.terminator
      }}
      %counts = vector.load %m[%c0] : memref<4xindex>, vector<4xindex>
      %places = arith.constant dense<[1000, 100, 10, 1]> : vector<4xindex>
      %digits = arith.muli %counts, %places : vector<4xindex>
      %sum = vector.reduction <add>, %digits : vector<4xindex> into index
      %r = arith.index_cast %sum : index to i64
      return %r : i64
    }}"""
    assert compiled(text, "main")() == 1133
    assert run_ours_in_mlir(text) == 1133


BUFFER = "memref<?xf32>"


@pytest.mark.parametrize(
    ("before", "source", "inside", "marked"),
    [
        ("", "%b", "", 2),
        ("", "%plain", "", 1),
        (f"%new = memref.alloc(%i) {{alignment = 64 : i64}} : {BUFFER}", "%new", "", 2),
        (f"%same = memref.cast %a : {BUFFER} to {BUFFER}", "%same", "", 1),
        (f"%either = arith.select %flag, %a, %b : {BUFFER}", "%either", "", 0),
        (f"%got = func.call @other(%a) : ({BUFFER}) -> {BUFFER}", "%got", "", 0),
        ("", "%got", f"%got = memref.load %cell[] : memref<{BUFFER}>", 0),
        ("", "%b", "omp.barrier", 0),
        ("", "%b", "omp.critical { omp.terminator }", 0),
        ("", "%b", f"%got = func.call @other(%b) : ({BUFFER}) -> {BUFFER}", 0),
        ("", "%b", "%id = func.call @omp_get_thread_num() : () -> i32", 2),
    ],
)
def test_captures_are_no_alias_only_where_that_holds(before, source, inside, marked):
    module = lowered(f"""{THREAD_IDS}
    func.func private @other({BUFFER}) -> {BUFFER}
    func.func @f(%a: {BUFFER} {{llvm.noalias}}, %b: {BUFFER} {{llvm.noalias}}, %plain: {BUFFER},
                 %cell: memref<{BUFFER}>, %i: index, %flag: i1) {{
      {before}
      omp.parallel {{
        {inside}
        %v = memref.load {source}[%i] : {BUFFER}
        memref.store %v, %a[%i] : {BUFFER}
        omp.terminator
      }}
      return
    }}""")
    (body,) = (op for op in module.ops if ".body" in op.sym_name.data)
    assert sum("llvm.noalias" in entry.data for entry in body.arg_attrs or ()) == marked


# Refusals


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scf.if %flag { }", r"'scf.if'.*run lower-scf-to-cf first"),
        (
            "pcf.loop scope(#pcf.sequential) count(%i) execute[%k: index] { pcf.return }",
            "lower-pcf",
        ),
        ("%id = gpu.thread_id x", r"'gpu.thread_id'.*#pcf_ext.threads"),
        ("%id = hal.interface.workgroup.id[0] : index", r"'hal.interface.workgroup.id'.*GPU"),
        ("%t = tensor.empty() : tensor<2xf32>", r"'tensor.empty'.*bufferize"),
        (
            "%t = arith.constant dense<1> : tensor<2xi8>\n%u = arith.addi %t, %t : tensor<2xi8>",
            "bufferize",
        ),
        ("%v = vector.broadcast %i : index to vector<[4]xindex>", "fixed, positive size"),
        ("%c = memref.alloc() : memref<2xcomplex<f32>>", "no LLVM counterpart"),
        ("%c = memref.alloc() : memref<2xf32, affine_map<(d0) -> (d0 mod 2)>>", "strided"),
        ("%s = memref.subview %m[%i][2][1] : memref<8xf32> to memref<2xf32>", "correct the type"),
        ("%s = memref.subview %m[0][2][2] : memref<8xf32> to memref<2xf32>", "correct the type"),
        ("%v = vector.broadcast %i : index to vector<99999x99999xindex>", "at most 16384"),
        ("%x = arith.constant 1.0 : f64\n%y = arith.extf %x : f64 to f32", "opposite cast"),
        (
            """%s = memref.reinterpret_cast %m to offset: [0], sizes: [2, 2], strides: [4, 1]
              : memref<8xf32> to memref<2x2xf32, strided<[4, 1]>>
            %c = memref.collapse_shape %s [[0, 1]]
              : memref<2x2xf32, strided<[4, 1]>> into memref<4xf32>""",
            "a gap between them",
        ),
        ("%g = memref.get_global @absent : memref<2xf32>", "memref.global @absent"),
        ("%x = arith.constant 1.0 : f64\n%y = math.exp %x : f64", "another @exp; rename"),
    ],
)
def test_a_refusal_names_the_op_and_changes_nothing(body, message):
    module = pcf_xdsl.parse(f"""
    func.func @exp() {{ return }}
    func.func @f(%m: memref<8xf32>, %i: index, %flag: i1) {{
      {body}
      return
    }}""")
    before = printed(module)
    with pytest.raises(DiagnosticException, match=re.compile(message)):
        LowerToLLVMPass().apply(Context(), module)
    assert printed(module) == before
