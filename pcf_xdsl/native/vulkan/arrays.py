"""Arrays that stay on a device between calls."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pcf_xdsl.native.shaders.arguments import DeviceArray
from pcf_xdsl.native.vulkan.memory import Memory, Transfer, bytes_of


class Array(DeviceArray):
    """A C-contiguous array in a device's memory, made by `Device.array` and freed when collected.

    Pass it wherever a shader takes a NumPy array, and nothing is copied.

    Example:
        >>> choose_device().array(np.arange(3, dtype=np.uint32)).numpy().tolist()
        [0, 1, 2]
    """

    def __init__(self, memory: Memory, values: NDArray[Any]) -> None:
        if values.dtype.hasobject or not values.dtype.isnative:
            raise TypeError(f"an array on a device cannot have the dtype {values.dtype}")
        self.shape: tuple[int, ...] = values.shape
        self.dtype, self.nbytes = values.dtype, values.nbytes
        self.memory = memory
        with memory.queue.locked():
            self.buffer = memory.allocate(self.nbytes)
        self.write(values)

    def numpy(self) -> NDArray[Any]:
        """A copy of the contents, on the host."""
        values = np.empty(self.shape, self.dtype)
        with self.memory.queue.locked():
            self.memory.copy(outward=[Transfer(bytes_of(values), self.buffer)])
        return values

    def write(self, values: ArrayLike) -> None:
        """Replace the contents. `values` are broadcast and cast as `np.copyto` does it."""
        host = np.asarray(values)
        if (host.shape, host.dtype) != (self.shape, self.dtype) or not host.flags.c_contiguous:
            np.copyto(host := np.empty(self.shape, self.dtype), values)
        with self.memory.queue.locked():
            self.memory.copy(inward=[Transfer(bytes_of(host), self.buffer)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on a device cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an array on a device cannot be pickled or copied; use its numpy()")

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on {self.memory.queue.hardware.name}>"
