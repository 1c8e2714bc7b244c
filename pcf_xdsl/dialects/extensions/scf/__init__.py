"""scf.forall, and the forms of xDSL's scf ops that xDSL cannot read or print."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.scf.forall import ForallOp, InParallelOp
from pcf_xdsl.dialects.extensions.scf.stand_ins import (
    STAND_INS,
    ExecuteRegionOp,
    ForOp,
    is_unsigned,
)

__all__ = ["ExecuteRegionOp", "ForOp", "ForallOp", "InParallelOp", "is_unsigned"]

EXTENSION = Extension(added=[ForallOp, InParallelOp], stand_ins=[*map(reader, STAND_INS)])
