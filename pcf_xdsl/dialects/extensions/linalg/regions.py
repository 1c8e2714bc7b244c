"""The structured ops that are not rows of the table."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    IntegerType,
    MemRefType,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    SameVariadicOperandSize,
    VarOperand,
    base,
    irdl_op_definition,
    operand_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.linalg.base import (
    StructuredOp,
    element_type,
    map_of,
    maps_attr,
    parse_operands,
    print_operands,
    reducing_iterators,
    result_types_for,
    shape_of,
    verify_outputs,
)
from pcf_xdsl.support.syntax import add_attributes, parse_arrow_types

ARRAY = base(TensorType) | base(MemRefType)
INTEGERS = DenseArrayBase.constr(i64)


class GenericOp(StandIn, linalg.GenericOp):
    """Reads several results, and attributes beside the indexing maps."""

    def fits_stock(self) -> bool:
        """An op whose outputs are wrong stays here, since xDSL's verifier would let it pass."""
        try:
            verify_outputs(self, self.outputs, self.body.block)
        except (VerifyException, ValueError, LookupError):
            return False
        return True

    def verify_(self) -> None:
        super().verify_()
        verify_outputs(self, self.outputs, self.body.block)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        attributes = parser.parse_optional_attr_dict()
        if not isa(maps := attributes.pop("indexing_maps", None), ArrayAttr[AffineMapAttr]):
            parser.raise_error("Expected indexing_maps for linalg.generic", start)
        kinds = attributes.pop("iterator_types", None)
        if not isa(kinds, ArrayAttr[StringAttr | IteratorTypeAttr]):
            parser.raise_error("Expected iterator_types for linalg.generic", start)
        iterators = [IteratorTypeAttr(IteratorType(kind.data)) for kind in kinds]
        doc, library_call = attributes.pop("doc", None), attributes.pop("library_call", None)
        if not (isinstance(doc, StringAttr | None) and isinstance(library_call, StringAttr | None)):
            parser.raise_error("expected strings for doc and library_call", start)
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        body = parser.parse_region()
        types: list[Attribute] = [*parse_arrow_types(parser)]
        while types and parser.parse_optional_punctuation(","):
            types.append(parser.parse_type())
        op = cls(inputs, outputs, body, maps, iterators, types, doc, library_call)
        op.attributes.update(attributes)
        return op


@stand_in_definition
class IndexOp(StandIn, linalg.IndexOp):
    """`linalg.index` in a structured op other than linalg.generic, where xDSL's is refused."""

    traits = traits_def()

    def verify_(self) -> None:
        parent = self.parent_op()
        if not isinstance(parent, LinalgStructuredOperation):
            raise VerifyException("expected a structured linalg op as its parent")
        if not 0 <= self.dim.value.data < parent.get_num_loops():
            raise VerifyException(f"expected one of the {parent.get_num_loops()} loops")


def adopt_indices(block: Block) -> None:
    """Let the `linalg.index` ops of `block` stand in any structured op."""
    for op in block.ops:
        if type(op) is linalg.IndexOp:
            cast(object, op).__class__ = IndexOp


class ListedOp(StructuredOp, ABC):
    """`linalg.name { op } ins(...) outs(...) keyword = [...] {attributes} (arguments) {body}`

    The results follow from the outputs. `{ op }` is short for a body of that one op.
    """

    KEYWORD: ClassVar[str] = ""
    """The name of the list of dimensions, if the op has one."""
    HAS_BODY: ClassVar[bool] = True

    @classmethod
    def maps_for(cls, ranks: Sequence[int], dims: Sequence[int]) -> list[AffineMap]:
        """The indexing maps for operands of `ranks`, where the op's list is `dims`."""
        raise NotImplementedError

    @classmethod
    def short_form_operands(cls, args: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return args[:-1]

    def listed(self) -> Sequence[int]:
        dims = self.properties.get(self.KEYWORD)
        return dims.get_values() if dims is not None and INTEGERS.verifies(dims) else ()

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        ranks = [len(shape_of(operand)) for operand in self.operands]
        return maps_attr(self.maps_for(ranks, self.listed()))

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return reducing_iterators(self.get_indexing_maps().data[-1].data)

    def fits_stock(self) -> bool:
        """Whether xDSL's class, which prints no attributes, holds the op."""
        types = [element_type(operand) for operand in self.operands]
        are_numbers = all(isinstance(type, AnyFloat | IntegerType) for type in types)
        return len(types) == 2 and are_numbers and not self.attributes

    def as_parsed(self) -> Operation:
        for block in (block for region in self.regions for block in region.blocks):
            adopt_indices(block)
        return super().as_parsed()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        short_form = None
        if cls.HAS_BODY and parser.parse_optional_punctuation("{"):
            name = parser.parse_identifier_or_str_literal()
            if (op_type := parser.ctx.get_optional_op(name)) is None:
                parser.raise_error(f"Operation {name} is not registered")
            short_form = op_type, parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        if not outputs:
            parser.raise_error("expected outs(...)")
        properties: dict[str, Attribute] = {}
        if cls.KEYWORD:
            parser.parse_keyword(cls.KEYWORD)
            parser.parse_punctuation("=")
            dims = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            properties[cls.KEYWORD] = DenseArrayBase.from_list(i64, dims)
        attributes = parser.parse_optional_attr_dict()
        operands = [*inputs, *outputs]
        if cls.HAS_BODY and short_form is None:
            args = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
            body = parser.parse_region(args)
        else:
            body = Region(cls._implied_body(operands, short_form))
        op = cls.create(
            operands=operands,
            result_types=result_types_for(outputs),
            properties=properties,
            regions=[body],
        )
        if len(op.outputs) != len(outputs):
            parser.raise_error(f"expected {len(op.outputs)} operand(s) in outs")
        return add_attributes(op, attributes)

    @classmethod
    def _implied_body(
        cls,
        operands: Sequence[SSAValue],
        short_form: tuple[type[Operation], dict[str, Attribute]] | None,
    ) -> Block:
        block = Block(arg_types=[element_type(operand) for operand in operands])
        result: SSAValue = block.args[0]
        if short_form is not None:
            op_type, given = short_form
            fields = getattr(op_type, "get_irdl_definition", None)
            names = given.keys() & (fields().properties if fields else ())
            op = op_type.create(
                operands=cls.short_form_operands(block.args),
                result_types=[block.args[-1].type],
                properties={name: value for name, value in given.items() if name in names},
                attributes={name: value for name, value in given.items() if name not in names},
            )
            block.add_op(op)
            result = op.results[0]
        block.add_op(linalg.YieldOp(result))
        return block

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        if self.KEYWORD:
            printer.print_string(f" {self.KEYWORD} = {list(self.listed())}")
        printer.print_op_attributes(self.attributes)
        if self.HAS_BODY:
            printer.print_string(" ")
            with printer.in_parens():
                printer.print_list(self.body.block.args, printer.print_block_argument)
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False)

    def verify_(self) -> None:
        if not self.HAS_BODY and len(self.operands) != 2:
            raise VerifyException("expected one operand in ins and one in outs")
        StructuredOp.verify_(self)


