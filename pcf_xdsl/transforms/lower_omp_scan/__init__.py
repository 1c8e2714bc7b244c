"""`lower-omp-scan`: OpenMP scan loops to `pcf_ext.scan`."""

from collections import defaultdict
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import arith, llvm, memref, omp, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.extensions.omp import CriticalOp
from pcf_xdsl.dialects.extensions.omp.ops import is_inscan
from pcf_xdsl.support.cfg import block_of
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import ancestors, keeping_location, rewrite_each, walk
from pcf_xdsl.transforms.lower_omp_scan.iterations import Iterations
from pcf_xdsl.transforms.lower_omp_scan.loop import ScanLoop, has_inscan, is_scan_loop
from pcf_xdsl.transforms.lower_omp_scan.own_memory import check_own_memory
from pcf_xdsl.transforms.lower_omp_scan.variables import put_together, take_apart
from pcf_xdsl.transforms.pcf_common.per_module import PerModule

__all__ = ["LowerOMPScanLoop", "LowerOMPScanPass"]

_STATIC = omp.ScheduleKindAttr(omp.ScheduleKind.STATIC)
_CONSTANTS = (arith.ConstantOp, llvm.ConstantOp)
_ON_THE_SAME_THREAD = (
    scf.ExecuteRegionOp,
    scf.ForOp,
    scf.IfOp,
    scf.IndexSwitchOp,
    scf.WhileOp,
    omp.DistributeOp,
    omp.MaskedOp,
    omp.MasterOp,
    omp.SingleOp,
    omp.WsLoopOp,
    CriticalOp,
)


def _start_of_thread(op: Operation) -> InsertPoint:
    """Where a stack slot for `op` is private to its thread, and is not made again by a loop."""
    for parent in ancestors(op):
        construct = parent.parent_op() if isinstance(parent, omp.LoopNestOp) else parent
        if not (isinstance(construct, _ON_THE_SAME_THREAD) or has_inscan(construct)):
            break
        op = parent
    region = op.parent_region()
    return InsertPoint.at_start(block_of(op) if region is None else region.blocks[0])


def _hoist_stack_slots(region: Region, rewriter: PatternRewriter, start: InsertPoint) -> None:
    """Make the slots of `region` once, since one for each iteration would overflow the stack."""
    for op in list(region.blocks[0].ops):
        if isinstance(op, memref.AllocaOp | llvm.AllocaOp):
            sizes = [size.owner for size in op.operands]
            if len(constants := [s for s in sizes if isinstance(s, _CONSTANTS)]) == len(sizes):
                copies: dict[SSAValue, SSAValue] = {}
                rewriter.insert([each.clone(copies) for each in (*constants, op)], start)
                rewriter.replace(op, (), [copies[op.results[0]]])


def _build_scan(loop: ScanLoop, scope: pcf.ScopeAttr, rewriter: PatternRewriter) -> Values:
    """The scan, from the original variables' values. Returns their new values."""
    code, reductions = Code(rewriter), loop.reductions
    with code.at(_start_of_thread(loop.op)):
        slots = {variable: variable.allocate(code) for variable in loop.variables}
    for private, variable in (*loop.aliases.items(), *((v.private, v) for v in loop.privates)):
        rewriter.replace_all_uses_with(private, slots[variable])

    def whole(parts: Values) -> Values:
        remaining = iter(parts)
        return [put_together(code, reduction.type, remaining) for reduction in reductions]

    def run(region: Region, arguments: Values) -> Values:
        _hoist_stack_slots(region, rewriter, _start_of_thread(loop.op))
        return code.inline(region, arguments)

    def set_privates(values: Values) -> None:
        for reduction, value in zip(reductions, values, strict=True):
            reduction.store(code, slots[reduction], value)

    def finish(values: Values) -> None:
        rewriter.insert(pcf_ext.ScanYieldOp(*take_apart(code, values)))

    iterations = Iterations(loop.nest, code)
    starts = [reduction.load(code, reduction.original) for reduction in reductions]
    identities = [
        run(reduction.declaration.init_region.clone(), [start])[0]
        for reduction, start in zip(reductions, starts, strict=True)
    ]
    operands = iterations.count, take_apart(code, starts), take_apart(code, identities)
    op = rewriter.insert(pcf_ext.ScanOp(scope, *operands, inclusive=loop.inclusive))
    input_phase, scan_phase = loop.split.apply(rewriter)[:: 1 if loop.inclusive else -1]

    with code.at(InsertPoint.at_end(op.input.block)):
        set_privates(identities)
        run(input_phase, iterations.variables(op.input.block.args[0]))
        finish([reduction.load(code, slots[reduction]) for reduction in reductions])
    with code.at(InsertPoint.at_end(op.combiner.block)):
        parts, half = op.combiner.block.args, len(op.totals)
        pairs = zip(reductions, whole(parts[:half]), whole(parts[half:]), strict=True)
        finish([run(r.declaration.reduction_region.clone(), [a, b])[0] for r, a, b in pairs])
    with code.at(InsertPoint.at_end(op.scan.block)):
        number, *prefixes = op.scan.block.args
        set_privates(whole(prefixes))
        run(scan_phase, iterations.variables(number))
        finish([])
    return whole(op.totals)


