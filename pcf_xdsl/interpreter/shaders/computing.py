"""The steps of the ops that compute a value from their operands."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import VectorType

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import composites
from pcf_xdsl.dialects.spirv.family import ValueOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import lanes_of
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import DivisionByZero, OutOfBounds, Unsupported
from pcf_xdsl.interpreter.shaders.formulas import DIVISIONS, FORMULAS, TO_DTYPE, Formula
from pcf_xdsl.interpreter.shaders.state import Env, Step, Subgroup
from pcf_xdsl.interpreter.shaders.values import Mask, blend, form_of, is_aggregate


def _member(composite: Any, index: int) -> Any:
    return cast(Any, composite[index] if isinstance(composite, tuple) else composite[:, index])


def _extract(path: Sequence[int], composite: Any) -> Any:
    for index in path:
        composite = _member(composite, index)
    return composite


def _insert(path: Sequence[int], part: Any, composite: Any) -> Any:
    if not path:
        return part
    index, *rest = path
    member = _insert(rest, part, _member(composite, index))
    if isinstance(composite, tuple):
        return cast(Any, (*composite[:index], member, *composite[index + 1 :]))
    copy = composite.copy()
    copy[:, index] = member
    return copy


def _vector(*parts: Array) -> Array:
    return np.column_stack(parts)


def _matrix(*columns: Array) -> Array:
    return np.stack(columns, axis=1)


def _aggregate(*members: Any) -> Any:
    return members


def _shuffle(chosen: Sequence[int], x: Array, y: Array) -> Array:
    return np.concatenate([x, y], axis=1)[:, chosen]


def _component(vector: Array, index: Array) -> Array:
    return vector[np.arange(len(index)), index % vector.shape[1]]


def _with_component(vector: Array, part: Array, index: Array) -> Array:
    return np.where(np.equal(np.arange(len(vector.T)), index[:, None]), part[:, None], vector)


def _formula(op: ValueOp) -> Formula:
    name, type = op.name.removeprefix("spirv."), op.result_types[0]
    match op:
        case composites.CompositeExtractOp():
            return partial(_extract, words(op.indices))
        case composites.CompositeInsertOp():
            return partial(_insert, words(op.indices))
        case composites.CompositeConstructOp() if is_aggregate(type):
            return _aggregate
        case composites.CompositeConstructOp() if isinstance(type, VectorType):
            return _vector
        case composites.CompositeConstructOp():
            return _matrix
        case composites.VectorShuffleOp():
            count = lanes_of(op.x.type) + lanes_of(op.y.type)
            chosen = [component % count for component in words(op.components)]
            return partial(_shuffle, chosen)
        case composites.VectorExtractDynamicOp():
            return _component
        case composites.VectorInsertDynamicOp():
            return _with_component
        case _ if name == "Select":
            return blend
        case _ if name in TO_DTYPE:
            if isinstance(type, spirv.PointerType):
                raise Unsupported("the interpreter casts no pointers")
            return partial(TO_DTYPE[name], form_of(type)[0])
        case _:
            return FORMULAS[name]


def value_step(op: ValueOp) -> Step:
    if "RTE" not in str(op.attributes.get("fp_rounding_mode", "RTE")):
        raise Unsupported("a rounding mode other than RTE is not supported")
    formula, (result,), operands = _formula(op), op.results, tuple(op.operands)

    def step(group: Subgroup, env: Env, mask: Mask) -> None:
        env[result] = formula(*[env[operand] for operand in operands])

    def divide(group: Subgroup, env: Env, mask: Mask) -> None:
        if (lanes := mask & (env[operands[1]] == 0).reshape(len(mask), -1).any(1)).any():
            raise group.fail(DivisionByZero, op, "is a division by zero", lanes)
        step(group, env, mask)

    def index(group: Subgroup, env: Env, mask: Mask) -> None:
        indices, count = env[operands[-1]], lanes_of(operands[0].type)
        if (lanes := mask & (indices >= count)).any():
            problem = f"is out of bounds: it takes component {indices[lanes][0]} of {count}"
            raise group.fail(OutOfBounds, op, problem, lanes)
        step(group, env, mask)

    if isinstance(op, composites.VectorExtractDynamicOp | composites.VectorInsertDynamicOp):
        return index
    return divide if op.name.removeprefix("spirv.") in DIVISIONS else step
