"""Every use of a private name of xDSL, each with its reason.

The rest of the package uses the names defined here, so this is the one file to check against a new
release of xDSL. A test finds private names anywhere else.
"""

# pyright: reportPrivateUsage=false

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import IO, Any, TypeAlias

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import LocationAttr, MemRefType, UnrankedMemRefType
from xdsl.ir import Attribute, Block, Dialect, Operation, SSAValue, TypeAttribute
from xdsl.ir.affine import AffineExpr
from xdsl.parser import AffineParser, AttrParser, Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken

# Dialects and contexts


def with_classes(
    dialect: Dialect, operations: Iterable[type[Operation]], attributes: Iterable[type[Attribute]]
) -> Dialect:
    """A copy of `dialect` with these classes. Its interfaces cannot be listed to build one."""
    return replace(dialect, _operations=list(operations), _attributes=list(attributes))


def dialect_factories(ctx: Context) -> dict[str, Callable[[], Dialect]]:
    """The table itself, since a context has no way to replace a factory."""
    return ctx._registered_dialects


def reload_dialect(ctx: Context, name: str) -> None:
    """Load the dialect again from its factory, if it is loaded. A context cannot unload one."""
    if ctx._loaded_dialects.pop(name, None) is None:
        return
    dialect = ctx._registered_dialects[name]()
    for op in dialect.operations:
        ctx._loaded_ops.pop(op.name, None)
    for attr in dialect.attributes:
        table = ctx._loaded_types if issubclass(attr, TypeAttribute) else ctx._loaded_attrs
        table.pop(attr.name, None)
    ctx.load_registered_dialect(name)


# Parsing, from the parser of one op or attribute


def resume_from(parser: AttrParser, position: int) -> None:
    """Go to an offset in the text. A parser has no way to go back."""
    parser._resume_from(position)


def parse_verbatim(parser: AttrParser) -> str:
    """The text in balanced `<...>`. Only the reader of unregistered attributes can skip it."""
    return parser._parse_dialect_symbol_body()


def parse_resource_handle(parser: AttrParser, interface: OpAsmDialectInterface) -> str:
    """The name of a builtin resource. The public reader demands a type after it."""
    return parser._parse_dialect_resource_handle("builtin", interface)


# Parsing: base classes for parsers of our own

LiteralElement: TypeAlias = AttrParser._TensorLiteralElement
"""A number of `dense<...>` with its spelling, which tells the bits of a float from a number."""


class OpenParser(Parser):
    """xDSL's parser, with names for the steps that ours call or override.

    Builtin attributes, aliases, blocks and resources are no part of any dialect, so there is no
    other place to change how they are read.
    """

    @property
    def token(self) -> MLIRToken:
        """The next token. Every public method that looks at it also consumes it."""
        return self._parser_state.current_token

    @token.setter
    def token(self, token: MLIRToken) -> None:
        self._parser_state.current_token = token

    def use_lexer(self, lexer: MLIRLexer) -> None:
        """The constructor always makes its own."""
        self._resume_from(ParserState(lexer))

    # The parts of `dense<...>` and of a file, for readers that put them together differently.

    def parse_dense_literal(self) -> tuple[list[LiteralElement], list[int]]:
        return self._parse_tensor_literal()

    def parse_dense_type(self) -> Any:
        return self._parse_dense_literal_type()

    def parse_file_metadata(self) -> None:
        self._parse_file_metadata_dictionary()

    # Each pair below is one step: xDSL calls the private name, and a subclass overrides the other.

    def _parse_location(self) -> LocationAttr:
        return self.read_location()

    def read_location(self) -> LocationAttr:
        """For aliases that are defined after their use, and for the limit on depth."""
        return super()._parse_location()

    def _parse_alias_def(self) -> None:
        self.read_alias()

    def read_alias(self) -> None:
        """For the same aliases, and to know where an error is."""
        super()._parse_alias_def()

    def _parse_memref_attrs(self) -> MemRefType | UnrankedMemRefType:
        return self.read_memref()

    def read_memref(self) -> MemRefType | UnrankedMemRefType:
        """For memory space 0."""
        return super()._parse_memref_attrs()

    def _parse_dialect_resource_handle(
        self, dialect_name: str, interface: OpAsmDialectInterface
    ) -> str:
        return self.read_resource_handle(dialect_name, interface)

    def read_resource_handle(self, dialect_name: str, interface: OpAsmDialectInterface) -> str:
        """To keep a blob with its module and not in a table of the whole process."""
        return super()._parse_dialect_resource_handle(dialect_name, interface)

    def _parse_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        self.read_resource(dialect_name, interface)

    def read_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        """For the same blobs."""
        super()._parse_resource(dialect_name, interface)

    def _parse_external_resources(self) -> None:
        self.read_external_resources()

    def read_external_resources(self) -> None:
        """xDSL refuses them."""
        super()._parse_external_resources()

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        return self.read_dialect_attribute(attr_name, is_type, is_opaque, starting_opaque_pos)

    def read_dialect_attribute(
        self, name: str, is_type: bool, is_opaque: bool, start: int | None
    ) -> Any:
        """To keep IREE's attributes as text without allowing every unregistered name."""
        return super()._parse_dialect_type_or_attribute_body(name, is_type, is_opaque, start)

    def _parse_block(self) -> Block:
        return self.read_block()

    def read_block(self) -> Block:
        """To notice a label that is defined twice."""
        return super()._parse_block()

    def _get_op_by_name(self, name: str) -> type[Operation]:
        return self.op_named(name)

    def op_named(self, name: str) -> type[Operation]:
        """To say which op an error is in, and what to do about an unknown one."""
        return super()._get_op_by_name(name)


