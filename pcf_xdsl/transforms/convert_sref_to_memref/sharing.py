"""Where workers get a buffer that is still in use, or not the same one."""

from collections.abc import Iterator
from functools import cache, cached_property

from xdsl.ir import BlockArgument, Operation, SSAValue

from pcf_xdsl.analysis import Analysis, Effect, Runs, behavior_of
from pcf_xdsl.analysis.calls import function_of
from pcf_xdsl.analysis.flow import is_exit
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.teams import in_lone_op
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import DominatorTree
from pcf_xdsl.transforms.pcf_common.allocation import is_reused
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient

_SWAP = "allocate two buffers before the loop, and swap them"
_TIE = "allocate a buffer for each round before the loop, and tie it to the result"
_PASS_IT = "allocate in the caller and pass the buffer, or inline the calls"


class Sharing:
    """Refuses the shared allocations of a module that would mean something else once lowered."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._dominators = cache(DominatorTree)
        self._repeated = cache(self._find_repeated)
        self._from_team = cache(self._find_called_by_team)
        for op, scope, buffer in self._allocations():
            self._check_owner(op, scope)
            if is_ambient(scope):
                self._check_next_call(op, scope, buffer)
            if is_reused(op, scope, analysis.flow):
                self._check_next_round(op, scope, buffer)

    def overwrites(self, op: Operation, scope: pcf.ScopeAttr) -> bool:
        """Whether `op` may get the buffer that it got in an earlier round or call."""
        return is_reused(op, scope) or (
            is_ambient(scope) and function_of(op) in self._repeated(scope)
        )

    def _allocations(self) -> Iterator[tuple[Operation, pcf.ScopeAttr, SSAValue]]:
        for op in self._analysis.ops_of(pcf.AllocOp, pcf.ParallelOp):
            if isinstance(op, pcf.AllocOp):
                yield op, op.result.type.scope, op.result
            else:
                for result, is_tied in zip(op.results, op.is_tied, strict=True):
                    if not is_tied.value.data:
                        yield op, op.scope, result

    def _find_repeated(self, scope: pcf.ScopeAttr) -> dict[Operation | None, Operation]:
        calls, flow = self._analysis.calls, self._analysis.flow
        return calls.reached_from(lambda op: calls.may_repeat(op) or is_reused(op, scope, flow))

    def _find_called_by_team(self, scope: pcf.ScopeAttr) -> dict[Operation | None, Operation]:
        reached = self._analysis.calls.reached_from(
            lambda call: pcf.nesting(call, scope) is pcf.Nesting.IN_TEAM
        )
        # A function that launches allocates for its own team.
        for op in self._analysis.ops if reached else ():
            if op.regions and (scope.is_launch(op) or _is_op_of(op, scope)):
                reached.pop(function_of(op), None)
        return reached

    def _check_owner(self, op: Operation, scope: pcf.ScopeAttr) -> None:
        is_loose = scope.launches and isinstance(op, pcf.AllocOp)
        if is_loose and (call := self._from_team(scope).get(function_of(op))):
            raise OpError(
                op,
                f"is in a function that the workers of {scope} call, so each would get its own "
                "buffer; allocate in the caller and pass the reference, or use #pcf.sequential",
                notes=[(call, "called from here")],
            )
        if is_ambient(scope) and in_lone_op(op, scope):
            raise OpError(
                op,
                f"allocates for one worker of {scope}, but all of them would get the same buffer; "
                "use #pcf.sequential for the inner op, or tie a slice of a shared buffer",
            )

    def _check_next_call(self, op: Operation, scope: pcf.ScopeAttr, buffer: SSAValue) -> None:
        function, same = function_of(op), f"gives the workers of {scope} the same buffer"
        if self._analysis.calls.is_recursive(function) and not isinstance(op, pcf.AllocOp):
            raise OpError(op, f"{same} in each call, but its function is recursive; tie the result")
        if (call := self._repeated(scope).get(function)) is None:
            return
        aliases, notes = self._analysis.aliases, [(call, "called from here")]
        if aliases.returner(buffer):
            raise OpError(
                op, f"{same} in each call, but its function returns it; {_PASS_IT}", notes
            )
        if keeper := self._keeper(op, buffer):
            notes.append((keeper, "it may be kept here"))
            raise OpError(
                op, f"{same} in each call, but it may outlive the call; {_PASS_IT}", notes
            )

    def _check_next_round(self, op: Operation, scope: pcf.ScopeAttr, buffer: SSAValue) -> None:
        aliases, same = self._analysis.aliases, f"gives the workers of {scope} the same buffer"
        if scope.launches and (freer := aliases.freer(buffer)):
            raise OpError(
                op,
                f"allocates once, before the workers of {scope} start, but its buffer may be freed "
                "while they need it again; remove the memref.dealloc, or give an op that frees "
                "nothing a Behavior trait",
                notes=[(freer, "it may be freed here")],
            )
        for view in aliases.views(buffer) if buffer in self._passed_on else ():
            if _is_reduced(view, op):
                problem = f"{same} each time, but a loop reduces those of all rounds; {_TIE}"
                raise OpError(op, problem)
            if self._is_from_last_round(view, op):
                problem = f"{same} each time, but a loop carries it to the next round; {_SWAP}"
                raise OpError(op, problem)
        if keeper := self._keeper(op, buffer):
            problem = f"{same} each time, but it may be kept for a later round; {_TIE}"
            raise OpError(op, problem, notes=[(keeper, "it may be kept here")])

    @cached_property
    def _passed_on(self) -> set[SSAValue]:
        """The values that may reach a terminator, as one must to get to another round."""
        aliases = self._analysis.aliases
        views = aliases.views(*(buffer for _, _, buffer in self._allocations()))
        pending = [
            view
            for view in views
            if any(is_exit(use.operation) or use.operation.successors for use in view.uses)
        ]
        found = set[SSAValue]()
        for value in pending:
            if value not in found:
                found.add(value)
                pending += aliases.sources(value)
        return found

    def _keeper(self, op: Operation, buffer: SSAValue) -> Operation | None:
        """An op that may keep an untied result. A `pcf.alloc` never promised to be new."""
        is_result = not isinstance(op, pcf.AllocOp)
        return self._analysis.aliases.user(buffer, Effect.KEEP) if is_result else None

    def _is_from_last_round(self, view: SSAValue, op: Operation) -> bool:
        """Whether this view of what `op` allocates is in use, and exists before `op` runs."""
        if not isinstance(view, BlockArgument) or view.first_use is None:
            return False
        region, block = view.block.parent, op.parent
        while block is not None and block.parent is not region:
            block = block.parent_block()
        return (
            block is not None
            and region is not None
            and self._dominators(region).dominates(view.block, block)
        )


def _is_op_of(op: Operation, scope: pcf.ScopeAttr) -> bool:
    return isinstance(op, pcf.ParallelOp) and scope.same_workers(op.scope)


def _is_reduced(view: SSAValue, op: Operation) -> bool:
    """Whether a parallel loop around `op` holds on to this view while other iterations run."""
    loops = (use.operation.parent_op() for use in view.uses if is_exit(use.operation))
    return any(
        loop is not None and behavior_of(loop).runs is Runs.PARALLEL_LOOP and loop.is_ancestor(op)
        for loop in loops
    )
