"""Subclasses of xDSL's ops that read more, and give way to xDSL's class where it is enough."""

from dataclasses import replace
from functools import cache
from typing import Any, Self, TypeVar, cast

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, OpDef, get_accessors_from_op_def
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException


class StandIn(IRDLOperation):
    """The first base of a subclass of one of xDSL's ops. List it as `reader(TheSubclass)`.

    Constructing or cloning the subclass always gives the subclass. Parsing gives xDSL's class
    if the op `fits_stock`, since xDSL looks some things up by exact type.
    """

    @classmethod
    def stock(cls) -> type[IRDLOperation]:
        """xDSL's class for this op."""
        return next(base for base in cls.mro() if base.__module__.startswith("xdsl.dialects."))

    def fits_stock(self) -> bool:
        """Whether xDSL's class can hold and print this op, which is not yet verified."""
        return self.properties.keys() <= self.stock().get_irdl_definition().properties.keys()

    def keeps_custom_form(self) -> bool:
        """Whether this op, read in custom form, stays here since xDSL would print it worse."""
        return False

    def as_parsed(self) -> Operation:
        """This new op, in the class that the parser should return."""
        # The peers spell out defaults in generic form; those need no stand-in.
        known = self.stock().get_irdl_definition().properties
        for name, field in self.get_irdl_definition().properties.items():
            if name not in known and self.properties.get(name) == field.default_value:
                self.properties.pop(name, None)
        if self.fits_stock():
            # In place, since the op already uses its operands and owns its regions.
            cast(object, self).__class__ = self.stock()
        return self

    def verify_(self) -> None:
        """Run xDSL's verifier, hiding the added properties, which it would refuse."""
        stock, properties = self.stock(), self.properties
        known = stock.get_irdl_definition().properties
        self.properties = {name: value for name, value in properties.items() if name in known}
        try:
            stock.verify_(self)
        finally:
            self.properties = properties


_SEGMENTS = "operandSegmentSizes"
_StandInT = TypeVar("_StandInT", bound=StandIn)


def stand_in_definition(cls: type[_StandInT]) -> type[_StandInT]:
    """`irdl_op_definition` for a stand-in; that one refuses a subclass of a finished op.

    The class declares only what differs from xDSL's. Its fields are added, or replace those of
    the same name. Its traits, options and assembly format, if it has any, replace xDSL's.
    """
    declared = {
        name: value
        for base in reversed(cls.mro())
        if issubclass(base, StandIn)
        for name, value in vars(base).items()
        if not name.startswith("_")
    }
    own = OpDef.from_pyrdl(type(cls.__name__, (IRDLOperation,), declared | {"name": cls.name}))
    stock = cls.stock().get_irdl_definition()
    definition = replace(
        stock,
        operands=list((dict(stock.operands) | dict(own.operands)).items()),
        results=list((dict(stock.results) | dict(own.results)).items()),
        properties=stock.properties | own.properties,
        accessor_names=stock.accessor_names | own.accessor_names,
        traits=own.traits if "traits" in declared else stock.traits,
        assembly_format=None,
        custom_directives=stock.custom_directives | own.custom_directives,
    )
    if "irdl_options" in declared:
        definition.options = own.options
        definition.attributes = {n: a for n, a in stock.attributes.items() if n != _SEGMENTS}
    for name, member in get_accessors_from_op_def(definition, cls.verify_).items():
        setattr(cls, name, member)
    if own.assembly_format is not None:
        _use_format(cls, own.assembly_format, definition)
    return cls


def _use_format(cls: type[StandIn], text: str, definition: OpDef) -> None:
    """Compile the format on first use: doing all at import would slow xdsl-opt's start by 3%."""

    @cache
    def program() -> FormatProgram:
        return FormatProgram.from_str(text, definition)

    def parse(cls: type[StandIn], parser: Parser) -> StandIn:
        return program().parse(parser, cls)

    def print(self: StandIn, printer: Printer) -> None:
        program().print(printer, self)

    cast(Any, cls).parse, cls.print = classmethod(parse), print


def reader(stand_in: type[StandIn], *, keeps_errors: bool = False) -> type[Operation]:
    """The class to register for `stand_in`: it reads both forms and picks the op's class.

    With `keeps_errors`, bad text in the op or its regions raises what it does in xDSL alone.
    """

    class Reader(stand_in):
        @classmethod
        def parse(cls, parser: Parser) -> Self:
            try:
                op = stand_in.parse(parser)
            except (VerifyException, ValueError) as error:
                if keeps_errors:
                    raise
                # xDSL's parsing helpers and constructors check as they build.
                parser.raise_error(str(error))
            is_final = not isinstance(op, stand_in) or op.keeps_custom_form()
            return cast(Self, op if is_final else op.as_parsed())

        @classmethod
        def create(cls, **parts: Any) -> Self:
            return cast(Self, stand_in.create(**parts).as_parsed())

    Reader.__name__ = Reader.__qualname__ = stand_in.__name__
    return Reader
