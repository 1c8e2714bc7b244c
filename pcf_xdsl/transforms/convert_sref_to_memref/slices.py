"""Slices of references that have become memrefs: a subview, and a copy or transfer.

The vector and IREE dialects are imported where they are used, so most kernels start without them.
"""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    BoolAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ShapedType,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.memref import CopyOp
from pcf_xdsl.support.creating import create_grouped
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, materialize, split_mixed
from pcf_xdsl.support.rewriting import keeping_location
from pcf_xdsl.transforms.convert_sref_to_memref.casts import cast_to, subview_type

_STATIC_LISTS: Sequence[str] = ("static_offsets", "static_sizes", "static_strides")


def check_slice(op: pcf.SliceOp) -> None:
    """Refuse what is wrong by the static numbers alone, as MLIR would refuse its lowering."""
    piece, sizes = op.piece.type, op.mixed_sizes
    assert isinstance(piece, ShapedType)
    for dimension, (size, held) in enumerate(zip(sizes, piece.get_shape(), strict=True)):
        is_fixed = held != DYNAMIC_INDEX and not isinstance(piece, VectorType)
        if is_fixed and isinstance(size, int) and size != held:
            raise OpError(op, f"has size {size} in dimension {dimension}, but {piece} has {held}")
    problem = _out_of_bounds(op, op.mixed_offsets, sizes, op.mixed_strides)
    if problem and 0 not in sizes:
        raise OpError(op, problem)
    if isa(piece, VectorType) and not _is_number(piece.element_type):
        raise OpError(op, f"cannot transfer a {piece}; use a vector of integers or floats")


