"""A made-up chip whose cores all run the same function and share a scratchpad."""

from xdsl.ir import Dialect
from xdsl.universe import Universe


def _dialect() -> Dialect:
    # Every start of xdsl-opt imports this file, so the rest loads only when it is used.
    from toychip.dialect import ToyChip

    return ToyChip


UNIVERSE = Universe(all_dialects={"toychip": _dialect})
