"""The vector ops that combine elements. Each takes them in row-major order, after the accumulator.

A sum of products of floats rounds once for each product, as `vector.fma` does.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation

from pcf_xdsl.dialects.extensions import vector as extended
from pcf_xdsl.dialects.extensions.vector.masks import mask_around
from pcf_xdsl.interpreter.arrays import is_quick
from pcf_xdsl.interpreter.elements import Array, Element, element_of
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.kernels import Kernel
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.arith import KERNELS
from pcf_xdsl.interpreter.ops.casts import CASTS
from pcf_xdsl.interpreter.ops.math import fma_kernel
from pcf_xdsl.interpreter.steps import Action, Function, Values, action, reader
from pcf_xdsl.interpreter.workers import Env


def combiner(kind: str, element: Element) -> Kernel:
    """The arith op that a kind of reduction stands for."""
    names = [kind + ("f" if element.is_float else "i"), kind]
    name = next((name for name in names if name in KERNELS), "")
    if not name or name.endswith("f") != element.is_float:
        raise Unsupported(f"the kind {kind} does not apply to {element.type}")
    return KERNELS[name](element)


def on_arrays(kernel: Kernel, element: Element) -> Function:
    scalar, quick = kernel
    if quick is None or not is_quick(element):
        return lambda *arrays: element.each(scalar, *arrays)
    return lambda *arrays: np.asarray(quick(*map(np.asarray, arrays)), element.dtype)


def _mask_reader(op: Operation) -> Callable[[Env], Array | None]:
    around = mask_around(op)
    return lambda env: env[id(around.mask)] if around else None


def _as_value(array: Array, type: Attribute) -> Values:
    return [array if isinstance(type, VectorType) else array.item()]


def _fold(step: Function, total: Array, mask: Array | None, *operands: Array) -> Array:
    """Step through the first dimension of the operands, where the mask allows."""
    for number in range(len(operands[0])):
        stepped = step(total, *(operand[number, ...] for operand in operands))
        total = stepped if mask is None else np.where(mask[number], stepped, total)
    return total


def _reduced_first(array: Array, kept: Sequence[int]) -> Array:
    """The dimensions that are not `kept` as one, and then those that are."""
    reduced = [d for d in range(array.ndim) if d not in kept]
    return array.transpose([*reduced, *kept]).reshape([-1, *(array.shape[d] for d in kept)])


def _add_product(kind: str, element: Element) -> Callable[[Array, Array, Array], Array]:
    if kind == "add" and element.is_float:
        fused = on_arrays(fma_kernel(element), element)
        return lambda total, a, b: fused(a, b, total)
    multiply, combine = (on_arrays(combiner(k, element), element) for k in ("mul", kind))
    return lambda total, a, b: combine(total, multiply(a, b))


@action(vector.ReductionOp)
def define_reduction(machine: Machine, op: vector.ReductionOp) -> Action:
    element, kind, mask = element_of(op.dest.type), str(op.kind.data), _mask_reader(op)
    combine, start = combiner(kind, element).scalar, reader(op.operands[1:])

    def reduction(env: Env) -> Values:
        machine.charge()
        source, active = env[id(op.vector)], mask(env)
        values = [*start(env), *(source if active is None else source[active]).ravel().tolist()]
        return [reduce(combine, values) if values else _neutral(kind, element)]

    return reduction


def _neutral(kind: str, element: Element) -> Any:
    if element.is_float:
        extremes = {"minimumf": np.inf, "maximumf": -np.inf}
        return {"add": 0.0, "mul": 1.0, **extremes}.get(kind, np.nan)
    top = 1 << (element.width - 1)
    return element.fit(
        {"mul": 1, "and": -1, "minui": -1, "minsi": top - 1, "maxsi": top}.get(kind, 0)
    )


@action(extended.MultiReductionOp)
def define_multi_reduction(machine: Machine, op: extended.MultiReductionOp) -> Action:
    element, kept, mask = element_of(op.result.type), op.kept_dimensions(), _mask_reader(op)
    combine = on_arrays(combiner(op.kind.data, element), element)

    def multi_reduction(env: Env) -> Values:
        source, active = env[id(op.source)], mask(env)
        machine.charge(source.size)
        active = None if active is None else _reduced_first(active, kept)
        start = np.asarray(env[id(op.acc)], element.dtype)
        return _as_value(_fold(combine, start, active, _reduced_first(source, kept)), op.acc.type)

    return multi_reduction


@action(extended.ContractOp)
def define_contract(machine: Machine, op: extended.ContractOp) -> Action:
    narrow, element = element_of(op.lhs.type), element_of(op.result.type)
    if narrow.is_float != element.is_float or narrow.width > element.width:
        raise Unsupported(f"{narrow.type} does not widen to {element.type}")
    widen = CASTS["extf" if element.is_float else "extsi"](narrow, element)
    widen = on_arrays(widen if is_quick(narrow) else Kernel(widen.scalar), element)
    step, mask = _add_product(op.kind.data, element), _mask_reader(op)
    sizes, (*indexed, kept) = op.loop_sizes(), op.loops()

    def over_loops(operand: Array, loops: Sequence[int]) -> Array:
        wide = operand if narrow is element else widen(operand)
        spread = [size if loop in loops else 1 for loop, size in enumerate(sizes)]
        ordered = wide.transpose(np.argsort(loops)).reshape(spread)
        return _reduced_first(np.broadcast_to(ordered, sizes), kept)

    def contract(env: Env) -> Values:
        machine.charge(prod(sizes))
        factors = map(over_loops, (env[id(op.lhs)], env[id(op.rhs)]), indexed)
        active = None if (given := mask(env)) is None else _reduced_first(given, kept)
        start = np.asarray(env[id(op.acc)], element.dtype)
        return _as_value(_fold(step, start, active, *factors), op.acc.type)

    return contract


@action(extended.OuterProductOp)
def define_outer_product(machine: Machine, op: extended.OuterProductOp) -> Action:
    element, mask = element_of(op.result.type), _mask_reader(op)
    step, multiply = (
        _add_product(op.kind.data, element),
        on_arrays(combiner("mul", element), element),
    )

    def outer_product(env: Env) -> Values:
        rhs = np.asarray(env[id(op.rhs)], element.dtype)
        lhs = env[id(op.lhs)].reshape([-1, *[1] * rhs.ndim])
        machine.charge(lhs.size * rhs.size)
        if op.acc is None:
            return [multiply(lhs, rhs)]
        stepped, active = step(env[id(op.acc)], lhs, rhs), mask(env)
        return [stepped if active is None else np.where(active, stepped, env[id(op.acc)])]

    return outer_product


@action(extended.ScanOp)
def define_scan(machine: Machine, op: extended.ScanOp) -> Action:
    element, axis = element_of(op.dest.type), op.reduction_dim.value.data
    combine = on_arrays(combiner(op.kind.data, element), element)

    def scan(env: Env) -> Values:
        source = np.moveaxis(env[id(op.source)], axis, 0)
        machine.charge(source.size)
        parts = [source[number, ...] for number in range(len(source))]
        if not op.inclusive.value.data:
            parts = [env[id(op.initial_value)], *parts[:-1]]
        prefixes = list(accumulate(parts, combine))
        return [np.stack(prefixes, axis), prefixes[-1]]

    return scan
