"""Pieces of custom syntax that several ops share."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, TypeVar, cast

from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Attribute, Block, Data, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.str_enum import StrEnum

_EnumT = TypeVar("_EnumT", bound=StrEnum)

Assignments = Sequence[tuple[Parser.UnresolvedArgument, UnresolvedOperand]]


class OwnParser:
    """Marks the parser of `pcf-opt` and `pcf_xdsl.parse`, which need not give xDSL's results."""


class KeywordAttr(Data[_EnumT], Generic[_EnumT]):
    """`#dialect.name<keyword>`"""

    KEYWORDS: ClassVar[type[StrEnum]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _EnumT:
        with parser.in_angle_brackets():
            return cast(_EnumT, parser.parse_str_enum(cls.KEYWORDS))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.value}>")


_OpT = TypeVar("_OpT", bound=IRDLOperation)

Edge = tuple[Block, Sequence[SSAValue]]
"""A successor and the values for its arguments."""


def parse_types(parser: Parser) -> Sequence[Attribute]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def parse_typed_values(parser: Parser) -> Sequence[SSAValue]:
    """`%a, %b : i32, f32`"""
    start = parser.pos
    values = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_punctuation(":")
    return parser.resolve_operands(values, parse_types(parser), start)


def print_typed_values(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_list(values, printer.print_ssa_value)
    printer.print_string(" : ")
    printer.print_list((value.type for value in values), printer.print_attribute)


def parse_edge(parser: Parser) -> Edge:
    """`^block` or `^block(%a : i32)`"""
    block = parser.parse_successor()
    if not parser.parse_optional_punctuation("("):
        return block, ()
    values = parse_typed_values(parser)
    parser.parse_punctuation(")")
    return block, values


def print_edge(printer: Printer, edge: Edge) -> None:
    block, values = edge
    printer.print_block_name(block)
    if values:
        with printer.in_parens():
            print_typed_values(printer, values)


def parse_flag(parser: Parser, keyword: str) -> UnitAttr | None:
    """The unit property that an optional keyword stands for."""
    return UnitAttr() if parser.parse_optional_keyword(keyword) else None


def parse_value(parser: Parser, type: Attribute) -> SSAValue:
    """An operand whose type is not written. Before xDSL 0.75, `parse_operand` takes no type."""
    return parser.resolve_operand(parser.parse_unresolved_operand("Expected an operand."), type)


def parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parse_value(parser, IndexType()))


def parse_optional_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    indices: list[SSAValue] | None = parser.parse_optional_comma_separated_list(
        delimiter, lambda: parse_value(parser, IndexType())
    )
    return indices or []


def parse_induction_variables(parser: Parser) -> list[Parser.Argument]:
    """`(%i, %j)`"""
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def parse_arrow_types(parser: Parser) -> Sequence[Attribute]:
    """Nothing, `-> i32` or `-> (i32, i32)`."""
    if not parser.parse_optional_punctuation("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else types


def parse_optional_assignments(parser: Parser) -> Assignments:
    """Nothing, or `(%argument = %initial, ...)`."""
    pairs = parser.parse_optional_comma_separated_list(
        parser.Delimiter.PAREN, lambda: parse_assignment(parser)
    )
    return pairs or []


def resolve_assignments(
    parser: Parser, pairs: Assignments, types: Sequence[Attribute]
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """The block arguments and their initial values."""
    values = parser.resolve_operands([value for _, value in pairs], types, parser.pos)
    return [name.resolve(type) for (name, _), type in zip(pairs, types, strict=True)], values


def parse_carried(parser: Parser, keyword: str) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """Nothing, or `keyword(%argument = %initial, ...) -> types`."""
    if not parser.parse_optional_keyword(keyword):
        return [], []
    pairs = parse_optional_assignments(parser)
    return resolve_assignments(parser, pairs, parse_arrow_types(parser))


def parse_body(
    parser: Parser,
    terminator: Callable[[], Operation],
    arguments: Sequence[Parser.Argument] | None = None,
) -> Region:
    """A region of one block, which gets an empty `terminator` if the text leaves it out."""
    start = parser.pos
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block())
    if len(region.blocks) > 1:
        parser.raise_error("expected a region of one block", start)
    last = region.block.last_op
    if last is None or not last.has_trait(IsTerminator, value_if_unregistered=False):
        region.block.add_op(terminator())
    return region


def add_attributes(op: _OpT, attributes: dict[str, Attribute]) -> _OpT:
    """Give `op` the entries of its attribute dictionary; those that name a property set it."""
    properties = op.get_irdl_definition().properties
    for name, value in attributes.items():
        (op.properties if name in properties else op.attributes)[name] = value
    return op
