"""A binding seen as a tensor, and the ops that tie a dispatch to its workload."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ContainerType,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    ShapedType,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree.syntax import HintOp, verify_dynamic_sizes
from pcf_xdsl.support.mixed import Mixed, merge_mixed, verify_mixed

__all__ = ["DispatchTensorType", "IREETensorExt", "LoadOp", "StoreOp"]


@irdl_attr_definition
class DispatchTensorType(
    ParametrizedAttribute, TypeAttribute, ShapedType, ContainerType[Attribute]
):
    """`<readonly:tensor<4x?xf32>>`: a buffer that is read and written by slices, as tensors.

    Example:
        ```mlir
        !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>>
        ```
    """

    name = "iree_tensor_ext.dispatch.tensor"

    access: StringAttr
    content: Attribute
    """A tensor type, or the type of a single number."""

    def get_shape(self) -> tuple[int, ...]:
        return self.content.get_shape() if isa(self.content, TensorType) else ()

    def get_num_dims(self) -> int:
        return len(self.get_shape())

    def get_element_type(self) -> Attribute:
        return self.content.element_type if isa(self.content, TensorType) else self.content

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            access = parser.parse_keyword_in(("readonly", "writeonly", "readwrite"))
            parser.parse_punctuation(":")
            return [StringAttr(access), parser.parse_type()]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.access.data}:{self.content}>")


_SLICE = " ".join(
    f"`,` `{name}` `=` custom<DynamicIndexList>(${name}, $static_{name})"
    for name in ("offsets", "sizes", "strides")
)
_BINDING = "type($binding) (`` `{` $binding_sizes^ `}`)?"


class SliceOp(IRDLOperation, ABC):
    """Moves a slice between a binding and a tensor, which may lack dimensions of size 1."""

    FORBIDDEN_ACCESS: ClassVar[str | None] = None

    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)

    @property
    def slice(self) -> list[list[Mixed]]:
        """The offsets, the sizes and the strides."""
        return [merge_mixed(static, dynamic) for _, static, dynamic in self._lists()]

    def _lists(self) -> list[tuple[str, DenseArrayBase[I64], Sequence[SSAValue]]]:
        names = ("offsets", "sizes", "strides")
        return [(name, getattr(self, f"static_{name}"), getattr(self, name)) for name in names]

    def verify_(self) -> None:
        assert isinstance(self, LoadOp | StoreOp)
        binding, tensor = self.binding.type, self.tensor.type
        assert isinstance(binding, DispatchTensorType) and isa(tensor, TensorType)
        if binding.access.data == self.FORBIDDEN_ACCESS:
            raise VerifyException(f"'{self.name}' cannot write to a readonly binding")
        verify_dynamic_sizes(self, binding, self.binding_sizes)
        for name, static, dynamic in self._lists():
            verify_mixed(static, dynamic, name)
            if len(static) != binding.get_num_dims():
                raise VerifyException(
                    f"'{self.name}' needs {binding.get_num_dims()} {name}, not {len(static)}"
                )
        if tensor.element_type != binding.get_element_type() or self.kept_dimensions is None:
            raise VerifyException(f"'{self.name}' has a slice of {binding} that is no {tensor}")

    @property
    def kept_dimensions(self) -> list[int] | None:
        """The dimension of the slice for each of the tensor; None if their shapes do not agree."""
        assert isinstance(self, LoadOp | StoreOp) and isa(self.tensor.type, TensorType)
        sizes, shape = self.static_sizes.get_values(), self.tensor.type.get_shape()
        to_drop, kept = len(sizes) - len(shape), list[int]()
        for dimension, size in enumerate(sizes):
            if to_drop > 0 and size == 1 and shape[len(kept) : len(kept) + 1] != (1,):
                to_drop -= 1
            else:
                kept.append(dimension)
        pairs = zip(kept, shape, strict=False)
        agree = all(
            len({sizes[dimension], size} - {DYNAMIC_INDEX}) < 2 for dimension, size in pairs
        )
        return kept if agree and len(kept) == len(shape) else None


@irdl_op_definition
class LoadOp(SliceOp):
    """A copy of a slice of a binding, as it is when the op runs.

    Example:
        ```mlir
        %0 = iree_tensor_ext.dispatch.tensor.load %1, offsets = [0], sizes = [8], strides = [1]
            : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>> -> tensor<8xf32>
        ```
    """

    name = "iree_tensor_ext.dispatch.tensor.load"

    binding = operand_def(DispatchTensorType)
    binding_sizes = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    tensor = result_def(TensorType)

    traits = traits_def(MemoryReadEffect())
    assembly_format = f"$binding {_SLICE} attr-dict `:` {_BINDING} `->` type($tensor)"


@irdl_op_definition
class StoreOp(SliceOp):
    """Writes a tensor to a slice of a binding.

    Example:
        ```mlir
        iree_tensor_ext.dispatch.tensor.store %kept, %out, offsets = [0], sizes = [4],
            strides = [1] : tensor<4xf32>
            -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4xf32>>
        ```
    """

    name = "iree_tensor_ext.dispatch.tensor.store"

    FORBIDDEN_ACCESS: ClassVar[str | None] = "readonly"

    tensor = operand_def(TensorType)
    binding = operand_def(DispatchTensorType)
    binding_sizes = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$tensor `,` $binding {_SLICE} attr-dict `:` type($tensor) `->` {_BINDING}"


@irdl_op_definition
class WorkloadOrdinalOp(HintOp):
    """Says which of the sizes that the host computes the workgroup count from this value is."""

    name = "iree_tensor_ext.dispatch.workload.ordinal"

    operand = operand_def(IndexType)
    ordinal = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict $operand `,` $ordinal `:` type($operand)"


class _CountOp(IRDLOperation, ABC):
    x = result_def(IndexType)
    y = result_def(IndexType)
    z = result_def(IndexType)

    traits = traits_def(Pure())


@irdl_op_definition
class CountFromSliceOp(_CountOp):
    """Stands for the number of workgroups until IREE has tiled the dispatch."""

    name = "iree_tensor_ext.dispatch.workgroup_count_from_slice"

    workload = var_operand_def(IndexType)

    assembly_format = "`(` $workload `)` attr-dict"


@irdl_op_definition
class SplitReductionCountOp(_CountOp):
    """Stands for a number of workgroups times the parts that a reduction is split into."""

    name = "iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier"

    given_x = operand_def(IndexType)
    given_y = operand_def(IndexType)
    given_z = operand_def(IndexType)
    workload = var_operand_def(IndexType)

    assembly_format = (
        "`workgroups` `(` $given_x `,` $given_y `,` $given_z `)` `workload` `(` $workload `)` "
        "attr-dict"
    )


IREETensorExt = Dialect(
    "iree_tensor_ext",
    [CountFromSliceOp, LoadOp, SplitReductionCountOp, StoreOp, WorkloadOrdinalOp],
    [DispatchTensorType],
)
