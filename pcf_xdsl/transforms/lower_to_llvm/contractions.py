"""The vector ops that combine elements.

Each element of a result takes its terms in row-major order, as in the interpreter. The lanes of a
row are different elements of the result, so that order costs nothing: a matrix product becomes one
broadcast and one fused multiply-add for each row and each step along the sum.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from xdsl.dialects.builtin import AnyFloat, i1
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import integer_width, is_vector, row_of, row_width, shape_of
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm import floats
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import FORMULAS, Site, combine
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import Rows, row_positions
from pcf_xdsl.transforms.lower_to_llvm.vectors import Picker, flat, masking, result_type, transposed

if TYPE_CHECKING:
    from xdsl.dialects import vector

    from pcf_xdsl.dialects.extensions import vector as extended

RULES = Rules()

_UNROLLED_TERMS = 8192
"""A sum of more terms is a loop, since LLVM's time grows with the code."""

# LLVM's reduction of a row for each arith op, and the value that leaves a result as it is.
_REDUCTIONS: dict[str, tuple[str, Callable[[int], float]]] = {
    "addi": ("add", lambda bits: 0),
    "muli": ("mul", lambda bits: 1),
    "andi": ("and", lambda bits: -1),
    "ori": ("or", lambda bits: 0),
    "xori": ("xor", lambda bits: 0),
    "minui": ("umin", lambda bits: -1),
    "maxui": ("umax", lambda bits: 0),
    "minsi": ("smin", lambda bits: 2 ** (bits - 1) - 1),
    "maxsi": ("smax", lambda bits: 2 ** (bits - 1)),
    "addf": ("fadd", lambda bits: -0.0),
    "mulf": ("fmul", lambda bits: 1.0),
    "minnumf": ("fmin", lambda bits: math.nan),
    "maxnumf": ("fmax", lambda bits: math.nan),
    "minimumf": ("fminimum", lambda bits: math.inf),
    "maximumf": ("fmaximum", lambda bits: -math.inf),
}


