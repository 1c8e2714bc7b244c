"""Changing the types of values and signatures in place."""

from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.ir import Attribute, BlockArgument, Operation, ParametrizedAttribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.analysis.flow import values_of


def retype(value: SSAValue, new_type: Attribute, rewriter: PatternRewriter) -> SSAValue:
    new_value = rewriter.replace_value_with_new_type(value, new_type)
    if isinstance(value, BlockArgument) and isinstance(new_value, BlockArgument):
        new_value.location = value.location
    return new_value


def find_attribute(
    ops: Iterable[Operation], is_wanted: Callable[[Attribute], bool]
) -> tuple[Operation, Attribute] | None:
    """The first op with a wanted attribute anywhere in its types, properties or attributes."""
    # By identity, since attributes are slow to hash; the ops keep them alive.
    seen = set[int]()
    for op in ops:
        stack = [value.type for value in (values_of(op) if op.regions else op.results)]
        stack += op.properties.values()
        stack += op.attributes.values()
        for attribute in stack:
            if id(attribute) not in seen:
                seen.add(id(attribute))
                if is_wanted(attribute):
                    return op, attribute
                stack += _parts(type(attribute))(attribute)
    return None


@cache
def _parts(kind: type[Attribute]) -> Callable[[Any], Iterable[Attribute]]:
    if issubclass(kind, ParametrizedAttribute):
        return attrgetter("parameters")
    if issubclass(kind, DictionaryAttr):
        return lambda attribute: attribute.data.values()
    return attrgetter("data") if issubclass(kind, ArrayAttr) else lambda attribute: ()
