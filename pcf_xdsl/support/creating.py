"""Making an op at a fraction of the cost of its constructor, for the passes that make many."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, DenseArrayBase, LocationAttr, i32
from xdsl.ir import Attribute, Block, OpResult, Region, SSAValue, SSAValues
from xdsl.irdl import IRDLOperation, OptionalDef

_OpT = TypeVar("_OpT", bound=IRDLOperation)


@cache
def _defaults(op_type: type[IRDLOperation]) -> dict[str, Attribute]:
    return {
        name: definition.default_value
        for name, definition in op_type.get_irdl_definition().properties.items()
        if definition.default_value is not None and not isinstance(definition, OptionalDef)
    }


def create(
    op_type: type[_OpT],
    operands: Sequence[SSAValue] = (),
    result_type: Attribute | None = None,
    properties: Mapping[str, Attribute] | None = None,
    *,
    region: Region | None = None,
    successors: Sequence[Block] = (),
    location: LocationAttr = UNKNOWN_LOC,
) -> _OpT:
    """As `op_type.create`, but it sets up no empty lists and checks nothing."""
    op = op_type.__new__(op_type)
    op.properties = {**_defaults(op_type), **(properties or {})}
    op.attributes, op.location = {}, location
    if operands:
        op.operands = operands
    if successors:
        op.successors = successors
    if result_type is not None:
        op.results = SSAValues((OpResult(result_type, op, 0),))
    if region is not None:
        op.add_region(region)
    return op


@lru_cache(1024)
def segments(*sizes: int) -> Mapping[str, Attribute]:
    """The property of an op whose groups of operands have these sizes."""
    return {"operandSegmentSizes": DenseArrayBase.from_list(i32, sizes)}


def create_grouped(
    op_type: type[_OpT],
    groups: Sequence[Sequence[SSAValue]],
    result_type: Attribute | None = None,
    properties: Mapping[str, Attribute] | None = None,
    *,
    region: Region | None = None,
) -> _OpT:
    """As `create`, for an op that keeps the sizes of its groups of operands in a property."""
    operands = [operand for group in groups for operand in group]
    properties = {**(properties or {}), **segments(*map(len, groups))}
    return create(op_type, operands, result_type, properties, region=region)
