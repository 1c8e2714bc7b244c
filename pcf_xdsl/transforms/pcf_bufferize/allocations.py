"""New buffers, and how long each is needed."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    IntegerAttr,
    i64,
)
from xdsl.ir import Block, Operation, Region, SSAValue

from pcf_xdsl.analysis import Analysis, Effect
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.memref import AllocOp
from pcf_xdsl.support.dominance import DominatorTree, loop_headers, reverse_post_order
from pcf_xdsl.transforms.pcf_bufferize.layouts import ALIGNMENT, BufferType


def allocate(code: Code, type: BufferType, sizes: Sequence[SSAValue] = ()) -> memref.AllocOp:
    return code.insert(AllocOp(sizes, (), type, IntegerAttr(ALIGNMENT, i64)))


class Escapes:
    """Which buffers are still needed when the code that makes them ends, or runs again."""

    def __init__(self, module: Operation) -> None:
        self.analysis = Analysis(module)
        self.dominators, self.loop_headers = cache(DominatorTree), cache(loop_headers)
        self._reached: dict[Region, dict[SSAValue | Block, int]] = {}

    def is_kept(self, buffer: SSAValue) -> bool:
        return bool(self.analysis.aliases.effect_on(buffer) & (Effect.KEEP | Effect.FREE))

    def leaves(self, buffer: SSAValue, block: Block) -> bool:
        """Whether `buffer` or a view may leave the region of `block`, or come back to `block`."""
        assert block.parent is not None
        reached = self._earliest(block.parent)
        return buffer in reached and reached[buffer] <= reached[block]

    def _earliest(self, region: Region) -> dict[SSAValue | Block, int]:
        """The number of each block, and for a value that of the first block that it is passed to.

        The exits of the region count as its entry.
        """
        if (found := self._reached.get(region)) is not None:
            return found
        blocks = reverse_post_order(region)
        ends = (block.last_op for block in blocks)
        exits = [value for op in ends if op and not op.successors for value in op.operands]
        found = self._reached[region] = {}
        for number, block in enumerate(blocks):
            found[block] = number
            pending = list[SSAValue](block.args) if number else exits
            for value in pending:
                if value not in found:
                    found[value] = number
                    if value.owner is not blocks[0] and region.is_ancestor(value.owner):
                        pending += self.analysis.aliases.sources(value)
        return found

    def passed_back(self, header: Block, values: Sequence[SSAValue]) -> set[SSAValue]:
        """What `values` may be or view, within one round of the loop that starts at `header`."""
        found, pending = set[SSAValue](), list(values)
        for value in pending:
            if value not in found:
                found.add(value)
                pending += () if value.owner is header else self.analysis.aliases.sources(value)
        return found
