"""What SPIR-V's rules of structured control flow ask of one region's blocks."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from xdsl.ir import Block, Region

from pcf_xdsl.dialects import spirv
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import DominatorTree, reverse_post_order, successors


class Tangled(OpError):
    """A branch whose arms share blocks with those of another."""


def _terminator_error(block: Block, problem: str) -> OpError:
    assert block.last_op is not None
    return OpError(block.last_op, problem)


class Structure:
    def __init__(self, region: Region) -> None:
        owner, blocks = region.parent, list(region.blocks)
        is_loop = isinstance(owner, spirv.LoopOp)
        self.merge = None if isinstance(owner, spirv.FuncOp) else blocks[-1]
        self.header, self.latch = (blocks[1], blocks[-2]) if is_loop else (None, None)
        self.ends = {block for block in (self.merge, self.latch) if block is not None}
        self.order = [block for block in reverse_post_order(region) if block not in self.ends]
        """The blocks that can be reached, less the continue block and the merge block."""
        self.merges: dict[Block, Block] = {}
        """The merge block that each branch must declare."""
        self.funnels = defaultdict[Block, list[Block]](list)
        """The merge blocks of our own that follow each block."""
        self.funnel_ends: dict[Block, Block] = {}
        self.redirects: dict[tuple[Block, Block], Block] = {}
        self._position = {block: index for index, block in enumerate(self.order)}
        # A selection's merge is for its own arms; a loop's or a switch's is for any depth.
        self._breaks = self.ends if is_loop or _is_switch(blocks[0]) else set[Block]()
        self._check_cycles()
        if isinstance(owner, spirv.SelectionOp):
            self.merges[blocks[0]] = blocks[-1]
        if bare := [block for block in self.order if self._needs_merge(block)]:
            self._tree = DominatorTree(region)
            for block in reversed(bare):
                self.merges[block] = self._find_merge(block)

    def _check_cycles(self) -> None:
        for block, position in self._position.items():
            if any(self._position.get(to, math.inf) <= position for to in successors(block)):
                raise _terminator_error(block, "closes a loop; write it as a spirv.mlir.loop")
        if self.latch is not None and set(successors(self.latch)) - {self.header, self.merge}:
            raise _terminator_error(self.latch, "can only go to the loop's header or merge block")

    def _needs_merge(self, block: Block) -> bool:
        targets = successors(block)
        if block in self.merges or not targets or isinstance(block.last_op, spirv.BranchOp):
            return False
        return _is_switch(block) or self.ends.isdisjoint(targets)

    def _find_merge(self, header: Block) -> Block:
        """For a branch that no selection holds: the block at which its arms all end."""
        open_ends, arms = set(successors(header)) - self._breaks, [header]
        while inside := [block for block in open_ends if self._is_inside(block, header)]:
            block = min(inside, key=self._position.__getitem__)
            if len(open_ends) == 1:
                return block
            arms.append(block)
            open_ends.remove(block)
            open_ends |= set(successors(block)) - self._breaks
        if len(open_ends) > 1:
            assert header.last_op is not None
            raise Tangled(header.last_op, "has arms that do not meet in one block")
        # Where every arm is a break or a continue, nothing reaches the merge block.
        return self._add_funnel(arms, next(iter(open_ends), header))

    def _is_inside(self, block: Block, header: Block) -> bool:
        return block not in self.ends and self._tree.dominates(header, block)

    def _add_funnel(self, arms: Sequence[Block], end: Block) -> Block:
        """A merge block for arms that end in a block which others reach too."""
        funnel = Block(arg_types=end.arg_types)
        for block in (*arms, *(inner for arm in arms for inner in self.funnels[arm])):
            self.redirects.setdefault((block, end), funnel)
        self.funnels[arms[-1]].append(funnel)
        self.funnel_ends[funnel] = end
        return funnel

    def target(self, source: Block, written: Block) -> Block:
        """Where a branch from `source` to `written` goes in the binary."""
        return self.redirects.get((source, written), written)


def _is_switch(block: Block) -> bool:
    return isinstance(block.last_op, spirv.SwitchOp)


def case_order(targets: Sequence[Block], ends: Collection[Block]) -> dict[Block, int]:
    """A rank for each target of a switch: a case must stand just before the one it falls into."""
    cases = dict.fromkeys(targets)
    falls: dict[Block, Block] = {}
    seen = set(ends)
    for case in (case for case in cases if case not in ends):
        waiting = list(successors(case))
        while waiting:
            if (block := waiting.pop()) in cases and block not in ends:
                falls[case] = block
            elif block not in seen:
                seen.add(block)
                waiting += successors(block)
    entered = set(falls.values())
    if len(entered) < len(falls):
        raise _terminator_error(next(iter(falls)), "falls into a case that another falls into")
    ranks: dict[Block, int] = {}
    for case in (case for case in cases if case not in entered):
        while case is not None:
            ranks[case] = len(ranks)
            case = falls.get(case)
    return ranks
