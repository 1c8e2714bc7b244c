"""The `fastmath` flags of arith and math ops."""

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

APPROXIMATED = frozenset(
    f"math.{name}"
    for name in ("erf", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "powf", "tanh")
)
"""The ops that `pcf-approximate-math` has a faster form of, given the flag `afn`."""


def allows(op: Operation, flag: FastMathFlag) -> bool:
    flags = op.properties.get("fastmath")
    return isinstance(flags, FastMathFlagsAttr) and flag in flags.data


def allow(op: Operation, flag: FastMathFlag) -> None:
    """Add `flag` to those of `op`, which must be an op that has such flags."""
    flags = op.properties.get("fastmath")
    held = flags.data if isinstance(flags, FastMathFlagsAttr) else ()
    op.properties["fastmath"] = FastMathFlagsAttr([*held, flag])


def forbid(op: Operation, flag: FastMathFlag) -> None:
    if isinstance(flags := op.properties.get("fastmath"), FastMathFlagsAttr):
        op.properties["fastmath"] = FastMathFlagsAttr([held for held in flags.data if held != flag])
