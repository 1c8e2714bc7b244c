"""IREE's ops for a workgroup's place in its dispatch."""

from abc import ABC

from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

__all__ = ["HAL", "WorkgroupCountOp", "WorkgroupIdOp"]


class _WorkgroupOp(IRDLOperation, ABC):
    dimension = prop_def(IntegerAttr[IndexType])
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = (
        "`[` $dimension `]` (`upper_bound` $upper_bound^)? attr-dict `:` type($result)"
    )

    def __init__(self, dimension: int) -> None:
        properties = {"dimension": IntegerAttr(dimension, IndexType())}
        super().__init__(properties=properties, result_types=[IndexType()])

    def verify_(self) -> None:
        if not 0 <= (dimension := self.dimension.value.data) < 3:
            raise VerifyException(f"'{self.name}' has dimensions 0, 1 and 2, not {dimension}")


@irdl_op_definition
class WorkgroupIdOp(_WorkgroupOp):
    name = "hal.interface.workgroup.id"


@irdl_op_definition
class WorkgroupCountOp(_WorkgroupOp):
    name = "hal.interface.workgroup.count"


HAL = Dialect("hal", [WorkgroupCountOp, WorkgroupIdOp])
