"""The memref ops that give another view of the same buffer."""

from collections.abc import Sequence
from itertools import repeat
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.memref import DistinctObjectsOp, ReshapeOp, TransposeOp
from pcf_xdsl.dialects.extensions.memref.subviews import kept_dimensions
from pcf_xdsl.interpreter.access import MemRef, checked_size
from pcf_xdsl.interpreter.byte_views import view_bytes
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, Unsupported, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Window, row_major
from pcf_xdsl.interpreter.ops.tensor import check_shape, groups_of
from pcf_xdsl.interpreter.steps import (
    Action,
    Binary,
    Function,
    Unary,
    Values,
    action,
    function,
    reader,
    shape_reader,
    slice_reader,
)
from pcf_xdsl.interpreter.workers import Env
from pcf_xdsl.support.mixed import merge_mixed


@action(memref.SubviewOp)
def define_subview(machine: Machine, op: memref.SubviewOp) -> Action:
    source, slice, kept = id(op.source), slice_reader(op), kept_dimensions(op)
    if kept is None:
        raise Unsupported("its sizes do not match its result type")

    def subview(env: Env) -> Values:
        window = env[source].slice(*slice(env)).window.keep(kept)
        check_shape(window.shape, op.result.type)
        return [env[source].view(window)]

    return subview


@function(TransposeOp)
def define_transpose(machine: Machine, op: TransposeOp) -> Unary:
    order = op.order
    return lambda source: source.view(source.window.keep(order))


@action(memref.ViewOp)
def define_view(machine: Machine, op: memref.ViewOp) -> Action:
    operands, type = reader([op.source, op.byte_shift]), op.result.type
    shape = shape_reader(type, op.sizes)

    def view(env: Env) -> Values:
        source, offset = operands(env)
        return [view_bytes(source, offset, shape(env), type)]

    return view


@action(DistinctObjectsOp)
def define_distinct_objects(machine: Machine, op: Operation) -> Action:
    return reader(op.operands)


@function(memref.AssumeAlignmentOp)
def define_assume_alignment(machine: Machine, op: Operation) -> Unary:
    return lambda source: source


def _base_of(source: MemRef) -> int:
    if source.base is None:
        raise Unsupported(
            f"{source.buffer.name} is not laid out as its type says; use the default layout, "
            "and for an argument a C-contiguous array"
        )
    return source.base


@function(memref.ExtractAlignedPointerAsIndexOp)
def define_address(machine: Machine, op: Operation) -> Unary:
    def address(source: MemRef) -> int:
        data = source.buffer.data
        return data.ctypes.data + (source.base or 0) * data.itemsize

    return address


@action(memref.ExtractStridedMetaDataOp)
def define_extract_strided_metadata(machine: Machine, op: Operation) -> Action:
    # The stride of a dimension of size 1 may be anything, so the type has the last word.
    type = op.operand_types[0]
    stated = (type.get_strides() if isa(type, MemRefType) else None) or repeat(None)

    def extract(env: Env) -> Values:
        source: MemRef = env[id(op.operands[0])]
        window, base, unit = source.window, _base_of(source), source.unit
        pairs = zip(stated, window.strides, strict=False)
        strides = [known or stride // unit for known, stride in pairs]
        offset = (window.offset - base) // unit
        return [source.view(Window(base, ())), offset, *window.shape, *strides]

    return extract


@action(memref.ReinterpretCastOp)
def define_reinterpret_cast(machine: Machine, op: memref.ReinterpretCastOp) -> Action:
    if len(op.static_offsets) != 1 or len(op.static_sizes) != len(op.static_strides):
        raise Unsupported("it needs one offset, and a stride for each size")
    layout = slice_reader(op)

    def reinterpret(env: Env) -> Values:
        source: MemRef = env[id(op.source)]
        ((offset,), shape, strides), unit = layout(env), source.unit
        window = Window(_base_of(source) + offset * unit, shape, [s * unit for s in strides])
        (low, high), (start, end) = window.extent(), source.buffer.layout.extent()
        if min(shape, default=0) < 0 or (low < high and not start <= low < high <= end - unit + 1):
            raise Fault(
                f"is out of bounds: the view reaches past {source.buffer.name}", OutOfBounds
            )
        return [source.view(window)]

    return reinterpret


@function(ReshapeOp)
def define_reshape(machine: Machine, op: ReshapeOp) -> Binary:
    def reshape(source: MemRef, sizes: MemRef) -> MemRef:
        shape = sizes.gather(op, sizes.window).tolist()
        size, stride = _run_of(source, range(len(source.shape)))
        if checked_size(shape) != size:
            raise Fault(f"cannot make {shape_text(shape)} elements of {shape_text(source.shape)}")
        check_shape(shape, op.result.type)
        strides = [step * stride for step in row_major(shape)]
        return source.view(Window(source.window.offset, shape, strides))

    return reshape


def _run_of(source: MemRef, dimensions: Sequence[int]) -> tuple[int, int]:
    """The size and stride of one dimension that walks through several."""
    window = source.window
    parts = [(window.shape[d], window.strides[d]) for d in dimensions if window.shape[d] != 1]
    size, stride = prod(size for size, _ in parts), parts[-1][1] if parts else source.unit
    wanted = [step * stride for step in row_major([size for size, _ in parts])]
    if size and wanted != [stride for _, stride in parts]:
        raise Fault(f"collapses the dimensions {list(dimensions)}, which are not contiguous")
    return size, stride


@function(memref.CollapseShapeOp)
def define_collapse_shape(machine: Machine, op: memref.CollapseShapeOp) -> Function:
    groups = groups_of(op)

    def collapse(source: MemRef) -> MemRef:
        runs = [_run_of(source, group) for group in groups]
        shape, strides = [size for size, _ in runs], [stride for _, stride in runs]
        return source.view(Window(source.window.offset, shape, strides))

    return collapse


@action(memref.ExpandShapeOp)
def define_expand_shape(machine: Machine, op: memref.ExpandShapeOp) -> Action:
    groups, sizes = groups_of(op), reader(merge_mixed(op.static_output_shape, op.output_shape))

    def expand(env: Env) -> Values:
        source: MemRef = env[id(op.src)]
        shape, strides = sizes(env), list[int]()
        for group, size, stride in zip(groups, source.shape, source.window.strides, strict=True):
            parts = [shape[dimension] for dimension in group]
            if prod(parts) != size or min(parts) < 0:
                raise Fault(f"cannot make {shape_text(parts)} elements of {size}")
            strides += (step * stride for step in row_major(parts))
        return [
            source.view(Window(source.window.offset, shape, strides or [source.unit] * len(shape)))
        ]

    return expand
