"""The arith ops, flags and vector forms that xDSL lacks."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.arith.ops import ADDED, IndexCastUIOp, RemfOp
from pcf_xdsl.dialects.extensions.arith.stand_ins import STAND_INS

__all__ = ["IndexCastUIOp", "RemfOp"]

EXTENSION = Extension(added=ADDED, stand_ins=[*map(reader, STAND_INS)])
