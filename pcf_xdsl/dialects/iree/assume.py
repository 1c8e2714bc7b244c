"""`util.assume.int`: what the callers of a dispatch promise about its integers."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntAttr, IntegerType, NoneAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.iree.syntax import HintOp, parse_stripped
from pcf_xdsl.support.syntax import parse_types


class Promise(NamedTuple):
    """The bounds of an unsigned integer, and a number that divides it."""

    umin: int = 0
    umax: int = 2**64 - 1
    udiv: int = 1


@irdl_attr_definition
class AssumptionAttr(ParametrizedAttribute):
    """`<umin = 0, umax = 64, udiv = 8>`, with any of the three."""

    name = "util.int.assumption"

    umin: IntAttr | NoneAttr
    umax: IntAttr | NoneAttr
    udiv: IntAttr | NoneAttr

    @property
    def stated(self) -> dict[str, int]:
        pairs = zip(Promise._fields, (self.umin, self.umax, self.udiv), strict=True)
        return {name: value.data for name, value in pairs if isinstance(value, IntAttr)}

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def parse_entry() -> tuple[str, Attribute]:
            name = parser.parse_keyword_in(Promise._fields)
            parser.parse_punctuation("=")
            return name, IntAttr(parser.parse_integer(allow_boolean=False, allow_negative=False))

        given = dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_entry))
        return [given.get(name, NoneAttr()) for name in Promise._fields]

    def print_parameters(self, printer: Printer) -> None:
        entries = (f"{name} = {value}" for name, value in self.stated.items())
        printer.print_string(f"<{', '.join(entries)}>")


@irdl_op_definition
class AssumeIntOp(HintOp):
    """Each operand has one assumption, or a list with one for each place that calls.

    Example:
        ```mlir
        %0 = util.assume.int %1<umin = 0, umax = 9007199254740991> : index
        ```
    """

    name = "util.assume.int"

    arguments = var_operand_def(IndexType | IntegerType)
    assumptions = prop_def(ArrayAttr[ArrayAttr[AssumptionAttr]])
    res = var_result_def()

    traits = traits_def(Pure())

    @property
    def promises(self) -> list[Promise]:
        """For each operand, what holds whichever place calls."""
        promises: list[Promise] = []
        for alternatives in self.assumptions:
            each = [Promise(**assumption.stated) for assumption in alternatives] or [Promise()]
            lows, highs, divisors = zip(*each, strict=True)
            promises.append(Promise(min(lows), max(highs), gcd(*divisors) or 1))
        return promises

    def verify_(self) -> None:
        super().verify_()
        if not 0 < len(self.arguments) == len(self.assumptions) == len(self.res):
            raise VerifyException(f"'{self.name}' needs assumptions and a result for each operand")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_one() -> AssumptionAttr:
            return parse_stripped(parser, AssumptionAttr)

        def parse_entry() -> tuple[UnresolvedOperand, Attribute]:
            operand = parser.parse_unresolved_operand()
            listed = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_one)
            return operand, ArrayAttr([parse_one()] if listed is None else listed)

        entries = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_entry)
        parser.parse_punctuation(":")
        start, types = parser.pos, parse_types(parser)
        return cls.create(
            operands=parser.resolve_operands([operand for operand, _ in entries], types, start),
            result_types=types,
            properties={"assumptions": ArrayAttr(listed for _, listed in entries)},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        def print_entry(index: int) -> None:
            listed = self.assumptions.data[index]
            printer.print_operand(self.arguments[index])
            printer.print_string("[" * (len(listed) != 1))
            printer.print_list(listed, lambda assumption: assumption.print_parameters(printer))
            printer.print_string("]" * (len(listed) != 1))

        printer.print_string(" ")
        printer.print_list(range(len(self.arguments)), print_entry)
        printer.print_string(" : ")
        printer.print_list(self.operand_types, printer.print_attribute)
        printer.print_op_attributes(self.attributes)
