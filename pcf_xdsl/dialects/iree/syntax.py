"""Syntax and checks that ops of several of IREE's dialects share."""

from abc import ABC
from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, ShapedType, StringAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

_AttrT = TypeVar("_AttrT", bound=ParametrizedAttribute)


class HintOp(IRDLOperation, ABC):
    """Its results are its first operands. The rest is advice to IREE's compiler."""

    def verify_(self) -> None:
        if tuple(self.operand_types[: len(self.results)]) != tuple(self.result_types):
            raise VerifyException(f"'{self.name}' results must have the types of its operands")


def parse_stripped(parser: AttrParser, kind: type[_AttrT]) -> _AttrT:
    """`#dialect.name<...>`, an alias of it, or just `<...>`."""
    start = parser.pos
    attribute = parser.parse_optional_attribute()
    if attribute is None:
        return kind.new(kind.parse_parameters(parser))
    if not isinstance(attribute, kind):
        parser.raise_error(f"expected a #{kind.name}", start)
    return attribute


def print_visibility(printer: Printer, visibility: StringAttr | None) -> None:
    printer.print_string(" " if visibility is None else f" {visibility.data} ")


def parse_properties(parser: Parser) -> dict[str, Attribute]:
    """Nothing, or `<name = value, ...>`, where a bare number is an index."""

    def parse_entry() -> tuple[str, Attribute]:
        name = parser.parse_identifier()
        parser.parse_punctuation("=")
        number = parser.parse_optional_integer(allow_boolean=False)
        return name, parser.parse_attribute() if number is None else IntegerAttr(
            number, IndexType()
        )

    return dict(
        parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parse_entry) or ()
    )


def print_properties(printer: Printer, op: Operation, names: Sequence[str]) -> None:
    def entry(name: str) -> str:
        value = op.properties[name]
        return f"{name} = {value.value.data if isinstance(value, IntegerAttr) else value}"

    if entries := [entry(name) for name in names if name in op.properties]:
        printer.print_string(f" <{', '.join(entries)}>")


def verify_dynamic_sizes(op: Operation, type: Attribute, sizes: Sequence[SSAValue]) -> None:
    wanted = type.get_shape().count(DYNAMIC_INDEX) if isinstance(type, ShapedType) else 0
    if len(sizes) != wanted:
        raise VerifyException(
            f"'{op.name}' needs {wanted} dynamic sizes for {type}, but has {len(sizes)}"
        )
