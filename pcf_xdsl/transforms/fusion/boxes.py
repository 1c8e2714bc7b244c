"""Which part of a structured op's loops goes with a slice of one of its operands."""

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.slices import ONE, Indices, Slice
from pcf_xdsl.analysis.structured import (
    filler,
    independent_loops,
    sliceable_loops,
    why_not_reorderable,
)
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import empty, filled
from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type
from pcf_xdsl.transforms.fusion.matching import Unfusable
from pcf_xdsl.transforms.tiling.tiles import Box, Span, operand_tile, window


def require_tileable(view: Structured) -> None:
    if any(isinstance(operand.type, MemRefType) for operand in view.operands):
        raise Unfusable("it has a memref among its operands, which the workers may change")
    if reason := why_not_reorderable(view, Analysis(view.op)):
        raise Unfusable(reason)


def require_unit_strides(indices: Indices, tile: Slice) -> None:
    if any(indices.linear(stride) != ONE for stride in tile.strides):
        raise Unfusable("a slice has a stride other than 1")


def box_for(indices: Indices, view: Structured, position: int, tile: Slice) -> dict[int, Span]:
    """The loops that `tile` of the operand at `position` cuts, and how. Raises `Unfusable`."""
    require_unit_strides(indices, tile)
    box: dict[int, Span] = {}
    whole: set[int] = set()
    for dim, expr in enumerate(view.maps[position].results):
        if indices.linear(tile.sizes[dim]) == indices.size(view.operands[position], dim):
            whole |= expr.used_dims()
            continue
        if not isinstance(expr, AffineDimExpr) or expr.position in box:
            raise Unfusable(
                f"the tiles cut dimension {dim} of an operand that it indexes by {expr}"
            )
        if expr.position not in independent_loops(view):
            raise Unfusable(f"it reduces along dimension {dim}, which the tiles cut")
        if expr.position not in sliceable_loops(view):
            raise Unfusable(f"an indexing map divides or subtracts {expr}, which the tiles cut")
        box[expr.position] = Span(tile.offsets[dim], tile.sizes[dim])
    if not whole.isdisjoint(box):
        raise Unfusable("one loop indexes a dimension that the tiles cut and one that they do not")
    return box


def own_tile(code: Code, view: Structured, position: int, box: Box) -> SSAValue:
    """The tile of an operand, made anew where its content does not matter or is one number."""
    operand = view.operands[position]
    scalar = filler(operand)
    if scalar is None and not view.overwrites(position):
        return operand_tile(code, view, position, box)
    tile = empty(code, window(code, view, position, box)[1], element_type(operand))
    return tile if scalar is None or view.overwrites(position) else filled(code, scalar, tile)
