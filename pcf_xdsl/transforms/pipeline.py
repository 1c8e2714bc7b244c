"""Reading a pipeline string and applying its passes, with readable errors."""

import re
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ArgSpecConvertible, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError

from pcf_xdsl.formats.text.foreign import suggestion
from pcf_xdsl.support.diagnostics import OpError, describe, op_name, report
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.source import Source, printable, recall_position
from pcf_xdsl.support.xdsl_private import op_being_printed

_T = TypeVar("_T", bound=ArgSpecConvertible)


class PipelineError(DiagnosticException, ValueError):
    """A pipeline string that is malformed, or names a pass or an option that does not exist."""


def malformed_spec(kind: str, error: ArgSpecParseError) -> PipelineError:
    # That exception keeps its position, its line and its cause in its text only.
    _, place, line, _, problem, *_ = str(error).split("\n")
    _, number, column = place.split(":")
    position = Source(f"<{kind}>", line, int(number)).position(int(column) - 1)
    return PipelineError(position.report("error", problem.strip()))


def instantiate(kind: str, table: Mapping[str, Callable[[], type[_T]]], text: str) -> list[_T]:
    """The passes, or things of another `kind`, that `name{option=value},...` lists."""
    try:
        specs = list(parse_pipeline(text))
    except ArgSpecParseError as error:
        raise malformed_spec(kind, error) from None
    except ParseError as error:
        raise PipelineError(f"<{kind}>: error: {error.msg}") from None

    def error_at(offset: int, problem: str) -> PipelineError:
        position = Source(f"<{kind}>", text).position(offset)
        return PipelineError(position.report("error", printable(problem)))

    def build(spec: ArgSpec) -> _T:
        named = re.search(rf"(?<![^,]){re.escape(spec.name)}(?![\w-])", text)
        offset = named.start() if named else 0
        if spec.name not in table:
            hint = suggestion(spec.name, list(table))
            raise error_at(offset, f"unknown {kind} '{spec.name}'{hint}")
        try:
            return table[spec.name]().from_spec(spec)
        except ValueError as error:
            raise error_at(offset, f"bad options for '{spec.name}': {error}") from None

    return [build(spec) for spec in specs]


def apply_pass(ctx: Context, module: ModuleOp, module_pass: ModulePass) -> None:
    with deep_stack(), readable_errors(module, f"pass '{module_pass.name}'"):
        module_pass.apply(ctx, module)


@contextmanager
def readable_errors(module: ModuleOp, actor: str) -> Generator[None]:
    """Make an exception from `actor` show a source line in place of a dump of the module.

    It keeps its type. A diagnostic gets a new message; anything else is a fault in the actor,
    and gets a note.
    """
    try:
        yield
    except Exception as error:
        op = op_being_printed(error)
        if op is not None:
            vars(error).pop("__notes__", None)
        if not isinstance(error, OpError):
            if op is None:
                text = f"{_file_prefix(module)}error: {actor} failed: {describe(error)}"
            else:
                text = report(op, "error", f"{actor} failed on '{op_name(op)}': {describe(error)}")
            if isinstance(error, DiagnosticException):
                error.args = (text,)
            else:
                error.add_note(text)
        raise


def _file_prefix(module: ModuleOp) -> str:
    position = recall_position(module.location)
    return "" if position is None else f"{position.source.name}: "
