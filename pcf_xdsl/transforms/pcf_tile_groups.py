"""`pcf-tile-groups`: one `pcf.loop` for each group of structured ops."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.distribution import MIN_COUNT
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.pcf_common.scopes import scope_option
from pcf_xdsl.transforms.pcf_group import GROUP
from pcf_xdsl.transforms.tiling import passes
from pcf_xdsl.transforms.tiling.dynamic_work import worthwhile_tiles
from pcf_xdsl.transforms.tiling.groups import Group, find_groups
from pcf_xdsl.transforms.tiling.loops import tile_together
from pcf_xdsl.transforms.tiling.passes import MIN_WORK, Chosen, TunedStep, refreshed, reorderable
from pcf_xdsl.transforms.workgroup_sync import syncing_new_loops

__all__ = ["PCFTileGroupsPass"]


@dataclass(frozen=True)
class PCFTileGroupsPass(TunedStep):
    """Turns each group that `pcf-group` has marked into a `pcf.loop`, and picks its tiles.

    Ops that cannot share their tiles get a loop each, so a group may be written by hand.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, "pcf-group")
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "pcf-tile-groups"))
        True
    """

    name = "pcf-tile-groups"

    min_work: int = MIN_WORK
    """A group with fewer scalar operations gets no loop."""
    scope: str = "#pcf_ext.threads"
    """The workers that share the tiles."""

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        scope = scope_option(ctx, self.name, self.scope)
        with syncing_new_loops(module, scope):
            self._tile(module, scope)

    def _tile(self, module: ModuleOp, scope: pcf.ScopeAttr) -> None:
        analysis = Analysis(module)
        marked = [
            op
            for op in analysis.ops
            if isinstance(op, scf.ExecuteRegionOp)
            and GROUP in op.attributes
            and len(op.region.blocks) == 1
        ]
        views = {view.op: view for op in marked for view in reorderable(analysis, op.region.ops)}
        for op in marked:
            block = op.region.block
            current = {inner: refreshed(views[inner]) for inner in block.ops if inner in views}
            for group in find_groups(block, current, self.host(), self.min_work):
                if group.is_parallel:
                    _tile(group, scope)
            passes.replace(op, Code.before(op).inline(op.region, []))


def _tile(group: Group, scope: pcf.ScopeAttr) -> None:
    members, sizes = group.members()
    members = [replace(member, view=refreshed(member.view)) for member in members]
    inits = [output for member in members for output in member.view.outputs]
    if group.is_dynamic and scope.launches:
        grown, least = worthwhile_tiles(members, sizes, group.min_work)
        loop = tile_together(members, grown, scope)[0].parent_op()
        assert loop is not None
        loop.attributes[MIN_COUNT] = IntegerAttr(least, i64)
    else:
        tile_together(members, sizes, scope)
    erase_unused(inits)
