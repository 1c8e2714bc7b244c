"""Ops that give another descriptor for the same memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i8
from xdsl.ir import Operation

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.dialects.extensions.memref import ReshapeOp, TransposeOp
from pcf_xdsl.dialects.extensions.memref.subviews import kept_dimensions
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.mixed import merge_mixed
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref, llvm_type, pointer_type
from pcf_xdsl.transforms.lower_to_llvm.unranked import as_ranked, is_unranked, without_rank
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, row_major

RULES = Rules()


def _result_type(op: Operation) -> MemRefType:
    type = op.results[0].type
    if not is_memref(type):
        raise Unsupported(f"gives {type}; only ranked memrefs are lowered")
    return type


def _checked(view: Buffer, op: Operation, *, may_assume: bool = True) -> Results:
    """`view` as the result of `op`, whose type xDSL's verifier does not compare with it.

    With `may_assume`, the type can state a field that is only known at run time.
    """
    typed = view.typed(_result_type(op))
    # A stride that no index is ever multiplied by cannot be wrong.
    matters = [True] * (1 + len(view.sizes)) + [size not in (0, 1) for size in view.sizes]
    for own, stated, used in zip(view.layout, typed.layout, matters, strict=True):
        if used and own != stated and (isinstance(own, int) or not may_assume):
            fields = ", ".join(str(f) if isinstance(f, int) else "?" for f in view.layout)
            raise Unsupported(
                f"has a result type that does not match its offset, sizes and strides ({fields}); "
                "correct the type"
            )
    return [typed]


@RULES("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(t: Translator, op: Operation) -> Results:
    source, result = op.operands[0], op.results[0]
    if is_unranked(result) and not is_unranked(source):
        return [without_rank(t, t.buffer(source), result)]
    type = _result_type(op)
    buffer = as_ranked(t, source, type.get_num_dims()).typed(type)
    if (pointer := pointer_type(type)) == buffer.aligned.type:
        return [buffer]
    allocated, aligned = (
        t.b.emit("addrspacecast", [old], pointer) for old in (buffer.allocated, buffer.aligned)
    )
    return [replace(buffer, allocated=allocated, aligned=aligned)]


@RULES("memref.subview")
def _subview(t: Translator, op: memref.SubviewOp) -> Results:
    b, source = t.b, t.buffer(op.source)
    sizes = t.indices(merge_mixed(op.static_sizes, op.sizes))
    steps = t.indices(merge_mixed(op.static_strides, op.strides))
    offset = source.position(b, t.indices(merge_mixed(op.static_offsets, op.offsets)))
    if not len(sizes) == len(steps) == len(source.sizes):
        raise Unsupported("needs a size and a stride per dimension of its source")
    if (kept := kept_dimensions(op)) is None:
        raise Unsupported("drops a dimension whose size is not 1; correct its result type")
    strides = [b.mul(source.strides[d], steps[d]) for d in kept]
    view = source.with_layout([offset, *(sizes[d] for d in kept), *strides])
    return _checked(view, op, may_assume=False)


@RULES("memref.reinterpret_cast")
def _reinterpret(t: Translator, op: memref.ReinterpretCastOp) -> Results:
    offsets = merge_mixed(op.static_offsets, op.offsets)
    sizes, strides = (
        merge_mixed(op.static_sizes, op.sizes),
        merge_mixed(op.static_strides, op.strides),
    )
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise Unsupported("needs one offset, and a stride per size")
    layout = t.indices([*offsets, *sizes, *strides])
    return _checked(as_ranked(t, op.source).with_layout(layout), op)


def _groups(op: memref.AlterShapeOperation, fewer: int, more: int) -> list[list[int]]:
    groups = [[entry.value.data for entry in group] for group in op.reassociation]
    covered = [dimension for group in groups for dimension in group]
    if len(groups) != fewer or not all(groups) or (groups and covered != list(range(more))):
        raise Unsupported("has a reassociation that does not match the ranks of its types")
    return groups


@RULES("memref.expand_shape")
def _expand(t: Translator, op: memref.ExpandShapeOp) -> Results:
    source = t.buffer(op.src)
    if op.static_output_shape.get_values().count(DYNAMIC_INDEX) != len(op.output_shape):
        raise Unsupported("needs one operand per dynamic entry of its output_shape")
    sizes = t.indices(merge_mixed(op.static_output_shape, op.output_shape))
    strides: list[Index] = [1] * len(sizes)
    groups = _groups(op, len(source.sizes), len(sizes))
    for group, stride in zip(groups, source.strides, strict=True):
        for dimension, step in zip(group, row_major(t.b, [sizes[d] for d in group]), strict=True):
            strides[dimension] = t.b.mul(stride, step)
    return _checked(source.with_layout([source.offset, *sizes, *strides]), op)


def _check_adjacent(source: Buffer, group: Sequence[int]) -> None:
    """Refuse to merge dimensions that are known not to follow each other in memory."""
    for outer, inner in pairwise(d for d in group if source.sizes[d] != 1):
        size, step, stride = source.sizes[inner], source.strides[inner], source.strides[outer]
        if isinstance(size, int) and isinstance(step, int) and isinstance(stride, int):
            is_used = size != 0 and isinstance(source.sizes[outer], int)
            if is_used and stride != size * step:
                raise Unsupported("merges dimensions with a gap between them; copy it first")


@RULES("memref.collapse_shape")
def _collapse(t: Translator, op: memref.CollapseShapeOp) -> Results:
    b, source, type = t.b, t.buffer(op.src), _result_type(op)
    groups = _groups(op, type.get_num_dims(), len(source.sizes))
    sizes = [b.product(source.sizes[d] for d in group) for group in groups]
    strides: list[Index] = []
    for group in groups:
        _check_adjacent(source, group)
        stride = source.strides[group[0]]
        for d in group[1:]:
            # The innermost dimension that is not a unit one has the stride that counts.
            stride = b.choose(b.equal(source.sizes[d], 1), stride, source.strides[d])
        strides.append(stride)
    return _checked(source.with_layout([source.offset, *sizes, *strides]), op)


@RULES("memref.view")
def _view(t: Translator, op: memref.ViewOp) -> Results:
    b, source, type = t.b, t.buffer(op.source), _result_type(op)
    if source.element != i8 or type.get_shape().count(DYNAMIC_INDEX) != len(op.sizes):
        raise Unsupported("needs a source of bytes, and one size per dynamic dimension")
    dynamic = iter(t.indices(op.sizes))
    sizes = [next(dynamic) if size == DYNAMIC_INDEX else size for size in type.get_shape()]
    aligned = source.address(b, [t.index(op.byte_shift)])
    view = replace(source, element=llvm_type(type.element_type), aligned=aligned)
    return _checked(view.with_layout([0, *sizes, *row_major(b, sizes)]), op)


@RULES("memref.transpose")
def _transpose(t: Translator, op: TransposeOp) -> Results:
    source = t.buffer(op.source)
    permuted = [fields[d] for fields in (source.sizes, source.strides) for d in op.order]
    return _checked(source.with_layout([source.offset, *permuted]), op)


@RULES("memref.reshape")
def _reshape(t: Translator, op: ReshapeOp) -> Results:
    b, source, shape = t.b, as_ranked(t, op.source), t.buffer(op.shape)

    def read(dimension: int) -> Index:
        size = b.load(shape.address(b, [dimension]), shape.element)
        return b.resize(size, b.index_type, signed=True)

    stated = enumerate(_result_type(op).get_shape())
    sizes = [read(dimension) if size == DYNAMIC_INDEX else size for dimension, size in stated]
    start = replace(source, aligned=b.advance(source.aligned, source.offset, source.element))
    return _checked(start.with_layout([0, *sizes, *row_major(b, sizes)]), op)


@RULES("memref.distinct_objects")
def _distinct(t: Translator, op: Operation) -> Results:
    return [t.buffer(operand) for operand in op.operands]
