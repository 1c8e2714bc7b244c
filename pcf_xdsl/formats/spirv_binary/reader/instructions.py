"""The instructions in a block, as ops."""

from collections.abc import Iterable, Sequence
from functools import cache

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import arithmetic, attributes, debug
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import INTS, pointee_of
from pcf_xdsl.dialects.spirv.folding import integer
from pcf_xdsl.dialects.spirv.types import lanes_of, struct_of
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.reader.declarations import (
    Declarations,
    as_attribute,
    signed_words,
)
from pcf_xdsl.formats.spirv_binary.reader.flow import Flow
from pcf_xdsl.formats.spirv_binary.words import Instruction
from pcf_xdsl.support.diagnostics import Unsupported

_KEYWORDS = {
    grammar.SCOPE: attributes.ScopeAttr,
    grammar.SEMANTICS: attributes.MemorySemanticsAttr,
    grammar.GROUP_OPERATION: attributes.GroupOperationAttr,
    grammar.PACKED_FORMAT: attributes.PackedVectorFormatAttr,
    grammar.MEMORY_ACCESS: attributes.MemoryAccessAttr,
}
# SPIR-V lets the integers of one op differ in signedness, and MLIR does not. By family: how many
# operands are cast, and whether to the result's type or else to that of the first.
_ONE_TYPE: dict[type[Operation], tuple[int, bool]] = {
    arithmetic.IntUnaryOp: (1, True),
    arithmetic.IntBinaryOp: (2, True),
    arithmetic.IntTernaryOp: (3, True),
    arithmetic.ShiftOp: (1, True),
    arithmetic.IntComparisonOp: (2, False),
    arithmetic.IntDotOp: (2, False),
    arithmetic.SaturatingDotOp: (2, False),
}
_NOT_IN_A_BLOCK = "Constant", "SpecConstant", "SpecConstantComposite"
_GENERIC = {"InBoundsAccessChain": spirv.OPS["AccessChain"]} | {
    name: op
    for name, op in spirv.OPS.items()
    if name in grammar.FORMS and name not in _NOT_IN_A_BLOCK
}


@cache
def _keyword(enumeration: grammar.Enumeration, word: int) -> Attribute:
    return _KEYWORDS[enumeration].of(enumeration.name(word))


