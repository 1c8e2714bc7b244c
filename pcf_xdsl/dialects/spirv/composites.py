"""Building and taking apart vectors, arrays, structs and matrices, and matrix algebra."""

from xdsl.dialects.builtin import ArrayAttr, IntAttr, IntegerAttr, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.constraints import (
    FLOAT,
    FLOAT_VECTOR,
    INT,
    MATRIX,
    VECTOR,
    Derived,
    require,
)
from pcf_xdsl.dialects.spirv.family import ValueOp, define
from pcf_xdsl.dialects.spirv.types import (
    ArrayType,
    MatrixType,
    StructType,
    inner_types,
    lanes_of,
    member_count,
    member_type,
    scalar_of,
)
from pcf_xdsl.support.syntax import add_attributes

_VECTOR = VarConstraint("T", VECTOR)
_COMPONENT = Derived(scalar_of)


def _expect(actual: Attribute, expected: Attribute) -> None:
    if actual != expected:
        raise VerifyException(f"expected {expected}, but got {actual}")


def _type_at(type: Attribute, indices: ArrayAttr[IntegerAttr]) -> Attribute:
    require(len(indices) > 0, "needs at least one index")
    for index in syntax.words(indices):
        type = member_type(type, index)
    return type


@irdl_op_definition
class CompositeConstructOp(ValueOp):
    """One operand per member, except that a vector may also be made of shorter vectors."""

    name = "spirv.CompositeConstruct"

    constituents = var_operand_def()
    result = result_def()

    assembly_format = "$constituents attr-dict `:` `(` type($constituents) `)` `->` type($result)"

    def verify_(self) -> None:
        type, parts = self.result.type, list(self.operand_types)
        if VECTOR.holds(type):
            parts = [scalar_of(part) for part in parts for _ in range(lanes_of(part))]
        if len(parts) != member_count(type):
            raise VerifyException(f"{type} does not have {len(parts)} members")
        for index, part in enumerate(parts):
            _expect(part, member_type(type, index))


@irdl_op_definition
class CompositeExtractOp(ValueOp):
    """`spirv.CompositeExtract %composite[1 : i32, 0 : i32] : type`"""

    name = "spirv.CompositeExtract"

    composite = operand_def()
    indices = prop_def(ArrayAttr[IntegerAttr])
    result = result_def()

    def verify_(self) -> None:
        _expect(self.result.type, _type_at(self.composite.type, self.indices))

    @classmethod
    def parse(cls, parser: Parser) -> "CompositeExtractOp":
        start = parser.pos
        composite = parser.parse_unresolved_operand()
        indices = ArrayAttr(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_index(parser))
        )
        attributes = parser.parse_optional_attr_dict()
        type = syntax.parse_type_suffix(parser)
        try:
            result_type = _type_at(type, indices)
        except VerifyException as error:
            parser.raise_error(str(error), start)
        op = cls(parser.resolve_operand(composite, type), result_type=result_type, indices=indices)
        return add_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.composite)
        printer.print_attribute(self.indices)
        syntax.print_attributes(printer, self)
        syntax.print_type_suffix(printer, self.composite.type)


def _parse_index(parser: Parser) -> IntegerAttr:
    index = syntax.parse_word(parser)
    if parser.parse_optional_punctuation(":"):
        parser.parse_keyword("i32")
    return index


@irdl_op_definition
class CompositeInsertOp(ValueOp):
    name = "spirv.CompositeInsert"

    object = operand_def()
    composite = operand_def(VarConstraint("T", AnyAttr()))
    indices = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(VarConstraint("T", AnyAttr()))

    assembly_format = (
        "$object `,` $composite `` $indices attr-dict `:` type($object) `into` type($composite)"
    )

    def verify_(self) -> None:
        _expect(self.object.type, _type_at(self.composite.type, self.indices))


def _match_logically(first: Attribute, second: Attribute) -> bool:
    if not isinstance(first, ArrayType | StructType):
        return first == second
    return (
        type(first) is type(second)
        and member_count(first) == member_count(second)
        and all(map(_match_logically, inner_types(first), inner_types(second)))
    )


@irdl_op_definition
class CopyLogicalOp(ValueOp):
    """The same array or struct, in a type that differs only in names, layout and decorations."""

    name = "spirv.CopyLogical"

    x = operand_def()
    result = result_def()

    assembly_format = "$x attr-dict `:` type($x) `to` type($result)"

    def verify_(self) -> None:
        if not _match_logically(self.x.type, self.result.type):
            raise VerifyException(f"{self.x.type} and {self.result.type} have different members")


