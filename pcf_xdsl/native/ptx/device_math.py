"""Sending to libdevice the math that the NVPTX back end lacks, or only approximates."""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.builders.llvm.ops import LLVMBuilder
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.lower_to_llvm.math_functions import C_ONLY, LIBRARY_INTRINSICS
from pcf_xdsl.transforms.lower_to_llvm.symbols import EXTERNAL

_OF_OPS = {
    **{f"llvm.intr.{name}": name for name in (*LIBRARY_INTRINSICS, "pow", "round")},
    "llvm.frem": "fmod",
}
_OF_CALLS = {name + suffix: name for name in C_ONLY for suffix in ("", "f")}


def _function_for(op: Operation) -> str | None:
    if isinstance(op, llvm.CallOp) and op.callee is not None:
        return _OF_CALLS.get(op.callee.string_value())
    return _OF_OPS.get(op.name)


def _call_libdevice(op: Operation, stem: str, needed: dict[str, llvm.LLVMFunctionType]) -> None:
    result, rewriter = op.results[0].type, rewriter_at(op)
    name, type = (f"__nv_{stem}", f64) if element_type(result) == f64 else (f"__nv_{stem}f", f32)
    needed[name] = llvm.LLVMFunctionType([type] * len(op.operands), type)
    b = LLVMBuilder(rewriter.insert)

    def call(*scalars: SSAValue) -> SSAValue:
        return b.append(llvm.CallOp(name, *scalars, return_type=type)).results[0]

    rows = [b.resize(operand, type) for operand in op.operands]
    rewriter.replace(op, [], [b.resize(b.per_lane(call, *rows), result)])


def use_libdevice(module: ModuleOp) -> None:
    """In a lowered module, none of whose own functions has the name of one of C's."""
    needed: dict[str, llvm.LLVMFunctionType] = {}
    for op in list(walk(module)):
        if (stem := _function_for(op)) is not None:
            _call_libdevice(op, stem, needed)
    module.body.block.add_ops(llvm.FuncOp(name, type, EXTERNAL) for name, type in needed.items())
