"""Which bytes of which buffer each binding of a launch gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pcf_xdsl.native.shaders.arguments import DeviceArray
from pcf_xdsl.native.shaders.interface import Resource, Shader
from pcf_xdsl.native.vulkan.arrays import Array
from pcf_xdsl.native.vulkan.loader import DeviceError
from pcf_xdsl.native.vulkan.memory import Buffer, Bytes, Memory, Transfer, bytes_of
from pcf_xdsl.native.vulkan.requirements import require_at_most
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import round_up


@dataclass(frozen=True)
class Binding:
    """The variables that share a set and a binding."""

    resources: tuple[Resource, ...]
    is_storage: bool
    is_written: bool
    extent: int | None
    """How many bytes the shader can reach. None if it ends in a runtime array."""


def bindings_of(shader: Shader) -> list[Binding]:
    sharing: dict[object, list[Resource]] = {}
    for each in shader.resources:
        if each.slot is not None:
            sharing.setdefault((each.slot, each.variable.is_storage_buffer), []).append(each)
    return [
        Binding(
            tuple(resources),
            resources[0].variable.is_storage_buffer,
            any(each.is_written for each in resources),
            None
            if any(each.layout.open_ended for each in resources)
            else max(each.layout.size for each in resources),
        )
        for resources in sharing.values()
    ]


class Range(NamedTuple):
    buffer: Buffer
    offset: int
    size: int


class _HostArray(NamedTuple):
    address: int
    number: int
    """Of its binding."""
    bytes: Bytes


@dataclass
class Placement:
    ranges: dict[int, Range] = field(default_factory=dict[int, Range])
    """By the binding's number."""
    inward: list[Transfer] = field(default_factory=list[Transfer])
    outward: list[Transfer] = field(default_factory=list[Transfer])


def _overlapping(arrays: list[_HostArray], bindings: Sequence[Binding]) -> list[list[_HostArray]]:
    """The arrays that must share a buffer for a write to one to show in the others."""
    groups: list[list[_HostArray]] = []
    end = 0
    for array in sorted(arrays):
        if array.address >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, array.address + array.bytes.size)
    parts: list[list[_HostArray]] = []
    for group in groups:
        is_written = any(bindings[each.number].is_written for each in group)
        parts += [group] if is_written else [[each] for each in group]
    return parts


def place(
    memory: Memory,
    bindings: Sequence[Binding],
    arrays: Mapping[Resource, NDArray[Any] | DeviceArray],
) -> Placement:
    hardware, placement = memory.queue.hardware, Placement()
    on_host: list[_HostArray] = []
    sizes: list[int] = []
    for number, binding in enumerate(bindings):
        array, what = arrays[binding.resources[0]], binding.resources[0].description
        # Drivers read a uniform buffer 16 bytes at a time.
        grain = 1 if binding.is_storage else 16
        sizes.append(array.nbytes if binding.extent is None else round_up(binding.extent, grain))
        most = hardware.limits[f"max{_kind(binding)}BufferRange"]
        require_at_most(hardware, sizes[-1], most, f"the size in bytes of {what}", "split it")
        if isinstance(array, Array) and array.memory is memory:
            placement.ranges[number] = Range(array.buffer, 0, sizes[-1])
        elif isinstance(array, DeviceArray):
            raise TypeError(f"{what} is in the memory of another device; pass its numpy()")
        elif array.size:
            on_host.append(_HostArray(array.ctypes.data, number, bytes_of(array)[: binding.extent]))
        else:
            placement.ranges[number] = Range(memory.scratch(number, 0), 0, 0)

    for group in _overlapping(on_host, bindings):
        first = group[0]
        size = max(each.address - first.address + sizes[each.number] for each in group)
        buffer, filled = memory.scratch(first.number, size), 0
        for address, number, host in group:
            binding, offset = bindings[number], address - first.address
            if offset % (step := hardware.limits[f"min{_kind(binding)}BufferOffsetAlignment"]):
                raise DeviceError(
                    f"{binding.resources[0].description} starts {offset} bytes into "
                    f"{bindings[first.number].resources[0].description}, but on {hardware.name} "
                    f"arrays that overlap must be a multiple of {step} bytes apart; copy one"
                )
            placement.ranges[number] = Range(buffer, offset, sizes[number])
            if offset + host.size > filled:
                placement.inward.append(Transfer(host[filled - offset :], buffer, filled))
                filled = offset + host.size
            if binding.is_written:
                placement.outward.append(Transfer(host, buffer, offset))
    return placement


def _kind(binding: Binding) -> str:
    return "Storage" if binding.is_storage else "Uniform"
