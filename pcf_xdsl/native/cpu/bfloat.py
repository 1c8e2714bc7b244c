"""Common arithmetic on bf16, done in f32 and rounded with integer ops.

LLVM would call a function for each lane, which is a hundred times slower and slow to compile.
"""

from xdsl.dialects.builtin import ModuleOp, bf16, f32, i16, i32
from xdsl.ir import SSAValue

from pcf_xdsl.builders.llvm.ops import LLVMBuilder
from pcf_xdsl.builders.llvm.types import row_of, row_width
from pcf_xdsl.support.rewriting import rewriter_at, walk

_CONVERSIONS = {"llvm.sitofp", "llvm.uitofp", "llvm.fptrunc"}
_EXTREMES = {f"llvm.intr.{name}" for name in ("maximum", "minimum", "maxnum", "minnum")}
# f32 has over twice the digits, so rounding these twice gives what rounding once does.
_ARITHMETIC = {f"llvm.{name}" for name in ("fadd", "fsub", "fmul", "fdiv", "intr.sqrt")}
_TAKEN = _CONVERSIONS | _EXTREMES | _ARITHMETIC


def round_bf16_inline(module: ModuleOp) -> None:
    for op in [op for op in walk(module) if op.name in _TAKEN]:
        type, rows = op.results[0].type, list(op.operands)
        width, is_truncation = row_width(type), op.name == "llvm.fptrunc"
        if type != row_of(bf16, width) or (is_truncation and rows[0].type != row_of(f32, width)):
            continue
        rewriter = rewriter_at(op)
        b, wide = LLVMBuilder(rewriter.insert), rows[0]
        if op.name not in _CONVERSIONS:
            rows = [_widened(b, row) for row in rows]
        if not is_truncation:
            wide = b.emit(op.name.removeprefix("llvm."), rows, row_of(f32, width), **op.properties)
        bits = b.emit("bitcast", [wide], row_of(i32, width))
        upper = b.apply("lshr", bits, 16)
        if op.name not in _EXTREMES:
            quiet = b.apply("or", upper, 64)
            upper = b.select(b.compare("uno", wide, wide), quiet, _nearest(b, bits, upper))
        rewriter.replace(op, [], [b.emit("bitcast", [b.resize(upper, i16)], type)])


def _widened(b: LLVMBuilder, row: SSAValue) -> SSAValue:
    """Not by `fpext`, after which LLVM would turn a maximum back into one of bf16."""
    width = row_width(row.type)
    bits = b.resize(b.emit("bitcast", [row], row_of(i16, width)), i32)
    return b.emit("bitcast", [b.apply("shl", bits, 16)], row_of(f32, width))


def _nearest(b: LLVMBuilder, bits: SSAValue, upper: SSAValue) -> SSAValue:
    """`upper`, the high half of `bits`, rounded to the nearest, with ties to even."""
    half = b.apply("add", b.apply("and", upper, 1), 0x7FFF)
    return b.apply("lshr", b.apply("add", bits, half), 16)
