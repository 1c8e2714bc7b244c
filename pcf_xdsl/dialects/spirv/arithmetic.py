"""Integer, float, bitwise, logical, comparison and conversion ops, and the GL math."""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat, IntegerType, VectorType, f32, i1
from xdsl.ir import Attribute
from xdsl.irdl import AnyAttr, VarConstraint, operand_def, opt_prop_def, result_def
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.attributes import PackedVectorFormatAttr
from pcf_xdsl.dialects.spirv.constraints import (
    BOOL_VECTOR,
    BOOLS,
    FLOAT_VECTOR,
    FLOATS,
    INT,
    INTS,
    NUMBERS,
    WORD,
    Derived,
    require,
)
from pcf_xdsl.dialects.spirv.family import ValueOp, define
from pcf_xdsl.dialects.spirv.types import PointerType, StructType, lanes_of, scalar_of, shaped_like

_INT, _FLOAT, _BOOL = (VarConstraint("T", kind) for kind in (INTS, FLOATS, BOOLS))
_BOOL_PER_LANE = Derived(lambda type: shaped_like(type, i1))
_COMPONENT = Derived(scalar_of)
_UNARY = "$x attr-dict `:` type($x)"
_BINARY = "$x `,` $y attr-dict `:` type($x)"
_TERNARY = "$x `,` $y `,` $z attr-dict `:` type($x)"
_UNARY_ARROW = f"{_UNARY} `->` type($result)"
_DOT_SUFFIX = "(`,` $format^)? attr-dict `:` type($x) `->` type($result)"


def width_of(type: Attribute) -> int:
    """The bits in a scalar, or in one component of a vector."""
    scalar = scalar_of(type)
    return scalar.bitwidth if isa(scalar, IntegerType | AnyFloat) else 0


def _same_lanes(first: Attribute, second: Attribute) -> None:
    require(lanes_of(first) == lanes_of(second), f"{first} and {second} differ in component count")


class IntUnaryOp(ValueOp):
    x = operand_def(_INT)
    result = result_def(_INT)
    assembly_format = _UNARY


class IntBinaryOp(ValueOp):
    x = operand_def(_INT)
    y = operand_def(_INT)
    result = result_def(_INT)
    assembly_format = _BINARY


class IntTernaryOp(ValueOp):
    x = operand_def(_INT)
    y = operand_def(_INT)
    z = operand_def(_INT)
    result = result_def(_INT)
    assembly_format = _TERNARY


class IntComparisonOp(ValueOp):
    x = operand_def(_INT)
    y = operand_def(_INT)
    result = result_def(_BOOL_PER_LANE)
    assembly_format = _BINARY


class FloatUnaryOp(ValueOp):
    x = operand_def(_FLOAT)
    result = result_def(_FLOAT)
    assembly_format = _UNARY


class FloatBinaryOp(ValueOp):
    x = operand_def(_FLOAT)
    y = operand_def(_FLOAT)
    result = result_def(_FLOAT)
    assembly_format = _BINARY


class FloatTernaryOp(ValueOp):
    x = operand_def(_FLOAT)
    y = operand_def(_FLOAT)
    z = operand_def(_FLOAT)
    result = result_def(_FLOAT)
    assembly_format = _TERNARY


class FloatComparisonOp(ValueOp):
    x = operand_def(_FLOAT)
    y = operand_def(_FLOAT)
    result = result_def(_BOOL_PER_LANE)
    assembly_format = _BINARY


class FloatTestOp(ValueOp):
    x = operand_def(_FLOAT)
    result = result_def(_BOOL_PER_LANE)
    assembly_format = _UNARY


class LogicalUnaryOp(ValueOp):
    x = operand_def(_BOOL)
    result = result_def(_BOOL)
    assembly_format = _UNARY


class LogicalBinaryOp(ValueOp):
    x = operand_def(_BOOL)
    y = operand_def(_BOOL)
    result = result_def(_BOOL)
    assembly_format = _BINARY


class LogicalReductionOp(ValueOp):
    x = operand_def(BOOL_VECTOR)
    result = result_def(i1)
    assembly_format = _UNARY


class ShiftOp(ValueOp):
    """The count is unsigned, and may differ in width from the base."""

    x = operand_def(_INT)
    y = operand_def(INTS)
    result = result_def(_INT)
    assembly_format = f"{_BINARY} `,` type($y)"

    def verify_(self) -> None:
        _same_lanes(self.x.type, self.y.type)


class BitFieldExtractOp(ValueOp):
    x = operand_def(_INT)
    offset = operand_def(INT)
    count = operand_def(INT)
    result = result_def(_INT)
    assembly_format = (
        "$x `,` $offset `,` $count attr-dict `:` type($x) `,` type($offset) `,` type($count)"
    )


