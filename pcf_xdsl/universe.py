"""The `xdsl.universe` entry point, through which the stock `xdsl-opt` finds this package.

Every `xdsl-opt` in the environment runs this module, with whatever xDSL is installed.
"""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from xdsl.ir import Dialect
from xdsl.universe import Universe

from pcf_xdsl.registry import DIALECTS, FRONTENDS, PASSES, extend_xdsl_universe, lazy, unclaimed
from pcf_xdsl.support.xdsl_versions import why_unsupported

__all__ = ["UNIVERSE"]

_Table = dict[str, Callable[[], Any]]

TARGETS: _Table = {
    "pcf-cfg": lazy("targets", "CfgTarget"),
    "pcf-jit": lazy("targets", "JitTarget"),
    "pcf-llvm": lazy("targets", "LLVMTarget"),
    "pcf-ptx": lazy("targets", "PTXTarget"),
    "pcf-run": lazy("targets", "RunTarget"),
    "pcf-spv": lazy("targets", "SPIRVTarget"),
}


class _YieldingUniverse(Universe):
    """Leaves each name to any other plugin that has it, since a duplicate stops `xdsl-opt`.

    A table is worked out when xDSL reads it. By then every plugin is loaded, so their order
    does not matter.
    """

    def __init__(self, **tables: _Table) -> None:
        self._tables = tables

    def __getattr__(self, name: str) -> _Table:
        if not name.startswith("all_"):
            raise AttributeError(name)
        # A later xDSL may have more kinds of table.
        return unclaimed(name, self._tables.get(name, {}))


def _refusing(module: str, base: str, name: str, problem: str) -> type:
    """A pass or target that tools can list, and that raises when it is asked for."""

    def refuse(*args: object, **options: object) -> NoReturn:
        raise ImportError(f"cannot run '{name}': {problem}")

    # Releases differ in which of these they call.
    methods = dict.fromkeys(("__init__", "from_spec", "from_pass_spec", "apply", "emit"), refuse)
    parent = getattr(import_module(module), base)
    return type("Unavailable", (parent,), {"name": name, "__doc__": problem, **methods})


def _empty_dialect(name: str, problem: str) -> Dialect:
    warnings.warn(f"the dialect '{name}' is empty: {problem}", stacklevel=1)
    return Dialect(name)


def _unavailable(problem: str) -> Universe:
    """Our own names, each of which says why it does not work. It borrows no dialect's name."""
    a_pass = partial(_refusing, "xdsl.passes", "ModulePass")
    a_target = partial(_refusing, "xdsl.utils.target", "Target")
    return _YieldingUniverse(
        all_dialects={name: partial(_empty_dialect, name, problem) for name in ("pcf", "pcf_ext")},
        all_passes={name: partial(a_pass, name, problem) for name in PASSES},
        all_targets={name: partial(a_target, name, problem) for name in TARGETS},
    )


def _available() -> Universe:
    extend_xdsl_universe()
    return _YieldingUniverse(
        all_dialects=DIALECTS, all_passes=PASSES, all_targets=TARGETS, all_frontends=FRONTENDS
    )


UNIVERSE = _unavailable(_problem) if (_problem := why_unsupported()) else _available()
"""Our dialects, passes, targets and frontend, less the names that another plugin owns."""
