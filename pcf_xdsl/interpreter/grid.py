"""Lowered scopes: their id and barrier ops, and the grid of workers that a function then needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import gpu
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.symbol_table import SymbolTableCollection

from pcf_xdsl.dialects.extensions.gpu.attributes import named_space
from pcf_xdsl.dialects.iree import hal
from pcf_xdsl.dialects.iree.codegen import WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.dialects.pcf_ext import GPUBlockAttr, GPUThreadAttr


@dataclass(frozen=True)
class WorkerOps:
    """Declares the ops that a scope's lowering builds, which then need no implementation.

    If the scope is ambient, a function that asks for its ids runs once for each of its workers.

    Args:
        scope: The scope.
        id: The op that gives a worker its id.
        count: The op that gives the number of workers.
        barrier: The op that makes them wait for each other.
        dimension: For an id or count op, the axis that it is for.
        memory_space: The memory space of the buffers that the workers share.

    Example:
        >>> from xdsl.dialects import gpu
        >>> from pcf_xdsl.dialects.pcf_ext import GPUThreadAttr
        >>> functions = [WorkerOps(GPUThreadAttr(), id=gpu.ThreadIdOp, count=gpu.BlockDimOp)]
    """

    scope: ScopeAttr
    id: type[Operation]
    count: type[Operation]
    barrier: type[Operation] | None = None
    dimension: Callable[[Any], int] = lambda op: 0
    """Which native dimension an id or count op asks about."""
    memory_space: Attribute | None = None
    """Where a `memref.alloc` is shared by the workers, if not in the scope's own memory space."""


def xyz(op: gpu.ThreadIdOp | gpu.GlobalIdOp) -> int:
    return "xyz".index(op.dimension.data)


def _hal_dimension(op: hal.WorkgroupIdOp) -> int:
    return op.dimension.value.data


_WORKGROUP, BLOCK, THREAD = WorkgroupScopeAttr(), GPUBlockAttr(), GPUThreadAttr()
SUBGROUP, LANE = SubgroupScopeAttr(), LaneScopeAttr()

_GRID = (
    WorkerOps(_WORKGROUP, hal.WorkgroupIdOp, hal.WorkgroupCountOp, None, _hal_dimension),
    WorkerOps(BLOCK, gpu.BlockIdOp, gpu.GridDimOp, None, xyz),
)
_WORKGROUPS = (
    WorkerOps(THREAD, gpu.ThreadIdOp, gpu.BlockDimOp, gpu.BarrierOp, xyz),
    WorkerOps(SUBGROUP, gpu.SubgroupIdOp, gpu.NumSubgroupsOp, gpu.BarrierOp),
    WorkerOps(
        LANE, gpu.LaneIdOp, gpu.SubgroupSizeOp, gpu.BarrierOp, lambda op: 0, THREAD.memory_space
    ),
)

GPU_OPS = {
    op.name for level in _GRID + _WORKGROUPS for op in (level.id, level.count, level.barrier) if op
}

ANSWERED_BY: dict[str, ScopeAttr] = {
    _WORKGROUP.name: BLOCK,
    BLOCK.name: _WORKGROUP,
    SUBGROUP.name: THREAD,
    LANE.name: THREAD,
}
"""Scopes that are the same hardware: where the second has workers, they know their first ids."""


_EXCHANGES: dict[str, Sequence[ScopeAttr]] = {
    "gpu.all_reduce": (SUBGROUP, LANE),
    **{
        f"gpu.{op}": (LANE,)
        for op in ("rotate", "shuffle", "subgroup_broadcast", "subgroup_reduce")
    },
}
"""The scopes whose workers exchange values at an op."""


class Grid:
    """The declared scopes, outermost first."""

    def __init__(self, downstream: Iterable[WorkerOps]) -> None:
        self._levels = (*_GRID, *downstream, *_WORKGROUPS)
        self._asked = {op.name: level for level in self._levels for op in (level.id, level.count)}

    def asked_by(self, op: Operation) -> WorkerOps | None:
        """The scope whose id or count the op gives."""
        return self._asked.get(op.name)

    def waited_for_by(self, op: Operation) -> ScopeAttr | None:
        """The outermost scope whose barrier the op is."""
        levels = (level for level in self._levels if level.barrier)
        return next((x.scope for x in levels if x.barrier and x.barrier.name == op.name), None)

    def barrier_of(self, scope: ScopeAttr) -> str:
        """A name that is the same for scopes whose workers wait at one kind of barrier."""
        barriers = (level.barrier for level in self._levels if level.scope.name == scope.name)
        return (next(barriers, None) or scope).name

    def sharers(self, memory_space: Attribute) -> list[ScopeAttr]:
        """The ambient scopes whose workers share what is allocated in the space."""
        return [
            level.scope
            for level in self._levels
            if not level.scope.launches
            and named_space(memory_space) == (level.memory_space or level.scope.memory_space)
        ]

    def scopes_of(self, function: Operation, symbols: SymbolTableCollection) -> list[ScopeAttr]:
        """The ambient scopes whose ids `function` asks for outside any op that forks them.

        With them come the scopes of its ops that lie further out, which must be forked first.
        """
        needed: set[str] = set()
        of_ops: set[str] = set()
        pending = [(function, frozenset[str]())]
        called = set(pending)
        while pending:
            op, forked = pending.pop()
            asked = [level.scope] if (level := self._asked.get(op.name)) else []
            asked += [BLOCK, THREAD] if isinstance(op, gpu.GlobalIdOp) else []
            asked += _EXCHANGES.get(op.name, ())
            needed |= {scope.name for scope in asked if not _is_answered(scope, forked)}
            if isinstance(symbol := op.properties.get("callee"), SymbolRefAttr):
                callee = symbols.lookup_nearest_symbol_from(op, symbol)
                if callee is not None and (callee, forked) not in called:
                    called.add((callee, forked))
                    pending.append((callee, forked))
            if isinstance(scope := op.properties.get("scope"), ScopeAttr):
                forked |= {scope.name}
                of_ops.add(scope.name)
            elif isinstance(op, gpu.LaunchOp):
                forked |= {BLOCK.name, THREAD.name}
            for region in op.regions:
                pending += ((inner, forked) for block in region.blocks for inner in block.ops)
        scopes: list[ScopeAttr] = []
        for scope in (level.scope for level in self._levels if not level.scope.launches):
            is_used = scope.name in needed or (needed and scope.name in of_ops)
            if is_used and not _is_answered(scope, {s.name for s in scopes}):
                scopes.append(scope)
            needed.discard(scope.name)
        return scopes


def _is_answered(scope: ScopeAttr, running: frozenset[str] | set[str]) -> bool:
    return scope.name in running or ANSWERED_BY.get(scope.name, scope).name in running