@irdl_op_definition
class VectorShuffleOp(ValueOp):
    """Components count through both vectors; -1 leaves a component undefined."""

    name = "spirv.VectorShuffle"

    x = operand_def(VECTOR)
    y = operand_def(VECTOR)
    components = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(VECTOR)

    assembly_format = "attr-dict $components $x `,` $y `:` type($x) `,` type($y) `->` type($result)"

    def verify_(self) -> None:
        scalar = scalar_of(self.x.type)
        _expect(scalar_of(self.y.type), scalar)
        _expect(self.result.type, VectorType(scalar, [len(self.components)]))
        total = lanes_of(self.x.type) + lanes_of(self.y.type)
        for component in syntax.words(self.components):
            require(-1 <= component < total, f"component {component} is not among the {total}")


@irdl_op_definition
class VectorExtractDynamicOp(ValueOp):
    name = "spirv.VectorExtractDynamic"

    vector = operand_def(_VECTOR)
    index = operand_def(INT)
    result = result_def(_COMPONENT)

    assembly_format = "$vector `[` $index `]` attr-dict `:` type($vector) `,` type($index)"


@irdl_op_definition
class VectorInsertDynamicOp(ValueOp):
    name = "spirv.VectorInsertDynamic"

    vector = operand_def(_VECTOR)
    component = operand_def(_COMPONENT)
    index = operand_def(INT)
    result = result_def(_VECTOR)

    assembly_format = (
        "$component `,` $vector `[` $index `]` attr-dict `:` type($vector) `,` type($index)"
    )


@irdl_op_definition
class VectorTimesScalarOp(ValueOp):
    name = "spirv.VectorTimesScalar"

    vector = operand_def(VarConstraint("T", FLOAT_VECTOR))
    scalar = operand_def(_COMPONENT)
    result = result_def(VarConstraint("T", FLOAT_VECTOR))

    assembly_format = (
        "$vector `,` $scalar attr-dict `:` `(` type($vector) `,` type($scalar) `)` "
        "`->` type($result)"
    )


@irdl_op_definition
class MatrixTimesScalarOp(ValueOp):
    name = "spirv.MatrixTimesScalar"

    matrix = operand_def(VarConstraint("T", MATRIX))
    scalar = operand_def(FLOAT)
    result = result_def(VarConstraint("T", MATRIX))

    assembly_format = "$matrix `,` $scalar attr-dict `:` type($matrix) `,` type($scalar)"

    def verify_(self) -> None:
        _expect(self.scalar.type, scalar_of(member_type(self.matrix.type, 0)))


def _transposed(matrix: Attribute) -> Attribute:
    column = member_type(matrix, 0)
    row = VectorType(scalar_of(column), [member_count(matrix) or 0])
    return MatrixType(IntAttr(lanes_of(column)), row)


@irdl_op_definition
class TransposeOp(ValueOp):
    name = "spirv.Transpose"

    matrix = operand_def(VarConstraint("T", MATRIX))
    result = result_def(Derived(_transposed))

    assembly_format = "$matrix attr-dict `:` type($matrix) `->` type($result)"


class ProductOp(ValueOp):
    assembly_format = "$x `,` $y attr-dict `:` type($x) `,` type($y) `->` type($result)"


class MatrixByVectorOp(ProductOp):
    x = operand_def(MATRIX)
    y = operand_def(FLOAT_VECTOR)
    result = result_def()

    def verify_(self) -> None:
        _expect(self.y.type, member_type(_transposed(self.x.type), 0))
        _expect(self.result.type, member_type(self.x.type, 0))


class VectorByMatrixOp(ProductOp):
    x = operand_def(FLOAT_VECTOR)
    y = operand_def(MATRIX)
    result = result_def()

    def verify_(self) -> None:
        _expect(self.x.type, member_type(self.y.type, 0))
        _expect(self.result.type, member_type(_transposed(self.y.type), 0))


class MatrixByMatrixOp(ProductOp):
    x = operand_def(MATRIX)
    y = operand_def(MATRIX)
    result = result_def()

    def verify_(self) -> None:
        _expect(member_type(self.y.type, 0), member_type(_transposed(self.x.type), 0))
        columns = IntAttr(member_count(self.y.type) or 0)
        _expect(self.result.type, MatrixType(columns, member_type(self.x.type, 0)))


OPS: list[type[Operation]] = [
    CompositeConstructOp,
    CompositeExtractOp,
    CompositeInsertOp,
    CopyLogicalOp,
    VectorShuffleOp,
    VectorExtractDynamicOp,
    VectorInsertDynamicOp,
    VectorTimesScalarOp,
    MatrixTimesScalarOp,
    TransposeOp,
    *define(
        {
            MatrixByVectorOp: "MatrixTimesVector",
            VectorByMatrixOp: "VectorTimesMatrix",
            MatrixByMatrixOp: "MatrixTimesMatrix",
        }
    ),
]
