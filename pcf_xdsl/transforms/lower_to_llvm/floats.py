"""Conversions between float types, and the floats of 8 bits or fewer, which are held as bits."""

import math

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    IntegerType,
    ReducedPrecisionFloatType,
    TensorType,
    f32,
    f64,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.llvm.ops import FALSE, dense
from pcf_xdsl.builders.llvm.types import integer_width, row_of, row_width
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.symbols import Definitions
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rule, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type

_F32_FRACTION, _F64_FRACTION, _F64_BIAS = 23, 52, 1023

_NEED_REAL_FLOATS = (
    "vector.multi_reduction",
    "vector.outerproduct",
    "vector.reduction",
    "vector.scan",
)


def held_as_bits(type: Attribute) -> ReducedPrecisionFloatType | None:
    """The element type of `type`, if it is a float that LLVM does not have."""
    element = element_type(type)
    return element if isinstance(element, ReducedPrecisionFloatType) else None


def cast(b: Builder, name: str, row: SSAValue, element: Attribute) -> SSAValue:
    return b.emit(name, [row], row_of(element, row_width(row.type)))


def bits_of(b: Builder, row: SSAValue) -> SSAValue:
    element = element_type(row.type)
    if not isinstance(element, AnyFloat):
        return row
    return cast(b, "bitcast", row, IntegerType(element.bitwidth))


def widen(b: Builder, symbols: Definitions, row: SSAValue, element: Attribute) -> SSAValue:
    """A row of the float type `element`, as one of f64."""
    if not isinstance(element, ReducedPrecisionFloatType):
        return b.resize(row, f64)
    count = 1 << element.bitwidth
    values = dense(TensorType(f32, [count]), f32.pack([*map(element.decode_bits, range(count))]))
    table = symbols.constant(b, element.name, llvm.LLVMArrayType(count, f32), values)

    def look_up(bits: SSAValue) -> SSAValue:
        return b.load(b.advance(table, b.resize(bits, b.index_type), f32), f32)

    return b.resize(b.per_lane(look_up, row), f64)


def narrow(b: Builder, row: SSAValue, element: Attribute) -> SSAValue:
    """The nearest values of the float type `element` to a row of f64."""
    if not isinstance(element, ReducedPrecisionFloatType):
        return b.resize(row, element)
    semantics, size = element.SEMANTICS, b.apply("intr.fabs", row)
    digits = semantics.mantissa_bits
    least = _F64_BIAS + semantics.has_zero - semantics.exponent_bias
    exponent = b.apply("intr.smax", b.apply("lshr", bits_of(b, size), _F64_FRACTION), least)
    scale = b.apply("shl", b.apply("sub", 2 * _F64_BIAS + digits, exponent), _F64_FRACTION)
    rounded = b.apply("intr.roundeven", b.apply("fmul", size, cast(b, "bitcast", scale, f64)))
    # The significand's leading bit, and any carry from rounding, add to the exponent's field.
    field = b.apply("shl", b.apply("sub", exponent, least), digits)
    bits = b.apply("add", field, cast(b, "fptosi", rounded, i64))
    if not semantics.has_zero:
        bits = b.apply("intr.smax", b.apply("sub", bits, 1), 0)
    is_negative = b.compare("slt", bits_of(b, row), 0)

    def either_sign(value: float) -> SSAValue:
        codes = (b.constant(element.encode_bits(x), bits.type) for x in (-value, value))
        return b.select(is_negative, *codes)

    sign = semantics.has_sign << semantics.sign_shift
    result = b.select(is_negative, b.apply("or", bits, sign), bits)
    result = b.select(b.compare("eq", bits, 0), either_sign(0.0), result)
    finite = filter(math.isfinite, map(element.decode_bits, range(1 << element.bitwidth)))
    largest = max(finite)
    result = b.select(
        b.compare("sgt", bits, element.encode_bits(largest)), either_sign(math.inf), result
    )
    # The scale is meaningless for these.
    result = b.select(b.compare("ogt", size, 2 * largest), either_sign(math.inf), result)
    result = b.select(b.compare("uno", row, row), either_sign(math.nan), result)
    return b.resize(result, IntegerType(element.bitwidth))


def round_in_mode(
    b: Builder, symbols: Definitions, exact: SSAValue, element: Attribute, mode: str
) -> SSAValue:
    """`narrow` in one of arith's rounding modes. Floats of one sign are ordered as their bits."""
    nearest = narrow(b, exact, element)
    if mode == "to_nearest_even":
        return nearest

    def value_of(bits: SSAValue) -> SSAValue:
        return b.emit("bitcast", [bits], nearest.type)

    def size_of(row: SSAValue) -> SSAValue:
        return b.apply("intr.fabs", widen(b, symbols, row, element))

    bits, size = bits_of(b, nearest), b.apply("intr.fabs", exact)
    went_out, went_in = (b.compare(order, size_of(nearest), size) for order in ("ogt", "olt"))
    inner = b.select(went_out, value_of(b.apply("sub", bits, 1)), nearest)
    outer = b.select(went_in, value_of(b.apply("add", bits, 1)), nearest)
    if mode == "toward_zero":
        return inner
    if mode == "to_nearest_away":
        gaps = b.apply("fsub", size, size_of(inner)), b.apply("fsub", size_of(outer), size)
        return b.select(b.compare("oeq", *gaps), outer, nearest)
    return b.select(b.compare("ogt" if mode == "upward" else "olt", exact, 0.0), outer, inner)


def scale_of(b: Builder, row: SSAValue) -> SSAValue:
    """A row of f64 as f8E8M0FNU would hold its exponents: powers of 2, or NaN."""
    exponent = cast(b, "bitcast", b.apply("and", bits_of(b, row), 0x7FF << _F64_FRACTION), f64)
    power = b.apply("intr.maxnum", exponent, 2.0**-127)
    return b.select(b.compare("olt", exponent, math.inf), power, math.nan)


def integer_to_double(b: Builder, row: SSAValue, *, signed: bool) -> SSAValue:
    """An f64 that rounds to bf16 or a narrower type as the integer does.

    LLVM gets to those through f32, so the bits that f32 would round away are replaced by one
    that says whether any was set.
    """
    name, width = "sitofp" if signed else "uitofp", integer_width(row.type)
    if width <= _F32_FRACTION:
        return cast(b, name, row, f64)
    positive = b.apply("xor", row, b.apply("ashr", row, width - 1)) if signed else row
    zeros = b.apply("intr.ctlz", positive, is_zero_poison=FALSE)
    excess = b.apply("intr.smax", b.apply("sub", width - _F32_FRACTION, zeros), 0)
    unit = b.apply("shl", 1, excess)
    dropped = b.apply("and", row, b.apply("sub", unit, 1))
    sticky = b.select(b.compare("ne", dropped, 0), unit, 0)
    return cast(b, name, b.apply("or", b.apply("xor", row, dropped), sticky), f64)


def constant(b: Builder, number: float, element: Attribute) -> SSAValue:
    """`number` as a value of a source type, which may be a float that is held as bits."""
    if isinstance(element, ReducedPrecisionFloatType):
        number = element.encode_bits(number)
    return b.constant(number, llvm_type(element))


def guarded(name: str, rule: Rule) -> Rule:
    """`rule`, made to refuse floats that are held as bits if it would take them for integers."""

    def checked(t: Translator, op: Operation) -> Results | None:
        if small := next(filter(None, map(held_as_bits, op.operand_types)), None):
            raise Unsupported(f"works on {small}; extend it to f32 with arith.extf first")
        return rule(t, op)

    return checked if name.startswith(_NEED_REAL_FLOATS) else rule
