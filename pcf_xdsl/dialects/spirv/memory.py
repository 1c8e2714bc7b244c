"""Variables, and the ops that address them."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import I32, IntegerAttr, IntegerType, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.attributes import LinkageAttr, StorageClassAttr
from pcf_xdsl.dialects.spirv.constants import ConstantOp
from pcf_xdsl.dialects.spirv.constraints import INT, WORD, pointee_of, require
from pcf_xdsl.dialects.spirv.spec_constants import verify_array_lengths
from pcf_xdsl.dialects.spirv.structure import SpecSymbol, Symbols, SymbolUser, resolve
from pcf_xdsl.dialects.spirv.types import (
    PointerType,
    RuntimeArrayType,
    StructType,
    member_type,
    types_in,
)
from pcf_xdsl.support.syntax import add_attributes, parse_types

ZEROED = "zero_initialized"
"""The unit attribute of a `Workgroup` variable that starts as zeros."""


def _parse_pointer_type(parser: Parser) -> PointerType:
    type = syntax.parse_type_suffix(parser)
    if not isinstance(type, PointerType):
        parser.raise_error(f"expected a !spirv.ptr, but got {type}")
    return type


def verify_pointee(pointer: SSAValue, type: Attribute) -> None:
    if pointee_of(pointer.type) != type:
        raise VerifyException(f"{pointer.type} does not point to {type}")


@irdl_op_definition
class VariableOp(SymbolUser):
    """`spirv.Variable init(%zero) : !spirv.ptr<i32, Function>`

    Example:
        ```mlir
        %0 = spirv.Variable : !spirv.ptr<i32, Function>
        ```
    """

    name = "spirv.Variable"

    initializer = opt_operand_def()
    storage_class = prop_def(StorageClassAttr)
    pointer = result_def(PointerType)

    def __init__(self, type: PointerType, initializer: SSAValue | None = None) -> None:
        super().__init__(
            operands=[initializer],
            properties={"storage_class": type.storage_class},
            result_types=[type],
        )

    def verify_(self) -> None:
        require(
            self.storage_class.text == self.pointer.type.storage_class.text == "Function",
            "must have the Function storage class; use spirv.GlobalVariable for the others",
        )
        if self.initializer is not None:
            verify_pointee(self.pointer, self.initializer.type)

    def verify_symbols(self, symbols: Symbols) -> None:
        verify_array_lengths(symbols, self.pointer.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        initializer = None
        if parser.parse_optional_keyword("init"):
            with parser.in_parens():
                initializer = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        type = _parse_pointer_type(parser)
        value = None if initializer is None else parser.resolve_operand(initializer, type.pointee)
        return add_attributes(cls(type, value), attributes)

    def print(self, printer: Printer) -> None:
        if self.initializer is not None:
            printer.print_string(" init")
            printer.print_operands(self.operands)
        syntax.print_attributes(printer, self)
        syntax.print_type_suffix(printer, self.pointer.type)


@irdl_op_definition
class GlobalVariableOp(SymbolUser):
    """`spirv.GlobalVariable @data bind(0, 1) : !spirv.ptr<..., StorageBuffer>`

    Example:
        ```mlir
        spirv.GlobalVariable @own initializer(@n) : !spirv.ptr<i32, Private>
        ```
    """

    name = "spirv.GlobalVariable"

    sym_name = prop_def(StringAttr)
    type = prop_def(PointerType)
    initializer = opt_prop_def(SymbolRefAttr)
    descriptor_set = opt_prop_def(IntegerAttr)
    binding = opt_prop_def(IntegerAttr)
    built_in = opt_prop_def(StringAttr)
    # `location` is every op's place in the source.
    interface_location = opt_prop_def(IntegerAttr, prop_name="location")
    linkage_attributes = opt_prop_def(LinkageAttr)

    traits = traits_def(SymbolOpInterface())

    @property
    def storage_class(self) -> str:
        return self.type.storage_class.text

    @property
    def slot(self) -> tuple[int, int] | None:
        """The descriptor set and the binding."""
        if self.descriptor_set is None or self.binding is None:
            return None
        return self.descriptor_set.value.data, self.binding.value.data

    @property
    def is_storage_buffer(self) -> bool:
        """Before version 1.3 that is spelled as a `Uniform` struct with `BufferBlock`."""
        return self.storage_class == "StorageBuffer" or any(
            isinstance(type, StructType) and StringAttr("BufferBlock") in type.decorations.data
            for type in types_in(self.type)
        )

    def verify_(self) -> None:
        require(
            self.storage_class not in ("Function", "Generic"),
            f"cannot have the {self.storage_class} storage class",
        )

    def verify_symbols(self, symbols: Symbols) -> None:
        verify_array_lengths(symbols, self.type)
        if self.initializer is not None:
            source = resolve(symbols, self.initializer, SpecSymbol, GlobalVariableOp)
            type = source.value_type if isinstance(source, SpecSymbol) else source.type
            if type != self.type.pointee:
                raise VerifyException(f"an initializer of type {type} cannot fill {self.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"sym_name": parser.parse_symbol_name()}
        if parser.parse_optional_keyword("initializer"):
            with parser.in_parens():
                properties["initializer"] = syntax.parse_symbol(parser)
        if parser.parse_optional_keyword("bind"):
            with parser.in_parens():
                properties["descriptor_set"] = syntax.parse_word(parser)
                parser.parse_punctuation(",")
                properties["binding"] = syntax.parse_word(parser)
        if parser.parse_optional_keyword("built_in"):
            with parser.in_parens():
                properties["built_in"] = StringAttr(parser.parse_str_literal())
        attributes = parser.parse_optional_attr_dict()
        properties["type"] = _parse_pointer_type(parser)
        return add_attributes(cls.create(properties=properties), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        in_dictionary = ["location", "linkage_attributes"]
        if self.initializer is not None:
            printer.print_string(f" initializer({self.initializer})")
        if self.slot is None:
            in_dictionary += ["descriptor_set", "binding"]
        else:
            printer.print_string(f" bind{self.slot}")
        if self.built_in is not None:
            printer.print_string(f" built_in({self.built_in})")
        syntax.print_attributes(printer, self, in_dictionary)
        syntax.print_type_suffix(printer, self.type)


@irdl_op_definition
class AddressOfOp(SymbolUser):
    """The pointer to a global variable.

    Example:
        ```mlir
        %gl_GlobalInvocationID_addr = spirv.mlir.addressof @gl_GlobalInvocationID
            : !spirv.ptr<vector<3xi32>, Input>
        ```
    """

    name = "spirv.mlir.addressof"

    variable = prop_def(SymbolRefAttr)
    pointer = result_def(PointerType)

    traits = traits_def(Pure())

    def __init__(self, variable: str, type: PointerType) -> None:
        super().__init__(properties={"variable": SymbolRefAttr(variable)}, result_types=[type])

    def verify_symbols(self, symbols: Symbols) -> None:
        type = resolve(symbols, self.variable, GlobalVariableOp).type
        if type != self.pointer.type:
            raise VerifyException(f"{self.variable} has type {type}, not {self.pointer.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_symbol_name().data
        attributes = parser.parse_optional_attr_dict()
        return add_attributes(cls(variable, _parse_pointer_type(parser)), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.variable)
        syntax.print_attributes(printer, self)
        syntax.print_type_suffix(printer, self.pointer.type)


def constant_index(index: SSAValue) -> int | None:
    """The value of an integer constant, read as signed like every index of an access chain."""
    op, type = index.owner, index.type
    value = op.properties.get("value") if isinstance(op, ConstantOp) else None
    if isa(value, IntegerAttr) and isa(type, IntegerType):
        half = 2 ** (type.bitwidth - 1)
        return (value.value.data + half) % (2 * half) - half
    return None


def _chain_type(base: Attribute, indices: Sequence[SSAValue]) -> PointerType:
    if not isinstance(base, PointerType):
        raise VerifyException(f"expected a !spirv.ptr, but got {base}")
    type = base.pointee
    for index in indices:
        # Past the end of an array is an error only if it is loaded or stored.
        type = member_type(type, constant_index(index) if isinstance(type, StructType) else None)
    return PointerType(type, base.storage_class)


@irdl_op_definition
class AccessChainOp(IRDLOperation):
    """`spirv.AccessChain %base[%i, %j] : !spirv.ptr<...>, i32, i32 -> !spirv.ptr<...>`

    Example:
        ```mlir
        %0 = spirv.AccessChain %gl_GlobalInvocationID_addr[%cst0_i32]
            : !spirv.ptr<vector<3xi32>, Input>, i32 -> !spirv.ptr<i32, Input>
        ```
    """

    name = "spirv.AccessChain"

    base = operand_def(PointerType)
    indices = var_operand_def(INT)
    pointer = result_def(PointerType)

    traits = traits_def(Pure())

    def __init__(self, base: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[base, indices], result_types=[_chain_type(base.type, indices)])

    def verify_(self) -> None:
        require(len(self.indices) > 0, "needs at least one index")
        if (expected := _chain_type(self.base.type, self.indices)) != self.pointer.type:
            raise VerifyException(f"the indices lead to {expected}, not {self.pointer.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        base = parser.parse_unresolved_operand()
        indices = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = parser.resolve_operands([base, *indices], parse_types(parser), start)
        if parser.parse_optional_punctuation("->"):
            op = cls.create(operands=operands, result_types=[parser.parse_type()])
        else:
            # The older spelling leaves the result type out.
            op = cls(operands[0], operands[1:])
        return add_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.base)
        with printer.in_square_brackets():
            printer.print_list(self.indices, printer.print_ssa_value)
        syntax.print_attributes(printer, self)
        printer.print_string(" : ")
        printer.print_list(self.operand_types, printer.print_attribute)
        printer.print_string(" -> ")
        printer.print_attribute(self.pointer.type)


@irdl_op_definition
class ArrayLengthOp(IRDLOperation):
    """`spirv.ArrayLength %buffer[1] : !spirv.ptr<...> -> i32`

    How many elements of the runtime array, the struct's last member, fit in the bound buffer.
    """

    name = "spirv.ArrayLength"

    pointer = operand_def(PointerType)
    member = prop_def(IntegerAttr[I32])
    result = result_def(WORD)

    traits = traits_def(Pure())

    assembly_format = "$pointer `[` $member `]` attr-dict `:` type($pointer) `->` type($result)"

    def verify_(self) -> None:
        struct = pointee_of(self.pointer.type)
        require(
            isinstance(struct, StructType)
            and self.member.value.data == len(struct.members) - 1 >= 0
            and isinstance(struct.members.data[-1], RuntimeArrayType),
            "must name the last member of a struct, and that must be a runtime array",
        )


OPS: list[type[Operation]] = [
    VariableOp,
    GlobalVariableOp,
    AddressOfOp,
    AccessChainOp,
    ArrayLengthOp,
]
