"""`lower-omp-scan`, judged by running what it makes."""

from functools import partial
from itertools import accumulate, product

import numpy as np
import pytest
from omp_programs import (
    ADD_ITEM,
    ARGUMENTS,
    EXCLUSIVE,
    INCLUSIVE,
    INPUT,
    OUTPUT,
    PLUS,
    REDUCTION,
    scan_loop,
)

import pcf_xdsl


def interpret(pipeline):
    def prepare(text):
        module = pcf_xdsl.lower(pcf_xdsl.parse(text), pipeline)
        return partial(pcf_xdsl.run, module, "scan", workers=3)

    return prepare


def compile_natively(text):
    pytest.importorskip("llvmlite")
    return pcf_xdsl.jit(pcf_xdsl.parse(text), "scan")


@pytest.fixture(params=["scan op", "lowered", "native"])
def prepare(request):
    """Turns a program into its function `@scan`, by each way of running it."""
    return {
        "scan op": interpret("lower-omp-scan,verify-cfg"),
        "lowered": interpret("lower-omp-scan,lower-pcf,verify-cfg"),
        "native": compile_natively,
    }[request.param]


def check_sums(function, inclusive=True, rounds=1, sizes=(0, 1, 2, 11)):
    for n in sizes:
        items, out, total = np.arange(n) * 3 + 1, np.zeros(n, np.int64), np.array(100)
        function(n, items, out, total)
        running = list(accumulate([*items] * rounds, initial=100))[n * (rounds - 1) :]
        assert out.tolist() == (running[1:] if inclusive else running[:-1])
        assert total == running[-1]


def test_inclusive(prepare):
    check_sums(prepare(scan_loop()))


def test_exclusive(prepare):
    check_sums(prepare(scan_loop(OUTPUT + EXCLUSIVE + INPUT)), inclusive=False)


def test_private_variable_starts_at_the_identity_and_forgets_the_scan_phase(prepare):
    spoil = "%junk = arith.constant 99 : i64\n memref.store %junk, %x[] : memref<i64>\n"
    check_sums(prepare(scan_loop(INPUT + INCLUSIVE + OUTPUT + spoil)))
    check_sums(prepare(scan_loop(OUTPUT + spoil + EXCLUSIVE + INPUT)), inclusive=False)


def test_scans_in_a_loop_with_nowait(prepare):
    around = "omp.parallel { scf.for %round = %c0 to %c2 step %c1 { LOOP }\n omp.terminator }"
    text = scan_loop(wrapper=f"omp.wsloop nowait {REDUCTION} {{ NEST }}", around=around)
    check_sums(prepare(text), rounds=2)


def test_static_schedule_sees_what_an_earlier_loop_wrote(prepare):
    around = """omp.parallel {
      pcf.loop scope(#pcf_ext.threads<cyclic>) count(%n) execute[%j: index] {
        %same = memref.load %items[%j] : memref<?xi64>
        memref.store %same, %items[%j] : memref<?xi64>
        pcf.return
      }
      LOOP
      omp.terminator }"""
    wrapper = f"omp.wsloop schedule(static = %c2 : index) {REDUCTION} {{ NEST }}"
    check_sums(prepare(scan_loop(wrapper=wrapper, around=around)))


def test_every_thread_sees_the_total_after_the_loop(prepare):
    around = """omp.parallel { LOOP
      pcf.loop scope(#pcf_ext.threads) count(%n) execute[%j: index] {
        %seen = memref.load %total[] : memref<i64>
        memref.store %seen, %items[%j] : memref<?xi64>
        pcf.return
      }
      omp.terminator }"""
    items = np.arange(9)
    prepare(scan_loop(around=around))(9, items, np.zeros(9, np.int64), np.array(1))
    assert items.tolist() == [37] * 9


def test_orphaned_loop_runs_once_with_or_without_a_team(prepare):
    orphan = scan_loop(around="LOOP")
    check_sums(prepare(orphan))
    caller = f"""func.func @scan({ARGUMENTS}) {{
      omp.parallel {{
        func.call @orphan(%n, %items, %out, %total)
            : (index, memref<?xi64>, memref<?xi64>, memref<i64>) -> ()
        omp.terminator
      }}
      func.return
    }}"""
    check_sums(prepare(orphan.replace("@scan", "@orphan") + caller))


def test_simd(prepare):
    check_sums(prepare(scan_loop(wrapper=f"omp.simd {REDUCTION} {{ NEST }}", around="LOOP")))


