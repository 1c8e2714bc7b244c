"""tensor.bitcast, rank, generate, gather and scatter."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    AnyFloat,
    AnySignlessIntegerType,
    DenseArrayBase,
    IndexType,
    IntegerType,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.dialects.extensions._shapes import (
    ANY_TENSOR,
    verify_dynamic_sizes,
    verify_same_element,
    verify_same_shape,
)

_COORDINATES = TensorType[AnySignlessIntegerType | IndexType]


@irdl_op_definition
class BitcastOp(IRDLOperation):
    """The same bits as elements of another type: `tensor.bitcast %t : tensor<4xf32> to ...`.

    Example:
        ```mlir
        %r0 = tensor.bitcast %t : tensor<4xf32> to tensor<4xi32>
        ```
    """

    name = "tensor.bitcast"

    source = operand_def(ANY_TENSOR)
    dest = result_def(ANY_TENSOR)

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def __init__(self, source: SSAValue, result_type: Attribute):
        super().__init__(operands=[source], result_types=[result_type])

    def verify_(self) -> None:
        verify_same_shape(self.source.type, self.dest.type)
        old, new = map(get_element_type_or_self, (self.source.type, self.dest.type))
        if not (isa(old, IntegerType | AnyFloat) and isa(new, IntegerType | AnyFloat)):
            raise VerifyException("the elements must be integers or floats")
        if old.bitwidth != new.bitwidth:
            raise VerifyException(f"{old} and {new} differ in width")


@irdl_op_definition
class RankOp(IRDLOperation):
    """The number of dimensions: `tensor.rank %t : tensor<*xf32>`.

    Example:
        ```mlir
        %r0 = tensor.rank %ut : tensor<*xf32>
        ```
    """

    name = "tensor.rank"

    tensor = operand_def(ANY_TENSOR)
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$tensor attr-dict `:` type($tensor)"

    def __init__(self, source: SSAValue):
        super().__init__(operands=[source], result_types=[IndexType()])


def verify_element_body(body: Region, type: TensorType) -> None:
    """Check a region that makes an element of `type` from its indices."""
    if body.block.arg_types != (IndexType(),) * type.get_num_dims():
        raise VerifyException("the body must take an index for each dimension")
    last = body.block.last_op
    if not isinstance(last, tensor.YieldOp) or last.operand_types != (type.element_type,):
        raise VerifyException(f"the body must end in a tensor.yield of one {type.element_type}")


@irdl_op_definition
class GenerateOp(IRDLOperation):
    """A tensor whose elements the body computes from their indices.

    ```
    tensor.generate %n { ^bb0(%i: index): tensor.yield %i : index } : tensor<?xindex>
    ```

    Example:
        ```mlir
        %r0 = tensor.generate %n {
        ^bb0(%i: index, %j: index):
          tensor.yield %f : f32
        } : tensor<?x3xf32>
        ```
    """

    name = "tensor.generate"

    dynamic_extents = var_operand_def(IndexType)
    result = result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = "$dynamic_extents $body attr-dict `:` type($result)"

    def __init__(self, dynamic_extents: Sequence[SSAValue], body: Region, result_type: Attribute):
        super().__init__(operands=[dynamic_extents], regions=[body], result_types=[result_type])

    def verify_(self) -> None:
        verify_dynamic_sizes(self.dynamic_extents, self.result.type)
        verify_element_body(self.body, self.result.type)


def _verify_slices(
    whole: Attribute, indices: Attribute, dims: Sequence[int], slices: Attribute
) -> None:
    assert isa(whole, TensorType) and isa(indices, TensorType) and isa(slices, TensorType)
    verify_same_element(whole, slices)
    shape = whole.get_shape()
    if not dims or list(dims) != [d for d in range(len(shape)) if d in dims]:
        raise VerifyException(f"expected some dimensions of {whole}, in increasing order")
    if indices.get_shape()[-1:] != (len(dims),):
        raise VerifyException(f"the last dimension of the indices must have size {len(dims)}")
    outer = indices.get_shape()[:-1]
    full = (*outer, *(1 if d in dims else size for d, size in enumerate(shape)))
    reduced = (*outer, *(size for d, size in enumerate(shape) if d not in dims))
    if slices.get_shape() not in (full, reduced):
        wanted = (str(TensorType(whole.element_type, shape)) for shape in (full, reduced))
        raise VerifyException(f"expected slices of type {' or '.join(wanted)}")


@irdl_op_definition
class GatherOp(IRDLOperation):
    """The slices of `source` at the coordinates in the last dimension of `indices`.

    A coordinate has an entry for each of `gather_dims`, and a slice is whole in the other
    dimensions. The result may leave out the dimensions in `gather_dims`, whose size is 1.

    ```
    tensor.gather %t[%rows] gather_dims([0])
        : (tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<3x5xf32>
    ```

    Example:
        ```mlir
        %r0 = tensor.gather %tt[%ix] gather_dims([0]) unique
            : (tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<3x1x5xf32>
        ```
    """

    name = "tensor.gather"

    source = operand_def(TensorType)
    indices = operand_def(_COORDINATES)
    gather_dims = prop_def(DenseArrayBase.constr(i64))
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())
    assembly_format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)? "
        "attr-dict `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        dims = self.gather_dims.get_values()
        _verify_slices(self.source.type, self.indices.type, dims, self.result.type)


@irdl_op_definition
class ScatterOp(IRDLOperation):
    """`dest` with the slices in `source` put where a `GatherOp` would take them from.

    No coordinate may occur twice.

    Example:
        ```mlir
        %r0 = tensor.scatter %u into %tt[%ix] scatter_dims([0]) unique
            : (tensor<3x5xf32>, tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<4x5xf32>
        ```
    """

    name = "tensor.scatter"

    T: ClassVar = VarConstraint("T", base(TensorType))

    source = operand_def(TensorType)
    dest = operand_def(T)
    indices = operand_def(_COORDINATES)
    scatter_dims = prop_def(DenseArrayBase.constr(i64))
    unique = opt_prop_def(UnitAttr)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` "
        "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        dims = self.scatter_dims.get_values()
        _verify_slices(self.dest.type, self.indices.type, dims, self.source.type)
        if self.unique is None:
            raise VerifyException("expected `unique`: no coordinate may occur twice")
