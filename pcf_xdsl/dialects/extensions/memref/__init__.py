"""The memref ops and text that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._shapes import verify_compatible as verify_compatible
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.memref.atomics import AtomicYieldOp, GenericAtomicRMWOp
from pcf_xdsl.dialects.extensions.memref.dma import DmaStartOp
from pcf_xdsl.dialects.extensions.memref.ops import (
    DistinctObjectsOp,
    PrefetchOp,
    ReallocOp,
    ReshapeOp,
    TransposeOp,
)
from pcf_xdsl.dialects.extensions.memref.stand_ins import STAND_INS, AllocaOp, AllocOp, CopyOp

__all__ = [
    "AllocOp",
    "AllocaOp",
    "AtomicYieldOp",
    "CopyOp",
    "DistinctObjectsOp",
    "GenericAtomicRMWOp",
    "PrefetchOp",
    "ReallocOp",
    "ReshapeOp",
    "TransposeOp",
]

EXTENSION = Extension(
    added=[
        *(AtomicYieldOp, DistinctObjectsOp, GenericAtomicRMWOp, PrefetchOp),
        *(ReallocOp, ReshapeOp, TransposeOp),
    ],
    stand_ins=[*map(reader, STAND_INS), DmaStartOp],
)
