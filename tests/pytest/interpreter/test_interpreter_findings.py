"""Races and the other findings, and that correct programs have none."""

import signal
import threading

import numpy as np
import pytest
from interpreting import at_each_level, generic, program, run
from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.interpreter import (
    BarrierDivergence,
    DivisionByZero,
    Finding,
    OutOfBounds,
    Race,
    StepLimit,
    UninitializedRead,
    UseAfterFree,
)

M = "memref<?xi64>"
THREADS, THREAD, BLOCK = "pcf_ext.threads", "pcf_ext.gpu_thread", "pcf_ext.gpu_block"
SUBGROUP, LANE = "iree_gpu.subgroup_scope", "iree_gpu.lane_scope"
WORKGROUP, SEQUENTIAL = "iree_codegen.workgroup_scope", "pcf.sequential"
SEEDS = [None, 1, 2, 3]

WRITE_OWN = f"memref.store %k1, %m[%id] : {M}\n"
READ_NEXT = f"""
  %after = arith.addi %id, %c1 : index
  %next = arith.remui %after, %n : index
  %theirs = memref.load %m[%next] : {M}
"""


def barrier(scope):
    return f"pcf_ext.barrier scope(#{scope})\n"


def only(worker, body):
    return (
        f"%is{worker} = arith.cmpi eq, %id, %c{worker} : index\nscf.if %is{worker} {{ {body} }}\n"
    )


def races(body, **options):
    """Whether it races, which must not depend on the level or the schedule."""
    found = set()
    for module in at_each_level(program(body, f"%m: {M}")):
        for seed in SEEDS:
            try:
                pcf_xdsl.run(module, "main", np.zeros(64, np.int64), seed=seed, **options)
                found.add(False)
            except Race:
                found.add(True)
    (verdict,) = found
    return verdict


@pytest.mark.parametrize("scope", [THREADS, THREAD, SUBGROUP])
def test_a_barrier_orders_a_team(scope):
    assert races(generic(scope, WRITE_OWN + READ_NEXT))
    assert races(generic(scope, READ_NEXT + WRITE_OWN))
    assert not races(generic(scope, WRITE_OWN + barrier(scope) + READ_NEXT))
    assert races(generic(scope, WRITE_OWN + barrier(scope) + READ_NEXT + WRITE_OWN))
    assert not races(generic(scope, WRITE_OWN + READ_NEXT), workers=1)


@pytest.mark.parametrize("scope", [THREAD, SUBGROUP, BLOCK, WORKGROUP, LANE])
def test_two_ops_of_a_gpu_scope_need_a_sync(scope):
    assert races(generic(scope, WRITE_OWN) + generic(scope, READ_NEXT))
    assert not races(generic(scope, WRITE_OWN) + generic(scope, WRITE_OWN))
    if scope in (THREAD, SUBGROUP):
        assert not races(generic(scope, WRITE_OWN, sync=True) + generic(scope, READ_NEXT))
        assert not races(generic(scope, WRITE_OWN) + barrier(scope) + generic(scope, READ_NEXT))


def test_one_gpu_barrier_orders_all_scopes_of_a_workgroup():
    assert not races(generic(LANE, WRITE_OWN) + barrier(SUBGROUP) + generic(LANE, READ_NEXT))
    between = generic(SUBGROUP, "", sync=True)
    assert not races(generic(THREAD, WRITE_OWN) + between + generic(THREAD, READ_NEXT))


def test_threads_join():
    assert not races(generic(THREADS, WRITE_OWN) + generic(THREADS, READ_NEXT))


def test_ops_in_a_team_do_not_join():
    def inner(body, sync=False):
        return generic(THREADS, body, sync)

    ids = "%a: index, %b: index"
    assert races(generic(THREADS, inner(WRITE_OWN) + inner(READ_NEXT), ids=ids))
    assert not races(generic(THREADS, inner(WRITE_OWN, True) + inner(READ_NEXT), ids=ids))


def test_the_code_after_a_gpu_op():
    read = f"%x = memref.load %m[%c1] : {M}"
    assert races(generic(THREAD, WRITE_OWN) + read)
    assert not races(generic(THREAD, WRITE_OWN, sync=True) + read)
    # It could not ask for a barrier, so before lowering it sees the op as finished.
    module = program(generic(BLOCK, WRITE_OWN) + read + "\nreturn %x : i64", f"%m: {M}", "i64")
    assert pcf_xdsl.run(module, "main", np.zeros(4, np.int64)) == 1


