"""Races between pieces of work that one worker happens to run, and barriers in mapped loops."""

import numpy as np
import pytest
from interpreting import at_each_level, generic, program

import pcf_xdsl
from pcf_xdsl.interpreter import BarrierDivergence, Race
from pcf_xdsl.interpreter.scan import ScanFunctions

M = "memref<32xi64>"
SHARED = "memref<32xi64, #gpu.address_space<workgroup>>"
THREADS, BLOCKS = "{mapping = [#gpu.thread<x>]}", "{mapping = [#gpu.block<x>]}"


def main(body, before=""):
    return program(body, f"%m: {M}", before=before)


def run(module, **options):
    memory = np.zeros(32, np.int64)
    pcf_xdsl.run(main(module) if isinstance(module, str) else module, "main", memory, **options)
    return memory


def bump(at, source=None, buffer="%m", type=M):
    return f"""scf.execute_region {{
      %old = memref.load {buffer}[{source or at}] : {type}
      %new = arith.addi %old, %k1 : i64
      memref.store %new, {buffer}[{at}] : {type}
      scf.yield
    }}\n"""


def forall(body, mapping="", index="%i"):
    return f"scf.forall ({index}) in (8) {{ {body} }} {mapping}\n"


def parallel(body):
    return f"scf.parallel (%i) = (%c0) to (%c8) step (%c1) {{ {body}\nscf.reduce }}\n"


def affine_parallel(body):
    return f"affine.parallel (%i) = (0) to (8) {{ {body} }}\n"


def scan(before="", after="", scope="pcf_ext.threads"):
    return f"""pcf_ext.scan inclusive scope(#{scope}) count(%c8) start(%k0) identity(%k0) : i64
    input(%i: index) {{ {before}\npcf_ext.yield %k1 : i64 }}
    combiner(%a: i64, %b: i64) {{ %s = arith.addi %a, %b : i64\npcf_ext.yield %s : i64 }}
    scan(%i: index, %prefix: i64) {{ {after}\npcf_ext.yield }}\n"""


def loop(body, scope):
    return f"pcf.loop scope(#{scope}) count(%c8) execute[%i: index] {{ {body}\npcf.return }}\n"


LOOPS = [
    forall,
    parallel,
    affine_parallel,
    lambda body: forall(body, THREADS),
    lambda body: forall(body, BLOCKS),
    scan,
    lambda body: scan(after=body, scope="pcf.sequential"),
]
PLACES = [lambda body: body, lambda body: generic("pcf_ext.threads<1>", body)]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", LOOPS)
class TestEachLoop:
    def test_iterations_that_share_an_element_race(self, kind, place):
        body = "%bin = arith.remui %i, %c4 : index\n" + bump("%bin")
        with pytest.raises(Race, match=r"iteration \(4\) reads it and iteration \(0\) writes it"):
            run(place(kind(body)))

    def test_a_write_races_with_an_earlier_iterations_read(self, kind, place):
        with pytest.raises(Race, match=r"iteration \(4\) writes it and iteration \(0\) reads it"):
            run(place(kind("%j = arith.addi %i, %c4 : index\n" + bump("%i", "%j"))), workers=1)

    def test_the_code_around_the_loop_is_ordered(self, kind, place):
        body = bump("%c8") + kind(bump("%i", "%c8")) + kind(bump("%i")) + bump("%c8", "%c3")
        assert run(place(body))[:9].tolist() == [3] * 8 + [4]

    def test_an_iterations_own_buffer_and_atomics_are_no_race(self, kind, place):
        body = f"""%own = memref.alloca() : {M}
        memref.store %k1, %own[%c0] : {M}
        %was = memref.atomic_rmw addi %k1, %m[%c0] : (i64, {M}) -> i64"""
        assert run(place(kind(body)))[0] == 8


def test_the_last_iterations_write_races_with_the_others_reads():
    last = f"%v = memref.load %m[%c0] : {M}\n%last = arith.cmpi eq, %i, %c7 : index\n"
    with pytest.raises(Race):
        run(forall(last + f"scf.if %last {{ {bump('%c0')} }}"))


@pytest.mark.parametrize(
    "inner", [lambda body: forall(body, index="%j"), lambda body: generic("pcf_ext.threads", body)]
)
def test_iterations_race_through_the_work_that_they_start(inner):
    index = "%j" if "forall" in inner("") else "%id"
    with pytest.raises(Race, match=r"iteration \(1\) reads it and iteration \(0\) writes"):
        run(forall(inner(bump(index))))


