"""IREE's scan, one element at a time."""

import numpy as np

from pcf_xdsl.dialects.iree.linalg_ext import ScanOp
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.ops.linalg.composite import check_shape
from pcf_xdsl.interpreter.ops.linalg.operands import whole
from pcf_xdsl.interpreter.ops.linalg.points import cursor_for, results_of
from pcf_xdsl.interpreter.steps import Action, Values, reader
from pcf_xdsl.interpreter.workers import Env


def define_scan(machine: Machine, op: ScanOp) -> Action:
    axis, is_inclusive, operands = op.dimension.value.data, bool(op.inclusive), reader(op.operands)

    def scan(env: Env) -> Values:
        values = operands(env)
        shape = tuple(values[0].shape)
        check_shape("its output", values[1].shape, shape)
        check_shape("its accumulator", values[2].shape, shape[:axis] + shape[axis + 1 :])
        input, output, total = (cursor_for(machine, op, value) for value in values)
        inputs, outputs, totals = (whole(value).elements.positions() for value in values)
        for point in np.ndindex(*shape):
            row = totals.item(point[:axis] + point[axis + 1 :])
            if point[axis] == 0:
                source, position = (input, inputs.item(point)) if is_inclusive else (total, row)
                output.store(outputs.item(point), *source.load(position, needs_value=False))
                continue
            before = (*point[:axis], point[axis] - 1, *point[axis + 1 :])
            left, _ = output.load(outputs.item(before), needs_value=True)
            right, _ = input.load(inputs.item(point if is_inclusive else before), needs_value=True)
            (result,) = machine.run_region(op.body, [left, right], env)
            output.store(outputs.item(point), result, is_defined=True)
            total.store(row, result, is_defined=True)
        return results_of([output, total])

    return scan
