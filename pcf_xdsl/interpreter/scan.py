"""`pcf_ext.scan`, by its definition: one left fold, with no tiles and no use of the identity."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, cast

from xdsl.interpreter import (
    Interpreter,
    InterpreterFunctions,
    PythonValues,
    ReturnedValues,
    impl,
    impl_terminator,
    register_impls,
)

from pcf_xdsl.dialects.pcf_ext import ScanOp, ScanYieldOp
from pcf_xdsl.support.diagnostics import OpError

if TYPE_CHECKING:
    from pcf_xdsl.interpreter.downstream import PCFInterpreter

__all__ = ["ScanFunctions"]


@dataclass
class _Exchange:
    """What the workers hand each other, outside the program's memory."""

    operands: dict[int, str] = field(default_factory=dict[int, str])
    contributions: dict[int, PythonValues] = field(default_factory=dict[int, PythonValues])
    prefixes: list[PythonValues] = field(default_factory=list[PythonValues])
    """The start values, and then the inclusive prefix of each iteration."""


def _scan(interpreter: PCFInterpreter, op: ScanOp, args: PythonValues) -> PythonValues:
    """Neighbouring iterations go to different workers, and waiting for a prefix orders nothing.

    So a program that counts on any order between iterations has a race.
    """
    op.check_scope()
    run = interpreter.run_ssacfg_region
    iterations = range(args[0].value.data)
    totals = starts = args[1 : 1 + len(op.starts)]

    def work(worker: int, workers: int) -> None:
        nonlocal totals
        exchange = interpreter.shared(op, op.scope, _Exchange) if workers > 1 else _Exchange()

        def wait() -> None:
            if workers > 1:
                interpreter.barrier(op, op.scope, orders=False)

        exchange.operands[worker] = repr(args)
        for index in iterations[worker::workers]:
            exchange.contributions[index] = run(op.input, (index,))
        wait()
        if worker == 0:
            if other := next((w for w in range(workers) if exchange.operands[w] != repr(args)), 0):
                raise OpError(
                    op,
                    f"gets different operands on workers 0 and {other}; all workers of a team "
                    "must reach a scan with the same operands",
                )
            items = map(exchange.contributions.pop, iterations)
            folded = accumulate(items, lambda a, b: run(op.combiner, (*a, *b)), initial=starts)
            exchange.prefixes = list(folded)
        wait()
        for index in iterations[worker::workers]:
            run(op.scan, (index, *exchange.prefixes[index + op.inclusive]))
        totals = exchange.prefixes[-1]

    interpreter.run_workers(op, op.scope, work, sync=op.scope.has_barrier)
    return totals


@register_impls
class ScanFunctions(InterpreterFunctions):
    """`pcf_ext.scan` and its terminator, for a `PCFInterpreter`."""

    @impl(ScanOp)
    def run_scan(self, interpreter: Interpreter, op: ScanOp, args: PythonValues) -> PythonValues:
        return _scan(cast("PCFInterpreter", interpreter), op, args)

    @impl_terminator(ScanYieldOp)
    def run_yield(
        self, interpreter: Interpreter, op: ScanYieldOp, args: PythonValues
    ) -> tuple[ReturnedValues, PythonValues]:
        return ReturnedValues(args), ()
