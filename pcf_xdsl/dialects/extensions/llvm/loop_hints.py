"""`#llvm.loop_annotation` and its parts: lists of `key = value` hints for LLVM's loop passes."""

from collections.abc import Mapping
from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntegerAttr, i32
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

Hints = tuple[tuple[str, Attribute], ...]


class HintsAttr(Data[Hints]):
    """`<key = value, ...>`, where a nested list may leave out its `#llvm.name`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Hints:
        hints: list[tuple[str, Attribute]] = []

        def parse_hint() -> None:
            # The one list-valued hint has no brackets: `parallelAccesses = #a, #b`.
            if hints and isa(groups := hints[-1][1], ArrayAttr):
                hints[-1] = (hints[-1][0], ArrayAttr([*groups, parser.parse_attribute()]))
                return
            key = parser.parse_identifier()
            parser.parse_punctuation("=")
            value = parser.parse_optional_attribute()
            if value is None:
                nested = LoopAnnotationAttr if key.startswith("followup") else PARTS.get(key)
                if nested is None:
                    parser.raise_error(f"expected the value of the loop hint '{key}'")
                value = nested(nested.parse_parameter(parser))
            hints.append((key, ArrayAttr([value]) if key == "parallelAccesses" else value))

        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_hint)
        return tuple(hints)

    def print_parameter(self, printer: Printer) -> None:
        def print_hint(hint: tuple[str, Attribute]) -> None:
            key, value = hint
            printer.print_string(f"{key} = ")
            if isinstance(value, HintsAttr):
                value.print_parameter(printer)
            else:
                printer.print_list(
                    value if isa(value, ArrayAttr) else [value], printer.print_attribute
                )

        with printer.in_angle_brackets():
            printer.print_list(self.data, print_hint)


@irdl_attr_definition
class LoopAnnotationAttr(HintsAttr):
    """Hints for LLVM's optimizer on one loop, such as to vectorize or unroll it.

    Example:
        ```mlir
        #llvm.loop_annotation<vectorize = <disable = true>, unroll = <count = 2 : i32>>
        ```
    """

    name: ClassVar[str] = "llvm.loop_annotation"


def _part(name: str) -> type[HintsAttr]:
    class_name = f"Loop{name.title().replace('_', '')}Attr"
    return irdl_attr_definition(type(class_name, (HintsAttr,), {"name": f"llvm.loop_{name}"}))


PARTS: Mapping[str, type[HintsAttr]] = {
    "unrollAndJam" if name == "unroll_and_jam" else name: _part(name)
    for name in (
        "distribute",
        "interleave",
        "licm",
        "peeled",
        "pipeline",
        "unroll",
        "unroll_and_jam",
        "unswitch",
        "vectorize",
    )
}
"""The attribute class of each nested list, by its key."""

NO_UNROLLING = LoopAnnotationAttr(
    (("unroll", PARTS["unroll"]((("disable", BoolAttr.from_bool(True)),))),)
)
ROLLED: dict[str, Attribute] = {"loop_annotation": NO_UNROLLING}
"""The attributes of an `scf.for` that is not to be unrolled."""


def counted(key: str, count: int) -> tuple[str, Attribute]:
    """A hint such as `unroll = <count = 4 : i32>`."""
    return key, PARTS[key]((("count", IntegerAttr(count, i32)),))
