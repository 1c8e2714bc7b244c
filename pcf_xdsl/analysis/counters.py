"""The indices that the loops and workers around an op run through."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from pcf_xdsl.analysis.slices import ONE, Indices, Linear, Quotient
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.affine import DelinearizeIndexOp
from pcf_xdsl.dialects.extensions.scf import ForallOp, InParallelOp
from pcf_xdsl.dialects.pcf.teams import team_root
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.support.rewriting import ancestors

ZERO = Linear(0)

_SAME_HARDWARE = [
    {"iree_codegen.workgroup_scope", "pcf_ext.gpu_block"},
    {"iree_gpu.subgroup_scope", "pcf_ext.gpu_thread"},
    {"iree_gpu.lane_scope", "pcf_ext.gpu_thread"},
]


class Range(NamedTuple):
    value: SSAValue
    start: Mixed
    stop: Mixed
    step: Mixed


class Counter(NamedTuple):
    """An index that runs from 0 up to `stop`, whatever the other counters are."""

    value: SSAValue
    stop: Mixed
    step: Mixed = 1


def ranges_of(op: Operation) -> list[Range] | None:
    """What each index of a loop, or each id of a `pcf.generic`, runs through."""
    if isinstance(op, scf.ForOp):
        return [Range(op.body.block.args[0], op.lb, op.ub, op.step)]
    if isinstance(op, ForallOp):
        bounds = op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps
        return [*map(Range, op.induction_variables, *bounds)]
    if isinstance(op, pcf.LoopOp | pcf.GenericOp):
        values = op.indices if isinstance(op, pcf.LoopOp) else op.ids
        return [Range(value, 0, count, 1) for value, count in zip(values, op.counts, strict=True)]
    return None


def path_to(op: Operation, outer: Operation) -> list[Operation]:
    """The ops around `op`, from `outer` inwards."""
    around = list(ancestors(op))
    return around[around.index(outer) :: -1]


def share_workers(first: pcf.ScopeAttr, second: pcf.ScopeAttr) -> bool:
    """Whether nesting these scopes numbers the same workers twice, rather than giving more."""
    is_same = first.same_workers(second) or {first.name, second.name} in _SAME_HARDWARE
    return is_same and (first.launches or first.fixed_num_workers != 1)


def counters_around(indices: Indices, op: Operation, outer: Operation) -> list[Counter] | None:
    """`op` runs once for each point of these counters in a run of `outer`; None if that is unsure.

    A loop that shares a range among the workers, in turns or in chunks, counts as that range.
    `indices` must be new: it is told the numbers of workers that the scopes fix.
    """
    path = path_to(op, outer)
    counters: list[Counter] = []
    workers: dict[Counter, pcf.ScopeAttr] = {}
    for depth, (loop, inner) in enumerate(zip(path, [*path[1:], op], strict=True)):
        if isinstance(loop, InParallelOp):
            continue
        ranges = ranges_of(loop)
        if ranges is None or inner.parent is not loop.regions[-1].first_block:
            return None
        if isinstance(loop, pcf.ParallelOp) and depth and not _enter(loop, path[:depth], workers):
            return None
        if isinstance(loop, pcf.GenericOp):
            _assume_fixed(indices, loop)
            workers.update((Counter(each.value, each.stop), loop.scope) for each in ranges)
            continue
        for each in ranges:
            if counter := _shared(indices, each, workers):
                counters.append(counter)
            elif indices.linear(each.start) == ZERO:
                counters.append(Counter(each.value, each.stop, each.step))
            else:
                return None
    return [part for each in (*workers, *counters) for part in _split(indices, outer, each)]


def _enter(
    op: pcf.ParallelOp, around: Sequence[Operation], workers: dict[Counter, pcf.ScopeAttr]
) -> bool:
    """Whether the workers that get to `op` run all of it between them. Their ids are used up."""
    teams = [each for each in around if isinstance(each, pcf.ParallelOp)]
    same = [each for each in teams if share_workers(each.scope, op.scope)]
    if not same:
        return op.scope.fixed_num_workers == 1 or team_root(op, op.scope) is None
    if not all(each.scope.same_workers(op.scope) for each in same):
        return False
    if pcf.nesting(op, op.scope) is pcf.Nesting.ALONE:
        return True
    ids = [counter for counter, scope in workers.items() if scope.same_workers(op.scope)]
    for counter in ids:
        del workers[counter]
    return around[-1] is same[-1] and isinstance(same[-1], pcf.GenericOp)


def _assume_fixed(indices: Indices, op: pcf.GenericOp) -> None:
    scope = op.scope
    # In a running team, that team's size is what counts.
    is_fixed = not scope.launches or pcf.nesting(op, scope) is pcf.Nesting.OUTERMOST
    for dimension, (id, count) in enumerate(zip(op.ids, op.counts, strict=True)):
        number = scope.fixed_num_workers if is_fixed and scope.native_num_ids <= 1 else None
        if dimension >= scope.native_num_ids or number == 1:
            indices.assume(id, 0)
            indices.assume(count, 1)
        elif number is not None and (scope.launches or team_root(op, scope) is None):
            indices.assume(count, number)


def _shared(indices: Indices, own: Range, workers: dict[Counter, pcf.ScopeAttr]) -> Counter | None:
    """The range of which `own` is one worker's share. Those workers' ids are used up."""
    start, step = indices.linear(own.start), indices.linear(own.step)
    for group in ([*workers], *([one] for one in workers)) if workers else ():
        id, count = ZERO, ONE
        for worker in group:
            size = indices.linear(worker.stop)
            id, count = id.times(size).plus(indices.linear(worker.value)), count.times(size)
        stop = own.stop if (start, step) == (id, count) else None
        if step == ONE and isinstance(own.stop, OpResult) and own.stop.op.name in MINIMA:
            sides = own.stop.op.operands
            for end, total in (sides, sides[::-1]):
                chunk = indices.linear(end).plus(start, -1)
                if start == id.times(chunk) and is_ceiling(
                    indices, chunk, indices.linear(total), count
                ):
                    stop = total
        if stop is not None:
            for worker in group:
                del workers[worker]
            return Counter(own.value, stop)
    return None


MINIMA = "arith.minsi", "arith.minui"


def is_ceiling(indices: Indices, value: Linear, dividend: Linear, divisor: Linear) -> bool:
    """Whether `value` is the quotient of two indices, rounded up."""
    if not (value.terms or dividend.terms or divisor.terms):
        return divisor.constant > 0 and value.constant == -(-dividend.constant // divisor.constant)
    if value.constant or len(value.terms) != 1:
        return False
    ((term, factor),) = value.terms
    if factor != 1 or not isinstance(term, OpResult):
        return factor == 1 and term == Quotient(AffineBinaryOpKind.CeilDiv, dividend, divisor)
    operands = [*map(indices.linear, term.op.operands)]
    if term.op.name in ("arith.divui", "arith.divsi"):
        return operands == [dividend.plus(divisor).plus(ONE, -1), divisor]
    return term.op.name in ("arith.ceildivui", "arith.ceildivsi") and operands == [
        dividend,
        divisor,
    ]


def _split(indices: Indices, loop: Operation, counter: Counter) -> Iterator[Counter]:
    """The counters that `counter` is delinearized into, or else itself."""
    for use in counter.value.uses:
        op = use.operation
        if not isinstance(op, DelinearizeIndexOp) or use.index or constant_of(counter.step) != 1:
            continue
        basis, total = op.mixed_basis, ONE
        for size in basis:
            total = total.times(indices.linear(size))
        # A product is built from its last factor by some, and from its first by others.
        other = ONE
        for size in reversed(basis):
            other = other.times(indices.linear(size))
        is_fixed = not any(loop.is_ancestor(size.owner) for size in op.dynamic_basis)
        is_all = len(basis) == len(op.results) and indices.linear(counter.stop) in (total, other)
        if is_fixed and is_all:
            yield from map(Counter, op.results, basis)
            return
    yield counter
