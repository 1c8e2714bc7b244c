"""Lazy tables of our dialects and passes, and the one place that extends xDSL's dialects."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any, TypeVar

from pcf_xdsl.support.xdsl_versions import has_frontends, require_supported_xdsl

if TYPE_CHECKING:
    from xdsl.context import Context
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

    from pcf_xdsl.dialects.extensions import Extension

__all__ = ["register"]

_T = TypeVar("_T")


def lazy(module: str, name: str) -> Callable[[], Any]:
    """A factory for `pcf_xdsl.<module>.<name>` that imports it when called."""
    return lambda: getattr(import_module(f"pcf_xdsl.{module}"), name)


DIALECTS: dict[str, Callable[[], Dialect]] = {
    "amdgpu": lazy("dialects.iree.amdgpu", "AMDGPU"),
    "hal": lazy("dialects.iree.hal", "HAL"),
    "index": lazy("dialects.extensions.index", "INDEX"),
    "iree_codegen": lazy("dialects.iree.codegen", "IREECodegen"),
    "iree_gpu": lazy("dialects.iree.gpu", "IREEGPU"),
    "iree_linalg_ext": lazy("dialects.iree.linalg_ext", "IREELinalgExt"),
    "iree_tensor_ext": lazy("dialects.iree.tensor_ext", "IREETensorExt"),
    "iree_vector_ext": lazy("dialects.iree.hints", "IREEVectorExt"),
    "pcf": lazy("dialects.pcf", "PCF"),
    "pcf_ext": lazy("dialects.pcf_ext", "PCFExt"),
    "spirv": lazy("dialects.spirv", "SPIRV"),
    "spv": lazy("dialects.spirv", "SPV"),
    "util": lazy("dialects.iree.util", "Util"),
}

PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: lazy(f"transforms.{name.replace('-', '_')}", class_name)
    for name, class_name in {
        "convert-forall-to-generic-nest": "ConvertForallToGenericNestPass",
        "convert-forall-to-pcf": "ConvertForallToPCFPass",
        "convert-hal-bindings": "ConvertHALBindingsPass",
        "convert-spirv-to-llvm": "ConvertSPIRVToLLVMPass",
        "convert-to-spirv": "ConvertToSPIRVPass",
        "convert-sref-to-memref": "ConvertSRefToMemRefPass",
        "fold-forall-into-pcf-loop": "FoldForallIntoPCFLoopPass",
        "lower-omp-scan": "LowerOMPScanPass",
        "lower-pcf": "LowerPCFPass",
        "lower-scf-to-cf": "LowerSCFToCFPass",
        "lower-structural-pcf": "LowerStructuralPCFPass",
        "lower-to-llvm": "LowerToLLVMPass",
        "lower-util-globals": "LowerUtilGlobalsPass",
        "map-workgroups-to-threads": "MapWorkgroupsToThreadsPass",
        "pcf-approximate-math": "PCFApproximateMathPass",
        "pcf-bufferize": "PCFBufferizePass",
        "pcf-choose-layouts": "PCFChooseLayoutsPass",
        "pcf-contraction-kernels": "PCFContractionKernelsPass",
        "pcf-fuse-consumers": "PCFFuseConsumersPass",
        "pcf-fuse-elementwise": "PCFFuseElementwisePass",
        "pcf-fuse-producers": "PCFFuseProducersPass",
        "pcf-fuse-writes": "PCFFuseWritesPass",
        "pcf-group": "PCFGroupPass",
        "pcf-order-loops": "PCFOrderLoopsPass",
        "pcf-parallelize": "PCFParallelizePass",
        "pcf-relax-floats": "PCFRelaxFloatsPass",
        "pcf-resolve-tokens": "PCFResolveTokensPass",
        "pcf-tile": "PCFTilePass",
        "pcf-tile-copies": "PCFTileCopiesPass",
        "pcf-tile-groups": "PCFTileGroupsPass",
        "pcf-transpose-kernels": "PCFTransposeKernelsPass",
        "verify-cfg": "VerifyCFGPass",
    }.items()
} | {"lower-linalg-to-loops": lazy("transforms.lower_linalg", "LowerLinalgToLoopsPass")}

FRONTENDS = {"spv": lazy("formats.spirv_binary.frontend", "SPIRVFrontend")}

_YES, _NO = {"1", "true", "yes", "on", "all"}, {"0", "false", "no", "off", "none"}


def _extension_names() -> list[str]:
    """The dialects of xDSL that we extend, less those that the environment turns off."""
    words = set(os.environ.get("PCF_XDSL_NO_EXTENSIONS", "").lower().replace(",", " ").split())
    # Listed rather than imported, to keep `xdsl-opt` starting quickly.
    entries = os.listdir(os.path.join(os.path.dirname(__file__), "dialects", "extensions"))
    names = [entry.removesuffix(".py") for entry in entries if entry[0].isalpha()]
    if unknown := sorted(words - {*names, *_YES, *_NO}):
        warnings.warn(
            f"PCF_XDSL_NO_EXTENSIONS: {', '.join(unknown)} is ignored; "
            f"set it to 1, or to some of {', '.join(sorted(names))}",
            stacklevel=1,
        )
    return [] if words & _YES else [name for name in names if name not in words]


@dataclass(frozen=True)
class _Extended:
    """A factory for the dialect `name` with our additions."""

    name: str
    stock: Callable[[], Dialect]

    def __call__(self) -> Dialect:
        extension: Extension = lazy(f"dialects.extensions.{self.name}", "EXTENSION")()
        return extension.applied_to(self.stock())


def _extend(factories: dict[str, Callable[[], Dialect]]) -> list[str]:
    """Wrap the factories that we extend and have not wrapped yet, and return their names."""
    names = [
        name
        for name in _extension_names()
        if name in factories and not isinstance(factories[name], _Extended)
    ]
    factories.update({name: _Extended(name, factories[name]) for name in names})
    return names


def extend_xdsl_universe() -> None:
    """Make `xdsl-opt` load xDSL's dialects with our additions, and read all of MLIR's syntax."""
    from xdsl.universe import XDSL_UNIVERSE

    if _extend(XDSL_UNIVERSE.all_dialects) and has_frontends():
        frontends = XDSL_UNIVERSE.all_frontends
        # Another plugin may have put its own parser there.
        if frontends["mlir"].__module__.startswith("xdsl."):
            frontends["mlir"] = lazy("formats.text.frontend", "TolerantMLIRFrontend")


@cache
def _other_plugins() -> list[EntryPoint]:
    plugins = entry_points(group="xdsl.universe")
    return [plugin for plugin in plugins if plugin.module != "pcf_xdsl.universe"]


def unclaimed(table: str, ours: dict[str, _T]) -> dict[str, _T]:
    """`ours`, less the names that xDSL or another plugin has in that table of its `Universe`."""
    taken: set[str] = set()
    for plugin in _other_plugins():
        # A plugin that asks while it is being imported has no universe yet.
        with suppress(AttributeError):
            taken.update(getattr(plugin.load(), table))
    return {name: entry for name, entry in ours.items() if name not in taken}


def register(ctx: Context) -> None:
    """Give a context our dialects and xDSL's, with our additions.

    A dialect of xDSL's that the context already has, registered or loaded, is extended where it
    stands. A name that it already has, or that another installed plugin owns, is left alone.
    Calling this twice changes nothing.

    Args:
        ctx: The context, which is changed in place.

    Raises:
        ImportError: The installed xDSL is not one that this package supports.

    Example:
        >>> from xdsl.context import Context
        >>> pcf_xdsl.register(ctx := Context())
        >>> ctx.get_op("scf.forall").name
        'scf.forall'
    """
    require_supported_xdsl()
    from xdsl.dialects import get_all_dialects

    from pcf_xdsl.support.xdsl_private import dialect_factories, reload_dialect

    factories = dialect_factories(ctx)
    for name, factory in (unclaimed("all_dialects", DIALECTS) | get_all_dialects()).items():
        factories.setdefault(name, factory)
    for name in _extend(factories):
        reload_dialect(ctx, name)
