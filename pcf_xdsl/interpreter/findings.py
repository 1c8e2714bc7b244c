"""What a run can find wrong with a program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation

from pcf_xdsl.interpreter.trace import BufferTrace
from pcf_xdsl.interpreter.workers import Worker
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.diagnostics import Unsupported as Unsupported


class Finding(OpError):
    """A fault of the program that is being run."""

    ops: tuple[Operation, ...]
    """The op that met the fault, then the others that are involved."""
    workers: tuple[Worker, ...]
    buffer: str | None
    """How the message names the buffer, tensor or vector, if the fault is in one."""
    element: tuple[int, ...] | None
    trace: Trace | None = None
    """The trace up to the end of the run, if one was asked for."""

    def __init__(
        self,
        op: Operation,
        problem: str,
        workers: Sequence[Worker],
        notes: Sequence[tuple[Operation, str]] = (),
        buffer: str | None = None,
        element: Sequence[int] | None = None,
    ) -> None:
        super().__init__(op, problem, notes)
        self.ops = (op, *(other for other, _ in notes))
        self.workers = tuple(workers)
        self.buffer = buffer
        self.element = None if element is None else tuple(element)


class Race(Finding):
    """Two workers touch one element, one of them writes, and nothing orders them."""


class OutOfBounds(Finding):
    """An index or a slice lies outside its buffer, tensor or vector."""


class UninitializedRead(Finding):
    """An element is read that was never written."""


class UseAfterFree(Finding):
    """A buffer is used after its deallocation, or after its function has returned."""


class DivisionByZero(Finding):
    """An integer is divided by zero."""


class BarrierDivergence(Finding):
    """Some workers wait at a barrier that others never reach."""


class StepLimit(Finding):
    """The run has used up its steps, or its calls nest too deeply."""


@dataclass(frozen=True)
class Trace:
    results: Any
    """What `run` returns without a trace; None after a finding."""
    workers: Sequence[Worker]
    """By `number`. The first is the code around the parallel ops."""
    buffers: Sequence[BufferTrace]
    """The memref arguments, then the allocations in the order in which they were made."""
    races: Sequence[Race]
    """One for each buffer and pair of ops."""


class Fault(Exception):
    """Raised where the op and the worker are not known; the block that runs the op adds them."""

    def __init__(
        self,
        problem: str,
        kind: type[Finding] = Finding,
        buffer: str | None = None,
        element: Sequence[int] | None = None,
    ) -> None:
        self.problem = problem
        self.kind = kind
        self.buffer = buffer
        self.element = element

    def at(self, op: Operation, worker: Worker) -> Finding:
        problem = self.problem + (f" ({worker})" if worker.team else "")
        return self.kind(op, problem, [worker], (), self.buffer, self.element)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "()"
