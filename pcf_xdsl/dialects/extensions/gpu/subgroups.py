"""The ops by which the workers of a subgroup or workgroup exchange values.

MLIR 22 and IREE spell their keywords differently in generic form, and alike in custom form.
"""

from collections.abc import Sequence
from enum import auto
from typing import Any, ClassVar, Self, TypeVar, cast

from xdsl.dialects import gpu
from xdsl.dialects.builtin import I32, IntegerAttr, UnitAttr, i1, i32
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, Region, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.vector.reductions import verify_kind
from pcf_xdsl.support.syntax import add_attributes, parse_flag

_OpT = TypeVar("_OpT", bound=IRDLOperation)


class ShuffleMode(StrEnum):
    """How `gpu.shuffle` picks the lane that a lane takes its value from.

    Example:
        >>> ShuffleModeAttr(ShuffleMode("xor")).data.value
        'xor'
    """

    XOR = auto()
    UP = auto()
    DOWN = auto()
    IDX = auto()


class BroadcastType(StrEnum):
    FIRST_ACTIVE_LANE = auto()
    SPECIFIC_LANE = auto()


class _Kind(StrEnum):
    """MLIR's kinds of reduction. xDSL has the first five, `min` and `max`."""

    ADD = auto()
    MUL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    MINUI = auto()
    MINSI = auto()
    MINNUMF = auto()
    MINIMUMF = auto()
    MAXUI = auto()
    MAXSI = auto()
    MAXNUMF = auto()
    MAXIMUMF = auto()


@irdl_attr_definition
class ShuffleModeAttr(EnumAttribute[ShuffleMode], SpacedOpaqueSyntaxAttribute):
    """How `gpu.shuffle` finds the lane to read from.

    Example:
        ```mlir
        #gpu<shuffle_mode xor>
        ```
    """

    name = "gpu.shuffle_mode"


@irdl_attr_definition
class BroadcastTypeAttr(EnumAttribute[BroadcastType], SpacedOpaqueSyntaxAttribute):
    """Which lane `gpu.subgroup_broadcast` reads from."""

    name = "gpu.broadcast"


def _parse_kind(parser: AttrParser, is_xdsls_spelling: bool = False) -> gpu.AllReduceOpAttr:
    """xDSL's attribute, which holds a `_Kind` wherever xDSL could not have read the text."""
    known = tuple(gpu.AllReduceOpEnum) if is_xdsls_spelling else ()
    if kind := parser.parse_optional_keyword_in([kind for kind in _Kind if kind not in known]):
        return gpu.AllReduceOpAttr.new(cast(Any, _Kind(kind)))
    return gpu.AllReduceOpAttr(gpu.AllReduceOpAttr.parse_parameter(parser))


class _KeywordReader(ParametrizedAttribute):
    """Reads `#gpu<name keyword>` and IREE's `#gpu.name<keyword>`. It is never instantiated."""

    @classmethod
    def parse_keyword(cls, parser: AttrParser, is_bracketed: bool) -> Attribute:
        raise NotImplementedError

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        is_bracketed = parser.parse_optional_punctuation("<") is not None
        attribute = cls.parse_keyword(parser, is_bracketed)
        if is_bracketed:
            parser.parse_punctuation(">")
        return [attribute]

    @classmethod
    def new(cls, params: Sequence[Attribute]) -> Self:
        return cast(Self, params[0])


class KindReader(_KeywordReader):
    name = gpu.AllReduceOpAttr.name

    @classmethod
    def parse_keyword(cls, parser: AttrParser, is_bracketed: bool) -> Attribute:
        return _parse_kind(parser, not is_bracketed)


class _ShuffleModeReader(_KeywordReader):
    name = ShuffleModeAttr.name

    @classmethod
    def parse_keyword(cls, parser: AttrParser, is_bracketed: bool) -> Attribute:
        return ShuffleModeAttr(parser.parse_str_enum(ShuffleMode))


class _BroadcastTypeReader(_KeywordReader):
    name = BroadcastTypeAttr.name

    @classmethod
    def parse_keyword(cls, parser: AttrParser, is_bracketed: bool) -> Attribute:
        return BroadcastTypeAttr(parser.parse_str_enum(BroadcastType))


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    """Each of the first `width` lanes gets another's `value`, and whether that lane is one.

    Example:
        ```mlir
        %0, %1 = gpu.shuffle xor %x, %n, %n : f32
        ```
    """

    name = "gpu.shuffle"

    T: ClassVar = VarConstraint("T", AnyAttr())

    value = operand_def(T)
    offset = operand_def(i32)
    width = operand_def(i32)
    result = result_def(T)
    valid = result_def(i1)
    mode = prop_def(ShuffleModeAttr)

    assembly_format = "$mode $value `,` $offset `,` $width attr-dict `:` type($value)"


@irdl_op_definition
class RotateOp(IRDLOperation):
    """Each of the first `width` lanes gets `value` from `offset` lanes further, wrapping round.

    Example:
        ```mlir
        %0, %1 = gpu.rotate %x, 1, 16 : f32
        ```
    """

    name = "gpu.rotate"

    T: ClassVar = VarConstraint("T", AnyAttr())

    value = operand_def(T)
    result = result_def(T)
    valid = result_def(i1)
    offset = prop_def(IntegerAttr[I32])
    width = prop_def(IntegerAttr[I32])

    assembly_format = "$value `,` $offset `,` $width attr-dict `:` type($value)"

    def verify_(self) -> None:
        width = self.width.value.data
        if width.bit_count() != 1 or not 0 <= self.offset.value.data < width:
            raise VerifyException("expected a width that is a power of two, and an offset below it")


