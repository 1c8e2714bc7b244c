"""IREE's functions and its barriers against optimization; its globals and assumptions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    IndexType,
    IntegerAttr,
    StringAttr,
    SymbolNameConstraint,
    SymbolRefAttr,
)
from xdsl.dialects.utils import parse_func_op_like, print_func_op_like
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    CallableOpInterface,
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    ReturnLike,
    SymbolOpInterface,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions._declaration import argument_attributes
from pcf_xdsl.dialects.iree.assume import AssumeIntOp, AssumptionAttr
from pcf_xdsl.dialects.iree.globals import (
    GlobalAddressOp,
    GlobalLoadOp,
    GlobalOp,
    GlobalStoreOp,
    InitializerOp,
    LoadIndirectOp,
    PointerType,
    StoreIndirectOp,
)
from pcf_xdsl.support.symbols import nearest_symbol
from pcf_xdsl.support.syntax import add_attributes, print_typed_values

__all__ = [
    "AssumeIntOp",
    "CallOp",
    "FuncOp",
    "GlobalLoadOp",
    "GlobalOp",
    "GlobalStoreOp",
    "InitializerOp",
    "OptimizationBarrierOp",
    "ReturnOp",
    "Util",
]

_TiedOperands = ArrayAttr[IntegerAttr[IndexType]]


def untied(num_results: int) -> _TiedOperands | None:
    """The `tied_operands` that IREE gives results that alias no argument."""
    return ArrayAttr([IntegerAttr(-1, IndexType())] * num_results) if num_results else None


def _verify_untied(op: FuncOp | CallOp) -> None:
    if op.tied_operands is not None and any(i.value.data != -1 for i in op.tied_operands):
        raise VerifyException(f"'{op.name}' results that are tied to arguments are not supported")


class _Callable(CallableOpInterface):
    @classmethod
    def get_callable_region(cls, op: Operation) -> Region:
        return op.regions[0]

    @classmethod
    def get_argument_types(cls, op: Operation) -> tuple[Attribute, ...]:
        assert isinstance(op, FuncOp)
        return op.function_type.inputs.data

    @classmethod
    def get_result_types(cls, op: Operation) -> tuple[Attribute, ...]:
        assert isinstance(op, FuncOp)
        return op.function_type.outputs.data


@irdl_op_definition
class FuncOp(IRDLOperation):
    """IREE's function, which is like `func.func`.

    Example:
        ```mlir
        util.func public @same(%x: i32) -> i32 {
          util.return %x : i32
        }
        ```
    """

    name = "util.func"

    body = region_def()
    sym_name = prop_def(SymbolNameConstraint())
    function_type = prop_def(FunctionType)
    sym_visibility = opt_prop_def(StringAttr)
    tied_operands = opt_prop_def(_TiedOperands)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    inlining_policy = opt_prop_def()

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), _Callable())

    def __init__(
        self,
        name: str,
        function_type: tuple[Sequence[Attribute], Sequence[Attribute]],
        body: Region | None = None,
        visibility: str | None = None,
    ) -> None:
        inputs, outputs = function_type
        super().__init__(
            properties={
                "sym_name": StringAttr(name),
                "function_type": FunctionType.from_lists(inputs, outputs),
                "sym_visibility": None if visibility is None else StringAttr(visibility),
                "tied_operands": untied(len(outputs)),
            },
            regions=[Region(Block(arg_types=inputs)) if body is None else body],
        )

    def verify_(self) -> None:
        _verify_untied(self)
        entry = self.body.first_block
        if entry is not None and tuple(entry.arg_types) != self.function_type.inputs.data:
            raise VerifyException(f"'{self.name}' body arguments must match {self.function_type}")
        for attrs, types in (
            (self.arg_attrs, self.function_type.inputs),
            (self.res_attrs, self.function_type.outputs),
        ):
            if attrs is not None and len(attrs) != len(types):
                raise VerifyException(f"'{self.name}' needs one dictionary for each of {types}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        visibility = parser.parse_optional_visibility_keyword()
        name, inputs, outputs, body, attributes, arg_attrs, res_attrs = parse_func_op_like(
            parser, reserved_attr_names=("sym_name", "function_type", "sym_visibility")
        )
        op = cls(name, (inputs, outputs), body, None if visibility is None else visibility.data)
        op.arg_attrs = arg_attrs if body.blocks else argument_attributes(parser, start)
        op.res_attrs = res_attrs
        return add_attributes(op, {} if attributes is None else dict(attributes.data))

    @property
    def _listed_attributes(self) -> dict[str, Attribute]:
        policy = self.inlining_policy
        return self.attributes | ({} if policy is None else {"inlining_policy": policy})

    def print(self, printer: Printer) -> None:
        if self.sym_visibility is not None:
            printer.print_string(f" {self.sym_visibility.data}")
        if not self.body.blocks:
            return self._print_declaration(printer)
        print_func_op_like(
            printer,
            self.sym_name,
            self.function_type,
            self.body,
            self._listed_attributes,
            arg_attrs=self.arg_attrs,
            res_attrs=self.res_attrs,
            reserved_attr_names=(),
            print_empty_outputs=False,
        )

    def _print_declaration(self, printer: Printer) -> None:
        """xDSL's helper would leave out the attributes of the arguments and results."""

        def print_types(types: Sequence[Attribute], lists: Sequence[DictionaryAttr]) -> None:
            def print_one(index: int) -> None:
                printer.print_attribute(types[index])
                printer.print_op_attributes(lists[index].data if lists else {})

            with printer.in_parens():
                printer.print_list(range(len(types)), print_one)

        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        print_types(self.function_type.inputs.data, tuple(self.arg_attrs or ()))
        if outputs := self.function_type.outputs.data:
            printer.print_string(" -> ")
            print_types(outputs, tuple(self.res_attrs or ()))
        printer.print_op_attributes(self._listed_attributes, print_keyword=True)


