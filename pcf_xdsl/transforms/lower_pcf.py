"""`lower-pcf`: all of PCF and pcf_ext away, in one pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp, NoneAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewriter_at, walk
from pcf_xdsl.transforms.convert_sref_to_memref import convert_references
from pcf_xdsl.transforms.lower_scan import lower_scans
from pcf_xdsl.transforms.lower_structural_pcf import lower_structure
from pcf_xdsl.transforms.pcf_common.outside_code import guard_outside_code
from pcf_xdsl.transforms.pcf_common.plain_loops import Loops, emitting
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute
from pcf_xdsl.transforms.stages import run_before_pcf
from pcf_xdsl.transforms.workgroup_sync import ops_without_sync

__all__ = ["LowerPCFPass"]

_OURS = ("pcf.", "pcf_ext.")


def _free(module: ModuleOp, allocations: list[memref.AllocOp]) -> None:
    """Memory in a GPU address space belongs to the kernel, and is never freed."""
    buffers: dict[Block, list[SSAValue]] = {}
    for alloc in allocations:
        if isinstance(alloc.memref.type.memory_space, NoneAttr):
            buffers.setdefault(block_of(alloc), []).append(alloc.memref)
    analysis = Analysis(module)
    ends = [end for block, made in buffers.items() for end in analysis.lifetimes.ends(block, made)]
    for buffer, end in ends:
        assert isinstance(buffer.owner, Operation)
        rewriter_at(buffer.owner).insert(memref.DeallocOp.get(buffer), end)


@dataclass(frozen=True)
class LowerPCFPass(ModulePass):
    """Lowers scans, tokens, references and structure, then frees what that allocated."""

    name = "lower-pcf"

    loops: Loops = "forall"
    """With `for`, a `pcf.loop` becomes `scf.for`, which xDSL's own passes and back ends take."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused(), emitting(self.loops, op):
            verify_cfg(op)
            run_before_pcf(ctx, op)
            lower_scans(ctx, op)
            unsynced = ops_without_sync(op)
            analysis = Analysis(op)
            guard_outside_code(analysis)
            allocated = convert_references(ctx, analysis, unsynced)
            lower_structure(ctx, op)
            _free(op, allocated)
            if found := find_attribute(
                walk(op), lambda attribute: attribute.name.startswith(_OURS)
            ):
                raise OpError(found[0], f"holds {found[1]}, which has no lowering there; remove it")
