"""The tensor dialect. Moving an element that has no value is fine; computing with it is not."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.ir import Attribute, Operation

from pcf_xdsl.interpreter.access import checked_size, unwritten
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, Unsupported, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor, Window
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Values,
    action,
    function,
    kept_dimensions,
    reader,
    shape_of,
    shape_reader,
    slice_reader,
)
from pcf_xdsl.interpreter.workers import Env
from pcf_xdsl.support.mixed import merge_mixed

_NAME = "a tensor"


def check_shape(shape: Sequence[int], type: Attribute) -> None:
    """A value of this shape is about to be given that type."""
    if isinstance(type, ShapedType):
        wanted = type.get_shape()
        pairs = zip(wanted, shape, strict=False)
        if len(wanted) != len(shape) or any(w not in (DYNAMIC_INDEX, size) for w, size in pairs):
            raise Fault(f"gives the type {type} to a value of shape {shape_text(shape)}")


def insertion(op: Any) -> Callable[[Env], tuple[Window, Tensor]]:
    """Where an op like `tensor.insert_slice` puts its source, and that source."""
    source, dest, slice = id(op.source), id(op.dest), slice_reader(op)
    kept = kept_dimensions(op.static_sizes, op.source.type)

    def change(env: Env) -> tuple[Window, Tensor]:
        window = Window(0, env[dest].shape).slice(*slice(env), _NAME).keep(kept)
        if (shape := env[source].shape) != window.shape:
            sizes = f"{shape_text(shape)} elements into {shape_text(window.shape)}"
            raise Fault(f"is out of bounds: it inserts {sizes}", OutOfBounds)
        return window, env[source]

    return change


def _empty(type: Attribute, shape: Sequence[int]) -> Tensor:
    checked_size(shape)
    return Tensor(np.zeros(shape, element_of(type).dtype), np.zeros(shape, bool))


@action(tensor.EmptyOp)
def define_empty(machine: Machine, op: tensor.EmptyOp) -> Action:
    shape = shape_reader(op.tensor.type, op.dynamic_sizes)
    return lambda env: [_empty(op.tensor.type, shape(env))]


@action(tensor.SplatOp)
def define_splat(machine: Machine, op: tensor.SplatOp) -> Action:
    shape, dtype = shape_reader(op.result.type, op.dynamicSizes), element_of(op.result.type).dtype

    def splat(env: Env) -> Values:
        checked_size(shape(env))
        return [Tensor(np.full(shape(env), env[id(op.input)], dtype))]

    return splat


@function(tensor.FromElementsOp)
def define_from_elements(machine: Machine, op: tensor.FromElementsOp) -> Function:
    shape, dtype = shape_of(op.result.type), element_of(op.result.type).dtype
    if len(op.operands) != prod(shape):
        raise Unsupported(f"it has {len(op.operands)} elements, and needs {prod(shape)}")

    def from_elements(*elements: Any) -> Tensor:
        return Tensor(np.array(elements, dtype).reshape(shape))

    return from_elements


@function(tensor.DimOp, "memref.dim")
def define_dim(machine: Machine, op: Operation) -> Function:
    def dim(shaped: Tensor, index: int) -> int:
        if not 0 <= index < len(shaped.shape):
            problem = f"is out of bounds: a rank of {len(shaped.shape)} has no dimension {index}"
            raise Fault(problem, OutOfBounds)
        return shaped.shape[index]

    return dim


@function(tensor.CastOp, "memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def define_cast(machine: Machine, op: Operation) -> Function:
    def cast(shaped: Tensor) -> Tensor:
        check_shape(shaped.shape, op.result_types[0])
        return shaped

    return cast


@function(tensor.ExtractOp)
def define_extract(machine: Machine, op: tensor.ExtractOp) -> Function:
    def extract(source: Tensor, *indices: int) -> Any:
        position = Window(0, source.shape).position(indices, _NAME)
        if source.defined is not None and not source.defined.item(position):
            machine.memory.note_unwritten(op, unwritten(indices, _NAME))
        return source.data.item(position)

    return extract


@function(tensor.InsertOp)
def define_insert(machine: Machine, op: tensor.InsertOp) -> Function:
    def insert(value: Any, dest: Tensor, *indices: int) -> Tensor:
        machine.charge()
        window = Window(Window(0, dest.shape).position(indices, _NAME), ())
        return dest.updated((window, Tensor(np.array(value, dest.data.dtype))))

    return insert


@action(tensor.ExtractSliceOp)
def define_extract_slice(machine: Machine, op: tensor.ExtractSliceOp) -> Action:
    slice, kept = slice_reader(op), kept_dimensions(op.static_sizes, op.result.type)

    def extract(env: Env) -> Values:
        machine.charge()
        source: Tensor = env[id(op.source)]
        return [source.get(Window(0, source.shape).slice(*slice(env), _NAME).keep(kept))]

    return extract


@action(tensor.InsertSliceOp)
def define_insert_slice(machine: Machine, op: tensor.InsertSliceOp) -> Action:
    change = insertion(op)

    def insert(env: Env) -> Values:
        machine.charge()
        return [env[id(op.dest)].updated(change(env))]

    return insert


def groups_of(op: Any) -> list[list[int]]:
    """The reassociation of an op that collapses or expands a shape."""
    return [[dimension.value.data for dimension in group] for group in op.reassociation]


def _reshaped(source: Tensor, shape: Sequence[int]) -> Tensor:
    if checked_size(shape) != source.data.size:
        raise Fault(f"cannot make {shape_text(shape)} elements of {shape_text(source.shape)}")
    return source.reshaped(shape)


@function(tensor.CollapseShapeOp)
def define_collapse_shape(machine: Machine, op: tensor.CollapseShapeOp) -> Function:
    groups = groups_of(op)

    def collapse(source: Tensor) -> Tensor:
        return _reshaped(source, [prod(source.shape[d] for d in group) for group in groups])

    return collapse


@action(tensor.ExpandShapeOp)
def define_expand_shape(machine: Machine, op: tensor.ExpandShapeOp) -> Action:
    shape = reader(merge_mixed(op.static_output_shape, op.dynamic_output_shape))
    return lambda env: [_reshaped(env[id(op.src)], shape(env))]


@function(tensor.ReshapeOp)
def define_reshape(machine: Machine, op: tensor.ReshapeOp) -> Binary:
    return lambda source, shape: _reshaped(source, machine.memory.values_of(op, shape).tolist())


@function(tensor.ConcatOp)
def define_concat(machine: Machine, op: tensor.ConcatOp) -> Function:
    axis = op.dim.value.data

    def concat(*parts: Tensor) -> Tensor:
        defined = [np.ones(p.shape, bool) if p.defined is None else p.defined for p in parts]
        return Tensor(np.concatenate([p.data for p in parts], axis), np.concatenate(defined, axis))

    return concat


@action(tensor.PadOp)
def define_pad(machine: Machine, op: tensor.PadOp) -> Action:
    lows = reader(merge_mixed(op.static_low, op.low))
    highs = reader(merge_mixed(op.static_high, op.high))

    def pad(env: Env) -> Values:
        source: Tensor = env[id(op.source)]
        shape = [sum(sizes) for sizes in zip(lows(env), source.shape, highs(env), strict=True)]
        inside = Window(0, shape).slice(lows(env), source.shape, [1] * len(shape), _NAME)
        padding = np.ones(checked_size(shape), bool)
        inside.put(padding, False)
        data = np.zeros(shape, source.data.dtype)
        for index in np.argwhere(padding.reshape(shape)).tolist():
            (data[tuple(index)],) = machine.run_region(op.region, index, env)
        return [Tensor(data).updated((inside, source))]

    return pad
