"""The functions and globals that lowering adds to a module."""

from collections import Counter
from functools import cached_property

from xdsl.dialects import llvm
from xdsl.dialects.builtin import FunctionType, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.rounds import Rounds
from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type

EXTERNAL = llvm.LinkageAttr("external")
INTERNAL = llvm.LinkageAttr("internal")


def _declared_type(op: Operation) -> Attribute | None:
    """The LLVM type of a function with no body."""
    type = op.get_attr_or_prop("function_type")
    if any(region.first_block for region in op.regions):
        return None
    if isinstance(type, FunctionType) and len(type.outputs) <= 1:
        inputs = [llvm_type(input) for input in type.inputs]
        return llvm.LLVMFunctionType(inputs, next(map(llvm_type, type.outputs), None))
    return type


class Definitions:
    """What lowering adds to one module, under names that its source leaves free."""

    def __init__(self, module: ModuleOp, analysis: Analysis) -> None:
        self.module, self.analysis = module, analysis
        self.source = analysis.symbols.table(module.body.block)
        self._added: list[Operation] = []
        self._declared: set[str] = set()
        self.helpers: dict[tuple[object, ...], str] = {}
        """The name of what was added for a purpose, so that it is added once."""
        self._counts = Counter[str]()

    def add(self, definition: Operation) -> None:
        self._added.append(definition)

    def take_added(self) -> list[Operation]:
        added, self._added = self._added, []
        return added

    def fresh(self, stem: str) -> str:
        while True:
            name = f"{stem}.{self._counts[stem]}"
            self._counts[stem] += 1
            if name not in self.source:
                return name

    def is_defined(self, name: str) -> bool:
        op = self.source.get(name)
        return op is not None and any(region.first_block for region in op.regions)

    def reserve(self, name: str, type: llvm.LLVMFunctionType) -> None:
        """Refuse a module in which `name` is not the C function of that name."""
        if name in self.source and _declared_type(self.source[name]) != type:
            raise Unsupported(
                f"needs the C function '{name}', but the module has another @{name}; rename that"
            )

    def call_c(self, b: Builder, name: str, operands: Values, result: Attribute | None) -> Values:
        """Call a function of the C library or the OpenMP runtime, declaring it on first use."""
        type = llvm.LLVMFunctionType([operand.type for operand in operands], result)
        self.reserve(name, type)
        if name not in self.source and name not in self._declared:
            self._declared.add(name)
            self.add(llvm.FuncOp(name, type, EXTERNAL))
        return b.append(llvm.CallOp(name, *operands, return_type=result)).results

    def define(self, name: str, body: Region) -> llvm.FuncOp:
        """Add an internal function with no result, which is to stay out of line."""
        type = llvm.LLVMFunctionType(body.blocks[0].arg_types)
        function = llvm.FuncOp(name, type, INTERNAL, body=body)
        function.no_inline = UnitAttr()
        self.add(function)
        return function

    def address(self, b: Builder, name: str, type: llvm.LLVMPointerType = PTR) -> SSAValue:
        return b.hoist(llvm.AddressOfOp(name, type)).result

    def constant(self, b: Builder, stem: str, type: Attribute, value: Attribute) -> SSAValue:
        """The address of a read-only global that holds `value`."""
        key = stem, value
        if key not in self.helpers:
            name = self.helpers[key] = self.fresh(stem)
            self.add(llvm.GlobalOp(type, name, INTERNAL, constant=True, value=value))
        return self.address(b, self.helpers[key])

    @cached_property
    def rounds(self) -> Rounds:
        return Rounds(self.analysis.ops, self.analysis.aliases)
