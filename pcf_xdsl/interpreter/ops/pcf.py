"""The pcf and pcf_ext dialects, from what a scope declares and without its lowering."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import NoneAttr, TensorType, VectorType
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.pcf.teams import in_lone_op
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.machine import Machine, runs_in_place, team_of
from pcf_xdsl.interpreter.memory import Tensor, Window
from pcf_xdsl.interpreter.ops.cf import edges
from pcf_xdsl.interpreter.ops.scf import points
from pcf_xdsl.interpreter.ops.tensor import check_shape
from pcf_xdsl.interpreter.steps import (
    Action,
    Leave,
    Values,
    action,
    reader,
    shape_of,
    shape_reader,
    slice_reader,
    terminator,
)
from pcf_xdsl.interpreter.workers import Env, Worker, delinearize


def _numbered(
    scope: pcf.ScopeAttr, shape: tuple[int, ...], index: int, num_ids: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids and counts that a worker shows to an op that asks for `num_ids` of them."""
    kept = min(num_ids, 1) if scope.numbering is pcf.Numbering.LINEARIZE else num_ids
    if scope.numbering is not pcf.Numbering.FIRST and 0 < kept < len(shape):
        shape = (*shape[: kept - 1], prod(shape[kept - 1 :]))
    counts = (*shape, *[1] * num_ids)[:num_ids]
    return delinearize(index, counts), counts


def _share(
    scope: pcf.ScopeAttr, shape: tuple[int, ...], index: int, trip_counts: Sequence[int]
) -> Iterator[tuple[int, ...]]:
    """The points of a loop that one worker runs."""
    if scope.blocked:
        extents = tuple(max(count, 0) for count in trip_counts)
        each, left_over = divmod(prod(extents), prod(shape))
        begin, end = (worker * each + min(worker, left_over) for worker in (index, index + 1))
        return (delinearize(linear, extents) for linear in range(begin, end))
    ids, counts = _numbered(scope, shape, index, len(trip_counts))
    ranges = [range(*bounds) for bounds in zip(ids, trip_counts, counts, strict=True)]
    return (point[::-1] for point in points(ranges[::-1]))


class _ParallelRun:
    """Runs a `pcf.generic` or a `pcf.loop`."""

    def __init__(self, machine: Machine, op: pcf.GenericOp | pcf.LoopOp) -> None:
        self._machine, self._op, self._scope, self._body = machine, op, op.scope, op.body
        self._outs = [
            shape_reader(out.type, out.sizes) if isinstance(out, pcf.Untied) else id(out)
            for out in op.outs
        ]
        self._gives_tensor = [isa(result.type, TensorType) for result in op.results]
        references = [ref.type for ref in op.refs if isinstance(ref.type, pcf.SRefType)]
        self._sync = op.sync or (
            op.scope.has_barrier and any(type.syncs_on_return for type in references)
        )
        self._initializer = op.initializer if isinstance(op, pcf.GenericOp) else None
        self._num_ids = op.num_ids if isinstance(op, pcf.GenericOp) else 0
        self._trip_counts = reader(op.counts) if isinstance(op, pcf.LoopOp) else None

    def __call__(self, env: Env) -> Values:
        machine, op = self._machine, self._op
        member = machine.member_for(op, self._scope)
        in_team = None if machine.is_alone(op, self._scope) else member
        references = [self._reference(env, i, in_team) for i in range(len(self._outs))]
        arguments = [*self._initialize(env, in_team), *references]

        def run(shape: tuple[int, ...], index: int, env: Env) -> None:
            if self._trip_counts is None:
                ids, counts = _numbered(self._scope, shape, index, self._num_ids)
                machine.run_region(self._body, (*arguments, *ids, *counts), env)
                return
            worker = machine.scheduler.current
            outer = worker.loops
            if not runs_in_place(self._scope):
                worker.loops = [*outer, member or worker]
            for point in _share(self._scope, shape, index, self._trip_counts(env)):
                machine.run_region(self._body, (*arguments, *point), env)
            worker.loops = outer

        machine.on_workers(op, self._scope, run, env, self._sync)
        if in_team and any(self._gives_tensor) and not self._sync:
            # A tensor is complete only once all have returned, but nothing else is ordered by that.
            machine.wait(op, team_of(in_team), orders=False)
        return [
            Tensor.copied(ref.window, ref.buffer.data, ref.buffer.defined) if is_tensor else ref
            for ref, is_tensor in zip(references, self._gives_tensor, strict=True)
        ]

    def _reference(self, env: Env, position: int, in_team: Worker | None) -> MemRef:
        machine, out, result = self._machine, self._outs[position], self._op.results[position]

        def make() -> MemRef:
            if not isinstance(out, int):
                return machine.memory.allocate(result, out(env))
            init = env[out]
            return machine.memory.holding(result, init) if isinstance(init, Tensor) else init

        if in_team and (self._gives_tensor[position] or not isinstance(out, int)):
            return machine.from_first_worker(self._op, in_team, make, orders=False)
        return make()

    def _initialize(self, env: Env, in_team: Worker | None) -> Values:
        machine, initializer = self._machine, self._initializer
        if initializer is None or initializer.first_block is None:
            return ()
        if in_team and self._scope.has_barrier:
            return machine.from_first_worker(
                self._op, in_team, lambda: machine.run_region(initializer, (), env)
            )
        return machine.run_region(initializer, (), env)


