"""SPIR-V's enumerations, and the attributes that are only carried along."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.context import Context
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.support.xdsl_private import parse_verbatim


# IRDL compares and hashes a base class's parameters only if that class is a dataclass.
@dataclass(frozen=True, init=False)
class KeywordAttr(ParametrizedAttribute):
    """One case of an enumeration, or several flags joined by `|`: `#spirv.scope<Device>`."""

    CASES: ClassVar[str] = ""
    """The valid cases. Empty where vendors keep adding to the list and any name is read."""
    FLAGS: ClassVar[bool] = False

    value: StringAttr

    @classmethod
    def of(cls, text: str) -> Self:
        return cls.new([StringAttr(text)])

    @property
    def text(self) -> str:
        return self.value.data

    def __contains__(self, flag: str) -> bool:
        return flag in self.text.split("|")

    def verify(self) -> None:
        for case in self.text.split("|") if self.FLAGS else [self.text]:
            if not case.isidentifier() or (self.CASES and case not in self.CASES.split()):
                raise VerifyException(f"'{case}' is not a case of #{self.name}")

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Self:
        start = parser.pos
        cases = [parser.parse_identifier()]
        while parser.parse_optional_punctuation("|"):
            cases.append(parser.parse_identifier())
        return cls._read(parser, "|".join(cases), start)

    @classmethod
    def parse_quoted(cls, parser: AttrParser) -> Self:
        start = parser.pos
        return cls._read(parser, parser.parse_str_literal().replace(" ", ""), start)

    @classmethod
    def _read(cls, parser: AttrParser, text: str, start: int) -> Self:
        try:
            return cls.of(text)
        except VerifyException as error:
            parser.raise_error(str(error), start)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return cls.parse_bare(parser).parameters

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.text}>")


@irdl_attr_definition
class AddressingModelAttr(KeywordAttr):
    name = "spirv.addressing_model"
    CASES: ClassVar[str] = "Logical Physical32 Physical64 PhysicalStorageBuffer64"


@irdl_attr_definition
class MemoryModelAttr(KeywordAttr):
    name = "spirv.memory_model"
    CASES: ClassVar[str] = "Simple GLSL450 OpenCL Vulkan"


@irdl_attr_definition
class StorageClassAttr(KeywordAttr):
    """The memory that a variable, or what a pointer points at, is in.

    Example:
        ```mlir
        #spirv.storage_class<Workgroup>
        ```
    """

    name = "spirv.storage_class"
    CASES: ClassVar[str] = """
        UniformConstant Input Uniform Output Workgroup CrossWorkgroup Private Function Generic
        PushConstant AtomicCounter Image StorageBuffer PhysicalStorageBuffer CallableDataKHR
        IncomingCallableDataKHR RayPayloadKHR HitAttributeKHR IncomingRayPayloadKHR
        ShaderRecordBufferKHR TaskPayloadWorkgroupEXT CodeSectionINTEL DeviceOnlyINTEL HostOnlyINTEL
    """


@irdl_attr_definition
class FunctionControlAttr(KeywordAttr):
    name = "spirv.function_control"
    CASES: ClassVar[str] = "None Inline DontInline Pure Const OptNoneINTEL"
    FLAGS: ClassVar[bool] = True


@irdl_attr_definition
class SelectionControlAttr(KeywordAttr):
    name = "spirv.selection_control"
    CASES: ClassVar[str] = "None Flatten DontFlatten"
    FLAGS: ClassVar[bool] = True


@irdl_attr_definition
class LoopControlAttr(KeywordAttr):
    name = "spirv.loop_control"
    CASES: ClassVar[str] = """
        None Unroll DontUnroll DependencyInfinite DependencyLength MinIterations MaxIterations
        IterationMultiple PeelCount PartialCount InitiationIntervalINTEL LoopCoalesceINTEL
        MaxConcurrencyINTEL MaxInterleavingINTEL DependencyArrayINTEL SpeculatedIterationsINTEL
        PipelineEnableINTEL NoFusionINTEL
    """
    FLAGS: ClassVar[bool] = True


@irdl_attr_definition
class MemoryAccessAttr(KeywordAttr):
    name = "spirv.memory_access"
    CASES: ClassVar[str] = """
        None Volatile Aligned Nontemporal MakePointerAvailable MakePointerVisible
        NonPrivatePointer AliasScopeINTELMask NoAliasINTELMask
    """
    FLAGS: ClassVar[bool] = True


@irdl_attr_definition
class MemorySemanticsAttr(KeywordAttr):
    name = "spirv.memory_semantics"
    CASES: ClassVar[str] = """
        None Acquire Release AcquireRelease SequentiallyConsistent UniformMemory SubgroupMemory
        WorkgroupMemory CrossWorkgroupMemory AtomicCounterMemory ImageMemory OutputMemory
        MakeAvailable MakeVisible Volatile
    """
    FLAGS: ClassVar[bool] = True


@irdl_attr_definition
class ScopeAttr(KeywordAttr):
    name = "spirv.scope"
    CASES: ClassVar[str] = (
        "CrossDevice Device Workgroup Subgroup Invocation QueueFamily ShaderCallKHR"
    )


@irdl_attr_definition
class ExecutionModelAttr(KeywordAttr):
    name = "spirv.execution_model"


@irdl_attr_definition
class ExecutionModeAttr(KeywordAttr):
    name = "spirv.execution_mode"


@irdl_attr_definition
class GroupOperationAttr(KeywordAttr):
    name = "spirv.group_operation"


@irdl_attr_definition
class PackedVectorFormatAttr(KeywordAttr):
    name = "spirv.packed_vector_format"
    CASES: ClassVar[str] = "PackedVectorFormat4x8Bit"


@dataclass(frozen=True, init=False)
class VerbatimAttr(ParametrizedAttribute):
    """An attribute or type whose `<...>` is kept as text, since nothing here computes with it."""

    body: StringAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return [StringAttr(parse_verbatim(parser))]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.body.data}>", indent=0)


@irdl_attr_definition
class VerCapExtAttr(VerbatimAttr):
    """`#spirv.vce<v1.3, [Shader], [SPV_KHR_8bit_storage]>`: version, capabilities, extensions."""

    name = "spirv.vce"

    @classmethod
    def of(
        cls, version: tuple[int, int], capabilities: Iterable[str], extensions: Iterable[str]
    ) -> Self:
        lists = (f"[{', '.join(dict.fromkeys(names))}]" for names in (capabilities, extensions))
        return cls.new([StringAttr(", ".join([f"v{version[0]}.{version[1]}", *lists]))])

    def parts(self) -> tuple[tuple[int, int], list[str], list[str]]:
        """What `of` takes."""
        found = re.fullmatch(r"\s*v(\d)\.(\d)\s*,\s*\[(.*)]\s*,\s*\[(.*)]\s*", self.body.data, re.S)
        if found is None:
            raise VerifyException(f"{self} is not a version, capabilities and extensions")
        capabilities, extensions = (re.findall(r"\w+", names) for names in found.group(3, 4))
        return (int(found[1]), int(found[2])), capabilities, extensions


@irdl_attr_definition
class LinkageAttr(VerbatimAttr):
    name = "spirv.linkage_attributes"

    @classmethod
    def of(cls, name: str, kind: str) -> Self:
        return cls.new([StringAttr(f"linkage_name = {StringAttr(name)}, linkage_type = <{kind}>")])

    def parts(self) -> tuple[str, str]:
        """What `of` takes."""
        name = re.search(r'"(?:[^"\\]|\\.)*"', self.body.data)
        kind = name and re.search(r"<\s*(\w+)", self.body.data.replace(name[0], ""))
        if not (name and kind):
            raise VerifyException(f"{self} is not a name and a kind of linkage")
        return Parser(Context(), name[0]).parse_str_literal(), kind[1]


@irdl_attr_definition
class RoundingModeAttr(VerbatimAttr):
    name = "spirv.fp_rounding_mode"


_CARRIED = """
    decoration entry_point_abi fastmath_mode image_operands interface_var_abi
    resource_limits target_env
"""

ATTRIBUTES: list[type[Attribute]] = [
    *KeywordAttr.__subclasses__(),
    VerCapExtAttr,
    LinkageAttr,
    RoundingModeAttr,
    *(
        irdl_attr_definition(type(name, (VerbatimAttr,), {"name": f"spirv.{name}"}))
        for name in _CARRIED.split()
    ),
]
