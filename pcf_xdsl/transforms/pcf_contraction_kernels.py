"""`pcf-contraction-kernels`: a contraction on tensors becomes loops around a register tile.

    for each block of the outermost reduction loop:
      for each panel of columns:
        copy what the panel needs of the inputs that vary along the columns
        for each block of rows:
          read a vector of the output for each row, reduce into them, and write them back

Each element takes its terms in the same order as before, so only flags can change its rounding.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects import tensor, vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    ModuleOp,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from pcf_xdsl.analysis.structured import linear
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.lanewise import lanewise
from pcf_xdsl.builders.shaped import empty, filled, inserted, slice_of
from pcf_xdsl.dialects.extensions.linalg.base import element_type, is_shaped, map_of, plain_dims
from pcf_xdsl.dialects.extensions.llvm.loop_hints import ROLLED, LoopAnnotationAttr, counted
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.transforms.tiling.bodies import NewGeneric, own_point, reached
from pcf_xdsl.transforms.tiling.costs import Kernel, Profile
from pcf_xdsl.transforms.tiling.passes import Chosen, TunedStep, chosen_views, refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import Box, Span, extent, operand_tile, tile_span

__all__ = ["PCFContractionKernelsPass"]

Position = Mapping[int, Mixed]
"""The round of each loop."""

_BY_FOUR: dict[str, Attribute] = {"loop_annotation": LoopAnnotationAttr((counted("unroll", 4),))}


@dataclass(frozen=True)
class PCFContractionKernelsPass(TunedStep):
    """Computes matrix products, convolutions and their like in vector registers.

    Example:
        >>> module = pcf_xdsl.parse('''!t = tensor<256x256xf32>
        ...   func.func @f(%x: !t) -> !t {
        ...     %y = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
        ...     return %y : !t }''')
        >>> "vector<" in str(pcf_xdsl.lower(module, "pcf-contraction-kernels"))
        True
    """

    name = "pcf-contraction-kernels"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        host = self.host()
        for view in chosen_views(module, chosen):
            profile = Profile(refreshed(view), host)
            if kernel := profile.kernel(profile.extents):
                replace(view.op, _Contraction(profile, kernel).build())


class _Contraction:
    def __init__(self, profile: Profile, kernel: Kernel) -> None:
        self.view = view = profile.view
        self.kernel, self.reductions = kernel, profile.reductions
        self.code = Code.before(view.op)
        self.sizes = [extent(self.code, view, loop) for loop in range(view.num_loops)]
        read = [position for position in range(len(view.inputs)) if view.reads(position)]
        self.packed = [i for i in read if kernel.column_loop in view.maps[i].used_dims()]
        self.scalars = [i for i in read if i not in self.packed]
        of_panel = {loop for i in self.packed for loop in view.maps[i].used_dims()}
        others = [loop for loop in profile.independent if loop not in kernel[:2]]
        self.panel_loops = [loop for loop in others if loop in of_panel]
        self.row_loops = [loop for loop in others if loop not in of_panel]
        outermost, *inner = (profile.extents[loop] for loop in self.reductions)
        blocks = -(-outermost * prod(inner) // profile.depth(kernel))
        self.depth = -(-outermost // blocks)

    def build(self) -> Values:
        code, loop = self.code, self.reductions[0]

        def block(start: SSAValue, output: Values) -> Values:
            depth = {loop: tile_span(code, start, self.depth, self.sizes[loop])}

            def panels(rounds: Values, output: Values) -> Values:
                units = {i: Span(at, 1) for i, at in zip(self.panel_loops, rounds, strict=True)}
                return self._panels({**depth, **units}, output)

            return code.nest([self.sizes[i] for i in self.panel_loops], output, panels, ROLLED)

        return code.loop(
            0, self.sizes[loop], self.view.outputs, block, self.depth, attributes=ROLLED
        )

    def _panels(self, box: Box, output: Values) -> Values:
        """The full panels, and then the narrow one, which alone needs masks."""
        code, loop, width = self.code, self.kernel.column_loop, self.kernel.columns
        rest = code.rem(self.sizes[loop], width)
        full = code.sub(self.sizes[loop], rest)

        def panel(size: Mixed) -> Callable[[SSAValue, Values], Values]:
            return lambda start, output: self._panel({**box, loop: Span(start, size)}, output)

        if full != 0:
            output = code.loop(0, full, output, panel(width), width, attributes=ROLLED)
        if rest != 0:
            output = code.loop(full, self.sizes[loop], output, panel(rest), width)
        return output

    def _panel(self, box: Box, output: Values) -> Values:
        code, kernel = self.code, self.kernel
        panels = {position: self._pack(position, box) for position in self.packed}
        height = self.sizes[kernel.row_loop]

        def rows(rounds: Values, output: Values) -> Values:
            position = {loop: span.offset for loop, span in box.items()}
            position |= zip(self.row_loops, rounds, strict=True)

            def block(first: SSAValue, output: Values) -> Values:
                numbers = [code.add(first, row) for row in range(kernel.rows)]
                if not isinstance(height, int) or height % kernel.rows:
                    # Rows past the end do the last one's work again, which needs no mask.
                    numbers = [first, *(code.min(n, code.sub(height, 1)) for n in numbers[1:])]
                starts = [{**position, kernel.row_loop: number} for number in numbers]
                return [self._register_tile(starts, box, panels, output[0])]

            return code.loop(0, height, output, block, kernel.rows, attributes=ROLLED)

        return code.nest([self.sizes[loop] for loop in self.row_loops], output, rows, ROLLED)

    def _depths(self, box: Box) -> list[Mixed]:
        return [box[loop].size if loop in box else self.sizes[loop] for loop in self.reductions]

    def _pack(self, position: int, box: Box) -> SSAValue:
        """The input in the order in which the register tile reads it, with whole vectors."""
        code, view, kernel = self.code, self.view, self.kernel
        loops = [*self.reductions, kernel.column_loop]
        sizes = [*self._depths(box), box[kernel.column_loop].size]
        element = element_type(view.inputs[position])
        panel = empty(code, [self.depth, *sizes[1:-1], kernel.columns], element)
        if sizes[-1] != kernel.columns:
            panel = filled(code, code.constant(0, element), panel)
        origin = [0] * len(loops)
        point = tuple(
            AffineDimExpr(loops.index(loop)) if loop in loops else AffineConstantExpr(0)
            for loop in range(view.num_loops)
        )
        source, part = operand_tile(code, view, position, box), slice_of(code, panel, origin, sizes)
        copy = NewGeneric(code, sizes, [part], [own_point(len(loops))])
        op = copy.finish([copy.element(source, reached(view.maps[position], point))])
        return inserted(code, op.results[0], panel, origin, sizes)

    def _register_tile(
        self, rows: Sequence[Position], box: Box, panels: Mapping[int, SSAValue], output: SSAValue
    ) -> SSAValue:
        code, view, kernel = self.code, self.view, self.kernel
        dims = plain_dims(view.maps[-1]) or []
        along = map_of(len(dims), [dims.index(kernel.column_loop)])
        is_full = box[kernel.column_loop].size == kernel.columns
        pieces = _pieces(kernel.columns)
        cells = [(row, start, width) for row in rows for start, width in pieces]
        column = kernel.column_loop
        places = [
            code.indices(code.add(row[loop], start if loop == column else 0) for loop in dims)
            for row, start, _ in cells
        ]

        def reduce(rounds: Values, sums: Values) -> Values:
            lanes = map_of(len(rounds) + 1, [len(rounds)])
            vectors = {
                start: {
                    i: self._read(panel, [*rounds, code.index(start)], lanes, width, True)
                    for i, panel in panels.items()
                }
                for start, width in pieces
            }
            depth: dict[int, Mixed] = dict(zip(self.reductions, rounds, strict=True))
            depth[self.reductions[0]] = code.add(box[self.reductions[0]].offset, rounds[0])
            return [
                self._step({**vectors[start], len(view.inputs): sum}, {**row, **depth}, width)
                for (row, start, width), sum in zip(cells, sums, strict=True)
            ]

        type = cast(TensorType, output.type)
        sums = [
            self._read(output, place, along, width, is_full)
            for place, (_, _, width) in zip(places, cells, strict=True)
        ]
        *outer, innermost = self._depths(box)

        def run(rounds: Values, sums: Values) -> Values:
            return code.loop(
                0, innermost, sums, lambda k, sums: reduce([*rounds, k], sums), attributes=_BY_FOUR
            )

        for sum, place in zip(code.nest(outer, sums, run, ROLLED), places, strict=True):
            bounds, map = ArrayAttr([BoolAttr.from_bool(is_full)]), AffineMapAttr(along)
            write = vector.TransferWriteOp(sum, output, place, bounds, None, map, type)
            output = code.value(write)
        return output

    def _read(
        self, source: SSAValue, place: Values, along: AffineMap, width: int, is_full: bool
    ) -> SSAValue:
        element, bounds = element_type(source), ArrayAttr([BoolAttr.from_bool(is_full)])
        type, padding = VectorType(element, [width]), self.code.constant(0, element)
        return self.code.value(
            vector.TransferReadOp(source, place, padding, type, bounds, AffineMapAttr(along))
        )

    def _step(self, vectors: Mapping[int, SSAValue], position: Position, width: int) -> SSAValue:
        """The op's body on vectors, for one row and one round of the reduction."""
        code, view, shape = self.code, self.view, [width]
        values: dict[SSAValue, SSAValue] = {view.body.args[i]: v for i, v in vectors.items()}
        values |= {view.body.args[i]: self._scalar(i, position) for i in self.scalars}

        def spread(value: SSAValue) -> SSAValue:
            value = values.get(value, value)
            if isinstance(value.type, VectorType):
                return value
            return code.value(vector.BroadcastOp(value, VectorType(value.type, shape)))

        for op in list(view.body.ops)[:-1]:
            if any(isinstance(values.get(v, v).type, VectorType) for v in op.operands):
                operands, wide = [*map(spread, op.operands)], VectorType(op.results[0].type, shape)
                values[op.results[0]] = code.value(
                    lanewise(type(op), operands, wide, op.properties)
                )
            else:
                code.insert(op.clone(values))
        return spread(view.yielded[0])

    def _scalar(self, number: int, position: Position) -> SSAValue:
        code, input = self.code, self.view.inputs[number]
        if not is_shaped(input.type):
            return input
        indices: list[Mixed] = []
        for expr in self.view.maps[number].results:
            form = linear(expr)
            assert form is not None, "each loop of a contraction is sliceable"
            terms = (code.mul(position[loop], factor) for loop, factor in form.terms)
            indices.append(code.sum([*terms, form.constant]))
        return code.value(tensor.ExtractOp(input, code.indices(indices), element_type(input)))


def _pieces(columns: int) -> list[tuple[int, int]]:
    """The start and the width of each vector of a row.

    Each width is a power of two: LLVM carries any other vector around a loop as scalars.
    """
    widths = [1 << bit for bit in reversed(range(columns.bit_length())) if columns >> bit & 1]
    return [(sum(widths[:number]), width) for number, width in enumerate(widths)]
