"""Families of like ops: a base class gives the operands and syntax, a table gives the names."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, traits_def
from xdsl.traits import Pure


class ValueOp(IRDLOperation):
    """Computes one result from its operands."""

    traits = traits_def(Pure())

    def __init__(
        self, *operands: SSAValue, result_type: Attribute, **properties: Attribute
    ) -> None:
        Operation.__init__(
            self, operands=operands, result_types=[result_type], properties=properties
        )


def define(table: Mapping[type[IRDLOperation], str]) -> list[type[Operation]]:
    """One op class for each name in each row: `GL.Sin` gives `GLSinOp`, named `spirv.GL.Sin`."""
    ops: list[type[Operation]] = []
    for base, names in table.items():
        for name in names.split():
            fields = {"name": f"spirv.{name}", "__module__": base.__module__}
            op: Any = type(f"{name.replace('.', '')}Op", (base,), fields)
            ops.append(irdl_op_definition(op))
    return ops


def prefixed(prefix: str, names: str) -> str:
    return " ".join(prefix + name for name in names.split())
