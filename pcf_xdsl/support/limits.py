"""How deep the IR may nest, and the stack that takes."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

MAX_REGION_DEPTH = 100
MAX_ATTRIBUTE_DEPTH = 64


@contextmanager
def deep_stack(frames: int = 5000) -> Generator[None]:
    """Room for xDSL's recursive parser, cloner and printer on IR that is within the limits."""
    limit = sys.getrecursionlimit()
    if limit >= frames:
        yield
        return
    sys.setrecursionlimit(frames)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
