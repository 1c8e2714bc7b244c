"""Whether the iterations of a parallel op write every element of one of its results."""

from collections.abc import Sequence
from itertools import permutations

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Block, Operation, OpResult
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.counters import MINIMA, ZERO, Counter, counters_around, is_ceiling
from pcf_xdsl.analysis.slices import ONE, Indices, Linear, Product, Slice, slice_of, values_in
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg.base import shape_of
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.support.mixed import Mixed, constant_of

_WRITES = "pcf.write_slice", "tensor.parallel_insert_slice"
_MAX_DEPTH = 8


def covers(result: OpResult, sizes: Sequence[Mixed] | None = None, *, once: bool = False) -> bool:
    """Whether an `scf.forall`, a `pcf.loop` or a `pcf.generic` surely writes all of `result`.

    It does if each iteration writes a tile, and the tiles span each dimension. `sizes` is the
    shape, if you know more of it than the init tells. With `once`, no element may be written twice.

        covers(loop.results[0], [rows, 64])
    """
    loop = result.op
    if not isinstance(loop, ForallOp | pcf.ParallelOp):
        return False
    target = (loop.shared_out_arguments if isinstance(loop, ForallOp) else loop.refs)[result.index]
    by_block: dict[Block | None, list[Operation]] = {}
    for use in target.uses:
        if use.operation.name in _WRITES and use.index == 1:
            by_block.setdefault(use.operation.parent, []).append(use.operation)
    for writes in by_block.values():
        indices = Indices()
        if (counters := counters_around(indices, writes[0], loop)) is None:
            continue
        if sizes is None:
            extents = [indices.size(result, dim) for dim in range(len(shape_of(result)))]
        else:
            extents = [*map(indices.linear, sizes)]
        if any(loop.is_ancestor(value.owner) for each in extents for value in values_in(each)):
            return False
        full = [slice_of(write) for write in writes if _fills_its_slice(write)]
        tiles = joined(indices, full)
        if once and (len(by_block), len(tiles), len(full)) != (1, 1, len(writes)):
            return False
        if any(_Tiling(indices, counters, once).spans(tile, extents) for tile in tiles):
            return True
    return False


def _fills_its_slice(write: Operation) -> bool:
    """A vector that is smaller than its slice fills only a part of it."""
    type = write.operands[0].type
    if not isa(type, VectorType):
        return True
    largest = map(Indices().largest, slice_of(write).sizes)
    return all(
        n is not None and n <= lanes for n, lanes in zip(largest, type.get_shape(), strict=True)
    )


def joined(indices: Indices, slices: Sequence[Slice]) -> list[Slice]:
    """The same elements, with those slices of static length made one that lie side by side."""
    tiles = list(slices)
    while True:
        pairs = permutations(range(len(tiles)), 2)
        found = ((i, j, one) for i, j in pairs if (one := _join(indices, tiles[i], tiles[j])))
        if (match := next(found, None)) is None:
            return tiles
        tiles[match[0]] = match[2]
        del tiles[match[1]]


def _join(indices: Indices, first: Slice, second: Slice) -> Slice | None:
    a, b = (list(zip(*indices.box(each), strict=True)) for each in (first, second))
    different = [dim for dim in range(len(a)) if a[dim] != b[dim]]
    if len(different) != 1:
        return None
    (dim,) = different
    (start, length, stride), (next_start, next_length, next_stride) = a[dim], b[dim]
    if length.terms or next_length.terms or not stride == next_stride == ONE:
        return None
    sizes = [*first.sizes[:dim], length.constant + next_length.constant, *first.sizes[dim + 1 :]]
    return first._replace(sizes=sizes) if start.plus(length) == next_start else None


