"""Running a SPIR-V compute shader over its grid, on any device."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from xdsl.context import Context
from xdsl.ir import Operation

from pcf_xdsl.native.shaders.arguments import (
    Launch,
    checked_launch,
    checked_max_steps,
    checked_specialization,
    checked_subgroup_size,
)
from pcf_xdsl.native.shaders.interface import Shader, read_shader
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.support.verifier import verify

if TYPE_CHECKING:
    from pcf_xdsl.interpreter import Trace


class Device(Protocol):
    """A module or an object."""

    def prepare(self, shader: Shader, /) -> Callable[[Launch], Any]:
        """Compile the shader. The result is kept for later calls, and gets no empty grid
        unless it is to give a trace.
        """
        ...


_DEVICES = {
    "cpu": "pcf_xdsl.native.shaders.cpu",
    "interpreter": "pcf_xdsl.native.shaders.interpreted",
    "vulkan": "pcf_xdsl.native.vulkan.dispatch",
}


def _device(device: object) -> Device:
    if isinstance(device, str) and device in _DEVICES:
        return cast(Device, import_module(_DEVICES[device]))
    if not hasattr(device, "prepare"):
        raise ValueError(f"device must be one of {', '.join(map(repr, _DEVICES))}, not {device!r}")
    return cast(Device, device)


@dataclass
class _Prepared:
    lock: threading.Lock = field(default_factory=threading.Lock)
    snapshot: list[object] | None = None
    result: tuple[Shader, Callable[[Launch], Any]] | None = None


@lru_cache(maxsize=32)
def _prepared(*key: object) -> _Prepared:
    return _Prepared()


def _snapshot(module: Operation) -> list[object]:
    """Equal to an earlier one if the module is unchanged, and quick to compare then."""
    return [
        (
            op,
            op.parent,
            *op.operands,
            *op.successors,
            *op.results,
            {**op.properties},
            {**op.attributes},
        )
        for op in walk(module)
    ]


def dispatch(
    ctx: Context,
    module: Operation,
    *,
    groups: Sequence[int],
    buffers: Mapping[tuple[int, int], Any],
    push_constants: Any = None,
    entry_point: str | None = None,
    device: str | Device = "cpu",
    specialization: Mapping[Any, Any] | None = None,
    subgroup_size: int | None = None,
    threads: int | None = None,
    max_steps: int | None = None,
    trace: bool = False,
) -> "Trace | None":
    """Run a SPIR-V compute shader, as `pcf_xdsl.dispatch` does, with a context first.

    Args:
        ctx: The dialects to know.
        module: A `spirv.module`, or a module that holds one.
        groups: The number of workgroups along one to three axes.
        buffers: A NumPy array for each `(set, binding)`. The shader changes them in place.
        push_constants: An array, bytes, or a list of numbers that are 32 bits each.
        entry_point: The function's name, if there are several entry points.
        device: "cpu", "interpreter", "vulkan" or a Vulkan device.
        specialization: The values of specialization constants, by id or by name.
        subgroup_size: The invocations in a subgroup, a power of two.
        threads: Spread the workgroups over that many CPU threads.
        max_steps: In the interpreter, about how many ops each subgroup may run.
        trace: In the interpreter, record who accessed what. A finding then carries the trace too.

    Returns:
        A `Trace` with `trace`, and otherwise None.

    Raises:
        TypeError, ValueError: An argument does not fit the shader.
        DiagnosticException: The shader cannot run, or goes wrong.

    Example:
        >>> from xdsl.context import Context
        >>> pcf_xdsl.register(ctx := Context())
        >>> shader, x = pcf_xdsl.parse_file("examples/shader.spv"), np.array([3], np.uint32)
        >>> dispatch(ctx, shader, groups=(1,), buffers={(0, 0): x}, push_constants=[1])
        >>> x.tolist()
        [7]
    """
    if not isinstance(cast(object, buffers), Mapping):
        raise TypeError("buffers must map (set, binding) to NumPy arrays")
    if (trace or max_steps is not None) and device != "interpreter":
        raise ValueError('trace and max_steps need device="interpreter"')
    device, values = _device(device), checked_specialization(specialization)
    subgroup_size = checked_subgroup_size(subgroup_size)
    # As text, 1 is not 1.0, 0.0 is not -0.0, and a NaN equals itself.
    prepared = _prepared(module, entry_point, device, repr(values), subgroup_size)
    with prepared.lock:
        snapshot = _snapshot(module)
        if prepared.result is None or snapshot != prepared.snapshot:
            verify(module)
            shader = read_shader(module, entry_point, values, subgroup_size)
            prepared.result, prepared.snapshot = (shader, device.prepare(shader)), snapshot
        shader, run = prepared.result
    launch = checked_launch(shader, groups, buffers, push_constants, threads)
    launch = replace(launch, max_steps=checked_max_steps(max_steps), trace=trace)
    return run(launch) if trace or 0 not in launch.groups else None
