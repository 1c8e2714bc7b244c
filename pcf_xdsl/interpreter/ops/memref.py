"""The memref dialect, and the ops that copy between a memref and a tensor."""

from collections.abc import Sequence
from itertools import repeat
from math import prod
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, NoneAttr
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, Unsupported, shape_text
from pcf_xdsl.interpreter.machine import ALLOCAS, Machine
from pcf_xdsl.interpreter.memory import Window, row_major
from pcf_xdsl.interpreter.ops.arith import BINARY, value_of
from pcf_xdsl.interpreter.ops.tensor import check_shape, groups_of
from pcf_xdsl.interpreter.steps import (
    Action,
    Function,
    Unary,
    Values,
    action,
    function,
    kept_dimensions,
    reader,
    shape_of,
    shape_reader,
    slice_reader,
)
from pcf_xdsl.interpreter.workers import Env
from pcf_xdsl.support.mixed import merge_mixed

# In the order of MLIR's numbers for the kinds of memref.atomic_rmw.
_ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui"),
    *("minimumf", "minnumf", "minsi", "minui", "mulf", "muli", "ori", "xori"),
)


@action(memref.AllocOp, memref.AllocaOp)
def define_alloc(machine: Machine, op: memref.AllocOp | memref.AllocaOp) -> Action:
    result, shape = op.memref, shape_reader(op.memref.type, op.dynamic_sizes)
    space = result.type.memory_space if isa(result.type, MemRefType) else NoneAttr()
    has_layout = isa(result.type, MemRefType) and not isinstance(result.type.layout, NoneAttr)
    sharers = [] if isinstance(space, NoneAttr) else machine.grid.sharers(space)
    on_stack = isinstance(op, memref.AllocaOp) and not sharers

    def allocate(env: Env) -> Values:
        outside_in = reversed(machine.scheduler.current.lineage())
        member = next((w for w in outside_in if w.team and any(map(w.team.is_of, sharers))), None)
        made = machine.allocate(result, shape(env), member, bool(sharers))
        if has_layout:
            made.buffer.base = None
        if on_stack:
            env[ALLOCAS].append(made)
        return [made]

    return allocate


@action(memref.AllocaScopeOp)
def define_alloca_scope(machine: Machine, op: memref.AllocaScopeOp) -> Action:
    return lambda env: machine.run_with_own_stack(op.scope, (), env, op)


@action(memref.DeallocOp)
def define_dealloc(machine: Machine, op: memref.DeallocOp) -> Action:
    return lambda env: env[id(op.memref)].free(op)


@function(memref.GetGlobalOp)
def define_get_global(machine: Machine, op: memref.GetGlobalOp) -> Function:
    declared = machine.symbols.lookup_nearest_symbol_from(op, op.name_)
    if not isinstance(declared, memref.GlobalOp):
        raise Unsupported(f"there is no memref.global {op.name_}")
    if declared not in machine.globals:
        made = machine.globals[declared] = machine.memory.allocate(
            op.memref, shape_of(declared.type)
        )
        buffer = made.buffer
        buffer.name, buffer.is_read_only = str(op.name_), declared.constant is not None
        if isinstance(declared.initial_value, DenseIntOrFPElementsAttr):
            made.window.put(buffer.data, value_of(declared.initial_value, declared.type))
            buffer.defined = None
    return lambda: machine.globals[declared]


@function(memref.LoadOp)
def define_load(machine: Machine, op: memref.LoadOp) -> Function:
    def load(source: MemRef, *indices: int) -> Any:
        return source.load_at(op, source.position(indices))

    return load


@action(memref.StoreOp)
def define_store(machine: Machine, op: memref.StoreOp) -> Action:
    value, dest, indices = id(op.value), id(op.memref), reader(op.indices)
    return lambda env: env[dest].store_at(op, env[dest].position(indices(env)), env[value])


@function(memref.AtomicRMWOp)
def define_atomic_rmw(machine: Machine, op: memref.AtomicRMWOp) -> Function:
    if not 0 <= op.kind.value.data < len(_ATOMIC_KINDS):
        raise Unsupported(f"there is no atomic update of kind {op.kind.value.data}")
    kind, element = _ATOMIC_KINDS[op.kind.value.data], element_of(op.result.type)
    if kind != "assign" and kind.endswith("f") != element.is_float:
        raise Unsupported(f"{kind} does not apply to {element.type}")
    combine = None if kind == "assign" else BINARY[kind](element)

    def update(value: Any, dest: MemRef, *indices: int) -> Any:
        position = dest.position(indices)
        return dest.update_at(op, position, lambda old: combine(old, value) if combine else value)

    return update


@action(memref.CopyOp)
def define_copy(machine: Machine, op: Operation) -> Action:
    operands = reader(op.operands)

    def copy(env: Env) -> Values:
        source, dest = operands(env)
        dest.scatter(op, dest.window, source.copy_out(op, source.window))
        return ()

    return copy


