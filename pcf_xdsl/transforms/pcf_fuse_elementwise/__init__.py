"""`pcf-fuse-elementwise`: elementwise ops on tensors move into the bodies of their users."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.lower_linalg import DecomposeComposite
from pcf_xdsl.transforms.pcf_fuse_elementwise.inlining import inline_producers
from pcf_xdsl.transforms.pcf_fuse_elementwise.layouts import (
    flatten_short_rows,
    lift_expansions,
    reduce_into_transposes,
    sink_collapses,
)
from pcf_xdsl.transforms.pcf_fuse_elementwise.plain_maps import MakeMapsPlain
from pcf_xdsl.transforms.pcf_fuse_elementwise.preparing import (
    compute_only_slices,
    index_other_slices,
    resolve_sizes,
    unroll_short_reductions,
)
from pcf_xdsl.transforms.tiling.passes import Chosen, Step, chosen_views

__all__ = ["PCFFuseElementwisePass"]

_PREPARATIONS = (
    reduce_into_transposes,
    lift_expansions,
    sink_collapses,
    compute_only_slices,
    index_other_slices,
    unroll_short_reductions,
)


@dataclass(frozen=True)
class PCFFuseElementwisePass(Step):
    """Folds broadcasts, transposes, slices and elementwise ops into the structured ops using them.

    A value that is costly and used more than once stays an op. No rounding changes.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, "pcf-fuse-elementwise")
    """

    name = "pcf-fuse-elementwise"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        rewrite_each(filter(chosen, walk(module)), DecomposeComposite(), MakeMapsPlain())
        resolve_sizes(list(filter(chosen, walk(module))))
        for step in _PREPARATIONS:
            step([view for view in chosen_views(module, chosen) if view.op.results])
        inline_producers(module, [view for view in chosen_views(module, chosen) if view.op.results])
        flatten_short_rows([view for view in chosen_views(module, chosen) if view.op.results])
