"""`hal.executable`: dispatches, in one variant for each target."""

from abc import ABC
from collections.abc import Callable
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    StringAttr,
    SymbolNameConstraint,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    ReturnLike,
    SymbolOpInterface,
    SymbolTable,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.iree.layout import PipelineLayoutAttr
from pcf_xdsl.dialects.iree.opaque import OpaqueAttr, opaque
from pcf_xdsl.dialects.iree.syntax import (
    parse_properties,
    parse_stripped,
    print_properties,
    print_visibility,
)
from pcf_xdsl.support.syntax import add_attributes, parse_arrow_types, parse_body, parse_flag

TargetAttr = opaque("hal.executable.target")


@irdl_op_definition
class ReturnOp(IRDLOperation):
    name = "hal.return"

    arguments = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike())
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class ExecutableEndOp(IRDLOperation):
    name = "hal.executable_end"

    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(ExecutableOp)))
    assembly_format = "attr-dict"


@irdl_op_definition
class VariantEndOp(IRDLOperation):
    name = "hal.executable.variant_end"

    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(VariantOp)))
    assembly_format = "attr-dict"


class _SymbolOp(IRDLOperation, ABC):
    sym_name = prop_def(SymbolNameConstraint())
    sym_visibility = opt_prop_def(StringAttr)

    @classmethod
    def parse_head(cls, parser: Parser) -> dict[str, Attribute | None]:
        visibility = parser.parse_optional_visibility_keyword()
        lazy = parse_flag(parser, "lazy")
        return {"sym_visibility": visibility, "lazy": lazy, "sym_name": parser.parse_symbol_name()}

    @classmethod
    def assembled(
        cls,
        properties: dict[str, Attribute | None],
        attributes: DictionaryAttr | None,
        *regions: Region,
    ) -> Self:
        given = {name: value for name, value in properties.items() if value is not None}
        op = cls.create(properties=given, regions=regions)
        return add_attributes(op, dict(attributes.data) if attributes else {})

    def print_head(self, printer: Printer, *clauses: str) -> None:
        print_visibility(printer, self.sym_visibility)
        printer.print_string("lazy " if "lazy" in self.properties else "")
        printer.print_symbol_name(self.sym_name.data)
        for name in clauses:
            if (value := self.properties.get(name)) is not None:
                text = value.value.data if isinstance(value, IntegerAttr) else value
                printer.print_string(f" {name}({text})")


def _parse_clause(parser: Parser, keyword: str, parse: Callable[[], Attribute]) -> Attribute | None:
    """Nothing, or `keyword(value)`."""
    if not parser.parse_optional_keyword(keyword):
        return None
    with parser.in_parens():
        return parse()


class _ContainerOp(_SymbolOp, ABC):
    END: ClassVar[type[Operation]]

    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = cls.parse_head(parser) | {
            "target": _parse_clause(parser, "target", lambda: parse_stripped(parser, TargetAttr)),
            "objects": _parse_clause(parser, "objects", parser.parse_attribute),
            "sources": _parse_clause(parser, "sources", parser.parse_attribute),
        }
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.assembled(properties, attributes, parse_body(parser, cls.END.create))

    def print(self, printer: Printer) -> None:
        self.print_head(printer, "target", "objects", "sources")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_block_terminators=False)


@irdl_op_definition
class ExecutableOp(_ContainerOp):
    name = "hal.executable"

    END: ClassVar[type[Operation]] = ExecutableEndOp

    lazy = opt_prop_def(UnitAttr)

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), SymbolTable())


@irdl_op_definition
class VariantOp(_ContainerOp):
    """The exports for one target, and a `builtin.module` with their functions."""

    name = "hal.executable.variant"

    END: ClassVar[type[Operation]] = VariantEndOp

    target = prop_def(OpaqueAttr)
    objects = opt_prop_def(ArrayAttr[Attribute])
    sources = opt_prop_def(DictionaryAttr)

    traits = traits_def(
        IsolatedFromAbove(), SymbolOpInterface(), SymbolTable(), HasParent(ExecutableOp)
    )


