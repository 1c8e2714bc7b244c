"""From any level down to the llvm dialect, with only the passes that a module needs."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.registry import PASSES
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.pipeline import apply_pass
from pcf_xdsl.support.rewriting import walk

# How the names of the ops that each pass removes begin.
_REMOVES = {
    "convert-spirv-to-llvm": ("spirv.",),
    "lower-omp-scan": ("omp.scan", "omp.simd", "omp.wsloop"),
    "lower-pcf": ("pcf.", "pcf_ext."),
    "lower-scf-to-cf": ("scf.",),
}


def apply_if_needed(ctx: Context, module: ModuleOp, *pass_names: str) -> None:
    for name in pass_names:
        if any(op_name(op).startswith(_REMOVES.get(name, "")) for op in walk(module)):
            apply_pass(ctx, module, PASSES[name]()())
