"""The ops with which IREE's passes advise later ones. They change no value and no memory."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I64,
    DenseArrayBase,
    FlatSymbolRefAttrConstr,
    IndexType,
    IntegerAttr,
    i64,
)
from xdsl.ir import Dialect
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure, ReturnLike
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.iree.syntax import HintOp
from pcf_xdsl.support.mixed import (
    Mixed,
    merge_mixed,
    parse_mixed,
    print_mixed,
    split_mixed,
    verify_mixed,
)

__all__ = ["WorkgroupCountHintOp"]


@irdl_op_definition
class WorkgroupCountHintOp(IRDLOperation):
    """How many workgroups to launch along x, y and z. A `pcf.loop` is right with any number.

    Example:
        ```mlir
        iree_codegen.workgroup_count_hint(%lane, 3)
        ```
    """

    name = "iree_codegen.workgroup_count_hint"

    sizes = var_operand_def(IndexType)
    static_sizes = prop_def(DenseArrayBase.constr(i64))

    # No effect trait: the op has no result, so with one it would count as dead.

    def __init__(self, counts: Sequence[Mixed]) -> None:
        static, dynamic = split_mixed(counts)
        super().__init__(operands=[dynamic], properties={"static_sizes": static})

    @property
    def counts(self) -> list[Mixed]:
        return merge_mixed(self.static_sizes, self.sizes)

    def verify_(self) -> None:
        verify_mixed(self.static_sizes, self.sizes, "sizes")
        if len(self.static_sizes) > 3:
            raise VerifyException(f"'{self.name}' takes at most three sizes")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parse_mixed(parser, parser.Delimiter.PAREN))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_mixed(printer, self.counts, Parser.Delimiter.PAREN)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "iree_codegen.yield"

    arguments = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike())
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class DispatchConfigOp(IRDLOperation):
    """How the host launches a function. The region yields the number of workgroups."""

    name = "iree_codegen.dispatch_config"

    function_ref = prop_def(FlatSymbolRefAttrConstr)
    workgroup_size = opt_prop_def(DenseArrayBase[I64])
    subgroup_size = opt_prop_def(IntegerAttr[I64])
    workgroup_local_memory = opt_prop_def(IntegerAttr[IndexType])
    body = region_def()

    traits = traits_def(IsolatedFromAbove())
    assembly_format = (
        "$function_ref (`workgroup_size` `=` $workgroup_size^)? "
        "(`subgroup_size` `=` $subgroup_size^)? "
        "(`workgroup_local_memory` `=` $workgroup_local_memory^)? $body attr-dict"
    )


class _UnaryHintOp(HintOp):
    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())


@irdl_op_definition
class IndexHintOp(_UnaryHintOp):
    name = "iree_codegen.index_hint"

    hint = prop_def()

    assembly_format = "$source `(` $hint `)` attr-dict `:` type($source)"


@irdl_op_definition
class FusionBarrierOp(_UnaryHintOp):
    name = "iree_codegen.fusion_barrier"

    assembly_format = "$source attr-dict `:` type($source)"


@irdl_op_definition
class SwizzleHintOp(_UnaryHintOp):
    name = "iree_codegen.swizzle_hint"

    swizzle = prop_def()

    assembly_format = "$source `[` $swizzle `]` attr-dict `:` type($source)"


@irdl_op_definition
class BufferResourceCastOp(HintOp):
    name = "iree_gpu.buffer_resource_cast"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(T)
    swizzle_stride = opt_operand_def(IndexType)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = (
        "$source (`cacheSwizzleStride` `(` $swizzle_stride^ `)`)? attr-dict `:` type($source)"
    )


@irdl_op_definition
class ToLayoutOp(_UnaryHintOp):
    """Says which lanes will hold which elements of a vector."""

    name = "iree_vector_ext.to_layout"

    layout = prop_def()
    shared_memory_conversion = opt_prop_def()
    mma_kind = opt_prop_def()

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$source `to` `layout` `(` $layout `)` attr-dict `:` type($source)"


IREEVectorExt = Dialect("iree_vector_ext", [ToLayoutOp])

CODEGEN_OPS = (
    *(DispatchConfigOp, FusionBarrierOp, IndexHintOp),
    *(SwizzleHintOp, WorkgroupCountHintOp, YieldOp),
)
GPU_OPS = (BufferResourceCastOp,)
