"""Rewrites on tensors that keep the meaning, and leave the planner fewer cases and conflicts."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import cf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    IntegerAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, Region, SSAValue, Use
from xdsl.rewriter import InsertPoint
from xdsl.utils.type import have_compatible_shape

from pcf_xdsl.analysis import is_pure
from pcf_xdsl.analysis.behavior import is_tensor as is_any_tensor
from pcf_xdsl.analysis.coverage import covers
from pcf_xdsl.analysis.lifetimes import users_up_to
from pcf_xdsl.analysis.slices import Indices, Slice, are_apart, slice_of
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import sizes_of, static_shape
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.support.carried import drop_results, set_last_operands
from pcf_xdsl.support.cfg import block_of, new_block
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import reverse_post_order
from pcf_xdsl.support.mixed import Mixed, constant_of, split_mixed
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.pcf_bufferize.decompositions import blank, decompose
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    Reshape,
    Subview,
    is_tensor,
    tensor_type,
)
from pcf_xdsl.transforms.pcf_bufferize.roles import View, is_undefined, role_of, trait_of
from pcf_xdsl.transforms.pcf_bufferize.teams import is_shared_by_workers

_VIEWS = frozenset(
    f"tensor.{name}" for name in ("cast", "collapse_shape", "expand_shape", "extract_slice")
)


def _on_ranked_tensors(module: Operation) -> list[Operation]:
    found: list[Operation] = []
    for op in walk(module):
        types = [v.type for v in (*op.operands, *op.results) if is_any_tensor(v.type)]
        if types and all(map(is_tensor, types)):
            found.append(op)
    return found


def prepare(module: Operation) -> dict[SSAValue, SSAValue]:
    """Returns a `tensor.empty` for each result of a `Bufferizable` op that updates no operand."""
    for op in walk(module):
        for region in op.regions:
            _erase_unreachable(region)
    for op in [op for op in walk(module) if op.name == "tensor.cast"]:
        _keep_rank(op)
    for op in _on_ranked_tensors(module):
        decompose(op)
    blanks: dict[SSAValue, SSAValue] = {}
    for op in _on_ranked_tensors(module):
        if op.parent is None:
            continue
        if op.name in _VIEWS or op.name == "tensor.dim":
            _fold_undefined(op)
        elif op.name == "tensor.insert_slice":
            if op.operands[0].type == op.operands[1].type and _is_static(op.operands[0]):
                _fold_whole_insertion(op)
        elif op.name in ("affine.for", "scf.for", "scf.while"):
            _bypass_unchanged(op)
        elif isinstance(op, cf.ConditionalBranchOp):
            _pass_tensors_after_branching(op)
        elif isinstance(op, pcf.YieldOp):
            _move_initializer_out(op)
        elif isinstance(op, ForallOp):
            _read_own_tiles_of_forall(op)
        elif isinstance(op, pcf.ParallelOp):
            _tie_tensors(op)
            if isinstance(op, pcf.LoopOp):
                _read_own_tiles_of_loop(op)
        elif (trait := trait_of(op)) is not None:
            code = Code.before(op)
            for result in [r for r in op.results if is_tensor(r.type)][len(trait.updates) :]:
                sizes = trait.result_sizes(op, result, code.builder)
                blanks[result] = code.value(tensor.EmptyOp(sizes, result.type))
    return blanks


def _is_static(value: SSAValue) -> bool:
    return DYNAMIC_INDEX not in tensor_type(value).get_shape()


def _erase_unreachable(region: Region) -> None:
    """Such blocks may use a value before it is defined."""
    if region.first_block is not region.last_block:
        dead = set(region.blocks).difference(reverse_post_order(region))
        for block in dead:
            region.detach_block(block).drop_all_references()


def _keep_rank(cast: Operation) -> None:
    """The ops that take a tensor of any rank can as well take the ranked one that it came from."""
    (source,), (result,) = cast.operands, cast.results
    if is_tensor(source.type) and not isinstance(result.type, TensorType):
        for use in list(result.uses):
            user = use.operation
            if user.name in ("tensor.cast", "tensor.dim", "tensor.rank", "tensor.reshape"):
                type = user.results[0].type
                is_ranked_cast = user.name == "tensor.cast" and is_tensor(type)
                if not is_ranked_cast or have_compatible_shape(source.type, type):
                    user.operands[use.index] = source
        if result.first_use is None:
            rewriter_at(cast).erase(cast)


def _fold_undefined(op: Operation) -> None:
    """A view of a `tensor.empty` is another one."""
    source = op.operands[0].owner
    if not isinstance(source, tensor.EmptyOp):
        return
    dynamic, code = iter(source.dynamic_sizes), Code.before(op)
    shape = source.tensor.type.get_shape()
    sizes: Sequence[Mixed] = [next(dynamic) if size == DYNAMIC_INDEX else size for size in shape]
    match role_of(op, {}):
        case View(Subview(slice=slice, kept=kept)):
            sizes = [slice.sizes[dimension] for dimension in kept]
        case View(Reshape(groups=groups, sizes=None)):
            sizes = [code.product(sizes[dimension] for dimension in group) for group in groups]
        case View(Reshape(sizes=expanded)):
            sizes = expanded or ()
        case View():
            pass
        case _:
            position = [code.compare(op.operands[1], "eq", d) for d in range(len(sizes))]
            size: Mixed = 0
            for is_there, candidate in zip(position, sizes, strict=True):
                size = size if is_there is False else code.select(is_there, candidate, size)
            rewriter_at(op).replace(op, [], [code.index(size)])
            return
    rewriter_at(op).replace(op, [], [blank(code, op.results[0].type, sizes)])


def _fold_whole_insertion(op: Operation) -> None:
    if all(constant_of(stride) == 1 for stride in slice_of(op).strides):
        rewriter_at(op).replace(op, [], [op.operands[0]])


def _bypass_unchanged(loop: Operation) -> None:
    """A tensor that each round passes on as it is need not be carried."""
    first, last = loop.regions[0].block, loop.regions[-1].block
    condition, end = first.last_op, last.last_op
    assert condition is not None and end is not None
    for slot in range(-len(end.operands), 0):
        init, argument, inner = loop.operands[slot], first.args[slot], end.operands[slot]
        if not (is_tensor(init.type) and isinstance(inner, BlockArgument) and inner.block is last):
            continue
        place = inner.index - len(last.args)
        if argument is not (inner if first is last else condition.operands[place]):
            continue
        passing = {loop: slot, end: slot} | ({} if first is last else {condition: place})
        for op, position in passing.items():
            number = len(op.operands) + position
            set_last_operands(op, [*op.operands[:number], *op.operands[number + 1 :]])
        result = loop.results[place]
        for old in (argument, inner, result):
            old.replace_all_uses_with(init)
        drop_results(loop, [result])
        for old in dict.fromkeys((argument, inner)):
            old.block.erase_arg(old)


def _pass_tensors_after_branching(op: cf.ConditionalBranchOp) -> None:
    """A copy that one edge needs is then made only on that edge, and not in each round."""
    block, edges = block_of(op), [list(op.then_arguments), list(op.else_arguments)]
    assert block.parent is not None
    for number, values in enumerate(edges):
        if any(is_tensor(value.type) for value in values):
            between, jump = new_block((), op.location), cf.BranchOp(op.successors[number], *values)
            jump.location = op.location
            between.add_op(jump)
            block.parent.insert_block_after(between, block)
            op.successors[number] = between
            values.clear()
    op.operands = [op.cond, *edges[0], *edges[1]]
    op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [1, *map(len, edges)])


def _move_initializer_out(last: pcf.YieldOp) -> None:
    """Tensors are made before the op, where their buffers can be freed after it."""
    op = last.parent_op()
    assert isinstance(op, pcf.GenericOp)
    if is_shared_by_workers(op) and not all(map(is_pure, op.initializer.ops)):
        raise OpError(
            last,
            f"gives a tensor to workers of {op.scope} that already run, from an initializer with "
            "effects; compute the tensor before the op",
        )
    for argument, value in zip(op.leading_args, last.operands, strict=True):
        argument.replace_all_uses_with(value)
        op.entry.erase_arg(argument)
    op.num_leading_args = IntegerAttr(0, i64)
    block, rewriter = op.initializer.block, rewriter_at(op)
    rewriter.erase(last)
    rewriter.inline_block(block, InsertPoint.before(op))


def _tie_tensors(op: pcf.ParallelOp) -> None:
    """An untied tensor result starts as a `tensor.empty`."""
    code, outs = Code.before(op), list(op.outs)
    for number, out in enumerate(outs):
        if isinstance(out, pcf.Untied) and is_tensor(out.type):
            outs[number] = code.value(tensor.EmptyOp(out.sizes, out.type))
    inits = [out for out in outs if isinstance(out, SSAValue)]
    sizes = [size for out in outs if isinstance(out, pcf.Untied) for size in out.sizes]
    groups = [op.counts, inits, sizes] if isinstance(op, pcf.LoopOp) else [inits, sizes]
    op.operands = [value for group in groups for value in group]
    op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [*map(len, groups)])
    op.is_tied = ArrayAttr(BoolAttr.from_bool(isinstance(out, SSAValue)) for out in outs)


def _read_own_tiles_of_forall(op: ForallOp) -> None:
    """Afterwards a shared output is used only to read an iteration's own tile, and to write it."""
    variables = [*zip(op.induction_variables, op.mixed_steps, strict=True)]
    for number, output in enumerate(op.shared_out_arguments):
        init = op.shared_outs[number]
        writes = [
            write
            for write in op.terminator.region.ops
            if write.name == "tensor.parallel_insert_slice" and write.operands[1] is output
        ]
        for use in list(output.uses):
            if use.index != 1 or use.operation not in writes:
                use.operation.operands[use.index] = init
        _read_own_tiles(op, variables, init, output, writes)
        if all(use.operation in writes for use in output.uses):
            _forget_covered_init(op, number, len(op.operands) - len(op.results) + number)
    # Only until they are rewritten: a store must be in the block that computes its source.
    for write in list(op.terminator.region.ops):
        if write.name == "tensor.parallel_insert_slice":
            write.detach()
            op.body.block.insert_op_before(write, op.terminator)


