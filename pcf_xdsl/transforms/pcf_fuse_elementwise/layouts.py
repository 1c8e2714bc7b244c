"""Rewrites that move transposes and reshapes to where structured ops are best served."""

from collections.abc import Sequence

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    TensorType,
    i64,
)
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from pcf_xdsl.analysis.structured import filler, is_copy, is_elementwise
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import empty, empty_like, filled, sizes_of
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, plain_dims, shape_of
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.tiling.bodies import NewGeneric, own_point, reached, round_at
from pcf_xdsl.transforms.tiling.passes import refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import extent

Groups = Sequence[Sequence[int]]

_SHORT_ROW = 64


def reassociation(op: tensor.ExpandShapeOp | tensor.CollapseShapeOp) -> Groups:
    return [[dim.value.data for dim in group] for group in op.reassociation]


def reduce_into_transposes(views: Sequence[Structured]) -> None:
    """A reduction whose result is only transposed writes it in that order in the first place."""
    ops: set[Operation] = {view.op for view in views}
    for view in views:
        if view.op.parent is None or not is_copy(view):
            continue
        source = refreshed(view).inputs[0]
        if not (source.has_one_use() and isinstance(source.owner, Operation)):
            continue
        maker = structured(source.owner) if source.owner in ops else None
        if maker is None or len(maker.outputs) > 1 or is_elementwise(maker):
            continue
        if maker.op.parent is view.op.parent and (scalar := filler(*maker.outputs)) is not None:
            code, point = Code.before(view.op), own_point(maker.num_loops)
            place = reached(view.maps[1], round_at(view.maps[0], maker.maps[-1].results))
            init = filled(code, scalar, empty_like(code, view.op.results[0]))
            sizes = [extent(code, maker, loop) for loop in range(maker.num_loops)]
            new = NewGeneric(code, sizes, [init], [place])
            arguments = [*new.inputs_of(maker, point), *new.accumulators]
            replace(view.op, new.finish(new.run(maker, point, arguments)).results)


def lift_expansions(views: Sequence[Structured]) -> None:
    """An op whose result others read only in a wider shape gets loops of that shape.

    Its operands are expanded instead, so the reshape moves to the start of a chain. The last
    dimension of its largest operands is left whole, since the vectors lie along it.
    """
    for view in reversed(views):
        if view.op.parent is None or len(view.outputs) > 1:
            continue
        users = [use.operation for use in view.op.results[0].uses]
        expansions = [op for op in users if isinstance(op, tensor.ExpandShapeOp)]
        forms = {(op.result.type, op.reassociation) for op in expansions}
        if len(forms) != 1 or len(expansions) < len(users):
            continue
        view, shape = refreshed(view), shape_of(expansions[0].result)
        if DYNAMIC_INDEX in shape or any(plain_dims(map) is None for map in view.maps):
            continue
        parts = ([shape[dim] for dim in group] for group in reassociation(expansions[0]))
        split = dict(zip(plain_dims(view.maps[-1]) or (), parts, strict=True))
        changed = {AffineDimExpr(loop) for loop, sizes in split.items() if _is_split(sizes)}
        rank = max(len(map.results) for map in view.maps)
        if (
            changed
            and not any(map.results[-1] in changed for map in view.maps if len(map.results) == rank)
            and any(structured(use.operation) for op in expansions for use in op.result.uses)
            and (wide := _widen(view, split))
        ):
            for op in expansions:
                replace(op, wide)


def sink_collapses(views: Sequence[Structured]) -> None:
    """An op that reads the collapsed result of an elementwise op gets loops of the wider shape.

    Its own results are collapsed instead, so the reshape moves to the end of a chain.
    """
    for view in views:
        if view.op.parent is None or None in view.loop_sizes():
            continue
        if any(plain_dims(map) is None for map in view.maps):
            continue
        view = refreshed(view)
        for input, map in zip(view.inputs, view.maps, strict=False):
            if parts := _split_sizes(input):
                _widen(view, dict(zip(plain_dims(map) or (), parts, strict=True)))
                break


def flatten_short_rows(views: Sequence[Structured]) -> None:
    """An elementwise op on short rows that shares its tiles with no other gets one long loop."""
    for view in views:
        if view.op.parent is None or not _is_better_flat(view := refreshed(view)):
            continue
        code, (init,), rank = Code.before(view.op), view.outputs, view.num_loops
        sizes, point = sizes_of(code, init), own_point(1)
        length = code.product(sizes)
        if DYNAMIC_INDEX in shape_of(init):
            length = code.index(length)
        blank = empty(code, [length], element_type(init))
        new = NewGeneric(code, [length], [blank], [point])
        arguments: list[SSAValue | None] = [None] * len(view.operands)
        for position in filter(view.reads, range(len(arguments))):
            if shape_of(operand := view.operands[position]):
                type = TensorType(element_type(operand), shape_of(blank))
                arguments[position] = new.element(_collapsed(code, operand, [rank], type), point)
            else:
                arguments[position] = new.element(operand, ())
        (flat,) = new.finish(new.run(view, point, arguments)).results
        dynamic = [code.index(sizes[d]) for d in range(rank) if shape_of(init)[d] == DYNAMIC_INDEX]
        type, groups = TensorType(element_type(init), shape_of(init)), _groups_attr([rank])
        wide = tensor.ExpandShapeOp(flat, dynamic, groups, shape_of(init), type)
        replace(view.op, [code.value(wide)])


