"""Reading and writing single elements, and asking about a memref."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type
from pcf_xdsl.transforms.lower_to_llvm.unranked import as_ranked, is_unranked, rank_of, size_of
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, unpack

RULES = Rules()


def _check_element(buffer: Buffer, type: Attribute) -> None:
    if llvm_type(type) != buffer.element:
        raise Unsupported(f"has a value of {type}, which is not the buffer's element type")


def load_element(b: Builder, buffer: Buffer, indices: Sequence[Index], type: Attribute) -> Results:
    _check_element(buffer, type)
    return [unpack(b, b.load(buffer.address(b, indices), buffer.element), type)]


def store_element(t: Translator, value: SSAValue, buffer: Buffer, indices: Sequence[Index]) -> None:
    _check_element(buffer, value.type)
    t.b.store(t.packed(value), buffer.address(t.b, indices))


@RULES("memref.load", "tensor.extract")
def _load(t: Translator, op: Operation) -> Results:
    source, *indices = op.operands
    return load_element(t.b, t.buffer(source), t.indices(indices), op.results[0].type)


@RULES("memref.store")
def _store(t: Translator, op: memref.StoreOp) -> None:
    store_element(t, op.value, t.buffer(op.memref), t.indices(op.indices))


@RULES("memref.dim", "tensor.dim")
def _dim(t: Translator, op: Operation) -> Results:
    if is_unranked(op.operands[0]):
        return [(size_of(t, op.operands[0], t.scalar(op.operands[1])),)]
    b, sizes, dimension = t.b, t.buffer(op.operands[0]).sizes, t.index(op.operands[1])
    result = b.value(0)
    for index, size in enumerate(sizes):
        if (matches := b.equal(dimension, index)) is not False:
            result = b.select(matches, b.value(size), result)
    return [(result,)]


@RULES("memref.rank")
def _rank(t: Translator, op: memref.RankOp) -> Results:
    return [(rank_of(t, op.source),)]


@RULES("memref.extract_aligned_pointer_as_index")
def _aligned_pointer(t: Translator, op: Operation) -> Results:
    return [(t.b.address_bits(as_ranked(t, op.operands[0]).aligned),)]


@RULES("memref.extract_strided_metadata")
def _metadata(t: Translator, op: memref.ExtractStridedMetaDataOp) -> Results:
    buffer = t.buffer(op.source)
    if len(op.results) != 1 + len(buffer.layout):
        raise Unsupported("needs a size and a stride result per dimension")
    return [buffer.with_layout([0]), *((t.b.value(field),) for field in buffer.layout)]


@RULES("memref.prefetch", "affine.prefetch")
def _prefetch(t: Translator, op: Operation) -> None:
    """A hint, which is left to the CPU."""
