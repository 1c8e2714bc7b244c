"""The control-flow checks that xDSL's verifier lacks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Block, ErasedSSAValue, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, NoTerminator

from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.diagnostics import OpError, op_name, source_position
from pcf_xdsl.support.dominance import DominatorTree
from pcf_xdsl.support.regions import check_regions, listed
from pcf_xdsl.support.rewriting import collector_paused

# xDSL has no trait for graph regions. These are the ones that have a terminator.
_GRAPH_OPS = frozenset({"equivalence.graph", "hw.module"})


@cache
def _is_graph(parent: type[Operation]) -> bool:
    """Whether the order of ops means nothing in a single-block region of `parent`."""
    return (
        issubclass(parent, UnregisteredOp)
        or parent.name in _GRAPH_OPS
        or parent.has_trait(NoTerminator)
    )


@cache
def _is_terminator(op: type[Operation]) -> bool:
    return op.has_trait(IsTerminator)


def _label(block: Block) -> str:
    if block.name_hint is not None or block.parent is None:
        return f"^{block.name_hint or 'detached'}"
    return f"block {block.parent.get_block_index(block)}"


def _check_branch(op: Operation, block: Block, region: Region) -> None:
    if op is not block.last_op:
        raise OpError(op, "has successors, so it must end its block")
    for successor in op.successors:
        if successor.parent is not region:
            raise OpError(op, "branches to a block of another region")
        if successor is region.first_block:
            raise OpError(
                op, "branches to the entry block; move the target's ops to a block of their own"
            )
    passed = successor_operands(op)
    if passed is None:
        return
    if len(passed) != len(op.successors):
        raise OpError(op, f"has {len(op.successors)} successors but {len(passed)} operand lists")
    for successor, values in zip(op.successors, passed, strict=True):
        types = tuple(value.type for value in values)
        if types != successor.arg_types:
            expected = f"whose arguments are {listed(successor.arg_types)}"
            raise OpError(op, f"passes {listed(types)} to {_label(successor)}, {expected}")


@dataclass
class _Position:
    """How far the walk has come in a region."""

    block: Block
    tree: DominatorTree | None
    ordered: bool = True
    """False where a use may precede its definition: in a graph or an unreachable block."""

    passed: set[Operation] = field(default_factory=set[Operation])
    """The ops of `block` that the walk has left behind, and whose results therefore exist."""


class _Verifier:
    def __init__(self) -> None:
        self._around: dict[Region | None, _Position] = {}

    def verify(self, root: Operation) -> None:
        stack = [self._enter(root)]
        while stack:
            op = next(stack[-1], None)
            if op is None:
                stack.pop()
                continue
            for index, operand in enumerate(op.operands):
                if problem := self._problem_with(operand):
                    name = f" (%{operand.name_hint})" if operand.name_hint else ""
                    raise OpError(op, f"operand {index}{name} {problem}")
            if op.regions:
                stack.append(self._enter(op))

    def _enter(self, parent: Operation) -> Iterator[Operation]:
        """The ops right inside `parent`, with `_around` following along."""
        check_regions(parent)
        for region in parent.regions:
            has_many = region.first_block is not region.last_block
            tree = DominatorTree(region) if has_many else None
            for block in region.blocks:
                if has_many:
                    _check_terminated(block, parent)
                ordered = tree.is_reachable(block) if tree else not _is_graph(type(parent))
                position = self._around[region] = _Position(block, tree, ordered)
                for op in block.ops:
                    if op.successors:
                        _check_branch(op, block, region)
                    yield op
                    position.passed.add(op)
            self._around.pop(region, None)

    def _problem_with(self, value: SSAValue) -> str | None:
        owner = value.owner
        block = owner if isinstance(owner, Block) else owner.parent
        if block is None or isinstance(value, ErasedSSAValue):
            return "does not dominate this use: its definition was erased or never inserted"
        position = self._around.get(block.parent)
        if position is None:
            cause = "in a region that does not enclose the use; yield it out of that region"
        elif position.block is block:
            if owner is block or not position.ordered or owner in position.passed:
                return None
            cause = "later in the block, or by an op around the use; define it first"
        elif position.tree is not None and position.tree.dominates(block, position.block):
            return None
        else:
            cause = f"in {_label(block)}, which some paths here skip; pass it as a block argument"
        where = ""
        if isinstance(owner, Operation):
            at = source_position(owner)
            where = f" by '{op_name(owner)}'" + (f" at {at}" if at else "")
        return f"does not dominate this use: it is defined{where} {cause}"


def _check_terminated(block: Block, parent: Operation) -> None:
    last = block.last_op
    if last is None or not _is_terminator(type(last)):
        raise OpError(parent, f"has no terminator in {_label(block)}; end it with a branch or exit")


def verify_cfg(module: Operation) -> None:
    """Check dominance, branch operands, the types at region exits, and entry blocks.

    Args:
        module: A module, or any other op.

    Raises:
        DiagnosticException: At the first fault in the control flow.

    Example:
        >>> verify_cfg(pcf_xdsl.parse_file("examples/collatz.mlir"))
    """
    with collector_paused():
        _Verifier().verify(module)
