"""`scf.for` and `scf.while` to branches."""

from typing import cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, i1, i64
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.comparisons import to_signed, to_unsigned

from pcf_xdsl.dialects.extensions.scf import is_unsigned
from pcf_xdsl.support.cfg import (
    append,
    inline_region,
    insert_blocks,
    move_ops,
    replace_with_branch,
    split_after,
)
from pcf_xdsl.support.creating import create
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.lower_scf_to_cf.base import (
    SCFLowering,
    fork,
    jump,
    loop_annotations,
    make_room,
    terminator,
)

# Properties by whether the loop is unsigned.
_LESS_THAN: dict[bool, dict[str, Attribute]] = {
    unsigned: {"predicate": IntegerAttr(arith.CMPI_COMPARISON_OPERATIONS.index(name), i64)}
    for unsigned, name in ((False, "slt"), (True, "ult"))
}
_NO_WRAP: dict[bool, dict[str, Attribute]] = {
    False: {"overflowFlags": arith.IntegerOverflowAttr([arith.IntegerOverflowFlag.NSW])},
    True: {"overflowFlags": arith.IntegerOverflowAttr([arith.IntegerOverflowFlag.NUW])},
}


def _constant(value: SSAValue, width: int, unsigned: bool) -> int | None:
    owner = value.owner
    if type(owner) is arith.ConstantOp and isinstance(number := owner.value, IntegerAttr):
        return (to_unsigned if unsigned else to_signed)(number.value.data, width)
    return None


def _may_wrap(lower: SSAValue, upper: SSAValue, step: SSAValue, unsigned: bool) -> bool:
    """Whether the step after the last iteration may pass the largest value of the type."""
    sized = type(step.type) is not IndexType
    width = cast(IntegerType, step.type).bitwidth if sized else 64
    stride = _constant(step, width, unsigned)
    if stride is not None and stride <= 1:
        return False
    largest = (1 << width) - 1 if unsigned else (1 << width) // 2 - 1
    # An index counts things in memory, so it is far from the limit unless a constant says not.
    unknown = largest if sized or (stride or 0) > largest // 2 else largest // 2
    start, end = _constant(lower, width, unsigned), _constant(upper, width, unsigned)
    last = (unknown if end is None else end) - 1
    if stride is None:
        return last + unknown > largest
    if start is not None:
        last -= (last - start) % stride
    return last + stride > largest


class LowerFor(SCFLowering[scf.ForOp]):
    """
        br ^condition(%lower, inits)
    ^condition(%i, iter_args): cond_br (%i < %upper), ^body, ^continuation
    ^body: ...; br ^condition(%i + %step, yielded)
    ^continuation:                              the results are the iter_args

    Where `%i + %step` could wrap around and stay below `%upper`, the step is cut to `%upper - %i`.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/reduction.mlir")
        >>> PatternRewriteWalker(LowerFor()).rewrite_module(module)
        True
    """

    op_name = scf.ForOp.name

    def lower(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        make_room(op, rewriter)
        lower, upper, step, *inits = op.operands
        unsigned = is_unsigned(op)
        location = op.location
        region = op.regions[0]
        old_exit = terminator(region)
        yielded = tuple(old_exit.operands)
        rewriter.erase(old_exit)

        continuation = split_after(op, rewriter)
        # The blocks are filled while detached, where xDSL has no ancestors to check.
        condition = region.detach_block(region.block)
        body = move_ops(condition.first_op, Block())
        counter, *iter_args = condition.args

        in_range = create(
            arith.CmpiOp, (counter, upper), i1, _LESS_THAN[unsigned], location=location
        )
        (is_in_range,) = in_range.results
        test = fork(location, is_in_range, body, continuation)
        append(condition, rewriter, in_range, test)

        if _may_wrap(lower, upper, step, unsigned):
            distance = arith.SubiOp(upper, counter)
            short_step = arith.MinUIOp(step, distance)
            distance.location = short_step.location = location
            append(body, rewriter, distance, short_step)
            step = short_step.result
        stepped = create(
            arith.AddiOp, (counter, step), step.type, _NO_WRAP[unsigned], location=location
        )
        back_edge = jump(condition, (*stepped.results, *yielded), location)
        if op.attributes:
            back_edge.attributes = loop_annotations(op)
        append(body, rewriter, stepped, back_edge)

        insert_blocks((condition, body), continuation, rewriter)
        replace_with_branch(op, jump(condition, (lower, *inits)), rewriter, iter_args)


class LowerWhile(SCFLowering[scf.WhileOp]):
    """
        br ^before(inits)
    ^before(...): ...; cond_br %condition, ^after(forwarded), ^continuation
    ^after(...): ...; br ^before(yielded)
    ^continuation:                              the results are the forwarded values

    An after region that only yields its arguments, in order, is left out: `^before` is a do-while.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/collatz.mlir")
        >>> PatternRewriteWalker(LowerWhile()).rewrite_module(module)
        True
    """

    op_name = scf.WhileOp.name

    def lower(self, op: scf.WhileOp, rewriter: PatternRewriter) -> None:
        make_room(op, rewriter)
        old_test, old_exit = terminator(op.before_region), terminator(op.after_region)
        condition, *forwarded = old_test.operands
        if any(value.owner is op for value in forwarded):
            raise OpError(op, "forwards its own result; verify-cfg shows such uses")
        after = op.after_region.block
        only_forwards = after.first_op is old_exit and tuple(old_exit.operands) == after.args

        continuation = split_after(op, rewriter)
        before = inline_region(op.before_region, continuation, rewriter)
        if only_forwards:
            back_edge = test = fork(op.location, condition, before, continuation, forwarded)
        else:
            inline_region(op.after_region, continuation, rewriter)
            test = fork(op.location, condition, after, continuation, forwarded)
            back_edge = jump(before, tuple(old_exit.operands), op.location)
            replace_with_branch(old_exit, back_edge, rewriter)
        back_edge.attributes = loop_annotations(op)
        replace_with_branch(old_test, test, rewriter)
        replace_with_branch(op, jump(before, tuple(op.operands)), rewriter, forwarded)
