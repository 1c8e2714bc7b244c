"""All of scf to cf.

Each lowered op is a subgraph with one entry and one exit: control enters from the ops that came
before it, and leaves to a continuation block that holds those that came after. So the patterns
need know nothing of what is nested in an op or around it, and work in any order.
"""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.transforms.lower_scf_to_cf.base import SCFLowering
from pcf_xdsl.transforms.lower_scf_to_cf.loops import LowerFor, LowerWhile
from pcf_xdsl.transforms.lower_scf_to_cf.parallel import ForallToParallel, ParallelToFor
from pcf_xdsl.transforms.lower_scf_to_cf.selections import (
    LowerExecuteRegion,
    LowerIf,
    LowerIndexSwitch,
)

__all__ = [
    "ForallToParallel",
    "LowerExecuteRegion",
    "LowerFor",
    "LowerIf",
    "LowerIndexSwitch",
    "LowerSCF",
    "LowerSCFToCFPass",
    "LowerWhile",
    "ParallelToFor",
]

_PATTERNS: dict[str, SCFLowering[Any]] = {
    pattern.op_name: pattern
    for pattern in (
        ForallToParallel(),
        ParallelToFor(),
        LowerFor(),
        LowerWhile(),
        LowerIf(),
        LowerIndexSwitch(),
        LowerExecuteRegion(),
    )
}


class LowerSCF(RewritePattern):
    """All seven patterns in one.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> PatternRewriteWalker(LowerSCF()).rewrite_module(module)
        True
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (pattern := _PATTERNS.get(op.name)) is not None:
            pattern.match_and_rewrite(op, rewriter)


def _checked_ops(root: Operation) -> list[Operation]:
    """The ops to lower: in each block the last first, and each before the ops in it.

    In this order a split moves only the ops up to the previous split, and nothing is inserted
    deep in a nest, where each insertion visits every ancestor.
    """
    found: list[Operation] = []
    stack = [root]
    while stack:
        op = stack.pop()
        if (pattern := _PATTERNS.get(op.name)) is not None:
            pattern.check(op)
            found.append(op)
        elif op.name == UnregisteredOp.name and op_name(op).startswith("scf."):
            raise OpError(op, "is not registered, so it cannot be lowered; see pcf_xdsl.register")
        for region in op.regions:
            block = region.first_block
            while block is not None:
                inner = block.first_op
                while inner is not None:
                    if inner.regions:
                        stack.append(inner)
                    inner = inner.next_op
                block = block.next_block
    return found


@dataclass(frozen=True)
class LowerSCFToCFPass(ModulePass):
    """Lower every scf op to cf branches, in time linear in the size of the module.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/collatz.mlir")
        >>> "scf.while" in str(pcf_xdsl.lower(module, "lower-scf-to-cf"))
        False
    """

    name = "lower-scf-to-cf"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            pending = _checked_ops(op)[::-1]
            if not pending:
                return
            rewriter = PatternRewriter(InsertPoint.at_end(op.body.block))
            while pending:
                next_op = pending.pop()
                if simpler := _PATTERNS[next_op.name].lower(next_op, rewriter):
                    pending.extend(reversed(simpler))
