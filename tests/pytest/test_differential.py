"""Random programs give the same results before and after each pass, and as native code."""

from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
import random_pcf
import random_scf

import pcf_xdsl

ONE_BY_ONE = [
    "pcf-resolve-tokens",
    "convert-sref-to-memref",
    "lower-structural-pcf",
    "lower-scf-to-cf",
]
SEEDS = {nest: range(7) if len(s) == 1 else (2, 3) for nest, s in random_pcf.NESTS.items()}
HAS_JIT = find_spec("llvmlite") is not None


def levels(module, passes):
    for name in passes:
        module = pcf_xdsl.lower(module, f"{name},verify-cfg")
        yield name, module


def initial_memory():
    return np.arange(random_pcf.MEMORY_SIZE) * 1000


def memory_after(module, workers, seed=None):
    memory = initial_memory()
    pcf_xdsl.run(module, "main", memory, workers=workers, seed=seed)
    return memory


@cache
def case(nest, seed):
    program = random_pcf.random_program(seed, nest)
    module = pcf_xdsl.parse(program.text)
    return program, module, memory_after(module, program.workers)


@pytest.mark.parametrize(("nest", "seed"), [(n, seed) for n in SEEDS for seed in SEEDS[n]])
def test_pcf_program(nest, seed):
    program, module, expected = case(nest, seed)
    np.testing.assert_array_equal(memory_after(module, program.workers, seed), expected)
    passes = ONE_BY_ONE if seed % 2 else ["lower-pcf", "lower-scf-to-cf"]
    for name, lowered in levels(module, passes):
        found = memory_after(lowered, program.workers, seed)
        np.testing.assert_array_equal(found, expected, err_msg=f"after {name}")
    if program.on_cpu and HAS_JIT:
        memory = initial_memory()
        pcf_xdsl.jit(module)(memory)
        np.testing.assert_array_equal(memory, expected, err_msg="as native code")


@pytest.mark.parametrize("nest", SEEDS)
def test_the_programs_do_work_with_empty_and_uneven_counts(nest):
    programs, _, memories = zip(*(case(nest, seed) for seed in SEEDS[nest]), strict=True)
    assert any((memory != initial_memory()).any() for memory in memories)
    if len(programs) == 7:
        loops = [(n, team) for team, p in enumerate(programs, 1) for n in p.trip_counts]
        assert any(n == 0 for n, _ in loops)
        assert any(n % team for n, team in loops)


@pytest.mark.parametrize("seed", range(12))
def test_scf_nest(seed):
    text, expected = random_scf.random_case(seed)
    module = pcf_xdsl.parse(text)
    assert pcf_xdsl.run(module) == expected
    for name, lowered in levels(module, ["lower-scf-to-cf"]):
        assert pcf_xdsl.run(lowered) == expected, f"after {name}"
    if HAS_JIT and seed % 3 == 0:
        assert pcf_xdsl.jit(module)() == expected


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("on_tensor", [False, True])
def test_forall(seed, on_tensor):
    text, shape = random_pcf.random_forall(seed, on_tensor)
    module = pcf_xdsl.parse(text)
    init = np.arange(np.prod(shape)).reshape(shape) * 1000
    expected = pcf_xdsl.run(module, "main", init.copy())
    scope = ["pcf.sequential", "pcf_ext.threads", "pcf_ext.gpu_thread"][seed % 3]
    passes = [f'convert-forall-to-pcf{{scope="#{scope}"}}']
    passes += [] if on_tensor else ["lower-pcf", "lower-scf-to-cf"]
    for name, lowered in levels(module, passes):
        found = pcf_xdsl.run(lowered, "main", init.copy(), workers=7 - seed)
        np.testing.assert_array_equal(found, expected, err_msg=f"after {name}")
    if HAS_JIT and not on_tensor and "gpu" not in scope:
        found = pcf_xdsl.jit(pcf_xdsl.lower(module, passes[0]))(init.copy())
        np.testing.assert_array_equal(found, expected, err_msg="as native code")
