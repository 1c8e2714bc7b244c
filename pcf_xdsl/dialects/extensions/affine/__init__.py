"""The affine ops and text that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions.affine.index_ops import DelinearizeIndexOp, LinearizeIndexOp

__all__ = ["DelinearizeIndexOp", "LinearizeIndexOp"]

EXTENSION = Extension(added=[DelinearizeIndexOp, LinearizeIndexOp])
