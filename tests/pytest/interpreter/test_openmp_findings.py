"""Races in OpenMP's shared loops, and what critical sections order."""

import numpy as np
import pytest
from interpreting import program

import pcf_xdsl
from pcf_xdsl.interpreter import BarrierDivergence, Finding, Race

BEFORE = """func.func private @omp_get_thread_num() -> i32
omp.critical.declare @a
omp.critical.declare @b"""


def run(body, seed=None):
    """The memory `%m` after four threads have run `body`."""
    team = f"omp.parallel num_threads(%k4 : i64) {{\n{body}\nomp.terminator }}"
    memory = np.zeros(32, np.int64)
    pcf_xdsl.run(program(team, "%m: memref<32xi64>", before=BEFORE), "main", memory, seed=seed)
    return memory


def region(head, *body):
    return f"{head} {{\n{''.join(body)}\nomp.terminator }}\n"


def loop(body, clauses=""):
    nest = f"omp.loop_nest (%i) : index = (%c0) to (%end) step (%c1) {{\n{body}\nomp.yield }}"
    loop = f"%end = arith.constant 16 : index\nomp.wsloop {clauses} {{ {nest} }}"
    return f"scf.execute_region {{ {loop}\nscf.yield }}\n"


def bump(at, source=None, buffer="%m"):
    return f"""scf.execute_region {{
      %old = memref.load {buffer}[{source or at}] : memref<32xi64>
      %new = arith.addi %old, %k1 : i64
      memref.store %new, {buffer}[{at}] : memref<32xi64>
      scf.yield
    }}\n"""


def only_in(iteration, body):
    name = f"%is{iteration}"
    return f"{name} = arith.cmpi eq, %i, %c{iteration} : index\nscf.if {name} {{ {body} }}\n"


def on(thread, *body):
    return region(f"omp.masked filter(%k{thread} : i64)", *body)


@pytest.mark.parametrize(
    ("clauses", "other"), [("", 1), ("schedule(dynamic)", 4), ("schedule(guided = %k2 : i64)", 1)]
)
def test_two_iterations_race_although_one_thread_runs_both(clauses, other):
    with pytest.raises(Race, match=rf"iteration \({other}\) writes it and iteration \(0\) reads"):
        run(loop(only_in(other, bump("%c0")) + only_in(0, bump("%c1", "%c0")), clauses))


@pytest.mark.parametrize("clauses", ["schedule(static)", "schedule(dynamic = %k2 : i64)"])
def test_iterations_that_the_schedule_keeps_together_do_not(clauses):
    pair = "%pair = arith.divui %i, %c2 : index\n" + bump("%pair")
    assert run(loop(pair, clauses)).tolist() == [2] * 8 + [0] * 24


def test_only_a_static_schedule_orders_two_loops_with_no_barrier():
    assert run(loop(bump("%i"), "nowait schedule(static)") * 2)[15] == 2
    assert run(loop(bump("%i")) * 2)[15] == 2
    with pytest.raises(Race):
        run(loop(bump("%i"), "nowait") * 2)


def test_a_threads_own_memory_is_free_to_reuse():
    own = "%own = memref.alloca() : memref<32xi64>\nmemref.store %k0, %own[%c0] : memref<32xi64>\n"
    run(own + loop(bump("%c0", buffer="%own")))
    number = """%me = func.call @omp_get_thread_num() : () -> i32
    %slot = arith.index_cast %me : i32 to index\n"""
    assert run(number + loop(bump("%slot")))[:4].tolist() == [4] * 4


def test_two_singles_race_unless_the_first_waits():
    assert run(region("omp.single", bump("%c0")) * 2)[0] == 2
    with pytest.raises(Race):
        run(region("omp.single nowait", bump("%c0")) * 2)


def test_a_shared_loop_that_one_thread_reaches_diverges():
    with pytest.raises(BarrierDivergence):
        run(on(0, loop("")))


@pytest.mark.parametrize("seed", [None, 1, 2])
class TestCritical:
    def test_updates_under_one_name_all_count(self, seed):
        assert run(loop(region("omp.critical(@a)", bump("%c0"))), seed)[0] == 16

    @pytest.mark.parametrize(
        "other", ["omp.critical(@b)", "omp.critical", "omp.masked filter(%k1 : i64)"]
    )
    def test_another_name_or_none_races(self, seed, other):
        with pytest.raises(Race):
            run(
                on(0, region("omp.critical(@a)", bump("%c0"))) + on(1, region(other, bump("%c0"))),
                seed,
            )

    def test_the_last_to_arrive_may_read_what_all_wrote_before(self, seed):
        body = """%me = func.call @omp_get_thread_num() : () -> i32
        %slot = arith.index_cast %me : i32 to index
        %count = memref.alloca() : memref<32xi64>\n"""
        note = """%seen = memref.load %m[%c8] : memref<32xi64>
        memref.store %seen, %count[%c0] : memref<32xi64>"""
        body += bump("%slot") + region("omp.critical", bump("%c8"), note)
        body += f"""%n = memref.load %count[%c0] : memref<32xi64>
        %last = arith.cmpi eq, %n, %k4 : i64
        scf.if %last {{ scf.for %i = %c0 to %c4 step %c1 {{ {bump("%i")} }} }}"""
        assert run(body, seed)[:4].tolist() == [2] * 4

    def test_sections_that_share_nothing_order_nothing(self, seed):
        first = on(0, bump("%c0"), region("omp.critical", bump("%c1")))
        with pytest.raises(Race):
            run(first + on(1, region("omp.critical", bump("%c2")), bump("%c0")), seed)


def test_a_section_inside_itself_is_a_deadlock():
    with pytest.raises(Finding, match="deadlock"):
        run(region("omp.critical(@a)", region("omp.critical(@a)")))


def test_a_thread_may_poll_in_a_section(monkeypatch):
    monkeypatch.setattr("pcf_xdsl.interpreter.machine._TURN", 101)
    look = """%flag = memref.load %m[%c0] : memref<32xi64>
    memref.store %flag, %m[%c1] : memref<32xi64>"""
    poll = f"""scf.while : () -> () {{ {region("omp.critical", look)}
      %seen = memref.load %m[%c1] : memref<32xi64>
      %unset = arith.cmpi eq, %seen, %k0 : i64
      scf.condition(%unset)
    }} do {{ scf.yield }}\n"""
    giver = on(1, bump("%c2"), region("omp.critical", bump("%c0")))
    assert run(on(0, poll, bump("%c2")) + giver)[2] == 2
