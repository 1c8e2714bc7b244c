"""Barriers, and the ops through which the invocations of a subgroup exchange values.

A subgroup op involves the invocations that reach it together. Those that part ways in a
`spirv.mlir.selection` or a `spirv.mlir.loop` meet again at its merge block.
"""

from typing import ClassVar

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
)

from pcf_xdsl.dialects.spirv.attributes import GroupOperationAttr, MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.dialects.spirv.constraints import (
    BOOLS,
    FLOATS,
    INT,
    INTS,
    SCALARS,
    WORD,
    Kind,
    require,
)
from pcf_xdsl.dialects.spirv.family import define, prefixed
from pcf_xdsl.dialects.spirv.memory import constant_index
from pcf_xdsl.dialects.spirv.types import lanes_of, scalar_of

_SAME = VarConstraint("T", SCALARS)
_MASK = Kind(
    "a vector of four 32-bit integers",
    lambda type: lanes_of(type) == 4 and WORD.holds(scalar_of(type)),
)
_SCANS = "Reduce", "InclusiveScan", "ExclusiveScan"
_OF_VALUE = "$execution_scope $value attr-dict `:` type($value)"


class BarrierOp(IRDLOperation):
    """Orders the accesses to the kinds of memory that `memory_semantics` names."""

    memory_scope = prop_def(ScopeAttr)
    memory_semantics = prop_def(MemorySemanticsAttr)


@irdl_op_definition
class MemoryBarrierOp(BarrierOp):
    name = "spirv.MemoryBarrier"

    assembly_format = "$memory_scope `,` $memory_semantics attr-dict"


@irdl_op_definition
class ControlBarrierOp(BarrierOp):
    """Also waits for the other invocations of `execution_scope`."""

    name = "spirv.ControlBarrier"

    execution_scope = prop_def(ScopeAttr)

    assembly_format = "$execution_scope `,` $memory_scope `,` $memory_semantics attr-dict"


class SubgroupOp(IRDLOperation):
    execution_scope = prop_def(ScopeAttr)

    def verify_cluster_size(self, position: int) -> None:
        for size in map(constant_index, self.operands[position:]):
            require(
                size is None or (size > 0 and size.bit_count() == 1),
                "the cluster size must be a power of two",
            )


class ElectionOp(SubgroupOp):
    result = result_def(i1)
    assembly_format = "$execution_scope attr-dict `:` type($result)"


class PollOp(SubgroupOp):
    predicate = operand_def(i1)
    assembly_format = "$execution_scope $predicate attr-dict `:` type($result)"


class VoteOp(PollOp):
    result = result_def(i1)


class BallotOp(PollOp):
    """Gives a mask: one bit for each lane, from the lowest bit of the first word."""

    result = result_def(_MASK)


class AgreementOp(SubgroupOp):
    value = operand_def(SCALARS)
    result = result_def(i1)
    assembly_format = f"{_OF_VALUE} `,` type($result)"


class MaskOp(SubgroupOp):
    """Reads the invocation's own mask, and needs nothing from the others."""


class MaskOwnBitOp(MaskOp):
    value = operand_def(_MASK)
    result = result_def(i1)
    assembly_format = _OF_VALUE


class MaskBitOp(MaskOp):
    value = operand_def(_MASK)
    lane = operand_def(INT)
    result = result_def(i1)
    assembly_format = "$execution_scope $value `,` $lane attr-dict `:` type($value) `,` type($lane)"


class MaskSearchOp(MaskOp):
    value = operand_def(_MASK)
    result = result_def(INT)
    assembly_format = f"{_OF_VALUE} `,` type($result)"


class MaskCountOp(MaskOp):
    value = operand_def(_MASK)
    group_operation = prop_def(GroupOperationAttr)
    result = result_def(INT)
    assembly_format = (
        "$execution_scope $group_operation $value attr-dict `:` type($value) `->` type($result)"
    )

    def verify_(self) -> None:
        require(self.group_operation.text in _SCANS, f"takes one of {', '.join(_SCANS)}")


