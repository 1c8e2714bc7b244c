"""A random kernel in the interpreter, and its binary on each device, give one result."""

import math
from functools import cache

import numpy as np
import pytest
import random_kernels
import random_pcf
from binaries import read, validate
from driver import vulkan_device

import pcf_xdsl

LANES = random_kernels.LANES
_NESTS = ["block_thread", "thread", "linearized", "workgroup_subgroup", "workgroup_subgroup_lane"]
CASES = [*(("stages", seed) for seed in range(5)), *((nest, n) for n, nest in enumerate(_NESTS, 2))]


def counts_of(workers, *names):
    given = (count for key, count in workers.items() if any(name in key for name in names))
    return tuple(np.atleast_1d(next(given, 1)).tolist())


@cache
def compiled(kind, seed, lanes):
    """The binary, how it is dispatched, the memory before, and the memory after."""
    if kind == "stages":
        text, workers = random_kernels.random_kernel(seed)
        workers["lane_scope"] = lanes
        length, bits, size = random_kernels.MEMORY_SIZE, 64, workers["gpu_thread"]
    else:
        program = random_pcf.random_program(seed, kind)
        text, length, bits = program.text, random_pcf.MEMORY_SIZE, 32
        workers = {key: lanes if "lane" in key else n for key, n in program.workers.items()}
        size = counts_of(workers, "gpu_thread", "subgroup")
        size = (math.prod(size) * lanes,) if "lane" in kind else size
    module, before = pcf_xdsl.parse(text), np.random.default_rng(seed).integers(2**30, size=length)
    pcf_xdsl.run(module, "main", after := before.copy(), workers=workers)
    options = f"workgroup-size={','.join(map(str, size))} index-bits={bits}"
    binary = pcf_xdsl.to_spirv(pcf_xdsl.lower(module, f"convert-to-spirv{{{options}}}"))
    launch = {
        "groups": counts_of(workers, "gpu_block", "workgroup"),
        "push_constants": np.array([length], f"i{bits // 8}"),
        "subgroup_size": lanes,
    }
    return binary, launch, before, after


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_the_binary_is_valid(kind, seed):
    validate(compiled(kind, seed, LANES)[0])


@pytest.mark.parametrize("device", ["interpreter", "cpu", "vulkan"])
@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_the_binary_gives_the_interpreters_result(kind, seed, device):
    if device == "cpu":
        pytest.importorskip("llvmlite")
    lanes = vulkan_device().subgroup_size if device == "vulkan" else LANES
    binary, launch, before, after = compiled(kind, seed, lanes)
    memory = before.copy()
    pcf_xdsl.dispatch(read(binary), buffers={(0, 0): memory}, device=device, **launch)
    assert (after != before).any() or kind != "stages"
    np.testing.assert_array_equal(memory, after)
