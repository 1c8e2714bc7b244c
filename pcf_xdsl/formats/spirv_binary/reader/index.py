"""One pass over a binary, which sorts its instructions and notes what is said about each id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, IntegerAttr, StringAttr, UnitAttr, i32
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.dialects.spirv import debug
from pcf_xdsl.dialects.spirv.attributes import LinkageAttr, RoundingModeAttr
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.words import Binary, Instruction, split_string
from pcf_xdsl.support.diagnostics import Unsupported

Decorations = dict[str, Sequence[int]]
_OpT = TypeVar("_OpT", bound=Operation)
_WITH_NUMBER = {*grammar.NUMBER_ATTRIBUTES, "ArrayStride", "MatrixStride", "Offset"}
_IGNORED = "Nop", "SourceExtension", "ModuleProcessed", "DecorationGroup", "AssumeTrueKHR"
_DEBUG_SETS = "NonSemantic.", "OpenCL.DebugInfo.100", "DebugInfo"
_GLSLANG_PREAMBLE = re.compile(r"\A(// OpModuleProcessed .*\n)+#line 1\n")


class Index:
    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self.current: Instruction | None = None
        """What an error is about."""
        self.origins: dict[Operation, Instruction] = {}
        self.definitions: dict[int, Instruction] = {}
        self.names: dict[int, str] = {}
        self.member_names: dict[tuple[int, int], str] = {}
        self.decorations: defaultdict[int, Decorations] = defaultdict(dict)
        self.member_decorations: defaultdict[tuple[int, int], Decorations] = defaultdict(dict)
        self.capabilities: list[str] = []
        self.extensions: list[str] = []
        self.memory_model = ""
        self.entry_points: list[Instruction] = []
        self.modes: list[Instruction] = []
        self.declarations: list[Instruction] = []
        self.functions: list[list[Instruction]] = []
        self._function: list[Instruction] | None = None
        self._annotations: list[Instruction] = []
        self._sources: dict[str, list[str]] = {}
        self._last_source: list[str] = []
        self._line: FileLineColLoc | None = None
        self._allowance = 2**17 + 8 * len(binary.words)

    def visit(self, instructions: Iterable[Instruction]) -> Iterator[Instruction]:
        for self.current in instructions:
            yield self.current

    def spend(self, work: int) -> None:
        """Keeps the IR in proportion to the file: a few words can describe a vast constant."""
        self._allowance -= work
        if self._allowance < 0:
            raise Unsupported(
                "makes the module far larger than its file, which is past the limit; "
                "pass large constants in a buffer"
            )

    def definition(self, id: int, *names: str) -> Instruction:
        found = self.definitions.get(id)
        if found is None:
            raise Unsupported(f"uses %{id}, which is not defined: the file is cut off or damaged")
        if names and found.name not in names:
            raise Unsupported(f"uses %{id} as an Op{names[0]}, but it is an Op{found.name}")
        return found

    def fill(self) -> None:
        for instruction in self.visit(self.binary):
            if instruction.result:
                if instruction.result in self.definitions:
                    raise Unsupported(f"defines %{instruction.result} a second time")
                self.definitions[instruction.result] = instruction
            noted = self._note_debug, self._note_header, self._note_annotation
            if instruction.name not in _IGNORED and not any(note(instruction) for note in noted):
                self._place(instruction)
        if self._function is not None:
            raise Unsupported("ends the file inside a function: the file is cut off or damaged")
        for instruction in self.visit(self._annotations):
            self.definition(instruction.words[0])
        self.current = None
        if not self.memory_model or not (self.entry_points or "Linkage" in self.capabilities):
            raise Unsupported("lacks its OpMemoryModel or OpEntryPoint: it is cut off or damaged")

    def _place(self, instruction: Instruction) -> None:
        instruction.line = self._line
        if instruction.name == "Function" and self._function is None:
            self._function = []
            self.functions.append(self._function)
        (self.declarations if self._function is None else self._function).append(instruction)
        if instruction.name == "FunctionEnd":
            self._function = self._line = None

    def _note_header(self, instruction: Instruction) -> bool:
        words, text = instruction.words, instruction.text or ""
        match instruction.name:
            case "Capability":
                # Whatever needs another one is refused where it stands.
                if name := grammar.CAPABILITY.names.get(words[0]):
                    self.capabilities.append(name)
            case "Extension":
                if re.fullmatch(r"SPV_(?!GOOGLE|KHR_non_semantic|KHR_relaxed_ext)\w+", text, re.A):
                    self.extensions.append(text)
            case "MemoryModel":
                if grammar.ADDRESSING_MODEL.name(words[0]) != "Logical":
                    raise Unsupported("asks for physical pointers, which are not supported")
                self.memory_model = grammar.MEMORY_MODEL.name(words[1])
            case "EntryPoint":
                if (stage := grammar.EXECUTION_MODEL.name(words[0])) != "GLCompute":
                    raise Unsupported(
                        f'"{text}" is a {stage} stage, but only compute shaders are supported'
                    )
                self.entry_points.append(instruction)
            case "ExecutionMode" | "ExecutionModeId":
                self.modes.append(instruction)
            case name:
                return name == "ExtInstImport"
        return True

    def _note_annotation(self, instruction: Instruction) -> bool:
        words = instruction.words
        match instruction.name:
            case "Name":
                self.names[words[0]] = instruction.text or ""
            case "MemberName":
                self.member_names[words[0], words[1]] = instruction.text or ""
            case "Decorate" | "DecorateId" | "DecorateString":
                self.decorations[words[0]] |= _decoration(words[1:])
            case "MemberDecorate" | "MemberDecorateString":
                self.member_decorations[words[0], words[1]] |= _decoration(words[2:])
            case "GroupDecorate":
                for target in words[1:]:
                    self.decorations[target] |= self.decorations[words[0]]
            case "GroupMemberDecorate":
                for member in zip(words[1::2], words[2::2], strict=False):
                    self.member_decorations[member] |= self.decorations[words[0]]
            case _:
                return False
        self._annotations.append(instruction)
        return True

    def _string(self, id: int) -> str:
        return self.definition(id, "String").text or ""

    def _add_source(self, file: int, text: str | None) -> None:
        self._last_source = [text or ""]
        if text:
            self._sources[self._string(file)] = self._last_source

    def _set_line(self, file: int, line: int, column: int) -> None:
        # Strictly a line ends with its block, but glslang states only the changes.
        self._line = FileLineColLoc(StringAttr(self._string(file)), IntAttr(line), IntAttr(column))

    def _note_debug(self, instruction: Instruction) -> bool:
        words = instruction.words
        match instruction.name:
            case "Source":
                if len(words) == 3:
                    self._add_source(words[2], instruction.text)
            case "SourceContinued":
                self._last_source.append(instruction.text or "")
            case "Line":
                self._set_line(*words)
            case "NoLine":
                self._line = None
            case "ExtInst" | "ExtInstWithForwardRefsKHR":
                library = self.definition(words[0], "ExtInstImport").text or ""
                if library == grammar.DEBUG_SET:
                    self._note_debug_info(grammar.DEBUG.names.get(words[1]), words[2:])
                elif library != grammar.GLSL_SET and not library.startswith(_DEBUG_SETS):
                    raise Unsupported(f'is from the set "{library}", which is not supported')
                return library != grammar.GLSL_SET
            case name:
                return name == "String"
        return True

    def _note_debug_info(self, name: str | None, ids: Sequence[int]) -> None:
        match name, ids:
            case "DebugSource", [file, *text]:
                content = self._string(text[0]) if text else None
                self.spend(len(content or "") // 4)
                self._add_source(file, content)
            case "DebugSourceContinued", [text]:
                self._last_source.append(self._string(text))
                self.spend(len(self._last_source[-1]) // 4)
            case "DebugLine", [source, line, _, column, _]:
                file = self.definition(source, "ExtInst").words[2:3] or [0]
                numbers = (self.definition(id, "Constant").words[0] for id in (line, column))
                self._set_line(file[0], *numbers)
            case "DebugNoLine", _:
                self._line = None
            case _:
                pass

    def source_texts(self) -> dict[str, str]:
        texts = {file: "".join(parts) for file, parts in self._sources.items()}
        return {file: _GLSLANG_PREAMBLE.sub("", text) for file, text in texts.items() if file}

    def attributes(self, id: int) -> dict[str, Attribute]:
        """The decorations of a value or a symbol, as MLIR spells them."""
        found: dict[str, Attribute] = {}
        for name, words in self.decorations.get(id, {}).items():
            if name in grammar.FLAG_ATTRIBUTES:
                found[grammar.FLAG_ATTRIBUTES[name]] = UnitAttr()
            elif name in grammar.NUMBER_ATTRIBUTES:
                found[grammar.NUMBER_ATTRIBUTES[name]] = IntegerAttr(words[0], i32)
            elif name == "BuiltIn":
                found["built_in"] = StringAttr(grammar.BUILT_IN.name(words[0]))
            elif name == "FPRoundingMode":
                mode = StringAttr(grammar.ROUNDING_MODE.name(words[0]))
                found["fp_rounding_mode"] = RoundingModeAttr(mode)
            elif name == "LinkageAttributes":
                linked, rest = split_string(words)
                kind = grammar.LINKAGE_TYPE.name(rest[0] if rest else -1)
                found["linkage_attributes"] = LinkageAttr.of(linked, kind)
            else:
                raise Unsupported(f"cannot have the decoration {name}")
        return found

    def located(self, op: _OpT) -> _OpT:
        """`op`, with the source line of the current instruction."""
        assert self.current is not None
        self.origins[op] = self.current
        if (line := self.current.line) is not None:
            op.location = op.attributes[debug.SOURCE] = line
        return op

    def name_value(self, id: int, value: SSAValue) -> None:
        # xDSL's printer tells equal names apart by such a suffix, so it must be free.
        hint = re.sub(r"[^\w.]", "_", self.names.get(id, "")[:200], flags=re.A)
        hint = re.sub(r"(_\d+)+$", "", hint)
        if hint and not hint[0].isdigit():
            value.name_hint = hint


def _decoration(words: Sequence[int]) -> Decorations:
    if words[0] in grammar.DROPPED_DECORATION.names:
        return {}
    name = grammar.DECORATION.name(words[0])
    count = name in _WITH_NUMBER or name in ("BuiltIn", "FPRoundingMode")
    if name != "LinkageAttributes" and len(words) - 1 != count:
        raise Unsupported(f"gives {name} {len(words) - 1} operands, but it takes {count:d}")
    return {name: words[1:]}


class UniqueNames:
    """Hands out each name once: `x`, then `x_1`."""

    def __init__(self, separator: str = "_") -> None:
        self._separator = separator
        self._tries: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._tries:
            self._tries[wanted] += 1
            name = f"{wanted}{self._separator}{self._tries[wanted]}"
        self._tries[name] = 0
        return name
