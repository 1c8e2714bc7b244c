"""Affine expressions that MLIR prints and xDSL's parser refuses."""

from collections.abc import Callable

from xdsl.dialects.builtin import (
    IndexType,
)
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap
from xdsl.parser import AffineParser, Parser
from xdsl.utils.mlir_lexer import MLIRToken

_BINARY_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


class SemiAffineParser(AffineParser):
    """Also multiplies and divides by symbols, which xDSL's expressions can hold but not build."""

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        try:
            return super()._create_binop_expr(lhs, rhs, binop)
        except ZeroDivisionError:
            self.raise_error("division by zero in an affine expression", binop.span)
        except NotImplementedError:
            kind = _BINARY_KINDS[binop.text]
        if rhs.used_dims() and (kind is not AffineBinaryOpKind.Mul or lhs.used_dims()):
            self.raise_error(f"'{binop.text}' needs a constant or symbols on one side", binop.span)
        return AffineBinaryOpExpr(kind, lhs, rhs)

    def parse_subscripts(self, parse_name: Callable[[], AffineExpr | None]) -> list[AffineExpr]:
        return self.parse_comma_separated_list(
            self.Delimiter.SQUARE, lambda: self._parse_affine_expr(parse_name)
        )


def parse_affine_subscripts(parser: Parser) -> tuple[AffineMap, list[SSAValue]]:
    """Parse `[%i + symbol(%n), 0]` to a map and its operands: the dimensions, then the symbols."""
    dims: dict[SSAValue, int] = {}
    symbols: dict[SSAValue, int] = {}

    def parse_name() -> AffineExpr | None:
        if parser.parse_optional_keyword("symbol"):
            with parser.in_parens():
                symbol = parser.parse_operand(IndexType())
            return AffineExpr.symbol(symbols.setdefault(symbol, len(symbols)))
        if (dim := parser.parse_optional_operand(IndexType())) is None:
            return None
        return AffineExpr.dimension(dims.setdefault(dim, len(dims)))

    state = parser._parser_state  # pyright: ignore[reportPrivateUsage]
    results = SemiAffineParser(state).parse_subscripts(parse_name)
    return AffineMap(len(dims), len(symbols), tuple(results)), [*dims, *symbols]
