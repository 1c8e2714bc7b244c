"""MLIR's index dialect, which xDSL does not have. Its ops mean what arith's do on `index`."""

from enum import auto
from typing import Self, cast

from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, IntegerType, i1
from xdsl.dialects.utils import EnumAttribute
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute, Dialect, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike, NoMemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.support.syntax import parse_value

__all__ = ["INDEX"]

ARITH_NAMES = {
    **{f"index.{name}": f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{
        f"index.{name}{sign}": f"{name}{sign}i"
        for name in ("ceildiv", "div", "rem", "max", "min", "shr")
        for sign in "su"
    },
    "index.floordivs": "floordivsi",
}
"""For each op on two indices, the arith op that means the same."""


class _BinaryOp(IRDLOperation):
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "$lhs `,` $rhs attr-dict"


def _binary_op(name: str) -> type[_BinaryOp]:
    may_trap = "div" in name or "rem" in name
    members = {"name": name, "traits": traits_def(NoMemoryEffect() if may_trap else Pure())}
    class_name = f"{name.removeprefix('index.').capitalize()}Op"
    return irdl_op_definition(cast(type[_BinaryOp], type(class_name, (_BinaryOp,), members)))


class Predicate(StrEnum):
    """In the order of the numbers of `arith.cmpi`."""

    EQ = auto()
    NE = auto()
    SLT = auto()
    SLE = auto()
    SGT = auto()
    SGE = auto()
    ULT = auto()
    ULE = auto()
    UGT = auto()
    UGE = auto()


@irdl_attr_definition
class PredicateAttr(EnumAttribute[Predicate], SpacedOpaqueSyntaxAttribute):
    name = "index.cmp_predicate"


@irdl_op_definition
class CmpOp(IRDLOperation):
    name = "index.cmp"

    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    pred = prop_def(PredicateAttr)
    result = result_def(i1)

    traits = traits_def(Pure())

    @property
    def predicate_number(self) -> int:
        return list(Predicate).index(self.pred.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        predicate = PredicateAttr(parser.parse_str_enum(Predicate))
        with parser.in_parens():
            lhs = parse_value(parser, IndexType())
            parser.parse_punctuation(",")
            rhs = parse_value(parser, IndexType())
        return cls.create(
            operands=[lhs, rhs],
            result_types=[i1],
            properties={"pred": predicate},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.pred.data.value}")
        printer.print_operands(self.operands)
        printer.print_op_attributes(self.attributes)


class _CastOp(IRDLOperation):
    input = operand_def(IndexType | IntegerType)
    output = result_def(IndexType | IntegerType)

    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($output)"

    def verify_(self) -> None:
        if isinstance(self.input.type, IndexType) == isinstance(self.output.type, IndexType):
            raise VerifyException("expected a cast between index and an integer type")


@irdl_op_definition
class CastSOp(_CastOp):
    name = "index.casts"


@irdl_op_definition
class CastUOp(_CastOp):
    name = "index.castu"


class _ConstantOp(IRDLOperation, HasFolderInterface):
    traits = traits_def(ConstantLike(), Pure())
    assembly_format = "attr-dict $value"

    def fold(self) -> list[SSAValue | Attribute]:
        return [self.properties["value"]]


@irdl_op_definition
class ConstantOp(_ConstantOp):
    name = "index.constant"

    value = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)


@irdl_op_definition
class BoolConstantOp(_ConstantOp):
    name = "index.bool.constant"

    value = prop_def(BoolAttr)
    result = result_def(i1)


@irdl_op_definition
class SizeOfOp(IRDLOperation):
    """The number of bits in an index."""

    name = "index.sizeof"

    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"


INDEX = Dialect(
    "index",
    [*map(_binary_op, ARITH_NAMES), BoolConstantOp, CastSOp, CastUOp, CmpOp, ConstantOp, SizeOfOp],
    [PredicateAttr],
)
"""The dialect, for `Context.load_dialect`. Match its ops by name, such as `index.add`."""

EXTENSION = Extension()
"""Every module of this package has one. There is no dialect of xDSL's to add to."""
