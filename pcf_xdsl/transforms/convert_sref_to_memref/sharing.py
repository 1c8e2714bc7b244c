"""Where workers get a buffer that is still in use, or not the same one: refusals and barriers."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from xdsl.dialects import func, memref
from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.dialects.pcf.teams import in_lone_op
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import DominatorTree
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.pcf_common.allocation import is_reused
from pcf_xdsl.transforms.pcf_common.calls import CallGraph, function_of
from pcf_xdsl.transforms.pcf_common.flow import Flow
from pcf_xdsl.transforms.pcf_common.scopes import blaming, is_ambient


def check_sharing(flow: Flow, ops: Sequence[Operation]) -> None:
    dominators, callers = cache(DominatorTree), _Callers(flow, ops)
    for op, scope, buffer in _allocations(ops):
        if call := callers.call_from_team(op, scope):
            raise OpError(
                op,
                f"is in a function that the workers of {scope} call, so each would get its own "
                "buffer; allocate in the caller and pass the reference, or use #pcf.sequential",
                notes=[(call, "called from here")],
            )
        if (call := callers.repeated_call(op, scope)) and _is_returned(flow, buffer):
            raise OpError(
                op,
                f"gives the workers of {scope} the same buffer in each call, but its function "
                "returns it; allocate in the caller and pass the buffer, or inline the calls",
                notes=[(call, "called from here")],
            )
        if is_ambient(scope) and in_lone_op(op, scope):
            raise OpError(
                op,
                f"allocates for one worker of {scope}, but all of them would get the same buffer; "
                "use #pcf.sequential for the inner op, or tie a slice of a shared buffer",
            )
        if not is_reused(op, scope):
            continue
        for alias in flow.aliases(buffer):
            frees = any(isinstance(use.operation, memref.DeallocOp) for use in alias.uses)
            if frees and scope.launches:
                raise OpError(
                    op,
                    f"allocates once, before the workers of {scope} start, but its buffer is freed "
                    "while they may need it again; remove the memref.dealloc",
                )
            if _is_from_last_round(alias, op, dominators):
                raise OpError(
                    op,
                    f"gives the workers of {scope} the same buffer each time, but a loop carries "
                    "it to the next round; allocate two buffers before the loop, and swap them",
                )


def wait_for_last_call(ops: Sequence[Operation]) -> None:
    """Add a barrier before each op that overwrites the untied results of an earlier call."""
    callers = _Callers(Flow(ops), ops)
    for op, scope in {op: scope for op, scope, _ in _allocations(ops)}.items():
        # In a loop, the op gets its barrier with its buffer.
        may_wait = isinstance(op, pcf.ParallelOp) and scope.has_barrier and not is_reused(op, scope)
        if may_wait and callers.repeated_call(op, scope):
            with blaming(op):
                scope.build_barrier(rewriter_at(op))


class _Callers:
    """The calls that change what an allocation in their callee means."""

    def __init__(self, flow: Flow, ops: Sequence[Operation]) -> None:
        calls = CallGraph(flow, ops)

        @cache
        def repeated(scope: pcf.ScopeAttr):
            return calls.reached_from(lambda call: calls.has_twin(call) or is_reused(call, scope))

        @cache
        def from_team(scope: pcf.ScopeAttr):
            reached = calls.reached_from(lambda c: pcf.nesting(c, scope) is pcf.Nesting.IN_TEAM)
            # A function that launches allocates for its own team.
            own = {function_of(op) for op in ops if _launches(op, scope)} if reached else ()
            return {function: call for function, call in reached.items() if function not in own}

        self._repeated, self._from_team = repeated, from_team

    def repeated_call(self, op: Operation, scope: pcf.ScopeAttr) -> Operation | None:
        """A call through which `op` may run again, and get the buffer that it got before."""
        return self._repeated(scope).get(function_of(op)) if is_ambient(scope) else None

    def call_from_team(self, op: Operation, scope: pcf.ScopeAttr) -> Operation | None:
        """A call by a launched team, before whose launch `op` cannot be moved."""
        return self._from_team(scope).get(function_of(op)) if scope.launches else None


def _launches(op: Operation, scope: pcf.ScopeAttr) -> bool:
    return scope.is_launch(op) or (isinstance(op, pcf.ParallelOp) and scope.same_workers(op.scope))


def _is_returned(flow: Flow, buffer: SSAValue) -> bool:
    users = (use.operation for alias in flow.aliases(buffer) for use in alias.uses)
    return any(isinstance(user, func.ReturnOp | util.ReturnOp) for user in users)


def _allocations(ops: Sequence[Operation]) -> Iterator[tuple[Operation, pcf.ScopeAttr, SSAValue]]:
    for op in ops:
        if isinstance(op, pcf.AllocOp):
            yield op, op.result.type.scope, op.result
        elif isinstance(op, pcf.ParallelOp):
            for result, out in zip(op.results, op.outs, strict=True):
                if isinstance(out, pcf.Untied):
                    yield op, op.scope, result


def _is_from_last_round(
    alias: SSAValue, op: Operation, dominators: Callable[[Region], DominatorTree]
) -> bool:
    """Whether this alias of what `op` allocates is in use, and exists before `op` runs."""
    if not isinstance(alias, BlockArgument) or alias.first_use is None:
        return False
    region, block = alias.block.parent, op.parent
    while block is not None and block.parent is not region:
        block = block.parent_block()
    return (
        block is not None
        and region is not None
        and dominators(region).dominates(alias.block, block)
    )