def _read_own_tiles_of_loop(op: pcf.LoopOp) -> None:
    pairs = zip(op.indices, op.counts, strict=True)
    variables = [(index, 1) for index, count in pairs if constant_of(count) != 1]
    position = len(op.counts) - 1
    for number, (init, reference) in enumerate(zip(op.outs, op.refs, strict=True)):
        position += isinstance(init, SSAValue)
        users = [use.operation for use in reference.uses]
        writes = [user for user in users if not isinstance(user, pcf.ReadSliceOp)]
        are_slices = all(isinstance(write, pcf.WriteSliceOp) for write in writes)
        if are_slices and isinstance(init, SSAValue) and is_tensor(init.type):
            _read_own_tiles(op, variables, init, reference, writes)
            if all(use.operation in writes for use in reference.uses):
                _forget_covered_init(op, number, position)


def _forget_covered_init(loop: Operation, result: int, operand: int) -> None:
    """Where the iterations overwrite all of a result, its init gives only the shape."""
    init = loop.operands[operand]
    if is_undefined(init):
        return
    rewriter, made = rewriter_at(loop), list[Operation]()
    rewriter.operation_insertion_handler.append(made.append)
    sizes = sizes_of(code := Code(rewriter), init)
    if covers(loop.results[result], sizes):
        loop.operands[operand] = blank(code, init.type, sizes)
    else:
        for op in reversed(made):
            rewriter.erase(op)


