"""Making an allocation once, and not in each round of a loop or for each tile."""

from collections import Counter
from collections.abc import Collection, Sequence
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FixedBitwidthType,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    i64,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import is_speculatable

from pcf_xdsl.analysis import Analysis, Effect, Runs, behavior_of, is_pure
from pcf_xdsl.analysis.calls import function_of, is_function
from pcf_xdsl.analysis.lifetimes import users_up_to
from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.memref import AllocaOp, AllocOp
from pcf_xdsl.support.carried import append_operand, append_value
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.support.rewriting import ancestors, rewriter_at
from pcf_xdsl.transforms.pcf_bufferize.layouts import ALIGNMENT, BufferType
from pcf_xdsl.transforms.pcf_bufferize.roles import CHOICES, LOOPS
from pcf_xdsl.transforms.pcf_common.scopes import has_one_worker

_FRAME_FACTOR = 4
"""All stack buffers of a function or a worker take at most this many times the limit for one."""
_MAX_ROUNDED_UP = 4 << 20
"""A size that has a bound is replaced by it, if the buffer then has at most this many bytes."""


def allocate(code: Code, type: BufferType, sizes: Sequence[SSAValue] = ()) -> memref.AllocOp:
    return code.insert(AllocOp(sizes, (), type, IntegerAttr(ALIGNMENT, i64)))


class _Escapes:
    """Which buffers are still needed when the block that makes them ends."""

    def __init__(self, module: Operation) -> None:
        self.analysis = Analysis(module)
        self._leaving: dict[Block, set[SSAValue]] = {}

    def is_kept(self, buffer: SSAValue) -> bool:
        return bool(self.analysis.aliases.effect_on(buffer) & (Effect.KEEP | Effect.FREE))

    def leaves(self, buffer: SSAValue, block: Block) -> bool:
        """Whether the terminator of `block`, or another block, may use `buffer` or a view of it."""
        if (leaving := self._leaving.get(block)) is None:
            leaving = self._leaving[block] = set[SSAValue]()
            pending = list(block.last_op.operands) if block.last_op else []
            if block.prev_block or block.next_block:
                pending += [
                    result
                    for op in block.ops
                    for result in op.results
                    for use in result.uses
                    if [*users_up_to(use.operation, block)][-1].parent is not block
                ]
            for value in pending:
                if value not in leaving:
                    leaving.add(value)
                    if value.owner is not block and block.is_ancestor(value.owner):
                        pending += self.analysis.aliases.sources(value)
        return buffer in leaving


def reuse_across_rounds(
    module: Operation, allocations: list[memref.AllocOp], carried: set[SSAValue]
) -> None:
    """Where a round passes on a new buffer and drops an old one, the next round reuses the old.

    scf.for iter_args(%old = %a)            scf.for iter_args(%old = %a, %new = %b)
      %new = memref.alloc            =>       ...
      scf.yield %new                          scf.yield %new, %old
    """

    def loop_of(alloc: Operation) -> tuple[Block, int] | None:
        around = [alloc, *ancestors(alloc)]
        for depth, op in enumerate(around[1:]):
            if op.name in LOOPS and not carried.isdisjoint(block_of(around[depth]).args):
                return block_of(around[depth]), len(around) - depth
            if op.name not in CHOICES or depth:
                return None
        return None

    places = {alloc: place for alloc in allocations if (place := loop_of(alloc))}
    # Inner loops first, and each level with what the one before made of the flow of buffers.
    while places:
        deepest = max(depth for _, depth in places.values())
        escapes, taken = _Escapes(module), set[SSAValue]()
        chosen: list[tuple[memref.AllocOp, Block, SSAValue]] = []
        for alloc in [alloc for alloc, (_, depth) in places.items() if depth == deepest]:
            block, new = places.pop(alloc)[0], alloc.memref
            if alloc.parent is not block or not escapes.leaves(new, block) or escapes.is_kept(new):
                continue
            for old in block.args:
                fits = old in carried and old.type == new.type and old not in taken
                if fits and not escapes.leaves(old, block) and not escapes.is_kept(old):
                    taken.add(old)
                    chosen.append((alloc, block, old))
                    break
        for alloc, block, old in chosen:
            allocations.append(spare := _swap(alloc, block, old))
            if place := loop_of(spare):
                places[spare] = place
    allocations[:] = [alloc for alloc in allocations if alloc.parent is not None]


