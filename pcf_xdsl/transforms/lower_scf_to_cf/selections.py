"""`scf.if`, `scf.index_switch` and `scf.execute_region` to branches."""

from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import DenseIntElementsAttr, VectorType, i64
from xdsl.ir import Block, Region
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.support.cfg import (
    append,
    inline_region,
    insert_blocks,
    new_block,
    replace_with_branch,
    replace_with_region,
    split_after,
    wire_exits,
)
from pcf_xdsl.transforms.lower_scf_to_cf.base import (
    SCFLowering,
    can_split_at,
    fork,
    insert_at,
    jump,
    make_room,
)


def _inline_arm(region: Region, join: Block, rewriter: PatternRewriter) -> Block:
    if region.first_block is None:
        return join
    wire_exits(region, scf.YieldOp, join, jump, rewriter)
    return inline_region(region, join, rewriter)


class LowerIf(SCFLowering[scf.IfOp]):
    """
        cond_br %condition, ^then, ^else
    ^then: ...; br ^join(yielded)
    ^else: ...; br ^join(yielded)
    ^join(results): br ^continuation

    With no results, the continuation is the join. With no else region, the join is `^else`.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/collatz.mlir")
        >>> PatternRewriteWalker(LowerIf()).rewrite_module(module)
        True
    """

    op_name = scf.IfOp.name

    def lower(self, op: scf.IfOp, rewriter: PatternRewriter) -> None:
        make_room(op, rewriter)
        join = continuation = split_after(op, rewriter)
        if op.results:
            join = new_block(op.result_types, op.location)
            append(join, rewriter, jump(continuation, (), op.location))
            insert_blocks((join,), continuation, rewriter)
        then_region, else_region = op.regions
        arms = _inline_arm(then_region, join, rewriter), _inline_arm(else_region, join, rewriter)
        (condition,) = op.operands
        replace_with_branch(op, fork(op.location, condition, *arms), rewriter, join.args)


class LowerIndexSwitch(SCFLowering[scf.IndexSwitchOp]):
    """
        switch (index_cast %selector to i64) [default: ^default, 2: ^case]
    ^case: ...; br ^continuation(yielded)
    ^default: ...; br ^continuation(yielded)
    ^continuation(results):

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''%n = arith.constant 4 : index
        ...   scf.index_switch %n default { scf.yield }''')
        >>> PatternRewriteWalker(LowerIndexSwitch()).rewrite_module(module)
        True
    """

    op_name = scf.IndexSwitchOp.name

    def lower(self, op: scf.IndexSwitchOp, rewriter: PatternRewriter) -> None:
        make_room(op, rewriter)
        continuation = split_after(op, rewriter, op.result_types)
        cases = [_inline_arm(region, continuation, rewriter) for region in op.case_regions]
        default = _inline_arm(op.default_region, continuation, rewriter)
        selector = insert_at(InsertPoint.before(op), arith.IndexCastOp(op.arg, i64), op, rewriter)
        values = None
        if cases:
            shape = VectorType(i64, (len(cases),))
            values = DenseIntElementsAttr.from_list(shape, op.cases.get_values())
        switch = cf.SwitchOp(selector, default, (), values, cases, [()] * len(cases))
        replace_with_branch(op, switch, rewriter, continuation.args)


class LowerExecuteRegion(SCFLowering[scf.ExecuteRegionOp]):
    """
        br ^entry
    ^entry: ...; br ^continuation(yielded)      for each scf.yield
    ^continuation(results):

    The op stays where its own block must stay whole.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, "pcf-group")
        >>> PatternRewriteWalker(LowerExecuteRegion()).rewrite_module(module)
        True
    """

    op_name = scf.ExecuteRegionOp.name

    def lower(self, op: scf.ExecuteRegionOp, rewriter: PatternRewriter) -> None:
        if can_split_at(op):
            replace_with_region(op, op.region, scf.YieldOp, jump, rewriter)
