"""Whether a device can run a shader. A driver may crash on one that it cannot."""

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.ir import Attribute, Operation

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.atomics import AtomicAccessOp
from pcf_xdsl.dialects.spirv.constraints import FLOAT, INTS, NUMBERS
from pcf_xdsl.dialects.spirv.groups import SubgroupOp
from pcf_xdsl.dialects.spirv.structure import ExecutionModeIdOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.words import Binary
from pcf_xdsl.formats.spirv_binary.writer.types import is_block
from pcf_xdsl.native.shaders.interface import Shader
from pcf_xdsl.native.vulkan.hardware import SUBGROUP_FAMILIES, Hardware
from pcf_xdsl.native.vulkan.loader import DeviceError
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of, round_up

MAX_PRIVATE_BYTES = 2**18
"""For one invocation. Vulkan states no limit, but a driver on the CPU overflows its stack."""

_FLOAT_MODES = (
    "DenormPreserve",
    "DenormFlushToZero",
    "SignedZeroInfNanPreserve",
    "RoundingModeRTE",
    "RoundingModeRTZ",
)
_FEATURE_OF = {
    **dict.fromkeys(["Shader", "Matrix"]),
    # What these need depends on the width and the storage class, so their ops are looked at.
    **dict.fromkeys(_FLOAT_MODES),
    **{name: name for name in SUBGROUP_FAMILIES},
    **{name: f"shader{name}" for name in ("Float16", "Float64", "Int8", "Int16", "Int64")},
    **{
        f"{kind}BufferArray{how}Indexing": f"shader{kind}BufferArray{how}Indexing"
        for kind in ("Uniform", "Storage")
        for how in ("Dynamic", "NonUniform")
    },
    **{
        name: name[0].lower() + name[1:].removesuffix("KHR")
        for name in grammar.CAPABILITY.numbers
        if name.startswith(("Storage", "UniformAnd", "Variable", "Runtime", "Vulkan", "Workgroup"))
        and not name.endswith("Indexing")
    },
    **{name: "shaderIntegerDotProduct" for name in grammar.CAPABILITY.numbers if "Dot" in name},
    **{
        f"AtomicFloat{width}{kind}EXT": f"shaderBufferFloat{width}Atomic{kind}"
        for width in (16, 32, 64)
        for kind in ("Add", "MinMax")
    },
    "Int64Atomics": "shaderBufferInt64Atomics",
    "StorageUniform16": "uniformAndStorageBuffer16BitAccess",
    "ShaderNonUniform": None,
}
"""The Vulkan feature that a capability needs. One that is not here cannot be turned on."""
_EXTENSIONS: dict[str, str | None] = {
    **{extension: None for _, extension in grammar.CAPABILITY_SOURCES.values() if extension},
    "SPV_KHR_storage_buffer_storage_class": None,
    "SPV_KHR_no_integer_wrap_decoration": None,
    "SPV_KHR_subgroup_uniform_control_flow": "shaderSubgroupUniformControlFlow",
}
"""The same for SPIR-V's extensions, less what their capabilities ask for."""


def _declared_needs(binary: Binary) -> Iterator[tuple[str, str | None]]:
    """What the binary asks for, and the feature for that."""
    for instruction in binary:
        if instruction.name == "Capability":
            name = grammar.CAPABILITY.name(instruction.words[0])
            yield f"the capability {name}", _FEATURE_OF.get(name, "")
        elif instruction.name == "Extension" and instruction.text is not None:
            yield f"the extension {instruction.text}", _EXTENSIONS.get(instruction.text, "")
        elif instruction.name == "MemoryModel":
            return


def _needs_of(op: Operation) -> Iterator[tuple[str, str]]:
    if isinstance(op, AtomicAccessOp):
        pointer = op.operand_types[0]
        assert isinstance(pointer, spirv.PointerType)
        storage, width = pointer.storage_class.text, width_of(pointer.pointee)
        start = "shaderShared" if storage == "Workgroup" else "shaderBuffer"
        what = f"{op.name} on {pointer.pointee} in {storage} memory"
        if storage not in ("Workgroup", "StorageBuffer", "Uniform"):
            yield what, ""
        elif FLOAT.holds(pointer.pointee):
            kind = "Add" if "FAdd" in op.name else "MinMax" if "EXT" in op.name else "s"
            yield what, f"{start}Float{width}Atomic{kind}"
        elif width != 32:
            yield what, f"{start}Int64Atomics" if width == 64 else ""
    elif isinstance(op, SubgroupOp):
        if op.execution_scope.text != "Subgroup":
            yield f"{op.name} on the scope {op.execution_scope.text}", ""
        for type in filter(NUMBERS.holds, op.operand_types):
            if width_of(type) < 32 or (width_of(type) == 64 and INTS.holds(type)):
                yield f"{op.name} on {type}", "shaderSubgroupExtendedTypes"
        if op.name.endswith("Broadcast") and not isinstance(op.operands[1].owner, spirv.ConstantOp):
            yield f"{op.name} from a lane that is not constant", "subgroupBroadcastDynamicId"
    elif isinstance(op, ExecutionModeIdOp):
        yield op.execution_mode.text, "maintenance4"
    elif isinstance(op, spirv.ExecutionModeOp) and (mode := op.execution_mode.text) in _FLOAT_MODES:
        for width in words(op.values):
            yield f"{mode} for f{width}", f"shader{mode}Float{width}"


