"""`!pcf.sref`, a shaped reference."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr, ContainerType, IntAttr, NoneAttr, ShapedType
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pcf_xdsl.dialects.pcf.attributes import SyncOnReturnAttr
from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr


def parse_scope(parser: AttrParser) -> ScopeAttr:
    start = parser.pos
    scope = parser.parse_attribute()
    if not isinstance(scope, ScopeAttr):
        parser.raise_error(f"expected a PCF scope, such as #pcf.sequential, not {scope}", start)
    return scope


@irdl_attr_definition
class SRefType(ParametrizedAttribute, TypeAttribute, ShapedType, ContainerType[Attribute]):
    """A buffer that the workers of a scope share, with no layout yet.

    !pcf.sref<?x4xf32, #pcf.sequential>
    !pcf.sref<?x4xf32, sync(#pcf.sequential)>
    !pcf.sref<?x4xf32, #pcf.sequential, #my.sync_scope>

    Example:
        ```mlir
        !pcf.sref<?x4xf32, #pcf.sequential>
        ```
    """

    name = "pcf.sref"

    shape: ArrayAttr[IntAttr]
    element_type: Attribute
    scope: ScopeAttr
    sync_scope: Attribute
    """`NoneAttr()` if there is none."""

    def __init__(
        self,
        element_type: Attribute,
        shape: Iterable[int],
        scope: ScopeAttr,
        sync_scope: Attribute | None = None,
    ) -> None:
        dimensions = ArrayAttr([IntAttr(size) for size in shape])
        super().__init__(
            dimensions, element_type, scope, NoneAttr() if sync_scope is None else sync_scope
        )

    def get_num_dims(self) -> int:
        return len(self.shape)

    def get_shape(self) -> tuple[int, ...]:
        return tuple(size.data for size in self.shape)

    def get_element_type(self) -> Attribute:
        return self.element_type

    @property
    def has_sync_scope(self) -> bool:
        return not isinstance(self.sync_scope, NoneAttr)

    @property
    def syncs_on_return(self) -> bool:
        return isinstance(self.sync_scope, SyncOnReturnAttr)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape, element_type = parser.parse_ranked_shape()
            parser.parse_punctuation(",", " before the reference's scope")
            if parser.parse_optional_keyword("sync"):
                with parser.in_parens():
                    scope, sync_scope = parse_scope(parser), SyncOnReturnAttr()
            else:
                scope = parse_scope(parser)
                has_sync = parser.parse_optional_punctuation(",")
                sync_scope = parser.parse_attribute() if has_sync else None
        return cls(element_type, shape, scope, sync_scope).parameters

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            if self.shape.data:
                printer.print_dimension_list(self.get_shape())
                printer.print_string("x")
            printer.print_attribute(self.element_type)
            printer.print_string(", ")
            if self.syncs_on_return:
                printer.print_string("sync")
                with printer.in_parens():
                    printer.print_attribute(self.scope)
            else:
                scopes = [self.scope, self.sync_scope] if self.has_sync_scope else [self.scope]
                printer.print_list(scopes, printer.print_attribute)
