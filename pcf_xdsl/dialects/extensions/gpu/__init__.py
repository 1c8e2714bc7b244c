"""The gpu attributes and text that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.gpu import host, ids, kernels, launch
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
    "ThreadIdOp",
    "ThreadMappingAttr",
    "WarpMappingAttr",
    "WarpgroupMappingAttr",
]

_STAND_INS = host.STAND_INS + ids.STAND_INS + kernels.STAND_INS + launch.STAND_INS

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
    ],
    stand_ins=[DimensionReader, *map(reader, _STAND_INS)],
)
