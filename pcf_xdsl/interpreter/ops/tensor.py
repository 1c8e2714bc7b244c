"""The tensor dialect. Moving an element that has no value is fine; computing with it is not."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.ir import Attribute, Operation, Region
from xdsl.traits import is_side_effect_free

from pcf_xdsl.dialects.extensions.tensor import BitcastOp, GatherOp, GenerateOp, RankOp, ScatterOp
from pcf_xdsl.interpreter import arrays
from pcf_xdsl.interpreter.access import checked_size, unwritten
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, Unsupported, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Scattered, Tensor, Window, out_of_bounds
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Unary,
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


def empty(type: Attribute, shape: Sequence[int]) -> Tensor:
    checked_size(shape)
    return Tensor(np.zeros(shape, element_of(type).dtype), np.zeros(shape, bool))


@action(tensor.EmptyOp)
def define_empty(machine: Machine, op: tensor.EmptyOp) -> Action:
    shape = shape_reader(op.tensor.type, op.dynamic_sizes)
    return lambda env: [empty(op.tensor.type, shape(env))]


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


@function(RankOp, "memref.rank")
def define_rank(machine: Machine, op: Operation) -> Unary:
    return lambda shaped: len(shaped.shape)


@function(BitcastOp)
def define_bitcast(machine: Machine, op: BitcastOp) -> Unary:
    old, new = element_of(op.source.type), element_of(op.dest.type)

    def bitcast(source: Tensor) -> Tensor:
        check_shape(source.shape, op.dest.type)
        return Tensor(arrays.from_bits(new, arrays.to_bits(old, source.data)), source.defined)

    return bitcast


@function(tensor.CastOp, "memref.cast", "memref.memory_space_cast")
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
    def reshape(source: Tensor, sizes: Tensor) -> Tensor:
        shape = machine.memory.values_of(op, sizes).tolist()
        check_shape(shape, op.result.type)
        return _reshaped(source, shape)

    return reshape


@function(tensor.ConcatOp)
def define_concat(machine: Machine, op: tensor.ConcatOp) -> Function:
    axis = op.dim.value.data

    def concat(*parts: Tensor) -> Tensor:
        if len({(p.shape[:axis], p.shape[axis + 1 :]) for p in parts}) > 1:
            raise Fault(f"cannot join {' and '.join(shape_text(p.shape) for p in parts)} elements")
        data = np.concatenate([p.data for p in parts], axis)
        check_shape(data.shape, op.result.type)
        machine.charge(data.size)
        if all(p.defined is None for p in parts):
            return Tensor(data)
        defined = [np.ones(p.shape, bool) if p.defined is None else p.defined for p in parts]
        return Tensor(data, np.concatenate(defined, axis))

    return concat


def _generator(machine: Machine, body: Region) -> Callable[[Env, Array], Array]:
    """Makes the array whose elements `body` yields, where a mask of that shape is set."""
    *ops, last = body.block.ops
    element = element_of(last.operand_types[0])
    is_uniform = not any(i.uses for i in body.block.args) and all(map(is_side_effect_free, ops))

    def generate(env: Env, wanted: Array) -> Array:
        data = np.zeros(wanted.shape, element.dtype)
        machine.charge(data.size)
        if not is_uniform:
            for index in np.argwhere(wanted).tolist():
                (data[tuple(index)],) = machine.run_region(body, index, env)
        elif wanted.any():
            (data[...],) = machine.run_region(body, [0] * data.ndim, env)
        return data

    return generate


@action(GenerateOp)
def define_generate(machine: Machine, op: GenerateOp) -> Action:
    shape, elements = shape_reader(op.result.type, op.dynamic_extents), _generator(machine, op.body)

    def generate(env: Env) -> Values:
        checked_size(shape(env))
        return [Tensor(elements(env, np.ones(shape(env), bool)))]

    return generate


@action(tensor.PadOp)
def define_pad(machine: Machine, op: tensor.PadOp) -> Action:
    lows = reader(merge_mixed(op.static_low, op.low))
    highs = reader(merge_mixed(op.static_high, op.high))
    elements = _generator(machine, op.region)

    def pad(env: Env) -> Values:
        source: Tensor = env[id(op.source)]
        if (least := min([*lows(env), *highs(env)], default=0)) < 0:
            raise Fault(f"pads by {least}; to crop, pad by 0 and use tensor.extract_slice")
        shape = [sum(sizes) for sizes in zip(lows(env), source.shape, highs(env), strict=True)]
        check_shape(shape, op.result.type)
        inside = Window(0, shape).slice(lows(env), source.shape, [1] * len(shape), _NAME)
        padding = np.ones(checked_size(shape), bool)
        inside.put(padding, False)
        return [Tensor(elements(env, padding.reshape(shape))).updated((inside, source))]

    return pad


def _slices(whole: Tensor, coordinates: Array, dims: Sequence[int], rank: int) -> Scattered:
    """The elements that a gather or scatter moves, as a tensor of `rank` dimensions."""
    starts = np.zeros((*coordinates.shape[:-1], len(whole.shape)), np.int64)
    starts[..., dims] = coordinates
    if (outside := ((starts < 0) | (starts >= whole.shape))[..., dims].any(axis=-1)).any():
        raise out_of_bounds(starts[outside][0], whole.shape, _NAME)
    window = Window(0, whole.shape)
    sizes = [1 if d in dims else size for d, size in enumerate(whole.shape)]
    first = Window(0, sizes, window.strides)
    if rank < starts.ndim - 1 + len(sizes):
        first = first.keep([d for d in range(len(sizes)) if d not in dims])
    return Scattered(np.asarray(np.add.outer(starts @ window.strides, first.positions())))


@function(GatherOp)
def define_gather(machine: Machine, op: GatherOp) -> Binary:
    dims, rank = op.gather_dims.get_values(), op.result.type.get_num_dims()

    def gather(source: Tensor, indices: Tensor) -> Tensor:
        slices = _slices(source, machine.memory.values_of(op, indices), dims, rank)
        machine.charge(prod(slices.shape))
        # NumPy makes a scalar of an element that is taken by a 0-d index.
        return source.get(Scattered(slices.positions().ravel())).reshaped(slices.shape)

    return gather


@function(ScatterOp)
def define_scatter(machine: Machine, op: ScatterOp) -> Function:
    dims = op.scatter_dims.get_values()

    def scatter(source: Tensor, dest: Tensor, indices: Tensor) -> Tensor:
        slices = _slices(dest, machine.memory.values_of(op, indices), dims, len(source.shape))
        if source.shape != slices.shape:
            sizes = f"{shape_text(source.shape)} elements into {shape_text(slices.shape)}"
            raise Fault(f"is out of bounds: it scatters {sizes}", OutOfBounds)
        if np.unique(slices.positions()).size < source.data.size:
            raise Fault("has a coordinate twice, although it says `unique`")
        machine.charge(dest.data.size)
        return dest.updated((slices, source))

    return scatter
