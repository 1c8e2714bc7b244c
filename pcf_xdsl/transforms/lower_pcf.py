"""`lower-pcf`: all of PCF and pcf_ext away, in one pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, NoneAttr
from xdsl.passes import ModulePass

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.transforms.convert_sref_to_memref import convert_references
from pcf_xdsl.transforms.deallocation import deallocate
from pcf_xdsl.transforms.lower_scan import lower_scans
from pcf_xdsl.transforms.lower_structural_pcf import lower_structure
from pcf_xdsl.transforms.pcf_common.outside_code import guard_outside_code
from pcf_xdsl.transforms.pcf_common.plain_loops import Loops, emitting
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute
from pcf_xdsl.transforms.stages import run_before_pcf
from pcf_xdsl.transforms.workgroup_globals import make_all_globals, make_globals_in_kernels
from pcf_xdsl.transforms.workgroup_sync import ops_without_sync

__all__ = ["LowerPCFPass"]

_OURS = ("pcf.", "pcf_ext.")


@dataclass(frozen=True)
class LowerPCFPass(ModulePass):
    """Lowers scans, tokens, references and structure, then frees what that allocated.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "lower-pcf"))
        False
    """

    name = "lower-pcf"

    loops: Loops = "forall"
    """With `for`, a `pcf.loop` becomes `scf.for`, which xDSL's own passes and back ends take."""
    workgroup_globals: bool = False
    """Make every workgroup allocation a `memref.global`, which MLIR puts in shared memory.

    Without it, only those that the pass makes in a `gpu.module` or a `gpu.launch` are placed there.
    """

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused(), emitting(self.loops, op):
            verify_cfg(op)
            run_before_pcf(ctx, op)
            lower_scans(ctx, op)
            unsynced = ops_without_sync(op)
            analysis = Analysis(op)
            guard_outside_code(analysis)
            allocated = convert_references(ctx, analysis, unsynced)
            in_default_space = (a for a in allocated if a.memref.type.memory_space == NoneAttr())
            deallocate(op, [alloc.memref for alloc in in_default_space])
            make_globals_in_kernels(allocated)
            lower_structure(ctx, op)
            if self.workgroup_globals:
                make_all_globals(op)
            if found := find_attribute(
                walk(op), lambda attribute: attribute.name.startswith(_OURS)
            ):
                raise OpError(found[0], f"holds {found[1]}, which has no lowering there; remove it")
