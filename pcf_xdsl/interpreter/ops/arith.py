"""The arith and index dialects, on scalars, vectors and tensors.

A result that MLIR calls poison is not a finding, since a correct program may compute one and
drop it. It gets some value of its type.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, builtin
from xdsl.dialects.builtin import (
    FloatAttr,
    IntegerAttr,
    MemRefType,
    ShapedType,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions import index
from pcf_xdsl.formats.weights import elements_of, held_size
from pcf_xdsl.interpreter import arrays
from pcf_xdsl.interpreter.access import checked_size
from pcf_xdsl.interpreter.arrays import fitted, from_bytes
from pcf_xdsl.interpreter.elements import INDEX_WIDTH, Array, Element, element_of
from pcf_xdsl.interpreter.findings import DivisionByZero, Fault, Unsupported
from pcf_xdsl.interpreter.kernels import Kernel, elementwise, kernel, kernels
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.ops.casts import CASTS
from pcf_xdsl.interpreter.steps import Action, Binary, Function, action, function, reader, shape_of

Maker: TypeAlias = Callable[[Element], Kernel]
"""Makes the kernel for a type."""


def _holds_anywhere(condition: Any) -> bool:
    return condition if isinstance(condition, bool) else condition.any()


def _nonzero(divisor: Any) -> Any:
    if _holds_anywhere(divisor == 0):
        raise Fault("is a division by zero", DivisionByZero)
    return divisor


def _floored(a: Any, b: Any) -> Any:
    return a // _nonzero(b)


def _ceiled(a: Any, b: Any) -> Any:
    return _floored(a, b) + (a % b != 0)


def _truncated(a: Any, b: Any) -> Any:
    return _floored(a, b) + ((a % b != 0) & ((a < 0) != (b < 0)))


def _plain(compute: Binary, on_arrays: Binary | None = None) -> Maker:
    def make(e: Element) -> Kernel:
        fit, quick = e.fit, on_arrays or compute
        if e.is_native:
            return Kernel.binary(lambda a, b: fit(compute(a, b)), quick)
        wide = np.float64 if e.is_float else np.int64
        return Kernel.binary(
            lambda a, b: fit(compute(a, b)),
            lambda a, b: arrays.fitted(e, quick(a.astype(wide), b.astype(wide))),
        )

    return make


def _signed(compute: Binary, on_arrays: Binary | None = None) -> Maker:
    # Only i1 is not held in its signed range already.
    of_bits = _plain(lambda a, b: compute(-a, -b), lambda a, b: (on_arrays or compute)(-a, -b))
    return lambda e: (_plain(compute, on_arrays) if e.width > 1 else of_bits)(e)


def _signed_quotient(compute: Binary) -> Maker:
    def make(e: Element) -> Kernel:
        least = -(1 << (e.width - 1))

        def checked(a: Any, b: Any) -> Any:
            if _holds_anywhere(b == -1) and _holds_anywhere((a == least) & (b == -1)):
                raise Fault(f"overflows: it divides {least} by -1, and {e.type} has no {-least}")
            return compute(a, b)

        return _signed(checked)(e)

    return make


def _unsigned(compute: Binary, on_arrays: Binary | None = None) -> Maker:
    def make(e: Element) -> Kernel:
        fit, mask, quick = e.fit, e.unsigned(-1), on_arrays or compute
        return Kernel.binary(
            lambda a, b: fit(compute(a & mask, b & mask)),
            lambda a, b: arrays.fitted(e, quick(arrays.unsigned(e, a), arrays.unsigned(e, b))),
        )

    return make


def _shift(compute: Binary, *, signed: bool) -> Maker:
    def make(e: Element) -> Kernel:
        read = e.signed if signed else e.unsigned
        read_all = arrays.signed if signed else arrays.unsigned

        def on_arrays(a: Array, b: Array) -> Array:
            a = read_all(e, a)
            count = np.minimum(arrays.unsigned(e, b), e.width).astype(a.dtype)
            return arrays.fitted(e, compute(a, count))

        return Kernel.binary(
            lambda a, b: e.fit(compute(read(a), min(e.unsigned(b), e.width))), on_arrays
        )

    return make


def _extreme(choose: Function, on_arrays: Binary, keeps_nan: bool) -> Maker:
    def compute(a: float, b: float) -> float:
        if a != a or b != b:
            return math.nan if keeps_nan else b if a != a else a
        return choose((a, math.copysign(1, a)), (b, math.copysign(1, b)))[0]

    def with_signed_zeros(a: Array, b: Array) -> Array:
        chosen = on_arrays(a, b)
        if chosen.all():
            return chosen
        return np.where(a == b, np.where(np.signbit(a) == (choose is min), a, b), chosen)

    return lambda element: Kernel(compute, with_signed_zeros)


KERNELS: dict[str, Maker] = {
    **dict.fromkeys(("addi", "addf"), _plain(operator.add)),
    **dict.fromkeys(("subi", "subf"), _plain(operator.sub)),
    **dict.fromkeys(("muli", "mulf"), _plain(operator.mul)),
    "andi": _plain(lambda a, b: a & b),
    "ori": _plain(lambda a, b: a | b),
    "xori": _plain(lambda a, b: a ^ b),
    "divsi": _signed_quotient(_truncated),
    "floordivsi": _signed_quotient(_floored),
    "ceildivsi": _signed_quotient(_ceiled),
    "divui": _unsigned(_floored),
    "ceildivui": _unsigned(_ceiled),
    "remsi": _signed(lambda a, b: a - _truncated(a, b) * b),
    "remui": _unsigned(lambda a, b: a % _nonzero(b)),
    "minsi": _signed(min, np.minimum),
    "maxsi": _signed(max, np.maximum),
    "minui": _unsigned(min, np.minimum),
    "maxui": _unsigned(max, np.maximum),
    "shli": _shift(lambda a, b: a << b, signed=False),
    "shrui": _shift(lambda a, b: a >> b, signed=False),
    "shrsi": _shift(lambda a, b: a >> b, signed=True),
    "divf": _plain(lambda a, b: a / b if b else np.divide(a, b), np.divide),
    "remf": _plain(np.fmod),
    "minimumf": _extreme(min, np.minimum, keeps_nan=True),
    "maximumf": _extreme(max, np.maximum, keeps_nan=True),
    **dict.fromkeys(("minnumf", "minimumnumf"), _extreme(min, np.fmin, keeps_nan=False)),
    **dict.fromkeys(("maxnumf", "maximumnumf"), _extreme(max, np.fmax, keeps_nan=False)),
}
"""For each arith op on two values of one type."""

BINARY: dict[str, Callable[[Element], Binary]] = {
    name: lambda element, make=make: make(element).scalar for name, make in KERNELS.items()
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


def binary(machine: Machine, op: Operation, name: str) -> Function:
    return elementwise(machine, op, *KERNELS[name](element_of(op.result_types[0])))


def convert(machine: Machine, op: Operation, name: str) -> Function:
    old, new = element_of(op.operand_types[0]), element_of(op.result_types[0])
    return elementwise(machine, op, *CASTS[name](old, new))


def _check_comparison(op: Operation, predicate: int, predicates: int) -> None:
    """xDSL's verifier checks neither."""
    if not 0 <= predicate < predicates:
        raise Unsupported(f"there is no predicate {predicate}")
    if len(set(op.operand_types)) > 1:
        raise Unsupported("its operands differ in type")


