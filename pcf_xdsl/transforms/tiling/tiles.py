"""A structured op, restricted to a box of its loops."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from pcf_xdsl.analysis.structured import linear
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import size_of, slice_of
from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import rewriter_at


class Span(NamedTuple):
    offset: Mixed
    size: Mixed


Box = Mapping[int, Span]
"""The part of each tiled loop, all of which are `sliceable_loops`. The others run whole."""


def extent(code: Code, view: Structured, loop: int) -> Mixed:
    """A dynamic length is taken from an output, so that the tiles can be seen to cover it."""
    if view.loop_sizes()[loop] is None:
        for output, map in zip(view.outputs, view.maps[len(view.inputs) :], strict=True):
            if AffineDimExpr(loop) in map.results:
                return size_of(code, output, map.results.index(AffineDimExpr(loop)))
    return size_of(code, *view.loop_sources()[loop])


def tile_span(code: Code, offset: Mixed, size: Mixed, whole: Mixed) -> Span:
    """The tile that starts at a multiple of `size`, cut short where `whole` ends."""
    if size == 1 or (isinstance(whole, int) and isinstance(size, int) and whole % size == 0):
        return Span(offset, size)
    return Span(offset, code.min(size, code.sub(whole, offset)))


def window(
    code: Code, view: Structured, position: int, box: Box
) -> tuple[list[Mixed], list[Mixed]]:
    """The offsets and sizes of what `box` reaches of the operand at `position`."""
    spans: list[Span] = []
    for dim, expr in enumerate(view.maps[position].results):
        if isinstance(expr, AffineDimExpr) and expr.position in box:
            spans.append(box[expr.position])
        elif expr.used_dims().isdisjoint(box):
            spans.append(Span(0, size_of(code, view.operands[position], dim)))
        else:
            form = linear(expr)
            assert form is not None, "only sliceable loops are tiled"
            parts = [
                (box[loop] if loop in box else Span(0, extent(code, view, loop)), factor)
                for loop, factor in form.terms
            ]
            offset = code.sum(code.mul(span.offset, factor) for span, factor in parts)
            last = code.sum(code.mul(code.sub(span.size, 1), factor) for span, factor in parts)
            size = code.add(last, form.constant + 1)
            if any(loop not in box and not view.loop_sizes()[loop] for loop, _ in form.terms):
                # If that loop has no rounds, nothing is read, and the operand may be shorter.
                whole = size_of(code, view.operands[position], dim)
                offset = code.min(offset, whole)
                size = code.min(size, code.sub(whole, offset))
            spans.append(Span(offset, code.max(0, size)))
    return [span.offset for span in spans], [span.size for span in spans]


def operand_tile(code: Code, view: Structured, position: int, box: Box) -> SSAValue:
    operand = view.operands[position]
    if box.keys().isdisjoint(view.maps[position].used_dims()):
        return operand
    return slice_of(code, operand, *window(code, view, position, box))


def tiled_op(code: Code, view: Structured, operands: Sequence[SSAValue], box: Box) -> Operation:
    """Insert the op on these tiles of its operands. `linalg.index` still counts in the whole."""
    count = len(view.inputs)
    op = code.insert(view.clone_onto(operands[:count], operands[count:]))
    for index in [inner for inner in op.regions[0].ops if isinstance(inner, IndexOp)]:
        if (span := box.get(index.dim.value.data)) is not None and span.offset != 0:
            rewriter = rewriter_at(index)
            local = rewriter.insert(IndexOp(index.dim.value.data))
            rewriter.replace(index, arith.AddiOp(local, Code(rewriter).index(span.offset)))
    return op


def tile_of(code: Code, view: Structured, box: Box) -> Operation:
    """Insert the op on slices of all its operands."""
    operands = [operand_tile(code, view, i, box) for i in range(len(view.operands))]
    return tiled_op(code, view, operands, box)
