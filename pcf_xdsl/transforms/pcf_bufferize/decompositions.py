"""Ops that the planner need not know, written with those that it does."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    i1,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.traits import ConstantLike
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import filled, inserted, sizes_of
from pcf_xdsl.dialects.extensions import bufferization
from pcf_xdsl.dialects.extensions import tensor as more_tensor
from pcf_xdsl.dialects.extensions.linalg import PackOp, UnpackOp, make_generic
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, constant_of, merge_mixed, split_mixed
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.lower_linalg import decompose as decompose_composite
from pcf_xdsl.transforms.lower_linalg.scan import scan_loops
from pcf_xdsl.transforms.pcf_bufferize.layouts import is_tensor, tensor_type
from pcf_xdsl.transforms.pcf_bufferize.placement import stated_space

Rule = Callable[[Any, Code], Values | None]
"""Builds the values for an op's results before it, or gives None to leave the op."""


def blank(code: Code, type: Attribute, sizes: Sequence[Mixed]) -> SSAValue:
    """A `tensor.empty` of `type`, from all its sizes."""
    assert isa(type, TensorType)
    pairs = zip(sizes, type.get_shape(), strict=True)
    dynamic = [code.index(size) for size, stated in pairs if stated == DYNAMIC_INDEX]
    return code.value(tensor.EmptyOp(dynamic, type))


def cast_to(code: Code, value: SSAValue, type: Attribute) -> SSAValue:
    if value.type == type:
        return value
    return code.value(tensor.CastOp.create(operands=[value], result_types=[type]))


def _generated(code: Code, into: SSAValue, element: Callable[[Code, Values], SSAValue]) -> SSAValue:
    rank = tensor_type(into).get_num_dims()

    def body(builder: Builder, _: Values) -> Values:
        position = [builder.insert(linalg.IndexOp(loop)).result for loop in range(rank)]
        return [element(Code(builder), position)]

    return code.value(make_generic([], [into], [AffineMap.identity(rank)], body))


def _from_body(code: Code, into: SSAValue, body: Region) -> SSAValue:
    *others, last = body.block.ops
    (value,) = last.operands
    if value.owner is not body.block and all(op.has_trait(ConstantLike) for op in others):
        for op in others:
            code.insert(body.block.detach_op(op))
        return filled(code, value, into)
    return _generated(code, into, lambda inner, position: inner.inline(body, position)[0])


def _generate(op: more_tensor.GenerateOp, code: Code) -> Values:
    return [_from_body(code, code.value(tensor.EmptyOp(op.operands, op.result.type)), op.body)]


def _splat(op: tensor.SplatOp, code: Code) -> Values:
    return [filled(code, op.input, code.value(tensor.EmptyOp(op.dynamicSizes, op.result.type)))]


def _from_elements(op: tensor.FromElementsOp, code: Code) -> Values:
    result, shape = code.value(tensor.EmptyOp((), op.result.type)), op.result.type.get_shape()
    for number, element in enumerate(op.elements):
        position = code.indices(code.delinearize(number, shape))
        result = code.value(tensor.InsertOp(element, result, position))
    return [result]


def _pad(op: tensor.PadOp, code: Code) -> Values:
    low, high = merge_mixed(op.static_low, op.low), merge_mixed(op.static_high, op.high)
    if (least := min((constant_of(amount) or 0 for amount in (*low, *high)), default=0)) < 0:
        raise OpError(op, f"pads by {least}; to crop, pad by 0 and use tensor.extract_slice")
    sizes = sizes_of(code, op.source)
    padded = [code.sum(terms) for terms in zip(low, sizes, high, strict=True)]
    whole = _from_body(code, blank(code, op.result.type, padded), op.region)
    return [inserted(code, op.source, whole, low, sizes)]