def _swap(alloc: memref.AllocOp, block: Block, old: SSAValue) -> memref.AllocOp:
    loop, type = block.parent_op(), alloc.memref.type
    assert loop is not None
    dynamic = [d for d, size in enumerate(type.get_shape()) if size == DYNAMIC_INDEX]
    init, code = _init_of(loop, old), Code.before(loop)
    sizes = [_dim(code, init, d) if init else code.index(0) for d in dynamic]
    spare = allocate(code, type, sizes)
    spare.location = alloc.location
    indices, last = Indices(), loop.regions[-1].block.last_op
    assert last is not None
    is_same_size = not dynamic or (
        init is not None
        and last.operands[loop.operands.index(init) - len(loop.operands)] is alloc.memref
        and all(
            _is_dim(size, old, d) or indices.linear(size) == indices.linear(first)
            for d, size, first in zip(dynamic, alloc.dynamic_sizes, sizes, strict=True)
        )
    )
    append_operand(loop, spare.memref)
    append_value(loop, type)
    for region in loop.regions:
        argument, end = append_value(region.block, type), region.block.last_op
        assert end is not None
        append_operand(end, old if region.block is block else argument)
    new, rewriter = block.args[-1], rewriter_at(alloc)
    if is_same_size:
        rewriter.replace(alloc, [], [new])
        return spare
    code, uses = Code(rewriter), list(alloc.memref.uses)
    pairs = zip(dynamic, alloc.dynamic_sizes, strict=True)
    fits = code.all([code.compare(_dim(code, new, d), "eq", size) for d, size in pairs])
    (either,) = code.if_else(fits, lambda: [new], lambda: [alloc.memref])
    for use in uses:
        use.operation.operands[use.index] = either
    assert isinstance(either.owner, Operation)
    alloc.detach()
    rewriter.insert(alloc, InsertPoint.at_start(either.owner.regions[1].block))
    return spare


def _init_of(loop: Operation, argument: SSAValue) -> SSAValue | None:
    """The operand of `loop` that `argument` is in the first round."""
    first, last = loop.regions[0].block, loop.regions[-1].block
    if argument not in first.args:
        assert first.last_op is not None
        argument = first.last_op.operands[1 + last.args.index(argument)]
    if argument not in first.args:
        return None
    return loop.operands[first.args.index(argument) - len(first.args)]


def _dim(code: Code, buffer: SSAValue, dimension: int) -> SSAValue:
    if isinstance(maker := buffer.owner, memref.AllocOp):
        return maker.dynamic_sizes[maker.memref.type.get_shape()[:dimension].count(DYNAMIC_INDEX)]
    return code.value(memref.DimOp(buffer, code.index(dimension)))


def _is_dim(size: SSAValue, buffer: SSAValue, dimension: int) -> bool:
    op = size.owner
    return (
        isinstance(op, memref.DimOp) and op.source is buffer and constant_of(op.index) == dimension
    )


def _bytes(type: BufferType) -> int | None:
    element, shape = type.element_type, type.get_shape()
    if DYNAMIC_INDEX in shape or not isinstance(element, FixedBitwidthType | IndexType):
        return None
    return prod(shape) * (8 if isinstance(element, IndexType) else element.size)


def hoist(module: Operation, allocations: Collection[memref.AllocOp], limit: int) -> list[SSAValue]:
    """Move each temporary out of its loops, and a small one to the stack. Returns the heap's."""
    hoister = _Hoister(module, limit)
    # Ask first: the analyses describe the module as it is now.
    ways = [(alloc, hoister.way_out(alloc)) for alloc in allocations]
    buffers = [hoister.move(alloc, way) if way else alloc.memref for alloc, way in ways]
    return [buffer for buffer in buffers if buffer is not None]


def _runs_in_turn(op: Operation) -> bool:
    """Whether the code around `op` runs its rounds, or its own share of them, one by one."""
    if isinstance(op, pcf.ParallelOp):
        is_in_team = pcf.nesting(op, op.scope) is pcf.Nesting.IN_TEAM
        return has_one_worker(op) or is_in_team
    return op.name in LOOPS


def _launches_loop(op: Operation) -> bool:
    if not (isinstance(op, pcf.LoopOp) and op.scope.launches):
        return False
    is_tied = all(isinstance(out, SSAValue) for out in op.outs)
    return is_tied and all(result.first_use is None for result in op.results)


