"""The ops of the printf dialect that xDSL's interpreter lacks."""

from xdsl.dialects import printf

from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.steps import Action, Values, action
from pcf_xdsl.interpreter.workers import Env


@action(printf.PrintCharOp, printf.PrintIntOp)
def define_print(machine: Machine, op: printf.PrintCharOp | printf.PrintIntOp) -> Action:
    def show(env: Env) -> Values:
        number = int(env[id(op.operands[0])])
        print(chr(number % 256) if isinstance(op, printf.PrintCharOp) else number, end="")
        return ()

    return show
