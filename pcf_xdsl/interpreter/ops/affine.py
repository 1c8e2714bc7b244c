"""The affine dialect."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import affine
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstraintKind, AffineExpr, AffineMap

from pcf_xdsl.dialects.extensions.affine import DelinearizeIndexOp, LinearizeIndexOp
from pcf_xdsl.dialects.extensions.affine.parallel import (
    identity,
    parallel_ranges,
    parallel_reductions,
)
from pcf_xdsl.dialects.extensions.memref.dma import Place, transfer_of
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import DivisionByZero, Fault, OutOfBounds, Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Window
from pcf_xdsl.interpreter.ops.arith import BINARY
from pcf_xdsl.interpreter.ops.scf import loop_range, points
from pcf_xdsl.interpreter.ops.vector import plain_lanes
from pcf_xdsl.interpreter.steps import Action, Values, action, reader, shape_of
from pcf_xdsl.interpreter.workers import Batch, Env, Task

_wrap = element_of(IndexType()).fit

_HOLDS = {
    AffineConstraintKind.eq: operator.eq,
    AffineConstraintKind.ge: operator.ge,
    AffineConstraintKind.le: operator.le,
}


def _evaluator(exprs: Sequence[AffineExpr], num_dims: int, operands: Sequence[SSAValue]) -> Action:
    read = reader(operands)

    def evaluate(env: Env) -> Values:
        values = read(env)
        try:
            return [_wrap(expr.eval(values, values[num_dims:])) for expr in exprs]
        except ZeroDivisionError:
            raise Fault("is a division by zero", DivisionByZero) from None

    return evaluate


def _applied(map: AffineMap, operands: Sequence[SSAValue]) -> Action:
    if len(operands) != (inputs := map.num_dims + map.num_symbols):
        raise Unsupported(f"its map has {inputs} inputs, but gets {len(operands)}")
    return _evaluator(map.results, map.num_dims, operands)


@action(affine.ApplyOp)
def define_apply(machine: Machine, op: affine.ApplyOp) -> Action:
    return _applied(op.map.data, op.operands)


@action(affine.MinOp, "affine.max")
def define_extreme(machine: Machine, op: affine.MinOp) -> Action:
    values, choose = _applied(op.map.data, op.operands), min if op.name == "affine.min" else max
    return lambda env: [choose(values(env))]


@action(LinearizeIndexOp)
def define_linearize(machine: Machine, op: LinearizeIndexOp) -> Action:
    indices, basis = reader(op.multi_index), reader(op.mixed_basis)

    def linearize(env: Env) -> Values:
        linear, *inner = indices(env)
        sizes = basis(env)
        for index, size in zip(inner, sizes[len(sizes) - len(inner) :], strict=True):
            linear = linear * size + index
        return [_wrap(linear)]

    return linearize


@action(DelinearizeIndexOp)
def define_delinearize(machine: Machine, op: DelinearizeIndexOp) -> Action:
    sizes = op.mixed_basis
    inner_sizes = reader(sizes[len(sizes) - len(op.results) + 1 :][::-1])

    def delinearize(env: Env) -> Values:
        rest, indices = env[id(op.linear_index)], list[int]()
        for size in inner_sizes(env):
            if size == 0:
                raise Fault("is a division by zero", DivisionByZero)
            rest, index = divmod(rest, size)
            indices.append(index)
        return [rest, *reversed(indices)]

    return delinearize


@action(affine.ForOp)
def define_for(machine: Machine, op: affine.ForOp) -> Action:
    if not (op.lowerBoundMap.data.results and op.upperBoundMap.data.results):
        raise Unsupported("the map of a bound has no results")
    starts = _applied(op.lowerBoundMap.data, op.lowerBoundOperands)
    stops = _applied(op.upperBoundMap.data, op.upperBoundOperands)
    inits, step, body = reader(op.inits), op.step.value.data, op.body

    def run(env: Env) -> Values:
        carried = inits(env)
        for index in loop_range(max(starts(env)), min(stops(env)), step):
            carried = machine.run_region(body, (index, *carried), env)
        return carried

    return run


@action(affine.ParallelOp)
def define_parallel(machine: Machine, op: affine.ParallelOp) -> Action:
    bounds = [
        (_applied(*start), _applied(*stop), step) for start, stop, step in parallel_ranges(op)
    ]
    kinds = list(zip(parallel_reductions(op), map(element_of, op.result_types), strict=True))
    combiners = [BINARY[name](element) for name, element in kinds]
    starts = [element.fit(identity(name, element.width)) for name, element in kinds]

    def run(env: Env) -> Values:
        totals = starts
        ranges = [loop_range(max(start(env)), min(stop(env)), step) for start, stop, step in bounds]
        batch, worker = Batch(), machine.scheduler.current
        for point in points(ranges):
            parts = machine.as_task(Task(batch, worker, point), op.body, point, env)
            totals = [f(a, b) for f, a, b in zip(combiners, totals, parts, strict=True)]
        return totals

    return run


@action(affine.IfOp)
def define_if(machine: Machine, op: affine.IfOp) -> Action:
    condition = op.condition.data
    differences = [constraint.lhs - constraint.rhs for constraint in condition.constraints]
    values = _evaluator(differences, condition.num_dims, op.operands)
    tests = [_HOLDS[constraint.kind] for constraint in condition.constraints]

    def run(env: Env) -> Values:
        holds = all(test(value, 0) for test, value in zip(tests, values(env), strict=True))
        return machine.run_region(op.then_region if holds else op.else_region, (), env)

    return run


def _indices(op: Any) -> Action:
    return reader(op.indices) if op.map is None else _applied(op.map.data, op.indices)


@action(affine.LoadOp)
def define_load(machine: Machine, op: Operation) -> Action:
    memref, indices = id(op.operands[0]), _indices(op)
    return lambda env: [env[memref].load_at(op, env[memref].position(indices(env)))]


@action(affine.StoreOp)
def define_store(machine: Machine, op: Operation) -> Action:
    value, memref, indices = id(op.operands[0]), id(op.operands[1]), _indices(op)
    return lambda env: env[memref].store_at(op, env[memref].position(indices(env)), env[value])


@action(affine.VectorLoadOp)
def define_vector_load(machine: Machine, op: affine.VectorLoadOp) -> Action:
    shape, dtype = shape_of(op.result.type), element_of(op.result.type).dtype
    memref, indices = id(op.memref), _indices(op)

    def load(env: Env) -> Values:
        lanes = plain_lanes(env[memref], indices(env), shape, None)
        return [lanes.read(machine, op, np.zeros(shape, dtype))]

    return load


@action(affine.VectorStoreOp)
def define_vector_store(machine: Machine, op: affine.VectorStoreOp) -> Action:
    value, memref, indices = id(op.value), id(op.memref), _indices(op)
    shape = shape_of(op.value.type)
    return lambda env: plain_lanes(env[memref], indices(env), shape, None).write(op, env[value])


@action("affine.dma_start", "memref.dma_start")
def define_transfer(machine: Machine, op: Operation) -> Action:
    """The transfer is done at once."""
    transfer = transfer_of(op)
    numbers, places = reader([transfer.size, *transfer.runs]), transfer.places

    def side(place: Place, is_slower: bool) -> Callable[[Env], tuple[MemRef, Window]]:
        indices = _applied(place.map, place.operands)

        def elements(env: Env) -> tuple[MemRef, Window]:
            view: MemRef = env[id(place.buffer)]
            count, *runs = numbers(env)
            distance, length = runs or (count, max(count, 1))
            if count < 0 or length < 1 or count % length:
                raise Fault(f"cannot move {count} elements in runs of {length}")
            strides = [(distance if is_slower else length) * view.unit, view.unit]
            window = Window(view.position(indices(env)), [count // length, length], strides)
            (low, high), (start, end) = window.extent(), view.window.extent()
            if count and not start <= low < high <= end:
                raise Fault(f"is out of bounds: it reaches past {view.name}", OutOfBounds)
            return view, window

        return elements

    is_slower = transfer.source_is_slower
    read, written = side(places["src"], is_slower), side(places["dst"], not is_slower)

    def move(env: Env) -> Values:
        (source, old), (dest, new) = read(env), written(env)
        dest.scatter(op, new, source.copy_out(op, old))
        return ()

    return move


@action("affine.dma_wait", "memref.dma_wait")
def define_wait(machine: Machine, op: Operation) -> Action:
    return lambda env: ()
