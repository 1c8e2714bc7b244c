"""Making an arith or math op on scalars or vectors, where xDSL's class may take only scalars."""

from collections.abc import Mapping, Sequence

from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.dialects.extensions.arith import EXTENSION

_WIDER = {op.name: op for op in EXTENSION.stand_ins if issubclass(op, Operation)}


def lanewise(
    op: type[Operation],
    operands: Sequence[SSAValue],
    type: Attribute,
    properties: Mapping[str, Attribute] | None = None,
) -> Operation:
    """An op of that kind with one result, in the class that the parser would give it."""
    kind = _WIDER.get(op.name, op)
    return kind.create(operands=operands, result_types=[type], properties=dict(properties or {}))
