"""PTX for the functions that `convert-to-spirv` takes. It is an export: nothing here runs it.

`kernels` lowers a module to LLVM IR with the rules in `workers` and `memory`, `device_math` sends
math to libdevice, and `machine` runs LLVM's NVPTX back end.
"""

from collections.abc import Sequence
from os import PathLike

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.native.ptx.kernels import kernels_as_llvm_ir
from pcf_xdsl.native.ptx.machine import DEFAULT_ARCHITECTURE, check_architecture, compile_apart

__all__ = ["to_ptx"]


def to_ptx(
    ctx: Context,
    module: ModuleOp,
    *,
    workgroup_size: Sequence[int] = (),
    arch: str = DEFAULT_ARCHITECTURE,
    libdevice: str | PathLike[str] | None = None,
) -> str:
    """PTX with an entry for each function of `module` that no other calls.

    Args:
        ctx: A context with the dialects of pcf_xdsl.
        module: Functions on GPU scopes. It is not changed.
        workgroup_size: The threads of a block along x, y and z, if they are to be fixed.
        arch: The oldest GPU that is to run it, such as "sm_80".
        libdevice: The path of NVIDIA's math library, if it is not in a usual place.

    Returns:
        The text, which `ptxas` and CUDA's driver take.

    Raises:
        DiagnosticException: An op cannot run on a GPU, or libdevice is needed and missing.
        ValueError: `workgroup_size` or `arch` is not one that NVIDIA's GPUs have.

    Example:
        >>> from xdsl.context import Context
        >>> pcf_xdsl.register(ctx := Context())
        >>> ".entry nothing" in to_ptx(ctx, pcf_xdsl.parse("func.func @nothing() { return }"))
        True
    """
    check_architecture(arch)
    return compile_apart(kernels_as_llvm_ir(ctx, module, workgroup_size), arch, libdevice)
