"""Parsers for OpenMP's clauses, which fill in the operands and properties of an op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import auto
from typing import Any, TypeVar

from xdsl.dialects import omp
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.hints import isa
from xdsl.utils.str_enum import StrEnum

_T = TypeVar("_T")


class _ScheduleKind(StrEnum):
    STATIC = auto()
    DYNAMIC = auto()
    GUIDED = auto()
    AUTO = auto()
    RUNTIME = auto()
    DISTRIBUTE = auto()


@irdl_attr_definition
class ScheduleKindAttr(EnumAttribute[_ScheduleKind], SpacedOpaqueSyntaxAttribute):
    """Reads all of MLIR's schedules into xDSL's attribute, which can hold and print them."""

    name = omp.ScheduleKindAttr.name

    def __new__(cls, kind: _ScheduleKind) -> Any:
        return omp.ScheduleKindAttr.new(next((k for k in omp.ScheduleKind if k == kind), kind))


@dataclass
class Clauses:
    """What the clauses of one op have said so far, under the names of xDSL's class."""

    parser: Parser
    operands: dict[str, list[SSAValue]] = field(default_factory=dict[str, list[SSAValue]])
    properties: dict[str, Attribute] = field(default_factory=dict[str, Attribute])
    arguments: list[Parser.Argument] = field(default_factory=list[Parser.Argument])

    def add(self, name: str, operand: UnresolvedOperand, type: Attribute) -> None:
        self.operands.setdefault(name, []).append(self.parser.resolve_operand(operand, type))

    def typed_operand(self, name: str) -> None:
        """`%x : type`"""
        operand = self.parser.parse_unresolved_operand()
        self.parser.parse_punctuation(":")
        self.add(name, operand, self.parser.parse_type())

    def each(self, item: Callable[[], _T]) -> list[_T]:
        return self.parser.parse_comma_separated_list(Parser.Delimiter.NONE, item)

    def types(self, count: int) -> Sequence[Attribute]:
        """`: type, type, ...`"""
        self.parser.parse_punctuation(":")
        types = self.each(self.parser.parse_type)
        if len(types) != count:
            self.parser.raise_error(f"expected {count} types, one per variable, not {len(types)}")
        return types

    def integer(self) -> int:
        position = self.parser.pos
        value = self.parser.parse_integer(allow_boolean=False, allow_negative=False)
        if value >= 2**63:
            self.parser.raise_error("expected an integer that fits in 64 bits", position)
        return value

    def bindings(self, clause: str, each_first: Callable[[], None] = lambda: None) -> None:
        """`@symbol %outer -> %inner, ... : type, ...`, where each `%inner` is a block argument."""
        parser = self.parser

        def binding() -> tuple[SymbolRefAttr, UnresolvedOperand, Parser.UnresolvedArgument]:
            each_first()
            symbol = SymbolRefAttr(parser.parse_symbol_name())
            outer = parser.parse_unresolved_operand()
            parser.parse_punctuation("->")
            return symbol, outer, parser.parse_argument(expect_type=False)

        bindings = self.each(binding)
        for (_, outer, inner), type in zip(bindings, self.types(len(bindings)), strict=True):
            self.add(f"{clause}_vars", outer, type)
            self.arguments.append(inner.resolve(type))
        self.properties[f"{clause}_syms"] = ArrayAttr(symbol for symbol, _, _ in bindings)


Clause = Callable[[Clauses], None]
"""Parses what follows the keyword of a clause."""


def flag(name: str) -> Clause:
    return lambda clauses: clauses.properties.update({name: UnitAttr()})


def operand(name: str) -> Clause:
    def parse(clauses: Clauses) -> None:
        with clauses.parser.in_parens():
            clauses.typed_operand(name)

    return parse


def operands(name: str) -> Clause:
    def parse(clauses: Clauses) -> None:
        with clauses.parser.in_parens():
            values = clauses.each(clauses.parser.parse_unresolved_operand)
            for value, type in zip(values, clauses.types(len(values)), strict=True):
                clauses.add(name, value, type)

    return parse


def integer(name: str) -> Clause:
    def parse(clauses: Clauses) -> None:
        with clauses.parser.in_parens():
            clauses.properties[name] = IntegerAttr(clauses.integer(), i64)

    return parse


def listed(item: Clause) -> Clause:
    """`(item, item, ...)`"""

    def parse(clauses: Clauses) -> None:
        with clauses.parser.in_parens():
            clauses.each(lambda: item(clauses))

    return parse


