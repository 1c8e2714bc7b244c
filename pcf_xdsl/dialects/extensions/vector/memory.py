"""The ops that move vectors to and from memrefs and tensors."""

from collections.abc import Sequence, Set
from typing import ClassVar

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I1,
    I64,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_result_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
)
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.vector.common import (
    BareProperties,
    NoEffectUnlessMasked,
    element,
    printed_in_generic_form,
    shape,
    verify_shape,
)

_PLACE = "$base `[` $indices `]`"
_TYPES = "custom<BareProperties>() attr-dict `:` type($base) `,`"
_MASKED_LOAD = f"""
    {_PLACE} `,` $mask `,` $pass_thru {_TYPES} type($mask) `,` type($pass_thru) `into` type($result)
"""
_MASKED_STORE = f"""
    {_PLACE} `,` $mask `,` $value_to_store {_TYPES} type($mask) `,` type($value_to_store)
"""


def _verify_access(
    base: SSAValue, indices: Sequence[SSAValue], value: SSAValue, *lanes: SSAValue
) -> None:
    assert isa(base.type, MemRefType | TensorType)
    if base.type.element_type != element(value):
        raise VerifyException(f"expected {value.type} to have the element type of {base.type}")
    if len(indices) != base.type.get_num_dims():
        raise VerifyException(f"expected an index for each dimension of {base.type}")
    for other in lanes:
        verify_shape("a mask or index vector", other, shape(value))


