"""How functions reach the global variables of their module.

A variable becomes a pointer parameter, after the declared ones and in the order of the module, of
each function that uses it or calls one that does. The host passes those of an entry point, which
itself allocates the Private ones. So a converted shader has no state, and any number of
invocations can run at once. Only a Private or Workgroup variable that no entry point reaches
becomes an LLVM global, since nothing would pass it.
"""

from collections import defaultdict

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.calls import function_of
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.structure import symbols_of

SHADER_OWNED = ("Private", "Workgroup")
"""The storage classes whose contents the host neither gives nor gets."""


def shares_memory(variable: spirv.GlobalVariableOp) -> bool:
    """Whether it is a Workgroup block. All of those start at the same address."""
    type = variable.type.pointee
    is_block = isinstance(type, spirv.StructType) and StringAttr("Block") in type.decorations.data
    return variable.storage_class == "Workgroup" and is_block


class Interface:
    """The variables and functions directly in one module, by name."""

    def __init__(self, module: Operation) -> None:
        self.symbols = symbols_of(module)
        ops = list(module.regions[0].ops)
        self.functions = [op for op in ops if isinstance(op, spirv.FuncOp)]
        self.entry_points = {
            op.fn.string_value(): op for op in ops if isinstance(op, spirv.EntryPointOp)
        }
        analysis = Analysis(module)
        self.calls = analysis.calls
        self._users: defaultdict[str, set[Operation]] = defaultdict(set)
        for op in analysis.ops_of(spirv.AddressOfOp):
            if (function := function_of(op)) is not None:
                self._users[op.variable.string_value()].add(function)

        self.llvm_globals: list[spirv.GlobalVariableOp] = []
        self._reached: defaultdict[str, list[spirv.GlobalVariableOp]] = defaultdict(list)
        for variable in ops:
            if not isinstance(variable, spirv.GlobalVariableOp):
                continue
            users = self.calls.with_callers(self._users[variable.sym_name.data])
            functions = {op.sym_name.data for op in users if isinstance(op, spirv.FuncOp)}
            if variable.storage_class in SHADER_OWNED and functions.isdisjoint(self.entry_points):
                self.llvm_globals.append(variable)
            else:
                for name in functions:
                    self._reached[name].append(variable)

    def is_used(self, variable: spirv.GlobalVariableOp) -> bool:
        return bool(self._users[variable.sym_name.data])

    def allocated_by(self, function: str) -> list[spirv.GlobalVariableOp]:
        if function not in self.entry_points:
            return []
        return [v for v in self._reached[function] if v.storage_class == "Private"]

    def parameters_of(self, function: str) -> list[spirv.GlobalVariableOp]:
        allocated = self.allocated_by(function)
        return [variable for variable in self._reached[function] if variable not in allocated]
