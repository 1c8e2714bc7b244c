"""The ops that make, write, read and view a reference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from typing import cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    IndexType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    TensorType,
    VectorType,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    MessageConstraint,
    irdl_op_definition,
    irdl_to_attr_constraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import (
    EffectInstance,
    HasCanonicalizationPatternsTrait,
    MemoryEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.pcf.types import SRefType
from pcf_xdsl.support.mixed import Mixed, constant_of, merge_mixed, split_mixed, verify_mixed

Piece = TensorType[Attribute] | VectorType[Attribute] | MemRefType[Attribute]


class _AllocatesResult(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A new reference, shared by the workers of its scope.

    Example:
        ```mlir
        %one = pcf.alloc() : !pcf.sref<16x16xi32, #pcf.sequential>
        ```
    """

    name = "pcf.alloc"

    dynamic_sizes = var_operand_def(IndexType)
    result = result_def(SRefType)

    traits = traits_def(_AllocatesResult())
    assembly_format = "`(` $dynamic_sizes `)` attr-dict `:` type($result)"

    def __init__(self, type: SRefType, dynamic_sizes: Sequence[SSAValue | Operation] = ()) -> None:
        super().__init__(operands=[dynamic_sizes], result_types=[type])

    def verify_(self) -> None:
        wanted = self.result.type.get_shape().count(DYNAMIC_INDEX)
        if wanted != len(self.dynamic_sizes):
            raise VerifyException(
                f"'{self.name}' expected {wanted} dynamic sizes for {self.result.type}, "
                f"but got {len(self.dynamic_sizes)}"
            )


class SliceOp(IRDLOperation, ABC):
    """An op on the part of a reference that offsets, sizes and strides select.

    Example:
        ```mlir
        pcf.write_slice %t into %shared[%id] [2] [1] : tensor<2xf32>
            into !pcf.sref<8xf32, #iree_gpu.subgroup_scope>
        ```
    """

    static_offsets = prop_def(DenseArrayBase[I64])
    static_sizes = prop_def(DenseArrayBase[I64])
    static_strides = prop_def(DenseArrayBase[I64])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        operands: Sequence[SSAValue | Operation],
        result_types: Sequence[Attribute],
        offsets: Sequence[Mixed],
        sizes: Sequence[Mixed],
        strides: Sequence[Mixed] | None,
    ) -> None:
        lists = offsets, sizes, [1] * len(sizes) if strides is None else strides
        split = [split_mixed(values) for values in lists]
        super().__init__(
            operands=[*operands, *(dynamic for _, dynamic in split)],
            result_types=result_types,
            properties={
                f"static_{part}": static for part, (static, _) in zip(_PARTS, split, strict=True)
            },
        )

    @property
    @abstractmethod
    def reference(self) -> SSAValue:
        """The operand that is sliced."""

    @property
    @abstractmethod
    def piece(self) -> SSAValue:
        """The value that is written, read or viewed."""

    def _lists(self, part: str) -> tuple[DenseArrayBase[I64], Sequence[SSAValue]]:
        return getattr(self, f"static_{part}"), getattr(self, part)

    @property
    def mixed_offsets(self) -> Sequence[Mixed]:
        return merge_mixed(*self._lists("offsets"))

    @property
    def mixed_sizes(self) -> Sequence[Mixed]:
        return merge_mixed(*self._lists("sizes"))

    @property
    def mixed_strides(self) -> Sequence[Mixed]:
        return merge_mixed(*self._lists("strides"))

    def constant_offsets_and_strides(self) -> tuple[Sequence[Mixed], Sequence[Mixed]]:
        """The offsets and strides, with literals for those that come from constants."""
        return (
            [_constant_or_self(offset, minimum=0) for offset in self.mixed_offsets],
            [_constant_or_self(stride, DYNAMIC_INDEX + 1) for stride in self.mixed_strides],
        )

    def verify_(self) -> None:
        whole, piece = cast(SRefType, self.reference.type), cast(Piece, self.piece.type)
        rank = whole.get_num_dims()
        if piece.get_num_dims() != rank:
            raise VerifyException(f"'{self.name}' needs {piece} and {whole} to have the same rank")
        if piece.element_type != whole.element_type:
            raise VerifyException(
                f"'{self.name}' needs {piece} and {whole} to have the same element type"
            )
        for part in _PARTS:
            static, dynamic = self._lists(part)
            if len(static) != rank:
                raise VerifyException(f"'{self.name}' expected {rank} {part}, not {len(static)}")
            verify_mixed(static, dynamic, f"{part} of '{self.name}'")
            if part != "strides" and any(
                DYNAMIC_INDEX != value < 0 for value in static.get_values()
            ):
                raise VerifyException(f"'{self.name}' cannot have negative {part}")


_PARTS = "offsets", "sizes", "strides"
_SLICE_FORMAT = " ".join(f"custom<DynamicIndexList>(${part}, $static_{part})" for part in _PARTS)


