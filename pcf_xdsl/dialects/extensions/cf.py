"""Branch weights on cf.cond_br, and messages of cf.assert that are not ASCII."""

from typing import Self

from xdsl.dialects import cf
from xdsl.dialects.builtin import BytesAttr, DenseArrayBase, StringAttr, i1, i32
from xdsl.ir import Operation
from xdsl.irdl import opt_prop_def
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader, stand_in_definition
from pcf_xdsl.support.syntax import parse_value

__all__ = ["ConditionalBranchOp"]


@stand_in_definition
class ConditionalBranchOp(StandIn, cf.ConditionalBranchOp):
    """A branch that may say how likely each successor is.

    Example:
        ```mlir
        cf.cond_br %c weights([90, 10]), ^one(%a : i32), ^two
        ```
    """

    branch_weights = opt_prop_def(DenseArrayBase.constr(i32))

    assembly_format = """
    $cond (`weights` `(` $branch_weights^ `)`)? `,`
    $then_block (`(` $then_arguments^ `:` type($then_arguments) `)`)? `,`
    $else_block (`(` $else_arguments^ `:` type($else_arguments) `)`)?
    attr-dict
    """

    def verify_(self) -> None:
        super().verify_()
        if self.branch_weights is not None and len(self.branch_weights) not in (0, 2):
            raise VerifyException("expected one weight for each of the two successors")


class AssertOp(StandIn, cf.AssertOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser, i1)
        parser.parse_punctuation(",")
        properties = {"msg": parser.parse_attribute()}
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=[condition], properties=properties, attributes=attributes)

    def as_parsed(self) -> Operation:
        # Every printer escapes such text, and xDSL reads the escapes as bytes.
        if isinstance(message := self.properties.get("msg"), BytesAttr):
            self.msg = StringAttr(message.data.decode(errors="replace"))
        return super().as_parsed()


EXTENSION = Extension(stand_ins=[reader(AssertOp), reader(ConditionalBranchOp)])