def test_wsloop_around_simd(prepare):
    wrapper = """omp.wsloop reduction(mod: inscan, @plus %total -> %w : memref<i64>) {
      omp.simd simdlen(4) reduction(mod: inscan, @plus %w -> %x : memref<i64>) { NEST }
    }"""
    check_sums(prepare(scan_loop(wrapper=wrapper)))


def digits_loop(header, type, value):
    """Appends the 8 bits of `value` to a number in each iteration, which shows their order."""
    before = """omp.declare_reduction @append : i64 init {
      ^bb0(%unused: i64):
        %one = arith.constant 1 : i64
        omp.yield(%one : i64)
      } combiner {
      ^bb0(%l: i64, %r: i64):
        %zeros = math.ctlz %r : i64
        %top = arith.constant 63 : i64
        %bits = arith.subi %top, %zeros : i64
        %one = arith.constant 1 : i64
        %less = arith.subi %l, %one : i64
        %shifted = arith.shli %less, %bits : i64
        %both = arith.addi %shifted, %r : i64
        omp.yield(%both : i64)
      }"""
    body = f"""{value}
      %mask = arith.constant 255 : i64
      %marker = arith.constant 256 : i64
      %low = arith.andi %value, %mask : i64
      %item = arith.ori %low, %marker : i64
      memref.store %item, %x[] : memref<i64> {INCLUSIVE}"""
    return scan_loop(
        body,
        header=header,
        wrapper=f"omp.wsloop {REDUCTION.replace('@plus', '@append')} {{ NEST }}",
        arguments=f"%lb: {type}, %ub: {type}, %step: {type}, %total: memref<i64>",
        before=before,
    )


def check_digits(function, bounds, values):
    total = np.array(1)
    function(*bounds, total)
    assert total == int.from_bytes([1, *(value % 256 for value in values)]), bounds


@pytest.mark.parametrize(("bits", "inclusive"), [(8, ""), (32, "inclusive"), (64, "")])
def test_any_bounds_and_step(prepare, bits, inclusive):
    type, top = f"i{bits}", 2 ** (bits - 1) - 1
    header = f"(%i) : {type} = (%lb) to (%ub) {inclusive} step (%step)"
    widen = "arith.ori %i, %i : i64" if bits == 64 else f"arith.extsi %i : {type} to i64"
    function = prepare(digits_loop(header, type, f"%value = {widen}"))
    extremes = [
        (top - 3, top, 1),
        (top - 4, top, 3),
        (-top - 1, top, top),
        (top, -top - 1, -top - 1),
        (-top + 2, -top - 1, -1),
    ]
    for start, stop, step in [*product((-2, 3), (-3, 3), (-4, -1, 1, 2)), *extremes]:
        end = stop + (step > 0) - (step < 0) if inclusive else stop
        check_digits(function, (start, stop, step), range(start, end, step))
    check_digits(function, (0, 5, 0), [])


def test_collapsed_loops_run_in_row_order(prepare):
    header = "(%i, %j) : i64 = (%lb, %ub) to (%ub, %lb) step (%step, %back) collapse(2)"
    value = "%ten = arith.constant 10 : i64 %t = arith.muli %i, %ten : i64"
    text = digits_loop(header, "i64", value + " %value = arith.addi %t, %j : i64")
    function = prepare(text.replace("omp.parallel", "%back = arith.constant -1 : i64 omp.parallel"))
    check_digits(function, (1, 4, 2), [14, 13, 12, 34, 33, 32])
    check_digits(function, (1, 1, 2), [])


def test_several_variables_of_different_types(prepare):
    largest = """omp.declare_reduction @largest : f32 init {
      ^bb0(%original: f32):
        omp.yield(%original : f32)
      } combiner {
      ^bb0(%l: f32, %r: f32):
        %m = arith.maximumf %l, %r : f32
        omp.yield(%m : f32)
      }"""
    body = f"""{INPUT}
      %real = arith.sitofp %item : i64 to f32
      memref.store %real, %y[%c0] : memref<1xf32>
      omp.scan inclusive(%y, %x : memref<1xf32>, memref<i64>) {OUTPUT}
      %so_far = memref.load %y[%c0] : memref<1xf32>
      memref.store %so_far, %peaks[%i] : memref<?xf32>"""
    wrapper = """omp.wsloop reduction(mod: inscan, @plus %total -> %x, @largest %peak -> %y
      : memref<i64>, memref<1xf32>) { NEST }"""
    arguments = ARGUMENTS + ", %peaks: memref<?xf32>, %peak: memref<1xf32>"
    function = prepare(scan_loop(body, wrapper=wrapper, arguments=arguments, before=PLUS + largest))
    items, out, total = np.array([1, 5, 2, 9, 3]), np.zeros(5, np.int64), np.array(10)
    peaks, peak = np.zeros(5, np.float32), np.array([2.5], np.float32)
    function(5, items, out, total, peaks, peak)
    assert (out.tolist(), total) == ([11, 16, 18, 27, 30], 30)
    assert (peaks.tolist(), peak) == ([2.5, 5, 5, 9, 9], 9)


