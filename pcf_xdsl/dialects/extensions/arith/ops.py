"""The arith ops that xDSL lacks. Some are newer than MLIR 22, and only IREE reads them."""

from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    IntegerAttr,
    ReducedPrecisionFloatType,
    UnitAttr,
    bf16,
    f16,
    f32,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    IntSetConstraint,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.dialects.extensions._shapes import mask_type
from pcf_xdsl.support.syntax import parse_types

_ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
ROUNDING_MODE = IntegerAttr.constr(value=IntSetConstraint(frozenset(range(5))), type=i32)


def rounding_mode(op: Operation) -> str:
    """How `op` rounds a float, as its custom form says it."""
    mode = op.properties.get("roundingmode")
    return _ROUNDING_MODES[mode.value.data if isinstance(mode, IntegerAttr) else 0]


def least_normal(type: Attribute) -> float:
    """The least positive value of a float type that is not subnormal."""
    if isinstance(type, ReducedPrecisionFloatType):
        return 2.0 ** (type.SEMANTICS.has_zero - type.SEMANTICS.exponent_bias)
    return 2.0 ** (-14 if type == f16 else -126 if type in (bf16, f32) else -1022)


def cast_format(flags: str = "") -> str:
    return f"$input {flags} attr-dict `:` type($input) `to` type($result)"


NON_NEGATIVE_FORMAT = cast_format("(`nneg` $nonNeg^)?")


def _verify_one_shape(op: Operation) -> None:
    if len({mask_type(type) for type in (*op.operand_types, *op.result_types)}) != 1:
        raise VerifyException("the operands and the result must have the same shape")


def verify_elementwise(op: Operation, scalar_op: type[IRDLOperation]) -> None:
    """Check that all shapes agree, and that xDSL's `scalar_op` is valid on the element types."""
    _verify_one_shape(op)
    known = scalar_op.get_irdl_definition().properties
    scalar_op.create(
        operands=Block(arg_types=map(get_element_type_or_self, op.operand_types)).args,
        result_types=[get_element_type_or_self(type) for type in op.result_types],
        properties={name: value for name, value in op.properties.items() if name in known},
    ).verify_()


def verify_carry(op: Operation) -> None:
    if op.result_types[1] != (wanted := mask_type(op.result_types[0])):
        raise VerifyException(f"expected {wanted} as the type of the second result")


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """The remainder of a division that rounds toward zero, as C's `fmod`.

    Example:
        ```mlir
        %remainder = arith.remf %x, %y : f32
        ```
    """

    name = "arith.remf"

    traits = traits_def(Pure())


@irdl_op_definition
class MaximumNumFOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.maximumnumf"

    traits = traits_def(Pure())


@irdl_op_definition
class MinimumNumFOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.minimumnumf"

    traits = traits_def(Pure())


@irdl_op_definition
class FlushDenormalsOp(IRDLOperation):
    name = "arith.flush_denormals"

    T: ClassVar = VarConstraint("T", arith.floatingPointLike)

    operand = operand_def(T)
    result = result_def(T)
    fastmath = prop_def(arith.FastMathFlagsAttr, default_value=arith.FastMathFlagsAttr("none"))

    traits = traits_def(Pure())
    assembly_format = "$operand (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"


@irdl_op_definition
class SubUIExtendedOp(IRDLOperation):
    """The difference, and whether it borrows."""

    name = "arith.subui_extended"

    T: ClassVar = VarConstraint("T", arith.signlessIntegerLike)

    lhs = operand_def(T)
    rhs = operand_def(T)
    diff = result_def(T)
    borrow = result_def()

    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($diff) `,` type($borrow)"

    def verify_(self) -> None:
        verify_carry(self)


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """`arith.index_cast` that extends with zeros.

    Example:
        ```mlir
        %0 = arith.index_castui %1 : i64 to index
        ```
    """

    name = "arith.index_castui"

    input = operand_def()
    result = result_def()
    non_negative = opt_prop_def(UnitAttr, prop_name="nonNeg")

    traits = traits_def(Pure())
    assembly_format = NON_NEGATIVE_FORMAT

    def __init__(self, input: SSAValue | Operation, target_type: Attribute):
        super().__init__(operands=[input], result_types=[target_type])

    def verify_(self) -> None:
        verify_elementwise(self, arith.IndexCastOp)


class RoundingCast(IRDLOperation):
    """`%x toward_zero fastmath<fast> : f32 to f16`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        properties: dict[str, Attribute] = {}
        if mode := parser.parse_optional_keyword_in(_ROUNDING_MODES):
            properties["roundingmode"] = IntegerAttr(_ROUNDING_MODES.index(mode), i32)
        if parser.parse_optional_keyword("fastmath"):
            flags = arith.FastMathFlagsAttr.parse_parameter(parser)
            properties["fastmath"] = arith.FastMathFlagsAttr(flags)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = parser.resolve_operands(names, parse_types(parser), start)
        parser.parse_keyword("to")
        return cls.create(
            operands=operands,
            result_types=[parser.parse_type()],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        if "roundingmode" in self.properties:
            printer.print_string(f" {rounding_mode(self)}")
        if isinstance(flags := self.properties.get("fastmath"), arith.FastMathFlagsAttr):
            printer.print_string(" fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list(self.operand_types, printer.print_attribute)
        printer.print_string(" to ")
        printer.print_attribute(self.result_types[0])


class _FloatCast(RoundingCast):
    input = operand_def(arith.floatingPointLike)
    result = result_def(arith.floatingPointLike)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    roundingmode = opt_prop_def(ROUNDING_MODE)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        _verify_one_shape(self)


@irdl_op_definition
class ConvertFOp(_FloatCast):
    """A cast between two float types of one width."""

    name = "arith.convertf"


@irdl_op_definition
class ScalingExtFOp(_FloatCast):
    """The input times a power of 2, which is the exponent of `scale`."""

    name = "arith.scaling_extf"

    input = operand_def(arith.floatingPointLike)
    scale = operand_def(arith.floatingPointLike)


@irdl_op_definition
class ScalingTruncFOp(_FloatCast):
    """The input divided by a power of 2, which is the exponent of `scale`."""

    name = "arith.scaling_truncf"

    input = operand_def(arith.floatingPointLike)
    scale = operand_def(arith.floatingPointLike)


ADDED = (
    *(ConvertFOp, FlushDenormalsOp, IndexCastUIOp, MaximumNumFOp, MinimumNumFOp, RemfOp),
    *(ScalingExtFOp, ScalingTruncFOp, SubUIExtendedOp),
)
