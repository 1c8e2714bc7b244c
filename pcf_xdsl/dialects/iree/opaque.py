"""The one rule for IREE's attributes and types that mean nothing here: they are kept as text."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Self

from xdsl.dialects.builtin import NoneAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pcf_xdsl.support.xdsl_private import parse_verbatim

_STRING_COMMENT_OR_NAME = re.compile(r'"(?:\\.|[^"\\])*"|\s*//.*\s*|\s*\n\s*|[#!][\w$.-]+')


class OpaqueAttr(ParametrizedAttribute):
    """A name, the text `<...>` after it if there is any, and a type if `: type` follows."""

    text: StringAttr
    type: Attribute

    @classmethod
    def of(cls, text: str = "") -> Self:
        return cls.new([StringAttr(text), NoneAttr()])

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        text = ""
        if parser.lexer.input.content.startswith("<", parser.pos):
            body = parse_verbatim(parser)
            text = f"<{_self_contained(body, parser)}>"
        has_type = not issubclass(cls, TypeAttribute) and parser.parse_optional_punctuation(":")
        return [StringAttr(text), parser.parse_type() if has_type else NoneAttr()]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(self.text.data)
        if not isinstance(self.type, NoneAttr):
            printer.print_string(" : ")
            printer.print_attribute(self.type)


def _self_contained(body: str, parser: AttrParser) -> str:
    """On one line and with aliases spelled out, as their definitions are not printed."""

    def replacement(match: re.Match[str]) -> str:
        if match[0][0] not in '"#!':
            return " "
        alias = parser.attribute_aliases.get(match[0])
        is_alias = re.fullmatch(r"[#!][^.]+", match[0]) and not body.startswith("<", match.end())
        if alias is None and is_alias:
            parser.raise_error(f"undefined symbol alias '{match[0]}'")
        return match[0] if alias is None else str(alias)

    return _STRING_COMMENT_OR_NAME.sub(replacement, body).strip()


@cache
def opaque(name: str) -> type[OpaqueAttr]:
    """The class of the attribute `#name`, or with a leading `!` that of a type."""
    bases = (OpaqueAttr, TypeAttribute) if name.startswith("!") else (OpaqueAttr,)
    fields = {"name": name.removeprefix("!"), "__module__": __name__}
    return irdl_attr_definition(type("Opaque", bases, fields))  # pyright: ignore[reportArgumentType, reportUnknownVariableType]
