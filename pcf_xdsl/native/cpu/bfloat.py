"""Common ops on bf16, done in f32 and with integers.

LLVM would call a function for each lane, which is a hundred times slower and slow to compile.
"""

from xdsl.dialects.builtin import ModuleOp, bf16, f32, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.llvm.ops import LLVMBuilder
from pcf_xdsl.builders.llvm.types import row_of, row_width
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.support.rewriting import rewriter_at, walk

_CONVERSIONS = {"llvm.sitofp", "llvm.uitofp", "llvm.fptrunc"}
_EXTREMES = {f"llvm.intr.{name}" for name in ("maximum", "minimum", "maxnum", "minnum")}
# f32 has over twice the digits, so rounding these twice gives what rounding once does.
_ARITHMETIC = {f"llvm.{name}" for name in ("fadd", "fsub", "fmul", "fdiv", "intr.sqrt")}
_ROUNDING = _CONVERSIONS | _EXTREMES | _ARITHMETIC


def expand_bf16(module: ModuleOp) -> None:
    for op in list(walk(module)):
        if op.name in _ROUNDING:
            _round_inline(op)
        elif op.name in ("llvm.intr.masked.load", "llvm.intr.masked.store"):
            _move_as_bits(op)


def _is_bf16(value: SSAValue) -> bool:
    return value.type == row_of(bf16, row_width(value.type))


def _recast(b: LLVMBuilder, row: SSAValue, element: Attribute) -> SSAValue:
    return b.emit("bitcast", [row], row_of(element, row_width(row.type)))


def _move_as_bits(op: Operation) -> None:
    """LLVM masks a vector of bf16 one lane at a time, and rounds each lane as it does."""
    if any(map(_is_bf16, op.operands)):
        rewriter = rewriter_at(op)
        b = LLVMBuilder(rewriter.insert)
        operands = [_recast(b, x, i16) if _is_bf16(x) else x for x in op.operands]
        types = [row_of(i16, row_width(type)) for type in op.result_types]
        moved = b.append(create(op.name.removeprefix("llvm."), operands, *types, **op.properties))
        rewriter.replace(op, [], [_recast(b, bits, bf16) for bits in moved.results])


def _round_inline(op: Operation) -> None:
    rows, is_truncation = list(op.operands), op.name == "llvm.fptrunc"
    type = row_of(f32, row_width(op.results[0].type))
    if not _is_bf16(op.results[0]) or (is_truncation and rows[0].type != type):
        return
    rewriter = rewriter_at(op)
    b, wide = LLVMBuilder(rewriter.insert), rows[0]
    if op.name not in _CONVERSIONS:
        rows = [_widened(b, row) for row in rows]
    if not is_truncation:
        wide = b.emit(op.name.removeprefix("llvm."), rows, type, **op.properties)
    bits = _recast(b, wide, i32)
    upper = b.apply("lshr", bits, 16)
    if op.name not in _EXTREMES:
        quiet = b.apply("or", upper, 64)
        upper = b.select(b.compare("uno", wide, wide), quiet, _nearest(b, bits, upper))
    rewriter.replace(op, [], [_recast(b, b.resize(upper, i16), bf16)])


def _widened(b: LLVMBuilder, row: SSAValue) -> SSAValue:
    """Not by `fpext`, after which LLVM would turn a maximum back into one of bf16."""
    return _recast(b, b.apply("shl", b.resize(_recast(b, row, i16), i32), 16), f32)


def _nearest(b: LLVMBuilder, bits: SSAValue, upper: SSAValue) -> SSAValue:
    """`upper`, the high half of `bits`, rounded to the nearest, with ties to even."""
    half = b.apply("add", b.apply("and", upper, 1), 0x7FFF)
    return b.apply("lshr", b.apply("add", bits, half), 16)
