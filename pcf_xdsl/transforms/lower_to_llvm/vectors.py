"""The vector ops that build a vector, take one apart, or move its elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from operator import add
from typing import TYPE_CHECKING, cast

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Condition
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import row_of, row_width, shape_of
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import floating, rowwise
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import row_type
from pcf_xdsl.transforms.lower_to_llvm.values import Rows, row_positions

if TYPE_CHECKING:
    from xdsl.dialects import vector

    from pcf_xdsl.dialects.extensions import vector as extended

RULES = Rules({"vector.fma": rowwise(floating("intr.fma"))})

Position = tuple[int, ...]


def flat(position: Sequence[int], shape: Sequence[int]) -> int:
    return sum(index * prod(shape[d + 1 :]) for d, index in enumerate(position))


def _interleaved(b: Builder, rows: Rows) -> Rows:
    """The first element of each row, then the second of each, and so on, in as many rows."""
    width, half = row_width(rows[0].type), len(rows) // 2
    zipped = [lane + side * width for lane in range(width) for side in (0, 1)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = tuple(
            b.shuffle(*pair, zipped[at : at + width]) for pair in pairs for at in (0, width)
        )
    return rows


class Picker:
    """Builds rows from the elements of others, which are numbered in row-major order."""

    def __init__(self, b: Builder, rows: Rows) -> None:
        self._b, self._rows, self._width = b, rows, row_width(rows[0].type)
        self._built: dict[tuple[int, ...], SSAValue] = {}
        self._transposed: dict[tuple[int, ...], Picker] = {}

    def row(self, numbers: Sequence[int]) -> SSAValue:
        if (key := tuple(numbers)) not in self._built:
            self._built[key] = self._build(key)
        return self._built[key]

    def rows(self, numbers: Sequence[int], width: int) -> Rows:
        return tuple(self.row(numbers[at : at + width]) for at in range(0, len(numbers), width))

    def _build(self, numbers: tuple[int, ...]) -> SSAValue:
        b, rows, width = self._b, self._rows, self._width
        used = tuple(dict.fromkeys(number // width for number in numbers))
        places = [(used.index(number // width), number % width) for number in numbers]
        first, last = rows[used[0]], rows[used[-1]]
        if places == [(0, lane) for lane in range(width)]:
            return first
        if len(numbers) == 1:
            return b.lane(first, numbers[0] % width)
        # One element in all lanes stays a splat, which LLVM can take straight from memory.
        if width > 1 and len(set(numbers)) > 1:
            if len(used) <= 2:
                lanes = [row * width + lane for row, lane in places]
                return b.shuffle(first, last, lanes)
            is_column = len({lane for _, lane in places}) == 1
            if is_column and len(used).bit_count() == width.bit_count() == 1:
                return self._column(used, places)
        return b.row([self.row([number]) for number in numbers])

    def _column(self, used: tuple[int, ...], places: Sequence[tuple[int, int]]) -> SSAValue:
        """The other columns are likely to follow, so transpose all at once."""
        if used not in self._transposed:
            rows = _interleaved(self._b, tuple(self._rows[row] for row in used))
            self._transposed[used] = Picker(self._b, rows)
        return self._transposed[used].row([lane * len(used) + row for row, lane in places])


def rearrange(
    b: Builder,
    rows: Rows,
    old_shape: Sequence[int],
    shape: Sequence[int],
    origin: Callable[[Position], Sequence[int]],
) -> Rows:
    """The vector of `shape` whose element at each position is that of `rows` at its `origin`."""
    numbers = [flat(origin(position), old_shape) for position in product(*map(range, shape))]
    return Picker(b, rows).rows(numbers, shape[-1] if shape else 1)


def transposed(b: Builder, rows: Rows, shape: Sequence[int], order: Sequence[int]) -> Rows:
    """The vector whose dimension `d` is dimension `order[d]` of this one."""
    back = [order.index(d) for d in range(len(order))]
    return rearrange(b, rows, shape, [shape[d] for d in order], lambda at: [at[d] for d in back])


def blend(b: Builder, mask: Rows, chosen: Rows, others: Rows) -> Rows:
    return tuple(b.select(*row) for row in zip(mask, chosen, others, strict=True))


def lanes_below(b: Builder, limit: Index, width: int) -> SSAValue:
    """The mask of the lanes whose number is less than `limit`."""
    return b.compare("slt", b.steps(width), b.splat(b.value(limit), width))


def result_type(op: Operation) -> Attribute:
    row_type(type := op.results[0].type)  # Refuses scalable vectors.
    return type


@RULES("vector.broadcast")
def _broadcast(t: Translator, op: Operation) -> Results:
    old, new = shape_of(op.operands[0].type), shape_of(result_type(op))
    added = len(new) - len(old)
    if added < 0 or any(size not in (1, new[added + d]) for d, size in enumerate(old)):
        raise Unsupported("can only add leading dimensions and stretch those of size 1")

    def origin(position: Position) -> list[int]:
        return [index % size for index, size in zip(position[added:], old, strict=True)]

    return [rearrange(t.b, t.rows(op.operands[0]), old, new, origin)]


@RULES("vector.shape_cast")
def _shape_cast(t: Translator, op: Operation) -> Results:
    type = result_type(op)
    return [Picker(t.b, t.rows(op.operands[0])).rows(range(prod(shape_of(type))), row_width(type))]


@RULES("vector.shuffle")
def _shuffle(t: Translator, op: vector.ShuffleOp) -> Results:
    b, type, first, second = t.b, result_type(op), t.rows(op.v1), t.rows(op.v2)
    picks = [max(index, 0) for index in op.mask.get_values()]
    if len(shape_of(type)) > 1:
        size, rows = prod(shape_of(type)[1:-1]), first + second
        return [tuple(row for index in picks for row in rows[index * size : (index + 1) * size])]
    if op.v1.type != op.v2.type:
        rows = (*first, *second)
        first = tuple(b.lane(row, i) for row in rows for i in range(row_width(row.type)))
        second = ()
    return [Picker(b, first + second).rows(picks, len(picks))]


@RULES("vector.bitcast")
def _bitcast(t: Translator, op: vector.BitcastOp) -> Results:
    type = row_type(op.result.type)
    return [tuple(t.b.emit("bitcast", (row,), type) for row in t.rows(op.source))]


@RULES("vector.from_elements")
def _from_elements(t: Translator, op: Operation) -> Results:
    elements = tuple(map(t.scalar, op.operands))
    return [Picker(t.b, elements).rows(range(len(elements)), row_width(result_type(op)))]


@RULES("vector.step")
def _step(t: Translator, op: Operation) -> Results:
    type = row_type(op.results[0].type)
    return [(t.b.resize(t.b.steps(row_width(type)), type),)]


@RULES("vector.vscale")
def _vscale(t: Translator, op: Operation) -> Results:
    raise Unsupported("is for scalable vectors; only vectors of a fixed size are lowered")


@RULES("vector.to_elements")
def _to_elements(t: Translator, op: extended.ToElementsOp) -> Results:
    return [(element,) for row in t.rows(op.source) for element in t.b.lanes(row)]


@RULES("vector.transpose")
def _transpose(t: Translator, op: extended.TransposeOp) -> Results:
    order = op.permutation.get_values()
    return [transposed(t.b, t.rows(op.source), shape_of(op.source.type), order)]


@RULES("vector.extract_strided_slice")
def _extract_slice(t: Translator, op: extended.ExtractStridedSliceOp) -> Results:
    corner, shapes = op.corner(), (shape_of(op.source.type), shape_of(result_type(op)))
    return [rearrange(t.b, t.rows(op.source), *shapes, lambda at: [*map(add, corner, at)])]


@RULES("vector.insert_strided_slice")
def _insert_slice(t: Translator, op: extended.InsertStridedSliceOp) -> Results:
    b, rows, shape = t.b, list(t.rows(op.dest)), shape_of(op.dest.type) or (1,)
    (*outer, lanes), width = op.box() or [range(1)], shape[-1]
    stretched = [min(max(lane - lanes.start, 0), len(lanes) - 1) for lane in range(width)]
    merged = [lane + width * (lane in lanes) for lane in range(width)]
    for position, row in zip(product(*outer), t.rows(op.source), strict=True):
        at, row = flat(position, shape[:-1]), Picker(b, (row,)).row(stretched)
        rows[at] = row if len(lanes) == width else b.shuffle(rows[at], row, merged)
    return [tuple(rows)]


@RULES("vector.interleave")
def _interleave(t: Translator, op: extended.InterleaveOp) -> Results:
    width = row_width(result_type(op)) // 2
    order = [lane + side * width for lane in range(width) for side in (0, 1)]
    pairs = zip(t.rows(op.lhs), t.rows(op.rhs), strict=True)
    return [tuple(Picker(t.b, pair).row(order) for pair in pairs)]


@RULES("vector.deinterleave")
def _deinterleave(t: Translator, op: extended.DeinterleaveOp) -> Results:
    picker, count = Picker(t.b, t.rows(op.source)), prod(shape_of(op.source.type))
    return [picker.rows(range(first, count, 2), row_width(op.even.type)) for first in (0, 1)]


def _box_mask(b: Builder, limits: Sequence[Index], type: Attribute) -> Results:
    shape, width = shape_of(type) or (1,), row_width(type)
    if len(limits) != len(shape):
        raise Unsupported("needs one size per dimension")
    lanes, none = lanes_below(b, limits[-1], width), b.constant(0, row_of(i1, width))
    rows: list[SSAValue] = []
    for position in row_positions(shape):
        inside = b.all(b.at_least(limits[d], index + 1) for d, index in enumerate(position))
        rows.append(b.select(inside, lanes, none))
    return [tuple(rows)]


@RULES("vector.create_mask")
def _create_mask(t: Translator, op: Operation) -> Results:
    return _box_mask(t.b, t.indices(op.operands), result_type(op))


@RULES("vector.constant_mask")
def _constant_mask(t: Translator, op: extended.ConstantMaskOp) -> Results:
    return _box_mask(t.b, op.mask_dim_sizes.get_values(), result_type(op))


def masking(op: Operation) -> extended.MaskOp | None:
    """The `vector.mask` around `op`, which the rule of `op` applies."""
    parent = op.parent_op()
    return cast("extended.MaskOp", parent) if parent and parent.name == "vector.mask" else None


@RULES("vector.mask")
def _mask(t: Translator, op: extended.MaskOp) -> Results:
    if op.masked is None and op.passthru is not None:
        chosen = t.rows(next(iter(op.body.ops)).operands[0])
        return [blend(t.b, t.rows(op.mask), chosen, t.rows(op.passthru))]
    return t.region(op.body, (), "vector.yield", op.result_types)


def _candidates(
    t: Translator, position: Sequence[int | SSAValue], shape: Sequence[int]
) -> tuple[list[tuple[Condition, slice]], Index | None]:
    """The runs of rows that `position` may name, each with when it does; and its lane, if any."""
    indices, outer = t.indices(position), shape[:-1]
    options = [
        # An index that is out of range gives poison, for which any element will do.
        [index % size] if isinstance(index, int) else range(size)
        for index, size in zip(indices, outer, strict=False)
    ]
    runs: list[tuple[Condition, slice]] = []
    for choice in product(*options):
        start = flat(choice, outer)
        pairs = zip(indices, choice, strict=False)
        when = t.b.all(t.b.equal(given, i) for given, i in pairs if not isinstance(given, int))
        runs.append((when, slice(start, start + prod(outer[len(choice) :]))))
    return runs, indices[-1] if shape and len(indices) == len(shape) else None


@RULES("vector.extract")
def _extract(t: Translator, op: vector.ExtractOp) -> Results:
    b, rows = t.b, t.rows(op.vector)
    runs, lane = _candidates(t, op.get_mixed_position(), shape_of(op.vector.type))
    result, shape = rows[runs[0][1]], shape_of(op.result.type)
    if shape != shape_of(op.vector.type)[len(op.static_position) :]:
        raise Unsupported("has a result whose shape is not that of the place it comes from")
    for when, run in runs[1:]:
        result = tuple(b.select(when, *pair) for pair in zip(rows[run], result, strict=True))
    return [result if lane is None else (b.lane(result[0], lane),)]


@RULES("vector.insert")
def _insert(t: Translator, op: vector.InsertOp) -> Results:
    b, rows, source = t.b, list(t.rows(op.dest)), t.rows(op.source)
    runs, lane = _candidates(t, op.get_mixed_position(), shape_of(op.dest.type))
    for when, run in runs:
        new = source if lane is None else (b.with_lane(rows[run][0], lane, source[0]),)
        if [row.type for row in new] != [row.type for row in rows[run]]:
            raise Unsupported("has a source whose shape is not that of the place it goes to")
        rows[run] = [b.select(when, *pair) for pair in zip(new, rows[run], strict=True)]
    return [tuple(rows)]
