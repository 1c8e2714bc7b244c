"""A layered layout for a directed graph, after Sugiyama, Tagawa and Toda.

Boxes sit in the even rows. Each edge has a place of its own in every row that it passes, and its
label in the first of them, so that nothing is drawn over anything else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median

_BOX_GAP = 28
_EDGE_GAP = 14
_ROW_GAP = 22
_SWEEPS = 4


@dataclass(eq=False)
class Place:
    """A box, or a point of an edge. `x` is its middle and `y` its top."""

    width: float
    height: float
    is_box: bool = False
    row: int = 0
    x: float = 0
    y: float = 0
    row_bottom: float = 0
    above: list["Place"] = field(default_factory=list["Place"])
    below: list["Place"] = field(default_factory=list["Place"])


@dataclass(frozen=True)
class Route:
    """The places of an edge from top to bottom, its two boxes included."""

    places: list[Place]
    upwards: bool


def lay_out(
    boxes: Sequence[Place], edges: Sequence[tuple[int, int]], labels: Sequence[Place]
) -> tuple[list[Route], float, float]:
    """Place boxes and labels. Returns each edge's route, and the width and height of it all.

    No edge may lead from a box to itself.
    """
    order = _reverse_post_order(len(boxes), edges)
    downwards = [(a, b) if order[a] < order[b] else (b, a) for a, b in edges]
    for top, bottom in sorted(downwards, key=lambda edge: order[edge[0]]):
        boxes[bottom].row = max(boxes[bottom].row, boxes[top].row + 2)

    rows: list[list[Place]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for index in order:
        rows[boxes[index].row].append(boxes[index])
    routes: list[Route] = []
    for edge, (top, bottom), label in zip(edges, downwards, labels, strict=True):
        between = [label, *(Place(0, 0) for _ in range(boxes[top].row + 2, boxes[bottom].row))]
        for row, place in enumerate(between, boxes[top].row + 1):
            rows[row].append(place)
        routes.append(Route([boxes[top], *between, boxes[bottom]], edge[0] != top))
        for upper, lower in pairwise(routes[-1].places):
            upper.below.append(lower)
            lower.above.append(upper)

    _order_rows(rows)
    return routes, _place_across(rows), _place_down(rows)


def _reverse_post_order(count: int, edges: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Each node's number, in that order. Only an edge that closes a cycle leads to a lower one."""
    successors: list[list[int]] = [[] for _ in range(count)]
    for source, target in edges:
        successors[source].append(target)
    seen: set[int] = set()
    finished: list[int] = []
    stack = [(-1, iter(range(count)))]
    while stack:
        node = next((n for n in stack[-1][1] if n not in seen), None)
        if node is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(node)
            stack.append((node, iter(successors[node][::-1])))
    return {node: number for number, node in enumerate(reversed(finished[:-1]))}


def _order_rows(rows: list[list[Place]]) -> None:
    """Sort each row by the mean position of its neighbours, which removes most crossings."""
    position = {place: index for row in rows for index, place in enumerate(row)}
    for sweep in range(_SWEEPS + 1):
        down = sweep % 2 == 0
        for row in rows if down else reversed(rows):
            keys = {
                place: fmean(position[other] for other in others)
                for place in row
                if (others := place.above if down else place.below)
            }
            # A place with no neighbour on that side stays where it is.
            moved = iter(sorted(keys, key=keys.__getitem__))
            row[:] = [next(moved) if place in keys else place for place in row]
            position.update((place, index) for index, place in enumerate(row))


def _place_across(rows: list[list[Place]]) -> float:
    for sweep in range(2 * _SWEEPS + 1):
        down = sweep % 2 == 0
        for row in rows if down else reversed(rows):
            neighbours = ((p.above if down else p.below) or [p] for p in row)
            _pack(row, [median(other.x for other in others) for others in neighbours])
    places = [place for row in rows for place in row]
    left = min(place.x - place.width / 2 for place in places)
    for place in places:
        place.x -= left
    return max(place.x + place.width / 2 for place in places)


def _pack(row: list[Place], wanted: list[float]) -> None:
    """The least-squares fit to `wanted` that keeps the row's order and gaps."""
    offsets = [0.0]
    for left, right in pairwise(row):
        gap = _BOX_GAP if left.is_box or right.is_box else _EDGE_GAP
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + gap)
    # Places that would overlap move as one run, to the mean of their wishes.
    runs: list[tuple[float, int]] = []
    for x, offset in zip(wanted, offsets, strict=False):
        total, count = x - offset, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            total, count = total + runs[-1][0], count + runs.pop()[1]
        runs.append((total, count))
    starts = (total / count for total, count in runs for _ in range(count))
    for place, start, offset in zip(row, starts, offsets, strict=False):
        place.x = start + offset


def _place_down(rows: list[list[Place]]) -> float:
    y = 0.0
    for row in rows:
        height = max((place.height for place in row), default=0)
        for place in row:
            place.y, place.row_bottom = y, y + height
        y += height + _ROW_GAP
    return y - _ROW_GAP