class _Module:
    """Checks the scan loops of a module, and knows who uses their declarations."""

    def __init__(self, analysis: Analysis) -> None:
        for op in analysis.ops_of(omp.ParallelOp):
            if is_inscan(op):
                raise OpError(op, "has an inscan reduction; move it to the omp.wsloop")
        self.symbols = analysis.symbols
        self.loops = [op for op in analysis.ops_of(omp.WsLoopOp, omp.SimdOp) if is_scan_loop(op)]
        self.users: defaultdict[Operation, set[Operation]] = defaultdict(set)
        for op in self.loops:
            check_own_memory(ScanLoop(op, self.symbols), analysis)
        for op in analysis.ops if self.loops else ():
            for declaration in self.symbols.referenced_by(op):
                self.users[declaration].add(op)


@dataclass(frozen=True)
class LowerOMPScanLoop(RewritePattern):
    """In a team, all threads scan, and one writes the totals back.

    An orphaned `omp.wsloop` belongs to its caller's team, with which it can share no scratch
    memory, so thread 0 scans while the others wait. An `omp.simd` has one thread anyway.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse_file("examples/openmp/prefix_sum.mlir")
        >>> PatternRewriteWalker(LowerOMPScanLoop()).rewrite_module(module)
        True
    """

    module: PerModule[_Module] = field(default_factory=lambda: PerModule(_Module), kw_only=True)

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: omp.WsLoopOp | omp.SimdOp, rewriter: PatternRewriter) -> None:
        if not is_scan_loop(op):
            return
        module = self.module.around(op)
        if any(is_scan_loop(inner) for inner in walk(op) if inner is not op):
            return  # Those come first.
        loop, code, threads = ScanLoop(op, module.symbols), Code(rewriter), pcf_ext.ThreadsAttr()

        def write_back(totals: Values) -> Values:
            for reduction, total in zip(loop.reductions, totals, strict=True):
                reduction.store(code, reduction.original, total)
            return ()

        def scan_alone() -> Values:
            return write_back(_build_scan(loop, pcf.SequentialAttr(), rewriter))

        if isinstance(op, omp.WsLoopOp) and op.schedule_kind == _STATIC:
            # The loop may count on getting the threads of an earlier `nowait` loop's iterations.
            threads.build_barrier(rewriter)
        if loop.is_in_team:
            totals = _build_scan(loop, threads, rewriter)
            # Even with `nowait`, or the next scan of the variable could read it too early.
            once = rewriter.insert(pcf.LoopOp(threads, [code.index(1)], sync=True))
            with code.body(once.entry, pcf.ReturnOp()):
                write_back(totals)
        elif isinstance(op, omp.WsLoopOp):
            code.if_else(code.compare(threads.build_id(rewriter, 0), "eq", 0), scan_alone)
            threads.build_barrier(rewriter)
        else:
            scan_alone()
        rewriter.erase(op)

        # The declarations are now inlined. Left behind, they would need a lowering of their own.
        for declaration in dict.fromkeys(variable.declaration for variable in loop.variables):
            module.users[declaration].difference_update(loop.wrappers)
            if not module.users[declaration]:
                rewriter.erase(declaration)


@dataclass(frozen=True)
class LowerOMPScanPass(ModulePass):
    """Lower each OpenMP loop with inscan reductions to `pcf_ext.scan`.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/openmp/prefix_sum.mlir")
        >>> "omp.declare_reduction" in str(pcf_xdsl.lower(module, "lower-omp-scan"))
        False
    """

    name = "lower-omp-scan"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        if any(map(is_scan_loop, analysis.ops_of(omp.WsLoopOp, omp.SimdOp))):
            verify_cfg(op)
            for dialect in ("arith", "memref", "pcf", "pcf_ext", "scf"):
                ctx.get_optional_dialect(dialect)
        module = PerModule(_Module, analysis)
        rewrite_each(reversed(module.around(op).loops), LowerOMPScanLoop(module=module))
