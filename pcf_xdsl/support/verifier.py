"""The checks of `Operation.verify`, in linear time and with errors that show a source line.

xDSL counts a region's blocks once per block, and prints the whole module into each error.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

from xdsl.dialects.builtin import FunctionType, SymbolRefAttr, UnregisteredOp
from xdsl.ir import ErasedSSAValue, Operation
from xdsl.irdl import IRDLOperation, OpDef, traits_def
from xdsl.traits import IsTerminator, NoTerminator, SymbolUserOpInterface
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from pcf_xdsl.support.diagnostics import OpError, describe, op_name
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.support.symbols import nearest_symbol

_UNREGISTERED = "builtin.unregistered"
_CALLEES = {"func.call": "func.func", "llvm.call": "llvm.func"}


class VerifyError(OpError, VerifyException):
    """An op that does not verify."""


def require_op(module: object) -> None:
    """Raise a `TypeError` for text, a path or whatever else was given in place of a module."""
    if not isinstance(module, Operation):
        raise TypeError(
            f"expected a module, not a {type(module).__name__}; "
            "make one with pcf_xdsl.parse(text) or pcf_xdsl.parse_file(path)"
        )


def verify(root: Operation, when: str = "") -> None:
    """Raise `VerifyError` for the first invalid op. `when` follows "does not verify"."""
    require_op(root)
    with deep_stack():
        for op, problem, cause in _problems(root):
            raise VerifyError(op, f"does not verify{when}: {problem}") from cause


def is_valid(root: Operation) -> bool:
    with deep_stack():
        return next(_problems(root), None) is None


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
        _verify_itself(op)
    except DiagnosticException as error:
        problem = error.problem if isinstance(error, OpError) else str(error)
        yield op, _with_real_name(problem, op), None
    except Exception as error:
        # Some of xDSL's verifiers assert, or index into what they have not checked.
        yield op, describe(error), error


def _with_real_name(problem: str, op: Operation) -> str:
    """Verifiers call an unregistered op by its class, whether it is inside `op` or around it."""
    if _UNREGISTERED not in problem:
        return problem
    inside = (inner for region in op.regions for block in region.blocks for inner in block.ops)
    found = next((o for o in chain(inside, ancestors(op)) if isinstance(o, UnregisteredOp)), None)
    return problem if found is None else problem.replace(_UNREGISTERED, op_name(found))


def _verify_itself(op: Operation) -> None:
    """A call that fits its callee skips xDSL's check of that, which reads the whole module."""
    if op.name in _CALLEES and isinstance(op, IRDLOperation) and _fits_callee(op):
        _without_symbol_checks(type(op)).verify(op)
    else:
        op.verify_()


def _fits_callee(call: Operation) -> bool:
    name = call.properties.get("callee")
    callee = nearest_symbol(call, name) if isinstance(name, SymbolRefAttr) else None
    if callee is None or callee.name != _CALLEES[call.name]:
        return False
    signature = callee.properties.get("function_type")
    if not isinstance(signature, FunctionType):
        return call.name == "llvm.call"
    return (signature.inputs.data, signature.outputs.data) == (
        call.operand_types,
        call.result_types,
    )


@cache
def _without_symbol_checks(call: type[IRDLOperation]) -> OpDef:
    definition = call.get_irdl_definition()
    kept = (trait for trait in definition.traits if not isinstance(trait, SymbolUserOpInterface))
    return replace(definition, traits=traits_def(*kept))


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
