"""Which element of each operand a structured op touches at each point of its loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.interpreter.access import MemRef, checked_size, unwritten
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import DivisionByZero, Fault, OutOfBounds, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Elements, Scattered, Tensor, Window, out_of_bounds

_TENSOR = "a tensor"


@dataclass
class Operand:
    """A memref or tensor, and the element of it that each point of the loops touches.

    `elements` has an axis for each loop, which has length 1 where that loop moves nothing.
    """

    value: MemRef | Tensor
    elements: Elements

    def moved(self, op: Operation) -> Tensor:
        """The elements, which need no values."""
        value = self.value
        if isinstance(value, MemRef):
            return value.copy_out(op, self.elements)
        defined = None if value.defined is None else self.elements.get(value.defined.ravel())
        return Tensor(self.elements.get(value.data.ravel()), defined)

    def read(self, machine: Machine, op: Operation) -> Array:
        """The elements, to compute with."""
        if isinstance(self.value, MemRef):
            return self.value.gather(op, self.elements)
        part = self.moved(op)
        if (point := part.first_undefined()) is not None:
            position = int(self.elements.positions()[tuple(point)])
            machine.memory.note_unwritten(op, unwritten_at(position, self.value.shape))
        return part.data

    def write(self, op: Operation, source: Tensor) -> list[Tensor]:
        """Set the elements. For a tensor, this gives the op's result."""
        if isinstance(self.value, MemRef):
            self.value.scatter(op, self.elements, source)
            return []
        result = self.value.updated((self.elements, source))
        return [Tensor(result.data) if result.first_undefined() is None else result]


def unwritten_at(position: int, shape: Sequence[int]) -> Fault:
    return unwritten([int(index) for index in np.unravel_index(position, shape)], _TENSOR)


def whole(value: MemRef | Tensor) -> Operand:
    return Operand(value, _window(value))


def indexed(value: MemRef | Tensor, indices: Sequence[Any]) -> Operand:
    """The elements at `indices`, which are arrays that broadcast, one for each dimension."""
    window = _window(value)
    _check_bounds(value, indices)
    steps = zip(indices, window.strides, strict=True)
    return Operand(value, Scattered(np.asarray(sum((i * s for i, s in steps), window.offset))))


def _window(value: MemRef | Tensor) -> Window:
    return value.window if isinstance(value, MemRef) else Window(0, value.shape)


def _name(value: MemRef | Tensor) -> str:
    return value.name if isinstance(value, MemRef) else _TENSOR


def _check_bounds(value: MemRef | Tensor, indices: Sequence[Any]) -> None:
    pairs = zip(indices, value.shape, strict=True)
    if all(np.min(index) >= 0 and np.max(index) < size for index, size in pairs):
        return
    arrays = np.broadcast_arrays(*indices)
    outside = [(index < 0) | (index >= n) for index, n in zip(arrays, value.shape, strict=True)]
    first = np.logical_or.reduce(outside).argmax()
    raise out_of_bounds([index.item(first) for index in arrays], value.shape, _name(value))


def evaluate(exprs: Sequence[AffineExpr], dims: Sequence[Any], symbols: Sequence[Any]) -> list[Any]:
    """The values of affine expressions on arrays."""
    try:
        with np.errstate(divide="raise"):
            return [expr.eval(dims, symbols) for expr in exprs]
    except (ZeroDivisionError, FloatingPointError):
        raise Fault("is a division by zero", DivisionByZero) from None


def _is_linear(expr: AffineExpr) -> bool:
    if not isinstance(expr, AffineBinaryOpExpr):
        return True
    if expr.kind is AffineBinaryOpKind.Mul:
        has_factor = any(isinstance(side, AffineConstantExpr) for side in (expr.lhs, expr.rhs))
        return has_factor and _is_linear(expr.lhs) and _is_linear(expr.rhs)
    return expr.kind is AffineBinaryOpKind.Add and _is_linear(expr.lhs) and _is_linear(expr.rhs)


class _Map:
    def __init__(self, map: AffineMap) -> None:
        self.results = map.results
        self.used = map.used_dims()
        self.spans = [
            (dim, expr.position)
            for dim, expr in enumerate(map.results)
            if isinstance(expr, AffineDimExpr)
        ]
        """The dimensions of the operand that are as long as a loop, each with that loop."""
        self.is_linear = all(_is_linear(expr) for expr in map.results)
        if self.is_linear:
            loops = range(map.num_dims)
            self.origin = map.eval([0] * map.num_dims, [])
            units = (map.eval([int(other == loop) for other in loops], []) for loop in loops)
            self.steps = [np.subtract(unit, self.origin).tolist() for unit in units]

    def place(self, value: MemRef | Tensor, sizes: Sequence[int]) -> Operand:
        shape = [size if loop in self.used else 1 for loop, size in enumerate(sizes)]
        if len(self.spans) < len(self.results):
            checked_size(shape)
            indices = evaluate(self.results, np.indices(shape, sparse=True), ())
            if not self.is_linear:
                return indexed(value, indices)
            _check_bounds(value, indices)
        window = _window(value)

        def distance(indices: Sequence[int]) -> int:
            return sum(i * stride for i, stride in zip(indices, window.strides, strict=True))

        offset = window.offset + distance(self.origin)
        return Operand(value, Window(offset, shape, [distance(step) for step in self.steps]))


class Placement:
    """Finds the lengths of an op's loops from its operands, and checks that all agree."""

    def __init__(self, view: Structured) -> None:
        self._maps = [_Map(map) for map in view.maps]
        self._num_loops = view.num_loops

    def place(self, values: Sequence[Any]) -> tuple[list[int], list[Any]]:
        """The loops' lengths, and an `Operand` for each value that is not a scalar."""
        lengths: dict[int, tuple[int, int]] = {}
        for position, (value, map) in enumerate(zip(values, self._maps, strict=True)):
            for dim, loop in map.spans:
                size, other = lengths.setdefault(loop, (value.shape[dim], position))
                if size != value.shape[dim]:
                    raise Fault(
                        f"is out of bounds: dimension {dim} of operand {position}, whose shape is "
                        f"{shape_text(value.shape)}, must be {size} to fit operand {other}",
                        OutOfBounds,
                        _name(value),
                    )
        sizes = [lengths[loop][0] for loop in range(self._num_loops)]
        if 0 in sizes:
            return sizes, []
        return sizes, [
            map.place(value, sizes) if isinstance(value, MemRef | Tensor) else value
            for value, map in zip(values, self._maps, strict=True)
        ]
