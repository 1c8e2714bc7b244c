"""The steps through which the active lanes of a subgroup exchange values. They order no memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pcf_xdsl.dialects.spirv import groups
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.shaders.formulas import Formula, bits_of, from_bits, highest, lowest
from pcf_xdsl.interpreter.shaders.state import Env, Step, Subgroup
from pcf_xdsl.interpreter.shaders.values import Mask, blend, form_of, signed

MOST_LANES = 128

_SOURCES: dict[str, Callable[[Array, Array], Array]] = {
    "Broadcast": lambda lane, n: n,
    "Shuffle": lambda lane, n: n,
    "ShuffleXor": np.bitwise_xor,
    "ShuffleUp": np.subtract,
    "ShuffleDown": np.add,
    "QuadBroadcast": lambda lane, n: lane - lane % 4 + n,
    "QuadSwap": lambda lane, n: np.bitwise_xor(lane, n + 1),
}
_COMBINERS: dict[str, np.ufunc] = {
    **{"Add": np.add, "Mul": np.multiply, "Max": np.fmax, "Min": np.fmin},
    **{"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor},
}
_COUNTED = {"Reduce": None, "InclusiveScan": np.less_equal, "ExclusiveScan": np.less}


def ballots(bits: Array) -> Array:
    """Four words for each row of flags."""
    padded = np.zeros((len(bits), MOST_LANES), bool)
    padded[:, : bits.shape[1]] = bits
    return from_bits(padded, np.dtype(np.uint32))


def _bits(group: Subgroup, words: Array) -> Array:
    """Bits beyond the subgroup do not count."""
    return bits_of(words).reshape(len(words), -1)[:, : group.size].astype(bool)


def _for_all(mask: Mask, value: Any) -> Array:
    return np.repeat(np.asarray(value)[None], len(mask), axis=0)


def _take(group: Subgroup, mask: Mask, value: Array, sources: Array) -> Array:
    """A lane that asks an inactive or missing one gets an undefined value: here, its own."""
    is_there = (sources >= 0) & (sources < len(mask)) & mask[sources % len(mask)]
    return value[np.where(is_there, sources, group.lanes)]


def _shuffle(name: str, group: Subgroup, mask: Mask, value: Array, lane: Array) -> Array:
    return _take(group, mask, value, _SOURCES[name](group.lanes, lane.astype(int)))


def _rotate(group: Subgroup, mask: Mask, value: Array, by: Array, *cluster: Array) -> Array:
    size, lanes = cluster[0].item(0) if cluster else group.size, group.lanes
    return _take(group, mask, value, (lanes + by.astype(int)) % size + lanes // size * size)


def _identity(name: str, dtype: np.dtype[Any]) -> Any:
    if name in ("Max", "Min"):
        if dtype.kind == "f":
            return np.inf if name == "Min" else -np.inf
        return np.iinfo(dtype).max if name == "Min" else np.iinfo(dtype).min
    return ~np.zeros((), dtype) if name == "And" else int(name == "Mul")


def _reduce(name: str, how: str, _: Subgroup, mask: Mask, value: Array, *cluster: Array) -> Array:
    kind = next(kind for kind in _COMBINERS if name.endswith(kind))
    numbers = signed(value) if name.startswith("S") else value
    identity = np.full_like(numbers, _identity(kind, numbers.dtype))
    # An inactive lane must not hide that all the others are NaN.
    is_extreme = kind in ("Max", "Min") and numbers.dtype.kind == "f"
    numbers = blend(mask, numbers, identity * np.nan if is_extreme else identity)
    size = min(cluster[0].item(0), len(mask)) if how == "ClusteredReduce" else len(mask)
    clusters = numbers.reshape(-1, size, *numbers.shape[1:])
    sums = _COMBINERS[kind].accumulate(clusters, axis=1, dtype=numbers.dtype)
    if how == "InclusiveScan":
        result = sums[0]
    elif how == "ExclusiveScan":
        result = blend(np.cumsum(mask) > 1, np.roll(sums[0], 1, axis=0), identity)
    else:
        result = np.repeat(sums[:, -1], size, axis=0)
    return result.view(value.dtype)


def _count(how: str, group: Subgroup, mask: Mask, words: Array) -> Array:
    bits, test = _bits(group, words), _COUNTED[how]
    return (bits & test(np.arange(group.size), group.lanes[:, None]) if test else bits).sum(1)


def _bit(group: Subgroup, mask: Mask, words: Array, lane: Array | None = None) -> Array:
    return _bits(group, words)[group.lanes, group.lanes if lane is None else lane % group.size]


def _elect(group: Subgroup, mask: Mask) -> Array:
    return group.lanes == mask.argmax()


_OF_ONE_VALUE: dict[str, Callable[[Subgroup, Mask, Array], Array]] = {
    "All": lambda group, mask, x: _for_all(mask, x[mask].all()),
    "Any": lambda group, mask, x: _for_all(mask, x[mask].any()),
    "AllEqual": lambda group, mask, x: _for_all(mask, (x[mask] == x[mask.argmax()]).all()),
    "BroadcastFirst": lambda group, mask, x: _for_all(mask, x[mask.argmax()]),
    "Ballot": lambda group, mask, x: ballots(_for_all(mask, x & mask)),
    "BallotFindLSB": lambda group, mask, words: lowest(_bits(group, words)),
    "BallotFindMSB": lambda group, mask, words: highest(_bits(group, words)),
}
_FORMULAS: dict[str, Formula] = {
    "Elect": _elect,
    "InverseBallot": _bit,
    "BallotBitExtract": _bit,
    "RotateKHR": _rotate,
    **_OF_ONE_VALUE,
    **{name: partial(_shuffle, name) for name in _SOURCES},
}


def subgroup_step(op: groups.SubgroupOp) -> Step:
    if op.execution_scope.text != "Subgroup":
        raise Unsupported(f"its scope is {op.execution_scope.text}; Vulkan allows only Subgroup")
    name, (result,) = op.name.partition("GroupNonUniform")[2], op.results
    if isinstance(op, groups.SubgroupReductionOp):
        if (how := op.group_operation.text) not in (*_COUNTED, "ClusteredReduce"):
            raise Unsupported(f"the group operation {how} is not supported")
        formula = partial(_reduce, name, how)
    elif isinstance(op, groups.MaskCountOp):
        formula = partial(_count, op.group_operation.text)
    else:
        formula = _FORMULAS[name]
    dtype, _ = form_of(result.type)

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        env[result] = formula(group, mask, *(env[x] for x in op.operands)).astype(dtype)

    return step
