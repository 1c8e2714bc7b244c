"""What a dispatch asks of IREE's runtime: its buffers, its constants and its workgroup."""

from abc import ABC

from xdsl.dialects.builtin import I32, ArrayAttr, IndexType, IntegerAttr, i32
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree import executable
from pcf_xdsl.dialects.iree.layout import (
    DESCRIPTOR_FLAGS,
    PipelineBindingAttr,
    PipelineLayoutAttr,
    flags_text,
    parse_flags,
)
from pcf_xdsl.dialects.iree.opaque import opaque
from pcf_xdsl.dialects.iree.syntax import parse_stripped, verify_dynamic_sizes

__all__ = ["HAL", "ConstantLoadOp", "SubspanOp", "WorkgroupCountOp", "WorkgroupIdOp"]

DescriptorTypeAttr = opaque("hal.descriptor_type")
"""The memory space of a binding."""


class _WorkgroupOp(IRDLOperation, ABC):
    dimension = prop_def(IntegerAttr[IndexType])
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = (
        "`[` $dimension `]` (`upper_bound` $upper_bound^)? attr-dict `:` type($result)"
    )

    def __init__(self, dimension: int) -> None:
        properties = {"dimension": IntegerAttr(dimension, IndexType())}
        super().__init__(properties=properties, result_types=[IndexType()])

    def verify_(self) -> None:
        if not 0 <= (dimension := self.dimension.value.data) < 3:
            raise VerifyException(f"'{self.name}' has dimensions 0, 1 and 2, not {dimension}")


@irdl_op_definition
class WorkgroupIdOp(_WorkgroupOp):
    """The position of this workgroup along one axis.

    Example:
        ```mlir
        %id = hal.interface.workgroup.id[1] upper_bound 8 : index
        ```
    """

    name = "hal.interface.workgroup.id"


@irdl_op_definition
class WorkgroupCountOp(_WorkgroupOp):
    """The number of workgroups of the dispatch along one axis.

    Example:
        ```mlir
        %count = hal.interface.workgroup.count[2] : index
        ```
    """

    name = "hal.interface.workgroup.count"


@irdl_op_definition
class WorkgroupSizeOp(_WorkgroupOp):
    name = "hal.interface.workgroup.size"


@irdl_custom_directive
class Layout(CustomDirective):
    attribute: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.attribute.set(state, parse_stripped(parser, PipelineLayoutAttr))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        printer.print_string(str(self.attribute.get(op)))


@irdl_custom_directive
class Flags(CustomDirective):
    attribute: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword("flags"):
            with parser.in_parens():
                self.attribute.set(state, IntegerAttr(parse_flags(parser, DESCRIPTOR_FLAGS), i32))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if isa(flags := self.attribute.get(op), IntegerAttr):
            printer.print_string(f" flags({flags_text(flags.value.data, DESCRIPTOR_FLAGS)})")


class InterfaceOp(IRDLOperation, ABC):
    """Gives one of the things that the dispatch's pipeline layout lists."""

    layout = prop_def(PipelineLayoutAttr)
    alignment = opt_prop_def(IntegerAttr[IndexType])
    result = result_def()

    traits = traits_def(Pure())
    custom_directives = (Layout, Flags)

    def verify_listed(self, what: str, number: int, count: int) -> None:
        if not 0 <= number < count:
            raise VerifyException(
                f"'{self.name}' asks for {what} {number} of a layout with {count}"
            )


@irdl_op_definition
class SubspanOp(InterfaceOp):
    """A memref or a dispatch tensor that starts at an offset, in bytes, in a binding.

    Example:
        ```mlir
        %out = hal.interface.binding.subspan layout(#hal.pipeline.layout<constants = 1,
            bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">,
            #hal.pipeline.binding<uniform_buffer>], flags = Indirect>) binding(1)
            : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4xf32>>
        ```
    """

    name = "hal.interface.binding.subspan"

    binding = prop_def(IntegerAttr[IndexType])
    descriptor_flags = opt_prop_def(IntegerAttr[I32])
    byte_offset = opt_operand_def(IndexType)
    dynamic_sizes = var_operand_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "`layout` `(` custom<Layout>($layout) `)` `binding` `(` $binding `)` "
        "(`alignment` `(` $alignment^ `)`)? (`offset` `(` $byte_offset^ `)`)? "
        "custom<Flags>($descriptor_flags) attr-dict `:` type($result) (`` `{` $dynamic_sizes^ `}`)?"
    )

    def verify_(self) -> None:
        self.verify_listed("binding", self.binding.value.data, len(self.layout.bindings))
        verify_dynamic_sizes(self, self.result.type, self.dynamic_sizes)


@irdl_op_definition
class ConstantLoadOp(InterfaceOp):
    """One of the dispatch's push constants.

    Example:
        ```mlir
        %word = hal.interface.constant.load layout(#hal.pipeline.layout<constants = 1,
            bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">,
            #hal.pipeline.binding<uniform_buffer>],
            flags = Indirect>) ordinal(0) alignment(4) values([4 : i32]) : i32
        ```
    """

    name = "hal.interface.constant.load"

    ordinal = prop_def(IntegerAttr[IndexType])
    values = opt_prop_def(ArrayAttr[Attribute])

    assembly_format = (
        "`layout` `(` custom<Layout>($layout) `)` `ordinal` `(` $ordinal `)` "
        "(`alignment` `(` $alignment^ `)`)? (`values` `(` $values^ `)`)? "
        "attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        self.verify_listed("constant", self.ordinal.value.data, self.layout.constants.data)


HAL = Dialect(
    "hal",
    [ConstantLoadOp, SubspanOp, WorkgroupCountOp, WorkgroupIdOp, WorkgroupSizeOp, *executable.OPS],
    [
        DescriptorTypeAttr,
        PipelineBindingAttr,
        PipelineLayoutAttr,
        executable.TargetAttr,
        opaque("!hal.device"),
    ],
)
