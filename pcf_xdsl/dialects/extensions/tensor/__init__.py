"""tensor.parallel_insert_slice, and the tensor text that xDSL cannot read."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions.tensor.parallel_insert_slice import ParallelInsertSliceOp

__all__ = ["ParallelInsertSliceOp"]

EXTENSION = Extension(added=[ParallelInsertSliceOp])
