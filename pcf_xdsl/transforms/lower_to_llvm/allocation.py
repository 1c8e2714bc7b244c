"""Heap and stack buffers."""

from collections.abc import Sequence

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, i8
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import PTR, is_vector, least_bytes
from pcf_xdsl.dialects.extensions.memref.ops import allows_row_major
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type, pointer_type, static_layout
from pcf_xdsl.transforms.lower_to_llvm.unranked import as_ranked
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, row_major

RULES = Rules()

CACHE_LINE = 64
_MALLOC_ALIGNMENT = 16
_LARGEST_ON_STACK = 1 << 20
_FRAMES = ("func.func", "util.func", "llvm.func", "omp.parallel")


def _new_layout(
    t: Translator, op: memref.AllocOp | memref.AllocaOp
) -> tuple[list[Index], Index, int]:
    """The offset, sizes and strides of a new buffer; its length in elements; its alignment."""
    b, type = t.b, op.memref.type
    rank, stated = type.get_num_dims(), static_layout(type)
    if pointer_type(type) != PTR:
        raise Unsupported("allocates in an address space other than 0; use a memref.global")
    if op.symbol_operands or stated[1 : rank + 1].count(None) != len(op.dynamic_sizes):
        raise Unsupported("needs one size per dynamic dimension, and no symbols")
    dynamic = iter(t.indices(op.dynamic_sizes))
    sizes = [next(dynamic) if size is None else size for size in stated[1 : rank + 1]]
    alignment = op.alignment.value.data if isinstance(op.alignment, IntegerAttr) else 0
    if alignment < 0 or alignment & (alignment - 1):
        raise Unsupported(f"has the alignment {alignment}; use a power of two")
    return *layout_for(b, type, sizes), alignment


def layout_for(b: Builder, type: MemRefType, sizes: Sequence[Index]) -> tuple[list[Index], Index]:
    """The offset, sizes and strides of a new buffer of `type`, and its length in elements."""
    stated = static_layout(type)
    if allows_row_major(type):
        return [0, *sizes, *row_major(b, sizes)], b.product(sizes)
    given = (stated[0] or 0, *stated[len(sizes) + 1 :])
    steps = [step for step in given if step is not None and step >= 0]
    if len(steps) < len(given):
        raise Unsupported("needs the default layout, or static strides and offset of at least 0")
    last = b.dot(steps[0], [b.sub(size, 1) for size in sizes], steps[1:])
    return [steps[0], *sizes, *steps[1:]], b.choose(b.at_least(last, 0), b.add(last, 1), 0)


def _element_alignment(element: Attribute, b: Builder) -> int:
    """Code that MLIR compiles expects a vector element to be aligned to its size."""
    while isinstance(element, llvm.LLVMArrayType):
        element = element.type
    if not is_vector(element):
        return 0
    lane = b.size_of(element.element_type)
    return 1 << (element.element_count() * lane - 1).bit_length() if isinstance(lane, int) else 0


def heap(t: Translator, element: Attribute, count: Index, alignment: int = 0) -> list[SSAValue]:
    """The pointer that `malloc` gives for `count` elements, and the aligned one."""
    b = t.b
    alignment = max(alignment, _element_alignment(element, b))
    slack = alignment - 1 if alignment > _MALLOC_ALIGNMENT else 0
    size = b.add(b.mul(count, b.size_of(element), exact=False), slack, exact=False)
    allocated = t.symbols.call_c(b, "malloc", [b.value(size)], PTR)[0]
    if not slack:
        return [allocated, allocated]
    # An offset from the pointer, unlike `inttoptr`, lets LLVM see that the memory is fresh.
    padding = b.apply("and", b.value(b.sub(0, b.address_bits(allocated))), b.value(slack))
    return [allocated, b.advance(allocated, padding, i8)]


def scratch(t: Translator, element: Attribute, count: Index, alignment: int = 0) -> SSAValue:
    """Heap memory that lasts until this point is reached again, or the function returns."""
    b = t.b
    slot = b.stack(PTR)
    b.hoist(llvm.StoreOp.create(operands=(b.null(), slot)))
    b.heap_slots.append(slot)
    t.symbols.call_c(b, "free", [b.load(slot, PTR)], None)
    allocated, aligned = heap(t, element, count, alignment)
    b.store(allocated, slot)
    return aligned


@RULES("memref.alloc")
def _alloc(t: Translator, op: memref.AllocOp) -> Results:
    element = llvm_type(op.memref.type.element_type)
    layout, count, alignment = _new_layout(t, op)
    allocated, aligned = heap(t, element, count, alignment)
    return [Buffer(element, allocated, aligned, 0, (), ()).with_layout(layout)]


@RULES("memref.dealloc")
def _dealloc(t: Translator, op: memref.DeallocOp) -> None:
    t.symbols.call_c(t.b, "free", [as_ranked(t, op.memref).allocated], None)


@RULES("memref.alloca")
def _alloca(t: Translator, op: memref.AllocaOp) -> Results:
    b, element = t.b, llvm_type(op.memref.type.element_type)
    layout, count, alignment = _new_layout(t, op)
    size = count * least_bytes(element) if isinstance(count, int) else None
    usual = _MALLOC_ALIGNMENT if size is not None and size < CACHE_LINE else CACHE_LINE
    alignment = max(alignment, _element_alignment(element, b), usual)
    home, owner = op.parent, op.parent_op()
    runs_once = owner is not None and owner.name in _FRAMES and home is owner.regions[0].first_block
    if not runs_once and t.symbols.rounds.outlives_its_round(op.memref):
        pointer = b.stack(element, count, alignment, hoisted=False)
    elif size is not None and size <= _LARGEST_ON_STACK:
        pointer = b.stack(element, count, alignment)
    elif runs_once and size is None:
        pointer = b.stack(element, count, alignment, hoisted=False)
    else:
        pointer = scratch(t, element, count, alignment)
    return [Buffer(element, pointer, pointer, 0, (), ()).with_layout(layout)]


@RULES("memref.alloca_scope")
def _alloca_scope(t: Translator, op: memref.AllocaScopeOp) -> Results:
    top = t.b.emit("intr.stacksave", (), PTR)
    results = t.region(op.scope, (), "memref.alloca_scope.return", op.result_types)
    t.b.append(llvm.StackRestoreOp.create(operands=(top,)))
    return results
