"""How large and how deep the IR may be, and the stack that takes."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock

MAX_REGION_DEPTH = 100
MAX_ATTRIBUTE_DEPTH = 64
MAX_LOCATION_DEPTH = 500
"""A location that is built from aliases holds a call stack, so it may nest more deeply."""
MAX_AFFINE_DEPTH = 256
MAX_INTEGER_WIDTH = (1 << 24) - 1
"""MLIR's own limit."""
MAX_RUN_WIDTH = 1 << 14
"""The widest integer that is computed with: the time for one op grows faster than the width."""
MAX_CONSTANT_BYTES = 1 << 31


def max_alias_text(file_size: int) -> int:
    """How many characters the aliases of a file may stand for, over all their uses."""
    return 1_000_000 + 100 * file_size


@dataclass
class _Raised:
    """Python has one recursion limit for all threads, so it stays up until the last one leaves."""

    users: int = 0
    before: int = 0
    to: int = 0
    lock: Lock = field(default_factory=Lock)


_RAISED = _Raised()


@contextmanager
def deep_stack(frames: int = 5000) -> Generator[None]:
    """Room for xDSL's recursive parser, cloner and printer on IR that is within the limits."""
    with _RAISED.lock:
        limit = sys.getrecursionlimit()
        if not _RAISED.users or limit != _RAISED.to:
            _RAISED.before = limit
        _RAISED.to = max(limit, frames)
        sys.setrecursionlimit(_RAISED.to)
        _RAISED.users += 1
    try:
        yield
    finally:
        with _RAISED.lock:
            _RAISED.users -= 1
            # A limit that the user has set in the meantime stays.
            if not _RAISED.users and sys.getrecursionlimit() == _RAISED.to:
                sys.setrecursionlimit(_RAISED.before)
