"""The rules for memory and for failure that differ from the host's.

Every pointer is a generic one, as in CUDA C, so views of shared memory need no rules of their own.
LLVM traces each access back to its space.
"""

from dataclasses import replace
from functools import partial

from xdsl.dialects import cf, llvm, memref
from xdsl.dialects.builtin import IntAttr, StringAttr, i8, i32, i64
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.builders.llvm.types import PTR, least_bytes
from pcf_xdsl.support.diagnostics import source_position
from pcf_xdsl.transforms.lower_to_llvm import RULES as HOST_RULES
from pcf_xdsl.transforms.lower_to_llvm import Buffer
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref, llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import contiguous
from pcf_xdsl.transforms.workgroup_globals import is_in_workgroup_memory

RULES = Rules()

SHARED_SPACE = 3
_LARGEST_ON_STACK = 2**16


@RULES("memref.get_global")
def _get_global(t: Translator, op: memref.GetGlobalOp) -> Results | None:
    if not is_in_workgroup_memory(type := op.memref.type):
        return HOST_RULES[op.name](t, op)
    shared = llvm.LLVMPointerType(IntAttr(SHARED_SPACE))
    pointer = t.b.emit(
        "addrspacecast", [t.symbols.address(t.b, op.name_.string_value(), shared)], PTR
    )
    return [contiguous(t.b, llvm_type(type.element_type), pointer, type.get_shape())]


@RULES("memref.alloc")
def _alloc(t: Translator, op: memref.AllocOp) -> Results | None:
    """On the thread's stack where it can be, since a GPU's `malloc` is slow and its heap small."""
    type = op.memref.type
    size = type.element_count() * least_bytes(llvm_type(type.element_type))
    if op.operands or size > _LARGEST_ON_STACK or t.symbols.rounds.outlives_its_round(op.memref):
        return HOST_RULES[op.name](t, op)
    (buffer,) = HOST_RULES["memref.alloca"](t, op) or [()]
    assert isinstance(buffer, Buffer)
    # Freeing it then does nothing.
    return [replace(buffer, allocated=t.b.null())]


@RULES("memref.copy")
def _copy(t: Translator, op: Operation) -> None:
    """By elements if the two cannot overlap. LLVM would move single bytes."""
    ranked = all(is_memref(type) for type in op.operand_types)
    if not ranked or t.symbols.analysis.aliases.may_alias(*op.operands):
        HOST_RULES[op.name](t, op)
        return
    b, (source, target) = t.b, map(t.buffer, op.operands)

    def copy(*indices: SSAValue) -> None:
        if len(indices) < len(source.sizes):
            b.loop(source.sizes[len(indices)], partial(copy, *indices))
        else:
            b.store(b.load(source.address(b, indices), source.element), target.address(b, indices))

    copy()


@RULES("cf.assert")
def _assert(t: Translator, op: cf.AssertOp) -> None:
    b = t.b

    def text(string: str) -> SSAValue:
        type = llvm.LLVMArrayType(len(string.encode()) + 1, i8)
        return t.symbols.constant(b, "assert", type, StringAttr(f"{string}\0"))

    holds, fails = b.fork(t.scalar(op.arg))
    b.enter(fails)
    place = text(source_position(op) or "")
    operands = [text(op.msg.data), place, b.constant(0, i32), text(t.name), b.constant(1, i64)]
    t.symbols.call_c(b, "__assertfail", operands, None)
    t.symbols.call_c(b, "llvm.trap", [], None)
    b.append(llvm.UnreachableOp())
    b.enter(holds)
