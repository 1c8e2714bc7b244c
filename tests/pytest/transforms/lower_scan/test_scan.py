"""`pcf_ext.scan`: its text, its builder, what the interpreter finds and what the lowering makes."""

from math import prod

import numpy as np
import pytest
from paths import ROOT
from scan_programs import program
from xdsl.builder import ImplicitBuilder
from xdsl.context import Context
from xdsl.dialects import arith, func, memref, omp, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, ModuleOp, i64
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError, VerifyException

import pcf_xdsl
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf_ext import ThreadsAttr, build_scan
from pcf_xdsl.interpreter import Race
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.lower_scan import lower_scans

THREADS = "#pcf_ext.threads"
EXAMPLE = ROOT / "examples" / "stream_compaction.mlir"


def simple(input="", scan="", scope=THREADS, around="SCAN", count="%n"):
    """`@f(n, a)` scans the indices below n, with more ops in the phases."""
    op = f"""%t = pcf_ext.scan inclusive scope({scope}) count({count})
          start(%c0) identity(%c0) : index
      input(%i: index) {{ {input}
        pcf_ext.yield %i : index
      }} combiner(%l: index, %r: index) {{
        %sum = arith.addi %l, %r : index
        pcf_ext.yield %sum : index
      }} scan(%i: index, %p: index) {{ {scan}
        pcf_ext.yield
      }}\n"""
    return f"""func.func @f(%n: index, %a: memref<?xindex>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {around.replace("SCAN", op)}
      func.return
    }}"""


def ops_of(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


def run_everywhere(module, symbol):
    """The function, interpreted as it is, interpreted after lowering, and compiled."""
    for stage in (module, pcf_xdsl.lower(module, "lower-pcf,verify-cfg")):
        yield lambda *arguments, stage=stage: pcf_xdsl.run(stage, symbol, *arguments, workers=3)
    pytest.importorskip("llvmlite")
    yield pcf_xdsl.jit(module, symbol)


@pytest.mark.parametrize("generic", [False, True])
def test_text_round_trips(generic, capsys):
    module = pcf_xdsl.parse(program("affine", THREADS, inclusive=False, tile=5))
    Printer(print_generic_format=generic).print_op(module)
    assert str(pcf_xdsl.parse(capsys.readouterr().out)) == str(module)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inclusive", "", "inclusive"),
        ("count(%n)", "count(%n) tile(0)", "tile of 1 to"),
        ("count(%n)", f"count(%n) tile({2**70})", "tile of at most"),
        ("identity(%c0)", "identity(%c0, %c0)", "operand"),
        ("yield %i : index", "yield", "input region to end in"),
        ("yield %sum : index", "yield %sum, %sum : index, index", "combiner region to end in"),
        (", %p: index", "", "scan region to take"),
        (", %p: index", ", %p: i64", "scan region to take"),
        ("(%c0) identity(%c0) : index", "(%a) identity(%a) : memref<?xindex>", "not memref"),
    ],
)
def test_invalid(old, new, message):
    with pytest.raises((DiagnosticException, ParseError), match=message):
        pcf_xdsl.parse(simple().replace(old, new))


def build_sum(**changes):
    function = func.FuncOp("f", ([IndexType(), MemRefType(i64, [DYNAMIC_INDEX])], [i64]))
    with ImplicitBuilder(function.body) as (n, items):
        parts = {
            "starts": [arith.ConstantOp.from_int_and_width(10, 64)],
            "identities": [arith.ConstantOp.from_int_and_width(0, 64)],
            "input": lambda i: [memref.LoadOp.get(items, [i])],
            "combiner": lambda a, b: [arith.AddiOp(a[0], b[0])],
            "scan": lambda i, prefixes: memref.StoreOp.get(prefixes[0], items, [i]),
        }
        func.ReturnOp(*build_scan(ThreadsAttr(), n, **parts | changes).totals)
    return ModuleOp([function])


def test_builder_scans_in_place():
    for function in run_everywhere(build_sum(inclusive=False, tile=4), "f"):
        items = np.arange(1, 8)
        assert function(7, items) == 38
        assert items.tolist() == [10, 11, 13, 16, 20, 25, 31]


def test_builder_checks_the_callbacks():
    with pytest.raises(VerifyException, match="input region"):
        build_sum(input=lambda i: [i])
    with pytest.raises(ValueError, match="identities"):
        build_sum(identities=[])


def test_no_values():
    module = pcf_xdsl.parse("""func.func @f(%n: index, %a: memref<?xindex>) {
      pcf_ext.scan exclusive scope(#pcf_ext.threads) count(%n)
      input(%i: index) { pcf_ext.yield } combiner() { pcf_ext.yield } scan(%i: index) {
        memref.store %i, %a[%i] : memref<?xindex>
        pcf_ext.yield
      }
      func.return
    }""")
    for function in run_everywhere(module, "f"):
        a = np.zeros(5, np.int64)
        function(5, a)
        assert a.tolist() == [0, 1, 2, 3, 4]


