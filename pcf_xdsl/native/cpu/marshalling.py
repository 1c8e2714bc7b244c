"""Python values to the slots of a frame, and back: one class per kind of type."""

from __future__ import annotations

import ctypes
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from math import prod
from numbers import Real
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    Signedness,
    TensorType,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.types import member_types
from pcf_xdsl.support.diagnostics import Unsupported

# Vulkan kernels check their arguments here too, and need no llvmlite.
if TYPE_CHECKING:
    from pcf_xdsl.native.cpu.engine import Claim

Array = NDArray[Any]
Extents = tuple[int, ...]
Slots = Iterator[Any]

MAX_LANES = 4096
_BFLOAT16 = "bfloat16"
"""The name of the dtype that JAX and ml_dtypes add to NumPy."""
_BITS_OF_BFLOAT16 = np.dtype("u2")
_ADDRESS_MASK = (1 << 64) - 1


class Marshal(ABC):
    """How the values of one type cross between Python and native code."""

    def __init__(self, type: Attribute) -> None:
        self.type = type

    @abstractmethod
    def pack(self, value: Any) -> Sequence[Any]:
        """The slots for an argument. A TypeError or a ValueError says what is wrong with it."""

    @abstractmethod
    def unpack(self, slots: Slots, claim: Claim) -> Any:
        """A result, from the next slots. A buffer is claimed before it is read."""

    def _wrong(self, value: object, wanted: str) -> TypeError:
        return TypeError(f"{self.type} needs {wanted}, not {type(value).__name__}")


class Scalar(Marshal):
    dtypes: Sequence[np.dtype[Any]] = ()
    """What an array of such elements may have in memory. Results have the first."""
    holder: np.dtype[Any]
    """A dtype that holds every value."""


class Integer(Scalar):
    """A signless integer takes the signed and the unsigned range, and comes back signed."""

    def __init__(self, type: IntegerType | IndexType) -> None:
        super().__init__(type)
        width = type.bitwidth if isinstance(type, IntegerType) else 64
        sign = type.signedness.data if isinstance(type, IntegerType) else Signedness.SIGNLESS
        self._width, self._half = width, 1 << width - 1
        self._unsigned = sign is Signedness.UNSIGNED
        self._least = 0 if self._unsigned else -self._half
        self._limit = self._half if sign is Signedness.SIGNED else 2 * self._half
        size = next(size for size in (1, 2, 4, 8) if width <= 8 * size)
        kinds = {Signedness.SIGNLESS: "iu", Signedness.SIGNED: "i", Signedness.UNSIGNED: "u"}[sign]
        dtypes = [np.dtype("?")] if width == 1 else [np.dtype(f"{kind}{size}") for kind in kinds]
        self.holder = dtypes[0]
        self.dtypes = dtypes if width in (1, 8 * size) else ()

    def pack(self, value: Any) -> Sequence[Any]:
        try:
            number = operator.index(value)
        except TypeError:
            if not isinstance(value, np.bool_):
                raise self._wrong(value, "an integer") from None
            number = int(cast(bool, value))
        if not self._least <= number < self._limit:
            raise ValueError(f"{number} does not fit in {self.type}")
        return (number if number < 1 << 63 else number - (1 << 64),)

    def unpack(self, slots: Slots, claim: Claim) -> Any:
        bits = next(slots) & 2 * self._half - 1
        if self._width == 1:
            return bool(bits)
        return bits if self._unsigned or bits < self._half else bits - 2 * self._half


class Float(Scalar):
    def __init__(self, type: AnyFloat) -> None:
        super().__init__(type)
        self._short = type if type.bitwidth == 16 else None
        self.holder = np.dtype("f4" if type == bf16 else f"f{type.bitwidth // 8}")
        self.dtypes = () if type == bf16 else (self.holder,)

    def pack(self, value: Any) -> Sequence[Any]:
        if type(value) is not float:
            if not isinstance(value, np.floating | Real):
                raise self._wrong(value, "a real number")
            try:
                value = float(cast(Any, value))
            except OverflowError:
                raise ValueError(f"the number is too large for {self.type}") from None
        if self._short is None:
            return (value,)
        if self._short == f16:
            with np.errstate(over="ignore"):
                value = float(np.float16(value))
        rounded = FloatAttr(value, self._short).value.data
        return (int.from_bytes(self._short.pack([rounded]), "little"),)

    def unpack(self, slots: Slots, claim: Claim) -> Any:
        slot = next(slots)
        return slot if self._short is None else self._short.unpack(slot.to_bytes(2, "little"), 1)[0]


