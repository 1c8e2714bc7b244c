"""affine.max and prefetch, and the forms of affine ops that xDSL cannot read or prints wrongly."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, IndexType, MemRefType, VectorType
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._shapes import verify_indices
from pcf_xdsl.dialects.extensions._stand_in import StandIn
from pcf_xdsl.dialects.extensions.memref.ops import Prefetch
from pcf_xdsl.support.affine_syntax import parse_affine_subscripts, print_affine_subscripts
from pcf_xdsl.support.syntax import (
    parse_arrow_types,
    parse_body,
    parse_optional_indices,
)


def _parse_dims_and_symbols(parser: Parser) -> list[SSAValue]:
    dims = parse_optional_indices(parser, parser.Delimiter.PAREN)
    return dims + parse_optional_indices(parser, parser.Delimiter.SQUARE)


def _verify_inputs(map: AffineMapAttr, indices: Sequence[SSAValue]) -> None:
    if len(indices) != map.data.num_dims + map.data.num_symbols:
        raise VerifyException("expected an index for each dimension and symbol of the map")


class _MapApplication(IRDLOperation):
    """`affine.apply #map (%dim)[%symbol] {attributes}`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        if not isinstance(map := parser.parse_attribute(), AffineMapAttr):
            parser.raise_error("Expected affine map attr", start)
        return cls.create(
            operands=_parse_dims_and_symbols(parser),
            properties={"map": map},
            attributes=parser.parse_optional_attr_dict(),
            result_types=[IndexType()],
        )

    def print(self, printer: Printer) -> None:
        map = self.properties["map"]
        assert isinstance(map, AffineMapAttr)
        printer.print_string(f" {map} ")
        printer.print_operands(self.operands[: map.data.num_dims])
        if map.data.num_symbols:
            with printer.in_square_brackets():
                printer.print_list(self.operands[map.data.num_dims :], printer.print_operand)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class MaxOp(_MapApplication):
    """The largest of the map's results.

    Example:
        ```mlir
        %high = affine.max affine_map<(d0)[s0] -> ((d0 + (s0 * -1)), 0)> (%i)[%n]
        ```
    """

    name = "affine.max"

    arguments = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    def __init__(self, map_operands: Sequence[SSAValue], affine_map: AffineMapAttr):
        super().__init__(
            operands=[map_operands], properties={"map": affine_map}, result_types=[IndexType()]
        )

    def verify_(self) -> None:
        map = self.map.data
        if len(self.arguments) != map.num_dims + map.num_symbols:
            raise VerifyException("expected an operand for each dimension and symbol of the map")
        if not map.results:
            raise VerifyException("expected a map with at least one result")


class _AttributedApplication(StandIn, _MapApplication):
    def keeps_custom_form(self) -> bool:
        return bool(self.attributes)


class ApplyOp(_AttributedApplication, affine.ApplyOp):
    pass


class MinOp(_AttributedApplication, affine.MinOp):
    pass


@irdl_op_definition
class PrefetchOp(Prefetch):
    """A hint of a coming access: `affine.prefetch %m[%i + 8], read, locality<3>, data`.

    Example:
        ```mlir
        affine.prefetch %m[(symbol(%n) + 1)], write, locality<1>, data : memref<4xf32>
        ```
    """

    name = "affine.prefetch"

    map = prop_def(AffineMapAttr)

    @classmethod
    def parse_subscripts(cls, parser: Parser) -> tuple[Sequence[SSAValue], dict[str, Attribute]]:
        map, indices = parse_affine_subscripts(parser)
        return indices, {"map": AffineMapAttr(map)}

    def print_subscripts(self, printer: Printer) -> None:
        print_affine_subscripts(printer, self.map.data, self.indices)

    def verify_subscripts(self) -> None:
        verify_indices(self.map.data.results, self.memref.type)
        _verify_inputs(self.map, self.indices)


class IfOp(StandIn, affine.IfOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        if not isinstance(condition := parser.parse_attribute(), AffineSetAttr):
            parser.raise_error("expected an affine set", start)
        operands = _parse_dims_and_symbols(parser)
        if len(operands) != condition.data.num_dims + condition.data.num_symbols:
            parser.raise_error("expected an operand for each dimension and symbol", start)
        types = parse_arrow_types(parser)
        then = parse_body(parser, affine.YieldOp.get)
        has_else = parser.parse_optional_keyword("else")
        otherwise = parse_body(parser, affine.YieldOp.get) if has_else else Region()
        return cls.create(
            operands=operands,
            result_types=types,
            properties={"condition": condition},
            regions=[then, otherwise],
            attributes=parser.parse_optional_attr_dict(),
        )


class _Access(StandIn):
    """`%buffer[%i + symbol(%n)]`. xDSL reads no `symbol`, and prints a dimension in its place."""

    @classmethod
    def is_store(cls) -> bool:
        return not cls.get_irdl_definition().results

    @classmethod
    def is_vector(cls) -> bool:
        return "vector" in cls.name

    def fits_stock(self) -> bool:
        map = self.properties.get("map")
        if not isinstance(map, AffineMapAttr) or not map.data.num_symbols:
            return True
        return not map.data.num_dims and all(expr.is_pure_affine() for expr in map.data.results)

    def keeps_custom_form(self) -> bool:
        map = self.properties["map"]
        return bool(self.attributes or (isinstance(map, AffineMapAttr) and map.data.num_symbols))

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        names: list[UnresolvedOperand] = []
        if cls.is_store():
            names.append(parser.parse_unresolved_operand())
            parser.parse_punctuation(",")
        names.append(parser.parse_unresolved_operand())
        map, indices = parse_affine_subscripts(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        if not isa(buffer := parser.parse_type(), MemRefType):
            parser.raise_error("Expected memref type")
        value: Attribute = buffer.element_type
        if cls.is_vector():
            parser.parse_punctuation(",")
            value = parser.parse_type()
            if not cls.is_store() and not isa(value, VectorType):
                parser.raise_error(f"Expected {cls.name} to return a vector, but found: {value}")
        types = [value, buffer] if cls.is_store() else [buffer]
        return cls.create(
            operands=[*parser.resolve_operands(names, types, parser.pos), *indices],
            result_types=[] if cls.is_store() else [value],
            properties={"map": AffineMapAttr(map)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        map = self.properties["map"]
        assert isinstance(map, AffineMapAttr)
        leading = self.operands[: 1 + self.is_store()]
        indices = self.operands[len(leading) :]
        printer.print_string(" ")
        printer.print_list(leading, printer.print_operand)
        print_affine_subscripts(printer, map.data, indices)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(leading[-1].type)
        if self.is_vector():
            printer.print_string(", ")
            printer.print_attribute((leading if self.is_store() else self.results)[0].type)

    def verify_(self) -> None:
        super().verify_()
        map = self.properties["map"]
        assert isinstance(map, AffineMapAttr)
        _verify_inputs(map, self.operands[1 + self.is_store() :])


class LoadOp(_Access, affine.LoadOp):
    pass


class StoreOp(_Access, affine.StoreOp):
    pass


class VectorLoadOp(_Access, affine.VectorLoadOp):
    pass


class VectorStoreOp(_Access, affine.VectorStoreOp):
    pass


STAND_INS = (ApplyOp, IfOp, LoadOp, MinOp, StoreOp, VectorLoadOp, VectorStoreOp)
