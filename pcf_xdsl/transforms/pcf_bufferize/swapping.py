"""Two buffers that take turns, in a loop whose rounds each make a new tensor from the last."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
)
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.builders.code import Code
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.carried import append_operand, append_value, jump_of_edge
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.mixed import constant_of
from pcf_xdsl.support.rewriting import ancestors, rewriter_at
from pcf_xdsl.transforms.pcf_bufferize.allocations import Escapes, allocate
from pcf_xdsl.transforms.pcf_bufferize.roles import CHOICES, LOOPS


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
        escapes, taken = Escapes(module), set[SSAValue]()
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
    _reuse_across_branches(module, allocations, carried)


def _reuse_across_branches(
    module: Operation, allocations: list[memref.AllocOp], carried: set[SSAValue]
) -> None:
    """The same for a loop of branches, whose first block takes the second buffer."""
    escapes = None
    rounds: defaultdict[Block, list[memref.AllocOp]] = defaultdict(list)
    for alloc in allocations:
        if (block := block_of(alloc)).prev_block is not None and block.parent is not None:
            escapes = escapes or Escapes(module)
            header = escapes.loop_headers(block.parent).get(block)
            if header is not None and escapes.dominators(block.parent).dominates(header, block):
                rounds[header].append(alloc)
    if escapes is None:
        return
    # Choose first: the analyses describe the module as it is now.
    loops = [_BranchLoop(header, made, carried, escapes) for header, made in rounds.items()]
    for loop in loops:
        allocations += loop.swap()
    allocations[:] = [alloc for alloc in allocations if alloc.parent is not None]


class _BranchLoop:
    def __init__(
        self,
        header: Block,
        made: Sequence[memref.AllocOp],
        carried: set[SSAValue],
        escapes: Escapes,
    ) -> None:
        assert header.parent is not None
        self._header, tree = header, escapes.dominators(header.parent)
        self._edges = [
            (use.operation, use.index, tree.dominates(header, block_of(use.operation)))
            for use in header.uses
        ]
        lists = [(successor_operands(op), number) for op, number, back in self._edges if back]
        needed = escapes.passed_back(header, [v for each, n in lists if each for v in each[n]])
        dropped = [
            old
            for old in header.args
            if old in carried and old not in needed and not escapes.is_kept(old)
        ]
        self._pairs: list[tuple[memref.AllocOp, BlockArgument]] = []
        for alloc in made:
            old = next((old for old in dropped if old.type == alloc.memref.type), None)
            if old is not None and alloc.memref in needed and not escapes.is_kept(alloc.memref):
                dropped.remove(old)
                self._pairs.append((alloc, old))

    def swap(self) -> list[memref.AllocOp]:
        """Returns the allocations that it puts before the loop."""
        spares: list[memref.AllocOp] = []
        for branch, number, is_back in self._edges if self._pairs else ():
            jump = jump_of_edge(branch, number, len(self._header.args))
            for alloc, old in self._pairs:
                if not is_back:
                    spares.append(_spare(Code.before(jump), alloc, jump.operands[old.index]))
                append_operand(jump, old if is_back else spares[-1].memref)
        for alloc, old in self._pairs:
            _use_instead(alloc, append_value(self._header, old.type), not alloc.dynamic_sizes)
        return spares


def _dynamic_dimensions(alloc: memref.AllocOp) -> list[int]:
    return [d for d, size in enumerate(alloc.memref.type.get_shape()) if size == DYNAMIC_INDEX]


def _spare(code: Code, alloc: memref.AllocOp, init: SSAValue | None) -> memref.AllocOp:
    """The buffer for `alloc` in the first round, which is likely to have the sizes of `init`."""
    sizes = [_dim(code, init, d) if init else code.index(0) for d in _dynamic_dimensions(alloc)]
    spare = allocate(code, alloc.memref.type, sizes)
    spare.location = alloc.location
    return spare


def _swap(alloc: memref.AllocOp, block: Block, old: SSAValue) -> memref.AllocOp:
    loop, type = block.parent_op(), alloc.memref.type
    assert loop is not None
    dynamic, init = _dynamic_dimensions(alloc), _init_of(loop, old)
    spare = _spare(Code.before(loop), alloc, init)
    indices, last = Indices(), loop.regions[-1].block.last_op
    assert last is not None
    is_same_size = not dynamic or (
        init is not None
        and last.operands[loop.operands.index(init) - len(loop.operands)] is alloc.memref
        and all(
            _is_dim(size, old, d) or indices.linear(size) == indices.linear(first)
            for d, size, first in zip(
                dynamic, alloc.dynamic_sizes, spare.dynamic_sizes, strict=True
            )
        )
    )
    append_operand(loop, spare.memref)
    append_value(loop, type)
    for region in loop.regions:
        argument, end = append_value(region.block, type), region.block.last_op
        assert end is not None
        append_operand(end, old if region.block is block else argument)
    _use_instead(alloc, block.args[-1], is_same_size)
    return spare


def _use_instead(alloc: memref.AllocOp, new: SSAValue, is_same_size: bool) -> None:
    """If `new` may have other sizes, `alloc` stays for the rounds in which it does."""
    rewriter = rewriter_at(alloc)
    if is_same_size:
        rewriter.replace(alloc, [], [new])
        return
    code, uses = Code(rewriter), list(alloc.memref.uses)
    pairs = zip(_dynamic_dimensions(alloc), alloc.dynamic_sizes, strict=True)
    fits = code.all([code.compare(_dim(code, new, d), "eq", size) for d, size in pairs])
    (either,) = code.if_else(fits, lambda: [new], lambda: [alloc.memref])
    for use in uses:
        use.operation.operands[use.index] = either
    assert isinstance(either.owner, Operation)
    alloc.detach()
    rewriter.insert(alloc, InsertPoint.at_start(either.owner.regions[1].block))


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
