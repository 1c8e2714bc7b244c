"""OpenMP's teams and barriers. Their workers are those of `#pcf_ext.threads`."""

from collections.abc import Callable

from xdsl.dialects import omp
from xdsl.ir import Operation

from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine, team_of
from pcf_xdsl.interpreter.steps import Action, Values, action, reader
from pcf_xdsl.interpreter.workers import Env, Worker

_THREADS = ThreadsAttr()


def _place(machine: Machine) -> tuple[int, int]:
    """The number of the current thread, and the size of its team."""
    member = machine.scheduler.current.member_of(_THREADS)
    return (member.index, team_of(member).size) if member else (0, 1)


RUNTIME_FUNCTIONS: dict[str, Callable[[Machine], int]] = {
    "omp_get_thread_num": lambda machine: _place(machine)[0],
    "omp_get_num_threads": lambda machine: _place(machine)[1],
    "omp_get_max_threads": lambda machine: machine.counts.shape(_THREADS)[0],
}


@action(omp.ParallelOp)
def define_parallel(machine: Machine, op: omp.ParallelOp) -> Action:
    if op.private_vars or op.reduction_vars:
        raise Unsupported("the interpreter has no private or reduction clauses")

    def run_thread(worker: Worker, env: Env) -> None:
        machine.run_with_own_stack(op.region, (), env, op)

    def run(env: Env) -> Values:
        shape = None if op.num_threads is None else (env[id(op.num_threads)],)
        if op.if_expr is not None and not env[id(op.if_expr)]:
            shape = (1,)
        machine.fork(_THREADS, run_thread, env, joins=True, shape=shape)
        return ()

    return run


@action(omp.BarrierOp)
def define_barrier(machine: Machine, op: Operation) -> Action:
    def barrier(env: Env) -> Values:
        if member := machine.scheduler.current.member_of(_THREADS):
            machine.wait(op, team_of(member))
        return ()

    return barrier


@action("omp.master", "omp.masked")
def define_masked(machine: Machine, op: Operation) -> Action:
    chosen = reader(op.operands or [0])

    def run(env: Env) -> Values:
        is_chosen = _place(machine)[0] == chosen(env)[0]
        return machine.run_region(op.regions[0], (), env) if is_chosen else ()

    return run


@action("omp.single")
def define_single(machine: Machine, op: Operation) -> Action:
    """The last thread runs it, which shows up code that counts on the first one doing so."""
    if op.operands:
        raise Unsupported("the interpreter has no data-sharing clauses")
    barrier = define_barrier(machine, op)

    def run(env: Env) -> Values:
        thread, count = _place(machine)
        if thread == count - 1:
            machine.run_region(op.regions[0], (), env)
        return () if "nowait" in op.properties else barrier(env)

    return run
