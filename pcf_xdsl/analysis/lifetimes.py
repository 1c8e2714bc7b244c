"""Where a value is last used, and in which blocks it is still needed."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import Block, Operation, SSAValue


def defining_block(value: SSAValue) -> Block | None:
    owner = value.owner
    return owner if isinstance(owner, Block) else owner.parent


def users_up_to(user: Operation, home: Block | None) -> Iterator[Operation]:
    """`user` and the ops around it, up to the one in the region of `home`."""
    region = None if home is None else home.parent
    op: Operation | None = user
    while op is not None:
        yield op
        if op.parent is None or op.parent.parent is region:
            return
        op = op.parent_op()


def live_on_entry(value: SSAValue, users: Iterable[Operation]) -> dict[Block, None]:
    """The blocks from whose start branches may reach one of `users`, or an op around it.

    The paths do not pass the definition of `value`. Only regions with several blocks are covered.
    """
    home = defining_block(value)
    pending = [
        block
        for user in users
        if user.parent is not home
        for op in users_up_to(user, home)
        if (block := op.parent) is not None and (block.prev_block or block.next_block)
    ]
    live: dict[Block, None] = {}
    for block in pending:
        if block is not home and block not in live:
            live[block] = None
            pending += block.predecessors()
    return live


class Lifetimes:
    """Where the values of a module are last used. Get it as `Analysis.lifetimes`.

    Example:
        >>> text = "%m = memref.alloc() : memref<f32>  memref.dealloc %m : memref<f32>"
        >>> module = pcf_xdsl.parse(text)
        >>> uses = Analysis(module).lifetimes.last_uses(module.ops.first.results[0])
        >>> [op.name for op in uses.values()]
        ['memref.dealloc']
    """

    def __init__(self, ops: Sequence[Operation]) -> None:
        self._position = {op: position for position, op in enumerate(ops)}

    def position(self, op: Operation) -> int:
        """The place of `op` in the text of the module, to order two ops in constant time."""
        return self._position[op]

    def last_uses(self, value: SSAValue) -> dict[Block, Operation]:
        """For each block that uses `value`, its last op that does so, itself or in its regions.

        A buffer lives as long as any of its `Aliases.views`.
        """
        last: dict[Block, Operation] = {}
        home = defining_block(value)
        for use in value.uses:
            for op in users_up_to(use.operation, home):
                if op.parent is not None:
                    last[op.parent] = max(last.get(op.parent, op), op, key=self.position)
        return last
