"""The math ops that xDSL lacks."""

from typing import ClassVar, Self

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._shapes import mask_type
from pcf_xdsl.support.syntax import add_attributes

__all__ = ["ClampFOp", "ErfcOp", "IsFiniteOp", "IsInfOp", "IsNaNOp", "IsNormalOp", "SincosOp"]

_ENDING = "(`fastmath` `` $fastmath^)? attr-dict `:`"


class _FloatOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", math.floatingPointLike)

    fastmath = prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))

    traits = traits_def(Pure())


@irdl_op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    """One less the error function: `math.erfc %x : f32`.

    Example:
        ```mlir
        %r0 = math.erfc %v : vector<4xf32>
        ```
    """

    name = "math.erfc"

    traits = traits_def(Pure())


@irdl_op_definition
class ClampFOp(_FloatOp):
    """`value`, raised to `min` and lowered to `max`: `math.clampf %x to [%min, %max] : f32`.

    Example:
        ```mlir
        %r0 = math.clampf %f to [%f, %f] fastmath<nnan> : f32
        ```
    """

    name = "math.clampf"

    value = operand_def(_FloatOp.T)
    min = operand_def(_FloatOp.T)
    max = operand_def(_FloatOp.T)
    result = result_def(_FloatOp.T)

    assembly_format = f"$value `to` ` ` `[` $min `,` $max `]` {_ENDING} type($result)"


@irdl_op_definition
class SincosOp(_FloatOp):
    """The sine and the cosine: `%sin, %cos = math.sincos %x : f32`.

    Example:
        ```mlir
        %sin, %cos = math.sincos %x : f32
        ```
    """

    name = "math.sincos"

    operand = operand_def(_FloatOp.T)
    sin = result_def(_FloatOp.T)
    cos = result_def(_FloatOp.T)

    assembly_format = f"$operand {_ENDING} type($operand)"


class _Classification(_FloatOp):
    """IREE writes `fastmath<fast>`, and MLIR 22 has the flags among the attributes."""

    operand = operand_def(_FloatOp.T)
    result = result_def()

    def __init__(self, operand: SSAValue, fastmath: Attribute | None = None):
        super().__init__(
            operands=[operand],
            result_types=[mask_type(operand.type)],
            properties={"fastmath": fastmath},
        )

    def verify_(self) -> None:
        if self.result.type != mask_type(self.operand.type):
            raise VerifyException(f"expected the result type {mask_type(self.operand.type)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand, flags = parser.parse_unresolved_operand(), None
        if parser.parse_optional_keyword("fastmath"):
            flags = FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(parser.resolve_operand(operand, parser.parse_type()), flags)
        return add_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operand)
        flags = self.properties if self.fastmath.data else {}
        printer.print_op_attributes(flags | self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operand.type)


@irdl_op_definition
class IsFiniteOp(_Classification):
    """Whether a float is neither infinite nor NaN: `math.isfinite %x : f32`.

    Example:
        ```mlir
        %r3 = math.isfinite %f : f32
        ```
    """

    name = "math.isfinite"


@irdl_op_definition
class IsInfOp(_Classification):
    """Whether a float is infinite: `math.isinf %x : f32`.

    Example:
        ```mlir
        %infinite = math.isinf %x : f32
        ```
    """

    name = "math.isinf"


@irdl_op_definition
class IsNaNOp(_Classification):
    """Whether a float is NaN: `math.isnan %x : f32`.

    Example:
        ```mlir
        %r1 = math.isnan %v : vector<4xf32>
        ```
    """

    name = "math.isnan"


@irdl_op_definition
class IsNormalOp(_Classification):
    """Whether a float is finite, and neither zero nor subnormal: `math.isnormal %x : f32`.

    Example:
        ```mlir
        %r4 = math.isnormal %f : f32
        ```
    """

    name = "math.isnormal"


EXTENSION = Extension(added=[ClampFOp, ErfcOp, IsFiniteOp, IsInfOp, IsNaNOp, IsNormalOp, SincosOp])
