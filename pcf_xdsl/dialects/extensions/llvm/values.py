"""The llvm ops that compute a value: casts, comparisons, selection and placeholders."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    I64,
    AnyFloatConstr,
    IntegerAttr,
    SignlessIntegerConstraint,
    UnitAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Operation
from xdsl.irdl import (
    AnyAttr,
    AttrConstraint,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn
from pcf_xdsl.dialects.extensions.llvm.base import WidenedOp, booleans_like


def _or_vector(element: AttrConstraint) -> AttrConstraint:
    return element | VectorType.constr(element)


_INTEGERS = _or_vector(SignlessIntegerConstraint)
_FLOATS = _or_vector(AnyFloatConstr)
_POINTERS = _or_vector(base(llvm.LLVMPointerType))
_NO_FASTMATH = llvm.FastMathAttr(None)


class _CastOp(IRDLOperation):
    traits = traits_def(Pure())
    assembly_format = "$arg attr-dict `:` type($arg) `to` type($res)"

    def verify_(self) -> None:
        if booleans_like(self.operands[0].type) != booleans_like(self.results[0].type):
            raise VerifyException(f"'{self.name}' cannot change the number of elements")


class _FloatToIntOp(_CastOp):
    arg = operand_def(_FLOATS)
    res = result_def(_INTEGERS)


@irdl_op_definition
class FPToSIOp(_FloatToIntOp):
    name = "llvm.fptosi"


@irdl_op_definition
class FPToUIOp(_FloatToIntOp):
    name = "llvm.fptoui"


@irdl_op_definition
class UIToFPOp(_CastOp):
    name = "llvm.uitofp"

    arg = operand_def(_INTEGERS)
    res = result_def(_FLOATS)
    nonNeg = opt_prop_def(UnitAttr)

    assembly_format = llvm.ZExtOp.assembly_format


@irdl_op_definition
class AddrSpaceCastOp(_CastOp):
    name = "llvm.addrspacecast"

    arg = operand_def(_POINTERS)
    res = result_def(_POINTERS)


class TruncOp(StandIn, llvm.TruncOp):
    """Reads the flags as MLIR's generic form has them, as a number."""

    def as_parsed(self) -> Operation:
        flags = self.properties.get("overflowFlags")
        if isa(flags, IntegerAttr) and 0 <= flags.value.data <= 3:
            self.overflowFlags = llvm.OverflowAttr.from_int(flags.value.data)
        return super().as_parsed()

    def fits_stock(self) -> bool:
        return True


class _CompareOp(WidenedOp):
    PREDICATES: ClassVar[Sequence[str]]

    res = result_def()
    predicate = prop_def(IntegerAttr[I64])

    def verify_(self) -> None:
        if not 0 <= self.predicate.value.data < len(self.PREDICATES):
            raise VerifyException(f"'{self.name}' has no predicate {self.predicate.value.data}")
        if self.res.type != (expected := booleans_like(self.operands[0].type)):
            raise VerifyException(f"'{self.name}' must give {expected}, not {self.res.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        predicate = parser.parse_str_literal()
        if predicate not in cls.PREDICATES:
            parser.raise_error(f"expected one of the predicates {', '.join(cls.PREDICATES)}")
        lhs = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        rhs = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands([lhs, rhs], [type, type], parser.pos),
            result_types=[booleans_like(type)],
            properties={"predicate": IntegerAttr(cls.PREDICATES.index(predicate), i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f' "{self.PREDICATES[self.predicate.value.data]}" ')
        printer.print_list(self.operands, printer.print_ssa_value)
        shown = {k: v for k, v in self.properties.items() if v != _NO_FASTMATH} | self.attributes
        printer.print_op_attributes(shown, reserved_attr_names=("predicate",))
        printer.print_string(f" : {self.operands[0].type}")


@irdl_op_definition
class ICmpOp(_CompareOp):
    """Compares pointers too."""

    name = "llvm.icmp"
    STOCK: ClassVar = llvm.ICmpOp
    PREDICATES: ClassVar = tuple(flag.value for flag in llvm.ICmpPredicateFlag)
    T: ClassVar = VarConstraint(
        "T", _or_vector(SignlessIntegerConstraint | base(llvm.LLVMPointerType))
    )

    lhs = operand_def(T)
    rhs = operand_def(T)

    traits = traits_def(Pure())

    def fits_stock(self) -> bool:
        return not any(_POINTERS.verifies(operand.type) for operand in self.operands)


@irdl_op_definition
class FCmpOp(_CompareOp):
    """Compares vectors too, and prints its fast-math flags."""

    name = "llvm.fcmp"
    STOCK: ClassVar = llvm.FCmpOp
    PREDICATES: ClassVar = tuple(flag.value for flag in llvm.FCmpPredicateFlag)
    T: ClassVar = VarConstraint("T", _FLOATS)

    lhs = operand_def(T)
    rhs = operand_def(T)
    fastmathFlags = prop_def(llvm.FastMathAttr, default_value=_NO_FASTMATH)

    traits = traits_def(Pure())

    def fits_stock(self) -> bool:
        if "fastmathFlags" in self.attributes:
            self.properties["fastmathFlags"] = self.attributes.pop("fastmathFlags")
        return self.result_types == (i1,) and self.fastmathFlags == _NO_FASTMATH


@irdl_op_definition
class SelectOp(WidenedOp):
    """Selects by a vector of conditions too."""

    name = "llvm.select"
    STOCK: ClassVar = llvm.SelectOp
    T: ClassVar = VarConstraint("T", AnyAttr())

    cond = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    res = result_def(T)
    fastmathFlags = prop_def(llvm.FastMathAttr, default_value=_NO_FASTMATH)

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = llvm.SelectOp.assembly_format

    def fits_stock(self) -> bool:
        return self.operand_types[:1] == (i1,)

    def verify_(self) -> None:
        if self.cond.type not in (i1, booleans_like(self.res.type)):
            raise VerifyException(
                f"'llvm.select' cannot select {self.res.type} by {self.cond.type}"
            )


@irdl_op_definition
class ZeroOp(WidenedOp):
    """Gives a zero of a builtin type too."""

    name = "llvm.mlir.zero"
    STOCK: ClassVar = llvm.ZeroOp

    res = result_def()

    traits = traits_def(NoMemoryEffect())
    assembly_format = llvm.ZeroOp.assembly_format

    def fits_stock(self) -> bool:
        return all(isinstance(type, llvm.LLVMType) for type in self.result_types)


class ConstantOp(StandIn, llvm.ConstantOp):
    """Keeps its attributes, and the type of `1 : index` when the result is an `i64`."""

    def fits_stock(self) -> bool:
        value = self.properties.get("value")
        loses_type = self.result_types == (i64,) and isa(value, IntegerAttr) and value.type != i64
        return not (loses_type or self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            value = cls.parse_value(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(value, parser.parse_type())
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_attribute(self.value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)


@irdl_op_definition
class PoisonOp(IRDLOperation):
    name = "llvm.mlir.poison"

    res = result_def()

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($res)"


@irdl_op_definition
class FreezeOp(IRDLOperation):
    name = "llvm.freeze"
    T: ClassVar = VarConstraint("T", AnyAttr())

    val = operand_def(T)
    res = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$val attr-dict `:` type($val)"


@irdl_op_definition
class ExtractElementOp(IRDLOperation):
    name = "llvm.extractelement"
    T: ClassVar = VarConstraint("T", AnyAttr())

    vector = operand_def(VectorType.constr(T))
    position = operand_def(SignlessIntegerConstraint)
    res = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"
