"""A pipeline layout: the buffers and the 32-bit constants that a dispatch is given."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pcf_xdsl.dialects.iree.syntax import parse_stripped

DESCRIPTOR_FLAGS = ("ReadOnly", "Indirect")
"""By the number of their bit."""


def parse_flags(parser: AttrParser, names: Sequence[str]) -> int:
    """`None`, `Name` or `"Name|Other"`, as bits."""
    start, text = parser.pos, parser.parse_identifier_or_str_literal()
    given = {part.strip() for part in text.split("|")} - {"None"}
    if given - set(names):
        parser.raise_error(f"expected flags from {', '.join(names)}", start)
    return sum(1 << names.index(name) for name in given)


def flags_text(bits: int, names: Sequence[str]) -> str:
    given = [name for bit, name in enumerate(names) if bits >> bit & 1]
    return given[0] if len(given) == 1 else f'"{"|".join(given) or "None"}"'


@irdl_attr_definition
class PipelineBindingAttr(ParametrizedAttribute):
    """`<storage_buffer, "ReadOnly|Indirect">`"""

    name = "hal.pipeline.binding"

    kind: StringAttr
    flags: IntAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            kind = parser.parse_keyword_in(("storage_buffer", "uniform_buffer"))
            has_flags = parser.parse_optional_punctuation(",")
            flags = parse_flags(parser, DESCRIPTOR_FLAGS) if has_flags else 0
        return [StringAttr(kind), IntAttr(flags)]

    def print_parameters(self, printer: Printer) -> None:
        flags = f", {flags_text(self.flags.data, DESCRIPTOR_FLAGS)}" if self.flags.data else ""
        printer.print_string(f"<{self.kind.data}{flags}>")


@irdl_attr_definition
class PipelineLayoutAttr(ParametrizedAttribute):
    """`<constants = 2, bindings = [...], flags = Indirect>`"""

    name = "hal.pipeline.layout"

    constants: IntAttr
    bindings: ArrayAttr[PipelineBindingAttr]
    flags: StringAttr
    """As written; empty if there are none."""

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        fields: dict[str, Attribute] = {
            "constants": IntAttr(0),
            "bindings": ArrayAttr(()),
            "flags": StringAttr(""),
        }

        def parse_field() -> None:
            name = parser.parse_keyword_in(tuple(fields))
            parser.parse_punctuation("=")
            if name == "constants":
                count = parser.parse_integer(allow_boolean=False, allow_negative=False)
                fields[name] = IntAttr(count)
            elif name == "flags":
                fields[name] = StringAttr(flags_text(parse_flags(parser, _FLAGS), _FLAGS))
            else:
                bindings = parser.parse_comma_separated_list(
                    parser.Delimiter.SQUARE, lambda: parse_stripped(parser, PipelineBindingAttr)
                )
                fields[name] = ArrayAttr(bindings)

        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_field)
        return list(fields.values())

    def print_parameters(self, printer: Printer) -> None:
        constants = f"constants = {self.constants.data}, " if self.constants.data else ""
        flags = f", flags = {self.flags.data}" if self.flags.data else ""
        printer.print_string(f"<{constants}bindings = {self.bindings}{flags}>")


_FLAGS = ("Indirect",)