MIRROR = """
  %last = arith.subi %n, %c1 : index
  %mirror = arith.subi %last, %i : index
  %odd = arith.remui %mirror, %c2 : index
  %is_even = arith.cmpi eq, %odd, %c0 : index
  %same = scf.if %is_even -> (index) {
    %back = scf.execute_region -> index {
      %rest = arith.remui %mirror, %n : index
      %difference = arith.subi %last, %rest : index
      scf.yield %difference : index
    }
    scf.yield %back : index
  } else {
    scf.yield %i : index
  }
"""


def test_pure_values_cross_the_directive(prepare):
    nested_use = "scf.for %once = %c0 to %c1 step %c1 {" + OUTPUT.replace("%i]", "%same]") + "}"
    check_sums(prepare(scan_loop(MIRROR + INPUT + INCLUSIVE + nested_use)))
    text = scan_loop(MIRROR + OUTPUT + EXCLUSIVE + INPUT.replace("%i]", "%same]"))
    check_sums(prepare(text), inclusive=False)


@pytest.mark.parametrize("inclusive", [True, False])
def test_loop_index_crosses_in_a_private_variable(prepare, inclusive):
    def through_slot(phase, name):
        return f"{name} = memref.load %k[] : memref<index>\n" + phase.replace("%i]", f"{name}]")

    phases = [through_slot(INPUT, "%a"), through_slot(OUTPUT, "%b")]
    halves = INCLUSIVE.join(phases) if inclusive else EXCLUSIVE.join(reversed(phases))
    text = scan_loop(
        "memref.store %i, %k[] : memref<index>\n" + halves,
        wrapper=f"omp.wsloop private(@index %slot -> %k : memref<index>) {REDUCTION} {{ NEST }}",
        around="%slot = memref.alloca() : memref<index>\n omp.parallel { LOOP\n omp.terminator }",
        before=PLUS + "omp.private {type = private} @index : index",
    )
    check_sums(prepare(text), inclusive)


def test_each_phase_may_use_one_temporary_for_itself(prepare):
    body = f"""{INPUT}
      memref.store %item, %t[] : memref<i64> {INCLUSIVE}
      %prefix = memref.load %x[] : memref<i64>
      memref.store %prefix, %t[] : memref<i64>
      %copy = memref.load %t[] : memref<i64>
      memref.store %copy, %out[%i] : memref<?xi64>"""
    around = "omp.parallel { %t = memref.alloca() : memref<i64>\n LOOP\n omp.terminator }"
    check_sums(prepare(scan_loop(body, around=around)))


def test_both_phases_may_read_what_each_thread_set_up(prepare):
    look = "func.call @look(%t) : (memref<index>) -> ()\n"
    shift = "%by = memref.load %t[] : memref<index>\n %j = arith.addi %i, %by : index"
    around = """omp.parallel { %t = memref.alloca() : memref<index>
      memref.store %c0, %t[] : memref<index>
      LOOP
      omp.terminator }"""
    body = look + INPUT + INCLUSIVE + shift + OUTPUT.replace("%i]", "%j]")
    before = PLUS + "func.func @look(%t: memref<index>) { func.return }"
    check_sums(prepare(scan_loop(body, around=around, before=before)))


def test_a_loaded_value_may_cross_in_a_shared_array(prepare):
    keep = "memref.store %item, %kept[%i] : memref<?xi64>"
    restore = """%again = memref.load %kept[%i] : memref<?xi64>
      memref.store %again, %items[%i] : memref<?xi64>"""
    around = "%kept = memref.alloca(%n) : memref<?xi64>\n omp.parallel { LOOP\n omp.terminator }"
    check_sums(prepare(scan_loop(INPUT + keep + INCLUSIVE + OUTPUT + restore, around=around)))


