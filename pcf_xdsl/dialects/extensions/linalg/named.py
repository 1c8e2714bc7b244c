"""The ops whose custom form hides the body: one class for each row of the table."""

from abc import ABC
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseIntElementsAttr,
    IntegerType,
    TensorType,
    i64,
)
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.linalg.attributes import Cast, CastAttr, FunctionAttr
from pcf_xdsl.dialects.extensions.linalg.base import (
    SEGMENTS,
    STOCK,
    StructuredOp,
    element_type,
    is_shaped,
    map_of,
    maps_attr,
    parse_operands,
    plain_dims,
    print_operands,
    reducing_iterators,
    shape_of,
)
from pcf_xdsl.dialects.extensions.linalg.regions import adopt_indices
from pcf_xdsl.dialects.extensions.linalg.scalars import Scalars, multiply_add
from pcf_xdsl.dialects.extensions.linalg.table import ROWS, Row, elementwise_row
from pcf_xdsl.support.iree_names import is_iree_name
from pcf_xdsl.support.syntax import parse_arrow_types

_MEMO = "linalg.memoized_indexing_maps"
_Maps = ArrayAttr[AffineMapAttr]


def body_of(row: Row, types: Sequence[Attribute], unsigned: bool = False) -> Region:
    """The body that `row` gives to operands with the element types `types`."""
    if len(types) != row.num_inputs + 1:
        raise VerifyException(f"expected {row.num_inputs} operand(s) in ins and one in outs")
    block = Block(arg_types=types)
    block.add_op(YieldOp(row.body(Scalars(block, unsigned or row.unsigned), block.args)))
    adopt_indices(block)
    return Region(block)


def _expression(value: SSAValue) -> Hashable:
    if isinstance(value, BlockArgument):
        return value.index
    op = cast(OpResult, value).op
    operands = [_expression(operand) for operand in op.operands]
    return op.name, value.type, frozenset(operands) if ".add" in op.name else tuple(operands)


@cache
def stock_body_is_wrong(name: str, types: tuple[Attribute, ...]) -> bool:
    """Whether xDSL's op `name` would build no body, or the wrong one, for these element types."""
    if not all(isinstance(type, AnyFloat | IntegerType) for type in types):
        return True
    try:
        right = body_of(ROWS[name.removeprefix("linalg.")], types)
    except VerifyException:
        return False  # There is no right body, so xDSL may say what it says alone.
    *inputs, output = Block(arg_types=types).args
    try:
        built = cast(type[NamedOperation], STOCK[name]).get_hidden_region(inputs, [output])
    except AssertionError:
        return True
    ours, theirs = (cast(YieldOp, body.block.last_op).operands[0] for body in (right, built))
    return _expression(ours) != _expression(theirs)


