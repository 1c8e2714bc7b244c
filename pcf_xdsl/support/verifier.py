"""The checks of `Operation.verify`, in linear time and with errors that show a source line.

xDSL counts a region's blocks once per block, and prints the whole module into each error.
"""

from collections.abc import Iterator

from xdsl.ir import ErasedSSAValue, Operation
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from pcf_xdsl.support.diagnostics import OpError, describe, op_name
from pcf_xdsl.support.limits import deep_stack


class VerifyError(OpError, VerifyException):
    """An op that does not verify."""


def verify(root: Operation, when: str = "") -> None:
    """Raise `VerifyError` for the first invalid op. `when` follows "does not verify"."""
    with deep_stack():
        for op, problem, cause in _problems(root):
            raise VerifyError(op, f"does not verify{when}: {problem}") from cause


def _problems(op: Operation) -> Iterator[tuple[Operation, str, Exception | None]]:
    if problem := _misplacement(op):
        yield op, problem, None
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                yield from _problems(inner)
        only_block = region.first_block if region.first_block is region.last_block else None
        if only_block is not None and only_block.is_empty and not op.has_trait(NoTerminator):
            yield op, "it has an empty block that needs at least a terminator", None
    try:
        op.verify_()
    except DiagnosticException as error:
        yield op, error.problem if isinstance(error, OpError) else str(error), None
    except Exception as error:
        # Some of xDSL's verifiers assert, or index into what they have not checked.
        yield op, describe(error), error


def _misplacement(op: Operation) -> str | None:
    if any(isinstance(operand, ErasedSSAValue) for operand in op.operands):
        return "it uses a value that was erased"
    region = op.parent_region()
    if op.successors:
        if region is None or op.next_op is not None:
            return "an op with block successors must terminate its parent block"
        if any(successor.parent is not region for successor in op.successors):
            return "it is branching to a block of a different region"
    if region is None or op.next_op is not None or op.has_trait(IsTerminator):
        return None
    if region.first_block is not region.last_block:
        return "it ends a block of a multi-block region but is not a terminator"
    if region.parent is not None and not region.parent.has_trait(NoTerminator):
        return f"it ends the block of '{op_name(region.parent)}' but is not a terminator"
    return None
