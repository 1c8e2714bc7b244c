"""Which releases of xDSL this package works with. It imports no more of xDSL than its version."""

import re
from functools import cache

import xdsl

OLDEST, NEWEST = (0, 73), (0, 75)


@cache
def _installed() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(xdsl.__version__))[:2]))


def has_frontends() -> bool:
    """Whether a plugin can give `xdsl-opt` a parser. Without that, its driver reads only text."""
    return _installed() >= (0, 75)


def interprets_attributes() -> bool:
    """Whether xDSL's interpreter holds a scalar as an attribute, and not as a Python number."""
    return _installed() >= (0, 75)


def why_unsupported() -> str | None:
    """What to tell the user if the installed xDSL is not one that we support."""
    if OLDEST <= _installed() <= NEWEST:
        return None
    oldest, newest, next_one = (f"{a}.{b}" for a, b in (OLDEST, NEWEST, (NEWEST[0], NEWEST[1] + 1)))
    return (
        f"pcf_xdsl needs xDSL {oldest} to {newest}, but {xdsl.__version__} is installed; "
        f"run: pip install 'xdsl>={oldest},<{next_one}'"
    )


def require_supported_xdsl() -> None:
    if problem := why_unsupported():
        raise ImportError(problem)
