"""The memref text that xDSL cannot read.

MLIR 22 writes `{alignment = 8}` where IREE writes `alignment = 8` or `alignment(8)`, and neither
reads the other's. Both read the generic form.
"""

from typing import Any, Self, cast

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import operand_def, opt_prop_def
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._shapes import ANY_MEMREF, verify_compatible
from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions._widened import Widened
from pcf_xdsl.dialects.extensions.memref.atomics import ATOMIC_KINDS
from pcf_xdsl.support.mixed import verify_mixed
from pcf_xdsl.support.syntax import (
    add_attributes,
    parse_flag,
    parse_indices,
    parse_optional_indices,
)
from pcf_xdsl.support.xdsl_private import parse_resource_handle

_CAST_FORMAT = "$source attr-dict `:` type($source) `to` type($dest)"


def parse_alignment(parser: Parser) -> IntegerAttr | None:
    if not parser.parse_optional_keyword("alignment"):
        return None
    parser.parse_punctuation("=")
    return IntegerAttr(parser.parse_integer(allow_boolean=False), i64)


def parse_memref_type(parser: Parser) -> MemRefType:
    start = parser.pos
    if not isa(type := parser.parse_type(), MemRefType):
        parser.raise_error("expected a ranked memref type", start)
    return type


class _Allocation(StandIn):
    """Prints in generic form, so that both peers read its alignment."""

    print = Operation.print

    def keeps_custom_form(self) -> bool:
        return True

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes = parse_indices(parser, parser.Delimiter.PAREN)
        symbols = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        alignment = parse_alignment(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = (cls.stock() if alignment is None else cls).build(
            operands=[sizes, symbols],
            result_types=[parser.parse_type()],
            properties={"alignment": attributes.pop("alignment", alignment)},
            attributes=attributes,
        )
        return cast(Self, op)


class AllocOp(_Allocation, memref.AllocOp):
    """`memref.alloc`, also with its alignment written after the operands.

    Example:
        ```mlir
        %heap = memref.alloc() alignment = 64 : memref<4xf32>
        ```
    """


class AllocaOp(_Allocation, memref.AllocaOp):
    """`memref.alloca`, also with its alignment written after the operands.

    Example:
        ```mlir
        %stack = memref.alloca() alignment = 16 : memref<4xf32>
        ```
    """


class _Access(StandIn):
    """A load or store. xDSL's class holds the hints that it does not know as attributes."""

    def as_parsed(self) -> Operation:
        for hint in ("alignment", "invariant"):
            if hint in self.properties:
                self.attributes[hint] = self.properties.pop(hint)
        return super().as_parsed()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_store = issubclass(cls, memref.StoreOp)
        names = [parser.parse_unresolved_operand()]
        if is_store:
            parser.parse_punctuation(",")
            names.append(parser.parse_unresolved_operand())
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        hints: dict[str, Attribute] = {}
        while hint := parser.parse_optional_keyword_in({"alignment", "invariant", "nontemporal"}):
            with parser.in_parens():
                if hint == "alignment":
                    hints[hint] = IntegerAttr(parser.parse_integer(allow_boolean=False), i64)
                else:
                    hints[hint] = BoolAttr.from_bool(parser.parse_boolean())
        hints |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        buffer = parse_memref_type(parser)
        types = [buffer.element_type, buffer] if is_store else [buffer]
        op = cls.create(
            operands=[*parser.resolve_operands(names, types, parser.pos), *indices],
            result_types=[] if is_store else [buffer.element_type],
        )
        add_attributes(op, hints)
        return op


class LoadOp(_Access, memref.LoadOp):
    pass


class StoreOp(_Access, memref.StoreOp):
    pass


class AtomicRMWOp(StandIn, memref.AtomicRMWOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (kind := parser.parse_optional_keyword_in(ATOMIC_KINDS)) is None:
            parser.raise_error(f"expected one of {', '.join(ATOMIC_KINDS)}")
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        buffer = parser.parse_unresolved_operand()
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.create(
            operands=[
                *parser.resolve_operands([value, buffer], type.inputs.data, parser.pos),
                *indices,
            ],
            result_types=type.outputs.data,
            properties={"kind": IntegerAttr(ATOMIC_KINDS.index(kind), i64)},
            attributes=attributes,
        )


def _parse_resource(parser: Parser) -> str:
    interface = parser.ctx.get_dialect("builtin").get_interface(OpAsmDialectInterface)
    assert interface is not None
    with parser.in_angle_brackets():
        return parse_resource_handle(parser, interface)


@stand_in_definition
class GlobalOp(StandIn, memref.GlobalOp):
    """A global that may be public by default, or defined elsewhere."""

    sym_visibility = opt_prop_def(StringAttr)  # pyright: ignore[reportAssignmentType]
    initial_value = opt_prop_def(UnitAttr | DenseIntOrFPElementsAttr | DenseResourceAttr)  # pyright: ignore[reportAssignmentType]

    def fits_stock(self) -> bool:
        is_resource = isinstance(self.properties.get("initial_value"), DenseResourceAttr)
        return {"sym_visibility", "initial_value"} <= self.properties.keys() and not is_resource

    def verify_(self) -> None:
        if self.alignment is not None and self.alignment.value.data.bit_count() != 1:
            raise VerifyException("the alignment must be a power of 2")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.parse_optional_str_literal()
        constant = parse_flag(parser, "constant")
        name = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        type = parse_memref_type(parser)
        value = None
        if parser.parse_optional_punctuation("="):
            value = parse_flag(parser, "uninitialized")
            tensor = TensorType(type.element_type, type.get_shape())
            if value is None and parser.parse_optional_keyword("dense_resource"):
                value = DenseResourceAttr.from_params(_parse_resource(parser), tensor)
            elif value is None:
                parser.parse_keyword("dense")
                value = parser.parse_dense_int_or_fp_elements_attr(cast(Any, tensor))
        op = cls.build(
            properties={
                "alignment": parse_alignment(parser),
                "constant": constant,
                "initial_value": value,
                "sym_name": name,
                "sym_visibility": None if visibility is None else StringAttr(visibility),
                "type": type,
            }
        )
        add_attributes(op, parser.parse_optional_attr_dict())
        return op


class DimOp(StandIn, memref.DimOp):
    """MLIR writes the attributes first, and xDSL after the operands."""

    print = Operation.print

    def keeps_custom_form(self) -> bool:
        return True

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        if not attributes:
            return cast(Self, memref.DimOp.parse(parser))
        op = super().parse(parser)
        op.attributes.update(attributes)
        return op


class _OfAnyRank(StandIn):
    """An op whose source may also be unranked."""

    source = operand_def(ANY_MEMREF)

    def fits_stock(self) -> bool:
        types = (*self.operand_types, *self.result_types)
        return not any(isinstance(t, UnrankedMemRefType) for t in types) and super().fits_stock()

    def verify_(self) -> None:
        """xDSL's checks need the rank."""


@stand_in_definition
class RankOp(_OfAnyRank, memref.RankOp):
    assembly_format = "$source attr-dict `:` type($source)"


@stand_in_definition
class ExtractAlignedPointerAsIndexOp(_OfAnyRank, memref.ExtractAlignedPointerAsIndexOp):
    assembly_format = "$source `:` type($source) `->` type($aligned_pointer) attr-dict"


@stand_in_definition
class ReinterpretCastOp(_OfAnyRank, Widened, memref.ReinterpretCastOp):
    """The result type may also leave a static size unsaid."""

    assembly_format = memref.ReinterpretCastOp.assembly_format

    def verify_(self) -> None:
        verify_mixed(self.static_offsets, self.offsets, "offset")
        verify_mixed(self.static_sizes, self.sizes, "sizes")
        verify_mixed(self.static_strides, self.strides, "strides")
        sizes, shape = self.static_sizes.get_values(), self.result.type.get_shape()
        pairs = zip(sizes, shape, strict=False)
        if len(sizes) != len(shape) or any(
            extent not in (size, DYNAMIC_INDEX) for size, extent in pairs
        ):
            raise VerifyException("the sizes do not match the result type")


@stand_in_definition
class MemorySpaceCastOp(_OfAnyRank, memref.MemorySpaceCastOp):
    assembly_format = _CAST_FORMAT

    def verify_(self) -> None:
        verify_compatible(self.source.type, self.dest.type)


@stand_in_definition
class CastOp(StandIn, memref.CastOp):
    assembly_format = _CAST_FORMAT


@stand_in_definition
class CopyOp(_OfAnyRank, memref.CopyOp):
    """A copy between shapes that need only agree at run time.

    Example:
        ```mlir
        memref.copy %u, %m : memref<*xf32> to memref<4x8xf32>
        ```
    """

    destination = operand_def(ANY_MEMREF)

    assembly_format = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"

    def fits_stock(self) -> bool:
        types = self.operand_types
        return isa(types, tuple[MemRefType, MemRefType]) and types[0].shape == types[1].shape

    def verify_(self) -> None:
        verify_compatible(self.source.type, self.destination.type)


STAND_INS = (
    AllocaOp,
    AllocOp,
    AtomicRMWOp,
    CastOp,
    CopyOp,
    DimOp,
    ExtractAlignedPointerAsIndexOp,
    GlobalOp,
    LoadOp,
    MemorySpaceCastOp,
    RankOp,
    ReinterpretCastOp,
    StoreOp,
)