class OpenAffineParser(AffineParser):
    """xDSL's parser of affine expressions, which reads only whole maps and sets in public."""

    def __init__(self, outer: AttrParser) -> None:
        # Sharing the state is how xDSL hands the text from one parser to another.
        super().__init__(outer._parser_state)

    def parse_expression(self, parse_name: Callable[[], AffineExpr | None]) -> AffineExpr:
        return self._parse_affine_expr(parse_name)

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        return self.combine(lhs, rhs, binop)

    def combine(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        """For products and quotients with symbols, which xDSL refuses."""
        return super()._create_binop_expr(lhs, rhs, binop)


def lexer_with_strings(pattern: Any) -> type[MLIRLexer]:
    """A lexer that finds the end of a string with `pattern`, which is not an option of xDSL's."""
    return type("Lexer", (MLIRLexer,), {"_unescaped_characters_regex": pattern})


# Printing


def printed_name(printer: Printer, named: Block | SSAValue) -> str | None:
    """The name that `printer` gave a block or a value. In public, it can only print one."""
    if isinstance(named, Block):
        return printer._get_block_name(named)
    return printer._ssa_values.get(named)


def op_being_printed(error: BaseException) -> Operation | None:
    """The innermost op that was being printed or given an error.

    xDSL records it only in the local variables of two methods.
    """
    from traceback import walk_tb

    variables = {Operation.emit_error.__code__: "self", Printer.print_op.__code__: "op"}
    frames = [frame for frame, _ in walk_tb(error.__traceback__) if frame.f_code in variables]
    return frames[-1].f_locals[variables[frames[-1].f_code]] if frames else None


def driver_output(given: IO[str]) -> object:
    """The stream that xDSL's driver will write a target's output to, or else `given`.

    It hands a target a `StringIO`, which cannot carry bytes, and keeps the real stream in a local
    variable.
    """
    from xdsl.xdsl_opt_main import xDSLOptMain

    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not xDSLOptMain.run.__code__:
        frame = frame.f_back
    return given if frame is None else frame.f_locals.get("output_stream")


# Interpreting. `xdsl.interpreter` is slow to import, hence `Any`.


def op_implementations(interpreter: Any) -> Mapping[type[Operation], tuple[Any, Any]]:
    """What an `Interpreter` has for each op. Its own call prints the module into every error."""
    return interpreter._impls._impl_dict


def has_external_function(interpreter: Any, name: str) -> bool:
    """An `Interpreter` can only be asked by calling the function."""
    return name in interpreter._impls._external_funcs_dict