class Vector(Marshal):
    """Any sequence of the right shape goes in; an array comes back."""

    def __init__(self, type: VectorType) -> None:
        super().__init__(type)
        self._shape, self._element = type.get_shape(), _scalar(type.element_type)
        if prod(self._shape) > MAX_LANES:
            raise Unsupported(f"it has more than {MAX_LANES} elements; use a memref")

    def pack(self, value: Any) -> Sequence[Any]:
        array = np.asarray(value, dtype=object)
        if array.shape != self._shape:
            raise ValueError(f"{self.type} needs the shape {self._shape}, not {array.shape}")
        return [slot for lane in array.flat for slot in self._element.pack(lane)]

    def unpack(self, slots: Slots, claim: Claim) -> Any:
        lanes = [self._element.unpack(slots, claim) for _ in range(prod(self._shape))]
        return np.array(lanes, self._element.holder).reshape(self._shape).copy()


class Aggregate(Marshal):
    """An LLVM struct or array is a tuple."""

    def __init__(self, type: Attribute, inner: Sequence[Attribute]) -> None:
        super().__init__(type)
        if len(inner) > MAX_LANES:
            raise Unsupported(f"it has more than {MAX_LANES} members; pass a pointer")
        self.members = list(map(marshal_for, inner))

    def pack(self, value: Any) -> Sequence[Any]:
        if not isinstance(value, tuple | list):
            raise self._wrong(value, "a tuple")
        parts = cast(Sequence[Any], value)
        if len(parts) != len(self.members):
            raise ValueError(f"{self.type} needs {len(self.members)} values, not {len(parts)}")
        if any(isinstance(member, Memory) for member in self.members):
            raise TypeError(f"{self.type} holds a pointer; pass that as an argument of its own")
        return [
            s for member, part in zip(self.members, parts, strict=True) for s in member.pack(part)
        ]

    def unpack(self, slots: Slots, claim: Claim) -> Any:
        return tuple(member.unpack(slots, claim) for member in self.members)


class Memory(Marshal):
    """An array, passed without a copy."""

    def array(self, value: Any) -> Array:
        """An argument as the array to pass, which the caller holds during the call."""
        if isinstance(value, np.ndarray):
            return cast(Array, value)
        if not hasattr(value, "__dlpack__"):
            raise self._wrong(value, "a NumPy array, or an array that supports DLPack")
        if str(getattr(value, "dtype", "")) == _BFLOAT16:
            return np.asarray(value)  # NumPy's DLPack lacks this type.
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"NumPy cannot view it ({error}); pass an array on the CPU") from None

    def _checked(self, array: Array) -> Array:
        if not array.flags.aligned:
            raise ValueError("the array is not aligned to its dtype; pass a copy of it")
        return array


