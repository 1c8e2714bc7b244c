"""The memref ops that make, free, read and write buffers."""

from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr, MemRefType, NoneAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.gpu import AddressSpace, AddressSpaceAttr
from pcf_xdsl.dialects.extensions.memref import GenericAtomicRMWOp, ReallocOp
from pcf_xdsl.dialects.extensions.memref.atomics import ATOMIC_KINDS, arith_name
from pcf_xdsl.dialects.extensions.memref.ops import allows_row_major
from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault, Unsupported
from pcf_xdsl.interpreter.machine import ALLOCAS, Machine, team_of
from pcf_xdsl.interpreter.ops.arith import BINARY, value_of
from pcf_xdsl.interpreter.steps import (
    Action,
    Function,
    Values,
    action,
    function,
    reader,
    shape_of,
    shape_reader,
)
from pcf_xdsl.interpreter.workers import Env, Home, Worker

_PRIVATE = AddressSpaceAttr(AddressSpace.PRIVATE)


def has_own_layout(type: Attribute) -> bool:
    """Whether a new buffer, which is always row-major here, is not laid out as `type` says."""
    return isa(type, MemRefType) and not allows_row_major(type)


def _member_among(machine: Machine, scopes: list[ScopeAttr]) -> Worker | None:
    """The outermost worker of one of the scopes that the current worker is or descends from."""
    outside_in = reversed(machine.scheduler.current.lineage())
    return next((w for w in outside_in if w.team and any(map(w.team.is_of, scopes))), None)


@action(memref.AllocOp, memref.AllocaOp)
def define_alloc(machine: Machine, op: memref.AllocOp | memref.AllocaOp) -> Action:
    result, shape = op.memref, shape_reader(op.memref.type, op.dynamic_sizes)
    space = result.type.memory_space if isa(result.type, MemRefType) else NoneAttr()
    has_layout = has_own_layout(result.type)
    sharers = [] if isinstance(space, NoneAttr) else machine.grid.sharers(space)
    on_stack = isinstance(op, memref.AllocaOp) and not sharers
    home = Home.PRIVATE if space == _PRIVATE else Home.STACK if on_stack else None

    def allocate(env: Env) -> Values:
        made = machine.allocate(result, shape(env), _member_among(machine, sharers), bool(sharers))
        if has_layout:
            made.buffer.base = None
        made.buffer.home = home or made.buffer.home
        if on_stack:
            made.buffer.place = "on the stack"
            env[ALLOCAS].append(made)
        return [made]

    return allocate


@action(memref.AllocaScopeOp)
def define_alloca_scope(machine: Machine, op: memref.AllocaScopeOp) -> Action:
    return lambda env: machine.run_with_own_stack(op.scope, (), env, op)


def free(op: Operation, view: MemRef) -> Values:
    name, place = view.buffer.name, view.buffer.place
    if place:
        raise Fault(f"frees {name}, which is {place}; only a heap buffer can be freed", buffer=name)
    view.free(op)
    return ()


@action(memref.DeallocOp)
def define_dealloc(machine: Machine, op: memref.DeallocOp) -> Action:
    return lambda env: free(op, env[id(op.memref)])


@action(ReallocOp)
def define_realloc(machine: Machine, op: ReallocOp) -> Action:
    """It always moves the buffer, so a later use of the source is found."""
    shape = shape_reader(op.result.type, op.operands[1:])

    def reallocate(env: Env) -> Values:
        old: MemRef = env[id(op.source)]
        new = machine.memory.allocate(op.result, shape(env))
        old_part, new_part = (
            each.slice([0], [min(*old.shape, *new.shape)], [1]) for each in (old, new)
        )
        new.scatter(op, new_part.window, old.copy_out(op, old_part.window))
        free(op, old)
        return [new]

    return reallocate


@function(memref.GetGlobalOp)
def define_get_global(machine: Machine, op: memref.GetGlobalOp) -> Function:
    declared = machine.symbols.lookup_nearest_symbol_from(op, op.name_)
    if not isinstance(declared, memref.GlobalOp):
        raise Unsupported(f"there is no memref.global {op.name_}")
    sharers = machine.grid.sharers(declared.type.memory_space)

    def make(workgroup: Worker | None = None) -> MemRef:
        made = machine.memory.allocate(op.memref, shape_of(declared.type))
        buffer = made.buffer
        buffer.name, buffer.is_read_only = str(op.name_), declared.constant is not None
        buffer.place = "a global"
        if workgroup is not None:
            buffer.owner, buffer.is_static, buffer.home = workgroup, True, Home.WORKGROUP
        if isinstance(declared.initial_value, DenseIntOrFPElementsAttr | DenseResourceAttr):
            made.window.put(buffer.data, value_of(declared.initial_value, declared.type))
            buffer.defined = None
        return made

    def of_this_workgroup() -> MemRef:
        member = _member_among(machine, sharers)
        workgroup = team_of(member).parent if member else machine.scheduler.current
        if workgroup.team is None:
            return machine.globals[declared]
        return machine.shared(workgroup, (declared, workgroup), lambda: make(workgroup))

    if declared not in machine.globals:
        machine.globals[declared] = make()
    return of_this_workgroup if sharers else lambda: machine.globals[declared]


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
    if not 0 <= op.kind.value.data < len(ATOMIC_KINDS):
        raise Unsupported(f"there is no atomic update of kind {op.kind.value.data}")
    kind, element = arith_name(ATOMIC_KINDS[op.kind.value.data]), element_of(op.result.type)
    if kind != "assign" and kind.endswith("f") != element.is_float:
        raise Unsupported(f"{kind} does not apply to {element.type}")
    combine = None if kind == "assign" else BINARY[kind](element)

    def update(value: Any, dest: MemRef, *indices: int) -> Any:
        position = dest.position(indices)
        return dest.update_at(op, position, lambda old: combine(old, value) if combine else value)

    return update


@action(GenericAtomicRMWOp)
def define_generic_atomic_rmw(machine: Machine, op: GenericAtomicRMWOp) -> Action:
    indices = reader(op.indices)

    def update(env: Env) -> Values:
        dest: MemRef = env[id(op.memref)]
        position = dest.position(indices(env))
        while True:
            # Another worker may get a turn while the body runs.
            old = dest.update_at(op, position, lambda same: same)
            (new,) = machine.run_region(op.body, [old], env)
            if _swaps(op, dest, position, old, new):
                return [old]

    return update


def _swaps(op: Operation, dest: MemRef, position: int, old: Any, new: Any) -> bool:
    """Compare and exchange."""
    bits = dest.element.to_bits
    found = dest.update_at(op, position, lambda now: new if bits(now) == bits(old) else now)
    return bits(found) == bits(old)


@action("memref.prefetch", "affine.prefetch")
def define_prefetch(machine: Machine, op: Operation) -> Action:
    """A hint, which may well name an element past the end."""
    return lambda env: ()


@action(memref.CopyOp)
def define_copy(machine: Machine, op: Operation) -> Action:
    operands = reader(op.operands)

    def copy(env: Env) -> Values:
        source, dest = operands(env)
        dest.scatter(op, dest.window, source.copy_out(op, source.window))
        return ()

    return copy
