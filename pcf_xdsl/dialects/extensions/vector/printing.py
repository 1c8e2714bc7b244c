"""vector.print with text and punctuation."""

from enum import auto

from xdsl.dialects import vector
from xdsl.dialects.builtin import BytesAttr, StringAttr
from xdsl.ir import Operation
from xdsl.irdl import irdl_attr_definition, opt_operand_def, opt_prop_def
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.support.syntax import KeywordAttr


class Punctuation(StrEnum):
    NO_PUNCTUATION = auto()
    NEWLINE = auto()
    COMMA = auto()
    OPEN = auto()
    CLOSE = auto()


@irdl_attr_definition
class PunctuationAttr(KeywordAttr[Punctuation]):
    """What `vector.print` writes after its value.

    Example:
        ```mlir
        #vector.punctuation<open>
        ```
    """

    name = "vector.punctuation"
    KEYWORDS = Punctuation


_MARKS = {"no_punctuation": b"", "newline": b"\n", "comma": b", ", "open": b"( ", "close": b" )"}


@stand_in_definition
class PrintOp(StandIn, vector.PrintOp):
    source = opt_operand_def()  # pyright: ignore[reportAssignmentType]
    punctuation = opt_prop_def(PunctuationAttr, default_value=PunctuationAttr(Punctuation.NEWLINE))
    stringLiteral = opt_prop_def(StringAttr | BytesAttr)

    assembly_format = """
        ($source^ `:` type($source))? (`str` $stringLiteral^)? (`punctuation` $punctuation^)?
        attr-dict
    """

    def fits_stock(self) -> bool:
        return len(self.operands) == 1 and super().fits_stock()

    def verify_(self) -> None:
        if "stringLiteral" in self.properties and self.operands:
            raise VerifyException("expected a value or a string, not both")


def printed_text(op: Operation) -> bytes:
    """What a `vector.print` writes after its value. A string takes the place of punctuation."""
    text, mark = op.properties.get("stringLiteral"), op.properties.get("punctuation")
    if isinstance(text, StringAttr | BytesAttr):
        return text.data if isinstance(text, BytesAttr) else text.data.encode()
    return _MARKS[mark.data if isinstance(mark, PunctuationAttr) else "newline"]
