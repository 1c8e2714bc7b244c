"""The memref text that xDSL cannot read."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType
from xdsl.irdl import base, operand_def
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self, have_compatible_shape

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader, stand_in_definition

__all__ = ["CopyOp"]

_ANY_MEMREF = base(MemRefType) | base(UnrankedMemRefType)


@stand_in_definition
class CopyOp(StandIn, memref.CopyOp):
    """A copy between shapes that need only agree at run time."""

    source = operand_def(_ANY_MEMREF)
    destination = operand_def(_ANY_MEMREF)

    assembly_format = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"

    def fits_stock(self) -> bool:
        types = self.operand_types
        return isa(types, tuple[MemRefType, MemRefType]) and types[0].shape == types[1].shape

    def verify_(self) -> None:
        source, destination = self.operand_types
        if not have_compatible_shape(source, destination):
            raise VerifyException("Expected source and destination to have the same shape.")
        if get_element_type_or_self(source) != get_element_type_or_self(destination):
            raise VerifyException("Expected source and destination to have the same element type.")


EXTENSION = Extension(stand_ins=[reader(CopyOp)])
