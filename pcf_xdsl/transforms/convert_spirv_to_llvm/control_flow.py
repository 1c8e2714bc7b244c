"""Selections and loops to plain blocks, and SPIR-V's terminators to LLVM's."""

from collections.abc import Iterator

from xdsl.dialects import llvm
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import Pure

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.llvm import SwitchOp, br, cond_br
from pcf_xdsl.dialects.spirv.control_flow import BranchingOp, ConstructOp, ReturningOp
from pcf_xdsl.dialects.spirv.spec_constants import SpecConstantOperationOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.support.cfg import block_of, replace_with_branch, replace_with_region


def region_ops(function: spirv.FuncOp) -> Iterator[Operation]:
    """The ops to flatten, in the order that keeps splitting linear: outer first, last first."""
    stack = [op for block in function.body.blocks for op in block.ops if op.regions]
    while stack:
        op = stack.pop()
        if isinstance(op, ConstructOp | SpecConstantOperationOp):
            yield op
        if isinstance(op, ConstructOp) and not _does_nothing(op):
            stack += [inner for block in op.body.blocks for inner in block.ops if inner.regions]


def _is_pure(op: Operation) -> bool:
    return op.has_trait(Pure, value_if_unregistered=False)


def _does_nothing(op: ConstructOp) -> bool:
    header = op.body.first_block
    if header is None:
        return True
    return (
        not op.results
        and header.next_block is op.body.last_block
        and all(isinstance(inner, BranchingOp) or _is_pure(inner) for inner in header.ops)
    )


class FlattenConstruct(RewritePattern):
    """The current block takes over a selection's header or a loop's entry block.

    before; the ops of the first block, and its branch
    ^others: ...
    ^merge: spirv.Branch ^continuation(operands of spirv.mlir.merge)
    ^continuation(results): after

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/shader.mlir")
        >>> PatternRewriteWalker(FlattenConstruct()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ConstructOp, rewriter: PatternRewriter, /) -> None:
        first, current = op.body.first_block, block_of(op)
        if first is None or _does_nothing(op):
            rewriter.erase(op)
            return
        replace_with_region(op, op.body, spirv.MergeOp, spirv.BranchOp, rewriter)
        rewriter.erase(next(reversed(current.ops)))
        rewriter.inline_block(first, InsertPoint.at_end(current))


class InlineSpecConstantOperation(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SpecConstantOperationOp, rewriter: PatternRewriter, /) -> None:
        wrapped, terminator = op.body.ops
        rewriter.erase(terminator)
        wrapped.detach()
        rewriter.replace(op, wrapped)


class LowerTerminator(RewritePattern):
    """A SPIR-V branch, switch or return becomes its like in the llvm dialect.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/shader.mlir")
        >>> PatternRewriteWalker(LowerTerminator()).rewrite_module(module)
        True
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        match op:
            case spirv.BranchOp():
                new_op = br(op.target, op.arguments)
            case spirv.BranchConditionalOp():
                true, false = op.edges
                weights = None if op.branch_weights is None else words(op.branch_weights)
                new_op = cond_br(op.condition, *true, *false, weights=weights)
            case spirv.SwitchOp():
                default, *edges = op.edges
                cases = [(value, *edge) for value, edge in zip(op.case_values, edges, strict=True)]
                new_op = SwitchOp(op.selector, *default, cases)
            case ReturningOp():
                new_op = llvm.ReturnOp(*op.operands)
            case spirv.UnreachableOp():
                new_op = llvm.UnreachableOp()
            case _:
                return
        replace_with_branch(op, new_op, rewriter)
