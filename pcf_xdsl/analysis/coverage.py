"""Whether the iterations of a parallel loop write every element of one of its results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from pcf_xdsl.analysis.slices import ONE, Indices, Linear, Quotient, Slice, slice_of, values_in
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.affine import DelinearizeIndexOp
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.support.mixed import Mixed, constant_of

__all__ = ["covers"]

_ZERO = Linear(0)


class _Counter(NamedTuple):
    """An index that runs from 0 up to `stop`, whatever the other counters are."""

    value: SSAValue
    stop: Mixed
    step: Mixed


def covers(result: OpResult, sizes: Sequence[Mixed]) -> bool:
    """Whether an `scf.forall` or a `pcf.loop` surely writes all of `result`, of shape `sizes`.

    It does if each iteration writes a tile, and the tiles span each dimension:

        covers(loop.results[0], [rows, 64])
    """
    loop, indices = result.op, Indices()
    if isinstance(loop, ForallOp) and all(constant_of(n) == 0 for n in loop.mixed_lower_bounds):
        target, block = loop.shared_out_arguments[result.index], loop.terminator.region.block
        bounds = zip(loop.body.block.args, loop.mixed_upper_bounds, loop.mixed_steps, strict=False)
        counters = [_Counter(*triple) for triple in bounds]
    elif isinstance(loop, pcf.LoopOp):
        target, block = loop.refs[result.index], loop.entry
        counters = [_Counter(*pair, 1) for pair in zip(loop.indices, loop.counts, strict=True)]
    else:
        return False
    counters = [part for counter in counters for part in _split(indices, loop, counter)]
    return any(
        use.operation.name in ("pcf.write_slice", "tensor.parallel_insert_slice")
        and (use.index, use.operation.parent) == (1, block)
        # A vector that is smaller than its slice fills only a part of it.
        and use.operation.operands[0].type.name != "vector"
        and _spans(indices, loop, slice_of(use.operation), sizes, counters)
        for use in target.uses
    )


def _split(indices: Indices, loop: Operation, counter: _Counter) -> Iterator[_Counter]:
    """The counters that `counter` is delinearized into, or else itself."""
    for use in counter.value.uses:
        op = use.operation
        if not isinstance(op, DelinearizeIndexOp) or use.index or constant_of(counter.step) != 1:
            continue
        basis, total = op.mixed_basis, ONE
        for size in basis:
            total = total.times(indices.linear(size))
        is_fixed = not any(loop.is_ancestor(size.owner) for size in op.dynamic_basis)
        if is_fixed and len(basis) == len(op.results) and total == indices.linear(counter.stop):
            yield from (_Counter(*pair, 1) for pair in zip(op.results, basis, strict=True))
            return
    yield counter


def _spans(
    indices: Indices,
    loop: Operation,
    tile: Slice,
    sizes: Sequence[Mixed],
    counters: Sequence[_Counter],
) -> bool:
    if len(sizes) != len(tile.sizes):
        return False
    unused = list(counters)
    for offset, length, stride, size in zip(*tile, sizes, strict=True):
        start, extent = indices.linear(offset), indices.linear(size)
        if indices.linear(stride) != ONE or any(
            loop.is_ancestor(v.owner) for v in values_in(extent)
        ):
            return False
        limits = indices.upper_bounds(length)
        limits = limits[1:] or limits
        if start == _ZERO and all(map(extent.at_most, limits)):
            continue
        moving = (c for c in unused if _tiles(indices, c, start, limits, extent))
        if (counter := next(moving, None)) is None:
            return False
        unused.remove(counter)
    return all((constant_of(counter.stop) or 0) > 0 for counter in unused)


def _tiles(
    indices: Indices, counter: _Counter, start: Linear, limits: Sequence[Linear], extent: Linear
) -> bool:
    """Whether pieces from `start`, as long as the least of `limits`, leave no gap in `extent`."""
    scale, step = next((factor for _, factor in start.terms), 0), constant_of(counter.step)
    if scale < 1 or step is None or start != _ZERO.plus(indices.linear(counter.value), scale):
        return False
    rest = extent.plus(start, -1)
    if not all(Linear(scale * step).at_most(limit) or rest.at_most(limit) for limit in limits):
        return False
    return _reaches(indices, counter.stop, scale, extent)


def _reaches(indices: Indices, count: Mixed, scale: int, extent: Linear) -> bool:
    """Whether `count * scale` is at least `extent`."""
    linear = indices.linear(count)
    quotient = Quotient(AffineBinaryOpKind.CeilDiv, extent, Linear(scale))
    if extent.at_most(_ZERO.plus(linear, scale)) or linear == Linear(0, frozenset([(quotient, 1)])):
        return True
    if not isinstance(count, OpResult):
        return False
    if count.op.name == "arith.maxsi":
        return any(_reaches(indices, side, scale, extent) for side in count.op.operands)
    is_quotient = count.op.name in ("arith.ceildivsi", "arith.ceildivui")
    return is_quotient and [*map(indices.linear, count.op.operands)] == [extent, Linear(scale)]
