"""The syntax, traits and checks that several vector ops share."""

from collections.abc import Sequence, Set
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import I64, ArrayAttr, IntegerAttr, VectorType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

_OpT = TypeVar("_OpT", bound=type[Operation])


@irdl_custom_directive
class BareProperties(CustomDirective):
    """Reads IREE's `offsets = [1], sizes = [2]`, which MLIR 22 writes in braces."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        names = state.op_type.get_irdl_definition().properties
        while name := parser.parse_optional_keyword_in(names):
            parser.parse_punctuation("=")
            # An integer attribute would take the op's types for its own.
            number = parser.parse_optional_integer(allow_boolean=False)
            value = parser.parse_attribute() if number is None else IntegerAttr(number, i64)
            state.properties[name] = value
            parser.parse_optional_punctuation(",")

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        """The attribute dictionary has them."""


def printed_in_generic_form(op: _OpT) -> _OpT:
    """For an op whose custom form MLIR 22 and IREE spell differently. Both read this one."""
    cast(Any, op).print = Operation.print
    return op


class NoEffectUnlessMasked(MemoryEffect):
    """Keeps `cse` from taking an op in a `vector.mask` for the same op outside it."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        parent = op.parent_op()
        return None if parent and parent.name == "vector.mask" else frozenset()


def shape(value: SSAValue) -> tuple[int, ...]:
    """The shape of a vector; that of a scalar is empty."""
    return value.type.get_shape() if isa(value.type, VectorType) else ()


def element(value: SSAValue) -> Attribute:
    """The type of the elements of a vector, or of a scalar."""
    return value.type.element_type if isa(value.type, VectorType) else value.type


def integers(array: ArrayAttr[IntegerAttr[I64]]) -> list[int]:
    return [each.value.data for each in array]


def integer_array(values: Sequence[int]) -> ArrayAttr[IntegerAttr[I64]]:
    return ArrayAttr(IntegerAttr(value, i64) for value in values)


def verify_shape(role: str, value: SSAValue, expected: Sequence[int]) -> None:
    if shape(value) != tuple(expected):
        raise VerifyException(f"expected {role} of shape {list(expected)}, not {value.type}")
