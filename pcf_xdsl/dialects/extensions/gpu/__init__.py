"""The gpu attributes and text that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.gpu import host, ids, kernels, launch, subgroups
from pcf_xdsl.dialects.extensions.gpu.attributes import (
    AddressSpace,
    AddressSpaceAttr,
    BarrierScopeAttr,
    BlockMappingAttr,
    DimensionReader,
    LaneMappingAttr,
    MappingAttr,
    MappingId,
    MappingMaskAttr,
    MemorySpaceMappingAttr,
    ThreadMappingAttr,
    WarpgroupMappingAttr,
    WarpMappingAttr,
)
from pcf_xdsl.dialects.extensions.gpu.ids import (
    BarrierOp,
    BlockDimOp,
    BlockIdOp,
    GlobalIdOp,
    GridDimOp,
    ThreadIdOp,
)
from pcf_xdsl.dialects.extensions.gpu.subgroups import (
    RotateOp,
    ShuffleMode,
    ShuffleModeAttr,
    ShuffleOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
)

__all__ = [
    "AddressSpace",
    "AddressSpaceAttr",
    "BarrierOp",
    "BlockDimOp",
    "BlockIdOp",
    "BlockMappingAttr",
    "GlobalIdOp",
    "GridDimOp",
    "LaneMappingAttr",
    "MappingAttr",
    "MappingId",
    "MappingMaskAttr",
    "RotateOp",
    "ShuffleMode",
    "ShuffleModeAttr",
    "ShuffleOp",
    "SubgroupBroadcastOp",
    "SubgroupReduceOp",
    "ThreadIdOp",
    "ThreadMappingAttr",
    "WarpMappingAttr",
    "WarpgroupMappingAttr",
]

_STAND_INS = (
    host.STAND_INS + ids.STAND_INS + kernels.STAND_INS + launch.STAND_INS + subgroups.STAND_INS
)

EXTENSION = Extension(
    added=[
        AddressSpaceAttr,
        BarrierScopeAttr,
        BlockMappingAttr,
        LaneMappingAttr,
        MappingMaskAttr,
        MemorySpaceMappingAttr,
        ThreadMappingAttr,
        WarpgroupMappingAttr,
        WarpMappingAttr,
        *subgroups.ADDED,
    ],
    stand_ins=[DimensionReader, subgroups.KindReader, *map(reader, _STAND_INS)],
)
