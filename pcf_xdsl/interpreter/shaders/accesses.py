"""The steps of loads, stores and atomics."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import atomics
from pcf_xdsl.dialects.spirv.access import CopyMemoryOp
from pcf_xdsl.dialects.spirv.attributes import MemorySemanticsAttr
from pcf_xdsl.dialects.spirv.memory import ArrayLengthOp
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.shaders.formulas import FORMULAS, Formula
from pcf_xdsl.interpreter.shaders.gaps import GAPS, Gap, gaps_at, is_own, needed_parts
from pcf_xdsl.interpreter.shaders.invocations import Fence
from pcf_xdsl.interpreter.shaders.memory import Pointer
from pcf_xdsl.interpreter.shaders.races import Access
from pcf_xdsl.interpreter.shaders.state import Env, Step, Subgroup
from pcf_xdsl.interpreter.shaders.values import Mask, blend, signed


def load(op: spirv.LoadOp) -> Step:
    source, result, paths = op.pointer, op.value, needed_parts(op.value)
    is_shared = not is_own(source)

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        value, gaps = None, list[Gap]()
        for pointer, lanes in env[source].targets(mask):
            group.access(op, pointer, lanes, False)
            value = blend(lanes, pointer.storage.read(pointer.shape, pointer.offsets), value)
            gaps += gaps_at(pointer, lanes)
        for gap in gaps:
            group.check_written(op, gap.at(paths))
            if is_shared:
                # A variable with nothing in it is no partly set one.
                is_empty = gap.missing.all(1, keepdims=True)
                group.check_written(op, Gap(gap.source, gap.missing & is_empty))
        env[result], env[result, GAPS] = value, gaps

    return step


def store(op: spirv.StoreOp) -> Step:
    target, value = op.pointer, op.value

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        for pointer, lanes in env[target].targets(mask):
            group.access(op, pointer, lanes, True)
            group.store(pointer, env[value], lanes, env.get((value, GAPS), ()))

    return step


def copy(op: CopyMemoryOp) -> Step:
    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        for source, reading in env[op.source].targets(mask):
            group.access(op, source, reading, False)
            value = source.storage.read(source.shape, source.offsets)
            for target, lanes in env[op.target].targets(reading):
                gaps = gaps_at(source, lanes)
                for gap in gaps if target.storage.kind is not None else ():
                    group.check_written(op, gap)
                group.access(op, target, lanes, True)
                group.store(target, value, lanes, gaps)

    return step


def access_chain(op: spirv.AccessChainOp) -> Step:
    base, indices, result = op.base, tuple(op.indices), op.pointer

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        env[result] = env[base].indexed([signed(env[index]) for index in indices])

    return step


def array_length(op: ArrayLengthOp) -> Step:
    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        lengths = env[op.result] = np.zeros(len(mask), np.uint32)
        for pointer, lanes in env[op.pointer].targets(mask):
            start, array = pointer.shape.parts[op.member.value.data]
            lengths[lanes] = max(len(pointer.storage.data) - start, 0) // array.layout.stride

    return step


def _replace(old: Array, new: Array, expected: Array | None = None) -> Array | None:
    return new if expected is None or old == expected else None


_OF_OLD_VALUE: dict[str, Callable[[Array], Array | None]] = {
    "Load": lambda old: None,
    "IIncrement": lambda old: old + 1,
    "IDecrement": lambda old: old - 1,
}
_UPDATES: dict[str, Formula] = {
    **_OF_OLD_VALUE,
    **dict.fromkeys(["Store", "Exchange", "CompareExchange", "CompareExchangeWeak"], _replace),
    **{name: FORMULAS[name] for name in ("IAdd", "ISub", "FAdd")},
    **{kind + end: FORMULAS[f"GL.{kind}{end}"] for kind in "SUF" for end in ("Min", "Max")},
    **{name: FORMULAS[f"Bitwise{name}"] for name in ("And", "Or", "Xor")},
}
"""The new value, or None where nothing is written."""


def atomic(op: atomics.AtomicAccessOp) -> Step:
    update, reads = _UPDATES[op.name.partition("Atomic")[2]], bool(op.results)
    names = "unequal_semantics", "equal_semantics"
    semantics = [op.properties.get(name) or op.properties["semantics"] for name in names]
    fences = [Fence.of(op.memory_scope, s) for s in semantics if isinstance(s, MemorySemanticsAttr)]

    def run_lane(group: Subgroup, pointer: Pointer, lane: int, cells: Array, new: Any) -> None:
        dispatch, storage, writes = group.dispatch, pointer.storage, new is not None
        if storage.kind is not None:
            fence, time = fences[writes], dispatch.tick()
            history = dispatch.histories[storage.kind][cells.item(lane, 0) + storage.first_cell]
            # A store ends the chain of updates along which releases are handed on.
            offers = history.offers = history.offers or {} if reads else {}
            group.members[lane].update(offers, fence, time, reads, writes)
            group.touch(Access(op, time, writes, fence.reach, True), pointer, [lane], cells)
        if storage.defined is not None:
            if reads and not storage.defined[cells[lane]].all():
                group.check_written(op, *gaps_at(pointer, group.lanes == lane))
            storage.defined[cells[lane]] |= writes

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        target, *operands = (env[operand] for operand in op.operands)
        results = None
        for pointer, lanes in target.targets(mask):
            group.check_bounds(op, pointer, lanes)
            dtype, cells = pointer.shape.dtype, pointer.cells()
            view = pointer.storage.view(dtype)
            results = np.zeros(len(mask), dtype) if results is None else results
            for lane in group.lanes[lanes].tolist():
                position = pointer.offsets.item(lane) // dtype.itemsize
                old = view[position : position + 1]
                results[lane] = old[0]
                new = update(old, *(operand[lane : lane + 1] for operand in operands))
                run_lane(group, pointer, lane, cells, new)
                if new is not None and new.tobytes() != old.tobytes():
                    old[:] = new
                    group.dispatch.changes += 1
        env.update(dict.fromkeys(op.results, results))

    return step