def _read_own_tiles(
    loop: Operation,
    variables: Sequence[tuple[SSAValue, Mixed]],
    init: SSAValue,
    output: SSAValue,
    writes: Sequence[Operation],
) -> None:
    """Read from the output what only this iteration will write, so that the init is not needed."""
    uses = [
        use for use in init.uses if use.operation is not loop and loop.is_ancestor(use.operation)
    ]
    if not uses or not writes or is_undefined(init):
        return
    indices, body, tile = Indices(), loop.regions[0].block, slice_of(writes[0])
    box = indices.box(tile)
    if any(indices.box(slice_of(write)) != box for write in writes):
        return
    if not are_apart(indices, loop, variables, tile):
        return
    position = {op: number for number, op in enumerate(body.ops)}

    def time(op: Operation) -> int:
        return position[[*users_up_to(op, body)][-1]]

    for use in uses:
        reader, part = use.operation, _part_read(use)
        if part and box.contains(indices.box(part)) and time(reader) < min(map(time, writes)):
            _read_from(reader, use.index, output, part)


def _part_read(use: Use) -> Slice | None:
    op: Any = use.operation
    if op.name == "tensor.extract_slice":
        return slice_of(op)
    if op.name == "tensor.extract":
        return Slice(op.indices, [1] * len(op.indices), [1] * len(op.indices))
    if op.name == "vector.transfer_read" and op.permutation_map.data.is_minor_identity():
        lanes, rank = op.result.type, len(op.indices)
        is_inside = all(flag.value.data for flag in op.in_bounds)
        if is_inside and op.mask is None and not lanes.get_num_scalable_dims():
            sizes = [1] * (rank - lanes.get_num_dims()) + [*lanes.get_shape()]
            return (
                None
                if op.parent_op().name == "vector.mask"
                else Slice(op.indices, sizes, [1] * rank)
            )
    return None


def _sliced(code: Code, source: SSAValue, part: Slice, type: Attribute) -> SSAValue:
    split = [split_mixed(values) for values in part]
    names = ("static_offsets", "static_sizes", "static_strides")
    return code.value(
        tensor.ExtractSliceOp.build(
            operands=[source, *(dynamic for _, dynamic in split)],
            properties={name: static for name, (static, _) in zip(names, split, strict=True)},
            result_types=[type],
        )
    )


def _read_from(reader: Operation, operand: int, output: SSAValue, part: Slice) -> None:
    code, rank = Code.before(reader), len(part.sizes)
    type = TensorType(tensor_type(reader.operands[operand]).element_type, static_shape(part.sizes))
    if isinstance(output.type, pcf.SRefType):
        piece = code.value(pcf.ReadSliceOp(output, type, *part))
    else:
        piece = _sliced(code, output, part, type)
    if reader.name != "tensor.extract_slice":
        reader.operands = [piece, *[code.index(0)] * rank, *reader.operands[1 + rank :]]
        return
    if (wanted := reader.results[0].type) != type:
        piece = _sliced(code, piece, Slice([0] * rank, part.sizes, [1] * rank), wanted)
    rewriter_at(reader).replace(reader, [], [piece])
