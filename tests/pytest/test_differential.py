"""Random programs give the same results before and after each pass, and as native code."""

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


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nest", random_pcf.NESTS)
def test_pcf_program(nest, seed):
    program = random_pcf.random_program(seed, nest)
    module = pcf_xdsl.parse(program.text)
    expected = memory_after(module, program.workers)
    np.testing.assert_array_equal(memory_after(module, program.workers, seed), expected)
    passes = ONE_BY_ONE if seed % 2 else ["lower-pcf", "lower-scf-to-cf"]
    for name, lowered in levels(module, passes):
        found = memory_after(lowered, program.workers, seed)
        np.testing.assert_array_equal(found, expected, err_msg=f"after {name}")
    if program.on_cpu and HAS_JIT:
        memory = initial_memory()
        pcf_xdsl.jit(module)(memory)
        np.testing.assert_array_equal(memory, expected, err_msg="as native code")


@pytest.mark.parametrize("nest", random_pcf.NESTS)
def test_the_programs_of_each_nest_do_some_work(nest):
    programs = (random_pcf.random_program(seed, nest) for seed in range(4))
    assert any(
        (memory_after(pcf_xdsl.parse(program.text), program.workers) != initial_memory()).any()
        for program in programs
    )


@pytest.mark.parametrize("seed", range(12))
def test_scf_nest(seed):
    text, expected = random_scf.random_case(seed)
    module = pcf_xdsl.parse(text)
    assert pcf_xdsl.run(module) == expected
    for name, lowered in levels(module, ["lower-scf-to-cf"]):
        assert pcf_xdsl.run(lowered) == expected, f"after {name}"
    if HAS_JIT and seed % 3 == 0:
        assert pcf_xdsl.jit(module)() == expected


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("on_tensor", [False, True])
def test_forall(seed, on_tensor):
    text, shape = random_pcf.random_forall(seed, on_tensor)
    module = pcf_xdsl.parse(text)
    init = np.arange(np.prod(shape)).reshape(shape) * 1000
    expected = pcf_xdsl.run(module, "main", init.copy())
    passes = ["convert-forall-to-pcf", *([] if on_tensor else ["lower-pcf", "lower-scf-to-cf"])]
    for name, lowered in levels(module, passes):
        found = pcf_xdsl.run(lowered, "main", init.copy())
        np.testing.assert_array_equal(found, expected, err_msg=f"after {name}")
