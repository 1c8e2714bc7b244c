"""What this package adds to IREE's PCF: more scopes, a barrier and a scan."""

from xdsl.ir import Dialect

from pcf_xdsl.dialects.pcf_ext.barrier import BarrierOp
from pcf_xdsl.dialects.pcf_ext.gpu_scopes import GPUBlockAttr, GPUThreadAttr
from pcf_xdsl.dialects.pcf_ext.scan import ScanOp, ScanYieldOp, build_scan
from pcf_xdsl.dialects.pcf_ext.threads import ThreadsAttr

__all__ = [
    "BarrierOp",
    "GPUBlockAttr",
    "GPUThreadAttr",
    "PCFExt",
    "ScanOp",
    "ScanYieldOp",
    "ThreadsAttr",
    "build_scan",
]

PCFExt = Dialect(
    "pcf_ext", [BarrierOp, ScanOp, ScanYieldOp], [GPUBlockAttr, GPUThreadAttr, ThreadsAttr]
)
