"""Teams that pass buffers around compute what NumPy does at every level, or are refused.

`PCF_XDSL_SEEDS=3000 pytest tests/pytest/test_random_teams.py` tries more programs.
"""

import os
import re
from importlib.util import find_spec

import numpy as np
import pytest
from random_teams import SCOPES, SIZE, WORKERS, Team

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError

SEEDS = range(int(os.environ.get("PCF_XDSL_SEEDS", 16)))
HAS_JIT = find_spec("llvmlite") is not None
# The limits that docs/scopes.md states. Any other refusal is a fault.
LIMITS = "gives the workers of .* the same buffer|a size is only known later"


def arrays():
    return np.arange(SIZE) + 5, np.arange(SIZE) * 1000 + 17


def check(seed, scope, natively=False):
    """Whether the program was lowered. Raises if any level differs from the model."""
    team, expected = Team(seed, scope), arrays()
    team.model(*expected)

    def compare(level, run):
        found = arrays()
        run(*found, SIZE)
        np.testing.assert_array_equal(found, expected, err_msg=f"{level}:\n{team.text}")

    def interpreter(module):
        return lambda *given: pcf_xdsl.run(module, "main", *given, workers=WORKERS, seed=seed)

    module = pcf_xdsl.parse(team.text)
    compare("as written", interpreter(module))
    try:
        lowered = pcf_xdsl.lower(module, "lower-pcf,verify-cfg")
    except OpError as error:
        if re.search(LIMITS, error.problem):
            return False
        raise
    compare("lowered", interpreter(lowered))
    if natively and scope == "threads" and HAS_JIT:
        compare("as native code", pcf_xdsl.jit(lowered))
    return True


@pytest.mark.parametrize("scope", SCOPES)
def test_every_level_agrees_with_the_model(scope):
    lowered = [check(seed, scope, natively=seed % 8 == 0) for seed in SEEDS]
    assert len(SEEDS) // 2 <= sum(lowered) < len(SEEDS)


def test_the_programs_hold_every_kind_of_statement():
    kinds = set().union(*(Team(seed, "gpu").kinds for seed in SEEDS))
    assert len(kinds) == 14
