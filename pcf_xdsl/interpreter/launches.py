"""What IREE's runtime does before a function runs: initialize its module, and size its grid."""

from math import prod

from xdsl.ir import Operation

from pcf_xdsl.dialects.iree import hal, util
from pcf_xdsl.dialects.iree.codegen import WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.dispatch import Launch
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.pcf_ext import GPUThreadAttr
from pcf_xdsl.interpreter.counts import WorkerCounts
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.support.rewriting import walk


def run_initializers(machine: Machine, function: Operation) -> None:
    for op in function.parent.ops if function.parent else ():
        if isinstance(op, util.InitializerOp) and op.body.blocks:
            machine.call(op, ())


def prefer_stated_sizes(counts: WorkerCounts, function: Operation) -> None:
    """Code that asks for an id but not the count is right only with the count it was made for."""
    launch, ops = Launch.of(function), list(walk(function))
    ids, sizes = (
        {op.dimension for op in ops if isinstance(op, kind) and op.result.uses}
        for kind in (hal.WorkgroupIdOp, hal.WorkgroupCountOp)
    )
    if launch.workgroup_count and ids - sizes:
        counts.prefer(WorkgroupScopeAttr, launch.workgroup_count)
    if launch.workgroup_size:
        counts.prefer(GPUThreadAttr, launch.workgroup_size)
        if lanes := launch.subgroup_size:
            counts.prefer(LaneScopeAttr, (lanes,))
            counts.prefer(SubgroupScopeAttr, (-(-prod(launch.workgroup_size) // lanes),))
