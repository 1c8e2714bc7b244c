"""Numbering the iterations of an `omp.loop_nest` from 0."""

from xdsl.dialects import arith, omp
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.support.diagnostics import OpError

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
        self.count = code.index(code.product(self._trips))

    def _cast(self, value: SSAValue, type: Attribute) -> SSAValue:
        return value if value.type == type else self._code.value(arith.IndexCastOp(value, type))

    def _count(self, start: SSAValue, stop: SSAValue, step: SSAValue, inclusive: bool) -> SSAValue:
        code = self._code
        start, stop, step = (self._cast(value, IndexType()) for value in (start, stop, step))
        descends = code.compare(step, "slt", 0)
        low, high = code.select(descends, stop, start), code.select(descends, start, stop)
        # The distance and the stride are unsigned, so neither overflows.
        stride = code.select(descends, code.sub(0, step), step)
        distance = code.sub(high, low)
        if not inclusive:
            distance = code.sub(distance, 1)
        later_trips = code.div(distance, code.binary(arith.MaxUIOp, stride, 1))
        in_range = code.compare(low, "sle" if inclusive else "slt", high)
        runs = code.all([in_range, code.compare(step, "ne", 0)])
        return code.select(runs, code.add(later_trips, 1), 0)

    def variables(self, number: SSAValue) -> Values:
        """The induction variables of an iteration."""
        code = self._code
        positions = code.indices(code.delinearize(number, self._trips))
        return code.indices(
            code.add(start, code.mul(self._cast(position, step.type), step))
            for position, (start, step) in zip(positions, self._starts_and_steps, strict=True)
        )
