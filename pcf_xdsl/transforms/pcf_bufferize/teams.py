"""PCF ops whose workers are running already, and so must find their result in shared memory."""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.transforms.pcf_bufferize.layouts import BufferType
from pcf_xdsl.transforms.pcf_common.scopes import has_one_worker, is_ambient


def is_shared_by_workers(op: Operation) -> bool:
    """Whether several workers run the code around `op`, so that an allocation there is private."""
    if not isinstance(op, pcf.ParallelOp) or has_one_worker(op):
        return False
    return is_ambient(op.scope) or pcf.nesting(op, op.scope) is pcf.Nesting.IN_TEAM


def can_allocate_result(op: pcf.ParallelOp) -> bool:
    return op.scope.can_allocate and op.scope.has_barrier


def no_place_for_result(op: pcf.ParallelOp) -> OpError:
    return OpError(
        op,
        f"gives a tensor to the workers of {op.scope}, which cannot wait for each other or "
        "allocate together; tie it to a tensor.empty or to the content of a memref, and use the "
        "result only to store it into that memref, with bufferization.materialize_in_destination",
    )


def allocate_for_workers(
    code: Code,
    scope: pcf.ScopeAttr,
    type: BufferType,
    sizes: Sequence[Mixed],
    content: SSAValue | None,
) -> SSAValue:
    """One buffer for all the workers, as an untied result. The first worker copies `content`."""
    out = pcf.Untied(type, [size for size in sizes if isinstance(size, SSAValue)])
    op = code.insert(pcf.GenericOp(scope, scope.native_num_ids, [out], sync=content is not None))
    with code.body(op.entry, pcf.ReturnOp()):
        if content is not None:
            any_id: Mixed = op.ids[0]
            for id in op.ids[1:]:
                any_id = code.binary(arith.OrIOp, any_id, id)

            def copy() -> None:
                code.insert(pcf.WriteSliceOp(content, op.refs[0], [0] * len(sizes), sizes))

            code.if_else(code.compare(any_id, "eq", 0), copy)
    return op.results[0]
