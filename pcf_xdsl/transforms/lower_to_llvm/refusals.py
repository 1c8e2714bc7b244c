"""What to tell the user about an op that has no rule."""

_ON_GPU = "asks about GPU workers, which a CPU lacks; use the scope #pcf_ext.threads instead"

# The first prefix that matches wins.
_ADVICE = {
    "pcf": "is not lowered by lower-to-llvm; run lower-pcf and lower-scf-to-cf first",
    "scf.": "is not lowered by lower-to-llvm; run lower-scf-to-cf first",
    "spirv.": "is not lowered by lower-to-llvm; run convert-spirv-to-llvm first",
    "spv.": "is not lowered by lower-to-llvm; run convert-spirv-to-llvm first",
    "gpu.": _ON_GPU,
    "hal.interface.workgroup": f"{_ON_GPU}, or run map-workgroups-to-threads before lower-pcf",
    "hal.": "is not lowered by lower-to-llvm; run convert-hal-bindings first",
    "omp.scan": "is not lowered by lower-to-llvm; run lower-omp-scan and lower-pcf first",
    "omp.": "is not lowered by lower-to-llvm; use omp.wsloop, or finish with mlir-opt",
    "tensor.": "works on tensors; run pcf-bufferize first",
    "bufferization.": "works on tensors; run pcf-bufferize first",
    "linalg.": "is not lowered by lower-to-llvm; run lower-linalg-to-loops first",
    "": "is not lowered by lower-to-llvm; rewrite it to ops that are, or finish with mlir-opt",
}


def advice(name: str) -> str:
    return next(text for prefix, text in _ADVICE.items() if name.startswith(prefix))
