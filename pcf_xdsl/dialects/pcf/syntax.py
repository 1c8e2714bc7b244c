"""The custom syntax that `pcf.generic` and `pcf.loop` share.

sync true scope(#s) ...
  execute(%tied = %init, %fresh)[%id: index, ...]
       : (!pcf.sref<...>, !pcf.sref<...>)
      -> (tensor<4xf32>, tensor<?xf32>{%size}) { ... }
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, TensorType
from xdsl.ir import Attribute, BlockArgument, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr
from pcf_xdsl.dialects.pcf.types import parse_scope
from pcf_xdsl.support.syntax import parse_value


@dataclass(frozen=True)
class Untied:
    """A result that the op allocates, with one size for each dynamic dimension.

    Args:
        type: The type of the result.
        sizes: Its dynamic sizes.

    Example:
        >>> from xdsl.dialects.builtin import TensorType, f32
        >>> op = GenericOp(SequentialAttr(), 1, [Untied(TensorType(f32, [4]))])
        >>> print(op.results[0].type)
        tensor<4xf32>
    """

    type: TensorType[Attribute] | MemRefType[Attribute]
    sizes: Sequence[SSAValue] = ()


Out = SSAValue | Untied
"""Where a result comes from: the init that it is tied to, or an allocation."""


def parse_sync_and_scope(parser: Parser) -> tuple[bool, ScopeAttr]:
    sync = parser.parse_optional_keyword("sync") is not None and parser.parse_boolean()
    parser.parse_keyword("scope")
    with parser.in_parens():
        return sync, parse_scope(parser)


def print_sync_and_scope(printer: Printer, sync: bool, scope: ScopeAttr) -> None:
    printer.print_string(" sync true scope" if sync else " scope")
    with printer.in_parens():
        printer.print_attribute(scope)


def parse_index_operands(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parse_value(parser, IndexType()))


def parse_arguments(parser: Parser, delimiter: Parser.Delimiter) -> list[Parser.Argument]:
    def parse_one() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_comma_separated_list(delimiter, parse_one)


def parse_execute(
    parser: Parser, op_name: str, leading: Sequence[Parser.Argument] = ()
) -> tuple[list[Out], int, Region]:
    """The results' origins, the number of index arguments, and the body."""

    def parse_reference() -> tuple[Parser.UnresolvedArgument, UnresolvedOperand | None]:
        name = parser.parse_argument(expect_type=False)
        is_tied = parser.parse_optional_punctuation("=")
        return name, parser.parse_unresolved_operand() if is_tied else None

    parser.parse_keyword("execute", f" in '{op_name}'")
    references = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_reference)
    indices = parse_arguments(parser, parser.Delimiter.SQUARE)
    arguments, outs = list(leading), list[Out]()
    if references:
        parser.parse_punctuation(":", " before the types of the references")
        start = parser.pos
        types = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
        if len(types) != len(references):
            message = f"'{op_name}' has {len(references)} references but {len(types)} types"
            parser.raise_error(message, start)
        parser.parse_punctuation("->", " before the result types")
        with parser.in_parens():
            for (name, init), reference_type in zip(references, types, strict=True):
                if outs:
                    parser.parse_punctuation(",", f": '{op_name}' has one result per reference")
                arguments.append(name.resolve(reference_type))
                outs.append(_parse_result(parser, op_name, init))
    return outs, len(indices), parser.parse_region([*arguments, *indices])


def _parse_result(parser: Parser, op_name: str, init: UnresolvedOperand | None) -> Out:
    start = parser.pos
    result_type = parser.parse_type()
    if not isa(result_type, TensorType | MemRefType):
        parser.raise_error(
            f"'{op_name}' result type must be a shaped type (a ranked tensor or memref), "
            f"not {result_type}",
            start,
        )
    if init is not None:
        return parser.resolve_operand(init, result_type)
    sizes = parser.parse_optional_comma_separated_list(
        parser.Delimiter.BRACES, lambda: parse_value(parser, IndexType())
    )
    sizes = sizes or []
    if len(sizes) != (wanted := result_type.get_shape().count(DYNAMIC_INDEX)):
        parser.raise_error(
            f"'{op_name}' expected {wanted} dynamic dimension operands for type "
            f"'{result_type}', but got {len(sizes)}",
            start,
        )
    return Untied(result_type, sizes)


def print_execute(
    printer: Printer,
    references: Sequence[BlockArgument],
    outs: Sequence[Out],
    indices: Sequence[BlockArgument],
    body: Region,
) -> None:
    def print_reference(pair: tuple[BlockArgument, Out]) -> None:
        reference, out = pair
        printer.print_ssa_value(reference)
        if isinstance(out, SSAValue):
            printer.print_string(" = ")
            printer.print_ssa_value(out)

    def print_result(out: Out) -> None:
        printer.print_attribute(out.type)
        if isinstance(out, Untied) and out.sizes:
            with printer.in_braces():
                printer.print_list(out.sizes, printer.print_ssa_value)

    with printer.indented():
        printer.print_string("\nexecute")
        if references:
            with printer.in_parens():
                printer.print_list(zip(references, outs, strict=True), print_reference)
        with printer.in_square_brackets():
            printer.print_list(indices, printer.print_block_argument)
        if references:
            printer.print_string("\n     : ")
            with printer.in_parens():
                printer.print_list((arg.type for arg in references), printer.print_attribute)
            printer.print_string("\n    -> ")
            with printer.in_parens():
                printer.print_list(outs, print_result)
    printer.print_string(" ")
    printer.print_region(body, print_entry_block_args=False)
