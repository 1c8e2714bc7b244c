"""Imports point down the layers only and form no cycle, and the public names exist."""

import ast
import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
from modules import MODULES, imported_modules

from pcf_xdsl.registry import DIALECTS, PASSES

TESTS = Path(__file__).parents[1]
LAYERS = [
    "__init__",
    "__main__",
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
ORDER = {
    "pcf_xdsl": LAYERS,
    "pcf_xdsl.native": ["dispatch", "jit", "ptx", "vulkan", "shaders", "cpu", "export", "backend"],
    "pcf_xdsl.dialects": ["iree", "spirv", "pcf_ext", "pcf", "extensions"],
}
"""The parts of a package. Each may import only those after it."""


def imported_by(source):
    """Our modules that it imports anywhere: in a function and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names:
                names = f"{node.module}.{alias.name}", node.module
                yield from [name for name in names if name in MODULES][:1]


@cache
def imports():
    return {
        name: set(imported_by(path.read_text(encoding="utf-8"))) - {name}
        for name, path in MODULES.items()
    }


def part_of(package, module):
    """The part of the package that holds the module; None if the module lies outside it."""
    if not f"{module}.".startswith(f"{package}."):
        return None
    return module.removeprefix(package)[1:].partition(".")[0] or "__init__"


def imports_between_parts(package):
    for module, others in imports().items():
        for other in others:
            parts = part_of(package, module), part_of(package, other)
            if None not in parts and parts[0] != parts[1]:
                yield (module, other, *parts)


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


@pytest.mark.parametrize("package", ORDER)
def test_imports_point_down(package):
    rank = ["__init__", *ORDER[package]].index
    found = imports_between_parts(package)
    assert [(module, other) for module, other, a, b in found if rank(a) > rank(b)] == []


def test_the_interpreter_shares_no_code_with_the_passes_that_it_judges():
    found = imports_between_parts("pcf_xdsl")
    used = {b for _, _, a, b in found if a == "interpreter"}
    assert used & {"transforms", "builders", "analysis"} == set()


def test_no_modules_import_each_other():
    assert cycle_in(imports()) is None


def test_no_packages_import_each_other():
    cycles = {}
    for package in (name for name, path in MODULES.items() if path.name == "__init__.py"):
        graph = {}
        for _, _, a, b in imports_between_parts(package):
            graph.setdefault(a, set()).add(b)
        cycles[package] = cycle_in(graph)
    assert {package: cycle for package, cycle in cycles.items() if cycle} == {}


def test_hidden_imports_count():
    source = """
if TYPE_CHECKING:
    from pcf_xdsl.api import run
def later():
    from pcf_xdsl import cli
"""
    assert set(imported_by(source)) == {"pcf_xdsl.api", "pcf_xdsl.cli"}
    assert cycle_in({"a": {"b"}, "b": {"a"}}) == ["a", "b", "a"]


@pytest.mark.parametrize("table", [DIALECTS, PASSES])
def test_each_lazy_entry_has_the_name_it_is_listed_under(table):
    assert [factory().name for factory in table.values()] == list(table)


def test_each_public_name_exists():
    for module in imported_modules():
        assert [n for n in getattr(module, "__all__", ()) if not hasattr(module, n)] == []


@pytest.mark.parametrize(("folder", "files"), [("pytest", "test_*.py"), ("filecheck", "*.mlir")])
def test_the_folders_of_tests_mirror_the_package(folder, files):
    root = TESTS / folder
    folders = {path.parent.relative_to(root) for path in root.rglob(files)}
    packages = {".".join(["pcf_xdsl", *each.parts]) for each in folders}
    assert packages and packages - MODULES.keys() == set()


def test_each_pass_has_a_lit_file():
    texts = (path.read_text(encoding="utf-8") for path in (TESTS / "filecheck").rglob("*.mlir"))
    runs = " ".join(line for text in texts for line in text.splitlines() if "RUN:" in line)
    assert PASSES.keys() - set(re.findall(r"[\w-]+", runs)) == set()
