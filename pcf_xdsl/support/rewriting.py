"""Walking and rewriting without recursion, dead-code removal or lost locations."""

import gc
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern


def walk(root: Operation) -> Iterator[Operation]:
    """`root` and all ops in it, in the order of the text, at any nesting depth."""
    stack = [root]
    while stack:
        op = stack.pop()
        yield op
        for region in reversed(op.regions):
            for block in reversed(region.blocks):
                stack.extend(reversed(block.ops))


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def rewriter_at(op: Operation) -> PatternRewriter:
    """A rewriter that inserts before `op` and gives what it inserts the location of `op`."""
    rewriter = PatternRewriter(op)
    location = op.location

    def locate(new_op: Operation) -> None:
        if isinstance(new_op.location, UnknownLoc):
            new_op.location = location

    if not isinstance(location, UnknownLoc):
        rewriter.operation_insertion_handler.append(locate)
    return rewriter


def rewrite_each(ops: Iterable[Operation], *patterns: RewritePattern) -> None:
    """Offer each op that is still in a block once to the patterns, until one acts.

    xDSL's greedy driver would also delete dead ops, which a lowering must not do.
    """
    with collector_paused():
        for op in list(ops):
            if op.parent is None:
                continue
            rewriter = rewriter_at(op)
            for pattern in patterns:
                pattern.match_and_rewrite(op, rewriter)
                if rewriter.has_done_action:
                    break


@contextmanager
def collector_paused() -> Generator[None]:
    """Keep Python's cycle collector from rescanning a growing module, which is superlinear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
