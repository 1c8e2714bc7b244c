"""The instructions and enumerations of compute shaders: one table for reading and writing.

An op of the dialect has the name of its instruction. Its operands are the instruction's `id`s, in
order, and every other kind of operand is the property of that name.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from pcf_xdsl.support.diagnostics import Unsupported


def _numbered(names: str) -> dict[str, int]:
    """`A=3 B C=9` is A 3, B 4 and C 9."""
    numbers: dict[str, int] = {}
    number = -1
    for entry in names.split():
        name, _, given = entry.partition("=")
        number = numbers[name] = int(given, 0) if given else number + 1
    return numbers


class Enumeration:
    """The cases that we know of an operand kind. One that has a `None` is a set of flags."""

    def __init__(self, kind: str, cases: str) -> None:
        self.kind = kind
        self.numbers = _numbered(cases)
        self.names = {number: name for name, number in self.numbers.items()}

    def name(self, word: int) -> str:
        if "None" in self.numbers and not word & ~sum(self.names):
            return "|".join(name for bit, name in self.names.items() if word & bit) or "None"
        if word not in self.names:
            raise Unsupported(f"has the {self.kind} {word}, which is not supported")
        return self.names[word]

    def known_flags(self, word: int) -> str:
        """For hints, which mean the same without the flags that we do not know."""
        return self.name(word & sum(self.names))

    def number(self, text: str) -> int:
        if unknown := [name for name in text.split("|") if name not in self.numbers]:
            raise Unsupported(f"has the {self.kind} {unknown[0]}, which is not supported")
        return sum({self.numbers[name] for name in text.split("|")})


ADDRESSING_MODEL = Enumeration(
    "AddressingModel", "Logical Physical32 Physical64 PhysicalStorageBuffer64=5348"
)
MEMORY_MODEL = Enumeration("MemoryModel", "Simple GLSL450 OpenCL Vulkan")
EXECUTION_MODEL = Enumeration(
    "ExecutionModel",
    """Vertex TessellationControl TessellationEvaluation Geometry Fragment GLCompute Kernel
    RayGenerationKHR=5313 IntersectionKHR AnyHitKHR ClosestHitKHR MissKHR CallableKHR
    TaskEXT=5364 MeshEXT""",
)
EXECUTION_MODE = Enumeration(
    "ExecutionMode",
    """LocalSize=17 LocalSizeId=38 SubgroupUniformControlFlowKHR=4421 DenormPreserve=4459
    DenormFlushToZero SignedZeroInfNanPreserve RoundingModeRTE RoundingModeRTZ
    MaximallyReconvergesKHR=6023""",
)
STORAGE_CLASS = Enumeration(
    "StorageClass",
    "Input=1 Uniform Output Workgroup Private=6 Function PushConstant=9 StorageBuffer=12",
)
DECORATION = Enumeration(
    "Decoration",
    """RelaxedPrecision SpecId Block BufferBlock RowMajor ColMajor ArrayStride MatrixStride
    BuiltIn=11 Restrict=19 Aliased Volatile Coherent=23 NonWritable NonReadable Location=30
    Binding=33 DescriptorSet Offset FPRoundingMode=39 LinkageAttributes=41 NoContraction
    NoSignedWrap=4469 NoUnsignedWrap NonUniform=5300""",
)
DROPPED_DECORATION = Enumeration(
    "Decoration",
    """GLSLShared=8 GLSLPacked Flat=14 Invariant=18 Uniform=26 UniformId FPFastMathMode=40
    Alignment=44 MaxByteOffset AlignmentId MaxByteOffsetId CounterBuffer=5634 UserSemantic
    UserTypeGOOGLE""",
)
"""Promises and notes for other tools: a shader means the same without them."""
FLAG_ATTRIBUTES = {
    "RelaxedPrecision": "relaxed_precision",
    "Restrict": "restrict",
    "Aliased": "aliased",
    "Volatile": "volatile",
    "Coherent": "coherent",
    "NonWritable": "non_writable",
    "NonReadable": "non_readable",
    "NoContraction": "no_contraction",
    "NoSignedWrap": "no_signed_wrap",
    "NoUnsignedWrap": "no_unsigned_wrap",
    "NonUniform": "non_uniform",
}
NUMBER_ATTRIBUTES = {
    "SpecId": "spec_id",
    "Location": "location",
    "Binding": "binding",
    "DescriptorSet": "descriptor_set",
}
BUILT_IN = Enumeration(
    "BuiltIn",
    """NumWorkgroups=24 WorkgroupSize WorkgroupId LocalInvocationId GlobalInvocationId
    LocalInvocationIndex SubgroupSize=36 NumSubgroups=38 SubgroupId=40 SubgroupLocalInvocationId
    SubgroupEqMask=4416 SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask""",
)
ROUNDING_MODE = Enumeration("FPRoundingMode", "RTE RTZ RTP RTN")
LINKAGE_TYPE = Enumeration("LinkageType", "Export Import")
FUNCTION_CONTROL = Enumeration("FunctionControl", "None Inline DontInline Pure=4 Const=8")
SELECTION_CONTROL = Enumeration("SelectionControl", "None Flatten DontFlatten")
LOOP_CONTROL = Enumeration("LoopControl", "None Unroll DontUnroll")
MEMORY_ACCESS = Enumeration(
    "MemoryAccess",
    """None Volatile Aligned Nontemporal=4 MakePointerAvailable=8 MakePointerVisible=16
    NonPrivatePointer=32""",
)
ACCESS_SCOPES = {"MakePointerAvailable": "available_scope", "MakePointerVisible": "visible_scope"}
"""The flags of an access that take a scope, and the attribute that holds it."""
SCOPE = Enumeration("Scope", "CrossDevice Device Workgroup Subgroup Invocation QueueFamily")
SEMANTICS = Enumeration(
    "MemorySemantics",
    """None Acquire=2 Release=4 AcquireRelease=8 SequentiallyConsistent=0x10 UniformMemory=0x40
    SubgroupMemory=0x80 WorkgroupMemory=0x100 CrossWorkgroupMemory=0x200 AtomicCounterMemory=0x400
    ImageMemory=0x800 OutputMemory=0x1000 MakeAvailable=0x2000 MakeVisible=0x4000
    Volatile=0x8000""",
)
GROUP_OPERATION = Enumeration(
    "GroupOperation", "Reduce InclusiveScan ExclusiveScan ClusteredReduce"
)
PACKED_FORMAT = Enumeration("PackedVectorFormat", "PackedVectorFormat4x8Bit")

Version = tuple[int, int]
_CAPABILITIES: dict[tuple[Version | None, str | None], str] = {
    ((1, 0), None): """Matrix Shader Linkage=5 Float16=9 Float64 Int64 Int64Atomics Int16=22
        UniformBufferArrayDynamicIndexing=28 StorageBufferArrayDynamicIndexing=30 Int8=39""",
    ((1, 3), None): """GroupNonUniform=61 GroupNonUniformVote GroupNonUniformArithmetic
        GroupNonUniformBallot GroupNonUniformShuffle GroupNonUniformShuffleRelative
        GroupNonUniformClustered GroupNonUniformQuad""",
    ((1, 3), "SPV_KHR_16bit_storage"): """StorageBuffer16BitAccess=4433 StorageUniform16
        StoragePushConstant16""",
    ((1, 3), "SPV_KHR_variable_pointers"): "VariablePointersStorageBuffer=4441 VariablePointers",
    ((1, 4), "SPV_KHR_float_controls"): """DenormPreserve=4464 DenormFlushToZero
        SignedZeroInfNanPreserve RoundingModeRTE RoundingModeRTZ""",
    ((1, 5), "SPV_KHR_8bit_storage"): """StorageBuffer8BitAccess=4448
        UniformAndStorageBuffer8BitAccess StoragePushConstant8""",
    ((1, 5), "SPV_EXT_descriptor_indexing"): """ShaderNonUniform=5301 RuntimeDescriptorArray
        UniformBufferArrayNonUniformIndexing=5306 StorageBufferArrayNonUniformIndexing=5308""",
    ((1, 5), "SPV_KHR_vulkan_memory_model"): "VulkanMemoryModel=5345 VulkanMemoryModelDeviceScope",
    ((1, 6), "SPV_KHR_integer_dot_product"): """DotProductInputAll=6016 DotProductInput4x8Bit
        DotProductInput4x8BitPacked DotProduct""",
    (None, "SPV_KHR_workgroup_memory_explicit_layout"): """WorkgroupMemoryExplicitLayoutKHR=4428
        WorkgroupMemoryExplicitLayout8BitAccessKHR WorkgroupMemoryExplicitLayout16BitAccessKHR""",
    (None, "SPV_EXT_shader_atomic_float_min_max"): """AtomicFloat32MinMaxEXT=5612
        AtomicFloat64MinMaxEXT AtomicFloat16MinMaxEXT=5616""",
    (None, "SPV_KHR_subgroup_rotate"): "GroupNonUniformRotateKHR=6026",
    (None, "SPV_EXT_shader_atomic_float_add"): "AtomicFloat32AddEXT=6033 AtomicFloat64AddEXT",
    (None, "SPV_EXT_shader_atomic_float16_add"): "AtomicFloat16AddEXT=6095",
}
CAPABILITY = Enumeration("Capability", " ".join(_CAPABILITIES.values()))
CAPABILITY_SOURCES = {name: key for key, row in _CAPABILITIES.items() for name in _numbered(row)}
"""The version that has each capability, and the extension that gives it to earlier ones."""

# `T` is the result's type and `R` the result. What follows a bar is the capability needed.
_ATOMIC = "T R id memory_scope semantics"
_GROUP = "T R execution_scope"
_INSTRUCTIONS = {
    "": "Nop FunctionEnd=56 Return=253 Unreachable=255 NoLine=317",
    "text": "SourceContinued=2 SourceExtension=4 Extension=10 ModuleProcessed=330",
    "word word id? text?": "Source=3",
    "id text": "Name=5",
    "id word text": "MemberName=6",
    "R text": "String=7 ExtInstImport=11",
    "id word word": "Line=8",
    "T R id word id*": "ExtInst=12 ExtInstWithForwardRefsKHR=4433",
    "word word": "MemoryModel=14",
    "word id text id*": "EntryPoint=15",
    "id case": """ExecutionMode=16 Decorate=71 SelectionMerge=247 ExecutionModeId=331 DecorateId
        DecorateString=5632""",
    "id word case": "MemberDecorate=72 MemberDecorateString=5633",
    "id id*": "GroupDecorate=74",
    "id pair*": "GroupMemberDecorate=75",
    "word": "Capability=17",
    "R": "TypeVoid=19 TypeBool DecorationGroup=73 Label=248",
    "R word word": "TypeInt=21",
    "R word": "TypeFloat=22",
    "R id word": "TypeVector=23 TypeMatrix",
    "R id id": "TypeArray=28",
    "R id": "TypeRuntimeArray=29",
    "R id*": "TypeStruct=30",
    "R word id": "TypePointer=32",
    "R id id*": "TypeFunction=33",
    "T R": """Undef=1 ConstantTrue=41 ConstantFalse ConstantNull=46 SpecConstantTrue=48
        SpecConstantFalse FunctionParameter=55""",
    "T R case": "Constant=43 SpecConstant=50 SpecConstantOp=52",
    "T R id*": "ConstantComposite=44 SpecConstantComposite=51 CompositeConstruct=80",
    "T R word id": "Function=54",
    "T R id id*": "FunctionCall=57 AccessChain=65 InBoundsAccessChain",
    "T R word id?": "Variable=59",
    "T R id access?": "Load=61",
    "id id access?": "Store=62",
    "id id access? access?": "CopyMemory=63",
    "T R id member": "ArrayLength=68",
    "T R id id components*": "VectorShuffle=79",
    "T R id indices*": "CompositeExtract=81",
    "T R id id indices*": "CompositeInsert=82",
    "T R id": """CopyObject=83 Transpose ConvertFToU=109 ConvertFToS ConvertSToF ConvertUToF
        UConvert SConvert FConvert QuantizeToF16 Bitcast=124 SNegate=126 FNegate Any=154 All IsNan
        IsInf LogicalNot=168 Not=200 BitReverse=204 BitCount CopyLogical=400""",
    "T R id id": """VectorExtractDynamic=77 IAdd=128 FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod
        SRem SMod FRem FMod VectorTimesScalar MatrixTimesScalar VectorTimesMatrix MatrixTimesVector
        MatrixTimesMatrix OuterProduct Dot IAddCarry ISubBorrow UMulExtended SMulExtended
        LogicalEqual=164 LogicalNotEqual LogicalOr LogicalAnd IEqual=170 INotEqual UGreaterThan
        SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan ULessThanEqual
        SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan
        FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual
        FOrdGreaterThanEqual FUnordGreaterThanEqual ShiftRightLogical=194 ShiftRightArithmetic
        ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd ExpectKHR=5631""",
    "T R id id id": "VectorInsertDynamic=78 Select=169 BitFieldSExtract=202 BitFieldUExtract",
    "T R id id id id": "BitFieldInsert=201",
    "T R id id format? | DotProduct": "SDot=4450 UDot SUDot",
    "T R id id id format? | DotProduct": "SDotAccSat=4453 UDotAccSat SUDotAccSat",
    "execution_scope memory_scope memory_semantics": "ControlBarrier=224",
    "memory_scope memory_semantics": "MemoryBarrier=225",
    _ATOMIC: "AtomicLoad=227 AtomicIIncrement=232 AtomicIDecrement",
    "id memory_scope semantics id": "AtomicStore=228",
    f"{_ATOMIC} id": """AtomicExchange=229 AtomicIAdd=234 AtomicISub AtomicSMin AtomicUMin
        AtomicSMax AtomicUMax AtomicAnd AtomicOr AtomicXor
        EXT.AtomicFMin=5614 EXT.AtomicFMax EXT.AtomicFAdd=6035""",
    "T R id memory_scope equal_semantics unequal_semantics id id": "AtomicCompareExchange=230",
    "T R pair*": "Phi=245",
    "id id case": "LoopMerge=246",
    "id": "Branch=249 ReturnValue=254 AssumeTrueKHR=5630",
    "id id id word*": "BranchConditional=250",
    "id id pair*": "Switch=251",
}
_SUBGROUP_INSTRUCTIONS = {
    "| GroupNonUniform": "Elect=333",
    "id | GroupNonUniformVote": "All=334 Any AllEqual",
    "id | GroupNonUniformBallot": """BroadcastFirst=338 Ballot InverseBallot BallotFindLSB=343
        BallotFindMSB""",
    "id id | GroupNonUniformBallot": "Broadcast=337 BallotBitExtract=341",
    "group_operation id | GroupNonUniformBallot": "BallotBitCount=342",
    "id id | GroupNonUniformShuffle": "Shuffle=345 ShuffleXor",
    "id id | GroupNonUniformShuffleRelative": "ShuffleUp=347 ShuffleDown",
    "group_operation id id? | GroupNonUniformArithmetic": """IAdd=349 FAdd IMul FMul SMin UMin FMin
        SMax UMax FMax BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalXor""",
    "id id | GroupNonUniformQuad": "QuadBroadcast=365 QuadSwap",
    "id id id? | GroupNonUniformRotateKHR": "RotateKHR=4431",
}
GLSL = Enumeration(
    "GLSL.std.450 instruction",
    """Round=1 RoundEven Trunc FAbs SAbs FSign SSign Floor Ceil Fract Radians Degrees Sin Cos Tan
    Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt
    Determinant MatrixInverse Modf ModfStruct FMin UMin SMin FMax UMax SMax FClamp UClamp SClamp
    FMix Step=48 SmoothStep Fma Frexp FrexpStruct Ldexp PackSnorm4x8 PackUnorm4x8 PackSnorm2x16
    PackUnorm2x16 PackHalf2x16 PackDouble2x32 UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16
    UnpackSnorm4x8 UnpackUnorm4x8 UnpackDouble2x32 Length Distance Cross Normalize FaceForward
    Reflect Refract FindILsb FindSMsb FindUMsb NMin=79 NMax NClamp""",
)
GLSL_SET, DEBUG_SET = "GLSL.std.450", "NonSemantic.Shader.DebugInfo.100"
DEBUG = Enumeration(
    "debug instruction",
    "DebugSource=35 DebugSourceContinued=102 DebugLine DebugNoLine",
)

_REFUSED = {
    "images": "TypeImage=25 TypeSampler TypeSampledImage",
    "physical pointers": """TypeForwardPointer=39 PtrAccessChain=67 InBoundsPtrAccessChain=70
        ConvertPtrToU=117 ConvertUToPtr=120 PtrEqual=401 PtrNotEqual PtrDiff""",
    "fragment shaders": "Kill=252 TerminateInvocation=4416 DemoteToHelperInvocation=5380",
    "derivatives": "DPdx=207 DPdy Fwidth",
    "cooperative matrices": "TypeCooperativeMatrixKHR=4456 TypeCooperativeMatrixNV=5358",
    "ray queries": "TypeRayQueryKHR=4472 TypeAccelerationStructureKHR=5341",
    "the subgroup ops of older extensions": """SubgroupBallotKHR=4421 SubgroupFirstInvocationKHR
        SubgroupAllKHR=4428 SubgroupAnyKHR SubgroupAllEqualKHR SubgroupReadInvocationKHR=4432""",
    "clocks": "ReadClockKHR=5056",
}
REFUSED = {
    opcode: (name, feature)
    for feature, names in _REFUSED.items()
    for name, opcode in _numbered(names).items()
}
"""The instructions that we know but do not take, with what they are part of."""


@dataclass(frozen=True)
class Form:
    """One instruction of the grammar."""

    name: str
    opcode: int
    has_type: bool
    has_result: bool
    kinds: tuple[str, ...]
    """Of the other operands. `kind?` is optional, `kind*` repeats, `case` and `access` take all
    the words that are left, and `text` is a string."""
    capability: str | None


def _forms(table: Mapping[str, str], first: str = "", prefix: str = "") -> dict[str, Form]:
    forms: dict[str, Form] = {}
    for row, names in table.items():
        signature, _, capability = f"{first} {row}".partition("| ")
        kinds = signature.split()
        rest = tuple(kind for kind in kinds if kind not in ("T", "R"))
        for name, opcode in _numbered(names).items():
            name = prefix + name
            forms[name] = Form(name, opcode, "T" in kinds, "R" in kinds, rest, capability or None)
    return forms


FORMS = _forms(_INSTRUCTIONS) | _forms(_SUBGROUP_INSTRUCTIONS, _GROUP, "GroupNonUniform")
BY_OPCODE = {form.opcode: form for form in FORMS.values()}

CONSTANT_OPERANDS = {
    **dict.fromkeys(["execution_scope", "memory_scope"], SCOPE),
    **dict.fromkeys(
        ["semantics", "memory_semantics", "equal_semantics", "unequal_semantics"], SEMANTICS
    ),
}
"""The kinds of operand that are the id of a constant, which holds a case of an enumeration."""
KEYWORD_OPERANDS = {"group_operation": GROUP_OPERATION, "format?": PACKED_FORMAT}
