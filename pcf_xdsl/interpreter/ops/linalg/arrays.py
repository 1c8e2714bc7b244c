"""A structured op, run on whole arrays.

A loop is wide if it moves through every output, so that its points touch different elements and
can all run at once. The other loops run in order, which keeps each element's rounding. Here every
array has an axis for each loop, with the ordered loops first.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.exceptions import TooHardError
from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.dialects.extensions.linalg.base import is_shaped
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import Array, element_of, is_scalar
from pcf_xdsl.interpreter.machine import ELEMENTS_PER_STEP, Machine
from pcf_xdsl.interpreter.memory import Tensor, Window
from pcf_xdsl.interpreter.ops.linalg.folds import fold_by
from pcf_xdsl.interpreter.ops.linalg.lanes import Lanes, NoLanesError, Program, values_used
from pcf_xdsl.interpreter.ops.linalg.operands import Operand, whole
from pcf_xdsl.interpreter.ops.linalg.points import is_only_moved
from pcf_xdsl.interpreter.steps import Values
from pcf_xdsl.interpreter.workers import Env

_BLOCK = 1 << 16
"""About how many points are computed at once, unless the wide loops alone have more."""

_NARROW = 128
"""With fewer wide points than this, a call of NumPy for each ordered point is the main cost."""


class OnArrays:
    def __init__(self, machine: Machine, view: Structured) -> None:
        self._machine, self._view, self._num_inputs = machine, view, len(view.inputs)
        args, ops = view.body.args, list(view.body.ops)
        defined = {
            *args,
            *(result for op in ops for inner in op.walk() for result in inner.results),
        }
        self._captured = [
            value for value in dict.fromkeys(values_used(ops)) if value not in defined
        ]
        for value in (*args, *self._captured):
            if not is_scalar(value.type) and (value in args or not is_shaped(value.type)):
                raise NoLanesError
        carried = set[SSAValue](args[self._num_inputs :])
        early, late = list[Operation](), list[Operation]()
        for op in ops[:-1]:
            if not carried.isdisjoint(values_used([op])):
                carried.update(op.results)
                late.append(op)
            elif not isinstance(op, IndexOp):
                early.append(op)
        # The late ops use the outputs' elements, so they wait for the point before.
        self._early, self._late = Program(machine, early), Program(machine, late)
        self._handed_on = list({*values_used([*late, ops[-1]])} - carried)
        self._indices = [(op.result, op.dim.value.data) for op in view.index_ops]
        self._reads = [(i, is_only_moved(arg)) for i, arg in enumerate(args) if view.reads(i)]
        self._fold = None
        if len(late) == len(view.outputs) == 1 and list(late[0].results) == list(view.yielded):
            terms = [value for value in late[0].operands if value not in carried]
            if len(terms) == 1 and (fold := fold_by(late[0])):
                self._fold = fold, terms[0]

    @classmethod
    def of(cls, machine: Machine, view: Structured) -> Self | None:
        try:
            return cls(machine, view)
        except NoLanesError:
            return None

    def applies(self, sizes: Sequence[int], operands: Values, env: Env) -> bool:
        """Whether no point reads what another writes, other than along the ordered loops."""
        outputs: Sequence[Operand] = operands[self._num_inputs :]
        if not all(_has_no_repeats(output) for output in outputs):
            return False
        is_ordered = bool(_ordered_loops(outputs, sizes))
        for i, is_moved in self._reads:
            # Which elements have no value would depend on the order.
            if is_moved and is_ordered and _may_have_gaps(operands[i]):
                return False
        if isinstance(outputs[0].value, Tensor):
            return True
        read = [operands[i] for i, _ in self._reads if i < self._num_inputs]
        captured = [env[id(v)] for v in self._captured if isinstance(v.type, MemRefType)]
        return not any(_overlap(a, b) for a, b in combinations(outputs, 2)) and not any(
            _overlap(output, other) and (is_whole or is_ordered or not _in_step(output, other))
            for output in outputs
            for is_whole, others in ((False, read), (True, map(whole, captured)))
            for other in others
            if isinstance(other, Operand)
        )

    def run(self, sizes: Sequence[int], operands: Values, env: Env) -> Values:
        machine, view, op = self._machine, self._view, self._view.op
        outputs: Sequence[Operand] = operands[self._num_inputs :]
        ordered = _ordered_loops(outputs, sizes)
        axes = [*ordered, *(loop for loop in range(len(sizes)) if loop not in ordered)]
        machine.charge_now(prod(sizes))

        lanes: Lanes = {value: _as_lanes(value, env[id(value)]) for value in self._captured}
        defined: dict[SSAValue, Array | None] = {}
        for i, is_moved in self._reads:
            arg, operand = view.body.args[i], operands[i]
            if not isinstance(operand, Operand):
                lanes[arg] = _as_lanes(arg, operand)
                continue
            part = operand.moved(op) if is_moved else Tensor(operand.read(machine, op))
            lanes[arg], defined[arg] = _with_axes(part.data, axes), part.defined
        if self._indices:
            positions = np.indices(sizes, sparse=True)
            lanes |= {value: positions[loop].transpose(axes) for value, loop in self._indices}

        shapes = [[output.elements.shape[loop] for loop in axes] for output in outputs]
        args = view.body.args[self._num_inputs :]
        if ordered:
            results = [
                np.array(lanes[arg], order="C") if arg in lanes else np.zeros(shape, _dtype(arg))
                for arg, shape in zip(args, shapes, strict=True)
            ]
            self._run_in_order([sizes[loop] for loop in axes], len(ordered), lanes, results)
        else:
            self._early.run(lanes)
            self._late.run(lanes)
            results = [lanes[value] for value in view.yielded]

        back, tensors = np.argsort(axes).tolist(), list[Tensor]()
        for output, result, shape, value in zip(
            outputs, results, shapes, view.yielded, strict=True
        ):
            data, gaps = np.broadcast_to(result, shape).transpose(back), defined.get(value)
            gaps = None if gaps is None or ordered else np.broadcast_to(gaps, data.shape)
            tensors += output.write(op, Tensor(data, gaps))
        return tensors

    def _run_in_order(
        self, sizes: Sequence[int], num_ordered: int, given: Lanes, results: Sequence[Array]
    ) -> None:
        """Update `results`, one block of the ordered loops after another."""
        view, wide = self._view, tuple(sizes[num_ordered:])
        args, yielded = view.body.args[self._num_inputs :], tuple(view.yielded)
        is_one_row = prod(results[0].shape[:num_ordered]) == 1
        fold = self._fold if is_one_row and prod(wide) < _NARROW else None
        for block in _blocks(sizes[:num_ordered], max(1, _BLOCK // prod(wide))):
            lengths = tuple(part.stop - part.start for part in block)
            lanes = {value: _part(array, block) for value, array in given.items()}
            self._early.run(lanes)
            if fold is not None:
                rows = np.broadcast_to(lanes[fold[1]], lengths + wide).reshape(-1, *wide)
                results[0][...] = fold[0](results[0].reshape(wide), rows)
                continue
            self._machine.charge_now(prod(lengths) * (len(self._late) + 1) * ELEMENTS_PER_STEP)
            varying = [
                (value, np.broadcast_to(array, lengths + array.shape[num_ordered:]))
                for value in self._handed_on
                if _has_axes(array := lanes.get(value))
            ]
            parts = [_part(result, block) for result in results]
            for point in np.ndindex(*lengths):
                lanes.update((value, array[*point, ...]) for value, array in varying)
                rows = [_row(part, point) for part in parts]
                lanes.update(zip(args, rows, strict=True))
                self._late.run(lanes)
                # One output may take the old element of another, or a cast that is a view of it.
                new = [np.copy(lanes[v]) if len(rows) > 1 else lanes[v] for v in yielded]
                for row, value in zip(rows, new, strict=True):
                    row[...] = value


def _dtype(value: SSAValue) -> np.dtype[Any]:
    return element_of(value.type).dtype


def _as_lanes(value: SSAValue, held: Any) -> Any:
    return np.asarray(held, _dtype(value)) if is_scalar(value.type) else held


def _with_axes(array: Array, axes: Sequence[int]) -> Array:
    return np.asarray(array).transpose(axes) if np.ndim(array) else np.asarray(array)


def _has_axes(value: object) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and value.ndim > 0


def _part(array: Any, block: Sequence[slice]) -> Any:
    if not _has_axes(array):
        return array
    return array[
        *(part if n > 1 else slice(1) for part, n in zip(block, array.shape, strict=False))
    ]


def _row(array: Array, point: Sequence[int]) -> Array:
    return array[*(i if n > 1 else 0 for i, n in zip(point, array.shape, strict=False)), ...]


def _blocks(sizes: Sequence[int], points: int) -> Iterator[list[slice]]:
    """Boxes of at most `points` that go through the space `sizes` in row-major order."""
    split = next(i for i in range(len(sizes)) if prod(sizes[i + 1 :]) <= points)
    step, inner = points // prod(sizes[split + 1 :]), [slice(0, n) for n in sizes[split + 1 :]]
    for outer in np.ndindex(*sizes[:split]):
        for start in range(0, sizes[split], step):
            part = slice(start, min(start + step, sizes[split]))
            yield [*(slice(i, i + 1) for i in outer), part, *inner]


def _ordered_loops(outputs: Sequence[Operand], sizes: Sequence[int]) -> list[int]:
    shapes = [output.elements.shape for output in outputs]
    return [loop for loop, size in enumerate(sizes) if any(each[loop] < size for each in shapes)]


def _may_have_gaps(operand: Any) -> bool:
    if not isinstance(operand, Operand):
        return False
    value = operand.value
    defined = value.buffer.defined if isinstance(value, MemRef) else value.defined
    return defined is not None and not operand.elements.get(defined.ravel()).all()


def _has_no_repeats(output: Operand) -> bool:
    """Whether points that differ on the loops that move through `output` touch other elements."""
    window, reach = output.elements, 0
    if not isinstance(window, Window):
        return False
    for stride, size in sorted(zip(map(abs, window.strides), window.shape, strict=True)):
        if size > 1 and stride <= reach:
            return False
        reach += stride * (size - 1)
    return True


def _memory(operand: Operand) -> Array:
    """A view of the buffer that holds at least the operand's elements."""
    assert isinstance(operand.value, MemRef)
    window = operand.elements if isinstance(operand.elements, Window) else operand.value.window
    return window.get(operand.value.buffer.data)


def _overlap(a: Operand, b: Operand) -> bool:
    try:
        return np.shares_memory(_memory(a), _memory(b), max_work=1000)  # pyright: ignore[reportArgumentType]
    except TooHardError:
        return True


def _in_step(a: Operand, b: Operand) -> bool:
    """Whether the two touch the same element at every point."""
    if not isinstance(b.elements, Window):
        return False
    first, second = (_memory(operand).__array_interface__ for operand in (a, b))
    return all(first[key] == second[key] for key in ("data", "shape", "strides", "typestr"))
