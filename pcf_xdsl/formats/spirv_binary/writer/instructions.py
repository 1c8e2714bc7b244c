"""The ops that neither branch nor have blocks, as instructions."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, FileLineColLoc, IntegerAttr, IntegerType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import debug
from pcf_xdsl.dialects.spirv.arithmetic import BaseIntDotOp, ExtendedOp, width_of
from pcf_xdsl.dialects.spirv.atomics import AtomicAccessOp
from pcf_xdsl.dialects.spirv.attributes import KeywordAttr, MemoryAccessAttr, ScopeAttr
from pcf_xdsl.dialects.spirv.constraints import INT, INTS, SCALARS, pointee_of
from pcf_xdsl.dialects.spirv.spec_constants import ReferenceOfOp, SpecConstantOperationOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import lanes_of, shaped_like, struct_of
from pcf_xdsl.dialects.spirv.unsupported import UnsupportedOp
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.writer.declarations import Declarations
from pcf_xdsl.support.diagnostics import Unsupported

_MOVING = "Load", "Store", "FConvert", "SConvert", "UConvert"
"""What a device can do to narrow numbers that it cannot compute with."""
_UNSIGNED = {
    **dict.fromkeys(["UDiv", "UMod", "UDot"], (0, 1)),
    **dict.fromkeys(["UConvert", "ConvertFToU", "ArrayLength"], ()),
    "UDotAccSat": (0, 1, 2),
}
"""The instructions whose result cannot have a signed type, with such operands."""
_PHI_POINTERS = {"StorageBuffer": "VariablePointersStorageBuffer", "Workgroup": "VariablePointers"}


def _unsigned(type: Attribute) -> Attribute:
    return shaped_like(type, IntegerType(width_of(type)))


class Code:
    """The instructions of one function, and the ids of its values."""

    def __init__(self, module: Declarations) -> None:
        self.module, self.out, self.types = module, module.out, module.types
        self.ids: dict[SSAValue, int] = {}
        self.uses: list[str] = []
        """The functions and variables that it names."""
        self.line: Attribute | None = None
        self._initialized: set[Operation] = set()

    def add(self, name: str, *operands: int) -> list[int]:
        return self.out.add("functions", name, *operands)

    def compute(self, name: str, type: Attribute, *operands: int) -> int:
        if name.startswith("GL."):
            library = self.out.once("ExtInstImport", grammar.GLSL_SET, section="imports")
            name, operands = "ExtInst", (library, grammar.GLSL.number(name[3:]), *operands)
        return self.out.define("functions", name, self.types[type], *operands)

    def define(self, value: SSAValue, id: int) -> None:
        self.ids[value] = id
        self.types.compute_with(value.type)

    def name(self, id: int, name: str | None) -> None:
        if name:
            self.out.add("names", "Name", id, name)

    def locate(self, op: Operation) -> None:
        line = op.attributes.get(debug.SOURCE)
        if line == self.line:
            return
        if isinstance(line, FileLineColLoc):
            self.add("Line", self.out.string(line.filename.data), line.line.data, line.column.data)
        else:
            self.add("NoLine")
        self.line = line

    def undefined(self, type: Attribute) -> int:
        return self.out.once("Undef", self.types[type])

    def choose_between(self, type: Attribute) -> None:
        """Note a value of `type` that is chosen as the shader runs."""
        if isinstance(type, spirv.PointerType):
            if (kind := type.storage_class.text) not in _PHI_POINTERS:
                raise Unsupported(f"chooses between {kind} pointers; choose an index or a value")
            self.out.need(_PHI_POINTERS[kind])

    def declare(self, op: spirv.VariableOp, at_entry: bool) -> None:
        """SPIR-V wants variables first in a function. Most are initialized where their op is."""
        source = op.initializer and op.initializer.owner
        initializer: list[int] = []
        if at_entry and isinstance(source, spirv.ConstantOp):
            initializer = [self.module.constant(source.value, source.result.type)]
            self._initialized.add(op)
        storage = grammar.STORAGE_CLASS.number("Function")
        self.locate(op)
        id = self.compute("Variable", op.pointer.type, storage, *initializer)
        self.define(op.pointer, id)
        self.name(id, debug.declared_name(op))
        self.out.decorate_like(id, op)

    def write(self, op: Operation) -> None:
        module = self.module
        match op:
            case spirv.ConstantOp():
                self.define(op.result, module.constant(op.value, op.result.type))
            case spirv.UndefOp():
                self.define(op.result, self.undefined(op.result.type))
            case ReferenceOfOp():
                self.define(op.result, module.spec_constant(op.spec_const))
            case SpecConstantOperationOp():
                wrapped = next(iter(op.body.ops))
                self.write(wrapped)
                self.define(op.result, self.ids[wrapped.results[0]])
            case spirv.AddressOfOp():
                self.uses.append(name := op.variable.string_value())
                id = module.id_of(name)
                if name in module.wrapped:
                    id = self.compute("AccessChain", op.pointer.type, id, self.types.word(0))
                self.define(op.pointer, id)
            case spirv.VariableOp():
                if op.initializer is not None and op not in self._initialized:
                    self.locate(op)
                    self.add("Store", self.ids[op.pointer], self.ids[op.initializer])
            case _:
                self.locate(op)
                if (id := self._instruction(op)) is not None and op.results:
                    self.ids[op.results[0]] = id
                    self.out.decorate_like(id, op)

    def _instruction(self, op: Operation) -> int | None:
        name, ids = op.name.removeprefix("spirv."), [self.ids[value] for value in op.operands]
        if isinstance(op, UnsupportedOp):
            raise Unsupported(f"cannot be written: {op.FEATURE} are not supported")
        if name not in spirv.OPS:
            raise Unsupported("is not an op of the spirv dialect; convert it to one")
        for type in (*op.operand_types, *op.result_types):
            if name not in _MOVING or not SCALARS.holds(type):
                self.types.compute_with(type)
        if isinstance(op, spirv.FunctionCallOp):
            self.uses.append(op.callee.string_value())
            result = self.types.result_of(tuple(op.result_types))
            return self.out.define("functions", name, result, self.module.id_of(op.callee), *ids)
        if name.startswith("GL."):
            return self.compute(name, op.result_types[0], *ids)
        if (id := self._stand_in(name, op, ids)) is not None:
            return id
        self._require(name, op)
        name = name.removesuffix("Weak")
        unsigned = (1,) if name.startswith("SUDot") else _UNSIGNED.get(name, ())
        for at in unsigned:
            ids[at] = self._cast(ids[at], op.operand_types[at], _unsigned(op.operand_types[at]))
        operands = self._operands(grammar.FORMS[name], op, ids)
        if not op.results:
            self.add(name, *operands)
            return None
        wanted = op.result_types[0]
        type = _unsigned(wanted) if name in _UNSIGNED else wanted
        return self._cast(self.compute(name, type, *operands), type, wanted)

    def _cast(self, id: int, source: Attribute, target: Attribute) -> int:
        is_same = self.types[source] == self.types[target]
        return id if is_same else self.compute("Bitcast", target, id)

    def _stand_in(self, name: str, op: Operation, ids: Sequence[int]) -> int | None:
        """Other instructions for an op that a shader, or a shader of this version, cannot have."""
        if not op.results or not op.operands:
            return None
        type, given = op.result_types[0], op.operand_types[0]
        if name == "IsFinite":
            infinity = self.module.constant_from(repeat(math.inf), given)
            return self.compute(
                "FOrdLessThan", type, self.compute("GL.FAbs", given, *ids), infinity
            )
        if name in ("Ordered", "Unordered"):
            either = self.compute("LogicalOr", type, *(self.compute("IsNan", type, x) for x in ids))
            return either if name == "Unordered" else self.compute("LogicalNot", type, either)
        if name == "CopyLogical" and self.types[given] == self.types[type]:
            return self.compute("CopyObject", type, *ids)
        if name == "Select" and given == i1 and lanes_of(type) > 1:
            lanes = [ids[0]] * lanes_of(type)
            condition = self.compute("CompositeConstruct", shaped_like(type, i1), *lanes)
            return self.compute(name, type, condition, *ids[1:])
        is_signed = INTS.holds(given) and self.types[given] != self.types[_unsigned(given)]
        if isinstance(op, ExtendedOp) and name != "SMulExtended" and is_signed:
            plain = _unsigned(given)
            operands = [self._cast(id, given, plain) for id in ids]
            pair = self.compute(name, struct_of([plain, plain]), *operands)
            halves = (self.compute("CompositeExtract", plain, pair, at) for at in (0, 1))
            members = [self._cast(half, plain, given) for half in halves]
            return self.compute("CompositeConstruct", type, *members)
        return None

    def _require(self, name: str, op: Operation) -> None:
        out = self.out
        if capability := grammar.FORMS[name.removesuffix("Weak")].capability:
            is_clustered = "Clustered" in str(op.properties.get("group_operation"))
            out.need("GroupNonUniformClustered" if is_clustered else capability)
        if name.startswith("GroupNonUniform"):
            out.need("GroupNonUniform")
        if name.endswith("Broadcast") and not isinstance(op.operands[1].owner, spirv.ConstantOp):
            out.need(version=(1, 5))
        elif name == "CopyLogical" or "source_memory_access" in op.properties:
            out.need(version=(1, 4))
        elif name == "Select" and isinstance(op.result_types[0], spirv.PointerType):
            self.choose_between(op.result_types[0])
        elif name == "Select" and not SCALARS.holds(op.result_types[0]):
            out.need(version=(1, 4))
        elif isinstance(op, BaseIntDotOp):
            is_bytes = (width_of(op.operand_types[0]), lanes_of(op.operand_types[0])) == (8, 4)
            inputs = "4x8BitPacked" if op.format else "4x8Bit" if is_bytes else "All"
            out.need(f"DotProductInput{inputs}")
        elif isinstance(op, AtomicAccessOp):
            type = pointee_of(op.operand_types[0])
            if name == "EXT.AtomicFAdd":
                out.extensions["SPV_EXT_shader_atomic_float_add"] = None
            if name.startswith("EXT."):
                out.need(f"AtomicFloat{width_of(type)}{'Add' if 'Add' in name else 'MinMax'}EXT")
            elif INT.holds(type) and width_of(type) == 64:
                out.need("Int64Atomics")

    def _keyword(self, enumeration: grammar.Enumeration, value: Attribute) -> int:
        if not isinstance(value, KeywordAttr):
            raise Unsupported(f"has {value} where it needs a {enumeration.kind}")
        if value.text == "Device" and "VulkanMemoryModel" in self.out.capabilities:
            self.out.need("VulkanMemoryModelDeviceScope")
        return enumeration.number(value.text)

    def _operands(self, form: grammar.Form, op: Operation, ids: Sequence[int]) -> list[int]:
        operands: list[int] = []
        values, prefixes = iter(ids), iter(["", "source_"])
        for kind in form.kinds:
            value = op.properties.get(kind.rstrip("?*"))
            if kind == "id":
                operands.append(next(values))
            elif kind in ("id?", "id*"):
                operands += values
            elif kind == "access?":
                operands += self._access(op, next(prefixes))
            elif value is not None and kind in grammar.CONSTANT_OPERANDS:
                operands.append(
                    self.types.word(self._keyword(grammar.CONSTANT_OPERANDS[kind], value))
                )
            elif value is not None and kind in grammar.KEYWORD_OPERANDS:
                operands.append(self._keyword(grammar.KEYWORD_OPERANDS[kind], value))
            elif isa(value, IntegerAttr):
                operands.append(value.value.data)
            elif isinstance(value, ArrayAttr):
                operands += words(cast("ArrayAttr[IntegerAttr]", value))
        return operands

    def _access(self, op: Operation, prefix: str) -> list[int]:
        access = op.properties.get(f"{prefix}memory_access")
        if not isinstance(access, MemoryAccessAttr):
            return [0] if "source_memory_access" in op.properties else []
        operands = [grammar.MEMORY_ACCESS.number(access.text)]
        if isa(alignment := op.properties.get(f"{prefix}alignment"), IntegerAttr):
            operands.append(alignment.value.data)
        for flag, key in grammar.ACCESS_SCOPES.items():
            if flag in access:
                scope = op.attributes.get(prefix + key, ScopeAttr.of("QueueFamily"))
                operands.append(self.types.word(self._keyword(grammar.SCOPE, scope)))
        return operands
