"""Moving each lane of a vector to or from a place of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, MemRefType, NoneAttr, VectorType, i32
from xdsl.ir import SSAValue

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import packed_bytes, row_width, shape_of
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer
from pcf_xdsl.transforms.lower_to_llvm.vectors import blend, masking

if TYPE_CHECKING:
    from pcf_xdsl.dialects.extensions import vector

    _Scattered = vector.GatherOp | vector.ScatterOp | vector.ExpandLoadOp | vector.CompressStoreOp

RULES = Rules()

_DYNAMIC = DenseArrayBase.from_list(i32, [llvm.GEP_USE_SSA_VAL])


def _rows_adjoin(op: _Scattered, buffer: Buffer) -> bool:
    if not is_memref(op.base.type) or isinstance(op.base.type.layout, NoneAttr):
        return True
    triples = zip(buffer.strides, buffer.sizes[1:], buffer.strides[1:], strict=False)
    return all(
        isinstance(n, int) and isinstance(s, int) and outer == n * s for outer, n, s in triples
    )


def _distances(b: Builder, buffer: Buffer, indices: Sequence[Index], offsets: SSAValue) -> SSAValue:
    """How far from the buffer's offset the elements are that lie `offsets` past `indices`."""

    def splat(index: Index) -> SSAValue:
        return b.splat(b.value(index), row_width(offsets.type))

    start: Index = 0
    for index, size in zip(indices, buffer.sizes, strict=True):
        start = b.add(b.mul(start, size), index)
    rest, parts = b.apply("add", offsets, splat(start)), list[SSAValue]()
    for size, stride in zip(buffer.sizes[:0:-1], buffer.strides[:0:-1], strict=True):
        # With every lane masked, the buffer may be empty.
        divisor = splat(b.apply("intr.smax", size, 1))
        parts.append(b.apply("mul", b.apply("urem", rest, divisor), splat(stride)))
        rest = b.apply("udiv", rest, divisor)
    return b.fold("add", [*parts, b.apply("mul", rest, splat(buffer.strides[0]))])


def _addresses(t: Translator, op: _Scattered, offsets: SSAValue) -> SSAValue:
    b, buffer, indices = t.b, t.buffer(op.base), t.indices(op.indices)
    width, offsets = row_width(offsets.type), b.resize(offsets, b.index_type, signed=True)
    if not _rows_adjoin(op, buffer):
        start, offsets = buffer.offset, _distances(b, buffer, indices, offsets)
    else:
        start = buffer.position(b, indices)
        if buffer.strides and buffer.strides[-1] != 1:
            offsets = b.apply("mul", offsets, b.splat(b.value(buffer.strides[-1]), width))
    pointer = b.advance(buffer.aligned, start, buffer.element, in_bounds=False)
    return b.emit(
        "getelementptr",
        (pointer, offsets),
        pointer.type if width == 1 else VectorType(pointer.type, [width]),
        elem_type=buffer.element,
        rawConstantIndices=_DYNAMIC,
    )


def _counts_before(b: Builder, mask: SSAValue) -> SSAValue:
    """For each lane, how many before it are true."""
    own = total = b.resize(mask, i32)
    width, zeros = row_width(mask.type), b.constant(0, own.type)
    for shift in (1 << power for power in range((width - 1).bit_length())):
        total = b.apply(
            "add", total, b.shuffle(zeros, total, range(width - shift, 2 * width - shift))
        )
    return b.apply("sub", total, own)


def _access(
    b: Builder, addresses: SSAValue, mask: SSAValue, row: SSAValue, is_read: bool
) -> Values:
    if row_width(row.type) == 1:
        if is_read:
            return b.if_else(mask, lambda: [b.load(addresses, row.type)], lambda: [row])
        return b.if_else(mask, lambda: b.store(row, addresses))
    alignment = IntegerAttr(packed_bytes(element_type(row.type)) or 1, i32)
    if is_read:
        return [b.emit("intr.masked.gather", (addresses, mask, row), row.type, alignment=alignment)]
    b.append(create("intr.masked.scatter", (row, addresses, mask), alignment=alignment))
    return []


@RULES("vector.gather", "vector.scatter", "vector.expandload", "vector.compressstore")
def _scattered(t: Translator, op: _Scattered) -> Results:
    b, masks, around = t.b, t.rows(op.mask), masking(op)
    is_read = op.name in ("vector.gather", "vector.expandload")
    if not is_read and not isinstance(op.base.type, MemRefType):
        raise Unsupported("writes to a tensor; run pcf-bufferize first")
    if around:
        masks = [b.apply("and", *pair) for pair in zip(masks, t.rows(around.mask), strict=True)]
    if op.name in ("vector.gather", "vector.scatter"):
        offsets = t.rows(op.operands[-3])
    elif len(shape_of(op.mask.type)) == 1:
        offsets = [_counts_before(b, masks[0])]
    else:
        raise Unsupported("needs a vector of one dimension; use vector.shape_cast")
    results: list[SSAValue] = []
    for offset, mask, row in zip(offsets, masks, t.rows(op.operands[-1]), strict=True):
        results += _access(b, _addresses(t, op, offset), mask, row, is_read)
    if around and around.passthru is not None:
        return [blend(b, t.rows(around.mask), tuple(results), t.rows(around.passthru))]
    return [tuple(results)] if is_read else []
