"""Cutting a loop body in two at its scan directive."""

from collections.abc import Collection
from itertools import takewhile

from xdsl.dialects import omp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import is_pure
from pcf_xdsl.dialects.extensions.omp import ScanOp
from pcf_xdsl.support.cfg import block_of, split_after
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.dominance import reachable, reverse_post_order, successors
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_omp_scan.places import STORES, Place, Places, walk_all


def refusal(user: Operation, reason: str, cause: Operation | None, other: str = "") -> OpError:
    return OpError(
        user,
        "needs a value that crosses the scan directive and cannot be recomputed, since it "
        f"{reason}; only pure values may cross, so load or compute it again after it"
        + (other and f", or {other}"),
        notes=[] if cause is None else [(cause, "the value comes from here")],
    )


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
        earlier = set(reachable([nest.body.blocks[0]], middle))
        later = set(reachable(successors(middle)))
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
        self.first = list(takewhile(lambda op: op is not directive, ops))
        self.second = ops[len(self.first) + 1 :]

        self._owners: dict[SSAValue, Operation | None] = {
            **{argument: None for block in self._first_blocks[1:] for argument in block.args},
            **{result: op for op in self.first for result in op.results},
        }
        self.repeated = set[Operation]()
        for op in walk_all(self.second):
            self._repeat_operands_of(op, op)
        self.places = Places(nest, [*self.first, *self.second], reductions)
        self._repeat_stores()

    def _repeat_operands_of(self, op: Operation, user: Operation) -> None:
        pending = list(op.operands)
        while pending:
            if (value := pending.pop()) not in self._owners:
                continue
            if (owner := self._owners[value]) is None:
                raise refusal(user, "depends on a branch", None)
            if owner not in self.repeated:
                if not is_pure(owner):
                    raise refusal(user, f"comes from the impure '{op_name(owner)}'", owner)
                self.repeated.add(owner)
                pending += (operand for inner in walk(owner) for operand in inner.operands)

    def _repeat_stores(self) -> None:
        """Repeat each store to a variable that the second half reads before it writes it."""
        places = self.places
        # The stores since the last one that is sure to run, and any op that then gets the address.
        writers: dict[Place, list[Operation]] = {}
        for op in walk_all(self.first):
            if op.name in STORES and (place := places.accessed_by(op)):
                earlier = [] if places.precedes(op, self._directive) else writers.get(place, [])
                writers[place] = [*earlier, op]
            for place in places.passed_to(op, writers):
                writers[place].append(op)

        rewritten: dict[Place, list[Operation]] = {}
        for op in walk_all(self.second):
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
                    raise refusal(op, reason, writers[read][-1])
                self.repeated.add(store)
                self._repeat_operands_of(store, op)

    def apply(self, rewriter: PatternRewriter) -> tuple[Region, Region]:
        """Take the halves out of the loop. Each gets the induction variables as arguments."""
        body, middle = self._nest.body, block_of(self._directive)
        variables = body.blocks[0].args
        entry = split_after(self._directive, rewriter, [value.type for value in variables])
        rewriter.erase(self._directive)
        rewriter.insert(omp.YieldOp(), InsertPoint.at_end(middle))

        copies: dict[SSAValue, SSAValue] = dict(zip(variables, entry.args, strict=True))
        repeated = [op.clone(copies) for op in self.first if op in self.repeated]
        for op in walk_all(self.second):
            op.operands = [copies.get(operand, operand) for operand in op.operands]
        rewriter.insert(repeated, InsertPoint.at_start(entry))
        first, second = self._first_blocks, [entry, *self._second_blocks]
        return Region(map(body.detach_block, first)), Region(map(body.detach_block, second))
