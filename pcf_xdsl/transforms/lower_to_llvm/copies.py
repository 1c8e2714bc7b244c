"""Copying between buffers, and tensors, which are buffers that nothing writes.

A copy behaves as if it read all of its source before writing, so the two may overlap.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import llvm
from xdsl.dialects.builtin import NoneAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import is_side_effect_free
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.allocation import heap, scratch
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref, llvm_type
from pcf_xdsl.transforms.lower_to_llvm.unranked import as_ranked, is_unranked
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, contiguous, fields_of

RULES = Rules()

_LOOKAHEAD = 64
"""How many ops after a load from a buffer are searched for the last use of its tensor."""
_STACK_ELEMENTS = 64
_READERS = (
    *("iree_codegen.load_from_buffer", "memref.load", "vector.transfer_read"),
    *("tensor.extract", "tensor.dim"),
)
_CONSUMERS = (*_READERS, "iree_codegen.store_to_buffer")


def _split_run(source: Buffer, target: Buffer) -> tuple[int, list[Index]]:
    """How many dimensions need loops, and the sizes of those that are adjacent in both buffers."""
    outer, expected = len(source.sizes), 1
    while outer:
        size = source.sizes[outer - 1]
        if size != 1 and not source.strides[outer - 1] == target.strides[outer - 1] == expected:
            break
        outer -= 1
        if not isinstance(size, int):
            break
        expected *= size
    return outer, list(source.sizes[outer:])


def copy_disjoint(b: Builder, source: Buffer, target: Buffer) -> None:
    outer, run = _split_run(source, target)
    count = b.product(run)

    def copy(dimension: int, read: Index, written: Index) -> None:
        def inner(index: SSAValue) -> None:
            steps = [b.mul(index, buffer.strides[dimension]) for buffer in (source, target)]
            copy(dimension + 1, b.add(read, steps[0]), b.add(written, steps[1]))

        if dimension < outer:
            b.loop(source.sizes[dimension], inner)
            return
        old = b.advance(source.aligned, read, source.element)
        new = b.advance(target.aligned, written, source.element)
        if count == 1:
            b.store(b.load(old, source.element), new)
        else:
            b.move(new, old, count, source.element)

    copy(0, source.offset, target.offset)


def _extent(b: Builder, buffer: Buffer) -> list[SSAValue]:
    """The address of the buffer's lowest element, and the address after its highest."""
    low, high = buffer.offset, b.add(buffer.offset, 1)
    for size, stride in zip(buffer.sizes, buffer.strides, strict=True):
        span, ascends = b.mul(b.sub(size, 1), stride), b.at_least(stride, 0)
        low, high = b.add(low, b.choose(ascends, 0, span)), b.add(high, b.choose(ascends, span, 0))
    ends = [b.advance(buffer.aligned, end, buffer.element, in_bounds=False) for end in (low, high)]
    return [b.address_bits(end) for end in ends]


def _staged_copy(t: Translator, like: Buffer, fields: Sequence[Attribute]) -> str:
    """A function that copies through a temporary, between any two buffers of this kind."""
    element, half = like.element, len(fields) // 2
    key = "copy", element, *fields
    if key not in t.symbols.helpers:
        name = t.symbols.helpers[key] = t.symbols.fresh("copy_overlapping")
        b = Builder(fields, t.b.location)
        source, target = (
            Buffer(element, args[0], args[1], 0, (), ()).with_layout(args[2:])
            for args in (b.entry.args[:half], b.entry.args[half:])
        )
        with t.building(b):
            allocated, aligned = heap(t, element, b.product(source.sizes))
        staged = contiguous(b, element, aligned, source.sizes)
        copy_disjoint(b, source, staged)
        copy_disjoint(b, staged, target)
        t.symbols.call_c(b, "free", [allocated], None)
        b.append(llvm.ReturnOp())
        t.symbols.define(name, b.finish())
    return t.symbols.helpers[key]


def _is_dense(value: SSAValue) -> bool:
    return is_memref(value.type) and isinstance(value.type.layout, NoneAttr)


@RULES("memref.copy", "iree_codegen.store_to_buffer")
def _copy(t: Translator, op: Operation) -> None:
    ranks = [len(t.buffer(side).sizes) for side in op.operands if not is_unranked(side)]
    if not ranks:
        raise Unsupported("copies between two unranked memrefs; cast one to its rank")
    b, (source, target) = t.b, (as_ranked(t, side, ranks[0]) for side in op.operands)
    pairs = list(zip(source.sizes, target.sizes, strict=False))
    if source.element != target.element or len(source.sizes) != len(target.sizes):
        raise Unsupported("needs a source and a target of one rank and element type")
    sizes = [theirs if isinstance(theirs, int) else ours for ours, theirs in pairs]
    source, target = replace(source, sizes=sizes), replace(target, sizes=sizes)
    if all(map(_is_dense, op.operands)):
        first = [0] * len(sizes)
        b.move(target.address(b, first), source.address(b, first), b.product(sizes), source.element)
    elif _split_run(source, target)[0] == 0:
        copy_disjoint(b, source, target)
    else:
        (start, end), (other_start, other_end) = _extent(b, source), _extent(b, target)
        overlap = b.all([b.compare("ult", start, other_end), b.compare("ult", other_start, end)])

        def through_temporary() -> None:
            fields = [*fields_of(b, source), *fields_of(b, target)]
            b.append(
                llvm.CallOp(_staged_copy(t, source, [field.type for field in fields]), *fields)
            )

        b.if_else(overlap, through_temporary, lambda: copy_disjoint(b, source, target))


def _is_used_before_any_write(load: Operation) -> bool:
    waiting = {use.operation for use in load.results[0].uses}
    op = load.next_op
    for _ in range(_LOOKAHEAD):
        if op is None or not waiting:
            break
        if op in waiting and op.name not in _CONSUMERS:
            return False
        waiting.discard(op)
        if waiting and op.name not in _READERS and (op.regions or not is_side_effect_free(op)):
            return False
        op = op.next_op
    return not waiting


@RULES("iree_codegen.load_from_buffer")
def _snapshot(t: Translator, op: Operation) -> Results:
    """No tensor crosses a branch as an argument, so only the op's latest snapshot is in use."""
    b, source = t.b, t.buffer(op.operands[0])
    if _is_used_before_any_write(op):
        return [source]
    count = b.product(source.sizes)
    is_small = isinstance(count, int) and count <= _STACK_ELEMENTS
    pointer = b.stack(source.element, count) if is_small else scratch(t, source.element, count)
    snapshot = contiguous(b, source.element, pointer, source.sizes)
    copy_disjoint(b, source, snapshot)
    return [snapshot]


@RULES("tensor.from_elements")
def _from_elements(t: Translator, op: Operation) -> Results:
    b, type = t.b, op.results[0].type
    if not isa(type, TensorType) or type.element_count() != len(op.operands):
        raise Unsupported("needs one operand per element of its result")
    element = llvm_type(type.element_type)
    pointer = b.stack(element, len(op.operands))
    for index, value in enumerate(op.operands):
        b.store(t.packed(value), b.advance(pointer, index, element))
    return [contiguous(b, element, pointer, type.get_shape())]


@RULES("tensor.cast")
def _tensor_cast(t: Translator, op: Operation) -> Results:
    return [t.buffer(op.operands[0])]
