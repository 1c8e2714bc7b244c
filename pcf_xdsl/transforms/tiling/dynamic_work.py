"""`min-work` for a group whose sizes are known only when it runs."""

from collections.abc import Sequence
from math import ceil

from pcf_xdsl.builders.code import Code
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.transforms.tiling.costs import body_cost
from pcf_xdsl.transforms.tiling.loops import Member
from pcf_xdsl.transforms.tiling.tiles import extent


def worthwhile_tiles(
    members: Sequence[Member], sizes: Sequence[int], min_work: int
) -> tuple[list[Mixed], int]:
    """The sizes of the tiles, and how many of them it takes to be worth a team.

    Where the work of a tile depends on a dynamic size, the tile grows until it has `min_work`,
    along the dimensions in which its shape is dynamic anyway.
    """
    code, first = Code.before(members[-1].view.op), members[0]
    grown: list[Mixed] = list(sizes)
    if isinstance(work := _work(code, members, sizes), int):
        return grown, max(2, ceil(min_work / max(1, work)))
    taken = grown.copy()
    for dim, loop in reversed(list(enumerate(first.loops))):
        if sizes[dim] > 1 and first.view.loop_sizes()[loop] is None:
            layer = code.max(1, _work(code, members, [*taken[:dim], 1, *taken[dim + 1 :]]))
            grown[dim] = code.max(sizes[dim], code.div(min_work, layer))
            taken[dim] = code.min(grown[dim], extent(code, first.view, loop))
    return grown, 2


def _work(code: Code, members: Sequence[Member], sizes: Sequence[Mixed]) -> Mixed:
    """The scalar operations of one tile."""

    def of(member: Member) -> Mixed:
        view, tiled = member.view, dict(zip(member.loops, sizes, strict=True))
        lengths = [tiled.get(loop) or extent(code, view, loop) for loop in range(view.num_loops)]
        return code.product([ceil(max(1, body_cost(view))), *lengths])

    return code.sum(map(of, members))