class _BaseEffect(MemoryEffect):
    """An op without a mask around it reads or writes its base, if that is a memref."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        effects = NoEffectUnlessMasked.get_effects(op)
        if effects is None or not isinstance(op.operand_types[0], MemRefType):
            return effects
        return {EffectInstance(MemoryEffectKind.READ if op.results else MemoryEffectKind.WRITE)}


class _Access(IRDLOperation):
    VALUE: ClassVar = VarConstraint("VALUE", base(VectorType))

    alignment = opt_prop_def(IntegerAttr[I64])

    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (BareProperties,)


@irdl_op_definition
class GatherOp(_Access):
    """Each lane that `mask` selects, from `offsets` elements past `base[indices]`.

    Example:
        ```mlir
        %0 = vector.gather %b[%i] [%at], %k, %w
            : memref<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
        ```
    """

    name = "vector.gather"

    base = operand_def(MemRefType | TensorType)
    indices = var_operand_def(IndexType)
    offsets = operand_def(VectorType[IntegerType | IndexType])
    mask = operand_def(VectorType[I1])
    pass_thru = operand_def(_Access.VALUE)
    result = result_def(_Access.VALUE)

    traits = traits_def(_BaseEffect())
    assembly_format = f"""
        {_PLACE} ` ` `[` $offsets `]` `,` $mask `,` $pass_thru
        {_TYPES} type($offsets) `,` type($mask) `,` type($pass_thru) `into` type($result)
    """

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.result, self.offsets, self.mask)


@irdl_op_definition
class ScatterOp(_Access):
    """Writes each lane that `mask` selects, `offsets` elements past `base[indices]`.

    Example:
        ```mlir
        vector.scatter %b[%i] [%at], %k, %w
            : memref<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32>
        ```
    """

    name = "vector.scatter"

    base = operand_def(MemRefType | TensorType)
    indices = var_operand_def(IndexType)
    offsets = operand_def(VectorType[IntegerType | IndexType])
    mask = operand_def(VectorType[I1])
    value_to_store = operand_def(VectorType)
    result = opt_result_def(TensorType)

    traits = traits_def(_BaseEffect())
    assembly_format = f"""
        {_PLACE} ` ` `[` $offsets `]` `,` $mask `,` $value_to_store
        {_TYPES} type($offsets) `,` type($mask) `,` type($value_to_store) (`->` type($result)^)?
    """

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.value_to_store, self.offsets, self.mask)
        type: Attribute = self.base.type
        if self.result_types != ((type,) if type.name == TensorType.name else ()):
            raise VerifyException("expected a result of the base's type if that is a tensor")


@irdl_op_definition
class ExpandLoadOp(_Access):
    """Reads consecutive elements into the lanes that `mask` selects.

    Example:
        ```mlir
        %0 = vector.expandload %b[%i], %k, %w : memref<8xf32>, vector<2xi1>, vector<2xf32>
            into vector<2xf32>
        ```
    """

    name = "vector.expandload"

    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType[I1])
    pass_thru = operand_def(_Access.VALUE)
    result = result_def(_Access.VALUE)

    traits = traits_def(MemoryReadEffect())
    assembly_format = _MASKED_LOAD

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.result, self.mask)


@irdl_op_definition
class CompressStoreOp(_Access):
    """Writes the lanes that `mask` selects to consecutive elements.

    Example:
        ```mlir
        vector.compressstore %b[%i], %k, %w : memref<8xf32>, vector<2xi1>, vector<2xf32>
        ```
    """

    name = "vector.compressstore"

    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType[I1])
    value_to_store = operand_def(VectorType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = _MASKED_STORE

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.value_to_store, self.mask)


def _as_scalars(type: MemRefType) -> tuple[tuple[int, ...], Attribute]:
    if isa(held := type.element_type, VectorType):
        return type.get_shape() + held.get_shape(), held.element_type
    return type.get_shape(), held


@irdl_op_definition
class TypeCastOp(IRDLOperation):
    """A view of a memref with another split of its dimensions between it and its elements.

    Example:
        ```mlir
        %rows = vector.type_cast %b : memref<2x2xf32> to memref<2xvector<2xf32>>
        ```
    """

    name = "vector.type_cast"

    source = operand_def(MemRefType)
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        old, new = SSAValue.get(self.source, type=MemRefType).type, self.result.type
        for type in (old, new):
            if DYNAMIC_INDEX in type.get_shape() or not isinstance(type.layout, NoneAttr):
                raise VerifyException(f"expected a static shape and no layout, not {type}")
        if _as_scalars(old) != _as_scalars(new) or old.memory_space != new.memory_space:
            raise VerifyException("expected the same dimensions, scalar type and memory space")


class _PlainAccess(StandIn):
    """May have an alignment, and may move one element of a memref of vectors."""

    alignment = opt_prop_def(IntegerAttr[I64])

    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (BareProperties,)

    def moves_one_element(self) -> bool:
        match (*self.result_types, *self.operand_types):
            case (value, memref, *indices) if isa(memref, MemRefType[VectorType]):
                return memref.element_type == value and len(indices) == memref.get_num_dims()
            case _:
                return False

    def fits_stock(self) -> bool:
        return super().fits_stock() and not self.moves_one_element()

    def verify_(self) -> None:
        if not self.moves_one_element():
            super().verify_()


@printed_in_generic_form
@stand_in_definition
class LoadOp(_PlainAccess, vector.LoadOp):
    assembly_format = f"{_PLACE} {_TYPES} type($result)"


@printed_in_generic_form
@stand_in_definition
class StoreOp(_PlainAccess, vector.StoreOp):
    assembly_format = f"$vector `,` {_PLACE} {_TYPES} type($vector)"


class _MaskedAccess(StandIn):
    """May have an alignment, and any rank."""

    mask = operand_def(VectorType[I1])
    alignment = opt_prop_def(IntegerAttr[I64])

    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (BareProperties,)

    def fits_stock(self) -> bool:
        return super().fits_stock() and all(len(shape(v)) == 1 for v in self.operands[-2:])

    def verify_(self) -> None:
        memref, *indices, mask, value = self.operands
        _verify_access(memref, indices, value, mask)
        if self.result_types not in ((), (value.type,)):
            raise VerifyException("expected a result of the pass-through value's type")


@printed_in_generic_form
@stand_in_definition
class MaskedLoadOp(_MaskedAccess, vector.MaskedLoadOp):
    result = result_def(VectorType)

    assembly_format = _MASKED_LOAD


@printed_in_generic_form
@stand_in_definition
class MaskedStoreOp(_MaskedAccess, vector.MaskedStoreOp):
    value_to_store = operand_def(VectorType)

    assembly_format = _MASKED_STORE


ADDED = (CompressStoreOp, ExpandLoadOp, GatherOp, ScatterOp, TypeCastOp)
STAND_INS = (LoadOp, MaskedLoadOp, MaskedStoreOp, StoreOp)
