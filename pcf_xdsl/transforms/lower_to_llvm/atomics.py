"""Atomic updates of an element."""

from collections.abc import Callable

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, IntegerType, i1, i64
from xdsl.ir import Attribute, Block, SSAValue

from pcf_xdsl.builders.llvm.types import packed_bytes, struct
from pcf_xdsl.dialects.extensions.llvm.memory import ORDERINGS, RMW_KINDS
from pcf_xdsl.dialects.extensions.memref import GenericAtomicRMWOp
from pcf_xdsl.dialects.extensions.memref.atomics import ATOMIC_KINDS, arith_name
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import combine
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type

RULES = Rules()

_ORDERING = IntegerAttr(ORDERINGS["acq_rel"], i64)

_INSTRUCTIONS = {
    **{"addf": "fadd", "addi": "add", "andi": "_and", "ori": "_or", "xori": "_xor"},
    **{"maxs": "max", "maxu": "umax", "mins": "min", "minu": "umin", "assign": "xchg"},
    **{"maximumf": "fmaximum", "maxnumf": "fmax", "minimumf": "fminimum", "minnumf": "fmin"},
}
"""The kinds that `atomicrmw` has."""


def _bits_type(type: Attribute) -> IntegerType:
    if (size := packed_bytes(type)) is None:
        raise Unsupported("needs elements of 8, 16, 32 or 64 bits")
    return IntegerType(8 * size)


def _exchange_until_unchanged(
    b: Builder, pointer: SSAValue, type: Attribute, change: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    """Replace the element by a `change` of it, and give the old value."""
    bits, relaxed = _bits_type(type), IntegerAttr(ORDERINGS["monotonic"], i64)
    retry, done = Block(arg_types=[bits]), Block()
    alignment = IntegerAttr(bits.bitwidth // 8, i64)
    b.jump(retry, [b.emit("load", [pointer], bits, ordering=relaxed, alignment=alignment)])
    (guess,) = b.enter(retry)
    old = b.emit("bitcast", (guess,), type)
    outcome = b.emit(
        "cmpxchg",
        (pointer, guess, b.emit("bitcast", (change(old),), bits)),
        struct([bits, i1]),
        success_ordering=_ORDERING,
        failure_ordering=relaxed,
    )
    found, swapped = b.field(outcome, bits, 0), b.field(outcome, i1, 1)
    b.append(llvm.CondBrOp(swapped, done, (), retry, (found,)))
    b.enter(done)
    return old


@RULES("memref.atomic_rmw")
def _atomic(t: Translator, op: memref.AtomicRMWOp) -> Results:
    b, value, type = t.b, t.scalar(op.value), op.value.type
    _bits_type(value.type)
    if (kind := dict(enumerate(ATOMIC_KINDS)).get(op.kind.value.data)) is None:
        raise Unsupported("needs a known kind")
    if kind != "assign" and kind.endswith("f") != isinstance(type, AnyFloat):
        raise Unsupported(f"has a kind that does not work on {type}")
    pointer = t.buffer(op.memref).address(b, t.indices(op.indices))
    if _INSTRUCTIONS.get(kind) in RMW_KINDS and (kind == "assign" or value.type == type):
        code = IntegerAttr(RMW_KINDS[_INSTRUCTIONS[kind]], i64)
        old = b.emit("atomicrmw", (pointer, value), value.type, bin_op=code, ordering=_ORDERING)
        return [(old,)]

    def change(old: SSAValue) -> SSAValue:
        return combine(t, op, arith_name(kind), type, old, value)

    return [(_exchange_until_unchanged(b, pointer, value.type, change),)]


@RULES("memref.generic_atomic_rmw")
def _generic_atomic(t: Translator, op: GenericAtomicRMWOp) -> Results:
    def change(old: SSAValue) -> SSAValue:
        (new,) = t.region(op.body, [(old,)], "memref.atomic_yield", op.result_types)
        assert isinstance(new, tuple)
        return new[0]

    pointer = t.buffer(op.memref).address(t.b, t.indices(op.indices))
    return [(_exchange_until_unchanged(t.b, pointer, llvm_type(op.result.type), change),)]