def test_flags_floats_and_vectors_together():
    module = pcf_xdsl.parse("""func.func @f(%n: index) -> (i1, f64, i32) {
      %no = arith.constant false
      %yes = arith.constant true
      %negative_zero = arith.constant -0.0 : f64
      %zero = arith.constant 0.0 : f64
      %half = arith.constant 0.5 : f64
      %zeros = arith.constant dense<0> : vector<3xi32>
      %steps = arith.constant dense<[1, 2, 3]> : vector<3xi32>
      %t:3 = pcf_ext.scan inclusive scope(#pcf_ext.threads) count(%n) tile(4)
          start(%no, %negative_zero, %zeros) identity(%no, %zero, %zeros) : i1, f64, vector<3xi32>
      input(%i: index) {
        pcf_ext.yield %yes, %half, %steps : i1, f64, vector<3xi32>
      } combiner(%a: i1, %b: f64, %c: vector<3xi32>, %x: i1, %y: f64, %z: vector<3xi32>) {
        %odd = arith.xori %a, %x : i1
        %sum = arith.addf %b, %y : f64
        %sums = arith.addi %c, %z : vector<3xi32>
        pcf_ext.yield %odd, %sum, %sums : i1, f64, vector<3xi32>
      } scan(%i: index, %p: i1, %q: f64, %r: vector<3xi32>) {
        pcf_ext.yield
      }
      %last = vector.extract %t#2[2] : i32 from vector<3xi32>
      func.return %t#0, %t#1, %last : i1, f64, i32
    }""")
    for function in run_everywhere(module, "f"):
        assert function(11) == (True, 5.5, 33)
        assert np.signbit(function(0)[1]), "no iterations leave the start value untouched"


@pytest.mark.parametrize("scope", [THREADS, f"{THREADS}<1>"])
def test_ops_of_the_scope_in_a_phase_run_on_one_worker(scope):
    count_rows = """pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %workers: index] {
        pcf_ext.barrier scope(#pcf_ext.threads<2>)
        %old = memref.load %a[%i] : memref<?xindex>
        %new = arith.addi %old, %workers : index
        memref.store %new, %a[%i] : memref<?xindex>
        pcf.return
      }"""
    for function in run_everywhere(pcf_xdsl.parse(simple(count_rows, count_rows, scope)), "f"):
        a = np.zeros(5, np.int64)
        function(5, a)
        assert a.tolist() == [2] * 5


def test_a_barrier_in_a_phase_is_refused():
    module = pcf_xdsl.parse(simple(scan=f"pcf_ext.barrier scope({THREADS})"))
    with pytest.raises(OpError, match="cannot wait for each other"):
        pcf_xdsl.lower(module, "lower-pcf")
    with pytest.raises(OpError, match="cannot wait for each other"):
        pcf_xdsl.run(module, "f", 3, np.zeros(3, np.int64))


@pytest.mark.parametrize(
    ("scope", "inside"),
    [(f"{THREADS}<1>", "SCAN"), (THREADS, "omp.single { SCAN omp.terminator }")],
    ids=["the team, whatever size the scope names", "one thread"],
)
def test_in_an_omp_parallel_whoever_reaches_it_runs_it_once(scope, inside):
    add = """%old = memref.load %a[%i] : memref<?xindex>
             %new = arith.addi %old, %p : index
             memref.store %new, %a[%i] : memref<?xindex>"""
    text = simple(scan=add, scope=scope, around=f"omp.parallel {{ {inside} omp.terminator }}")
    for function in run_everywhere(pcf_xdsl.parse(text), "f"):
        a = np.zeros(5, np.int64)
        function(5, a)
        assert a.tolist() == [0, 1, 3, 6, 10]


@pytest.mark.parametrize(
    ("scope", "around"),
    [
        (
            "#pcf_ext.gpu_thread",
            "pcf.loop scope(#pcf_ext.gpu_block) count(%rows) execute[%row: index] { SCAN",
        ),
        (
            THREADS,
            f"pcf.loop scope({THREADS}) count(%rows) execute[%row: index] {{"
            "omp.parallel { SCAN omp.terminator }",
        ),
    ],
    ids=["blocks", "nested teams"],
)
def test_teams_that_scan_side_by_side_have_their_own_scratch(scope, around):
    write = """%first = arith.muli %row, %n : index
               %at = arith.addi %first, %i : index
               memref.store %p, %a[%at] : memref<?xindex>"""
    around = f"%rows = arith.constant 4 : index\n {around}\n pcf.return }}"
    module = pcf_xdsl.parse(simple(scan=write, scope=scope, around=around))
    for stage in (module, pcf_xdsl.lower(module, "lower-pcf,verify-cfg")):
        a = np.zeros(20, np.int64)
        pcf_xdsl.run(stage, "f", 5, a, workers=2)
        assert a.tolist() == [0, 1, 3, 6, 10] * 4


