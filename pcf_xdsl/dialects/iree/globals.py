"""`util.global`: a model's weights and state."""

from abc import ABC
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    NoneAttr,
    StringAttr,
    SymbolNameConstraint,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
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
from xdsl.traits import (
    IsolatedFromAbove,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
    SymbolOpInterface,
)
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree.syntax import parse_properties, print_properties, print_visibility
from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.support.symbols import nearest_symbol, symbol_name
from pcf_xdsl.support.syntax import add_attributes, parse_flag


def _type_of(value: Attribute | None) -> Attribute | None:
    type: Attribute | None = getattr(value, "type", None)
    return None if isinstance(type, NoneAttr) else type


def _agree(a: Attribute | None, b: Attribute) -> bool:
    """Whether the types are the same but for sizes that one of them leaves open."""
    if not (isa(a, TensorType) and isa(b, TensorType)):
        return a == b
    sizes = zip(a.get_shape(), b.get_shape(), strict=False)
    alike = (a.element_type, a.get_num_dims()) == (b.element_type, b.get_num_dims())
    return alike and all(x == y or min(x, y) < 0 for x, y in sizes)


@irdl_op_definition
class GlobalOp(IRDLOperation):
    """A value with a name. Only an initializer may store to one that is not `mutable`.

    Example:
        ```mlir
        util.global private @late : i32
        ```
    """

    name = "util.global"

    sym_name = prop_def(SymbolNameConstraint())
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(TypeAttribute)
    is_mutable = opt_prop_def(UnitAttr)
    initial_value = opt_prop_def()
    inlining_policy = opt_prop_def()

    traits = traits_def(SymbolOpInterface())

    def verify_(self) -> None:
        given = _type_of(self.initial_value)
        if given is not None and not _agree(given, self.type):
            raise VerifyException(f"'{self.name}' is a {self.type}, but its value a {given}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute | None] = {
            "sym_visibility": parser.parse_optional_visibility_keyword(),
            "is_mutable": parse_flag(parser, "mutable"),
            "sym_name": parser.parse_symbol_name(),
            **parse_properties(parser),
        }
        attributes = parser.parse_optional_attr_dict()
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else None
        value = parser.parse_attribute() if parser.parse_optional_punctuation("=") else None
        if (type := _type_of(value) if type is None else type) is None:
            parser.raise_error("expected `: type`, or `=` and a value that has a type")
        properties |= {"type": type, "initial_value": value}
        return add_attributes(cls.build(properties=properties), attributes)

    def print(self, printer: Printer) -> None:
        print_visibility(printer, self.sym_visibility)
        printer.print_string("" if self.is_mutable is None else "mutable ")
        printer.print_symbol_name(self.sym_name.data)
        print_properties(printer, self, ["inlining_policy"])
        printer.print_op_attributes(self.attributes)
        if _type_of(self.initial_value) != self.type:
            printer.print_string(f" : {self.type}")
        if self.initial_value is not None:
            printer.print_string(" = ")
            printer.print_attribute(self.initial_value)


@irdl_op_definition
class InitializerOp(IRDLOperation):
    """Runs once before any function of its module, after the initializers above it.

    Example:
        ```mlir
        util.initializer {
          %weights = util.global.load immutable @weights : tensor<2xi32>
          %three = util.unfoldable_constant 3 : i32
          util.global.store %three, @late : i32
          util.return
        }
        ```
    """

    name = "util.initializer"

    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    body = region_def()

    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties={"function_type": FunctionType.from_lists([], [])},
            attributes=attributes.data if attributes else {},
            regions=[parser.parse_region(())],
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body)


class _AccessOp(IRDLOperation, ABC):
    global_ = prop_def(FlatSymbolRefAttrConstr, prop_name="global")

    def declaration(self, type: Attribute) -> GlobalOp:
        declared = nearest_symbol(self, self.global_)
        if not isinstance(declared, GlobalOp):
            raise VerifyException(f"'{self.name}' finds no util.global {self.global_}")
        if not _agree(held := declared.properties.get("type"), type):
            raise VerifyException(f"'{self.name}' moves a {type}, but {self.global_} is a {held}")
        return declared


@irdl_op_definition
class GlobalLoadOp(_AccessOp):
    """The value that a `util.global` has now.

    Example:
        ```mlir
        %weights = util.global.load immutable @weights : tensor<2xi32>
        ```
    """

    name = "util.global.load"

    is_immutable = opt_prop_def(UnitAttr)
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    assembly_format = "(`immutable` $is_immutable^)? $global attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.declaration(self.result.type)


@irdl_op_definition
class GlobalStoreOp(_AccessOp):
    """Gives a `util.global` a new value.

    Example:
        ```mlir
        util.global.store %three, @late : i32
        ```
    """

    name = "util.global.store"

    value = operand_def()

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $global attr-dict `:` type($value)"

    def verify_(self) -> None:
        _verify_store(self, self.declaration(self.value.type))


def _verify_store(store: Operation, declared: GlobalOp) -> None:
    is_mutable = "is_mutable" in declared.properties
    if not is_mutable and not any(isinstance(op, InitializerOp) for op in ancestors(store)):
        raise VerifyException(
            f"'{store.name}' changes @{symbol_name(declared)} outside an initializer; "
            "declare it `mutable`"
        )


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    """The address of a global."""

    name = "util.ptr"

    target: Attribute


@irdl_op_definition
class GlobalAddressOp(_AccessOp):
    name = "util.global.address"

    is_immutable = opt_prop_def(UnitAttr)
    result = result_def(PointerType)

    traits = traits_def(Pure())
    assembly_format = "(`immutable` $is_immutable^)? $global attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.declaration(self.result.type.target)


def _verify_target(op: Operation, pointer: Attribute, moved: Attribute) -> None:
    if isinstance(pointer, PointerType) and not _agree(pointer.target, moved):
        raise VerifyException(f"'{op.name}' moves a {moved} through a {pointer}")


@irdl_op_definition
class LoadIndirectOp(IRDLOperation):
    name = "util.global.load.indirect"

    pointer = operand_def(PointerType)
    is_immutable = opt_prop_def(UnitAttr)
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "(`immutable` $is_immutable^)? $pointer attr-dict `:` type($pointer) `->` type($result)"
    )

    def verify_(self) -> None:
        _verify_target(self, self.pointer.type, self.result.type)


@irdl_op_definition
class StoreIndirectOp(IRDLOperation):
    name = "util.global.store.indirect"

    value = operand_def()
    pointer = operand_def(PointerType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $pointer attr-dict `:` type($value) `->` type($pointer)"

    def verify_(self) -> None:
        _verify_target(self, self.pointer.type, self.value.type)
        if isinstance(address := self.pointer.owner, GlobalAddressOp):
            _verify_store(self, address.declaration(self.value.type))
