"""Printing, through C's `printf`. Each op flushes, so its text is out before Python's next."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from string import Formatter
from typing import TYPE_CHECKING

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerType,
    Signedness,
    TensorType,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.ops import dense
from pcf_xdsl.builders.llvm.types import PTR, byte_array, is_vector, shape_of
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm import floats
from pcf_xdsl.transforms.lower_to_llvm.symbols import EXTERNAL
from pcf_xdsl.transforms.lower_to_llvm.translator import Rules, Translator

if TYPE_CHECKING:
    from xdsl.dialects import printf

RULES = Rules()

_PRINTF = llvm.LLVMFunctionType([PTR], i32, is_variadic=True)
_ARGUMENTS_PER_CALL = 64

_Piece = bytes | tuple[bytes, SSAValue]
"""Plain text, or a conversion and its argument."""


def _call_printf(t: Translator, template: bytes, arguments: Sequence[SSAValue]) -> None:
    b, symbols, data = t.b, t.symbols, template + b"\0"
    symbols.reserve("printf", _PRINTF)
    if "printf" not in symbols.source and ("printf",) not in symbols.helpers:
        symbols.helpers["printf",] = "printf"
        symbols.add(llvm.FuncOp("printf", _PRINTF, EXTERNAL))
    text = symbols.constant(
        b, "text", byte_array(len(data)), dense(TensorType(i8, [len(data)]), data)
    )
    b.append(llvm.CallOp("printf", text, *arguments, return_type=i32, var_callee_type=_PRINTF))


def _print(t: Translator, pieces: Sequence[_Piece]) -> None:
    template, arguments = b"", list[SSAValue]()
    for piece in pieces:
        if isinstance(piece, bytes):
            template += piece.replace(b"%", b"%%").replace(b"\0", b"%c")
            arguments += [t.b.constant(0, i32)] * piece.count(0)
        else:
            template, arguments = template + piece[0], [*arguments, piece[1]]
        if len(arguments) >= _ARGUMENTS_PER_CALL:
            _call_printf(t, template, arguments)
            template, arguments = b"", []
    if template:
        _call_printf(t, template, arguments)
    t.symbols.call_c(t.b, "fflush", [t.b.null()], i32)


def _number(t: Translator, value: SSAValue, type: Attribute, signed_index: bool) -> _Piece:
    b = t.b
    if isinstance(type, AnyFloat):
        wide = floats.widen(b, t.symbols, value, type)
        # C shows the sign of a NaN, which differs from one machine to another.
        return b"%g", b.select(b.compare("uno", wide, wide), math.nan, wide)
    if isinstance(type, IndexType):
        signed = signed_index
    elif isa(type, IntegerType) and type.bitwidth <= 64:
        signed = type.bitwidth > 1 and type.signedness.data is not Signedness.UNSIGNED
    else:
        raise Unsupported(f"prints {type}; only floats and integers of up to 64 bits are printed")
    return b"%lld" if signed else b"%llu", b.resize(value, i64, signed=signed)


def _value(t: Translator, value: SSAValue, *, signed_index: bool) -> Iterator[_Piece]:
    scalars = (scalar for row in t.rows(value) for scalar in t.b.lanes(row))

    def nested(shape: Sequence[int]) -> Iterator[_Piece]:
        if not shape:
            yield _number(t, next(scalars), element_type(value.type), signed_index)
            return
        for index in range(shape[0]):
            yield b", " if index else b"( "
            yield from nested(shape[1:])
        yield b" )"

    return nested(shape_of(value.type) or [1] * is_vector(value.type))


@RULES("vector.print")
def _vector_print(t: Translator, op: Operation) -> None:
    from pcf_xdsl.dialects.extensions.vector.printing import printed_text

    pieces = [piece for value in op.operands for piece in _value(t, value, signed_index=False)]
    _print(t, [*pieces, printed_text(op)])


@RULES("printf.print_format")
def _print_format(t: Translator, op: printf.PrintFormatOp) -> None:
    try:
        parts = list(Formatter().parse(op.format_str.data))
    except ValueError as error:
        raise Unsupported(f"has a faulty format: {error}; write a brace as two") from None
    fields = [part[1:] for part in parts if part[1] is not None]
    if fields != [("", "", None)] * len(op.format_vals):
        raise Unsupported("needs one plain {} in its format for each value")
    pieces, values = list[_Piece](), iter(op.format_vals)
    for text, field, _, _ in parts:
        pieces.append(text.encode())
        pieces += () if field is None else _value(t, next(values), signed_index=True)
    _print(t, pieces)


@RULES("printf.print_int")
def _print_int(t: Translator, op: printf.PrintIntOp) -> None:
    _print(t, list(_value(t, op.int, signed_index=True)))


@RULES("printf.print_char")
def _print_char(t: Translator, op: printf.PrintCharOp) -> None:
    _print(t, [(b"%c", t.b.resize(t.scalar(op.char), i32))])
