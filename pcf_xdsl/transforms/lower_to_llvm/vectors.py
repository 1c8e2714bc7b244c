"""Vector ops that touch no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import AnyFloat, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Condition
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import row_of, row_width, shape_of
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import Site, floating, rowwise
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import row_type
from pcf_xdsl.transforms.lower_to_llvm.values import Rows, row_positions

if TYPE_CHECKING:
    from xdsl.dialects import vector

RULES = Rules({"vector.fma": rowwise(floating("intr.fma"))})

Position = tuple[int, ...]


def _flat(position: Sequence[int], shape: Sequence[int]) -> int:
    return sum(index * prod(shape[d + 1 :]) for d, index in enumerate(position))


def _gather(b: Builder, rows: Rows, numbers: Sequence[int], width: int) -> Rows:
    """Rows of `width` lanes that hold these elements of `rows`, numbered in row-major order."""
    old_width = row_width(rows[0].type)
    picks = [tuple(numbers[start : start + width]) for start in range(0, len(numbers), width)]
    built: dict[tuple[int, ...], SSAValue] = {}
    for pick in dict.fromkeys(picks):
        used = list(dict.fromkeys(number // old_width for number in pick))
        lanes = [used.index(n // old_width) * old_width + n % old_width for n in pick]
        if len(used) == 1 and lanes == list(range(old_width)):
            built[pick] = rows[used[0]]
        elif len(used) <= 2 and width > 1 and old_width > 1:
            built[pick] = b.shuffle(rows[used[0]], rows[used[-1]], lanes)
        else:
            elements = {n: b.lane(rows[n // old_width], n % old_width) for n in dict.fromkeys(pick)}
            built[pick] = b.row([elements[number] for number in pick])
    return tuple(built[pick] for pick in picks)


def rearrange(
    b: Builder,
    rows: Rows,
    old_shape: Sequence[int],
    shape: Sequence[int],
    origin: Callable[[Position], Sequence[int]],
) -> Rows:
    """The vector of `shape` whose element at each position is that of `rows` at its `origin`."""
    numbers = [_flat(origin(position), old_shape) for position in product(*map(range, shape))]
    return _gather(b, rows, numbers, shape[-1] if shape else 1)


def lanes_below(b: Builder, limit: Index, width: int) -> SSAValue:
    """The mask of the lanes whose number is less than `limit`."""
    return b.compare("slt", b.steps(width), b.splat(b.value(limit), width))


def _result_type(op: Operation) -> Attribute:
    row_type(type := op.results[0].type)  # Refuses scalable vectors.
    return type


@RULES("vector.broadcast")
def _broadcast(t: Translator, op: Operation) -> Results:
    old, new = shape_of(op.operands[0].type), shape_of(_result_type(op))
    added = len(new) - len(old)
    if added < 0 or any(size not in (1, new[added + d]) for d, size in enumerate(old)):
        raise Unsupported("can only add leading dimensions and stretch those of size 1")

    def origin(position: Position) -> list[int]:
        return [index % size for index, size in zip(position[added:], old, strict=True)]

    return [rearrange(t.b, t.rows(op.operands[0]), old, new, origin)]


@RULES("vector.shape_cast")
def _shape_cast(t: Translator, op: Operation) -> Results:
    type = _result_type(op)
    return [_gather(t.b, t.rows(op.operands[0]), range(prod(shape_of(type))), row_width(type))]


@RULES("vector.shuffle")
def _shuffle(t: Translator, op: vector.ShuffleOp) -> Results:
    b, type, first, second = t.b, _result_type(op), t.rows(op.v1), t.rows(op.v2)
    picks = [max(index, 0) for index in op.mask.get_values()]
    if len(shape_of(type)) > 1:
        size, rows = prod(shape_of(type)[1:-1]), first + second
        return [tuple(row for index in picks for row in rows[index * size : (index + 1) * size])]
    if op.v1.type != op.v2.type:
        rows = (*first, *second)
        first = tuple(b.lane(row, i) for row in rows for i in range(row_width(row.type)))
        second = ()
    return [_gather(b, first + second, picks, len(picks))]


@RULES("vector.bitcast")
def _bitcast(t: Translator, op: vector.BitcastOp) -> Results:
    type = row_type(op.result.type)
    return [tuple(t.b.emit("bitcast", (row,), type) for row in t.rows(op.source))]


@RULES("vector.from_elements")
def _from_elements(t: Translator, op: Operation) -> Results:
    elements = tuple(map(t.scalar, op.operands))
    return [_gather(t.b, elements, range(len(elements)), row_width(_result_type(op)))]


@RULES("vector.step")
def _step(t: Translator, op: Operation) -> Results:
    return [(t.b.steps(row_width(_result_type(op))),)]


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
    return _box_mask(t.b, t.indices(op.operands), _result_type(op))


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
        start = _flat(choice, outer)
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


# A kind's reduction of a row, and the op that combines that with the accumulator.
_INTEGER_KINDS = {name: (name, name) for name in ("add", "mul", "and", "or", "xor")} | {
    f"{end}{sign}i": (f"{sign}{end}", f"intr.{sign}{end}")
    for end in ("min", "max")
    for sign in "su"
}
_FLOAT_KINDS = {
    "add": ("fadd", "fadd"),
    "mul": ("fmul", "fmul"),
    "minnumf": ("fmin", "intr.minnum"),
    "maxnumf": ("fmax", "intr.maxnum"),
    "minimumf": ("fminimum", "intr.minimum"),
    "maximumf": ("fmaximum", "intr.maximum"),
}
_NEUTRAL = {"fadd": -0.0, "fmul": 1.0}


@RULES("vector.reduction")
def _reduction(t: Translator, op: vector.ReductionOp) -> Results:
    b, row, type = t.b, t.scalar(op.vector), row_type(op.dest.type)
    is_float = isinstance(type, AnyFloat)
    names = (_FLOAT_KINDS if is_float else _INTEGER_KINDS).get(op.kind.data.value)
    if names is None or len(shape_of(op.vector.type)) > 1:
        raise Unsupported(f"needs a 1-D vector, and a kind that works on {op.dest.type}")
    reduction, combine = names
    flags = {"fastmathFlags": Site(b, t.symbols, op, type).fast_math} if is_float else {}
    start = None if op.acc is None else t.scalar(op.acc)
    if isinstance(row.type, VectorType):
        operands = [row]
        if reduction in _NEUTRAL:
            # These go from left to right, so the accumulator has to come first.
            operands.insert(0, b.constant(_NEUTRAL[reduction], type) if start is None else start)
            start = None
        row = b.emit(f"intr.vector.reduce.{reduction}", operands, type, **flags)
    return [(row if start is None else b.apply(combine, start, row, **flags),)]
