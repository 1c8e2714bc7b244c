"""Scalar types: how their values are held, wrapped and rounded.

An integer is a Python int in the signed range of its width, except that i1 and the `ui` types are
unsigned. A float is a Python float that its type can hold. Arrays hold the same values.
"""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyFloat,
    BFloat16Type,
    Float16Type,
    Float32Type,
    Float64Type,
    IndexType,
    IntegerType,
    MemRefType,
    ReducedPrecisionFloatType,
    Signedness,
    UnrankedMemRefType,
)
from xdsl.ir import Attribute
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.limits import MAX_RUN_WIDTH

Array: TypeAlias = NDArray[Any]

INDEX_WIDTH = 64


@dataclass(frozen=True)
class Element:
    type: Attribute
    width: int
    dtype: np.dtype[Any]
    fit: Callable[[Any], Any]
    """Wrap an int, or round a float, into this type."""

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_native(self) -> bool:
        """Whether NumPy's arithmetic on `dtype` wraps or rounds as this type does."""
        return self.dtype.kind in "iuf" and self.dtype.itemsize * 8 == self.width

    def signed(self, value: int) -> int:
        half = 1 << (self.width - 1)
        return ((value + half) & (2 * half - 1)) - half

    def unsigned(self, value: int) -> int:
        return value & ((1 << self.width) - 1)

    def from_integer(self, value: int) -> float:
        """The nearest float of this type."""
        excess = value.bit_length() - 53
        if excess > 0 and self.width < 64:
            # Rounding to odd first keeps the second rounding from seeing a false tie.
            kept, dropped = divmod(value, 1 << excess)
            value = (kept | (dropped != 0)) << excess
        try:
            return self.fit(float(value))
        except OverflowError:
            return math.inf if value > 0 else -math.inf

    def to_bits(self, value: Any) -> int:
        if isinstance(self.type, AnyFloat):
            return int.from_bytes(self.type.pack([value]), "little")
        return self.unsigned(value)

    def from_bits(self, bits: int) -> Any:
        if isinstance(self.type, AnyFloat):
            return self.type.unpack(bits.to_bytes(self.type.size, "little"), 1)[0]
        return self.fit(bits)

    def each(self, function: Callable[..., Any], *operands: Any) -> Array:
        """The array of `function`'s values of this type, one call per element."""
        inputs = [np.asarray(operand).astype(object) for operand in operands]
        return np.asarray(np.frompyfunc(function, len(inputs), 1)(*inputs), self.dtype)


def is_scalar(type: Attribute) -> bool:
    return isinstance(type, IndexType | IntegerType | AnyFloat)


def element_of(type: Attribute) -> Element:
    """The scalar type, or the element type of a shaped type."""
    return _element(get_element_type_or_self(type))


@cache
def _element(type: Attribute) -> Element:
    match type:
        case IndexType():
            return _integer(type, INDEX_WIDTH, True)
        case IntegerType() if type.bitwidth > MAX_RUN_WIDTH:
            raise Unsupported(f"the interpreter's integers have at most {MAX_RUN_WIDTH:,} bits")
        case IntegerType() if type.bitwidth > 0:
            signed = type.bitwidth > 1 and type.signedness.data is not Signedness.UNSIGNED
            return _integer(type, type.bitwidth, signed)
        case Float64Type():
            return Element(type, 64, np.dtype(np.float64), float)
        case Float32Type():
            return Element(type, 32, np.dtype(np.float32), lambda x: ctypes.c_float(x).value)
        case Float16Type():
            return Element(type, 16, np.dtype(np.float16), lambda x: float(np.float16(x)))
        case BFloat16Type():
            return Element(type, 16, np.dtype(np.float32), _nearest_bf16)
        case ReducedPrecisionFloatType():
            single = np.dtype(np.float32)
            return Element(type, type.bitwidth, single, lambda x: type.unpack(type.pack([x]), 1)[0])
        case MemRefType() | UnrankedMemRefType():
            return Element(type, INDEX_WIDTH, np.dtype(object), lambda held: held)
        case _:
            raise Unsupported(f"the interpreter has no values of type {type}")


def _nearest_bf16(x: float) -> float:
    """Before 0.75, xDSL goes through f32, and so rounds twice."""
    if not math.isfinite(x):
        return x
    last_bit = max(math.frexp(x)[1], -125) - 8
    magnitude = round(math.ldexp(abs(x), -last_bit)) * 2.0**last_bit
    return math.copysign(magnitude if magnitude < 2.0**128 else math.inf, x)


def _integer(type: Attribute, width: int, signed: bool) -> Element:
    mask = (1 << width) - 1
    half = 1 << (width - 1) if signed else 0
    size = next((size for size in (1, 2, 4, 8) if width <= size * 8), None)
    dtype = "?" if width == 1 else "O" if size is None else f"{'i' if signed else 'u'}{size}"
    return Element(type, width, np.dtype(dtype), lambda x: ((x + half) & mask) - half)
