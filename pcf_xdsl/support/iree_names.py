"""Telling the names of IREE's ops, attributes and types from others."""

import re

_DIALECTS = re.compile(r"(iree_\w+|hal(_inline|_loader)?|util|flow|stream|amdgpu|rocm)\.")


def is_iree_name(name: str) -> bool:
    """Whether `name`, as in `hal.device`, is of a dialect that IREE's files use."""
    return _DIALECTS.match(name) is not None
