"""Errors that point at an op."""

from collections.abc import Iterable
from io import StringIO

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    NameLoc,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation, Region
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException
from xdsl.utils.hints import isa

from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.support.source import excerpt, printable, recall_position

__all__ = ["OpError"]


def op_name(op: Operation) -> str:
    """The op's name as it is written, which for an unregistered op is not `op.name`."""
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def source_position(op: Operation) -> str | None:
    """`file:line:col` of the text that the op was read from, or else of its location."""
    position = recall_position(op.location)
    return _stated_position(op.location) if position is None else str(position)


def _stated_position(location: Attribute) -> str | None:
    match location:
        case FileLineColLoc(filename=filename, line=line, column=column):
            return printable(f"{filename.data}:{line.data}:{column.data}")
        case NameLoc(location=inner) | CallSiteLoc(callee=inner):
            return _stated_position(inner)
        case FusedLoc(locations=parts) if isa(parts, ArrayAttr[Attribute]):
            return next(filter(None, map(_stated_position, parts)), None)
        case _:
            return None


def report(op: Operation, label: str, message: str) -> str:
    """`file:line:col: label: message`, then the op's line and a caret.

    An op that was not read by our parser has no line, so it is printed instead.
    """
    message = printable(message)
    stated = _stated_position(op.location)
    position = recall_position(op.location)
    if position is None:
        prefix = f"{stated}: " if stated else ""
        return f"{prefix}{label}: {message}\n{excerpt(_outline(op), 1)}{_symbol_around(op)}"
    text = position.report(label, message)
    if stated not in (None, printable(str(position))):
        text += f"\n{stated}: note: the op was generated from here"
    return text


class _OutlinePrinter(Printer):
    def print_region(self, region: Region, *args: object, **kwargs: object) -> None:
        self.print_string("{...}")


def _outline(op: Operation) -> str:
    # The generic form is the one that a malformed op can still be printed in.
    stream = StringIO()
    _OutlinePrinter(stream, print_generic_format=True).print_op(op)
    return stream.getvalue()


def _symbol_around(op: Operation) -> str:
    names = (parent.get_attr_or_prop("sym_name") for parent in ancestors(op))
    return next((printable(f" in @{n.data}") for n in names if isinstance(n, StringAttr)), "")


class OpError(DiagnosticException):
    """Reads `file:line:col: error: 'op.name' <problem>`; the problem says what to do.

    The op's source line and a caret follow, and then the same for each `(op, note)` in `notes`.

    Args:
        op: The op at fault.
        problem: What is wrong with it, and what to do.
        notes: Other ops that are involved, each with a few words.

    Example:
        >>> op = pcf_xdsl.parse("%c = arith.constant 1 : i32", "in.mlir").ops.first
        >>> print(OpError(op, "is unused; delete it"))
        in.mlir:1:1: error: 'arith.constant' is unused; delete it
        %c = arith.constant 1 : i32
        ^
    """

    def __init__(
        self, op: Operation, problem: str, notes: Iterable[tuple[Operation, str]] = ()
    ) -> None:
        self.op = op
        self.problem = problem
        parts = [report(op, "error", f"'{op_name(op)}' {problem}")]
        parts += (report(other, "note", note) for other, note in notes)
        super().__init__("\n".join(parts))


class MissingDependency(DiagnosticException, ImportError):
    """An optional package, a library or a driver is not installed."""


class Unsupported(Exception):
    """A limit of this package, met where the op is not known. Whoever knows it raises `OpError`."""


def describe(error: BaseException) -> str:
    """The message of a diagnostic, or the type and message of an exception that is not one."""
    if isinstance(error, DiagnosticException):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
