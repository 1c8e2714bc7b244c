"""linalg on memrefs to loops, and its composite ops to structured ones."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.structured import why_not_reorderable
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.lower_linalg.decompositions import DecomposeComposite, decompose
from pcf_xdsl.transforms.lower_linalg.loops import StructuredToLoops
from pcf_xdsl.transforms.lower_linalg.scan import ScanToLoops

__all__ = [
    "DecomposeComposite",
    "LowerLinalgToLoopsPass",
    "ScanToLoops",
    "StructuredToLoops",
    "decompose",
]


@dataclass(frozen=True)
class LowerLinalgToLoopsPass(ModulePass):
    """Replace every linalg op on memrefs by `scf.for` loops that keep its order and rounding.

    Raises a `DiagnosticException` for a linalg op on tensors.

    Example:
        >>> module = pcf_xdsl.parse('''func.func @f(%x: memref<4xf32>, %y: memref<4xf32>) {
        ...   linalg.softmax dimension(0) ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
        ...   return }''')
        >>> "linalg.softmax" in str(pcf_xdsl.lower(module, "lower-linalg-to-loops"))
        False
    """

    name = "lower-linalg-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_each(walk(op), ScanToLoops())
        rewrite_each(_linalg_ops(op), DecomposeComposite(on_tensors=False))
        analysis, ops = Analysis(op), _linalg_ops(op)
        unshared = {
            view.op
            for view in map(structured, ops)
            if view and view.reduction_loops and why_not_reorderable(view, analysis) is None
        }
        rewrite_each(ops, StructuredToLoops(unshared))


def _linalg_ops(module: ModuleOp) -> list[Operation]:
    """Inner ops first, since a body is copied into its loops."""
    return [op for op in walk(module) if op.name.startswith("linalg.")][::-1]
