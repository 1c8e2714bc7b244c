"""`pcf-relax-floats`: gives the float ops of structured ops the freedom that fast code needs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.dialects.utils import FastMathFlag

from pcf_xdsl.analysis.structured import combiners, independent_loops
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.support.fast_math import APPROXIMATED, allow
from pcf_xdsl.transforms.tiling.passes import Chosen, Step, chosen_views, refreshed, replace

__all__ = ["PCFRelaxFloatsPass"]

_CONTRACTED = "arith.addf", "arith.subf", "arith.mulf"


@dataclass(frozen=True)
class PCFRelaxFloatsPass(Step):
    """Lets structured ops fuse multiply-adds, reorder reductions and approximate math functions.

    It only sets the flags `contract`, `reassoc` and `afn`. No pass of ours rounds differently
    without them. Infinities, NaN, signed zeros and denormals keep their meaning.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, "pcf-relax-floats")
    """

    name = "pcf-relax-floats"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        for view in chosen_views(module, chosen):
            if any(op.name in _CONTRACTED or op.name in APPROXIMATED for op in view.body.ops):
                _relax(_with_own_body(refreshed(view)))


def _with_own_body(view: Structured) -> Structured:
    """A named op does not print its body, so it could not keep flags there."""
    if isinstance(view.op, GenericOp):
        return view
    generic = structured(Code.before(view.op).insert(view.to_generic()))
    assert generic is not None
    replace(view.op, generic.op.results)
    return generic


def _relax(view: Structured) -> None:
    reduces = len(independent_loops(view)) < view.num_loops
    sums = (combiners(view) if reduces else None) or ()
    for op in view.body.ops:
        if op.name in APPROXIMATED:
            allow(op, FastMathFlag.APPROX_FUNC)
        elif op.name in _CONTRACTED:
            allow(op, FastMathFlag.ALLOW_CONTRACT)
            if op in sums:
                allow(op, FastMathFlag.REASSOC)
