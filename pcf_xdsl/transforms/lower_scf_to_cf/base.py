"""What the scf patterns share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar, cast

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, UnregisteredAttr
from xdsl.ir import (
    Attribute,
    Block,
    Operation,
    Region,
    SSAValue,
    TypeAttribute,
)
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.dialects.extensions.scf import ExecuteRegionOp
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.creating import create, segments
from pcf_xdsl.support.regions import allows_more_blocks, check_regions

OpT = TypeVar("OpT", bound=Operation)


class SCFLowering(RewritePattern, Generic[OpT]):
    """Lowers one kind of op. The two steps are apart so that a pass can check every op first."""

    op_name: ClassVar[str]

    def check(self, op: OpT) -> None:
        """Raise if `op` cannot be lowered, and change nothing."""
        check_regions(op)

    @abstractmethod
    def lower(self, op: OpT, rewriter: PatternRewriter) -> Sequence[Operation] | None:
        """Lower `op`, and return the simpler scf ops that it became, if any, outermost first."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name == self.op_name:
            self.check(cast(OpT, op))
            self.lower(cast(OpT, op), rewriter)


def can_split_at(op: Operation) -> bool:
    region = block_of(op).parent
    return region is not None and allows_more_blocks(region)


def insert_at(point: InsertPoint, new_op: OpT, origin: Operation, rewriter: PatternRewriter) -> OpT:
    """Insert `new_op` with the location of `origin`, which xDSL's own drivers do not pass on."""
    new_op.location = origin.location
    return rewriter.insert(new_op, point)


def make_room(op: Operation, rewriter: PatternRewriter) -> None:
    """Move `op` into an `scf.execute_region` if its block must stay whole."""
    if can_split_at(op):
        return
    inside = Block()
    wrapper = ExecuteRegionOp(op.result_types, Region(inside))
    insert_at(InsertPoint.before(op), wrapper, op, rewriter)
    for result, outer_result in zip(op.results, wrapper.results, strict=True):
        rewriter.replace_all_uses_with(result, outer_result)
    op.detach()
    inside.add_op(op)
    insert_at(InsertPoint(inside), scf.YieldOp(*op.results), op, rewriter)


def terminator(region: Region) -> Operation:
    """The exit of a single-block region that `check_regions` has accepted."""
    return cast(Operation, region.block.last_op)


def loop_annotations(op: Operation) -> dict[str, Attribute]:
    """The attributes of `op` whose value belongs to the llvm dialect."""
    return {name: value for name, value in op.attributes.items() if _is_llvm(value)}


def _is_llvm(value: Attribute) -> bool:
    name = value.attr_name.data if isinstance(value, UnregisteredAttr) else value.name
    return name.partition(".")[0] == "llvm" and not isinstance(value, TypeAttribute)


def jump(
    target: Block, values: Sequence[SSAValue], location: LocationAttr = UNKNOWN_LOC
) -> cf.BranchOp:
    return create(cf.BranchOp, values, successors=(target,), location=location)


def fork(
    location: LocationAttr,
    condition: SSAValue,
    if_true: Block,
    if_false: Block,
    values: Sequence[SSAValue] = (),
) -> cf.ConditionalBranchOp:
    """A `cf.cond_br` that passes `values` to `if_true`."""
    properties, operands = segments(1, len(values), 0), (condition, *values)
    return create(
        cf.ConditionalBranchOp,
        operands,
        None,
        properties,
        successors=(if_true, if_false),
        location=location,
    )
