"""Reading and writing single elements, and asking about a memref."""

from collections.abc import Sequence

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import IntegerAttr, IntegerType, i1, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import packed_bytes, struct
from pcf_xdsl.dialects.extensions.llvm.memory import ORDERINGS, RMW_KINDS
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type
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
    b, sizes, dimension = t.b, t.buffer(op.operands[0]).sizes, t.index(op.operands[1])
    result = b.value(0)
    for index, size in enumerate(sizes):
        if (matches := b.equal(dimension, index)) is not False:
            result = b.select(matches, b.value(size), result)
    return [(result,)]


@RULES("memref.rank")
def _rank(t: Translator, op: memref.RankOp) -> Results:
    return [(t.b.value(len(t.buffer(op.source).sizes)),)]


@RULES("memref.extract_aligned_pointer_as_index")
def _aligned_pointer(t: Translator, op: Operation) -> Results:
    return [(t.b.address_bits(t.buffer(op.operands[0]).aligned),)]


@RULES("memref.extract_strided_metadata")
def _metadata(t: Translator, op: memref.ExtractStridedMetaDataOp) -> Results:
    buffer = t.buffer(op.source)
    if len(op.results) != 1 + len(buffer.layout):
        raise Unsupported("needs a size and a stride result per dimension")
    return [buffer.with_layout([0]), *((t.b.value(field),) for field in buffer.layout)]


# In the order of MLIR's numbering. `atomicrmw` has no multiplication.
_ATOMIC_KINDS = (
    *("fadd", "add", "_and", "xchg", "fmaximum", "fmax", "max", "umax"),
    *("fminimum", "fmin", "min", "umin", "fmul", "mul", "_or", "_xor"),
)


@RULES("memref.atomic_rmw")
def _atomic(t: Translator, op: memref.AtomicRMWOp) -> Results:
    b, value, number = t.b, t.scalar(op.value), op.kind.value.data
    size = packed_bytes(value.type)
    if size is None or not 0 <= number < len(_ATOMIC_KINDS):
        raise Unsupported("needs a known kind, and elements of 8, 16, 32 or 64 bits")
    kind = _ATOMIC_KINDS[number]
    if kind != "xchg" and kind.startswith("f") == isinstance(value.type, IntegerType):
        raise Unsupported(f"has a kind that does not work on {value.type}")
    pointer = t.buffer(op.memref).address(b, t.indices(op.indices))
    ordering = IntegerAttr(ORDERINGS["acq_rel"], i64)
    if kind in RMW_KINDS:
        code = IntegerAttr(RMW_KINDS[kind], i64)
        return [
            (b.emit("atomicrmw", (pointer, value), value.type, bin_op=code, ordering=ordering),)
        ]

    bits = IntegerType(8 * size)
    retry, done = Block(arg_types=[bits]), Block()
    b.jump(retry, [b.constant(0, bits)])
    (guess,) = b.enter(retry)
    old = b.emit("bitcast", (guess,), value.type)
    new = b.emit("bitcast", (b.apply(kind, old, value),), bits)
    outcome = b.emit(
        "cmpxchg",
        (pointer, guess, new),
        struct([bits, i1]),
        success_ordering=ordering,
        failure_ordering=IntegerAttr(ORDERINGS["monotonic"], i64),
    )
    found, swapped = b.field(outcome, bits, 0), b.field(outcome, i1, 1)
    b.append(llvm.CondBrOp(swapped, done, (), retry, (found,)))
    b.enter(done)
    return [(old,)]
