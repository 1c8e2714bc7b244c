"""Runs a program at any level, and finds its races and other faults.

It imports no pass, so that it can judge them.
"""

from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.downstream import PCFInterpreter
from pcf_xdsl.interpreter.entry import run
from pcf_xdsl.interpreter.findings import (
    BarrierDivergence,
    DivisionByZero,
    Finding,
    OutOfBounds,
    Race,
    StepLimit,
    Trace,
    UninitializedRead,
    UseAfterFree,
)
from pcf_xdsl.interpreter.grid import WorkerOps
from pcf_xdsl.interpreter.trace import BufferTrace
from pcf_xdsl.interpreter.workers import Worker

__all__ = [
    "BarrierDivergence",
    "BufferTrace",
    "DivisionByZero",
    "Finding",
    "MemRef",
    "OutOfBounds",
    "PCFInterpreter",
    "Race",
    "StepLimit",
    "Trace",
    "UninitializedRead",
    "UseAfterFree",
    "Worker",
    "WorkerOps",
    "run",
]
