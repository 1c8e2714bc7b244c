"""What the llvm ops here share."""

from typing import ClassVar, cast

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn


class WidenedOp(StandIn):
    """A stand-in that is no subclass of `STOCK`, whose exporter would drop what is added."""

    STOCK: ClassVar[type[IRDLOperation]]

    @classmethod
    def stock(cls) -> type[IRDLOperation]:
        return cls.STOCK

    def verify_(self) -> None:
        """xDSL's verifier would refuse the wider types."""


def element_type(type: Attribute) -> Attribute:
    """A vector's element type; any other type itself."""
    return cast(VectorType, type).element_type if isinstance(type, VectorType) else type


def booleans_like(type: Attribute) -> Attribute:
    """`i1`, or a vector of as many as `type` has elements."""
    return VectorType(i1, type.shape) if isa(type, VectorType) else i1