def _signature(op: Operation | None) -> FunctionType | None:
    """The type of a `util.func`, which may be missing until the function itself is verified."""
    is_function = isinstance(op, FuncOp | InitializerOp)
    signature = op.properties.get("function_type") if op and is_function else None
    return signature if isinstance(signature, FunctionType) else None


@irdl_op_definition
class ReturnOp(IRDLOperation):
    """Ends a `util.func` or an initializer, with its results.

    Example:
        ```mlir
        util.return %fresh : tensor<?x4xf32>
        ```
    """

    name = "util.return"

    arguments = var_operand_def()

    traits = traits_def(HasParent(FuncOp, InitializerOp), IsTerminator(), ReturnLike())
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"

    def __init__(self, *values: SSAValue | Operation) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        signature, given = _signature(self.parent_op()), ArrayAttr(self.arguments.types)
        if signature is not None and given != (wanted := signature.outputs):
            raise VerifyException(f"'{self.name}' gives {given}, but the function returns {wanted}")


@irdl_op_definition
class CallOp(IRDLOperation):
    """Calls a `util.func`.

    Example:
        ```mlir
        %called = util.call @generic(%buffer, %n, %done) : (memref<?x4xf32>, index, i1)
            -> tensor<?x4xf32>
        ```
    """

    name = "util.call"

    arguments = var_operand_def()
    callee = prop_def(FlatSymbolRefAttrConstr)
    tied_operands = opt_prop_def(_TiedOperands)
    res = var_result_def()

    def __init__(
        self,
        callee: str,
        arguments: Sequence[SSAValue | Operation],
        result_types: Sequence[Attribute],
    ) -> None:
        super().__init__(
            operands=[arguments],
            result_types=[result_types],
            properties={
                "callee": SymbolRefAttr(callee),
                "tied_operands": untied(len(result_types)),
            },
        )

    def verify_(self) -> None:
        _verify_untied(self)
        callee = nearest_symbol(self, self.callee)
        called_as = FunctionType.from_lists(self.operand_types, self.result_types)
        if _signature(callee) != called_as:
            raise VerifyException(f"'{self.name}' finds no util.func {self.callee} : {called_as}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee, operands = parser.parse_symbol_name(), parser.parse_op_args_list()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        arguments = parser.resolve_operands(operands, signature.inputs.data, start)
        op = cls(callee.data, arguments, signature.outputs.data)
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.arguments)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_operation_type(self)


@irdl_op_definition
class OptimizationBarrierOp(IRDLOperation):
    """Gives its operands back. Its effects are unknown, so no pass removes or looks through it.

    Example:
        ```mlir
        %opaque, %also = util.optimization_barrier %id, %count : index, index
        ```
    """

    name = "util.optimization_barrier"

    arguments = var_operand_def()
    res = var_result_def()

    def __init__(self, *values: SSAValue | Operation) -> None:
        types = [SSAValue.get(value).type for value in values]
        super().__init__(operands=[values], result_types=[types])

    def verify_(self) -> None:
        if self.operand_types != self.result_types:
            raise VerifyException(f"'{self.name}' results must have the types of its operands")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        operands = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        values: Sequence[SSAValue] = ()
        if operands:
            parser.parse_punctuation(":")
            start = parser.pos
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            values = parser.resolve_operands(operands, types, start)
        op = cls(*values)
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        if self.arguments:
            printer.print_string(" ")
            print_typed_values(printer, self.arguments)


@irdl_op_definition
class UnfoldableConstantOp(IRDLOperation):
    """A constant that IREE's tests hide from its compiler."""

    name = "util.unfoldable_constant"

    value = prop_def()
    result = result_def()

    def verify_(self) -> None:
        if getattr(self.value, "type", None) != self.result.type:
            raise VerifyException(f"'{self.name}' needs a value of type {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        if not isinstance(type := getattr(value, "type", None), Attribute):
            parser.raise_error("expected a value that has a type")
        return cls.create(result_types=[type], properties={"value": value}, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_attribute(self.value)


Util = Dialect(
    "util",
    [
        *(AssumeIntOp, CallOp, FuncOp, OptimizationBarrierOp, ReturnOp, UnfoldableConstantOp),
        *(GlobalLoadOp, GlobalOp, GlobalStoreOp, InitializerOp),
        *(GlobalAddressOp, LoadIndirectOp, StoreIndirectOp),
    ],
    [AssumptionAttr, PointerType],
)
