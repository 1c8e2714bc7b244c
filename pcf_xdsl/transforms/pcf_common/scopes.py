"""Asking a scope to build something, on behalf of an op."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager

from xdsl.context import Context
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException, ParseError

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.types import parse_scope
from pcf_xdsl.support.diagnostics import OpError


@contextmanager
def blaming(op: Operation) -> Generator[None]:
    """Name `op` in the diagnostic of a scope, which does not know the op."""
    try:
        yield
    except OpError:
        raise
    except DiagnosticException as error:
        raise OpError(op, f"cannot be lowered: {error}") from error


def load_dialects(ctx: Context, scopes: Iterable[pcf.ScopeAttr | pcf.SyncScopeAttr]) -> None:
    for name in {name for scope in scopes for name in scope.dependent_dialects}:
        ctx.get_optional_dialect(name)


def has_one_worker(op: pcf.ParallelOp) -> bool:
    """Whether just one worker runs `op`. In a running team, the team's size is what counts."""
    nesting = pcf.nesting(op, op.scope)
    if op.scope.launches and nesting is pcf.Nesting.IN_TEAM:
        return False
    return op.scope.fixed_num_workers == 1 or nesting is pcf.Nesting.ALONE


def is_ambient(scope: pcf.ScopeAttr) -> bool:
    """Whether several workers of the scope run the enclosing function."""
    return not scope.launches and scope.fixed_num_workers != 1 and scope.native_num_ids > 0


def scope_option(ctx: Context, pass_name: str, option: str) -> pcf.ScopeAttr:
    """The scope that a pass's option spells, with or without its `#`."""
    text = f"#{option.strip().removeprefix('#')}"
    try:
        parser = Parser(ctx, text)
        scope = parse_scope(parser)
        if parser.pos < len(text):
            parser.raise_error("expected nothing after the attribute")
    except ParseError as error:
        raise DiagnosticException(
            f"{pass_name} cannot use {option!r} as its scope: {error.msg}; "
            'write it as in {scope="#pcf_ext.threads<4>"}'
        ) from None
    return scope