@function("iree_codegen.load_from_buffer", "bufferization.to_tensor")
def define_to_tensor(machine: Machine, op: Operation) -> Function:
    def to_tensor(source: MemRef) -> Any:
        check_shape(source.shape, op.result_types[0])
        return source.copy_out(op, source.window)

    return to_tensor


@action("iree_codegen.store_to_buffer")
def define_store_to_buffer(machine: Machine, op: Operation) -> Action:
    source, dest = map(id, op.operands)
    return lambda env: env[dest].scatter(op, env[dest].window, env[source])


@function("bufferization.to_buffer")
def define_to_buffer(machine: Machine, op: Operation) -> Unary:
    return lambda source: machine.memory.holding(op.results[0], source)


@function(memref.RankOp)
def define_rank(machine: Machine, op: Operation) -> Unary:
    return lambda source: len(source.shape)


@action(memref.SubviewOp)
def define_subview(machine: Machine, op: memref.SubviewOp) -> Action:
    source, slice = id(op.source), slice_reader(op)
    kept = kept_dimensions(op.static_sizes, op.result.type)

    def subview(env: Env) -> Values:
        window = env[source].slice(*slice(env)).window.keep(kept)
        check_shape(window.shape, op.result.type)
        return [env[source].view(window)]

    return subview


def _base_of(source: MemRef) -> int:
    if source.buffer.base is None:
        raise Unsupported(
            f"{source.buffer.name} is not laid out as its type says; use the default layout, "
            "and for an argument a C-contiguous array"
        )
    return source.buffer.base


@action(memref.ExtractStridedMetaDataOp)
def define_extract_strided_metadata(machine: Machine, op: Operation) -> Action:
    # A subview cannot tell which of two dimensions of size 1 it has dropped, but its type can.
    type = op.operand_types[0]
    stated = (type.get_strides() if isa(type, MemRefType) else None) or repeat(None)

    def extract(env: Env) -> Values:
        source: MemRef = env[id(op.operands[0])]
        window, base = source.window, _base_of(source)
        strides = [known or stride for known, stride in zip(stated, window.strides, strict=False)]
        return [source.view(Window(base, ())), window.offset - base, *window.shape, *strides]

    return extract


@action(memref.ReinterpretCastOp)
def define_reinterpret_cast(machine: Machine, op: memref.ReinterpretCastOp) -> Action:
    if len(op.static_offsets) != 1 or len(op.static_sizes) != len(op.static_strides):
        raise Unsupported("it needs one offset, and a stride for each size")
    layout = slice_reader(op)

    def reinterpret(env: Env) -> Values:
        source: MemRef = env[id(op.source)]
        (offset,), shape, strides = layout(env)
        window = Window(_base_of(source) + offset, shape, strides)
        (low, high), (start, end) = window.extent(), source.buffer.layout.extent()
        if min(shape, default=0) < 0 or (low < high and not start <= low < high <= end):
            raise Fault(
                f"is out of bounds: the view reaches past {source.buffer.name}", OutOfBounds
            )
        return [source.view(window)]

    return reinterpret


def _run_of(window: Window, dimensions: Sequence[int]) -> tuple[int, int]:
    """The size and stride of one dimension that walks through several."""
    parts = [(window.shape[d], window.strides[d]) for d in dimensions if window.shape[d] != 1]
    size, stride = prod(size for size, _ in parts), parts[-1][1] if parts else 1
    wanted = [step * stride for step in row_major([size for size, _ in parts])]
    if size and wanted != [stride for _, stride in parts]:
        raise Fault(f"collapses the dimensions {list(dimensions)}, which are not contiguous")
    return size, stride


@function(memref.CollapseShapeOp)
def define_collapse_shape(machine: Machine, op: memref.CollapseShapeOp) -> Function:
    groups = groups_of(op)

    def collapse(source: MemRef) -> MemRef:
        runs = [_run_of(source.window, group) for group in groups]
        shape, strides = [size for size, _ in runs], [stride for _, stride in runs]
        return source.view(Window(source.window.offset, shape, strides))

    return collapse


@action(memref.ExpandShapeOp)
def define_expand_shape(machine: Machine, op: memref.ExpandShapeOp) -> Action:
    groups, sizes = groups_of(op), reader(merge_mixed(op.static_output_shape, op.output_shape))

    def expand(env: Env) -> Values:
        source: MemRef = env[id(op.src)]
        shape, strides = sizes(env), list[int]()
        for group, size, stride in zip(groups, source.shape, source.window.strides, strict=True):
            parts = [shape[dimension] for dimension in group]
            if prod(parts) != size or min(parts) < 0:
                raise Fault(f"cannot make {shape_text(parts)} elements of {size}")
            strides += (step * stride for step in row_major(parts))
        return [source.view(Window(source.window.offset, shape, strides or None))]

    return expand
