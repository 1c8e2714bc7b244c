"""The questions that passes ask about a module, each answered once. Nothing here changes IR."""

from collections.abc import Set as AbstractSet
from functools import cached_property
from typing import TypeVar, cast

from xdsl.ir import Operation, SSAValue

from pcf_xdsl.analysis.aliases import Aliases
from pcf_xdsl.analysis.aliases import storage_of as storage_of
from pcf_xdsl.analysis.behavior import (
    Behavior,
    Effect,
    Runs,
    Storage,
    last_operands,
)
from pcf_xdsl.analysis.behavior import is_buffer as is_buffer
from pcf_xdsl.analysis.calls import Calls
from pcf_xdsl.analysis.effects import Access as Access
from pcf_xdsl.analysis.effects import (
    Effects,
    effects_within,
    is_pure,
)
from pcf_xdsl.analysis.effects import own_effects as own_effects
from pcf_xdsl.analysis.flow import Flow
from pcf_xdsl.analysis.flow import Slot as Slot
from pcf_xdsl.analysis.lifetimes import Lifetimes
from pcf_xdsl.analysis.symbols import Symbols
from pcf_xdsl.analysis.table import behavior_of
from pcf_xdsl.analysis.table import is_described as is_described
from pcf_xdsl.analysis.uniformity import varying_values
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.rewriting import walk

__all__ = [
    "Aliases",
    "Analysis",
    "Behavior",
    "Calls",
    "Effect",
    "Effects",
    "Flow",
    "Lifetimes",
    "Runs",
    "Storage",
    "Symbols",
    "behavior_of",
    "effects_within",
    "is_pure",
    "last_operands",
]

_OpT = TypeVar("_OpT", bound=Operation)


class Analysis:
    """All the analyses of `root`, usually a module. Each is made on first use, in linear time.

    They describe the IR as it was then: ask first and rewrite afterwards, or make a new one.

    Args:
        root: The op to analyse, with all that is in it.

    Example:
        >>> analysis = Analysis(pcf_xdsl.parse("%a = memref.alloc() : memref<f32>"))
        >>> analysis.aliases.escapes(analysis.ops[1].results[0])
        False
    """

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.symbols = Symbols()
        self._varying: dict[pcf.ScopeAttr, set[SSAValue]] = {}

    @cached_property
    def ops(self) -> list[Operation]:
        """The root and all ops in it, in the order of the text."""
        return list(walk(self.root))

    def ops_of(self, *types: type[_OpT]) -> list[_OpT]:
        """Those of `ops` that are instances of one of `types`."""
        wanted = {kind for kind in self._types if issubclass(kind, types)}
        return [cast(_OpT, op) for op in self.ops if type(op) in wanted] if wanted else []

    @cached_property
    def _types(self) -> set[type[Operation]]:
        return set(map(type, self.ops))

    @cached_property
    def calls(self) -> Calls:
        return Calls(self.ops, self.symbols)

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.symbols)

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.ops, self.symbols, self.calls, self.flow)

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.ops, self.calls)

    @cached_property
    def lifetimes(self) -> Lifetimes:
        return Lifetimes(self.ops)

    def varying(self, scope: pcf.ScopeAttr) -> AbstractSet[SSAValue]:
        """The values that may differ between those workers of `scope` that reach them together."""
        if scope not in self._varying:
            self._varying[scope] = varying_values(self.ops, self.calls, scope)
        return self._varying[scope]
