"""Where a buffer is last used."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis.aliases import Aliases
from pcf_xdsl.analysis.behavior import Effect
from pcf_xdsl.analysis.flow import is_exit


class Lifetimes:
    """A buffer lives until an op of its block, until its region ends, or for longer."""

    def __init__(self, ops: Sequence[Operation], aliases: Aliases) -> None:
        self._ops, self._aliases = ops, aliases
        self._position = {op: position for position, op in enumerate(ops)}
        self._past_block, self._past_region = len(ops), len(ops) + 1

    def position(self, op: Operation) -> int:
        """The place of `op` in the text of the module, to order two ops in constant time."""
        return self._position[op]

    def ends(
        self, block: Block, buffers: Sequence[SSAValue]
    ) -> Iterator[tuple[SSAValue, InsertPoint]]:
        """Where each of the buffers that `block` defines dies, once on each path.

        One that is freed, kept or yielded gets no place, nor does one that a later block of a
        region defines and another uses. Ask for all the buffers of a block at once.
        """
        views = self._aliases.views(*buffers)
        needs = [(self._needed_until(use, block), view) for view in views for use in view.uses]
        # Latest first, so that the first need to reach a value is its last.
        needs.sort(key=lambda need: -need[0])
        last_need: dict[SSAValue, int] = {}
        for until, view in needs:
            pending = [view]
            while pending:
                if (value := pending.pop()) in views and value not in last_need:
                    last_need[value] = until
                    pending += self._aliases.sources(value)

        # Only the entry block is sure to run once, and before every exit.
        others = block.parent.blocks if block.parent and block.prev_block is None else ()
        exits = [other.last_op for other in others if other.last_op and is_exit(other.last_op)]
        for buffer in buffers:
            if (until := last_need.get(buffer)) is None:
                made = buffer.owner
                is_result = isinstance(made, Operation)
                yield buffer, InsertPoint.after(made) if is_result else InsertPoint.at_start(block)
            elif until < self._past_block:
                yield buffer, InsertPoint.after(self._ops[until])
            elif until == self._past_block:
                yield from ((buffer, InsertPoint.before(last)) for last in exits)

    def _needed_until(self, use: Use, block: Block) -> int:
        user = use.operation
        if self._aliases.effect_of_use(user, use.index) & (Effect.KEEP | Effect.FREE):
            return self._past_region
        while user is not None and user.parent_region() is not block.parent:
            user = user.parent_op()
        if user is None or is_exit(user):
            return self._past_region
        stays = user.parent is block and not user.successors
        return self._position[user] if stays else self._past_block
