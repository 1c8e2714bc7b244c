"""Moving vectors to and from buffers, a row at a time.

A row is one load or store if its elements are adjacent, and a masked one if some may be left
out. Other rows go element by element. Where it is only known at run time that a whole transfer
is adjacent and in bounds, it tests for that once, since masked accesses are slow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import IntegerAttr, MemRefType, VectorType, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.builders.code import Condition, Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import is_vector, packed_bytes, row_of, row_width, shape_of
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.access import load_element, store_element
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref, llvm_type, row_count, row_type
from pcf_xdsl.transforms.lower_to_llvm.values import (
    Buffer,
    Rows,
    contiguous,
    row_major,
    row_positions,
)
from pcf_xdsl.transforms.lower_to_llvm.vectors import (
    blend,
    lanes_below,
    masking,
    rearrange,
    result_type,
    transposed,
)

if TYPE_CHECKING:
    from xdsl.dialects import vector

RULES = Rules()

_UNROLLED_LANES = 16


@dataclass(frozen=True)
class _Transfer:
    """Where each element of a vector is in memory, and whether it is accessed."""

    b: Builder
    buffer: Buffer
    start: Index
    shape: Sequence[int]
    strides: Sequence[Index]
    limits: Sequence[Index | None]
    """How many positions along each dimension are in bounds; None if all are."""
    mask: Rows | None
    is_read: bool

    def run(self, rows: Sequence[SSAValue | None]) -> Values:
        """Write `rows`; or read the vector, with `rows` for the lanes that are left out."""
        b, width, stride = self.b, self.shape[-1], self.strides[-1]
        hopes = [
            b.at_least(limit, size)
            for limit, size in zip(self.limits, self.shape, strict=True)
            if limit is not None
        ]
        if width > 1 and not isinstance(stride, int):
            hopes.append(b.equal(stride, 1))
            stride = 1
        if not hopes or self.mask is not None or prod(self.shape) == 1:
            return self._each_row(rows)
        whole = replace(self, strides=[*self.strides[:-1], stride], limits=[None] * len(self.shape))
        return b.if_else(b.all(hopes), lambda: whole._each_row(rows), lambda: self._each_row(rows))

    def _each_row(self, rows: Sequence[SSAValue | None]) -> Values:
        b, results = self.b, list[SSAValue]()
        width, limit = self.shape[-1], self.limits[-1]
        in_bounds = None if limit is None else lanes_below(b, limit, width)
        for number, position in enumerate(row_positions(self.shape)):
            inside = b.all(
                b.at_least(bound, index + 1)
                for bound, index in zip(self.limits, position, strict=False)
                if bound is not None
            )
            mask = in_bounds if self.mask is None else self.mask[number]
            if self.mask is not None and in_bounds is not None:
                mask = b.apply("and", self.mask[number], in_bounds)
            if inside is not True:
                type = row_of(i1, width)
                mask = b.select(inside, mask or b.constant(1, type), b.constant(0, type))
            results += self._row(b.dot(self.start, position, self.strides[:-1]), mask, rows[number])
        return results

    def _row(self, start: Index, mask: SSAValue | None, row: SSAValue | None) -> Values:
        b, element, width, stride = self.b, self.buffer.element, self.shape[-1], self.strides[-1]
        type, size = row_of(element, width), packed_bytes(element)
        if width > 1 and stride == 1 and size is not None:
            pointer = b.advance(self.buffer.aligned, start, element, in_bounds=mask is None)
            if mask is None:
                return self._access(pointer, row, type)
            alignment, row = IntegerAttr(size, i32), row or b.poison(type)
            if self.is_read:
                return [b.emit("intr.masked.load", (pointer, mask, row), type, alignment=alignment)]
            b.append(create("intr.masked.store", (row, pointer, mask), alignment=alignment))
            return []

        def lane(index: Index, *result: SSAValue) -> Values:
            def access() -> Values:
                position = b.add(start, b.mul(index, stride))
                value = None if self.is_read or row is None else b.lane(row, index)
                read = self._access(
                    b.advance(self.buffer.aligned, position, element), value, element
                )
                return [b.with_lane(result[0], index, value) for value in read]

            wanted: Condition = True if mask is None else b.lane(mask, index)
            return b.if_else(wanted, access, lambda: result)

        result: Values = [row or b.poison(type)] if self.is_read else []
        if width > (_UNROLLED_LANES if mask is None else 1):
            return b.loop(width, lane, result)
        for index in range(width):
            result = lane(index, *result)
        return result

    def _access(self, pointer: SSAValue, value: SSAValue | None, type: Attribute) -> Values:
        if self.is_read or value is None:
            return [self.b.load(pointer, type)]
        self.b.store(value, pointer)
        return []


def _locate(
    b: Builder,
    buffer: Buffer,
    indices: Sequence[Index],
    type: Attribute,
    dimensions: Sequence[int | None] | None = None,
    *,
    is_read: bool,
) -> _Transfer:
    """A transfer with nothing left out, whose dimensions run along those of the buffer."""
    shape, rank = shape_of(type), len(buffer.sizes)
    if element_type(row_type(type)) != buffer.element:
        raise Unsupported("needs a vector of the buffer's element type")
    if dimensions is None:
        if prod(shape[: max(len(shape) - rank, 0)]) != 1:
            raise Unsupported("has a vector of a higher rank than its buffer")
        dimensions = [d if d >= 0 else None for d in range(rank - len(shape), rank)]
    strides = [0 if d is None else buffer.strides[d] for d in dimensions] or [0]
    start, limits = buffer.position(b, indices), [None] * len(strides)
    return _Transfer(b, buffer, start, shape or (1,), strides, limits, None, is_read)


def read_whole(
    t: Translator, source: SSAValue, indices: Sequence[Index], type: Attribute
) -> Results:
    if llvm_type(type) == t.buffer(source).element:
        return load_element(t.b, t.buffer(source), indices, type)
    return [
        tuple(
            _locate(t.b, t.buffer(source), indices, type, is_read=True).run(
                [None] * row_count(type)
            )
        )
    ]


def write_whole(t: Translator, value: SSAValue, target: SSAValue, indices: Sequence[Index]) -> None:
    if llvm_type(value.type) == t.buffer(target).element:
        store_element(t, value, t.buffer(target), indices)
    else:
        _locate(t.b, t.buffer(target), indices, value.type, is_read=False).run(t.rows(value))


@RULES("vector.load")
def _load(t: Translator, op: vector.LoadOp) -> Results:
    return read_whole(t, op.base, t.indices(op.indices), op.result.type)


@RULES("vector.store")
def _store(t: Translator, op: vector.StoreOp) -> None:
    write_whole(t, op.vector, op.base, t.indices(op.indices))


@RULES("vector.maskedload", "vector.maskedstore")
def _masked(t: Translator, op: vector.MaskedLoadOp | vector.MaskedStoreOp) -> Results:
    value, is_read = op.operands[-1], bool(op.results)
    if shape_of(op.mask.type) != shape_of(value.type):
        raise Unsupported("needs a mask of the shape of its vector")
    transfer = _locate(t.b, t.buffer(op.base), t.indices(op.indices), value.type, is_read=is_read)
    rows = replace(transfer, mask=t.rows(op.mask)).run(t.rows(value))
    return [tuple(rows)] if is_read else []


def _scalars_of(b: Builder, buffer: Buffer, held: Attribute) -> Buffer:
    """A buffer of vectors of the type `held`, with their dimensions after its own."""
    element, (*outer, width) = element_type(row_type(held)), shape_of(held) or (1,)
    if packed_bytes(element) is None:
        raise Unsupported(f"needs the scalars of {held} to have 8, 16, 32 or 64 bits")
    # LLVM pads each row to a power of two.
    *strides, _ = row_major(b, [1, *outer, 1 << (width - 1).bit_length()])
    size, inner = strides[0], [*strides[1:], 1][: len(shape_of(held))]
    return replace(
        buffer,
        element=element,
        offset=b.mul(buffer.offset, size),
        sizes=[*buffer.sizes, *shape_of(held)],
        strides=[*(b.mul(stride, size) for stride in buffer.strides), *inner],
    )


@RULES("vector.type_cast")
def _type_cast(t: Translator, op: Operation) -> Results:
    (old, new), buffer = (*op.operand_types, *op.result_types), t.buffer(op.operands[0])
    assert is_memref(old) and is_memref(new)
    types = old.element_type, new.element_type
    if len({bool(shape_of(type)) for type in types}) > 1:
        row = row_type(max(types, key=shape_of))
        if packed_bytes(element_type(row)) is None or row_width(row).bit_count() != 1:
            raise Unsupported(
                f"views {row} as scalars, but it is packed or padded in memory; use "
                "vector.transfer_read and vector.transfer_write"
            )
    start = t.b.advance(buffer.aligned, buffer.offset, buffer.element)
    view = contiguous(t.b, llvm_type(new.element_type), start, new.get_shape())
    return [replace(view, allocated=buffer.allocated)]


def _in_memory_order(
    t: Translator, op: vector.TransferReadOp | vector.TransferWriteOp, type: Attribute
) -> tuple[_Transfer, list[int]]:
    """The transfer without its broadcasts and transposition, and the vector's dimensions in it.

    That is also the order of a mask's dimensions.
    """
    b, shape, indices, buffer = t.b, shape_of(type), t.indices(op.indices), t.buffer(op.source)
    is_read, results = op.name == "vector.transfer_read", op.permutation_map.data.results
    dimensions = {r.position: own for own, r in enumerate(results) if isinstance(r, AffineDimExpr)}
    clipped = {d for d, own in dimensions.items() if not op.in_bounds.data[own].value.data}
    held = get_element_type_or_self(op.source.type)
    if shape[len(results) :] != shape_of(held):
        raise Unsupported("needs a vector whose last dimensions are those of the buffer's elements")
    if is_vector(held):
        dimensions |= {len(indices) + d: len(results) + d for d in range(held.get_num_dims())}
        buffer, indices = _scalars_of(b, buffer, held), indices + [0] * held.get_num_dims()
    if not is_read and not isinstance(op.source.type, MemRefType):
        raise Unsupported("writes to a tensor; run pcf-bufferize first")
    along = sorted(dimensions)
    order = [dimensions[d] for d in along]
    moved = VectorType(element_type(type), [shape[own] for own in order])
    transfer = _locate(b, buffer, indices, moved, along, is_read=is_read)

    limits = list(transfer.limits)
    for at, d in enumerate(along):
        if d in clipped:
            limit = b.sub(buffer.sizes[d], indices[d])
            limits[at] = None if isinstance(limit, int) and limit >= transfer.shape[at] else limit
    masks = [t.rows(each.mask) for each in (op, masking(op)) if each and each.mask is not None]
    mask = tuple(b.fold("and", rows) for rows in zip(*masks, strict=True))
    return replace(transfer, limits=limits, mask=mask or None), order


@RULES("vector.transfer_read")
def _transfer_read(t: Translator, op: vector.TransferReadOp) -> Results:
    b, type = t.b, result_type(op)
    transfer, order = _in_memory_order(t, op, type)
    count = prod(transfer.shape[:-1])
    padding: Sequence[SSAValue | None] = [None] * count
    if transfer.mask is not None or any(limit is not None for limit in transfer.limits):
        padding = t.rows(op.padding)
        if not shape_of(op.padding.type):
            padding = [b.splat(t.scalar(op.padding), transfer.shape[-1])]
        padding = [*padding] * (count // len(padding))
    rows = tuple(transfer.run(padding))

    def spread(rows: Rows) -> Rows:
        shape = transfer.shape[: len(order)]
        return rearrange(b, rows, shape, shape_of(type), lambda at: [at[own] for own in order])

    if (around := masking(op)) and around.passthru is not None:
        return [blend(b, spread(t.rows(around.mask)), spread(rows), t.rows(around.passthru))]
    return [spread(rows)]


@RULES("vector.transfer_write")
def _transfer_write(t: Translator, op: vector.TransferWriteOp) -> None:
    transfer, order = _in_memory_order(t, op, op.vector.type)
    transfer.run(transposed(t.b, t.rows(op.vector), shape_of(op.vector.type), order))
