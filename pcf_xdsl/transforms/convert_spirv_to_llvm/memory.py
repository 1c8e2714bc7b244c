"""Variables, access chains, loads, stores and atomics."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i1, i8, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.builders.llvm.types import byte_array
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.extensions.llvm.memory import ORDERINGS, RMW_KINDS
from pcf_xdsl.dialects.spirv.access import AccessOp, CopyMemoryOp
from pcf_xdsl.dialects.spirv.atomics import (
    AtomicAccessOp,
    AtomicCompareOp,
    AtomicLoadOp,
    AtomicStoreOp,
)
from pcf_xdsl.dialects.spirv.attributes import MemoryAccessAttr
from pcf_xdsl.dialects.spirv.constraints import pointee_of
from pcf_xdsl.dialects.spirv.memory import ArrayLengthOp, constant_index
from pcf_xdsl.dialects.spirv.types import scalar_of, shaped_like
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import Host
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import Layout, layout_of, value_type

_UPDATES = {
    "AtomicIAdd": "add",
    "AtomicIIncrement": "add",
    "AtomicISub": "sub",
    "AtomicIDecrement": "sub",
    "AtomicAnd": "_and",
    "AtomicOr": "_or",
    "AtomicXor": "_xor",
    "AtomicSMax": "max",
    "AtomicSMin": "min",
    "AtomicUMax": "umax",
    "AtomicUMin": "umin",
    "AtomicExchange": "xchg",
    "EXT.AtomicFAdd": "fadd",
    "EXT.AtomicFMin": "fmin",
    "EXT.AtomicFMax": "fmax",
}
# No scope or semantics of SPIR-V asks for more.
_STRONGEST = IntegerAttr(ORDERINGS["seq_cst"], i64)


@dataclass(frozen=True)
class Place:
    """What a pointer points to, and for an access chain how far that is from its base."""

    layout: Layout
    offset: int = 0
    strides: tuple[tuple[int, int], ...] = ()
    """The position of each index that is not a constant, with its stride."""


def _place_of(pointer: SSAValue) -> Place:
    chain = pointer.owner
    if not isinstance(chain, spirv.AccessChainOp):
        return Place(layout_of(pointee_of(pointer.type)))
    layout, offset = _place_of(chain.base).layout, 0
    strides: list[tuple[int, int]] = []
    for position, index in enumerate(map(constant_index, chain.indices)):
        if layout.element is None:
            distance, layout = layout.parts[index or 0]
            offset += distance
            continue
        if index is None:
            strides.append((position, layout.stride))
        else:
            offset += index * layout.stride
        layout = layout.element
    return Place(layout, offset, tuple(strides))


def places_of(op: Operation) -> list[Place]:
    """The places that the op makes or accesses, which only its SPIR-V types can tell."""
    match op:
        case spirv.AccessChainOp():
            place = _place_of(op.pointer)
            # The layout of a matrix is in the struct around it, and not in a pointer's type.
            if place.layout != layout_of(op.pointer.type.pointee):
                for use in op.pointer.uses:
                    followed = isinstance(use.operation, AccessOp | spirv.AccessChainOp)
                    if not followed or (use.index and isinstance(use.operation, spirv.StoreOp)):
                        raise Unsupported(
                            f"points into a matrix with a layout of its own, which "
                            f"'{use.operation.name}' would lose; pass the loaded value instead"
                        )
            return [place]
        case spirv.VariableOp():
            if (place := _place_of(op.pointer)).layout.open_ended:
                raise Unsupported("cannot hold a runtime array; give the array a size")
            return [place]
        case spirv.LoadOp() | spirv.StoreOp() | ArrayLengthOp():
            return [_place_of(op.pointer)]
        case CopyMemoryOp():
            value_type(pointee_of(op.source.type))
            return [_place_of(op.target), _place_of(op.source)]
        case _:
            return []


def _in_memory(type: Attribute) -> Attribute:
    return shaped_like(type, i8) if scalar_of(type) == i1 else type


def allocate(b: LLVMBuilder, layout: Layout) -> SSAValue:
    type = _in_memory(layout.type) if layout.is_one_access else byte_array(layout.size)
    return b.stack(type, alignment=layout.boundary)


def _access_properties(layout: Layout, volatile: bool) -> dict[str, Attribute]:
    alignment: dict[str, Attribute] = {"alignment": IntegerAttr(layout.alignment, i64)}
    return alignment | {"volatile_": UnitAttr()} if volatile else alignment


def load(b: LLVMBuilder, pointer: SSAValue, layout: Layout, volatile: bool = False) -> SSAValue:
    if not layout.is_one_access:
        parts = [
            load(b, b.advance(pointer, at, i8, in_bounds=False), part, volatile)
            for at, part in layout.parts
        ]
        return b.aggregate(layout.type, parts)
    type = _in_memory(layout.type)
    value = b.emit("load", [pointer], type, **_access_properties(layout, volatile))
    return value if type == layout.type else b.compare("ne", value, 0)


def store(
    b: LLVMBuilder, pointer: SSAValue, layout: Layout, value: SSAValue, volatile: bool = False
) -> None:
    """Writes the scalars only, since the gaps between them may belong to something else."""
    if not layout.is_one_access:
        for index, (at, part) in enumerate(layout.parts):
            store(
                b,
                b.advance(pointer, at, i8, in_bounds=False),
                part,
                b.member(value, index),
                volatile,
            )
        return
    if scalar_of(value.type) == i1:
        value = b.resize(value, i8)
    b.append(create("store", [value, pointer], None, **_access_properties(layout, volatile)))


def scalar_places(layout: Layout, offset: int = 0) -> Iterator[tuple[int, Layout]]:
    if layout.element is None and layout.members is None:
        yield offset, layout
    for at, part in layout.parts:
        yield from scalar_places(part, offset + at)


def _is_volatile(op: Operation) -> bool:
    return any(isinstance(p, MemoryAccessAttr) and "Volatile" in p for p in op.properties.values())


def _atomic(b: LLVMBuilder, op: AtomicAccessOp) -> list[SSAValue]:
    pointer, *operands = op.operands
    type = (op.results or operands)[0].type
    ordered = _access_properties(layout_of(type), False) | {"ordering": _STRONGEST}
    if isinstance(op, AtomicLoadOp):
        return [b.emit("load", [pointer], type, **ordered)]
    if isinstance(op, AtomicStoreOp):
        b.append(create("store", [op.value, pointer], None, **ordered))
        return []
    if isinstance(op, AtomicCompareOp):
        pair = llvm.LLVMStructType.from_type_list([type, i1])
        orderings = {"success_ordering": _STRONGEST, "failure_ordering": _STRONGEST}
        outcome = b.emit("cmpxchg", [pointer, op.comparator, op.value], pair, **orderings)
        return [b.member(outcome, 0)]
    value = operands[0] if operands else b.constant(1, type)
    kind = IntegerAttr(RMW_KINDS[_UPDATES[op.name.removeprefix("spirv.")]], i64)
    return [b.emit("atomicrmw", [pointer, value], type, bin_op=kind, ordering=_STRONGEST)]


@dataclass(frozen=True)
class LowerMemory(RewritePattern):
    """Expects LLVM types on the op, and the `places_of` that it had before it got them."""

    places: Mapping[Operation, list[Place]]
    entry: Block
    """The function's first block."""
    host: Host

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        b = LLVMBuilder(rewriter.insert)
        if isinstance(op, AtomicAccessOp):
            rewriter.replace(op, (), _atomic(b, op))
        elif op in self.places:
            rewriter.replace(op, (), self._results(op, b, *self.places[op]))

    def _results(
        self, op: Operation, b: LLVMBuilder, place: Place, source: Place | None = None
    ) -> list[SSAValue]:
        layout, volatile = place.layout, _is_volatile(op)
        match op:
            case spirv.VariableOp():
                # One slot for all trips of a loop, but initialized on each of them.
                at_entry = rewriter_at(op)
                at_entry.insertion_point = InsertPoint.at_start(self.entry)
                pointer = allocate(LLVMBuilder(at_entry.insert), layout)
                if op.initializer is not None:
                    store(b, pointer, layout, op.initializer)
                return [pointer]
            case spirv.AccessChainOp():
                pointer = b.advance(op.base, place.offset, i8, in_bounds=False)
                for position, stride in place.strides:
                    pointer = b.advance(
                        pointer, op.indices[position], byte_array(stride), in_bounds=False
                    )
                return [pointer]
            case ArrayLengthOp():
                offset, array = layout.parts[-1]
                size = self.host.ask(b, "buffer_size", i64, op.pointer)
                count = b.apply("udiv", b.apply("intr.usub.sat", size, offset), array.stride or 1)
                return [b.resize(b.apply("intr.umin", count, 2**32 - 1), op.result.type)]
            case spirv.LoadOp():
                return [load(b, op.pointer, layout, volatile)]
            case _:
                pointer, value = op.operands
                if source is not None:
                    value = load(b, value, source.layout, volatile)
                store(b, pointer, layout, value, volatile)
                return []
