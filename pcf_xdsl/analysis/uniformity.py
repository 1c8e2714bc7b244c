"""Which values may differ between the workers of a scope."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import ConstantLike
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.behavior import Effect, Storage, entry_arguments
from pcf_xdsl.analysis.calls import Calls, function_of, is_external, is_function
from pcf_xdsl.analysis.flow import is_exit, values_of
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.analysis.table import behavior_of, is_described
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.gpu.attributes import named_space
from pcf_xdsl.dialects.pcf.teams import belongs_to

_SAME_FOR_A_TEAM = ("omp_get_max_threads", "omp_get_num_threads")


def _differing(op: Operation, scope: pcf.ScopeAttr, calls: Calls) -> Iterable[SSAValue]:
    """The values of `op` that differ between workers even if its operands do not."""
    if isinstance(op, pcf.ParallelOp) and belongs_to(op, scope):
        return op.ids if isinstance(op, pcf.GenericOp) else op.entry.args[len(op.results) :]
    if isinstance(op, pcf.AllocOp) and scope.same_workers(op.result.type.scope):
        return ()
    spaces = [named_space(type.memory_space) for type in op.result_types if isa(type, MemRefType)]
    if op.name == "memref.alloc" and not scope.launches and spaces == [scope.memory_space]:
        return ()
    behavior = behavior_of(op)
    may_be_id = not (op.operands or op.regions or is_described(op) or op.has_trait(ConstantLike))
    if behavior.per_worker or may_be_id:
        return op.results
    if (callee := calls.callee(op)) is not None:
        # The callees of a launched team are not followed.
        differs = scope.launches or is_external(callee)
        differs = differs and symbol_name(callee) not in _SAME_FOR_A_TEAM
    else:
        differs = (
            behavior.calls
            or behavior.allocates in (Storage.HEAP, Storage.STACK)
            or bool(behavior.other_effects(op) & Effect.WAIT)
        )
    if not differs or not (op.results or op.regions):
        return ()
    if pcf.nesting(op, scope) is pcf.Nesting.OUTERMOST:
        # The code around the workers runs once, unless they may have called its function.
        is_once = scope.launches or not calls.is_called(function_of(op))
        if is_once and not scope.is_launch(op):
            return ()
    return op.results if op.results else values_of(op)


def _affected(user: Operation, scope: pcf.ScopeAttr, calls: Calls) -> Iterator[Operation]:
    """The ops whose values may depend on an operand of `user`, by data or by control."""
    if isinstance(user, pcf.YieldOp) and scope.has_barrier:
        parent = user.parent_op()
        if parent is not None and belongs_to(parent, scope):
            return  # The first worker's values go to all.
    yield user
    if (user.successors or is_exit(user)) and (parent := user.parent_op()) is not None:
        yield parent
        if is_function(parent) and not scope.launches:
            yield from calls.callers(parent)


def varying_values(ops: Sequence[Operation], calls: Calls, scope: pcf.ScopeAttr) -> set[SSAValue]:
    pending = [value for op in ops for value in _differing(op, scope, calls)]
    if not scope.launches:
        pending += (value for f in calls.address_taken for value in entry_arguments(f))
    varying, seen, done = set[SSAValue](), set[Operation](), set[Operation]()
    while pending:
        if (value := pending.pop()) in varying:
            continue
        varying.add(value)
        for use in value.uses:
            user = use.operation
            if not scope.launches and (callee := calls.callee(user)) is not None:
                pending += entry_arguments(callee)[use.index : use.index + 1]
            if isinstance(user, pcf.ParallelOp):
                tied = zip(user.outs, user.results, user.refs, strict=True)
                pending += (v for out, *values in tied if out is value for v in values)
            for op in () if user in seen else _affected(user, scope, calls):
                if op not in done:
                    done.add(op)
                    pending += _dependent(op, scope)
            seen.add(user)
    return varying


def _dependent(op: Operation, scope: pcf.ScopeAttr) -> Iterable[SSAValue]:
    """Those values of `op` that its operands or terminators decide."""
    if not (is_function(op) or (isinstance(op, pcf.GenericOp) and belongs_to(op, scope))):
        return values_of(op)
    later = (block for block in op.regions[-1].blocks if block.prev_block is not None)
    return (argument for block in later for argument in block.args)
