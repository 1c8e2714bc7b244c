"""Vectors to and from memory. A masked lane, or one past the end in a transfer, is no access."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.ir import Operation
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.dialects.extensions import vector as extended
from pcf_xdsl.dialects.extensions.vector.masks import mask_around
from pcf_xdsl.dialects.extensions.vector.transfers import Transfer, transfer_dimensions, transferred
from pcf_xdsl.interpreter.access import MemRef, vector_in
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import (
    Elements,
    Scattered,
    Tensor,
    Window,
    out_of_bounds,
    row_major,
)
from pcf_xdsl.interpreter.steps import Action, Unary, Values, action, function, reader, shape_of
from pcf_xdsl.interpreter.workers import Env


class Lanes:
    """Which lanes of a vector touch which elements of a memref or tensor.

    `dimensions` has, for each dimension of the vector, the one of `base` that it runs along, or
    None if it is a broadcast. A dimension that is `clipped` may run past the end, but
    not start before the beginning.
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
        whole, name = _whole(base)
        # The box of lanes that lie inside the clipped dimensions.
        sizes = [
            max(min(whole.shape[d] - indices[d], size), 0) if clips and d is not None else size
            for size, d, clips in zip(shape, dimensions, clipped, strict=True)
        ]
        box = [*map(slice, sizes)]
        self.elements: Elements
        self.lanes: Any
        if mask is None:
            self.lanes, self.elements = (*box, ...), _box(whole, indices, sizes, dimensions, name)
        else:
            self.lanes = np.zeros(shape, bool)
            self.lanes[(*box, ...)] = mask[(*box, ...)]
            self.elements = _scattered(whole, indices, self.lanes, dimensions, name)
        self._base = base

    def read(self, machine: Machine, op: Operation, others: Array) -> Array:
        """`others`, a new array, with the lanes that are read filled in."""
        others[self.lanes] = _read(machine, op, self._base, self.elements)
        return others

    def write(self, op: Operation, value: Array) -> Values:
        return _write(op, self._base, self.elements, value[self.lanes])


def _whole(base: MemRef | Tensor) -> tuple[Window, str]:
    return (
        (base.window, base.name)
        if isinstance(base, MemRef)
        else (Window(0, base.shape), "a tensor")
    )


def _read(machine: Machine, op: Operation, base: MemRef | Tensor, elements: Elements) -> Array:
    if isinstance(base, MemRef):
        return base.gather(op, elements)
    return machine.memory.values_of(op, base.get(elements))


def _write(op: Operation, base: MemRef | Tensor, elements: Elements, values: Array) -> Values:
    """The results of the op: a new tensor, or none."""
    if isinstance(base, Tensor):
        return [base.updated((elements, Tensor(values)))]
    base.scatter(op, elements, Tensor(values))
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
    return _at(whole, points, name)


def _at(whole: Window, points: Array, name: str) -> Scattered:
    outside = ((points < 0) | (points >= np.array(whole.shape, np.int64))).any(axis=1)
    if outside.any():
        raise out_of_bounds(points[outside][0].tolist(), whole.shape, name)
    return Scattered(whole.offset + points @ np.array(whole.strides, np.int64))


def plain_lanes(base: MemRef, indices: Values, shape: Sequence[int], mask: Array | None) -> Lanes:
    base = base.of_scalars()
    rank = len(base.shape)
    dimensions = [d if d >= 0 else None for d in range(rank - len(shape), rank)]
    if any(size > 1 for size in shape[: max(len(shape) - rank, 0)]):
        raise Unsupported("its vector has a higher rank than its memref")
    first = [*indices, *[0] * (rank - len(indices))]
    return Lanes(base, first, shape, dimensions, [False] * len(shape), mask)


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


def _transfer_mask(op: Transfer, outer: bool) -> Callable[[Env], Array | None]:
    """Reads the op's own mask or the one around it, with the shape of the vector."""
    around, dimensions = mask_around(op), transfer_dimensions(op)
    mask, shape = (around and around.mask) if outer else op.mask, shape_of(transferred(op).type)
    if mask is None:
        return lambda env: None
    used = [d for d in dimensions if d is not None]
    axes = [sorted(used).index(d) for d in used] or None
    spread = [1 if d is None else size for d, size in zip(dimensions, shape, strict=False)]
    spread += [1] * (len(shape) - len(spread))
    return lambda env: np.broadcast_to(env[id(mask)].transpose(axes).reshape(spread), shape)


