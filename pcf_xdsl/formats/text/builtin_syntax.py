"""The builtin attributes that MLIR prints and xDSL's parser refuses or misreads."""

import re
from dataclasses import replace
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects.builtin import (
    IntegerAttr,
    LocationAttr,
    MemRefType,
    NoneAttr,
    UnrankedMemRefType,
)
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import AffineParser
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind

from pcf_xdsl.formats.text.constants import ConstantParser
from pcf_xdsl.formats.text.foreign import ForeignNamesParser
from pcf_xdsl.support.xdsl_private import lexer_with_strings, resume_from

# xDSL's pattern backtracks, so a string that is cut short takes exponential time.
_Lexer = lexer_with_strings(re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"'))


class MLIRParser(ConstantParser, ForeignNamesParser):
    """xDSL's parser, with all of MLIR's constants, semi-affine maps and late locations."""

    def __init__(
        self, ctx: Context, input: str, name: str = "<unknown>", shares_blobs: bool = True
    ) -> None:
        super().__init__(ctx, "", name, shares_blobs)
        self.use_lexer(_Lexer(Input(input, name)))
        self._defined_ahead: dict[int, int] = {}
        """The start and end of each alias definition that has been read out of turn."""

    def read_location(self) -> LocationAttr:
        token = self.token
        if token.kind is MLIRTokenKind.BYTES_LIT:
            # A file name that is not ASCII, which every printer escapes.
            self.token = replace(token, kind=MLIRTokenKind.STRING_LIT)
        elif token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            self._define_ahead(token.text)
        return super().read_location()

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        definitions = re.finditer(r"(?m)^[ \t]*(#[\w$.-]+)\s*=\s*loc\b", self.lexer.input.content)
        return {match[1]: match.start(1) for match in definitions}

    def _define_ahead(self, alias: str) -> None:
        """MLIR prints the aliases of locations after the module that uses them."""
        # Popped, so that an alias of itself is undefined.
        if (definition := self._location_aliases.pop(alias, None)) is not None:
            resume = self.pos
            resume_from(self, definition)
            self._define_alias()
            self._defined_ahead[definition] = self.pos
            resume_from(self, resume)

    def read_alias(self) -> None:
        if self.pos in self._defined_ahead:
            resume_from(self, self._defined_ahead[self.pos])
        else:
            self._define_alias()

    def _define_alias(self) -> None:
        super().read_alias()

    def read_memref(self) -> MemRefType | UnrankedMemRefType:
        """Memory space 0 is the default one, so both spellings must give one type."""
        type = super().read_memref()
        if isinstance(space := type.memory_space, IntegerAttr) and space.value.data == 0:
            return type.new([*type.parameters[:-1], NoneAttr()])
        return type

    def parse_affine_map(self) -> AffineMap:
        return self._affine_parser().parse_affine_map()

    def parse_affine_set(self) -> AffineSet:
        return self._affine_parser().parse_affine_set()

    def _affine_parser(self) -> AffineParser:
        from pcf_xdsl.support.affine_syntax import SemiAffineParser

        return SemiAffineParser(self)
