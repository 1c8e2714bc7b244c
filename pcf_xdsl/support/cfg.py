"""Splitting blocks, inlining regions and wiring their exits, for any dialect of branches.

Each function takes time in proportion to what it moves, never to the size of the region. A pass
is therefore linear if it takes the ops of a block last to first, and each op before those in it.
"""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.support.diagnostics import OpError

Jump = Callable[[Block, Sequence[SSAValue]], Operation]
"""Builds an unconditional branch, as in `lambda to, values: cf.BranchOp(to, *values)`."""


def block_of(op: Operation) -> Block:
    if op.parent is None:
        raise OpError(op, "is in no block; insert it into one first")
    return op.parent


def new_block(arg_types: Iterable[Attribute], location: LocationAttr) -> Block:
    block = Block(arg_types=arg_types)
    for argument in block.args:
        argument.location = location
    return block


def move_ops(first: Operation | None, target: Block) -> Block:
    """Move `first` and the ops that follow it to the end of `target`, and return that.

    Do it before inserting `target`, since xDSL visits all a block's ancestors for each op it gains.
    """
    while first is not None and (source := first.parent) is not None:
        following = first.next_op
        target.add_op(source.detach_op(first))
        first = following
    return target


def insert_blocks(blocks: Sequence[Block], before: Block, rewriter: PatternRewriter) -> None:
    _region_of(before).insert_block_before(blocks, before)
    for block in blocks:
        rewriter.handle_block_creation(block)
    rewriter.has_done_action = True


def _region_of(block: Block) -> Region:
    if block.parent is None:
        raise ValueError("the block is in no region")
    return block.parent


def append(block: Block, rewriter: PatternRewriter, *ops: Operation) -> None:
    """Insert `ops` at the end of `block`, as `rewriter.insert` does at twice the cost."""
    for op in ops:
        block.add_op(op)
        rewriter.handle_operation_insertion(op)
    rewriter.has_done_action = True


def split_after(
    op: Operation, rewriter: PatternRewriter, arg_types: Iterable[Attribute] = ()
) -> Block:
    """Move what follows `op` to a new block, leaving `op` last in its own."""
    block = block_of(op)
    continuation = move_ops(op.next_op, new_block(arg_types, op.location))
    _region_of(block).insert_block_after(continuation, block)
    rewriter.handle_block_creation(continuation)
    rewriter.has_done_action = True
    return continuation


def inline_region(region: Region, before: Block, rewriter: PatternRewriter) -> Block:
    """Move the blocks of `region` in front of `before`, and return the first of them.

    For a region with no blocks that is `before` itself, where control would go next.
    """
    entry = region.first_block
    region.move_blocks_before(before)
    rewriter.has_done_action = True
    return before if entry is None else entry


def replace_with_branch(
    op: Operation, branch: Operation, rewriter: PatternRewriter, results: Sequence[SSAValue] = ()
) -> None:
    """Put `branch` in the place and at the location of `op`, whose results become `results`."""
    # The steps of `rewriter.replace`, without its layers of calls: this is the hot path.
    if type(op.location) is not UnknownLoc:
        branch.location = op.location
    block = block_of(op)
    block.insert_op_before(branch, op)
    rewriter.handle_operation_insertion(branch)
    if op.results:
        rewriter.handle_operation_replacement(op, results)
        for old, new in zip(op.results, results, strict=True):
            rewriter.replace_all_uses_with(old, new)
    rewriter.handle_operation_removal(op)
    block.detach_op(op).erase()
    rewriter.has_done_action = True


def wire_exits(
    region: Region, exit_type: type[Operation], target: Block, jump: Jump, rewriter: PatternRewriter
) -> None:
    """Turn each `exit_type` that ends a block of `region` into a jump with the same operands."""
    block = region.first_block
    while block is not None:
        if isinstance(last := block.last_op, exit_type):
            branch = jump(target, tuple(last.operands))
            if region.parent is not None:
                branch.location = region.parent.location  # for an implicit exit, which has none
            replace_with_branch(last, branch, rewriter)
        block = block.next_block


def replace_with_region(
    op: Operation,
    region: Region,
    exit_type: type[Operation],
    jump: Jump,
    rewriter: PatternRewriter,
    entry_values: Sequence[SSAValue] = (),
) -> Block:
    """Run `region` in the place of `op`, and return the block that takes over its results.

    before; jump ^entry(entry_values)
    ^entry: ...; jump ^continuation(operands of an exit)
    ^continuation(results): after
    """
    continuation = split_after(op, rewriter, op.result_types)
    wire_exits(region, exit_type, continuation, jump, rewriter)
    entry = inline_region(region, continuation, rewriter)
    replace_with_branch(op, jump(entry, entry_values), rewriter, continuation.args)
    return continuation
