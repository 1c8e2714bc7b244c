"""Making an allocation once, and not in each round of a loop or for each tile."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from math import prod

from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FixedBitwidthType,
    IndexType,
    MemRefType,
    NoneAttr,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_speculatable

from pcf_xdsl.analysis import Runs, behavior_of, is_pure
from pcf_xdsl.analysis.calls import function_of, is_function
from pcf_xdsl.analysis.lifetimes import defining_block
from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.memref import AllocaOp
from pcf_xdsl.dialects.extensions.scf import ForallOp, is_unsigned
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import ancestors, rewriter_at
from pcf_xdsl.transforms.lower_scf_to_cf import ForallToParallel, ParallelToFor
from pcf_xdsl.transforms.pcf_bufferize.allocations import Escapes, allocate
from pcf_xdsl.transforms.pcf_bufferize.layouts import BufferType
from pcf_xdsl.transforms.pcf_bufferize.roles import CHOICES, LOOPS
from pcf_xdsl.transforms.pcf_common.scopes import has_one_worker

_FRAME_FACTOR = 4
"""All stack buffers of a function or a worker take at most this many times the limit for one."""
_MAX_ROUNDED_UP = 4 << 20
"""A size that has a bound is replaced by it, if the buffer then has at most this many bytes."""


def _bytes(type: BufferType) -> int | None:
    element, shape = type.element_type, type.get_shape()
    if DYNAMIC_INDEX in shape or not isinstance(element, FixedBitwidthType | IndexType):
        return None
    return prod(shape) * (8 if isinstance(element, IndexType) else element.size)


def serialize_loops(allocations: Collection[memref.AllocOp]) -> None:
    """Turn the `scf.forall`s and `scf.parallel`s around `allocations` into `scf.for`s."""
    around = dict.fromkeys(op for alloc in allocations for op in ancestors(alloc))
    for op in around:
        if op.get_attr_or_prop("mapping"):
            continue
        loops = [op]
        if isinstance(op, ForallOp):
            loops = ForallToParallel().lower(op, rewriter_at(op))
        for loop in loops:
            if isinstance(loop, scf.ParallelOp):
                ParallelToFor().lower(loop, rewriter_at(loop))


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
        self._escapes, self._limit = Escapes(module), limit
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
        passed: list[Operation] = []
        for block in way:
            parent = block.parent_op()
            assert parent is not None
            if block.prev_block is not None and not self._leave_branches(alloc, block):
                break
            if alloc.dynamic_sizes and parent.name in CHOICES:
                break
            if _runs_in_turn(parent) or _launches_loop(parent):
                if not _hoist_sizes(alloc, parent, lambda v, op=parent: op.is_ancestor(v.owner)):
                    break
                is_launch = not _runs_in_turn(parent)
                if is_launch:
                    _put_in_generic(parent)
                _move(alloc, parent)
                passed.append(parent)
                if is_launch:
                    break
        _empty_without_rounds(alloc, passed)
        return None if may_use_stack and self._to_stack(alloc) else alloc.memref

    def _leave_branches(self, alloc: memref.AllocOp, block: Block) -> bool:
        """Move `alloc` before the loops of branches that `block` is in, if its sizes can go."""
        region, before = block.parent, block
        assert region is not None
        tree = self._escapes.dominators(region)
        while before in self._escapes.loop_headers(region):
            before = tree.parents[before]
        if before is block:
            return True

        def is_later(value: SSAValue) -> bool:
            home = defining_block(value)
            top = None if home is None else region.find_ancestor_block_in_region(home)
            return top is not None and (top is not home or not tree.dominates(top, before))

        assert before.last_op is not None
        if not _hoist_sizes(alloc, before.last_op, is_later):
            return False
        _move(alloc, before.last_op)
        return True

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


def _hoist_sizes(
    alloc: memref.AllocOp, before: Operation, is_later: Callable[[SSAValue], bool]
) -> bool:
    """Compute the sizes of `alloc` before an op, if that is safe whether or not `alloc` runs."""
    moved: dict[Operation, None] = {}

    def can_move(value: SSAValue, depth: int) -> bool:
        maker = value.owner
        if not is_later(value) or maker in moved:
            return True
        if not isinstance(maker, Operation) or maker.regions or not depth or not is_pure(maker):
            return False
        is_safe = isinstance(maker, memref.DimOp) or maker.name in _TOTAL or is_speculatable(maker)
        if not is_safe or not all(can_move(operand, depth - 1) for operand in maker.operands):
            return False
        moved[maker] = None
        return True

    if not all(can_move(size, 16) for size in alloc.dynamic_sizes):
        return False
    for op in moved:
        _move(op, before)
    code = Code.before(before)
    for number, size in enumerate(alloc.dynamic_sizes):
        # A loop that never runs may have a negative size.
        if not isinstance(size.owner, memref.DimOp):
            alloc.operands[number] = code.index(code.max(size, 0))
    return True


def _empty_without_rounds(alloc: memref.AllocOp, loops: Sequence[Operation]) -> None:
    """The size for a loop that never runs may be more than a machine has."""
    if not alloc.dynamic_sizes:
        return
    code = Code.before(alloc)
    runs = code.all(
        code.compare(loop.lb, "ult" if is_unsigned(loop) else "slt", loop.ub)
        for loop in loops
        if isinstance(loop, scf.ForOp)
        and not any(loops[-1].is_ancestor(bound.owner) for bound in (loop.lb, loop.ub))
    )
    alloc.operands[0] = code.select(runs, alloc.operands[0], 0)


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
