"""Writing llvm ops: `LLVMBuilder` at an insertion point, `FunctionBuilder` as a new function."""

from pcf_xdsl.builders.llvm.function import FunctionBuilder
from pcf_xdsl.builders.llvm.ops import LLVMBuilder

__all__ = ["FunctionBuilder", "LLVMBuilder"]
