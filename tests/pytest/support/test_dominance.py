import random

import pytest
from xdsl.dialects.test import TestTermOp as Terminator
from xdsl.ir import Block, Region

from pcf_xdsl.support.dominance import DominatorTree, reverse_post_order


def graph(edges):
    blocks = [Block() for _ in edges]
    for block, targets in zip(blocks, edges, strict=True):
        block.add_op(Terminator.create(successors=[blocks[target] for target in targets]))
    return Region(blocks), blocks


def reached(edges, without=None):
    seen, stack = set(), [0]
    while stack:
        node = stack.pop()
        if node != without and node not in seen:
            seen.add(node)
            stack += edges[node]
    return seen


@pytest.mark.parametrize("seed", range(5))
def test_dominance_agrees_with_its_definition(seed):
    rng = random.Random(seed)
    for _ in range(60):
        count = rng.randint(1, 14)
        edges = [rng.choices(range(count), k=rng.choice((0, 1, 2, 2, 3))) for _ in range(count)]
        region, blocks = graph(edges)
        tree, order = DominatorTree(region), reverse_post_order(region)
        reachable = reached(edges)
        assert sorted(map(blocks.index, order)) == sorted(reachable)
        for a, first in enumerate(blocks):
            assert tree.is_reachable(first) == (a in reachable)
            avoiding = reached(edges, without=a)
            for b, second in enumerate(blocks):
                assert tree.dominates(first, second) == (b not in avoiding), edges
                if b in reachable - avoiding:
                    assert order.index(first) <= order.index(second)


def test_a_join_comes_after_all_its_predecessors():
    region, blocks = graph([[3, 2], [], [1], [2, 1]])
    assert reverse_post_order(region) == [blocks[i] for i in (0, 3, 2, 1)]


def test_a_long_chain_with_early_exits():
    count = 5000
    region, blocks = graph([[i + 1, count] for i in range(count)] + [[]])
    tree = DominatorTree(region)
    assert tree.dominates(blocks[1], blocks[-2])
    assert not tree.dominates(blocks[1], blocks[-1])
    assert reverse_post_order(region) == blocks


def test_an_empty_region_has_no_order():
    assert reverse_post_order(Region()) == []
