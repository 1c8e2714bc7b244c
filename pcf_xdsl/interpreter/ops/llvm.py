"""The scalar ops of the llvm dialect, most of which are arith's under other names.

A pointer is a memref whose offset is the element that it points at. So memory keeps the type that
it was allocated with, and accesses through pointers are checked like any others.
"""

from typing import Any

import numpy as np
from xdsl.dialects import llvm
from xdsl.ir import Attribute, Operation

from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.machine import ALLOCAS, Machine
from pcf_xdsl.interpreter.memory import Window, out_of_bounds
from pcf_xdsl.interpreter.ops import arith
from pcf_xdsl.interpreter.steps import Action, Function, Values, action, function, reader
from pcf_xdsl.interpreter.workers import Env

_BINARY = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"f{name}": f"{name}f" for name in ("add", "sub", "mul", "div", "rem")},
    **{f"{sign}{name}": f"{name}{sign}i" for name in ("div", "rem") for sign in "su"},
    **{f"intr.{sign}{name}": f"{name}{sign}i" for name in ("min", "max") for sign in "su"},
    **{f"intr.{name}": f"{name}f" for name in ("minimum", "maximum", "minnum", "maxnum")},
    **{"lshr": "shrui", "ashr": "shrsi"},
}
_CASTS = {
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui", "bitcast")},
    **{"sext": "extsi", "zext": "extui", "trunc": "trunci", "fpext": "extf", "fptrunc": "truncf"},
}


@function(*(f"llvm.{name}" for name in _BINARY))
def define_binary(machine: Machine, op: Operation) -> Function:
    return arith.binary(machine, op, _BINARY[op.name.removeprefix("llvm.")])


@function(*(f"llvm.{name}" for name in _CASTS))
def define_cast(machine: Machine, op: Operation) -> Function:
    return arith.convert(machine, op, _CASTS[op.name.removeprefix("llvm.")])


@function(llvm.ConstantOp)
def define_constant(machine: Machine, op: llvm.ConstantOp) -> Function:
    value = arith.value_of(op.value, op.result.type)
    return lambda: value


@function("llvm.freeze")
def define_freeze(machine: Machine, op: Operation) -> Function:
    def freeze(value: Any) -> Any:
        return value  # Poison is already some value of its type.

    return freeze


@function(llvm.ICmpOp)
def define_icmp(machine: Machine, op: llvm.ICmpOp) -> Function:
    return arith.compare_integers(machine, op, op.predicate.value.data)


@function(llvm.FCmpOp)
def define_fcmp(machine: Machine, op: llvm.FCmpOp) -> Function:
    return arith.compare_floats(machine, op, op.predicate.value.data)


def _flattened(type: Attribute) -> tuple[list[int], Attribute]:
    """The sizes of nested arrays, and the scalar type in them."""
    sizes: list[int] = []
    while isinstance(type, llvm.LLVMArrayType):
        sizes.append(type.size.data)
        type = type.type
    return sizes, type


@action(llvm.AllocaOp)
def define_alloca(machine: Machine, op: llvm.AllocaOp) -> Action:
    sizes, scalar = _flattened(op.elem_type or op.res.type)

    def allocate(env: Env) -> Values:
        count = env[id(op.size)]
        made = machine.memory.allocate(op.res, sizes if count == 1 else [count, *sizes], scalar)
        env[ALLOCAS].append(made)
        return [made]

    return allocate


@function(llvm.AddressOfOp)
def define_address_of(machine: Machine, op: llvm.AddressOfOp) -> Function:
    declared = machine.symbols.lookup_nearest_symbol_from(op, op.global_name)
    if not isinstance(declared, llvm.GlobalOp):
        raise Unsupported(f"there is no llvm.mlir.global {op.global_name}")
    if declared not in machine.globals:
        sizes, scalar = _flattened(declared.global_type)
        made = machine.memory.allocate(op.result, sizes, scalar)
        buffer = made.buffer
        buffer.name, buffer.is_read_only = str(op.global_name), declared.constant is not None
        if declared.value is not None:
            buffer.data[:], buffer.defined = np.ravel(arith.value_of(declared.value, scalar)), None
        elif [inner.name for inner in declared.body.walk()] == ["llvm.mlir.zero", "llvm.return"]:
            buffer.defined = None
        elif declared.body.blocks:
            raise Unsupported(f"the initializer of {buffer.name} is neither a value nor zero")
        machine.globals[declared] = made
    return lambda: machine.globals[declared]


@action(llvm.GEPOp)
def define_gep(machine: Machine, op: llvm.GEPOp) -> Action:
    sizes, scalar = _flattened(op.elem_type)
    dynamic, static = iter(op.ssa_indices), op.rawConstantIndices.get_values()
    indices = reader([next(dynamic) if i == llvm.GEP_USE_SSA_VAL else i for i in static])
    strides = [stride * _bytes(scalar) for stride in Window(0, [1, *sizes]).strides]

    def move(env: Env) -> Values:
        pointer: MemRef = env[id(op.ptr)]
        distance = sum(i * stride for i, stride in zip(indices(env), strides, strict=False))
        elements, rest = divmod(distance, _bytes(pointer.buffer.element.type))
        if rest:
            raise Unsupported(f"it points into the middle of an element of {pointer.buffer.name}")
        return [pointer.view(Window(pointer.window.offset + elements, ()))]

    return move


def _bytes(type: Attribute) -> int:
    return -(-element_of(type).width // 8)


def _position(pointer: MemRef, type: Attribute) -> int:
    buffer, position = pointer.buffer, pointer.window.offset
    if buffer.element.type != type:
        raise Unsupported(
            f"it accesses {buffer.name}, which holds {buffer.element.type}, as {type}"
        )
    start, end = buffer.layout.extent()
    if not start <= position < end:
        raise out_of_bounds([position - start], [end - start], buffer.name)
    return position


@function(llvm.LoadOp)
def define_load(machine: Machine, op: Operation) -> Function:
    def load(pointer: MemRef) -> Any:
        return pointer.load_at(op, _position(pointer, op.result_types[0]))

    return load


@action(llvm.StoreOp)
def define_store(machine: Machine, op: llvm.StoreOp) -> Action:
    value, pointer, type = id(op.value), id(op.ptr), op.value.type
    return lambda env: env[pointer].store_at(op, _position(env[pointer], type), env[value])
