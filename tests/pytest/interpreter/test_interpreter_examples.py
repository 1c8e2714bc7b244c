"""The examples against NumPy, at every level."""

from importlib.util import find_spec

import numpy as np
import pytest
from paths import ROOT

import pcf_xdsl
from pcf_xdsl.interpreter import Race

EXAMPLES = ROOT / "examples"
PASSES = ["pcf-resolve-tokens", "convert-sref-to-memref", "lower-structural-pcf", "lower-scf-to-cf"]
LEVELS = range(len(PASSES) + 1)
CPU_LEVELS = [*LEVELS, *(["native"] if find_spec("llvmlite") else [])]


def function(name, symbol, level, workers):
    module = pcf_xdsl.parse_file(EXAMPLES / f"{name}.mlir")
    if level == "native":
        return pcf_xdsl.jit(module, symbol)
    module = pcf_xdsl.lower(module, [*PASSES[:level], "verify-cfg"])
    return lambda *arguments: pcf_xdsl.run(module, symbol, *arguments, workers=workers)


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("level", LEVELS)
def test_hello(level):
    out = np.zeros(9, np.float32)
    function("hello", "fill", level, 3)(7, 1.5, out)
    np.testing.assert_array_equal(out, 1.5 * (np.arange(9) < 7))


@pytest.mark.parametrize("level", [0, *CPU_LEVELS[len(PASSES) :]])
def test_collatz(level):
    assert function("collatz", "main", level, None)() == 111


@pytest.mark.parametrize("level", CPU_LEVELS)
def test_saxpy(level):
    saxpy = function("saxpy", "saxpy", level, 3)
    for size in (0, 2, 11):
        x, y = floats(size), floats(size + 1)[1:]
        expected = np.float32(1.5) * x + y
        saxpy(1.5, x, y)
        np.testing.assert_allclose(y, expected, atol=1e-6)


@pytest.mark.parametrize("level", CPU_LEVELS)
def test_matmul(level):
    matmul = function("matmul", "matmul", level, 3)
    for m, k, n in [(4, 2, 8), (9, 3, 13), (1, 0, 1), (0, 2, 3)]:
        a, b = floats(m, k), floats(k, n)
        np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-5)


@pytest.mark.parametrize("level", CPU_LEVELS)
def test_reduction(level):
    total = function("reduction", "sum", level, None)
    for size in (0, 3, 50):
        x = np.arange(size) ** 2 - 7
        assert total(x) == x.sum()


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("workers", [None, {"gpu_block": (2, 2), "gpu_thread": (3, 2, 2)}])
def test_gpu_transpose(level, workers):
    source, result = floats(8, 24), np.zeros((24, 8), np.float32)
    function("gpu_transpose", "transpose", level, workers)(source, result)
    np.testing.assert_array_equal(result, source.T)


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize(
    ("name", "symbol", "arguments", "needed"),
    [
        ("reduction", "sum", [np.arange(9)], "pcf_ext.barrier scope(#team)"),
        ("gpu_transpose", "transpose", [floats(8, 8), floats(8, 8)], "sync true "),
    ],
)
def test_an_example_races_without_its_barriers(name, symbol, arguments, needed, lowered):
    module = pcf_xdsl.parse((EXAMPLES / f"{name}.mlir").read_text().replace(needed, ""))
    with pytest.raises(Race):
        pcf_xdsl.run(pcf_xdsl.lower(module, "lower-pcf") if lowered else module, symbol, *arguments)
