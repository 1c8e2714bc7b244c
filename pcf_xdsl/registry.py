"""Lazy tables of our dialects and passes, and the one place that extends xDSL's dialects."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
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
    "amdgpu": lazy("dialects.iree.amdgpu", "AMDGPU"),
    "hal": lazy("dialects.iree.hal", "HAL"),
    "index": lazy("dialects.extensions.index", "INDEX"),
    "iree_codegen": lazy("dialects.iree.codegen", "IREECodegen"),
    "iree_gpu": lazy("dialects.iree.gpu", "IREEGPU"),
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
        "convert-forall-to-pcf": "ConvertForallToPCFPass",
        "convert-hal-bindings": "ConvertHALBindingsPass",
        "convert-spirv-to-llvm": "ConvertSPIRVToLLVMPass",
        "convert-sref-to-memref": "ConvertSRefToMemRefPass",
        "lower-omp-scan": "LowerOMPScanPass",
        "lower-pcf": "LowerPCFPass",
        "lower-scf-to-cf": "LowerSCFToCFPass",
        "lower-structural-pcf": "LowerStructuralPCFPass",
        "lower-to-llvm": "LowerToLLVMPass",
        "map-workgroups-to-threads": "MapWorkgroupsToThreadsPass",
        "pcf-approximate-math": "PCFApproximateMathPass",
        "pcf-bufferize": "PCFBufferizePass",
        "pcf-contraction-kernels": "PCFContractionKernelsPass",
        "pcf-fuse-elementwise": "PCFFuseElementwisePass",
        "pcf-group": "PCFGroupPass",
        "pcf-order-loops": "PCFOrderLoopsPass",
        "pcf-parallelize": "PCFParallelizePass",
        "pcf-relax-floats": "PCFRelaxFloatsPass",
        "pcf-resolve-tokens": "PCFResolveTokensPass",
        "pcf-tile": "PCFTilePass",
        "pcf-tile-copies": "PCFTileCopiesPass",
        "pcf-tile-groups": "PCFTileGroupsPass",
        "verify-cfg": "VerifyCFGPass",
    }.items()
} | {"lower-linalg-to-loops": lazy("transforms.lower_linalg", "LowerLinalgToLoopsPass")}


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
    """Make `xdsl-opt` load xDSL's dialects with our additions, and skip a byte order mark."""
    from xdsl.universe import XDSL_UNIVERSE

    if _extend(XDSL_UNIVERSE.all_dialects):
        XDSL_UNIVERSE.all_frontends["mlir"] = lazy("formats.text.frontend", "TolerantMLIRFrontend")


def register(ctx: Context) -> None:
    """Give `ctx` our dialects and xDSL's, with our additions.

    A dialect that `ctx` already has, registered or loaded, is extended where it stands. Calling
    this twice changes nothing.
    """
    from xdsl.dialects import get_all_dialects
    from xdsl.ir import TypeAttribute

    # A Context has no public way to replace a dialect.
    tables = vars(ctx)
    factories: dict[str, Callable[[], Dialect]] = tables["_registered_dialects"]
    for name, factory in (get_all_dialects() | DIALECTS).items():
        factories.setdefault(name, factory)
    for name in _extend(factories):
        if tables["_loaded_dialects"].pop(name, None) is None:
            continue
        dialect = factories[name]()
        for op in dialect.operations:
            tables["_loaded_ops"].pop(op.name, None)
        for attr in dialect.attributes:
            kind = "_loaded_types" if issubclass(attr, TypeAttribute) else "_loaded_attrs"
            tables[kind].pop(attr.name, None)
        ctx.load_registered_dialect(name)
