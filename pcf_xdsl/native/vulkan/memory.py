"""Buffers, and moving bytes between them and the host.

A GPU with memory of its own gets each buffer there, and bytes travel through a second, *staging*
buffer in the host's memory. Other devices work in the buffer that the host maps.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pcf_xdsl.native.vulkan.loader import DeviceError, vk
from pcf_xdsl.native.vulkan.queue import Queue
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import round_up

Bytes = NDArray[np.uint8]

_LOCAL: int = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_CACHED: int = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
# Vulkan promises every buffer such a type, and it needs no flushing.
_MAPPABLE: int = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_ORDINARY = _LOCAL | _CACHED | _MAPPABLE
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_GRAIN = 256
_ALWAYS_KEPT = 2**26
"""A scratch buffer larger than this goes when a call needs under a quarter of it."""
_serials = count()


def memory_types(flags: Sequence[int], allowed: int, mapped: bool) -> list[int]:
    """Which of the types with these `flags` to try, in order. `allowed` has a bit for each."""
    needed, liked = (_MAPPABLE, _CACHED) if mapped else (0, _LOCAL)
    usable = (
        index
        for index, each in enumerate(flags)
        if allowed >> index & 1 and each & needed == needed and not each & ~_ORDINARY
    )
    return sorted(usable, key=lambda index: not flags[index] & liked)


def bytes_of(array: NDArray[Any]) -> Bytes:
    """A view of a contiguous array."""
    return np.asarray(array).reshape(-1).view(np.uint8)


class Buffer:
    def __init__(self, queue: Queue, size: int, mapped: bool) -> None:
        hardware, device = queue.hardware, queue.device
        self.size = round_up(max(size, 1), _GRAIN)
        if self.size > (most := hardware.limits["maxMemoryAllocationSize"]):
            raise DeviceError(
                f"{hardware.name} cannot hold an array of {size} bytes; its limit is {most}"
            )
        self.serial = next(_serials)
        """Unlike a handle, it is never used again."""
        self.handle = queue.create(self, "Buffer", size=self.size, usage=_USAGE)
        needs = vk.vkGetBufferMemoryRequirements(device, self.handle)
        offer = vk.vkGetPhysicalDeviceMemoryProperties(hardware.handle)
        types = [offer.memoryTypes[index] for index in range(offer.memoryTypeCount)]
        flags = [each.propertyFlags for each in types]
        for index in memory_types(flags, needs.memoryTypeBits, mapped):
            if needs.size > offer.memoryHeaps[types[index].heapIndex].size:
                continue
            info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
            try:
                memory = vk.vkAllocateMemory(device, info, None)
                break
            except vk.VkErrorOutOfDeviceMemory:
                continue
        else:
            raise vk.VkErrorOutOfDeviceMemory
        queue.tie(self, vk.vkFreeMemory, memory)
        vk.vkBindBufferMemory(device, self.handle, memory, 0)
        window = vk.vkMapMemory(device, memory, 0, self.size, 0) if mapped else b""
        self.bytes: Bytes = np.frombuffer(window, np.uint8)
        """Empty unless it is mapped. No view of this may outlive the buffer."""


class Transfer(NamedTuple):
    host: Bytes
    buffer: Buffer
    offset: int = 0


class Memory:
    """Its callers hold the queue's lock."""

    def __init__(self, queue: Queue, is_staged: bool) -> None:
        self.queue, self._is_staged = queue, is_staged
        self._scratch: dict[tuple[str, int], Buffer] = {}

    def allocate(self, size: int) -> Buffer:
        return Buffer(self.queue, size, mapped=not self._is_staged)

    def scratch(self, number: int, size: int) -> Buffer:
        """A buffer for this call alone, which later calls use again."""
        return self._kept(("array", number), size, mapped=not self._is_staged)

    def release(self) -> None:
        self._scratch.clear()

    def _kept(self, key: tuple[str, int], size: int, mapped: bool) -> Buffer:
        kept = self._scratch.pop(key, None)
        if kept is None or not size <= kept.size <= max(4 * size, _ALWAYS_KEPT):
            # Frees the old one first.
            kept = None
            kept = Buffer(self.queue, size, mapped)
        self._scratch[key] = kept
        return kept

    def copy(self, inward: Sequence[Transfer] = (), outward: Sequence[Transfer] = ()) -> None:
        if self._is_staged:
            with self.running(inward, outward):
                return
        _write(inward)
        _read(outward)

    @contextmanager
    def running(self, inward: Sequence[Transfer], outward: Sequence[Transfer]) -> Generator[Any]:
        """A command buffer that runs after the `inward` transfers and before the `outward` ones."""
        near_inward, near_outward = self._near_host(inward), self._near_host(outward)
        _write(near_inward)
        with self.queue.running() as commands:
            if self._is_staged:
                _record_copies(commands, near_inward, inward)
                self.queue.barrier()
            yield commands
            if self._is_staged:
                self.queue.barrier()
                _record_copies(commands, outward, near_outward)
        _read(near_outward)

    def _near_host(self, transfers: Sequence[Transfer]) -> Sequence[Transfer]:
        if not self._is_staged:
            return transfers
        return [
            Transfer(each.host, self._kept(("staging", number), each.host.size, mapped=True))
            for number, each in enumerate(transfers)
        ]


def _write(transfers: Sequence[Transfer]) -> None:
    for host, buffer, offset in transfers:
        buffer.bytes[offset : offset + host.size] = host


def _read(transfers: Sequence[Transfer]) -> None:
    for host, buffer, offset in transfers:
        host[:] = buffer.bytes[offset : offset + host.size]


def _record_copies(commands: Any, sources: Sequence[Transfer], targets: Sequence[Transfer]) -> None:
    for source, target in zip(sources, targets, strict=True):
        if source.host.size:
            region = vk.VkBufferCopy(source.offset, target.offset, source.host.size)
            vk.vkCmdCopyBuffer(commands, source.buffer.handle, target.buffer.handle, 1, region)
