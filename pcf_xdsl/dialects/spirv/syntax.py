"""Pieces of custom syntax that several ops share."""

from collections.abc import Iterable

from xdsl.dialects.builtin import I32, ArrayAttr, IntegerAttr, SymbolRefAttr, i32
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer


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


def print_type_suffix(printer: Printer, type: Attribute) -> None:
    printer.print_string(" : ")
    printer.print_attribute(type)


def parse_type_suffix(parser: Parser) -> Attribute:
    parser.parse_punctuation(":")
    return parser.parse_type()


def print_attributes(
    printer: Printer, op: Operation, properties: Iterable[str] = (), keyword: bool = False
) -> None:
    """The op's dictionary, with those of `properties` that it has."""
    present = {name: op.properties[name] for name in properties if name in op.properties}
    printer.print_op_attributes(present | op.attributes, print_keyword=keyword)