@pytest.mark.parametrize("writer", [0, 1, 3])
def test_every_reader_is_remembered(writer):
    read = f"%x = memref.load %m[%c0] : {M}\n"
    write = only(writer, f"memref.store %k1, %m[%c0] : {M}")
    assert races(generic(THREAD, read) + generic(THREAD, write))
    assert not races(generic(THREAD, read, sync=True) + generic(THREAD, write))


def around(scope, body):
    return generic(scope, body, ids="%outer: index, %outers: index")


def test_a_sequential_op_neither_orders_nor_separates_the_ops_in_it():
    write, read = generic(THREAD, WRITE_OWN), generic(THREAD, READ_NEXT)
    assert races(around(SEQUENTIAL, write) + read)
    assert not races(write + around(SEQUENTIAL, write))
    assert not races(write + around(SEQUENTIAL, barrier(THREAD)) + read)


def test_a_gpu_barrier_works_from_any_depth():
    assert not races(generic(THREAD, WRITE_OWN + barrier(SUBGROUP) + READ_NEXT))
    assert not races(generic(LANE, WRITE_OWN + barrier(SUBGROUP) + READ_NEXT))
    write, read = (around(BLOCK, generic(THREAD, body)) for body in (WRITE_OWN, READ_NEXT))
    assert not races(write + barrier(THREAD) + read, workers={BLOCK: 1})


def test_an_op_with_no_barrier_is_not_finished_for_the_next_one():
    assert races(generic(BLOCK, WRITE_OWN) + generic(THREAD, READ_NEXT))
    read = f"memref.load %m[%c1] : {M}\n"
    assert races(generic(BLOCK, only(0, read)) + read + generic(BLOCK, only(1, WRITE_OWN)))


def test_threads_that_are_already_lowered_run_inside_their_blocks():
    shared = "memref<4xi64, #gpu.address_space<workgroup>>"
    body = f"""%id = gpu.thread_id x
      %tile = memref.alloc() : {shared}
      memref.store %k1, %tile[%id] : {shared}"""
    assert not races(around(BLOCK, body))


@pytest.mark.parametrize("in_body", [False, True])
def test_shared_memory_is_the_same_in_each_iteration(in_body):
    def kernel(sync):
        ref = f"!pcf.sref<4xi64, #{THREAD}>"
        alloc = f"%tile = pcf.alloc() : {ref}\n"
        body = f"""{alloc if in_body else ""}
          %v = vector.broadcast %k1 : i64 to vector<1xi64>
          pcf.write_slice %v into %tile[%id] [1] [1] : vector<1xi64> into {ref}
          {barrier(THREAD)}
          pcf.read_slice %tile[0] [4] [1] : {ref} to vector<4xi64>"""
        op = ("" if in_body else alloc) + generic(THREAD, body, sync)
        return around(BLOCK, f"scf.for %i = %c0 to %c2 step %c1 {{ {op} }}")

    assert races(kernel(sync=False))
    assert not races(kernel(sync=True))


def test_a_free_races_whichever_worker_comes_first():
    made = f"%own = memref.alloc(%c1) : {M}\nmemref.store %k1, %own[%c0] : {M}\n"
    body = only(0, f"memref.dealloc %own : {M}") + only(1, f"memref.load %own[%c0] : {M}")
    assert races(made + generic(THREADS, body))


def test_a_race_suggests_no_barrier_where_there_is_none():
    with pytest.raises(Race, match="gpu_block has no barrier"):
        run(generic(BLOCK, WRITE_OWN + READ_NEXT), f"%m: {M}", "", np.zeros(2, np.int64))


def test_a_barrier_orders_only_its_own_group():
    def kernel(place):
        body = f"""
          %place = {place}
          {only(0, f"memref.store %k1, %m[%b] : {M}")} {barrier(THREAD)}
          %x = memref.load %m[%place] : {M}"""
        return generic(BLOCK, generic(THREAD, body), ids="%b: index, %blocks: index")

    assert not races(kernel("arith.addi %b, %c0 : index"))
    assert races(kernel("arith.subi %c1, %b : index"))