@irdl_op_definition
class SubgroupBroadcastOp(IRDLOperation):
    """Each lane gets the `value` of `lane`, or of the first.

    Example:
        ```mlir
        %0 = gpu.subgroup_broadcast %x, specific_lane %n : f32
        ```
    """

    name = "gpu.subgroup_broadcast"

    T: ClassVar = VarConstraint("T", AnyAttr())

    value = operand_def(T)
    lane = opt_operand_def(i32)
    result = result_def(T)
    broadcast_type = prop_def(BroadcastTypeAttr)

    assembly_format = "$value `,` $broadcast_type ($lane^)? attr-dict `:` type($value)"

    def verify_(self) -> None:
        if (self.lane is not None) != (self.broadcast_type.data == BroadcastType.SPECIFIC_LANE):
            raise VerifyException("expected a lane with `specific_lane`, and only then")


def _parse_reduction(cls: type[_OpT], parser: Parser, has_body: bool) -> _OpT:
    """`kind %value uniform cluster(size = 4, stride = 2) {body} : (type) -> type`"""
    properties: dict[str, Attribute | None] = {}
    if (value := parser.parse_optional_unresolved_operand()) is None:
        properties["op"], value = _parse_kind(parser), parser.parse_unresolved_operand()
    properties["uniform"] = parse_flag(parser, "uniform")

    def parse_cluster_entry() -> None:
        name = parser.parse_keyword_in(("size", "stride"))
        parser.parse_punctuation("=")
        properties[f"cluster_{name}"] = IntegerAttr(parser.parse_integer(allow_boolean=False), i32)

    if not has_body and parser.parse_optional_keyword("cluster"):
        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_cluster_entry)
    regions: list[Region] = [parser.parse_region()] if has_body else []
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    type = parser.parse_function_type()
    op = cls.create(
        operands=parser.resolve_operands([value], type.inputs.data, parser.pos),
        result_types=type.outputs.data,
        properties={name: each for name, each in properties.items() if each is not None},
        regions=regions,
    )
    return add_attributes(op, attributes)


def _print_reduction(op: "SubgroupReduceOp | AllReduceOp", printer: Printer, cluster: str) -> None:
    printer.print_string(" " if op.op is None else f" {op.op.data.value} ")
    printer.print_ssa_value(op.operand)
    printer.print_string(("" if op.uniform is None else " uniform") + cluster)
    for body in op.regions:
        printer.print_string(" ")
        printer.print_region(body)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_function_type(op.operand_types, op.result_types)


@irdl_op_definition
class SubgroupReduceOp(IRDLOperation):
    """Each lane gets the combination of `operand` over its subgroup, or over its cluster.

    Example:
        ```mlir
        %0 = gpu.subgroup_reduce add %x : (f32) -> f32
        ```
    """

    name = "gpu.subgroup_reduce"

    T: ClassVar = VarConstraint("T", AnyAttr())

    operand = operand_def(T)
    result = result_def(T)
    op = prop_def(gpu.AllReduceOpAttr)
    uniform = opt_prop_def(UnitAttr)
    cluster_size = opt_prop_def(IntegerAttr[I32])
    cluster_stride = prop_def(IntegerAttr[I32], default_value=IntegerAttr(1, i32))

    def verify_(self) -> None:
        verify_kind(self.op.data, get_element_type_or_self(self.operand.type))
        size, stride = self.cluster_size, self.cluster_stride.value.data
        if size is None and stride != 1:
            raise VerifyException("a cluster stride needs a cluster size")
        numbers = (1 if size is None else size.value.data, stride)
        if any(number < 1 or number.bit_count() != 1 for number in numbers):
            raise VerifyException("expected a cluster size and stride that are powers of two")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_reduction(cls, parser, has_body=False)

    def print(self, printer: Printer) -> None:
        size, stride = self.cluster_size, self.cluster_stride.value.data
        rest = "" if stride == 1 else f", stride = {stride}"
        cluster = "" if size is None else f" cluster(size = {size.value.data}{rest})"
        _print_reduction(self, printer, cluster)


class AllReduceOp(StandIn, gpu.AllReduceOp):
    def keeps_custom_form(self) -> bool:
        return True

    def fits_stock(self) -> bool:
        kind = self.properties.get("op")
        return not isinstance(kind, gpu.AllReduceOpAttr) or type(kind.data) is gpu.AllReduceOpEnum

    def verify_(self) -> None:
        super().verify_()
        if self.op is not None and self.op.data not in ("min", "max"):
            verify_kind(self.op.data, self.operand.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_reduction(cls, parser, has_body=True)

    def print(self, printer: Printer) -> None:
        _print_reduction(self, printer, "")


@stand_in_definition
class YieldOp(StandIn, gpu.YieldOp):
    assembly_format = "attr-dict ($values^ `:` type($values))?"


STAND_INS = (AllReduceOp, YieldOp)
ADDED: Sequence[type[Operation] | type[Attribute]] = (
    RotateOp,
    ShuffleOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
    _BroadcastTypeReader,
    _ShuffleModeReader,
)
