"""The vector ops that xDSL lacks, and the forms of its own that it does not read."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.vector import (
    masks,
    memory,
    printing,
    reductions,
    shapes,
    transfers,
)
from pcf_xdsl.dialects.extensions.vector.masks import ConstantMaskOp, MaskOp, YieldOp
from pcf_xdsl.dialects.extensions.vector.memory import (
    CompressStoreOp,
    ExpandLoadOp,
    GatherOp,
    ScatterOp,
    TypeCastOp,
)
from pcf_xdsl.dialects.extensions.vector.printing import PunctuationAttr
from pcf_xdsl.dialects.extensions.vector.reductions import (
    ContractOp,
    IteratorTypeAttr,
    MultiReductionOp,
    OuterProductOp,
    ScanOp,
)
from pcf_xdsl.dialects.extensions.vector.shapes import (
    DeinterleaveOp,
    ExtractStridedSliceOp,
    FromElementsOp,
    InsertStridedSliceOp,
    InterleaveOp,
    ShapeCastOp,
    StepOp,
    ToElementsOp,
    TransposeOp,
    VScaleOp,
)

__all__ = [
    "CompressStoreOp",
    "ConstantMaskOp",
    "ContractOp",
    "DeinterleaveOp",
    "ExpandLoadOp",
    "ExtractStridedSliceOp",
    "FromElementsOp",
    "GatherOp",
    "InsertStridedSliceOp",
    "InterleaveOp",
    "IteratorTypeAttr",
    "MaskOp",
    "MultiReductionOp",
    "OuterProductOp",
    "PunctuationAttr",
    "ScanOp",
    "ScatterOp",
    "ShapeCastOp",
    "StepOp",
    "ToElementsOp",
    "TransposeOp",
    "TypeCastOp",
    "VScaleOp",
    "YieldOp",
]

EXTENSION = Extension(
    added=[*masks.ADDED, *memory.ADDED, PunctuationAttr, *reductions.ADDED, *shapes.ADDED],
    stand_ins=[
        *map(
            reader, (masks.CreateMaskOp, *memory.STAND_INS, printing.PrintOp, *transfers.STAND_INS)
        )
    ],
)
