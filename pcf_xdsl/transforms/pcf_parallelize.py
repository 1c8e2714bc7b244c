"""`pcf-parallelize`: the linalg of a whole module becomes tiled, fused and parallel PCF."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.structured import outside_parallel_ops
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, walk
from pcf_xdsl.transforms.lower_linalg import DecomposeComposite
from pcf_xdsl.transforms.pcf_approximate_math import PCFApproximateMathPass
from pcf_xdsl.transforms.pcf_choose_layouts import PCFChooseLayoutsPass
from pcf_xdsl.transforms.pcf_common.scopes import scope_option
from pcf_xdsl.transforms.pcf_contraction_kernels import PCFContractionKernelsPass
from pcf_xdsl.transforms.pcf_fuse_elementwise import PCFFuseElementwisePass
from pcf_xdsl.transforms.pcf_fuse_elementwise.plain_maps import MakeMapsPlain
from pcf_xdsl.transforms.pcf_group import PCFGroupPass
from pcf_xdsl.transforms.pcf_order_loops import PCFOrderLoopsPass
from pcf_xdsl.transforms.pcf_relax_floats import PCFRelaxFloatsPass
from pcf_xdsl.transforms.pcf_tile_groups import PCFTileGroupsPass
from pcf_xdsl.transforms.pcf_transpose_kernels import PCFTransposeKernelsPass
from pcf_xdsl.transforms.tiling.passes import MIN_WORK, Step

__all__ = ["PCFParallelizePass"]


@dataclass(frozen=True)
class PCFParallelizePass(ModulePass):
    """Fuses, tiles and spreads over workers the linalg ops that are outside any parallel op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "pcf-parallelize"))
        True
    """

    name = "pcf-parallelize"

    min_work: int = MIN_WORK
    """Ops that fuse into fewer scalar operations than this stay on one thread."""
    scope: str = "#pcf_ext.threads"
    """The workers that share the tiles."""
    exact: bool = False
    """Keep the order and the rounding of every float operation."""
    threads: int | None = None
    """The number of workers to plan for; by default, the cores of this machine."""
    vector_bits: int | None = None
    """The width of a vector register: 128, 256 or 512. By default, this machine's."""

    def steps(self, ctx: Context) -> list[Step]:
        """The passes that this one runs, in order."""
        scope = scope_option(ctx, self.name, self.scope)
        host = self.threads or scope.fixed_num_workers, self.vector_bits
        steps: list[Step] = [] if self.exact else [PCFRelaxFloatsPass()]
        steps += [PCFFuseElementwisePass(), PCFGroupPass(*host, self.min_work)]
        steps += [PCFTileGroupsPass(*host, self.min_work, self.scope)]
        if isinstance(scope, pcf_ext.ThreadsAttr | pcf.SequentialAttr):
            steps += [PCFContractionKernelsPass(*host), PCFChooseLayoutsPass(*host)]
            steps += [PCFTransposeKernelsPass(*host), PCFOrderLoopsPass(*host)]
        return steps if self.exact else [*steps, PCFApproximateMathPass()]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            verify_cfg(op)
            steps, analysis = self.steps(ctx), Analysis(op)
            ours = outside_parallel_ops(analysis)
            # What the user wrote stays as it is, but for the linalg among it.
            theirs = set(analysis.ops).difference(
                inner for op in ours if op.name.startswith("linalg.") for inner in walk(op)
            )
            theirs.difference_update(op for op in ours if op.name == "tensor.dim")
            patterns = DecomposeComposite(), MakeMapsPlain()
            rewrite_each((op for op in ours if op not in theirs), *patterns)
            for step in steps:
                step.apply_to(ctx, op, lambda inner: inner not in theirs)
