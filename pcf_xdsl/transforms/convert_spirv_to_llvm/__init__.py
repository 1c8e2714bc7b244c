"""`convert-spirv-to-llvm`: SPIR-V straight to the llvm dialect."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.structure import symbols_of
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, rewriter_at
from pcf_xdsl.transforms.convert_spirv_to_llvm.checks import (
    DECLARATIONS,
    check_module,
    check_positions,
)
from pcf_xdsl.transforms.convert_spirv_to_llvm.control_flow import (
    FlattenConstruct,
    LowerTerminator,
)
from pcf_xdsl.transforms.convert_spirv_to_llvm.functions import LowerFunction, llvm_global
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import Host
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface

__all__ = ["ConvertSPIRVToLLVMPass", "FlattenConstruct", "LowerTerminator"]


def _remove_declarations(module: Operation, interface: Interface) -> None:
    for variable in interface.llvm_globals:
        rewriter_at(variable).replace(variable, llvm_global(variable, interface))
    for op in list(module.regions[0].ops):
        if isinstance(op, DECLARATIONS):
            rewriter_at(op).erase(op)


def _dissolve(module: spirv.ModuleOp, taken: set[str]) -> None:
    """Move the contents into the module around it, whose names are `taken`, or keep them nested."""
    rewriter = rewriter_at(module)
    names = symbols_of(module).keys()
    own_name = set[str]() if module.sym_name is None else {module.sym_name.data}
    if (names & taken) <= own_name:
        taken -= own_name
        taken.update(names)
        rewriter.inline_block(module.body.block, InsertPoint.before(module))
        rewriter.erase(module)
    else:
        body = module.detach_region(module.body)
        rewriter.replace(module, ModuleOp(body, sym_name=module.sym_name))


@dataclass(frozen=True)
class ConvertSPIRVToLLVMPass(ModulePass):
    """Converts every spirv.module and spirv.func, or refuses before it changes anything.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/shader.mlir")
        >>> "spirv.module" in str(pcf_xdsl.lower(module, "convert-spirv-to-llvm"))
        False
    """

    name = "convert-spirv-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            interfaces = {module: Interface(module) for module in check_positions(op)}
            places = {module: check_module(module, each) for module, each in interfaces.items()}
            if interfaces:
                verify_cfg(op)

            for module, interface in interfaces.items():
                host = Host()
                rewrite_each(interface.functions, LowerFunction(interface, places[module], host))
                module.regions[0].block.add_ops(host.declarations.values())
                _remove_declarations(module, interface)
            taken: dict[Operation, set[str]] = {}
            for module in interfaces:
                if isinstance(module, spirv.ModuleOp) and (parent := module.parent_op()):
                    if parent not in taken:
                        taken[parent] = set(symbols_of(parent))
                    _dissolve(module, taken[parent])
