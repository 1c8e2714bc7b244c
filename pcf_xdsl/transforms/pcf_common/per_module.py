"""What a pattern has to know of the whole module, whichever driver runs it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from xdsl.ir import Operation

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.support.rewriting import ancestors

_T = TypeVar("_T")


def root_of(op: Operation) -> Operation:
    *_, root = op, *ancestors(op)
    return root


class PerModule(Generic[_T]):
    """Works something out when it is first asked about an op of a module, and remembers it.

    A pass that has an analysis at hand gives it, so that its checks precede any change.
    """

    def __init__(self, make: Callable[[Analysis], _T], analysis: Analysis | None = None) -> None:
        self._make = make
        self._known = None if analysis is None else (analysis.root, make(analysis))

    def around(self, op: Operation) -> _T:
        root = root_of(op)
        if self._known is None or self._known[0] is not root:
            self._known = root, self._make(Analysis(root))
        return self._known[1]
