"""`pcf-fuse-producers`: structured ops move into the PCF op that reads their result in slices."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import tensor, vector
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, BoolAttr, ModuleOp, VectorType
from xdsl.ir import Operation, OpResult, SSAValue, Use
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.counters import path_to
from pcf_xdsl.analysis.coverage import covers
from pcf_xdsl.analysis.rereading import may_see_a_write, rounds_are_apart
from pcf_xdsl.analysis.slices import Indices, measured, slice_of
from pcf_xdsl.analysis.structured import filler
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import empty_like, size_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.support.mixed import split_mixed
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.fusion.boxes import box_for, own_tile, require_tileable
from pcf_xdsl.transforms.fusion.editing import code_at
from pcf_xdsl.transforms.fusion.hoisting import require_same_for_all
from pcf_xdsl.transforms.fusion.matching import (
    FusionPattern,
    Refusal,
    Unfusable,
    accesses_of,
    require_covered,
)
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.tiling.tiles import tiled_op

__all__ = [
    "FuseProducer",
    "PCFFuseProducersPass",
    "Producer",
    "Refusal",
    "fuse_producer",
    "match_producer",
]


@dataclass(frozen=True)
class Producer:
    """A match: `reads`, in `loop`, can each compute their tile of `result` instead.

    It holds until the IR changes.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> found = [match_producer(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Producer))
    """

    result: OpResult
    loop: pcf.ParallelOp
    reads: Sequence[Operation]
    """The `pcf.read_slice`s of an init, or the `tensor.extract_slice`s of an input."""
    tied_operand: int | None = None
    """The operand of `loop` that has `result` as an init."""


def match_producer(op: Operation, *, assume_covered: bool = False) -> Producer | Refusal | None:
    """Whether `op` can move into a PCF op that has its result as an init, or takes slices of it.

    Args:
        op: Any op.
        assume_covered: Promise that the iterations' slices cover the result and do not overlap.

    Returns:
        A `Producer`, or a `Refusal` with the reason; the IR is not changed.
        None if `op` is no structured op, or there is no such PCF op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> found = [match_producer(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Producer))
    """
    view = structured(op) if op.results else None
    if view is None:
        return None
    refusal = None
    for result in op.results:
        inits = [use for use in result.uses if isinstance(use.operation, pcf.ParallelOp)]
        for use in (*inits, None):
            try:
                match = (
                    _as_init(view, result, use, assume_covered) if use else _as_input(view, result)
                )
            except Unfusable as reason:
                refusal = refusal or Refusal(op, str(reason))
            else:
                if match is not None:
                    return match
    return refusal


def _as_init(view: Structured, result: OpResult, use: Use, assume_covered: bool) -> Producer | None:
    loop = use.operation
    assert isinstance(loop, pcf.LoopOp | pcf.GenericOp)
    number = use.index - (len(loop.counts) if isinstance(loop, pcf.LoopOp) else 0)
    tied = [
        own for own, out in zip(loop.results, loop.outs, strict=True) if isinstance(out, SSAValue)
    ][number]
    reads, writes = accesses_of(loop.refs[tied.index])
    if not reads:
        if not covers(tied):
            raise Unfusable(f"the '{loop.name}' reads none of it, and may leave some in its result")
        return Producer(result, loop, (), use.index)
    _require_tiles(view, result, reads)
    if any(may_see_a_write(read, writes, loop) for read in reads):
        raise Unfusable("a pcf.read_slice may overlap an earlier write, or another iteration's")
    require_covered(tied, assume_covered)
    require_same_for_all(loop, [result])
    return Producer(result, loop, reads, use.index)


def _as_input(view: Structured, result: OpResult) -> Producer | None:
    """Unlike an init, an input is fused only if that computes no element more often."""
    block = view.op.parent
    users = [use.operation for use in result.uses if not measured(use.operation)]
    slices = [user for user in users if isinstance(user, tensor.ExtractSliceOp)]
    around = [block.find_ancestor_op_in_block(each) for each in slices if block is not None]
    loop = next((op for op in around if isinstance(op, pcf.ParallelOp)), None)
    if loop is None:
        return None
    reads = [each for each, outer in zip(slices, around, strict=True) if outer is loop]
    _require_tiles(view, result, reads)
    if filler(result) is not None:
        return Producer(result, loop, reads)
    if len(reads) < len(users) or any(r.first_use for r in view.op.results if r is not result):
        raise Unfusable("another op needs all of it, so it would be computed twice")
    indices, tile = Indices(), slice_of(reads[0])
    is_one_tile = len({(read.parent, indices.box(slice_of(read))) for read in reads}) == 1
    if not (
        is_one_tile and all(rounds_are_apart(indices, op, tile) for op in path_to(reads[0], loop))
    ):
        raise Unfusable("its slices may overlap, so some elements would be computed many times")
    return Producer(result, loop, reads)


def _require_tiles(view: Structured, result: OpResult, reads: Sequence[Operation]) -> None:
    require_tileable(view)
    for read in reads:
        box_for(Indices(), view, len(view.inputs) + result.index, slice_of(read))


def fuse_producer(match: Producer, rewriter: PatternRewriter | None = None) -> None:
    """Compute a producer's tiles where they are read, and erase it if nothing else uses it.

    Args:
        match: What `match_producer` gave, with no change to the IR since.
        rewriter: Inside a pattern, that pattern's rewriter.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> found = [match_producer(op) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Producer))
        >>> fuse_producer(match)
    """
    result, loop = match.result, match.loop
    op, indices = result.op, Indices()
    rewriter, view = rewriter_at(op, rewriter), structured(op)
    assert view is not None
    tiles: dict[object, SSAValue] = {}
    reads = set(match.reads)
    for read in [inner for inner in walk(loop) if inner in reads]:
        code, part = code_at(InsertPoint.before(read), op, rewriter), slice_of(read)
        if (key := (read.parent, indices.box(part))) not in tiles:
            box = box_for(indices, view, len(view.inputs) + result.index, part)
            operands = [own_tile(code, view, i, box) for i in range(len(view.operands))]
            tiles[key] = tiled_op(code, view, operands, box).results[result.index]
        rewriter.replace(read, [], [_in_place_of(code, read, tiles[key])])
    if match.tied_operand is not None:
        code = code_at(InsertPoint.before(loop), op, rewriter)
        loop.operands[match.tied_operand] = empty_like(code, result)
        rewriter.notify_op_modified(loop)
    for user in [use.operation for use in result.uses]:
        if dimension := measured(user):
            code = code_at(InsertPoint.before(user), user, rewriter)
            rewriter.replace(user, [], [code.index(size_of(code, *dimension))])
    erase_unused([result], rewriter)


def _in_place_of(code: Code, read: Operation, tile: SSAValue) -> SSAValue:
    """`tile`, in the type that `read` gave."""
    type, rank = read.results[0].type, len(shape_of(tile))
    if type == tile.type:
        return tile
    if isa(type, VectorType):
        in_bounds = [
            lanes <= size for lanes, size in zip(type.get_shape(), shape_of(tile), strict=True)
        ]
        return code.value(
            vector.TransferReadOp(
                tile,
                code.indices([0] * rank),
                code.constant(0, element_type(tile)),
                type,
                ArrayAttr(map(BoolAttr.from_bool, in_bounds)),
                AffineMapAttr(AffineMap.identity(rank)),
            )
        )
    if not isinstance(read, tensor.ExtractSliceOp):
        return code.value(tensor.CastOp.create(operands=[tile], result_types=[type]))
    # A slice may also drop dimensions of size 1.
    properties = {
        "static_offsets": split_mixed([0] * rank)[0],
        "static_sizes": read.static_sizes,
        "static_strides": split_mixed([1] * rank)[0],
    }
    operands = [tile, (), read.sizes, ()]
    return code.value(
        tensor.ExtractSliceOp.build(operands=operands, properties=properties, result_types=[type])
    )


@dataclass(frozen=True)
class FuseProducer(FusionPattern[Producer]):
    """`match_producer` and `fuse_producer`, as a pattern.

    Args:
        assume_covered: Promise that the iterations' slices cover the result and do not overlap.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> PatternRewriteWalker(FuseProducer()).rewrite_module(module)
        True
    """

    assume_covered: bool = False

    def match(self, op: Operation) -> Producer | Refusal | None:
        return match_producer(op, assume_covered=self.assume_covered)

    def rewrite(self, match: Producer, rewriter: PatternRewriter) -> None:
        fuse_producer(match, rewriter)


@dataclass(frozen=True)
class PCFFuseProducersPass(ModulePass):
    """Moves an op that gives a PCF op an init or an input into that op, where that is safe.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, 'pcf-tile{op="linalg.exp" sizes=16}')
        >>> str(pcf_xdsl.lower(module, "pcf-fuse-producers")) != str(module)
        True
    """

    name = "pcf-fuse-producers"

    assume_covered: bool = False
    """Promise that the workers' slices cover each result and do not overlap."""
    remarks: bool = True
    """Say on standard error why an op is left outside."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        FuseProducer(self.assume_covered).apply(op, self.remarks)
