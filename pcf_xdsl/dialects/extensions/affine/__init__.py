"""The affine ops and text that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.affine.index_ops import DelinearizeIndexOp, LinearizeIndexOp
from pcf_xdsl.dialects.extensions.affine.parallel import ParallelOp
from pcf_xdsl.dialects.extensions.affine.stand_ins import STAND_INS, MaxOp, PrefetchOp
from pcf_xdsl.dialects.extensions.memref.dma import AffineDmaStartOp, AffineDmaWaitOp

__all__ = ["DelinearizeIndexOp", "LinearizeIndexOp", "MaxOp", "PrefetchOp"]

EXTENSION = Extension(
    added=[
        AffineDmaStartOp,
        AffineDmaWaitOp,
        DelinearizeIndexOp,
        LinearizeIndexOp,
        MaxOp,
        PrefetchOp,
    ],
    stand_ins=[*map(reader, (*STAND_INS, ParallelOp))],
)
