"""OpenMP's teams, shared loops and locks. Their workers are those of `#pcf_ext.threads`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from math import prod
from typing import Any

from xdsl.dialects import omp
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.omp import CriticalOp
from pcf_xdsl.dialects.extensions.omp.clause_values import Construct, sharing_of, variables_of
from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault, Unsupported
from pcf_xdsl.interpreter.ids import may_use_id
from pcf_xdsl.interpreter.machine import ALLOCAS, Machine, team_of
from pcf_xdsl.interpreter.steps import Action, Values, action, reader, shape_of
from pcf_xdsl.interpreter.workers import Batch, Env, Task, Worker, delinearize

_THREADS = ThreadsAttr()


def _place(machine: Machine) -> tuple[int, int]:
    """The number of the current thread, and the size of its team."""
    member = machine.scheduler.current.member_of(_THREADS)
    return (member.index, team_of(member).size) if member else (0, 1)


def _thread_number(machine: Machine) -> int:
    machine.scheduler.current.knows_itself = True
    return _place(machine)[0]


RUNTIME_FUNCTIONS: dict[str, Callable[[Machine], int]] = {
    "omp_get_thread_num": _thread_number,
    "omp_get_num_threads": lambda machine: _place(machine)[1],
    "omp_get_max_threads": lambda machine: machine.counts.shape(_THREADS)[0],
}


def _position(variable: MemRef, type: Attribute) -> int:
    if variable.element.type != type:
        raise Unsupported(f"{variable.buffer.name} holds {variable.element.type}, not {type}")
    return variable.window.offset


def _with_variables(machine: Machine, op: Construct) -> Callable[[Env], None]:
    """Runs the op's region on a thread, with that thread's copies of the variables."""
    privates, reductions = variables_of(op, machine.symbols.lookup_nearest_symbol_from)
    run = machine.run_region

    def allocate(private: SSAValue, type: Attribute, env: Env) -> MemRef:
        shape = shape_of(private.type) if isa(private.type, MemRefType) else ()
        env[ALLOCAS].append(made := machine.memory.allocate(private, shape, type))
        return made

    def combine(declaration: omp.DeclareReductionOp, env: Env, part: Any, total: Any) -> Any:
        return run(declaration.reduction_region, (total, part), env)[0]

    def run_region(env: Env) -> None:
        copies: list[MemRef] = []
        for original, private, declaration in privates:
            copy = allocate(private, declaration.var_type, env)
            for region in (declaration.init_region, declaration.copy_region):
                copy = run(region, (env[id(original)], copy), env)[0] if region.blocks else copy
            copies.append(copy)
        for original, private, declaration in reductions:
            type, shared = declaration.var_type, env[id(original)]
            mold = element_of(type).fit(0)
            if declaration.init_region.blocks[0].args[0].first_use is not None:
                mold = shared.load_at(op, _position(shared, type))
            copies.append(copy := allocate(private, type, env))
            copy.store_at(op, 0, run(declaration.init_region, (mold,), env)[0])
        run(op.regions[0], copies, env)
        for (original, _, declaration), copy in zip(
            reductions, copies[len(privates) :], strict=True
        ):
            shared, part = env[id(original)], copy.load_at(op, 0)
            position = _position(shared, declaration.var_type)
            add_part = partial(combine, declaration, env, part)
            if isinstance(op, omp.SimdOp):  # It takes no lock.
                shared.store_at(op, position, add_part(shared.load_at(op, position)))
            else:
                shared.update_at(op, position, add_part)
            run(declaration.cleanup_region, (part,), env)
        for (_, _, declaration), copy in zip(privates, copies, strict=False):
            run(declaration.dealloc_region, (copy,), env)

    return run_region


@action(omp.ParallelOp)
def define_parallel(machine: Machine, op: omp.ParallelOp) -> Action:
    body = _with_variables(machine, op)

    def run_thread(worker: Worker, env: Env) -> None:
        allocas = env[ALLOCAS] = list[MemRef]()
        body(env)
        for alloca in allocas:
            alloca.buffer.freed_by = op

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


@contextmanager
def _as_task(machine: Machine, batch: Batch, point: Sequence[int] = ()) -> Generator[None]:
    """For work that OpenMP may give to any thread of the team."""
    worker = machine.scheduler.current
    outer = worker.tasks
    if _place(machine)[1] > 1:
        worker.switch_tasks((*outer, Task(batch, worker, point)))
    yield
    worker.switch_tasks(outer)


@action(omp.SingleOp)
def define_single(machine: Machine, op: omp.SingleOp) -> Action:
    """The last thread runs it, which shows up code that counts on the first one doing so."""
    body, barrier = _with_variables(machine, op), define_barrier(machine, op)
    batch = Batch(True, may_use_id(machine, op), own_buffers=True, label="an omp.single")

    def run(env: Env) -> Values:
        thread, count = _place(machine)
        if thread == count - 1:
            with _as_task(machine, batch):
                body(env)
        return () if op.nowait is not None else barrier(env)

    return run


@action(CriticalOp)
def define_critical(machine: Machine, op: CriticalOp) -> Action:
    def run(env: Env) -> Values:
        machine.charge()
        worker = machine.scheduler.current
        # It may draw a number for itself here.
        worker.knows_itself |= not worker.tasks
        machine.scheduler.enter(op, str(op.section))
        machine.run_region(op.body, (), env)
        machine.scheduler.leave()
        return ()

    return run


@action(omp.WsLoopOp, omp.SimdOp)
def define_loop_wrapper(machine: Machine, op: omp.WsLoopOp | omp.SimdOp) -> Action:
    """The `omp.loop_nest` in it picks this thread's iterations."""
    body, barrier = _with_variables(machine, op), define_barrier(machine, op)
    waits = isinstance(op, omp.WsLoopOp) and op.nowait is None

    def run(env: Env) -> Values:
        body(env)
        return barrier(env) if waits else ()

    return run


