"""memref.realloc, reshape, transpose, distinct_objects and prefetch."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I32,
    I64,
    AffineMapAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, NoMemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._shapes import (
    ANY_MEMREF,
    verify_dynamic_sizes,
    verify_indices,
    verify_reshape,
    verify_same_element,
)
from pcf_xdsl.dialects.extensions.memref.stand_ins import parse_alignment, parse_memref_type
from pcf_xdsl.support.mixed import print_mixed
from pcf_xdsl.support.syntax import add_attributes, parse_indices, parse_optional_indices


def allows_row_major(type: MemRefType) -> bool:
    """Whether the default layout is one of those that `type` stands for."""
    plain, strides = MemRefType(type.element_type, type.shape).get_strides(), type.get_strides()
    if plain is None or strides is None or len(plain) != len(strides):
        return False
    pairs = zip((type.get_offset(), *strides), (0, *plain), strict=True)
    return all(stated in (None, own) for stated, own in pairs)


def _verify_row_major(*types: Attribute) -> None:
    for type in types:
        if isa(type, MemRefType) and not isinstance(type.layout, NoneAttr):
            plain = MemRefType(type.element_type, type.shape)
            if (type.get_strides(), type.get_offset()) != (plain.get_strides(), 0):
                raise VerifyException(f"expected the default layout, not {type}")


def _parse_to(parser: Parser) -> tuple[MemRefType, MemRefType]:
    parser.parse_punctuation(":")
    source = parse_memref_type(parser)
    parser.parse_keyword("to")
    return source, parse_memref_type(parser)


def _print_to(printer: Printer, op: IRDLOperation) -> None:
    printer.print_string(" : ")
    printer.print_list((op.operands[0].type, op.results[0].type), printer.print_attribute, " to ")


@irdl_op_definition
class ReallocOp(IRDLOperation):
    """A buffer of another size that starts with the source's elements. The source is freed.

    `memref.realloc %m(%n) : memref<4xf32> to memref<?xf32>`

    Example:
        ```mlir
        %r0 = memref.realloc %m(%n) {alignment = 8 : i64} : memref<4xf32> to memref<?xf32>
        ```
    """

    name = "memref.realloc"

    source = operand_def(MemRefType)
    dynamic_size = opt_operand_def(IndexType)
    alignment = opt_prop_def(IntegerAttr[I64])
    result = result_def(MemRefType)

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        assert isa(source, MemRefType)
        _verify_row_major(source, result)
        verify_same_element(source, result)
        verify_dynamic_sizes(self.operands[1:], result)
        if not source.get_num_dims() == result.get_num_dims() == 1:
            raise VerifyException("expected memrefs of one dimension")
        if source.memory_space != result.memory_space:
            raise VerifyException("the source and the result differ in memory space")
        if self.alignment is not None and self.alignment.value.data.bit_count() != 1:
            raise VerifyException("the alignment must be a power of 2")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        size = parse_optional_indices(parser, parser.Delimiter.PAREN)
        alignment = parse_alignment(parser)
        attributes = parser.parse_optional_attr_dict()
        old, new = _parse_to(parser)
        op = cls.create(operands=[parser.resolve_operand(source, old), *size], result_types=[new])
        op.alignment = alignment
        return add_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        if self.dynamic_size is not None:
            printer.print_operands([self.dynamic_size])
        printer.print_op_attributes(self.properties | self.attributes)
        _print_to(printer, self)


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    """A view of a contiguous buffer, with the sizes that `shape` holds when the op runs.

    `memref.reshape %m(%sizes) : (memref<6xf32>, memref<2xindex>) -> memref<?x?xf32>`

    Example:
        ```mlir
        %r0 = memref.reshape %um(%ms) : (memref<*xf32>, memref<2xindex>) -> memref<?x?xf32>
        ```
    """

    name = "memref.reshape"

    source = operand_def(ANY_MEMREF)
    shape = operand_def(MemRefType)
    result = result_def(ANY_MEMREF)

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        _verify_row_major(self.source.type, self.result.type)
        verify_reshape(self.source.type, self.shape.type, self.result.type)


@irdl_op_definition
class TransposeOp(IRDLOperation):
    """A view with the dimensions in another order. Nothing is copied.

    `memref.transpose %m (i, j) -> (j, i) : memref<4x5xf32> to memref<5x4xf32, strided<[1, 5]>>`

    Example:
        ```mlir
        %r0 = memref.transpose %mm (d0, d1) -> (d1, d0) : memref<4x5xf32>
            to memref<5x4xf32, strided<[1, 5]>>
        ```
    """

    name = "memref.transpose"

    source = operand_def(MemRefType)
    permutation = prop_def(AffineMapAttr)
    result = result_def(MemRefType)

    traits = traits_def(NoMemoryEffect())

    @property
    def order(self) -> list[int]:
        """For each dimension of the result, the source's dimension."""
        results = self.permutation.data.results
        return [expr.position if isinstance(expr, AffineDimExpr) else -1 for expr in results]

    def verify_(self) -> None:
        source, result, order = self.source.type, self.result.type, self.order
        assert isa(source, MemRefType)
        verify_same_element(source, result)
        if sorted(order) != list(range(source.get_num_dims())):
            raise VerifyException("expected a permutation of the source's dimensions")
        shape, strides, stated = source.get_shape(), source.get_strides(), result.get_strides()
        if strides is None or stated is None:
            raise VerifyException("expected strided layouts")
        wanted = [(shape[d], strides[d]) for d in order], source.get_offset()
        if wanted != (list(zip(result.get_shape(), stated, strict=True)), result.get_offset()):
            raise VerifyException("the result must have the source's sizes and strides, permuted")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        permutation = AffineMapAttr(parser.parse_affine_map())
        attributes = parser.parse_optional_attr_dict()
        old, new = _parse_to(parser)
        return cls.create(
            operands=[parser.resolve_operand(source, old)],
            result_types=[new],
            properties={"permutation": permutation},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        printer.print_string(f" {self.permutation.data}")
        printer.print_op_attributes(self.attributes)
        _print_to(printer, self)


@irdl_op_definition
class DistinctObjectsOp(IRDLOperation):
    """Its operands, with the promise that they do not overlap.

    `%x, %y = memref.distinct_objects %a, %b : memref<4xf32>, memref<4xf32>`

    Example:
        ```mlir
        %r0, %r0_1 = memref.distinct_objects %m, %dm : memref<4xf32>, memref<?xf32>
        ```
    """

    name = "memref.distinct_objects"

    TYPES: ClassVar = RangeVarConstraint("TYPES", RangeOf(base(MemRefType)))

    sources = var_operand_def(TYPES)
    views = var_result_def(TYPES)

    traits = traits_def(NoMemoryEffect())
    assembly_format = "$sources attr-dict `:` type($sources)"


class Prefetch(IRDLOperation):
    """`%m[subscripts], read, locality<3>, data : memref<4xf32>`"""

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    is_write = prop_def(BoolAttr, prop_name="isWrite")
    locality = prop_def(IntegerAttr[I32], prop_name="localityHint")
    is_data = prop_def(BoolAttr, prop_name="isDataCache")

    @classmethod
    def parse_subscripts(cls, parser: Parser) -> tuple[Sequence[SSAValue], dict[str, Attribute]]:
        """The indices, and the properties that go with them."""
        return parse_indices(parser, parser.Delimiter.SQUARE), {}

    def print_subscripts(self, printer: Printer) -> None:
        print_mixed(printer, self.indices)

    def verify_subscripts(self) -> None:
        verify_indices(self.indices, self.memref.type)

    def verify_(self) -> None:
        self.verify_subscripts()
        if self.locality.value.data not in range(4):
            raise VerifyException("the locality must be 0 to 3")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_choice(yes: str, no: str) -> BoolAttr:
            parser.parse_punctuation(",")
            if (word := parser.parse_optional_keyword_in((yes, no))) is None:
                parser.raise_error(f"expected {yes} or {no}")
            return BoolAttr.from_bool(word == yes)

        buffer = parser.parse_unresolved_operand()
        indices, properties = cls.parse_subscripts(parser)
        properties["isWrite"] = parse_choice("write", "read")
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            properties["localityHint"] = IntegerAttr(parser.parse_integer() % 2**32, i32)
        properties["isDataCache"] = parse_choice("data", "instr")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(buffer, parse_memref_type(parser)), *indices]
        return cls.create(operands=operands, properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.memref)
        self.print_subscripts(printer)
        access, cache = "write" if self.is_write else "read", "data" if self.is_data else "instr"
        printer.print_string(f", {access}, locality<{self.locality.value.data}>, {cache}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.memref.type)


@irdl_op_definition
class PrefetchOp(Prefetch):
    """A hint that an element will be used: `memref.prefetch %m[%i], read, locality<3>, data`.

    Example:
        ```mlir
        memref.prefetch %m[%n], read, locality<3>, data : memref<4xf32>
        ```
    """

    name = "memref.prefetch"
