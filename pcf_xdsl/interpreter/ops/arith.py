"""The arith dialect, on scalars, vectors and tensors.

A result that MLIR calls poison is not a finding, since a correct program may compute one and
drop it. It gets some value of its type.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, builtin
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    ShapedType,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.interpreter.elements import Array, Element, element_of
from pcf_xdsl.interpreter.findings import DivisionByZero, Fault, Unsupported, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Unary,
    action,
    function,
    reader,
    shape_of,
)

Scalar: TypeAlias = Callable[[Element], Binary]
"""Makes the function on scalars of a type."""


def _nonzero(divisor: int) -> int:
    if divisor == 0:
        raise Fault("is a division by zero", DivisionByZero)
    return divisor


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(_nonzero(b)) * (1 if (a < 0) == (b < 0) else -1)


def _plain(compute: Binary) -> Scalar:
    def scalar(element: Element) -> Binary:
        fit = element.fit
        return lambda a, b: fit(compute(a, b))

    return scalar


def _signed(compute: Binary) -> Scalar:
    # Only i1 is not held in its signed range already.
    return lambda e: _plain(compute if e.width > 1 else lambda a, b: compute(-a, -b))(e)


def _unsigned(compute: Binary) -> Scalar:
    def scalar(element: Element) -> Binary:
        fit, mask = element.fit, element.unsigned(-1)
        return lambda a, b: fit(compute(a & mask, b & mask))

    return scalar


def _shift(compute: Binary, read: Callable[[Element, int], int]) -> Scalar:
    return lambda e: lambda a, b: e.fit(compute(read(e, a), min(e.unsigned(b), e.width)))


def _extreme(choose: Function, keeps_nan: bool) -> Scalar:
    def compute(a: float, b: float) -> float:
        if a != a or b != b:
            return math.nan if keeps_nan else b if a != a else a
        return choose((a, math.copysign(1, a)), (b, math.copysign(1, b)))[0]

    return lambda element: compute


def _remainder(a: int, b: int) -> int:
    return a - _truncated(a, b) * b


BINARY: dict[str, Scalar] = {
    "addi": _plain(operator.add),
    "subi": _plain(operator.sub),
    "muli": _plain(operator.mul),
    "andi": _plain(lambda a, b: a & b),
    "ori": _plain(lambda a, b: a | b),
    "xori": _plain(lambda a, b: a ^ b),
    "divsi": _signed(_truncated),
    "divui": _unsigned(lambda a, b: a // _nonzero(b)),
    "floordivsi": _signed(lambda a, b: a // _nonzero(b)),
    "ceildivsi": _signed(lambda a, b: -(-a // _nonzero(b))),
    "ceildivui": _unsigned(lambda a, b: -(-a // _nonzero(b))),
    "remsi": _signed(_remainder),
    "remui": _unsigned(lambda a, b: a % _nonzero(b)),
    "minsi": _signed(min),
    "maxsi": _signed(max),
    "minui": _unsigned(min),
    "maxui": _unsigned(max),
    "shli": _shift(lambda a, b: a << b, Element.unsigned),
    "shrui": _shift(lambda a, b: a >> b, Element.unsigned),
    "shrsi": _shift(lambda a, b: a >> b, Element.signed),
    "addf": _plain(operator.add),
    "subf": _plain(operator.sub),
    "mulf": _plain(operator.mul),
    "divf": _plain(lambda a, b: a / b if b else np.divide(a, b)),
    "remf": _plain(np.fmod),
    "minimumf": _extreme(min, keeps_nan=True),
    "maximumf": _extreme(max, keeps_nan=True),
    "minnumf": _extreme(min, keeps_nan=False),
    "maxnumf": _extreme(max, keeps_nan=False),
}

_UFUNCS: dict[str, Function] = {
    **dict.fromkeys(("addi", "addf"), np.add),
    **dict.fromkeys(("subi", "subf"), np.subtract),
    **dict.fromkeys(("muli", "mulf"), np.multiply),
    **{"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor},
    **{"minsi": np.minimum, "maxsi": np.maximum, "divf": np.divide},
}

CASTS: dict[str, Callable[[Element, Element], Unary]] = {
    "index_cast": lambda old, new: lambda a: new.fit(old.signed(a)),
    "index_castui": lambda old, new: lambda a: new.fit(old.unsigned(a)),
    "extsi": lambda old, new: old.signed,
    "extui": lambda old, new: old.unsigned,
    "trunci": lambda old, new: new.fit,
    "extf": lambda old, new: new.fit,
    "truncf": lambda old, new: new.fit,
    "sitofp": lambda old, new: lambda a: new.from_integer(old.signed(a)),
    "uitofp": lambda old, new: lambda a: new.from_integer(old.unsigned(a)),
    "fptosi": lambda old, new: lambda a: new.fit(int(a)) if math.isfinite(a) else 0,
    "fptoui": lambda old, new: lambda a: new.fit(int(a)) if math.isfinite(a) else 0,
    "bitcast": lambda old, new: lambda a: new.from_bits(old.to_bits(a)),
}

_ORDERS: list[Binary] = [operator.lt, operator.le, operator.gt, operator.ge]

# In the order of MLIR's numbers for the predicates.
_ORDERED: list[Binary] = [
    lambda a, b: (a < b) & (a > b),
    *(operator.eq, operator.gt, operator.ge, operator.lt, operator.le),
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
]
_UNORDERED_NEGATES = [6, 5, 4, 3, 2, 1, 7, 0]


def elementwise(
    machine: Machine, op: Operation, scalar: Function, on_arrays: Function | None = None
) -> Function:
    """`scalar`, extended to the op's vectors or tensors. `on_arrays` is a faster equal of it."""
    type = op.result_types[0]
    if not isinstance(type, ShapedType):
        return scalar
    element = element_of(type)

    def on_vectors(*operands: Array) -> Array:
        machine.charge(max(np.size(operand) for operand in operands))
        return np.asarray(on_arrays(*operands)) if on_arrays else element.each(scalar, *operands)

    def on_tensors(*operands: Any) -> Tensor:
        arrays = [machine.memory.values_of(op, o) if isinstance(o, Tensor) else o for o in operands]
        if len(shapes := {shape_text(o.shape) for o in operands if isinstance(o, Tensor)}) > 1:
            raise Fault(f"needs tensors of one shape, not {' and '.join(sorted(shapes))}")
        return Tensor(on_vectors(*arrays))

    return on_tensors if isa(type, TensorType) else on_vectors


