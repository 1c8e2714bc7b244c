"""The `vulkan` package, which is optional and has no type annotations.

A struct of that package keeps alive what it points to, but a struct that it is copied into, alone
or in a list, does not. Such a struct needs a name until the call that reads it has returned.
"""

from collections.abc import Generator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.support.diagnostics import MissingDependency

INSTALL_DRIVER = (
    "install your GPU's driver, or on Debian and Ubuntu mesa-vulkan-drivers, "
    "which has one that runs on the CPU"
)

try:
    vk: Any = import_module("vulkan")
except ImportError as error:
    raise MissingDependency(
        "running on Vulkan needs the vulkan package: pip install 'pcf_xdsl[vulkan]'"
    ) from error
except OSError as error:
    raise MissingDependency(
        f"the Vulkan loader (libvulkan) was not found: {INSTALL_DRIVER}"
    ) from error


class DeviceError(DiagnosticException):
    """The device cannot do what was asked, or its driver reported a failure.

    Example:
        >>> try:
        ...     run = choose_device().load(pcf_xdsl.parse_file("examples/shader.spv"))
        ... except DeviceError as error:
        ...     print("use another device:", error)
    """


_FAILURES = {
    "VkErrorOutOfDeviceMemory": "is out of memory; delete arrays, or work in smaller pieces",
    "VkErrorOutOfHostMemory": "is out of host memory; work in smaller pieces",
    "VkErrorDeviceLost": (
        "was lost, as when a shader runs too long or leaves its memory; "
        'look for the fault with device="interpreter", and start Python again'
    ),
}


@contextmanager
def reporting(device: str) -> Generator[None]:
    try:
        yield
    except vk.VkError as error:
        kind = type(error).__name__
        raise DeviceError(f"{device} {_FAILURES.get(kind, f'failed with {kind}')}") from None


@cache
def instance() -> Any:
    """None if there is no driver."""
    # The loader hides drivers that sit on another API, such as MoltenVK, unless asked.
    portable = [
        each.extensionName
        for each in vk.vkEnumerateInstanceExtensionProperties(None)
        if each.extensionName == "VK_KHR_portability_enumeration"
    ]
    application = vk.VkApplicationInfo(
        pEngineName="pcf_xdsl", apiVersion=vk.VK_MAKE_VERSION(1, 3, 0)
    )
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portable else 0,
        pApplicationInfo=application,
        ppEnabledExtensionNames=portable,
    )
    try:
        return vk.vkCreateInstance(info, None)
    except vk.VkErrorIncompatibleDriver:
        return None
