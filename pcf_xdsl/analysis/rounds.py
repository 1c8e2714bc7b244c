"""Whether a buffer may still be in use when the op that made it runs again."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, OpResult, SSAValue

from pcf_xdsl.analysis.aliases import Aliases
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.support.dominance import DominatorTree


class Rounds:
    """A value that an op dominates is always of the op's latest run.

    An older buffer can only be reached after it escapes, or through a value in which control flow
    merges, outside the part that the op dominates. The first such value on any path is no deeper
    in the tree of dominators and regions than the op itself, so one number for each value tells.
    """

    def __init__(self, ops: Sequence[Operation], aliases: Aliases) -> None:
        self._aliases = aliases
        self._depth: dict[Block | None, int] = {ops[0].parent: 0}
        merges: list[tuple[int, SSAValue]] = []
        for op in ops:
            if op.regions and (outer := self._depth.get(op.parent)) is not None:
                for region in op.regions:
                    depths = DominatorTree(region).depths if region.first_block else {}
                    self._depth.update((block, outer + 1 + d) for block, d in depths.items())
                for value in filter(aliases.sources, values_of(op)):
                    block = value.owner if isinstance(value.owner, Block) else op.parent
                    if block in self._depth:
                        # A result beside the op can only pass on what another merge has brought.
                        merges.append((self._depth[block] + isinstance(value, OpResult), value))
        self._shallowest: dict[SSAValue, int] = {}
        for depth, merge in sorted(merges, key=lambda pair: pair[0]):
            pending = [merge]
            for value in pending:
                if value not in self._shallowest:
                    self._shallowest[value] = depth
                    pending += aliases.sources(value)

    def outlives_its_round(self, buffer: OpResult) -> bool:
        depth = self._depth.get(buffer.op.parent, 0)
        return self._aliases.escapes(buffer) or self._shallowest.get(buffer, depth + 1) <= depth
