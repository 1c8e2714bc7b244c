"""Constants, specialization constants and global variables."""

import struct
from collections.abc import Iterator, Sequence
from typing import cast

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    SymbolRefAttr,
    i1,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import NUMBER
from pcf_xdsl.dialects.spirv.debug import declared_name
from pcf_xdsl.dialects.spirv.memory import ZEROED
from pcf_xdsl.dialects.spirv.spec_constants import (
    SpecConstantExpressionOp,
    SpecConstantOp,
    in_dependency_order,
)
from pcf_xdsl.dialects.spirv.structure import SpecSymbol, symbols_of
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import member_count, member_type, struct_of, types_in
from pcf_xdsl.formats.spirv_binary.grammar import FORMS, STORAGE_CLASS
from pcf_xdsl.formats.spirv_binary.writer.sections import Sections
from pcf_xdsl.formats.spirv_binary.writer.types import HOST_VISIBLE, Types, is_block
from pcf_xdsl.support.diagnostics import Unsupported


def number_words(number: float, type: Attribute) -> Sequence[int]:
    """A narrow signed integer is extended with its sign, and anything else with zeros."""
    size = max(4, width_of(type) // 8)
    if isinstance(type, AnyFloat):
        data = type.pack([number]).ljust(size, b"\0")
    else:
        is_signed = cast("IntegerType", type).signedness.data == Signedness.SIGNED
        half = 2 ** (width_of(type) - 1) * is_signed
        bits = (int(number) + half) % 2 ** width_of(type) - half
        data = bits.to_bytes(size, "little", signed=is_signed)
    return struct.unpack(f"<{size // 4}I", data)


def _numbers(value: Attribute) -> Iterator[float]:
    if isa(value, ArrayAttr):
        for member in value:
            yield from _numbers(member)
    elif isa(value, DenseIntOrFPElementsAttr):
        yield from cast("Sequence[float]", value.get_values())
    elif isa(value, IntegerAttr | FloatAttr):
        yield value.value.data


def _block_of(variable: spirv.GlobalVariableOp) -> spirv.StructType | None:
    """The struct that one buffer of the variable holds; None if it needs one around it."""
    type = variable.type.pointee
    if isinstance(type, spirv.ArrayType | spirv.RuntimeArrayType) and is_block(type.element):
        type = type.element
    return type if isinstance(type, spirv.StructType) else None


class Declarations:
    def __init__(self, module: spirv.ModuleOp, out: Sections) -> None:
        self.out = out
        self.symbols = symbols_of(module)
        self.types = Types(module, out, self.spec_constant)
        self.wrapped: set[str] = set()
        """The buffers that hold no struct in the IR, and so are a struct's only member here."""
        self._ids: dict[str, int] = {}
        self._spec_constants: dict[SymbolRefAttr, int] = {}
        self._plain: set[SymbolRefAttr] = set()
        for name, op in self.symbols.items():
            if not isinstance(op, spirv.GlobalVariableOp):
                continue
            block = _block_of(op)
            if op.storage_class in HOST_VISIBLE:
                self.types.lay_out(block or struct_of([op.type.pointee]))
                self.wrapped.update([name] * (block is None))
            elif block is not None and op.storage_class == "Workgroup" and is_block(block):
                self.types.lay_out(block)
                out.need("WorkgroupMemoryExplicitLayoutKHR", version=(1, 4))

    def id_of(self, name: str | SymbolRefAttr) -> int:
        """Of a function or a variable, which may be written later."""
        name = name if isinstance(name, str) else name.string_value()
        if name not in self._ids:
            self._ids[name] = self.out.new_id()
        return self._ids[name]

    def constant(self, value: Attribute, type: Attribute) -> int:
        return self.constant_from(_numbers(value), type)

    def constant_from(self, numbers: Iterator[float], type: Attribute) -> int:
        self.types.compute_with(type)
        type_id = self.types[type]
        if (count := member_count(type)) is not None:
            members = [self.constant_from(numbers, member_type(type, i)) for i in range(count)]
            return self.out.once("ConstantComposite", type_id, *members)
        if type == i1:
            return self.out.once(f"Constant{bool(next(numbers))}", type_id)
        return self.out.once("Constant", type_id, *number_words(next(numbers), type))

    def spec_constant(self, name: SymbolRefAttr) -> int:
        for each, op in in_dependency_order(self.symbols, name, self._spec_constants):
            self._spec_constants[each] = self._write_spec_constant(each, op)
        return self._spec_constants[name]

    def _write_spec_constant(self, name: SymbolRefAttr, op: SpecSymbol) -> int:
        out, type = self.out, op.value_type
        self.types.compute_with(type)
        operands = [self.types[type], *(self._spec_constants[each] for each in op.inputs)]
        kind = "SpecConstantComposite"
        if isinstance(op, SpecConstantOp):
            if "spec_id" not in op.attributes:
                self._plain.add(name)
                return self.constant(op.default_value, type)
            number = op.default_value.value.data
            kind = f"SpecConstant{bool(number)}" if type == i1 else "SpecConstant"
            operands += () if type == i1 else number_words(number, type)
        elif isinstance(op, SpecConstantExpressionOp):
            kind = "SpecConstantOp"
            operands.insert(1, FORMS[op.operation.data].opcode)
            operands += () if op.indices is None else words(op.indices)
            out.need(version=(1, 4) if op.operation.data == "UConvert" else (1, 0))
        elif self._plain.issuperset(op.inputs) and "built_in" not in op.attributes:
            self._plain.add(name)
            return out.once("ConstantComposite", *operands)
        id = out.define("declarations", kind, *operands)
        out.add("names", "Name", id, op.sym_name.data)
        out.decorate_like(id, op)
        return id

    def variable(self, op: spirv.GlobalVariableOp) -> None:
        out, type, kind = self.out, op.type, op.storage_class
        if op.built_in is not None and op.built_in.data == "WorkgroupSize":
            raise Unsupported("cannot be the WorkgroupSize; use a constant with that value")
        if op.sym_name.data in self.wrapped:
            type = spirv.PointerType(struct_of([type.pointee]), type.storage_class)
        if isinstance(type.pointee, spirv.RuntimeArrayType) and kind in HOST_VISIBLE:
            out.need("RuntimeDescriptorArray")
        self.types.compute_with(type)
        needs = HOST_VISIBLE.get("StorageBuffer" if op.is_storage_buffer else kind, {})
        for width in sorted({width_of(each) for each in types_in(type) if NUMBER.holds(each)}):
            if width in needs:
                out.need(HOST_VISIBLE[kind][8] if width == 8 else needs[width])
        initializer: list[int] = []
        if op.initializer is not None:
            if kind != "Private":
                raise Unsupported("has an initializer, which only a Private variable can have")
            initializer = [self.spec_constant(op.initializer)]
        elif ZEROED in op.attributes:
            initializer = [out.once("ConstantNull", self.types[type.pointee])]
        id = self.id_of(op.sym_name.data)
        operands = self.types[type], id, STORAGE_CLASS.number(kind), *initializer
        out.add("declarations", "Variable", *operands)
        out.add("names", "Name", id, declared_name(op))
        out.decorate_like(id, op)
