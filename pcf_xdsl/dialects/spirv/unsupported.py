"""Ops that have no conversion. They are registered so that an error can say why.

Barriers and the usual subgroup ops have their custom syntax; the rest have only the generic form.
"""

from typing import ClassVar, Self

from xdsl.dialects.builtin import i1
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsTerminator

from pcf_xdsl.dialects.spirv.attributes import GroupOperationAttr, MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.dialects.spirv.family import define

_SAME = VarConstraint("T", AnyAttr())


class UnsupportedOp(IRDLOperation):
    FEATURE: ClassVar[str]
    """What the op is part of, in the plural."""


class MemoryFenceOp(UnsupportedOp):
    FEATURE: ClassVar[str] = "barriers"
    memory_scope = prop_def(ScopeAttr)
    memory_semantics = prop_def(MemorySemanticsAttr)
    assembly_format = "$memory_scope `,` $memory_semantics attr-dict"


class ExecutionFenceOp(MemoryFenceOp):
    execution_scope = prop_def(ScopeAttr)
    assembly_format = "$execution_scope `,` $memory_scope `,` $memory_semantics attr-dict"


class DiscardOp(UnsupportedOp):
    FEATURE: ClassVar[str] = "fragment shaders"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


class SubgroupOp(UnsupportedOp):
    FEATURE: ClassVar[str] = "subgroup ops"
    execution_scope = prop_def(ScopeAttr)


class ElectionOp(SubgroupOp):
    result = result_def(i1)
    assembly_format = "$execution_scope attr-dict `:` type($result)"


class VoteOp(SubgroupOp):
    predicate = operand_def(i1)
    result = result_def()
    assembly_format = "$execution_scope $predicate attr-dict `:` type($result)"


class ExchangeOp(SubgroupOp):
    value = operand_def(_SAME)
    lane = operand_def()
    result = result_def(_SAME)
    assembly_format = "$execution_scope $value `,` $lane attr-dict `:` type($value) `,` type($lane)"


class SubgroupReductionOp(SubgroupOp):
    group_operation = prop_def(GroupOperationAttr)
    value = operand_def()
    cluster_size = opt_operand_def()
    result = result_def()
    assembly_format = (
        "$execution_scope $group_operation $value (`cluster_size` `(` $cluster_size^ `)`)? "
        "attr-dict `:` type($value) (`,` type($cluster_size)^)? `->` type($result)"
    )


class GenericOnlyOp(UnsupportedOp):
    inputs = var_operand_def()
    outputs = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.raise_error(f"'{cls.name}' cannot be read: {cls.FEATURE} are not supported")


class ImageAccessOp(GenericOnlyOp):
    FEATURE: ClassVar[str] = "images"
    image_operands = opt_prop_def()


class OtherGroupOp(GenericOnlyOp):
    FEATURE: ClassVar[str] = "subgroup ops"
    execution_scope = opt_prop_def(ScopeAttr)
    group_operation = opt_prop_def(GroupOperationAttr)


class CooperativeMatrixOp(GenericOnlyOp):
    FEATURE: ClassVar[str] = "cooperative matrices"


class PointerArithmeticOp(GenericOnlyOp):
    FEATURE: ClassVar[str] = "physical pointers"


def _prefixed(prefix: str, names: str) -> str:
    return " ".join(prefix + name for name in names.split())


OPS = define(
    {
        MemoryFenceOp: "MemoryBarrier",
        ExecutionFenceOp: "ControlBarrier",
        DiscardOp: "Kill",
        ElectionOp: "GroupNonUniformElect",
        VoteOp: _prefixed("GroupNonUniform", "All Any Ballot"),
        ExchangeOp: _prefixed(
            "GroupNonUniform", "Broadcast Shuffle ShuffleDown ShuffleUp ShuffleXor"
        ),
        SubgroupReductionOp: _prefixed(
            "GroupNonUniform",
            """IAdd IMul SMax SMin UMax UMin FAdd FMul FMax FMin
            BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalXor""",
        ),
        ImageAccessOp: """Image ImageDrefGather ImageFetch ImageQuerySize ImageRead ImageWrite
            ImageSampleExplicitLod ImageSampleImplicitLod ImageSampleProjDrefImplicitLod""",
        OtherGroupOp: """GroupBroadcast GroupFAdd GroupFMax GroupFMin GroupIAdd GroupSMax GroupSMin
            GroupUMax GroupUMin KHR.GroupFMul KHR.GroupIMul KHR.SubgroupBallot
            GroupNonUniformAllEqual GroupNonUniformBallotBitCount GroupNonUniformBallotFindLSB
            GroupNonUniformBallotFindMSB GroupNonUniformQuadSwap GroupNonUniformRotateKHR""",
        CooperativeMatrixOp: _prefixed("KHR.CooperativeMatrix", "Length Load MulAdd Store"),
        PointerArithmeticOp: "PtrAccessChain InBoundsPtrAccessChain ConvertPtrToU ConvertUToPtr",
    }
)