class _Kind:
    """How an op combines values of one element type."""

    def __init__(self, t: Translator, op: Operation, kind: str, element: Attribute) -> None:
        self.t, self.op, self.element = t, op, element
        self.is_float = isinstance(element, AnyFloat)
        self._suffix = "f" if self.is_float else "i"
        self.name = kind if kind in FORMULAS else kind + self._suffix
        if self.name not in _REDUCTIONS or self.name.endswith("f") != self.is_float:
            raise Unsupported(f"needs a kind that works on {element}")
        self.depends_on_order = self.name in ("addf", "mulf")
        flags = Site(t.b, t.symbols, op, element).fast_math
        self._flags = {"fastmathFlags": flags} if self.is_float else {}

    def _apply(self, name: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return combine(self.t, self.op, name, row_of(self.element, row_width(lhs.type)), lhs, rhs)

    def combine(self, total: SSAValue, term: SSAValue) -> SSAValue:
        return self._apply(self.name, total, term)

    def multiply(self, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return self._apply(f"mul{self._suffix}", lhs, rhs)

    def add_product(self, total: SSAValue, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        if self.name == "addf":
            return self.t.b.apply("intr.fma", lhs, rhs, total, **self._flags)
        return self.combine(total, self.multiply(lhs, rhs))

    def reduce(self, total: SSAValue | None, row: SSAValue, mask: SSAValue | None) -> SSAValue:
        """`total` combined with the lanes of `row` that are not masked."""
        b, type, (name, neutral) = self.t.b, element_type(row.type), _REDUCTIONS[self.name]
        nothing = neutral(0 if self.is_float else integer_width(type))
        flags = self._flags
        if mask is not None:
            row = b.select(mask, row, nothing)
            # The flags might rule out the neutral value.
            flags = flags if self.depends_on_order or not flags else {}
        if is_vector(row.type):
            operands = [row]
            if self.depends_on_order:
                # These go from left to right, so the accumulator has to come first.
                operands, total = [total or b.constant(nothing, type), row], None
            row = b.emit(f"intr.vector.reduce.{name}", operands, type, **flags)
        return row if total is None else self.combine(total, row)


class _Term(NamedTuple):
    """An operand, and the loop that indexes each of its dimensions."""

    rows: Rows
    loops: Sequence[int]


_Point = Mapping[int, Index]
_Fetch = Callable[[_Point], SSAValue]
"""The row of an operand that meets a row of the result, at a point of all loops but the lanes'."""


def _from_registers(b: Builder, term: _Term, sizes: Sequence[int], lanes: int | None) -> _Fetch:
    picker, shape = Picker(b, term.rows), [sizes[loop] for loop in term.loops]
    step = prod(shape[term.loops.index(lanes) + 1 :]) if lanes in term.loops else 0
    width = 1 if lanes is None else sizes[lanes]

    def fetch(point: _Point) -> SSAValue:
        at = [index if isinstance(index := point.get(loop), int) else 0 for loop in term.loops]
        return picker.row([flat(at, shape) + lane * step for lane in range(width)])

    return fetch


def _from_stack(b: Builder, term: _Term, sizes: Sequence[int], lanes: int | None) -> _Fetch:
    rows, loops = term
    if lanes in loops:
        order = sorted(range(len(loops)), key=lambda d: loops[d] == lanes)
        rows = transposed(b, rows, [sizes[loop] for loop in loops], order)
        loops = [loops[d] for d in order]
    type, outer = rows[0].type, [sizes[loop] for loop in loops[:-1]]
    table = b.stack(type, len(rows), alignment=64)
    for number, row in enumerate(rows):
        b.store(row, b.advance(table, number, type))
    strides = [prod(outer[d + 1 :]) for d in range(len(outer))]

    def fetch(point: _Point) -> SSAValue:
        row = b.load(
            b.advance(table, b.dot(0, [point[x] for x in loops[:-1]], strides), type), type
        )
        if lanes in loops:
            return row
        element = b.lane(row, point[loops[-1]]) if loops else row
        return b.splat(element, 1 if lanes is None else sizes[lanes])

    return fetch


def _accumulate(
    t: Translator,
    op: Operation,
    sizes: Sequence[int],
    total: _Term,
    terms: Sequence[_Term],
    step: Callable[..., SSAValue],
) -> Results:
    """Apply `step` to each row of `total` and rows of `terms`, along the loops that it lacks."""
    b, kept = t.b, total.loops
    summed = [loop for loop in range(len(sizes)) if loop not in kept]
    if around := masking(op):
        terms = [*terms, _Term(t.rows(around.mask), range(len(sizes)))]
    is_unrolled = prod(sizes) <= _UNROLLED_TERMS or not summed
    source = _from_registers if is_unrolled else _from_stack
    fetches = [source(b, term, sizes, kept[-1] if kept else None) for term in terms]

    def update(indices: Sequence[Index], rows: Values) -> Values:
        updated: list[SSAValue] = []
        for position, row in zip(row_positions([sizes[loop] for loop in kept]), rows, strict=True):
            point = dict(zip([*summed, *kept], [*indices, *position], strict=False))
            parts = [fetch(point) for fetch in fetches]
            updated.append(
                b.select(parts.pop(), step(row, *parts), row) if around else step(row, *parts)
            )
        return updated

    def loops(indices: Sequence[Index], rows: Values) -> Values:
        if len(indices) == len(summed):
            return update(indices, rows)
        size = sizes[summed[len(indices)]]

        def inner(index: Index, *rows: SSAValue) -> Values:
            return loops([*indices, index], rows)

        if not is_unrolled:
            return b.loop(size, inner, rows)
        for index in range(size):
            rows = inner(index, *rows)
        return rows

    return [tuple(loops([], total.rows))]


def _widened(t: Translator, value: SSAValue, element: Attribute) -> Rows:
    narrow, rows = element_type(value.type), t.rows(value)
    if narrow == element:
        return rows
    if small := floats.held_as_bits(narrow):
        rows = [floats.widen(t.b, t.symbols, row, small) for row in rows]
    if isinstance(narrow, AnyFloat) and isinstance(element, AnyFloat):
        widens = narrow.bitwidth < element.bitwidth
    else:
        widens = integer_width(llvm_type(narrow)) <= integer_width(llvm_type(element))
    if not widens:
        raise Unsupported(f"has operands of {narrow}, which does not widen to {element}")
    return tuple(t.b.resize(row, llvm_type(element), signed=True) for row in rows)


@RULES("vector.contract")
def _contract(t: Translator, op: extended.ContractOp) -> Results:
    element, (lhs, rhs, kept) = element_type(result_type(op)), op.loops()
    if floats.held_as_bits(element):
        raise Unsupported(f"sums in {element}; use an accumulator of a wider type")
    terms = [_Term(_widened(t, op.lhs, element), lhs), _Term(_widened(t, op.rhs, element), rhs)]
    step = _Kind(t, op, op.kind.data, element).add_product
    return _accumulate(t, op, op.loop_sizes(), _Term(t.rows(op.acc), kept), terms, step)


@RULES("vector.outerproduct")
def _outer_product(t: Translator, op: extended.OuterProductOp) -> Results:
    sizes = shape_of(result_type(op))
    kind, loops = _Kind(t, op, op.kind.data, element_type(op.result.type)), range(len(sizes))
    terms = [_Term(t.rows(op.lhs), loops[:1]), _Term(t.rows(op.rhs), loops[1:])]
    if op.acc is not None:
        return _accumulate(t, op, sizes, _Term(t.rows(op.acc), loops), terms, kind.add_product)
    fetches = [_from_registers(t.b, term, sizes, loops[-1]) for term in terms]
    points = (dict(enumerate(position)) for position in row_positions(sizes))
    return [tuple(kind.multiply(*(fetch(point) for fetch in fetches)) for point in points)]


@RULES("vector.multi_reduction")
def _multi_reduction(t: Translator, op: extended.MultiReductionOp) -> Results:
    b, sizes, kept = t.b, shape_of(op.source.type), op.kept_dimensions()
    kind, rows = _Kind(t, op, op.kind.data, element_type(op.source.type)), t.rows(op.source)
    total = t.rows(op.acc)
    if not sizes or len(sizes) - 1 in kept or (kind.depends_on_order and kept):
        source = _Term(rows, range(len(sizes)))
        return _accumulate(t, op, sizes, _Term(total, kept), [source], kind.combine)
    totals = [element for row in total for element in b.lanes(row)]
    masks = t.rows(around.mask) if (around := masking(op)) else [None] * len(rows)
    for position, row, mask in zip(row_positions(sizes), rows, masks, strict=True):
        at = flat([position[d] for d in kept], shape_of(op.acc.type))
        totals[at] = kind.reduce(totals[at], row, mask)
    return [Picker(b, tuple(totals)).rows(range(len(totals)), row_width(op.acc.type))]


@RULES("vector.reduction")
def _reduction(t: Translator, op: vector.ReductionOp) -> Results:
    if len(shape_of(op.vector.type)) > 1:
        raise Unsupported("needs a 1-D vector; use vector.multi_reduction")
    b, kind = t.b, _Kind(t, op, op.kind.data, op.dest.type)
    mask = t.scalar(around.mask) if (around := masking(op)) else None
    result = kind.reduce(None if op.acc is None else t.scalar(op.acc), t.scalar(op.vector), mask)
    if mask is not None and op.acc is None and kind.name == "addf":
        # A sum of nothing is 0, not the neutral -0.
        some = b.emit("intr.vector.reduce.or", [mask], i1) if is_vector(mask.type) else mask
        result = b.select(some, result, 0.0)
    return [(result,)]


@RULES("vector.scan")
def _scan(t: Translator, op: extended.ScanOp) -> Results:
    b, shape, axis = t.b, shape_of(result_type(op)), op.reduction_dim.value.data
    kind, source = (
        _Kind(t, op, op.kind.data, element_type(op.dest.type)),
        Picker(b, t.rows(op.source)),
    )
    others, width = shape_of(op.initial_value.type), row_width(op.initial_value.type)

    def part(index: int) -> Rows:
        positions = product(*map(range, others))
        return source.rows([flat([*p[:axis], index, *p[axis:]], shape) for p in positions], width)

    parts = [*map(part, range(shape[axis]))]
    if not op.inclusive.value.data:
        parts = [t.rows(op.initial_value), *parts[:-1]]
    prefixes = list(accumulate(parts, lambda total, rows: tuple(map(kind.combine, total, rows))))
    numbers = [
        flat([p[axis], *p[:axis], *p[axis + 1 :]], [shape[axis], *others])
        for p in product(*map(range, shape))
    ]
    stacked = tuple(row for rows in prefixes for row in rows)
    return [Picker(b, stacked).rows(numbers, shape[-1]), prefixes[-1]]
