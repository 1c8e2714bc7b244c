"""Functions, calls and global variables, under the convention of `interface`."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects import llvm
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.builders.llvm.types import byte_array
from pcf_xdsl.dialects import spirv
from pcf_xdsl.support.rewriting import rewrite_each, rewriter_at
from pcf_xdsl.transforms.convert_spirv_to_llvm import memory
from pcf_xdsl.transforms.convert_spirv_to_llvm.control_flow import (
    FlattenConstruct,
    InlineSpecConstantOperation,
    LowerTerminator,
    region_ops,
)
from pcf_xdsl.transforms.convert_spirv_to_llvm.groups import LowerGroupOps
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import Host
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface
from pcf_xdsl.transforms.convert_spirv_to_llvm.tables import CopyTable, bytes_of
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import POINTER, layout_of, value_type
from pcf_xdsl.transforms.convert_spirv_to_llvm.values import LowerValues, scalars_of


@dataclass(frozen=True)
class LowerSymbolUses(RewritePattern):
    interface: Interface
    pointers: Mapping[str, SSAValue]
    """The variables that this function is passed or allocates."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, spirv.AddressOfOp):
            if (pointer := self.pointers.get(op.variable.string_value())) is None:
                rewriter.replace(op, llvm.AddressOfOp(op.variable, POINTER))
            else:
                rewriter.replace(op, (), [pointer])
        elif isinstance(op, spirv.FunctionCallOp):
            variables = self.interface.parameters_of(op.callee.string_value())
            arguments = *op.arguments, *(self.pointers[v.sym_name.data] for v in variables)
            type = None if op.result is None else op.result.type
            rewriter.replace(op, llvm.CallOp(op.callee, *arguments, return_type=type))


def _give_llvm_types(body: Region) -> None:
    for block in body.blocks:
        for value in [*block.args, *(result for op in block.ops for result in op.results)]:
            if (type := value_type(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)


@dataclass(frozen=True)
class LowerFunction(RewritePattern):
    interface: Interface
    places: Mapping[Operation, list[memory.Place]]
    host: Host

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: spirv.FuncOp, rewriter: PatternRewriter, /) -> None:
        tables = CopyTable(op.sym_name.data, self.interface.symbols)
        if (entry := op.body.first_block) is not None:
            self._lower_body(op, entry, tables)
        inputs = [value_type(type) for type in op.function_type.inputs]
        inputs += [POINTER] * len(self.interface.parameters_of(op.sym_name.data))
        output = next(map(value_type, op.function_type.outputs), None)
        function = llvm.FuncOp(
            op.sym_name,
            llvm.LLVMFunctionType(inputs, output),
            llvm.LinkageAttr("external"),
            body=op.detach_region(op.body),
        )
        rewriter.replace(op, [*tables.globals.values(), function])

    def _lower_body(self, op: spirv.FuncOp, entry: Block, tables: CopyTable) -> None:
        rewrite_each(region_ops(op), FlattenConstruct(), InlineSpecConstantOperation())
        rewrite_each((inner for block in op.body.blocks for inner in block.ops), tables)
        _give_llvm_types(op.body)
        ops = [inner for block in op.body.blocks for inner in block.ops]
        rewrite_each(
            ops,
            memory.LowerMemory(self.places, entry, self.host),
            LowerGroupOps(self.host),
            LowerValues(self.interface.symbols),
            LowerTerminator(),
            LowerSymbolUses(self.interface, self._variables(op, entry)),
        )

    def _variables(self, op: spirv.FuncOp, entry: Block) -> dict[str, SSAValue]:
        pointers: dict[str, SSAValue] = {}
        for variable in self.interface.parameters_of(op.sym_name.data):
            pointers[variable.sym_name.data] = entry.insert_arg(POINTER, len(entry.args))
        for variable in self.interface.allocated_by(op.sym_name.data):
            rewriter = rewriter_at(variable)
            rewriter.insertion_point = InsertPoint.at_start(entry)
            b = LLVMBuilder(rewriter.insert)
            layout = layout_of(variable.type.pointee)
            pointer = pointers[variable.sym_name.data] = memory.allocate(b, layout)
            if variable.initializer is not None:
                scalars = scalars_of(variable.initializer, self.interface.symbols)
                memory.store(b, pointer, layout, b.constant_from(layout.type, scalars))
        for name, pointer in pointers.items():
            if SSAValue.is_valid_name(name):
                pointer.name_hint = name
        return pointers


def llvm_global(variable: spirv.GlobalVariableOp, interface: Interface) -> llvm.GlobalOp:
    """The bytes of the variable's initializer, or zeros."""
    layout = layout_of(variable.type.pointee)
    type, value, body = byte_array(layout.size), None, None
    if variable.initializer is None:
        zero = llvm.ZeroOp(result_types=[type])
        body = Region(Block([zero, llvm.ReturnOp(zero.res)]))
    else:
        value = bytes_of(layout, scalars_of(variable.initializer, interface.symbols))
    return llvm.GlobalOp(
        type, variable.sym_name, "internal", value=value, alignment=layout.boundary, body=body
    )