def _concat(op: tensor.ConcatOp, code: Code) -> Values:
    dimension, pieces = op.dim.value.data, [sizes_of(code, piece) for piece in op.inputs]
    sizes = list(pieces[0])
    sizes[dimension] = code.sum(piece[dimension] for piece in pieces)
    result = blank(code, op.result.type, sizes)
    offsets: list[Mixed] = [0] * len(sizes)
    for value, piece in zip(op.inputs, pieces, strict=True):
        result = inserted(code, value, result, offsets, piece)
        offsets[dimension] = code.add(offsets[dimension], piece[dimension])
    return [result]


def _groups(rank: int) -> Attribute:
    """All dimensions in one group."""
    return ArrayAttr([ArrayAttr(IntegerAttr(d, i64) for d in range(rank))] if rank else [])


def _as_index(code: Code, value: SSAValue) -> SSAValue:
    is_index = isinstance(value.type, IndexType)
    return value if is_index else code.value(arith.IndexCastOp(value, IndexType()))


def _extract(code: Code, source: SSAValue, position: Sequence[Mixed]) -> SSAValue:
    element = tensor_type(source).element_type
    return code.value(tensor.ExtractOp(source, code.indices(position), element))


def _reshape(op: tensor.ReshapeOp, code: Code) -> Values:
    """Through one dimension."""
    source, result = tensor_type(op.source), op.result.type

    def flat(type: TensorType[Attribute]) -> TensorType[Attribute]:
        is_static = DYNAMIC_INDEX not in type.get_shape()
        return TensorType(type.element_type, [type.element_count() if is_static else DYNAMIC_INDEX])

    def reshaped(value: SSAValue, type: TensorType[Attribute], sizes: Sequence[Mixed]) -> SSAValue:
        ranks = tensor_type(value).get_num_dims(), type.get_num_dims()
        if ranks[0] == ranks[1]:
            return value
        properties = {"reassociation": _groups(max(ranks) if min(ranks) else 0)}
        if ranks[0] > ranks[1]:
            return code.value(
                tensor.CollapseShapeOp.create(
                    operands=[value], result_types=[type], properties=properties
                )
            )
        properties["static_output_shape"], dynamic = split_mixed(sizes)
        return code.value(
            more_tensor.ExpandShapeOp.create(
                operands=[value, *dynamic], result_types=[type], properties=properties
            )
        )

    sizes = [
        _as_index(code, _extract(code, op.shape, [d])) if size == DYNAMIC_INDEX else size
        for d, size in enumerate(result.get_shape())
    ]
    row = cast_to(code, reshaped(op.source, flat(source), [1]), flat(result))
    return [reshaped(row, result, sizes)]


def _in_whole(
    code: Code, op: Any, whole: SSAValue, picked: Sequence[int], position: Values
) -> list[SSAValue]:
    """The element of a gather's source, or a scatter's dest, for an element of its slices."""
    rank, outer = tensor_type(whole).get_num_dims(), tensor_type(op.indices).get_num_dims() - 1
    inner = iter(position[outer:])
    has_all = len(position) - outer == rank
    result: list[SSAValue] = []
    for dimension in range(rank):
        index = next(inner) if has_all or dimension not in picked else None
        if dimension in picked:
            entry = [*position[:outer], picked.index(dimension)]
            index = _as_index(code, _extract(code, op.indices, entry))
        assert index is not None
        result.append(index)
    return result


def _gather(op: more_tensor.GatherOp, code: Code) -> Values:
    picked, outer = op.gather_dims.get_values(), sizes_of(code, op.indices)[:-1]
    inner = [1 if d in picked else size for d, size in enumerate(sizes_of(code, op.source))]
    if len(outer) + len(inner) != op.result.type.get_num_dims():
        inner = [size for d, size in enumerate(inner) if d not in picked]

    def element(code: Code, position: Values) -> SSAValue:
        return _extract(code, op.source, _in_whole(code, op, op.source, picked, position))

    return [_generated(code, blank(code, op.result.type, [*outer, *inner]), element)]


def _scatter(op: more_tensor.ScatterOp, code: Code) -> Values:
    def put(position: Values, carried: Values) -> Values:
        place = _in_whole(code, op, op.dest, op.scatter_dims.get_values(), position)
        return [code.value(tensor.InsertOp(_extract(code, op.source, position), carried[0], place))]

    return code.nest(sizes_of(code, op.source), [op.dest], put)


