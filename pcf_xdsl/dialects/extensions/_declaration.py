"""Functions with no body, whose argument attributes xDSL's custom form drops."""

from typing import Any, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.ir import Operation
from xdsl.parser import Parser

from pcf_xdsl.dialects.extensions._stand_in import StandIn
from pcf_xdsl.support.xdsl_private import resume_from


def argument_attributes(parser: Parser, start: int) -> ArrayAttr[DictionaryAttr] | None:
    """Read again the arguments of the function that xDSL has just read from `start`."""

    def parse_argument() -> DictionaryAttr | None:
        if parser.parse_optional_characters("..."):
            return None
        if parser.parse_optional_argument() is None:
            parser.parse_type()
        attributes = parser.parse_optional_dictionary_attr_dict()
        parser.parse_optional_location()
        return DictionaryAttr(attributes)

    end = parser.pos
    resume_from(parser, start)
    while parser.parse_optional_symbol_name() is None:
        parser.parse_identifier()
    arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
    resume_from(parser, end)
    lists = [each for each in arguments if each is not None]
    return ArrayAttr(lists) if any(each.data for each in lists) else None


class Declaration(StandIn):
    """A function that keeps those attributes, by printing in generic form."""

    print = Operation.print

    def declares(self, name: str) -> bool:
        """Whether there is no body, and the property `name` holds any attribute."""
        lists = self.properties.get(name)
        if not isinstance(lists, ArrayAttr) or any(region.blocks for region in self.regions):
            return False
        return any(each != DictionaryAttr({}) for each in cast(ArrayAttr, lists))

    def fits_stock(self) -> bool:
        return not self.declares("arg_attrs")

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        op = cls.stock().parse(parser)
        if op.regions[0].blocks:
            return op
        properties = dict(op.properties)
        if (lists := argument_attributes(parser, start)) is not None:
            properties["arg_attrs"] = lists
        body = op.detach_region(0)
        return cls.create(properties=properties, attributes=op.attributes, regions=[body])
