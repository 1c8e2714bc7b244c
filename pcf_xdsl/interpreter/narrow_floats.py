"""Arrays of `bfloat16` and the 8-bit floats, as JAX has them. The interpreter holds `float32`."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.interpreter.elements import Array, element_of

_USER_DEFINED = 2


def _is_narrow_array(value: Any, type: Attribute) -> bool:
    """The package ml_dtypes calls `bf16` bfloat16, and `f8E5M2` float8_e5m2."""
    if not isa(value, np.ndarray) or value.dtype.isbuiltin != _USER_DEFINED:
        return False
    name = value.dtype.name.replace("float", "f").replace("_", "")
    return name == element_of(type).type.name.lower()


@contextmanager
def widened(
    given: Sequence[Any], types: Sequence[Attribute], names: Sequence[str]
) -> Generator[list[Any]]:
    """The arguments with a `float32` copy of each such array. A memref's is then copied back."""
    values = [np.asarray(value) if hasattr(value, "__dlpack__") else value for value in given]
    narrow: dict[int, Array] = {
        position: value
        for position, value in enumerate(values)
        if _is_narrow_array(value, types[position])
    }
    buffers = [i for i in narrow if isinstance(types[i], MemRefType | UnrankedMemRefType)]
    for position, array in narrow.items():
        values[position] = array.astype(np.float32)
        values[position].flags.writeable = array.flags.writeable
    for i, j in combinations(buffers, 2):
        if narrow[i].__array_interface__ == narrow[j].__array_interface__:
            values[j] = values[i]
        elif np.shares_memory(narrow[i], narrow[j]):
            raise ValueError(f"{names[i]} and {names[j]} overlap; pass views of a float32 array")
    try:
        yield values
    finally:
        for position in buffers:
            if narrow[position].flags.writeable:
                narrow[position][...] = values[position]
