"""Python's numbers and arrays, to and from the interpreter's values."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    ShapedType,
    StridedLayoutAttr,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.dialects.llvm import LLVMPointerType
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.pcf import SRefType
from pcf_xdsl.interpreter.access import Memory, MemRef, vector_in
from pcf_xdsl.interpreter.elements import Array, element_of, is_scalar
from pcf_xdsl.interpreter.memory import Buffer, Tensor, Window
from pcf_xdsl.interpreter.trace import Shadow

_POINTEES = {element_of(type).dtype: type for type in (i8, i16, i32, i64, f16, f32, f64)}


def _is_buffer(type: Attribute) -> bool:
    return isinstance(type, MemRefType | UnrankedMemRefType | SRefType)


def _as_passed(value: Any, type: Attribute, name: str) -> Attribute:
    """A pointer takes the type of the array that is passed for it, and vectors are dimensions."""
    if isa(type, MemRefType) and (vector := vector_in(type)) is not None:
        if isa(value, np.ndarray) and not value.flags.c_contiguous:
            raise ValueError(f"{name} is of type {type} and needs a contiguous array")
        if not isinstance(type.layout, NoneAttr):
            raise TypeError(f"{name} is of type {type}; a memref of vectors cannot have a layout")
        return MemRefType(vector.element_type, [*type.get_shape(), *vector.get_shape()])
    if not isinstance(type, LLVMPointerType):
        return type
    array: Array | None = value if isa(value, np.ndarray) else None
    if array is not None and array.flags.c_contiguous:
        for dtype, pointee in _POINTEES.items():
            if array.dtype.str.replace("u", "i") == dtype.str:
                return MemRefType(pointee, array.shape)
    raise TypeError(f"{name} is a pointer and needs a contiguous NumPy array of numbers")


def to_values(
    memory: Memory, given: Sequence[Any], types: Sequence[Attribute], names: Sequence[str]
) -> list[Any]:
    vectors = [*map(vector_in, types)]
    types = [*map(_as_passed, given, types, names)]
    values: list[Any] = []
    in_place: dict[int, Array] = {}
    for position, (value, type, name) in enumerate(zip(given, types, names, strict=True)):
        if is_scalar(type):
            value = _scalar(value, type, name)
        elif _is_buffer(type):
            in_place[position] = _array(value, type, name)
        elif isa(type, TensorType | UnrankedTensorType):
            value = Tensor(_array(value, type, name).copy())
        elif isa(type, VectorType):
            value = _array(value, type, name).copy()
        values.append(value)
    buffers: dict[int, Buffer] = {}
    for group in _overlapping(in_place):
        buffers |= _buffers({position: in_place[position] for position in group}, types, names)
    for position in in_place:
        values[position] = memory.adopt(buffers[position])
        if (vector := vectors[position]) is not None:
            values[position] = values[position].of_vectors(vector.get_shape())
    return values


def to_python(function: Operation, value: Any, type: Attribute) -> Any:
    """A memref argument comes back as a view of the caller's array; other arrays are new."""
    if isinstance(value, MemRef):
        if value.buffer.freed_by:
            raise value.used_after_free(function)
        if value.element is not value.buffer.element:
            return value.peek().data
        view = value.of_scalars().window.get(value.buffer.data)
        return view if value.buffer.is_argument else view.copy()
    if isinstance(value, Tensor):
        return value.data.copy()
    if isinstance(type, VectorType):
        return value.copy()
    return bool(value) if isa(type, IntegerType) and type.bitwidth == 1 else value


def _scalar(value: Any, type: Attribute, name: str) -> int | float:
    element = element_of(type)
    value = value.item() if isa(value, np.generic) else value
    if isinstance(value, Integral):
        number = int(value)
        if element.is_float:
            return element.from_integer(number)
        if not -(1 << (element.width - 1)) <= number < 1 << element.width:
            raise ValueError(f"{name} is of type {type}, which cannot hold {number}")
        return element.fit(number)
    if element.is_float and isinstance(value, Real):
        return element.fit(float(value))
    wanted = "a number" if element.is_float else "an int"
    raise TypeError(f"{name} is of type {type} and needs {wanted}, not {_kind(value)}")


