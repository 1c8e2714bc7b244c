"""Applying a fusion pass, and seeing that the program still means the same."""

from collections import Counter

import numpy as np

import pcf_xdsl
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.rewriting import ancestors

MOVABLE = "linalg.", "tensor.extract_slice", "tensor.collapse_shape", "scf.forall"


def outside(module):
    """The ops of the kinds that fuse which are in no PCF op, by name."""
    return Counter(
        op.name
        for op in module.walk()
        if op.name.startswith(MOVABLE)
        and not op.name.endswith(("yield", "index", "in_parallel"))
        and not any(isinstance(outer, pcf.ParallelOp) for outer in ancestors(op))
    )


def numbers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-9, 10, shape, np.int32) for shape in shapes]


def checked(text, passes, *arguments, native=False, workers=3):
    """The module after `passes`, which is valid, and runs as before with no finding."""
    module = pcf_xdsl.parse(text) if isinstance(text, str) else text
    after = pcf_xdsl.parse(str(pcf_xdsl.lower(module, f"{passes},verify-cfg")))
    wanted = pcf_xdsl.run(module, "main", *arguments, workers=workers)
    np.testing.assert_equal(pcf_xdsl.run(after, "main", *arguments, workers=workers), wanted)
    if native:
        np.testing.assert_equal(pcf_xdsl.jit(after, "main")(*arguments), wanted)
    return after
