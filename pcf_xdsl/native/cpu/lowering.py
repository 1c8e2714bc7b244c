"""From any level down to cf. A pass is imported and run only if the module needs it."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.pipeline import apply_pass


def _has_op(module: ModuleOp, *prefixes: str) -> bool:
    return any(op_name(op).startswith(prefixes) for op in walk(module))


def convert_spirv(ctx: Context, module: ModuleOp) -> None:
    if _has_op(module, "spirv."):
        from pcf_xdsl.transforms.convert_spirv_to_llvm import ConvertSPIRVToLLVMPass

        apply_pass(ctx, module, ConvertSPIRVToLLVMPass())


def lower_to_cf(ctx: Context, module: ModuleOp) -> None:
    if _has_op(module, "omp.scan", "omp.simd", "omp.wsloop"):
        from pcf_xdsl.transforms.lower_omp_scan import LowerOMPScanPass

        apply_pass(ctx, module, LowerOMPScanPass())
    if _has_op(module, "pcf.", "pcf_ext."):
        from pcf_xdsl.transforms.lower_pcf import LowerPCFPass

        apply_pass(ctx, module, LowerPCFPass())
    if _has_op(module, "scf."):
        from pcf_xdsl.transforms.lower_scf_to_cf import LowerSCFToCFPass

        apply_pass(ctx, module, LowerSCFToCFPass())
