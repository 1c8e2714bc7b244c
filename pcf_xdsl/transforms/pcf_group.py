"""`pcf-group`: marks the structured ops that should share one loop over tiles."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.structured import outside_parallel_ops
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.scf import ExecuteRegionOp
from pcf_xdsl.transforms.tiling.groups import find_groups
from pcf_xdsl.transforms.tiling.passes import MIN_WORK, Chosen, TunedStep, reorderable

__all__ = ["PCFGroupPass"]

GROUP = "group"
"""The attribute of an `scf.execute_region` that holds a group."""


@dataclass(frozen=True)
class PCFGroupPass(TunedStep):
    """Wraps the structured ops that are faster with shared tiles in an `scf.execute_region`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> "scf.execute_region" in str(pcf_xdsl.lower(module, "pcf-group"))
        True
    """

    name = "pcf-group"

    min_work: int = MIN_WORK
    """A group with fewer scalar operations is left as it is."""

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        analysis, host = Analysis(module), self.host()
        ops = filter(chosen, outside_parallel_ops(analysis))
        views = {view.op: view for view in reorderable(analysis, ops)}
        blocks = dict.fromkeys(op.parent for op in views if op.parent is not None)
        groups = [g for block in blocks for g in find_groups(block, views, host, self.min_work)]
        for members in [list(group.ops) for group in groups if group.is_parallel]:
            _wrap(members)


def _wrap(members: list[Operation]) -> None:
    used_later = [
        result
        for op in members
        for result in op.results
        if any(use.operation not in members for use in result.uses)
    ]
    wrapper = ExecuteRegionOp([value.type for value in used_later], Region(Block()))
    wrapper.attributes[GROUP] = UnitAttr()
    Code.after(members[-1]).insert(wrapper)
    for value, result in zip(used_later, wrapper.results, strict=True):
        value.replace_uses_with_if(result, lambda use: use.operation not in members)
    for op in members:
        op.detach()
    wrapper.region.block.add_ops([*members, scf.YieldOp(*used_later)])