def binary(machine: Machine, op: Operation, name: str) -> Function:
    element = element_of(op.result_types[0])
    on_arrays = _UFUNCS.get(name) if element.is_native else None
    return elementwise(machine, op, BINARY[name](element), on_arrays)


def convert(machine: Machine, op: Operation, name: str) -> Function:
    old, new = element_of(op.operand_types[0]), element_of(op.result_types[0])
    return elementwise(machine, op, CASTS[name](old, new))


def _check_comparison(op: Operation, predicate: int, predicates: int) -> None:
    """xDSL's verifier checks neither."""
    if not 0 <= predicate < predicates:
        raise Unsupported(f"there is no predicate {predicate}")
    if len(set(op.operand_types)) > 1:
        raise Unsupported("its operands differ in type")


def compare_integers(machine: Machine, op: Operation, predicate: int) -> Function:
    _check_comparison(op, predicate, 10)
    element = element_of(op.operand_types[0])
    compare = [operator.eq, operator.ne, *_ORDERS, *_ORDERS][predicate]
    if predicate < 2 or (predicate < 6 and element.width > 1):
        return elementwise(machine, op, compare, compare)
    read = element.signed if predicate < 6 else element.unsigned

    def compare_as_read(a: int, b: int) -> bool:
        return compare(read(a), read(b))

    return elementwise(machine, op, compare_as_read)


