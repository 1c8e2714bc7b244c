"""Lowering the initializer of a `pcf.generic`, so that its effects happen once."""

from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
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
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis, Effect, effects_within, is_pure
from pcf_xdsl.analysis.calls import function_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.gpu.attributes import named_space
from pcf_xdsl.dialects.pcf.teams import belongs_to, team_root
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import materialize
from pcf_xdsl.support.rewriting import ancestors, keeping_location, walk
from pcf_xdsl.transforms.pcf_common.allocation import allocate_shared, is_reused, memory_space_for
from pcf_xdsl.transforms.pcf_common.per_module import PerModule
from pcf_xdsl.transforms.pcf_common.scopes import blaming, has_one_worker, is_ambient


def _forks(op: pcf.GenericOp) -> bool:
    return op.scope.launches and pcf.nesting(op, op.scope) is pcf.Nesting.OUTERMOST


def _is_shared(op: pcf.GenericOp) -> bool:
    """Whether several workers will reach the initializer of `op`."""
    return (op.scope.launches or is_ambient(op.scope)) and not (_forks(op) or has_one_worker(op))


class Initializers:
    """What the initializers of a module depend on. Refuses those that one worker cannot run."""

    def __init__(self, analysis: Analysis) -> None:
        ops = [op for op in analysis.ops_of(pcf.GenericOp) if op.initializer.first_block]
        shared = [op for op in ops if _is_shared(op)]
        scopes = dict.fromkeys(op.scope for op in shared)
        self.varying = {scope: analysis.varying(scope) for scope in scopes if scope.has_barrier}
        self.called = {op for op in shared if analysis.calls.is_called(function_of(op))}
        for scope in filter(is_ambient, scopes):
            _check_calls(analysis, scope)
        for op in shared:
            if not op.scope.has_barrier and pcf.nesting(op, op.scope) is pcf.Nesting.OUTERMOST:
                _check_reads(analysis, op)


def _check_calls(analysis: Analysis, scope: pcf.ScopeAttr) -> None:
    def is_in_initializer(call: Operation) -> bool:
        for inner in (call, *ancestors(call)):
            outer = inner.parent_op()
            is_ours = isinstance(outer, pcf.GenericOp) and belongs_to(outer, scope)
            if is_ours and outer is not None and inner.parent_region() is outer.regions[0]:
                return True
        return False

    reached = analysis.calls.reached_from(is_in_initializer)
    for op in analysis.ops if reached else ():
        if belongs_to(op, scope) and (call := reached.get(function_of(op))):
            raise OpError(
                op,
                f"needs all workers of {scope}, but is called from their initializer, which one "
                "of them runs; move the call to the body, or use #pcf.sequential here",
                notes=[(call, "called from here")],
            )


def _check_reads(analysis: Analysis, op: pcf.GenericOp) -> None:
    """With no barrier, a slow worker would read what a quick one has written in the body."""

    def origins(region: Region, effect: Effect) -> dict[SSAValue, Operation]:
        ops = (child for block in region.blocks for child in block.ops)
        accesses = (access for child in ops for access in analysis.effects.accesses(child))
        return {
            origin: access.op
            for access in accesses
            if access.buffer is not None and access.effect & effect
            for origin in analysis.aliases.origins(access.buffer)
        }

    read = origins(op.initializer, Effect.READ)
    for origin, writer in origins(op.body, Effect.WRITE).items() if read else ():
        if origin in read:
            raise OpError(
                read[origin],
                f"must run before any worker of {op.scope} writes its buffer, but that scope has "
                "no barrier; pass the value as an argument, or write to another buffer",
                notes=[(writer, "written here")],
            )


