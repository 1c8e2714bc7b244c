"""`lower-structural-pcf`: PCF's control flow to scf and cf, through the scope interface alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from xdsl.context import Context
from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.calls import function_of
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.extensions.scf import ExecuteRegionOp
from pcf_xdsl.dialects.pcf.distribution import MIN_COUNT, Workers, build_whole
from pcf_xdsl.dialects.pcf.teams import in_lone_op, team_root
from pcf_xdsl.support.cfg import replace_with_branch
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, keeping_location, rewrite_each, walk
from pcf_xdsl.transforms.pcf_common.initializers import Initializers, LowerInitializer
from pcf_xdsl.transforms.pcf_common.per_module import PerModule
from pcf_xdsl.transforms.pcf_common.plain_loops import ForallToFor, Loops, emitting
from pcf_xdsl.transforms.pcf_common.scopes import blaming, has_one_worker, is_ambient, load_dialects

__all__ = [
    "ForallToFor",
    "LowerBarrier",
    "LowerGeneric",
    "LowerInitializer",
    "LowerLoop",
    "LowerStructuralPCFPass",
]

_Structural = pcf.ParallelOp | pcf_ext.BarrierOp


def _check(op: _Structural) -> None:
    if op.results:
        raise OpError(
            op,
            "still has results; run lower-pcf, or pcf-resolve-tokens and convert-sref-to-memref "
            "before this pass",
        )
    if (isinstance(op, pcf_ext.BarrierOp) or op.sync) and not op.scope.has_barrier:
        is_barrier = isinstance(op, pcf_ext.BarrierOp)
        request = "this op" if is_barrier else "`sync true` and any sync(...) on its references"
        raise OpError(
            op,
            f"failed to construct requested barrier: {op.scope} has none; "
            f"remove {request}, or use a scope that has one",
        )


def _is_ready(op: pcf.ParallelOp) -> bool:
    """Whether the ops inside are lowered, as they need `op` to tell how they are nested."""
    return not any(isinstance(inner, _Structural) for inner in walk(op) if inner is not op)


def _check_module(analysis: Analysis) -> None:
    for op in analysis.ops_of(pcf_ext.ScanOp):
        raise OpError(op, "must be lowered before the ops around it; run lower-pcf")
    for op in analysis.ops_of(pcf.AllocOp):
        scope = op.result.type.scope
        if scope.launches and in_lone_op(op, scope):
            raise OpError(
                op,
                "is one worker's own, which only the ops around it tell; "
                "run lower-pcf, or convert-sref-to-memref before this pass",
            )

    @cache
    def called_alone(scope: pcf.ScopeAttr):
        return analysis.calls.reached_from(lambda c: pcf.nesting(c, scope) is pcf.Nesting.ALONE)

    for op in _structural(analysis):
        _check(op)
        # One worker that reaches an ambient op through a call would do just its share.
        reached = called_alone(op.scope) if is_ambient(op.scope) else None
        if reached and (call := reached.get(function_of(op))):
            raise OpError(
                op,
                f"needs all workers of {op.scope}, but is called from one iteration of "
                "their loop; inline the call, or use #pcf.sequential here",
                notes=[(call, "called from here")],
            )


def _structural(analysis: Analysis) -> list[_Structural]:
    return analysis.ops_of(pcf.ParallelOp, pcf_ext.BarrierOp)


@dataclass(frozen=True)
class _Lowering(RewritePattern):
    module: PerModule[None] = field(default_factory=lambda: PerModule(_check_module), kw_only=True)

    def check(self, op: _Structural) -> None:
        self.module.around(op)
        _check(op)


@dataclass(frozen=True)
class _LowerParallelOp(_Lowering):
    inner_first: bool = False
    """Set by a driver that promises to offer inner ops first, which saves checking for them."""
    worthwhile: Mapping[Operation, SSAValue] = field(
        default_factory=dict[Operation, SSAValue], kw_only=True, compare=False
    )
    """For some ops, an `i1` that is false where a team of one will do."""

    def begin(self, op: pcf.ParallelOp, rewriter: PatternRewriter) -> pcf.Nesting:
        """Build the op's launch or barrier, and leave `rewriter` where the work goes."""
        self.check(op)
        nesting = pcf.nesting(op, op.scope)
        if op.scope.launches and nesting is pcf.Nesting.OUTERMOST:
            # The launch joins its workers, which is all that `sync` asks for.
            rewriter.insertion_point = InsertPoint.before(op)
            if op in self.worthwhile:
                op.scope.build_launch_if(rewriter, self.worthwhile[op])
            else:
                op.scope.build_launch(rewriter)
            return nesting
        if op.sync and nesting is not pcf.Nesting.ALONE:
            rewriter.insertion_point = InsertPoint.after(op)
            op.scope.build_barrier(rewriter)
        rewriter.insertion_point = InsertPoint.before(op)
        return nesting


