"""What a physical device offers, as plain data."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pcf_xdsl.native.vulkan.loader import instance, vk

OLDEST_VERSION = 1, 2
KINDS = {2: "discrete", 1: "integrated", 3: "virtual", 0: "other", 4: "cpu"}
"""By `VkPhysicalDeviceType`, the preferred one first."""
SUBGROUP_FAMILIES = (
    "GroupNonUniform",
    *(f"GroupNonUniform{each}" for each in ("Vote", "Arithmetic", "Ballot", "Shuffle")),
    *(f"GroupNonUniform{each}" for each in ("ShuffleRelative", "Clustered", "Quad")),
)
"""The capability of each `VkSubgroupFeatureFlagBits`, from the lowest."""

# Each struct of features, with the version that has it and the extension that does otherwise.
_FEATURES: dict[str, tuple[tuple[int, int] | None, str | None]] = {
    "Vulkan11Features": ((1, 2), None),
    "Vulkan12Features": ((1, 2), None),
    "SubgroupSizeControlFeatures": ((1, 3), "VK_EXT_subgroup_size_control"),
    "ShaderIntegerDotProductFeatures": ((1, 3), "VK_KHR_shader_integer_dot_product"),
    "Maintenance4Features": ((1, 3), "VK_KHR_maintenance4"),
    "Robustness2FeaturesEXT": (None, "VK_EXT_robustness2"),
    "ShaderAtomicFloatFeaturesEXT": (None, "VK_EXT_shader_atomic_float"),
    "ShaderAtomicFloat2FeaturesEXT": (None, "VK_EXT_shader_atomic_float2"),
    "WorkgroupMemoryExplicitLayoutFeaturesKHR": (None, "VK_KHR_workgroup_memory_explicit_layout"),
    "ShaderSubgroupUniformControlFlowFeaturesKHR": (
        None,
        "VK_KHR_shader_subgroup_uniform_control_flow",
    ),
}
# Those that cost time or memory though no shader of ours can use them, or that go with those.
_LEFT_OFF = ("bufferDeviceAddress", "protected", "sparse", "robustImage", "multiview")


@dataclass(frozen=True)
class Hardware:
    handle: Any
    name: str
    kind: str
    version: tuple[int, int]
    limits: Mapping[str, Any]
    """By Vulkan's names, such as `maxComputeWorkGroupSize`."""
    features: frozenset[str]
    """Vulkan's names of the features and properties that are true, and `SUBGROUP_FAMILIES`."""
    extensions: tuple[str, ...]
    """Those that the features need."""
    subgroup_size: int
    subgroup_sizes: tuple[int, ...]
    """Those that a pipeline can ask for. Empty if it cannot ask."""
    loop_limit: int | None
    """After this many rounds of one invocation the driver ends its loops in silence."""
    process: int = field(default_factory=os.getpid)
    """The one that started the driver, whose threads a fork does not copy."""


def _fields(struct: Any) -> dict[str, Any]:
    names = (name for name, _ in vk.ffi.typeof(struct).fields if name not in ("sType", "pNext"))
    return {name: getattr(struct, name) for name in names}


def _chain(names: Iterable[str]) -> list[Any]:
    """Empty structs, each pointing to the next. The list keeps them alive."""
    structs = [getattr(vk, f"VkPhysicalDevice{name}")() for name in names]
    for struct, following in pairwise(structs):
        struct.pNext = vk.ffi.addressof(following)
    return structs


def _feature_chain(version: tuple[int, int], extensions: Collection[str]) -> list[Any]:
    names = (
        name
        for name, (since, extension) in _FEATURES.items()
        if extension in extensions or (since is not None and version >= since)
    )
    return _chain(["Features2", *names])


def enabled_features(hardware: Hardware) -> list[Any]:
    """The chain that turns the features on. One open device serves every shader, so all are."""
    first, *others = chain = _feature_chain(hardware.version, hardware.extensions)
    for struct in first.features, *others:
        for name in _fields(struct):
            setattr(struct, name, name in hardware.features)
    return chain


def _loop_limit(driver: Any) -> int | None:
    if driver.driverID != vk.VK_DRIVER_ID_MESA_LLVMPIPE:
        return None
    major = vk.ffi.string(driver.driverInfo).decode().removeprefix("Mesa ").partition(".")[0]
    return None if major.isdigit() and int(major) >= 26 else 65_535


def _describe(handle: Any) -> Hardware | None:
    basic = vk.vkGetPhysicalDeviceProperties(handle)
    version = min((basic.apiVersion >> 22 & 0x7F, basic.apiVersion >> 12 & 0x3FF), (1, 3))
    if version < OLDEST_VERSION:
        return None
    offered = {each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
    wanted = [name for since, name in _FEATURES.values() if since is None or version < since]
    wanted += ["VK_KHR_portability_subset"]
    extensions = tuple(name for name in wanted if name is not None and name in offered)

    first, *others = _feature_chain(version, extensions)
    vk.vkGetPhysicalDeviceFeatures2(handle, first)
    flags = {name: on for s in (first.features, *others) for name, on in _fields(s).items()}
    names = ["Properties2", "Vulkan11Properties", "DriverProperties", "FloatControlsProperties"]
    names += ["SubgroupSizeControlProperties"] * ("subgroupSizeControl" in flags)
    core, newer, driver, floats, *controls = _chain(names)
    vk.vkGetPhysicalDeviceProperties2(handle, core)

    compute = vk.VK_SHADER_STAGE_COMPUTE_BIT
    families = newer.subgroupSupportedOperations if newer.subgroupSupportedStages & compute else 0
    flags |= {name: families >> bit & 1 for bit, name in enumerate(SUBGROUP_FAMILIES)}
    flags |= {name: on for name, on in _fields(floats).items() if name.startswith("shader")}
    limits = {
        name: tuple(value) if isinstance(value, vk.ffi.CData) else value
        for name, value in _fields(core.properties.limits).items()
    }
    limits["maxMemoryAllocationSize"] = newer.maxMemoryAllocationSize
    sizes: tuple[int, ...] = ()
    for control in controls:
        if flags["subgroupSizeControl"] and control.requiredSubgroupSizeStages & compute:
            low, high = control.minSubgroupSize, control.maxSubgroupSize
            sizes = tuple(2**n for n in range(low.bit_length() - 1, high.bit_length()))
            limits["maxComputeWorkgroupSubgroups"] = control.maxComputeWorkgroupSubgroups
    return Hardware(
        handle,
        basic.deviceName,
        KINDS.get(basic.deviceType, "other"),
        version,
        limits,
        frozenset(name for name, on in flags.items() if on and not name.startswith(_LEFT_OFF)),
        extensions,
        newer.subgroupSize,
        sizes,
        _loop_limit(driver),
    )


def find_hardware() -> list[Hardware]:
    """In the driver's order."""
    try:
        handles: Any = () if instance() is None else vk.vkEnumeratePhysicalDevices(instance())
    except vk.VkErrorInitializationFailed:
        # The loader's word for drivers that found no device of theirs.
        return []
    return [found for found in map(_describe, handles) if found is not None]
