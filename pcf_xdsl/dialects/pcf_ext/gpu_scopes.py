"""Scopes for the blocks and threads of MLIR's gpu dialect."""

from abc import ABC
from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects.gpu import DimensionAttr, DimensionEnum
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_attr_definition

from pcf_xdsl.dialects.extensions import gpu
from pcf_xdsl.dialects.pcf import ScopeAttr

_AXES = [DimensionAttr(axis) for axis in (DimensionEnum.X, DimensionEnum.Y, DimensionEnum.Z)]


class _GridScopeAttr(ScopeAttr, ABC):
    @property
    def native_num_ids(self) -> int:
        return len(_AXES)

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("gpu",)


@irdl_attr_definition
class GPUBlockAttr(_GridScopeAttr):
    """The blocks of a grid."""

    name = "pcf_ext.gpu_block"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.BlockIdOp(_AXES[dimension])).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.GridDimOp(_AXES[dimension])).result

    @property
    def memory_space(self) -> None:
        return None

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        return mapping.dimension if isinstance(mapping, gpu.BlockMappingAttr) else None


@irdl_attr_definition
class GPUThreadAttr(_GridScopeAttr):
    """The threads of a block."""

    name = "pcf_ext.gpu_thread"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.ThreadIdOp(_AXES[dimension])).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.BlockDimOp(_AXES[dimension])).result

    def build_barrier(self, builder: Builder) -> None:
        builder.insert(gpu.BarrierOp())

    @property
    def memory_space(self) -> Attribute:
        return gpu.AddressSpaceAttr(gpu.AddressSpace.WORKGROUP)

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        return mapping.dimension if isinstance(mapping, gpu.ThreadMappingAttr) else None
