"""Parallel and structured control flow for xDSL.

Every `xdsl-opt` start imports this package, so the public names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pcf_xdsl.support.version import __version__ as __version__

if TYPE_CHECKING:
    from pcf_xdsl.api import dispatch, jit, lower, parse, parse_file, to_spirv
    from pcf_xdsl.interpreter import run
    from pcf_xdsl.registry import register

__all__ = ["dispatch", "jit", "lower", "parse", "parse_file", "register", "run", "to_spirv"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module(f"{__name__}.support.xdsl_versions").require_supported_xdsl()
    home = {"register": "registry", "run": "interpreter"}.get(name, "api")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
