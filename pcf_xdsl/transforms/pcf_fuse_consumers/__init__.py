"""`pcf-fuse-consumers`: ops that use the results of a `pcf.loop` or `pcf.generic` move into it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.support.rewriting import ancestors, rewriter_at
from pcf_xdsl.transforms.fusion.matching import FusionPattern, Refusal, Unfusable
from pcf_xdsl.transforms.pcf_fuse_consumers.reshaping import (
    Reshaping,
    ReshapingConsumer,
    fuse_reshaping,
    match_reshaping,
)
from pcf_xdsl.transforms.pcf_fuse_consumers.tiled import (
    StructuredConsumer,
    fuse_structured,
    match_structured,
)

__all__ = [
    "Consumer",
    "FuseConsumer",
    "PCFFuseConsumersPass",
    "Refusal",
    "fuse_consumer",
    "match_consumer",
]

Consumer = StructuredConsumer | ReshapingConsumer
"""A match: its `op` can move into its `loop`. It holds until the IR changes."""


def match_consumer(op: Operation, *, assume_covered: bool = False) -> Consumer | Refusal | None:
    """Whether `op` can move into the last PCF op that gives it a tensor.

    Args:
        op: Any op.
        assume_covered: Promise that the iterations' slices cover the result and do not overlap.

    Returns:
        A `Consumer`, or a `Refusal` with the reason; the IR is not changed.
        None unless `op` is a structured op, a slice or a collapse of such a tensor.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> found = [match_consumer(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Consumer))
    """
    loops = [
        value.owner
        for value in op.operands
        if isinstance(value.owner, pcf.ParallelOp) and isinstance(value.type, TensorType)
    ]
    view = structured(op) if loops else None
    if not loops or not (view or isinstance(op, Reshaping)):
        return None
    if (block := op.parent) is None or not (near := [one for one in loops if one.parent is block]):
        if not view or any(isinstance(outer, pcf.ParallelOp) for outer in ancestors(op)):
            return None
        return Refusal(op, f"it is not in the block of the '{loops[0].name}'")
    loop = max(near, key=block.get_operation_index) if len(near) > 1 else near[0]
    try:
        if isinstance(op, Reshaping):
            return match_reshaping(op, loop)
        return match_structured(view, loop, assume_covered) if view else None
    except Unfusable as reason:
        return Refusal(op, str(reason))


def fuse_consumer(match: Consumer, rewriter: PatternRewriter | None = None) -> None:
    """Move a consumer into its PCF op. Both ops are replaced.

    Args:
        match: What `match_consumer` gave, with no change to the IR since.
        rewriter: Inside a pattern, that pattern's rewriter.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> found = [match_consumer(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Consumer))
        >>> fuse_consumer(match)
    """
    rewriter = rewriter_at(match.op, rewriter)
    if isinstance(match, StructuredConsumer):
        fuse_structured(match, rewriter)
    else:
        fuse_reshaping(match, rewriter)


@dataclass(frozen=True)
class FuseConsumer(FusionPattern[Consumer]):
    """`match_consumer` and `fuse_consumer`, as a pattern.

    Args:
        assume_covered: Promise that the iterations' slices cover the result and do not overlap.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> PatternRewriteWalker(FuseConsumer()).rewrite_module(module)
        True
    """

    assume_covered: bool = False

    def match(self, op: Operation) -> Consumer | Refusal | None:
        return match_consumer(op, assume_covered=self.assume_covered)

    def rewrite(self, match: Consumer, rewriter: PatternRewriter) -> None:
        fuse_consumer(match, rewriter)


@dataclass(frozen=True)
class PCFFuseConsumersPass(ModulePass):
    """Moves an op that uses the result of a PCF op into that op, where that is safe.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> str(pcf_xdsl.lower(module, "pcf-fuse-consumers")) != str(module)
        True
    """

    name = "pcf-fuse-consumers"

    assume_covered: bool = False
    """Promise that the workers' slices cover each result and do not overlap."""
    remarks: bool = True
    """Say on standard error why an op is left outside."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        FuseConsumer(self.assume_covered).apply(op, self.remarks)
