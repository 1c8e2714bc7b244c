"""The arith dialect. A formula lowers one row, so it serves scalars and vectors of any rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from xdsl.dialects import arith, llvm
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, IntegerType, VectorType, f16, f32, f64, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.types import integer_width, row_of, row_width, shape_of
from pcf_xdsl.dialects.extensions.arith.ops import rounding_mode
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm import floats
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.symbols import Definitions
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rule, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import row_type
from pcf_xdsl.transforms.lower_to_llvm.values import from_parts

RULES = Rules()


@dataclass(frozen=True)
class Site:
    """The op that a formula lowers."""

    b: Builder
    symbols: Definitions
    op: Operation
    type: Attribute
    """The type of a row of its first result."""

    @property
    def fast_math(self) -> llvm.FastMathAttr:
        flags = self.op.get_attr_or_prop("fastmath")
        names = flags.data if isinstance(flags, arith.FastMathFlagsAttr) else ()
        return llvm.FastMathAttr(tuple(names))

    @property
    def overflow(self) -> llvm.OverflowAttr:
        flags = self.op.get_attr_or_prop("overflowFlags")
        names = flags.data if isinstance(flags, arith.IntegerOverflowAttr) else ()
        return llvm.OverflowAttr(tuple(llvm.OverflowFlag(name.value) for name in names))


Formula = Callable[..., SSAValue | tuple[SSAValue, ...]]
"""From a `Site` and a row of each operand to a row of each result."""


def _apply(
    t: Translator,
    op: Operation,
    formula: Formula,
    types: tuple[Sequence[Attribute], Sequence[Attribute]],
    rows: Values,
    *,
    on_bits: bool = False,
) -> Values:
    """`formula` on a row of each operand, given the source types of operands and results.

    It computes with f64 in place of a float that is held as bits, unless it works `on_bits`.
    """
    b, type = t.b, row_type(types[1][0])
    inputs, outputs = ([None if on_bits else floats.held_as_bits(x) for x in xs] for xs in types)
    rows = [
        row if small is None else floats.widen(b, t.symbols, row, small)
        for row, small in zip(rows, inputs, strict=True)
    ]
    site = Site(b, t.symbols, op, type if outputs[0] is None else row_of(f64, row_width(type)))
    results = formula(site, *rows)
    pairs = zip(results if isinstance(results, tuple) else (results,), outputs, strict=True)
    return [row if small is None else floats.narrow(b, row, small) for row, small in pairs]


def rowwise(formula: Formula, *, on_bits: bool = False) -> Rule:
    def rule(t: Translator, op: Operation) -> Results:
        operands = zip(*(t.rows(operand) for operand in op.operands), strict=True)
        types = op.operand_types, op.result_types
        if len({shape_of(type) for type in chain(*types)}) > 1:
            raise Unsupported("needs operands and results of one shape")
        rows = [_apply(t, op, formula, types, row, on_bits=on_bits) for row in operands]
        return list(zip(*rows, strict=True))

    return rule


def combine(t: Translator, op: Operation, name: str, type: Attribute, *rows: SSAValue) -> SSAValue:
    """What `arith.<name>` makes of two rows of the source type `type`, with the flags of `op`."""
    return _apply(t, op, FORMULAS[name], ([type, type], [type]), rows)[0]


def plain(name: str) -> Formula:
    def formula(site: Site, *rows: SSAValue) -> SSAValue:
        return site.b.emit(name, rows, site.type)

    return formula


def floating(name: str) -> Formula:
    def formula(site: Site, *rows: SSAValue) -> SSAValue:
        return site.b.emit(name, rows, site.type, fastmathFlags=site.fast_math)

    return formula


def _wrapping(name: str) -> Formula:
    def formula(site: Site, *rows: SSAValue) -> SSAValue:
        flags = IntegerAttr(site.overflow.to_int(), i32)
        return site.b.emit(name, rows, site.type, overflowFlags=flags)

    return formula


def _resized(*, signed: bool) -> Formula:
    def formula(site: Site, row: SSAValue) -> SSAValue:
        return site.b.resize(row, site.type, signed=signed)

    return formula


def _truncate(site: Site, row: SSAValue) -> SSAValue:
    return site.b.emit("trunc", (row,), site.type, overflowFlags=site.overflow)


def divide_rounding(b: Builder, lhs: SSAValue, rhs: SSAValue, *, up: bool) -> SSAValue:
    """The signed quotient, rounded up or down, with no intermediate that can overflow."""
    quotient, remainder = b.apply("sdiv", lhs, rhs), b.apply("srem", lhs, rhs)
    zero = b.constant(0, lhs.type)
    inexact = b.compare("ne", remainder, zero)
    # Truncation went the wrong way if the exact quotient has this sign.
    wrong_way = b.compare("sge" if up else "slt", b.apply("xor", lhs, rhs), zero)
    step = b.resize(b.apply("and", inexact, wrong_way), lhs.type, signed=not up)
    return b.apply("add", quotient, step)


def _rounded(*, up: bool) -> Formula:
    def formula(site: Site, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return divide_rounding(site.b, lhs, rhs, up=up)

    return formula


def _signed_remainder(site: Site, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """That of the least integer by -1 is 0, where `srem` traps."""
    b = site.b
    by_minus_one = b.compare("eq", rhs, b.constant(-1, site.type))
    return b.apply("srem", b.select(by_minus_one, b.constant(0, site.type), lhs), rhs)


def _ceil_divide_unsigned(site: Site, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    b = site.b
    inexact = b.compare("ne", b.apply("urem", lhs, rhs), b.constant(0, lhs.type))
    step = b.resize(inexact, lhs.type, signed=False)
    return b.apply("add", b.apply("udiv", lhs, rhs), step)


def _add_extended(site: Site, lhs: SSAValue, rhs: SSAValue) -> tuple[SSAValue, ...]:
    total = site.b.apply("add", lhs, rhs)
    return total, site.b.compare("ult", total, lhs)


def _subtract_extended(site: Site, lhs: SSAValue, rhs: SSAValue) -> tuple[SSAValue, ...]:
    return site.b.apply("sub", lhs, rhs), site.b.compare("ult", lhs, rhs)


def _multiply_extended(*, signed: bool) -> Formula:
    def formula(site: Site, *rows: SSAValue) -> tuple[SSAValue, ...]:
        b, width = site.b, integer_width(site.type)
        wide = row_of(IntegerType(2 * width), row_width(site.type))
        product = b.emit("mul", [b.resize(row, wide, signed=signed) for row in rows], wide)
        high = b.apply("lshr", product, b.constant(width, wide))
        return tuple(b.resize(half, site.type, signed=False) for half in (product, high))

    return formula


def _predicate(site: Site, count: int) -> IntegerAttr:
    predicate = site.op.properties.get("predicate")
    if not isinstance(predicate, IntegerAttr) or not 0 <= predicate.value.data < count:
        raise Unsupported("has an unknown predicate")
    if len(set(site.op.operand_types)) > 1:
        raise Unsupported("compares values of two types; cast one of them")
    return IntegerAttr(predicate.value.data, 64)


def _compare_integers(site: Site, *rows: SSAValue) -> SSAValue:
    return site.b.emit("icmp", rows, site.type, predicate=_predicate(site, 10))


def _compare_floats(site: Site, *rows: SSAValue) -> SSAValue:
    predicate = _predicate(site, 16)
    return site.b.emit("fcmp", rows, site.type, predicate=predicate, fastmathFlags=site.fast_math)


def _convert_float(site: Site, row: SSAValue, scale: SSAValue | None = None) -> SSAValue:
    b, op, mode = site.b, site.op, rounding_mode(site.op)
    old, new = element_type(op.operand_types[0]), element_type(op.result_types[0])
    assert isa(old, AnyFloat) and isa(new, AnyFloat)
    if op.name in ("arith.extf", "arith.truncf"):
        narrow, wide = (old, new) if op.name == "arith.extf" else (new, old)
        if narrow.bitwidth >= wide.bitwidth:
            raise Unsupported(f"needs {wide} to be wider than {narrow}; use the opposite cast")
        if mode == "to_nearest_even" and floats.held_as_bits(narrow) is None:
            return b.resize(row, new)
    exact = floats.widen(b, site.symbols, row, old)
    if scale is not None:
        scale = floats.widen(b, site.symbols, scale, element_type(op.operand_types[1]))
        exact = b.apply("fmul" if "extf" in op.name else "fdiv", exact, floats.scale_of(b, scale))
    return floats.round_in_mode(b, site.symbols, exact, new, mode)


def _number_extreme(name: str, of_signs: str) -> Formula:
    """LLVM may give either of two zeros, so the sign bits of equal operands are combined."""

    def formula(site: Site, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        b, flags = site.b, site.fast_math
        chosen = b.apply(name, lhs, rhs, fastmathFlags=flags)
        if any(flag.value == "nsz" for flag in flags.data):
            return chosen
        both = b.apply(of_signs, floats.bits_of(b, lhs), floats.bits_of(b, rhs))
        return b.select(b.compare("oeq", lhs, rhs), b.emit("bitcast", [both], lhs.type), chosen)

    return formula


def _to_float(*, signed: bool) -> Formula:
    def formula(site: Site, row: SSAValue) -> SSAValue:
        if element_type(site.op.result_types[0]) in (f16, f32, f64):
            return site.b.emit("sitofp" if signed else "uitofp", [row], site.type)
        return site.b.resize(floats.integer_to_double(site.b, row, signed=signed), site.type)

    return formula


FORMULAS: dict[str, Formula] = {
    "addi": _wrapping("add"),
    "subi": _wrapping("sub"),
    "muli": _wrapping("mul"),
    "shli": _wrapping("shl"),
    "divsi": plain("sdiv"),
    "divui": plain("udiv"),
    "remsi": _signed_remainder,
    "remui": plain("urem"),
    "andi": plain("and"),
    "ori": plain("or"),
    "xori": plain("xor"),
    "shrsi": plain("ashr"),
    "shrui": plain("lshr"),
    "floordivsi": _rounded(up=False),
    "ceildivsi": _rounded(up=True),
    "ceildivui": _ceil_divide_unsigned,
    "addui_extended": _add_extended,
    "subui_extended": _subtract_extended,
    "mulsi_extended": _multiply_extended(signed=True),
    "mului_extended": _multiply_extended(signed=False),
    "minsi": plain("intr.smin"),
    "maxsi": plain("intr.smax"),
    "minui": plain("intr.umin"),
    "maxui": plain("intr.umax"),
    "addf": floating("fadd"),
    "subf": floating("fsub"),
    "mulf": floating("fmul"),
    "divf": floating("fdiv"),
    "remf": floating("frem"),
    "negf": floating("fneg"),
    "minimumf": floating("intr.minimum"),
    "maximumf": floating("intr.maximum"),
    **dict.fromkeys(("minnumf", "minimumnumf"), _number_extreme("intr.minnum", "or")),
    **dict.fromkeys(("maxnumf", "maximumnumf"), _number_extreme("intr.maxnum", "and")),
    "cmpi": _compare_integers,
    "cmpf": _compare_floats,
    "extsi": _resized(signed=True),
    "extui": _resized(signed=False),
    "trunci": _truncate,
    "index_cast": _resized(signed=True),
    "index_castui": _resized(signed=False),
    "sitofp": _to_float(signed=True),
    "uitofp": _to_float(signed=False),
    "fptosi": plain("fptosi"),
    "fptoui": plain("fptoui"),
}
RULES.update({f"arith.{name}": rowwise(formula) for name, formula in FORMULAS.items()})
RULES["arith.bitcast"] = rowwise(plain("bitcast"), on_bits=True)
for _name in ("extf", "truncf", "convertf", "scaling_extf", "scaling_truncf"):
    RULES[f"arith.{_name}"] = rowwise(_convert_float, on_bits=True)


def _select_lanes(site: Site, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
    return site.b.select(condition, then, otherwise)


@RULES("arith.select")
def _select(t: Translator, op: arith.SelectOp) -> Results | None:
    if isinstance(op.cond.type, VectorType):
        return rowwise(_select_lanes, on_bits=True)(t, op)
    condition = t.scalar(op.cond)
    pairs = zip(t.parts([op.lhs]), t.parts([op.rhs]), strict=True)
    return from_parts([t.b.select(condition, *pair) for pair in pairs], op.result_types)
