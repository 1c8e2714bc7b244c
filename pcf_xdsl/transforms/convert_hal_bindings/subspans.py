"""Subspans become views of the function's arguments, and slices of them subviews."""

from collections.abc import Sequence

from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    TensorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.iree import tensor_ext
from pcf_xdsl.dialects.iree.amdgpu import FatRawBufferCastOp
from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp, StoreToBufferOp
from pcf_xdsl.dialects.iree.dispatch import element_bytes, plain_type
from pcf_xdsl.dialects.iree.hal import SubspanOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.convert_hal_bindings.plain import (
    check_plain_cast,
    require,
    without_binding_space,
)


def _sizes(
    type: MemRefType | tensor_ext.DispatchTensorType, dynamic: Sequence[SSAValue]
) -> list[Mixed]:
    rest = iter(dynamic)
    return [next(rest) if size == DYNAMIC_INDEX else size for size in type.get_shape()]


def _size(code: Code, buffer: SSAValue, dimension: int) -> SSAValue:
    return code.value(memref.DimOp(buffer, code.index(dimension)))


def convert_subspan(op: SubspanOp, binding: SSAValue, is_whole: bool) -> None:
    code, plain, name = Code.before(op), plain_type(op), f"binding {op.binding.value.data}"
    sizes, view = _sizes(plain, op.dynamic_sizes), binding
    if is_whole:
        for dimension, size in enumerate(sizes):
            if isinstance(size, SSAValue):
                problem = f"size {dimension} of {name} is not what the push constants say"
                require(code, code.compare(_size(code, binding, dimension), "eq", size), problem)
    else:
        offset = op.byte_offset or 0
        end = code.add(offset, code.mul(code.product(sizes), element_bytes(op)))
        require(code, code.compare(end, "ule", _size(code, binding, 0)), f"{name} is too short")
        view = code.value(memref.ViewOp(binding, code.index(offset), op.dynamic_sizes, plain))
    if isinstance(op.result.type, tensor_ext.DispatchTensorType):
        for use in op.result.uses:
            if not isinstance(use.operation, tensor_ext.SliceOp):
                raise OpError(use.operation, "takes a dispatch tensor; load a tensor from it first")
    else:
        _bypass_casts(op.result, view)
        if op.result.uses:
            view = _as_stated(code, op, view, binding, sizes)
    rewriter_at(op).replace(op, [], [view])


def _bypass_casts(value: SSAValue, view: SSAValue) -> None:
    """Give `view` to the users of casts that reset the offset of `value`."""
    for user in [use.operation for use in value.uses]:
        if user.name == "memref.assume_alignment":
            # The caller's arrays are not aligned as IREE's buffers are.
            for result in user.results:
                _bypass_casts(result, view)
            rewriter_at(user).replace(user, [], [value] * len(user.results))
        elif isinstance(user, FatRawBufferCastOp):
            check_plain_cast(user)
            if without_binding_space(user.result.type) == view.type:
                rewriter_at(user).replace(user, [], [view])


def _as_stated(
    code: Code, op: SubspanOp, view: SSAValue, binding: SSAValue, sizes: Sequence[Mixed]
) -> SSAValue:
    """`view` with the type of the subspan, whose layout counts its offset from the binding."""
    stated, plain = without_binding_space(op.result.type), plain_type(op)
    assert isa(stated, MemRefType)
    local = MemRefType(stated.element_type, stated.shape, stated.layout)
    strides = zip(stated.get_strides() or (), plain.get_strides() or (), strict=False)
    if not isinstance(stated.layout, NoneAttr | StridedLayoutAttr) or any(
        given not in (None, dense) for given, dense in strides
    ):
        raise OpError(op, "has a layout with gaps; take a memref.subview of a dense subspan")
    offset = stated.layout.get_offset() if isinstance(stated.layout, StridedLayoutAttr) else 0
    if offset:
        if constant_of(op.byte_offset or 0) != offset * element_bytes(op):
            raise OpError(op, "has another offset than its type; make them agree")
        length = code.index(code.add(offset, code.product(sizes)))
        row = MemRefType(plain.element_type, [DYNAMIC_INDEX])
        start = code.value(memref.ViewOp(binding, code.index(0), [length], row))
        steps = [code.product(sizes[d + 1 :]) for d in range(len(sizes))]
        steps = [
            code.index(s) if k is None else k
            for s, k in zip(steps, local.get_strides() or (), strict=True)
        ]
        view = code.value(
            memref.ReinterpretCastOp.from_dynamic(start, [offset], sizes, steps, local)
        )
    elif local != plain:
        view = code.value(memref.CastOp.get(view, local))
    if local != stated:
        view = code.value(memref.MemorySpaceCastOp(view, stated))
    return view


class ConvertSlice(RewritePattern):
    """A load or store, once its binding is a memref, moves all of a subview."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor_ext.LoadOp | tensor_ext.StoreOp, rewriter: PatternRewriter
    ) -> None:
        if not isa(op.binding.type, MemRefType):
            raise OpError(op, "needs a dispatch tensor that comes straight from a subspan")
        code, type = Code(rewriter), op.tensor.type
        assert isa(type, TensorType)
        piece = _subview(code, op, op.binding.type)
        assert isa(piece.type, MemRefType)
        exact = TensorType(type.element_type, piece.type.get_shape())
        if isinstance(op, tensor_ext.LoadOp):
            loaded = code.value(LoadFromBufferOp(piece, exact))
            rewriter.replace(op, [], [_cast(code, loaded, type)])
        else:
            rewriter.replace(op, StoreToBufferOp(_cast(code, op.tensor, exact), piece))


def _cast(code: Code, value: SSAValue, type: TensorType[Attribute]) -> SSAValue:
    return value if value.type == type else code.value(tensor.CastOp(value, type))


def _subview(code: Code, op: tensor_ext.LoadOp | tensor_ext.StoreOp, whole: MemRefType) -> SSAValue:
    (offsets, sizes, steps), kept = op.slice, op.kept_dimensions or []
    if (
        len(kept) == len(sizes)
        and sizes == _sizes(whole, op.binding_sizes)
        and all(constant_of(offset) == 0 for offset in offsets)
        and all(constant_of(step) == 1 for step in steps)
    ):
        return op.binding

    def times(factor: Mixed, stride: int | None) -> int | None:
        return factor * stride if isinstance(factor, int) and stride is not None else None

    dense = whole.get_strides() or ()
    parts = [0 if at == 0 else times(at, stride) for at, stride in zip(offsets, dense, strict=True)]
    layout = StridedLayoutAttr(
        [times(steps[d], dense[d]) for d in kept],
        None if None in parts else sum(part or 0 for part in parts),
    )
    shape = [op.static_sizes.get_values()[d] for d in kept]
    type = MemRefType(whole.element_type, shape, layout)
    return code.value(memref.SubviewOp.get(op.binding, offsets, sizes, steps, type))
