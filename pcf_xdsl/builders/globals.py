"""`memref.global`s for constants and state."""

from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation

from pcf_xdsl.dialects.extensions.memref.stand_ins import GlobalOp

_CACHE_LINE = 64


def private_global(name: str, type: Attribute, content: Attribute, is_constant: bool) -> Operation:
    """With a `UnitAttr` for its content, it starts undefined."""
    properties: dict[str, Attribute] = {
        "sym_name": StringAttr(name),
        "sym_visibility": StringAttr("private"),
        "type": type,
        "initial_value": content,
        "alignment": IntegerAttr(_CACHE_LINE, i64),
    }
    return GlobalOp.create(
        properties=properties | ({"constant": UnitAttr()} if is_constant else {})
    )
