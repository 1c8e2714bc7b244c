"""The rest of GLSL.std.450 and of the matrix algebra: ops that MLIR 22 has no spelling for."""

from xdsl.dialects.builtin import IntAttr, f32, f64
from xdsl.irdl import VarConstraint, operand_def, result_def

from pcf_xdsl.dialects.spirv.arithmetic import FloatTernaryOp, FloatUnaryOp, PackOp
from pcf_xdsl.dialects.spirv.composites import ProductOp
from pcf_xdsl.dialects.spirv.constraints import FLOAT, FLOAT_VECTOR, FLOATS, WORD, Kind, require
from pcf_xdsl.dialects.spirv.family import ValueOp, define
from pcf_xdsl.dialects.spirv.types import MatrixType, StructType, lanes_of, member_type, scalar_of

_FLOAT = VarConstraint("T", FLOATS)
_SQUARE = VarConstraint(
    "T",
    Kind(
        "a square matrix",
        lambda type: isinstance(type, MatrixType) and type.count.data == lanes_of(type.element),
    ),
)
_UNARY_ARROW = "$x attr-dict `:` type($x) `->` type($result)"


class RoundToHalfOp(FloatUnaryOp):
    def verify_(self) -> None:
        require(scalar_of(self.x.type) == f32, "takes 32-bit floats")


class RefractionOp(ValueOp):
    """Of the incident vector `x` at a surface with the normal `y`."""

    x = operand_def(_FLOAT)
    y = operand_def(_FLOAT)
    ratio = operand_def(FLOAT)
    result = result_def(_FLOAT)
    assembly_format = "$x `,` $y `,` $ratio attr-dict `:` type($x) `,` type($ratio)"


class SplitFractionOp(ValueOp):
    """Gives a struct of the fraction and the whole part."""

    x = operand_def(FLOATS)
    result = result_def(StructType)
    assembly_format = _UNARY_ARROW

    def verify_(self) -> None:
        members = self.result.type.members.data
        require(members == (self.x.type,) * 2, "gives a struct of two of the operand's type")


class DoubleBitsOp(ValueOp):
    """Between a double and its two words, the low one first."""

    x = operand_def()
    result = result_def()
    assembly_format = _UNARY_ARROW

    def verify_(self) -> None:
        halves, double = self.x.type, self.result.type
        if "Unpack" in self.name:
            halves, double = double, halves
        require(
            double == f64 and lanes_of(halves) == 2 and WORD.holds(scalar_of(halves)),
            "converts between f64 and a vector of two 32-bit integers",
        )


class InversionOp(ValueOp):
    x = operand_def(_SQUARE)
    result = result_def(_SQUARE)
    assembly_format = "$x attr-dict `:` type($x)"


class MatrixMeasureOp(ValueOp):
    x = operand_def(_SQUARE)
    result = result_def(FLOAT)
    assembly_format = _UNARY_ARROW

    def verify_(self) -> None:
        scalar = scalar_of(member_type(self.x.type, 0))
        require(self.result.type == scalar, f"gives {scalar}, the matrix's component")


class VectorByVectorOp(ProductOp):
    """Column `j` of the result is `x` times component `j` of `y`."""

    x = operand_def(FLOAT_VECTOR)
    y = operand_def(FLOAT_VECTOR)
    result = result_def()

    def verify_(self) -> None:
        require(scalar_of(self.x.type) == scalar_of(self.y.type), "takes one type of component")
        matrix = MatrixType(IntAttr(lanes_of(self.y.type)), self.x.type)
        require(self.result.type == matrix, f"gives {matrix}")


OPS = define(
    {
        RoundToHalfOp: "QuantizeToF16",
        FloatTernaryOp: "GL.FaceForward",
        RefractionOp: "GL.Refract",
        SplitFractionOp: "GL.ModfStruct",
        PackOp: """GL.PackUnorm4x8 GL.UnpackUnorm4x8 GL.PackSnorm2x16 GL.UnpackSnorm2x16
            GL.PackUnorm2x16 GL.UnpackUnorm2x16""",
        DoubleBitsOp: "GL.PackDouble2x32 GL.UnpackDouble2x32",
        InversionOp: "GL.MatrixInverse",
        MatrixMeasureOp: "GL.Determinant",
        VectorByVectorOp: "OuterProduct",
    }
)