WRITE_OWN = "memref.store %i, %a[%i] : memref<?xindex>"
WRITE_FIRST = "memref.store %i, %a[%c0] : memref<?xindex>"
READ_NEXT = "%j = arith.addi %i, %c1 : index\n %next = memref.load %a[%j] : memref<?xindex>"
WRITE_NEXT = "%j = arith.addi %i, %c1 : index\n memref.store %i, %a[%j] : memref<?xindex>"
READ_OWN = "%own = memref.load %a[%i] : memref<?xindex>"


@pytest.mark.parametrize(
    ("input", "scan"),
    [
        (WRITE_FIRST, ""),
        ("", WRITE_FIRST),
        (WRITE_OWN, READ_NEXT),
        (READ_OWN, WRITE_NEXT),
        (READ_NEXT, WRITE_OWN),
    ],
    ids=["inputs", "scans", "reads a later input", "spoils a later input", "an earlier input"],
)
def test_interpreter_finds_races_between_iterations(input, scan):
    with pytest.raises(Race):
        pcf_xdsl.run(pcf_xdsl.parse(simple(input, scan)), "f", 6, np.zeros(7, np.int64), workers=2)


def test_interpreter_finds_workers_that_disagree_on_the_count():
    team = f"pcf.generic scope({THREADS}) execute[%id: index, %w: index] {{ SCAN pcf.return }}"
    module = pcf_xdsl.parse(simple(around=team, count="%id"))
    with pytest.raises(OpError, match="same operands"):
        pcf_xdsl.run(module, "f", 0, np.zeros(1, np.int64), workers=2)


@pytest.mark.parametrize(
    "scope", ["#pcf_ext.gpu_block", "#iree_gpu.lane_scope", "#iree_codegen.workgroup_scope"]
)
def test_a_scope_that_cannot_share_is_refused(scope):
    module = pcf_xdsl.parse(simple(scope=scope) + simple().replace("@f", "@g"))
    before = str(module)
    with pytest.raises(OpError, match=r"'pcf_ext\.scan' cannot run on .* no barrier"):
        lower_scans(Context(), module)
    assert str(module) == before
    with pytest.raises(OpError, match="no barrier"):
        pcf_xdsl.run(module, "f", 3, np.zeros(3, np.int64))


@pytest.mark.parametrize(
    ("scope", "place"),
    [("#pcf.sequential", "outermost"), (f"{THREADS}<1>", "outermost"), (THREADS, "alone")],
)
def test_one_worker_gets_a_plain_loop(scope, place):
    module = pcf_xdsl.parse(program("sum", scope, place))
    lower_scans(Context(), module)
    assert len(ops_of(module, scf.ForOp)) == 1
    assert not ops_of(module, pcf.AllocOp | pcf.GenericOp)


@pytest.mark.parametrize("place", ["outermost", "loop in team"])
def test_scratch_is_shared_bounded_and_freed(place):
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(program("sum", THREADS, place)), "lower-pcf")
    (team,) = ops_of(lowered, omp.ParallelOp)
    allocations = ops_of(lowered, memref.AllocOp)
    assert sorted(op.memref.type.get_shape() for op in allocations) == [(257,), (32768,)]
    assert not any(team.is_ancestor(op) for op in allocations)
    assert {op.memref.owner for op in ops_of(lowered, memref.DeallocOp)} == set(allocations)


@pytest.mark.parametrize("monoid", ["sum", "affine"])
def test_scratch_fits_in_the_smallest_workgroup_memory(monoid):
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(program(monoid, "#pcf_ext.gpu_thread")), "lower-pcf")
    types = [op.memref.type for op in ops_of(lowered, memref.AllocOp)]
    assert all("workgroup" in str(type) for type in types)
    assert 0 < sum(8 * prod(type.get_shape()) for type in types) <= 16 * 1024


def test_stream_compaction_example():
    module = pcf_xdsl.parse_file(EXAMPLE)
    assert pcf_xdsl.run(module) == 28
    for function, size in zip(run_everywhere(module, "compact"), (200, 200, 100_000), strict=True):
        items = np.random.default_rng(size).random(size, np.float32)
        kept = np.zeros_like(items)
        count = function(items, 0.75, kept)
        np.testing.assert_array_equal(kept[:count], items[items > 0.75])
        assert not kept[count:].any()
