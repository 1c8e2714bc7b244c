"""The loops that give each worker its share of an iteration space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from pcf_xdsl.dialects.extensions.affine import LinearizeIndexOp
from pcf_xdsl.dialects.extensions.scf import ForallOp, InParallelOp
from pcf_xdsl.support.creating import create, create_grouped
from pcf_xdsl.support.mixed import Mixed, materialize, split_mixed

MIN_COUNT = "pcf_ext.min_count"
"""An attribute of a `pcf.loop`: with fewer iterations than this, it is not worth a team."""

ONE_WORKER = "pcf_ext.one_worker"
"""Marks a forall as the share of one worker, which runs it in order, if no id in it shows that."""

_INDEX = IndexType()
_BOUNDS: Sequence[str] = ("staticLowerBound", "staticUpperBound", "staticStep")


def _emit(
    builder: Builder, op: type[arith.SignlessIntegerBinaryOperation], a: SSAValue, b: SSAValue
) -> SSAValue:
    return builder.insert(create(op, (a, b), _INDEX)).results[0]


def _product(builder: Builder, values: Sequence[SSAValue]) -> SSAValue:
    return reduce(partial(_emit, builder, arith.MuliOp), values)


@dataclass(frozen=True)
class Workers:
    """A worker's ids and the counts that bound them, fastest varying first.

    Args:
        ids: The ids, as `index` values.
        counts: The count that bounds each.

    Example:
        >>> worker, count = GenericOp(SequentialAttr(), 1, []).entry.args
        >>> workers = Workers([worker], [count])
    """

    ids: Sequence[SSAValue]
    counts: Sequence[SSAValue]

    def folded(self, builder: Builder, kept: int, padded_to: int) -> "Workers":
        """With the ids from number `kept` on folded into the one before, then padded."""
        ids, counts = list(self.ids), list(self.counts)
        if len(ids) > kept:
            rest = slice(kept - 1, None)
            linear = builder.insert(LinearizeIndexOp(ids[rest][::-1], counts[rest][::-1]))
            ids[rest], counts[rest] = linear.results, [_product(builder, counts[rest])]
        if missing := padded_to - len(ids):
            ids += [materialize(builder, 0)] * missing
            counts += [materialize(builder, 1)] * missing
        return Workers(ids, counts)


def build_forall(
    builder: Builder,
    starts: Sequence[Mixed],
    stops: Sequence[SSAValue],
    steps: Sequence[Mixed],
) -> Sequence[SSAValue]:
    """An `scf.forall`, with `builder` left inside. All lists here are fastest varying first."""
    body = Block(arg_types=[_INDEX] * len(stops))
    static, dynamic = zip(*(split_mixed(b[::-1]) for b in (starts, stops, steps)), strict=True)
    bounds = dict(zip(_BOUNDS, static, strict=True))
    loop = create_grouped(ForallOp, [*dynamic, ()], None, bounds, region=Region(body))
    if all(isinstance(n, int) or isinstance(n.owner, arith.ConstantOp) for n in starts):
        loop.attributes[ONE_WORKER] = UnitAttr()
    builder.insert(loop)
    terminator = builder.insert(create(InParallelOp, region=Region(Block())), InsertPoint(body))
    builder.insertion_point = InsertPoint.before(terminator)
    return body.args[::-1]


def build_whole(builder: Builder, trip_counts: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """The share of a worker that is alone."""
    return build_forall(builder, [0] * len(trip_counts), trip_counts, [1] * len(trip_counts))


def build_cyclic(
    builder: Builder, trip_counts: Sequence[SSAValue], workers: Workers
) -> Sequence[SSAValue]:
    return build_forall(builder, workers.ids, trip_counts, workers.counts)


def build_blocked(
    builder: Builder, trip_counts: Sequence[SSAValue], workers: Workers
) -> Sequence[SSAValue]:
    """One contiguous range of the linearized space, the ranges differing by at most one point.

    The range is walked row by row, so that the inner loop has no division and can vectorize:

        forall row in [begin / width, ceil(end / width))
          forall x in [max(begin - row * width, 0), min(end - row * width, width))
    """
    emit = partial(_emit, builder)
    (worker,), (num_workers,) = workers.ids, workers.counts
    zero, one = materialize(builder, 0), materialize(builder, 1)
    extents = [emit(arith.MaxSIOp, count, zero) for count in trip_counts]
    total = _product(builder, extents)
    share = emit(arith.DivUIOp, total, num_workers)
    left_over = emit(arith.RemUIOp, total, num_workers)

    def start_of(who: SSAValue) -> SSAValue:
        extra = emit(arith.MinUIOp, who, left_over)
        return emit(arith.AddiOp, emit(arith.MuliOp, who, share), extra)

    begin, end = start_of(worker), start_of(emit(arith.AddiOp, worker, one))
    if len(extents) == 1:
        return build_forall(builder, [begin], [end], [1])

    # An empty space has begin = end = 0, so any width but 0 gives no rows.
    width = emit(arith.MaxSIOp, extents[0], one)
    rounded_up = emit(arith.AddiOp, end, emit(arith.SubiOp, width, one))
    first_row, end_row = emit(arith.DivUIOp, begin, width), emit(arith.DivUIOp, rounded_up, width)
    (row,) = build_forall(builder, [first_row], [end_row], [1])

    outer: list[SSAValue] = []
    rest = row
    for extent in extents[1:-1]:
        outer.append(emit(arith.RemUIOp, rest, extent))
        rest = emit(arith.DivUIOp, rest, extent)
    row_start = emit(arith.MuliOp, row, width)
    first = emit(arith.MaxSIOp, emit(arith.SubiOp, begin, row_start), zero)
    stop = emit(arith.MinSIOp, emit(arith.SubiOp, end, row_start), width)
    return [*build_forall(builder, [first], [stop], [1]), *outer, rest]