def check_features(hardware: Hardware, module: spirv.ModuleOp, binary: Binary) -> None:
    if binary.version > (newest := (1, 6) if hardware.version >= (1, 3) else (1, 5)):
        raise DeviceError(
            "the shader is SPIR-V {}.{}, but {} takes up to {}.{}; ".format(
                *binary.version, hardware.name, *newest
            )
            + "compile it for Vulkan 1.2"
        )
    of_ops = (need for op in walk(module) for need in _needs_of(op))
    for what, feature in *of_ops, *_declared_needs(binary):
        if feature is not None and feature not in hardware.features:
            lack = f"{hardware.name} does not have" if feature else "pcf_xdsl cannot run on Vulkan"
            named = f" (the feature {feature})" if feature and feature not in what else ""
            raise DeviceError(f'the shader needs {what}, which {lack}{named}; use device="cpu"')


def require_at_most(hardware: Hardware, asked: int, most: int, what: str, advice: str) -> None:
    if asked > most:
        raise DeviceError(f"{what} is {asked}, but {hardware.name} allows {most}; {advice}")


def _size_on_device(type: Attribute) -> int:
    layout = layout_of(type)
    # A bool takes a word there.
    return max(layout.size, 4 * layout.scalars * layout.has_bool)


def _shared_bytes(shader: Shader) -> int:
    total = 0
    for type in (v.type.pointee for v in shader.variables if v.storage_class == "Workgroup"):
        # Blocks all start at the first byte.
        start = 0 if is_block(type) else round_up(total, layout_of(type).boundary)
        total = max(total, start + _size_on_device(type))
    return total


def _private_bytes(module: spirv.ModuleOp) -> int:
    variables = (op for op in walk(module) if isinstance(op, spirv.VariableOp))
    types = [op.result_types[0] for op in variables]
    types += (op.type for op in module.body.ops if isinstance(op, spirv.GlobalVariableOp))
    return sum(
        _size_on_device(type.pointee)
        for type in types
        if isinstance(type, spirv.PointerType)
        and type.storage_class.text in ("Function", "Private")
    )


def check_sizes(
    hardware: Hardware, shader: Shader, module: spirv.ModuleOp, is_storage: Sequence[bool]
) -> None:
    """`is_storage` has an entry for each binding. The others are uniform buffers."""
    limits = hardware.limits
    pushed = [each.layout.size for each in shader.resources if each.slot is None]
    sizes = zip("xyz", shader.local_size, limits["maxComputeWorkGroupSize"], strict=True)
    for axis, size, most in sizes:
        require_at_most(hardware, size, most, f"the workgroup size along {axis}", "lower it")
    for what, asked, most, advice in [
        (
            "the number of invocations in a workgroup",
            prod(shader.local_size),
            limits["maxComputeWorkGroupInvocations"],
            "use smaller workgroups",
        ),
        (
            "the size of workgroup memory in bytes",
            _shared_bytes(shader),
            limits["maxComputeSharedMemorySize"],
            "use smaller tiles",
        ),
        (
            "the size of an invocation's private memory in bytes",
            _private_bytes(module),
            MAX_PRIVATE_BYTES,
            "keep large arrays in a buffer",
        ),
        (
            "the size of the push constants in bytes",
            sum(pushed),
            limits["maxPushConstantsSize"],
            "move some to a buffer",
        ),
        ("the number of push constant blocks", len(pushed), 1, "join them"),
        (
            "with any that reports failures, the number of storage buffers",
            sum(is_storage),
            limits["maxPerStageDescriptorStorageBuffers"],
            "join some",
        ),
        (
            "the number of uniform buffers",
            len(is_storage) - sum(is_storage),
            limits["maxPerStageDescriptorUniformBuffers"],
            "join some",
        ),
    ]:
        require_at_most(hardware, asked, most, what, advice)


def subgroup_size_to_ask(hardware: Hardware, shader: Shader, binary: Binary) -> int | None:
    """None if the pipeline is to ask for none."""
    features = {feature for _, feature in _declared_needs(binary)}
    if shader.subgroup_size is None and features.isdisjoint(SUBGROUP_FAMILIES):
        return None
    # Unless asked, a driver may run narrower subgroups than it reports.
    size = shader.subgroup_size or hardware.subgroup_size
    offered = hardware.subgroup_sizes or (hardware.subgroup_size,)
    if size not in offered:
        raise DeviceError(
            f"the shader is to run in subgroups of {size}, but those of {hardware.name} have "
            f'{" or ".join(map(str, offered))} lanes; use that many, or use device="cpu"'
        )
    if len(offered) == 1:
        return None
    subgroups = -(-prod(shader.local_size) // size)
    most = hardware.limits["maxComputeWorkgroupSubgroups"]
    what = f"the number of subgroups of {size} in a workgroup"
    require_at_most(hardware, subgroups, most, what, "use smaller workgroups")
    return size
