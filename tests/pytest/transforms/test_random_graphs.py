"""Random graphs of structured ops keep their results through tiling and fusion, with no finding."""

import os

import numpy as np
import pytest
from random_graphs import Graph

import pcf_xdsl

SEEDS = range(int(os.environ.get("PCF_XDSL_SEEDS", 24)))
PLANNED = "threads=3 vector-bits=128"
EXACT_STEPS = [
    "pcf-fuse-elementwise",
    f"pcf-group{{min-work=1 {PLANNED}}}",
    f"pcf-tile-groups{{min-work=1 {PLANNED}}}",
    f"pcf-contraction-kernels{{{PLANNED}}}",
    "pcf-order-loops",
]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def interpreted(module, graph):
    return as_tuple(pcf_xdsl.run(module, "main", *graph.arguments(), workers=3))


def assert_same(got, wanted, tolerance=0.0):
    for one, other in zip(got, wanted, strict=True):
        scale = tolerance * (1 + np.abs(other).max()) if other.dtype.kind == "f" else 0
        np.testing.assert_allclose(one, other, rtol=0, atol=scale, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_exact_step_keeps_every_bit(seed):
    graph = Graph(seed)
    module = pcf_xdsl.parse(graph.text())
    wanted = interpreted(module, graph)
    for step in EXACT_STEPS:
        module = pcf_xdsl.lower(module, step)
        assert_same(interpreted(module, graph), wanted)
    assert_same(interpreted(pcf_xdsl.parse(str(module)), graph), wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_tiling_keeps_every_bit(seed):
    graph = Graph(1000 + seed)
    module = pcf_xdsl.parse(graph.text())
    options = ["", "sizes=2", "sizes=4,3", "sizes=1,1,2"][seed % 4]
    tiled = pcf_xdsl.lower(module, f"pcf-tile{{{options}}}" if seed % 3 else "pcf-tile")
    assert_same(interpreted(tiled, graph), interpreted(module, graph))


@pytest.mark.parametrize("seed", SEEDS)
def test_parallelizing_keeps_the_result(seed):
    graph = Graph(2000 + seed)
    module = pcf_xdsl.parse(graph.text())
    parallel = pcf_xdsl.lower(module, f"pcf-parallelize{{min-work=1 threads={2 + seed % 7}}}")
    assert_same(interpreted(parallel, graph), interpreted(module, graph), 1e-4)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_native_code_keeps_the_result(seed):
    graph = Graph(3000 + seed)
    module = pcf_xdsl.parse(graph.text())
    options = f"min-work=1 vector-bits={128 << seed % 3} exact={str(seed % 4 == 0).lower()}"
    native = pcf_xdsl.jit(module, passes=f"pcf-parallelize{{{options}}}")
    assert_same(as_tuple(native(*graph.arguments())), interpreted(module, graph), 1e-4)
