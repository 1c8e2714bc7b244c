"""Affine expressions that MLIR prints and xDSL's parser refuses."""

import re
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRToken

from pcf_xdsl.support.limits import MAX_AFFINE_DEPTH
from pcf_xdsl.support.syntax import parse_value
from pcf_xdsl.support.xdsl_private import OpenAffineParser

_BINARY_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


def _depth(expr: AffineExpr) -> int:
    is_binary = isinstance(expr, AffineBinaryOpExpr)
    return 1 + max(_depth(expr.lhs), _depth(expr.rhs)) if is_binary else 0


class SemiAffineParser(OpenAffineParser):
    """Also multiplies and divides by symbols, which xDSL's expressions can hold but not build."""

    def combine(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if max(_depth(lhs), _depth(rhs)) >= MAX_AFFINE_DEPTH:
            self.raise_error(
                f"an affine expression chains more than {MAX_AFFINE_DEPTH} operators, which is "
                "the limit; split it over several ops",
                binop.span,
            )
        try:
            return super().combine(lhs, rhs, binop)
        except ZeroDivisionError:
            self.raise_error("division by zero in an affine expression", binop.span)
        except NotImplementedError:
            kind = _BINARY_KINDS[binop.text]
        if rhs.used_dims() and (kind is not AffineBinaryOpKind.Mul or lhs.used_dims()):
            self.raise_error(f"'{binop.text}' needs a constant or symbols on one side", binop.span)
        return AffineBinaryOpExpr(kind, lhs, rhs)


class SubscriptParser(SemiAffineParser):
    """Reads expressions on values, such as `%i + symbol(%n)`, that will be results of one map."""

    def __init__(self, parser: Parser) -> None:
        super().__init__(parser)
        self._outer = parser
        self._dims: dict[SSAValue, int] = {}
        self._symbols: dict[SSAValue, int] = {}

    def parse_subscript(self) -> AffineExpr:
        return self.parse_expression(self._parse_value)

    def map_of(self, results: Iterable[AffineExpr]) -> tuple[AffineMap, list[SSAValue]]:
        """The map and its operands: the dimensions, then the symbols."""
        map = AffineMap(len(self._dims), len(self._symbols), tuple(results))
        return map, [*self._dims, *self._symbols]

    def _parse_value(self) -> AffineExpr | None:
        if self.parse_optional_keyword("symbol"):
            with self.in_parens():
                symbol = parse_value(self._outer, IndexType())
            return AffineExpr.symbol(self._symbols.setdefault(symbol, len(self._symbols)))
        if (name := self._outer.parse_optional_unresolved_operand()) is None:
            return None
        dim = self._outer.resolve_operand(name, IndexType())
        return AffineExpr.dimension(self._dims.setdefault(dim, len(self._dims)))


def parse_affine_subscripts(parser: Parser) -> tuple[AffineMap, list[SSAValue]]:
    """Parse `[%i + symbol(%n), 0]` to a map and its operands."""
    inner = SubscriptParser(parser)
    results = inner.parse_comma_separated_list(inner.Delimiter.SQUARE, inner.parse_subscript)
    return inner.map_of(results)


def print_affine_subscripts(printer: Printer, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    for piece in re.split(r"(\b[ds]\d+)", f"[{', '.join(str(e) for e in map.results)}]"):
        if piece[0] == "d":
            printer.print_operand(operands[int(piece[1:])])
        elif piece[0] == "s":
            with printer.delimited("symbol(", ")"):
                printer.print_operand(operands[map.num_dims + int(piece[1:])])
        else:
            printer.print_string(piece)
