"""Running shaders on a Vulkan device. Importing this needs the extra `[vulkan]` and a loader.

`hardware` says what a device offers, `requirements` compares a shader with that, `queue` and
`memory` hold the open device and its buffers, and `pipeline` compiles and launches.
"""

from pcf_xdsl.native.vulkan.arrays import Array
from pcf_xdsl.native.vulkan.device import Device, choose_device, devices
from pcf_xdsl.native.vulkan.loader import DeviceError
from pcf_xdsl.native.vulkan.pipeline import Pipeline

__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Pipeline",
    "choose_device",
    "devices",
]
