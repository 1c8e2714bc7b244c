"""IREE's dispatches and globals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import Float32Type, IndexType, TensorType, i8, i32
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree import amdgpu, hal, hints, tensor_ext, util
from pcf_xdsl.dialects.iree.dispatch import Dispatch, Launch, element_bytes, plain_type
from pcf_xdsl.dialects.iree.globals import GlobalAddressOp, LoadIndirectOp, StoreIndirectOp
from pcf_xdsl.dialects.iree.opaque import OpaqueAttr
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.byte_views import view_bytes
from pcf_xdsl.interpreter.elements import element_of, is_scalar
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, Unsupported, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.ops.arith import value_of
from pcf_xdsl.interpreter.ops.tensor import check_shape
from pcf_xdsl.interpreter.steps import (
    Action,
    Function,
    Values,
    action,
    function,
    reader,
    shape_of,
    shape_reader,
    slice_reader,
)
from pcf_xdsl.interpreter.workers import Env
from pcf_xdsl.support.rewriting import ancestors


def bind(machine: Machine, dispatch: Dispatch, arguments: Values) -> None:
    """Make the dispatch's ops find these bindings and push constants."""
    for number, subspans in enumerate(dispatch.subspans):
        for op in subspans:
            machine.globals[op] = arguments[number], dispatch.is_whole(number)
    for op in dispatch.constants:
        machine.globals[op] = arguments[len(dispatch.subspans) + op.ordinal.value.data]


def _bound(machine: Machine, op: Operation) -> Any:
    if op not in machine.globals:
        raise Unsupported("it belongs to a dispatch, which no function can call; run that itself")
    return machine.globals[op]


@action(hal.SubspanOp)
def define_subspan(machine: Machine, op: hal.SubspanOp) -> Action:
    (binding, is_whole), type = _bound(machine, op), plain_type(op)
    sizes, offset = shape_reader(type, op.dynamic_sizes), reader([op.byte_offset or 0])
    if not is_whole:
        element_bytes(op)
        return lambda env: [view_bytes(binding, offset(env)[0], sizes(env), type)]

    def whole(env: Env) -> Values:
        if tuple(shape := sizes(env)) != binding.shape:
            raise Fault(
                f"computes the shape {shape_text(shape)} from the push constants, "
                f"but {binding.name} has the shape {shape_text(binding.shape)}",
                OutOfBounds,
                binding.name,
            )
        return [binding]

    return whole


@function(hal.ConstantLoadOp)
def define_constant_load(machine: Machine, op: hal.ConstantLoadOp) -> Function:
    value, type = _bound(machine, op), op.result.type
    if isinstance(type, IndexType):
        value %= 2**32
    elif isinstance(type, Float32Type):
        value = np.int32(value).view(np.float32).item()
    elif type != i32:
        raise Unsupported(f"a push constant has 32 bits, so it is no {type}; load an i32")
    return lambda: value


@function(hal.WorkgroupSizeOp)
def define_workgroup_size(machine: Machine, op: hal.WorkgroupSizeOp) -> Function:
    around = next((outer for outer in ancestors(op) if "function_type" in outer.properties), op)
    if (sizes := Launch.of(around).workgroup_size) is None:
        raise Unsupported("no size is stated; give the export a workgroup_size")
    return lambda: (*sizes, 1, 1, 1)[op.dimension.value.data]


@action(tensor_ext.LoadOp, tensor_ext.StoreOp)
def define_slice(machine: Machine, op: tensor_ext.LoadOp | tensor_ext.StoreOp) -> Action:
    where, kept = slice_reader(op), op.kept_dimensions or []

    def move(env: Env) -> Values:
        binding: MemRef = env[id(op.binding)]
        window = binding.slice(*where(env)).window.keep(kept)
        if isinstance(op, tensor_ext.StoreOp):
            binding.scatter(op, window, env[id(op.tensor)])
            return ()
        check_shape(window.shape, op.tensor.type)
        return [binding.copy_out(op, window)]

    return move


