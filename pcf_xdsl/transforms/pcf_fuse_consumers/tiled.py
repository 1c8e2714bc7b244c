"""A structured op that uses results of a PCF op is computed where their tiles are written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis.slices import Indices, slice_of
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import empty, size_of, sizes_for
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.transforms.fusion.boxes import box_for, own_tile, require_tileable
from pcf_xdsl.transforms.fusion.editing import add_reference, code_at, with_results
from pcf_xdsl.transforms.fusion.hoisting import captured_by, hoist, plan_hoisting
from pcf_xdsl.transforms.fusion.matching import Unfusable, accesses_of, require_covered
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.tiling.tiles import Box, tiled_op, window


class Site(NamedTuple):
    """Where a tile of the consumer is computed: after the last of `writes`."""

    writes: Mapping[SSAValue, pcf.WriteSliceOp]
    """For each result that the consumer uses, the write of its tile, in the order of the text."""
    position: int
    """An operand whose tile gives the box."""


@dataclass(frozen=True)
class StructuredConsumer:
    """A structured op that can move into `loop`, once the ops in `hoisted` are before that."""

    op: Operation
    loop: pcf.ParallelOp
    sites: Sequence[Site]
    hoisted: Sequence[Operation]


def match_structured(
    view: Structured, loop: pcf.ParallelOp, assume_covered: bool
) -> StructuredConsumer:
    require_tileable(view)
    results = [result for result in loop.results if result in view.operands]
    writes = {result: accesses_of(loop.refs[result.index])[1] for result in results}
    every = [(result, write) for result in results for write in writes[result]]
    if not all(writes.values()):
        raise Unfusable(f"the '{loop.name}' never writes the result")
    if not all(isinstance(write.source.type, TensorType) for _, write in every):
        raise Unfusable("a tile is written as a vector or a memref, not as a tensor")
    if len(results) == 1:
        groups = [[pair] for pair in every]
    elif len(every) == len(results) and len({write.parent for _, write in every}) == 1:
        block = every[0][1].parent
        assert block is not None
        groups = [sorted(every, key=lambda pair: block.get_operation_index(pair[1]))]
    else:
        raise Unfusable("it uses several results, which must each be written once, in one block")
    sites = [_site(view, dict(group)) for group in groups]
    for result in results:
        require_covered(result, assume_covered)
    needed = [
        operand
        for position, operand in enumerate(view.operands)
        if operand not in results
        and (not view.overwrites(position) or DYNAMIC_INDEX in shape_of(operand))
    ]
    hoisted = plan_hoisting(loop, view.op, [*needed, *captured_by(view.op)])
    return StructuredConsumer(view.op, loop, sites, hoisted)


def _site(view: Structured, writes: Mapping[SSAValue, pcf.WriteSliceOp]) -> Site:
    indices = Indices()
    boxes = {
        position: {
            loop: tuple(map(indices.linear, span))
            for loop, span in box_for(indices, view, position, slice_of(writes[operand])).items()
        }
        for position, operand in enumerate(view.operands)
        if operand in writes
    }
    # Tiles of two operands that each cut a loop of their own would meet on a diagonal only.
    widest = max(boxes, key=lambda position: len(boxes[position]))
    for position, box in boxes.items():
        used = view.maps[position].used_dims()
        if box != {loop: span for loop, span in boxes[widest].items() if loop in used}:
            raise Unfusable("the tiles of its operands belong to different parts of its loops")
    return Site(writes, widest)


def fuse_structured(match: StructuredConsumer, rewriter: PatternRewriter) -> None:
    op, loop = match.op, match.loop
    hoist(match.hoisted, loop, rewriter)
    view, indices = structured(op), Indices()
    assert view is not None
    boxes = [
        box_for(indices, view, position, slice_of(writes[view.operands[position]]))
        for writes, position in match.sites
    ]
    used = [result for result in loop.results if result in view.operands]
    outside = code_at(InsertPoint.before(loop), op, rewriter)
    cut = {number for box in boxes for number in box}
    inits = [_new_init(outside, view, result, cut, used) for result in op.results]
    like, count = loop.refs[used[0].index], len(loop.results)
    references = [add_reference(loop, like, r.type, count + r.index) for r in op.results]
    for site, box in zip(match.sites, boxes, strict=True):
        *_, last = site.writes.values()
        _add_tile(code_at(InsertPoint.after(last), op, rewriter), view, site, box, references)

    unused: list[SSAValue] = [operand for operand in view.operands if operand not in used]
    dropped: list[OpResult] = []
    op.operands = []
    for result in used:
        reads, writes = accesses_of(loop.refs[result.index])
        if result.first_use is None and not reads:
            dropped.append(result)
            for write in writes:
                unused += write.operands
                rewriter.erase(write)
    rewriter.replace(op, [], with_results(loop, inits, dropped, rewriter))
    erase_unused(unused, rewriter)


def _new_init(
    code: Code, view: Structured, result: OpResult, cut: set[int], used: Sequence[OpResult]
) -> SSAValue:
    """The tiles overwrite all of it. It takes its sizes from theirs, which keeps that provable."""
    sources: dict[object, tuple[SSAValue, int]] = {
        expr: (operand, dim)
        for operand, map in zip(view.operands, view.maps, strict=True)
        for dim, expr in enumerate(map.results)
        if operand in used and isinstance(expr, AffineDimExpr) and expr.position in cut
    }
    position = len(view.inputs) + result.index
    output = view.operands[position]
    sizes = [
        size_of(code, *sources.get(expr, (output, dim))) if size == DYNAMIC_INDEX else size
        for dim, (expr, size) in enumerate(
            zip(view.maps[position].results, shape_of(output), strict=True)
        )
    ]
    return empty(code, sizes_for(code, output, sizes), element_type(output))


def _add_tile(
    code: Code, view: Structured, site: Site, box: Box, references: Sequence[SSAValue]
) -> None:
    operands = [
        site.writes[operand].source
        if operand in site.writes
        else own_tile(code, view, position, box)
        for position, operand in enumerate(view.operands)
    ]
    tile = tiled_op(code, view, operands, box)
    for position, (piece, reference) in enumerate(
        zip(tile.results, references, strict=True), len(view.inputs)
    ):
        code.insert(pcf.WriteSliceOp(piece, reference, *window(code, view, position, box)))