def _is_better_flat(view: Structured) -> bool:
    shape, (result, *_) = shape_of(view.outputs[0]), view.op.results
    read = [i for i, operand in enumerate(view.operands) if view.reads(i) and shape_of(operand)]
    makers = [op for i in read if isinstance(op := view.operands[i].owner, Operation)]
    return (
        is_elementwise(view)
        and len(shape) > 1
        and 0 < shape[-1] < _SHORT_ROW
        and bool(read)
        and all(view.maps[i] == view.maps[-1] for i in read)
        and all(shape_of(view.operands[i]) == shape for i in read)
        and not any(isinstance(op, IndexOp) for op in walk(view.op))
        # A slice would have to be copied, since its rows lie apart.
        and not any(
            structured(op) or "static_offsets" in op.properties
            for op in (*makers, *(use.operation for use in result.uses))
        )
    )


def _split_sizes(value: SSAValue) -> list[list[int]] | None:
    """For each dimension, the sizes that were collapsed into it, if that is worth undoing."""
    op = value.owner
    if not (isinstance(op, tensor.CollapseShapeOp) and isinstance(op.src.owner, Operation)):
        return None
    maker, shape = structured(op.src.owner), shape_of(op.src)
    if maker is None or not is_elementwise(maker) or DYNAMIC_INDEX in shape:
        return None
    parts = [[shape[dim] for dim in group] for group in reassociation(op)]
    return parts if any(map(_is_split, parts)) else None


def _is_split(sizes: Sequence[int]) -> bool:
    return len(sizes) - sizes.count(1) > 1


def _widen(view: Structured, split: dict[int, list[int]]) -> Values:
    """Replace an op of static shapes by one with split loops, and give that one's results."""
    if any(DYNAMIC_INDEX in shape_of(operand) for operand in view.operands):
        return ()
    code, sizes, loops = Code.before(view.op), list[int](), list[range]()
    for loop, size in enumerate(view.loop_sizes()):
        parts = split.get(loop, [size or 0])
        loops.append(range(len(sizes), len(sizes) + len(parts)))
        sizes += parts
    dims = [plain_dims(map) or [] for map in view.maps]
    places = [tuple(AffineDimExpr(i) for loop in used for i in loops[loop]) for used in dims]
    wide = [
        _expanded(code, operand, [[sizes[i] for i in loops[loop]] for loop in used])
        for operand, used in zip(view.operands, dims, strict=True)
    ]
    count = len(view.inputs)
    new = NewGeneric(code, sizes, wide[count:], places[count:])
    inputs = [new.element(wide[i], places[i]) if view.reads(i) else None for i in range(count)]
    point = tuple(
        linearized([AffineDimExpr(i) for i in part], [sizes[i] for i in part]) for part in loops
    )
    op = new.finish(new.run(view, point, [*inputs, *new.accumulators]))
    results = [
        _collapsed(code, result, [len(loops[loop]) for loop in used], old.type)
        for result, used, old in zip(op.results, dims[count:], view.op.results, strict=True)
    ]
    replace(view.op, results)
    return op.results


def linearized(indices: Sequence[AffineExpr], sizes: Sequence[int]) -> AffineExpr:
    first, *rest = indices
    for index, size in zip(rest, sizes[1:], strict=True):
        first = first * size + index
    return first


def _groups_attr(lengths: Sequence[int]) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    dims = iter(range(sum(lengths)))
    return ArrayAttr(
        ArrayAttr(IntegerAttr(next(dims), i64) for _ in range(length)) for length in lengths
    )


def _expanded(code: Code, value: SSAValue, parts: Groups) -> SSAValue:
    shape = tuple(size for sizes in parts for size in sizes)
    if shape == shape_of(value):
        return value
    type, op = TensorType(element_type(value), shape), value.owner
    if isinstance(op, tensor.CollapseShapeOp) and op.src.type == type:
        return op.src
    if isinstance(op, tensor.EmptyOp):
        return code.value(tensor.EmptyOp((), type))
    scalar = filler(value)
    if (splat := splat_of(value)) is not None:
        scalar = code.value(arith.ConstantOp(next(iter(splat.iter_attrs())), element_type(value)))
    if scalar is not None:
        return filled(code, scalar, code.value(tensor.EmptyOp((), type)))
    groups = _groups_attr([len(sizes) for sizes in parts])
    return code.value(tensor.ExpandShapeOp(value, (), groups, shape, type))


def _collapsed(code: Code, value: SSAValue, lengths: Sequence[int], type: Attribute) -> SSAValue:
    if value.type == type:
        return value
    properties = {"reassociation": _groups_attr(lengths)}
    return code.value(
        tensor.CollapseShapeOp(operands=[value], result_types=[type], properties=properties)
    )


def splat_of(value: SSAValue) -> DenseIntOrFPElementsAttr | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseIntOrFPElementsAttr):
        data, size = op.value.data.data, op.value.get_element_type().compile_time_size
        # Shifted by one element, the bytes of a splat are the same.
        return op.value if data and memoryview(data)[size:] == memoryview(data)[:-size] else None
    return None
