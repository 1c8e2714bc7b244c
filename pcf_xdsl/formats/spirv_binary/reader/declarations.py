"""What stands outside functions: types, constants and global variables, and their symbols."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import debug
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import NUMBER
from pcf_xdsl.dialects.spirv.folding import fold, integer, number_of, zero_of
from pcf_xdsl.dialects.spirv.memory import ZEROED
from pcf_xdsl.dialects.spirv.types import member_count, member_type, types_in
from pcf_xdsl.formats.spirv_binary.grammar import BY_OPCODE, STORAGE_CLASS
from pcf_xdsl.formats.spirv_binary.reader.index import Index, UniqueNames
from pcf_xdsl.formats.spirv_binary.reader.types import Types
from pcf_xdsl.formats.spirv_binary.words import Instruction
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.syntax import add_attributes


@dataclass(frozen=True)
class Constant:
    type: Attribute
    value: Attribute
    """A scalar, or a list of values; for a specialization constant, its default."""
    symbol: str | None = None
    """Only a specialization constant has one."""


def as_attribute(value: Attribute, type: Attribute) -> Attribute:
    """`value` as `spirv.Constant` holds it, where a vector is dense."""
    if not isa(value, ArrayAttr):
        return value
    if isa(type, VectorType):
        numbers: Any = [cast("IntegerAttr", lane).value.data for lane in value]
        return DenseIntOrFPElementsAttr.from_list(cast("Any", type), numbers)
    return ArrayAttr(as_attribute(each, member_type(type, i)) for i, each in enumerate(value))


def signed_words(words: Sequence[int]) -> ArrayAttr[IntegerAttr]:
    return ArrayAttr(integer(word, i32) for word in words)


def _number(type: Attribute, words: Sequence[int]) -> Attribute:
    if not NUMBER.holds(type) or len(words) != (width_of(type) + 31) // 32:
        raise Unsupported(f"has {len(words)} words, which are no number of type {type}")
    data = struct.pack(f"<{len(words)}I", *words)
    if isinstance(type, AnyFloat):
        return FloatAttr(type.unpack(data[: type.size], 1)[0], type)
    return integer(int.from_bytes(data, "little"), cast("IntegerType", type))


class Declarations:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.types = Types(index, self._array_length)
        self.ops: list[Operation] = []
        self.fixed_sizes: set[tuple[int, ...]] = set()
        """The workgroup sizes that plain constants give."""
        self._constants: dict[int, Constant] = {}
        self._variables: dict[int, spirv.GlobalVariableOp] = {}
        self._functions: dict[int, str] = {}
        self._plain_symbols: dict[tuple[Attribute, Attribute], str] = {}
        self._names = UniqueNames()
        self._name_functions()
        for instruction in index.visit(index.declarations):
            if instruction.name.startswith("Type"):
                self.types.read(instruction)
            elif instruction.name == "Variable":
                self._read_variable(instruction)
            elif instruction.name != "Undef":
                self._read_constant(instruction)

    def _name_functions(self) -> None:
        """The dialect has no name for an entry point but that of its function."""
        for entry in self.index.visit(self.index.entry_points):
            id, name = self.index.definition(entry.words[1], "Function").result, entry.text or ""
            if not name or id in self._functions or self._names.claim(name) != name:
                raise Unsupported("needs a name and a function that no other entry point has")
            self._functions[id] = name
        for function, *_ in self.index.functions:
            if (id := function.result) not in self._functions:
                self._functions[id] = self._symbol(id, "function")

    def _symbol(self, id: int, fallback: str) -> str:
        return self._names.claim(self.index.names.get(id, "")[:1000] or fallback)

    def function_symbol(self, id: int) -> str:
        if id not in self._functions:
            raise Unsupported(f"uses %{id} as a function, which it is not")
        return self._functions[id]

    def variable(self, id: int) -> spirv.GlobalVariableOp:
        if id not in self._variables:
            raise Unsupported(f"uses %{id} as a global variable, which it is not")
        return self._variables[id]

    def constant(self, id: int) -> Constant:
        if id in self._constants:
            return self._constants[id]
        # Null and undefined values are spelled out only where they are needed.
        type_id = self.index.definition(id).type
        if self.index.definition(id).name not in ("ConstantNull", "Undef"):
            raise Unsupported(f"uses %{id} where it needs a constant that is defined earlier")
        self.index.spend(self.types.scalars(type_id))
        type = self.types[type_id]
        if any(isinstance(each, spirv.ArrayType) and each.length.data for each in types_in(type)):
            raise Unsupported("uses a constant array whose length can be specialized")
        return self._constants.setdefault(id, Constant(type, zero_of(type)))

    def word(self, id: int) -> int:
        """A scope or memory semantics."""
        if (constant := self.constant(id)).symbol is not None:
            raise Unsupported(f"needs %{id} to be a constant that cannot be specialized")
        return number_of(constant.value)

    def _array_length(self, id: int) -> tuple[int, str]:
        constant = self.constant(id)
        return number_of(constant.value, signed=True), constant.symbol or ""

    def _declare(self, kind: str, name: str, **properties: Attribute) -> Operation:
        op = spirv.OPS[kind].create(properties={"sym_name": StringAttr(name), **properties})
        self.ops.append(self.index.located(op))
        return op

    def symbol_of(self, constant: Constant) -> str:
        """Outside a function even a plain constant needs a name: a SpecConstant with no id."""
        type, value = key = constant.type, constant.value
        if constant.symbol is not None:
            return constant.symbol
        if key not in self._plain_symbols:
            name = self._plain_symbols[key] = self._names.claim("constant")
            if isa(value, ArrayAttr):
                members = [Constant(member_type(type, i), each) for i, each in enumerate(value)]
                parts = self._references(members)
                self._declare("SpecConstantComposite", name, constituents=parts, type=type)
            else:
                self._declare("SpecConstant", name, default_value=value)
        return self._plain_symbols[key]

    def _references(self, constants: Sequence[Constant]) -> Attribute:
        return ArrayAttr([SymbolRefAttr(self.symbol_of(each)) for each in constants])

    def _operands(self, ids: Sequence[int]) -> list[Constant]:
        self.index.spend(sum(self.types.scalars(self.index.definition(id).type) for id in ids))
        return [self.constant(id) for id in ids]

    def _read_constant(self, instruction: Instruction) -> None:
        id, words = instruction.result, instruction.words
        name = instruction.name.removeprefix("Spec")
        if not name.startswith("Constant"):
            raise Unsupported("cannot stand outside a function")
        if name == "ConstantNull":
            return
        type, is_special = self.types[instruction.type], name != instruction.name
        if name == "ConstantOp":
            kind, (value, properties) = "SpecConstantExpression", self._expression(type, words)
        elif name == "ConstantComposite":
            members = self._operands(words)
            if len(members) != member_count(type) or any(
                member.type != member_type(type, i) for i, member in enumerate(members)
            ):
                raise Unsupported(f"has members that do not make a {type}")
            is_special = any(member.symbol for member in members)
            kind, value = "SpecConstantComposite", ArrayAttr(each.value for each in members)
            parts = self._references(members if is_special else ())
            properties = {"constituents": parts, "type": type}
        else:
            if name != "Constant" and type != i1:
                raise Unsupported(f"has the type {type}, which is not a bool")
            value = _number(type, words) if name == "Constant" else integer("True" in name, i1)
            kind, properties = "SpecConstant", {"default_value": value}
        attributes = self.index.attributes(id)
        symbol = self._symbol(id, "spec") if is_special else None
        self._constants[id] = Constant(type, value, symbol)
        if symbol is not None:
            kept = attributes.keys() & {"spec_id", "built_in"}
            self._declare(kind, symbol, **properties).attributes |= {k: attributes[k] for k in kept}
        elif "built_in" in attributes and isa(value, ArrayAttr):
            self.fixed_sizes.add(tuple(number_of(size) % 2**32 for size in value))

    def _expression(
        self, type: Attribute, words: Sequence[int]
    ) -> tuple[Attribute, dict[str, Attribute]]:
        if (form := BY_OPCODE.get(words[0])) is None:
            raise Unsupported(f"computes with the opcode {words[0]}, which is not supported")
        count = form.kinds.count("id")
        operands, indices = self._operands(words[1 : 1 + count]), signed_words(words[1 + count :])
        numbers = [index.value.data for index in indices]
        value = fold(form.name, [each.value for each in operands], numbers, type)
        properties: dict[str, Attribute] = {
            "operation": StringAttr(form.name),
            "arguments": self._references(operands),
            "type": type,
        }
        return value, properties | {"indices": indices} if numbers else properties

    def _read_variable(self, instruction: Instruction) -> None:
        id, (storage, *initializer) = instruction.result, instruction.words
        type, attributes = self.types.pointer(instruction.type), self.index.attributes(id)
        if STORAGE_CLASS.name(storage) != type.storage_class.text:
            raise Unsupported(f"is not in the storage class of its type, {type}")
        for value in initializer:
            is_null = self.index.definition(value).name == "ConstantNull"
            if is_null and type.storage_class.text == "Workgroup":
                attributes[ZEROED] = UnitAttr()
            else:
                attributes["initializer"] = SymbolRefAttr(self.symbol_of(self.constant(value)))
        block = type.pointee.identifier.data if isinstance(type.pointee, spirv.StructType) else ""
        built_in = attributes.get("built_in")
        fallback = built_in.data if isinstance(built_in, StringAttr) else block or "variable"
        symbol = self._symbol(id, fallback)
        if self.index.names.get(id, symbol) != symbol:
            attributes[debug.SOURCE_NAME] = StringAttr(self.index.names[id])
        op = cast("spirv.GlobalVariableOp", self._declare("GlobalVariable", symbol, type=type))
        self._variables[id] = add_attributes(op, attributes)