class BitFieldReplaceOp(ValueOp):
    x = operand_def(_INT)
    y = operand_def(_INT)
    offset = operand_def(INT)
    count = operand_def(INT)
    result = result_def(_INT)
    assembly_format = (
        "$x `,` $y `,` $offset `,` $count attr-dict `:` type($x) `,` type($offset) `,` type($count)"
    )


def _first_member(type: Attribute) -> Attribute:
    return next(iter(type.members), type) if isinstance(type, StructType) else type


class ExtendedOp(ValueOp):
    """Gives a struct of the low half and the high half, or of the sum and the carry."""

    x = operand_def(Derived(_first_member))
    y = operand_def(Derived(_first_member))
    result = result_def(VarConstraint("T", AnyAttr()))
    assembly_format = "$x `,` $y attr-dict `:` type($result)"

    def verify_(self) -> None:
        type = self.result.type
        require(
            INTS.holds(self.x.type)
            and isinstance(type, StructType)
            and type.members.data == (self.x.type, self.y.type) == (self.y.type, self.x.type),
            "takes two integers of one type, and gives a struct of two of that type",
        )


class ConversionOp(ValueOp):
    CHANGES_WIDTH: ClassVar[bool] = False
    assembly_format = f"{_UNARY} `to` type($result)"

    def verify_(self) -> None:
        source, target = self.operands[0].type, self.results[0].type
        _same_lanes(source, target)
        require(
            not self.CHANGES_WIDTH or width_of(source) != width_of(target),
            "the operand and the result must differ in width",
        )


class IntToIntOp(ConversionOp):
    CHANGES_WIDTH: ClassVar[bool] = True
    x = operand_def(INTS)
    result = result_def(INTS)


class FloatToFloatOp(ConversionOp):
    CHANGES_WIDTH: ClassVar[bool] = True
    x = operand_def(FLOATS)
    result = result_def(FLOATS)


class IntToFloatOp(ConversionOp):
    x = operand_def(INTS)
    result = result_def(FLOATS)


class FloatToIntOp(ConversionOp):
    x = operand_def(FLOATS)
    result = result_def(INTS)


class ReinterpretOp(ConversionOp):
    x = operand_def()
    result = result_def()

    def verify_(self) -> None:
        types = self.x.type, self.result.type
        if not all(isinstance(type, PointerType) for type in types):
            require(all(map(NUMBERS.holds, types)), "casts between numbers, or between pointers")
            sizes = {width_of(type) * lanes_of(type) for type in types}
            require(len(sizes) == 1, "the operand and the result must have the same number of bits")


class ChoiceOp(ValueOp):
    """One condition chooses between whole values; a vector of them, component by component."""

    condition = operand_def(BOOLS)
    x = operand_def(VarConstraint("T", AnyAttr()))
    y = operand_def(VarConstraint("T", AnyAttr()))
    result = result_def(VarConstraint("T", AnyAttr()))
    assembly_format = "$condition `,` $x `,` $y attr-dict `:` type($condition) `,` type($x)"

    def verify_(self) -> None:
        if self.condition.type != i1:
            _same_lanes(self.condition.type, self.x.type)


class MixOp(FloatTernaryOp):
    assembly_format = (
        "attr-dict $x `:` type($x) `,` $y `:` type($y) `,` $z `:` type($z) `->` type($result)"
    )


class CrossOp(FloatBinaryOp):
    def verify_(self) -> None:
        require(lanes_of(self.x.type) == 3, "takes vectors of three components")


class ScaleByPowerOp(ValueOp):
    x = operand_def(_FLOAT)
    y = operand_def(INTS)
    result = result_def(_FLOAT)
    assembly_format = "attr-dict $x `:` type($x) `,` $y `:` type($y) `->` type($result)"

    def verify_(self) -> None:
        _same_lanes(self.x.type, self.y.type)


class SplitExponentOp(ValueOp):
    x = operand_def(FLOATS)
    result = result_def(StructType)
    assembly_format = "attr-dict $x `:` type($x) `->` type($result)"

    def verify_(self) -> None:
        members = self.result.type.members.data
        require(
            len(members) == 2 and members[0] == self.x.type and WORD.holds(scalar_of(members[1])),
            "gives a struct of the operand's type and 32-bit exponents",
        )
        _same_lanes(*members)


class NormOp(ValueOp):
    x = operand_def(_FLOAT)
    result = result_def(_COMPONENT)
    assembly_format = _UNARY_ARROW


class MetricOp(ValueOp):
    x = operand_def(_FLOAT)
    y = operand_def(_FLOAT)
    result = result_def(_COMPONENT)
    assembly_format = f"{_BINARY} `,` type($y) `->` type($result)"


class FloatDotOp(ValueOp):
    x = operand_def(VarConstraint("T", FLOAT_VECTOR))
    y = operand_def(VarConstraint("T", FLOAT_VECTOR))
    result = result_def(_COMPONENT)
    assembly_format = f"{_BINARY} `->` type($result)"


