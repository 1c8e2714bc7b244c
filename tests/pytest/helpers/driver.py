"""The least Vulkan that runs a binary, to compare two binaries on a driver."""

from functools import cache

import numpy as np
import pytest


@cache
def _device():
    try:
        import vulkan as vk

        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        physical = vk.vkEnumeratePhysicalDevices(instance)[0]
    except Exception as error:
        pytest.skip(f"no Vulkan driver: {error!r}")
    queues = [vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0])]
    features = vk.vkGetPhysicalDeviceFeatures(physical)
    info = vk.VkDeviceCreateInfo(pQueueCreateInfos=queues, pEnabledFeatures=[features])
    types = vk.vkGetPhysicalDeviceMemoryProperties(physical).memoryTypes
    mappable = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
    memory = next(i for i, each in enumerate(types) if each.propertyFlags & mappable == mappable)
    return vk, vk.vkCreateDevice(physical, info, None), memory


def run_on_driver(binary, *arrays, groups=1):
    """What the shader's `main` leaves in copies of the storage buffers 0, 1... of set 0."""
    vk, device, memory_type = _device()
    kind, compute = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_SHADER_STAGE_COMPUTE_BIT

    def create(name, **fields):
        info = getattr(vk, f"Vk{name}CreateInfo")(**fields)
        return getattr(vk, f"vkCreate{name}")(device, info, None)

    bindings = [
        vk.VkDescriptorSetLayoutBinding(i, kind, descriptorCount=1, stageFlags=compute)
        for i in range(len(arrays))
    ]
    set_layout = create("DescriptorSetLayout", pBindings=bindings)
    layout = create("PipelineLayout", pSetLayouts=[set_layout])
    module = create("ShaderModule", codeSize=len(binary), pCode=binary)
    stage = vk.VkPipelineShaderStageCreateInfo(stage=compute, module=module, pName="main")
    info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
    pipeline = vk.vkCreateComputePipelines(device, None, 1, [info], None)[0]
    sizes = [vk.VkDescriptorPoolSize(kind, len(arrays))]
    pool = create("DescriptorPool", maxSets=1, pPoolSizes=sizes)
    info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[set_layout])
    descriptors = vk.vkAllocateDescriptorSets(device, info)[0]

    results = []
    for binding, array in enumerate(arrays):
        buffer = create("Buffer", size=array.nbytes, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
        size = vk.vkGetBufferMemoryRequirements(device, buffer).size
        info = vk.VkMemoryAllocateInfo(allocationSize=size, memoryTypeIndex=memory_type)
        memory = vk.vkAllocateMemory(device, info, None)
        vk.vkBindBufferMemory(device, buffer, memory, 0)
        results.append(
            np.frombuffer(vk.vkMapMemory(device, memory, 0, array.nbytes, 0), array.dtype)
        )
        results[-1][:] = array
        where = [vk.VkDescriptorBufferInfo(buffer, 0, array.nbytes)]
        write = vk.VkWriteDescriptorSet(
            dstSet=descriptors, dstBinding=binding, descriptorType=kind, pBufferInfo=where
        )
        vk.vkUpdateDescriptorSets(device, 1, [write], 0, None)

    info = vk.VkCommandBufferAllocateInfo(commandPool=create("CommandPool"), commandBufferCount=1)
    commands, point = (
        vk.vkAllocateCommandBuffers(device, info)[0],
        vk.VK_PIPELINE_BIND_POINT_COMPUTE,
    )
    vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
    vk.vkCmdBindPipeline(commands, point, pipeline)
    vk.vkCmdBindDescriptorSets(commands, point, layout, 0, 1, [descriptors], 0, None)
    vk.vkCmdDispatch(commands, groups, 1, 1)
    vk.vkEndCommandBuffer(commands)
    queue = vk.vkGetDeviceQueue(device, 0, 0)
    vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)
    vk.vkQueueWaitIdle(queue)
    return [result.copy() for result in results]
