"""Lazy tables of our dialects and passes, and the one place that extends xDSL's dialects."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xdsl.context import Context
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

    from pcf_xdsl.dialects.extensions import Extension

__all__ = ["register"]


def lazy(module: str, name: str) -> Callable[[], Any]:
    """A factory for `pcf_xdsl.<module>.<name>` that imports it when called."""
    return lambda: getattr(import_module(f"pcf_xdsl.{module}"), name)


DIALECTS: dict[str, Callable[[], Dialect]] = {
    "hal": lazy("dialects.iree.hal", "HAL"),
    "iree_codegen": lazy("dialects.iree.codegen", "IREECodegen"),
    "iree_gpu": lazy("dialects.iree.gpu", "IREEGPU"),
    "pcf": lazy("dialects.pcf", "PCF"),
    "pcf_ext": lazy("dialects.pcf_ext", "PCFExt"),
    "spirv": lazy("dialects.spirv", "SPIRV"),
    "spv": lazy("dialects.spirv", "SPV"),
    "util": lazy("dialects.iree.util", "Util"),
}

PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: lazy(f"transforms.{name.replace('-', '_')}", class_name)
    for name, class_name in {
        "convert-forall-to-pcf": "ConvertForallToPCFPass",
        "convert-spirv-to-llvm": "ConvertSPIRVToLLVMPass",
        "convert-sref-to-memref": "ConvertSRefToMemRefPass",
        "lower-omp-scan": "LowerOMPScanPass",
        "lower-pcf": "LowerPCFPass",
        "lower-scf-to-cf": "LowerSCFToCFPass",
        "lower-structural-pcf": "LowerStructuralPCFPass",
        "lower-to-llvm": "LowerToLLVMPass",
        "pcf-resolve-tokens": "PCFResolveTokensPass",
        "verify-cfg": "VerifyCFGPass",
    }.items()
}


def _extensions() -> dict[str, Callable[[], Extension]]:
    """The extension of each of xDSL's dialects, less those that the environment turns off."""
    from pkgutil import iter_modules

    folder = os.path.join(os.path.dirname(__file__), "dialects", "extensions")
    names = [m.name for m in iter_modules([folder]) if not m.name.startswith("_")]
    return {name: lazy(f"dialects.extensions.{name}", "EXTENSION") for name in names}


def _extended(stock: Callable[[], Dialect], extension: Callable[[], Extension]) -> Dialect:
    return extension().applied_to(stock())


def extend_xdsl_universe() -> None:
    """Make `xdsl-opt` load xDSL's dialects with our additions."""
    from xdsl.universe import XDSL_UNIVERSE

    factories = XDSL_UNIVERSE.all_dialects
    for name, extension in _extensions().items():
        factories[name] = partial(_extended, factories[name], extension)


def register(ctx: Context) -> None:
    """Give `ctx` our dialects, and xDSL's with our additions."""
    from xdsl.dialects import get_all_dialects

    factories = get_all_dialects() | DIALECTS
    for name, extension in _extensions().items():
        factories[name] = partial(_extended, factories[name], extension)
    for name, factory in factories.items():
        if name not in ctx.registered_dialect_names:
            ctx.register_dialect(name, factory)
