"""Changing the types of values and signatures in place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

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
        stack = [*(v.type for v in values_of(op)), *op.properties.values(), *op.attributes.values()]
        while stack:
            attribute = stack.pop()
            if id(attribute) not in seen:
                seen.add(id(attribute))
                if is_wanted(attribute):
                    return op, attribute
                stack.extend(_parts(attribute))
    return None


def _parts(attribute: Attribute) -> Iterator[Attribute]:
    if isinstance(attribute, ParametrizedAttribute):
        yield from attribute.parameters
    elif isinstance(attribute, ArrayAttr):
        yield from cast(Sequence[Attribute], attribute.data)
    elif isinstance(attribute, DictionaryAttr):
        yield from attribute.data.values()
