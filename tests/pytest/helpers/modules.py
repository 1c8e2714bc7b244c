"""The modules of the package."""

import importlib
from pathlib import Path

import pcf_xdsl
from pcf_xdsl.support.diagnostics import MissingDependency
from pcf_xdsl.support.xdsl_versions import has_frontends

PACKAGE = Path(pcf_xdsl.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imported_modules():
    """Each of them, less those that need something which is not installed."""
    for name in MODULES:
        if has_frontends() or not name.endswith(".frontend"):
            try:
                yield importlib.import_module(name)
            except MissingDependency:
                continue
