"""Erasing what a rewrite has left without a use."""

from collections.abc import Iterable

from xdsl.ir import OpResult
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.analysis import is_pure
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import rewriter_at, walk


def erase_unused(values: Iterable[Mixed], listener: PatternRewriter | None = None) -> None:
    """Erase the pure ops that gave `values` if nothing uses them, and so on for their operands."""
    pending = list(values)
    for value in pending:
        if not isinstance(value, OpResult) or (op := value.op).parent is None:
            continue
        if all(result.first_use is None for result in op.results) and is_pure(op):
            pending += [operand for inner in walk(op) for operand in inner.operands]
            rewriter_at(op, listener).erase(op)
