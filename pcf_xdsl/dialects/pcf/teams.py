"""Which of a scope's workers reach an op, judged by the ops around it."""

from enum import Enum, auto
from itertools import chain

from xdsl.ir import Operation
from xdsl.traits import IsolatedFromAbove

from pcf_xdsl.dialects.pcf.control_flow import GenericOp, ParallelOp
from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr
from pcf_xdsl.support.rewriting import ancestors


class Nesting(Enum):
    """Which of a scope's workers reach an op, as `nesting` tells.

    Example:
        >>> nesting(pcf_xdsl.parse_file("examples/hello.mlir"), SequentialAttr())
        <Nesting.OUTERMOST: 1>
    """

    OUTERMOST = auto()
    """No op of this function has started the workers."""

    IN_TEAM = auto()
    """In a generic or a launch of the scope: all its workers get here, and share the work."""

    ALONE = auto()
    """In a loop's iteration or the like: one worker gets here, and does all the work."""


def belongs_to(op: Operation, scope: ScopeAttr) -> bool:
    """Whether `op` is for the workers of `scope`: a generic, a loop, a barrier or a scan."""
    other = op.properties.get("scope")
    return other is not None and scope.same_workers(other)


def nesting(op: Operation, scope: ScopeAttr) -> Nesting:
    """Which of a scope's workers reach an op, judged by the ops around it in its function.

    Args:
        op: Any op.
        scope: The workers to ask about.

    Returns:
        Whether they are yet to be started, all get here, or one gets here alone.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> loop = next(op for op in module.walk() if isinstance(op, LoopOp))
        >>> nesting(loop, loop.scope).name, nesting(loop.entry.first_op, loop.scope).name
        ('OUTERMOST', 'ALONE')
    """
    return _team(op, scope)[0]


def team_root(op: Operation, scope: ScopeAttr) -> Operation | None:
    """The op around `op` that starts the workers of `scope`."""
    return _team(op, scope)[1]


def in_lone_op(op: Operation, scope: ScopeAttr) -> bool:
    """Whether one worker alone runs `op`, or else the nearest op of `scope` around it.

    That worker has nobody to wait for at a barrier, and nobody to share an allocation with.
    """
    for outer in chain([op], ancestors(op)):
        if scope.is_launch(outer):
            break
        if isinstance(outer, ParallelOp) and belongs_to(outer, scope):
            return nesting(outer, scope) is Nesting.ALONE
    return False


def _team(op: Operation, scope: ScopeAttr) -> tuple[Nesting, Operation | None]:
    # Inside out: an op, whether it can start the team, and whether the whole team enters it.
    around: list[tuple[Operation, bool, bool]] = []
    while (parent := op.parent_op()) is not None:
        if scope.is_launch(parent):
            around.append((parent, True, True))
            break
        if belongs_to(parent, scope):
            is_generic = isinstance(parent, GenericOp)
            initializes = is_generic and op.parent_region() is parent.initializer
            around.append((parent, not initializes, is_generic and not initializes))
        elif scope.divides_team(parent):
            around.append((parent, False, False))
        elif parent.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            break
        op = parent

    while around and not around[-1][1]:
        around.pop()
    if not around:
        return Nesting.OUTERMOST, None
    whole_team = all(enters for _, _, enters in around)
    return Nesting.IN_TEAM if whole_team else Nesting.ALONE, around[-1][0]
