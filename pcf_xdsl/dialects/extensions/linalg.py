"""linalg.generic with several results, and linalg.matmul with its own indexing maps."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader
from pcf_xdsl.support.syntax import parse_arrow_types, parse_typed_values

__all__ = []


def _parse_operands(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """Nothing, or `keyword(%a, %b : type, type)`."""
    if not parser.parse_optional_keyword(keyword):
        return []
    with parser.in_parens():
        return parse_typed_values(parser)


class GenericOp(StandIn, linalg.GenericOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        attributes = parser.parse_optional_attr_dict()
        if not isa(maps := attributes.pop("indexing_maps", None), ArrayAttr[AffineMapAttr]):
            parser.raise_error("Expected indexing_maps for linalg.generic", start)
        kinds = attributes.pop("iterator_types", None)
        if not isa(kinds, ArrayAttr[StringAttr | IteratorTypeAttr]):
            parser.raise_error("Expected iterator_types for linalg.generic", start)
        iterators = [IteratorTypeAttr(IteratorType(kind.data)) for kind in kinds]
        doc, library_call = attributes.pop("doc", None), attributes.pop("library_call", None)
        if not (isinstance(doc, StringAttr | None) and isinstance(library_call, StringAttr | None)):
            parser.raise_error("expected strings for doc and library_call", start)
        inputs, outputs = _parse_operands(parser, "ins"), _parse_operands(parser, "outs")
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        body = parser.parse_region()
        types: list[Attribute] = [*parse_arrow_types(parser)]
        while types and parser.parse_optional_punctuation(","):
            types.append(parser.parse_type())
        op = cls(inputs, outputs, body, maps, iterators, types, doc, library_call)
        op.attributes.update(attributes)
        return op


class MatmulOp(StandIn, linalg.MatmulOp):
    """Prints in generic form: xDSL's custom form leaves out the maps that transpose an operand."""

    print = Operation.print

    def fits_stock(self) -> bool:
        field = self.get_irdl_definition().properties["indexing_maps"]
        return self.indexing_maps == field.default_value

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        maps: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("indexing_maps"):
            parser.parse_punctuation("=")
            maps["indexing_maps"] = parser.parse_attribute()
        op = super().parse(parser)
        op.properties |= maps
        return op


EXTENSION = Extension(stand_ins=[reader(GenericOp), reader(MatmulOp)])
