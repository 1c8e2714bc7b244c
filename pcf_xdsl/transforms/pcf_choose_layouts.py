"""`pcf-choose-layouts`: an op gets transposed copies of small operands, to vectorize better.

A softmax over rows of ten elements cannot fill a vector with a row. With its tile transposed, each
vector holds one element of many rows. A result stays transposed for the ops that want it so.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from pcf_xdsl.analysis.slices import Indices, slice_of
from pcf_xdsl.analysis.structured import filler
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import empty, empty_like, filled, sizes_of
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, map_of, plain_dims
from pcf_xdsl.transforms.tiling.bodies import NewGeneric, own_point, reached
from pcf_xdsl.transforms.tiling.costs import Operand, Profile, body_cost, largest_shape
from pcf_xdsl.transforms.tiling.passes import Chosen, TunedStep, chosen_views, refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import extent

__all__ = ["PCFChooseLayoutsPass"]

Order = tuple[int, ...]
"""The dimension of a tensor that each dimension of its transpose is."""


@dataclass(frozen=True)
class PCFChooseLayoutsPass(TunedStep):
    """Transposes an op's operands where that lets a long loop use whole vectors.

    It takes only tensors that fit in the cache, such as tiles. No rounding changes.

    Example:
        >>> module = pcf_xdsl.parse('''func.func @f(%x: tensor<256x6xf32>, %y: tensor<256xf32>)
        ...     -> tensor<256xf32> {
        ...   %z = linalg.reduce {arith.addf} ins(%x : tensor<256x6xf32>)
        ...     outs(%y : tensor<256xf32>) dimensions = [1]
        ...   return %z : tensor<256xf32> }''')
        >>> "tensor<6x256xf32>" in str(pcf_xdsl.lower(module, "pcf-choose-layouts"))
        True
    """

    name = "pcf-choose-layouts"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        host, transposes = self.host(), _Transposes()
        for view in chosen_views(module, chosen):
            # An op that only moves elements gains nothing from moving them twice more.
            if view.op.parent and view.op.results and view.num_loops > 1 and body_cost(view):
                _Choice(Profile(refreshed(view), host), transposes).apply()


class _Transposes:
    """The transposes that earlier ops of each block have made."""

    def __init__(self) -> None:
        self._indices = Indices()
        self._known: dict[Hashable, SSAValue] = {}

    def _key(self, user: Structured, value: SSAValue, order: Order) -> Hashable:
        # Each op of a tile takes a slice of its own.
        if isinstance(op := value.owner, tensor.ExtractSliceOp):
            return user.op.parent, order, op.source, self._indices.box(slice_of(op)), value.type
        return user.op.parent, order, value

    def find(self, user: Structured, value: SSAValue, order: Order) -> SSAValue | None:
        found = self._known.get(self._key(user, value, order))
        return found if found is not None and found.owner.parent is not None else None

    def add(self, user: Structured, value: SSAValue, order: Order, transpose: SSAValue) -> None:
        self._known[self._key(user, value, order)] = transpose


class _Choice:
    def __init__(self, profile: Profile, transposes: _Transposes) -> None:
        self.profile, self.view, self.transposes = profile, profile.view, transposes
        self.code = Code.before(self.view.op)

    def apply(self) -> None:
        options = [
            (loop, orders)
            for loop in range(self.view.num_loops)
            for orders in ({}, self._orders(loop))
        ]
        if orders := min(options, key=lambda option: self._cycles(*option))[1]:
            self._rewrite(orders)

    def _orders(self, loop: int) -> dict[Operand, Order]:
        """For each operand that `loop` strides through, the order that puts it last."""
        orders: dict[Operand, Order] = {}
        for operand in self.profile.operands:
            dims, shape = plain_dims(self.view.maps[operand.position]), largest_shape(operand.value)
            if (
                dims
                and shape
                and operand.is_transposable
                and operand.steps[loop] > operand.element
                and prod(shape) * operand.element <= self.profile.host.second_cache // 4
            ):
                last = dims.index(loop)
                orders[operand] = (*(d for d in range(len(dims)) if d != last), last)
        return orders

    def _cycles(self, loop: int, orders: dict[Operand, Order]) -> float:
        """For one element, with `loop` innermost and the copies that are not there yet."""
        profile = self.profile
        copying = sum(
            self._copies(operand, order) * profile.transposing_cycles(operand)
            for operand, order in orders.items()
        )
        rounds = profile.round_cycles(loop, profile.extents, {each.value for each in orders})
        return rounds + copying / prod(profile.extents)

    def _copies(self, operand: Operand, order: Order) -> float:
        view, value = self.view, operand.value
        is_needed = not view.overwrites(operand.position) and filler(value) is None
        before = is_needed and not self.transposes.find(view, value, order)
        if (number := operand.position - len(view.inputs)) < 0:
            return before
        # Other ops may well take the result as it is.
        users = (use.operation for use in view.op.results[number].uses)
        return before + (0.5 if all(map(structured, users)) else 1)

    def _rewrite(self, orders: dict[Operand, Order]) -> None:
        code, view, count = self.code, self.view, len(self.view.inputs)
        point, values = own_point(view.num_loops), list(view.operands)
        places = [reached(map, point) for map in view.maps]
        for operand, order in orders.items():
            values[operand.position] = self._transposed(operand, order)
            places[operand.position] = tuple(places[operand.position][dim] for dim in order)
        sizes = [extent(code, view, loop) for loop in range(view.num_loops)]
        new = NewGeneric(code, sizes, values[count:], places[count:])
        inputs = [
            new.element(values[i], places[i]) if view.reads(i) else None for i in range(count)
        ]
        results = list[SSAValue](
            new.finish(new.run(view, point, [*inputs, *new.accumulators])).results
        )
        for operand, order in orders.items():
            if (number := operand.position - count) >= 0:
                transpose = results[number]
                results[number] = _copy(code, transpose, order, empty_like(code, operand.value))
                self.transposes.add(self.view, results[number], order, transpose)
        replace(view.op, results)

    def _transposed(self, operand: Operand, order: Order) -> SSAValue:
        code, value = self.code, operand.value
        if found := self.transposes.find(self.view, value, order):
            return found
        sizes = sizes_of(code, value)
        blank = empty(code, [sizes[dim] for dim in order], element_type(value))
        if self.view.overwrites(operand.position):
            return blank
        if (scalar := filler(value)) is not None:
            return filled(code, scalar, blank)
        transpose = _copy(code, value, tuple(map(order.index, range(len(order)))), blank)
        self.transposes.add(self.view, value, order, transpose)
        return transpose


def _copy(code: Code, source: SSAValue, order: Order, target: SSAValue) -> SSAValue:
    """`target`, filled from `source`, whose dimensions are those of `target` in that `order`."""
    copy = NewGeneric(code, sizes_of(code, target), [target], [own_point(len(order))])
    place = map_of(len(order), order).results
    return copy.finish([copy.element(source, place)]).results[0]