class NamedOp(StructuredOp, NamedOperation, ABC):
    """`linalg.name {properties} ins(...) outs(...) -> types`"""

    ROW: ClassVar[Row]

    @classmethod
    def row(cls, properties: Mapping[str, Attribute]) -> Row:
        return cls.ROW

    @classmethod
    def body_for(cls, operands: Sequence[SSAValue], properties: Mapping[str, Attribute]) -> Region:
        unsigned = properties.get("cast") == CastAttr(Cast.UNSIGNED)
        return body_of(cls.row(properties), [element_type(each) for each in operands], unsigned)

    @classmethod
    def get_hidden_region(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        return cls.body_for([*inputs, *outputs], {})

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        if isa(maps := self.properties.get("indexing_maps"), _Maps):
            return [map.data for map in maps]
        row = self.row(self.properties)
        if row.subscripts:
            return row.maps(self._steps("strides"), self._steps("dilations"))
        rank = len(shape_of(self.operands[-1]))
        return [map_of(rank, range(rank if shape_of(each) else 0)) for each in self.operands]

    def _steps(self, name: str) -> Sequence[int]:
        if (steps := self.properties.get(name)) is None:
            return ()
        expected = TensorType(i64, [len(self.ROW.windows)])
        if not isa(steps, DenseIntElementsAttr) or steps.get_shape() != expected.get_shape():
            raise VerifyException(f"expected {name} of the type {expected}")
        if min(values := steps.get_values()) < 1:
            raise VerifyException(f"expected {name} of at least 1")
        return values

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return reducing_iterators(self.get_default_indexing_maps()[-1])

    def verify_(self) -> None:
        row = self.row(self.properties)
        if (len(self.inputs), len(self.outputs)) != (row.num_inputs, 1):
            raise VerifyException(f"expected {row.num_inputs} operand(s) in ins and one in outs")
        if self.name == "linalg.fill" and is_shaped(self.inputs[0].type):
            raise VerifyException("expected a scalar in ins; linalg.copy takes an array")
        if "indexing_maps" in self.properties:
            self._verify_given_maps(row)
        StructuredOp.verify_(self)

    def _verify_given_maps(self, row: Row) -> None:
        maps = self.get_default_indexing_maps()
        if len(maps) != len(self.operands):
            raise VerifyException(f"expected {len(self.operands)} indexing maps")
        if row.body is not multiply_add:
            if len(maps[-1].used_dims()) != maps[-1].num_dims:
                raise VerifyException("expected the output's indexing map to use every loop")
            return
        if any(plain_dims(map) is None for map in maps):
            raise VerifyException("expected indexing maps that only permute or drop loops")
        if not row.subscripts:
            if len(maps[-1].results) == maps[-1].num_dims:
                raise VerifyException("expected a loop that the output lacks, to sum over")
            return
        defaults = row.maps()
        is_within = all(m.used_dims() <= d.used_dims() for m, d in zip(maps, defaults, strict=True))
        if not is_within or maps[-1].used_dims() != defaults[-1].used_dims():
            raise VerifyException(
                "expected indexing maps that only transpose or broadcast an operand; "
                "linalg.contract takes any others"
            )

    def fits_stock(self) -> bool:
        """Whether xDSL's class gives the op its meaning, and prints all of it for MLIR."""
        stock = cast(type[NamedOperation], self.stock())
        fields = stock.get_irdl_definition().properties
        if self.properties.keys() - {_MEMO} != fields.keys() - {_MEMO}:
            return False
        if "indexing_maps" in fields and self.get_default_indexing_maps() != self.ROW.maps():
            return False
        if self.attributes.keys() - {_MEMO} and not stock.PRINT_ATTRS_IN_FRONT:
            return False
        is_broadcast = any(not shape_of(each) for each in self.operands) and self.name != _FILL
        is_plain = not is_broadcast or all(
            is_shaped(each.type) and not shape_of(each) for each in self.operands
        )
        return bool(self.ROW.subscripts or is_plain) and not self._stock_body_is_wrong()

    def _stock_body_is_wrong(self) -> bool:
        return stock_body_is_wrong(self.name, tuple(map(element_type, self.operands)))

    def as_parsed(self) -> Operation:
        if (memo := self.properties.pop(_MEMO, None)) is not None:
            self.attributes[_MEMO] = memo
        for block in (block for region in self.regions for block in region.blocks):
            adopt_indices(block)
        if self.name not in STOCK or len(self.regions) != 1:
            return self
        if self.fits_stock():
            # xDSL's class demands it: as an attribute before 0.75, and as a property since.
            stock = self.stock().get_irdl_definition()
            if (field := stock.properties.get(_MEMO)) and field.default_value is not None:
                self.properties[_MEMO] = self.attributes.pop(_MEMO, field.default_value)
            elif (field := stock.attributes.get(_MEMO)) and field.default_value is not None:
                self.attributes.setdefault(_MEMO, field.default_value)
        elif self._stock_body_is_wrong() and len(self.operands) == self.ROW.num_inputs + 1:
            # xDSL may have printed this op, with the body that it builds.
            self.detach_region(0).drop_all_references()
            self.add_region(self.body_for(self.operands, self.properties))
        return super().as_parsed()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        given = cls.parse_leading(parser)
        if parser.parse_optional_keyword("indexing_maps"):
            parser.parse_punctuation("=")
            given["indexing_maps"] = parser.parse_attribute()
        given |= parser.parse_optional_properties_dict() | parser.parse_optional_attr_dict()
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            given |= parser.parse_optional_attr_dict()
        given.pop(SEGMENTS, None)
        fields = cls.get_irdl_definition().properties
        properties = {name: given.pop(name) for name in list(given) if name in fields}
        op = cls.build(
            operands=[inputs, outputs],
            result_types=[parse_arrow_types(parser)],
            properties=properties,
            attributes=given,
            regions=[Region()],
        )
        op.detach_region(0)
        # xDSL's bodies add in the other operand order than MLIR's, which shows in generic form.
        # What xDSL reads alone must print as it did; an op with IREE's attributes is not such.
        is_from_iree = any(is_iree_name(attribute.name) for attribute in given.values())
        if cls.name in STOCK and op.fits_stock() and not is_from_iree:
            op.add_region(cast(Any, cls.stock()).get_hidden_region(inputs, outputs))
        else:
            op.add_region(cls.body_for(op.operands, properties))
        return op

    @classmethod
    def parse_leading(cls, parser: Parser) -> dict[str, Attribute]:
        """The properties that stand right after the op's name."""
        return {}

    def print(self, printer: Printer) -> None:
        field = self.get_irdl_definition().properties.get("indexing_maps")
        if field is not None and self.properties["indexing_maps"] != field.default_value:
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(self.properties["indexing_maps"])
        hidden = ("indexing_maps", _MEMO, SEGMENTS)
        printer.print_op_attributes(self.properties | self.attributes, reserved_attr_names=hidden)
        print_operands(printer, self)
        if self.results:
            printer.print_string(" -> ")
            printer.print_list(self.result_types, printer.print_attribute)


_FILL = "linalg.fill"


@irdl_op_definition
class ContractOp(NamedOp):
    name = "linalg.contract"
    ROW: ClassVar[Row] = Row(multiply_add, 2)

    cast = opt_prop_def(CastAttr)
    indexing_maps = prop_def(_Maps)


@irdl_op_definition
class ElementwiseOp(NamedOp):
    """Prints in generic form, since MLIR 22 and IREE do not read each other's custom forms."""

    name = "linalg.elementwise"

    kind = prop_def(FunctionAttr)
    indexing_maps = opt_prop_def(_Maps)

    print = Operation.print

    @classmethod
    def row(cls, properties: Mapping[str, Attribute]) -> Row:
        if not isinstance(kind := properties.get("kind"), FunctionAttr):
            raise VerifyException("expected a kind such as #linalg.elementwise_kind<add>")
        return elementwise_row(kind.data.value)

    @classmethod
    def parse_leading(cls, parser: Parser) -> dict[str, Attribute]:
        if not parser.parse_optional_keyword("kind"):
            return {"kind": FunctionAttr(FunctionAttr.parse_parameter(parser))}
        parser.parse_punctuation("=")
        return {"kind": parser.parse_attribute()}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        # The peers need the maps in generic form.
        op.properties.setdefault("indexing_maps", op.get_indexing_maps())
        return op


def _define(name: str, row: Row) -> type[NamedOp]:
    fields: dict[str, Any] = {
        "cast": lambda: opt_prop_def(CastAttr),
        "strides": lambda: opt_prop_def(DenseIntElementsAttr),
        "dilations": lambda: opt_prop_def(DenseIntElementsAttr),
        "indexing_maps": lambda: prop_def(_Maps, default_value=maps_attr(row.maps())),
    }
    members = {"name": f"linalg.{name}", "ROW": row, "__annotations__": {"ROW": ClassVar[Row]}}
    members |= {field: fields[field]() for field in row.takes}
    title = name.title().replace("_", "") + "Op"
    return irdl_op_definition(cast(type[NamedOp], type(title, (NamedOp,), members)))


NAMED_OPS = [ContractOp, ElementwiseOp, *(_define(name, row) for name, row in ROWS.items())]
