"""Whether the iterations of a parallel op get to an element of a tensor more than once."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation

from pcf_xdsl.analysis.behavior import Runs
from pcf_xdsl.analysis.counters import path_to, ranges_of
from pcf_xdsl.analysis.coverage import joined
from pcf_xdsl.analysis.slices import Indices, Slice, are_apart, slice_of
from pcf_xdsl.analysis.table import behavior_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.dominance import reachable, successors
from pcf_xdsl.support.mixed import constant_of


def rounds_are_apart(indices: Indices, loop: Operation, tile: Slice) -> bool:
    """Whether no two runs of the regions of `loop` share an element of `tile`."""
    if (ranges := ranges_of(loop)) is None:
        return behavior_of(loop).runs is Runs.ONCE
    varying = [r for r in ranges if (constant_of(r.start), constant_of(r.stop)) != (0, 1)]
    steps = [(each.value, each.step) for each in varying]
    least_steps = [(value, constant_of(step) or 1) for value, step in steps]
    return are_apart(indices, loop, steps, tile) or are_apart(indices, loop, least_steps, tile)


def may_see_a_write(read: Operation, writes: Sequence[Operation], op: pcf.ParallelOp) -> bool:
    """Whether `read` may get what one of `writes` has put in the same reference of `op`.

    This takes it that no two iterations of `op` write one element.
    """
    indices = Indices()
    box = indices.box(slice_of(read))
    tiles = joined(indices, [slice_of(write) for write in writes])
    own = [tile for tile in tiles if indices.box(tile).contains(box)]
    # Outside its own tile, an iteration may find another one's elements.
    if writes and not own:
        return True
    to_read = [*path_to(read, op), read]
    for write in writes:
        to_write = [*path_to(write, op), write]
        shared = [a for a, b in zip(to_read, to_write, strict=False) if a is b]
        if any(_reaches(each.parent, each.parent) for each in to_read[1 : len(shared) + 1]):
            return True
        for loop in shared[1:]:
            if behavior_of(loop).runs is not Runs.ONCE and not (
                len(tiles) == 1 and rounds_are_apart(indices, loop, tiles[0])
            ):
                return True
        first, second = to_write[len(shared)], to_read[len(shared)]
        if first.parent is second.parent:
            may_precede = first.is_before_in_block(second)
        elif first.parent_region() is second.parent_region():
            may_precede = _reaches(first.parent, second.parent)
        else:
            may_precede = shared[-1].name != "scf.if"
        if may_precede and not indices.box(slice_of(write)).is_apart_from(box):
            return True
    return False


def _reaches(start: Block | None, goal: Block | None) -> bool:
    """Whether one branch or more lead from `start` to `goal`."""
    return start is not None and goal in reachable(successors(start))