class Body:
    """The values of one function, and the block that ops are added to."""

    def __init__(self, module: Declarations, flow: Flow, entry: Block) -> None:
        self.module, self.index, self.flow = module, module.index, flow
        self.block = self._entry = entry
        self.open = {flow.body}
        """The constructs around `block`."""
        self._values: dict[int, SSAValue] = {}
        self._shared: dict[bool | Attribute, SSAValue] = {}
        self._prologue: list[Operation] = []
        """Constants and addresses, which go at the top of the function."""

    def finish(self) -> None:
        assert self._entry.first_op is not None
        self._entry.insert_ops_before(self._prologue, self._entry.first_op)

    def add(self, op: Operation) -> Operation:
        self.block.add_op(self.index.located(op))
        return op

    def define(self, id: int, value: SSAValue) -> None:
        self._values[id] = value
        if id in self.index.names and value.name_hint is None:
            self.index.name_value(id, value)

    def type_of(self, id: int) -> Attribute:
        return self.module.types[self.index.definition(id).type]

    def _at_top(self, op: Operation) -> SSAValue:
        self._prologue.append(op)
        return op.results[0]

    def flag(self, value: bool) -> SSAValue:
        if value not in self._shared:
            self._shared[value] = self._at_top(spirv.ConstantOp(integer(value, i1)))
        return self._shared[value]

    def undefined(self, type: Attribute) -> SSAValue:
        if type not in self._shared:
            self._shared[type] = self._at_top(spirv.UndefOp(type))
        return self._shared[type]

    def value(self, id: int) -> SSAValue:
        home = self.flow.homes.get(id)
        if id not in self._values:
            if home is not None:
                raise Unsupported(f"uses %{id} before it is defined")
            self.define(id, self._global(id))
        elif home is not None and home[1] not in self.open and self.flow.is_recomputed(id):
            self.index.spend(1)
            return self._translate(self.index.definitions[id])[0]
        return self._values[id]

    def _global(self, id: int) -> SSAValue:
        definition = self.index.definition(id)
        if definition.name == "Undef":
            return self.undefined(self.type_of(id))
        if definition.name == "Variable":
            variable = self.module.variable(id)
            return self._at_top(spirv.AddressOfOp(variable.sym_name.data, variable.type))
        if "Constant" not in definition.name:
            raise Unsupported(f"uses %{id}, which is no value that it can see")
        constant = self.module.constant(id)
        if constant.symbol is not None:
            name = {"spec_const": SymbolRefAttr(constant.symbol)}
            op = spirv.OPS["mlir.referenceof"].create(result_types=[constant.type], properties=name)
            return self._at_top(op)
        self.index.spend(self.module.types.scalars(definition.type))
        value = as_attribute(constant.value, constant.type)
        return self._at_top(spirv.ConstantOp(value, constant.type))

    def read(self, instructions: Iterable[Instruction]) -> None:
        for instruction in self.index.visit(instructions):
            if instruction.name != "Undef":
                for value in self._translate(instruction):
                    self.define(instruction.result, value)

    def _translate(self, instruction: Instruction) -> Sequence[SSAValue]:
        """Adds the ops, and returns the instruction's result if it has one."""
        words, types = instruction.words, self.module.types
        match instruction.name:
            case "CopyObject" | "ExpectKHR":
                if (value := self.value(words[0])).type != types[instruction.type]:
                    raise Unsupported(f"has a type other than its operand's, {value.type}")
                return [value]
            case "Variable":
                op = self._variable(instruction)
            case "FunctionCall":
                arguments = [self.value(id) for id in words[1:]]
                callee = self.module.function_symbol(words[0])
                op = spirv.FunctionCallOp(callee, arguments, *types.results(instruction.type))
            case "BitCount" if width_of(self.type_of(words[0])) != width_of(
                types[instruction.type]
            ):
                value = self.value(words[0])
                count = self._compute("BitCount", value.type, value)
                return [self._compute("UConvert", types[instruction.type], count)]
            case "ExtInst":
                name, operands = grammar.GLSL.name(words[1]), [self.value(id) for id in words[2:]]
                if name in ("Modf", "Frexp"):
                    return [self._split(name, types[instruction.type], operands)]
                op = self._create(spirv.OPS[f"GL.{name}"], operands, [types[instruction.type]])
            case name if name in _GENERIC:
                if name.endswith("AccessChain") and len(words) == 1:
                    return [self.value(words[0])]
                op = self._by_grammar(instruction)
            case _:
                raise Unsupported("cannot stand in a function")
        self.add(op)
        if instruction.result in self.index.decorations:
            op.attributes |= self.index.attributes(instruction.result)
        return op.results

    def _variable(self, instruction: Instruction) -> Operation:
        type = self.module.types.pointer(instruction.type)
        op = spirv.VariableOp(type, *map(self.value, instruction.words[1:]))
        self.index.name_value(instruction.result, op.pointer)
        if (name := self.index.names.get(instruction.result, "")) != (op.pointer.name_hint or ""):
            op.attributes[debug.SOURCE_NAME] = StringAttr(name)
        return op

    def _compute(
        self, name: str, type: Attribute, *operands: SSAValue, **rest: Attribute
    ) -> SSAValue:
        op = spirv.OPS[name].create(operands=operands, result_types=[type], properties=rest)
        return self.add(op).results[0]

    def _split(self, name: str, type: Attribute, operands: Sequence[SSAValue]) -> SSAValue:
        """The forms that store one half are the forms that give a struct, and a store."""
        if len(operands) != 2:
            raise Unsupported(f"gives {name} {len(operands)} operands, but it takes 2")
        types = type, pointee_of(operands[1].type)
        pair = self._compute(f"GL.{name}Struct", struct_of(types), operands[0])
        first, second = (
            self._compute("CompositeExtract", member, pair, indices=signed_words([position]))
            for position, member in enumerate(types)
        )
        self.add(spirv.StoreOp(operands[1], second))
        return first

    def _cast(self, value: SSAValue, type: Attribute) -> SSAValue:
        given = value.type
        if given is type or given == type or not (INTS.holds(given) and INTS.holds(type)):
            return value
        if (width_of(given), lanes_of(given)) != (width_of(type), lanes_of(type)):
            return value
        return self._compute("Bitcast", type, value)

    def _create(
        self, kind: type[Operation], operands: list[SSAValue], types: Sequence[Attribute]
    ) -> Operation:
        count, to_result = _ONE_TYPE.get(kind.__bases__[0], (0, False))
        if count and operands:
            type = types[0] if to_result else operands[0].type
            operands[:count] = [self._cast(operand, type) for operand in operands[:count]]
        return kind.create(operands=operands, result_types=types)

    def _by_grammar(self, instruction: Instruction) -> Operation:
        operands = [self.value(id) for id in instruction.ids()]
        types = [self.module.types[instruction.type]] if instruction.form.has_type else []
        op = self._create(_GENERIC[instruction.name], operands, types)
        for kind, words in instruction.fields():
            if kind in grammar.CONSTANT_OPERANDS:
                word = self.module.word(words[0])
                op.properties[kind] = _keyword(grammar.CONSTANT_OPERANDS[kind], word)
            elif kind in grammar.KEYWORD_OPERANDS and words:
                op.properties[kind.rstrip("?")] = _keyword(grammar.KEYWORD_OPERANDS[kind], words[0])
            elif kind in ("indices*", "components*"):
                op.properties[kind[:-1]] = signed_words(words)
            elif kind == "member":
                op.properties[kind] = integer(words[0], i32)
            elif kind == "access?":
                rest = self._access(op, words, "")
                if rest and (instruction.name != "CopyMemory" or self._access(op, rest, "source_")):
                    raise Unsupported("has more operands than its memory access takes")
                break
        return op

    def _access(self, op: Operation, words: Sequence[int], prefix: str) -> Sequence[int]:
        """Reads one memory access into `op`, and returns the words after it."""
        if not words:
            return words
        op.properties[f"{prefix}memory_access"] = _keyword(grammar.MEMORY_ACCESS, words[0])
        flags = grammar.MEMORY_ACCESS.name(words[0]).split("|")
        taking = [flag for flag in flags if flag == "Aligned" or flag in grammar.ACCESS_SCOPES]
        if len(words) <= len(taking):
            raise Unsupported("has fewer operands than its memory access takes")
        for flag, word in zip(taking, words[1:], strict=False):
            if flag == "Aligned":
                op.properties[f"{prefix}alignment"] = integer(word, i32)
            else:
                scope = _keyword(grammar.SCOPE, self.module.word(word))
                op.attributes[prefix + grammar.ACCESS_SCOPES[flag]] = scope
        return words[1 + len(taking) :]
