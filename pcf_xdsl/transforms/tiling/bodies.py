"""Writing a `linalg.generic` out of the bodies of others."""

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.builder import Builder
from xdsl.dialects import affine
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, i8
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis.structured import linear
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import empty, sizes_of, slice_of
from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.dialects.extensions.linalg.base import (
    element_type,
    is_shaped,
    map_of,
    maps_attr,
    reducing_iterators,
    result_types_for,
    shape_of,
)
from pcf_xdsl.support.mixed import Mixed

Point = tuple[AffineExpr, ...]
"""An element of a tensor, or a round of an op's loops, in terms of the new op's loops."""


def own_point(rank: int) -> Point:
    return AffineMap.identity(rank).results


def reached(map: AffineMap, point: Point) -> Point:
    """The element that `map` takes at `point`."""
    return tuple(
        point[expr.position]
        if isinstance(expr, AffineDimExpr)
        else expr.replace_dims_and_symbols(point, ())
        for expr in map.results
    )


def round_at(permutation: AffineMap, element: Point) -> Point:
    """The round at which a map that only permutes the loops takes `element`."""
    return tuple(element[permutation.results.index(loop)] for loop in own_point(len(element)))


def has_static_windows(view: Structured) -> bool:
    """Whether the sizes are static wherever an index is made of more than one plain loop.

    Only then can `NewGeneric` tell that fixing a loop has left a dimension too long.
    """
    sizes = view.loop_sizes()
    return all(
        size != DYNAMIC_INDEX and all(sizes[loop] is not None for loop in expr.used_dims())
        for operand, map in zip(view.operands, view.maps, strict=True)
        for expr, size in zip(map.results, shape_of(operand), strict=True)
        if expr.used_dims() and not isinstance(expr, AffineDimExpr)
    )


class NewGeneric:
    """A generic with loops of the given sizes. Its inputs are whatever `element` is asked for."""

    def __init__(
        self, code: Code, sizes: Sequence[Mixed], outputs: Values, points: Sequence[Point]
    ) -> None:
        self._outer, self._sizes = code, sizes
        self._outputs = list(zip(outputs, points, strict=True))
        self._block = Block(arg_types=map(element_type, outputs))
        self._inputs: dict[tuple[SSAValue, Point], SSAValue] = {}
        self.code = Code(Builder(InsertPoint.at_end(self._block)))
        self.accumulators: Values = self._block.args
        """The element of each output."""

    def element(self, value: SSAValue, point: Point) -> SSAValue:
        if not is_shaped(value.type):
            return value
        if (value, point) not in self._inputs:
            argument = self._block.insert_arg(element_type(value), len(self._inputs))
            self._inputs[value, point] = argument
        return self._inputs[value, point]

    def run(
        self,
        view: Structured,
        point: Point,
        arguments: Sequence[SSAValue | None],
        given: Mapping[Operation, SSAValue] | None = None,
    ) -> Values:
        """Add the body of `view` at a round of its loops. An unused argument may be None.

        `given` has a value to take in place of some ops of the body.
        """
        pairs = zip(view.body.args, arguments, strict=True)
        values = {cast(SSAValue, old): new for old, new in pairs if new is not None}
        for op in view.body.ops:
            if given and op in given:
                values[op.results[0]] = given[op]
            elif isinstance(op, linalg.IndexOp):
                values[op.result] = self._index(point[op.dim.value.data])
            elif op.next_op is not None:
                self.code.insert(op.clone(values))
        return [values.get(value, value) for value in view.yielded]

    def inputs_of(self, view: Structured, point: Point) -> list[SSAValue | None]:
        return [
            self.element(input, reached(view.maps[position], point))
            if view.reads(position)
            else None
            for position, input in enumerate(view.inputs)
        ]

    def _index(self, expr: AffineExpr) -> SSAValue:
        code = self.code
        if (form := linear(expr)) is None:
            indices = [code.value(linalg.IndexOp(loop)) for loop in range(len(self._sizes))]
            map = AffineMapAttr(AffineMap(len(indices), 0, (expr,)))
            return code.value(affine.ApplyOp(indices, map))
        terms = [code.mul(code.value(linalg.IndexOp(loop)), factor) for loop, factor in form.terms]
        return code.index(code.sum([*terms, form.constant]))

    def finish(self, yielded: Values) -> Operation:
        """Insert the op."""
        used = {expr for _, point in (*self._inputs, *self._outputs) for expr in point}
        for loop, size in zip(own_point(len(self._sizes)), self._sizes, strict=True):
            if loop not in used:
                # linalg takes each loop's length from an operand.
                self.element(empty(self._outer, [size], i8), (loop,))
        self._block.add_op(linalg.YieldOp(*yielded))
        inputs = [self._fitted(value, point) for value, point in self._inputs]
        outputs = [value for value, _ in self._outputs]
        maps = [AffineMap(len(self._sizes), 0, p) for _, p in (*self._inputs, *self._outputs)]
        kept = set[int].intersection(*(map.used_dims() for map in maps[len(inputs) :]))
        iterators = reducing_iterators(map_of(len(self._sizes), kept))
        types = result_types_for(outputs)
        return self._outer.insert(
            linalg.GenericOp(
                inputs, outputs, Region(self._block), maps_attr(maps), iterators, types
            )
        )

    def _fitted(self, value: SSAValue, point: Point) -> SSAValue:
        """`value`, cut where a window has become a plain loop, which must span its dimension."""
        lengths = {
            dim: length
            for dim, (expr, size) in enumerate(zip(point, shape_of(value), strict=True))
            if isinstance(expr, AffineDimExpr)
            and isinstance(length := self._sizes[expr.position], int)
            and size != length
        }
        if not lengths:
            return value
        sizes = [lengths.get(dim, size) for dim, size in enumerate(sizes_of(self._outer, value))]
        return slice_of(self._outer, value, [0] * len(sizes), sizes)
