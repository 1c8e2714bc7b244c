"""`convert-sref-to-memref`: references become memrefs, with the layouts that reach them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, walk
from pcf_xdsl.transforms.convert_sref_to_memref.layouts import convert_carried
from pcf_xdsl.transforms.convert_sref_to_memref.origins import (
    ConvertAlloc,
    ConvertResults,
    check_results,
)
from pcf_xdsl.transforms.convert_sref_to_memref.sharing import check_sharing, wait_for_last_call
from pcf_xdsl.transforms.convert_sref_to_memref.slices import (
    ConvertGetMemRef,
    ConvertReadSlice,
    ConvertWriteSlice,
    check_slice,
)
from pcf_xdsl.transforms.pcf_common.allocation import memory_space_for
from pcf_xdsl.transforms.pcf_common.flow import Flow, check_carriers, values_of
from pcf_xdsl.transforms.pcf_common.initializers import LowerInitializer
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute
from pcf_xdsl.transforms.pcf_common.scopes import load_dialects
from pcf_xdsl.transforms.pcf_resolve_tokens import resolve_tokens

__all__ = [
    "ConvertAlloc",
    "ConvertGetMemRef",
    "ConvertReadSlice",
    "ConvertResults",
    "ConvertSRefToMemRefPass",
    "ConvertWriteSlice",
]


@dataclass(frozen=True)
class ConvertSRefToMemRefPass(ModulePass):
    """Leaves no reference, and no result or initializer on a `pcf.generic` or `pcf.loop`."""

    name = "convert-sref-to-memref"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        convert_references(ctx, op)


@collector_paused()
def convert_references(ctx: Context, module: ModuleOp) -> list[memref.AllocOp]:
    """Run the pass, and return the allocations that stand for references."""
    _check(module)
    # Dropping a sync scope unresolved would lose a barrier.
    resolve_tokens(ctx, module)
    ops = list(walk(module))
    parallel = [op for op in ops if isinstance(op, pcf.ParallelOp)]
    load_dialects(ctx, (op.scope for op in parallel))
    wait_for_last_call(ops)
    rewrite_each(parallel, LowerInitializer())

    allocated: list[memref.AllocOp] = []
    origins = (op for op in walk(module) if isinstance(op, pcf.AllocOp | pcf.ParallelOp))
    rewrite_each(origins, ConvertAlloc(allocated), ConvertResults(allocated))
    ops = list(walk(module))
    convert_carried(Flow(ops), ops)
    slices = (op for op in ops if isinstance(op, pcf.SliceOp))
    rewrite_each(slices, ConvertWriteSlice(), ConvertReadSlice(), ConvertGetMemRef())

    if found := find_attribute(walk(module), lambda a: isinstance(a, pcf.SRefType)):
        raise OpError(found[0], f"holds a {found[1]} where it cannot be converted; remove it")
    return allocated


def _check(module: ModuleOp) -> None:
    ops = list(walk(module))
    for op in ops:
        if isinstance(op, pcf.ParallelOp):
            check_results(op)
        elif isinstance(op, pcf.SliceOp):
            check_slice(op)
        elif isinstance(op, pcf.AllocOp):
            memory_space_for(op, op.result.type.scope)
    references = {v for op in ops for v in values_of(op) if isinstance(v.type, pcf.SRefType)}
    flow = Flow(ops)
    check_carriers(flow, ops, references)
    check_sharing(flow, ops)
