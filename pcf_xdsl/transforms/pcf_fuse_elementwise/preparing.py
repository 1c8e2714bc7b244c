"""Rewrites that leave more ops elementwise, and their results with fewer users."""

from collections.abc import Sequence
from itertools import product
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr

from pcf_xdsl.analysis.structured import independent_loops, is_elementwise, sliceable_loops
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import empty, empty_like, size_of
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, plain_dims, shape_of
from pcf_xdsl.support.mixed import constant_of, merge_mixed
from pcf_xdsl.transforms.tiling.bodies import NewGeneric, has_static_windows, own_point, reached
from pcf_xdsl.transforms.tiling.costs import is_contraction, usual_shape
from pcf_xdsl.transforms.tiling.passes import refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import Span, extent, operand_tile, tiled_op

_SHORT = 4
_SHORT_WINDOW = 9


def resolve_sizes(ops: Sequence[Operation]) -> None:
    """Take the size of an op's result from its init, since asking the result keeps it whole."""
    for op in ops:
        if isinstance(op, tensor.DimOp) and op.parent and isinstance(op.source.owner, Operation):
            dim = constant_of(op.index)
            if structured(op.source.owner) and dim in range(len(shape_of(op.source))):
                code = Code.before(op)
                replace(op, [code.index(size_of(code, op.source, dim or 0))])


def compute_only_slices(views: Sequence[Structured]) -> None:
    """An elementwise op of which only slices are used computes each slice instead."""
    for view in reversed(views):
        if view.op.parent is None or not is_elementwise(view):
            continue
        result = view.op.results[0]
        slices = [use.operation for use in result.uses]
        if (
            len(sliceable_loops(view)) == view.num_loops
            and all(_is_plain_slice(op) and op.parent is view.op.parent for op in slices)
            and sum(prod(usual_shape(op.results[0])) for op in slices) <= prod(usual_shape(result))
        ):
            for op in slices:
                assert isinstance(op, tensor.ExtractSliceOp)
                replace(op, _slice_computed(view, op))


def _is_plain_slice(op: Operation) -> bool:
    return (
        isinstance(op, tensor.ExtractSliceOp)
        and set(op.static_strides.get_values()) == {1}
        and op.static_sizes.get_values() == shape_of(op.result)
    )


def _slice_computed(view: Structured, op: tensor.ExtractSliceOp) -> Values:
    code, sizes = Code.before(op), merge_mixed(op.static_sizes, op.sizes)
    spans = map(Span, merge_mixed(op.static_offsets, op.offsets), sizes)
    box = dict(zip(plain_dims(view.maps[-1]) or (), spans, strict=True))
    *inputs, last = range(len(view.operands))
    operands = [operand_tile(code, view, position, box) for position in inputs]
    if view.reads(last):
        operands.append(operand_tile(code, view, last, box))
    else:
        operands.append(empty(code, sizes, element_type(op.result)))
    return tiled_op(code, view, operands, box).results


def index_other_slices(views: Sequence[Structured]) -> None:
    """A static slice with strides or of a lower rank becomes a copy, which can take in its source.

    That is done where such slices are all that is used of an elementwise op, and no larger.
    """
    for view in views:
        if view.op.parent is None or not is_elementwise(view):
            continue
        result = view.op.results[0]
        slices = [use.operation for use in result.uses]
        if (
            DYNAMIC_INDEX not in shape_of(result)
            and all(
                isinstance(op, tensor.ExtractSliceOp) and len(op.operands) == 1 for op in slices
            )
            and all(op.parent is view.op.parent for op in slices)
            and sum(prod(shape_of(op.results[0])) for op in slices) <= prod(shape_of(result))
        ):
            for op in slices:
                assert isinstance(op, tensor.ExtractSliceOp)
                replace(op, _slice_copied(op))


def _slice_copied(op: tensor.ExtractSliceOp) -> Values:
    code, shape, element = Code.before(op), shape_of(op.result), list[AffineExpr]()
    loops = (AffineDimExpr(loop) for loop, size in enumerate(shape) if size != 1)
    lists = op.static_offsets, op.static_sizes, op.static_strides
    for offset, size, stride in zip(*(each.get_values() for each in lists), strict=True):
        element.append(AffineConstantExpr(offset) if size == 1 else next(loops) * stride + offset)
    new = NewGeneric(code, shape, [empty_like(code, op.result)], [own_point(len(shape))])
    return new.finish([new.element(op.source, tuple(element))]).results


def unroll_short_reductions(views: Sequence[Structured]) -> None:
    """A reduction of a few rounds becomes an elementwise op with an input for each."""
    for view in views:
        if view.op.parent is None:
            continue
        sizes, independent = view.loop_sizes(), independent_loops(view)
        reductions = [loop for loop in range(view.num_loops) if loop not in independent]
        rounds = prod(sizes[loop] or _SHORT_WINDOW + 1 for loop in reductions)
        slides = any(plain_dims(map) is None for map in view.maps) and not is_contraction(view)
        outputs = view.maps[len(view.inputs) :]
        if (
            reductions
            and rounds <= (_SHORT_WINDOW if slides else _SHORT)
            and has_static_windows(view)
            and all(len(map.results) == len(independent) for map in outputs)
        ):
            replace(view.op, _unrolled(refreshed(view), independent, reductions))


def _unrolled(view: Structured, kept: Sequence[int], reductions: Sequence[int]) -> Values:
    code, sizes = Code.before(view.op), view.loop_sizes()
    points = [
        tuple(
            AffineDimExpr(kept.index(loop))
            if loop in kept
            else AffineConstantExpr(rounds[reductions.index(loop)])
            for loop in range(view.num_loops)
        )
        for rounds in product(*(range(sizes[loop] or 0) for loop in reductions))
    ]
    places = [reached(map, points[0]) for map in view.maps[len(view.inputs) :]]
    outputs = [empty_like(code, output) for output in view.outputs]
    new = NewGeneric(code, [extent(code, view, loop) for loop in kept], outputs, places)
    values: Sequence[SSAValue | None] = [
        new.element(init, place) if view.reads(len(view.inputs) + number) else None
        for number, (init, place) in enumerate(zip(view.outputs, places, strict=True))
    ]
    yielded: Values = ()
    for point in points:
        values = yielded = new.run(view, point, [*new.inputs_of(view, point), *values])
    return new.finish(yielded).results
