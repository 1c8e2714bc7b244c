"""The values of a subgroup.

A number, a vector or a matrix (columns first) is an array with a leading axis of lanes, and
integers are unsigned. An array or a struct is a tuple of values. Inactive lanes hold anything.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.types import member_count, member_type
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.findings import Unsupported

Mask: TypeAlias = Array
"""Which lanes are active."""


def is_aggregate(type: Attribute) -> bool:
    return isinstance(type, spirv.ArrayType | spirv.StructType)


def members_of(type: Attribute) -> list[Attribute]:
    return [member_type(type, index) for index in range(member_count(type) or 0)]


def form_of(type: Attribute) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The dtype of a number, a vector or a matrix, and the shape of one lane."""
    if count := member_count(type):
        dtype, shape = form_of(member_type(type, 0))
        return dtype, (count, *shape)
    element = element_of(type)
    if not element.is_native and element.width != 1:
        raise Unsupported(f"shaders have no values of type {type}")
    return np.dtype(element.dtype.str.replace("i", "u")), ()


def signed(value: Array) -> Array:
    return value.view(f"i{value.itemsize}")


def per_lane(scalar: Array, like: Array) -> Array:
    """With the axes added that spread it over each lane of `like`."""
    return scalar.reshape(scalar.shape + (1,) * (like.ndim - scalar.ndim))


def blend(mask: Mask, new: Any, old: Any) -> Any:
    """`new` on the lanes of the mask, and `old` on the rest. None is no value."""
    if old is None or old is new:
        return new
    if isinstance(new, np.ndarray):
        array = cast(Array, new)
        return np.where(per_lane(mask, array), array, old)
    if isinstance(new, tuple):
        return tuple(blend(mask, *pair) for pair in zip(cast(Any, new), old, strict=True))
    return new.blended(mask, old)


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    else:
        for member in value:
            yield from arrays_in(member)


def _filled(type: Attribute, numbers: Iterator[Any], lanes: int) -> Any:
    if is_aggregate(type):
        return tuple(_filled(member, numbers, lanes) for member in members_of(type))
    dtype, shape = form_of(type)
    taken = list(islice(numbers, int(np.prod(shape))))
    if dtype.kind == "u":
        taken = [number % (1 << 8 * dtype.itemsize) for number in taken]
    return np.repeat(np.array(taken, dtype).reshape(1, *shape), lanes, axis=0)


def _numbers(value: Attribute) -> Iterator[Any]:
    if isa(value, ArrayAttr):
        for member in value:
            yield from _numbers(member)
    elif isa(value, DenseIntOrFPElementsAttr):
        yield from value.get_values()
    elif isa(value, IntegerAttr | FloatAttr):
        yield value.value.data


def constant(value: Attribute, type: Attribute, lanes: int) -> Any:
    return _filled(type, _numbers(value), lanes)


def zeros(type: Attribute, lanes: int) -> Any:
    return _filled(type, iter(int, 1), lanes)
