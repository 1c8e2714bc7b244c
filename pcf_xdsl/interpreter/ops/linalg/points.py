"""A structured op, run one point of its loops at a time."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Operation, Region, SSAValue

from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor, Window
from pcf_xdsl.interpreter.ops.linalg.operands import Operand, unwritten_at
from pcf_xdsl.interpreter.steps import Values
from pcf_xdsl.interpreter.workers import Env


def is_only_moved(arg: SSAValue) -> bool:
    """Whether the body does nothing with an argument but yield it, so that it needs no value."""
    return all(isinstance(use.operation, YieldOp) for use in arg.uses)


class _BufferCursor:
    def __init__(self, op: Operation, memref: MemRef) -> None:
        self.op, self.memref = op, memref

    def load(self, position: int, needs_value: bool) -> tuple[Any, bool]:
        defined = self.memref.buffer.defined
        if needs_value or defined is None or defined[position]:
            return self.memref.load_at(self.op, position), True
        return self.memref.copy_out(self.op, Window(position, ())).data.item(), False

    def store(self, position: int, value: Any, is_defined: bool) -> None:
        if is_defined:
            return self.memref.store_at(self.op, position, value)
        missing = Tensor(np.asarray(value, self.memref.buffer.data.dtype), np.asarray(False))
        self.memref.scatter(self.op, Window(position, ()), missing)


class _TensorCursor:
    def __init__(self, machine: Machine, op: Operation, tensor: Tensor) -> None:
        self.machine, self.op, self.shape = machine, op, tensor.shape
        self.data = tensor.data.flatten()
        self.defined = np.full(
            self.shape, True if tensor.defined is None else tensor.defined
        ).ravel()

    def load(self, position: int, needs_value: bool) -> tuple[Any, bool]:
        if needs_value and not self.defined[position]:
            self.machine.memory.note_unwritten(self.op, unwritten_at(position, self.shape))
        return self.data.item(position), needs_value or self.defined.item(position)

    def store(self, position: int, value: Any, is_defined: bool) -> None:
        self.data[position], self.defined[position] = value, is_defined

    def result(self) -> Tensor:
        return Tensor(self.data, None if self.defined.all() else self.defined).reshaped(self.shape)


_Cursor = _BufferCursor | _TensorCursor


def cursor_for(machine: Machine, op: Operation, value: MemRef | Tensor) -> _Cursor:
    """Loads and stores single elements, of a memref or of a copy of a tensor."""
    return (
        _BufferCursor(op, value) if isinstance(value, MemRef) else _TensorCursor(machine, op, value)
    )


def results_of(outputs: Sequence[_Cursor]) -> Values:
    return [cursor.result() for cursor in outputs if isinstance(cursor, _TensorCursor)]


def run_points(
    machine: Machine, view: Structured, sizes: Sequence[int], operands: Values, env: Env
) -> Values:
    op, args, body = view.op, view.body.args, cast(Region, view.body.parent)
    placed = {i: operand for i, operand in enumerate(operands) if isinstance(operand, Operand)}
    places = {i: np.broadcast_to(each.elements.positions(), sizes) for i, each in placed.items()}
    cursors = {i: cursor_for(machine, op, each.value) for i, each in placed.items()}
    loads = [(i, not is_only_moved(args[i])) for i in placed if view.reads(i)]
    outputs = range(len(view.inputs), len(args))
    indices = [(id(index.result), index.dim.value.data) for index in view.index_ops]
    elements, have_values = list(operands), dict[SSAValue, bool]()
    for point in np.ndindex(*sizes):
        for i, needs_value in loads:
            elements[i], have_values[args[i]] = cursors[i].load(places[i].item(point), needs_value)
        env.update((key, point[loop]) for key, loop in indices)
        results = machine.run_region(body, elements, env)
        for i, result, source in zip(outputs, results, view.yielded, strict=True):
            cursors[i].store(places[i].item(point), result, have_values.get(source, True))
    return results_of([cursors[i] for i in outputs])
