"""All of MLIR's structured linalg ops, with softmax, pack and unpack."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.linalg import regions
from pcf_xdsl.dialects.extensions.linalg.attributes import CastAttr, FunctionAttr
from pcf_xdsl.dialects.extensions.linalg.base import STOCK
from pcf_xdsl.dialects.extensions.linalg.composite import CompositeOp, PackOp, SoftmaxOp, UnpackOp
from pcf_xdsl.dialects.extensions.linalg.interface import (
    Structured,
    make_generic,
    make_named,
    structured,
)
from pcf_xdsl.dialects.extensions.linalg.named import NAMED_OPS
from pcf_xdsl.dialects.extensions.linalg.pooling import keeping_xdsls_view

__all__ = [
    "CompositeOp",
    "PackOp",
    "SoftmaxOp",
    "Structured",
    "UnpackOp",
    "make_generic",
    "make_named",
    "structured",
]

_LISTED = [regions.BroadcastOp, regions.MapOp, regions.ReduceOp, regions.TransposeOp]
_READERS = [reader(op) for op in (regions.GenericOp, *_LISTED, *NAMED_OPS)]

EXTENSION = Extension(
    added=[
        *(op for op in _READERS if op.name not in STOCK),
        *(PackOp, SoftmaxOp, UnpackOp, CastAttr, FunctionAttr),
    ],
    stand_ins=[keeping_xdsls_view(op) for op in _READERS if op.name in STOCK],
)
