"""Random tensor programs give one result before and after the pass, and leak nothing."""

import shutil
from unittest import mock

import numpy as np
import pytest
from heap import listed, run_counting
from peers import tool
from random_tensors import random_program

import pcf_xdsl
from pcf_xdsl.interpreter import Finding
from pcf_xdsl.transforms.pcf_bufferize.buffers import Tenants

SEEDS = [seed for seed in range(60) if random_program(seed).count("\n") < 200][:14]
LENDS_A_TEAMS_BUFFER = 306


def arguments(seed, index):
    first, second = np.arange(4) + 100, np.arange(4) + 200
    rows = np.arange(4) * 7 + 1, np.arange(4) * 11 + 3
    return first, first if seed % 4 == 0 else second, index, *rows


def check(seed, passes="pcf-bufferize,verify-cfg,lower-pcf"):
    module = pcf_xdsl.parse(random_program(seed))
    lowered = pcf_xdsl.lower(module, passes)
    returned = sum(type.name == "tensor" for type in module.ops.last.function_type.outputs)
    wanted, got = (run_counting(m, "main", *arguments(seed, seed % 3)) for m in (module, lowered))
    assert (got.results, got.unfreed) == (wanted.results, returned), seed
    return lowered


def test_the_interpreter_agrees_before_and_after():
    lowered = [check(seed) for seed in [*SEEDS, LENDS_A_TEAMS_BUFFER]]
    if shutil.which("mlir-opt-22"):
        tool("mlir-opt-22", "--split-input-file", stdin="\n// -----\n".join(map(str, lowered)))


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_native_code_agrees(seed):
    module = pcf_xdsl.parse(random_program(seed))
    native = pcf_xdsl.jit(module)
    for index in range(3):
        given = arguments(seed, index)
        wanted = run_counting(module, "main", *arguments(seed, index))
        assert listed(native(*given), given) == wanted.results


def test_without_the_conflict_check_results_differ():
    wrong = 0
    with mock.patch.object(Tenants, "conflicts", lambda *_: iter(())):
        for seed in SEEDS[:8]:
            try:
                check(seed, "pcf-bufferize")
            except (AssertionError, Finding):
                wrong += 1
    assert wrong >= 3
