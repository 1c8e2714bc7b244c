"""Unranked memrefs: as in MLIR, a rank and the address of a descriptor of that rank."""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr, UnrankedMemRefType
from xdsl.ir import SSAValue
from xdsl.traits import IsTerminator
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.translator import Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, Rows, pack, unpack


def is_unranked(value: SSAValue) -> bool:
    return isinstance(value.type, UnrankedMemRefType)


def _any_of_rank(value: SSAValue, rank: int) -> MemRefType:
    assert isa(value.type, UnrankedMemRefType)
    layout = StridedLayoutAttr([None] * rank, None)
    return MemRefType(
        value.type.element_type, [DYNAMIC_INDEX] * rank, layout, value.type.memory_space
    )


def rank_of(t: Translator, value: SSAValue) -> SSAValue:
    if not is_unranked(value):
        return t.b.value(len(t.buffer(value).sizes))
    return t.b.field(t.scalar(value), t.b.index_type, 0)


def as_ranked(t: Translator, value: SSAValue, rank: int = 0) -> Buffer:
    """The buffer of any memref. Rank 0 gives the pointers and offset of an unranked one."""
    if not is_unranked(value):
        return t.buffer(value)
    b, type = t.b, _any_of_rank(value, rank)
    buffer = unpack(b, b.load(b.field(t.scalar(value), PTR, 1), llvm_type(type)), type)
    assert isinstance(buffer, Buffer)
    return buffer


def size_of(t: Translator, value: SSAValue, dimension: SSAValue) -> SSAValue:
    b = t.b
    # The sizes follow the fields that a descriptor of rank 0 has.
    head = llvm_type(_any_of_rank(value, 0))
    assert isinstance(head, llvm.LLVMStructType)
    position = b.field(t.scalar(value), PTR, 1)
    for field in head.types:
        position = b.advance(position, 1, field)
    return b.load(b.advance(position, dimension, b.index_type), b.index_type)


def without_rank(t: Translator, buffer: Buffer, result: SSAValue) -> Rows:
    """`buffer` as the unranked `result`. Its descriptor lasts until the op runs again."""
    for user in (use.operation for use in result.uses):
        is_stored = user.name.endswith(".store") or user.has_trait(IsTerminator)
        if is_stored or any(map(is_unranked, user.results)):
            raise Unsupported(
                f"makes an unranked memref that '{user.name}' passes on; pass the ranked one, "
                "and cast it where it is used"
            )
    b, type = t.b, _any_of_rank(result, len(buffer.sizes))
    descriptor = b.stack(llvm_type(type))
    b.store(pack(b, buffer, type), descriptor)
    return (b.aggregate(llvm_type(result.type), [b.value(len(buffer.sizes)), descriptor]),)