def test_atomic_and_idle_cleanup_regions_play_no_part(prepare):
    regions = """atomic { ^bb0(%to: !llvm.ptr, %from: !llvm.ptr):
        %own = llvm.load %from : !llvm.ptr -> i64
        llvm.atomicrmw add %to, %own monotonic : !llvm.ptr, i64
        omp.yield
      } cleanup { ^bb0(%own: i64): omp.yield }"""
    check_sums(prepare(scan_loop(before=PLUS + regions)))


def test_branches_in_both_phases_and_in_the_combiner(prepare):
    body = f"""
      %j = arith.addi %i, %c0 : index
      %first = arith.cmpi eq, %i, %c0 : index
      cf.cond_br %first, ^load(%c0 : index), ^load(%i : index)
    ^finish:
      {OUTPUT.replace("%i]", "%j]")}
      cf.br ^done
    ^load(%at: index):
      %item = memref.load %items[%at] : memref<?xi64> {ADD_ITEM} {INCLUSIVE}
      cf.cond_br %first, ^finish, ^detour
    ^detour:
      cf.br ^finish
    ^done:"""
    before = PLUS.replace("  omp.yield(%sum", "cf.br ^end\n ^end:\n omp.yield(%sum")
    check_sums(prepare(scan_loop(body, before=before)))


def test_a_scan_in_a_phase_of_another(prepare):
    inner = """
      %zero = arith.constant 0 : i64
      memref.store %zero, %row[] : memref<i64>
      omp.simd reduction(mod: inscan, @plus %row -> %y : memref<i64>) {
        omp.loop_nest (%j) : index = (%c0) to (%c1) step (%c1) {
          %loaded = memref.load %items[%i] : memref<?xi64>
          memref.store %loaded, %y[] : memref<i64>
          omp.scan inclusive(%y : memref<i64>)
          omp.yield
        }
      }
      %item = memref.load %row[] : memref<i64>"""
    around = "omp.parallel { %row = memref.alloca() : memref<i64>\n LOOP\n omp.terminator }"
    check_sums(prepare(scan_loop(inner + ADD_ITEM + INCLUSIVE + OUTPUT, around=around)))


def test_declarations_go_only_when_nothing_else_uses_them():
    assert "omp.declare_reduction" not in str(
        pcf_xdsl.lower(pcf_xdsl.parse(scan_loop()), "lower-omp-scan")
    )
    around = """omp.parallel reduction(@plus %total -> %other : memref<i64>) { omp.terminator }
                omp.parallel { LOOP\n omp.terminator }"""
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(scan_loop(around=around)), "lower-omp-scan")
    assert "omp.declare_reduction" in str(lowered)


def test_a_pointer_is_scanned_as_its_address():
    latest = """omp.declare_reduction @latest : !llvm.ptr init {
      ^bb0(%unused: !llvm.ptr):
        %null = llvm.mlir.zero : !llvm.ptr
        omp.yield(%null : !llvm.ptr)
      } combiner {
      ^bb0(%l: !llvm.ptr, %r: !llvm.ptr):
        %null = llvm.mlir.zero : !llvm.ptr
        %none = llvm.icmp "eq" %r, %null : !llvm.ptr
        %kept = llvm.select %none, %l, %r : i1, !llvm.ptr
        omp.yield(%kept : !llvm.ptr)
      }"""
    body = """%wide = arith.index_cast %i : index to i64
      %cell = llvm.getelementptr %cells[%wide] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      llvm.store %wide, %cell : i64, !llvm.ptr
      llvm.store %cell, %x : !llvm.ptr, !llvm.ptr
      omp.scan inclusive(%x : !llvm.ptr)"""
    around = """%nine = llvm.mlir.constant(9 : i64) : i64
      %cells = llvm.alloca %nine x i64 : (i64) -> !llvm.ptr
      %last = llvm.alloca %nine x !llvm.ptr : (i64) -> !llvm.ptr
      llvm.store %cells, %last : !llvm.ptr, !llvm.ptr
      omp.parallel { LOOP\n omp.terminator }
      %found = llvm.load %last : !llvm.ptr -> !llvm.ptr
      %value = llvm.load %found : !llvm.ptr -> i64
      memref.store %value, %total[] : memref<i64>"""
    wrapper = "omp.wsloop reduction(mod: inscan, @latest %last -> %x : !llvm.ptr) { NEST }"
    arguments = "%n: index, %total: memref<i64>"
    text = scan_loop(body, wrapper=wrapper, around=around, arguments=arguments, before=latest)
    total = np.array(0)
    compile_natively(text)(9, total)
    assert total == 8
