"""The affine dialect, whose divisions round toward minus infinity."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.dialects.extensions.affine.index_ops import DelinearizeIndexOp, LinearizeIndexOp
from pcf_xdsl.dialects.extensions.affine.parallel import (
    identity,
    parallel_ranges,
    parallel_reductions,
)
from pcf_xdsl.dialects.extensions.memref.dma import transfer_of
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.access import load_element, store_element
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import combine, divide_rounding
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.floats import constant
from pcf_xdsl.transforms.lower_to_llvm.transfers import read_whole, write_whole
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.values import from_parts, to_parts

RULES = Rules()

_RELATIONS = {
    AffineConstraintKind.eq: "eq",
    AffineConstraintKind.ge: "sge",
    AffineConstraintKind.le: "sle",
}


def _floor_divide(b: Builder, lhs: Index, rhs: Index) -> Index:
    if isinstance(rhs, int) and rhs > 0:
        if isinstance(lhs, int):
            return lhs // rhs
        if rhs.bit_count() == 1:
            return b.apply("ashr", lhs, b.value(rhs.bit_length() - 1))
    return divide_rounding(b, b.value(lhs), b.value(rhs), up=False)


def _remainder(b: Builder, lhs: Index, rhs: Index, quotient: Index | None = None) -> Index:
    if isinstance(rhs, int) and rhs > 0 and rhs.bit_count() == 1 and not isinstance(lhs, int):
        return b.apply("and", lhs, b.value(rhs - 1))
    quotient = _floor_divide(b, lhs, rhs) if quotient is None else quotient
    return b.sub(lhs, b.mul(quotient, rhs, exact=False))


def _combine(b: Builder, kind: AffineBinaryOpKind, lhs: Index, rhs: Index) -> Index:
    match kind:
        case AffineBinaryOpKind.Add:
            return b.add(lhs, rhs, exact=False)
        case AffineBinaryOpKind.Mul:
            return b.mul(lhs, rhs, exact=False)
        case AffineBinaryOpKind.Mod:
            return _remainder(b, lhs, rhs)
        case AffineBinaryOpKind.FloorDiv:
            return _floor_divide(b, lhs, rhs)
        case AffineBinaryOpKind.CeilDiv:
            return divide_rounding(b, b.value(lhs), b.value(rhs), up=True)


def _evaluate(
    t: Translator,
    space: AffineMap | AffineSet,
    expressions: Sequence[AffineExpr],
    operands: Sequence[SSAValue],
) -> list[Index]:
    if len(operands) != space.num_dims + space.num_symbols:
        raise Unsupported("needs one operand per dimension and symbol of its map or set")
    inputs = t.indices(operands)
    values: list[Index] = []
    # A long sum is a deep tree, so this does not recurse.
    pending: list[AffineExpr | AffineBinaryOpKind] = list(reversed(expressions))
    while pending:
        match item := pending.pop():
            case AffineBinaryOpExpr():
                pending += [item.kind, item.rhs, item.lhs]
            case AffineBinaryOpKind():
                rhs = values.pop()
                values.append(_combine(t.b, item, values.pop(), rhs))
            case AffineConstantExpr():
                values.append(item.value)
            case AffineDimExpr():
                values.append(inputs[item.position])
            case AffineSymExpr():
                values.append(inputs[space.num_dims + item.position])
            case _:
                raise Unsupported(f"has the unknown expression {item}")
    return values


def _results(t: Translator, op: Operation, operands: Values, name: str = "map") -> list[Index]:
    map = op.get_attr_or_prop(name)
    if not isinstance(map, AffineMapAttr):
        return t.indices(operands)
    return _evaluate(t, map.data, map.data.results, operands)


def _extreme(b: Builder, name: str, values: Sequence[Index]) -> SSAValue:
    if not values:
        raise Unsupported("needs a map with at least one result")
    return reduce(lambda lhs, rhs: b.apply(name, lhs, rhs), map(b.value, values))


@RULES("affine.apply", "affine.min", "affine.max")
def _apply(t: Translator, op: Operation) -> Results:
    name = "intr.smax" if op.name == "affine.max" else "intr.smin"
    return [(_extreme(t.b, name, _results(t, op, op.operands)),)]


@RULES("affine.linearize_index")
def _linearize(t: Translator, op: LinearizeIndexOp) -> Results:
    b, (result, *indices), basis = t.b, t.indices(op.multi_index), t.indices(op.mixed_basis)
    for index, extent in zip(indices, basis[len(basis) - len(indices) :], strict=True):
        result = b.add(b.mul(result, extent, exact=False), index, exact=False)
    return [(b.value(result),)]


@RULES("affine.delinearize_index")
def _delinearize(t: Translator, op: DelinearizeIndexOp) -> Results:
    b, rest, basis = t.b, t.index(op.linear_index), t.indices(op.mixed_basis)
    indices: list[Index] = []
    for extent in basis[::-1][: len(op.results) - 1]:
        quotient = _floor_divide(b, rest, extent)
        indices.append(_remainder(b, rest, extent, quotient))
        rest = quotient
    return [(b.value(index),) for index in (rest, *reversed(indices))]


@RULES("affine.load")
def _load(t: Translator, op: affine.LoadOp) -> Results:
    return load_element(t.b, t.buffer(op.memref), _results(t, op, op.indices), op.result.type)


@RULES("affine.store")
def _store(t: Translator, op: affine.StoreOp) -> None:
    store_element(t, op.value, t.buffer(op.memref), _results(t, op, op.indices))


@RULES("affine.vector_load")
def _vector_load(t: Translator, op: affine.VectorLoadOp) -> Results:
    return read_whole(t, op.memref, _results(t, op, op.indices), op.result.type)


@RULES("affine.vector_store")
def _vector_store(t: Translator, op: affine.VectorStoreOp) -> None:
    write_whole(t, op.value, op.memref, _results(t, op, op.indices))


@RULES("affine.for")
def _for(t: Translator, op: affine.ForOp) -> Results:
    b, types, step = t.b, op.result_types, op.step.value.data
    if step <= 0 or tuple(value.type for value in op.inits) != tuple(types):
        raise Unsupported("needs a positive step, and an initial value for each result")
    start = _extreme(b, "intr.smax", _results(t, op, op.lowerBoundOperands, "lowerBoundMap"))
    stop = _extreme(b, "intr.smin", _results(t, op, op.upperBoundOperands, "upperBoundMap"))

    def body(index: SSAValue, *carried: SSAValue) -> Values:
        arguments = [(index,), *from_parts(carried, types)]
        return to_parts(b, t.region(op.body, arguments, "affine.yield", types), types)

    return from_parts(b.loop(stop, body, t.parts(op.inits), start=start, step=step), types)


@RULES("affine.parallel")
def _parallel(t: Translator, op: affine.ParallelOp) -> Results:
    """The iterations run in order, as those of `scf.parallel` do."""
    b, types, kinds = t.b, op.result_types, parallel_reductions(op)

    def bound(name: str, map: AffineMap, operands: Values) -> SSAValue:
        return _extreme(b, name, _evaluate(t, map, map.results, operands))

    ranges = [
        (bound("intr.smax", *start), bound("intr.smin", *stop), step)
        for start, stop, step in parallel_ranges(op)
    ]
    if any(step <= 0 for *_, step in ranges):
        raise Unsupported("needs positive steps")

    def nest(point: Values, *totals: SSAValue) -> Values:
        def inner(index: SSAValue, *carried: SSAValue) -> Values:
            return nest([*point, index], *carried)

        if len(point) < len(ranges):
            start, stop, step = ranges[len(point)]
            return b.loop(stop, inner, totals, start=start, step=step)
        parts = to_parts(b, t.region(op.body, [(i,) for i in point], "affine.yield", types), types)
        return [combine(t, op, *each) for each in zip(kinds, types, totals, parts, strict=True)]

    def first(kind: str, type: Attribute) -> SSAValue:
        assert isa(type, AnyFloat | IntegerType)
        return constant(b, identity(kind, type.bitwidth), type)

    return from_parts(nest([], *map(first, kinds, types)), types)


@RULES("affine.if")
def _if(t: Translator, op: affine.IfOp) -> Results:
    b, types, space = t.b, op.result_types, op.condition.data
    differences = _evaluate(t, space, [c.lhs - c.rhs for c in space.constraints], op.args)
    holds = b.all(
        b.compare(_RELATIONS[constraint.kind], b.value(difference), b.value(0))
        for constraint, difference in zip(space.constraints, differences, strict=True)
    )
    parts = b.if_else(
        holds,
        lambda: to_parts(b, t.region(op.then_region, (), "affine.yield", types), types),
        lambda: to_parts(b, t.region(op.else_region, (), "affine.yield", types), types),
    )
    return from_parts(parts, types)


@RULES("affine.dma_start", "memref.dma_start")
def _transfer(t: Translator, op: Operation) -> None:
    """The transfer is done at once."""
    b, transfer = t.b, transfer_of(op)
    places, count = [transfer.places[side] for side in ("src", "dst")], t.index(transfer.size)
    element = t.buffer(places[0].buffer).element
    source, dest = (
        t.buffer(buffer).address(b, _evaluate(t, map, map.results, operands))
        for buffer, map, operands in places
    )
    if not transfer.runs:
        return b.move(dest, source, count, element)
    distance, length = t.indices(transfer.runs)
    read, written = (distance, length) if transfer.source_is_slower else (length, distance)
    with b.for_(b.apply("sdiv", count, length)) as run:
        new = b.advance(dest, b.mul(run, written), element)
        b.move(new, b.advance(source, b.mul(run, read), element), length, element)


@RULES("affine.dma_wait", "memref.dma_wait")
def _wait(t: Translator, op: Operation) -> None:
    pass
