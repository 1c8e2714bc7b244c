"""The results that a dispatch stores after a loop of its workgroups.

Workgroups cannot wait for each other, so such a result has to be computed in its binding. Then what
no workgroup writes keeps the binding's content, and not that of the loop's init.
"""

from collections.abc import Sequence

from xdsl.ir import Operation, OpResult, SSAValue

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.iree import tensor_ext
from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp, StoreToBufferOp, WorkgroupScopeAttr
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_forall_to_pcf.forall import is_for_workgroups
from pcf_xdsl.transforms.workgroup_sync import is_same_view

_Store = tensor_ext.StoreOp | StoreToBufferOp
_RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_CASTS = ("amdgpu.fat_raw_buffer_cast", "memref.assume_alignment", "memref.cast")


def _before(value: SSAValue, names: Sequence[str]) -> SSAValue:
    while isinstance(value, OpResult) and value.op.name in names:
        value = value.op.operands[0]
    return value


def prepare_stored_results(function: Operation) -> None:
    """Give each such loop an init that is empty or the binding's content, or raise an `OpError`."""
    for store in [op for op in walk(function) if isinstance(op, _Store)]:
        result = _before(store.tensor, _RESHAPES)
        if not isinstance(result, OpResult):
            continue
        loop, number = result.op, result.index
        if isinstance(loop, ForallOp) and is_for_workgroups(loop):
            init = loop.shared_outs[number]
        elif isinstance(loop, pcf.ParallelOp) and isinstance(loop.scope, WorkgroupScopeAttr):
            init = loop.outs[number]
        else:
            continue
        if not isinstance(init, SSAValue) or _is_content(init, store):
            continue
        origin = _before(init, (*_RESHAPES, "tensor.extract_slice")).owner
        if not (isinstance(origin, Operation) and origin.name == "tensor.empty"):
            raise OpError(loop, "must start from a tensor.empty or from its binding's content")


def _is_content(init: SSAValue, store: _Store) -> bool:
    load = _before(init, _RESHAPES).owner
    if isinstance(store, StoreToBufferOp):
        return isinstance(load, LoadFromBufferOp) and is_same_view(load.buffer, store.buffer)
    return (
        isinstance(load, tensor_ext.LoadOp)
        and is_same_view(load.binding, store.binding)
        and load.slice == store.slice
    )
