"""From what a caller passes to the buffers and push constants of a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from xdsl.dialects.builtin import IndexType, MemRefType, NoneAttr, TensorType, VectorType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.native.cpu.marshalling import MemRef, marshal_for
from pcf_xdsl.native.vulkan.arrays import Array
from pcf_xdsl.transforms.convert_to_spirv.interface import Parameter
from pcf_xdsl.transforms.lower_to_llvm.types import static_layout

AnyArray = NDArray[Any] | Array

_WIDER = "compile it with index_bits=64"


def _check_indices(numbers: Sequence[int], bits: int) -> None:
    for number in numbers:
        if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
            raise ValueError(
                f"{number} does not fit in the kernel's index of {bits} bits; {_WIDER}"
            )


class Numbers:
    """A scalar or a vector."""

    def __init__(self, type: Attribute, parameter: Parameter, index_bits: int) -> None:
        self._marshal, self._types = marshal_for(type), parameter.pushed
        self._index_bits = index_bits if get_element_type_or_self(type) == IndexType() else None

    def pushed(self, value: Any) -> list[float]:
        """Integers are given as unsigned."""
        slots = self._marshal.pack(value)
        if self._index_bits is not None:
            _check_indices(slots, self._index_bits)
        return [
            x % 2 ** getattr(type, "bitwidth", 64) if isinstance(x, int) else x
            for x, type in zip(slots, self._types, strict=True)
        ]


@dataclass(frozen=True)
class _Layout:
    pushed: list[int]
    offset: int
    strides: Sequence[int]
    length: int
    """The offset, the strides and this count elements."""
    is_dense: bool


@dataclass(frozen=True)
class Bound:
    """An argument during one call."""

    buffer: AnyArray
    pushed: list[int]
    view: NDArray[Any] | None = None
    """The argument's elements in `buffer`, if that is a copy in the kernel's layout."""


class Buffer:
    """A memref or a tensor. An array whose strides are not the kernel's goes through a copy."""

    def __init__(
        self, declared: Attribute, type: MemRefType, parameter: Parameter, index_bits: int
    ) -> None:
        marshal = marshal_for(type, declared)
        assert isinstance(marshal, MemRef) and parameter.binding is not None
        self.marshal, self.binding = marshal, parameter.binding
        self.is_tensor = isa(declared, TensorType)
        self._type, self._fields, self._index_bits = type, parameter.fields, index_bits
        element = type.element_type
        self._lanes = element.get_shape() if isa(element, VectorType) else ()
        self.is_narrowed = index_bits == 32 and get_element_type_or_self(element) == IndexType()
        self._known_layout = lru_cache(maxsize=64)(self._layout)

    def array(self, value: Any) -> AnyArray:
        return value if isinstance(value, Array) else self.marshal.array(value)

    def _layout(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _Layout:
        self.marshal.check(dtype, shape)
        rank = self._type.get_num_dims()
        (offset, *stated), sizes = static_layout(self._type), shape[:rank]
        dense = [prod(sizes[d + 1 :]) for d in range(rank)]
        strides = (
            dense if isinstance(self._type.layout, NoneAttr) else _strides(sizes, stated[rank:])
        )
        spans = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
        lowest = sum(min(span, 0) for span in spans)
        offset = -lowest if offset is None else offset
        length = 0 if 0 in sizes else offset + sum(max(span, 0) for span in spans) + 1
        if length and offset + lowest < 0:
            raise ValueError(
                f"{self._type} reaches before the start of its buffer; give it an offset"
            )
        if max([length * prod(self._lanes), *sizes]) >= 2 ** (self._index_bits - 1):
            raise ValueError(
                f"an array of the shape {shape} is too large for an index of {self._index_bits} "
                f"bits; split it, or {_WIDER}"
            )
        fields = [offset, *sizes, *strides]
        pushed = [fields[at] % 2**self._index_bits for at in self._fields]
        return _Layout(pushed, offset, strides, length, offset == 0 and strides == dense)

    def check(self, array: AnyArray) -> None:
        self._known_layout(array.dtype, array.shape)

    def bind(self, array: AnyArray) -> Bound:
        layout = self._known_layout(array.dtype, array.shape)
        if layout.is_dense and not self.is_narrowed:
            if isinstance(array, Array) or (array.flags.c_contiguous and array.flags.aligned):
                return Bound(array, layout.pushed)
        elif isinstance(array, Array):
            raise ValueError(
                f"an array on the device lacks the layout of {self._type}; pass its numpy()"
            )
        if self.is_narrowed and array.size:
            _check_indices([int(array.min()), int(array.max())], self._index_bits)
        buffer = np.zeros((layout.length, *self._lanes), "i4" if self.is_narrowed else array.dtype)
        step = buffer.itemsize * prod(self._lanes)
        strides = [*(stride * step for stride in layout.strides), *buffer.strides[1:]]
        view = as_strided(buffer[layout.offset :], array.shape, strides)
        view[...] = array
        return Bound(buffer, layout.pushed, view)


def _strides(sizes: Sequence[int], stated: Sequence[int | None]) -> list[int]:
    """A stride that the type leaves open steps over all that the others reach."""
    strides = [stride or 0 for stride in stated]
    for d in reversed(range(len(sizes))):
        if stated[d] is None:
            strides[d] = 1 + sum(
                max(n - 1, 0) * abs(s) for n, s in zip(sizes, strides, strict=True)
            )
    return strides
