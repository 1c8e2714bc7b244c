"""Ops that move a buffer's contents to a new one, or free it under a condition."""

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from pcf_xdsl.dialects.extensions.bufferization import DeallocOp
from pcf_xdsl.dialects.extensions.memref import ReallocOp
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.allocation import heap, layout_for
from pcf_xdsl.transforms.lower_to_llvm.copies import copy_disjoint
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref
from pcf_xdsl.transforms.lower_to_llvm.unranked import as_ranked
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer

RULES = Rules()


def _free(t: Translator, buffer: Buffer) -> None:
    t.symbols.call_c(t.b, "free", [buffer.allocated], None)


@RULES("memref.realloc")
def _realloc(t: Translator, op: ReallocOp) -> Results:
    b, old = t.b, t.buffer(op.source)
    size = t.index(op.dynamic_size or op.result.type.get_shape()[0])
    allocated, aligned = heap(t, old.element, size, op.alignment.value.data if op.alignment else 0)
    b.move(aligned, old.address(b, [0]), b.apply("intr.smin", size, *old.sizes), old.element)
    _free(t, old)
    return [Buffer(old.element, allocated, aligned, 0, [size], [1])]


@RULES("bufferization.clone")
def _clone(t: Translator, op: bufferization.CloneOp) -> Results:
    b, type = t.b, op.results[0].type
    if not is_memref(type):
        raise Unsupported(f"gives {type}; clone a ranked memref")
    source = as_ranked(t, op.input, type.get_num_dims())
    layout, count = layout_for(b, type, source.sizes)
    allocated, aligned = heap(t, source.element, count)
    clone = Buffer(source.element, allocated, aligned, 0, (), ()).with_layout(layout).typed(type)
    copy_disjoint(b, source, clone)
    return [clone]


@RULES("bufferization.dealloc")
def _dealloc(t: Translator, op: DeallocOp) -> Results:
    """Two memrefs are views of one buffer if they have the same pointer to free."""
    b = t.b
    listed, retained = ([as_ranked(t, m) for m in ms] for ms in (op.memrefs, op.retained))
    conditions = [t.scalar(condition) for condition in op.conditions]
    address = {id(each): b.address_bits(each.allocated) for each in (*listed, *retained)}

    def is_same(first: Buffer, second: Buffer) -> SSAValue:
        return b.compare("eq", address[id(first)], address[id(second)])

    def is_owned(buffer: Buffer, count: int) -> SSAValue:
        """Whether one of the first `count` memrefs is this buffer, and its condition holds."""
        pairs = zip(listed[:count], conditions, strict=False)
        terms = [b.apply("and", is_same(buffer, other), holds) for other, holds in pairs]
        return b.fold("or", [b.constant(0, i1), *terms])

    results = [(is_owned(buffer, len(listed)),) for buffer in retained]
    for position, (buffer, holds) in enumerate(zip(listed, conditions, strict=True)):
        stays = b.fold("or", [is_owned(buffer, position), *(is_same(buffer, r) for r in retained)])
        goes = b.apply("and", holds, b.apply("xor", stays, 1))
        b.if_else(goes, lambda buffer=buffer: _free(t, buffer))
    return results