def _array(value: Any, type: Attribute, name: str) -> Array:
    element = element_of(type)
    dtype = element.dtype
    if not isa(value, np.ndarray):
        raise TypeError(f"{name} is of type {type} and needs a NumPy array, not {_kind(value)}")
    array: Array = np.asarray(value)
    if array.dtype != dtype:
        # MLIR's integers have no sign, so either kind of array will do.
        if dtype.kind != "i" or array.dtype != np.dtype(f"u{dtype.itemsize}"):
            raise TypeError(f"{name} is of type {type} and needs dtype {dtype}, not {array.dtype}")
        array = array.view(dtype)
    if isinstance(type, ShapedType) and not _fits(type.get_shape(), array.shape):
        raise ValueError(f"{name} is of type {type}, but the array has shape {array.shape}")
    is_padded = not element.is_native and dtype.kind != "b"
    if is_padded and not np.array_equal(element.each(element.fit, array), array, element.is_float):
        raise ValueError(f"{name} is of type {type}, but holds values that {element.type} cannot")
    if _is_buffer(type):
        _check_strides(array, type, name)
    return array


def _fits(wanted: Sequence[int], shape: Sequence[int]) -> bool:
    pairs = zip(wanted, shape, strict=False)
    return len(wanted) == len(shape) and all(want in (DYNAMIC_INDEX, size) for want, size in pairs)


def _check_strides(array: Array, type: Attribute, name: str) -> None:
    pairs = list(zip(array.shape, array.strides, strict=True))
    if any(size > 1 and stride % array.itemsize for size, stride in pairs):
        raise ValueError(f"{name} has strides that are not whole elements; pass a copy")
    if array.size and isa(type, MemRefType) and isinstance(type.layout, StridedLayoutAttr):
        for (size, stride), wanted in zip(pairs, type.layout.strides, strict=False):
            if size > 1 and isinstance(wanted, IntAttr) and wanted.data * array.itemsize != stride:
                strides = [stride // array.itemsize for stride in array.strides]
                raise ValueError(f"{name} is of type {type}, but the array has strides {strides}")


def _base(array: Array, type: Attribute, window: Window) -> int | None:
    layout = type.layout if isa(type, MemRefType) else NoneAttr()
    if isinstance(layout, StridedLayoutAttr):
        return window.offset - (layout.get_offset() or 0)
    return window.offset if array.flags.c_contiguous and isinstance(layout, NoneAttr) else None


def _kind(value: object) -> str:
    return type(value).__name__


def _window(array: Array, origin: int) -> Window:
    """Where the elements of `array` lie in a flat array that starts at the address `origin`."""
    size = array.itemsize
    return Window(
        (array.ctypes.data - origin) // size, array.shape, [s // size for s in array.strides]
    )


def _span(array: Array) -> tuple[int, int]:
    """The address of its lowest byte, and the one after its highest."""
    low, high = _window(array, array.ctypes.data).extent()
    return array.ctypes.data + low * array.itemsize, array.ctypes.data + high * array.itemsize


def _overlapping(arrays: dict[int, Array]) -> list[list[int]]:
    groups: list[list[int]] = []
    end = 0
    for position in sorted(arrays, key=lambda position: _span(arrays[position])):
        low, high = _span(arrays[position])
        if low >= end or low == high:
            groups.insert(0 if low == high else len(groups), [position])
        else:
            groups[-1].append(position)
        end = max(end, high)
    return groups


def _buffers(
    arrays: dict[int, Array], types: Sequence[Attribute], names: Sequence[str]
) -> dict[int, Buffer]:
    """Buffers for arrays that overlap, with one numbering of their elements and one shadow."""
    lows, highs = zip(*map(_span, arrays.values()), strict=True)
    origin, size = min(lows), next(iter(arrays.values())).itemsize
    if any(a.itemsize != size or (a.ctypes.data - origin) % size for a in arrays.values()):
        listed = " and ".join(names[position] for position in arrays)
        raise ValueError(f"{listed} overlap, but not element for element; pass a copy of one")
    shadow = Shadow((max(highs) - origin) // size)
    buffers: dict[int, Buffer] = {}
    for position, array in arrays.items():
        window = _window(array, origin)
        # Step back from the array's first element to the origin, and view all from there.
        first = as_strided(array, (window.offset + 1,), (-size,))[-1:]
        buffers[position] = Buffer(
            names[position],
            element_of(types[position]),
            as_strided(first, (shadow.size,), (size,)),
            window,
            shadow,
            is_argument=True,
            is_read_only=not array.flags.writeable,
            base=_base(array, types[position], window),
        )
    return buffers