def _out_of_bounds(
    op: pcf.SliceOp, offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> str | None:
    whole = op.reference.type
    assert isinstance(whole, ShapedType)
    dimensions = zip(offsets, sizes, strides, whole.get_shape(), strict=True)
    for dimension, (offset, size, stride, extent) in enumerate(dimensions):
        if extent == DYNAMIC_INDEX or not isinstance(offset, int):
            continue
        reached = [offset]
        if isinstance(size, int) and isinstance(stride, int) and size:
            reached.append(offset + (size - 1) * stride)
        for element in reached:
            if not 0 <= element < extent:
                return f"is out of bounds: it reaches {element} in dimension {dimension} of {whole}"
    return None


def _is_number(type: Attribute) -> bool:
    return isinstance(type, IntegerType | IndexType | AnyFloat)


def _subview(op: pcf.SliceOp, buffer: SSAValue, rewriter: PatternRewriter) -> SSAValue:
    offsets, strides = op.constant_offsets_and_strides()
    sizes = op.mixed_sizes
    if _out_of_bounds(op, offsets, sizes, strides):
        # The slice may be empty or never be taken, but MLIR would refuse these as literals.
        offsets = [materialize(rewriter, offset) for offset in op.mixed_offsets]
    lists = offsets, sizes, strides
    view_type = subview_type(SSAValue.get(buffer, type=MemRefType).type, *lists)
    static, dynamic = zip(*map(split_mixed, lists), strict=True)
    properties = dict(zip(_STATIC_LISTS, static, strict=True))
    view = create_grouped(memref.SubviewOp, [[buffer], *dynamic], view_type, properties)
    rewriter.insert(view)
    view.attributes |= op.attributes
    return view.result


def _transfer_parts(
    op: pcf.SliceOp, lanes: VectorType[Attribute], rewriter: PatternRewriter
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """The indices and properties that move a vector at the start of the subview."""
    rank = lanes.get_num_dims()
    dimensions = zip(op.mixed_sizes, lanes.get_shape(), lanes.scalable_dims, strict=True)
    in_bounds = [
        isinstance(size, int) and size >= width and not scalable.value.data
        for size, width, scalable in dimensions
    ]
    return [materialize(rewriter, 0)] * rank if rank else [], _transfer_properties(*in_bounds)


@lru_cache(256)
def _transfer_properties(*in_bounds: bool) -> dict[str, Attribute]:
    return {
        "in_bounds": ArrayAttr(map(BoolAttr.from_bool, in_bounds)),
        "permutation_map": AffineMapAttr(AffineMap.identity(len(in_bounds))),
    }


class ConvertWriteSlice(RewritePattern):
    """`pcf.write_slice` becomes a write to a view of the reference's buffer.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''!ref = !pcf.sref<4xf32, #pcf.sequential>
        ...   %r = pcf.alloc() : !ref
        ...   %v = arith.constant dense<1.0> : vector<4xf32>
        ...   pcf.write_slice %v into %r[0] [4] [1] : vector<4xf32> into !ref''')
        >>> has_buffers = PatternRewriteWalker(ConvertAlloc()).rewrite_module(module)
        >>> PatternRewriteWalker(ConvertWriteSlice()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.WriteSliceOp, rewriter: PatternRewriter) -> None:
        if not isinstance(op.dest.type, MemRefType):
            return
        view = _subview(op, op.dest, rewriter)
        if isa(op.source.type, VectorType):
            from xdsl.dialects.vector import TransferWriteOp

            indices, properties = _transfer_parts(op, op.source.type, rewriter)
            write = create_grouped(
                TransferWriteOp, [[op.source], [view], indices, ()], None, properties
            )
        elif isinstance(op.source.type, MemRefType):
            write = CopyOp(op.source, view)
        else:
            from pcf_xdsl.dialects.iree.codegen import StoreToBufferOp

            write = StoreToBufferOp(op.source, view)
        rewriter.replace(op, write)


class ConvertReadSlice(RewritePattern):
    """`pcf.read_slice` becomes a read from a view of the reference's buffer.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''!ref = !pcf.sref<4xf32, #pcf.sequential>
        ...   %r = pcf.alloc() : !ref
        ...   %v = pcf.read_slice %r[0] [4] [1] : !ref to vector<4xf32>''')
        >>> has_buffers = PatternRewriteWalker(ConvertAlloc()).rewrite_module(module)
        >>> PatternRewriteWalker(ConvertReadSlice()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.ReadSliceOp, rewriter: PatternRewriter) -> None:
        if not isinstance(op.source.type, MemRefType):
            return
        view, piece = _subview(op, op.source, rewriter), op.result.type
        if isa(piece, VectorType):
            from xdsl.dialects.vector import TransferReadOp

            element = piece.element_type
            if isinstance(element, AnyFloat):
                zero = FloatAttr(0.0, element)
            else:
                assert isa(element, IntegerType | IndexType)
                zero = IntegerAttr(0, element)
            indices, properties = _transfer_parts(op, piece, rewriter)
            padding = rewriter.insert(arith.ConstantOp(zero))
            read = create_grouped(
                TransferReadOp, [[view], indices, padding.results, ()], piece, properties
            )
        else:
            from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp

            read = LoadFromBufferOp(view, piece)
        rewriter.replace(op, read)


class ConvertGetMemRef(RewritePattern):
    """`pcf.get_memref` becomes a view of the reference's buffer.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''!ref = !pcf.sref<4xf32, #pcf.sequential>
        ...   %r = pcf.alloc() : !ref
        ...   %m = pcf.get_memref %r[0] [4] [1] : !ref to memref<4xf32, strided<[?], offset: ?>>
        ... ''')
        >>> has_buffers = PatternRewriteWalker(ConvertAlloc()).rewrite_module(module)
        >>> PatternRewriteWalker(ConvertGetMemRef()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.GetMemRefOp, rewriter: PatternRewriter) -> None:
        if not isa(whole := op.source.type, MemRefType):
            return
        wanted = op.result.type
        erased = cast_to(
            rewriter, op.source, MemRefType(whole.element_type, whole.shape, wanted.layout)
        )
        view = cast_to(rewriter, _subview(op, erased, rewriter), wanted)
        rewriter.replace(op, [], [view])