action(pcf.GenericOp, pcf.LoopOp)(_ParallelRun)


@terminator(pcf.BranchCondReturnOp)
def define_cond_return(machine: Machine, op: pcf.BranchCondReturnOp) -> Leave:
    condition, ((block, arguments),) = id(op.condition), edges(op)
    return lambda env: (None, ()) if env[condition] else (block, arguments(env))


@action(pcf_ext.BarrierOp)
def define_barrier(machine: Machine, op: pcf_ext.BarrierOp) -> Action:
    is_alone = in_lone_op(op, op.scope)

    def barrier(env: Env) -> Values:
        if not is_alone:
            machine.barrier(op, op.scope)
        return ()

    return barrier


@action(pcf.AllocOp)
def define_alloc(machine: Machine, op: pcf.AllocOp) -> Action:
    result, shape = op.result, shape_reader(op.result.type, op.dynamic_sizes)
    scope = result.type.scope
    is_static = not scope.launches and not isinstance(scope.memory_space, NoneAttr | None)
    is_private = scope.launches and in_lone_op(op, scope)

    def allocate(env: Env) -> Values:
        member = None if is_private else machine.member_for(op, scope)
        return [machine.allocate(result, shape(env), member, is_static)]

    return allocate


def _unmasked(target: MemRef, lanes: Sequence[int]) -> tuple[Window, tuple[Any, ...]]:
    """The part of a slice that a vector reaches, and the lanes that reach it."""
    window = target.window
    shape = [min(sizes) for sizes in zip(window.shape, lanes, strict=True)]
    return Window(window.offset, shape, window.strides), (*map(slice, shape), ...)


@action(pcf.WriteSliceOp)
def define_write_slice(machine: Machine, op: pcf.WriteSliceOp) -> Action:
    source, dest, where = id(op.source), id(op.dest), slice_reader(op)

    def write(env: Env) -> Values:
        piece, target = env[source], env[dest].slice(*where(env))
        window = target.window
        if isinstance(piece, MemRef):
            piece = piece.copy_out(op, piece.window)
        elif not isinstance(piece, Tensor):
            window, lanes = _unmasked(target, piece.shape)
            piece = Tensor(piece[lanes])
        target.scatter(op, window, piece)
        return ()

    return write


@action(pcf.ReadSliceOp)
def define_read_slice(machine: Machine, op: pcf.ReadSliceOp) -> Action:
    source, where, type = id(op.source), slice_reader(op), op.result.type
    is_vector, shape = isa(type, VectorType), shape_of(type)

    def read(env: Env) -> Values:
        target: MemRef = env[source].slice(*where(env))
        if not is_vector:
            check_shape(target.shape, type)
            return [target.copy_out(op, target.window)]
        window, lanes = _unmasked(target, shape)
        vector = np.zeros(shape, target.buffer.element.dtype)
        vector[lanes] = target.gather(op, window)
        return [vector]

    return read


@action(pcf.GetMemRefOp)
def define_get_memref(machine: Machine, op: pcf.GetMemRefOp) -> Action:
    source, where = id(op.source), slice_reader(op)

    def view(env: Env) -> Values:
        target: MemRef = env[source].slice(*where(env))
        check_shape(target.shape, op.result.type)
        return [target]

    return view
