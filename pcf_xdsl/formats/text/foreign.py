"""Names that no dialect here defines: IREE's attributes are kept, and ops are explained."""

from collections.abc import Sequence
from difflib import get_close_matches

from xdsl.dialects.builtin import UnregisteredAttr
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from pcf_xdsl.dialects.iree.opaque import is_iree_name, opaque


class ForeignNamesParser(Parser):
    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Attribute:
        if is_iree_name(attr_name):
            find = self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr
            known = find(attr_name)
            if is_opaque and known is None:
                # xDSL keeps the form `#dialect<name ...>` as it is.
                self.ctx.load_attr_or_type(UnregisteredAttr.with_name_and_type(attr_name, is_type))
            elif not is_opaque and (known is None or issubclass(known, UnregisteredAttr)):
                kind = opaque("!" * is_type + attr_name)
                return kind.new(kind.parse_parameters(self))
        return super()._parse_dialect_type_or_attribute_body(
            attr_name, is_type, is_opaque, starting_opaque_pos
        )

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError as error:
            known = [op.name for op in self.ctx.loaded_ops]
            raise ParseError(error.span, error.msg + _advice(name, known)) from None


def suggestion(name: str, known: Sequence[str]) -> str:
    """`; did you mean ...?` if one of the known names is close to `name`."""
    return "".join(f"; did you mean {close}?" for close in get_close_matches(name, known, 1, 0.8))


def _advice(name: str, known: Sequence[str]) -> str:
    return suggestion(name, known)
