"""Pointers, arrays, structs and matrices, and questions about composite types."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import AnyFloat, ArrayAttr, IntAttr, StringAttr, VectorType
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.attributes import StorageClassAttr, VerbatimAttr


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    """`!spirv.ptr<f32, Function>`

    Example:
        ```mlir
        !spirv.ptr<i32, Input>
        ```
    """

    name = "spirv.ptr"

    pointee: Attribute
    storage_class: StorageClassAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            pointee = parser.parse_type()
            parser.parse_punctuation(",")
            return pointee, StorageClassAttr.parse_bare(parser)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string("<")
        printer.print_attribute(self.pointee)
        printer.print_string(f", {self.storage_class.text}>")


def _parse_count(parser: AttrParser) -> IntAttr:
    count = parser.parse_shape_dimension(allow_dynamic=False)
    parser.parse_shape_delimiter()
    return IntAttr(count)


def _parse_stride(parser: AttrParser) -> IntAttr:
    parser.parse_keyword("stride")
    parser.parse_punctuation("=")
    stride = parser.parse_integer(allow_boolean=False, allow_negative=False)
    if stride == 0:
        parser.raise_error("an array's stride must be greater than zero")
    return IntAttr(stride)


def _print_element(printer: Printer, element: Attribute, stride: IntAttr) -> None:
    printer.print_attribute(element)
    if stride.data:
        printer.print_string(f", stride={stride.data}")


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    """`!spirv.array<4 x f32, stride=16>`. A stride of 0 stands for none.

    In `!spirv.array<64 x f32, length=@size>` the count is the default value of the specialization
    constant `@size`, and changes with it.

    Example:
        ```mlir
        !spirv.array<2 x f32>
        ```
    """

    name = "spirv.array"

    count: IntAttr
    element: Attribute
    stride: IntAttr
    length: StringAttr

    def __init__(
        self, count: IntAttr, element: Attribute, stride: IntAttr, length: StringAttr | None = None
    ) -> None:
        super().__init__(count, element, stride, length or StringAttr(""))

    def verify(self) -> None:
        if self.count.data < 1:
            raise VerifyException("!spirv.array needs at least one element")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            count, element = _parse_count(parser), parser.parse_type()
            stride, length = IntAttr(0), StringAttr("")
            while parser.parse_optional_punctuation(","):
                if parser.parse_optional_keyword("length"):
                    parser.parse_punctuation("=")
                    length = parser.parse_symbol_name()
                else:
                    stride = _parse_stride(parser)
            return count, element, stride, length

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(f"{self.count.data} x ")
            _print_element(printer, self.element, self.stride)
            if self.length.data:
                printer.print_string(", length=")
                printer.print_symbol_name(self.length.data)


@irdl_attr_definition
class RuntimeArrayType(ParametrizedAttribute, TypeAttribute):
    """`!spirv.rtarray<f32, stride=4>`: an array that fills the rest of its buffer.

    Example:
        ```mlir
        !spirv.rtarray<f32, stride=4>
        ```
    """

    name = "spirv.rtarray"

    element: Attribute
    stride: IntAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            element, has_stride = parser.parse_type(), parser.parse_optional_punctuation(",")
            return element, _parse_stride(parser) if has_stride else IntAttr(0)

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_element(printer, self.element, self.stride)


@irdl_attr_definition
class MatrixType(ParametrizedAttribute, TypeAttribute):
    """`!spirv.matrix<4 x vector<3xf32>>`: four columns of three rows.

    Example:
        ```mlir
        !spirv.matrix<2 x vector<2xf32>>
        ```
    """

    name = "spirv.matrix"

    count: IntAttr
    element: Attribute

    def verify(self) -> None:
        column = self.element
        is_vector = isa(column, VectorType) and column.get_num_dims() == 1
        if not (is_vector and isinstance(scalar_of(column), AnyFloat)):
            raise VerifyException("the columns of a !spirv.matrix must be vectors of floats")
        if not (2 <= self.count.data <= 4 and 2 <= lanes_of(column) <= 4):
            raise VerifyException("a !spirv.matrix has 2, 3 or 4 rows and columns")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return _parse_count(parser), parser.parse_type()

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(f"{self.count.data} x ")
            printer.print_attribute(self.element)


def _parse_decoration(parser: AttrParser) -> StringAttr:
    name = parser.parse_identifier()
    if not parser.parse_optional_punctuation("="):
        return StringAttr(name)
    value = parser.parse_integer(allow_boolean=False, allow_negative=False)
    if parser.parse_optional_punctuation(":"):
        parser.parse_type()
    return StringAttr(f"{name}={value}")


@irdl_attr_definition
class StructType(ParametrizedAttribute, TypeAttribute):
    """`!spirv.struct<Name, (f32 [0], i32 [4, NonWritable]), Block>`

    There is an offset for every member or for none. A decoration is `Name` or `Name=number`.

    Example:
        ```mlir
        !spirv.struct<Sizes, (i32 [0]), Block>
        ```
    """

    name = "spirv.struct"

    identifier: StringAttr
    members: ArrayAttr[Attribute]
    offsets: ArrayAttr[IntAttr]
    member_decorations: ArrayAttr[ArrayAttr[StringAttr]]
    decorations: ArrayAttr[StringAttr]

    def verify(self) -> None:
        if len(self.offsets) not in (0, len(self.members)):
            raise VerifyException("a !spirv.struct has offsets for all of its members or for none")
        if len(self.member_decorations) != len(self.members):
            raise VerifyException("a !spirv.struct has one list of decorations per member")

    def decorations_of(self, member: int) -> dict[str, int]:
        """The member's decorations by name, with 0 for those that have no number."""
        parts = (text.data.partition("=") for text in self.member_decorations.data[member])
        return {name: int(number or 0) for name, _, number in parts}

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        members: list[Attribute] = []
        offsets: list[IntAttr] = []
        member_decorations: list[ArrayAttr[StringAttr]] = []

        def parse_entry() -> StringAttr | None:
            offset = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
            if offset is None:
                return _parse_decoration(parser)
            if len(offsets) != len(members) - 1:
                parser.raise_error("expected one offset for every member, or none")
            offsets.append(IntAttr(offset))
            return None

        def parse_member() -> None:
            members.append(parser.parse_type())
            entries = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, parse_entry
            )
            member_decorations.append(ArrayAttr(e for e in entries or () if e is not None))

        identifier = ""
        decorations: list[StringAttr] = []
        with parser.in_angle_brackets():
            rest = parser.lexer.input.content
            # The older spelling has no name and no parentheses: `!spv.struct<f32 [0]>`.
            if "(" not in rest[parser.pos : rest.find(">", parser.pos)].partition("!")[0]:
                parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_member)
            else:
                if identifier := parser.parse_optional_identifier() or "":
                    parser.parse_punctuation(",")
                parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_member)
                while parser.parse_optional_punctuation(","):
                    decorations.append(_parse_decoration(parser))
        lists = (members, offsets, member_decorations, decorations)
        return StringAttr(identifier), *map(ArrayAttr[Attribute], lists)

    def print_parameters(self, printer: Printer) -> None:
        def print_member(index: int) -> None:
            printer.print_attribute(self.members.data[index])
            entries = [str(offset.data) for offset in self.offsets.data[index : index + 1]]
            entries += [text.data for text in self.member_decorations.data[index]]
            if entries:
                printer.print_string(f" [{', '.join(entries)}]")

        with printer.in_angle_brackets():
            if self.identifier.data:
                printer.print_string(f"{self.identifier.data}, ")
            with printer.in_parens():
                printer.print_list(range(len(self.members)), print_member)
            for decoration in self.decorations:
                printer.print_string(f", {decoration.data}")


