"""softmax, pack and unpack: each is several loop nests, so none is a structured op."""

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    AnyFloat,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions.linalg.base import (
    SEGMENTS,
    element_type,
    parse_operands,
    result_types_for,
    shape_of,
    verify_results,
)
from pcf_xdsl.dialects.extensions.linalg.regions import ARRAY, INTEGERS
from pcf_xdsl.support.mixed import (
    Mixed,
    merge_mixed,
    parse_mixed,
    print_mixed,
    split_mixed,
    verify_mixed,
)
from pcf_xdsl.support.syntax import print_typed_values


class CompositeOp(IRDLOperation, ABC):
    """Reads all of `source`, its first operand, and overwrites `dest`, its second.

    On tensors the result is the new `dest`, whose old content is not read.

    Example:
        ```mlir
        %0 = linalg.softmax dimension(1) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>)
            -> tensor<4x4xf32>
        ```
    """

    def verify_(self) -> None:
        source, dest = self.operands[:2]
        if type(source.type) is not type(dest.type):
            raise VerifyException("expected two tensors or two memrefs")
        if element_type(source) != element_type(dest):
            raise VerifyException("expected the source and the destination to hold one type")
        verify_results(self, [dest])


def _may_be_equal(a: int, b: int) -> bool:
    return a == b or DYNAMIC_INDEX in (a, b)


@irdl_op_definition
class SoftmaxOp(CompositeOp):
    """The softmax of an array along one dimension.

    Example:
        ```mlir
        %0 = linalg.softmax dimension(1) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>)
            -> tensor<4x4xf32>
        ```
    """

    name = "linalg.softmax"

    source = operand_def(ARRAY)
    dest = operand_def(ARRAY)
    dimension = prop_def(IntegerAttr[I64])
    res = var_result_def(TensorType)

    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $source `:` type($source) `)` "
        "`outs` `(` $dest `:` type($dest) `)` (`->` type($res)^)?"
    )

    def verify_(self) -> None:
        super().verify_()
        source, dest = shape_of(self.source), shape_of(self.dest)
        if len(source) != len(dest) or not all(map(_may_be_equal, source, dest)):
            raise VerifyException("expected the input and the output to have one shape")
        if not 0 <= self.dimension.value.data < len(source):
            raise VerifyException(f"expected a dimension from 0 to {len(source) - 1}")
        if not isinstance(element_type(self.source), AnyFloat):
            raise VerifyException("expected floating-point elements")


