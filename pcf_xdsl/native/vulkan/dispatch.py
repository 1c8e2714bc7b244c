"""What `device="vulkan"` means to `dispatch`."""

from collections.abc import Callable

from pcf_xdsl.native.shaders.arguments import Launch
from pcf_xdsl.native.shaders.interface import Shader
from pcf_xdsl.native.vulkan.device import choose_device


def prepare(shader: Shader) -> Callable[[Launch], None]:
    return choose_device().prepare(shader)
