"""How many workers each scope has."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from numbers import Integral
from typing import Any, TypeAlias

from pcf_xdsl.dialects.iree.codegen import WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.dialects.pcf_ext import GPUBlockAttr

Count: TypeAlias = int | Sequence[int]
Counts: TypeAlias = int | Mapping[Any, Count] | None
"""One count for every scope, or a count for each scope, given by name, class or attribute."""

MAX_WORKERS = 2**16

_DEFAULT = 4
# These nest in one another, so their product stays small.
_DEFAULTS: dict[type[ScopeAttr], int] = dict.fromkeys(
    (WorkgroupScopeAttr, GPUBlockAttr, SubgroupScopeAttr, LaneScopeAttr), 2
)


class WorkerCounts:
    def __init__(self, counts: Counts, most: int = MAX_WORKERS) -> None:
        self._everywhere: tuple[int, ...] | None = None
        self._by_scope: dict[type[ScopeAttr], tuple[int, ...]] = {}
        if isinstance(counts, Mapping):
            for key, count in counts.items():
                self._by_scope |= dict.fromkeys(_scopes_named(key), _checked(count, most))
        elif counts is not None:
            self._everywhere = _checked(counts, most)

    def is_given(self, scope: type[ScopeAttr]) -> bool:
        return self._everywhere is not None or scope in self._by_scope

    def prefer(self, scope: type[ScopeAttr], shape: tuple[int, ...]) -> None:
        """Use `shape` for `scope`, unless the user gave a count."""
        if not self.is_given(scope):
            self._by_scope[scope] = shape

    def shape(self, scope: ScopeAttr) -> tuple[int, ...]:
        """The number of workers along each of the scope's native dimensions."""
        if (fixed := scope.fixed_num_workers) is not None:
            given = (fixed,)
        else:
            default = self._everywhere or (_DEFAULTS.get(type(scope), _DEFAULT),)
            given = self._by_scope.get(type(scope), default)
        rank = max(scope.native_num_ids, 1)
        return (*given[: rank - 1], prod(given[rank - 1 :]), *[1] * rank)[:rank]


def _checked(count: Any, most: int) -> tuple[int, ...]:
    parts: Sequence[Any] = [count] if isinstance(count, Integral | str) else count
    if not hasattr(parts, "__len__") or not all(isinstance(part, Integral) for part in parts):
        raise TypeError(f"a number of workers must be an int or a tuple of ints, not {count!r}")
    shape = tuple(map(int, parts))
    if not shape or min(shape) < 1 or prod(shape) > most:
        raise ValueError(f"a scope can have 1 to {most:,} workers, not {count!r}")
    return shape


def _scopes_named(key: object) -> list[type[ScopeAttr]]:
    known = [scope for scope in _subclasses(ScopeAttr) if "name" in vars(scope)]
    name = str(getattr(key, "name", key)).removeprefix("#")
    if found := [scope for scope in known if name in (scope.name, scope.name.partition(".")[2])]:
        return found
    names = ", ".join(sorted({scope.name for scope in known}))
    raise ValueError(f"no scope is called {key!r}; the scopes are {names}")


def _subclasses(base: type[ScopeAttr]) -> Iterator[type[ScopeAttr]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
