"""Index lists whose entries are each static or dynamic, such as `[0, %i, 4]`.

An op stores one as an `array<i64>` with a marker for each dynamic entry, and a variadic operand.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    i64,
)
from xdsl.dialects.utils import (
    get_dynamic_index_list,
    parse_dynamic_index_without_type,
    print_dynamic_index_list,
    split_dynamic_index_list,
    verify_dynamic_index_list,
)
from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike

from pcf_xdsl.support.creating import create

Mixed: TypeAlias = int | SSAValue


def split_mixed(values: Sequence[Mixed]) -> tuple[DenseArrayBase[I64], list[SSAValue]]:
    """The property and the operands that store `values`."""
    static = tuple([value if isinstance(value, int) else DYNAMIC_INDEX for value in values])
    return _array(static), [value for value in values if not isinstance(value, int)]


@lru_cache(1024)
def _array(values: tuple[int, ...]) -> DenseArrayBase[I64]:
    return DenseArrayBase.from_list(i64, values)


@lru_cache(1024)
def _index(value: int) -> IntegerAttr[IndexType]:
    return IntegerAttr(value, IndexType())


def merge_mixed(static: DenseArrayBase[I64], dynamic: Sequence[SSAValue]) -> list[Mixed]:
    """The list that a property and its operands store."""
    return get_dynamic_index_list(static.get_values(), dynamic, DYNAMIC_INDEX)


def verify_mixed(static: DenseArrayBase[I64], dynamic: Sequence[SSAValue], what: str) -> None:
    """Check that the list called `what` has an operand for each marker."""
    verify_dynamic_index_list(static.get_values(), dynamic, DYNAMIC_INDEX, f" in the {what}")


def parse_mixed(
    parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.SQUARE
) -> list[Mixed]:
    """Parse a list of integers and `index` values."""

    def parse_entry() -> Mixed:
        start = parser.pos
        entry = parse_dynamic_index_without_type(parser)
        if not isinstance(entry, int):
            return parser.resolve_operand(entry, IndexType())
        if not DYNAMIC_INDEX < entry < 2**63:
            parser.raise_error(f"{entry} is out of range for a static index", start)
        return entry

    return parser.parse_comma_separated_list(delimiter, parse_entry)


def print_mixed(
    printer: Printer, values: Sequence[Mixed], delimiter: Parser.Delimiter = Parser.Delimiter.SQUARE
) -> None:
    static, dynamic = split_dynamic_index_list(values, DYNAMIC_INDEX)
    print_dynamic_index_list(printer, DYNAMIC_INDEX, dynamic, static, delimiter=delimiter)


def constant_of(value: Mixed) -> int | None:
    """The integer that `value` is known to be, from a literal or a constant op."""
    if isinstance(value, int):
        return value
    owner = value.owner
    constant = (
        owner.value if type(owner) is arith.ConstantOp else ConstantLike.get_constant_value(value)
    )
    return constant.value.data if isinstance(constant, IntegerAttr) else None


def materialize(builder: Builder, value: Mixed) -> SSAValue:
    """`value` as an SSA value: a literal becomes an `index` constant, inserted by `builder`."""
    if isinstance(value, SSAValue):
        return value
    number = _index(value)
    return builder.insert(create(arith.ConstantOp, (), number.type, {"value": number})).result
