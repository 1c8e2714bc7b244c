"""What the llvm ops here share."""

from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.utils.hints import isa


class WidenedOp(IRDLOperation):
    """An op that xDSL has in a narrower form. It is built as xDSL's class wherever that fits."""

    STOCK: ClassVar[type[Operation]]

    def fits_stock(self) -> bool:
        """Whether xDSL's class holds and prints this op without loss."""
        return self.properties.keys() <= self._stock_properties()

    def _stock_properties(self) -> set[str]:
        assert issubclass(self.STOCK, IRDLOperation)
        return set(self.STOCK.get_irdl_definition().properties)

    def _narrowed(self) -> Self:
        if self.fits_stock():
            self.__class__ = self.STOCK  # pyright: ignore[reportAttributeAccessIssue]
        return self

    @classmethod
    def create(cls, **parts: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().create(**parts)._narrowed()

    @classmethod
    def build(cls, **parts: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().build(**parts)._narrowed()


def element_type(type: Attribute) -> Attribute:
    """A vector's element type; any other type itself."""
    return type.element_type if isa(type, VectorType) else type


def booleans_like(type: Attribute) -> Attribute:
    """`i1`, or a vector of as many as `type` has elements."""
    return VectorType(i1, type.shape) if isa(type, VectorType) else i1
