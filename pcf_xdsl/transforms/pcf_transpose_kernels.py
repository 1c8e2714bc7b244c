"""`pcf-transpose-kernels`: a transposing copy moves square blocks through vector registers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from xdsl.context import Context
from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    ModuleOp,
    TensorType,
    VectorType,
)
from xdsl.ir import SSAValue

from pcf_xdsl.analysis.structured import is_copy
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import static_shape
from pcf_xdsl.dialects.extensions.linalg.base import element_type, map_of, plain_dims
from pcf_xdsl.dialects.extensions.llvm.loop_hints import ROLLED
from pcf_xdsl.dialects.extensions.vector import TransposeOp
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.transforms.tiling.costs import Profile
from pcf_xdsl.transforms.tiling.passes import Chosen, TunedStep, chosen_views, refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import Box, Span, extent

__all__ = ["PCFTransposeKernelsPass"]

_MAX_SIDE = 8
"""Larger blocks are no faster, and take longer to compile."""

_IN_BOUNDS = ArrayAttr([BoolAttr.from_bool(True)] * 2)


@dataclass(frozen=True)
class PCFTransposeKernelsPass(TunedStep):
    """Turns a copy that changes a tensor's last dimension into loops over `vector.transpose`.

    Example:
        >>> module = pcf_xdsl.parse('''!t = tensor<64x64xf32>
        ...   func.func @f(%x: !t, %y: !t) -> !t {
        ...     %z = linalg.transpose ins(%x : !t) outs(%y : !t) permutation = [1, 0]
        ...     return %z : !t }''')
        >>> "vector.transpose" in str(pcf_xdsl.lower(module, "pcf-transpose-kernels"))
        True
    """

    name = "pcf-transpose-kernels"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        host = self.host()
        for view in chosen_views(module, chosen):
            if view.op.parent and view.op.results and view.num_loops > 1 and is_copy(view):
                profile = Profile(refreshed(view), host)
                loops = [operand.adjacent_loop(profile.extents) for operand in profile.operands]
                match loops:
                    case [int(read), int(written)] if (
                        read != written and profile.operands[0].is_transposable
                    ):
                        replace(view.op, _Transposition(profile, read, written).build())
                    case _:
                        pass


class _Transposition:
    """`read` and `written` are the loops along which the source and the result are adjacent."""

    def __init__(self, profile: Profile, read: int, written: int) -> None:
        self.view, self.read, self.written = profile.view, read, written
        self.code = Code.before(self.view.op)
        self.sizes = [extent(self.code, self.view, loop) for loop in range(self.view.num_loops)]
        self.side = min(_MAX_SIDE, profile.lanes)
        # The longer loop goes outside, so that both tensors are passed through once.
        self.pair = sorted((read, written), key=lambda loop: -profile.extents[loop])

    def build(self) -> Values:
        others = [d for d in plain_dims(self.view.maps[1]) or () if d not in self.pair]

        def plane(rounds: Values, output: Values) -> Values:
            box = {loop: Span(at, 1) for loop, at in zip(others, rounds, strict=True)}
            return self._blocks(self.pair, box, output)

        return self.code.nest([self.sizes[d] for d in others], self.view.outputs, plane, ROLLED)

    def _blocks(self, loops: Sequence[int], box: Box, output: Values) -> Values:
        """Cover `loops` with whole blocks, and then their ends."""
        if not loops:
            return [self._block(box, output[0])]
        code, size, side = self.code, self.sizes[loops[0]], self.side

        def block(side: int, start: Mixed, output: Values) -> Values:
            return self._blocks(loops[1:], {**box, loops[0]: Span(start, side)}, output)

        if known := constant_of(size):
            side = min(side, 1 << (known.bit_length() - 1))
        rest = code.rem(size, side)
        full = code.sub(size, rest)
        output = code.loop(0, full, output, partial(block, side), side, attributes=ROLLED)
        if not (known and isinstance(rest, int)):
            return code.loop(full, size, output, partial(block, 1), attributes=ROLLED)
        # The last block may reach back and copy some elements again, which needs no mask.
        last = 1 << (rest - 1).bit_length()
        return block(last, code.sub(size, last), output) if rest else output

    def _block(self, box: Box, output: SSAValue) -> SSAValue:
        code, source = self.code, self.view.inputs[0]

        def place(position: int, *loops: int) -> tuple[Values, AffineMapAttr]:
            dims = plain_dims(self.view.maps[position]) or []
            along = AffineMapAttr(map_of(len(dims), map(dims.index, loops)))
            return code.indices(box[loop].offset for loop in dims), along

        element = element_type(source)
        shape = static_shape([box[self.written].size, box[self.read].size])
        at, along = place(0, self.written, self.read)
        padding, type = code.constant(0, element), VectorType(element, shape)
        rows = code.value(vector.TransferReadOp(source, at, padding, type, _IN_BOUNDS, along))
        columns = code.value(TransposeOp(rows, [1, 0]))
        at, along = place(1, self.read, self.written)
        whole = cast(TensorType, output.type)
        return code.value(
            vector.TransferWriteOp(columns, output, at, _IN_BOUNDS, None, along, whole)
        )