def compare_floats(machine: Machine, op: Operation, predicate: int) -> Function:
    _check_comparison(op, predicate, 16)
    if predicate < 8:
        return elementwise(machine, op, _ORDERED[predicate], _ORDERED[predicate])
    opposite = _ORDERED[_UNORDERED_NEGATES[predicate - 8]]

    def compare(a: Any, b: Any) -> Any:
        return opposite(a, b) ^ True

    return elementwise(machine, op, compare, compare)


def value_of(attribute: Attribute, type: Attribute) -> Any:
    """A constant as a value of `type`; for a memref, the array of its elements."""
    element = element_of(type)
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return element.fit(attribute.value.data)
    if not isa(attribute, DenseIntOrFPElementsAttr):
        raise Unsupported(f"the interpreter has no constants of the kind {attribute.name}")
    values = attribute.get_values()
    array = np.array(values if element.is_float else [*map(element.fit, values)], element.dtype)
    shape = attribute.get_shape()
    array = np.full(shape, array[0]) if array.size == 1 else array.reshape(shape)
    return Tensor(array) if isa(type, TensorType) else array


@function(*(f"arith.{name}" for name in BINARY))
def define_binary(machine: Machine, op: Operation) -> Function:
    return binary(machine, op, op.name.removeprefix("arith."))


@function(*(f"arith.{name}" for name in CASTS))
def define_cast(machine: Machine, op: Operation) -> Function:
    return convert(machine, op, op.name.removeprefix("arith."))


@function(arith.ConstantOp)
def define_constant(machine: Machine, op: arith.ConstantOp) -> Function:
    value = value_of(op.value, op.result.type)
    return lambda: value


@function("ub.poison", "llvm.mlir.poison", "llvm.mlir.undef")
def define_poison(machine: Machine, op: Operation) -> Function:
    type = op.result_types[0]
    element = element_of(type)
    if not isinstance(type, ShapedType):
        return lambda: element.fit(0)
    zeros = np.zeros(shape_of(type), element.dtype)
    return lambda: Tensor(zeros) if isa(type, TensorType) else zeros


@function(arith.NegfOp, "llvm.fneg")
def define_negate(machine: Machine, op: Operation) -> Function:
    return elementwise(machine, op, operator.neg, np.negative)


@function(arith.CmpiOp)
def define_cmpi(machine: Machine, op: arith.CmpiOp) -> Function:
    return compare_integers(machine, op, op.predicate.value.data)


@function(arith.CmpfOp)
def define_cmpf(machine: Machine, op: arith.CmpfOp) -> Function:
    return compare_floats(machine, op, op.predicate.value.data)


@function(arith.SelectOp, "llvm.select")
def define_select(machine: Machine, op: Operation) -> Function:
    def select(condition: int, if_true: Any, if_false: Any) -> Any:
        return if_true if condition else if_false

    is_per_element = isinstance(op.operand_types[0], ShapedType)
    return elementwise(machine, op, select, np.where) if is_per_element else select


@action(arith.AddUIExtendedOp, arith.MulUIExtendedOp, arith.MulSIExtendedOp)
def define_extended(machine: Machine, op: Operation) -> Action:
    low, high = map(element_of, op.result_types)
    read = low.signed if isinstance(op, arith.MulSIExtendedOp) else low.unsigned
    combine = operator.add if isinstance(op, arith.AddUIExtendedOp) else operator.mul

    def part(element: Element, shift: int) -> Function:
        def scalar(a: int, b: int) -> int:
            return element.fit(combine(read(a), read(b)) >> shift)

        return elementwise(machine, op, scalar, partial(element.each, scalar))

    parts, operands = (part(low, 0), part(high, low.width)), reader(op.operands)
    return lambda env: [compute(*operands(env)) for compute in parts]


@action(builtin.UnrealizedConversionCastOp)
def define_unrealized_cast(machine: Machine, op: Operation) -> Action:
    """Only between types whose values are held alike, such as index and i64."""
    index_as_i64: dict[Attribute, Attribute] = {builtin.IndexType(): builtin.i64}
    old, new = ([index_as_i64.get(t, t) for t in ts] for ts in (op.operand_types, op.result_types))
    if old != new:
        raise Unsupported("the cast has no meaning; finish the conversion that made it")
    return reader(op.operands)
