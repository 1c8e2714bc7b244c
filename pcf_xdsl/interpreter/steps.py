"""How the built-in ops are defined.

When a block first runs, each op's definition is called once and returns a function, its step. So
all that the op's attributes and types decide is settled outside the loop that runs it. Definitions
are found by op name, which also covers the subclasses that stand in for xDSL's ops.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, DenseArrayBase, ShapedType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.machine import Step as Step
from pcf_xdsl.interpreter.machine import Values as Values
from pcf_xdsl.interpreter.workers import Env
from pcf_xdsl.support.mixed import Mixed, merge_mixed

Exit: TypeAlias = tuple[Block | None, Values]
"""The next block and its arguments, or None and the results of the region."""

Function: TypeAlias = Callable[..., Any]
Unary: TypeAlias = Callable[[Any], Any]
Binary: TypeAlias = Callable[[Any, Any], Any]
Action: TypeAlias = Callable[[Env], Values]
Leave: TypeAlias = Callable[[Env], Exit]

_Definition = TypeVar("_Definition", bound=Callable[..., Any])
_Names: TypeAlias = str | type[Operation]

_DEFINITIONS: dict[str, Callable[[Machine, Operation], Step]] = {}
_OWN_MODULE = ("cf", "func", "gpu", "math", "omp", "pcf", "printf", "tensor")
_MODULES = {name: [name] for name in _OWN_MODULE} | {
    **{
        name: ["iree"]
        for name in ("amdgpu", "hal", "iree_gpu", "iree_tensor_ext", "iree_vector_ext")
    },
    "affine": ["affine", "memref"],
    "arith": ["arith", "math"],
    "bufferization": ["bufferization"],
    "builtin": ["arith"],
    "index": ["arith"],
    "iree_codegen": ["bufferization", "iree"],
    "iree_linalg_ext": ["linalg"],
    "linalg": ["linalg"],
    "llvm": ["cf", "func", "llvm", "math"],
    "memref": ["memref", "views", "affine"],
    "pcf_ext": ["pcf", "scan"],
    "scf": ["scf", "forall"],
    "ub": ["arith", "cf"],
    "util": ["func", "iree"],
    "vector": ["math", "vector"],
}
"""The modules of `ops` that define each dialect. They are imported when a program needs them."""


def definition_of(name: str) -> Callable[[Machine, Operation], Step] | None:
    for module in _MODULES.get(name.partition(".")[0], ()):
        if name not in _DEFINITIONS:
            import_module(f"pcf_xdsl.interpreter.ops.{module}")
    return _DEFINITIONS.get(name)


def _defines(
    ops: Sequence[_Names], make_step: Callable[[Operation, Any], Step]
) -> Callable[[_Definition], _Definition]:
    def register(definition: _Definition) -> _Definition:
        for op in ops:
            name = op if isinstance(op, str) else op.name
            _DEFINITIONS[name] = lambda machine, op: make_step(op, definition(machine, op))
        return definition

    return register


def function(*ops: _Names) -> Callable[[_Definition], _Definition]:
    """The definition returns a `Function` from the op's operands to its one result."""
    return _defines(ops, _function_step)


def action(*ops: _Names) -> Callable[[_Definition], _Definition]:
    """The definition returns an `Action`, which reads the values it needs and gives all results."""
    return _defines(ops, action_step)


def terminator(*ops: _Names) -> Callable[[_Definition], _Definition]:
    """The definition returns a `Leave`."""
    return _defines(ops, lambda op, leave: leave)


def _function_step(op: Operation, compute: Function) -> Step:
    (result,) = map(id, op.results)
    match [id(operand) for operand in op.operands]:
        case []:

            def step(env: Env) -> None:
                env[result] = compute()

        case [a, b]:

            def step(env: Env) -> None:
                env[result] = compute(env[a], env[b])

        case _:
            operands = reader(op.operands)

            def step(env: Env) -> None:
                env[result] = compute(*operands(env))

    return step


def action_step(op: Operation, act: Action) -> Step:
    results = [id(result) for result in op.results]
    return (lambda env: env.update(zip(results, act(env), strict=True))) if results else act


def reader(values: Sequence[Mixed]) -> Action:
    """Reads SSA values from an environment. Literals among them stay as they are."""
    keys = [id(value) for value in values if isinstance(value, SSAValue)]
    if not keys:
        literals = tuple(values)
        return lambda env: literals
    if len(keys) < len(values):
        return lambda env: [v if isinstance(v, int) else env[id(v)] for v in values]
    if len(keys) == 1:
        (key,) = keys
        return lambda env: (env[key],)
    return itemgetter(*keys)


def slice_reader(op: Any) -> Callable[[Env], tuple[Values, Values, Values]]:
    """Reads the offsets, sizes and strides of an op that names them as `memref.subview` does."""
    offsets = reader(merge_mixed(op.static_offsets, op.offsets))
    sizes = reader(merge_mixed(op.static_sizes, op.sizes))
    strides = reader(merge_mixed(op.static_strides, op.strides))
    return lambda env: (offsets(env), sizes(env), strides(env))


def shape_of(type: Attribute) -> tuple[int, ...]:
    if not isinstance(type, ShapedType):
        raise Unsupported(f"the interpreter needs a ranked type here, not {type}")
    return type.get_shape()


def shape_reader(type: Attribute, dynamic_sizes: Sequence[SSAValue]) -> Action:
    sizes = iter(dynamic_sizes)
    return reader([next(sizes) if size == DYNAMIC_INDEX else size for size in shape_of(type)])


def kept_dimensions(static_sizes: DenseArrayBase[I64], reduced: Attribute) -> list[int]:
    """Which dimensions of a slice are left in a type that may drop some of size 1."""
    sizes, wanted = static_sizes.get_values(), shape_of(reduced)
    to_drop = len(sizes) - len(wanted)
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        if to_drop and size == 1 and wanted[len(kept) : len(kept) + 1] != (1,):
            to_drop -= 1
        else:
            kept.append(dimension)
    return kept


@terminator(
    *("affine.yield", "func.return", "gpu.return", "gpu.terminator", "llvm.return"),
    *("memref.alloca_scope.return", "memref.atomic_yield"),
    *("omp.terminator", "omp.yield", "pcf.return", "pcf.yield", "scf.condition", "scf.reduce"),
    *("scf.forall.in_parallel", "scf.reduce.return", "scf.yield", "tensor.yield", "util.return"),
    *("gpu.yield", "pcf_ext.yield", "vector.yield"),
)
def define_return(machine: Machine, op: Operation) -> Leave:
    """These hand their operands to the op around them."""
    operands = reader(op.operands)
    return lambda env: (None, operands(env))
