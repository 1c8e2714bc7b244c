"""Each `util.global` becomes a `memref.global`, and its loads and stores those of the memref."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.analysis.symbols import is_private
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.globals import private_global
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp, StoreToBufferOp
from pcf_xdsl.dialects.iree.globals import GlobalAddressOp, LoadIndirectOp, StoreIndirectOp
from pcf_xdsl.formats.weights import dense, elements_of, held_size
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk


def resolve_addresses(module: Operation) -> None:
    """Loads and stores through an address name its global instead."""
    ops = list(walk(module))
    for op in ops:
        if not isinstance(op, LoadIndirectOp | StoreIndirectOp):
            continue
        if not isinstance(address := op.pointer.owner, GlobalAddressOp):
            raise OpError(
                op,
                "takes an address that is not the result of a util.global.address; load or store "
                "each global by its name, and select among the values",
            )
        kind = util.GlobalLoadOp if isinstance(op, LoadIndirectOp) else util.GlobalStoreOp
        named = {"global": address.global_}
        direct = kind.create(
            operands=op.operands[:-1], result_types=op.result_types, properties=named
        )
        rewriter_at(op).replace(op, direct)
    for op in ops:
        if isinstance(op, GlobalAddressOp):
            if (use := op.result.first_use) is not None:
                raise OpError(use.operation, f"takes the address of {op.global_}; pass its value")
            rewriter_at(op).erase(op)


def convert_globals(module: Operation) -> None:
    ops, symbols = list(walk(module)), Symbols()
    users = {op: list[Operation]() for op in ops if isinstance(op, util.GlobalOp)}
    for op in ops:
        if isinstance(op, util.GlobalLoadOp | util.GlobalStoreOp):
            declared = symbols.lookup(op, op.global_)
            assert isinstance(declared, util.GlobalOp)
            users[declared].append(op)
    for declared, accesses in users.items():
        stored = [value.type for op in accesses for value in op.operands]
        name, held = declared.sym_name.data, _held_type(declared, stored)
        type = MemRefType(held.element_type, held.get_shape())
        new = private_global(name, type, _content(declared, held), is_constant=not stored)
        if not is_private(declared):
            new.properties["sym_visibility"] = StringAttr("public")
        buffers: dict[Block | None, SSAValue] = {}
        for op in accesses:
            if op.parent not in buffers:
                buffers[op.parent] = Code.before(op).value(memref.GetGlobalOp(name, type))
            _convert_access(op, buffers[op.parent], held)
        rewriter_at(declared).replace(declared, new)


def _held_type(declared: util.GlobalOp, stored: Sequence[Attribute]) -> TensorType:
    """The static type of all its values. A number is held like a tensor of rank 0."""
    type = declared.type
    if isa(type, IntegerType | IndexType | AnyFloat):
        return TensorType(type, ())
    if not isa(type, TensorType):
        raise OpError(declared, f"holds a {type}, which no memref can; pass it as an argument")
    if DYNAMIC_INDEX not in type.get_shape():
        return type
    given = {*stored, getattr(declared.initial_value, "type", None)} - {None}
    if len(given) == 1 and isa(only := given.pop(), TensorType) and only.has_static_shape():
        return only
    raise OpError(declared, f"holds a {type}; give it a static shape, as a memref needs")


def _content(declared: util.GlobalOp, held: TensorType) -> Attribute:
    value = declared.initial_value
    if value is None and not isinstance(declared.type, TensorType):
        return dense(held, bytes(held_size(held.element_type)))
    if value is None or value.name == "util.uninitialized":
        return UnitAttr()
    if isa(value, IntegerAttr | FloatAttr):
        type: Any = held
        return DenseIntOrFPElementsAttr.from_list(type, [value.value.data])
    if elements_of(value) is None:
        advice = "put it in with iree-opt --iree-io-import-parameters"
        raise OpError(declared, f"has a value that is not in this file; {advice}")
    return value


def _convert_access(op: Operation, buffer: SSAValue, held: TensorType) -> None:
    code, (moved,) = Code.before(op), (*op.operands, *op.results)

    def cast(value: SSAValue, type: Attribute) -> SSAValue:
        assert isa(type, TensorType)
        return value if value.type == type else code.value(tensor.CastOp(value, type))

    if not isa(moved.type, TensorType):
        new = (
            memref.StoreOp.get(moved, buffer, []) if op.operands else memref.LoadOp.get(buffer, [])
        )
        rewriter_at(op).replace(op, new)
    elif op.operands:
        rewriter_at(op).replace(op, StoreToBufferOp(cast(moved, held), buffer))
    else:
        loaded = code.value(LoadFromBufferOp(buffer, held))
        rewriter_at(op).replace(op, [], [cast(loaded, moved.type)])