class _Hoister:
    def __init__(self, module: Operation, limit: int) -> None:
        self._escapes, self._limit = _Escapes(module), limit
        self._indices = Indices()
        self._stack_used = Counter[Operation]()
        self._may_use_stack: dict[Operation, bool] = {}

    def way_out(self, alloc: memref.AllocOp) -> list[Block]:
        """The blocks around `alloc` that its buffer does not leave, if one of them repeats."""
        blocks: list[Block] = []
        for op in (alloc, *ancestors(alloc)):
            block, parent = op.parent, op.parent_op()
            if block is None or parent is None:
                break
            blocks.append(block)
            if parent.name not in CHOICES and not _runs_in_turn(parent):
                break
        if not any(map(_repeats, blocks)) or self._escapes.is_kept(alloc.memref):
            return []
        function = function_of(alloc)
        self._may_use_stack[alloc] = not self._escapes.analysis.calls.is_recursive(function)
        for number, block in enumerate(blocks):
            parent = block.parent_op()
            is_passage = parent is not None and parent.name in CHOICES and not block.prev_block
            if not is_passage and self._escapes.leaves(alloc.memref, block):
                self._may_use_stack[alloc] = False
                return blocks[:number] if any(map(_repeats, blocks[:number])) else []
        return blocks

    def move(self, alloc: memref.AllocOp, way: Sequence[Block]) -> SSAValue | None:
        """Returns the buffer, unless it is on the stack now."""
        may_use_stack, alloc = self._may_use_stack[alloc], self._rounded_up(alloc)
        for block in way:
            parent, region = block.parent_op(), block.parent
            assert parent is not None and region is not None
            if alloc.dynamic_sizes and (block.prev_block or parent.name in CHOICES):
                break
            if block.prev_block is not None:
                first = region.blocks[0].first_op
                assert first is not None
                _move(alloc, first)
            if _runs_in_turn(parent) or _launches_loop(parent):
                if not self._hoist_sizes(alloc, parent):
                    break
                if not _runs_in_turn(parent):
                    _put_in_generic(parent)
                    _move(alloc, parent)
                    break
                _move(alloc, parent)
        return None if may_use_stack and self._to_stack(alloc) else alloc.memref

    def _rounded_up(self, alloc: memref.AllocOp) -> memref.AllocOp:
        """For a tile at a ragged edge: the start of a buffer that fits any tile."""
        type, dynamic = alloc.memref.type, iter(alloc.dynamic_sizes)
        sizes = [next(dynamic) if size == DYNAMIC_INDEX else size for size in type.get_shape()]
        shape = [self._indices.largest(size) for size in sizes]
        if not alloc.dynamic_sizes or None in shape:
            return alloc
        largest = MemRefType(
            type.element_type, [n or 0 for n in shape], NoneAttr(), type.memory_space
        )
        if (size := _bytes(largest)) is None or size > _MAX_ROUNDED_UP:
            return alloc
        rewriter = rewriter_at(alloc)
        code = Code(rewriter)
        larger = allocate(code, largest)
        strides: list[Mixed] = []
        for dimension in range(len(sizes)):
            stride, inner = code.product(sizes[dimension + 1 :]), type.get_shape()[dimension + 1 :]
            strides.append(code.index(stride) if DYNAMIC_INDEX in inner else stride)
        start = memref.ReinterpretCastOp.from_dynamic(larger.memref, [0], sizes, strides, type)
        rewriter.replace(alloc, start)
        return larger

    def _hoist_sizes(self, alloc: memref.AllocOp, loop: Operation) -> bool:
        moved: dict[Operation, None] = {}

        def can_move(value: SSAValue, depth: int) -> bool:
            maker = value.owner
            if not loop.is_ancestor(maker) or maker in moved:
                return True
            if not isinstance(maker, Operation) or maker.regions or not depth or not is_pure(maker):
                return False
            is_safe = (
                isinstance(maker, memref.DimOp) or maker.name in _TOTAL or is_speculatable(maker)
            )
            if not is_safe or not all(can_move(operand, depth - 1) for operand in maker.operands):
                return False
            moved[maker] = None
            return True

        if not all(can_move(size, 16) for size in alloc.dynamic_sizes):
            return False
        for op in moved:
            _move(op, loop)
        code = Code.before(loop)
        for number, size in enumerate(alloc.dynamic_sizes):
            # A loop that never runs may have a negative size.
            if not isinstance(size.owner, memref.DimOp):
                alloc.operands[number] = code.index(code.max(size, 0))
        return True

    def _to_stack(self, alloc: memref.AllocOp) -> bool:
        type, frame = (
            alloc.memref.type,
            next(op for op in ancestors(alloc) if op.name not in CHOICES),
        )
        size = _bytes(type)
        if size is None or size > self._limit or not isinstance(type.memory_space, NoneAttr):
            return False
        is_frame = is_function(frame) or behavior_of(frame).runs in (
            Runs.PER_WORKER,
            Runs.PARALLEL_LOOP,
        )
        if not is_frame or self._stack_used[frame] + size > _FRAME_FACTOR * self._limit:
            return False
        self._stack_used[frame] += size
        stack = AllocaOp.build(
            operands=[[], []], result_types=[type], properties={"alignment": alloc.alignment}
        )
        rewriter_at(alloc).replace(alloc, stack)
        return True


_TOTAL = frozenset({"affine.min", "affine.max", "arith.constant", "arith.maxsi"})


def _repeats(block: Block) -> bool:
    parent = block.parent_op()
    runs = Runs.NEVER if parent is None else behavior_of(parent).runs
    return block.prev_block is not None or runs not in (Runs.ONCE, Runs.NEVER)


def _move(op: Operation, before: Operation) -> None:
    op.detach()
    block_of(before).insert_op_before(op, before)


def _put_in_generic(loop: Operation) -> None:
    """Launch the workers first, so that each can allocate before it takes its share of `loop`."""
    assert isinstance(loop, pcf.LoopOp)
    code = Code.before(loop)
    team = code.insert(pcf.GenericOp(loop.scope))
    loop.detach()
    with code.body(team.entry, pcf.ReturnOp()):
        code.insert(loop)
