"""The builtin attributes that MLIR prints and xDSL's parser refuses or misreads."""

import re
from dataclasses import replace
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    LocationAttr,
    RankedStructure,
)
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import AttrParser, Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from pcf_xdsl.formats.text.foreign import ForeignNamesParser
from pcf_xdsl.support.affine_syntax import SemiAffineParser

_NO_SIGN = bytes(range(128)) * 2


def _mixes_signed_zeros(dense: DenseIntOrFPElementsAttr) -> bool:
    """Whether the elements differ although they compare equal, as 0.0 and -0.0 do."""
    data, size = dense.data.data, dense.get_element_type().compile_time_size
    first = data[:size] * len(dense)
    # Comparing bytes first spares unpacking a large constant.
    return (
        data != first and data.translate(_NO_SIGN) == first.translate(_NO_SIGN) and dense.is_splat()
    )


class MLIRParser(ForeignNamesParser):
    """xDSL's parser, with semi-affine maps, floats as bits in `dense<...>`, and late locations."""

    def __init__(self, ctx: Context, input: str, name: str = "<unknown>") -> None:
        super().__init__(ctx, input, name)
        self._defined_ahead: dict[int, int] = {}
        """The start and end of each alias definition that has been read out of turn."""

    class _TensorLiteralElement(Parser._TensorLiteralElement):  # pyright: ignore[reportPrivateUsage]
        def to_type(
            self, parser: AttrParser, type: AnyFloat | IntegerType | IndexType | ComplexType
        ):
            # Infinities and NaNs are printed as their bits, which xDSL reads as a whole number.
            if not (isinstance(type, AnyFloat) and self.span.text.startswith("0x")):
                return super().to_type(parser, type)
            bits = self.to_int(parser)
            if bits >> type.bitwidth:
                parser.raise_error(f"too many bits for {type}", self.span)
            return type.unpack(bits.to_bytes(type.compile_time_size, "little"), 1)[0]

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        dense = super().parse_dense_int_or_fp_elements_attr(type)
        if _mixes_signed_zeros(dense):
            # xDSL would print the first element for all. Its class is final, so this one instance
            # gets a method that returns False.
            vars(dense)["is_splat"] = bool
        return dense

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is MLIRTokenKind.BYTES_LIT:
            # A file name that is not ASCII, which every printer escapes.
            self._parser_state.current_token = replace(token, kind=MLIRTokenKind.STRING_LIT)
        elif token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            self._define_ahead(token.text)
        return super()._parse_location()

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        definitions = re.finditer(r"(?m)^[ \t]*(#[\w$.-]+)\s*=\s*loc\b", self.lexer.input.content)
        return {match[1]: match.start(1) for match in definitions}

    def _define_ahead(self, alias: str) -> None:
        """MLIR prints the aliases of locations after the module that uses them."""
        # Popped, so that an alias of itself is undefined.
        if (definition := self._location_aliases.pop(alias, None)) is not None:
            resume = self.pos
            self._resume_from(definition)
            super()._parse_alias_def()
            self._defined_ahead[definition] = self.pos
            self._resume_from(resume)

    def _parse_alias_def(self) -> None:
        if self.pos in self._defined_ahead:
            self._resume_from(self._defined_ahead[self.pos])
        else:
            super()._parse_alias_def()

    def parse_affine_map(self) -> AffineMap:
        return SemiAffineParser(self._parser_state).parse_affine_map()

    def parse_affine_set(self) -> AffineSet:
        return SemiAffineParser(self._parser_state).parse_affine_set()