def address_of(array: Array) -> int:
    """`array.ctypes.data` at a tenth of the cost: NumPy's ABI has it first in the object."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


class Pointer(Memory):
    """A contiguous array goes in; an address comes back."""

    def pack(self, value: Any) -> Sequence[Any]:
        array = self._checked(value)
        if array.dtype.hasobject or not array.dtype.isnative:
            raise TypeError(f"{self.type} needs an array of native numbers, not of {array.dtype}")
        if not array.flags.c_contiguous:
            raise ValueError(f"{self.type} needs a C-contiguous array; see np.ascontiguousarray")
        return (address_of(array),)

    def unpack(self, slots: Slots, claim: Claim) -> Any:
        return next(slots)


class MemRef(Memory):
    """A descriptor: the allocation, the data, the offset, the sizes and the strides.

    An argument has no allocation, so that the code cannot free it. The lanes of a vector element
    are the array's last dimensions.
    """

    def __init__(self, type: MemRefType) -> None:
        super().__init__(type)
        element, self._lanes = type.element_type, tuple[int, ...]()
        if isa(element, VectorType):
            element, self._lanes = element.element_type, element.get_shape()
        self._is_bf16 = element == bf16
        self._dtypes = (_BITS_OF_BFLOAT16,) if self._is_bf16 else _scalar(element).dtypes
        width = self._lanes[-1] if self._lanes else 1
        if not self._dtypes or width & width - 1 or (self._lanes and self._dtypes[0].kind == "b"):
            raise Unsupported("no NumPy array has the layout of its elements")
        self._bytes = self._dtypes[0].itemsize * prod(self._lanes)
        self._rank = type.get_num_dims()
        shape = (*type.get_shape(), *self._lanes)
        self._shape = tuple(None if size == DYNAMIC_INDEX else size for size in shape)
        self._strides = None if isinstance(type.layout, NoneAttr) else type.get_strides()
        if not isinstance(type.layout, NoneAttr) and len(self._strides or ()) != self._rank:
            raise Unsupported("its layout is not strided")
        self._offset = (type.get_offset() or 0) if self._strides is not None else 0
        self._known_layout = lru_cache(maxsize=64)(self._layout)

    def pack(self, value: Any) -> Sequence[Any]:
        array = self._checked(value)
        layout = self._known_layout(array.dtype, array.shape, array.strides)
        return (0, (address_of(array) - self._offset * self._bytes) & _ADDRESS_MASK, *layout)

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of a new array."""
        return self._dtypes[0]

    def check(self, dtype: np.dtype[Any], shape: Extents) -> None:
        if dtype not in self._dtypes and not (self._is_bf16 and dtype.name == _BFLOAT16):
            needed = _BFLOAT16 if self._is_bf16 else self._dtypes[0]
            raise TypeError(f"{self.type} needs the dtype {needed}, not {dtype}")
        if len(shape) != len(self._shape):
            raise ValueError(f"{self.type} needs rank {len(self._shape)}, not the shape {shape}")
        for axis, size in enumerate(self._shape):
            if size not in (None, shape[axis]):
                raise ValueError(
                    f"{self.type} needs size {size} on axis {axis}, not the shape {shape}"
                )

    def _layout(self, dtype: np.dtype[Any], shape: Extents, strides: Extents) -> Extents:
        """The offset, the sizes and the strides in elements, once they are checked."""
        self.check(dtype, shape)
        wanted = [prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
        for axis, static in enumerate(self._strides or ()):
            wanted[axis] = (
                strides[axis] // self._bytes if static is None else static
            ) * self._bytes
        for axis, stride in enumerate(strides):
            # The stride of an axis that is never stepped along says nothing.
            if stride != wanted[axis] and shape[axis] > 1 and 0 not in shape:
                raise ValueError(
                    f"{self.type} needs the strides {tuple(wanted)}, not {strides} (in bytes); "
                    "see np.ascontiguousarray, or give the memref a strided<[?, ...]> layout"
                )
        steps = (stride // self._bytes for stride in wanted[: self._rank])
        return (self._offset, *shape[: self._rank], *steps)

    def unpack(self, slots: Slots, claim: Claim) -> Any:
        address, data, offset, *extents = islice(slots, 3 + 2 * self._rank)
        allocation, dtype = claim(address), self._dtypes[0]
        shape = (*extents[: self._rank], *self._lanes)
        if min(shape, default=1) <= 0:
            return np.empty([max(size, 0) for size in shape], "f4" if self._is_bf16 else dtype)
        strides = [stride * self._bytes for stride in extents[self._rank :]]
        strides += (dtype.itemsize * prod(self._lanes[i + 1 :]) for i in range(len(self._lanes)))
        owner = allocation or SimpleNamespace()
        owner.__array_interface__ = {
            "version": 3,
            "data": (data + offset * self._bytes & _ADDRESS_MASK, False),
            "typestr": dtype.str,
            "shape": shape,
            "strides": tuple(strides),
        }
        view = np.asarray(owner)
        if self._is_bf16:
            return widened_bf16(view)
        # A small part of a large buffer would keep all of it.
        if not (
            allocation and view.flags.c_contiguous and allocation.size <= 2 * view.nbytes + 4096
        ):
            view = view.copy()
        if dtype.kind == "b":
            # Only the lowest bit of a stored i1 is defined.
            np.bitwise_and(stored := view.view("u1"), 1, out=stored)
        return view


class Tensor(MemRef):
    """A value, in the memref that bufferization gave it. An array that does not fit is copied."""

    def __init__(self, type: Attribute, buffer: MemRefType) -> None:
        super().__init__(buffer)
        self.type, self._element = type, buffer.element_type

    def array(self, value: Any) -> Array:
        if self._rank == 0 and not self._lanes and isinstance(value, np.generic | Real):
            scalar = _scalar(self._element)
            number = scalar.unpack(iter(scalar.pack(value)), lambda _: None)
            value = np.array(number, scalar.holder)
        array = super().array(value)
        if self._is_bf16 and array.dtype == np.float32:
            return _rounded_to_bf16(array)
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy()


def widened_bf16(array: Array) -> Array:
    bits = array.astype("u4", order="C")
    return np.left_shift(bits, 16, out=bits).view("f4")


def _rounded_to_bf16(array: Array) -> Array:
    bits = array.view("u4").astype("u8")
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), bits >> 16 | 0x40, nearest).astype(_BITS_OF_BFLOAT16, "C")


def _scalar(type: Attribute) -> Scalar:
    if isinstance(type, IndexType) or (isa(type, IntegerType) and 0 < type.bitwidth <= 64):
        return Integer(type)
    if isinstance(type, AnyFloat) and type in (f16, bf16, f32, f64):
        return Float(type)
    raise Unsupported(f"no Python number stands for {type}")


def marshal_for(type: Attribute, declared: Attribute | None = None) -> Marshal:
    """`declared` is what the type was before lowering."""
    if isa(type, MemRefType):
        return Tensor(declared, type) if isa(declared, TensorType) else MemRef(type)
    if isa(declared, IntegerType | VectorType[IntegerType]):
        type = declared  # LLVM's integers have no sign.
    if isa(type, VectorType):
        return Vector(type)
    if isinstance(type, llvm.LLVMPointerType):
        return Pointer(type)
    is_aggregate = isinstance(type, llvm.LLVMArrayType | llvm.LLVMStructType)
    return Aggregate(type, member_types(type)) if is_aggregate else _scalar(type)
