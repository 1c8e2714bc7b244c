"""The results that a dispatch stores after a loop of its workgroups.

Workgroups cannot wait for each other, so such a result has to be computed in its binding. Then what
no workgroup writes keeps the binding's content, and not that of the loop's init.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.ir import Operation, OpResult, SSAValue

from pcf_xdsl.analysis.coverage import covers
from pcf_xdsl.analysis.slices import Indices, Slice, slice_of
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import empty_like
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.iree import tensor_ext
from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp, StoreToBufferOp, WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.hal import SubspanOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed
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
            _drop_init(loop, result, init, store)


def _is_content(init: SSAValue, store: _Store) -> bool:
    load = _before(init, _RESHAPES).owner
    if isinstance(store, StoreToBufferOp):
        return isinstance(load, LoadFromBufferOp) and is_same_view(load.buffer, store.buffer)
    indices = Indices()
    return (
        isinstance(load, tensor_ext.LoadOp)
        and is_same_view(load.binding, store.binding)
        and indices.box(Slice(*load.slice)) == indices.box(Slice(*store.slice))
    )


def _sizes(result: SSAValue, store: _Store) -> Sequence[Mixed] | None:
    """The shape of a result that is stored, if it is known."""
    assert isinstance(result.type, ShapedType)
    shape = result.type.get_shape()
    if DYNAMIC_INDEX not in shape:
        return shape
    if _before(store.tensor, ["tensor.cast"]) is not result:
        return None
    if isinstance(store, tensor_ext.StoreOp):
        return [store.slice[1][dimension] for dimension in store.kept_dimensions or ()]
    buffer = _before(store.buffer, _CASTS)
    if isinstance(maker := buffer.owner, SubspanOp) and isinstance(buffer.type, ShapedType):
        dynamic = iter(maker.dynamic_sizes)
        return [next(dynamic) if n == DYNAMIC_INDEX else n for n in buffer.type.get_shape()]
    is_subview = isinstance(maker, Operation) and maker.name == "memref.subview"
    return slice_of(maker).sizes if is_subview else None


def _drop_init(
    loop: ForallOp | pcf.ParallelOp, result: OpResult, init: SSAValue, store: _Store
) -> None:
    sizes, number = _sizes(result, store), result.index
    is_forall = isinstance(loop, ForallOp)
    inside = loop.shared_out_arguments[number] if is_forall else loop.refs[number]
    reads = [
        use
        for use in inside.uses
        if use.index != 1
        or use.operation.name not in ("tensor.parallel_insert_slice", "pcf.write_slice")
    ]
    if sizes is None or not covers(result, sizes) or (reads and not is_forall):
        raise OpError(
            loop,
            "has a result that must be computed in its binding, as workgroups cannot wait for "
            "each other, but may need elements of its init; start from a tensor.empty or from "
            "what is loaded from that binding, or write every element and read none",
            notes=[(store, "the result is stored here")],
        )
    for use in reads:
        use.operation.operands[use.index] = init
    if isinstance(loop, pcf.LoopOp):
        position = len(loop.counts) + sum(isinstance(out, SSAValue) for out in loop.outs[:number])
    else:
        position = len(loop.operands) - len(loop.results) + number
    loop.operands[position] = empty_like(Code.before(loop), init)
