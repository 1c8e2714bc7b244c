"""The chip's three ops, and the scope that tells PCF to use them."""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition, result_def

from pcf_xdsl.dialects.pcf import ScopeAttr


class QueryOp(IRDLOperation):
    result = result_def(IndexType)
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[IndexType()])


@irdl_op_definition
class CoreIdOp(QueryOp):
    name = "toychip.core_id"


@irdl_op_definition
class CoreCountOp(QueryOp):
    name = "toychip.core_count"


@irdl_op_definition
class BarrierOp(IRDLOperation):
    name = "toychip.barrier"
    assembly_format = "attr-dict"


@irdl_attr_definition
class CoresAttr(ScopeAttr):
    name = "toychip.cores"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(CoreIdOp()).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(CoreCountOp()).result

    def build_barrier(self, builder: Builder) -> None:
        builder.insert(BarrierOp())

    @property
    def memory_space(self) -> Attribute:
        """The scratchpad."""
        return IntegerAttr(7, 64)

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("toychip",)


ToyChip = Dialect("toychip", [CoreIdOp, CoreCountOp, BarrierOp], [CoresAttr])
