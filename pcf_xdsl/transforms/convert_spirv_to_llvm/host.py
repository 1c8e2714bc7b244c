"""The functions that a converted shader calls for what one invocation cannot know or do alone.

The conversion declares them, and whoever runs the shader defines them. docs/spirv.md lists them.
"""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.llvm import LLVMBuilder

PREFIX = "__shader_"


def host_function(op: Operation) -> list[str]:
    """The words of the name of the host's function that `op` calls, such as `reduce add i32`."""
    name = op.callee.string_value() if isinstance(op, llvm.CallOp) and op.callee else ""
    return name.removeprefix(PREFIX).split(".") if name.startswith(PREFIX) else []


class Host:
    """Makes calls, and keeps a declaration of each function that was called."""

    def __init__(self) -> None:
        self.declarations: dict[str, llvm.FuncOp] = {}

    def call(
        self, b: LLVMBuilder, name: str, type: Attribute | None, *arguments: SSAValue
    ) -> llvm.CallOp:
        name = PREFIX + name
        call = b.append(llvm.CallOp(name, *arguments, return_type=type))
        if name not in self.declarations:
            signature = llvm.LLVMFunctionType([each.type for each in arguments], type)
            function = llvm.FuncOp(name, signature, llvm.LinkageAttr("external"))
            function.attributes["convergent"] = UnitAttr()
            function.location = call.location
            self.declarations[name] = function
        return call

    def ask(self, b: LLVMBuilder, name: str, type: Attribute, *arguments: SSAValue) -> SSAValue:
        return self.call(b, name, type, *arguments).results[0]
