"""Where the running worker is in its grid, and which values tell it so."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects import gpu
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue

from pcf_xdsl.dialects.pcf import GenericOp, ScopeAttr
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.grid import ANSWERED_BY, LANE, SUBGROUP, THREAD
from pcf_xdsl.interpreter.machine import Machine, Step, team_of
from pcf_xdsl.interpreter.steps import action_step, definition_of
from pcf_xdsl.interpreter.workers import Team
from pcf_xdsl.support.rewriting import ancestors, walk


def grid_step(machine: Machine, op: Operation) -> Step | None:
    """The step of an id, a count or a barrier that a `WorkerOps` declares."""
    if level := machine.grid.asked_by(op):
        which, dimension = op.name == level.count.name, level.dimension(op)
        return action_step(op, lambda env: [locate(machine, level.scope, dimension)[which]])
    scope = machine.grid.waited_for_by(op)
    return None if scope is None else lambda env: machine.barrier(op, scope)


def locate(machine: Machine, scope: ScopeAttr, dimension: int) -> tuple[int, int]:
    """The current worker's id along a dimension of `scope`, and the count."""
    worker = machine.scheduler.current
    member = worker.member_of(scope) or worker.member_of(ANSWERED_BY.get(scope.name, scope))
    if member is None:
        if scope.launches or scope.fixed_num_workers == 1:
            return 0, 1
        raise Unsupported(f"no worker of {scope} is running here")
    team = team_of(member)
    if team.is_of(THREAD) and scope is not THREAD:
        (lanes,) = machine.counts.shape(LANE)
        subgroup, lane = divmod(member.index, lanes)
        return (lane, lanes) if scope is LANE else (subgroup, -(-team.size // lanes))
    if dimension >= len(team.shape):
        return 0, 1
    return member.ids[dimension], team.shape[dimension]


class Group(NamedTuple):
    """A subgroup or a workgroup, as one of its workers sees it."""

    team: Team
    """The outermost team that has a part of it."""
    number: int
    """Which of that team's groups it is."""
    lane: int
    size: int


def subgroup_of(machine: Machine) -> Group:
    worker = machine.scheduler.current
    member = worker.member_of(LANE) or worker.member_of(THREAD)
    if member is None:
        raise Unsupported("no lanes or GPU threads are running here")
    team, (lane, lanes) = team_of(member), locate(machine, LANE, 0)
    first = member.index - lane
    return Group(team, first // lanes, lane, min(lanes, team.size - first))


def workgroup_of(machine: Machine) -> Group:
    worker = machine.scheduler.current
    if member := worker.member_of(THREAD):
        return Group(team_of(member), 0, member.index, team_of(member).size)
    inner, member = subgroup_of(machine), worker.member_of(SUBGROUP)
    if member is None:
        return inner
    team = team_of(member)
    return Group(team, 0, member.index * inner.size + inner.lane, team.size * inner.size)


def ops_run_by(machine: Machine, op: Operation) -> Iterator[Operation]:
    """The op, those in it, and those of the functions that they call."""
    roots = [op]
    for root in roots:
        for inner in walk(root):
            yield inner
            if isinstance(symbol := inner.properties.get("callee"), SymbolRefAttr):
                callee = machine.symbols.lookup_nearest_symbol_from(inner, symbol)
                if callee is not None and callee not in roots:
                    roots.append(callee)


def sources_of(values: Iterable[SSAValue]) -> Iterator[Operation]:
    """The ops of their function that the values may be computed from, through stack slots too.

    An op is among them if one of its results or of its regions' arguments is needed.
    """
    pending = list(values)
    seen = set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        owner = value.owner
        if isinstance(owner, Block):
            op, region = owner.parent_op(), owner.parent_region()
            assert op is not None and region is not None
            givers = [op, *(block.last_op for block in region.blocks if block.last_op)]
            if "function_type" in op.properties:
                givers = givers[1:] if owner is not region.first_block else []
        else:
            op, givers = owner, list(walk(owner))
            if op.name.endswith(".alloca"):
                givers += [use.operation for use in value.uses]
        yield op
        pending += (operand for giver in givers for operand in giver.operands)


def asks_for_id(machine: Machine, op: Operation) -> bool:
    """Whether running the op may ask which worker that is. An op of another package may."""
    for inner in ops_run_by(machine, op):
        if level := machine.grid.asked_by(inner):
            if inner.name == level.id.name:
                return True
        elif "function_type" in inner.properties:
            if not inner.regions[0].blocks:
                return True
        elif isinstance(inner, gpu.GlobalIdOp) or (inner.results and not definition_of(inner.name)):
            return True
    return False


def may_use_id(machine: Machine, op: Operation) -> bool:
    """Whether the op may do something else on each worker that reaches it or that it starts."""
    around = set(ancestors(op))
    starts_team = {o for o in around if isinstance(o, GenericOp | gpu.LaunchOp)}
    is_orphan = not starts_team and all(o.name != "omp.parallel" for o in around)
    is_in_team = machine.scheduler.current.team is not None
    for source in sources_of(operand for inner in walk(op) for operand in inner.operands):
        if source not in around:
            if asks_for_id(machine, source):
                return True
        elif source in starts_team or (is_orphan and is_in_team):
            return True
    return asks_for_id(machine, op)
