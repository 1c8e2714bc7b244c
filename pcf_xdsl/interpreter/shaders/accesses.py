"""The steps of loads, stores and atomics."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import atomics, composites
from pcf_xdsl.dialects.spirv.access import CopyMemoryOp
from pcf_xdsl.dialects.spirv.attributes import MemorySemanticsAttr
from pcf_xdsl.dialects.spirv.memory import ArrayLengthOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import lanes_of, member_count
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.shaders.formulas import FORMULAS, Formula
from pcf_xdsl.interpreter.shaders.invocations import Fence
from pcf_xdsl.interpreter.shaders.memory import Pointer, Shape
from pcf_xdsl.interpreter.shaders.races import Access
from pcf_xdsl.interpreter.shaders.state import Env, Step, Subgroup
from pcf_xdsl.interpreter.shaders.values import Mask, blend, signed

_OWN = "Function", "Private"
_DEFINED = "defined"
"""With a loaded value, the key of the flags that say which of its cells were written."""


def _class_of(pointer: SSAValue) -> str:
    assert isinstance(pointer.type, spirv.PointerType)
    return pointer.type.storage_class.text


def _needed_parts(op: spirv.LoadOp) -> list[list[int]]:
    """The paths to what its users compute with. Compilers copy variables that are partly set."""
    is_composite, parts = member_count(op.value.type) is not None, list[list[int]]()
    for use in op.value.uses:
        user = use.operation
        if isinstance(user, composites.CompositeExtractOp):
            parts.append(list(words(user.indices)))
        elif isinstance(user, composites.VectorShuffleOp):
            first = lanes_of(user.x.type) * use.index
            chosen = (component - first for component in words(user.components))
            parts += [[index] for index in chosen if 0 <= index < lanes_of(op.value.type)]
        elif isinstance(user, spirv.StoreOp) and _class_of(user.pointer) in _OWN:
            parts += [] if is_composite or _class_of(op.pointer) in _OWN else [[]]
        elif not is_composite or not _only_moves(user):
            parts.append([])
    return parts


def _only_moves(op: Operation) -> bool:
    kinds = composites.CompositeInsertOp, composites.CopyLogicalOp, spirv.FunctionCallOp
    return isinstance(op, (*kinds, spirv.ReturnValueOp, spirv.MergeOp)) or bool(op.successors)


def _cells_of(shape: Shape, grain: int, paths: list[list[int]]) -> Array:
    flags = np.zeros(len(shape.bytes[::grain]), bool)
    for offset, part in map(shape.part_at, paths):
        flags |= np.isin(shape.bytes[::grain], offset + part.bytes)
    return flags


def load(op: spirv.LoadOp) -> Step:
    source, result, paths = op.pointer, op.value, _needed_parts(op)
    needs_all, is_own = [] in paths, _class_of(source) in _OWN

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        value = defined = None
        for pointer, lanes in env[source].targets(mask):
            group.access(op, pointer, lanes, False)
            storage = pointer.storage
            value = blend(lanes, storage.read(pointer.shape, pointer.offsets), value)
            if storage.defined is not None:
                missing = ~storage.defined[pointer.cells()] & lanes[:, None]
                if missing.any():
                    # A variable with nothing in it is no partly set one.
                    is_empty = False if is_own else missing.all(1, keepdims=True)
                    needed = needs_all or _cells_of(pointer.shape, storage.grain, paths) | is_empty
                    group.check_written(op, pointer, missing & needed)
                    defined = ~missing
        env[result], env[result, _DEFINED] = value, defined

    return step


def store(op: spirv.StoreOp) -> Step:
    target, value = op.pointer, op.value

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        for pointer, lanes in env[target].targets(mask):
            group.access(op, pointer, lanes, True)
            group.store(pointer, env[value], lanes, env.get((value, _DEFINED)))

    return step


def copy(op: CopyMemoryOp) -> Step:
    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        for source, reading in env[op.source].targets(mask):
            group.access(op, source, reading, False)
            value, flags = source.storage.read(source.shape, source.offsets), source.storage.defined
            defined = None if flags is None else flags[source.cells()]
            for target, lanes in env[op.target].targets(reading):
                if defined is not None and target.storage.kind is not None:
                    group.check_written(op, source, ~defined & lanes[:, None])
                group.access(op, target, lanes, True)
                group.store(target, value, lanes, defined)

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
                group.check_written(op, pointer, (group.lanes == lane)[:, None])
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
