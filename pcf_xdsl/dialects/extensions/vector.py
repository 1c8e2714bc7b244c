"""The vector ops that build and reshape a vector, and the custom form of vector.print."""

from collections.abc import Sequence
from enum import auto
from typing import ClassVar

from xdsl.dialects import vector
from xdsl.dialects.builtin import IndexType, VectorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader, stand_in_definition
from pcf_xdsl.support.syntax import KeywordAttr

__all__ = ["FromElementsOp", "ShapeCastOp", "StepOp"]


@irdl_op_definition
class ShapeCastOp(IRDLOperation):
    """The same elements, in row-major order, in another shape."""

    name = "vector.shape_cast"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(VectorType.constr(T))
    result = result_def(VectorType.constr(T))

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, result_type: VectorType):
        super().__init__(operands=[source], result_types=[result_type])

    def verify_(self) -> None:
        types = (SSAValue.get(self.source, type=VectorType).type, self.result.type)
        if len({(type.element_count(), type.get_num_scalable_dims()) for type in types}) != 1:
            raise VerifyException("the source and the result differ in their number of elements")


@irdl_op_definition
class StepOp(IRDLOperation):
    """The vector 0, 1, 2, ..."""

    name = "vector.step"

    result = result_def(VectorType[IndexType])

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, length: int):
        super().__init__(result_types=[VectorType(IndexType(), [length])])

    def verify_(self) -> None:
        if self.result.type.get_num_dims() != 1:
            raise VerifyException("expected a vector of one dimension")


@irdl_op_definition
class FromElementsOp(IRDLOperation):
    """The vector of `elements`, in row-major order."""

    name = "vector.from_elements"

    T: ClassVar = VarConstraint("T", AnyAttr())

    elements = var_operand_def(T)
    result = result_def(VectorType.constr(T))

    traits = traits_def(Pure())
    assembly_format = "$elements attr-dict `:` type($result)"

    def __init__(self, elements: Sequence[SSAValue], result_type: VectorType):
        super().__init__(operands=[elements], result_types=[result_type])

    def verify_(self) -> None:
        type = self.result.type
        if type.get_num_scalable_dims() or len(self.elements) != type.element_count():
            raise VerifyException(f"expected one operand for each element of {type}")


class Punctuation(StrEnum):
    NO_PUNCTUATION = auto()
    NEWLINE = auto()
    COMMA = auto()
    OPEN = auto()
    CLOSE = auto()


@irdl_attr_definition
class PunctuationAttr(KeywordAttr[Punctuation]):
    name = "vector.punctuation"
    KEYWORDS = Punctuation


@stand_in_definition
class PrintOp(StandIn, vector.PrintOp):
    punctuation = opt_prop_def(PunctuationAttr, default_value=PunctuationAttr(Punctuation.NEWLINE))

    assembly_format = "$source `:` type($source) (`punctuation` $punctuation^)? attr-dict"


EXTENSION = Extension(
    added=[FromElementsOp, PunctuationAttr, ShapeCastOp, StepOp], stand_ins=[reader(PrintOp)]
)
