"""The words of a binary, by section, and the version, capabilities and extensions they need."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.attributes import LinkageAttr, RoundingModeAttr
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.words import assemble, encode
from pcf_xdsl.support.diagnostics import OpError, Unsupported

_ORDER = (
    "capabilities, extensions, imports, model, entry points, modes, strings, sources, names, "
    "decorations, declarations, functions"
)
_DECORATIONS = {
    attribute: name
    for name, attribute in (grammar.FLAG_ATTRIBUTES | grammar.NUMBER_ATTRIBUTES).items()
}


@contextmanager
def blaming(op: Operation) -> Generator[None]:
    try:
        yield
    except OpError:
        raise
    except Unsupported as problem:
        raise OpError(op, str(problem)) from None
    except VerifyException as problem:
        raise OpError(op, f"cannot be written: {problem}") from None


class Sections:
    def __init__(self) -> None:
        self.version: grammar.Version = (1, 3)
        self.capabilities = {"Shader": None}
        self.extensions: dict[str, None] = {}
        self.has_storage_buffer = self.has_buffer_block = False
        self._bound = 1
        self._sections: dict[str, list[list[int]]] = {name: [] for name in _ORDER.split(", ")}
        self._unique: dict[tuple[int | str, ...], int] = {}

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def add(self, section: str, name: str, *operands: int | str) -> list[int]:
        """Returns the instruction's words, for the caller to change."""
        self._sections[section].append(words := encode(name, *operands))
        return words

    def define(self, section: str, name: str, *operands: int | str) -> int:
        """Adds an instruction that has a result. Its type, if any, is the first operand."""
        id, at = self.new_id(), grammar.FORMS[name].has_type
        self.add(section, name, *operands[:at], id, *operands[at:])
        return id

    def once(self, name: str, *operands: int | str, section: str = "declarations") -> int:
        """As `define`, unless an equal instruction is there."""
        key = name, *operands
        if key not in self._unique:
            self._unique[key] = self.define(section, name, *operands)
        return self._unique[key]

    def string(self, text: str) -> int:
        return self.once("String", text, section="strings")

    def need(self, *capabilities: str, version: grammar.Version = (1, 0)) -> None:
        self.version = max(self.version, version)
        for name in capabilities:
            self.capabilities[name] = None
            since, extension = grammar.CAPABILITY_SOURCES[name]
            if since is not None and extension is None:
                self.version = max(self.version, since)

    def decorate(self, id: int, name: str, *operands: int | str) -> None:
        self.add("decorations", "Decorate", id, grammar.DECORATION.number(name), *operands)

    def link(self, id: int, name: str, kind: str) -> None:
        self.need("Linkage")
        self.decorate(id, "LinkageAttributes", name, grammar.LINKAGE_TYPE.number(kind))

    def decorate_like(self, id: int, op: Operation) -> None:
        """With those attributes of `op` that are decorations."""
        for key, value in sorted((op.properties | op.attributes).items()):
            if (name := _DECORATIONS.get(key)) in grammar.FLAG_ATTRIBUTES:
                # Before 1.4 only a buffer can make this promise.
                if name != "NonWritable" or "binding" in op.properties or self.version >= (1, 4):
                    self.decorate(id, name)
                if name == "NonUniform":
                    self.need("ShaderNonUniform")
                elif name.endswith("Wrap") and self.version < (1, 4):
                    self.extensions["SPV_KHR_no_integer_wrap_decoration"] = None
            elif name is not None and isa(value, IntegerAttr):
                self.decorate(id, name, value.value.data)
            elif key == "built_in" and isinstance(value, StringAttr):
                self.decorate(id, "BuiltIn", grammar.BUILT_IN.number(value.data))
                if "Subgroup" in value.data:
                    self.need(
                        "GroupNonUniformBallot" if "Mask" in value.data else "GroupNonUniform"
                    )
            elif isinstance(value, RoundingModeAttr):
                mode = grammar.ROUNDING_MODE.number(value.body.data.strip())
                self.decorate(id, "FPRoundingMode", mode)
            elif isinstance(value, LinkageAttr):
                self.link(id, *value.parts())

    def assemble(self) -> bytes:
        if self.has_buffer_block and self.version >= (1, 4):
            raise Unsupported(
                "needs version 1.4, which has no BufferBlock; make that a Block in StorageBuffer"
            )
        if self.has_storage_buffer and self.version < (1, 3):
            self.extensions["SPV_KHR_storage_buffer_storage_class"] = None
        for name in self.capabilities:
            self.add("capabilities", "Capability", grammar.CAPABILITY.number(name))
            since, extension = grammar.CAPABILITY_SOURCES[name]
            if extension is not None and (since is None or self.version < since):
                self.extensions[extension] = None
        for name in self.extensions:
            self.add("extensions", "Extension", name)
        instructions = [words for section in self._sections.values() for words in section]
        return assemble(self.version, self._bound, instructions)
