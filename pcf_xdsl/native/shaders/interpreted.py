"""The device "interpreter", which looks for races and other faults."""

from collections.abc import Callable

from pcf_xdsl.interpreter import Trace
from pcf_xdsl.interpreter.shaders.grid import EntryPoint
from pcf_xdsl.native.shaders.arguments import Launch
from pcf_xdsl.native.shaders.interface import DEFAULT_SUBGROUP_SIZE, Shader
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of


def prepare(shader: Shader) -> Callable[[Launch], Trace | None]:
    verify_cfg(shader.module)
    size = shader.subgroup_size or DEFAULT_SUBGROUP_SIZE
    entry = EntryPoint(
        shader.module, shader.function, shader.variables, shader.local_size, size, layout_of
    )

    def run(launch: Launch) -> Trace | None:
        arrays = launch.host_arrays()
        by_variable = {resource.variable: array for resource, array in arrays.items()}
        written = [array for resource, array in arrays.items() if resource.is_written]
        return entry.run(launch.groups, by_variable, written, launch.max_steps, launch.trace)

    return run
