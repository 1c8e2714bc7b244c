"""A slice or a collapse of a PCF op's result becomes the result, and the writes follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis.slices import Indices, slice_of
from pcf_xdsl.builders import shaped
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.dialects.pcf.syntax import Out
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.transforms.fusion.boxes import require_unit_strides
from pcf_xdsl.transforms.fusion.editing import add_reference, code_at, with_results
from pcf_xdsl.transforms.fusion.hoisting import hoist, plan_hoisting
from pcf_xdsl.transforms.fusion.matching import Unfusable, accesses_of
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused

Reshaping = tensor.ExtractSliceOp | tensor.CollapseShapeOp


@dataclass(frozen=True)
class ReshapingConsumer:
    """A `tensor.extract_slice` or `tensor.collapse_shape` that can move into `loop`.

    It is applied to the init too, so the writes need not cover the result.
    """

    op: Reshaping
    loop: pcf.ParallelOp
    writes: Sequence[pcf.WriteSliceOp]
    hoisted: Sequence[Operation]


def match_reshaping(op: Reshaping, loop: pcf.ParallelOp) -> ReshapingConsumer:
    source, indices = op.operands[0], Indices()
    assert isinstance(source, OpResult)
    if not source.has_one_use():
        raise Unfusable("another op needs the result as it is")
    reads, writes = accesses_of(loop.refs[source.index])
    if reads:
        raise Unfusable(f"the '{loop.name}' reads the result's reference")
    for write in writes:
        require_unit_strides(indices, slice_of(write))
        if not isinstance(write.source.type, TensorType):
            raise Unfusable("a tile is written as a vector or a memref, not as a tensor")
    if isinstance(op, tensor.ExtractSliceOp):
        require_unit_strides(indices, slice_of(op))
        if len(shape_of(op.result)) != len(shape_of(source)):
            raise Unfusable("it drops a dimension; keep that, and add a tensor.collapse_shape")
    return ReshapingConsumer(op, loop, writes, plan_hoisting(loop, op, op.operands[1:]))


def fuse_reshaping(match: ReshapingConsumer, rewriter: PatternRewriter) -> None:
    op, loop = match.op, match.loop
    source = op.operands[0]
    assert isinstance(source, OpResult)
    hoist(match.hoisted, loop, rewriter)
    outside = code_at(InsertPoint.before(loop), op, rewriter)
    whole = shaped.sizes_of(outside, source)
    init = _new_init(outside, op, loop.outs[source.index], whole)
    reference = add_reference(loop, loop.refs[source.index], op.result.type, len(loop.results))
    unused = list(whole)
    for write in match.writes:
        code = code_at(InsertPoint.before(write), op, rewriter)
        if isinstance(op, tensor.ExtractSliceOp):
            _write_sliced(code, op, write, reference, whole)
        else:
            _write_collapsed(code, op, write, reference, whole)
        unused += write.operands
        rewriter.erase(write)
    op.operands = []
    rewriter.replace(op, [], with_results(loop, [init], [source], rewriter))
    erase_unused(unused, rewriter)


def _groups(op: tensor.CollapseShapeOp) -> list[list[int]]:
    return [[dim.value.data for dim in group] for group in op.reassociation]


def _new_init(code: Code, op: Reshaping, old: Out, whole: Sequence[Mixed]) -> Out:
    if isinstance(old, SSAValue) and not isinstance(old.owner, tensor.EmptyOp):
        return code.value(op.clone({op.operands[0]: old}))
    if isinstance(op, tensor.ExtractSliceOp):
        sizes = slice_of(op).sizes
    else:
        sizes = [code.product(whole[dim] for dim in group) for group in _groups(op)]
    sizes = shaped.sizes_for(code, op.result, sizes)
    if isinstance(old, SSAValue):
        return shaped.empty(code, sizes, element_type(old))
    return pcf.Untied(op.result.type, [size for size in sizes if isinstance(size, SSAValue)])


def _write_sliced(
    code: Code,
    op: tensor.ExtractSliceOp,
    write: pcf.WriteSliceOp,
    reference: SSAValue,
    whole: Sequence[Mixed],
) -> None:
    """Write what the tile and the slice have in common. If that is nothing, stay in bounds."""
    indices, kept = Indices(), slice_of(op)
    skipped: list[Mixed] = []
    offsets: list[Mixed] = []
    sizes: list[Mixed] = []
    for dim, (offset, size) in enumerate(zip(write.mixed_offsets, write.mixed_sizes, strict=True)):
        start, length, before = kept.offsets[dim], kept.sizes[dim], 0
        if indices.linear(length) != indices.linear(whole[dim]):
            if constant_of(start) != 0:
                before = code.min(code.max(code.sub(start, offset), 0), size)
                offset = code.max(code.sub(offset, start), 0)
            size = code.max(code.min(code.sub(size, before), code.sub(length, offset)), 0)
            offset = code.min(offset, length)
        skipped.append(before)
        offsets.append(offset)
        sizes.append(size)
    if 0 in sizes:
        return
    is_whole = sizes == list(write.mixed_sizes)
    piece = write.source if is_whole else shaped.slice_of(code, write.source, skipped, sizes)
    code.insert(pcf.WriteSliceOp(piece, reference, offsets, sizes))


def _write_collapsed(
    code: Code,
    op: tensor.CollapseShapeOp,
    write: pcf.WriteSliceOp,
    reference: SSAValue,
    whole: Sequence[Mixed],
) -> None:
    """A tile that is not contiguous in the collapsed tensor is written a row at a time."""
    indices, groups, tile = Indices(), _groups(op), slice_of(write)
    stepped: list[int] = []
    for group in groups:
        cut = [d for d in group if indices.linear(tile.sizes[d]) != indices.linear(whole[d])]
        stepped += (d for d in group if cut and d < cut[-1] and constant_of(tile.sizes[d]) != 1)

    def write_row(position: Values, _: Values) -> Values:
        row = dict(zip(stepped, position, strict=True))
        starts = [row.get(dim, 0) for dim in range(len(whole))]
        sizes = [1 if dim in row else size for dim, size in enumerate(tile.sizes)]
        piece = shaped.slice_of(code, write.source, starts, sizes) if row else write.source
        lengths = [[shape_of(piece)[dim] for dim in group] for group in groups]
        shape = [DYNAMIC_INDEX if DYNAMIC_INDEX in each else prod(each) for each in lengths]
        collapse = tensor.CollapseShapeOp.create(
            operands=[piece],
            result_types=[TensorType(element_type(piece), shape)],
            properties=op.properties.copy(),
        )
        offsets: list[Mixed] = []
        for group in groups:
            offset = 0
            for dim in group:
                offset = code.sum([code.mul(offset, whole[dim]), tile.offsets[dim], starts[dim]])
            offsets.append(offset)
        products = [code.product(sizes[dim] for dim in group) for group in groups]
        code.insert(pcf.WriteSliceOp(code.value(collapse), reference, offsets, products))
        return ()

    code.nest([tile.sizes[dim] for dim in stepped], (), write_row)
