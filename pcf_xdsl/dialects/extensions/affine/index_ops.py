"""affine.linearize_index and affine.delinearize_index.

A basis lists the extent of each index, outermost first. The outermost extent may be left out,
since it does not enter the arithmetic.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IndexType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.support.mixed import (
    Mixed,
    merge_mixed,
    parse_mixed,
    print_mixed,
    split_mixed,
    verify_mixed,
)
from pcf_xdsl.support.syntax import parse_flag, parse_indices, parse_value

_PARENS = Parser.Delimiter.PAREN


def _verify_basis(op: "LinearizeIndexOp | DelinearizeIndexOp", num_indices: int) -> None:
    verify_mixed(op.static_basis, op.dynamic_basis, "basis")
    if num_indices == 0 or len(op.static_basis) not in (num_indices, num_indices - 1):
        raise VerifyException(
            f"a basis of {len(op.static_basis)} entries does not fit {num_indices} indices"
        )


@irdl_op_definition
class LinearizeIndexOp(IRDLOperation):
    """The row-major position of `multi_index`. `disjoint` promises that each index is in range.

    Example:
        ```mlir
        %unbounded = affine.linearize_index [%i, %j] by (8) : index
        ```
    """

    name = "affine.linearize_index"

    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    disjoint = opt_prop_def(UnitAttr)
    result = result_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())

    def __init__(
        self, multi_index: Sequence[SSAValue], basis: Sequence[Mixed], disjoint: bool = False
    ):
        static, dynamic = split_mixed(basis)
        super().__init__(
            operands=[multi_index, dynamic],
            properties={"disjoint": UnitAttr() if disjoint else None, "static_basis": static},
            result_types=[IndexType()],
        )

    def __post_init__(self) -> None:
        # In generic form the peers print an absent flag as `false`.
        if self.properties.get("disjoint") == BoolAttr.from_bool(False):
            self.disjoint = None
        super().__post_init__()

    @property
    def mixed_basis(self) -> list[Mixed]:
        return merge_mixed(self.static_basis, self.dynamic_basis)

    def verify_(self) -> None:
        _verify_basis(self, len(self.multi_index))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        disjoint = parse_flag(parser, "disjoint") is not None
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("by")
        op = cls(indices, parse_mixed(parser, _PARENS), disjoint)
        op.attributes.update(parser.parse_optional_attr_dict())
        parser.parse_punctuation(":")
        parser.parse_keyword("index")
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.disjoint is None else " disjoint ")
        print_mixed(printer, self.multi_index)
        printer.print_string(" by ")
        print_mixed(printer, self.mixed_basis, _PARENS)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : index")


@irdl_op_definition
class DelinearizeIndexOp(IRDLOperation):
    """The indices whose row-major position is `linear_index`.

    Example:
        ```mlir
        %r, %r_1, %r_2 = affine.delinearize_index %i into (%n, 8) : index, index, index
        ```
    """

    name = "affine.delinearize_index"

    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    multi_index = var_result_def(IndexType)

    # Not speculatable: it divides by the basis, which may be zero where it does not run.
    traits = traits_def(NoMemoryEffect())

    def __init__(
        self, linear_index: SSAValue, basis: Sequence[Mixed], has_outer_bound: bool = True
    ):
        static, dynamic = split_mixed(basis)
        super().__init__(
            operands=[linear_index, dynamic],
            properties={"static_basis": static},
            result_types=[[IndexType()] * (len(basis) + (not has_outer_bound))],
        )

    @property
    def mixed_basis(self) -> list[Mixed]:
        return merge_mixed(self.static_basis, self.dynamic_basis)

    def verify_(self) -> None:
        _verify_basis(self, len(self.multi_index))
        if any(isinstance(extent, int) and extent <= 0 for extent in self.mixed_basis):
            raise VerifyException("a constant in the basis must be positive")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        linear_index = parse_value(parser, IndexType())
        parser.parse_keyword("into")
        static, dynamic = split_mixed(parse_mixed(parser, _PARENS))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=[linear_index, *dynamic],
            properties={"static_basis": static},
            attributes=attributes,
            result_types=types,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.linear_index)
        printer.print_string(" into ")
        print_mixed(printer, self.mixed_basis, _PARENS)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list(self.result_types, printer.print_attribute)
