"""`lower-pcf`: all of PCF and pcf_ext away, in one pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.transforms.convert_sref_to_memref import convert_references
from pcf_xdsl.transforms.lower_scan import lower_scans
from pcf_xdsl.transforms.lower_structural_pcf import lower_structure
from pcf_xdsl.transforms.pcf_common.lifetimes import free_after_last_use
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute
from pcf_xdsl.transforms.stages import run_before_pcf

__all__ = ["LowerPCFPass"]

_OURS = ("pcf.", "pcf_ext.")


@dataclass(frozen=True)
class LowerPCFPass(ModulePass):
    """Lowers scans, tokens, references and structure, then frees what that allocated."""

    name = "lower-pcf"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            verify_cfg(op)
            run_before_pcf(ctx, op)
            lower_scans(ctx, op)
            allocated = convert_references(ctx, op)
            lower_structure(ctx, op)
            ops = list(walk(op))
            free_after_last_use(ops, allocated)
            if found := find_attribute(ops, lambda attribute: attribute.name.startswith(_OURS)):
                raise OpError(found[0], f"holds {found[1]}, which has no lowering there; remove it")
