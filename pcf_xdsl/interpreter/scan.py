"""`pcf_ext.scan` in the form that `functions` takes. `run` needs none of this: it is built in."""

from typing import cast

from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls

from pcf_xdsl.dialects.pcf_ext import ScanOp
from pcf_xdsl.interpreter.downstream import PCFInterpreter
from pcf_xdsl.interpreter.ops.scan import define_scan

__all__ = ["ScanFunctions"]


@register_impls
class ScanFunctions(InterpreterFunctions):
    """`pcf_ext.scan`, for a `PCFInterpreter`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/stream_compaction.mlir")
        >>> pcf_xdsl.run(module, functions=[ScanFunctions()]) == pcf_xdsl.run(module)
        True
    """

    @impl(ScanOp)
    def run_scan(self, interpreter: Interpreter, op: ScanOp, args: PythonValues) -> PythonValues:
        machine = cast("PCFInterpreter", interpreter).machine
        return tuple(define_scan(machine, op)(machine.scheduler.current.env))