class BaseIntDotOp(ValueOp):
    """Of two vectors, or of two words that each pack four bytes."""

    format = opt_prop_def(PackedVectorFormatAttr)
    result = result_def(VarConstraint("R", INT))

    def verify_(self) -> None:
        type, packed = self.operands[0].type, self.format is not None
        require(
            WORD.holds(type) if packed else lanes_of(type) > 1,
            "takes vectors, or 32-bit integers with a packed vector format",
        )
        require(
            width_of(self.result.type) >= (8 if packed else width_of(type)),
            "the result cannot be narrower than a component",
        )


class IntDotOp(BaseIntDotOp):
    x = operand_def(_INT)
    y = operand_def(_INT)
    assembly_format = f"$x `,` $y {_DOT_SUFFIX}"


class SaturatingDotOp(BaseIntDotOp):
    x = operand_def(_INT)
    y = operand_def(_INT)
    accumulator = operand_def(VarConstraint("R", INT))
    assembly_format = f"$x `,` $y `,` $accumulator {_DOT_SUFFIX}"


class PackOp(ValueOp):
    """Its name ends in `<components>x<bits>`."""

    x = operand_def()
    result = result_def()
    assembly_format = _UNARY_ARROW

    def verify_(self) -> None:
        floats, word = self.x.type, self.result.type
        if "Unpack" in self.name:
            floats, word = word, floats
        vector = VectorType(f32, [int(self.name.rpartition("x")[0][-1])])
        require(floats == vector and WORD.holds(word), f"converts between {vector} and a word")


OPS = define(
    {
        IntUnaryOp: """SNegate Not BitCount BitReverse
            GL.SAbs GL.SSign GL.FindILsb GL.FindSMsb GL.FindUMsb""",
        IntBinaryOp: """IAdd ISub IMul SDiv UDiv SMod SRem UMod BitwiseAnd BitwiseOr BitwiseXor
            GL.SMax GL.SMin GL.UMax GL.UMin""",
        IntTernaryOp: "GL.SClamp GL.UClamp",
        IntComparisonOp: """IEqual INotEqual SGreaterThan SGreaterThanEqual SLessThan
            SLessThanEqual UGreaterThan UGreaterThanEqual ULessThan ULessThanEqual""",
        FloatUnaryOp: """FNegate GL.FAbs GL.FSign GL.Floor GL.Ceil GL.Trunc GL.Round GL.RoundEven
            GL.Fract GL.Sqrt GL.InverseSqrt GL.Exp GL.Exp2 GL.Log GL.Log2 GL.Sin GL.Cos GL.Tan
            GL.Asin GL.Acos GL.Atan GL.Sinh GL.Cosh GL.Tanh GL.Asinh GL.Acosh GL.Atanh GL.Radians
            GL.Degrees GL.Normalize""",
        FloatBinaryOp: """FAdd FSub FMul FDiv FMod FRem
            GL.FMax GL.FMin GL.NMax GL.NMin GL.Pow GL.Atan2 GL.Step GL.Reflect""",
        FloatTernaryOp: "GL.FClamp GL.NClamp GL.Fma GL.SmoothStep",
        FloatComparisonOp: """Ordered Unordered
            FOrdEqual FOrdNotEqual FOrdGreaterThan FOrdGreaterThanEqual FOrdLessThan
            FOrdLessThanEqual FUnordEqual FUnordNotEqual FUnordGreaterThan FUnordGreaterThanEqual
            FUnordLessThan FUnordLessThanEqual""",
        FloatTestOp: "IsNan IsInf IsFinite",
        LogicalUnaryOp: "LogicalNot",
        LogicalBinaryOp: "LogicalAnd LogicalOr LogicalEqual LogicalNotEqual",
        LogicalReductionOp: "Any All",
        ShiftOp: "ShiftLeftLogical ShiftRightLogical ShiftRightArithmetic",
        BitFieldExtractOp: "BitFieldSExtract BitFieldUExtract",
        BitFieldReplaceOp: "BitFieldInsert",
        ExtendedOp: "IAddCarry ISubBorrow SMulExtended UMulExtended",
        IntToIntOp: "SConvert UConvert",
        FloatToFloatOp: "FConvert",
        IntToFloatOp: "ConvertSToF ConvertUToF",
        FloatToIntOp: "ConvertFToS ConvertFToU",
        ReinterpretOp: "Bitcast",
        ChoiceOp: "Select",
        MixOp: "GL.FMix",
        CrossOp: "GL.Cross",
        ScaleByPowerOp: "GL.Ldexp",
        SplitExponentOp: "GL.FrexpStruct",
        NormOp: "GL.Length",
        MetricOp: "GL.Distance",
        FloatDotOp: "Dot",
        IntDotOp: "SDot UDot SUDot",
        SaturatingDotOp: "SDotAccSat UDotAccSat SUDotAccSat",
        PackOp: "GL.PackHalf2x16 GL.UnpackHalf2x16 GL.PackSnorm4x8 GL.UnpackSnorm4x8",
    }
)