def allocate(allocators: str) -> Clause:
    def item(clauses: Clauses) -> None:
        clauses.typed_operand(allocators)
        clauses.parser.parse_punctuation("->")
        clauses.typed_operand("allocate_vars")

    return listed(item)


def _append(clauses: Clauses, name: str, element: Attribute) -> None:
    before = clauses.properties.get(name)
    elements = before.data if isa(before, ArrayAttr[Attribute]) else ()
    clauses.properties[name] = ArrayAttr((*elements, element))


@listed
def aligned(clauses: Clauses) -> None:
    clauses.typed_operand("aligned_vars")
    clauses.parser.parse_punctuation("->")
    _append(clauses, "alignments", clauses.parser.parse_attribute())


@listed
def copyprivate(clauses: Clauses) -> None:
    parser = clauses.parser
    variable = parser.parse_unresolved_operand()
    parser.parse_punctuation("->")
    _append(clauses, "copyprivate_syms", SymbolRefAttr(parser.parse_symbol_name()))
    clauses.add("copyprivate_vars", variable, *clauses.types(1))


@listed
def linear(clauses: Clauses) -> None:
    parser = clauses.parser
    variable = parser.parse_unresolved_operand()
    parser.parse_punctuation("=")
    clauses.add("linear_step_vars", parser.parse_unresolved_operand(), i32)
    parser.parse_punctuation(":")
    clauses.add("linear_vars", variable, parser.parse_type())


def condition(clauses: Clauses) -> None:
    with clauses.parser.in_parens():
        clauses.add("if_expr", clauses.parser.parse_unresolved_operand(), i1)


def proc_bind(clauses: Clauses) -> None:
    with clauses.parser.in_parens():
        kind = clauses.parser.parse_str_enum(omp.ProcBindKindEnum)
    clauses.properties["proc_bind_kind"] = omp.ProcBindKindAttr(kind)


def order(clauses: Clauses) -> None:
    parser = clauses.parser
    with parser.in_parens():
        if modifier := parser.parse_optional_keyword_in(tuple(omp.OrderModifier)):
            clauses.properties["order_mod"] = omp.OrderModifierAttr(omp.OrderModifier(modifier))
            parser.parse_punctuation(":")
        clauses.properties["order"] = omp.OrderKindAttr(parser.parse_str_enum(omp.OrderKind))


def schedule(clauses: Clauses) -> None:
    parser, properties = clauses.parser, clauses.properties
    with parser.in_parens():
        properties["schedule_kind"] = ScheduleKindAttr(parser.parse_str_enum(_ScheduleKind))
        if parser.parse_optional_punctuation("="):
            clauses.typed_operand("schedule_chunk")
        if not parser.parse_optional_punctuation(","):
            return
        modifier = parser.parse_str_enum(omp.ScheduleModifier)
        if modifier == omp.ScheduleModifier.SIMD:
            modifier = omp.ScheduleModifier.NONE
            properties["schedule_simd"] = UnitAttr()
        elif parser.parse_optional_punctuation(","):
            parser.parse_keyword("simd")
            properties["schedule_simd"] = UnitAttr()
        properties["schedule_mod"] = omp.ScheduleModifierAttr(modifier)


def tiles(clauses: Clauses) -> None:
    with clauses.parser.in_parens():
        sizes = clauses.each(clauses.integer)
    clauses.properties["tile_sizes"] = DenseArrayBase.from_list(i64, sizes)


def private(clauses: Clauses) -> None:
    with clauses.parser.in_parens():
        clauses.bindings("private")
    if clauses.parser.parse_optional_keyword("private_barrier"):
        clauses.properties["private_needs_barrier"] = UnitAttr()


def reduction(clauses: Clauses) -> None:
    parser = clauses.parser
    by_reference: list[bool] = []
    with parser.in_parens():
        if parser.parse_optional_keyword("mod"):
            parser.parse_punctuation(":")
            modifier = parser.parse_str_enum(omp.ReductionModifier)
            clauses.properties["reduction_mod"] = omp.ReductionModifierAttr(modifier)
            parser.parse_punctuation(",")
        clauses.bindings(
            "reduction", lambda: by_reference.append(bool(parser.parse_optional_keyword("byref")))
        )
    clauses.properties["reduction_byref"] = DenseArrayBase.from_list(i1, by_reference)
