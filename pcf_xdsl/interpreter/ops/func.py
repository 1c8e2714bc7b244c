"""Calls, in the func, util and llvm dialects."""

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.steps import Action, action, reader


@action("func.call", "util.call", "llvm.call")
def define_call(machine: Machine, op: Operation) -> Action:
    symbol = op.properties.get("callee")
    if not isinstance(symbol, SymbolRefAttr):
        raise Unsupported("the interpreter makes no indirect calls")
    callee = machine.symbols.lookup_nearest_symbol_from(op, symbol)
    if callee is None or len(callee.regions) != 1:
        raise Unsupported(f"there is no function {symbol}")
    arguments = reader(op.operands)
    return lambda env: machine.call(callee, arguments(env))


@action("util.optimization_barrier")
def define_identity(machine: Machine, op: Operation) -> Action:
    return reader(op.operands)
