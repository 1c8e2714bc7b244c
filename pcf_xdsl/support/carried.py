"""Adding and removing the values that loops and branches carry, without rebuilding the ops."""

from collections.abc import Collection, Sequence

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseArrayBase, IntegerType, i32
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues
from xdsl.utils.hints import isa

from pcf_xdsl.support.cfg import new_block

_SEGMENTS = "operandSegmentSizes"


def set_last_operands(op: Operation, operands: Sequence[SSAValue]) -> None:
    """Give `op` these operands, where only its last group changes in length."""
    sizes = op.properties.get(_SEGMENTS)
    if isa(sizes, DenseArrayBase[IntegerType]):
        *others, _ = sizes.get_values()
        op.properties[_SEGMENTS] = DenseArrayBase.from_list(
            i32, [*others, len(operands) - sum(others)]
        )
    op.operands = operands


def append_operand(op: Operation, value: SSAValue) -> None:
    set_last_operands(op, [*op.operands, value])


def append_value(owner: Operation | Block, type: Attribute) -> SSAValue:
    """A new last result of an op, or argument of a block."""
    if isinstance(owner, Block):
        return owner.insert_arg(type, len(owner.args))
    result = OpResult(type, owner, len(owner.results))
    owner.results = SSAValues((*owner.results, result))
    return result


def drop_results(op: Operation, dropped: Collection[SSAValue]) -> dict[SSAValue, SSAValue]:
    """Remove results that have no uses. Returns the new value for each result that moved."""
    moved: dict[SSAValue, SSAValue] = {}
    results: list[OpResult] = []
    for old in op.results:
        if old in dropped:
            continue
        new = old
        if old.index != len(results):
            moved[old] = new = OpResult(old.type, op, len(results))
            new.name_hint = old.name_hint
            old.replace_all_uses_with(new)
        results.append(new)
    op.results = SSAValues(tuple(results))
    return moved


def jump_of_edge(branch: Operation, successor: int, num_values: int) -> Operation:
    """A `cf.br` that only this edge of `branch` takes: `branch`, or one in a new block."""
    if isinstance(branch, cf.BranchOp):
        return branch
    target, block = branch.successors[successor], branch.parent
    assert block is not None and block.parent is not None
    between = new_block(target.arg_types[:num_values], branch.location)
    block.parent.insert_block_after(between, block)
    branch.successors[successor] = between
    jump = cf.BranchOp(target, *between.args)
    jump.location = branch.location
    between.add_op(jump)
    return jump
