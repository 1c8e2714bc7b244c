"""IREE's PCF dialect: work that is spread over the workers of a scope."""

from xdsl.ir import Dialect

from pcf_xdsl.dialects.pcf.attributes import SequentialAttr, SyncOnReturnAttr, TestScopeAttr
from pcf_xdsl.dialects.pcf.builder import generic, loop
from pcf_xdsl.dialects.pcf.control_flow import (
    BranchCondReturnOp,
    GenericOp,
    LoopOp,
    ParallelOp,
    ReturnOp,
    YieldOp,
)
from pcf_xdsl.dialects.pcf.distribution import Workers
from pcf_xdsl.dialects.pcf.interfaces import Numbering, ScopeAttr, SyncScopeAttr
from pcf_xdsl.dialects.pcf.references import (
    AllocOp,
    GetMemRefOp,
    ReadSliceOp,
    SliceOp,
    WriteSliceOp,
)
from pcf_xdsl.dialects.pcf.syntax import Untied
from pcf_xdsl.dialects.pcf.teams import Nesting, nesting
from pcf_xdsl.dialects.pcf.types import SRefType

__all__ = [
    "PCF",
    "AllocOp",
    "BranchCondReturnOp",
    "GenericOp",
    "GetMemRefOp",
    "LoopOp",
    "Nesting",
    "Numbering",
    "ParallelOp",
    "ReadSliceOp",
    "ReturnOp",
    "SRefType",
    "ScopeAttr",
    "SequentialAttr",
    "SliceOp",
    "SyncOnReturnAttr",
    "SyncScopeAttr",
    "TestScopeAttr",
    "Untied",
    "Workers",
    "WriteSliceOp",
    "YieldOp",
    "generic",
    "loop",
    "nesting",
]

PCF = Dialect(
    "pcf",
    [
        AllocOp,
        BranchCondReturnOp,
        GenericOp,
        GetMemRefOp,
        LoopOp,
        ReadSliceOp,
        ReturnOp,
        WriteSliceOp,
        YieldOp,
    ],
    [SequentialAttr, SRefType, SyncOnReturnAttr, TestScopeAttr],
)
