"""The `OpType...` instructions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ArrayAttr,
    FunctionType,
    IntAttr,
    IntegerType,
    Signedness,
    StringAttr,
    VectorType,
    f16,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.constraints import SCALAR
from pcf_xdsl.formats.spirv_binary.grammar import STORAGE_CLASS
from pcf_xdsl.formats.spirv_binary.reader.index import Decorations, Index, UniqueNames
from pcf_xdsl.formats.spirv_binary.words import Instruction
from pcf_xdsl.support.diagnostics import Unsupported

MAX_DEPTH = 24
MAX_PARTS = 4096
"""The text spells out a type at each use, so a struct of structs of structs can be vast."""


@dataclass(frozen=True)
class _Type:
    type: Attribute
    depth: int
    parts: int
    scalars: int


def _spelled(decorations: Decorations) -> ArrayAttr[StringAttr]:
    for name in decorations.keys() & {"BuiltIn", "LinkageAttributes", "FPRoundingMode"}:
        raise Unsupported(f"cannot have the decoration {name}")
    texts = ("=".join([name, *map(str, words)]) for name, words in decorations.items())
    return ArrayAttr(StringAttr(text) for text in texts if not text.startswith("Offset"))


class Types:
    def __init__(self, index: Index, length_of: Callable[[int], tuple[int, str]]) -> None:
        self.member_names: dict[str, list[str]] = {}
        self._index = index
        self._length_of = length_of
        self._known: dict[int, _Type] = {}
        self._signatures: dict[int, FunctionType] = {}
        self._struct_names = UniqueNames("$")

    def _entry(self, id: int) -> _Type:
        if id not in self._known:
            raise Unsupported(f"uses %{id} as the type of a value, which it is not")
        return self._known[id]

    def __getitem__(self, id: int) -> Attribute:
        return self._entry(id).type

    def scalars(self, id: int) -> int:
        """The work that it takes to spell out a constant of the type."""
        return self._entry(id).scalars

    def results(self, id: int) -> list[Attribute]:
        return [] if self._index.definition(id).name == "TypeVoid" else [self[id]]

    def pointer(self, id: int) -> spirv.PointerType:
        self._index.spend(self._entry(id).parts // 4)
        if not isinstance(type := self[id], spirv.PointerType):
            raise Unsupported(f"has the type {type}, which is not a pointer")
        return type

    def signature(self, id: int) -> FunctionType:
        if id not in self._signatures:
            raise Unsupported(f"uses %{id} as the type of a function, which it is not")
        return self._signatures[id]

    def read(self, instruction: Instruction) -> None:
        id, words, name = instruction.result, instruction.words, instruction.name
        if name == "TypeFunction":
            inputs = [self[each] for each in words[1:]]
            self._signatures[id] = FunctionType.from_lists(inputs, self.results(words[0]))
        elif name != "TypeVoid":
            ids = instruction.ids()[: 1 if name == "TypeArray" else None]
            inner = [self._entry(each) for each in ids]
            depth = 1 + max((each.depth for each in inner), default=0)
            parts = 1 + sum(each.parts for each in inner)
            if depth > MAX_DEPTH or parts > MAX_PARTS:
                raise Unsupported(
                    f"nests more than {MAX_DEPTH} deep or has more than {MAX_PARTS} parts, "
                    "which is the limit; use arrays or smaller structs"
                )
            type = self._type(instruction, [each.type for each in inner])
            count = type.count.data if isinstance(type, spirv.ArrayType) else 1
            count = words[1] if name in ("TypeVector", "TypeMatrix") else count
            scalars = max(1, count * sum(each.scalars for each in inner))
            self._known[id] = _Type(type, depth, parts, scalars)

    def _type(self, instruction: Instruction, inner: Sequence[Attribute]) -> Attribute:
        decorations = self._index.decorations.get(instruction.result, {})
        stride = IntAttr(decorations.get("ArrayStride", [0])[0])
        match instruction.name, instruction.words:
            case "TypeBool", _:
                return i1
            case "TypeInt", [8 | 16 | 32 | 64 as width, 0 | 1 as signed]:
                return IntegerType(width, Signedness.SIGNED if signed else Signedness.SIGNLESS)
            case "TypeFloat", [16 | 32 | 64 as width]:
                return {16: f16, 32: f32, 64: f64}[width]
            case "TypeVector", [_, 2 | 3 | 4 as count] if SCALAR.holds(inner[0]):
                return VectorType(inner[0], [count])
            case "TypeMatrix", [_, count]:
                return spirv.MatrixType(IntAttr(count), inner[0])
            case "TypeArray", [_, length]:
                count, symbol = self._length_of(length)
                return spirv.ArrayType(IntAttr(count), inner[0], stride, StringAttr(symbol))
            case "TypeRuntimeArray", _:
                return spirv.RuntimeArrayType(inner[0], stride)
            case "TypePointer", [storage, _]:
                kind = spirv.StorageClassAttr.of(STORAGE_CLASS.name(storage))
                return spirv.PointerType(inner[0], kind)
            case "TypeStruct", _:
                return self._struct(instruction.result, inner, decorations)
            case _:
                raise Unsupported(f"has the operands {instruction.words}, which make no such type")

    def _struct(self, id: int, members: Sequence[Attribute], own: Decorations) -> Attribute:
        keys = [(id, member) for member in range(len(members))]
        decorations = [self._index.member_decorations.get(key, {}) for key in keys]
        names = [self._index.member_names.get(key, "") for key in keys]
        identifier = re.sub(r"[^\w.]", "_", self._index.names.get(id, "")[:200], flags=re.A)
        if identifier or any(names):
            valid = re.match("[A-Za-z_]", identifier)
            identifier = self._struct_names.claim(identifier if valid else f"struct{identifier}")
        if any(names):
            self.member_names[identifier] = names
        return spirv.StructType(
            StringAttr(identifier),
            ArrayAttr(members),
            ArrayAttr(IntAttr(each["Offset"][0]) for each in decorations if "Offset" in each),
            ArrayAttr(map(_spelled, decorations)),
            _spelled(own),
        )
