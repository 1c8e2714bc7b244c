"""The Vulkan device, where there is one."""

from types import SimpleNamespace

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


def interpreter_as_vulkan_device():
    """Interprets the SPIR-V of a kernel, since a driver takes minutes to compile a large one."""
    real = vulkan_device()
    from pcf_xdsl.native.shaders import interpreted
    from pcf_xdsl.native.shaders.interface import read_shader

    def load(module, subgroup_size, check_bounds):
        shader = read_shader(module, subgroup_size=subgroup_size)
        return SimpleNamespace(shader=shader, run=interpreted.prepare(shader))

    return SimpleNamespace(**vars(real), load=load)
