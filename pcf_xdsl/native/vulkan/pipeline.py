"""A shader compiled for a device, and its launches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, SymbolRefAttr, i32

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.structure import ModeOp
from pcf_xdsl.formats.spirv_binary.words import Binary
from pcf_xdsl.formats.spirv_binary.writer import write_binary
from pcf_xdsl.native.shaders.arguments import Launch, checked_launch
from pcf_xdsl.native.shaders.interface import Shader, reached_functions
from pcf_xdsl.native.vulkan import requirements
from pcf_xdsl.native.vulkan.bindings import Binding, Range, bindings_of, place
from pcf_xdsl.native.vulkan.guards import Guards
from pcf_xdsl.native.vulkan.loader import vk
from pcf_xdsl.native.vulkan.memory import Memory
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import round_up

_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE


def _keep_entry_point(shader: Shader, module: spirv.ModuleOp, bindings: Sequence[Binding]) -> None:
    """Leave it alone in `module`, a copy, with its buffers numbered from 0 in set 0.

    Neither another entry point nor a high set or binding can then exceed what the device offers.
    """
    functions = reached_functions(Interface(shader.module), shader.entry.fn.string_value())
    addresses = (op for each in functions for op in walk(each) if isinstance(op, spirv.AddressOfOp))
    used = {op.variable for op in addresses}
    numbers = {r.variable: n for n, binding in enumerate(bindings) for r in binding.resources}
    for original, op in list(zip(shader.module.body.ops, module.body.ops, strict=True)):
        if isinstance(original, spirv.GlobalVariableOp):
            is_kept = SymbolRefAttr(original.sym_name) in used
            if original in numbers:
                op.properties["descriptor_set"] = IntegerAttr(0, i32)
                op.properties["binding"] = IntegerAttr(numbers[original], i32)
        elif isinstance(op, spirv.EntryPointOp):
            is_kept = original is shader.entry
            op.interface = type(op.interface)(each for each in op.interface if each in used)
        elif isinstance(op, ModeOp):
            # Vulkan takes the subgroup size from the pipeline.
            is_kept = op.fn == shader.entry.fn and op.execution_mode.text != "SubgroupSize"
        else:
            is_kept = not isinstance(original, spirv.FuncOp) or original in functions
        if not is_kept:
            op.detach()


def _descriptor_type(binding: Binding) -> int:
    if binding.is_storage:
        return vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
    return vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER


class Pipeline:
    """A shader compiled for one device by `Device.load`. Call it as you would `dispatch`.

    A call returns when the device is done. Calls from several threads take turns.

    Raises:
        TypeError, ValueError: An argument of a call does not fit the shader.
        DeviceError: The device cannot do what is asked.
        DiagnosticException: An access was out of bounds. The message names the op.

    Example:
        >>> run = choose_device().load(pcf_xdsl.parse_file("examples/shader.spv"))
        >>> run(groups=(1,), buffers={(0, 0): (x := np.array([3], np.uint32))}, push_constants=[1])
        >>> x.tolist()
        [7]
    """

    def __init__(self, memory: Memory, shader: Shader, check_bounds: bool = True) -> None:
        self.shader, self._memory, self._queue = shader, memory, memory.queue
        self._bindings = bindings_of(shader)
        self._pushed = next((each for each in shader.resources if each.slot is None), None)
        self._push_size = round_up(self._pushed.layout.size, 4) if self._pushed else 0
        self._described: dict[int, tuple[int, int, int]] = {}

        hardware, module = self._queue.hardware, shader.module.clone()
        origins = dict(zip(walk(module), walk(shader.module), strict=True))
        _keep_entry_point(shader, module, self._bindings)
        binary = Binary("shader", code := write_binary(module))
        requirements.check_features(hardware, module, binary)
        subgroup_size = requirements.subgroup_size_to_ask(hardware, shader, binary)
        may_cut = bool(hardware.loop_limit) and any(each.name == "LoopMerge" for each in binary)
        self._guards = guards = Guards(
            *(shader, module, origins, hardware, len(self._bindings)),
            check_bounds=check_bounds,
            may_cut_loops=may_cut,
        )
        if guards.status is not None:
            self._bindings.append(Binding((guards.status,), True, True, guards.status.layout.size))
        requirements.check_sizes(hardware, shader, module, [b.is_storage for b in self._bindings])
        if guards.has_changed:
            code = write_binary(module)
        with self._queue.locked():
            self._lay_out()
            self._compile(code, subgroup_size)

    def _lay_out(self) -> None:
        queue, types = self._queue, list(map(_descriptor_type, self._bindings))
        slots = [
            vk.VkDescriptorSetLayoutBinding(number, type, descriptorCount=1, stageFlags=_COMPUTE)
            for number, type in enumerate(types)
        ]
        layouts = [queue.create(self, "DescriptorSetLayout", pBindings=slots)]
        pushed = [vk.VkPushConstantRange(_COMPUTE, 0, self._push_size)] * bool(self._push_size)
        self._layout = queue.create(
            self, "PipelineLayout", pSetLayouts=layouts, pPushConstantRanges=pushed
        )
        # A pool cannot be empty.
        sizes = [vk.VkDescriptorPoolSize(t, 1) for t in types or [vk.VK_DESCRIPTOR_TYPE_SAMPLER]]
        pool = queue.create(self, "DescriptorPool", maxSets=1, pPoolSizes=sizes)
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        self._sets = vk.vkAllocateDescriptorSets(queue.device, info)

    def _compile(self, code: bytes, subgroup_size: int | None) -> None:
        queue, size, flags = self._queue, None, 0
        if subgroup_size is not None:
            size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
                requiredSubgroupSize=subgroup_size
            )
            can_fill = "computeFullSubgroups" in queue.hardware.features
            if can_fill and self.shader.local_size[0] % subgroup_size == 0:
                flags = vk.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=size,
            flags=flags,
            stage=_COMPUTE,
            module=queue.create(self, "ShaderModule", codeSize=len(code), pCode=code),
            pName=self.shader.entry.fn.string_value(),
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
        self._pipeline = vk.vkCreateComputePipelines(queue.device, None, 1, info, None)[0]
        queue.tie(self, vk.vkDestroyPipeline, self._pipeline)

    def __call__(
        self,
        groups: Sequence[int],
        buffers: Mapping[tuple[int, int], Any],
        push_constants: Any = None,
    ) -> None:
        launch = checked_launch(self.shader, groups, buffers, push_constants, None)
        if 0 not in launch.groups:
            self.run(launch)

    def run(self, launch: Launch) -> None:
        """With arguments that are checked already."""
        hardware = self._queue.hardware
        counts = zip("xyz", launch.groups, hardware.limits["maxComputeWorkGroupCount"], strict=True)
        for axis, count, most in counts:
            what, advice = f"the number of groups along {axis}", "give each group more work"
            requirements.require_at_most(hardware, count, most, what, advice)
        arrays, status = dict(launch.arrays), self._guards.new_status(launch.arrays)
        if self._guards.status is not None:
            arrays[self._guards.status] = status
        with self._queue.locked():
            placement = place(self._memory, self._bindings, arrays)
            for number, where in placement.ranges.items():
                self._describe(number, where)
            with self._memory.running(placement.inward, placement.outward) as commands:
                vk.vkCmdBindPipeline(commands, _BIND_POINT, self._pipeline)
                vk.vkCmdBindDescriptorSets(
                    commands, _BIND_POINT, self._layout, 0, 1, self._sets, 0, None
                )
                if self._pushed is not None and (size := self._push_size):
                    data = np.asarray(launch.arrays[self._pushed]).tobytes().ljust(size, b"\0")
                    values = vk.ffi.from_buffer(data)
                    vk.vkCmdPushConstants(commands, self._layout, _COMPUTE, 0, size, values)
                vk.vkCmdDispatch(commands, *launch.groups)
        self._guards.raise_failure(status)

    def _describe(self, number: int, where: Range) -> None:
        """Points the binding's descriptor at the range, unless it does already."""
        buffer, offset, size = where
        if self._described.get(number) == (buffer.serial, offset, size):
            return
        if size == 0 and "nullDescriptor" in self._queue.hardware.features:
            info = vk.VkDescriptorBufferInfo(range=2**64 - 1)
        else:
            # A range cannot be empty. One byte holds no element of a wider type.
            info = vk.VkDescriptorBufferInfo(buffer.handle, offset, size or 1)
        write = vk.VkWriteDescriptorSet(
            dstSet=self._sets[0],
            dstBinding=number,
            descriptorType=_descriptor_type(self._bindings[number]),
            pBufferInfo=[info],
        )
        vk.vkUpdateDescriptorSets(self._queue.device, 1, write, 0, None)
        self._described[number] = buffer.serial, offset, size
