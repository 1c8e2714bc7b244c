"""The vector ops that build a vector, take one apart, or move its elements."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects import vector
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions import vector as extended
from pcf_xdsl.interpreter.arrays import fitted
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Window
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Unary,
    Values,
    action,
    function,
    reader,
    shape_of,
)
from pcf_xdsl.interpreter.workers import Env


@function(vector.BroadcastOp)
def define_broadcast(machine: Machine, op: vector.BroadcastOp) -> Unary:
    shape, dtype = shape_of(op.vector.type), element_of(op.vector.type).dtype
    return lambda source: np.full(shape, source, dtype)


@function(extended.ShapeCastOp)
def define_shape_cast(machine: Machine, op: Operation) -> Unary:
    shape = shape_of(op.result_types[0])
    return lambda source: source.reshape(shape)


@function(extended.StepOp)
def define_step(machine: Machine, op: Operation) -> Function:
    (size,), element = shape_of(op.result_types[0]), element_of(op.result_types[0])
    return lambda: fitted(element, np.arange(size))


@action(extended.FromElementsOp)
def define_from_elements(machine: Machine, op: Operation) -> Action:
    (type,), elements = op.result_types, reader(op.operands)
    shape, dtype = shape_of(type), element_of(type).dtype
    return lambda env: [np.array(elements(env), dtype).reshape(shape)]


@function(vector.CreateMaskOp, extended.ConstantMaskOp)
def define_create_mask(machine: Machine, op: Operation) -> Function:
    shape = shape_of(op.result_types[0])

    def create_mask(*sizes: int) -> Array:
        mask = np.zeros(shape or (1,), bool)
        mask[tuple(slice(max(size, 0)) for size in sizes)] = True
        return mask.reshape(shape)

    if isinstance(op, extended.ConstantMaskOp):
        return partial(create_mask, *op.mask_dim_sizes.get_values())
    return create_mask


def _position(op: vector.ExtractOp | vector.InsertOp) -> Action:
    """The position -1 gives poison, for which any element will do."""
    return reader([0 if index == -1 else index for index in op.get_mixed_position()])


def _checked(position: Sequence[int], source: Array) -> tuple[int, ...]:
    Window(0, source.shape[: len(position)]).position(position, "a vector")
    return tuple(position)


@action(vector.ExtractOp)
def define_extract(machine: Machine, op: vector.ExtractOp) -> Action:
    source, position = id(op.vector), _position(op)

    def extract(env: Env) -> Values:
        part = env[source][(*_checked(position(env), env[source]), ...)]
        return [part if part.ndim else part.item()]

    return extract


@action(vector.InsertOp)
def define_insert(machine: Machine, op: vector.InsertOp) -> Action:
    source, dest, position = id(op.source), id(op.dest), _position(op)

    def insert(env: Env) -> Values:
        result = env[dest].copy()
        result[_checked(position(env), result)] = env[source]
        return [result]

    return insert


@function(vector.ShuffleOp)
def define_shuffle(machine: Machine, op: vector.ShuffleOp) -> Binary:
    order = [max(index, 0) for index in op.mask.get_values()]
    return lambda a, b: np.concatenate([np.atleast_1d(a), np.atleast_1d(b)])[order]


@function(vector.BitcastOp)
def define_bitcast(machine: Machine, op: vector.BitcastOp) -> Function:
    old, new = element_of(op.source.type), element_of(op.result.type)
    shape = shape_of(op.result.type)

    def bitcast(source: Array) -> Array:
        lanes = enumerate(source.ravel().tolist())
        bits = sum(old.to_bits(value) << (lane * old.width) for lane, value in lanes)
        starts = range(0, source.size * old.width, new.width)
        values = [new.from_bits(new.unsigned(bits >> start)) for start in starts]
        return np.array(values, new.dtype).reshape(shape)

    return bitcast


@function(extended.VScaleOp)
def define_vscale(machine: Machine, op: Operation) -> Function:
    """A scalable vector has the length that its type states."""
    return lambda: 1


@action(extended.ToElementsOp)
def define_to_elements(machine: Machine, op: extended.ToElementsOp) -> Action:
    return lambda env: env[id(op.source)].ravel().tolist()


@function(extended.TransposeOp)
def define_transpose(machine: Machine, op: extended.TransposeOp) -> Unary:
    order = op.permutation.get_values()
    return lambda source: source.transpose(order).copy()


@function(extended.ExtractStridedSliceOp)
def define_extract_slice(machine: Machine, op: extended.ExtractStridedSliceOp) -> Unary:
    pairs = zip(op.corner(), shape_of(op.result.type), strict=True)
    box = [slice(start, start + size) for start, size in pairs]
    return lambda source: source[(*box, ...)].copy()


@function(extended.InsertStridedSliceOp)
def define_insert_slice(machine: Machine, op: extended.InsertStridedSliceOp) -> Binary:
    box = [slice(positions.start, positions.stop) for positions in op.box()]

    def insert(source: Array, dest: Array) -> Array:
        result = dest.copy()
        result[(*box, ...)] = source
        return result

    return insert


@function(extended.InterleaveOp)
def define_interleave(machine: Machine, op: extended.InterleaveOp) -> Binary:
    shape = shape_of(op.result.type)
    return lambda lhs, rhs: np.stack([lhs, rhs], axis=-1).reshape(shape)


@action(extended.DeinterleaveOp)
def define_deinterleave(machine: Machine, op: extended.DeinterleaveOp) -> Action:
    return lambda env: [env[id(op.source)][..., first::2].copy() for first in (0, 1)]


@action(extended.MaskOp)
def define_mask(machine: Machine, op: extended.MaskOp) -> Action:
    """The op in it applies the mask."""

    def run(env: Env) -> Values:
        results = machine.run_region(op.body, (), env)
        if op.masked is None and op.passthru is not None:
            return [np.where(env[id(op.mask)], results[0], env[id(op.passthru)])]
        return results

    return run
