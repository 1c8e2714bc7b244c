"""Gives plain indexing maps to the reductions and broadcasts that ONNX and PyTorch models have."""

from xdsl.dialects import tensor
from xdsl.ir import Operation
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pcf_xdsl.analysis.structured import element_taken, has_pure_body
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import plain_dims, shape_of
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.tiling.bodies import NewGeneric, Point, own_point
from pcf_xdsl.transforms.tiling.passes import replace
from pcf_xdsl.transforms.tiling.tiles import extent


class MakeMapsPlain(RewritePattern):
    """An output's index 0 into a size of 1 becomes a loop, and a `tensor.extract` an input."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        view = structured(op)
        if view is None or not op.results or not has_pure_body(view):
            return
        if 0 in view.loop_sizes() or any(map.num_symbols for map in view.maps):
            return
        places, count = _output_places(view)
        if any(plain_dims(AffineMap(count, 0, place)) is None for place in places):
            return
        taken: dict[Operation, Point] = {
            inner: element
            for inner in view.body.ops
            if isinstance(inner, tensor.ExtractOp)
            and (element := element_taken(view, inner)) is not None
        }
        if count == view.num_loops and not taken:
            return
        code, point = Code.before(op), own_point(view.num_loops)
        sizes = [extent(code, view, loop) if loop < view.num_loops else 1 for loop in range(count)]
        new = NewGeneric(code, sizes, view.outputs, places)
        given = {inner: new.element(inner.operands[0], element) for inner, element in taken.items()}
        arguments = [*new.inputs_of(view, point), *new.accumulators]
        generic = new.finish(new.run(view, point, arguments, given))
        replace(op, generic.results)
        erase_unused(result for inner in generic.regions[0].ops for result in inner.results)
        rewriter.has_done_action = True


def _output_places(view: Structured) -> tuple[list[Point], int]:
    """Each output's element, with a new loop for each index 0 into a size of 1; and all loops."""
    places: list[Point] = []
    count = view.num_loops
    for output, map in zip(view.outputs, view.maps[len(view.inputs) :], strict=True):
        place: list[AffineExpr] = list(map.results)
        units = [
            dim
            for dim, size in enumerate(shape_of(output))
            if size == 1 and place[dim] == AffineConstantExpr(0)
        ]
        for number, dim in enumerate(units):
            place[dim] = AffineDimExpr(view.num_loops + number)
        places.append(tuple(place))
        count = max(count, view.num_loops + len(units))
    return places, count
