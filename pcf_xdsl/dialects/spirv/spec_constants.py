"""Specialization constants: values that the host may choose before the shader runs."""

from collections.abc import Container, Iterator, Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.constraints import SCALAR, require
from pcf_xdsl.dialects.spirv.folding import fold, number_of, zero_of
from pcf_xdsl.dialects.spirv.structure import SpecSymbol, Symbols, SymbolUser, resolve
from pcf_xdsl.dialects.spirv.types import ArrayType, member_count, member_type, types_in
from pcf_xdsl.support.syntax import add_attributes


@irdl_op_definition
class SpecConstantOp(SpecSymbol):
    """`spirv.SpecConstant @size spec_id(0) = 64 : i32`. With no id it is a plain constant."""

    name = "spirv.SpecConstant"

    default_value = prop_def(IntegerAttr | FloatAttr)

    @property
    def type(self) -> Attribute:
        return self.default_value.get_type()

    @property
    def value_type(self) -> Attribute:
        return self.type

    def evaluate(self, inputs: Sequence[Attribute]) -> Attribute:
        return self.default_value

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
        printer.print_symbol_name(self.sym_name.data)
        if (spec_id := self.attributes.get("spec_id")) is not None:
            plain = isa(spec_id, IntegerAttr) and spec_id.type == i64
            printer.print_string(
                f" spec_id({str(spec_id).partition(' ')[0] if plain else spec_id})"
            )
        printer.print_string(" = ")
        printer.print_attribute(self.default_value)
        printer.print_op_attributes(self.attributes, reserved_attr_names=["spec_id"])


@irdl_op_definition
class SpecConstantCompositeOp(SpecSymbol, SymbolUser):
    """`spirv.SpecConstantComposite @size (@x, @y, @z) : vector<3xi32>`"""

    name = "spirv.SpecConstantComposite"

    constituents = prop_def(ArrayAttr[SymbolRefAttr])
    type = prop_def()

    @property
    def is_workgroup_size(self) -> bool:
        """Whether it overrides the `LocalSize` of every entry point."""
        return self.attributes.get("built_in") == StringAttr("WorkgroupSize")

    @property
    def inputs(self) -> Sequence[SymbolRefAttr]:
        return self.constituents.data

    def evaluate(self, inputs: Sequence[Attribute]) -> Attribute:
        return ArrayAttr(inputs)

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
        printer.print_symbol_name(self.sym_name.data)
        with printer.delimited(" (", ")"):
            printer.print_list(self.constituents, printer.print_attribute)
        syntax.print_attributes(printer, self)
        syntax.print_type_suffix(printer, self.type)


@irdl_op_definition
class SpecConstantExpressionOp(SpecSymbol, SymbolUser):
    """`spirv.SpecConstantExpression @twice = "IMul" [@size, @two] : i32`

    MLIR's `SpecConstantOperation` stands in a function, where no array length, composite or
    workgroup size can name it. This one stands in the module.
    """

    name = "spirv.SpecConstantExpression"

    operation = prop_def(StringAttr)
    arguments = prop_def(ArrayAttr[SymbolRefAttr])
    indices = opt_prop_def(ArrayAttr[IntegerAttr])
    type = prop_def()

    @property
    def inputs(self) -> Sequence[SymbolRefAttr]:
        return self.arguments.data

    def evaluate(self, inputs: Sequence[Attribute]) -> Attribute:
        indices = [] if self.indices is None else syntax.words(self.indices)
        return fold(self.operation.data, inputs, indices, self.type)

    def verify_symbols(self, symbols: Symbols) -> None:
        types = [resolve(symbols, name, SpecSymbol).value_type for name in self.inputs]
        self.evaluate([zero_of(type) for type in types])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"sym_name": parser.parse_symbol_name()}
        parser.parse_punctuation("=")
        properties["operation"] = StringAttr(parser.parse_str_literal())
        properties["arguments"] = parser.parse_attribute()
        attributes = parser.parse_optional_attr_dict()
        properties["type"] = syntax.parse_type_suffix(parser)
        return add_attributes(cls.create(properties=properties), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        printer.print_string(f" = {self.operation} {self.arguments}")
        syntax.print_attributes(printer, self, ["indices"])
        syntax.print_type_suffix(printer, self.type)


class SpecValues:
    """The default value of each specialization constant of a module, worked out when asked for.

    `SpecValues(symbols)[name]` is an `IntegerAttr`, a `FloatAttr`, or an `ArrayAttr` of values.
    """

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._known: dict[SymbolRefAttr, Attribute] = {}

    def __getitem__(self, name: SymbolRefAttr) -> Attribute:
        for each, op in in_dependency_order(self._symbols, name, self._known):
            self._known[each] = op.evaluate([self._known[input] for input in op.inputs])
        return self._known[name]


def in_dependency_order(
    symbols: Symbols, name: SymbolRefAttr, done: Container[SymbolRefAttr]
) -> Iterator[tuple[SymbolRefAttr, SpecSymbol]]:
    """`name` after all that it is made from, less those in `done`, to which the caller adds."""
    waiting, opened = [name], set[SymbolRefAttr]()
    while waiting:
        if (top := waiting.pop()) in done:
            continue
        op = resolve(symbols, top, SpecSymbol)
        if missing := [input for input in op.inputs if input not in done]:
            require(top not in opened, f"{top} is defined in terms of itself")
            opened.add(top)
            waiting += [top, *missing]
        else:
            yield top, op


def verify_array_lengths(symbols: Symbols, type: Attribute) -> None:
    for array in types_in(type):
        if isinstance(array, ArrayType) and array.length.data:
            count = number_of(SpecValues(symbols)[SymbolRefAttr(array.length)])
            require(count == array.count.data, f"{array} must have the count {count} of its length")


def verify_spec_constant(symbols: Symbols, name: SymbolRefAttr, type: Attribute) -> None:
    if (declared := resolve(symbols, name, SpecSymbol).value_type) != type:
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
    SpecConstantOp,
    SpecConstantCompositeOp,
    SpecConstantExpressionOp,
    ReferenceOfOp,
    SpecConstantOperationOp,
    YieldOp,
]