def _integer_comparison(op: Operation, predicate: int) -> Kernel:
    _check_comparison(op, predicate, 10)
    e = element_of(op.operand_types[0])
    compare = [operator.eq, operator.ne, *_ORDERS, *_ORDERS][predicate]
    if predicate < 2 or (predicate < 6 and e.width > 1):
        return Kernel(compare, compare)
    read, read_all = (e.signed, arrays.signed) if predicate < 6 else (e.unsigned, arrays.unsigned)
    return Kernel.binary(
        lambda a, b: compare(read(a), read(b)), lambda a, b: compare(read_all(e, a), read_all(e, b))
    )


def _float_comparison(op: Operation, predicate: int) -> Kernel:
    _check_comparison(op, predicate, 16)
    if predicate < 8:
        return Kernel(_ORDERED[predicate], _ORDERED[predicate])
    opposite = _ORDERED[_UNORDERED_NEGATES[predicate - 8]]

    def compare(a: Any, b: Any) -> Any:
        return opposite(a, b) ^ True

    return Kernel(compare, compare)


def compare_integers(machine: Machine, op: Operation, predicate: int) -> Function:
    return elementwise(machine, op, *_integer_comparison(op, predicate))


def compare_floats(machine: Machine, op: Operation, predicate: int) -> Function:
    return elementwise(machine, op, *_float_comparison(op, predicate))


