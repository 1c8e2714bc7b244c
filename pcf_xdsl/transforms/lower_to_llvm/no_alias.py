"""Which of the pointers that an outlined body captures may be marked `llvm.noalias`.

The mark promises that, while the body runs, memory that is written and that it reaches through
the pointer is reached in no other way. That rules out another pointer to the same buffer, and
also any synchronization: a barrier hands the buffer to other threads, and LLVM would move marked
accesses across it.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, UnregisteredOp
from xdsl.ir import Block, Operation, Region, SSAValue

from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.transforms.lower_to_llvm.symbols import Symbols

NO_ALIAS = "llvm.noalias"

_OPAQUE = {"llvm.atomicrmw", "llvm.cmpxchg", "llvm.fence", "llvm.inline_asm", "llvm.call_intrinsic"}
_KEEP_TRACK = {
    *("llvm.alloca", "llvm.getelementptr", "llvm.select", "llvm.intr.stacksave"),
    *("llvm.mlir.addressof", "llvm.mlir.poison", "llvm.mlir.zero"),
}
"""Ops whose pointers are fresh, or based on their operands."""


def _is_pointer(value: SSAValue) -> bool:
    return isinstance(element_type(value.type), llvm.LLVMPointerType)


def _callee(op: Operation | Block) -> str | None:
    if isinstance(op, llvm.CallOp) and op.callee is not None:
        return op.callee.root_reference.data
    return None


def _is_transparent(op: Operation, symbols: Symbols) -> bool:
    """Whether `op` neither synchronizes nor gets hold of a pointer from an unknown place."""
    if isinstance(op, llvm.CallOp):
        return symbols.is_self_contained(_callee(op))
    ordering = op.properties.get("ordering")
    if isinstance(ordering, IntegerAttr) and ordering.value.data:
        return False
    if op.name in _OPAQUE or "volatile_" in op.properties or isinstance(op, UnregisteredOp):
        return False
    return op.name in _KEEP_TRACK or not any(map(_is_pointer, op.results))


def _root(pointer: SSAValue) -> SSAValue:
    while isinstance(pointer.owner, Operation) and pointer.owner.name == "llvm.getelementptr":
        pointer = pointer.owner.operands[0]
    return pointer


def unaliased(
    body: Region,
    captured: Sequence[SSAValue],
    symbols: Symbols,
    entry: Block,
    marked: Collection[SSAValue],
) -> set[SSAValue]:
    """`entry` starts the function around the body, and `marked` are its no-alias arguments."""
    if not all(_is_transparent(op, symbols) for block in body.blocks for op in block.ops):
        return set()
    roots = {value: _root(value) for value in captured if _is_pointer(value)}
    distinct: set[SSAValue] = set()
    for root in roots.values():
        is_fresh = isinstance(root.owner, llvm.AllocaOp) or (
            _callee(root.owner) == "malloc" and not symbols.is_defined("malloc")
        )
        if is_fresh or root in marked:
            distinct.add(root)
        elif root.owner is not entry:
            return set()  # It may be based on any of the others.
    count = Counter(roots.values())
    return {value for value, root in roots.items() if root in distinct and count[root] == 1}
