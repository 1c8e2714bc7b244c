"""Imports point down the layers only, and the public names exist."""

import ast
import importlib
from pathlib import Path

import pytest

import pcf_xdsl
from pcf_xdsl.registry import DIALECTS, PASSES

PACKAGE = Path(pcf_xdsl.__file__).parent
LAYERS = [
    "__init__",
    "universe",
    "cli",
    "notebook",
    "targets",
    "api",
    "registry",
    "native",
    "interpreter",
    "transforms",
    "builders",
    "analysis",
    "formats",
    "dialects",
    "support",
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, *rest in (name.split(".") for name in names):
            if package == "pcf_xdsl":
                yield rest[0] if rest and rest[0] in LAYERS else "__init__"


def test_imports_point_down():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = set(LAYERS[LAYERS.index(layer) :])
        if layer == "interpreter":
            # It judges the passes, so it must not share their code.
            allowed -= {"transforms", "builders", "analysis"}
        wrong += [(str(path), other) for other in imported_layers(path) if other not in allowed]
    assert wrong == []


@pytest.mark.parametrize("table", [DIALECTS, PASSES])
def test_each_lazy_entry_has_the_name_it_is_listed_under(table):
    assert [factory().name for factory in table.values()] == list(table)


def test_each_public_name_exists():
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        module = importlib.import_module(name.removesuffix(".__init__"))
        assert [n for n in getattr(module, "__all__", ()) if not hasattr(module, n)] == []