class FoldConstantSliceOperands(RewritePattern):
    """Constant offsets and strides move into the op. Sizes stay, as the piece's type has them."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, SliceOp):
            return
        offsets, strides = op.constant_offsets_and_strides()
        if (offsets, strides) == (op.mixed_offsets, op.mixed_strides):
            return
        lists = offsets, op.mixed_sizes, strides
        if isinstance(op, WriteSliceOp):
            folded = WriteSliceOp(op.source, op.dest, *lists)
        else:
            assert isinstance(op, ReadSliceOp | GetMemRefOp)
            folded = type(op)(op.source, op.result.type, *lists)
        folded.attributes, folded.location = op.attributes, op.location
        rewriter.replace(op, folded)


def _constant_or_self(value: Mixed, minimum: int) -> Mixed:
    constant = constant_of(value)
    return value if constant is None or constant < minimum else constant


class _FoldsSlice(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (FoldConstantSliceOperands(),)


@irdl_op_definition
class WriteSliceOp(SliceOp):
    """Copy a tensor, vector or memref into a slice. A vector's excess lanes are masked.

    Example:
        ```mlir
        pcf.write_slice %t into %shared[%id] [2] [1] : tensor<2xf32>
            into !pcf.sref<8xf32, #iree_gpu.subgroup_scope>
        ```
    """

    name = "pcf.write_slice"

    source = operand_def(
        MessageConstraint(
            irdl_to_attr_constraint(Piece),
            "a slice is a tensor, vector or memref; for a scalar, use vector.broadcast",
        )
    )
    dest = operand_def(SRefType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect(), _FoldsSlice())
    assembly_format = (
        f"$source `into` $dest `` {_SLICE_FORMAT} attr-dict `:` type($source) `into` type($dest)"
    )
    custom_directives = (DynamicIndexList,)

    def __init__(
        self,
        source: SSAValue | Operation,
        dest: SSAValue | Operation,
        offsets: Sequence[Mixed],
        sizes: Sequence[Mixed],
        strides: Sequence[Mixed] | None = None,
    ) -> None:
        super().__init__([source, dest], [], offsets, sizes, strides)

    @property
    def reference(self) -> SSAValue:
        return self.dest

    @property
    def piece(self) -> SSAValue:
        return self.source


class _FromSliceOp(SliceOp, ABC):
    source = operand_def(SRefType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)

    assembly_format = f"$source `` {_SLICE_FORMAT} attr-dict `:` type($source) `to` type($result)"
    custom_directives = (DynamicIndexList,)

    def __init__(
        self,
        source: SSAValue | Operation,
        result_type: Attribute,
        offsets: Sequence[Mixed],
        sizes: Sequence[Mixed],
        strides: Sequence[Mixed] | None = None,
    ) -> None:
        super().__init__([source], [result_type], offsets, sizes, strides)

    @property
    def reference(self) -> SSAValue:
        return self.source

    @property
    def piece(self) -> SSAValue:
        return self.results[0]


@irdl_op_definition
class ReadSliceOp(_FromSliceOp):
    """A slice as a tensor or vector. A vector's excess lanes are masked, and read as zero.

    Example:
        ```mlir
        %last = pcf.read_slice %one[0, 0] [1, 1] [1, 1] : !pcf.sref<16x16xi32, #pcf.sequential>
            to vector<1x1xi32>
        ```
    """

    name = "pcf.read_slice"

    result = result_def(
        MessageConstraint(
            irdl_to_attr_constraint(TensorType[Attribute] | VectorType[Attribute]),
            "a slice is read as a tensor or vector; take a scalar from that with vector.extract, "
            "or get a memref with pcf.get_memref",
        )
    )

    traits = traits_def(MemoryReadEffect(), _FoldsSlice())


def dynamic_layout(rank: int) -> StridedLayoutAttr:
    """The layout that says nothing of strides or offset."""
    return StridedLayoutAttr([None] * rank, None)


@irdl_op_definition
class GetMemRefOp(_FromSliceOp):
    """A view of a slice, as a memref that assumes nothing about the reference's layout.

    Example:
        ```mlir
        %slots = pcf.get_memref %shared[0] [4] [1] : !pcf.sref<4xi64, #pcf_ext.threads<4>>
            to memref<4xi64, strided<[?], offset: ?>>
        ```
    """

    name = "pcf.get_memref"

    result = result_def(MemRefType[Attribute])

    traits = traits_def(NoMemoryEffect(), _FoldsSlice())

    def verify_(self) -> None:
        super().verify_()
        view = self.result.type
        if not isinstance(view.memory_space, NoneAttr):
            raise VerifyException(f"'{self.name}' result {view} must have no memory space")
        if view.layout != (layout := dynamic_layout(view.get_num_dims())):
            raise VerifyException(f"'{self.name}' result {view} must have the layout {layout}")
