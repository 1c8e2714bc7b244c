"""The vector dialect. Importing this defines its ops."""

from pcf_xdsl.interpreter.ops.vector import memory, printing, reductions, shapes
from pcf_xdsl.interpreter.ops.vector.memory import plain_lanes

__all__ = ["memory", "plain_lanes", "printing", "reductions", "shapes"]