def _parse_function(parser: Parser) -> Region:
    """`(%argument: type) -> types { ... }`"""
    arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
    start, results = parser.pos, list(parse_arrow_types(parser))
    body = parser.parse_region(arguments)
    if results != _returned(body):
        parser.raise_error("expected the types that the region returns", start)
    return body


def _returned(body: Region) -> list[Attribute]:
    returns = [op for block in body.blocks if isinstance(op := block.last_op, ReturnOp)]
    return list(returns[0].operand_types) if returns else []


def _print_function(printer: Printer, body: Region) -> None:
    with printer.in_parens():
        printer.print_list(body.blocks[0].args, printer.print_block_argument)
    results = _returned(body)
    listed = ", ".join(map(str, results))
    printer.print_string(f" -> {listed} " if len(results) == 1 else f" -> ({listed}) ")
    printer.print_region(body, print_entry_block_args=False)


@irdl_op_definition
class ConditionOp(IRDLOperation):
    """Whether a device can run the variant."""

    name = "hal.executable.condition"

    function_type = prop_def(FunctionType)
    body = region_def()

    traits = traits_def(IsolatedFromAbove(), HasParent(VariantOp))

    def verify_(self) -> None:
        if not self.body.blocks:
            raise VerifyException(f"'{self.name}' needs a body")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body = _parse_function(parser)
        type = FunctionType.from_lists(body.blocks[0].arg_types, _returned(body))
        return cls.create(properties={"function_type": type}, regions=[body])

    def print(self, printer: Printer) -> None:
        _print_function(printer, self.body)


@irdl_op_definition
class ExportOp(_SymbolOp):
    """Declares the function of its name as a dispatch, and says how the host launches it."""

    name = "hal.executable.export"

    ordinal = opt_prop_def(IntegerAttr[IndexType])
    layout = prop_def(PipelineLayoutAttr)
    condition_fallback = opt_prop_def(SymbolRefAttr)
    workgroup_size = opt_prop_def(ArrayAttr[IntegerAttr[IndexType]])
    subgroup_size = opt_prop_def(IntegerAttr[IndexType])
    workgroup_local_memory = opt_prop_def(IntegerAttr[IndexType])
    source_locs = opt_prop_def(DictionaryAttr)

    count = region_def()
    condition = region_def()

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_function(keyword: str) -> Region:
            return _parse_function(parser) if parser.parse_optional_keyword(keyword) else Region()

        properties = cls.parse_head(parser)
        properties["ordinal"] = _parse_clause(
            parser, "ordinal", lambda: IntegerAttr(parser.parse_integer(), IndexType())
        )
        properties["layout"] = _parse_clause(
            parser, "layout", lambda: parse_stripped(parser, PipelineLayoutAttr)
        )
        condition = parse_function("condition")
        properties["condition_fallback"] = _parse_clause(parser, "fallback", parser.parse_attribute)
        count = parse_function("count")
        properties |= parse_properties(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.assembled(properties, attributes, count, condition)

    def print(self, printer: Printer) -> None:
        self.print_head(printer, "ordinal", "layout")
        if self.condition.blocks:
            printer.print_string(" condition")
            _print_function(printer, self.condition)
        if self.condition_fallback is not None:
            printer.print_string(f" fallback({self.condition_fallback})")
        if self.count.blocks:
            printer.print_string(" count")
            _print_function(printer, self.count)
        sizes = ("workgroup_size", "subgroup_size", "workgroup_local_memory", "source_locs")
        print_properties(printer, self, sizes)
        printer.print_op_attributes(self.attributes, print_keyword=True)


OPS = (ConditionOp, ExecutableEndOp, ExecutableOp, ExportOp, ReturnOp, VariantEndOp, VariantOp)
