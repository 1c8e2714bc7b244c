"""Ops that work element by element. One definition serves scalars, vectors and tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.dialects.builtin import TensorType, UnrankedTensorType, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.interpreter.arrays import is_quick
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.findings import Fault, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Unary,
    action,
    definition_of,
    function,
    reader,
)


class Kernel(NamedTuple):
    """How one result of an op follows from its operands."""

    scalar: Function
    on_arrays: Function | None = None
    """A faster equal for arrays, used if all the op's types are `is_quick`."""

    @staticmethod
    def unary(scalar: Unary, on_arrays: Unary | None = None) -> Kernel:
        return Kernel(scalar, on_arrays)

    @staticmethod
    def binary(scalar: Binary, on_arrays: Binary | None = None) -> Kernel:
        return Kernel(scalar, on_arrays)


_One = TypeVar("_One", bound=Callable[[Any], Kernel])
_Several = TypeVar("_Several", bound=Callable[[Any], Sequence[Kernel]])

_KERNELS: dict[str, Callable[[Operation], Sequence[Kernel]]] = {}


def kernel(*names: str) -> Callable[[_One], _One]:
    """The definition takes an op of one result, and returns its `Kernel`."""

    def register(definition: _One) -> _One:
        def define(machine: Machine, op: Operation) -> Function:
            return elementwise(machine, op, *definition(op))

        function(*names)(define)
        _KERNELS.update(dict.fromkeys(names, lambda op: [definition(op)]))
        return definition

    return register


def kernels(*names: str) -> Callable[[_Several], _Several]:
    """The definition returns a `Kernel` for each result."""

    def register(definition: _Several) -> _Several:
        def define(machine: Machine, op: Operation) -> Action:
            pairs = zip(definition(op), op.result_types, strict=True)
            parts, operands = [_extended(machine, op, *pair) for pair in pairs], reader(op.operands)
            return lambda env: [compute(*operands(env)) for compute in parts]

        action(*names)(define)
        _KERNELS.update(dict.fromkeys(names, definition))
        return definition

    return register


def array_function(op: Operation) -> Function | None:
    """What `op` does, as a function of NumPy arrays that broadcast; None if it has no kernel.

    Each array has the dtype of its operand's `Element`. Several results come as a tuple.
    """
    if definition_of(op.name) is None or op.name not in _KERNELS:
        return None
    pairs = zip(_KERNELS[op.name](op), op.result_types, strict=True)
    parts = [_on_arrays(op, *pair) for pair in pairs]
    return parts[0] if len(parts) == 1 else lambda *arrays: tuple(f(*arrays) for f in parts)


def elementwise(
    machine: Machine, op: Operation, scalar: Function, on_arrays: Function | None = None
) -> Function:
    """`scalar`, extended to the op's vectors or tensors. `on_arrays` is a faster equal of it."""
    return _extended(machine, op, Kernel(scalar, on_arrays), op.result_types[0])


def _on_arrays(op: Operation, kernel: Kernel, type: Attribute) -> Function:
    element, (scalar, quick) = element_of(type), kernel
    if quick is None or not all(is_quick(element_of(t)) for t in (*op.operand_types, type)):
        return lambda *arrays: element.each(scalar, *arrays)
    return lambda *arrays: np.asarray(quick(*map(np.asarray, arrays)), element.dtype)


def _extended(machine: Machine, op: Operation, kernel: Kernel, type: Attribute) -> Function:
    if not isa(type, VectorType | TensorType | UnrankedTensorType):
        return kernel.scalar
    compute = _on_arrays(op, kernel, type)

    def on_vectors(*operands: Array) -> Array:
        machine.charge(max(np.size(operand) for operand in operands))
        return compute(*operands)

    def on_tensors(*operands: Any) -> Tensor:
        arrays = [machine.memory.values_of(op, o) if isinstance(o, Tensor) else o for o in operands]
        if len(shapes := {shape_text(o.shape) for o in operands if isinstance(o, Tensor)}) > 1:
            raise Fault(f"needs tensors of one shape, not {' and '.join(sorted(shapes))}")
        return Tensor(on_vectors(*arrays))

    return on_vectors if isinstance(type, VectorType) else on_tensors
