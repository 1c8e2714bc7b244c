"""IREE's scopes within a GPU workgroup."""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import gpu
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import irdl_attr_definition

from pcf_xdsl.dialects.extensions.gpu import (
    AddressSpace,
    AddressSpaceAttr,
    BarrierOp,
    LaneMappingAttr,
    WarpMappingAttr,
)
from pcf_xdsl.dialects.iree import hints
from pcf_xdsl.dialects.iree.codegen import NumberedMappingAttr
from pcf_xdsl.dialects.pcf import ScopeAttr

__all__ = ["IREEGPU", "LaneIdAttr", "LaneScopeAttr", "SubgroupScopeAttr"]


@irdl_attr_definition
class LaneIdAttr(NumberedMappingAttr):
    """Maps a forall's dimension to the lanes of a subgroup.

    Example:
        ```mlir
        #iree_gpu.lane_id<0>
        ```
    """

    name = "iree_gpu.lane_id"


@irdl_attr_definition
class SubgroupScopeAttr(ScopeAttr):
    """The subgroups of a workgroup.

    Example:
        ```mlir
        #iree_gpu.subgroup_scope
        ```
    """

    name = "iree_gpu.subgroup_scope"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.SubgroupIdOp()).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.NumSubgroupsOp()).result

    def build_barrier(self, builder: Builder) -> None:
        builder.insert(BarrierOp())

    @property
    def memory_space(self) -> Attribute:
        return AddressSpaceAttr(AddressSpace.WORKGROUP)

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("gpu",)

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        return mapping.dimension if isinstance(mapping, WarpMappingAttr) else None


@irdl_attr_definition
class LaneScopeAttr(ScopeAttr):
    """The lanes of a subgroup.

    Example:
        ```mlir
        #iree_gpu.lane_scope
        ```
    """

    name = "iree_gpu.lane_scope"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.LaneIdOp()).result

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return builder.insert(gpu.SubgroupSizeOp()).result

    @property
    def memory_space(self) -> None:
        return None

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("gpu",)

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        if isinstance(mapping, LaneIdAttr):
            return mapping.data
        return mapping.dimension if isinstance(mapping, LaneMappingAttr) else None


IREEGPU = Dialect("iree_gpu", list(hints.GPU_OPS), [LaneIdAttr, LaneScopeAttr, SubgroupScopeAttr])
