"""Running IREE's and MLIR's tools, where they are installed."""

import re
import shutil
import subprocess

import pytest

_TO_LLVM = [
    "--convert-vector-to-scf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-scf-to-cf",
    "--canonicalize",
    "--convert-vector-to-llvm",
    "--convert-to-llvm",
    "--convert-openmp-to-llvm",
    "--reconcile-unrealized-casts",
]


def tool(name, *flags, stdin=""):
    """What the tool prints. The test is skipped if the tool is absent, and fails if it fails."""
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *flags], input=stdin, text=True, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_in_mlir(text):
    """The i64 that `@main` returns once MLIR has finished lowering `text` and run it."""
    return int(output_of_mlir(text))


def output_of_mlir(text):
    """What that run prints, followed by that i64."""
    lowered = tool("mlir-opt-22", *_TO_LLVM, stdin=text).strip()
    if nested := re.fullmatch(r"(?s)module \{\s*(module\b.*)\}", lowered):
        lowered = nested[1]
    folder = tool("llvm-config-22", "--libdir").strip()
    libraries = f"--shared-libs={folder}/libomp.so,{folder}/libmlir_c_runner_utils.so.22.1"
    return tool("mlir-runner-22", "--entry-point-result=i64", libraries, stdin=lowered)
