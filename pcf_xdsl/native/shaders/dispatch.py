"""Running a SPIR-V compute shader over its grid, on NumPy arrays."""

import ctypes
import operator
import struct
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.context import Context
from xdsl.dialects.builtin import VectorType, f32, i32
from xdsl.ir import Attribute, Operation

from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import FLOATS, INTS
from pcf_xdsl.native.shaders.shader import GRID, Resource, Shader, compile_shader
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.support.verifier import verify
from pcf_xdsl.transforms.convert_spirv_to_llvm.memory import scalar_places

__all__ = ["dispatch"]

# How IREE holds an int64 for a device that has none.
_EMULATED_INT64 = VectorType(i32, [2])


@dataclass
class _Compiled:
    lock: threading.Lock = field(default_factory=threading.Lock)
    snapshot: list[object] | None = None
    shader: Shader | None = None


@lru_cache(maxsize=32)
def _compiled(module: Operation, entry_point: str | None) -> _Compiled:
    return _Compiled()


def _snapshot(module: Operation) -> list[object]:
    """Equal to an earlier one if the module is unchanged, and quick to compare then."""
    return [
        (
            op,
            op.parent,
            *op.operands,
            *op.successors,
            *op.results,
            {**op.properties},
            {**op.attributes},
        )
        for op in walk(module)
    ]


def _shader(ctx: Context, module: Operation, entry_point: str | None) -> Shader:
    compiled = _compiled(module, entry_point)
    with compiled.lock:
        snapshot = _snapshot(module)
        if compiled.shader is None or snapshot != compiled.snapshot:
            verify(module)
            compiled.shader = compile_shader(ctx, module, entry_point)
            compiled.snapshot = snapshot
        return compiled.shader


def _group_counts(groups: Any, local_size: Sequence[int]) -> list[int]:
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
    return counts


def _check_contents(resource: Resource, array: NDArray[Any]) -> None:
    """The bytes are the shader's to interpret, so only what cannot be meant is refused."""
    dtype, layout = array.dtype, resource.layout
    if dtype.hasobject or not dtype.isnative:
        raise TypeError(f"{resource.description} cannot have the dtype {dtype}")
    if array.nbytes < layout.size:
        raise ValueError(
            f"{resource.description} must have at least {layout.size} bytes, not {array.nbytes}"
        )
    if array.size and not _fits_default_dtype(dtype, resource.numbers):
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


def _buffer(resource: Resource, buffers: Mapping[Any, Any]) -> NDArray[Any]:
    what = resource.description
    if resource.slot not in buffers:
        raise ValueError(f"{what} is missing; buffers has the (set, binding) keys {list(buffers)}")
    given = buffers[resource.slot]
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


def dispatch(
    ctx: Context,
    module: Operation,
    *,
    groups: Sequence[int],
    buffers: Mapping[tuple[int, int], Any],
    push_constants: Any = None,
    entry_point: str | None = None,
) -> None:
    """Run the invocations one after another, on this thread and without the GIL."""
    if not isinstance(cast(object, buffers), Mapping):
        raise TypeError("buffers must map (set, binding) to NumPy arrays")
    shader = _shader(ctx, module, entry_point)
    frame = _group_counts(groups, shader.local_size)
    is_empty = 0 in frame
    arrays: list[NDArray[Any]] = []
    for resource in shader.resources:
        if resource.storage_class == "Workgroup":
            arrays.append(np.empty(resource.layout.size, np.uint8))
        elif resource.storage_class == "PushConstant":
            arrays.append(_push_constants(resource, push_constants))
        else:
            arrays.append(_buffer(resource, buffers))
        frame += arrays[-1].ctypes.data, arrays[-1].nbytes
    if not is_empty:
        shader.program.call(GRID, (ctypes.c_uint64 * len(frame))(*frame))
