"""A random kernel gives one result in the interpreter and as the LLVM IR behind its PTX."""

import numpy as np
import pytest
import random_kernels
from nvptx import Simulation

import pcf_xdsl


@pytest.mark.parametrize("seed", range(3))
def test_the_lowering_keeps_the_meaning(seed):
    text, workers = random_kernels.random_kernel(seed)
    module, length = pcf_xdsl.parse(text), random_kernels.MEMORY_SIZE
    before = np.random.default_rng(seed).integers(2**30, size=length)
    expected, got = before.copy(), before.copy()
    pcf_xdsl.run(module, "main", expected, workers=workers | {"lane_scope": 32})
    grid, block = (np.atleast_1d(workers[name]).tolist() for name in ("gpu_block", "gpu_thread"))
    Simulation(module).launch("main", grid, block, got, length)
    assert (expected != before).any()
    np.testing.assert_array_equal(got, expected)
