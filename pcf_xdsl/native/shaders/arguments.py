"""The arguments of one dispatch, checked against the shader in the same way for every device."""

import math
import operator
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import VectorType, f32, i32
from xdsl.ir import Attribute

from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import FLOATS, INTS
from pcf_xdsl.native.shaders.interface import SUBGROUP_SIZES, Resource, Shader
from pcf_xdsl.transforms.convert_spirv_to_llvm.memory import scalar_places

# How IREE holds an int64 for a device that has none.
_EMULATED_INT64 = VectorType(i32, [2])
_MOST_THREADS = 1024


class DeviceArray:
    """The base of arrays that stay in a device's memory between calls."""

    dtype: np.dtype[Any]
    nbytes: int


@dataclass(frozen=True)
class Launch:
    groups: tuple[int, ...]
    """Three counts."""
    arrays: Mapping[Resource, NDArray[Any] | DeviceArray]
    """In the order of the shader's resources. Contiguous, aligned, and large enough."""
    threads: int | None
    """How many CPU threads the workgroups may be spread over. None keeps them in order."""
    max_steps: int | None = None
    trace: bool = False
    """These two are the interpreter's."""

    def host_arrays(self) -> dict[Resource, NDArray[Any]]:
        """The arrays, for a device that has no memory of its own."""
        arrays: dict[Resource, NDArray[Any]] = {}
        for resource, array in self.arrays.items():
            if isinstance(array, DeviceArray):
                what = resource.description
                raise TypeError(f"{what} is in the memory of another device; pass a NumPy array")
            arrays[resource] = array
        return arrays


def _group_counts(groups: Any, local_size: Sequence[int]) -> tuple[int, ...]:
    try:
        counts = [operator.index(count) for count in groups]
    except TypeError:
        raise TypeError(f"groups must be up to three integers, but is {groups!r}") from None
    if not 1 <= len(counts) <= 3 or min(counts) < 0:
        raise ValueError(f"groups must be one to three counts, none negative, but is {groups!r}")
    counts += [1] * (3 - len(counts))
    for axis, count, size in zip("xyz", counts, local_size, strict=True):
        if count * size >= 2**32:
            raise ValueError(f"{count} groups of {size} along {axis} overflow the 32-bit ids")
    if math.prod(counts) >= 2**62:
        raise ValueError(f"the grid {groups!r} has too many groups to count")
    return tuple(counts)


def _check_contents(resource: Resource, array: NDArray[Any] | DeviceArray) -> None:
    """The bytes are the shader's to interpret, so only what cannot be meant is refused."""
    dtype, layout = array.dtype, resource.layout
    if dtype.hasobject or not dtype.isnative:
        raise TypeError(f"{resource.description} cannot have the dtype {dtype}")
    if array.nbytes < layout.size:
        raise ValueError(
            f"{resource.description} must have at least {layout.size} bytes, not {array.nbytes}"
        )
    if array.nbytes and not _fits_default_dtype(dtype, resource.numbers):
        raise TypeError(
            f"{resource.description} has no {dtype}, but the array does; "
            "convert it with astype, or pass array.view(np.uint8) if its bytes are meant"
        )


def _fits_default_dtype(dtype: np.dtype[Any], numbers: frozenset[Attribute]) -> bool:
    """Whether a float64 or an int64, which NumPy makes unasked, has a place among `numbers`."""
    if dtype.itemsize != 8 or dtype.kind not in "fi":
        return True
    if dtype.kind == "i" and _EMULATED_INT64 in numbers:
        return True
    kind = FLOATS if dtype.kind == "f" else INTS
    return any(kind.holds(type) and width_of(type) == 64 for type in numbers)


