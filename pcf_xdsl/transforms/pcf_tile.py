"""`pcf-tile`: a structured op becomes a `pcf.loop` over its tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.analysis.structured import (
    independent_loops,
    may_reassociate,
    sliceable_loops,
    why_not_reorderable,
)
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import inserted, restated, size_of, slice_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import plain_dims
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.pcf_common.scopes import scope_option
from pcf_xdsl.transforms.tiling.groups import Group
from pcf_xdsl.transforms.tiling.host import host
from pcf_xdsl.transforms.tiling.loops import Member, tile_together
from pcf_xdsl.transforms.tiling.passes import refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import Box, extent, operand_tile, tile_span, tiled_op, window
from pcf_xdsl.transforms.workgroup_sync import syncing_new_loops

__all__ = ["PCFTilePass"]


@dataclass(frozen=True)
class PCFTilePass(ModulePass):
    """Turns structured ops into `pcf.loop`s over their tiles, without changing any rounding.

    A tiled reduction loop becomes an `scf.for` inside. Raises a `DiagnosticException`, and changes
    nothing, if an op cannot be tiled as asked.

    Example:
        >>> module = pcf_xdsl.parse('''!t = tensor<256x256xf32>
        ...   func.func @f(%x: !t) -> !t {
        ...     %y = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
        ...     return %y : !t }''')
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "pcf-tile"))
        True
    """

    name = "pcf-tile"

    op: str | None = None
    """The name of the ops to tile. By default, each structured op that no other one uses."""
    sizes: tuple[int, ...] = ()
    """For each loop of the op, in order; 0 or none leaves it whole. By default they are chosen."""
    scope: str = "#pcf_ext.threads"
    """The workers that share the tiles."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        scope, analysis = scope_option(ctx, self.name, self.scope), Analysis(op)
        if any(size < 0 for size in self.sizes):
            raise DiagnosticException(f"{self.name} needs sizes of 0 or more, not {self.sizes}")
        plans = [(view, self._sizes(view, analysis)) for view in self._targets(analysis)]
        with collector_paused(), syncing_new_loops(op, scope):
            for view, sizes in plans:
                _tile(refreshed(view), sizes, scope)

    def _targets(self, analysis: Analysis) -> list[Structured]:
        views = {op: view for op in analysis.ops if (view := structured(op))}
        if self.op is None:
            return [view for op, view in views.items() if views.keys().isdisjoint(_users(op))]
        names = self.op, f"linalg.{self.op}"
        if not (named := [view for op, view in views.items() if op.name in names]):
            found = ", ".join(sorted({op.name for op in views})) or "none"
            raise DiagnosticException(
                f"{self.name} finds no structured op named {self.op!r}; the module has {found}"
            )
        return named

    def _sizes(self, view: Structured, analysis: Analysis) -> dict[int, int]:
        if reason := why_not_reorderable(view, analysis):
            hint = "; mark separate arguments {llvm.noalias}" if "share memory" in reason else ""
            raise OpError(view.op, f"cannot be tiled: {reason}{hint}")
        independent, extents = independent_loops(view), view.loop_sizes()
        if not self.sizes:
            if 0 in extents:
                return {}
            group = Group.of(view, host(), 0, splits=False)
            (member,), sizes = group.members()
            return dict(zip(member.loops, sizes, strict=True))
        pairs = zip(self.sizes, extents, strict=False)
        sizes = {loop: min(size, whole or size) for loop, (size, whole) in enumerate(pairs) if size}
        if stuck := sorted(sizes.keys() - sliceable_loops(view)):
            raise OpError(
                view.op,
                f"cannot be tiled along loop {stuck[0]}, whose index an indexing map divides or "
                "subtracts; give that loop the size 0",
            )
        sizes = {i: size for i, size in sizes.items() if i in independent or size != extents[i]}
        reductions = [i for i in range(view.num_loops) if i not in independent and extents[i] != 1]
        last = max((loop for loop in reductions if loop in sizes), default=-1)
        if any(sizes.get(i) != 1 for i in reductions if i < last) and not may_reassociate(view):
            raise OpError(
                view.op,
                f"would reduce in another order if loop {last} were tiled; give that loop the "
                "size 0, or the reduction loops before it the size 1",
            )
        return sizes


def _users(op: Operation) -> list[Operation]:
    return [use.operation for result in op.results for use in result.uses]


def _tile(view: Structured, sizes: dict[int, int], scope: pcf.ScopeAttr) -> None:
    independent = independent_loops(view)
    loops = tuple(loop for loop in sizes if loop in independent)
    whole = _output_sizes(view, loops)
    (tile,) = tile_together([Member(view, loops)], [sizes[loop] for loop in loops], scope)
    _state_sizes(tile, whole)
    if steps := [(loop, size) for loop, size in sizes.items() if loop not in loops]:
        inner = structured(tile)
        assert inner is not None
        carried = [output for output in inner.outputs if isinstance(output.type, TensorType)]
        replace(tile, _in_turn(Code.before(tile), inner, steps, {}, carried))


def _output_sizes(view: Structured, loops: Sequence[int]) -> list[list[Mixed]]:
    """For each result that is used, its sizes as the tiles will count them."""
    code, maps = Code.before(view.op), view.maps[len(view.inputs) :]
    return [
        [
            extent(code, view, loop) if loop in loops else size_of(code, output, dim)
            for dim, loop in enumerate(plain_dims(map) or ())
        ]
        for result, output, map in zip(view.op.results, view.outputs, maps, strict=False)
        if result.first_use is not None
    ]


def _state_sizes(tile: Operation, whole: Sequence[Sequence[Mixed]]) -> None:
    """Only the op said that an init is as large as another operand, and fusion needs to know."""
    loop = tile.parent_op()
    assert isinstance(loop, pcf.LoopOp)
    code, indices = Code.before(loop), Indices()
    for position, (init, sizes) in enumerate(zip(loop.inits, whole, strict=True)):
        if any(indices.size(init, dim) != indices.linear(size) for dim, size in enumerate(sizes)):
            loop.operands[len(loop.counts) + position] = restated(code, init, sizes)
    erase_unused(size for sizes in whole for size in sizes)


def _in_turn(
    code: Code, view: Structured, steps: Sequence[tuple[int, int]], box: Box, carried: Values
) -> Values:
    """An `scf.for` for each pair of a loop and its tile size, around the op on those tiles."""
    if steps:
        (loop, size), whole = steps[0], extent(code, view, steps[0][0])

        def body(start: SSAValue, carried: Values) -> Values:
            inner = {**box, loop: tile_span(code, start, size, whole)}
            return _in_turn(code, view, steps[1:], inner, carried)

        return code.loop(0, whole, carried, body, size)
    count = len(view.inputs)
    inputs = [operand_tile(code, view, position, box) for position in range(count)]
    windows = [window(code, view, position, box) for position in range(count, len(view.operands))]
    outputs = [
        slice_of(code, v, *at) for v, at in zip(carried or view.outputs, windows, strict=True)
    ]
    pieces = tiled_op(code, view, [*inputs, *outputs], box).results
    triples = zip(pieces, carried, windows, strict=False)
    return [inserted(code, piece, into, *at) for piece, into, at in triples]
