"""An open device, and the one queue on which all its work runs in order."""

import os
import threading
import weakref
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from pcf_xdsl.native.vulkan.hardware import Hardware, enabled_features
from pcf_xdsl.native.vulkan.loader import DeviceError, reporting, vk

_DEVICE_STAGES = vk.VK_PIPELINE_STAGE_TRANSFER_BIT | vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
_WRITES = vk.VK_ACCESS_TRANSFER_WRITE_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT
_READS = (
    vk.VK_ACCESS_TRANSFER_READ_BIT
    | vk.VK_ACCESS_SHADER_READ_BIT
    | vk.VK_ACCESS_UNIFORM_READ_BIT
    | vk.VK_ACCESS_HOST_READ_BIT
)


class Queue:
    """It stays open until the process ends."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self._lock = threading.RLock()
        with self.locked():
            self._open()

    def _open(self) -> None:
        physical = self.hardware.handle
        families = enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(physical))
        family = next((i for i, f in families if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT), None)
        if family is None:
            raise DeviceError(f"{self.hardware.name} cannot compute; choose another device")
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        features = enabled_features(self.hardware)
        info = vk.VkDeviceCreateInfo(
            pNext=features[0],
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=list(self.hardware.extensions),
        )
        self.device: Any = vk.vkCreateDevice(physical, info, None)
        self._queue = vk.vkGetDeviceQueue(self.device, family, 0)
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = self.create(self, "CommandPool", flags=flags, queueFamilyIndex=family)
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(self.device, info)[0]
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._submit = vk.VkSubmitInfo(pCommandBuffers=[self._commands])
        self._barrier = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_READS | _WRITES)

    def create(self, owner: object, kind: str, **fields: Any) -> Any:
        """A Vulkan object, such as a "Buffer", that is destroyed when `owner` is collected."""
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        handle = getattr(vk, f"vkCreate{kind}")(self.device, info, None)
        self.tie(owner, getattr(vk, f"vkDestroy{kind}"), handle)
        return handle

    def tie(self, owner: object, destroy: Any, handle: Any) -> None:
        # This needs no lock: work is over when its call returns, and the call holds the owner.
        process = self.hardware.process
        weakref.finalize(owner, _destroy, process, destroy, self.device, handle).atexit = False

    @contextmanager
    def locked(self) -> Generator[None]:
        if os.getpid() != self.hardware.process:
            raise DeviceError(
                "a Vulkan driver does not work after a fork; "
                'start processes with multiprocessing.get_context("spawn")'
            )
        with self._lock, reporting(self.hardware.name):
            yield

    @contextmanager
    def running(self) -> Generator[Any]:
        """A command buffer, which has run when the block ends. The caller holds the lock."""
        vk.vkResetCommandBuffer(self._commands, 0)
        vk.vkBeginCommandBuffer(self._commands, self._begin)
        yield self._commands
        self.barrier()
        vk.vkEndCommandBuffer(self._commands)
        try:
            vk.vkQueueSubmit(self._queue, 1, self._submit, None)
        finally:
            vk.vkQueueWaitIdle(self._queue)

    def barrier(self) -> None:
        """Later commands, of later submissions too, and the host see what earlier ones wrote."""
        later = _DEVICE_STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(
            self._commands, _DEVICE_STAGES, later, 0, 1, self._barrier, 0, None, 0, None
        )


def _destroy(process: int, destroy: Any, device: Any, handle: Any) -> None:
    if os.getpid() == process:
        destroy(device, handle, None)
