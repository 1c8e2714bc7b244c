"""Formulas for matrices, for rays at a surface, and for packing vectors into words."""

import math
from collections.abc import Callable
from functools import cache, partial

from xdsl.dialects.builtin import IntegerType, VectorType, f16, f32, i32
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.builders.llvm.types import member_types
from pcf_xdsl.dialects.spirv.types import lanes_of
from pcf_xdsl.transforms.convert_spirv_to_llvm.arithmetic import FORMULAS, Formula, dot, scale

_Indices = tuple[int, ...]


def _matrix_by_scalar(b: LLVMBuilder, type: Attribute, matrix: SSAValue, x: SSAValue) -> SSAValue:
    return b.aggregate(type, [scale(b, column, x) for column in b.members(matrix)])


def _matrix_by_vector(b: LLVMBuilder, _: Attribute, matrix: SSAValue, x: SSAValue) -> SSAValue:
    terms = zip(b.members(matrix), b.members(x), strict=True)
    return b.fold("fadd", [scale(b, column, factor) for column, factor in terms])


def _vector_by_matrix(b: LLVMBuilder, type: Attribute, x: SSAValue, matrix: SSAValue) -> SSAValue:
    return b.aggregate(type, [dot(b, x, column) for column in b.members(matrix)])


def _matrix_by_matrix(b: LLVMBuilder, type: Attribute, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.aggregate(type, [_matrix_by_vector(b, type, x, c) for c in b.members(y)])


def _outer_product(b: LLVMBuilder, type: Attribute, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.aggregate(type, [scale(b, x, factor) for factor in b.lanes(y)])


def _transpose(b: LLVMBuilder, type: Attribute, matrix: SSAValue) -> SSAValue:
    rows = zip(*map(b.members, b.members(matrix)), strict=True)
    return b.aggregate(type, [b.aggregate(member_types(type)[0], row) for row in rows])


def _without(indices: _Indices, position: int) -> _Indices:
    return indices[:position] + indices[position + 1 :]


def _minors(b: LLVMBuilder, matrix: SSAValue) -> Callable[[_Indices, _Indices], SSAValue]:
    """Gives the determinant of any columns and rows, and computes each only once."""
    entries = [b.lanes(column) for column in b.members(matrix)]

    @cache
    def minor(columns: _Indices, rows: _Indices) -> SSAValue:
        first = [entries[columns[0]][row] for row in rows]
        if len(rows) == 1:
            return first[0]
        total, *terms = (
            b.apply("fmul", x, minor(columns[1:], _without(rows, i))) for i, x in enumerate(first)
        )
        for i, term in enumerate(terms):
            total = b.apply("fadd" if i % 2 else "fsub", total, term)
        return total

    return minor


def _determinant(b: LLVMBuilder, _: Attribute, matrix: SSAValue) -> SSAValue:
    every = tuple(range(len(member_types(matrix.type))))
    return _minors(b, matrix)(every, every)


def _inverse(b: LLVMBuilder, type: Attribute, matrix: SSAValue) -> SSAValue:
    minor, every = _minors(b, matrix), tuple(range(len(member_types(type))))

    def entry(column: int, row: int) -> SSAValue:
        cofactor = minor(_without(every, row), _without(every, column))
        signed = b.apply("fneg", cofactor) if (column + row) % 2 else cofactor
        return b.apply("fdiv", signed, minor(every, every))

    return b.aggregate(type, [b.row([entry(column, row) for row in every]) for column in every])


def _face_forward(
    b: LLVMBuilder, _: Attribute, normal: SSAValue, x: SSAValue, reference: SSAValue
) -> SSAValue:
    return b.select(b.compare("olt", dot(b, reference, x), 0), normal, b.apply("fneg", normal))


def _refract(
    b: LLVMBuilder, _: Attribute, x: SSAValue, normal: SSAValue, ratio: SSAValue
) -> SSAValue:
    ratio, cosine = b.resize(ratio, x.type), dot(b, normal, x)
    sine_squared = b.apply("fsub", 1, b.apply("fmul", cosine, cosine))
    k = b.apply("fsub", 1, b.fold("fmul", [ratio, ratio, sine_squared]))
    along = b.apply("fadd", b.apply("fmul", ratio, cosine), b.apply("intr.sqrt", k))
    bent = b.apply("fsub", scale(b, x, ratio), scale(b, normal, along))
    return b.select(b.compare("olt", k, 0), 0, bent)


def _split_fraction(b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    whole = b.apply("intr.trunc", x)
    is_infinite = b.compare("oeq", b.apply("intr.fabs", x), math.inf)
    fraction = b.select(is_infinite, 0, b.apply("fsub", x, whole))
    return b.aggregate(type, [b.apply("intr.copysign", fraction, x), whole])


def _quantize(b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    is_subnormal = b.compare("olt", b.apply("intr.fabs", x), 2.0**-14)
    return b.select(is_subnormal, b.apply("intr.copysign", 0, x), b.resize(b.resize(x, f16), type))


def _fields(signed: bool, count: int) -> tuple[Attribute, int]:
    """The vector of a word's `count` fields, and the number that stands for 1.0 in one."""
    return VectorType(IntegerType(32 // count), [count]), 2 ** (32 // count - signed) - 1


def _pack(signed: bool, b: LLVMBuilder, _: Attribute, x: SSAValue) -> SSAValue:
    type, one = _fields(signed, lanes_of(x.type))
    scaled = b.apply("fmul", FORMULAS["GL.FClamp"](b, x, -signed, 1), one)
    rounded = FORMULAS["GL.Round"](b, scaled)
    return b.emit("bitcast", [b.emit("fptosi" if signed else "fptoui", [rounded], type)], i32)


def _unpack(signed: bool, b: LLVMBuilder, type: Attribute, x: SSAValue) -> SSAValue:
    fields, one = _fields(signed, lanes_of(type))
    parts = b.emit("sitofp" if signed else "uitofp", [b.emit("bitcast", [x], fields)], type)
    return b.apply("intr.maxnum", b.apply("fdiv", parts, one), -1)


def _pack_half(b: LLVMBuilder, _: Attribute, x: SSAValue) -> SSAValue:
    return b.emit("bitcast", [b.resize(x, f16)], i32)


def _unpack_half(b: LLVMBuilder, _: Attribute, x: SSAValue) -> SSAValue:
    return b.resize(b.emit("bitcast", [x], VectorType(f16, [2])), f32)


GEOMETRY: dict[str, Formula] = {
    "MatrixTimesScalar": _matrix_by_scalar,
    "MatrixTimesVector": _matrix_by_vector,
    "VectorTimesMatrix": _vector_by_matrix,
    "MatrixTimesMatrix": _matrix_by_matrix,
    "OuterProduct": _outer_product,
    "Transpose": _transpose,
    "GL.Determinant": _determinant,
    "GL.MatrixInverse": _inverse,
    "GL.FaceForward": _face_forward,
    "GL.Refract": _refract,
    "GL.ModfStruct": _split_fraction,
    "QuantizeToF16": _quantize,
    "GL.PackHalf2x16": _pack_half,
    "GL.UnpackHalf2x16": _unpack_half,
    **{
        f"GL.{verb}{sign}norm{shape}": partial(formula, sign == "S")
        for verb, formula in (("Pack", _pack), ("Unpack", _unpack))
        for sign in "SU"
        for shape in ("4x8", "2x16")
    },
}
"""Each takes a builder, the result type and the operands."""
