"""Whether two indices are equal, and whether two slices are the same or share no element."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, IndexType, TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.effects import is_pure
from pcf_xdsl.analysis.table import behavior_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.dialects.extensions.linalg.base import shape_of
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.support.mixed import Mixed, constant_of, merge_mixed

_MAX_DEPTH = 24
"""How many ops an index is followed through, which keeps each question short."""


class Slice(NamedTuple):
    offsets: Sequence[Mixed]
    sizes: Sequence[Mixed]
    strides: Sequence[Mixed]

    @property
    def values(self) -> list[SSAValue]:
        return [entry for part in self for entry in part if isinstance(entry, SSAValue)]


def slice_of(op: Any) -> Slice:
    """The slice of any op with offsets, sizes and strides, such as `tensor.extract_slice`."""
    return Slice(
        merge_mixed(op.static_offsets, op.offsets),
        merge_mixed(op.static_sizes, op.sizes),
        merge_mixed(op.static_strides, op.strides),
    )


class Dimension(NamedTuple):
    """The size of a tensor or memref along one of its dimensions."""

    of: SSAValue
    dim: int


def size_origin(value: SSAValue, dim: int) -> Mixed | Dimension:
    """Where a size was decided: in a type, by an index, or by a value from elsewhere."""
    if (size := shape_of(value)[dim]) != DYNAMIC_INDEX:
        return size
    number = shape_of(value)[:dim].count(DYNAMIC_INDEX)
    while isinstance(value, OpResult):
        op = value.op
        if isinstance(op, tensor.EmptyOp):
            return op.dynamic_sizes[number]
        if isinstance(op, tensor.ExtractSliceOp) and len(op.static_sizes) == len(shape_of(value)):
            return merge_mixed(op.static_sizes, op.sizes)[dim]
        if view := structured(op):
            value = view.outputs[value.index]
        elif isinstance(op, ForallOp):
            value = op.shared_outs[value.index]
        elif isinstance(op, pcf.ParallelOp):
            if isinstance(out := op.outs[value.index], pcf.Untied):
                return out.sizes[number]
            value = out
        else:
            break
    return Dimension(value, dim)


def measured(op: Operation) -> Dimension | None:
    """What a `tensor.dim` gives, if that is known without running it."""
    if not (isinstance(op, tensor.DimOp) and isa(op.source.type, TensorType)):
        return None
    dim = constant_of(op.index)
    return (
        None
        if dim is None or not 0 <= dim < len(shape_of(op.source))
        else Dimension(op.source, dim)
    )


class Linear(NamedTuple):
    """A constant plus multiples of terms. A term is a value, a `Product`, or something opaque."""

    constant: int
    terms: frozenset[tuple[Hashable, int]] = frozenset()

    def plus(self, other: "Linear", times: int = 1) -> "Linear":
        terms = dict(self.terms)
        for term, factor in other.terms:
            terms[term] = terms.get(term, 0) + factor * times
        constant = self.constant + other.constant * times
        return Linear(constant, frozenset(item for item in terms.items() if item[1]))

    def times(self, other: "Linear") -> "Linear":
        if not (self.terms and other.terms):
            whole, factor = (self, other) if self.terms else (other, self)
            return Linear(0).plus(whole, factor.constant)
        return _term(Product(frozenset([self, other])))

    def at_most(self, other: "Linear") -> bool:
        return self.terms == other.terms and self.constant <= other.constant


class Product(NamedTuple):
    factors: frozenset[Linear]


class Quotient(NamedTuple):
    kind: AffineBinaryOpKind
    dividend: Linear
    divisor: Linear


def _term(term: Hashable) -> Linear:
    return Linear(0, frozenset([(term, 1)]))


ONE = Linear(1)


class Box(NamedTuple):
    """A slice in a form that is equal for equal slices, however their indices were computed."""

    offsets: tuple[Linear, ...]
    sizes: tuple[Linear, ...]
    strides: tuple[Linear, ...]

    def _spans(self) -> Iterator[tuple[Linear, Linear] | None]:
        """For each dimension, its first index and one past its last, if the stride is known."""
        for offset, size, stride in zip(*self, strict=True):
            is_known = not stride.terms and stride.constant > 0
            end = offset.plus(size.plus(ONE, -1), stride.constant).plus(ONE)
            yield (offset, end) if is_known else None

    def is_apart_from(self, other: "Box") -> bool:
        """Whether these two slices of one array surely share no element."""
        return any(
            a and b and (a[1].at_most(b[0]) or b[1].at_most(a[0]))
            for a, b in zip(self._spans(), other._spans(), strict=False)
        )

    def contains(self, other: "Box") -> bool:
        return self == other or (
            all(stride == ONE for stride in self.strides)
            and all(
                a and b and a[0].at_most(b[0]) and b[1].at_most(a[1])
                for a, b in zip(self._spans(), other._spans(), strict=False)
            )
        )


class Indices:
    """Brings indices into a form in which they can be compared.

    indices = Indices()
    indices.box(slice_of(read)) == indices.box(slice_of(write))
    """

    def __init__(self) -> None:
        self._linear: dict[SSAValue, Linear] = {}
        self._first: dict[Hashable, SSAValue] = {}

    def box(self, slice: Slice) -> Box:
        return Box(*(tuple(map(self.linear, part)) for part in slice))

    def linear(self, value: Mixed, depth: int = 0) -> Linear:
        if isinstance(value, int):
            return Linear(value)
        if (known := self._linear.get(value)) is None:
            is_plain = isinstance(value, OpResult) and isinstance(value.type, IndexType)
            known = self._follow(value, depth) if is_plain and depth < _MAX_DEPTH else None
            known = self._linear[value] = known or _term(value)
        return known

    def size(self, value: SSAValue, dim: int, depth: int = 0) -> Linear:
        origin = size_origin(value, dim)
        return _term(origin) if isinstance(origin, Dimension) else self.linear(origin, depth)

    def assume(self, value: SSAValue, number: int) -> None:
        """Take `value` to be `number`, before any question that involves it."""
        self._linear[value] = Linear(number)

    def upper_bounds(self, value: Mixed) -> list[Linear]:
        """`value`, and what it is known not to exceed by being a minimum."""
        bounds = [self.linear(value)]
        if isinstance(value, OpResult):
            if value.op.name == "affine.min":
                bounds += self._mapped(value.op, 0)
            elif value.op.name in ("arith.minsi", "arith.minui"):
                bounds += map(self.linear, value.op.operands)
        return bounds

    def largest(self, size: Mixed) -> int | None:
        """A number that `size` does not exceed."""
        known = [b.constant for b in self.upper_bounds(size) if not b.terms and b.constant >= 0]
        return min(known, default=None)

    def _follow(self, value: SSAValue, depth: int) -> Linear | None:
        assert isinstance(value, OpResult)
        if (number := constant_of(value)) is not None:
            return Linear(number)
        op = value.op
        if dimension := measured(op):
            return self.size(*dimension, depth + 1)
        if op.regions or not op.operands or behavior_of(op).calls or not is_pure(op):
            return None
        operands = [self.linear(operand, depth + 1) for operand in op.operands]
        match op.name:
            case "arith.addi":
                return operands[0].plus(operands[1])
            case "arith.subi":
                return operands[0].plus(operands[1], -1)
            case "arith.muli":
                return operands[0].times(operands[1])
            case "affine.apply":
                return self._mapped(op, depth)[0]
            case _:
                attributes = (*op.properties.items(), *op.attributes.items())
                key = (op.name, value.index, *operands, *attributes)
                return _term(self._first.setdefault(key, value))

    def _mapped(self, op: Operation, depth: int) -> list[Linear]:
        attribute = op.get_attr_or_prop("map")
        assert isinstance(attribute, AffineMapAttr)
        operands = [self.linear(operand, depth + 1) for operand in op.operands]

        def of(expression: AffineExpr) -> Linear:
            match expression:
                case AffineConstantExpr(value=number):
                    return Linear(number)
                case AffineDimExpr(position=position):
                    return operands[position]
                case AffineSymExpr(position=position):
                    return operands[attribute.data.num_dims + position]
                case _:
                    assert isinstance(expression, AffineBinaryOpExpr)
                    left, right = of(expression.lhs), of(expression.rhs)
                    if expression.kind is AffineBinaryOpKind.Add:
                        return left.plus(right)
                    if expression.kind is AffineBinaryOpKind.Mul:
                        return left.times(right)
                    return _term(Quotient(expression.kind, left, right))

        return [of(result) for result in attribute.data.results]


def values_in(linear: Linear) -> Iterator[SSAValue]:
    """The values that `linear` depends on."""
    for term, _ in linear.terms:
        if isinstance(term, SSAValue):
            yield term
        elif isinstance(term, Dimension):
            yield term.of
        elif isinstance(term, Product):
            for factor in term.factors:
                yield from values_in(factor)
        elif isinstance(term, Quotient):
            yield from values_in(term.dividend)
            yield from values_in(term.divisor)


def are_apart(
    indices: Indices, loop: Operation, variables: Sequence[tuple[SSAValue, Mixed]], tile: Slice
) -> bool:
    """Whether no two iterations of `loop` share an element of `tile`.

    `variables` has each index that varies, with its step. Each must move the tile along some
    dimension by at least the tile's size.
    """

    def is_invariant(linear: Linear) -> bool:
        return not any(loop.is_ancestor(value.owner) for value in values_in(linear))

    def separates(variable: SSAValue, step: Mixed) -> bool:
        own = indices.linear(variable)
        for offset, size, stride in zip(*tile, strict=True):
            varying = [t for t in indices.linear(offset).terms if not is_invariant(_term(t[0]))]
            if len(varying) != 1 or indices.linear(stride) != ONE:
                continue
            ((term, factor),) = varying
            distance = Linear(0).plus(indices.linear(step), abs(factor))
            if isinstance(term, Product) and own in term.factors and len(term.factors) == 2:
                (other,) = term.factors - {own}
                distance = distance.times(other)
            elif _term(term) != own:
                continue
            bounds = indices.upper_bounds(size)
            if is_invariant(distance) and any(bound.at_most(distance) for bound in bounds):
                return True
        splits = (use.operation for use in variable.uses if use.index == 0)
        return any(
            split.name == "affine.delinearize_index"
            and not any(loop.is_ancestor(size.owner) for size in split.operands[1:])
            and all(separates(part, 1) for part in split.results)
            for split in splits
        )

    return all(separates(variable, step) for variable, step in variables)
