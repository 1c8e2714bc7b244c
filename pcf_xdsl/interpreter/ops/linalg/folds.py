"""A reduction by one op, over a long axis, with the rounding of a loop."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.kernels import array_function

Fold = Callable[[Array, Array], Array]
"""Combines a start value with each row of an array."""

_IN_ORDER = {"arith.addf": np.add, "arith.mulf": np.multiply}
_IN_ANY_ORDER = {
    f"arith.{name}"
    for names in ("addi muli andi ori xori", "maxsi minsi maxui minui", "maximumf minimumf")
    for name in (*names.split(), "maxnumf", "minnumf")
}


def fold_by(op: Operation) -> Fold | None:
    """The fold with the commutative `op`, if there is a quicker way than one row at a time."""
    if op.name not in _IN_ORDER and op.name not in _IN_ANY_ORDER:
        return None
    combine, element = array_function(op), element_of(op.result_types[0])
    assert combine is not None

    def in_order(start: Array, rows: Array) -> Array:
        # Unlike `reduce`, which adds in pairs, `accumulate` has to go from first to last.
        return _IN_ORDER[op.name].accumulate(np.concatenate([start[None], rows]))[-1]

    def by_halves(start: Array, rows: Array) -> Array:
        while len(rows):
            half = len(rows) // 2
            if len(rows) % 2:
                start = combine(start, rows[-1, ...])
            rows = combine(rows[:half], rows[half : 2 * half]) if half else rows[:0]
        return start

    return by_halves if op.name in _IN_ANY_ORDER else in_order if element.is_native else None