class FirstLaneOp(SubgroupOp):
    value = operand_def(_SAME)
    result = result_def(_SAME)
    assembly_format = _OF_VALUE


class ExchangeOp(SubgroupOp):
    """Gives another invocation's `value`. The op's name says how `lane` picks it."""

    value = operand_def(_SAME)
    lane = operand_def(INT)
    result = result_def(_SAME)


class LaneExchangeOp(ExchangeOp):
    assembly_format = "$execution_scope $value `,` $lane attr-dict `:` type($value) `,` type($lane)"


class QuadExchangeOp(ExchangeOp):
    """`lane` is a direction: 0 is horizontal, 1 vertical and 2 diagonal."""

    assembly_format = "$execution_scope $value $lane attr-dict `:` type($value) `,` type($lane)"

    def verify_(self) -> None:
        require(constant_index(self.lane) in (0, 1, 2, None), "the direction must be 0, 1 or 2")


class RotationOp(SubgroupOp):
    """Gives the `value` of the invocation `lane` places on, round the subgroup or the cluster."""

    value = operand_def(_SAME)
    lane = operand_def(INT)
    result = result_def(_SAME)
    cluster_size = opt_operand_def(INT)
    assembly_format = (
        "$execution_scope $value `,` $lane (`,` `cluster_size` `(` $cluster_size^ `)`)? attr-dict "
        "`:` type($value) `,` type($lane) (`,` type($cluster_size)^)? `->` type($result)"
    )

    def verify_(self) -> None:
        self.verify_cluster_size(2)


class SubgroupReductionOp(SubgroupOp):
    """A reduction or a scan over the subgroup, or a reduction over each cluster of it."""

    KIND: ClassVar[Kind]

    group_operation = prop_def(GroupOperationAttr)
    value = operand_def(_SAME)
    cluster_size = opt_operand_def(INT)
    result = result_def(_SAME)
    assembly_format = (
        "$execution_scope $group_operation $value (`cluster_size` `(` $cluster_size^ `)`)? "
        "attr-dict `:` type($value) (`,` type($cluster_size)^)? `->` type($result)"
    )

    def verify_(self) -> None:
        require(self.KIND.holds(self.value.type), f"takes {self.KIND.description}")
        require(
            self.group_operation.text != "ClusteredReduce" or self.cluster_size is not None,
            "ClusteredReduce needs a cluster size",
        )
        self.verify_cluster_size(1)


class IntReductionOp(SubgroupReductionOp):
    KIND: ClassVar[Kind] = INTS


class FloatReductionOp(SubgroupReductionOp):
    KIND: ClassVar[Kind] = FLOATS


class BoolReductionOp(SubgroupReductionOp):
    KIND: ClassVar[Kind] = BOOLS


_FAMILIES: dict[type[IRDLOperation], str] = {
    ElectionOp: "Elect",
    VoteOp: "All Any",
    BallotOp: "Ballot",
    AgreementOp: "AllEqual",
    MaskOwnBitOp: "InverseBallot",
    MaskBitOp: "BallotBitExtract",
    MaskSearchOp: "BallotFindLSB BallotFindMSB",
    MaskCountOp: "BallotBitCount",
    FirstLaneOp: "BroadcastFirst",
    LaneExchangeOp: "Broadcast Shuffle ShuffleDown ShuffleUp ShuffleXor QuadBroadcast",
    QuadExchangeOp: "QuadSwap",
    RotationOp: "RotateKHR",
    IntReductionOp: "IAdd IMul SMax SMin UMax UMin BitwiseAnd BitwiseOr BitwiseXor",
    FloatReductionOp: "FAdd FMul FMax FMin",
    BoolReductionOp: "LogicalAnd LogicalOr LogicalXor",
}

OPS: list[type[Operation]] = [
    MemoryBarrierOp,
    ControlBarrierOp,
    *define({base: prefixed("GroupNonUniform", names) for base, names in _FAMILIES.items()}),
]
