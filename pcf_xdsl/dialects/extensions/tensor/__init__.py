"""The tensor ops and forms that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions._widened import reader_of_both
from pcf_xdsl.dialects.extensions.tensor.ops import (
    BitcastOp,
    GatherOp,
    GenerateOp,
    RankOp,
    ScatterOp,
)
from pcf_xdsl.dialects.extensions.tensor.parallel_insert import ParallelInsertSliceOp
from pcf_xdsl.dialects.extensions.tensor.stand_ins import EmptyOp, ExpandShapeOp, PadOp, ReshapeOp

__all__ = [
    "BitcastOp",
    "ExpandShapeOp",
    "GatherOp",
    "GenerateOp",
    "PadOp",
    "ParallelInsertSliceOp",
    "RankOp",
    "ReshapeOp",
    "ScatterOp",
]

EXTENSION = Extension(
    added=[BitcastOp, GatherOp, GenerateOp, ParallelInsertSliceOp, RankOp, ScatterOp],
    stand_ins=[*map(reader, (EmptyOp, ExpandShapeOp, PadOp)), reader_of_both(ReshapeOp)],
)
