"""The scalar ops of a body, run on arrays that hold one lane for each point of the loops."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import affine, arith, cf, memref, scf, tensor
from xdsl.ir import Operation, Region, SSAValue

from pcf_xdsl.interpreter.elements import Array, element_of, is_scalar
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds
from pcf_xdsl.interpreter.kernels import array_function
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.arith import value_of
from pcf_xdsl.interpreter.ops.linalg.operands import evaluate, indexed
from pcf_xdsl.interpreter.steps import Function, Values

Lanes: TypeAlias = dict[SSAValue, Any]
"""An array for each scalar, which all broadcast together; tensors and memrefs are as they are."""

Compute: TypeAlias = Callable[[Lanes], Values]


class NoLanesError(Exception):
    """An op has no form on arrays, so its body has to run point by point."""


class Program:
    """Ops to run in order on `Lanes`."""

    def __init__(self, machine: Machine, ops: Iterable[Operation]) -> None:
        self._machine = machine
        self._steps = [(op, _compute(machine, op)) for op in ops]

    def __len__(self) -> int:
        return len(self._steps)

    def run(self, lanes: Lanes) -> None:
        for op, compute in self._steps:
            try:
                lanes.update(zip(op.results, compute(lanes), strict=True))
            except Fault as fault:
                raise fault.at(op, self._machine.scheduler.current) from None


def values_used(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    """The operands of `ops` and of all ops in them."""
    return (value for op in ops for inner in op.walk() for value in inner.operands)


def _compute(machine: Machine, op: Operation) -> Compute:
    if not all(map(is_scalar, op.result_types)):
        raise NoLanesError
    if isinstance(op, scf.IfOp):
        return _branches(machine, op)
    function, operands = _function(machine, op), tuple(op.operands)
    if len(op.results) == 1:
        return lambda lanes: (function(*[lanes[value] for value in operands]),)
    return lambda lanes: function(*[lanes[value] for value in operands])


def _function(machine: Machine, op: Operation) -> Function:
    if isinstance(op, arith.ConstantOp):
        constant = np.asarray(value_of(op.value, op.result.type), element_of(op.result.type).dtype)
        return lambda: constant
    if isinstance(op, tensor.ExtractOp | memref.LoadOp):
        return partial(_read, machine, op)
    if isinstance(op, tensor.DimOp | memref.DimOp):
        return _dim
    if isinstance(op, affine.ApplyOp):
        applied = op.map.data
        return lambda *args: np.asarray(*evaluate(applied.results, args, args[applied.num_dims :]))
    if isinstance(op, cf.AssertOp):
        return partial(_assert, op.msg.data)
    if all(map(is_scalar, op.operand_types)) and (function := array_function(op)) is not None:
        return function
    raise NoLanesError


def _read(machine: Machine, op: Operation, source: Any, *indices: Array) -> Array:
    return np.asarray(indexed(source, indices).read(machine, op))


def _dim(source: Any, index: Array) -> Array:
    if (outside := index[(index < 0) | (index >= len(source.shape))]).size:
        problem = f"is out of bounds: a rank of {len(source.shape)} has no dimension {outside[0]}"
        raise Fault(problem, OutOfBounds)
    return np.asarray(np.array(source.shape)[index])


def _assert(message: str, holds: Array) -> Values:
    if not holds.all():
        raise Fault(f"failed its assertion: {message}")
    return ()


def _branches(machine: Machine, op: scf.IfOp) -> Compute:
    """Each arm runs on just the lanes that take it."""

    def arm(region: Region) -> tuple[Program, Sequence[SSAValue]]:
        ops = list(region.block.ops) if region.blocks else []
        return Program(machine, ops[:-1]), ops[-1].operands if ops else ()

    arms, used = [arm(region) for region in op.regions], set(values_used([op]))
    dtypes = [element_of(type).dtype for type in op.result_types]

    def compute(lanes: Lanes) -> Values:
        outer = {value: lanes[value] for value in used if value in lanes}
        arrays = {value: array for value, array in outer.items() if is_scalar(value.type)}
        shape = np.broadcast_shapes(*(np.shape(array) for array in arrays.values()))
        results = [np.zeros(shape, dtype) for dtype in dtypes]
        condition = np.broadcast_to(lanes[op.cond], shape)
        for (program, yielded), taken in zip(arms, (condition, ~condition), strict=True):
            if taken.any():
                inner = outer | {v: np.broadcast_to(a, shape)[taken] for v, a in arrays.items()}
                program.run(inner)
                for result, value in zip(results, yielded, strict=True):
                    result[taken] = inner[value]
        return results

    return compute
