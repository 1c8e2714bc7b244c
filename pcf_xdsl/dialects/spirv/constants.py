"""Constants and undefined values."""

import re
from typing import Self, TypeGuard

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.constraints import SCALARS, require
from pcf_xdsl.dialects.spirv.types import StructType, member_count, member_type
from pcf_xdsl.support.syntax import add_attributes


def _is_dense_floats(value: Attribute) -> TypeGuard[DenseIntOrFPElementsAttr[AnyFloat]]:
    # `isa` takes a millisecond on a subscripted class, and a table has thousands of members.
    return isa(value, DenseIntOrFPElementsAttr) and isinstance(value.get_element_type(), AnyFloat)


def parse_constant_value(parser: Parser) -> Attribute:
    """An attribute, where a float in `dense<...>` may be hexadecimal bits, as infinities are.

    xDSL reads such an element as the integer that it spells.
    """
    members = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_constant_value(parser)
    )
    if members is not None:
        return ArrayAttr(members)
    start = parser.pos
    value = parser.parse_attribute()
    if not _is_dense_floats(value):
        return value
    literal = parser.lexer.input.content[start : parser.pos].partition("<")[2].partition(">")[0]
    elements: list[str] = re.findall(r"[^\s,\[\]]+", literal)
    if len(elements) == 1:
        elements *= len(value)
    size = value.get_element_type().compile_time_size
    data = bytearray(value.data.data)
    for index, element in enumerate(elements):
        if element.lower().startswith("0x"):
            if (bits := int(element, 16)).bit_length() > 8 * size:
                parser.raise_error(f"{element} has more bits than its type", start)
            data[index * size : (index + 1) * size] = bits.to_bytes(size, "little")
    return DenseIntOrFPElementsAttr(value.type, BytesAttr(bytes(data)))


def _print_constant_value(printer: Printer, value: Attribute) -> None:
    if isa(value, ArrayAttr):
        with printer.in_square_brackets():
            printer.print_list(value, lambda member: _print_constant_value(printer, member))
    elif _is_dense_floats(value) and not any(value.get_values()) and any(value.data.data):
        # xDSL would print a mix of 0.0 and -0.0 as a splat.
        printer.print_string(f'dense<"0x{value.data.data.hex().upper()}">')
        syntax.print_type_suffix(printer, value.type)
    else:
        printer.print_attribute(value)


def _own_type(value: Attribute) -> Attribute | None:
    """The type of a scalar or vector constant. Lists and tensors take theirs from the op."""
    if isa(value, IntegerAttr | FloatAttr | DenseIntOrFPElementsAttr):
        return None if isinstance(value.type, TensorType) else value.get_type()
    return None


def _verify_value(value: Attribute, type: Attribute) -> None:
    if isa(value, ArrayAttr):
        require(len(value) == member_count(type), f"{type} does not have {len(value)} members")
        for index, member in enumerate(value):
            _verify_value(member, member_type(type, index))
    elif isa(value, DenseIntOrFPElementsAttr) and _own_type(value) is None:
        scalar, total = type, 1
        while not isinstance(scalar, StructType) and (count := member_count(scalar)):
            scalar, total = member_type(scalar, 0), total * count
        require(
            scalar != type and (scalar, total) == (value.get_element_type(), len(value)),
            f"the elements of {value.type} do not fill {type}",
        )
    elif _own_type(value) != type:
        raise VerifyException(f"{value} is not a value of type {type}")
    elif not SCALARS.holds(type):
        raise VerifyException(f"expected {SCALARS.description}, but got {type}")


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """`spirv.Constant 1 : i32`, `spirv.Constant [1.0 : f32] : !spirv.array<1 x f32>`

    Example:
        ```mlir
        %two = spirv.Constant 2 : i32
        ```
    """

    name = "spirv.Constant"

    value = prop_def()
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, value: Attribute, type: Attribute | None = None) -> None:
        super().__init__(properties={"value": value}, result_types=[type or _own_type(value)])

    def verify_(self) -> None:
        _verify_value(self.value, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_constant_value(parser)
        op = cls(value, _own_type(value) or syntax.parse_type_suffix(parser))
        return add_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _print_constant_value(printer, self.value)
        if _own_type(self.value) is None:
            syntax.print_type_suffix(printer, self.result.type)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class UndefOp(IRDLOperation):
    """A value of which nothing is known.

    Example:
        ```mlir
        %any = spirv.Undef : f32
        ```
    """

    name = "spirv.Undef"

    result = result_def()

    traits = traits_def(Pure())

    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[type])


OPS: list[type[Operation]] = [ConstantOp, UndefOp]
