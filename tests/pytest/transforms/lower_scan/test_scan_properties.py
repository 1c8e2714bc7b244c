"""`pcf_ext.scan` against `itertools.accumulate`: run directly, lowered, and as native code.

The interpreter raises on any race, so each of its runs also shows that there is none.
"""

from functools import partial

import pytest
from scan_programs import MONOIDS, PLACES, check, program, sizes_around
from xdsl.context import Context

import pcf_xdsl
from pcf_xdsl.transforms.lower_scan import lower_scans

TILE = 16
THREADS = "#pcf_ext.threads"

every_monoid = pytest.mark.parametrize("monoid", MONOIDS)
both_kinds = pytest.mark.parametrize("inclusive", [True, False], ids=["inclusive", "exclusive"])


def interpreted(module, workers):
    return partial(pcf_xdsl.run, module, "scan", workers=workers, seed=workers)


def in_pcf(module):
    module = module.clone()
    lower_scans(Context(), module)
    return pcf_xdsl.lower(module, "verify-cfg")


@every_monoid
@both_kinds
@pytest.mark.parametrize("pipeline", [[], "lower-pcf,verify-cfg"], ids=["direct", "lowered"])
def test_interpreter(monoid, inclusive, pipeline):
    module = pcf_xdsl.parse(program(monoid, THREADS, inclusive=inclusive, tile=TILE))
    module = pcf_xdsl.lower(module, pipeline)
    for workers in range(1, 8):
        for n in sizes_around(workers, TILE):
            check(interpreted(module, workers), monoid, n, inclusive)


@both_kinds
def test_chunks_of_several_strips(inclusive):
    module = in_pcf(pcf_xdsl.parse(program("affine", THREADS, inclusive=inclusive, tile=300)))
    for n in (300 + 2 * 64, 701):
        check(interpreted(module, 2), "affine", n, inclusive)


@every_monoid
@both_kinds
@pytest.mark.parametrize("workers", range(1, 8))
def test_native(monoid, inclusive, workers):
    pytest.importorskip("llvmlite")
    text = program(monoid, f"{THREADS}<{workers}>", inclusive=inclusive, tile=TILE)
    function = pcf_xdsl.jit(pcf_xdsl.parse(text), "scan")
    for n in sizes_around(workers, TILE):
        check(function, monoid, n, inclusive)


@pytest.mark.parametrize(("monoid", "tile"), [("sum", 32768), ("affine", 16384)])
def test_native_around_the_default_tile(monoid, tile):
    pytest.importorskip("llvmlite")
    module = pcf_xdsl.parse(program(monoid, f"{THREADS}<3>"))
    assert f"!pcf.sref<{tile}xi64" in str(in_pcf(module))
    function = pcf_xdsl.jit(module, "scan")
    for n in (tile - 3, tile - 2, tile - 1, tile, tile + 1, 3 * tile + 5):
        check(function, monoid, n)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "scope",
    [THREADS, f"{THREADS}<cyclic>", "#pcf_ext.gpu_thread", "#iree_gpu.subgroup_scope"],
)
def test_every_place_in_every_scope_that_can_share(place, scope):
    module = pcf_xdsl.parse(program("affine", scope, place, tile=6))
    stages = [module, in_pcf(module)]
    if scope.startswith(THREADS):
        stages.append(pcf_xdsl.lower(module, "lower-pcf,verify-cfg"))
    for stage in stages:
        # Five workers are more than the three chunks that a tile of six allows.
        for workers, n in [(1, 7), (2, 0), (2, 13), (5, 2), (5, 13)]:
            check(interpreted(stage, workers), "affine", n, place=place, workers=workers)


@pytest.mark.parametrize("scope", ["#pcf_ext.gpu_thread", "#iree_gpu.subgroup_scope"])
def test_fully_lowered_for_a_gpu(scope):
    module = pcf_xdsl.parse(program("affine", scope, "loop in team", tile=6))
    lowered = pcf_xdsl.lower(module, "lower-pcf,verify-cfg")
    for n in (0, 13):
        check(interpreted(lowered, 3), "affine", n, place="loop in team", workers=3)


@pytest.mark.parametrize("place", PLACES)
def test_every_place_natively(place):
    pytest.importorskip("llvmlite")
    module = pcf_xdsl.parse(program("affine", f"{THREADS}<3>", place, False, tile=TILE))
    function = pcf_xdsl.jit(module, "scan")
    for n in (0, 2, 50):
        check(function, "affine", n, False, place, workers=3)


@both_kinds
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("scope", ["#pcf.sequential", f"{THREADS}<1>"])
def test_one_worker(inclusive, place, scope):
    module = pcf_xdsl.parse(program("affine", scope, place, inclusive))
    for stage in (module, pcf_xdsl.lower(module, "lower-pcf,verify-cfg")):
        for n in (-1, 0, 1, 5):
            check(partial(pcf_xdsl.run, stage, "scan"), "affine", n, inclusive, place)
