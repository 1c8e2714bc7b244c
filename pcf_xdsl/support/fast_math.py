"""The `fastmath` flags of arith and math ops."""

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation


def allows(op: Operation, flag: FastMathFlag) -> bool:
    flags = op.properties.get("fastmath")
    return isinstance(flags, FastMathFlagsAttr) and flag in flags.data


def allow(op: Operation, flag: FastMathFlag) -> None:
    """Add `flag` to those of `op`, which must be an op that has such flags."""
    flags = op.properties.get("fastmath")
    held = flags.data if isinstance(flags, FastMathFlagsAttr) else ()
    op.properties["fastmath"] = FastMathFlagsAttr([*held, flag])