def _elementwise(op: Operation, code: Code, kind: type[Operation] | None = None) -> Values:
    inputs = [operand for operand in op.operands if is_tensor(operand.type)]
    sizes = sizes_of(code, inputs[0])
    outputs = [blank(code, type, sizes) for type in op.result_types]

    def body(builder: Builder, elements: Values) -> Values:
        element_of = dict(zip(inputs, elements, strict=False))
        scalar = (kind or type(op)).create(
            operands=[element_of.get(operand, operand) for operand in op.operands],
            result_types=[tensor_type(result).element_type for result in op.results],
            properties=op.properties,
            location=op.location,
        )
        return builder.insert(scalar).results

    maps = [AffineMap.identity(len(sizes))] * (len(inputs) + len(outputs))
    return code.insert(make_generic(inputs, outputs, maps, body)).results


def _bitcast(op: Operation, code: Code) -> Values | None:
    elements = [tensor_type(value).element_type for value in (*op.operands, *op.results)]
    if any(isinstance(e, IntegerType) and e != IntegerType(e.bitwidth) for e in elements):
        return None
    return _elementwise(op, code, arith.BitcastOp)


def _select(op: arith.SelectOp, code: Code) -> Values:
    if op.cond.type != i1:
        return _elementwise(op, code)
    return code.if_else(op.cond, lambda: [op.lhs], lambda: [op.rhs])


def _alloc_tensor(op: Any, code: Code) -> Values | None:
    """A copy of a value is that value, unless it must be in another memory space."""
    if op.copy is None:
        return None
    if stated_space(op.tensor) is None:
        return [op.copy]
    sizes = [size for size in sizes_of(code, op.copy) if isinstance(size, SSAValue)]
    new = code.insert(bufferization.AllocTensorOp(op.tensor.type, sizes))
    new.attributes["memory_space"] = stated_space(op.tensor) or new.attributes["memory_space"]
    return code.insert(
        bufferization.MaterializeInDestinationOp.create(
            operands=[op.copy, new.tensor], result_types=[op.tensor.type]
        )
    ).results


def _mask(op: Any, code: Code) -> Values | None:
    """A transfer takes the mask itself, so that a copy can go before it."""
    transfer = op.masked
    if transfer is None or transfer.name != "vector.transfer_write" or transfer.mask is not None:
        return None
    *sizes, _ = transfer.properties["operandSegmentSizes"].get_values()
    transfer.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [*sizes, 1])
    transfer.operands = [*transfer.operands, op.mask]
    transfer.detach()
    return code.insert(transfer).results


_RULES: dict[str, Rule] = {
    "arith.constant": lambda op, code: None,
    "arith.select": _select,
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.dealloc_tensor": lambda op, code: (),
    "tensor.bitcast": _bitcast,
    "tensor.concat": _concat,
    "tensor.from_elements": _from_elements,
    "tensor.gather": _gather,
    "tensor.generate": _generate,
    "iree_linalg_ext.scan": scan_loops,
    "tensor.pad": _pad,
    "tensor.rank": lambda op, code: [code.index(op.tensor.type.get_num_dims())],
    "tensor.reshape": _reshape,
    "tensor.scatter": _scatter,
    "tensor.splat": _splat,
    "vector.mask": _mask,
}


def decompose(op: Operation) -> None:
    """Replace `op`, which has ranked tensors, if it is one of these ops."""
    if isinstance(op, PackOp | UnpackOp):
        # MLIR 22 has them only on tensors.
        decompose_composite(op, rewriter_at(op))
        return
    is_arithmetic = op.name.startswith(("arith.", "math.")) and all(map(is_tensor, op.result_types))
    if (rule := _RULES.get(op.name, _elementwise if is_arithmetic else None)) is not None:
        rewriter = rewriter_at(op)
        if (values := rule(op, Code(rewriter))) is not None:
            rewriter.replace(op, [], values)
