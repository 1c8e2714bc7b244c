"""`pcf-approximate-math`: math functions that may be approximate become inline polynomials."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp, bf16, f16, f32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import ConstantLike

from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.lanewise import lanewise
from pcf_xdsl.support.fast_math import APPROXIMATED, allows
from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.pcf_approximate_math.formulas import FORMULAS
from pcf_xdsl.transforms.pcf_approximate_math.numbers import Real, like
from pcf_xdsl.transforms.tiling.passes import Chosen, Step

__all__ = ["MAX_ULPS", "ApproximateMath", "PCFApproximateMathPass"]

MAX_ULPS = 3
"""How far a result may lie from the true value, in units of its last place."""


class ApproximateMath(RewritePattern):
    """Replaces a math op that has the flag `afn`, on f32, f16, bf16 or a vector of one.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''func.func @f(%x: f32) -> f32 {
        ...   %y = math.exp %x fastmath<afn> : f32
        ...   return %y : f32 }''')
        >>> PatternRewriteWalker(ApproximateMath()).rewrite_module(module)
        True
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name not in APPROXIMATED or not allows(op, FastMathFlag.APPROX_FUNC):
            return
        type = op.results[0].type
        if not any(type == like(type, element) for element in (f32, f16, bf16)):
            return
        formula = FORMULAS.get(op.name) or _POWERS.get(_exponent(op))
        if formula is None:
            return
        code, wide, value = Code(rewriter), like(type, f32), op.operands[0]
        if type != wide:
            value = code.value(lanewise(arith.ExtFOp, [value], wide))
        value = formula(Real(code, value)).value
        if type != wide:
            value = code.value(lanewise(arith.TruncFOp, [value], type))
        rewriter.replace(op, [], [value])


def _square(x: Real) -> Real:
    return x * x


def _cube(x: Real) -> Real:
    return x * x * x


_POWERS = {2.0: _square, 3.0: _cube}


def _exponent(power: Operation) -> float:
    constant = ConstantLike.get_constant_value(power.operands[1])
    return constant.value.data if isinstance(constant, FloatAttr) else float("nan")


@dataclass(frozen=True)
class PCFApproximateMathPass(Step):
    """Turns exp, log, tanh, erf and their kin into polynomials, where they have the flag `afn`.

    Example:
        >>> module = pcf_xdsl.parse('''func.func @f(%x: f32) -> f32 {
        ...   %y = math.exp %x fastmath<afn> : f32
        ...   return %y : f32 }''')
        >>> "math.exp" in str(pcf_xdsl.lower(module, "pcf-approximate-math"))
        False
    """

    name = "pcf-approximate-math"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        rewrite_each(filter(chosen, walk(module)), ApproximateMath())
