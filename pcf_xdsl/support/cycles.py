"""The cycles of a graph, such as that of calls or of branches."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

_Node = TypeVar("_Node")


def components(
    nodes: Iterable[_Node], successors: Callable[[_Node], Sequence[_Node]]
) -> list[list[_Node]]:
    """The nodes, in groups that reach each other; each after the groups that it reaches."""
    # Tarjan's algorithm, with a stack of its own.
    groups: list[list[_Node]] = []
    low: dict[_Node, int] = {}
    unplaced: list[_Node] = []
    placed = sys.maxsize
    frames: list[tuple[_Node | None, int, Iterator[_Node]]] = [(None, 0, iter(nodes))]
    while frames:
        node, depth, targets = frames[-1]
        target = next(targets, None)
        if target is not None and target not in low:
            low[target] = len(unplaced)
            frames.append((target, len(unplaced), iter(successors(target))))
            unplaced.append(target)
        elif target is not None:
            if node is not None:
                low[node] = min(low[node], low[target])
        elif frames.pop() and node is not None:
            if low[node] == depth:
                groups.append(unplaced[depth:])
                low.update(dict.fromkeys(groups[-1], placed))
                del unplaced[depth:]
            elif (source := frames[-1][0]) is not None:
                low[source] = min(low[source], low[node])
    return groups


def on_cycles(nodes: Iterable[_Node], successors: Callable[[_Node], Sequence[_Node]]) -> set[_Node]:
    """The nodes that reach themselves."""
    groups = components(nodes, successors)
    return {node for g in groups if len(g) > 1 or g[0] in successors(g[0]) for node in g}
