"""The keywords that linalg ops take as attributes."""

from typing import cast

from xdsl.irdl import irdl_attr_definition
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.dialects.extensions.linalg.scalars import FUNCTIONS
from pcf_xdsl.support.syntax import KeywordAttr


class Cast(StrEnum):
    SIGNED = "cast_signed"
    UNSIGNED = "cast_unsigned"


@irdl_attr_definition
class CastAttr(KeywordAttr[Cast]):
    name = "linalg.type_fn"
    KEYWORDS = Cast


Function = cast(type[StrEnum], StrEnum("Function", {name: name for name in FUNCTIONS}))


@irdl_attr_definition
class FunctionAttr(KeywordAttr[StrEnum]):
    name = "linalg.elementwise_kind"
    KEYWORDS = Function
