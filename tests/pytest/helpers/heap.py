"""What a run in the interpreter allocates, copies and leaves unfreed."""

from typing import NamedTuple
from unittest import mock

import numpy as np

import pcf_xdsl
from pcf_xdsl.interpreter.access import Memory


class Run(NamedTuple):
    results: list
    """Each as a list or a number, and then the arguments after the call."""
    allocations: int
    """How often a `memref.alloc` ran."""
    unfreed: int
    peak: int
    """The most that were alive at once."""


def run_counting(module, symbol, *arguments, **options):
    made, peak, allocate = [], 0, Memory.allocate

    def alive():
        return sum(buffer.freed_by is None for buffer in made)

    def counting(self, result, *rest, **more):
        nonlocal peak
        memref = allocate(self, result, *rest, **more)
        if getattr(result.owner, "name", None) == "memref.alloc":
            made.append(memref.buffer)
            peak = max(peak, alive())
        return memref

    with mock.patch.object(Memory, "allocate", counting):
        results = pcf_xdsl.run(module, symbol, *arguments, **options)
    return Run(listed(results, arguments), len(made), alive(), peak)


def listed(results, arguments):
    results = () if results is None else results if isinstance(results, tuple) else (results,)
    return [np.asarray(value).tolist() for value in (*results, *arguments)]


def count(module, *names):
    return sum(op.name in names for op in module.walk())


def copies(module):
    """The copies in the text: a `pcf.write_slice` that is left is one."""
    return count(module, "memref.copy", "pcf.write_slice")