@action(amdgpu.FatRawBufferCastOp)
def define_cast(machine: Machine, op: amdgpu.FatRawBufferCastOp) -> Action:
    if op.valid_bytes is not None:
        raise Unsupported("it has validBytes; dump the dispatch after an earlier pass")
    return reader([op.source])


@action(
    *(hints.BufferResourceCastOp, hints.FusionBarrierOp, hints.IndexHintOp, hints.SwizzleHintOp),
    *(hints.ToLayoutOp, hints.WorkgroupCountHintOp, tensor_ext.WorkloadOrdinalOp),
)
def define_hint(machine: Machine, op: Operation) -> Action:
    return reader(op.operands[: len(op.results)])


@action(util.AssumeIntOp)
def define_assume(machine: Machine, op: util.AssumeIntOp) -> Action:
    operands, promises = reader(op.arguments), op.promises
    elements = [element_of(type) for type in op.operand_types]

    def assume(env: Env) -> Values:
        values = operands(env)
        for value, element, (umin, umax, udiv) in zip(values, elements, promises, strict=True):
            if not umin <= (number := element.unsigned(value)) <= umax:
                raise Fault(f"assumes a number from {umin} to {umax}, but gets {number}")
            if number % udiv:
                raise Fault(f"assumes a multiple of {udiv}, but gets {number}")
        return values

    return assume


@function(util.UnfoldableConstantOp)
def define_unfoldable_constant(machine: Machine, op: util.UnfoldableConstantOp) -> Function:
    value = value_of(op.value, op.result.type)
    return lambda: value


@dataclass
class _Global:
    value: Any
    marker: MemRef
    """One byte that is read and written with the value, for the checks of any other memory."""


def _initial_value(declared: util.GlobalOp) -> Any:
    """None if there is none. As in IREE, a number starts at 0."""
    value, type = declared.initial_value, declared.type
    if value is None:
        return element_of(type).fit(0) if is_scalar(type) else None
    if value.name == "util.uninitialized":
        if not isa(type, TensorType) or min(shape := shape_of(type), default=0) < 0:
            return None
        return Tensor(np.zeros(shape, element_of(type).dtype), np.zeros(shape, bool))
    if isinstance(value, OpaqueAttr):
        raise Unsupported(
            f"the value of @{declared.sym_name.data} is not in this file; "
            "put it in with iree-opt --iree-io-import-parameters"
        )
    return value_of(value, getattr(value, "type", type))


def _global(machine: Machine, op: Operation) -> _Global:
    """The global that `op` names."""
    assert isinstance(op, util.GlobalLoadOp | util.GlobalStoreOp | GlobalAddressOp)
    declared = machine.symbols.lookup_nearest_symbol_from(op, op.global_)
    assert isinstance(declared, util.GlobalOp)
    if declared not in machine.globals:
        (moved,) = (*op.operands, *op.results)
        value, marker = _initial_value(declared), machine.memory.allocate(moved, (), i8)
        marker.buffer.name = str(op.global_)
        if value is not None:
            marker.buffer.defined = None
        machine.globals[declared] = _Global(value, marker)
    return machine.globals[declared]


@function(GlobalAddressOp)
def define_global_address(machine: Machine, op: GlobalAddressOp) -> Function:
    held = _global(machine, op)
    return lambda: held


@function(util.GlobalLoadOp, LoadIndirectOp)
def define_global_load(machine: Machine, op: util.GlobalLoadOp | LoadIndirectOp) -> Function:
    def load(held: _Global) -> Any:
        held.marker.load_at(op, 0)
        if isinstance(held.value, Tensor):
            check_shape(held.value.shape, op.result.type)
        return held.value

    return load if op.operands else partial(load, _global(machine, op))


@action(util.GlobalStoreOp, StoreIndirectOp)
def define_global_store(machine: Machine, op: util.GlobalStoreOp | StoreIndirectOp) -> Action:
    named = _global(machine, op) if isinstance(op, util.GlobalStoreOp) else None

    def store(env: Env) -> Values:
        held: _Global = named or env[id(op.operands[1])]
        held.marker.store_at(op, 0, 0)
        held.value = env[id(op.value)]
        return ()

    return store
