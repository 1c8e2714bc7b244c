"""What is built from the checkout holds everything, and works away from it."""

import shutil
import sys
import tarfile
from importlib.metadata import Distribution
from importlib.util import find_spec

import pytest
from commands import output_of
from paths import ROOT

import pcf_xdsl

PIP = sys.executable, "-m", "pip"
OFFLINE = "--no-deps", "--no-index", "--no-build-isolation"
USE = """import sys, pcf_xdsl, xdsl.tools.xdsl_opt
print(pcf_xdsl.__file__)
xdsl.tools.xdsl_opt.main()
"""
JIT = """import numpy as np
text = '''func.func @fill(%m: memref<8xi32>) {
  %n = arith.constant 8 : index
  pcf.loop scope(#pcf_ext.threads<2>) count(%n) execute[%i: index] {
    %v = arith.index_cast %i : index to i32
    memref.store %v, %m[%i] : memref<8xi32>
    pcf.return
  }
  return
}'''
pcf_xdsl.jit(pcf_xdsl.parse(text), "fill")(out := np.zeros(8, np.int32))
assert out.tolist() == list(range(8))
"""


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if path.is_file()}


def build(kind, project, folder):
    script = f"import setuptools.build_meta as meta; meta.build_{kind}({str(folder)!r})"
    output_of(sys.executable, "-c", script, cwd=project)
    (built,) = folder.iterdir()
    return built


def commit(project):
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
        output_of("git", *identity, *step, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_installed_copy_works_outside_the_checkout(source, tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(
        ROOT / "pcf_xdsl", project / "pcf_xdsl", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, project)
    built = commit(project) if source == "git" else build(source, project, tmp_path / "dist")
    if source == "sdist":
        with tarfile.open(built) as archive:
            assert f"pcf_xdsl-{pcf_xdsl.__version__}/LICENSE" in archive.getnames()
    output_of(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, built)

    assert files_in(site / "pcf_xdsl") == files_in(project / "pcf_xdsl")
    (info,) = site.glob("*.dist-info")
    installed = Distribution.at(info)
    assert installed.version == pcf_xdsl.__version__
    assert installed.metadata["License-Expression"] == "Apache-2.0 WITH LLVM-exception"
    assert "LLVM Exceptions to the Apache 2.0 License" in installed.read_text("licenses/LICENSE")
    assert installed.entry_points["pcf_xdsl"].value == "pcf_xdsl.universe:UNIVERSE"

    away = {"cwd": tmp_path, "PYTHONPATH": str(site)}
    script = USE + (JIT if find_spec("llvmlite") and source != "git" else "")
    flags = "-p", "lower-pcf,lower-scf-to-cf", ROOT / "examples" / "saxpy.mlir"
    out = output_of(sys.executable, "-c", script, *flags, **away)
    assert out.startswith(str(site)) and "cf.cond_br" in out and "pcf.loop" not in out
    if source == "wheel":
        version = output_of(site / "bin" / "pcf-opt", "--version", **away)
        assert version.startswith(f"pcf-opt {pcf_xdsl.__version__}, ")
