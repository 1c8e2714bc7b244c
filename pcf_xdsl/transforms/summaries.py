"""A few lines on a pass or a target and its options, taken from its class."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, Field, fields, is_dataclass
from itertools import pairwise
from typing import Any

_WIDTH = 100


def summary(name: str, kind: type) -> str:
    """The name, the first paragraph of the docstring, and each option with its default."""
    lines = [name, *_wrapped(purpose(kind), "    ")]
    for option, note in options(kind):
        lines += f"    {option}", *_wrapped(note, "        ")
    return "\n".join(lines)


def purpose(kind: type) -> str:
    text = kind.__doc__ or ""
    # `dataclass` gives a class with no docstring its signature.
    return "" if text.startswith(f"{kind.__name__}(") else _first_paragraph(text)


def options(kind: type) -> Iterator[tuple[str, str]]:
    """Each option with its default, and what it means."""
    notes = dict(_field_docstrings(kind))
    for option in fields(kind) if is_dataclass(kind) else ():
        if option.init and option.name != "name":
            spelled = f"{option.name.replace('_', '-')}{_default(option)}"
            yield spelled, _first_paragraph(notes.get(option.name, ""))


def _first_paragraph(text: str) -> str:
    return inspect.cleandoc(text).partition("\n\n")[0].replace("\n", " ")


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=indent)


def _default(option: Field[Any]) -> str:
    if option.default_factory is not MISSING:
        value = option.default_factory()
    elif (value := option.default) is MISSING:
        return " (required)"
    return " (optional)" if value in (None, ()) else f"={_spelled(value)}"


def _spelled(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case str():
            return value if value.isidentifier() else f'"{value}"'
        case [*parts]:
            return ",".join(map(_spelled, parts))
        case _:
            return str(value)


def _field_docstrings(kind: type) -> Iterator[tuple[str, str]]:
    """The string under each field, which Python keeps only in the source. Bases come first."""
    for base in reversed(kind.__mro__):
        try:
            source = textwrap.dedent(inspect.getsource(base))
            (definition,) = ast.parse(source).body
        except (OSError, TypeError, SyntaxError):
            continue
        for pair in pairwise(definition.body if isinstance(definition, ast.ClassDef) else ()):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    yield name, text
                case _:
                    pass
