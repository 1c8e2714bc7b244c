"""Placing an allocation where all the workers of a scope get the same buffer."""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, i64
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import is_side_effect_free, is_speculatable

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.memref import AllocOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.pcf_common.scopes import blaming

# These only grow with their operands, so a bound on the operands gives a bound on the result.
_MONOTONIC = (arith.AddiOp, arith.MuliOp, arith.MaxSIOp, arith.MaxUIOp)


def memory_space_for(op: Operation, scope: pcf.ScopeAttr) -> Attribute:
    if (space := scope.memory_space) is None:
        raise OpError(
            op,
            f"failed to get memory space for allocation: the workers of {scope} share no memory; "
            "allocate the buffer outside and tie it to a result",
        )
    return space


def allocate_shared(
    builder: Builder,
    op: Operation,
    scope: pcf.ScopeAttr,
    buffer_type: MemRefType[Attribute],
    sizes: Sequence[SSAValue] = (),
) -> memref.AllocOp:
    """Allocate for `op`: before the launch that it is in, or else where `builder` stands."""
    here = builder.insertion_point
    if scope.launches and (root := pcf.team_root(op, scope)) is not None:
        builder.insertion_point = InsertPoint.before(root)
        hoister = _SizeHoister(builder, op, root, scope)
        sizes = [hoister.before_root(size) for size in sizes]
    alloc = builder.insert(AllocOp(sizes, (), buffer_type, IntegerAttr(scope.alignment, i64)))
    builder.insertion_point = here
    return alloc


class _SizeHoister:
    """Recomputes sizes before a launch, with an upper bound in place of its worker count."""

    def __init__(
        self, builder: Builder, op: Operation, root: Operation, scope: pcf.ScopeAttr
    ) -> None:
        self.builder, self.op, self.root, self.scope = builder, op, root, scope
        self.copies: dict[SSAValue, SSAValue] = {}
        self.bounds: set[SSAValue] = set()

    def before_root(self, size: SSAValue) -> SSAValue:
        stack = [(size, False)]
        entered = set[SSAValue]()
        while stack:
            value, operands_done = stack.pop()
            if value in self.copies or not self.root.is_ancestor(value.owner):
                continue
            if not isinstance(value, OpResult):
                self._bound_count(value)
            elif operands_done:
                self._copy(value.op)
            elif value in entered:
                raise OpError(value.op, "uses its own result")
            else:
                entered.add(value)
                stack += [(value, True), *((operand, False) for operand in value.op.operands)]
        return self.copies.get(size, size)

    def _copy(self, source: Operation) -> None:
        runs_anyway = source.parent is self.root.regions[-1].first_block
        may_trap = len(source.operands) == 2 and not is_speculatable(source)
        uses_bound = any(operand in self.bounds for operand in source.operands)
        if (
            source.regions
            or not is_side_effect_free(source)
            or (may_trap and not runs_anyway and not isinstance(source, memref.DimOp))
            or (uses_bound and not isinstance(source, _MONOTONIC))
        ):
            raise self._refusal()
        self.builder.insert(source.clone(self.copies))
        if uses_bound:
            self.bounds.update(source.results)

    def _bound_count(self, value: SSAValue) -> None:
        owner = value.block.parent_op() if isinstance(value, BlockArgument) else None
        limit = None
        if (
            isinstance(self.root, pcf.ParallelOp)
            and isinstance(owner, pcf.GenericOp)
            and self.scope.same_workers(owner.scope)
            and value in owner.counts
        ):
            with blaming(self.op):
                limit = self.root.scope.build_worker_limit(self.builder)
        if limit is None:
            raise self._refusal()
        self.copies[value] = limit
        self.bounds.add(value)

    def _refusal(self) -> OpError:
        return OpError(
            self.op,
            f"allocates for all workers of {self.scope} before they start, but a size is only "
            "known later; compute it before the outermost op of that scope, or as a sum or "
            "product of its worker count",
        )
