"""Where a value is still needed, block by block."""

from collections.abc import Iterable, Iterator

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
