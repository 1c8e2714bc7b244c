"""One `pcf.loop` over the tiles of some structured ops that share loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from pcf_xdsl.analysis.structured import combiners, filler, identity_of, independent_loops
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import empty, empty_like, filled, inserted, sizes_of, static_shape
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import Structured, make_generic
from pcf_xdsl.dialects.extensions.linalg.base import element_type, map_of, shape_of
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.transforms.tiling.tiles import (
    Box,
    extent,
    operand_tile,
    tile_span,
    tiled_op,
    window,
)
from pcf_xdsl.transforms.workgroup_sync import should_sync


@dataclass(frozen=True)
class Member:
    """A structured op, with its own loop for each dimension of the tiles.

    If one of those is a reduction, each tile gives a partial result, and a new op after the
    `pcf.loop` combines them. Such an op must `may_reassociate`, and neither its results nor its
    inits may be another member's concern.
    """

    view: Structured
    loops: tuple[int, ...]

    @property
    def split_dims(self) -> list[int]:
        independent = independent_loops(self.view)
        return [dim for dim, loop in enumerate(self.loops) if loop not in independent]


def tile_together(
    members: Sequence[Member], sizes: Sequence[Mixed], scope: pcf.ScopeAttr
) -> list[Operation]:
    """Replace `members`, given in order, by a loop in the place of the last; give their tiles.

    No other op between them may use their results. Where one uses another's result, it must take
    the same tile of it. `sizes` has the size of a tile in each dimension, slowest first.
    """
    return _TileLoop(members, sizes, scope).build()


class _TileLoop:
    def __init__(self, members: Sequence[Member], sizes: Sequence[Mixed], scope: pcf.ScopeAttr):
        self.members, self.sizes, self.scope = members, sizes, scope
        self.order = {member.view.op: number for number, member in enumerate(members)}
        self.code = code = Code.after(members[-1].view.op)
        first = members[0]
        self.extents = [extent(code, first.view, loop) for loop in first.loops]
        self.counts = [code.ceil_div(*pair) for pair in zip(self.extents, sizes, strict=True)]
        self.inits = {
            result: self._init(member, result)
            for member in members
            for result in member.view.op.results
            if member.split_dims or any(use.operation not in self.order for use in result.uses)
        }
        """What the loop ties each result to that is used after it."""
        self.tiles: dict[SSAValue, SSAValue] = {}

    def _init(self, member: Member, result: OpResult) -> SSAValue:
        init = member.view.outputs[result.index]
        if split := member.split_dims:
            sizes = [*(self.counts[dim] for dim in split), *sizes_of(self.code, init)]
            return empty(self.code, sizes, element_type(init))
        if init.owner in self.order or filler(init) is not None:
            return empty_like(self.code, init)
        return init

    def build(self) -> list[Operation]:
        code, scope = self.code, self.scope
        # A launch joins its workers. Other scopes wait, if they can, since later ops may read.
        sync = None if scope.launches else pcf.SyncOnReturnAttr()
        references = [
            pcf.SRefType(element_type(init), shape_of(init), scope, sync)
            for init in self.inits.values()
        ]
        counts = code.indices(reversed(self.counts or [1]))
        body = Block(arg_types=[*references, *[IndexType()] * len(counts)])
        waits = should_sync(scope)
        loop = pcf.LoopOp(scope, counts, [*self.inits.values()], body=Region(body), sync=waits)
        code.insert(loop)
        self.refs = dict(zip(self.inits, loop.refs, strict=True))
        self.numbers = loop.indices[::-1][: len(self.sizes)]
        with code.at(InsertPoint.at_end(body)):
            spans = [
                tile_span(code, code.mul(number, size), size, whole)
                for number, size, whole in zip(self.numbers, self.sizes, self.extents, strict=True)
            ]
            tiles = [
                self._add_tile(m, dict(zip(m.loops, spans, strict=True))) for m in self.members
            ]
            code.insert(pcf.ReturnOp())
        results = dict[SSAValue, SSAValue](zip(self.inits, loop.results, strict=True))
        for member in self.members:
            for result in member.view.op.results if member.split_dims else ():
                results[result] = self._combined(member, result, results[result])
        for member in reversed(self.members):
            op = member.view.op
            Rewriter.replace_op(op, [], [results.get(result) for result in op.results])
        return tiles

    def _add_tile(self, member: Member, box: Box) -> Operation:
        code, view = self.code, member.view
        operands = [self._input(view, position, box) for position in range(len(view.inputs))]
        outputs = range(len(view.inputs), len(view.operands))
        operands += [self._output(member, position, box) for position in outputs]
        tile = tiled_op(code, view, operands, box)
        for result, piece in zip(view.op.results, tile.results, strict=True):
            self.tiles[result] = piece
            if result in self.refs:
                offsets, sizes = window(code, view, outputs[result.index], box)
                if slots := [self.numbers[dim] for dim in member.split_dims]:
                    offsets, sizes = [*slots, *offsets], [*[1] * len(slots), *sizes]
                    piece = inserted(
                        code,
                        piece,
                        empty(code, sizes, element_type(piece)),
                        [0] * len(sizes),
                        sizes,
                    )
                code.insert(pcf.WriteSliceOp(piece, self.refs[result], offsets, sizes))
        return tile

    def _input(self, view: Structured, position: int, box: Box) -> SSAValue:
        known = self.tiles.get(view.operands[position])
        return known or operand_tile(self.code, view, position, box)

    def _output(self, member: Member, position: int, box: Box) -> SSAValue:
        code, view = self.code, member.view
        init = view.operands[position]
        if not isinstance(init.type, TensorType):
            return operand_tile(code, view, position, box)
        result = view.op.results[position - len(view.inputs)]
        if init in self.tiles and not member.split_dims and not view.overwrites(position):
            return self.tiles[init]
        if view.overwrites(position) and (spent := self._spent_input(view, position)):
            return spent
        offsets, sizes = window(code, view, position, box)
        scalar = filler(init)
        if member.split_dims:
            identity = identity_of(_combiner(view, result))
            assert identity is not None
            scalar = code.constant(identity, element_type(init))
        if view.overwrites(position):
            return empty(code, sizes, element_type(init))
        if scalar is not None:
            return filled(code, scalar, empty(code, sizes, element_type(init)))
        if result not in self.refs:
            return operand_tile(code, view, position, box)
        type = TensorType(element_type(init), static_shape(sizes))
        return code.value(pcf.ReadSliceOp(self.refs[result], type, offsets, sizes))

    def _spent_input(self, view: Structured, position: int) -> SSAValue | None:
        """A tile that this elementwise op is the last to read, so that it can take its place."""
        if len(view.outputs) > 1 or len(independent_loops(view)) < view.num_loops:
            return None
        output, number = view.operands[position], self.order[view.op]
        for input in view.inputs:
            maps = {
                map for value, map in zip(view.operands, view.maps, strict=True) if value is input
            }
            if (
                input in self.tiles
                and input not in self.refs
                and input.type == output.type
                and maps == {view.maps[position]}
                and all(self.order[use.operation] <= number for use in input.uses)
            ):
                return self.tiles[input]
        return None

    def _combined(self, member: Member, result: OpResult, partial: SSAValue) -> SSAValue:
        combiner, rank = _combiner(member.view, result), len(shape_of(partial))
        maps = [AffineMap.identity(rank), map_of(rank, range(len(member.split_dims), rank))]

        def combine(builder: Builder, arguments: Values) -> Values:
            op = builder.insert(combiner.clone())
            op.operands = arguments[::-1]
            return op.results

        init = member.view.outputs[result.index]
        return self.code.value(make_generic([partial], [init], maps, combine))


def _combiner(view: Structured, result: OpResult) -> Operation:
    found = combiners(view)
    assert found is not None, "only a reduction that may reassociate is split"
    return found[result.index]
