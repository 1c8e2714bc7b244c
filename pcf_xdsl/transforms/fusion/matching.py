"""Matches, refusals, and the pattern and the pass that are made of a match and a rewrite."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from pcf_xdsl.analysis.coverage import covers
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.diagnostics import op_name, report
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused, walk

__all__ = ["Refusal"]

_MatchT = TypeVar("_MatchT")


@dataclass(frozen=True)
class Refusal:
    """Why `op` is left where it is. As text, it is the remark that the pass prints.

    Example:
        >>> from pcf_xdsl.transforms.pcf_fuse_consumers import match_consumer
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16,256}')
        >>> found = map(match_consumer, module.walk())
        >>> next(each.reason for each in found if isinstance(each, Refusal))
        'it reduces along dimension 1, which the tiles cut'
    """

    op: Operation
    reason: str

    def __str__(self) -> str:
        return report(self.op, "remark", f"'{op_name(self.op)}' is left outside: {self.reason}")


class Unfusable(Exception):
    """Raised with the reason, inside a matcher, which makes a `Refusal` of it."""


class FusionPattern(RewritePattern, ABC, Generic[_MatchT]):
    @abstractmethod
    def match(self, op: Operation) -> _MatchT | Refusal | None:
        """None for an op that this pattern is not about."""

    @abstractmethod
    def rewrite(self, match: _MatchT, rewriter: PatternRewriter) -> None: ...

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        match = self.match(op)
        if match is not None and not isinstance(match, Refusal):
            self.rewrite(match, rewriter)
            rewriter.has_done_action = True

    def apply(self, module: ModuleOp, remarks: bool) -> None:
        """Rewrite until nothing matches, and then say why."""
        with collector_paused(), deep_stack():
            PatternRewriteWalker(self).rewrite_module(module)
            for op in walk(module) if remarks else ():
                if isinstance(refusal := self.match(op), Refusal):
                    print(refusal, file=sys.stderr)


def require_covered(result: OpResult, assume_covered: bool) -> None:
    if not (assume_covered or covers(result, once=True)):
        problem = "do not overlap" if covers(result) else "cover its result"
        raise Unfusable(
            f"it cannot be shown that the writes of the '{result.op.name}' {problem}; if they "
            "cover it and do not overlap, say so with assume-covered=true"
        )


def accesses_of(
    reference: SSAValue,
) -> tuple[Sequence[pcf.ReadSliceOp], Sequence[pcf.WriteSliceOp]]:
    """The reads and the writes of a reference that nothing else uses."""
    users = [use.operation for use in reference.uses]
    for user in users:
        if not isinstance(user, pcf.ReadSliceOp | pcf.WriteSliceOp):
            raise Unfusable(
                f"a '{op_name(user)}' uses the result's reference, which only pcf.read_slice "
                "and pcf.write_slice may"
            )
    return (
        [user for user in users if isinstance(user, pcf.ReadSliceOp)],
        [user for user in users if isinstance(user, pcf.WriteSliceOp)],
    )