def _check_dimensions(dims: Sequence[int], rank: int) -> None:
    if len(set(dims)) != len(dims) or not all(0 <= dim < rank for dim in dims):
        raise VerifyException(f"expected different dimensions from 0 to {rank - 1}: {list(dims)}")


@irdl_op_definition
class MapOp(ListedOp):
    name = "linalg.map"

    inputs = var_operand_def(ARRAY)
    outputs = cast(VarOperand, operand_def(ARRAY))

    @classmethod
    def maps_for(cls, ranks: Sequence[int], dims: Sequence[int]) -> list[AffineMap]:
        return [AffineMap.identity(ranks[-1])] * len(ranks)

    def as_parsed(self) -> Operation:
        # Before version 22, MLIR gave the body no argument for the output.
        for block in (block for region in self.regions for block in region.blocks):
            if len(block.args) == len(self.operands) - 1:
                block.insert_arg(element_type(self.operands[-1]), len(block.args))
        return super().as_parsed()


# One output needs no segment sizes, but every structured op gives its outputs as a list.
cast(Any, MapOp).outputs = property(lambda op: VarOperand(op.operands[-1:]))


@irdl_op_definition
class ReduceOp(ListedOp):
    name = "linalg.reduce"
    KEYWORD: ClassVar[str] = "dimensions"

    inputs = var_operand_def(ARRAY)
    outputs = var_operand_def(ARRAY)
    dimensions = prop_def(INTEGERS)

    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def maps_for(cls, ranks: Sequence[int], dims: Sequence[int]) -> list[AffineMap]:
        if not ranks:
            raise VerifyException("expected an input to reduce")
        rank, count = ranks[0], len(ranks) // 2
        _check_dimensions(dims, rank)
        kept = map_of(rank, (dim for dim in range(rank) if dim not in dims))
        return [AffineMap.identity(rank)] * count + [kept] * count

    @classmethod
    def short_form_operands(cls, args: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return [args[-1], *args[:-1]]

    def fits_stock(self) -> bool:
        if not super().fits_stock() or len(self.regions) != 1 or len(self.body.blocks) != 1:
            return False
        types = [element_type(operand) for operand in self.operands]
        converts = types[0] != types[1] and list(self.body.block.arg_types) == types
        return not converts and not any(isinstance(op, IndexOp) for op in self.body.block.ops)


@irdl_op_definition
class TransposeOp(ListedOp):
    name = "linalg.transpose"
    KEYWORD: ClassVar[str] = "permutation"
    HAS_BODY: ClassVar[bool] = False

    inputs = var_operand_def(ARRAY)
    outputs = var_operand_def(ARRAY)
    permutation = prop_def(INTEGERS)

    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def maps_for(cls, ranks: Sequence[int], dims: Sequence[int]) -> list[AffineMap]:
        rank = len(dims)
        _check_dimensions(dims, rank)
        return [map_of(rank, map(list(dims).index, range(rank))), AffineMap.identity(rank)]


@irdl_op_definition
class BroadcastOp(ListedOp):
    name = "linalg.broadcast"
    KEYWORD: ClassVar[str] = "dimensions"
    HAS_BODY: ClassVar[bool] = False

    inputs = var_operand_def(ARRAY)
    outputs = var_operand_def(ARRAY)
    dimensions = prop_def(INTEGERS)

    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def maps_for(cls, ranks: Sequence[int], dims: Sequence[int]) -> list[AffineMap]:
        return ReduceOp.maps_for(ranks[::-1], dims)[::-1]
