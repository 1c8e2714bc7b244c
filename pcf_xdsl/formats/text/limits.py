"""A parser that refuses input past the limits, whether it is written out or built from aliases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, LocationAttr
from xdsl.ir import Attribute, Region, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from pcf_xdsl.formats.text.builtin_syntax import MLIRParser
from pcf_xdsl.support.limits import (
    MAX_ATTRIBUTE_DEPTH,
    MAX_INTEGER_WIDTH,
    MAX_LOCATION_DEPTH,
    MAX_REGION_DEPTH,
    max_alias_text,
)

_T = TypeVar("_T")


class _Extent(NamedTuple):
    """What an alias would be if it were written out."""

    depth: int
    characters: int


class _Aliases(dict[str, Attribute]):
    def __init__(self, on_use: Callable[[Attribute, str], None]) -> None:
        self._on_use = on_use

    def __getitem__(self, name: str) -> Attribute:
        self._on_use(value := super().__getitem__(name), name)
        return value


class LimitedParser(MLIRParser):
    def __init__(self, ctx: Context, input: str, name: str, shares_blobs: bool) -> None:
        super().__init__(ctx, input, name, shares_blobs)
        self.attribute_aliases = _Aliases(self._use_alias)
        self._extents: dict[str, _Extent] = {}
        self._max_alias_text = max_alias_text(len(input))
        self._region_depth = self._attribute_depth = 0
        self._level_start: int = -1
        # These are for the alias that is being defined, or else for the file's ops.
        self._deepest: int = 0
        self._alias_text: int = 0
        self._is_in_alias: bool = False

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        if self.token.kind is not MLIRTokenKind.L_BRACE:
            return None
        if self._region_depth == MAX_REGION_DEPTH:
            self.raise_error(
                f"regions are nested more than {MAX_REGION_DEPTH} deep, which is the limit; "
                "move the inner ones into a function"
            )
        self._region_depth += 1
        region = super().parse_optional_region(arguments)
        self._region_depth -= 1
        return region

    def _reach(self, depth: int, limit: int = MAX_ATTRIBUTE_DEPTH) -> None:
        if depth > limit:
            self.raise_error(
                f"types or attributes are nested more than {limit} deep, which is the limit"
            )
        self._deepest = max(self._deepest, depth)

    def _nested(self, parse: Callable[[], _T]) -> _T:
        outer = self._attribute_depth, self._level_start
        # An attribute that turns out to be a type is one level, not two.
        if self.pos != self._level_start:
            self._reach(self._attribute_depth)
            self._attribute_depth, self._level_start = self._attribute_depth + 1, self.pos
        try:
            return parse()
        finally:
            self._attribute_depth, self._level_start = outer

    def parse_optional_type(self) -> TypeAttribute | None:
        type = self._nested(super().parse_optional_type)
        self._check_width(type)
        return type

    def parse_optional_attribute(self) -> Attribute | None:
        attribute = self._nested(super().parse_optional_attribute)
        self._check_width(attribute)
        return attribute

    def _check_width(self, type: Attribute | None) -> None:
        if isinstance(type, IntegerType) and type.bitwidth > MAX_INTEGER_WIDTH:
            self.raise_error(f"an integer type has at most {MAX_INTEGER_WIDTH:,} bits")

    def read_location(self) -> LocationAttr:
        return self._nested(super().read_location)

    def _define_alias(self) -> None:
        name, start = self.token.text, self.pos
        outer = self._attribute_depth, self._deepest, self._alias_text, self._is_in_alias
        self._attribute_depth, self._deepest, self._alias_text, self._is_in_alias = 0, 0, 0, True
        super()._define_alias()
        self._extents[name] = _Extent(self._deepest, self._alias_text + self.pos - start)
        self._attribute_depth, self._deepest, self._alias_text, self._is_in_alias = outer

    def _use_alias(self, value: Attribute, name: str) -> None:
        depth, characters = self._extents[name]
        is_location = isinstance(value, LocationAttr)
        limit = MAX_LOCATION_DEPTH if is_location else MAX_ATTRIBUTE_DEPTH
        self._reach(self._attribute_depth - 1 + depth - is_location, limit)
        # The locations of ops are not printed unless that is asked for.
        if self._is_in_alias or not is_location:
            self._alias_text += characters
        if self._alias_text > self._max_alias_text:
            self.raise_error(
                f"with {name}, the aliases stand for more than {self._max_alias_text:,} "
                "characters, which is the limit for a file of this size"
            )
