"""`convert-forall-to-pcf`: scf's parallel loops to `pcf.loop`, on the workers of a chosen scope."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.convert_forall_to_pcf.forall import ConvertForall, is_for_workgroups
from pcf_xdsl.transforms.convert_forall_to_pcf.parallel import ConvertParallel
from pcf_xdsl.transforms.pcf_common.scopes import scope_option
from pcf_xdsl.transforms.workgroup_sync import EraseSelfCopy, lacks_barrier

__all__ = ["ConvertForall", "ConvertForallToPCFPass", "ConvertParallel"]


@dataclass(frozen=True)
class ConvertForallToPCFPass(ModulePass):
    """Turns `scf.forall` and `scf.parallel` into `pcf.loop`, unless mapped to another scope.

    A forall that is mapped to IREE's workgroups gets their scope.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "convert-forall-to-pcf"))
        True
    """

    name = "convert-forall-to-pcf"

    scope: str = "#pcf.sequential"
    """Any scope attribute, as in `convert-forall-to-pcf{scope="#pcf_ext.threads<4>"}`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        scope = scope_option(ctx, self.name, self.scope)
        loops = [inner for inner in walk(op) if isinstance(inner, ForallOp | scf.ParallelOp)]
        if any(lacks_barrier(scope) or is_for_workgroups(loop) for loop in loops):
            rewrite_each(walk(op), EraseSelfCopy())
        forall = ConvertForall(scope, after_parallel=True)
        rewrite_each(loops, forall, ConvertParallel(scope, awaited=forall.awaited))
