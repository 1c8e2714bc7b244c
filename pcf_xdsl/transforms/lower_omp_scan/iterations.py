"""Numbering the iterations of an `omp.loop_nest` from 0."""

from functools import partial, reduce

from xdsl.dialects import arith, omp
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.lower_scan.code import Code, Values

_COUNTERS = {IndexType(), *(IntegerType(bits) for bits in range(1, 65))}


def check_bounds(nest: omp.LoopNestOp) -> None:
    entry = nest.body.first_block
    types = () if entry is None else tuple(entry.arg_types)
    if not types or tuple(nest.operand_types) != types * 3:
        raise OpError(nest, "needs one induction variable per loop, of the type of its bounds")
    for type in types:
        if type not in _COUNTERS:
            raise OpError(nest, f"counts in {type}; use index or a signless type of up to 64 bits")
    if "tile_sizes" in nest.properties:
        raise OpError(nest, "has tiles, which reorder the iterations of a scan; remove them")


class Iterations:
    """Bounds are signed, and the last loop varies fastest. A step of 0 gives no iterations."""

    def __init__(self, nest: omp.LoopNestOp, code: Code) -> None:
        self._code = code
        loops = list(zip(nest.lowerBound, nest.upperBound, nest.step, strict=True))
        self._starts_and_steps = [(start, step) for start, _, step in loops]
        self._trips = [self._count(*loop, nest.loop_inclusive is not None) for loop in loops]
        self.count = reduce(partial(code.binary, arith.MuliOp), self._trips)

    def _cast(self, value: SSAValue, type: Attribute) -> SSAValue:
        return value if value.type == type else self._code.value(arith.IndexCastOp(value, type))

    def _count(self, start: SSAValue, stop: SSAValue, step: SSAValue, inclusive: bool) -> SSAValue:
        code, binary = self._code, self._code.binary
        start, stop, step = (self._cast(value, IndexType()) for value in (start, stop, step))
        descends = code.compare(step, "slt", 0)
        low, high = code.select(descends, stop, start), code.select(descends, start, stop)
        # The distance and the stride are unsigned, so neither overflows.
        stride = code.select(descends, binary(arith.SubiOp, 0, step), step)
        distance = binary(arith.SubiOp, high, low)
        if not inclusive:
            distance = binary(arith.SubiOp, distance, 1)
        later_trips = binary(arith.DivUIOp, distance, binary(arith.MaxUIOp, stride, 1))
        in_range = code.compare(low, "sle" if inclusive else "slt", high)
        runs = binary(arith.AndIOp, in_range, code.compare(step, "ne", 0))
        return code.select(runs, binary(arith.AddiOp, later_trips, 1), 0)

    def variables(self, number: SSAValue) -> Values:
        """The induction variables of an iteration."""
        binary = self._code.binary
        positions: list[SSAValue] = []
        for trips in reversed(self._trips[1:]):
            positions.append(binary(arith.RemUIOp, number, trips))
            number = binary(arith.DivUIOp, number, trips)
        return [
            binary(arith.AddiOp, start, binary(arith.MuliOp, self._cast(position, step.type), step))
            for position, (start, step) in zip(
                [number, *reversed(positions)], self._starts_and_steps, strict=True
            )
        ]
