"""Between bytes and instructions."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Span

from pcf_xdsl.formats.spirv_binary import MAGIC
from pcf_xdsl.formats.spirv_binary.grammar import BY_OPCODE, FORMS, REFUSED, Form, Version
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.source import printable

MAX_BYTES = 8 * 2**20
MAX_BOUND = 2**22
"""SPIR-V's own limit on ids."""
MAX_WORDS = 2**16 - 1
"""In one instruction."""
HEADER_WORDS = 5
_MAX_MESSAGE = 1000
_CUT_OFF = "the file is cut off or damaged; compile the shader again"


class BinaryError(ParseError, DiagnosticException):
    """Reads `file: error: word 57: OpLoad <problem>`. Words count from 0."""

    def __init__(self, name: str, problem: str, offset: int | None = None) -> None:
        problem = problem if len(problem) <= _MAX_MESSAGE else f"{problem[:_MAX_MESSAGE]}..."
        ParseError.__init__(self, Span(0, 0, Input("", name)), problem)
        where = "" if offset is None else f"word {offset}: "
        self._text = printable(f"{name}: error: {where}{problem}")

    def __str__(self) -> str:
        return self._text


@dataclass(slots=True, eq=False)
class Instruction:
    form: Form
    name: str
    offset: int
    type: int
    result: int
    """0 if there is none, as for `type`."""
    words: Sequence[int]
    """The other operands, less the string."""
    text: str | None = None
    line: FileLineColLoc | None = None

    def fields(self) -> Iterator[tuple[str, Sequence[int]]]:
        """Each kind of operand that the form has, with the words that it takes here."""
        for index, kind in enumerate(self.form.kinds):
            yield kind, self.words[index : None if _takes_the_rest(kind) else index + 1]

    def ids(self) -> list[int]:
        return [word for kind, words in self.fields() if kind[:2] == "id" for word in words]


def _takes_the_rest(kind: str) -> bool:
    return kind[-1] == "*" or kind in ("case", "access?")


@cache
def _extent(name: str) -> tuple[int, int, int | None]:
    """The fewest and the most words besides the string, and how many stand before that."""
    kinds = FORMS[name].kinds
    plain = [kind for kind in kinds if not kind.startswith("text")]
    fewest = sum(kind[-1] not in "?*" for kind in plain)
    most = MAX_WORDS if any(map(_takes_the_rest, plain)) else len(plain)
    return fewest, most, next((i for i, kind in enumerate(kinds) if kind.startswith("text")), None)


def split_string(words: Sequence[int]) -> tuple[str, Sequence[int]]:
    """The string that `words` start with, and the words after it."""
    text, end, _ = struct.pack(f"<{len(words)}I", *words).partition(b"\0")
    if not end:
        raise Unsupported("has a string with no end")
    # An embedded source file may be in any encoding.
    return text.decode(errors="replace"), words[len(text) // 4 + 1 :]


def _instruction(form: Form, offset: int, words: Sequence[int]) -> Instruction:
    start = form.has_type + form.has_result
    fewest, most, text_at = _extent(form.name)
    rest, text = words[start:], None
    if text_at is not None and (len(rest) > text_at or "text" in form.kinds):
        text, after = split_string(rest[text_at:])
        rest = (*rest[:text_at], *after)
    if len(words) < start or not fewest <= len(rest) <= most:
        raise Unsupported(f"cannot have {len(words)} words of operands")
    type = words[0] if form.has_type else 0
    result = words[start - 1] if form.has_result else 0
    return Instruction(form, form.name, offset, type, result, rest, text)


class Binary:
    """A file whose header is sound."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        if len(data) > MAX_BYTES:
            limit = f"the limit is {MAX_BYTES // 2**20} MiB"
            advice = "shrink it with spirv-opt -Os --strip-debug"
            raise BinaryError(name, f"the binary has {len(data)} bytes, and {limit}; {advice}")
        if len(data) % 4 or len(data) < 4 * HEADER_WORDS:
            problem = f"{len(data)} bytes are not a header and whole words: {_CUT_OFF}"
            raise BinaryError(name, problem, len(data) // 4)
        order = "<" if data[0] == MAGIC & 0xFF else ">"
        self.words: tuple[int, ...] = struct.unpack(f"{order}{len(data) // 4}I", data)
        magic, version, _, self.bound, _ = self.words[:HEADER_WORDS]
        self.version: Version = version >> 16, version >> 8 & 0xFF
        if magic != MAGIC:
            raise BinaryError(name, "this is not SPIR-V's magic number", 0)
        if version & 0xFF or not (1, 0) <= self.version <= (1, 6):
            raise BinaryError(name, f"{version:#010x} is not a version from 1.0 to 1.6", 1)
        if self.bound > MAX_BOUND:
            raise BinaryError(name, f"the bound on ids, {self.bound}, is above {MAX_BOUND}", 3)

    def __iter__(self) -> Iterator[Instruction]:
        words, offset = self.words, HEADER_WORDS
        while offset < len(words):
            count, opcode = divmod(words[offset], 2**16)
            form = BY_OPCODE.get(opcode)
            name, feature = (form.name, None) if form else REFUSED.get(opcode, (None, None))
            try:
                if not 0 < count <= len(words) - offset:
                    raise Unsupported(f"takes {count} of {len(words) - offset} words: {_CUT_OFF}")
                if feature is not None:
                    raise Unsupported(f"cannot be read: {feature} are not supported")
                if form is None:
                    raise Unsupported("is no instruction that is supported in a compute shader")
                instruction = _instruction(form, offset, words[offset + 1 : offset + count])
                if form.has_result and not 0 < instruction.result < self.bound:
                    raise Unsupported(
                        f"has the id {instruction.result}, outside the header's bound"
                    )
            except Unsupported as problem:
                subject = f"Op{name}" if name else f"opcode {opcode}"
                raise BinaryError(self.name, f"{subject} {problem}", offset) from None
            yield instruction
            offset += count


def encode(name: str, *operands: int | str) -> list[int]:
    words = [0]
    for operand in operands:
        if isinstance(operand, int):
            words.append(operand % 2**32)
            continue
        if "\0" in operand:
            raise Unsupported(f"has the string {operand[:40]!r}, and SPIR-V's cannot hold a NUL")
        data = operand.encode(errors="replace")
        data += bytes(4 - len(data) % 4)
        words += struct.unpack(f"<{len(data) // 4}I", data)
    if len(words) > MAX_WORDS:
        raise Unsupported(f"needs an Op{name} of {len(words)} words, and the limit is {MAX_WORDS}")
    words[0] = len(words) << 16 | FORMS[name].opcode
    return words


def assemble(version: Version, bound: int, instructions: Sequence[Sequence[int]]) -> bytes:
    header = MAGIC, version[0] << 16 | version[1] << 8, 0, bound, 0
    words = [word for each in (header, *instructions) for word in each]
    return struct.pack(f"<{len(words)}I", *words)
