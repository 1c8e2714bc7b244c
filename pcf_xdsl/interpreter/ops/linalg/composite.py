"""softmax, pack and unpack."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import Block, Operation

from pcf_xdsl.dialects.extensions.linalg import PackOp, SoftmaxOp, UnpackOp
from pcf_xdsl.interpreter.elements import Array, element_of
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, shape_text
from pcf_xdsl.interpreter.kernels import array_function
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.ops.linalg.folds import fold_by
from pcf_xdsl.interpreter.ops.linalg.operands import whole
from pcf_xdsl.interpreter.steps import Action, Function, Values, reader
from pcf_xdsl.interpreter.workers import Env


def check_shape(what: str, shape: Sequence[int], expected: Sequence[int]) -> None:
    if tuple(shape) != tuple(expected):
        problem = f"{what} has the shape {shape_text(shape)}, and needs {shape_text(expected)}"
        raise Fault(f"is out of bounds: {problem}", OutOfBounds)


def _kernel(op: Operation) -> Function:
    function = array_function(op)
    assert function is not None
    return function


def define_softmax(machine: Machine, op: SoftmaxOp) -> Action:
    """`exp(x - max) / sum`, rounded after each operation and summed from first to last."""
    element, axis = element_of(op.source.type), op.dimension.value.data
    a, b = Block(arg_types=[element.type] * 2).args
    subtract, divide, exp = map(_kernel, (arith.SubfOp(a, b), arith.DivfOp(a, b), math.ExpOp(a)))

    def folded(by: Operation, start: float, rows: Array) -> Array:
        first, fold = np.full(rows.shape[1:], start, element.dtype), fold_by(by)
        return fold(first, rows) if fold else reduce(_kernel(by), rows, first)

    def softmax(env: Env) -> Values:
        source, dest = env[id(op.source)], env[id(op.dest)]
        check_shape("its output", dest.shape, source.shape)
        rows = np.moveaxis(whole(source).read(machine, op), axis, 0)
        machine.charge(rows.size)
        powers = exp(subtract(rows, folded(arith.MaximumfOp(a, b), -np.inf, rows)))
        shares = divide(powers, folded(arith.AddfOp(a, b), 0, powers))
        return whole(dest).write(op, Tensor(np.moveaxis(shares, 0, axis)))

    return softmax


def define_relayout(machine: Machine, op: PackOp | UnpackOp) -> Action:
    tile_sizes, rank = reader(list(op.tiles.values())), len(op.outer_dims)
    # The padded plain array, with each dimension split in two, has the packed one's axes in it.
    axes = [*(2 * dim for dim in op.outer_dims), *(2 * dim + 1 for dim in op.tiles)]
    axes += [axis for axis in range(2 * rank) if axis not in axes]

    def relayout(env: Env) -> Values:
        plain, packed = env[id(op.plain)].shape, env[id(op.packed)].shape
        tiles = dict(zip(op.tiles, tile_sizes(env), strict=True))
        if min(tiles.values(), default=1) < 1:
            raise Fault(f"needs tiles of at least 1, not {shape_text(list(tiles.values()))}")
        inner = [tiles.get(dim, 1) for dim in range(rank)]
        outer = [-(-size // tile) for size, tile in zip(plain, inner, strict=True)]
        split = [size for pair in zip(outer, inner, strict=True) for size in pair]
        check_shape("the packed array", packed, [split[axis] for axis in axes[: len(packed)]])
        padded = [count * tile for count, tile in zip(outer, inner, strict=True)]
        inside = (*map(slice, plain), ...)

        def pack(array: Array, padding: Any) -> Array:
            full = np.full(padded, padding, array.dtype)
            full[inside] = array
            return np.reshape(full.reshape(split).transpose(axes), tuple[int, ...](packed))

        def unpack(array: Array, padding: Any) -> Array:
            tiled = array.reshape([split[axis] for axis in axes])
            return tiled.transpose(np.argsort(axes)).reshape(padded)[inside]

        if isinstance(op, PackOp) and op.padding is None:
            check_shape("with no padding_value, its source", plain, padded)
        move = pack if isinstance(op, PackOp) else unpack
        source = whole(env[id(op.source)]).moved(op)
        machine.charge(source.data.size)
        data = move(source.data, 0 if op.padding is None else env[id(op.padding)])
        defined = None if source.defined is None else move(source.defined, True)
        return whole(env[id(op.dest)]).write(op, Tensor(data, defined))

    return relayout
