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
    """A fault of the program that is being run.

    Attributes:
        ops: The op that met the fault, then the others that are involved.
        workers: The workers that are involved.
        buffer: How the message names the buffer, tensor or vector, if the fault is in one.
        element: The indices of the element, if the fault is in one.
        trace: The trace up to the end of the run, if one was asked for.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> try:
        ...     pcf_xdsl.run(module, "fill", 3, 1.0, np.zeros(2, np.float32))
        ... except Finding as finding:
        ...     print(finding.ops[0].name, finding.element)
        memref.store (2,)
    """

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
    """Two workers touch one element, one of them writes, and nothing orders them.

    Example:
        >>> module = pcf_xdsl.parse('''func.func @f(%m: memref<index>) {
        ...   scf.forall (%i) in (2) { memref.store %i, %m[] : memref<index> }
        ...   return }''')
        >>> pcf_xdsl.run(module, "f", np.zeros((), np.int64))
        Traceback (most recent call last):
        Race: ...
    """


class OutOfBounds(Finding):
    """An index or a slice lies outside its buffer, tensor or vector.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> pcf_xdsl.run(module, "fill", 3, 1.0, np.zeros(2, np.float32))
        Traceback (most recent call last):
        OutOfBounds: ...
    """


class UninitializedRead(Finding):
    """An element is read that was never written.

    Example:
        >>> pcf_xdsl.run(pcf_xdsl.parse('''func.func @main() -> f32 {
        ...   %m = memref.alloca() : memref<f32>
        ...   %v = memref.load %m[] : memref<f32>
        ...   return %v : f32 }'''))
        Traceback (most recent call last):
        UninitializedRead: ...
    """


class UseAfterFree(Finding):
    """A buffer is used after its deallocation, or after its function has returned.

    Example:
        >>> pcf_xdsl.run(pcf_xdsl.parse('''func.func @main() -> f32 {
        ...   %m = memref.alloc() : memref<f32>
        ...   memref.dealloc %m : memref<f32>
        ...   %v = memref.load %m[] : memref<f32>
        ...   return %v : f32 }'''))
        Traceback (most recent call last):
        UseAfterFree: ...
    """


class DivisionByZero(Finding):
    """An integer is divided by zero.

    Example:
        >>> text = "func.func @f(%a: i8) -> i8 { %q = arith.divsi %a, %a : i8  return %q : i8 }"
        >>> pcf_xdsl.run(pcf_xdsl.parse(text), "f", 0)
        Traceback (most recent call last):
        DivisionByZero: ...
    """


class BarrierDivergence(Finding):
    """Some workers wait at a barrier that others never reach.

    Example:
        >>> pcf_xdsl.run(pcf_xdsl.parse('''func.func @main() {
        ...   pcf.generic scope(#pcf_ext.threads<2>) execute[%id: index, %count: index] {
        ...     %odd = arith.index_cast %id : index to i1
        ...     scf.if %odd { pcf_ext.barrier scope(#pcf_ext.threads<2>) }
        ...     pcf.return }
        ...   return }'''))
        Traceback (most recent call last):
        BarrierDivergence: ...
    """


class StepLimit(Finding):
    """The run has used up its steps, or its calls nest too deeply.

    Example:
        >>> text = "func.func @main() { cf.br ^again  ^again: cf.br ^again }"
        >>> pcf_xdsl.run(pcf_xdsl.parse(text), max_steps=100)
        Traceback (most recent call last):
        StepLimit: ...
    """


@dataclass(frozen=True)
class Trace:
    """What happened in a run, as `run(..., trace=True)` gives it.

    Example:
        >>> trace = pcf_xdsl.run(pcf_xdsl.parse_file("examples/saxpy.mlir"), trace=True)
        >>> trace.results, len(trace.buffers), len(trace.races)
        (27.0, 2, 0)
    """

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
