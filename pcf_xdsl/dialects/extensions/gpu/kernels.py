"""The custom form of outlined kernels: gpu.module, gpu.func and gpu.launch_func."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    MemRefType,
    SymbolRefAttr,
    UnitAttr,
    i32,
    i64,
)
from xdsl.dialects.utils import print_func_argument
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import opt_prop_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.gpu.host import parse_async
from pcf_xdsl.dialects.extensions.gpu.launch import WORKGROUP_BUFFERS, parse_buffers, print_buffers
from pcf_xdsl.support.syntax import add_attributes, parse_arrow_types, parse_value

_KERNEL = "gpu.kernel"


def _parse_keyword_attributes(parser: Parser) -> dict[str, Attribute]:
    attributes = parser.parse_optional_attr_dict_with_keyword()
    return {} if attributes is None else dict(attributes.data)


@stand_in_definition
class ModuleOp(StandIn, gpu.ModuleOp):
    targets = opt_prop_def(ArrayAttr[Attribute])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Attribute] = {"sym_name": parser.parse_symbol_name()}
        square = parser.Delimiter.SQUARE
        if targets := parser.parse_optional_comma_separated_list(square, parser.parse_attribute):
            attributes["targets"] = ArrayAttr(targets)
        attributes |= _parse_keyword_attributes(parser)
        op = cls.create(regions=[parser.parse_region(())])
        add_attributes(op, attributes)
        return op


@stand_in_definition
class FuncOp(StandIn, gpu.FuncOp):
    """The body takes the function's inputs, then its workgroup buffers and its private ones."""

    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    block_size = opt_prop_def(DenseArrayBase.constr(i32), prop_name="known_block_size")
    grid_size = opt_prop_def(DenseArrayBase.constr(i32), prop_name="known_grid_size")

    @property
    def is_kernel(self) -> bool:
        return self.kernel is not None or _KERNEL in self.attributes

    def keeps_custom_form(self) -> bool:
        return True

    def fits_stock(self) -> bool:
        type = self.properties.get("function_type")
        entry = self.regions[0].first_block if self.regions else None
        if not super().fits_stock() or not isinstance(type, FunctionType) or entry is None:
            return False
        # Further arguments that are not buffers are a mistake, which xDSL's class reports.
        further = entry.arg_types[len(type.inputs) :]
        return not further or not all(isinstance(each, MemRefType) for each in further)

    def as_parsed(self) -> Operation:
        if "sym_name" not in self.properties:
            return super().as_parsed()
        # IREE's generic form has properties where MLIR 22's has attributes.
        for name, attribute in ("sym_name",) * 2, (WORKGROUP_BUFFERS,) * 2, ("kernel", _KERNEL):
            if name in self.properties:
                self.attributes[attribute] = self.properties.pop(name)
        return self

    def verify_(self) -> None:
        entry, inputs = self.body.first_block, self.function_type.inputs.data
        if entry is None or entry.arg_types[: len(inputs)] != inputs:
            raise VerifyException("expected a body that takes the function's inputs first")
        if self.arg_attrs is not None and len(self.arg_attrs) != len(inputs):
            raise VerifyException("expected one entry of arg_attrs for each input")
        if self.is_kernel and self.function_type.outputs:
            raise VerifyException("a kernel returns nothing")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Attribute] = {"sym_name": parser.parse_symbol_name()}
        arg_attrs: list[DictionaryAttr] = []

        def parse_input() -> Parser.Argument:
            argument = parser.parse_argument()
            arg_attrs.append(DictionaryAttr(parser.parse_optional_attr_dict()))
            argument.location = parser.parse_optional_location()
            return argument

        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_input)
        outputs = parse_arrow_types(parser)
        attributes["function_type"] = FunctionType.from_lists([i.type for i in inputs], outputs)
        if any(entry.data for entry in arg_attrs):
            attributes["arg_attrs"] = ArrayAttr(arg_attrs)
        workgroup, private = parse_buffers(parser, "workgroup"), parse_buffers(parser, "private")
        attributes[WORKGROUP_BUFFERS] = IntegerAttr(len(workgroup), i64)
        if parser.parse_optional_keyword("kernel"):
            attributes[_KERNEL] = UnitAttr()
        attributes |= _parse_keyword_attributes(parser)
        op = cls.create(regions=[parser.parse_region(inputs + workgroup + private)])
        add_attributes(op, attributes)
        return op

    def print(self, printer: Printer) -> None:
        arguments, count = self.body.blocks[0].args, len(self.function_type.inputs)
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        with printer.in_parens():
            pairs = zip(arguments, self.arg_attrs or [None] * count, strict=False)
            printer.print_list(pairs, lambda pair: print_func_argument(printer, *pair))
        if self.function_type.outputs:
            with printer.delimited(" -> (", ")"):
                printer.print_list(self.function_type.outputs, printer.print_attribute)
        print_buffers(printer, self, arguments[count:])
        if self.is_kernel:
            printer.print_string(" kernel")
        printed = ["arg_attrs", "function_type", "kernel", "sym_name", _KERNEL, WORKGROUP_BUFFERS]
        printer.print_op_attributes(
            self.properties | self.attributes, reserved_attr_names=printed, print_keyword=True
        )
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)


@stand_in_definition
class ReturnOp(StandIn, gpu.ReturnOp):
    assembly_format = "attr-dict ($args^ `:` type($args))?"


class LaunchFuncOp(StandIn, gpu.LaunchFuncOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_sizes() -> Sequence[UnresolvedOperand]:
            parser.parse_keyword("in")
            return parser.parse_op_args_list()

        def parse_argument() -> SSAValue:
            name = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            return parser.resolve_operand(name, parser.parse_type())

        token, dependencies = parse_async(parser)
        if not isinstance(kernel := parser.parse_attribute(), SymbolRefAttr):
            parser.raise_error("expected a kernel, as in @module::@function")
        clusters = parse_sizes() if parser.parse_optional_keyword("clusters") else None
        parser.parse_keyword("blocks")
        blocks = parse_sizes()
        parser.parse_keyword("threads")
        threads = parse_sizes()
        types = [parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()] * 3
        sizes: list[SSAValue | None] = []
        for names in blocks, threads, clusters:
            sizes += (
                [None] * 3 if names is None else parser.resolve_operands(names, types, parser.pos)
            )
        has_memory = parser.parse_optional_keyword("dynamic_shared_memory_size")
        memory = parse_value(parser, i32) if has_memory else None
        arguments: Sequence[SSAValue] = []
        if parser.parse_optional_keyword("args"):
            arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        return cls.build(
            operands=[dependencies, *sizes, memory, arguments, None],
            result_types=[token],
            properties={"kernel": kernel},
            attributes=parser.parse_optional_attr_dict(),
        )


STAND_INS = (FuncOp, LaunchFuncOp, ModuleOp, ReturnOp)
