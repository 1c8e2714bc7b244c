"""Cutting a loop body in two at its scan directive."""

from collections.abc import Collection, Iterable
from itertools import takewhile

from xdsl.dialects import omp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.dialects.extensions.omp import ScanOp
from pcf_xdsl.support.cfg import block_of, split_after
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.dominance import reverse_post_order, successors
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_omp_scan.places import (
    READS,
    STORES,
    Place,
    Places,
    accesses_to,
    is_pure,
    walk_all,
)


def _reachable(starts: Iterable[Block], stopping_at: Block | None = None) -> set[Block]:
    found = set(starts)
    pending = list(found)
    while pending:
        if (block := pending.pop()) is not stopping_at:
            new = set(successors(block)) - found
            found |= new
            pending += new
    return found


class Split:
    """A plan to run the code after the directive apart from the code before it.

    Values cross the directive as SSA values, or in a variable at one address for all iterations,
    which is how Fortran keeps its loop index. Either way the second half computes them again.
    """

    def __init__(
        self, nest: omp.LoopNestOp, directive: ScanOp, reductions: Collection[SSAValue]
    ) -> None:
        self._nest, self._directive = nest, directive
        middle = block_of(directive)
        earlier = _reachable([nest.body.blocks[0]], middle)
        later = _reachable(successors(middle))
        if (
            middle not in earlier
            or not earlier.isdisjoint(later)
            or any(isinstance(block.last_op, omp.YieldOp) for block in earlier - {middle})
            or not any(isinstance(block.last_op, omp.YieldOp) for block in later | {middle})
        ):
            raise OpError(
                directive,
                "is nested in a branch or an inner loop of the body; every iteration must pass "
                "the scan directive exactly once on its way to omp.yield",
            )
        order = reverse_post_order(nest.body)
        self._first_blocks = [block for block in order if block in earlier]
        self._second_blocks = [block for block in order if block in later]
        ops = [op for block in (*self._first_blocks, *self._second_blocks) for op in block.ops]
        self._first = list(takewhile(lambda op: op is not directive, ops))
        self._second = ops[len(self._first) + 1 :]

        self._owners: dict[SSAValue, Operation | None] = {
            **{argument: None for block in self._first_blocks[1:] for argument in block.args},
            **{result: op for op in self._first for result in op.results},
        }
        self._repeated = set[Operation]()
        for op in walk_all(self._second):
            self._repeat_operands_of(op, op)
        self._served = set[Operation]()
        """The reads in the second half whose value a repeated store gives."""
        self._repeat_stores(reductions)

    def _refusal(self, user: Operation, reason: str, cause: Operation | None) -> OpError:
        return OpError(
            user,
            "needs a value that crosses the scan directive and cannot be recomputed, since it "
            f"{reason}; only pure values may cross, so load or compute it again after it",
            notes=[] if cause is None else [(cause, "the value comes from here")],
        )

    def _repeat_operands_of(self, op: Operation, user: Operation) -> None:
        pending = list(op.operands)
        while pending:
            if (value := pending.pop()) not in self._owners:
                continue
            if (owner := self._owners[value]) is None:
                raise self._refusal(user, "depends on a branch", None)
            if owner not in self._repeated:
                if not is_pure(owner):
                    raise self._refusal(user, f"comes from the impure '{op_name(owner)}'", owner)
                self._repeated.add(owner)
                pending += (operand for inner in walk(owner) for operand in inner.operands)

    def _repeat_stores(self, reductions: Collection[SSAValue]) -> None:
        """Repeat each store to a variable that the second half reads before it writes it."""
        places = Places(self._nest, [*self._first, *self._second], reductions)
        # The stores since the last one that is sure to run, and any op that then gets the address.
        writers: dict[Place, list[Operation]] = {}
        for op in walk_all(self._first):
            if op.name in STORES and (place := places.accessed_by(op)):
                earlier = [] if places.precedes(op, self._directive) else writers.get(place, [])
                writers[place] = [*earlier, op]
            for place in places.passed_to(op, writers):
                writers[place].append(op)

        rewritten: dict[Place, list[Operation]] = {}
        for op in walk_all(self._second):
            place = places.accessed_by(op)
            if place and op.name in STORES:
                rewritten.setdefault(place, []).append(op)
                continue
            for read in [place] if place in writers else places.passed_to(op, writers):
                if any(places.precedes(store, op) for store in rewritten.get(read, ())):
                    continue
                store, *others = writers[read]
                if others or not places.precedes(store, self._directive):
                    reason = "is in a variable that may or may not be changed before the directive"
                    raise self._refusal(op, reason, writers[read][-1])
                self._repeated.add(store)
                self._repeat_operands_of(store, op)
                self._served.add(op)

    def check_own_memory(self, memories: Iterable[SSAValue]) -> None:
        """Refuse to read after the directive what only the code before it can have written.

        The memories are a thread's own, so other iterations overwrite them between the halves.
        """
        order = {op: position for position, op in enumerate(walk_all(self._first + self._second))}
        first = set(walk_all(self._first))
        for accesses in map(accesses_to, memories):
            if not accesses <= order.keys():
                continue
            ops = sorted(accesses, key=order.__getitem__)
            writers = [op for op in ops if op in first and op.name not in READS]
            later = (op for op in ops if op not in first)
            for read in takewhile(lambda op: op.name in READS, later):
                if writers and read not in self._served:
                    reason = f"is in memory that '{op_name(writers[-1])}' may write first"
                    raise self._refusal(read, reason, writers[-1])

    def apply(self, rewriter: PatternRewriter) -> tuple[Region, Region]:
        """Take the halves out of the loop. Each gets the induction variables as arguments."""
        body, middle = self._nest.body, block_of(self._directive)
        variables = body.blocks[0].args
        entry = split_after(self._directive, rewriter, [value.type for value in variables])
        rewriter.erase(self._directive)
        rewriter.insert(omp.YieldOp(), InsertPoint.at_end(middle))

        copies: dict[SSAValue, SSAValue] = dict(zip(variables, entry.args, strict=True))
        repeated = [op.clone(copies) for op in self._first if op in self._repeated]
        for op in walk_all(self._second):
            op.operands = [copies.get(operand, operand) for operand in op.operands]
        rewriter.insert(repeated, InsertPoint.at_start(entry))
        first, second = self._first_blocks, [entry, *self._second_blocks]
        return Region(map(body.detach_block, first)), Region(map(body.detach_block, second))
