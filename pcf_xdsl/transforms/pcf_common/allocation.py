"""Placing an allocation where all the workers of a scope get the same buffer."""

from collections.abc import Iterator, Sequence
from functools import cache

from xdsl.builder import Builder
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Flow, Runs, behavior_of, is_pure
from pcf_xdsl.analysis.effects import may_trap
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.memref import AllocOp
from pcf_xdsl.dialects.pcf.teams import in_lone_op, team_root
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.creating import create_grouped
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, constant_of, materialize
from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.transforms.pcf_common.scopes import blaming, is_ambient

_ALWAYS_ENTERED = (pcf.GenericOp, memref.AllocaScopeOp, scf.ExecuteRegionOp)


def memory_space_for(op: Operation, scope: pcf.ScopeAttr) -> Attribute:
    if (space := scope.memory_space) is None:
        raise OpError(
            op,
            f"failed to get memory space for allocation: the workers of {scope} share no memory; "
            "allocate the buffer outside and tie it to a result",
        )
    return space


def _launch_around(op: Operation, scope: pcf.ScopeAttr) -> Operation | None:
    """The launch before which `op` must allocate, for its workers to get the same buffer."""
    return team_root(op, scope) if scope.launches and not in_lone_op(op, scope) else None


def is_reused(op: Operation, scope: pcf.ScopeAttr, flow: Flow | None = None) -> bool:
    """Whether `op` may run again, and get the buffer that it got before.

    Without `flow`, any block but the first of a region counts as part of a loop.
    """
    root = _launch_around(op, scope)
    if root is None and not is_ambient(scope):
        return False
    for parent in ancestors(op):
        block = block_of(op)
        if block.prev_block is not None and (flow is None or flow.is_on_cycle(block)):
            return True
        if parent is root or parent.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            return parent is root and isinstance(root, pcf.LoopOp)
        if behavior_of(parent).runs not in (Runs.ONCE, Runs.PER_WORKER):
            return True
        op = parent
    return False


@cache
def _alignment(size: int) -> dict[str, Attribute]:
    return {"alignment": IntegerAttr(size, i64)}


def allocate_shared(
    builder: Builder,
    op: Operation,
    scope: pcf.ScopeAttr,
    buffer_type: MemRefType[Attribute],
    sizes: Sequence[SSAValue] = (),
) -> tuple[memref.AllocOp, SSAValue]:
    """Allocate for `op`: before the launch that it is in, or else where `builder` stands.

    Returns the allocation, which may be larger than asked, and the buffer of the right size.
    """

    def allocate(sizes: Sequence[SSAValue]) -> memref.AllocOp:
        alignment = _alignment(scope.alignment)
        return builder.insert(create_grouped(AllocOp, [sizes, ()], buffer_type, alignment))

    if (root := _launch_around(op, scope)) is None:
        alloc = allocate(sizes)
        return alloc, alloc.memref
    here, builder.insertion_point = builder.insertion_point, InsertPoint.before(root)
    hoister = _SizeHoister(builder, op, root, scope)
    hoisted = hoister.sizes(sizes)
    alloc = allocate(hoisted)
    builder.insertion_point = here
    return alloc, _shrunk(builder, alloc, sizes) if hoister.bounds else alloc.memref


def _shrunk(builder: Builder, alloc: memref.AllocOp, dynamic_sizes: Sequence[SSAValue]) -> SSAValue:
    """The start of the allocation, as a row-major buffer of these sizes."""
    buffer_type, remaining = alloc.memref.type, iter(dynamic_sizes)
    sizes = [next(remaining) if size == DYNAMIC_INDEX else size for size in buffer_type.get_shape()]
    strides: list[Mixed] = [1]
    for size in sizes[:0:-1]:
        if isinstance(size, int) and isinstance(strides[0], int):
            strides.insert(0, size * strides[0])
        else:
            factors = materialize(builder, size), materialize(builder, strides[0])
            strides.insert(0, builder.insert(arith.MuliOp(*factors)).result)
    view = memref.ReinterpretCastOp.from_dynamic(alloc.memref, [0], sizes, strides, buffer_type)
    return builder.insert(view).result


