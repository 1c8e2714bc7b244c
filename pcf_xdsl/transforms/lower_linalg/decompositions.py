"""softmax, pack and unpack in terms of structured ops, on tensors and on memrefs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

from xdsl.builder import Builder
from xdsl.dialects import arith, math, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, TensorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pcf_xdsl.builders.code import Code, Condition, Values
from pcf_xdsl.builders.shaped import size_of
from pcf_xdsl.dialects.extensions.linalg import (
    CompositeOp,
    PackOp,
    SoftmaxOp,
    UnpackOp,
    make_generic,
    make_named,
)
from pcf_xdsl.dialects.extensions.linalg.base import element_type, map_of, shape_of
from pcf_xdsl.support.mixed import Mixed, constant_of


def decompose(op: CompositeOp, rewriter: PatternRewriter) -> None:
    """Replace a softmax, pack or unpack by structured ops that give the same values.

    They stand at the rewriter's insertion point, which must be just before `op`. A pack that pads,
    or an op with dynamic tiles, becomes a `linalg.generic` whose body reads the source by index.

    Args:
        op: The softmax, pack or unpack.
        rewriter: A rewriter at `op`.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriter
        >>> module = pcf_xdsl.parse('''func.func @f(%x: memref<4xf32>, %y: memref<4xf32>) {
        ...   linalg.softmax dimension(0) ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
        ...   return }''')
        >>> op = module.ops.first.body.block.first_op
        >>> decompose(op, PatternRewriter(op))
        >>> "math.exp" in str(module)
        True
    """
    code = Code(rewriter)
    if isinstance(op, SoftmaxOp):
        result = _softmax(code, op)
    elif isinstance(op, PackOp):
        result = _pack(code, op)
    else:
        assert isinstance(op, UnpackOp)
        result = _unpack(code, op)
    rewriter.replace(op, [], [result] if op.results else [])


@dataclass
class DecomposeComposite(RewritePattern):
    """`decompose` as a pattern. Without `on_tensors`, it leaves the ops on tensors alone.

    Args:
        on_tensors: Whether to take ops on tensors too.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''func.func @f(%x: memref<4xf32>, %y: memref<4xf32>) {
        ...   linalg.softmax dimension(0) ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
        ...   return }''')
        >>> PatternRewriteWalker(DecomposeComposite()).rewrite_module(module)
        True
    """

    on_tensors: bool = True

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, CompositeOp) and (self.on_tensors or not op.results):
            decompose(op, rewriter)


def _is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def _updated(code: Code, op: Operation) -> SSAValue:
    """Insert a structured op with one output, and give the array that holds what it computes."""
    return (code.insert(op).results or op.operands)[-1]


def _softmax(code: Code, op: SoftmaxOp) -> SSAValue:
    source, type, shape = op.source, element_type(op.source), shape_of(op.source)
    kept = [dim for dim in range(len(shape)) if dim != op.dimension.value.data]
    each, row = AffineMap.identity(len(shape)), map_of(len(shape), kept)
    static = [shape[dim] for dim in kept]
    dynamic = code.indices(size_of(code, source, d) for d in kept if shape[d] == DYNAMIC_INDEX)

    def reduced(array: SSAValue, start: float, combine: Callable[..., Operation]) -> SSAValue:
        if _is_tensor(array):
            rows = code.value(tensor.EmptyOp(dynamic, TensorType(type, static)))
        else:
            rows = code.value(memref.AllocOp(dynamic, [], MemRefType(type, static)))
        rows = _updated(code, make_named("fill", [code.constant(start, type)], rows))

        def body(builder: Builder, args: Values) -> Values:
            return builder.insert(combine(args[1], args[0])).results

        return _updated(code, make_generic([array], [rows], [each, row], body))

    def exponential(builder: Builder, args: Values) -> Values:
        return builder.insert(math.ExpOp(builder.insert(arith.SubfOp(args[0], args[1])))).results

    def quotient(builder: Builder, args: Values) -> Values:
        return builder.insert(arith.DivfOp(args[0], args[1])).results

    maps = [each, row, each]
    largest = reduced(source, -inf, arith.MaximumfOp)
    powers = _updated(code, make_generic([source, largest], [op.dest], maps, exponential))
    total = reduced(powers, 0, arith.AddfOp)
    result = _updated(code, make_generic([powers, total], [powers], maps, quotient))
    if not _is_tensor(source):
        for rows in (largest, total):
            code.insert(memref.DeallocOp.get(rows))
    return result


def _static_tiles(op: PackOp | UnpackOp) -> dict[int, int] | None:
    tiles = {dim: size for dim, tile in op.tiles.items() if (size := constant_of(tile))}
    return tiles if len(tiles) == len(op.tiles) else None


def _moved(code: Code, op: PackOp | UnpackOp, place: Sequence[AffineExpr]) -> SSAValue:
    """Give each element of the destination the one at `place` in the source."""
    rank = len(shape_of(op.dest))
    maps = [AffineMap(rank, 0, tuple(place)), AffineMap.identity(rank)]
    return _updated(code, make_generic([op.source], [op.dest], maps, lambda _, args: args[:1]))


def _computed(code: Code, dest: SSAValue, element: Callable[[Code, Values], SSAValue]) -> SSAValue:
    """Give each element of `dest` a value that is made from its indices."""
    rank = len(shape_of(dest))

    def body(builder: Builder, _: Values) -> Values:
        inside = Code(builder)
        return [element(inside, [inside.value(IndexOp(dim)) for dim in range(rank)])]

    return _updated(code, make_generic([], [dest], [AffineMap.identity(rank)], body))


def _read(code: Code, array: SSAValue, place: Sequence[Mixed]) -> SSAValue:
    indices = code.indices(place)
    if _is_tensor(array):
        return code.value(tensor.ExtractOp(array, indices, element_type(array)))
    return code.value(memref.LoadOp.get(array, indices))


def _pack(code: Code, op: PackOp) -> SSAValue:
    shape, padding, static = shape_of(op.source), op.padding, _static_tiles(op)
    outer = [list(op.outer_dims).index(dim) for dim in range(len(shape))]
    inner = {dim: len(shape) + position for position, dim in enumerate(op.tiles)}
    padded = [
        dim
        for dim in (op.tiles if padding else ())
        if static is None or shape[dim] == DYNAMIC_INDEX or shape[dim] % static[dim]
    ]
    if static is not None and not padded:
        place = [AffineExpr.dimension(loop) for loop in outer]
        for dim, size in static.items():
            place[dim] = place[dim] * size + AffineExpr.dimension(inner[dim])
        return _moved(code, op, place)
    sizes = {dim: size_of(code, op.source, dim) for dim in padded}

    def element(code: Code, point: Values) -> SSAValue:
        place: list[Mixed] = [point[loop] for loop in outer]
        for dim, size in op.tiles.items():
            place[dim] = code.add(code.mul(place[dim], size), point[inner[dim]])
        inside: list[Condition] = []
        for dim, size in sizes.items():
            inside.append(code.compare(place[dim], "slt", size))
            place[dim] = code.min(place[dim], code.sub(size, 1))
        value = _read(code, op.source, place)
        return code.select(code.all(inside), value, padding or value)

    return _computed(code, op.dest, element)


def _unpack(code: Code, op: UnpackOp) -> SSAValue:
    if (static := _static_tiles(op)) is not None:
        dim = AffineExpr.dimension
        outer = [dim(d) // static[d] if d in static else dim(d) for d in op.outer_dims]
        return _moved(code, op, [*outer, *(dim(d) % size for d, size in static.items())])

    def element(code: Code, point: Values) -> SSAValue:
        tiles = op.tiles
        outer = [code.div(point[d], tiles.get(d, 1)) for d in op.outer_dims]
        return _read(code, op.source, [*outer, *(code.rem(point[d], tiles[d]) for d in tiles)])

    return _computed(code, op.dest, element)