def test_a_subgroup_barrier_inside_lanes_waits_for_every_lane():
    def kernel(between):
        numbered = """
          %base = arith.muli %s, %lanes : index
          %id = arith.addi %base, %l : index
          %n = arith.muli %subgroups, %lanes : index
        """
        lanes = generic(
            LANE, numbered + WRITE_OWN + between + READ_NEXT, ids="%l: index, %lanes: index"
        )
        return generic(SUBGROUP, lanes, ids="%s: index, %subgroups: index")

    assert not races(kernel(barrier(SUBGROUP)), workers=3)
    assert races(kernel(""), workers=3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_race_on_fresh_memory_is_a_race_and_not_an_unwritten_read(seed):
    body = f"%m = memref.alloc(%c4) : {M}\n" + generic(THREADS, READ_NEXT + WRITE_OWN)
    with pytest.raises(Race):
        run(body, seed=seed)


def test_a_race_is_a_race_when_the_unwritten_element_was_copied_first():
    body = f"""%own = memref.alloc(%n) : {M}
      memref.copy %m, %own : {M} to {M}
      %x = memref.load %own[%c3] : {M}"""
    with pytest.raises(Race, match="of %m"):
        run(
            f"%m = memref.alloc(%c4) : {M}\n" + generic(THREADS, only(0, body) + only(3, WRITE_OWN))
        )


def test_an_unwritten_index_is_not_mistaken_for_the_race_that_follows():
    body = f"%i = memref.load %table[%id] : memref<4xindex>\nmemref.store %k1, %m[%i] : {M}"
    with pytest.raises(UninitializedRead, match="of %table"):
        run(
            "%table = memref.alloc() : memref<4xindex>\n" + generic(THREADS, body),
            f"%m: {M}",
            "",
            np.zeros(4, np.int64),
        )


def test_a_race_outranks_the_fault_that_its_stale_value_causes():
    divide = f"%d = memref.load %m[%c0] : {M}\n%q = arith.divsi %k1, %d : i64"
    body = generic(THREADS, only(0, divide) + only(3, f"memref.store %k1, %m[%c0] : {M}"))
    assert races(body)


def test_polling_a_flag_is_a_race_and_not_an_endless_loop():
    poll = f"""scf.while : () -> () {{
        %flag = memref.load %m[%c0] : {M}
        %unset = arith.cmpi eq, %flag, %k0 : i64
        scf.condition(%unset)
      }} do {{ scf.yield }}"""
    body = generic(THREADS, only(0, poll) + only(1, f"memref.store %k1, %m[%c0] : {M}"))
    with pytest.raises(Race):
        run(body, f"%m: {M}", "", np.zeros(1, np.int64))


def test_overlapping_arguments_are_one_memory():
    copy = generic(THREADS, f"%x = memref.load %a[%id] : {M}\nmemref.store %x, %b[%id] : {M}")
    module, array = program(copy, f"%a: {M}, %b: {M}"), np.arange(8)
    pcf_xdsl.run(module, "main", array, array)
    pcf_xdsl.run(module, "main", array[::2], array[1::2])
    assert array.tolist() == [0, 0, 2, 2, 4, 4, 6, 6]
    for other in (array[1:], array[3::-1]):
        with pytest.raises(Race):
            pcf_xdsl.run(module, "main", array, other)


def test_atomic_updates_race_only_with_plain_accesses():
    update = '%old = "memref.atomic_rmw"(%k2, %m, %c0) <{kind = 1 : i64}>'
    update += f" : (i64, {M}, index) -> i64\n"
    total = np.zeros(1, np.int64)
    run(generic(THREADS, update), f"%m: {M}", "", total)
    assert total[0] == 8
    assert races(generic(THREADS, update + f"%x = memref.load %m[%c0] : {M}"))


def test_overlapping_slices_race_and_masked_lanes_do_not():
    def kernel(size):
        return f"""
          %v = arith.constant dense<5> : vector<4xi64>
          %r = pcf.loop scope(#{THREADS}) count(%c4) execute(%ref = %m)[%i: index]
              : (!pcf.sref<?xi64, #{THREADS}>) -> ({M}) {{
            %at = arith.muli %i, %c2 : index
            pcf.write_slice %v into %ref[%at] [{size}] [1]
              : vector<4xi64> into !pcf.sref<?xi64, #{THREADS}>
            %w = pcf.read_slice %ref[%at] [2] [1] : !pcf.sref<?xi64, #{THREADS}> to vector<4xi64>
            pcf.return
          }}"""

    assert not races(kernel(2))
    assert races(kernel(3))


def test_a_race_names_its_lines_workers_and_element():
    with pytest.raises(Race) as caught:
        run(generic(THREADS, WRITE_OWN + READ_NEXT), f"%m: {M}", "", np.zeros(4, np.int64))
    race = caught.value
    assert (race.buffer, race.element) == ("%m", (1,))
    assert [worker.ids for worker in race.workers] == [(1,), (0,)]
    for part in (
        "race",
        "worker 1 of #pcf_ext.threads",
        WRITE_OWN.strip(),
        "%theirs = memref.load",
    ):
        assert part in str(race)


def test_a_finding_is_clear_without_locations():
    ctx = Context()
    pcf_xdsl.register(ctx)
    text = str(program(generic(THREADS, WRITE_OWN + READ_NEXT), f"%m: {M}"))
    with pytest.raises(DiagnosticException, match=r"(?s)race.*memref.store.*note.*memref.load"):
        pcf_xdsl.run(Parser(ctx, text).parse_module(), "main", np.zeros(4, np.int64))


ALLOC = "%m = memref.alloc() : memref<2x3xi64>\n"
VIEW = "memref<2xi64, strided<[1], offset: ?>>"


@pytest.mark.parametrize(
    ("kind", "words", "body"),
    [
        (
            OutOfBounds,
            r"out-of-bounds.*\[0, 3\] is out of bounds",
            "memref.store %k1, %m[%c0, %c3] : memref<2x3xi64>",
        ),
        (
            OutOfBounds,
            r"\[0, -1\]",
            "%i = arith.subi %c0, %c1 : index\nmemref.store %k1, %m[%c0, %i] : memref<2x3xi64>",
        ),
        (
            OutOfBounds,
            r"\[1, 3\]",
            f"%v = memref.subview %m[1, %c2] [1, 2] [1, 1] : memref<2x3xi64> to {VIEW}",
        ),
        (
            OutOfBounds,
            "a view of %m",
            f"%v = memref.subview %m[0, %c0] [1, 2] [1, 1] : memref<2x3xi64> to {VIEW}\n"
            f"memref.store %k1, %v[%c2] : {VIEW}",
        ),
        (OutOfBounds, "of %m", "%v = vector.load %m[%c0, %c2] : memref<2x3xi64>, vector<2xi64>"),
        (
            UninitializedRead,
            r"\[1, 2\].*never written",
            "memref.load %m[%c1, %c2] : memref<2x3xi64>",
        ),
        (
            UninitializedRead,
            "of %copy",
            "%copy = memref.alloc() : memref<2x3xi64>\n"
            "memref.copy %m, %copy : memref<2x3xi64> to memref<2x3xi64>\n"
            "memref.load %copy[%c0, %c0] : memref<2x3xi64>",
        ),
        (
            UninitializedRead,
            "of a tensor",
            "%t = tensor.empty() : tensor<2xi64>\ntensor.extract %t[%c0] : tensor<2xi64>",
        ),
        (
            UseAfterFree,
            "use after free",
            "memref.dealloc %m : memref<2x3xi64>\nmemref.store %k1, %m[%c0, %c0] : memref<2x3xi64>",
        ),
        (UseAfterFree, "use after free", "memref.dealloc %m : memref<2x3xi64>\n" * 2),
        (DivisionByZero, "division by zero", "arith.remui %k1, %k0 : i64"),
        (
            DivisionByZero,
            "division by zero",
            "%v = arith.constant dense<[1, 0]> : vector<2xi8>\narith.divsi %v, %v : vector<2xi8>",
        ),
        (Finding, "too big", '%no = arith.constant false\ncf.assert %no, "too big"'),
        (Finding, "positive step", "scf.for %i = %c0 to %c1 step %c0 {}"),
        (Finding, "negative size", f"%s = arith.subi %c0, %c1 : index\nmemref.alloc(%s) : {M}"),
    ],
)
@pytest.mark.parametrize("in_worker", [False, True])
def test_a_fault(kind, words, body, in_worker):
    with pytest.raises(kind, match=words) as caught:
        run(generic(THREADS, only(2, ALLOC + body)) if in_worker else ALLOC + body)
    assert ("worker 2 of" in str(caught.value)) == in_worker


def test_an_alloca_ends_with_its_function():
    leak = """func.func @f() -> memref<i64> {
      %m = memref.alloca() : memref<i64>
      return %m : memref<i64>
    }"""
    with pytest.raises(UseAfterFree):
        run(
            "%m = func.call @f() : () -> memref<i64>\nmemref.store %k1, %m[] : memref<i64>",
            before=leak,
        )


@pytest.mark.parametrize("scope", [THREADS, THREAD])
@pytest.mark.parametrize("other", ["", "a barrier of its own"])
def test_a_barrier_that_some_never_reach(scope, other):
    body = only(0, barrier(scope)) + only(1, barrier(scope) if other else "")
    threads = threading.active_count()
    for module in at_each_level(program(generic(scope, body))):
        with pytest.raises(BarrierDivergence, match=r"barrier.*worker 0.*worker 1"):
            pcf_xdsl.run(module, workers=2)
    assert threading.active_count() == threads


def forever(body=""):
    return f"""%yes = arith.constant true
      scf.while : () -> () {{ scf.condition(%yes) }} do {{ {body} scf.yield }}"""


@pytest.mark.parametrize("body", [forever(), generic(THREADS, forever(barrier(THREADS)))])
def test_an_endless_loop_ends_in_a_message(body):
    for module in at_each_level(program(body)):
        with pytest.raises(StepLimit, match="step limit of 3,000"):
            pcf_xdsl.run(module, max_steps=3000)


COUNT_DOWN = """
func.func @down(%n: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %done = arith.cmpi eq, %n, %zero : i64
  %r = scf.if %done -> (i64) { scf.yield %zero : i64 } else {
    %less = arith.subi %n, %one : i64
    %rest = func.call @down(%less) : (i64) -> i64
    %sum = arith.addi %rest, %n : i64
    scf.yield %sum : i64
  }
  return %r : i64
}"""


def test_recursion():
    assert pcf_xdsl.run(pcf_xdsl.parse(COUNT_DOWN), "down", 2000) == 2001000
    endless = "%less = arith.subi %k0, %k1 : i64\n%r = func.call @down(%less) : (i64) -> i64"
    for body in (endless, generic(THREADS, barrier(THREADS) + endless)):
        with pytest.raises(StepLimit, match="recursion"):
            run(body, before=COUNT_DOWN)


def test_an_interrupt_leaves_no_thread():
    threads = threading.active_count()
    module = program(generic(THREADS, only(3, forever()) + barrier(THREADS)))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            pcf_xdsl.run(module, max_steps=10**12)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert threading.active_count() == threads


def test_1024_workers_wait_at_a_barrier():
    body = f"""
      %me = arith.index_cast %id : index to i64
      memref.store %me, %m[%id] : {M} {barrier(THREAD)} {READ_NEXT} {barrier(THREAD)}
      memref.store %theirs, %m[%id] : {M}"""
    array = np.zeros(1024, np.int64)
    run(generic(THREAD, body), f"%m: {M}", "", array, workers=1024)
    assert array.tolist() == [*range(1, 1024), 0]


def test_a_seed_picks_one_schedule(capsys):
    def order(seed):
        show = "vector.print %id : index\n"
        run(generic(THREADS, show + barrier(THREADS) + show), seed=seed)
        return capsys.readouterr().out.split()

    assert order(None)[:4] == ["0", "1", "2", "3"]
    assert order(1) == order(1) != order(None)


def test_a_trace_shows_who_touched_what():
    body = generic(THREADS, WRITE_OWN + barrier(THREADS) + READ_NEXT) + "return %k7 : i64"
    trace = run(body, f"%m: {M}", "i64", np.zeros(5, np.int64), trace=True, workers=3)
    (buffer,) = trace.buffers
    assert (trace.results, buffer.name, trace.races) == (7, "%m", [])
    assert buffer.writer.tolist() == [1, 2, 3, -1, -1]
    assert trace.workers[2].path == ((THREADS, (1,)),)
    assert buffer.read_by(trace.workers[2]).tolist() == [False, False, True, False, False]
    assert buffer.readers == buffer.writers == trace.workers[1:]


def test_a_racy_run_has_a_whole_trace():
    body = generic(
        THREADS, WRITE_OWN + only(3, f"memref.store %k1, %m[%c1] : {M}") + only(2, READ_NEXT)
    )
    with pytest.raises(Race) as caught:
        run(body, f"%m: {M}", "", np.zeros(5, np.int64), trace=True)
    trace = caught.value.trace
    (buffer,) = trace.buffers
    assert buffer.raced.tolist() == [False, True, False, True, False]
    assert buffer.writer.tolist() == [1, 4, 3, 4, -1]
    assert buffer.written_by(trace.workers[2])[1]
    assert len(trace.races) == 2
