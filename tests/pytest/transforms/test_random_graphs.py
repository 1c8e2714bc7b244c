"""Random graphs of structured ops keep their results through tiling and fusion, with no finding."""

import os
from collections import Counter

import numpy as np
import pytest
from fusing import checked, outside
from random_graphs import Graph
from random_tiles import READ_BACK, SOUND, UNSOUND, Tiles

import pcf_xdsl
from pcf_xdsl.analysis.coverage import covers
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.support.diagnostics import OpError

SEEDS = range(int(os.environ.get("PCF_XDSL_SEEDS", 24)))
PLANNED = "threads=3 vector-bits=128"
EXACT_STEPS = [
    "pcf-fuse-elementwise",
    f"pcf-group{{min-work=1 {PLANNED}}}",
    f"pcf-tile-groups{{min-work=1 {PLANNED}}}",
    f"pcf-contraction-kernels{{{PLANNED}}}",
    "pcf-choose-layouts{vector-bits=256}",
    "pcf-transpose-kernels{vector-bits=256}",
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


FUSIONS = ["pcf-fuse-producers", "pcf-fuse-consumers"]


def test_tiling_and_fusing_keeps_every_bit(capsys):
    fused = Counter()
    for seed in SEEDS:
        graph = Graph(4000 + seed)
        module = pcf_xdsl.parse(graph.text())
        wanted = interpreted(module, graph)
        # Tiling an op near the start leaves consumers; tiling the last ones leaves producers.
        first = next((op for op in module.walk() if structured(op)), None)
        chosen = f'op="{first.name}"' if first and seed % 2 else ""
        sizes = ["2", "4,3", "1"][seed % 3]
        try:
            module = pcf_xdsl.lower(
                module, f"pcf-tile{{{chosen} sizes={sizes}}}".replace("{ ", "{")
            )
        except OpError as error:
            assert "would reduce in another order" in str(error)
            continue
        assert all(
            covers(r, once=True)
            for op in module.walk()
            if op.name == "pcf.loop"
            for r in op.results
        )
        for step in FUSIONS[:: 1 if seed % 4 < 2 else -1]:
            before, module = str(module), pcf_xdsl.lower(module, f"{step},verify-cfg")
            fused[step] += str(module) != before
            assert_same(interpreted(module, graph), wanted)
        if seed % 4 == 1 or seed % 8 == 0:
            native = pcf_xdsl.jit(pcf_xdsl.parse(str(module)), exact=True)
            assert_same(as_tuple(native(*graph.arguments())), wanted, 1e-5)
    assert min(fused[step] for step in FUSIONS) >= len(SEEDS) / 4, fused


@pytest.mark.parametrize("writes", [*SOUND, *UNSOUND, *READ_BACK])
def test_fusing_goes_by_how_the_tiles_are_written(writes):
    for seed in SEEDS[::6]:
        graph = Tiles(f"{writes}{seed}", writes)
        after = checked(graph.text(), ",".join(FUSIONS), *graph.arguments(), native=seed == 0)
        left = [
            op for op in after.ops.first.body.ops if structured(op) and op.name != "linalg.fill"
        ]
        assert len(left) == (0 if writes in SOUND else 2)
        if writes in READ_BACK:
            # The promise holds, since each worker keeps to its rows; the producer still must stay.
            promised = ",".join(f"{step}{{assume-covered=true}}" for step in FUSIONS)
            after = checked(graph.text(), promised, *graph.arguments())
            assert outside(after).total() - outside(after)["linalg.fill"] == 1


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_foralls_around_tiled_graphs_keep_every_bit(seed):
    """Each iteration runs the graph and writes one slab, through each pass that takes a forall."""
    graph = Graph(5000 + seed)
    module = pcf_xdsl.parse(graph.in_forall())
    wanted = interpreted(module, graph)
    steps = ["pcf-tile{sizes=2}", *FUSIONS, "fold-forall-into-pcf-loop"]
    steps += ['convert-forall-to-generic-nest{scopes="#pcf.sequential"}', "pcf-fuse-writes"]
    for step in steps:
        module = pcf_xdsl.lower(module, f"{step},verify-cfg")
        assert_same(interpreted(module, graph), wanted)
    assert "scf.forall" not in outside(module)
    if seed % 2:
        assert_same(as_tuple(pcf_xdsl.jit(module, exact=True)(*graph.arguments())), wanted, 1e-5)
