"""Allocations, globals, copies and atomic updates."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    IntegerType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Condition, Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.dialects.extensions.memref import GenericAtomicRMWOp
from pcf_xdsl.dialects.extensions.memref.atomics import ATOMIC_KINDS, arith_name
from pcf_xdsl.dialects.spirv.attributes import MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.builder import KernelBuilder
from pcf_xdsl.transforms.convert_to_spirv.translator import KernelTranslator, Rules
from pcf_xdsl.transforms.convert_to_spirv.values import Root, as_pointer, bits_in, bytes_in
from pcf_xdsl.transforms.convert_to_spirv.workers import global_index
from pcf_xdsl.transforms.lower_to_llvm import RULES as LLVM_RULES
from pcf_xdsl.transforms.lower_to_llvm.allocation import layout_for
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import combine
from pcf_xdsl.transforms.lower_to_llvm.constants import lower_global
from pcf_xdsl.transforms.lower_to_llvm.copies import copy_disjoint
from pcf_xdsl.transforms.lower_to_llvm.translator import Results
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, contiguous
from pcf_xdsl.transforms.workgroup_globals import is_in_workgroup_memory

RULES = Rules()

_SPILLED_BYTES = 1024
"""A larger private array is better in a buffer: lavapipe takes minutes to compile one of 64 KiB."""
_STAGED_BYTES = 1024
"""A copy within one buffer goes through private memory if it is no larger."""
_RELAXED = MemorySemanticsAttr.of("None")
"""As in GLSL. lavapipe makes a barrier of a stronger order, and so loses updates in a branch."""
_ATOMIC_OPS = {
    **{"addi": "IAdd", "andi": "And", "ori": "Or", "xori": "Xor", "assign": "Exchange"},
    **{"maxs": "SMax", "maxu": "UMax", "mins": "SMin", "minu": "UMin"},
}


def _most_elements(b: KernelBuilder, sizes: Sequence[Index]) -> int:
    most = 1
    for size in sizes:
        most *= max(b.range_of(size)[1], 0)
    return most


@RULES("memref.alloc", "memref.alloca")
def _allocate(t: KernelTranslator, op: memref.AllocOp | memref.AllocaOp) -> Results:
    b, type = t.b, op.memref.type
    element, dynamic = llvm_type(type.element_type), iter(t.indices(op.dynamic_sizes))
    sizes = [size if size >= 0 else next(dynamic) for size in type.get_shape()]
    bounds = [b.range_of(size)[1] for size in sizes]
    if any(isinstance(size, SSAValue) and b.range_of(size)[1] >= 2**24 for size in sizes):
        raise Unsupported(
            "has a size that is only known at run time, but a kernel's memory is laid out before; "
            "make it static, bound it with affine.min, or pass the buffer as an argument"
        )
    length = b.range_of(layout_for(b, type, [max(bound, 0) for bound in bounds])[1])[1]
    is_shared = is_in_workgroup_memory(type)
    if not is_shared and b.loop_depth and t.symbols.rounds.outlives_its_round(op.memref):
        raise Unsupported(
            "makes a buffer that a later round of a loop may still use, but a kernel has only one; "
            "allocate two before the loop and swap them"
        )
    key, where = (op, "Workgroup") if is_shared else (b.site, "Function")
    name, size = op.memref.name_hint, length * bytes_in(element)
    if is_shared or t.spilled is None or size <= _SPILLED_BYTES:
        pointer = b.memory.root(key, name, where, size)
    else:
        binding, size = b.status_binding + 1 + len(t.spilled), -(-size // 8) * 8
        t.spilled[key] = size
        start = b.memory.root((key, size), name, "StorageBuffer", binding=binding)
        pointer = b.advance(start, b.mul(global_index(t), size), IntegerType(8))
    return [Buffer(element, pointer, pointer, 0, (), ()).with_layout(layout_for(b, type, sizes)[0])]


@RULES("memref.get_global")
def _get_global(t: KernelTranslator, op: memref.GetGlobalOp) -> Results:
    b, source = t.b, t.analysis.symbols.lookup(op, op.name_)
    if not isinstance(source, memref.GlobalOp) or source.type != op.memref.type:
        raise Unsupported(f"needs a memref.global {op.name_} of its type")
    element, name = llvm_type(source.type.element_type), source.sym_name.data
    size, value = source.type.element_count() * bytes_in(element), lower_global(source).value
    data = value.data.data if isinstance(value, DenseIntOrFPElementsAttr) else b""
    if is_in_workgroup_memory(source.type) and not data:
        pointer = b.memory.root(source, name, "Workgroup", size)
    elif source.constant is not None:
        pointer = b.memory.root(source, name, "Function", size, content=data)
    else:
        raise Unsupported(
            f"needs @{name} to keep its content, which only a kernel's arguments do; "
            "pass it as one, or make it constant"
        )
    return [contiguous(b, element, pointer, source.type.get_shape())]


@RULES("memref.view")
def _view(t: KernelTranslator, op: memref.ViewOp) -> Results | None:
    b, results = t.b, LLVM_RULES[op.name](t, op)
    view = results and results[0]
    assert isinstance(view, Buffer)
    start = b.static(b.bytes_into(as_pointer(view.aligned)))
    size = bytes_in(llvm_type(element_type(op.result.type.element_type)))
    if isinstance(start, SSAValue):
        is_aligned = b.equal(b.apply("and", start, size - 1), 0)
        b.require(is_aligned, op, f"starts at a byte that is no multiple of {size}; align it")
    return results


def _extent(b: KernelBuilder, buffer: Buffer) -> tuple[Index, Index]:
    """The bytes at which its lowest and its highest element start."""
    ends = [buffer.offset, buffer.offset]
    for size, stride in zip(buffer.sizes, buffer.strides, strict=True):
        span = b.mul(b.sub(size, 1), stride)
        ends = [
            b.add(end, b.apply(f"intr.s{m}", span, 0))
            for end, m in zip(ends, ("min", "max"), strict=True)
        ]
    low, high = (
        b.bytes_into(as_pointer(b.advance(buffer.aligned, end, buffer.element))) for end in ends
    )
    return low, high


def _copy_in_order(b: KernelBuilder, op: Operation, source: Buffer, target: Buffer) -> None:
    """Away from the target, which is right if both ascend through memory in the same steps."""
    (low, high), (other_low, other_high) = _extent(b, source), _extent(b, target)
    are_alike: list[Condition] = []
    reach: Index = 0
    for size, stride, other in zip(
        *(x[::-1] for x in (source.sizes, source.strides, target.strides)), strict=True
    ):
        ascends = b.apply("and", b.compare("eq", stride, other), b.compare("sgt", stride, reach))
        are_alike.append(b.apply("or", b.compare("sle", size, 1), ascends))
        reach = b.add(reach, b.mul(b.sub(size, 1), stride))
    apart = [b.compare("ult", high, other_low), b.compare("ult", other_high, low)]
    apart += [b.compare("ne", *(as_pointer(x.aligned).tag for x in (source, target)))]
    is_safe = b.select(
        b.all(are_alike), 1, b.fold("or", [*apart, b.compare("eq", b.product(source.sizes), 0)])
    )
    b.require(is_safe, op, "copies between views that overlap; go through another buffer")
    descends = b.compare("ugt", other_low, low)

    def copy(*indices: SSAValue) -> None:
        if len(indices) == len(source.sizes):
            b.store(b.load(source.address(b, indices), source.element), target.address(b, indices))
            return
        size = source.sizes[len(indices)]

        def step(index: SSAValue) -> None:
            copy(*indices, b.select(descends, b.sub(b.sub(size, 1), index), index))

        b.loop(size, step)

    copy()


@RULES("memref.copy")
def _copy(t: KernelTranslator, op: Operation) -> None:
    b, (source, target) = t.b, map(t.buffer, op.operands)
    pairs = zip(source.sizes, target.sizes, strict=True)
    sizes = [theirs if isinstance(theirs, int) else ours for ours, theirs in pairs]
    source, target = replace(source, sizes=sizes), replace(target, sizes=sizes)
    most = _most_elements(b, sizes)
    if set(as_pointer(source.aligned).roots).isdisjoint(as_pointer(target.aligned).roots):
        copy_disjoint(b, source, target)
    elif most * bytes_in(source.element) <= _STAGED_BYTES:
        staged = contiguous(b, source.element, b.stack(source.element, most), sizes)
        copy_disjoint(b, source, staged)
        copy_disjoint(b, staged, target)
    else:
        _copy_in_order(b, op, source, target)


def _update(
    b: KernelBuilder,
    pointer: SSAValue,
    type: Attribute,
    change: Callable[[SSAValue], SSAValue],
    instruction: tuple[str, SSAValue] | None = None,
) -> Results:
    """Replace an element by a `change` of it, and give the old value.

    With no `instruction` that does it, the bits are exchanged until no other worker came between.
    """
    bits = IntegerType(bits_in(type))

    def access(root: Root) -> Values:
        if root.storage_class == "Function":
            old = b.load(pointer, type)
            b.store(change(old), pointer)
            return [old]
        if bits.bitwidth not in (32, 64):
            raise Unsupported(f"updates {type}, but SPIR-V's atomics need 32 or 64 bits; widen it")
        root.is_read = root.is_written = True
        (cell,) = b.memory.cells(root, pointer, bits, exact=True)
        scope = ScopeAttr.of("Workgroup" if root.storage_class == "Workgroup" else "Device")

        def atomic(name: str, *operands: SSAValue, **semantics: Attribute) -> SSAValue:
            words = [b.emit("bitcast", [operand], bits) for operand in operands]
            return b.effect(
                f"Atomic{name}", cell, *words, type=bits, memory_scope=scope, **semantics
            )[0]

        def attempt(guess: SSAValue) -> Values:
            new = change(b.emit("bitcast", [guess], type))
            found = atomic(
                "CompareExchange", new, guess, equal_semantics=_RELAXED, unequal_semantics=_RELAXED
            )
            return [b.compare("ne", found, guess), found]

        if instruction is None:
            (old,) = b.repeat([atomic("Load", semantics=_RELAXED)], attempt)
        else:
            old = atomic(*instruction, semantics=_RELAXED)
        return [b.emit("bitcast", [old], type)]

    return [tuple(b.memory.each_root(pointer, access))]


@RULES("memref.atomic_rmw")
def _atomic(t: KernelTranslator, op: memref.AtomicRMWOp) -> Results:
    value, type = t.scalar(op.value), op.value.type
    if (kind := dict(enumerate(ATOMIC_KINDS)).get(op.kind.value.data)) is None:
        raise Unsupported("needs a known kind")
    if kind != "assign" and kind.endswith("f") != isinstance(type, AnyFloat):
        raise Unsupported(f"has a kind that does not work on {type}")

    def change(old: SSAValue) -> SSAValue:
        return value if kind == "assign" else combine(t, op, arith_name(kind), type, old, value)

    pointer = t.buffer(op.memref).address(t.b, t.indices(op.indices))
    instruction = (_ATOMIC_OPS[kind], value) if kind in _ATOMIC_OPS else None
    return _update(t.b, pointer, value.type, change, instruction)


@RULES("memref.generic_atomic_rmw")
def _generic_atomic(t: KernelTranslator, op: GenericAtomicRMWOp) -> Results:
    def change(old: SSAValue) -> SSAValue:
        (new,) = t.region(op.body, [(old,)], "memref.atomic_yield", op.result_types)
        assert isinstance(new, tuple)
        return new[0]

    pointer = t.buffer(op.memref).address(t.b, t.indices(op.indices))
    return _update(t.b, pointer, llvm_type(op.result.type), change)
