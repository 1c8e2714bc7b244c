"""Walking and rewriting without recursion, dead-code removal or lost locations."""

import gc
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern

_OpT = TypeVar("_OpT", bound=Operation)
_PatternT = TypeVar("_PatternT", bound=RewritePattern)


def walk(root: Operation) -> Iterator[Operation]:
    """`root` and all ops in it, in the order of the text, at any nesting depth."""
    stack = [root]
    while stack:
        op = stack.pop()
        yield op
        for region in reversed(op.regions):
            # By their links, which is several times faster than xDSL's iterators.
            block = region.last_block
            while block is not None:
                inner = block.last_op
                while inner is not None:
                    stack.append(inner)
                    inner = inner.prev_op
                block = block.prev_block


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    while (block := op.parent) is not None and (region := block.parent) is not None:
        if (parent := region.parent) is None:
            return
        yield (op := parent)


def _locator(op: Operation) -> Callable[[Operation], None]:
    location = op.location

    def locate(new_op: Operation) -> None:
        if type(new_op.location) is UnknownLoc:
            new_op.location = location

    return locate


def rewriter_at(op: Operation, listener: PatternRewriterListener | None = None) -> PatternRewriter:
    """A rewriter that inserts before `op` and gives what it inserts the location of `op`."""
    rewriter = PatternRewriter(op)
    if type(op.location) is not UnknownLoc:
        rewriter.operation_insertion_handler.append(_locator(op))
    if listener is not None:
        rewriter.extend_from_listener(listener)
    return rewriter


def keeping_location(
    rewrite: Callable[[_PatternT, _OpT, PatternRewriter], None],
) -> Callable[[_PatternT, _OpT, PatternRewriter], None]:
    """Make a pattern give new ops the location of its op, which xDSL's own drivers do not."""

    @wraps(rewrite)
    def located(pattern: _PatternT, op: _OpT, rewriter: PatternRewriter) -> None:
        handlers = rewriter.operation_insertion_handler
        rewriter.operation_insertion_handler = [_locator(op), *handlers]
        try:
            rewrite(pattern, op, rewriter)
        finally:
            rewriter.operation_insertion_handler = handlers

    return located


def rewrite_each(
    ops: Iterable[Operation], *patterns: RewritePattern, within: PatternRewriter | None = None
) -> None:
    """Offer each op that is still in a block once to the patterns, until one acts.

    xDSL's greedy driver would also delete dead ops, which a lowering must not do. A pattern
    that rewrites other ops than its own gives its rewriter as `within`, for its driver to hear.
    """
    with collector_paused():
        for op in list(ops):
            if op.parent is None:
                continue
            rewriter = rewriter_at(op, within)
            for pattern in patterns:
                pattern.match_and_rewrite(op, rewriter)
                if rewriter.has_done_action:
                    if within is not None:
                        within.has_done_action = True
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
