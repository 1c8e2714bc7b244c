"""The affine ops and text that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.affine.index_ops import DelinearizeIndexOp, LinearizeIndexOp
from pcf_xdsl.dialects.extensions.affine.stand_ins import STAND_INS, MaxOp

__all__ = ["DelinearizeIndexOp", "LinearizeIndexOp", "MaxOp"]

EXTENSION = Extension(
    added=[DelinearizeIndexOp, LinearizeIndexOp, MaxOp], stand_ins=[*map(reader, STAND_INS)]
)
