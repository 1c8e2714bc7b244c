"""Workgroup allocations as globals, which is how LLVM's GPU back ends take shared memory.

    %tile = memref.alloc() : memref<64xf32, #gpu.address_space<workgroup>>

becomes a `memref.get_global` of a new, uninitialized global of that type. The meaning is the same:
such an allocation is at one place for the whole workgroup, however often it runs. In a
`gpu.launch` it becomes one of the launch's `workgroup` buffers.
"""

from collections.abc import Iterable, Iterator
from itertools import count

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.gpu.attributes import WORKGROUP_SPACE, named_space
from pcf_xdsl.dialects.extensions.gpu.launch import WORKGROUP_BUFFERS, LaunchOp
from pcf_xdsl.dialects.extensions.memref.ops import allows_row_major
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import ancestors, rewriter_at, walk

Allocation = memref.AllocOp | memref.AllocaOp


def is_in_workgroup_memory(type: Attribute) -> bool:
    return isa(type, MemRefType) and named_space(type.memory_space) == WORKGROUP_SPACE


def workgroup_allocations(root: Operation) -> list[Allocation]:
    allocations = (op for op in walk(root) if isinstance(op, Allocation))
    return [op for op in allocations if is_in_workgroup_memory(op.memref.type)]


def _sizes(op: Allocation) -> list[Mixed]:
    dynamic = iter(op.dynamic_sizes)
    return [next(dynamic) if size == DYNAMIC_INDEX else size for size in op.memref.type.get_shape()]


def largest_shape(op: Allocation) -> list[int] | None:
    """None if a size has no known bound."""
    bounds = list(map(Indices().largest, _sizes(op)))
    return None if None in bounds else [bound or 0 for bound in bounds]


def _holder(op: Operation) -> Operation:
    """The function around `op`, beside which its global goes."""
    for outer in ancestors(op):
        if outer.has_trait(SymbolTable, value_if_unregistered=False):
            break
        op = outer
    return op


def _declare(op: Allocation, type: MemRefType, names: Iterator[str], symbols: Symbols) -> str:
    holder = _holder(op)
    assert holder.parent is not None
    name = next(name for name in names if name not in symbols.table(holder.parent))
    declared = memref.GlobalOp.get(StringAttr(name), type, UnitAttr())
    if op.alignment is not None:
        declared.properties["alignment"] = op.alignment
    declared.location = op.location
    Rewriter.insert_op(declared, InsertPoint.before(holder))
    return name


def _attribute(launch: LaunchOp, type: MemRefType) -> SSAValue:
    """A new workgroup buffer of the launch. A global would stay behind in the host's code."""
    stated = launch.attributes.get(WORKGROUP_BUFFERS)
    before = stated.value.data if isa(stated, IntegerAttr) else 0
    launch.attributes[WORKGROUP_BUFFERS] = IntegerAttr(before + 1, i64)
    return launch.body.blocks[0].insert_arg(type, launch.num_indices + before)


def _replace(op: Allocation, names: Iterator[str], symbols: Symbols) -> None:
    type, shape = op.memref.type, largest_shape(op)
    if shape is None:
        raise OpError(
            op,
            "allocates workgroup memory of a size that is only known at run time; "
            "allocate a constant size, and take a view of it",
        )
    if not allows_row_major(type):
        raise OpError(
            op, "allocates workgroup memory with a layout; allocate it plain, and take a view of it"
        )
    whole = MemRefType(type.element_type, shape, NoneAttr(), type.memory_space)
    rewriter = rewriter_at(op)
    code = Code(rewriter)
    if launch := next((outer for outer in ancestors(op) if isinstance(outer, LaunchOp)), None):
        buffer = _attribute(launch, whole)
    else:
        buffer = code.value(memref.GetGlobalOp(_declare(op, whole, names, symbols), whole))
    if whole != type:
        sizes, strides = _sizes(op), list[Mixed]()
        for dimension, stated in enumerate(type.get_strides() or ()):
            stride = code.product(sizes[dimension + 1 :])
            strides.append(code.index(stride) if stated is None else stated)
        offset = code.index(0) if type.get_offset() is None else 0
        buffer = code.value(
            memref.ReinterpretCastOp.from_dynamic(buffer, [offset], sizes, strides, type)
        )
    rewriter.replace(op, [], [buffer])


def make_globals(allocations: Iterable[Allocation]) -> None:
    """Replaces each of these workgroup allocations. Whatever frees one must go too."""
    names, symbols = (f"shared_{number}" for number in count()), Symbols()
    for op in allocations:
        _replace(op, names, symbols)


def make_all_globals(root: Operation) -> None:
    make_globals(workgroup_allocations(root))
    for op in [op for op in walk(root) if isinstance(op, memref.DeallocOp)]:
        if is_in_workgroup_memory(op.memref.type):
            rewriter_at(op).erase(op)


def make_globals_in_kernels(allocations: Iterable[Allocation]) -> None:
    """Only in code that is headed for MLIR's GPU pipeline, which would `malloc` for each thread."""
    make_globals(
        op
        for op in allocations
        if is_in_workgroup_memory(op.memref.type)
        and any(outer.name in ("gpu.module", "gpu.launch") for outer in ancestors(op))
        and largest_shape(op) is not None
    )