class RelayoutOp(CompositeOp, ABC):
    """Moves data between a plain array and a packed one, whose last dimensions are tiles."""

    outer_dims_perm = opt_prop_def(INTEGERS)
    inner_dims_pos = prop_def(INTEGERS)
    static_inner_tiles = prop_def(INTEGERS)
    res = var_result_def(TensorType)

    @property
    def plain(self) -> SSAValue:
        return self.operands[not isinstance(self, PackOp)]

    @property
    def packed(self) -> SSAValue:
        return self.operands[isinstance(self, PackOp)]

    @property
    def padding(self) -> SSAValue | None:
        """The value for the places of a tile that lie past the plain array's end."""
        return self.padding_value if isinstance(self, PackOp) else None

    @property
    def _dynamic_tiles(self) -> Sequence[SSAValue]:
        return self.operands[2 + (self.padding is not None) :]

    @property
    def tiles(self) -> dict[int, Mixed]:
        """The tile size of each tiled dimension of the plain array, in the packed order."""
        sizes = merge_mixed(self.static_inner_tiles, self._dynamic_tiles)
        return dict(zip(self.inner_dims_pos.get_values(), sizes, strict=True))

    @property
    def outer_dims(self) -> Sequence[int]:
        """The dimension of the plain array that each leading dimension of the packed one walks."""
        order = self.outer_dims_perm.get_values() if self.outer_dims_perm is not None else ()
        return order or range(len(shape_of(self.plain)))

    def verify_(self) -> None:
        super().verify_()
        plain, packed = shape_of(self.plain), shape_of(self.packed)
        dims, sizes = self.inner_dims_pos.get_values(), self.static_inner_tiles.get_values()
        verify_mixed(self.static_inner_tiles, self._dynamic_tiles, "inner tiles")
        if len(set(dims) & set(range(len(plain)))) != len(dims) or len(dims) != len(sizes):
            raise VerifyException("expected a different dimension in inner_dims_pos for each tile")
        if sorted(self.outer_dims) != list(range(len(plain))):
            raise VerifyException("expected outer_dims_perm to be a permutation of the dimensions")
        if any(size < 1 and size != DYNAMIC_INDEX for size in sizes):
            raise VerifyException("expected tiles of at least 1")
        if self.padding is not None and self.padding.type != element_type(self.plain):
            raise VerifyException(f"expected a padding_value of {element_type(self.plain)}")
        expected = list(plain)
        for dim, size in zip(dims, sizes, strict=True):
            is_static = DYNAMIC_INDEX not in (plain[dim], size)
            expected[dim] = -(-plain[dim] // size) if is_static else DYNAMIC_INDEX
            if is_static and plain[dim] % size and isinstance(self, PackOp) and not self.padding:
                raise VerifyException(f"tiles of {size} need a padding_value to cover {plain[dim]}")
        expected = [*(expected[dim] for dim in self.outer_dims), *sizes]
        if len(packed) != len(expected) or not all(map(_may_be_equal, packed, expected)):
            shape = "x".join("?" if size == DYNAMIC_INDEX else str(size) for size in expected)
            raise VerifyException(f"expected the packed array to have the shape {shape}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        padding = [parse_operands(parser, "padding_value")] if issubclass(cls, PackOp) else []
        properties: dict[str, Attribute] = {}
        for name in ("outer_dims_perm", "inner_dims_pos"):
            if parser.parse_optional_keyword(name):
                parser.parse_punctuation("=")
                square = parser.Delimiter.SQUARE
                dims = parser.parse_comma_separated_list(square, parser.parse_integer)
                properties[name] = DenseArrayBase.from_list(i64, dims)
        parser.parse_keyword("inner_tiles")
        parser.parse_punctuation("=")
        properties["static_inner_tiles"], tiles = split_mixed(parse_mixed(parser))
        parser.parse_keyword("into")
        unresolved = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(source, parser.parse_type())
        parser.parse_punctuation("->")
        dest = parser.resolve_operand(unresolved, parser.parse_type())
        return cls.build(
            operands=[source, dest, *padding, tiles],
            result_types=[result_types_for([dest])],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        source, dest = self.operands[:2]
        printer.print_string(" ")
        printer.print_ssa_value(source)
        if self.padding is not None:
            printer.print_string(" padding_value")
            with printer.in_parens():
                print_typed_values(printer, [self.padding])
        if self.outer_dims_perm is not None:
            printer.print_string(f" outer_dims_perm = {list(self.outer_dims_perm.get_values())}")
        printer.print_string(f" inner_dims_pos = {list(self.inner_dims_pos.get_values())}")
        printer.print_string(" inner_tiles = ")
        print_mixed(printer, merge_mixed(self.static_inner_tiles, self._dynamic_tiles))
        printer.print_string(" into ")
        printer.print_ssa_value(dest)
        printer.print_op_attributes(self.attributes, reserved_attr_names=[SEGMENTS])
        printer.print_string(" : ")
        printer.print_list([source.type, dest.type], printer.print_attribute, " -> ")


@irdl_op_definition
class PackOp(RelayoutOp):
    """Cuts some dimensions of an array into tiles, and makes those its innermost dimensions.

    Example:
        ```mlir
        %tiled = linalg.pack %m inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %tiles
            : tensor<4x6xf32> -> tensor<2x3x2x2xf32>
        ```
    """

    name = "linalg.pack"

    source = operand_def(ARRAY)
    dest = operand_def(ARRAY)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class UnpackOp(RelayoutOp):
    """Undoes `linalg.pack`, and drops the padding.

    Example:
        ```mlir
        %0 = linalg.unpack %tiles inner_dims_pos = [0, 1] inner_tiles = [%n, 2] into %m
            : tensor<?x2x?x2xf32> -> tensor<4x4xf32>
        ```
    """

    name = "linalg.unpack"

    source = operand_def(ARRAY)
    dest = operand_def(ARRAY)
    inner_tiles = var_operand_def(IndexType)
