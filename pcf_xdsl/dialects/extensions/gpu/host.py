"""The custom form of the ops with which a host manages a device's memory and waits for it."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import gpu
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.memref import verify_compatible
from pcf_xdsl.support.syntax import (
    add_attributes,
    parse_flag,
    parse_indices,
    parse_optional_indices,
    parse_value,
)


def parse_async(parser: Parser) -> tuple[Sequence[Attribute], Sequence[SSAValue]]:
    """`async [%token, ...]`, each part optional: the result types and the operands."""
    token = gpu.AsyncTokenType()
    results = [token] if parser.parse_optional_keyword("async") else []
    dependencies: list[SSAValue] | None = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_value(parser, token)
    )
    return results, dependencies or []


class WaitOp(StandIn, gpu.WaitOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        token, dependencies = parse_async(parser)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=dependencies, result_types=token, attributes=attributes)


class AllocOp(StandIn, gpu.AllocOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        token, dependencies = parse_async(parser)
        host_shared = parse_flag(parser, "host_shared")
        sizes = parse_indices(parser, parser.Delimiter.PAREN)
        symbols = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        if host_shared:
            # It is a property only since xDSL 0.75.
            attributes["hostShared"] = host_shared
        operands, types = [dependencies, sizes, symbols], [parser.parse_type(), token]
        return add_attributes(cls.build(operands=operands, result_types=types), attributes)


class _OnBuffers(StandIn):
    """xDSL's class needs an `operandSegmentSizes` attribute, which MLIR does not have."""

    irdl_options = ()

    def fits_stock(self) -> bool:
        return "operandSegmentSizes" in self.attributes

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        token, dependencies = parse_async(parser)
        bare = parser.Delimiter.NONE
        names = parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(bare, parser.parse_type)
        attributes |= parser.parse_optional_attr_dict()
        operands = [*dependencies, *parser.resolve_operands(names, types, parser.pos)]
        return cls.create(operands=operands, result_types=token, attributes=attributes)


@stand_in_definition
class DeallocOp(_OnBuffers, gpu.DeallocOp):
    def verify_(self) -> None:
        """xDSL's verifier would ask for the attribute."""


@stand_in_definition
class MemcpyOp(_OnBuffers, gpu.MemcpyOp):
    def verify_(self) -> None:
        verify_compatible(self.src.type, self.dst.type)


class _Registration(StandIn):
    assembly_format = "$value attr-dict `:` type($value)"


@stand_in_definition
class HostRegisterOp(_Registration, gpu.HostRegisterOp):
    pass


@stand_in_definition
class HostUnregisterOp(_Registration, gpu.HostUnregisterOp):
    pass


STAND_INS = (AllocOp, DeallocOp, HostRegisterOp, HostUnregisterOp, MemcpyOp, WaitOp)