class OpaqueType(VerbatimAttr, TypeAttribute):
    """An image or a cooperative matrix: read and printed, never converted."""


TYPES: list[type[Attribute]] = [
    PointerType,
    ArrayType,
    RuntimeArrayType,
    MatrixType,
    StructType,
    *(
        irdl_attr_definition(type(name, (OpaqueType,), {"name": f"spirv.{name}"}))
        for name in ("image", "sampled_image", "coopmatrix")
    ),
]


def struct_of(members: Sequence[Attribute]) -> StructType:
    """With no name, offsets or decorations."""
    plain = ArrayAttr[StringAttr](())
    return StructType(
        StringAttr(""), ArrayAttr(members), ArrayAttr(()), ArrayAttr([plain] * len(members)), plain
    )


def scalar_of(type: Attribute) -> Attribute:
    """The component type of a vector; any other type is its own."""
    return type.element_type if isa(type, VectorType) else type


def lanes_of(type: Attribute) -> int:
    """The number of components of a vector; 1 for any other type."""
    return type.element_count() if isa(type, VectorType) else 1


def shaped_like(type: Attribute, scalar: Attribute) -> Attribute:
    """`scalar`, or a vector of it if `type` is a vector."""
    return VectorType(scalar, type.shape) if isa(type, VectorType) else scalar


def member_count(type: Attribute) -> int | None:
    """How many members a composite has; None for a runtime array and for what is no composite."""
    if isinstance(type, StructType):
        return len(type.members)
    if isinstance(type, ArrayType | MatrixType):
        return type.count.data
    return type.element_count() if isa(type, VectorType) else None


def member_type(type: Attribute, index: int | None) -> Attribute:
    """The type of a composite's member, where None is an index that is not a constant."""
    count = member_count(type)
    if index is not None and count is not None and not 0 <= index < count:
        raise VerifyException(f"index {index} is out of bounds for {type}")
    if isinstance(type, StructType):
        if index is None:
            raise VerifyException("an index into a struct must be an integer spirv.Constant")
        return type.members.data[index]
    if isinstance(type, ArrayType | RuntimeArrayType | MatrixType):
        return type.element
    if isa(type, VectorType):
        return type.element_type
    raise VerifyException(f"cannot index into {type}, which is not a composite")


def inner_types(type: Attribute) -> Sequence[Attribute]:
    """The types directly in a pointer or a composite, an array's element only once."""
    if isinstance(type, PointerType):
        return [type.pointee]
    if isinstance(type, StructType):
        return type.members.data
    if isinstance(type, ArrayType | RuntimeArrayType | MatrixType):
        return [type.element]
    return [type.element_type] if isa(type, VectorType) else []


def types_in(type: Attribute) -> Iterator[Attribute]:
    """`type`, and every type at any depth in it."""
    yield type
    for inner in inner_types(type):
        yield from types_in(inner)