@action(vector.TransferReadOp, vector.TransferWriteOp)
def define_transfer(machine: Machine, op: Transfer) -> Action:
    type, held = transferred(op).type, vector_in(op.source.type)
    shape, dtype, inner = shape_of(type), element_of(type).dtype, shape_of(held) if held else ()
    dimensions = transfer_dimensions(op)
    scalar = get_element_type_or_self(held or op.source.type)
    if scalar != element_of(type).type or shape[len(dimensions) :] != inner:
        raise Unsupported("its vector is not made of the elements of its source")
    dimensions += range(len(op.indices), len(op.indices) + len(inner))
    clipped = [not flag.value.data for flag in op.in_bounds] + [False] * len(inner)
    source, indices = id(op.source), reader([*op.indices, *[0] * len(inner)])
    own_mask, outer_mask = _transfer_mask(op, False), _transfer_mask(op, True)
    passthru = around.passthru if (around := mask_around(op)) else None

    def transfer(env: Env) -> Values:
        own, outer = own_mask(env), outer_mask(env)
        active = outer if own is None else own if outer is None else own & outer
        base = env[source].of_scalars() if held else env[source]
        lanes = Lanes(base, indices(env), shape, dimensions, clipped, active)
        if isinstance(op, vector.TransferWriteOp):
            return lanes.write(op, env[id(op.vector)])
        value = lanes.read(machine, op, np.full(shape, env[id(op.padding)], dtype))
        return [
            value
            if passthru is None or outer is None
            else np.where(outer, value, env[id(passthru)])
        ]

    return transfer


def _past(base: MemRef | Tensor, indices: Values, offsets: Array) -> Scattered:
    """The elements that lie `offsets` past an index, in row-major order."""
    whole, name = _whole(base)
    if not whole.shape:
        whole, indices = Window(whole.offset, [1]), [0]
    points = np.tile(np.array(indices, np.int64), (len(offsets), 1))
    points[:, -1] += offsets.astype(np.int64)
    for d in range(len(whole.shape) - 1, 0, -1):
        carry, points[:, d] = np.divmod(points[:, d], whole.shape[d] or 1)
        points[:, d - 1] += carry
    return _at(whole, points, name)


@action(extended.GatherOp, extended.ExpandLoadOp)
def define_gather(machine: Machine, op: extended.GatherOp | extended.ExpandLoadOp) -> Action:
    elements, around = _selection(op), mask_around(op)

    def gather(env: Env) -> Values:
        mask, selected = elements(env)
        value = env[id(op.pass_thru)].copy()
        value[mask] = _read(machine, op, env[id(op.base)], selected)
        if around and around.passthru:
            return [np.where(env[id(around.mask)], value, env[id(around.passthru)])]
        return [value]

    return gather


@action(extended.ScatterOp, extended.CompressStoreOp)
def define_scatter(machine: Machine, op: extended.ScatterOp | extended.CompressStoreOp) -> Action:
    elements = _selection(op)

    def scatter(env: Env) -> Values:
        mask, selected = elements(env)
        return _write(op, env[id(op.base)], selected, env[id(op.value_to_store)][mask])

    return scatter


def _selection(
    op: extended.GatherOp | extended.ScatterOp | extended.ExpandLoadOp | extended.CompressStoreOp,
) -> Callable[[Env], tuple[Array, Scattered]]:
    """Reads which lanes take part, and their elements."""
    indices, around = reader(op.indices), mask_around(op)
    offsets = op.offsets if isinstance(op, extended.GatherOp | extended.ScatterOp) else None
    if offsets is None and len(shape_of(op.mask.type)) != 1:
        raise Unsupported("it needs a vector of one dimension")

    def select(env: Env) -> tuple[Array, Scattered]:
        mask = env[id(op.mask)] & env[id(around.mask)] if around else env[id(op.mask)]
        steps: Array = np.arange(int(mask.sum())) if offsets is None else env[id(offsets)][mask]
        return mask, _past(env[id(op.base)], indices(env), steps)

    return select


@function(extended.TypeCastOp)
def define_type_cast(machine: Machine, op: extended.TypeCastOp) -> Unary:
    held = vector_in(op.result.type)

    def type_cast(source: MemRef) -> MemRef:
        plain = source.of_scalars()
        steps = zip(plain.shape, plain.window.strides, row_major(plain.shape), strict=True)
        if any(size > 1 and stride != wanted * plain.unit for size, stride, wanted in steps):
            raise Unsupported(f"{plain.name} is not contiguous, as its type says; pass a copy")
        return plain.of_vectors(shape_of(held)) if held else plain

    return type_cast
