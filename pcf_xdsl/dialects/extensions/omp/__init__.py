"""OpenMP's scan directive, and MLIR's custom syntax for the ops around it."""

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions.omp.clauses import ScheduleKindAttr
from pcf_xdsl.dialects.extensions.omp.ops import CriticalDeclareOp, CriticalOp, ScanOp
from pcf_xdsl.dialects.extensions.omp.readers import READERS

__all__ = ["CriticalDeclareOp", "CriticalOp", "ScanOp"]

EXTENSION = Extension(
    added=(ScanOp, CriticalOp, CriticalDeclareOp), stand_ins=(*READERS, ScheduleKindAttr)
)