def _share(count: int, chunk: int | None, thread: int, threads: int) -> Iterator[range]:
    """One block of `count` iterations, or chunks in turn with the other threads."""
    if chunk is None:
        size, longer = divmod(count, threads)
        start = thread * size + min(thread, longer)
        yield range(start, start + size + (thread < longer))
    else:
        for start in range(thread * chunk, count, threads * chunk):
            yield range(start, min(start + chunk, count))


@action(omp.LoopNestOp)
def define_loop_nest(machine: Machine, op: omp.LoopNestOp) -> Action:
    """Only `schedule(static)` says which thread gets an iteration. Under the rest, any may."""
    loops, schedule, chunk_size = sharing_of(op)
    bounds = [reader(each) for each in zip(op.lowerBound, op.upperBound, op.step, strict=True)]
    is_fixed = schedule == "static" or not loops
    label = "the chunk at " * (schedule == "dynamic" and chunk_size is not None) + "iteration ({})"
    batch = Batch(is_shared=True, follows_worker=True, own_buffers=True, label=label)

    def values(lower: int, upper: int, step: int) -> range:
        if step == 0:
            raise Fault("has a step of 0")
        beyond = 0 if op.loop_inclusive is None else 1 if step > 0 else -1
        return range(lower, upper + beyond, step)

    def run(env: Env) -> Values:
        ranges = [values(*each(env)) for each in bounds]
        shared, sizes = ranges[:loops], tuple(map(len, ranges[:loops]))[::-1]
        chunk = 1 if schedule in ("dynamic", "guided") else None
        chunk = chunk if chunk_size is None else env[id(chunk_size)]
        if chunk is not None and chunk < 1:
            raise Fault(f"has a chunk size of {chunk}; it must be positive")

        def point(number: int) -> Sequence[int]:
            return [r[i] for r, i in zip(shared, delinearize(number, sizes)[::-1], strict=True)]

        def run_iterations(numbers: range) -> None:
            for outer in map(point, numbers):
                for inner in product(*ranges[loops:]):
                    machine.run_region(op.body, (*outer, *inner), env)

        for numbers in _share(prod(sizes), chunk, *(_place(machine) if loops else (0, 1))):
            if is_fixed:
                run_iterations(numbers)
                continue
            # A guided chunk may start anywhere, so only a dynamic one is sure to stay together.
            together = len(numbers) if schedule == "dynamic" else 1
            for start in range(0, len(numbers), together):
                with _as_task(machine, batch, point(numbers[start])):
                    run_iterations(numbers[start : start + together])
        return ()

    return run
