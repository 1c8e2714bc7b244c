"""Constants, undefined values and specialization constants."""

import re
from typing import Self, TypeGuard

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.constraints import SCALAR, SCALARS, require
from pcf_xdsl.dialects.spirv.structure import Symbols, SymbolUser, resolve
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
    """`spirv.Constant 1 : i32`, `spirv.Constant [1.0 : f32] : !spirv.array<1 x f32>`"""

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
    name = "spirv.Undef"

    result = result_def()

    traits = traits_def(Pure())

    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[type])


@irdl_op_definition
class SpecConstantOp(IRDLOperation):
    """`spirv.SpecConstant @size spec_id(0) = 64 : i32`"""

    name = "spirv.SpecConstant"

    sym_name = prop_def(StringAttr)
    default_value = prop_def(IntegerAttr | FloatAttr)

    traits = traits_def(SymbolOpInterface())

    @property
    def type(self) -> Attribute:
        return self.default_value.get_type()

    def verify_(self) -> None:
        require(SCALAR.holds(self.type), f"the default value must be {SCALAR.description}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        attributes: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("spec_id"):
            with parser.in_parens():
                attributes["spec_id"] = parser.parse_attribute()
        parser.parse_punctuation("=")
        op = cls.create(properties={"sym_name": name, "default_value": parser.parse_attribute()})
        return add_attributes(op, attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        if (spec_id := self.attributes.get("spec_id")) is not None:
            plain = isa(spec_id, IntegerAttr) and spec_id.type == i64
            printer.print_string(
                f" spec_id({str(spec_id).partition(' ')[0] if plain else spec_id})"
            )
        printer.print_string(" = ")
        printer.print_attribute(self.default_value)
        printer.print_op_attributes(self.attributes, reserved_attr_names=["spec_id"])


@irdl_op_definition
class SpecConstantCompositeOp(SymbolUser):
    """`spirv.SpecConstantComposite @size (@x, @y, @z) : vector<3xi32>`"""

    name = "spirv.SpecConstantComposite"

    sym_name = prop_def(StringAttr)
    constituents = prop_def(ArrayAttr[SymbolRefAttr])
    type = prop_def()

    traits = traits_def(SymbolOpInterface())

    def verify_symbols(self, symbols: Symbols) -> None:
        count = len(self.constituents)
        require(count == member_count(self.type), f"{self.type} does not have {count} members")
        for index, name in enumerate(self.constituents):
            verify_spec_constant(symbols, name, member_type(self.type, index))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        constituents = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: syntax.parse_symbol(parser)
        )
        attributes = parser.parse_optional_attr_dict()
        type = syntax.parse_type_suffix(parser)
        properties = {"sym_name": name, "constituents": ArrayAttr(constituents), "type": type}
        return add_attributes(cls.create(properties=properties), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        with printer.delimited(" (", ")"):
            printer.print_list(self.constituents, printer.print_attribute)
        syntax.print_attributes(printer, self)
        syntax.print_type_suffix(printer, self.type)


def resolve_spec_constant(
    symbols: Symbols, name: SymbolRefAttr
) -> SpecConstantOp | SpecConstantCompositeOp:
    return resolve(symbols, name, SpecConstantOp, SpecConstantCompositeOp)


def verify_spec_constant(symbols: Symbols, name: SymbolRefAttr, type: Attribute) -> None:
    if (declared := resolve_spec_constant(symbols, name).type) != type:
        raise VerifyException(f"{name} has type {declared}, but is used as {type}")


@irdl_op_definition
class ReferenceOfOp(SymbolUser):
    """The value of a specialization constant."""

    name = "spirv.mlir.referenceof"

    spec_const = prop_def(SymbolRefAttr)
    result = result_def()

    traits = traits_def(Pure())

    assembly_format = "$spec_const attr-dict `:` type($result)"

    def verify_symbols(self, symbols: Symbols) -> None:
        verify_spec_constant(symbols, self.spec_const, self.result.type)


@irdl_op_definition
class SpecConstantOperationOp(IRDLOperation):
    """`spirv.SpecConstantOperation wraps "spirv.IAdd"(%a, %b) : (i32, i32) -> i32`"""

    name = "spirv.SpecConstantOperation"

    result = result_def()
    body = region_def("single_block")

    traits = traits_def(Pure())

    def verify_(self) -> None:
        ops = list(self.body.ops)
        require(
            len(ops) == 2
            and not self.body.block.args
            and not ops[0].regions
            and isinstance(ops[1], YieldOp)
            and tuple(ops[1].operands) == tuple(ops[0].results)
            and ops[1].value.type == self.result.type,
            "must wrap one op and yield its result",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("wraps")
        wrapped = parser.parse_operation()
        if len(wrapped.results) != 1:
            parser.raise_error("the wrapped op must have one result")
        body = Region(Block([wrapped, YieldOp.create(operands=wrapped.results)]))
        return cls.create(result_types=wrapped.result_types, regions=[body])

    def print(self, printer: Printer) -> None:
        wrapped = next(iter(self.body.ops))
        printer.print_string(f' wraps "{wrapped.name}"')
        printer.print_op_with_default_format(wrapped)


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "spirv.mlir.yield"

    value = operand_def()

    traits = traits_def(IsTerminator(), HasParent(SpecConstantOperationOp), Pure())

    assembly_format = "attr-dict $value `:` type($value)"


OPS: list[type[Operation]] = [
    ConstantOp,
    UndefOp,
    SpecConstantOp,
    SpecConstantCompositeOp,
    ReferenceOfOp,
    SpecConstantOperationOp,
    YieldOp,
]