@dataclass(frozen=True)
class LowerInitializer(RewritePattern):
    """Moves the initializer before an op that launches, or else to the start of its body.

    There each worker would run it, so what has effects goes to the first worker alone:

        pure ops and shared allocations
        scf.if first { the other ops; store what they yield }
        barrier; load it; barrier

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/reduction.mlir")
        >>> PatternRewriteWalker(LowerInitializer()).rewrite_module(module)
        True
    """

    module: PerModule[Initializers] = field(
        default_factory=lambda: PerModule(Initializers), kw_only=True
    )

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.GenericOp, rewriter: PatternRewriter) -> None:
        if (block := op.initializer.first_block) is None:
            return
        terminator = block.last_op
        assert terminator is not None
        forks = _forks(op)
        if _is_shared(op):
            rewriter.insertion_point = InsertPoint.before(terminator)
            with blaming(op):
                _share(op, terminator, self.module.around(op), rewriter)

        values = list(terminator.operands)
        rewriter.erase(terminator)
        place = InsertPoint.before(op) if forks else InsertPoint.at_start(op.entry)
        rewriter.inline_block(block, place)
        for argument, value in zip(op.leading_args, values, strict=True):
            rewriter.replace_all_uses_with(argument, value)
            rewriter.erase_block_argument(argument)
        op.num_leading_args = IntegerAttr(0, i64)
        rewriter.notify_op_modified(op)


def _share(
    op: pcf.GenericOp, terminator: Operation, module: Initializers, rewriter: PatternRewriter
) -> None:
    scope, varying = op.scope, module.varying.get(op.scope, frozenset())
    once = _ops_to_run_once(op, varying)
    guarded = set(once)
    values = dict.fromkeys(terminator.operands)
    private = [value for value in values if value.owner in guarded or value in varying]
    is_called = op in module.called
    if once or private:
        if is_reused(op, scope) or (is_called and is_ambient(scope)):
            # The others may still be reading what the first worker wrote the last time.
            scope.build_barrier(rewriter)
        _run_on_first_worker(op, once, private, terminator, rewriter)
    elif scope.has_barrier and (is_called or pcf.nesting(op, scope) is pcf.Nesting.IN_TEAM):
        # Running workers wait for an initializer, whatever it does, and a program may rely on it.
        scope.build_barrier(rewriter)


def _ops_to_run_once(op: pcf.GenericOp, varying: AbstractSet[SSAValue]) -> list[Operation]:
    scope, block = op.scope, op.initializer.block
    once: dict[Operation, None] = {}
    for child in list(block.ops)[:-1]:
        inside = list(walk(child))
        for inner in inside:
            if belongs_to(inner, scope):
                raise OpError(
                    inner, f"needs the workers of {scope} in their initializer; move it to the body"
                )
        uses_once = any(operand.owner in once for inner in inside for operand in inner.operands)
        varies = any(not varying.isdisjoint((*inner.operands, *inner.results)) for inner in inside)
        if uses_once or varies or not _is_repeatable(child, scope):
            once[child] = None
    if scope.has_barrier:
        return list(once)
    for child in once:
        if not (_is_repeatable(child, scope) or effects_within(child) is Effect.READ):
            raise OpError(
                child,
                f"must run once for all workers of {scope}, which has no barrier to wait for it; "
                "do it before the workers start, or in the body",
            )
    return []


def _is_repeatable(op: Operation, scope: pcf.ScopeAttr) -> bool:
    """Whether all workers that run `op` get the same values, and change nothing."""
    if is_pure(op):
        return True
    if isinstance(op, memref.AllocOp):
        return not scope.launches and named_space(op.memref.type.memory_space) == scope.memory_space
    return isinstance(op, pcf.AllocOp) and scope.same_workers(op.result.type.scope)


def _run_on_first_worker(
    op: pcf.GenericOp,
    once: Sequence[Operation],
    private: Sequence[SSAValue],
    terminator: Operation,
    rewriter: PatternRewriter,
) -> None:
    scope = op.scope
    for value in private:
        if not isa(value.type, IntegerType | IndexType | AnyFloat | VectorType):
            raise OpError(
                op,
                f"cannot hand a {value.type} from its initializer to workers that already run; "
                f"yield numbers, or a pcf.alloc of scope {scope} whose size is computed outside",
            )
    slots = [_allocate_slot(op, value, rewriter) for value in private]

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
