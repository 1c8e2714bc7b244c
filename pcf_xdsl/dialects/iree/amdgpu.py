"""The cast that IREE puts on each binding of a dispatch for an AMD GPU."""

from xdsl.dialects.builtin import BoolAttr, IntegerType, MemRefType, UnitAttr, i64
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree.opaque import opaque

__all__ = ["AMDGPU", "FatRawBufferCastOp"]

AddressSpaceAttr = opaque("amdgpu.address_space")


@irdl_op_definition
class FatRawBufferCastOp(IRDLOperation):
    """The same elements in another memory space; with `resetOffset`, at the offset 0.

    Example:
        ```mlir
        %fat = amdgpu.fat_raw_buffer_cast %flat boundsCheck(false) resetOffset
            : memref<?xf32, #hal.descriptor_type<storage_buffer>>
            to memref<?xf32, #amdgpu.address_space<fat_raw_buffer>>
        ```
    """

    name = "amdgpu.fat_raw_buffer_cast"

    source = operand_def(MemRefType[Attribute])
    valid_bytes = opt_operand_def(i64)
    swizzle_stride = opt_operand_def(IntegerType(14))
    boundsCheck = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    resetOffset = opt_prop_def(UnitAttr)
    result = result_def(MemRefType[Attribute])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())
    assembly_format = (
        "$source (`validBytes` `(` $valid_bytes^ `)`)? "
        "(`cacheSwizzleStride` `(` $swizzle_stride^ `)`)? (`boundsCheck` `(` $boundsCheck^ `)`)? "
        "(`resetOffset` $resetOffset^)? attr-dict `:` type($source) `to` type($result)"
    )

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        assert isa(source, MemRefType) and isa(result, MemRefType)
        if (source.shape, source.element_type) != (result.shape, result.element_type):
            raise VerifyException(f"'{self.name}' must keep the shape and the element type")


AMDGPU = Dialect("amdgpu", [FatRawBufferCastOp], [AddressSpaceAttr])