@dataclass(frozen=True)
class LowerGeneric(_LowerParallelOp):
    """The body goes into an `scf.execute_region`, since the parent may have to stay one block.

    ids; counts
    scf.execute_region {
      ...; cf.cond_br %c, ^return, ^next     // was pcf.br.cond_return
    ^next: ...; scf.yield                    // was pcf.return
    ^return: scf.yield
    }

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/reduction.mlir")
        >>> PatternRewriteWalker(LowerGeneric()).rewrite_module(module)
        True
    """

    initializers: LowerInitializer = field(default_factory=LowerInitializer, kw_only=True)

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.GenericOp, rewriter: PatternRewriter) -> None:
        self.check(op)
        self.initializers.match_and_rewrite(op, rewriter)
        if not (self.inner_first or _is_ready(op)):
            return
        with blaming(op):
            if self.begin(op, rewriter) is pcf.Nesting.ALONE:
                workers = Workers((), ()).folded(rewriter, 1, op.num_ids)
            else:
                workers = op.scope.build_workers(rewriter, op.num_ids)
        for argument, value in zip(op.entry.args, [*workers.ids, *workers.counts], strict=True):
            rewriter.replace_all_uses_with(argument, value)
            rewriter.erase_block_argument(argument)
        body = rewriter.move_region_contents_to_new_regions(op.body)
        _lower_returns(body, rewriter)
        rewriter.insert(ExecuteRegionOp([], body)).attributes |= op.attributes
        rewriter.erase(op)


def _lower_returns(body: Region, rewriter: PatternRewriter) -> None:
    return_block: Block | None = None
    for block in list(body.blocks):
        match last := block.last_op:
            case pcf.ReturnOp():
                lowered = scf.YieldOp()
            case pcf.BranchCondReturnOp():
                if return_block is None:
                    body.add_block(return_block := Block())
                    rewriter.insert(scf.YieldOp(), InsertPoint.at_end(return_block))
                lowered = cf.ConditionalBranchOp(
                    last.condition, return_block, (), last.dest, last.arguments
                )
            case _:
                continue
        lowered.attributes |= last.attributes
        replace_with_branch(last, lowered, rewriter)


class LowerLoop(_LowerParallelOp):
    """The body goes into the loops that the scope builds over this worker's share.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> PatternRewriteWalker(LowerLoop()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf.LoopOp, rewriter: PatternRewriter) -> None:
        if not (self.inner_first or _is_ready(op)):
            return
        with blaming(op):
            self.begin(op, rewriter)
            if has_one_worker(op):
                indices = build_whole(rewriter, op.counts)
            else:
                indices = op.scope.distribute(rewriter, op.counts)
        terminator, innermost = op.entry.last_op, rewriter.insertion_point.block.parent_op()
        assert terminator is not None and innermost is not None
        innermost.attributes |= op.attributes
        rewriter.erase(terminator)
        rewriter.inline_block(op.entry, rewriter.insertion_point, indices)
        rewriter.erase(op)


class LowerBarrier(_Lowering):
    """The scope's barrier, or nothing inside an op that one worker runs alone.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/reduction.mlir")
        >>> PatternRewriteWalker(LowerBarrier()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: pcf_ext.BarrierOp, rewriter: PatternRewriter) -> None:
        self.check(op)
        if not in_lone_op(op, op.scope):
            with blaming(op):
                op.scope.build_barrier(rewriter)
        rewriter.erase(op)


@dataclass(frozen=True)
class LowerStructuralPCFPass(ModulePass):
    """Lowers `pcf.generic`, `pcf.loop`, their terminators and `pcf_ext.barrier`.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> "pcf.loop" in str(pcf_xdsl.lower(module, "lower-structural-pcf"))
        False
    """

    name = "lower-structural-pcf"

    loops: Loops = "forall"
    """With `for`, a `pcf.loop` becomes `scf.for`, which xDSL's own passes and back ends take."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        with emitting(self.loops, op):
            lower_structure(ctx, op)


@collector_paused()
def lower_structure(ctx: Context, module: ModuleOp) -> None:
    analysis = Analysis(module)
    initializers = LowerInitializer(module=PerModule(Initializers, analysis))
    checked, structural = PerModule(_check_module, analysis), _structural(analysis)
    load_dialects(ctx, {op.scope for op in structural})
    rewrite_each(analysis.ops_of(pcf.GenericOp), initializers)
    worthwhile = _launch_conditions(analysis)
    rewrite_each(
        reversed(structural),
        LowerLoop(inner_first=True, module=checked, worthwhile=worthwhile),
        LowerGeneric(inner_first=True, module=checked, worthwhile=worthwhile),
        LowerBarrier(module=checked),
    )


def _launch_conditions(analysis: Analysis) -> dict[Operation, SSAValue]:
    """For each op that launches the team of a loop with a `MIN_COUNT`, whether it has as many."""
    conditions: dict[Operation, SSAValue] = {}
    for loop in analysis.ops_of(pcf.LoopOp):
        least = loop.attributes.pop(MIN_COUNT, None)
        if not (isinstance(least, IntegerAttr) and loop.scope.launches):
            continue
        # Bufferization puts a generic around a loop whose workers each need scratch.
        root = team_root(loop, loop.scope) or loop
        is_its_own = root is loop or (root is loop.parent_op() and isinstance(root, pcf.GenericOp))
        if is_its_own and not any(root.is_ancestor(count.owner) for count in loop.counts):
            code = Code.before(root)
            is_enough = code.compare(code.product(loop.counts), "sge", least.value.data)
            conditions[root] = code.boolean(is_enough)
    return conditions
