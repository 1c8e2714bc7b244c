"""What IREE's runtime does before a function runs: initialize its module, and size its grid."""

from math import prod

from xdsl.ir import Operation

from pcf_xdsl.dialects.iree import util
from pcf_xdsl.dialects.iree.codegen import WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.dispatch import Launch, needs_its_grid
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.iree.hints import WorkgroupCountHintOp
from pcf_xdsl.dialects.pcf_ext import GPUThreadAttr
from pcf_xdsl.interpreter.counts import WorkerCounts
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.support.rewriting import walk


def run_initializers(machine: Machine, function: Operation) -> None:
    for op in function.parent.ops if function.parent else ():
        if isinstance(op, util.InitializerOp) and op.body.blocks:
            machine.call(op, ())


def prefer_stated_sizes(counts: WorkerCounts, function: Operation) -> None:
    """Code that IREE has distributed is right only with the workers that it was made for."""
    launch = Launch.of(function)
    if needs_its_grid(function):
        if launch.workgroup_count:
            counts.prefer(WorkgroupScopeAttr, launch.workgroup_count)
        elif not counts.is_given(WorkgroupScopeAttr) and any(
            isinstance(op, WorkgroupCountHintOp) for op in walk(function)
        ):
            raise Unsupported(
                "its number of workgroups depends on its arguments; "
                "run the pass convert-hal-bindings first, or give that number in `workers`"
            )
    if launch.workgroup_size:
        counts.prefer(GPUThreadAttr, launch.workgroup_size)
        if lanes := launch.subgroup_size:
            counts.prefer(LaneScopeAttr, (lanes,))
            counts.prefer(SubgroupScopeAttr, (-(-prod(launch.workgroup_size) // lanes),))
