"""Lowering the initializer of a `pcf.generic`, so that its effects happen once."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    VectorType,
    i64,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import MemoryEffectKind, is_side_effect_free, only_has_effect
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree.util import OptimizationBarrierOp
from pcf_xdsl.dialects.pcf.teams import belongs_to, team_root
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import materialize
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.pcf_common.allocation import allocate_shared, is_reused, memory_space_for
from pcf_xdsl.transforms.pcf_common.scopes import blaming, has_one_worker, is_ambient


class LowerInitializer(RewritePattern):
    """Moves the initializer before an op that launches, or else to the start of its body.

    There each worker would run it, so what has effects goes to the first worker alone:

        pure ops and shared allocations
        scf.if first { the other ops; store what they yield }
        barrier; load it; barrier
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pcf.GenericOp, rewriter: PatternRewriter) -> None:
        if (block := op.initializer.first_block) is None:
            return
        terminator = block.last_op
        assert terminator is not None
        scope = op.scope
        forks = scope.launches and pcf.nesting(op, scope) is pcf.Nesting.OUTERMOST
        is_shared = (scope.launches or is_ambient(scope)) and not (forks or has_one_worker(op))
        once = _ops_to_run_once(op, block) if is_shared else []

        rewriter.insertion_point = InsertPoint.before(terminator)
        with blaming(op):
            if once:
                _run_on_first_worker(op, once, terminator, rewriter)
            elif is_shared and scope.launches and scope.has_barrier:
                scope.build_barrier(rewriter)

        values = list(terminator.operands)
        rewriter.erase(terminator)
        place = InsertPoint.before(op) if forks else InsertPoint.at_start(op.entry)
        rewriter.inline_block(block, place)
        for argument, value in zip(op.leading_args, values, strict=True):
            rewriter.replace_all_uses_with(argument, value)
            rewriter.erase_block_argument(argument)
        op.num_leading_args = IntegerAttr(0, i64)
        rewriter.notify_op_modified(op)


def _ops_to_run_once(op: pcf.GenericOp, block: Block) -> list[Operation]:
    scope = op.scope
    once: dict[Operation, None] = {}
    for child in list(block.ops)[:-1]:
        inside = list(walk(child))
        for inner in inside:
            if belongs_to(inner, scope):
                raise OpError(
                    inner, f"needs the workers of {scope} in their initializer; move it to the body"
                )
        uses_once = any(operand.owner in once for inner in inside for operand in inner.operands)
        if uses_once or not _is_repeatable(child, scope):
            once[child] = None
    if scope.has_barrier:
        return list(once)
    for child in once:
        if not (_is_repeatable(child, scope) or only_has_effect(child, MemoryEffectKind.READ)):
            raise OpError(
                child,
                f"must run once for all workers of {scope}, which has no barrier to wait for it; "
                "do it before the workers start, or in the body",
            )
    return []


def _is_repeatable(op: Operation, scope: pcf.ScopeAttr) -> bool:
    """Whether all workers that run `op` get the same values, and change nothing."""
    if isinstance(op, OptimizationBarrierOp) or is_side_effect_free(op):
        return True
    if isinstance(op, memref.AllocOp):
        return not scope.launches and op.memref.type.memory_space == scope.memory_space
    return isinstance(op, pcf.AllocOp) and scope.same_workers(op.result.type.scope)


def _run_on_first_worker(
    op: pcf.GenericOp, once: Sequence[Operation], terminator: Operation, rewriter: PatternRewriter
) -> None:
    scope, guarded = op.scope, set(once)
    private = [value for value in dict.fromkeys(terminator.operands) if value.owner in guarded]
    for value in private:
        if not isa(value.type, IntegerType | IndexType | AnyFloat | VectorType):
            raise OpError(
                op,
                f"cannot hand a {value.type} from its initializer to workers that already run; "
                f"yield numbers, or a pcf.alloc of scope {scope} whose size is computed outside",
            )
    slots = [_allocate_slot(op, value, rewriter) for value in private]

    if is_reused(op, scope):
        # The others may still be reading what the first worker wrote in the last round.
        scope.build_barrier(rewriter)
    ids = [scope.build_id(rewriter, dimension) for dimension in range(scope.native_num_ids)]
    any_id = reduce(lambda a, b: SSAValue.get(rewriter.insert(arith.OrIOp(a, b))), ids)
    is_first = rewriter.insert(arith.CmpiOp(any_id, materialize(rewriter, 0), "eq"))
    then = Block(map(op.initializer.block.detach_op, once))
    rewriter.insert(scf.IfOp(is_first, [], Region(then)))
    stores = [memref.StoreOp.get(v, slot, []) for v, slot in zip(private, slots, strict=True)]
    rewriter.insert([*stores, scf.YieldOp()], InsertPoint.at_end(then))
    scope.build_barrier(rewriter)

    for value, slot in zip(private, slots, strict=True):
        loaded = rewriter.insert(memref.LoadOp.get(slot, [])).res
        rewriter.replace_uses_with_if(value, loaded, lambda use: use.operation is terminator)
    if slots:
        # The first worker may come here again, and must not overwrite a slot before it is read.
        scope.build_barrier(rewriter)


def _allocate_slot(op: pcf.GenericOp, value: SSAValue, rewriter: PatternRewriter) -> SSAValue:
    slot_type = MemRefType(value.type, [], memory_space=memory_space_for(op, op.scope))
    _, slot = allocate_shared(rewriter, op, op.scope, slot_type)
    if op.scope.launches and (root := team_root(op, op.scope)) is not None:
        rewriter.insert(memref.DeallocOp.get(slot), InsertPoint.after(root))
    return slot