def value_of(attribute: Attribute, type: Attribute) -> Any:
    """A constant as a value of `type`; for a memref, the array of its elements."""
    element = element_of(type)
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return element.fit(attribute.value.data)
    if (elements := elements_of(attribute)) is None:
        raise Unsupported(f"the interpreter has no constants of the kind {attribute.name}")
    held, shape = element_of(elements.type), elements.get_shape()
    array = from_bytes(held, elements.data.data, held_size(held.type))
    array = array if held is element else fitted(element, array)
    checked_size(shape)
    array = np.full(shape, array[0], array.dtype) if array.size == 1 else array.reshape(shape)
    return Tensor(array) if isa(type, TensorType) else array


@kernel(*(f"arith.{name}" for name in KERNELS), *index.ARITH_NAMES)
def define_binary(op: Operation) -> Kernel:
    name = index.ARITH_NAMES.get(op.name) or op.name.removeprefix("arith.")
    return KERNELS[name](element_of(op.result_types[0]))


@function(arith.ConstantOp, index.ConstantOp, index.BoolConstantOp)
def define_constant(machine: Machine, op: arith.ConstantOp) -> Function:
    value = value_of(op.value, op.result.type)
    return lambda: value


@function(index.SizeOfOp)
def define_sizeof(machine: Machine, op: Operation) -> Function:
    return lambda: INDEX_WIDTH


@function("ub.poison", "llvm.mlir.poison", "llvm.mlir.undef")
def define_poison(machine: Machine, op: Operation) -> Function:
    type = op.result_types[0]
    element = element_of(type)
    if not isinstance(type, ShapedType):
        return lambda: element.fit(0)
    shape = [max(size, 0) for size in shape_of(type)]
    if isa(type, MemRefType):
        return lambda: machine.memory.allocate(op.results[0], shape)
    zeros = np.zeros(shape, element.dtype)
    return lambda: Tensor(zeros) if isa(type, TensorType) else zeros


@kernel("arith.negf", "llvm.fneg")
def define_negate(op: Operation) -> Kernel:
    return Kernel(operator.neg, np.negative)


@kernel("arith.cmpi")
def define_cmpi(op: arith.CmpiOp) -> Kernel:
    return _integer_comparison(op, op.predicate.value.data)


@kernel("index.cmp")
def define_index_comparison(op: index.CmpOp) -> Kernel:
    return _integer_comparison(op, op.predicate_number)


@kernel("arith.cmpf")
def define_cmpf(op: arith.CmpfOp) -> Kernel:
    return _float_comparison(op, op.predicate.value.data)


@kernel("arith.select")
def _selection(op: Operation) -> Kernel:
    def select(condition: int, if_true: Any, if_false: Any) -> Any:
        return if_true if condition else if_false

    return Kernel(select, np.where)


@function(arith.SelectOp, "llvm.select")
def define_select(machine: Machine, op: Operation) -> Function:
    """One condition picks a whole value, which may also be a buffer."""
    select = _selection(op)
    is_per_element = isinstance(op.operand_types[0], ShapedType)
    return elementwise(machine, op, *select) if is_per_element else select.scalar


_EXTENDED: dict[str, Binary] = {
    "arith.addui_extended": operator.add,
    "arith.subui_extended": operator.sub,
    "arith.mului_extended": operator.mul,
    "arith.mulsi_extended": operator.mul,
}


@kernels(*_EXTENDED)
def define_extended(op: Operation) -> list[Kernel]:
    low, high = map(element_of, op.result_types)
    is_signed, combine = isinstance(op, arith.MulSIExtendedOp), _EXTENDED[op.name]
    read, read_all = (low.signed, arrays.signed) if is_signed else (low.unsigned, arrays.unsigned)

    def part(element: Element, shift: int) -> Kernel:
        def on_arrays(*operands: Array) -> Array:
            a, b = (read_all(low, each).astype(np.int64) for each in operands)
            return arrays.fitted(element, combine(a, b) >> shift)

        return Kernel.binary(
            lambda a, b: element.fit(combine(read(a), read(b)) >> shift),
            on_arrays if low.width <= 32 else None,
        )

    return [part(low, 0), part(high, low.width)]


@action(builtin.UnrealizedConversionCastOp)
def define_unrealized_cast(machine: Machine, op: Operation) -> Action:
    """Only between types whose values are held alike, such as index and i64."""
    index_as_i64: dict[Attribute, Attribute] = {builtin.IndexType(): builtin.i64}
    old, new = ([index_as_i64.get(t, t) for t in ts] for ts in (op.operand_types, op.result_types))
    if old != new:
        raise Unsupported("the cast has no meaning; finish the conversion that made it")
    return reader(op.operands)
