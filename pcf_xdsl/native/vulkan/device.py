"""Listing, choosing and using devices."""

import os
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Operation

from pcf_xdsl.formats.spirv_binary.files import read_binary
from pcf_xdsl.native.shaders.arguments import Launch, checked_specialization, checked_subgroup_size
from pcf_xdsl.native.shaders.interface import Shader, read_shader
from pcf_xdsl.native.vulkan.arrays import Array
from pcf_xdsl.native.vulkan.hardware import KINDS, OLDEST_VERSION, Hardware, find_hardware
from pcf_xdsl.native.vulkan.loader import INSTALL_DRIVER, reporting
from pcf_xdsl.native.vulkan.memory import Memory
from pcf_xdsl.native.vulkan.pipeline import Pipeline
from pcf_xdsl.native.vulkan.queue import Queue
from pcf_xdsl.support.diagnostics import MissingDependency
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.verifier import verify

_CHOICE = "PCF_XDSL_VULKAN_DEVICE"
_lock = threading.Lock()


class Device:
    """One of `devices()`. Pass it as `device=` to `dispatch` or `jit`. It opens on first use.

    `kind` is "discrete", "integrated", "virtual", "other" or "cpu". `subgroup_size` is the usual
    number of lanes, and `subgroup_sizes` are all that a shader may ask for. `limits` and
    `features` use Vulkan's names.

    Example:
        >>> choose_device().limits["maxComputeSharedMemorySize"] >= 16384
        True
    """

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.name, self.kind = hardware.name, hardware.kind
        self.limits, self.features = hardware.limits, hardware.features
        self.subgroup_size = hardware.subgroup_size
        self.subgroup_sizes = hardware.subgroup_sizes or (hardware.subgroup_size,)
        self._opened: Memory | None = None

    def __repr__(self) -> str:
        return f"<{self.kind} Vulkan device {self.name}>"

    def _memory(self) -> Memory:
        with _lock:
            if self._opened is None:
                is_staged = self.kind not in ("integrated", "cpu")
                self._opened = Memory(Queue(self.hardware), is_staged)
            return self._opened

    def array(self, values: ArrayLike) -> Array:
        """A copy of `values` that stays on the device. Raises `DeviceError` if it does not fit."""
        return Array(self._memory(), np.asarray(values))

    def load(
        self,
        shader: Operation | bytes,
        *,
        entry_point: str | None = None,
        specialization: Mapping[Any, Any] | None = None,
        subgroup_size: int | None = None,
        check_bounds: bool = True,
    ) -> Pipeline:
        """Compile a module or a binary, to call it many times. The options are `dispatch`'s.

        Without `check_bounds`, an access out of bounds is kept harmless but is not reported.
        Raises `DeviceError` for a shader that this device cannot run.
        """
        values, lanes = checked_specialization(specialization), checked_subgroup_size(subgroup_size)
        with deep_stack():
            module = read_binary("shader", shader) if isinstance(shader, bytes) else shader
            verify(module)
            read = read_shader(module, entry_point, values, lanes)
            return Pipeline(self._memory(), read, check_bounds)

    def prepare(self, shader: Shader) -> Callable[[Launch], None]:
        """What `dispatch` asks of a device."""
        return Pipeline(self._memory(), shader).run

    def release_memory(self) -> None:
        """Free the buffers that are kept between calls for NumPy arrays."""
        if self._opened is not None:
            with self._opened.queue.locked():
                self._opened.release()


@cache
def _devices() -> tuple[Device, ...]:
    order = list(KINDS.values())
    with reporting("the Vulkan loader"):
        return tuple(map(Device, sorted(find_hardware(), key=lambda each: order.index(each.kind))))


def devices() -> list[Device]:
    """The devices that have Vulkan 1.2 or later.

    Returns:
        A list, with discrete GPUs first and the CPU last.

    Example:
        >>> kinds = {device.name: device.kind for device in devices()}
    """
    with _lock:
        return list(_devices())


def choose_device(choice: int | str | None = None) -> Device:
    """Pick one of `devices()`.

    Args:
        choice: Its position, its kind or a part of its name. With none, it is the device that
            `device="vulkan"` means: the first, unless the environment variable
            PCF_XDSL_VULKAN_DEVICE chooses.

    Returns:
        The first device that matches.

    Raises:
        ValueError: None matches.
        ImportError: There is no device. The message says what to install.

    Example:
        >>> choose_device(0).name == devices()[0].name
        True
    """
    if not (found := devices()):
        version = "{}.{}".format(*OLDEST_VERSION)
        raise MissingDependency(f"no device with Vulkan {version} was found: {INSTALL_DRIVER}")
    source = f" (from {_CHOICE})" if choice is None else ""
    text = str(os.environ.get(_CHOICE, "") if choice is None else choice).lower()
    # A small number is a position, and a large one part of a name such as "RTX 4090".
    is_position = isinstance(choice, int) or (text.isdigit() and len(text) < 3)
    for position, device in enumerate(found):
        is_named = text == device.kind or text in device.name.lower()
        if text == str(position) if is_position else is_named:
            return device
    listed = ", ".join(f"{at}: {each.name} ({each.kind})" for at, each in enumerate(found))
    raise ValueError(f"no Vulkan device matches {text!r}{source}; choose from {listed}")