def _buffer(resource: Resource, buffers: Mapping[Any, Any]) -> NDArray[Any] | DeviceArray:
    what = resource.description
    if resource.slot not in buffers:
        raise ValueError(f"{what} is missing; buffers has the (set, binding) keys {list(buffers)}")
    given = buffers[resource.slot]
    if isinstance(given, DeviceArray):
        _check_contents(resource, given)
        return given
    if not isinstance(given, np.ndarray):
        raise TypeError(f"{what} must be a NumPy array, not a {type(given).__name__}")
    array = cast("NDArray[Any]", given)
    _check_contents(resource, array)
    if not array.flags.c_contiguous:
        raise ValueError(f"{what} must be C-contiguous; pass np.ascontiguousarray(array)")
    if resource.is_written and not array.flags.writeable:
        raise ValueError(f"{what} is read-only, but the shader writes to it")
    if array.size and array.ctypes.data % resource.layout.alignment:
        raise ValueError(f"{what} must be aligned to {resource.layout.alignment} bytes; copy it")
    return array


def _word(number: object, is_float: bool) -> bytes:
    if isinstance(number, Integral):
        # As bits, these are subnormal floats and NaNs.
        if is_float and 0 < abs(int(number)) < 2**23:
            raise TypeError(f"the push constant {number} is a float in the shader; pass {number}.0")
        if not -(2**31) <= int(number) < 2**32:
            raise ValueError(f"the push constant {number} does not fit in 32 bits")
        return struct.pack("=I", int(number) % 2**32)
    if isinstance(number, Real):
        return np.float32(float(number)).tobytes()
    raise TypeError(f"a push constant must be a number, not a {type(number).__name__}")


def _push_constants(resource: Resource, given: Any) -> NDArray[Any]:
    if given is None or isinstance(given, list | tuple):
        floats = {at for at, scalar in scalar_places(resource.layout) if scalar.type == f32}
        numbers = enumerate(cast("Sequence[object]", given or ()))
        given = b"".join(_word(number, 4 * position in floats) for position, number in numbers)
    if isinstance(given, bytes | bytearray):
        given = np.frombuffer(given, np.uint8)
    if not isinstance(given, np.ndarray | np.generic):
        kind = type(given).__name__
        raise TypeError(f"push_constants must be an array, bytes or a list, not a {kind}")
    array = np.array(cast(Any, given), order="C")
    _check_contents(resource, array)
    return array


def _integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    return int(value)


def checked_subgroup_size(size: object) -> int | None:
    if size is None:
        return None
    if (size := _integer("subgroup_size", size)) not in SUBGROUP_SIZES:
        raise ValueError(f"subgroup_size must be a power of two from 1 to 128, but is {size}")
    return size


def checked_max_steps(steps: object) -> int | None:
    if steps is None:
        return None
    if (steps := _integer("max_steps", steps)) < 1:
        raise ValueError(f"max_steps must be positive, but is {steps}")
    return steps


def checked_specialization(values: object) -> dict[int | str, int | float]:
    """With Python's own numbers. Whether the shader has such constants is not known yet."""
    if not isinstance(values, Mapping | None):
        raise TypeError("specialization must map the ids or names of constants to numbers")
    checked: dict[int | str, int | float] = {}
    for key, value in cast("Mapping[object, object]", values or {}).items():
        if not isinstance(key, str):
            key = _integer("the id of a specialization constant", key)
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"the specialization constant {key!r} must be a number, not {value!r}")
        is_whole, number = isinstance(value, Integral | np.bool_), cast(Any, value)
        checked[key] = int(number) if is_whole else float(number)
    return checked


def checked_launch(
    shader: Shader, groups: object, buffers: Mapping[Any, Any], push: object, threads: object
) -> Launch:
    counts = _group_counts(groups, shader.local_size)
    threads = None if threads is None else _integer("threads", threads)
    if threads is not None and not 1 <= threads <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, but is {threads}")
    arrays = {
        each: _push_constants(each, push) if each.slot is None else _buffer(each, buffers)
        for each in shader.resources
    }
    return Launch(counts, arrays, threads)
