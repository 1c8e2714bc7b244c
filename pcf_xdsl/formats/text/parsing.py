"""xDSL's parser with source positions and one form of error."""

import re
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Self

from xdsl.context import Context
from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import AttributeInvT, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from pcf_xdsl.formats.text.limits import LimitedParser
from pcf_xdsl.support.diagnostics import describe
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.support.source import Source, printable, remember_position
from pcf_xdsl.support.syntax import OwnParser


class SourceError(ParseError):
    """A `ParseError` that reads `file:line:col: error: ...`, with the line and a caret."""

    def __init__(
        self, source: Source, offset: int, message: str, notes: Sequence[tuple[int, str]] = ()
    ) -> None:
        # An error at the end of the input belongs after the last thing that was written.
        offset = min(offset, len(source.text.rstrip()))
        span = Span(offset, offset, Input(source.text, source.name), source.first_line - 1)
        super().__init__(span, message)
        parts = [source.position(offset).report("error", printable(message))]
        parts += (source.position(at).report("note", note) for at, note in notes)
        self._text = "\n".join(parts)

    def __str__(self) -> str:
        return self._text


def file_error(path: str | Path, action: str, error: OSError) -> OSError:
    """An exception of the same type that reads `path: error: cannot <action>: <cause>`."""
    readable = type(error)(f"{path}: error: cannot {action}: {error.strerror}")
    readable.errno = error.errno
    return readable


def decode(name: str, data: bytes, first_line: int = 1) -> Source:
    if data.startswith(b"ML\xefR"):
        problem = "this is MLIR bytecode, which is binary; mlir-opt or iree-opt prints it as text"
        raise SourceError(Source(name, "", first_line), 0, problem)
    try:
        return Source.of(name, data.decode(), first_line)
    except UnicodeDecodeError as error:
        offset = len(Source.of(name, data[: error.start].decode()).text)
        source = Source.of(name, data.decode(errors="replace"), first_line)
        problem = f"byte {data[error.start]:#04x} is not UTF-8; save the file as UTF-8 text"
        raise SourceError(source, offset, problem) from None


def parse_source(
    ctx: Context, source: Source, implicit_module: bool = True, shares_blobs: bool = False
) -> ModuleOp:
    """The module in `source`, not yet verified, with a position on every op.

    With `shares_blobs`, xDSL's `Printer.print_metadata` finds the blobs of its resources.
    """
    parser = None
    try:
        with deep_stack(), collector_paused():
            parser = _LocatingParser(ctx, source, shares_blobs)
            return parser.parse_module(implicit_module)
    except MultipleSpansParseError as error:
        notes = [(span.start, note or error.ref_text or "") for span, note in error.refs]
        raise SourceError(source, error.span.start, error.msg, notes) from None
    except ParseError as error:
        message = _not_mlir(source.text) or _in_op(error.msg, parser)
        raise SourceError(source, error.span.start, message) from None
    except RecursionError:
        offset = parser.lexer.pos if parser else 0
        raise SourceError(source, offset, "this expression is nested too deeply") from None
    except Exception as error:
        # Attributes verify as they are built, and xDSL's custom parsers assert.
        offset = parser.op_start if parser else 0
        raise SourceError(
            source, offset, _in_op(f"cannot read this: {describe(error)}", parser)
        ) from error


def _not_mlir(text: str) -> str | None:
    """What to do with text that does not parse, if it is plainly something else."""
    if re.fullmatch(r"[\w./~-]+\.(mlir|spv)", text):
        return "this is a file's name, not MLIR text; read the file with pcf_xdsl.parse_file"
    if re.search(r"(?m)^#version +\d", text):
        return "this is GLSL; compile it with glslangValidator -V -g, and read the .spv file"
    return None


def _in_op(message: str, parser: "_LocatingParser | None") -> str:
    """xDSL's messages do not say which op was being read."""
    name = parser.op_name if parser else None
    first, newline, rest = message.partition("\n")
    return message if name is None or name in first else f"{first} (in '{name}'){newline}{rest}"


class _ValueTable(dict[str, tuple[SSAValue, ...]]):
    """One table for all scopes. xDSL copies it for each region, which takes quadratic time."""

    def copy(self) -> Self:
        return self


class _LocatingParser(LimitedParser, OwnParser):
    def __init__(self, ctx: Context, source: Source, shares_blobs: bool) -> None:
        super().__init__(ctx, source.text, source.name, shares_blobs)
        self.ssa_values = _ValueTable()
        self.op_start = self.pos
        """Where the innermost op or alias that is being read begins."""
        self.op_name: str | None = None
        """The name of that op, once it is known."""
        self._source = source
        self._filename = StringAttr(source.name)
        self._first_uses: dict[str, int] = {}

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        start = self.pos
        if start >= len(self._source.text):
            self.raise_error("the input holds no operation")
        try:
            module = super().parse_module(allow_implicit_module)
        except ParseError as error:
            if error.msg.startswith("values used but not defined"):
                name = next(iter(self.forward_ssa_references))
                self.raise_error(f"%{name} is used but not defined", self._first_uses[name])
            raise
        if self.token.kind is not MLIRTokenKind.EOF:
            self.raise_error("expected the end of the input after the module")
        self._locate(module, start)
        # Implicit terminators have no text of their own.
        for op in walk(module):
            if isinstance(op.location, UnknownLoc) and (parent := op.parent_op()):
                op.location = parent.location
        return module

    def parse_operation(self) -> Operation:
        outer = self.op_start, self.op_name
        self.op_start, self.op_name = self.pos, None
        op = super().parse_operation()
        self._locate(op, self.op_start)
        self.op_start, self.op_name = outer
        return op

    def _locate(self, op: Operation, offset: int) -> None:
        position = self._source.position(offset)
        if isinstance(op.location, UnknownLoc):
            line, column = IntAttr(position.line), IntAttr(position.column)
            op.location = FileLineColLoc(self._filename, line, column)
        else:
            # Ops on other lines may have the same location through an alias.
            op.location = copy(op.location)
        remember_position(op.location, position)

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        outer_values = len(self.ssa_values)
        region = super().parse_optional_region(arguments)
        while len(self.ssa_values) > outer_values:
            self.ssa_values.popitem()
        return region

    def read_alias(self) -> None:
        self.op_start = self.pos
        super().read_alias()

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        name = operand.operand_name
        if name not in self.ssa_values and name not in self.forward_ssa_references:
            self._first_uses[name] = operand.span.start
        return super().resolve_operand(operand, type)

    def read_block(self) -> Block:
        label = self.token
        if label.kind is not MLIRTokenKind.CARET_IDENT:
            self.raise_error("expected an operation, a block label or '}'")
        name = label.text[1:]
        referenced = name in self.forward_block_references
        block = super().read_block()
        if referenced:
            # xDSL forgets this definition, and so would not notice a second one.
            self.blocks[name] = (block, label.span)
        return block

    def op_named(self, name: str) -> type[Operation]:
        try:
            kind = super().op_named(name)
        except ParseError as error:
            self.raise_error(error.msg, self.op_start)
        self.op_name = name
        return kind

    def parse_unresolved_operand(self, msg: str = "operand expected") -> UnresolvedOperand:
        token = self.token
        if token.kind in (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.FLOAT_LIT):
            self.raise_error(
                f"expected a value, not the literal {token.text}; define one with arith.constant"
            )
        return super().parse_unresolved_operand(msg)