class _SizeHoister:
    """Recomputes sizes before a launch, with an upper bound in place of its worker count."""

    def __init__(
        self, builder: Builder, op: Operation, root: Operation, scope: pcf.ScopeAttr
    ) -> None:
        self.builder, self.op, self.root, self.scope = builder, op, root, scope
        self.copies: dict[SSAValue, SSAValue] = {}
        self.bounds: set[SSAValue] = set()

    def sizes(self, sizes: Sequence[SSAValue]) -> list[SSAValue]:
        """The sizes before the launch. Where the op will not run they mean nothing, and are 0."""
        hoisted = [self._before_root(size) for size in sizes]
        unsure = [i for i, size in enumerate(sizes) if not 0 <= (constant_of(size) or -1) < 2**31]
        conditions = [*self._conditions()] if unsure else []
        for position in unsure if conditions else ():
            size, zero = hoisted[position], materialize(self.builder, 0)
            for condition in filter(None, conditions):
                size = self.builder.insert(arith.SelectOp(condition, size, zero)).result
            if None in conditions:
                size = self.builder.insert(arith.MaxSIOp(size, zero)).result
            hoisted[position] = size
        return hoisted

    def _conditions(self) -> Iterator[SSAValue | None]:
        """What must hold for the op to run, with None for what is not known before the launch."""
        inner = self.op
        while inner is not self.root and (outer := inner.parent_op()) is not None:
            if inner.parent is not None and inner.parent.prev_block is not None:
                yield None
            if isinstance(outer, scf.IfOp):
                is_then = inner.parent_region() is outer.true_region
                yield self._compare(outer.cond, "ne" if is_then else "eq", None)
            elif isinstance(outer, scf.ForOp):
                is_unsigned = "unsignedCmp" in outer.properties
                yield self._compare(outer.ub, "ugt" if is_unsigned else "sgt", outer.lb)
            elif isinstance(outer, pcf.LoopOp):
                yield from (self._compare(count, "sgt", None) for count in outer.counts)
            elif not (isinstance(outer, _ALWAYS_ENTERED) or self.scope.is_launch(outer)):
                yield None
            inner = outer

    def _compare(self, left: SSAValue, predicate: str, right: SSAValue | None) -> SSAValue | None:
        """A comparison before the launch, with zero if `right` is None."""
        values = [left] if right is None else [left, right]
        if not all(isinstance(op, Operation) and self._can_copy(op) for op in self._needed(values)):
            return None
        if right is None:
            assert isa(left.type, IntegerType | IndexType)
            right = self.builder.insert(arith.ConstantOp(IntegerAttr(0, left.type))).result
        sides = self._before_root(left), self._before_root(right)
        return self.builder.insert(arith.CmpiOp(*sides, predicate)).result

    def _needed(self, values: Sequence[SSAValue]) -> Iterator[Operation | SSAValue]:
        """The ops and block arguments in the launch that give `values`, each after its operands."""
        seen = set[Operation | SSAValue]()
        stack = [(value, False) for value in values]
        while stack:
            value, operands_done = stack.pop()
            source = value.op if isinstance(value, OpResult) else value
            if source in seen or not self.root.is_ancestor(value.owner):
                continue
            if operands_done or not isinstance(source, Operation):
                seen.add(source)
                yield source
            else:
                stack += [(value, True), *((operand, False) for operand in source.operands)]

    def _before_root(self, size: SSAValue) -> SSAValue:
        for source in self._needed([size]):
            if not isinstance(source, Operation):
                if source not in self.copies:
                    self._bound_count(source)
            elif source.results[0] not in self.copies:
                self._copy(source)
        return self.copies.get(size, size)

    def _can_copy(self, source: Operation) -> bool:
        in_entry = source.parent is self.root.regions[-1].first_block
        runs_anyway = in_entry and not isinstance(self.root, pcf.LoopOp)
        return not source.regions and is_pure(source) and (runs_anyway or not may_trap(source))

    def _copy(self, source: Operation) -> None:
        uses_bound = any(operand in self.bounds for operand in source.operands)
        if not self._can_copy(source) or (uses_bound and not self._keeps_bound(source)):
            raise self._refusal()
        self.builder.insert(source.clone(self.copies))
        if uses_bound:
            self.bounds.update(source.results)

    def _keeps_bound(self, source: Operation) -> bool:
        """Whether the op only grows with those of its operands that are bounds."""
        match source:
            case arith.SubiOp() | arith.DivUIOp() | arith.CeilDivUIOp():
                return source.rhs not in self.bounds
            case arith.DivSIOp() | arith.CeilDivSIOp() | arith.ShLIOp() | arith.ShRUIOp():
                return (constant_of(source.rhs) or 0) > 0
            case arith.MinSIOp() | arith.MinUIOp():
                return True
            case arith.MuliOp():
                return all((constant_of(factor) or 0) >= 0 for factor in source.operands)
            case _:
                return isinstance(source, arith.AddiOp | arith.MaxSIOp | arith.MaxUIOp)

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
            "known later; compute it before the outermost op of that scope, or from its worker "
            "count so that more workers never need less",
        )
