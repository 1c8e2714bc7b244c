"""What an op on 64-bit indices gives, where that is known without running it."""

import operator
from collections.abc import Callable

from pcf_xdsl.support.mixed import Mixed

_BINARY: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "udiv": int.__floordiv__,
    "urem": operator.mod,
    "smin": min,
    "smax": max,
    "umin": min,
    "umax": max,
}
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "udiv": 1, "umax": 0}
_COMMUTATIVE = ("add", "mul", "smin", "smax", "umin", "umax")
_GIVES_ZERO = {"mul": 0, "urem": 1, "umin": 0}


def wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _read_as(name: str, value: int) -> int:
    return value % 2**64 if name.startswith("u") else wrapped(value)


def folded_binary(name: str, left: Mixed, right: Mixed) -> Mixed | None:
    """The result of LLVM's `name`, or None if an op is needed."""
    if isinstance(left, int) and isinstance(right, int):
        if right == 0 and name in ("udiv", "urem"):
            return None
        return wrapped(_BINARY[name](_read_as(name, left), _read_as(name, right)))
    if isinstance(left, int) and name in _COMMUTATIVE:
        left, right = right, left
    if isinstance(right, int):
        if right == _RIGHT_IDENTITY.get(name):
            return left
        return 0 if right == _GIVES_ZERO.get(name) else None
    if left is right and name.endswith(("min", "max", "sub")):
        return 0 if name == "sub" else left
    return None


def compared(predicate: str, left: int, right: int) -> bool:
    """The result of an integer comparison such as eq, slt or uge."""
    holds: Callable[[int, int], bool] = getattr(operator, predicate[-2:])
    return holds(_read_as(predicate, left), _read_as(predicate, right))
