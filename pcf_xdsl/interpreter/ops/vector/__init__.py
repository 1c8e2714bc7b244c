"""The vector dialect. Importing this defines its ops."""

from pcf_xdsl.interpreter.ops.vector import memory as memory
from pcf_xdsl.interpreter.ops.vector import printing as printing
from pcf_xdsl.interpreter.ops.vector import reductions as reductions
from pcf_xdsl.interpreter.ops.vector import shapes as shapes
from pcf_xdsl.interpreter.ops.vector.memory import plain_lanes as plain_lanes
