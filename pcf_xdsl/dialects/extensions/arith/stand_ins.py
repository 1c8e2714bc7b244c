"""The flags, rounding modes and vector forms that xDSL's arith ops lack."""

from typing import Any, Self, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions._shapes import mask_type
from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.arith.ops import (
    NON_NEGATIVE_FORMAT,
    ROUNDING_MODE,
    RoundingCast,
    cast_format,
    verify_carry,
    verify_elementwise,
)

_EXACT_FORMAT = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


class _Exact(StandIn):
    is_exact = opt_prop_def(UnitAttr, prop_name="isExact")

    assembly_format = _EXACT_FORMAT


@stand_in_definition
class DivSIOp(_Exact, arith.DivSIOp):
    pass


@stand_in_definition
class DivUIOp(_Exact, arith.DivUIOp):
    pass


@stand_in_definition
class ShRSIOp(_Exact, arith.ShRSIOp):
    pass


@stand_in_definition
class ShRUIOp(_Exact, arith.ShRUIOp):
    pass


@stand_in_definition
class ExtFOp(StandIn, arith.ExtFOp):
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)

    assembly_format = cast_format("(`fastmath` `` $fastmath^)?")


@stand_in_definition
class TruncFOp(StandIn, RoundingCast, arith.TruncFOp):
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    roundingmode = opt_prop_def(ROUNDING_MODE)


@stand_in_definition
class AddUIExtendedOp(StandIn, arith.AddUIExtendedOp):
    """xDSL's verifier cannot check it on `index`."""

    def fits_stock(self) -> bool:
        return IndexType() not in self.operand_types

    def verify_(self) -> None:
        verify_carry(self)


class _Elementwise(StandIn):
    """An op that xDSL defines for scalar results only."""

    result = result_def()

    def fits_stock(self) -> bool:
        return super().fits_stock() and all(mask_type(type) == i1 for type in self.result_types)

    def verify_(self) -> None:
        verify_elementwise(self, self.stock())


class _Cast(_Elementwise):
    input = operand_def()

    assembly_format = cast_format()


class _UnsignedCast(_Cast):
    non_negative = opt_prop_def(UnitAttr, prop_name="nonNeg")

    assembly_format = NON_NEGATIVE_FORMAT


@stand_in_definition
class ExtSIOp(_Cast, arith.ExtSIOp):
    pass


@stand_in_definition
class ExtUIOp(_UnsignedCast, arith.ExtUIOp):
    pass


@stand_in_definition
class FPToSIOp(_Cast, arith.FPToSIOp):
    pass


@stand_in_definition
class FPToUIOp(_Cast, arith.FPToUIOp):
    pass


@stand_in_definition
class IndexCastOp(_Cast, arith.IndexCastOp):
    pass


@stand_in_definition
class SIToFPOp(_Cast, arith.SIToFPOp):
    pass


@stand_in_definition
class UIToFPOp(_UnsignedCast, arith.UIToFPOp):
    pass


@stand_in_definition
class TruncIOp(_Cast, arith.TruncIOp):
    overflow_flags = opt_prop_def(
        arith.IntegerOverflowAttr,
        default_value=arith.IntegerOverflowAttr("none"),
        prop_name="overflowFlags",
    )

    assembly_format = cast_format("(`overflow` `` $overflowFlags^)?")


class _Comparison(_Elementwise):
    """xDSL gives a comparison of vectors a scalar result, and has no syntax for attributes."""

    # Without xDSL's folding of equal operands, which makes a scalar.
    traits = traits_def(Pure())

    @classmethod
    def predicates(cls) -> list[str]:
        is_float = issubclass(cls, arith.CmpfOp)
        return arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS

    def keeps_custom_form(self) -> bool:
        return bool(self.attributes)

    def verify_(self) -> None:
        super().verify_()
        if self.operands[0].type != self.operands[1].type:
            raise VerifyException("the operands must have the same type")
        if self.predicate_number not in range(len(self.predicates())):
            raise VerifyException(f"{self.predicate_number} is not a predicate")

    @property
    def predicate_number(self) -> int:
        return cast(IntegerAttr[Any], self.properties["predicate"]).value.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        if (predicate := parser.parse_identifier()) not in cls.predicates():
            parser.raise_error(f"Unknown comparison mnemonic: {predicate}", start)
        properties: dict[str, Attribute] = {
            "predicate": IntegerAttr(cls.predicates().index(predicate), i64)
        }
        parser.parse_punctuation(",")
        lhs = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        rhs = parser.parse_unresolved_operand()
        if issubclass(cls, arith.CmpfOp) and parser.parse_optional_keyword("fastmath"):
            flags = arith.FastMathFlagsAttr.parse_parameter(parser)
            properties["fastmath"] = arith.FastMathFlagsAttr(flags)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=[parser.resolve_operand(lhs, type), parser.resolve_operand(rhs, type)],
            result_types=[mask_type(type)],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicates()[self.predicate_number]}, ")
        printer.print_list(self.operands, printer.print_operand)
        if (
            isinstance(flags := self.properties.get("fastmath"), arith.FastMathFlagsAttr)
            and flags.data
        ):
            printer.print_string(" fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[0].type)


@stand_in_definition
class CmpiOp(_Comparison, arith.CmpiOp):
    pass


@stand_in_definition
class CmpfOp(_Comparison, arith.CmpfOp):
    pass


@stand_in_definition
class SelectOp(StandIn, arith.SelectOp):
    """A selection whose condition may have an entry for each element."""

    cond = operand_def(arith.boolLike)

    def fits_stock(self) -> bool:
        return self.operand_types[:1] == (i1,)

    def verify_(self) -> None:
        if self.cond.type not in (i1, mask_type(self.result.type)):
            raise VerifyException("the condition must be i1, or have the shape of the result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition, type = i1, parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        operands = parser.resolve_operands(names, [condition, type, type], parser.pos)
        return cls.create(operands=operands, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list((self.cond.type, self.result.type), printer.print_attribute)


STAND_INS = (
    *(AddUIExtendedOp, CmpfOp, CmpiOp, SelectOp),
    *(DivSIOp, DivUIOp, ShRSIOp, ShRUIOp),
    *(ExtFOp, ExtSIOp, ExtUIOp, TruncFOp, TruncIOp),
    *(FPToSIOp, FPToUIOp, IndexCastOp, SIToFPOp, UIToFPOp),
)
