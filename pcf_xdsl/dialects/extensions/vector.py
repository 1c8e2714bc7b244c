"""The custom form of vector.print, and its punctuation."""

from enum import auto

from xdsl.dialects import vector
from xdsl.irdl import irdl_attr_definition, opt_prop_def
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader, stand_in_definition
from pcf_xdsl.dialects.extensions._syntax import KeywordAttr

__all__ = []


class Punctuation(StrEnum):
    NO_PUNCTUATION = auto()
    NEWLINE = auto()
    COMMA = auto()
    OPEN = auto()
    CLOSE = auto()


@irdl_attr_definition
class PunctuationAttr(KeywordAttr[Punctuation]):
    name = "vector.punctuation"
    KEYWORDS = Punctuation


@stand_in_definition
class PrintOp(StandIn, vector.PrintOp):
    punctuation = opt_prop_def(PunctuationAttr, default_value=PunctuationAttr(Punctuation.NEWLINE))

    assembly_format = "$source `:` type($source) (`punctuation` $punctuation^)? attr-dict"


EXTENSION = Extension(added=[PunctuationAttr], stand_ins=[reader(PrintOp)])
