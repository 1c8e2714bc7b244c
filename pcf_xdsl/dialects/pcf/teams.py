"""Which of a scope's workers reach an op, judged by the ops around it."""

from enum import Enum, auto

from xdsl.ir import Operation
from xdsl.traits import IsolatedFromAbove

from pcf_xdsl.dialects.pcf.control_flow import GenericOp
from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr


class Nesting(Enum):
    OUTERMOST = auto()
    """No op of this function has started the workers."""

    IN_TEAM = auto()
    """In a generic or a launch of the scope: all its workers get here, and share the work."""

    ALONE = auto()
    """In an iteration of a loop of the scope: one worker gets here, and does all the work."""


def nesting(op: Operation, scope: ScopeAttr) -> Nesting:
    return _team(op, scope)[0]


def team_root(op: Operation, scope: ScopeAttr) -> Operation | None:
    """The op around `op` that starts the workers of `scope`."""
    return _team(op, scope)[1]


def _team(op: Operation, scope: ScopeAttr) -> tuple[Nesting, Operation | None]:
    # The enclosing ops of this scope, and whether the path goes through their initializer.
    chain: list[tuple[Operation, bool]] = []
    while (parent := op.parent_op()) is not None:
        if scope.is_launch(parent):
            chain.append((parent, False))
            break
        if (other := parent.properties.get("scope")) is not None and scope.same_workers(other):
            initializes = isinstance(parent, GenericOp) and op.parent_region() is parent.initializer
            chain.append((parent, initializes))
        elif parent.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            break
        op = parent

    state, root = Nesting.OUTERMOST, None
    for parent, initializes in reversed(chain):
        if root is None and initializes:
            continue
        root = parent if root is None else root
        whole_team = scope.is_launch(parent) or (isinstance(parent, GenericOp) and not initializes)
        state = Nesting.IN_TEAM if whole_team and state is not Nesting.ALONE else Nesting.ALONE
    return state, root
