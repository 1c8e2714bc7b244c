"""Scopes for the blocks and threads of MLIR's gpu dialect.

That dialect is imported where it is used, so that a CPU kernel starts without it.
"""

from abc import ABC
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.builder import Builder
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_attr_definition

from pcf_xdsl.dialects.pcf import ScopeAttr

if TYPE_CHECKING:
    from xdsl.dialects.gpu import DimensionAttr


def _axis(dimension: int) -> "DimensionAttr":
    from xdsl.dialects.gpu import DimensionAttr, DimensionEnum

    return DimensionAttr(DimensionEnum("xyz"[dimension]))


class _GridScopeAttr(ScopeAttr, ABC):
    @property
    def native_num_ids(self) -> int:
        return 3

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("gpu",)


@irdl_attr_definition
class GPUBlockAttr(_GridScopeAttr):
    """The blocks of a grid.

    Example:
        ```mlir
        #pcf_ext.gpu_block
        ```
    """

    name = "pcf_ext.gpu_block"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        from pcf_xdsl.dialects.extensions import gpu

        return builder.insert(gpu.BlockIdOp(_axis(dimension))).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        from pcf_xdsl.dialects.extensions import gpu

        return builder.insert(gpu.GridDimOp(_axis(dimension))).result

    @property
    def memory_space(self) -> None:
        return None

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        from pcf_xdsl.dialects.extensions import gpu

        return mapping.dimension if isinstance(mapping, gpu.BlockMappingAttr) else None


@irdl_attr_definition
class GPUThreadAttr(_GridScopeAttr):
    """The threads of a block.

    Example:
        ```mlir
        #pcf_ext.gpu_thread
        ```
    """

    name = "pcf_ext.gpu_thread"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        from pcf_xdsl.dialects.extensions import gpu

        return builder.insert(gpu.ThreadIdOp(_axis(dimension))).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        from pcf_xdsl.dialects.extensions import gpu

        return builder.insert(gpu.BlockDimOp(_axis(dimension))).result

    def build_barrier(self, builder: Builder) -> None:
        from pcf_xdsl.dialects.extensions import gpu

        builder.insert(gpu.BarrierOp())

    @property
    def memory_space(self) -> Attribute:
        from pcf_xdsl.dialects.extensions import gpu

        return gpu.AddressSpaceAttr(gpu.AddressSpace.WORKGROUP)

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        from pcf_xdsl.dialects.extensions import gpu

        return mapping.dimension if isinstance(mapping, gpu.ThreadMappingAttr) else None