class _Tiling:
    """Gives each counter the one dimension along which it moves a tile."""

    def __init__(self, indices: Indices, counters: Sequence[Counter], once: bool) -> None:
        self.indices, self.unused, self.once = indices, list(counters), once

    def spans(self, tile: Slice, extents: Sequence[Linear]) -> bool:
        if len(extents) != len(tile.sizes):
            return False
        if not all(map(self._spans_dimension, *tile, extents)):
            return False
        rounds = [self._rounds(counter) or 0 for counter in self.unused]
        return all(n == 1 if self.once else n > 0 for n in rounds)

    def _rounds(self, counter: Counter) -> int | None:
        stop, step = self.indices.linear(counter.stop), self.indices.linear(counter.step)
        is_known = not (stop.terms or step.terms) and step.constant > 0
        return max(0, -(-stop.constant // step.constant)) if is_known else None

    def _spans_dimension(self, offset: Mixed, length: Mixed, stride: Mixed, extent: Linear) -> bool:
        if self.indices.linear(stride) != ONE:
            return False
        start, limits = self._start(offset, extent), self._limits(length)
        while len(start.terms) > 1 and len(limits) == 1:
            if (wider := self._with_inner_counter(start, limits[0])) is None:
                return False
            start, limits[0] = wider
        if start == ZERO and all(map(extent.at_most, limits)):
            return True
        moving = (c for c in self.unused if self._tiles(c, start, limits, extent))
        if (counter := next(moving, None)) is not None:
            self.unused.remove(counter)
        return counter is not None

    def _start(self, offset: Mixed, extent: Linear) -> Linear:
        """Keeping an offset within the extent changes only tiles that are empty."""
        if isinstance(offset, OpResult) and offset.op.name == "arith.minsi":
            start, limit = map(self.indices.linear, offset.op.operands)
            if limit == extent:
                return start
        return self.indices.linear(offset)

    def _limits(self, length: Mixed, depth: int = 0) -> list[Linear]:
        """`length` is the least of these, or 0 where that is negative."""
        if not isinstance(length, OpResult) or depth > _MAX_DEPTH:
            return [self.indices.linear(length)]
        name, operands = length.op.name, length.op.operands
        if name == "affine.min":
            return self.indices.upper_bounds(length)[1:]
        if name in MINIMA:
            return [limit for side in operands for limit in self._limits(side, depth + 1)]
        if (
            name == "arith.subi"
            and isinstance(end := operands[0], OpResult)
            and end.op.name in MINIMA
        ):
            start = self.indices.linear(operands[1])
            return [self.indices.linear(side).plus(start, -1) for side in end.op.operands]
        for side, other in permutations(operands) if name in ("arith.maxsi", "arith.muli") else ():
            number = constant_of(other)
            if name == "arith.maxsi" and number == 0:
                return self._limits(side, depth + 1)
            if name == "arith.muli" and number is not None and number > 0:
                return [ZERO.plus(limit, number) for limit in self._limits(side, depth + 1)]
        return [self.indices.linear(length)]

    def _with_inner_counter(self, start: Linear, length: Linear) -> tuple[Linear, Linear] | None:
        """The start and length of the row of pieces that one counter lays side by side."""
        for counter in self.unused:
            rounds, step = self._rounds(counter), constant_of(counter.step)
            scale = self._scale(counter, start)
            if rounds and step and scale and not scale.terms and ZERO.plus(scale, step) == length:
                self.unused.remove(counter)
                own = self.indices.linear(counter.value)
                return start.plus(own.times(scale), -1), ZERO.plus(length, rounds)
        return None

    def _scale(self, counter: Counter, start: Linear) -> Linear | None:
        """What `start` multiplies the counter by, unless that is a number below 1."""
        own = self.indices.linear(counter.value)
        for term, factor in start.terms:
            if (term, 1) in own.terms and factor > 0:
                return Linear(factor)
            if isinstance(term, Product) and factor == 1 and own in term.factors:
                return next(iter(term.factors - {own}), None)
        return None

    def _tiles(
        self, counter: Counter, start: Linear, limits: Sequence[Linear], extent: Linear
    ) -> bool:
        """Whether pieces from `start`, as long as the least of `limits`, fill `extent`."""
        scale, step = self._scale(counter, start), constant_of(counter.step)
        if (
            scale is None
            or step is None
            or start != self.indices.linear(counter.value).times(scale)
        ):
            return False
        distance, rest = ZERO.plus(scale, step), extent.plus(start, -1)
        return (
            all(distance.at_most(limit) or rest.at_most(limit) for limit in limits)
            and (not self.once or any(limit.at_most(distance) for limit in limits))
            and self._reaches(counter.stop, scale, extent)
        )

    def _reaches(self, count: Mixed, scale: Linear, extent: Linear) -> bool:
        """Whether `count * scale` is at least `extent`."""
        linear = self.indices.linear(count)
        if extent.at_most(linear.times(scale)) or is_ceiling(self.indices, scale, extent, linear):
            return True
        if isinstance(count, OpResult) and count.op.name == "arith.maxsi":
            return any(self._reaches(side, scale, extent) for side in count.op.operands)
        return is_ceiling(self.indices, linear, extent, scale)
