"""The linalg dialect.

A structured op means its loops, run in order. Where whole arrays give the same values and
findings, NumPy runs it (`arrays`); otherwise the body runs once for each point (`points`).
"""

from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions.linalg import EXTENSION, CompositeOp, structured
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.linalg import composite, scan
from pcf_xdsl.interpreter.ops.linalg.arrays import OnArrays
from pcf_xdsl.interpreter.ops.linalg.operands import Placement
from pcf_xdsl.interpreter.ops.linalg.points import run_points
from pcf_xdsl.interpreter.steps import Action, Leave, Values, action, reader, terminator
from pcf_xdsl.interpreter.workers import Env

_STRUCTURED = [
    op.name
    for op in (*EXTENSION.added, *EXTENSION.stand_ins)
    if issubclass(op, Operation) and not issubclass(op, CompositeOp)
]

action("linalg.softmax")(composite.define_softmax)
action("linalg.pack", "linalg.unpack")(composite.define_relayout)
action("iree_linalg_ext.scan")(scan.define_scan)


@action(*_STRUCTURED)
def define_structured(machine: Machine, op: Operation) -> Action:
    view = structured(op)
    assert view is not None
    placement, on_arrays = Placement(view), OnArrays.of(machine, view)
    values = reader(view.operands)

    def run(env: Env) -> Values:
        sizes, operands = placement.place(values(env))
        if 0 in sizes:
            return values(env)[len(view.inputs) :] if op.results else ()
        if on_arrays is not None and on_arrays.applies(sizes, operands, env):
            return on_arrays.run(sizes, operands, env)
        return run_points(machine, view, sizes, operands, env)

    return run


@action("linalg.index")
def define_index(machine: Machine, op: Operation) -> Action:
    """The op around it has already put the result in the environment."""
    return reader(op.results)


@terminator("linalg.yield", "iree_linalg_ext.yield")
def define_yield(machine: Machine, op: Operation) -> Leave:
    operands = reader(op.operands)
    return lambda env: (None, operands(env))
