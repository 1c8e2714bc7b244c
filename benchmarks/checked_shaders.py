"""A tree reduction in the interpreter, with all its checks on."""

from functools import partial
from pathlib import Path

import numpy as np
from timing import Row, best_seconds, print_table

import pcf_xdsl

SHADER = Path(__file__).parents[1] / "examples/sum_fixed.spv"
WORKGROUP = 64


def row(invocations: int, subgroup_size: int) -> Row:
    numbers = np.random.default_rng(0).integers(-99, 99, invocations, np.int32)
    sums = np.zeros(invocations // WORKGROUP, np.int32)
    check = partial(
        pcf_xdsl.dispatch,
        pcf_xdsl.parse_file(SHADER),
        groups=(len(sums),),
        buffers={(0, 0): numbers, (0, 1): sums},
        device="interpreter",
        subgroup_size=subgroup_size,
    )
    seconds = best_seconds(check, repeats=1)
    assert (sums == numbers.reshape(-1, WORKGROUP).sum(1)).all()
    return f"{invocations:,}", subgroup_size, f"{seconds:.2f}"


if __name__ == "__main__":
    cases = (4096, 32), (16_384, 32), (4096, 8)
    print_table(["Invocations", "Subgroup size", "Seconds"], (row(*case) for case in cases))
