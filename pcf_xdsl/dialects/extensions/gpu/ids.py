"""The ops that give a worker its ids and counts, and gpu.barrier.

MLIR 22 and IREE spell a dimension differently in generic form, which is all that xDSL's classes
print. Both read the custom form of these classes, so passes construct these.
"""

from typing import Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr
from xdsl.ir import Operation
from xdsl.irdl import opt_prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.gpu.attributes import (
    AddressSpaceAttr,
    BarrierScope,
    BarrierScopeAttr,
    RespelledDimensionAttr,
)
from pcf_xdsl.support.syntax import add_attributes


class _BoundedOp(StandIn):
    upper_bound = opt_prop_def(IntegerAttr[IndexType])


class _DimensionOp(_BoundedOp):
    """`gpu.thread_id x upper_bound 32`"""

    def fits_stock(self) -> bool:
        return type(self.properties.get("dimension")) is gpu.DimensionAttr and super().fits_stock()

    def keeps_custom_form(self) -> bool:
        return True

    def as_parsed(self) -> Operation:
        op = super().as_parsed()
        if isinstance(dimension := op.properties.get("dimension"), RespelledDimensionAttr):
            op.properties["dimension"] = gpu.DimensionAttr(dimension.data)
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        dimension = gpu.DimensionAttr(gpu.DimensionAttr.parse_parameter(parser))
        op = cls.create(result_types=[IndexType()], properties={"dimension": dimension})
        if parser.parse_optional_keyword("upper_bound"):
            op.upper_bound = IntegerAttr(parser.parse_integer(allow_boolean=False), IndexType())
        add_attributes(op, parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        dimension = self.properties["dimension"]
        assert isinstance(dimension, gpu.DimensionAttr)
        printer.print_string(f" {dimension.data.value}")
        if self.upper_bound is not None:
            printer.print_string(f" upper_bound {self.upper_bound.value.data}")
        printer.print_op_attributes(self.attributes)


@stand_in_definition
class ThreadIdOp(_DimensionOp, gpu.ThreadIdOp):
    """The position of this thread in its block, along one axis.

    Example:
        ```mlir
        %thread = gpu.thread_id x
        ```
    """


@stand_in_definition
class BlockIdOp(_DimensionOp, gpu.BlockIdOp):
    """The position of this block in the grid, along one axis.

    Example:
        ```mlir
        %block = gpu.block_id y upper_bound 8
        ```
    """


@stand_in_definition
class BlockDimOp(_DimensionOp, gpu.BlockDimOp):
    """The number of threads of a block along one axis.

    Example:
        ```mlir
        %threads = gpu.block_dim z
        ```
    """


@stand_in_definition
class GridDimOp(_DimensionOp, gpu.GridDimOp):
    """The number of blocks of the grid along one axis.

    Example:
        ```mlir
        %blocks = gpu.grid_dim x
        ```
    """


@stand_in_definition
class GlobalIdOp(_DimensionOp, gpu.GlobalIdOp):
    """The position of this thread among all threads of the grid, along one axis.

    Example:
        ```mlir
        %global = gpu.global_id y
        ```
    """


@stand_in_definition
class LaneIdOp(_BoundedOp, gpu.LaneIdOp):
    assembly_format = "(`upper_bound` $upper_bound^)? attr-dict"


_SUBGROUP_FORMAT = "(`upper_bound` $upper_bound^)? attr-dict `:` type($result)"


@stand_in_definition
class SubgroupIdOp(_BoundedOp, gpu.SubgroupIdOp):
    assembly_format = _SUBGROUP_FORMAT


@stand_in_definition
class NumSubgroupsOp(_BoundedOp, gpu.NumSubgroupsOp):
    assembly_format = _SUBGROUP_FORMAT


@stand_in_definition
class SubgroupSizeOp(_BoundedOp, gpu.SubgroupSizeOp):
    assembly_format = _SUBGROUP_FORMAT


@stand_in_definition
class BarrierOp(StandIn, gpu.BarrierOp):
    """A barrier that may name the memory it orders and the workers it holds, as in IREE.

    Example:
        ```mlir
        gpu.barrier memfence [#gpu.address_space<global>]
        ```
    """

    address_spaces = opt_prop_def(ArrayAttr[AddressSpaceAttr])
    scope = opt_prop_def(BarrierScopeAttr, default_value=BarrierScopeAttr(BarrierScope.WORKGROUP))

    assembly_format = "(`memfence` $address_spaces^)? (`scope` $scope^)? attr-dict"


STAND_INS = (
    BarrierOp,
    BlockDimOp,
    BlockIdOp,
    GlobalIdOp,
    GridDimOp,
    LaneIdOp,
    NumSubgroupsOp,
    SubgroupIdOp,
    SubgroupSizeOp,
    ThreadIdOp,
)