def test_overlapping_insertions_race():
    text = """%t = arith.constant dense<0> : tensor<9xi64>
    %piece = arith.constant dense<1> : tensor<2xi64>
    %r = scf.forall (%i) = (0) to (8) step (STEP) shared_outs(%o = %t) -> (tensor<9xi64>) {
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %piece into %o[%i] [2] [1] : tensor<2xi64> into tensor<9xi64>
      }
    }"""
    run(text.replace("STEP", "2"))
    with pytest.raises(Race, match=r"element \[1\] of %r"):
        run(text.replace("STEP", "1"))


def test_each_workgroup_has_its_own_stack_and_shared_memory():
    for make, type in ("alloca", M), ("alloc", SHARED):
        scratch = f"%s = memref.{make}() : {type}\n"
        use = f"memref.store %k0, %s[%c0] : {type}\n" + bump("%c0", buffer="%s", type=type)
        run(scratch + forall(use, BLOCKS))
        run(forall(scratch + use, BLOCKS))
        with pytest.raises(Race):
            run(scratch + forall(use, THREADS))


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("barrier", ["gpu.barrier", "func.call @wait() : () -> ()"])
def test_mapped_iterations_wait_at_a_barrier(barrier, seed):
    body = f"""%n = arith.index_cast %i : index to i64
    memref.store %n, %s[%i] : {SHARED}
    {barrier}
    %j = arith.subi %c7, %i : index
    %v = memref.load %s[%j] : {SHARED}
    memref.store %v, %m[%i] : {M}"""
    text = f"%s = memref.alloc() : {SHARED}\n" + forall(body, THREADS)
    wait = "func.func @wait() { gpu.barrier\nreturn }"
    assert run(main(text, wait), seed=seed)[:8].tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


def test_a_barrier_that_some_iterations_skip_diverges():
    with pytest.raises(BarrierDivergence):
        run(
            forall(
                "%first = arith.cmpi eq, %i, %c0 : index\nscf.if %first { gpu.barrier }", THREADS
            )
        )


def test_a_scan_races_with_a_loop_that_no_barrier_ends():
    fill, read = loop(bump("%i"), "pcf_ext.threads<cyclic>"), scan(bump("%i"))
    run(generic("pcf_ext.threads", fill + "pcf_ext.barrier scope(#pcf_ext.threads)\n" + read))
    with pytest.raises(Race, match=r"iteration \(0\) reads it and worker 0"):
        run(generic("pcf_ext.threads", fill + read))


def test_both_phases_of_an_iteration_are_one_task():
    assert run(scan(bump("%i"), bump("%i")), functions=[ScanFunctions()])[:8].tolist() == [2] * 8
    later = "%j = arith.remui %i, %c4 : index\n%v = memref.load %m[%j] : " + M
    first = f"%is = arith.cmpi eq, %i, %c0 : index\nscf.if %is {{ {bump('%c0')} }}"
    with pytest.raises(Race):
        run(scan(later, first))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "scope", ["pcf_ext.threads", "pcf_ext.threads<cyclic>", "pcf_ext.gpu_thread"]
)
def test_a_worker_may_add_up_its_share_at_every_level(scope, workers):
    body = generic(scope, loop(bump("%id"), scope) + scan(bump("%id"), scope=scope))
    for module in at_each_level(main(body)):
        assert run(module, workers=workers).sum() == 16


def test_a_lone_worker_runs_a_loop_in_order_at_every_level():
    for module in at_each_level(main(loop(bump("%c0"), "pcf.sequential"))):
        assert run(module)[0] == 8


def test_singles_race_although_the_thread_has_asked_for_its_number():
    def team(body):
        asks = "%me = func.call @omp_get_thread_num() : () -> i32\n"
        asks += "%slot = arith.index_cast %me : i32 to index\n"
        singles = f"omp.single nowait {{ {body}\nomp.terminator }}\n" * 2
        text = f"omp.parallel {{ {asks}{singles}omp.terminator }}"
        return main(text, "func.func private @omp_get_thread_num() -> i32")

    assert run(team(bump("%slot"))).sum() == 2
    with pytest.raises(Race, match=r"an omp\.single"):
        run(team(bump("%c0")))
