"""The examples in the README and in docs/ run, and their links lead somewhere.

A `python` block is run, in one namespace for its page. An `mlir` block is parsed and verified.
In an `sh` block, the commands that start with `xdsl-opt` or `pcf-opt` are run and must succeed.
"""

import re
import subprocess
import sys
from textwrap import dedent
from types import ModuleType

import pytest
from paths import ROOT

import pcf_xdsl
from pcf_xdsl.support.diagnostics import MissingDependency

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^\1```$")


def blocks(page, language):
    """Each block's code, after enough empty lines that an error gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(3)) + dedent(block[3])
        for block in FENCE.finditer(text)
        if block[2] == language
    ]


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


def commands():
    for page in PAGES:
        for block in blocks(page, "sh"):
            for command in re.finditer(r"(?m)^(?:xdsl|pcf)-opt\b(?:.*[\\|]\n)*.*", block):
                line = block.count("\n", 0, command.start()) + 1
                yield pytest.param(command[0], id=f"{page.name}:{line}")


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    # Dataclasses and IRDL look up the module of a class that a page defines.
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for code in blocks(page, "python"):
        try:
            exec(compile(code, str(page), "exec"), vars(module))
        except MissingDependency as error:
            pytest.skip(str(error))


@pytest.mark.parametrize("page", pages_with("mlir"))
def test_mlir_blocks_verify(page):
    for text in blocks(page, "mlir"):
        pcf_xdsl.parse(text, str(page))


@pytest.mark.parametrize("command", list(commands()))
def test_commands_succeed(command):
    shell = ["bash", "-o", "pipefail", "-c", command]
    done = subprocess.run(shell, cwd=ROOT, input="", text=True, capture_output=True, timeout=300)
    if done.returncode == 127 and (peer := re.search(r"(\S+): command not found", done.stderr)):
        assert peer[1] not in ("xdsl-opt", "pcf-opt")
        pytest.skip(f"{peer[1]} is not installed")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
