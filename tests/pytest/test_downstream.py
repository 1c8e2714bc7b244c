"""examples/downstream, installed for real and driven through the stock xdsl-opt."""

import os
import shutil
import subprocess
import sys

import pytest
from paths import ROOT

PACKAGE = ROOT / "examples" / "downstream"
PROGRAM = (PACKAGE / "squares.mlir").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs a command in an environment that has the package."""
    folder = tmp_path_factory.mktemp("downstream")
    source = shutil.copytree(PACKAGE, folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline,
        "--target",
        folder / "site",
        source,
    ]
    done = subprocess.run(install, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr

    def run(*command, stdin):
        env = os.environ | {"PYTHONPATH": str(folder / "site")}
        return subprocess.run(command, input=stdin, env=env, text=True, capture_output=True)

    return run


def test_the_scope_runs_before_lowering(installed):
    done = installed("xdsl-opt", "-t", "pcf-run", stdin=PROGRAM)
    assert done.stdout == "140\n", done.stderr


def test_the_scope_lowers_to_its_own_ops_and_they_run(installed):
    lowered = installed("xdsl-opt", "-p", "lower-pcf,lower-scf-to-cf,verify-cfg", stdin=PROGRAM)
    for text in ("toychip.core_id", "toychip.core_count", "toychip.barrier", "memref<8xi64, 7"):
        assert text in lowered.stdout, lowered.stderr
    assert "pcf." not in lowered.stdout
    done = installed("xdsl-opt", "-t", "pcf-run{workers=3}", stdin=lowered.stdout)
    assert done.stdout == "140\n", done.stderr


@pytest.mark.parametrize("passes", ["", "lower-pcf"])
def test_its_barrier_is_what_orders_the_cores(installed, passes):
    racy = PROGRAM.replace("pcf.loop sync true", "pcf.loop")
    done = installed("pcf-opt", "-p", passes, "-t", "pcf-run", stdin=racy)
    assert done.returncode == 1
    assert "race" in done.stderr
    assert "#toychip.cores" in done.stderr


def test_the_python_interface_sees_the_plugin(installed):
    script = (
        "import sys, pcf_xdsl as p; print(p.run(p.lower(p.parse(sys.stdin.read()), 'lower-pcf')))"
    )
    done = installed(sys.executable, "-c", script, stdin=PROGRAM)
    assert done.stdout == "140\n", done.stderr
