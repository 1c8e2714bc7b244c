"""The examples in the README and in docs/ run, and their links lead somewhere.

An `mlir` block is parsed and verified. A page's `python` blocks run in one namespace, and each `sh`
block in one shell. Each of those gets a new folder that holds only a copy of the examples.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from textwrap import dedent
from types import ModuleType

import pytest
from paths import ROOT

import pcf_xdsl
from pcf_xdsl.support.diagnostics import MissingDependency

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^\1```$")
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
CI = (ROOT / ".ci/run").read_text()

PEER_PACKAGES = {"jax", "onnx"}
PEER_TOOLS = {
    *("gcc", "glslangValidator", "iree-compile", "iree-import-onnx", "iree-opt"),
    *("llc-22", "mlir-opt-22", "opt-22", "spirv-val"),
}
PROVIDERS = {"jupyter": "jupyterlab", "marimo": "marimo", "mkdocs": "mkdocs"}
"""The package that a block must install before it uses each of these commands."""
CHECKED = ["pip", "sudo", "lit", "pytest", "python", *PROVIDERS]
"""These change the machine, wait for a user or take minutes, so only their words are checked."""
COMMANDS = {"xdsl-opt", "pcf-opt", *PEER_TOOLS, *CHECKED}

PRELUDE = (
    "set -e -o pipefail\n"
    + "".join(f'{name}() {{ echo "{name} ${{*@Q}}" >> .checked; }}\n' for name in CHECKED)
    # A reader may copy one such command, so it cannot depend on what an earlier one wrote.
    + """
alone() {
  for word in "${@:2}"; do
    if [[ -f $word && $word != examples/* ]]; then echo "$word is no example" >&2; return 1; fi
  done
  command "$@"
}
xdsl-opt() { alone xdsl-opt "$@"; }
pcf-opt() { alone pcf-opt "$@"; }
"""
)


def blocks(page, language):
    """Each block's line in its page, and its code. A command counts as `sh` under any label."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, block.start(3)), dedent(block[3]))
        for block in FENCE.finditer(text)
        if language == ("sh" if block[3].split()[0] in COMMANDS else block[2])
    ]


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def pages_with(language):
    return [pytest.param(page, id=name_of(page)) for page in PAGES if blocks(page, language)]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def packages_of(requirement):
    """What pip installs for it, which must be this project or a peer that CI installs."""
    if ours := re.fullmatch(r"(?:\.|pcf_xdsl)(?:\[(.*)\])?", requirement):
        needs = [need for extra in (ours[1] or "").split(",") if extra for need in EXTRAS[extra]]
        return {package for need in needs for package in packages_of(need)}
    return {re.match(r"[\w-]+", requirement)[0]}


def check_words(commands):
    installed = set()
    for words in map(shlex.split, commands):
        if words[0] in PROVIDERS:
            assert PROVIDERS[words[0]] in installed, f"the block does not install {words[0]}"
        match words:
            case ["pip", "install", *wanted]:
                for requirement in set(wanted) - {"-e"}:
                    assert requirement[0] == "." or requirement in packages_of(".[dev]")
                    installed |= packages_of(requirement)
            case ["sudo", "apt", "install", *wanted]:
                assert set(wanted) <= set(re.findall(r"[\w-]+", CI))
            case ["jupyter", "lab", path] | ["marimo", "edit", path] | ["python", path]:
                assert (ROOT / path).is_file()
            case ["jupyter", "execute", "--inplace", path]:
                assert (ROOT / path).is_file()
            case _:
                assert " ".join(words) in CI, "neither this test nor CI runs the command"


def run_shell(code, folder):
    for tool in PEER_TOOLS.intersection(code.split()):
        if shutil.which(tool) is None:
            pytest.skip(f"{tool} is not installed")
    # `set -e` lets a command pass that fails before `&&`.
    script = PRELUDE + code.replace(" && ", "\n")
    done = subprocess.run(["bash", "-c", script], input=b"", capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    if (log := folder / ".checked").exists():
        check_words(log.read_text().splitlines())


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page, scratch, monkeypatch, capsys):
    # Dataclasses and IRDL look up the module of a class that a page defines.
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for line, code in blocks(page, "python"):
        try:
            exec(compile("\n" * line + code, str(page), "exec"), vars(module))
        except MissingDependency as error:
            pytest.skip(str(error))
        except (ModuleNotFoundError, FileNotFoundError) as error:
            missing = error.name if isinstance(error, ImportError) else error.filename
            if missing not in PEER_PACKAGES | PEER_TOOLS:
                raise
            pytest.skip(f"{missing} is not installed")
        # A message that stands right under the block is what it prints, but for `...`.
        if shown := dict(blocks(page, "text")).get(line + code.count("\n") + 3):
            printed = " ".join(capsys.readouterr().out.split())
            for part in " ".join(shown.split()).split("..."):
                assert part.strip() in printed


@pytest.mark.parametrize("page", pages_with("mlir"))
def test_mlir_blocks_verify(page):
    for line, text in blocks(page, "mlir"):
        pcf_xdsl.parse("\n" * line + text, str(page))


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{name_of(page)}:{line}")
        for page in PAGES
        for line, code in blocks(page, "sh")
    ],
)
def test_shell_blocks_succeed(code, scratch):
    run_shell(code, scratch)


@pytest.mark.parametrize(
    "code",
    [
        "false && true",
        "false | true",
        "touch made.mlir\nxdsl-opt made.mlir",
        'pip install ".[no-such-extra]"',
        "pip install no-such-peer",
        'pip install ".[jit]"\njupyter lab examples/tour.ipynb',
        'pip install ".[notebook]"\njupyter lab examples/no-such.ipynb',
        "pytest --no-such-flag",
    ],
)
def test_a_wrong_block_fails(code, scratch):
    with pytest.raises((AssertionError, KeyError)):
        run_shell(code, scratch)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_map_of_passes_lists_each_one():
    from pcf_xdsl.universe import UNIVERSE

    page = (ROOT / "docs/passes.md").read_text(encoding="utf-8")
    assert [n for n in (*UNIVERSE.all_passes, *UNIVERSE.all_targets) if f"`{n}`" not in page] == []
