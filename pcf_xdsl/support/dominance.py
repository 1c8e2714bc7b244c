"""Block order and dominance within one region, in near-linear time and without recursion."""

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Region


def successors(block: Block) -> Sequence[Block]:
    last = block.last_op
    return () if last is None else tuple(last.successors)


def reachable(starts: Iterable[Block], stopping_at: Block | None = None) -> dict[Block, None]:
    """`starts` and the blocks that branches lead to from them, but for those of `stopping_at`."""
    found = dict.fromkeys(starts)
    pending = list(found)
    for block in pending:
        for successor in () if block is stopping_at else successors(block):
            if successor not in found:
                found[successor] = None
                pending.append(successor)
    return found


def _depth_first(region: Region) -> tuple[dict[Block, Block], list[Block]]:
    """Each reachable block's parent in the search, keyed in pre-order; and the post-order."""
    entry = region.first_block
    if entry is None:
        return {}, []
    parents = {entry: entry}
    post_order: list[Block] = []
    # Last successor first, so that the reverse post-order has `then` before `else`.
    stack = [(entry, reversed(successors(entry)))]
    while stack:
        block, pending = stack[-1]
        for successor in pending:
            if successor not in parents:
                parents[successor] = block
                stack.append((successor, reversed(successors(successor))))
                break
        else:
            post_order.append(block)
            stack.pop()
    return parents, post_order


def reverse_post_order(region: Region) -> list[Block]:
    """The blocks that the entry reaches, each after all the blocks that dominate it."""
    return _depth_first(region)[1][::-1]


def _immediate_dominators(parent: Sequence[int], predecessors: Sequence[list[int]]) -> list[int]:
    """Lengauer and Tarjan's algorithm, on nodes numbered in pre-order from the root, 0.

    The shorter iterative algorithm is quadratic on many early exits to one block.
    """
    count = len(parent)
    semi = list(range(count))
    lowest = list(range(count))
    ancestor = [-1] * count
    dominator = [0] * count
    waiting: list[list[int]] = [[] for _ in range(count)]

    def lowest_above(node: int) -> int:
        path: list[int] = []
        top = node
        while ancestor[top] >= 0 and ancestor[ancestor[top]] >= 0:
            path.append(top)
            top = ancestor[top]
        for below in reversed(path):
            above = ancestor[below]
            if semi[lowest[above]] < semi[lowest[below]]:
                lowest[below] = lowest[above]
            ancestor[below] = ancestor[above]
        return lowest[node]

    for node in range(count - 1, 0, -1):
        semi[node] = min(semi[lowest_above(source)] for source in predecessors[node])
        waiting[semi[node]].append(node)
        ancestor[node] = parent[node]
        for other in waiting[parent[node]]:
            low = lowest_above(other)
            dominator[other] = low if semi[low] < semi[other] else parent[node]
        waiting[parent[node]].clear()
    for node in range(1, count):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]
    return dominator


class DominatorTree:
    """Which blocks of a region lie on every path from its entry to which; queries are O(1)."""

    def __init__(self, region: Region) -> None:
        parents, _ = _depth_first(region)
        number = {block: index for index, block in enumerate(parents)}
        predecessors: list[list[int]] = [[] for _ in number]
        for block, index in number.items():
            for successor in successors(block):
                predecessors[number[successor]].append(index)
        dominator = _immediate_dominators([number[p] for p in parents.values()], predecessors)

        # Give each subtree a range that holds those of its children.
        size = [1] * len(number)
        for node in range(len(number) - 1, 0, -1):
            size[dominator[node]] += size[node]
        start = [0] * len(number)
        next_free = [1] * len(number)
        depth = [0] * len(number)
        for node in range(1, len(number)):
            depth[node] = depth[dominator[node]] + 1
            start[node] = next_free[dominator[node]]
            next_free[dominator[node]] += size[node]
            next_free[node] = start[node] + 1
        self._subtree = {b: range(start[i], start[i] + size[i]) for b, i in number.items()}
        blocks = list(number)
        self.parents = {blocks[node]: blocks[dominator[node]] for node in range(1, len(blocks))}
        """For each block that is reached, but the entry, the nearest other that dominates it."""
        self.depths = dict(zip(number, depth, strict=True))
        """For each block that is reached, how many others dominate it."""

    def is_reachable(self, block: Block) -> bool:
        return block in self._subtree

    def dominates(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` passes `first`, which holds if there is no path."""
        inner = self._subtree.get(second)
        return inner is None or inner.start in self._subtree.get(first, ())


def loop_headers(region: Region) -> dict[Block, Block]:
    """For each block on a cycle, the first block of the innermost loop around it.

    A loop that can be entered at several blocks may take in some that only lead to it.
    """
    position = {block: number for number, block in enumerate(reverse_post_order(region))}
    headers: dict[Block, Block] = {}
    for header, first in position.items():
        body, pending = set[Block](), list(header.predecessors())
        for block in pending:
            if block not in body and position.get(block, -1) >= first:
                body.add(block)
                pending += () if block is header else block.predecessors()
        headers |= dict.fromkeys(body, header)
    return headers
