"""The least and the greatest that an integer op can give, read as signed numbers.

Thread ids have known ranges, so most loops over a tile's threads become an `if`, or nothing.
"""

import operator
from collections.abc import Callable

Range = tuple[int, int]

_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "intr.smin": min,
    "intr.smax": max,
}
_MONOTONE_IF_POSITIVE: dict[str, Callable[[int, int], int]] = {
    "intr.umin": min,
    "intr.umax": max,
    "udiv": int.__floordiv__,
    "sdiv": int.__floordiv__,
    "shl": lambda number, places: number << min(places, 64),
    "lshr": int.__rshift__,
    "ashr": int.__rshift__,
}
_BITWISE: dict[str, Callable[[int, int], int]] = {
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
}


def whole_range(bits: int) -> Range:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def range_of_result(name: str, left: Range, right: Range) -> Range | None:
    """For LLVM's op of that name, if it does not wrap."""
    (low, high), (least, most) = left, right
    function = _MONOTONE.get(name)
    if name in _BITWISE and low == high and least == most:
        function = _BITWISE[name]
    elif (name == "and" and least >= 0) or (name == "intr.umin" and low < 0 <= least):
        return 0, most
    elif name == "urem" and least > 0 and low < 0:
        return 0, most - 1
    elif low >= 0 and least >= name.endswith(("div", "rem")):
        if name.endswith("rem"):
            is_exact = low == high and least == most
            return (low % least, low % least) if is_exact else (0, min(high, most - 1))
        function = function or _MONOTONE_IF_POSITIVE.get(name)
    corners = [function(x, y) for x in left for y in right] if function else []
    return (min(corners), max(corners)) if corners else None


def always(predicate: str, left: Range, right: Range) -> bool | None:
    """The result of an integer comparison, if it is the same for all values."""
    if predicate in ("eq", "ne"):
        if left[1] < right[0] or right[1] < left[0]:
            return predicate == "ne"
        return predicate == "eq" if len({*left, *right}) == 1 else None
    if predicate[0] == "u" and min(*left, *right) < 0:
        return None
    results = {bool(getattr(operator, predicate[1:])(x, y)) for x in left for y in right}
    return results.pop() if len(results) == 1 else None
