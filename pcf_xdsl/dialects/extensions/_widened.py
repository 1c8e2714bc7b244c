"""Stand-ins for ops that xDSL's verifier refuses in some forms that MLIR accepts."""

from typing import Any

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException

from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader
from pcf_xdsl.support.xdsl_private import resume_from


class Widened(StandIn):
    """The subclass has MLIR's rules. It is used only where they accept what xDSL's refuse."""

    def fits_stock(self) -> bool:
        return super().fits_stock() and (self._passes(self.stock()) or not self._passes(type(self)))

    def _passes(self, rules: type[IRDLOperation]) -> bool:
        try:
            rules.verify_(self)
        except (VerifyException, ValueError):
            return False
        return True


class Respelled(Widened):
    """xDSL drops its attributes, or writes them where MLIR does not read them."""

    def fits_stock(self) -> bool:
        return not self.attributes and super().fits_stock()


def reader_of_both(stand_in: type[StandIn]) -> type[Operation]:
    """`reader`, for an op without regions that is also read in xDSL's own spelling."""

    class Reader(reader(stand_in)):
        @classmethod
        def parse(cls, parser: Parser) -> Any:
            start = parser.pos
            try:
                return super().parse(parser)
            except ParseError:
                resume_from(parser, start)
                return stand_in.stock().parse(parser)

    Reader.__name__ = Reader.__qualname__ = stand_in.__name__
    return Reader
