"""`convert-sref-to-memref`: references become memrefs, with the layouts that reach them."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, walk
from pcf_xdsl.transforms.convert_sref_to_memref.checks import check_references
from pcf_xdsl.transforms.convert_sref_to_memref.layouts import (
    ConvertCarriedReferences,
    convert_carried,
)
from pcf_xdsl.transforms.convert_sref_to_memref.origins import ConvertAlloc, ConvertResults
from pcf_xdsl.transforms.convert_sref_to_memref.slices import (
    ConvertGetMemRef,
    ConvertReadSlice,
    ConvertWriteSlice,
)
from pcf_xdsl.transforms.pcf_common.initializers import Initializers, LowerInitializer
from pcf_xdsl.transforms.pcf_common.per_module import PerModule
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute
from pcf_xdsl.transforms.pcf_common.scopes import load_dialects
from pcf_xdsl.transforms.pcf_resolve_tokens import ExpandTokens, expand_tokens

__all__ = [
    "ConvertAlloc",
    "ConvertCarriedReferences",
    "ConvertGetMemRef",
    "ConvertReadSlice",
    "ConvertResults",
    "ConvertSRefToMemRefPass",
    "ConvertWriteSlice",
    "ExpandTokens",
    "LowerInitializer",
]


@dataclass(frozen=True)
class ConvertSRefToMemRefPass(ModulePass):
    """Turns each reference into a memref, and moves results and initializers out of PCF ops.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/matmul.mlir")
        >>> module = pcf_xdsl.lower(module, "pcf-resolve-tokens")
        >>> "pcf.write_slice" in str(pcf_xdsl.lower(module, "convert-sref-to-memref"))
        False
    """

    name = "convert-sref-to-memref"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        convert_references(ctx, Analysis(op))
        if found := find_attribute(walk(op), lambda a: isinstance(a, pcf.SRefType)):
            raise OpError(found[0], f"holds a {found[1]} where it cannot be converted; remove it")


@collector_paused()
def convert_references(
    ctx: Context, analysis: Analysis, unsynced: Sequence[pcf.ParallelOp] = ()
) -> list[memref.AllocOp]:
    """Convert the analyzed module, and return the allocations that stand for references.

    The ops in `unsynced` get no `sync true`, whatever their references ask for.
    """
    sharing = PerModule(check_references, analysis)
    initializers = LowerInitializer(module=PerModule(Initializers, analysis))
    load_dialects(ctx, {op.scope for op in analysis.ops_of(pcf.ParallelOp)})
    if expand_tokens(ctx, analysis):
        # A sync scope may have built ops of ours.
        analysis = Analysis(analysis.root)
    rewrite_each(analysis.ops_of(pcf.GenericOp), initializers)

    allocated: list[memref.AllocOp] = []
    rewrite_each(
        analysis.ops_of(pcf.AllocOp, pcf.ParallelOp),
        ConvertAlloc(allocated, module=sharing, initializers=initializers),
        ConvertResults(allocated, module=sharing, initializers=initializers, unsynced={*unsynced}),
    )
    convert_carried(Analysis(analysis.root))
    slices = analysis.ops_of(pcf.SliceOp)
    rewrite_each(slices, ConvertWriteSlice(), ConvertReadSlice(), ConvertGetMemRef())
    return allocated
