"""linalg on memrefs to loops, and its composite ops to structured ones."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.lower_linalg.decompositions import DecomposeComposite, decompose
from pcf_xdsl.transforms.lower_linalg.loops import StructuredToLoops

__all__ = [
    "DecomposeComposite",
    "LowerLinalgToLoopsPass",
    "StructuredToLoops",
    "decompose",
]


@dataclass(frozen=True)
class LowerLinalgToLoopsPass(ModulePass):
    """Replace every linalg op on memrefs by `scf.for` loops that keep its order and rounding.

    Raises a `DiagnosticException` for a linalg op on tensors.

        pcf_xdsl.lower(module, "lower-linalg-to-loops")
    """

    name = "lower-linalg-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for pattern in (DecomposeComposite(on_tensors=False), StructuredToLoops()):
            # Inner ops first, since a body is copied into its loops.
            ops = [inner for inner in walk(op) if inner.name.startswith("linalg.")]
            rewrite_each(reversed(ops), pattern)
