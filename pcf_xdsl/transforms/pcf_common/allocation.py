"""Placing an allocation where all the workers of a scope get the same buffer."""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType, i64
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsolatedFromAbove, is_side_effect_free, is_speculatable

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.memref import AllocOp
from pcf_xdsl.dialects.pcf.teams import in_lone_op, team_root
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, constant_of, materialize
from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.transforms.pcf_common.scopes import blaming, is_ambient

_RUN_ONCE = (affine.IfOp, pcf.GenericOp, scf.ExecuteRegionOp, scf.IfOp, scf.IndexSwitchOp)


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


def is_reused(op: Operation, scope: pcf.ScopeAttr) -> bool:
    """Whether `op` may run again, and get the buffer that it got before."""
    root = _launch_around(op, scope)
    if root is None and not is_ambient(scope):
        return False
    for parent in ancestors(op):
        if op.parent is not None and op.parent.prev_block is not None:
            return True
        if parent is root or parent.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            return parent is root and isinstance(root, pcf.LoopOp)
        if not isinstance(parent, _RUN_ONCE):
            return True
        op = parent
    return False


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
    alignment = IntegerAttr(scope.alignment, i64)
    if (root := _launch_around(op, scope)) is None:
        alloc = builder.insert(AllocOp(sizes, (), buffer_type, alignment))
        return alloc, alloc.memref
    here, builder.insertion_point = builder.insertion_point, InsertPoint.before(root)
    hoister = _SizeHoister(builder, op, root, scope)
    hoisted = [hoister.before_root(size) for size in sizes]
    alloc = builder.insert(AllocOp(hoisted, (), buffer_type, alignment))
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

    def before_root(self, size: SSAValue) -> SSAValue:
        stack = [(size, False)]
        while stack:
            value, operands_done = stack.pop()
            if value in self.copies or not self.root.is_ancestor(value.owner):
                continue
            if not isinstance(value, OpResult):
                self._bound_count(value)
            elif operands_done:
                self._copy(value.op)
            else:
                stack += [(value, True), *((operand, False) for operand in value.op.operands)]
        return self.copies.get(size, size)

    def _copy(self, source: Operation) -> None:
        in_entry = source.parent is self.root.regions[-1].first_block
        runs_anyway = in_entry and not isinstance(self.root, pcf.LoopOp)
        may_trap = len(source.operands) == 2 and not is_speculatable(source)
        uses_bound = any(operand in self.bounds for operand in source.operands)
        if (
            source.regions
            or not is_side_effect_free(source)
            or (may_trap and not runs_anyway and not isinstance(source, memref.DimOp))
            or (uses_bound and not self._keeps_bound(source))
        ):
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
