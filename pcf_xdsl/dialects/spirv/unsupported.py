"""Ops that have no conversion. They are registered so that an error can say why.

All but `spirv.Kill` have only the generic form.
"""

from typing import ClassVar, Self

from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsTerminator

from pcf_xdsl.dialects.spirv.attributes import GroupOperationAttr, ScopeAttr
from pcf_xdsl.dialects.spirv.family import define, prefixed


class UnsupportedOp(IRDLOperation):
    FEATURE: ClassVar[str]
    """What the op is part of, in the plural."""


class DiscardOp(UnsupportedOp):
    FEATURE: ClassVar[str] = "fragment shaders"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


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
    FEATURE: ClassVar[str] = "the subgroup ops of OpenCL and of older extensions"
    execution_scope = opt_prop_def(ScopeAttr)
    group_operation = opt_prop_def(GroupOperationAttr)


class CooperativeMatrixOp(GenericOnlyOp):
    FEATURE: ClassVar[str] = "cooperative matrices"


class PointerArithmeticOp(GenericOnlyOp):
    FEATURE: ClassVar[str] = "physical pointers"


OPS = define(
    {
        DiscardOp: "Kill",
        ImageAccessOp: """Image ImageDrefGather ImageFetch ImageQuerySize ImageRead ImageWrite
            ImageSampleExplicitLod ImageSampleImplicitLod ImageSampleProjDrefImplicitLod""",
        OtherGroupOp: """GroupBroadcast GroupFAdd GroupFMax GroupFMin GroupIAdd GroupSMax GroupSMin
            GroupUMax GroupUMin KHR.GroupFMul KHR.GroupIMul KHR.SubgroupBallot""",
        CooperativeMatrixOp: prefixed("KHR.CooperativeMatrix", "Length Load MulAdd Store"),
        PointerArithmeticOp: "PtrAccessChain InBoundsPtrAccessChain ConvertPtrToU ConvertUToPtr",
    }
)
