"""`convert-to-spirv`: each kernel of a module to a `spirv.module`.

The rules of `lower-to-llvm` for arith, vector, affine and views run unchanged, on a builder that
writes spirv ops in place of llvm ones. It keeps a vector as its scalars, and a pointer as a
variable and an offset (`values`). The other rules are here.
"""

from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.iree.dispatch import Launch
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewriter_at
from pcf_xdsl.transforms.convert_to_spirv.kernel import convert_kernel
from pcf_xdsl.transforms.gpu_kernels import Levels, kernels_among, lower_for_gpu

__all__ = ["ConvertToSPIRVPass"]

_DEFAULT_SIZE = (64,)
_MOST_INVOCATIONS = 2**16
_ABSORBED = ("memref.global", "iree_codegen.dispatch_config")


def _definitions(module: ModuleOp) -> list[Operation]:
    """The ops that the kernels replace."""
    found: list[Operation] = []
    for op in module.ops:
        if isinstance(op, ModuleOp):
            found += _definitions(op)
        elif is_function(op) or op.name in _ABSORBED:
            found.append(op)
        elif not isinstance(op, spirv.ModuleOp):
            raise OpError(op, "is neither a function nor a memref.global; move it into a kernel")
    return found


@dataclass(frozen=True)
class ConvertToSPIRVPass(ModulePass):
    """Turns each function that no other calls into a `spirv.module` with one entry point.

    What a kernel cannot do is an `OpError` that names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/gpu_transpose.mlir")
        >>> "spirv.module" in str(pcf_xdsl.lower(module, "convert-to-spirv"))
        True
    """

    name = "convert-to-spirv"

    workgroup_size: tuple[int, ...] = ()
    """Along x, y and z. By default what the function states, or else 64 if it has threads."""
    index_bits: int = 32
    """The width of `index`: 32 or 64."""

    def __post_init__(self) -> None:
        size = self.workgroup_size
        if len(size) > 3 or min(size, default=1) < 1 or prod(size) > _MOST_INVOCATIONS:
            raise ValueError(
                f"workgroup-size is up to three positive numbers, {_MOST_INVOCATIONS:,} in all"
            )
        if self.index_bits not in (32, 64):
            raise ValueError(f"index-bits is 32 or 64, not {self.index_bits}")

    def _size_for(self, function: Operation, analysis: Analysis) -> tuple[int, ...]:
        if not Levels.of(function, analysis).splits_workgroups:
            return self.workgroup_size or (1,)
        return self.workgroup_size or Launch.of(function).workgroup_size or _DEFAULT_SIZE

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            verify_cfg(op)
            ctx.get_optional_dialect("spirv")
            lower_for_gpu(ctx, op)
            analysis, definitions = Analysis(op), _definitions(op)
            kernels = {
                each: convert_kernel(
                    each, analysis, self._size_for(each, analysis), self.index_bits
                )
                for each in kernels_among(definitions, analysis)
            }
            for each in definitions:
                rewriter_at(each).replace(each, [kernels[each].module] if each in kernels else [])
