"""The Vulkan device, where there is one."""

import pytest

from pcf_xdsl.support.diagnostics import MissingDependency


def vulkan_device():
    """The one that `device="vulkan"` means. The test is skipped if there is none."""
    try:
        from pcf_xdsl.native.vulkan import choose_device

        return choose_device()
    except MissingDependency as error:
        pytest.skip(str(error))


def run_on_driver(binary, *arrays, groups=1):
    """What the shader's `main` leaves in copies of the storage buffers 0, 1... of set 0."""
    results = [array.copy() for array in arrays]
    buffers = {(0, binding): array for binding, array in enumerate(results)}
    vulkan_device().load(binary)((groups,), buffers)
    return results
