"""What `Element` does to one value, done to a whole NumPy array."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import BFloat16Type

from pcf_xdsl.interpreter.elements import Array, Element

_BF16_DIGITS = 8
_BF16_LEAST_EXPONENT = -125


def is_quick(element: Element) -> bool:
    """Whether the functions here take no Python call for each element of this type."""
    if element.is_float:
        return element.is_native or isinstance(element.type, BFloat16Type)
    return element.width <= 64


def signed(element: Element, values: Array) -> Array:
    return -values.astype(np.int8) if element.width == 1 else values


def unsigned(element: Element, values: Array) -> Array:
    bits = values.astype(f"u{element.dtype.itemsize}", copy=False)
    return bits if element.is_native else bits & bits.dtype.type(element.unsigned(-1))


def fitted(element: Element, values: Any) -> Array:
    """Integers wrapped, or floats rounded once, into the type."""
    array: Array = np.asarray(values)
    if element.is_native:
        return array.astype(element.dtype, copy=False)
    if not is_quick(element):
        return element.each(element.fit, array)
    if element.is_float:
        array = array.astype(np.float64)
        unit = np.maximum(np.frexp(array)[1], _BF16_LEAST_EXPONENT) - _BF16_DIGITS
        return np.asarray(np.ldexp(np.rint(np.ldexp(array, -unit)), unit), element.dtype)
    if element.width == 1:
        return np.asarray(array & 1, bool)
    spare = element.dtype.type(element.dtype.itemsize * 8 - element.width)
    return np.asarray(array.astype(element.dtype) << spare >> spare)


def _storage(element: Element) -> np.dtype[Any]:
    size = next((size for size in (1, 2, 4, 8) if element.width <= size * 8), None)
    return np.dtype(f"u{size}" if size else object)


def to_bits(element: Element, values: Array) -> Array:
    """Unsigned integers of the fewest bytes that hold the type."""
    if not is_quick(element):
        each = np.frompyfunc(element.to_bits, 1, 1)
        return np.asarray(each(values.astype(object)), _storage(element))
    if not element.is_float:
        return np.asarray(unsigned(element, values))
    if element.is_native:
        return values.view(_storage(element))
    return np.asarray(values.view(np.uint32) >> 16, np.uint16)


def from_bits(element: Element, bits: Array) -> Array:
    if not is_quick(element):
        return element.each(element.from_bits, bits)
    if not element.is_float:
        return fitted(element, bits)
    if element.is_native:
        return bits.view(element.dtype)
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def from_bytes(element: Element, data: bytes, size: int) -> Array:
    """The numbers in `data`, each `size` bytes long. It may be a read-only view of `data`."""
    if element.width > 64:
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        return np.array([element.fit(int.from_bytes(each, "little")) for each in chunks], object)
    if size not in (1, 2, 4, 8):
        columns = np.frombuffer(data, np.uint8).reshape(-1, size)
        data, size = np.pad(columns, ((0, 0), (0, 4 - size))).tobytes(), 4
    bits = np.frombuffer(data, f"<u{size}")
    if element.is_native:
        return bits.view(element.dtype)
    if is_quick(element):
        return from_bits(element, bits)
    distinct, where = np.unique(bits, return_inverse=True)
    return from_bits(element, distinct)[where]
