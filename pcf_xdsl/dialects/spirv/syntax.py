"""Pieces of custom syntax that several ops share."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import I32, ArrayAttr, IntegerAttr, SymbolRefAttr, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

Op = TypeVar("Op", bound=IRDLOperation)


def parse_symbol(parser: Parser) -> SymbolRefAttr:
    return SymbolRefAttr(parser.parse_symbol_name())


def parse_word(parser: Parser) -> IntegerAttr[I32]:
    start = parser.pos
    value = parser.parse_integer(allow_boolean=False)
    if not -(2**31) <= value < 2**32:
        parser.raise_error(f"{value} does not fit in 32 bits", start)
    return IntegerAttr(value, i32)


def words(array: ArrayAttr[IntegerAttr]) -> list[int]:
    return [word.value.data for word in array]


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


def print_type_suffix(printer: Printer, type: Attribute) -> None:
    printer.print_string(" : ")
    printer.print_attribute(type)


def parse_type_suffix(parser: Parser) -> Attribute:
    parser.parse_punctuation(":")
    return parser.parse_type()


def with_attributes(op: Op, attributes: dict[str, Attribute]) -> Op:
    """Give `op` the entries of its dictionary, as properties where it has them by that name."""
    known = op.get_irdl_definition().properties
    for name, value in attributes.items():
        (op.properties if name in known else op.attributes)[name] = value
    return op


def print_attributes(
    printer: Printer, op: Operation, properties: Iterable[str] = (), keyword: bool = False
) -> None:
    """The op's dictionary, with those of `properties` that it has."""
    present = {name: op.properties[name] for name in properties if name in op.properties}
    printer.print_op_attributes(present | op.attributes, print_keyword=keyword)
