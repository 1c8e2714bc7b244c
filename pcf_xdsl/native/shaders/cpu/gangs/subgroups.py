"""The host's subgroup functions, for a gang that is one subgroup."""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import IntegerType, i32
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.native.shaders.cpu.gangs.lanes import Lanes, Value

_INTRINSICS = {"fmin": "intr.minnum", "fmax": "intr.maxnum"} | {
    name: f"intr.{name}" for name in ("smin", "smax", "umin", "umax")
}
_IDENTITIES = {"mul": 1, "fmul": 1, "and": -1, "umin": -1, "fmin": math.inf, "fmax": -math.inf}


def _identity(combiner: str, type: Attribute) -> float:
    half = 2 ** (width_of(type) - 1)
    return {**_IDENTITIES, "smin": half - 1, "smax": -half}.get(combiner, 0)


def _shuffle(lanes: Lanes, value: Value, source: Value) -> SSAValue:
    """A lane outside the subgroup gives the value of some lane inside it."""
    b = lanes.b
    if value.stride == 0:
        return value.ssa
    values = lanes.wide(value)
    sources = b.apply(
        "and", source.ssa if source.stride == 0 else lanes.wide(source), lanes.count - 1
    )
    return b.per_lane(partial(b.lane, values), sources)


def _combined(lanes: Lanes, kind: str, combiner: str, operands: Sequence[Value]) -> SSAValue:
    b, numbers, name = lanes.b, range(lanes.width), _INTRINSICS.get(combiner, combiner)
    values = lanes.wide(operands[0])
    identity = b.constant(_identity(combiner, values.type), values.type)
    values = lanes.blend(values, identity)

    def moved_up(distance: int) -> SSAValue:
        return b.shuffle(
            values, identity, [n - distance if n >= distance else lanes.width for n in numbers]
        )

    for distance in (2**n for n in range(lanes.count.bit_length() - 1)):
        if kind.endswith("scan"):
            values = b.apply(name, moved_up(distance), values)
            continue
        both = b.apply(name, values, b.shuffle(values, values, [n ^ distance for n in numbers]))
        is_inside = len(operands) == 1 or b.compare("ugt", lanes.wide(operands[1]), distance)
        values = b.select(is_inside, both, values)
    if kind == "reduce":
        return b.lane(values, 0)
    return moved_up(1) if kind == "exclusive_scan" else values


def subgroup_function(lanes: Lanes, name: str, operands: Sequence[Value]) -> SSAValue:
    b = lanes.b
    match name.split():
        case ["lane"]:
            return b.constant(0, i32)
        case ["subgroup_size"]:
            return b.constant(lanes.count, i32)
        case ["ballot"]:
            predicate, word = operands
            mask = b.resize(lanes.where(lanes.wide(predicate)), IntegerType(128))
            shift = b.apply("mul", b.resize(word.ssa, mask.type), 32)
            return b.resize(b.apply("lshr", mask, shift), i32)
        case ["shuffle", _]:
            return _shuffle(lanes, *operands)
        case words:
            return _combined(lanes, words[0], words[1], operands)
