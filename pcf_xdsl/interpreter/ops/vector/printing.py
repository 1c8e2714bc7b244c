"""vector.print, to Python's standard output. Numbers look as MLIR's runtime prints them."""

from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import IndexType, VectorType
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions.vector.printing import printed_text
from pcf_xdsl.interpreter.elements import Element, element_of, is_scalar
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.steps import Action, Values, action
from pcf_xdsl.interpreter.workers import Env


def _printed(element: Element, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, int):
        return f"{element.unsigned(value) if isinstance(element.type, IndexType) else value:d}"
    return f"( {', '.join(_printed(element, each) for each in value)} )"


@action(vector.PrintOp)
def define_print(machine: Machine, op: Operation) -> Action:
    if not all(is_scalar(type) or isinstance(type, VectorType) for type in op.operand_types):
        raise Unsupported("it prints only scalars and vectors")
    end = printed_text(op).decode(errors="replace")

    def show(env: Env) -> Values:
        for value in op.operands:
            array = np.array(env[id(value)], ndmin=int(isinstance(value.type, VectorType)))
            print(_printed(element_of(value.type), array.tolist()), end="")
        print(end=end)
        return ()

    return show
