"""The vector dialect. A lane that is masked, or past the end in a transfer, is not an access."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr

from pcf_xdsl.dialects.extensions.vector import PunctuationAttr
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Elements, Scattered, Tensor, Window, out_of_bounds
from pcf_xdsl.interpreter.ops.arith import BINARY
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

_NAME = "a vector"
_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


class Lanes:
    """Which lanes of a vector touch which elements of a memref or tensor.

    `dimensions` has, for each dimension of the vector, the one of `base` that it runs along, or
    None if it is a broadcast. A dimension that is `clipped` may run past the end.
    """

    def __init__(
        self,
        base: MemRef | Tensor,
        indices: Sequence[int],
        shape: Sequence[int],
        dimensions: Sequence[int | None],
        clipped: Sequence[bool],
        mask: Array | None,
    ) -> None:
        whole = base.window if isinstance(base, MemRef) else Window(0, base.shape)
        name = base.name if isinstance(base, MemRef) else "a tensor"
        # The box of lanes that lie inside the clipped dimensions.
        box = [
            slice(min(max(-indices[d], 0), size), max(min(whole.shape[d] - indices[d], size), 0))
            if clips and d is not None
            else slice(0, size)
            for size, d, clips in zip(shape, dimensions, clipped, strict=True)
        ]
        sizes = [max(part.stop - part.start, 0) for part in box]
        first = list(indices)
        for d, part in zip(dimensions, box, strict=True):
            if d is not None:
                first[d] += part.start
        self.elements: Elements
        self.lanes: Any
        if mask is None:
            self.lanes, self.elements = (*box, ...), _box(whole, first, sizes, dimensions, name)
        else:
            self.lanes = np.zeros(shape, bool)
            self.lanes[(*box, ...)] = mask[(*box, ...)]
            self.elements = _scattered(whole, indices, self.lanes, dimensions, name)
        self._base = base

    def read(self, machine: Machine, op: Operation, others: Array) -> Array:
        """`others`, a new array, with the lanes that are read filled in."""
        base = self._base
        if isinstance(base, MemRef):
            others[self.lanes] = base.gather(op, self.elements)
        else:
            others[self.lanes] = machine.memory.values_of(op, base.get(self.elements))
        return others

    def write(self, op: Operation, value: Array) -> Values:
        """The results of the op: a new tensor, or none."""
        base, piece = self._base, Tensor(value[self.lanes])
        if isinstance(base, Tensor):
            return [base.updated((self.elements, piece))]
        base.scatter(op, self.elements, piece)
        return ()


def _box(
    whole: Window,
    first: Sequence[int],
    sizes: Sequence[int],
    dimensions: Sequence[int | None],
    name: str,
) -> Window:
    if 0 in sizes:
        return Window(0, sizes)
    extents = dict(zip(dimensions, sizes, strict=True))
    rank = len(whole.shape)
    box = whole.slice(first, [extents.get(d, 1) for d in range(rank)], [1] * rank, name)
    return Window(box.offset, sizes, [0 if d is None else box.strides[d] for d in dimensions])


def _scattered(
    whole: Window, first: Sequence[int], lanes: Array, dimensions: Sequence[int | None], name: str
) -> Scattered:
    active = np.argwhere(lanes)
    points = np.tile(np.array(first, np.int64), (len(active), 1))
    for lane, d in enumerate(dimensions):
        if d is not None:
            points[:, d] += active[:, lane]
    outside = ((points < 0) | (points >= np.array(whole.shape, np.int64))).any(axis=1)
    if outside.any():
        raise out_of_bounds(points[outside][0].tolist(), whole.shape, name)
    return Scattered(whole.offset + points @ np.array(whole.strides, np.int64))


def plain_lanes(base: MemRef, indices: Values, shape: Sequence[int], mask: Array | None) -> Lanes:
    rank = len(base.shape)
    dimensions = [d if d >= 0 else None for d in range(rank - len(shape), rank)]
    return Lanes(base, indices, shape, dimensions, [False] * len(shape), mask)


@action(vector.LoadOp, vector.MaskedLoadOp)
def define_load(machine: Machine, op: vector.LoadOp | vector.MaskedLoadOp) -> Action:
    shape, dtype = shape_of(op.result.type), element_of(op.result.type).dtype
    base, indices = id(op.base), reader(op.indices)
    masking = reader([op.mask, op.pass_thru]) if isinstance(op, vector.MaskedLoadOp) else None

    def load(env: Env) -> Values:
        mask, others = masking(env) if masking else (None, np.zeros(shape, dtype))
        return [plain_lanes(env[base], indices(env), shape, mask).read(machine, op, others.copy())]

    return load


@action(vector.StoreOp, vector.MaskedStoreOp)
def define_store(machine: Machine, op: vector.StoreOp | vector.MaskedStoreOp) -> Action:
    base, indices = id(op.base), reader(op.indices)
    mask = id(op.mask) if isinstance(op, vector.MaskedStoreOp) else None
    value = id(op.value_to_store if isinstance(op, vector.MaskedStoreOp) else op.vector)

    def store(env: Env) -> Values:
        lanes = plain_lanes(env[base], indices(env), env[value].shape, env[mask] if mask else None)
        return lanes.write(op, env[value])

    return store


@action(vector.TransferReadOp, vector.TransferWriteOp)
def define_transfer(machine: Machine, op: vector.TransferReadOp | vector.TransferWriteOp) -> Action:
    type = op.result.type if isinstance(op, vector.TransferReadOp) else op.vector.type
    shape, dtype = shape_of(type), element_of(type).dtype
    results = op.permutation_map.data.results
    dimensions = [e.position if isinstance(e, AffineDimExpr) else None for e in results]
    clipped = [not flag.value.data for flag in op.in_bounds]
    source, indices, mask = id(op.source), reader(op.indices), op.mask
    # A mask has the source's order of dimensions, and none for a broadcast.
    used = [d for d in dimensions if d is not None]
    mask_axes = [sorted(used).index(d) for d in used]
    mask_shape = [1 if d is None else size for d, size in zip(dimensions, shape, strict=True)]

    def transfer(env: Env) -> Values:
        active = None
        if mask is not None:
            ordered = env[id(mask)].transpose(mask_axes) if used else env[id(mask)]
            active = np.broadcast_to(ordered.reshape(mask_shape), shape)
        lanes = Lanes(env[source], indices(env), shape, dimensions, clipped, active)
        if isinstance(op, vector.TransferWriteOp):
            return lanes.write(op, env[id(op.vector)])
        return [lanes.read(machine, op, np.full(shape, env[id(op.padding)], dtype))]

    return transfer


@function(vector.BroadcastOp)
def define_broadcast(machine: Machine, op: vector.BroadcastOp) -> Unary:
    shape, dtype = shape_of(op.vector.type), element_of(op.vector.type).dtype
    return lambda source: np.full(shape, source, dtype)


@function("vector.shape_cast")
def define_shape_cast(machine: Machine, op: Operation) -> Unary:
    shape = shape_of(op.result_types[0])
    return lambda source: source.reshape(shape)


@function("vector.step")
def define_step(machine: Machine, op: Operation) -> Function:
    (size,) = shape_of(op.result_types[0])
    return lambda: np.arange(size, dtype=np.int64)


@action("vector.from_elements")
def define_from_elements(machine: Machine, op: Operation) -> Action:
    (type,), elements = op.result_types, reader(op.operands)
    shape, dtype = shape_of(type), element_of(type).dtype
    return lambda env: [np.array(elements(env), dtype).reshape(shape)]


@function(vector.CreateMaskOp)
def define_create_mask(machine: Machine, op: Operation) -> Function:
    shape = shape_of(op.result_types[0])

    def create_mask(*sizes: int) -> Array:
        mask = np.zeros(shape or (1,), bool)
        mask[tuple(slice(max(size, 0)) for size in sizes)] = True
        return mask.reshape(shape)

    return create_mask


def _checked(position: Sequence[int], source: Array) -> tuple[int, ...]:
    Window(0, source.shape[: len(position)]).position(position, _NAME)
    return tuple(position)


@action(vector.ExtractOp)
def define_extract(machine: Machine, op: vector.ExtractOp) -> Action:
    source, position = id(op.vector), reader(op.get_mixed_position())

    def extract(env: Env) -> Values:
        part = env[source][(*_checked(position(env), env[source]), ...)]
        return [part if part.ndim else part.item()]

    return extract


@action(vector.InsertOp)
def define_insert(machine: Machine, op: vector.InsertOp) -> Action:
    source, dest, position = id(op.source), id(op.dest), reader(op.get_mixed_position())

    def insert(env: Env) -> Values:
        result = env[dest].copy()
        result[_checked(position(env), result)] = env[source]
        return [result]

    return insert


@function(vector.ReductionOp)
def define_reduction(machine: Machine, op: vector.ReductionOp) -> Function:
    element, kind = element_of(op.result_types[0]), str(op.kind.data)
    name = kind if kind in BINARY else kind + ("f" if element.is_float else "i")
    combine = BINARY[name](element)

    def reduction(source: Array, *accumulator: Any) -> Any:
        machine.charge()
        return reduce(combine, [*accumulator, *source.ravel().tolist()])

    return reduction


@function(vector.ShuffleOp)
def define_shuffle(machine: Machine, op: vector.ShuffleOp) -> Binary:
    order = list(op.mask.get_values())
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


def _printed(value: Any) -> str:
    """As MLIR's runtime prints it."""
    if isinstance(value, float | int):
        return f"{value:g}" if isinstance(value, float) else f"{value:d}"
    return f"( {', '.join(map(_printed, value))} )"


@action(vector.PrintOp)
def define_print(machine: Machine, op: vector.PrintOp) -> Action:
    if any(isinstance(type, MemRefType | TensorType) for type in op.operand_types):
        raise Unsupported("it prints only scalars and vectors")
    stated = op.properties.get("punctuation")
    end = _PUNCTUATION[stated.data if isinstance(stated, PunctuationAttr) else "newline"]

    def show(env: Env) -> Values:
        print(_printed(np.asarray(env[id(op.source)]).tolist()), end=end)
        return ()

    return show
