"""Errors that point at an op."""

from xdsl.dialects.builtin import FileLineColLoc, UnregisteredOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException

__all__ = ["OpError"]


def op_name(op: Operation) -> str:
    """The op's name as it is written, which for an unregistered op is not `op.name`."""
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def source_position(op: Operation) -> str | None:
    """`file:line:col` of the op, if its location has one."""
    location = op.location
    if not isinstance(location, FileLineColLoc):
        return None
    return f"{location.filename.data}:{location.line.data}:{location.column.data}"


class OpError(DiagnosticException):
    """Reads `file:line:col: error: 'op.name' <problem>`; the problem says what to do."""

    def __init__(self, op: Operation, problem: str) -> None:
        self.op = op
        position = source_position(op)
        prefix = f"{position}: " if position else ""
        super().__init__(f"{prefix}error: '{op_name(op)}' {problem}")
