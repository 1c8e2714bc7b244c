"""`spirv.module`, which also checks the symbols that its ops name."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    NoTerminator,
    OptionalSymbolOpInterface,
    Pure,
    SymbolOpInterface,
    SymbolTable,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.attributes import (
    AddressingModelAttr,
    ExecutionModelAttr,
    MemoryModelAttr,
    VerCapExtAttr,
)
from pcf_xdsl.dialects.spirv.constraints import require
from pcf_xdsl.dialects.spirv.structure import EntryPointOp, ModeOp, SymbolUser, symbols_of
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.support.syntax import add_attributes


def _verify_position(op: Operation, at_top: bool) -> None:
    is_symbol = op.has_trait(SymbolOpInterface, value_if_unregistered=False)
    if is_symbol or isinstance(op, EntryPointOp | ModeOp):
        require(at_top, "must be directly in a module")
    elif at_top:
        require(op.has_trait(Pure) and not isinstance(op, SymbolUser), "must be in a spirv.func")


@irdl_op_definition
class ModuleOp(IRDLOperation):
    """`spirv.module @name Logical GLSL450 requires #spirv.vce<...> { ... }`

    Example:
        ```mlir
        spirv.module Logical GLSL450 {
          spirv.func @main() "None" {
            spirv.Return
          }
          spirv.EntryPoint "GLCompute" @main
          spirv.ExecutionMode @main "LocalSize", 64, 1, 1
        }
        ```
    """

    name = "spirv.module"

    addressing_model = prop_def(AddressingModelAttr)
    memory_model = prop_def(MemoryModelAttr)
    vce_triple = opt_prop_def(VerCapExtAttr)
    sym_name = opt_prop_def(StringAttr)
    body = region_def("single_block")

    traits = traits_def(
        IsolatedFromAbove(), NoTerminator(), OptionalSymbolOpInterface(), SymbolTable()
    )

    def __init__(self, ops: Sequence[Operation], sym_name: str | None = None) -> None:
        super().__init__(
            properties={
                "addressing_model": AddressingModelAttr.of("Logical"),
                "memory_model": MemoryModelAttr.of("GLSL450"),
                "sym_name": None if sym_name is None else StringAttr(sym_name),
            },
            regions=[Region(Block(ops))],
        )

    def verify_(self) -> None:
        symbols = symbols_of(self)
        entry_points: set[tuple[SymbolRefAttr, ExecutionModelAttr]] = set()
        for op in self.body.ops:
            require(op.name.startswith("spirv."), f"holds only spirv ops, but found {op.name}")
            if isinstance(op, EntryPointOp):
                key = op.fn, op.execution_model
                require(key not in entry_points, f"{op.fn} is declared an entry point twice")
                entry_points.add(key)
        for op in (op for outer in self.body.ops for op in walk(outer)):
            try:
                _verify_position(op, op.parent_op() is self)
                if isinstance(op, SymbolUser):
                    op.verify_symbols(symbols)
            except VerifyException as error:
                raise VerifyException(f"'{op.name}': {error}") from None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute | None] = {
            "sym_name": parser.parse_optional_symbol_name(),
            "addressing_model": AddressingModelAttr.parse_bare(parser),
            "memory_model": MemoryModelAttr.parse_bare(parser),
        }
        if parser.parse_optional_keyword("requires"):
            properties["vce_triple"] = parser.parse_attribute()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        op = cls.build(properties=properties, regions=[body])
        return add_attributes(op, dict(attributes.data) if attributes else {})

    def print(self, printer: Printer) -> None:
        if self.sym_name is not None:
            printer.print_string(" ")
            printer.print_symbol_name(self.sym_name.data)
        printer.print_string(f" {self.addressing_model.text} {self.memory_model.text}")
        if self.vce_triple is not None:
            printer.print_string(" requires ")
            printer.print_attribute(self.vce_triple)
        syntax.print_attributes(printer, self, keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)


OPS: list[type[Operation]] = [ModuleOp]
