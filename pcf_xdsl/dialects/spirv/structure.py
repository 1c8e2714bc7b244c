"""Symbols, functions, calls and entry points."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    opt_result_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    SymbolOpInterface,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.attributes import (
    ExecutionModeAttr,
    ExecutionModelAttr,
    FunctionControlAttr,
    LinkageAttr,
)
from pcf_xdsl.dialects.spirv.constraints import INT, require
from pcf_xdsl.support.syntax import add_attributes

Symbols = Mapping[str, Operation]


class SymbolUser(IRDLOperation):
    """An op that names symbols. Its module checks them, with one table for all the uses."""

    def verify_symbols(self, symbols: Symbols) -> None:
        raise NotImplementedError


class SpecSymbol(IRDLOperation):
    """A named constant, whose value may depend on what the host chooses before the shader runs."""

    name = "spirv.SpecConstant"

    sym_name = prop_def(StringAttr)

    traits = traits_def(SymbolOpInterface())

    @property
    def value_type(self) -> Attribute:
        return self.properties["type"]

    @property
    def inputs(self) -> Sequence[SymbolRefAttr]:
        """The constants that it is made from."""
        return ()

    def evaluate(self, inputs: Sequence[Attribute]) -> Attribute:
        """Its value, given those of its inputs."""
        raise NotImplementedError


def symbols_of(module: Operation) -> dict[str, Operation]:
    """The ops directly in `module` that have a name."""
    named = ((op.get_attr_or_prop("sym_name"), op) for op in module.regions[0].ops)
    return {name.data: op for name, op in named if isinstance(name, StringAttr)}


_OpT = TypeVar("_OpT", bound=IRDLOperation)


def resolve(symbols: Symbols, name: SymbolRefAttr, *kinds: type[_OpT]) -> _OpT:
    target = symbols.get(name.string_value())
    if not isinstance(target, kinds):
        expected = " or ".join(kind.name for kind in kinds)
        raise VerifyException(f"{name} does not name a {expected} of this module")
    return target


def _attribute_lists(dicts: Sequence[dict[str, Attribute]]) -> ArrayAttr[DictionaryAttr] | None:
    return ArrayAttr(map(DictionaryAttr, dicts)) if any(dicts) else None


@irdl_op_definition
class FuncOp(IRDLOperation):
    """`spirv.func @f(%x: i32) -> i32 "None" { ... }`. With no body it is a declaration.

    Example:
        ```mlir
        spirv.func @same(%x: i32) -> i32 "None" {
          spirv.ReturnValue %x : i32
        }
        ```
    """

    name = "spirv.func"

    sym_name = prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    function_control = prop_def(FunctionControlAttr)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    linkage_attributes = opt_prop_def(LinkageAttr)
    body = region_def()

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def __init__(self, name: str, type: FunctionType, body: Region, control: str = "None") -> None:
        super().__init__(
            properties={
                "sym_name": StringAttr(name),
                "function_type": type,
                "function_control": FunctionControlAttr.of(control),
            },
            regions=[body],
        )

    def verify_(self) -> None:
        inputs, outputs = self.function_type.inputs, self.function_type.outputs
        require(len(outputs) <= 1, "cannot have more than one result")
        for dicts, types in (self.arg_attrs, inputs), (self.res_attrs, outputs):
            require(dicts is None or len(dicts) == len(types), "needs one dictionary per type")
        if (entry := self.body.first_block) is not None:
            require(entry.arg_types == inputs.data, "entry block must take the function's inputs")
            require(entry.first_use is None, "the entry block cannot be branched to")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        arguments: list[Parser.Argument] = []

        def parse_input() -> tuple[Attribute, dict[str, Attribute]]:
            argument = parser.parse_optional_argument()
            type = parser.parse_type() if argument is None else argument.type
            attributes = parser.parse_optional_attr_dict()
            if argument is not None:
                argument.location = parser.parse_optional_location() or argument.location
                arguments.append(argument)
            return type, attributes

        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_input)
        outputs: list[tuple[Attribute, dict[str, Attribute]]] | None = []
        if parser.parse_optional_punctuation("->"):
            outputs = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN,
                lambda: (parser.parse_type(), parser.parse_optional_attr_dict()),
            )
            if outputs is None:
                outputs = [(parser.parse_type(), {})]
        control = FunctionControlAttr.parse_quoted(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls.build(
            properties={
                "sym_name": name,
                "function_type": FunctionType.from_lists(
                    [type for type, _ in inputs], [type for type, _ in outputs]
                ),
                "function_control": control,
                "arg_attrs": _attribute_lists([entries for _, entries in inputs]),
                "res_attrs": _attribute_lists([entries for _, entries in outputs]),
            },
            regions=[parser.parse_optional_region(arguments or None) or Region()],
        )
        return add_attributes(op, dict(attributes.data) if attributes else {})

    def print(self, printer: Printer) -> None:
        entry = self.body.first_block

        def print_input(index: int) -> None:
            if entry is not None:
                printer.print_ssa_value(entry.args[index])
                printer.print_string(": ")
            printer.print_attribute(self.function_type.inputs.data[index])
            if self.arg_attrs is not None:
                printer.print_op_attributes(self.arg_attrs.data[index].data)

        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        with printer.in_parens():
            printer.print_list(range(len(self.function_type.inputs)), print_input)
        for output in self.function_type.outputs:
            printer.print_string(" -> (" if self.res_attrs else " -> ")
            printer.print_attribute(output)
            if self.res_attrs:
                printer.print_op_attributes(self.res_attrs.data[0].data)
                printer.print_string(")")
        printer.print_string(f' "{self.function_control.text}"')
        syntax.print_attributes(printer, self, ["linkage_attributes"], keyword=True)
        if entry is not None:
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False)


@irdl_op_definition
class FunctionCallOp(SymbolUser):
    """Calls a `spirv.func`.

    Example:
        ```mlir
        %y = spirv.FunctionCall @same(%x) : (i32) -> i32
        ```
    """

    name = "spirv.FunctionCall"

    callee = prop_def(SymbolRefAttr)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    arguments = var_operand_def()
    result = opt_result_def()

    def __init__(
        self, callee: str, arguments: Sequence[SSAValue], result_type: Attribute | None = None
    ) -> None:
        super().__init__(
            operands=[arguments],
            properties={"callee": SymbolRefAttr(callee)},
            result_types=[result_type],
        )

    def verify_symbols(self, symbols: Symbols) -> None:
        declared = resolve(symbols, self.callee, FuncOp).function_type
        used = FunctionType.from_lists(self.operand_types, self.result_types)
        if used != declared:
            raise VerifyException(f"{self.callee} has type {declared}, but is called as {used}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = syntax.parse_symbol(parser)
        arguments = parser.parse_op_args_list()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        op = cls.create(
            operands=parser.resolve_operands(arguments, type.inputs.data, parser.pos),
            properties={"callee": callee},
            result_types=type.outputs.data,
        )
        return add_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.callee)
        printer.print_operands(self.operands)
        syntax.print_attributes(printer, self, ["arg_attrs", "res_attrs"])
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)


@irdl_op_definition
class EntryPointOp(SymbolUser):
    """`spirv.EntryPoint "GLCompute" @main, @variable`

    Example:
        ```mlir
        spirv.EntryPoint "GLCompute" @memory, @group
        ```
    """

    name = "spirv.EntryPoint"

    execution_model = prop_def(ExecutionModelAttr)
    fn = prop_def(SymbolRefAttr)
    interface = prop_def(ArrayAttr[SymbolRefAttr])

    def __init__(self, fn: str, interface: Sequence[str] = (), model: str = "GLCompute") -> None:
        super().__init__(
            properties={
                "execution_model": ExecutionModelAttr.of(model),
                "fn": SymbolRefAttr(fn),
                "interface": ArrayAttr(map(SymbolRefAttr, interface)),
            }
        )

    def verify_symbols(self, symbols: Symbols) -> None:
        resolve(symbols, self.fn, FuncOp)
        for name in self.interface:
            variable = symbols.get(name.string_value())
            if variable is None or variable.name != "spirv.GlobalVariable":
                raise VerifyException(f"{name} does not name a spirv.GlobalVariable")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        model = ExecutionModelAttr.parse_quoted(parser)
        fn, *interface = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parser.parse_symbol_name().data
        )
        op = cls(fn, interface, model.text)
        return add_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f' "{self.execution_model.text}" ')
        printer.print_list([self.fn, *self.interface], printer.print_attribute)
        syntax.print_attributes(printer, self)


class ModeOp(SymbolUser):
    fn = prop_def(SymbolRefAttr)
    execution_mode = prop_def(ExecutionModeAttr)


@irdl_op_definition
class ExecutionModeOp(ModeOp):
    """`spirv.ExecutionMode @main "LocalSize", 64, 1, 1`

    Example:
        ```mlir
        spirv.ExecutionMode @main "LocalSize", 8, 1, 1
        ```
    """

    name = "spirv.ExecutionMode"

    values = prop_def(ArrayAttr[IntegerAttr])

    def __init__(self, fn: str, mode: str, values: Sequence[int] = ()) -> None:
        super().__init__(
            properties={
                "fn": SymbolRefAttr(fn),
                "execution_mode": ExecutionModeAttr.of(mode),
                "values": ArrayAttr(IntegerAttr(value, 32) for value in values),
            }
        )

    def verify_symbols(self, symbols: Symbols) -> None:
        resolve(symbols, self.fn, FuncOp)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fn = parser.parse_symbol_name().data
        mode = ExecutionModeAttr.parse_quoted(parser)
        values: list[int] = []
        while parser.parse_optional_punctuation(","):
            values.append(syntax.parse_word(parser).value.data)
        return add_attributes(cls(fn, mode.text, values), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.fn)
        printer.print_string(f' "{self.execution_mode.text}"')
        for value in syntax.words(self.values):
            printer.print_string(f", {value}")
        syntax.print_attributes(printer, self)


@irdl_op_definition
class ExecutionModeIdOp(ModeOp):
    """`spirv.ExecutionModeId @main "LocalSizeId" @x, @y, @z`, of specialization constants."""

    name = "spirv.ExecutionModeId"

    values = prop_def(ArrayAttr[SymbolRefAttr])

    def __init__(self, fn: str, mode: str, values: Sequence[str]) -> None:
        super().__init__(
            properties={
                "fn": SymbolRefAttr(fn),
                "execution_mode": ExecutionModeAttr.of(mode),
                "values": ArrayAttr(map(SymbolRefAttr, values)),
            }
        )

    def verify_symbols(self, symbols: Symbols) -> None:
        resolve(symbols, self.fn, FuncOp)
        for name in self.values:
            type = resolve(symbols, name, SpecSymbol).value_type
            require(INT.holds(type), f"{name} must be {INT.description}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fn = parser.parse_symbol_name().data
        mode = ExecutionModeAttr.parse_quoted(parser)
        values = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parser.parse_symbol_name().data
        )
        return add_attributes(cls(fn, mode.text, values), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f' {self.fn} "{self.execution_mode.text}" ')
        printer.print_list(self.values, printer.print_attribute)
        syntax.print_attributes(printer, self)


OPS: list[type[Operation]] = [
    FuncOp,
    FunctionCallOp,
    EntryPointOp,
    ExecutionModeOp,
    ExecutionModeIdOp,
]
