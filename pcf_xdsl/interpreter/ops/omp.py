"""OpenMP's teams and barriers. Their workers are those of `#pcf_ext.threads`."""

from collections.abc import Callable

from xdsl.dialects import omp
from xdsl.ir import Operation

from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine, team_of
from pcf_xdsl.interpreter.steps import Action, Values, action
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
