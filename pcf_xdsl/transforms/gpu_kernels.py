"""From a function on GPU scopes to scf, memrefs and gpu ops, where every GPU back end starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import gpu, scf
from xdsl.dialects.builtin import AnyFloat, BoolAttr, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Operation

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.calls import function_of, is_external, is_function
from pcf_xdsl.analysis.counters import share_workers
from pcf_xdsl.analysis.symbols import is_private
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.iree.codegen import LocalMappingAttr, WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewrite_each, walk
from pcf_xdsl.transforms.convert_forall_to_pcf import ConvertForall
from pcf_xdsl.transforms.lower_scan import lower_scans
from pcf_xdsl.transforms.lower_scf_to_cf import ForallToParallel, ParallelToFor
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import FORMULAS
from pcf_xdsl.transforms.pcf_common.outside_code import synced_subgroups
from pcf_xdsl.transforms.stages import run_stages
from pcf_xdsl.transforms.workgroup_sync import EraseSelfCopy, cannot_wait, lacks_barrier, waiting_op

_SCOPES = (
    *(pcf_ext.GPUBlockAttr(), pcf_ext.GPUThreadAttr()),
    *(WorkgroupScopeAttr(), SubgroupScopeAttr(), LaneScopeAttr()),
)
_OF_LANES = (
    *("gpu.lane_id", "gpu.subgroup_size", "gpu.subgroup_reduce", "gpu.subgroup_broadcast"),
    *("gpu.shuffle", "gpu.rotate"),
)


@dataclass(frozen=True)
class Levels:
    """Which workers a lowered function tells apart, itself or in its callees."""

    blocks: bool
    workgroups: bool
    """The same hardware as blocks, under IREE's name."""
    threads: bool
    subgroups: bool
    lanes: bool

    @staticmethod
    def of(function: Operation, analysis: Analysis) -> "Levels":
        called = analysis.calls.reached_from(lambda call: function_of(call) is function)
        names = {op.name for each in (function, *filter(None, called)) for op in walk(each)}

        def has(*wanted: str) -> bool:
            return not names.isdisjoint(wanted)

        subgroups = has("gpu.subgroup_id", "gpu.num_subgroups")
        threads = has("gpu.thread_id", "gpu.block_dim", "gpu.global_id")
        return Levels(
            has("gpu.block_id", "gpu.grid_dim", "gpu.global_id"),
            has("hal.interface.workgroup.id", "hal.interface.workgroup.count"),
            threads,
            subgroups or (has("gpu.all_reduce") and not threads),
            has(*_OF_LANES) or (has("gpu.all_reduce") and not threads),
        )

    @property
    def splits_subgroups(self) -> bool:
        return self.threads or self.lanes

    @property
    def depends_on_lanes(self) -> bool:
        """Whether it matters how a workgroup is divided into subgroups."""
        return self.lanes or (self.subgroups and self.threads)

    @property
    def splits_workgroups(self) -> bool:
        return self.splits_subgroups or self.subgroups


def kernels_among(ops: Iterable[Operation], analysis: Analysis) -> list[Operation]:
    """The functions that no other calls, and of those the public ones if there are any."""
    bodies = [op for op in ops if is_function(op) and not is_external(op)]
    uncalled = [op for op in bodies if not analysis.calls.is_called(op)] or bodies
    return [op for op in uncalled if not is_private(op)] or uncalled


def axis_of(op: Operation) -> int:
    given = op.get_attr_or_prop("dimension")
    if isinstance(given, IntegerAttr):
        return given.value.data
    assert isinstance(given, gpu.DimensionAttr)
    return "xyz".index(given.data)


def arith_name(kind: str, type: Attribute) -> str:
    """The arith op with which a `gpu` reduction of this kind combines two values."""
    is_float = isinstance(type, AnyFloat)
    if kind in ("min", "max"):
        return kind + ("numf" if is_float else "si")
    return kind if kind in FORMULAS else kind + ("f" if is_float else "i")


def _scope_of(op: ForallOp) -> pcf.ScopeAttr:
    if all(isinstance(entry, LocalMappingAttr) for entry in op.mapping or ()):
        return pcf.SequentialAttr()
    for scope in _SCOPES:
        if all(scope.mapped_dimension(entry) is not None for entry in op.mapping or ()):
            return scope
    raise OpError(
        op, "is not mapped to one kind of GPU worker; use blocks, threads, warps or lanes"
    )


def distribute_foralls(ctx: Context, module: ModuleOp) -> None:
    """Each `scf.forall` becomes a `pcf.loop` on the workers that it is mapped to, if any is."""
    loops = [op for op in walk(module) if isinstance(op, ForallOp)]
    if not any(loop.mapping for loop in loops):
        return
    for dialect in ("arith", "pcf", "pcf_ext"):
        ctx.get_optional_dialect(dialect)
    rewrite_each(walk(module), EraseSelfCopy())
    patterns: dict[pcf.ScopeAttr, ConvertForall] = {
        scope: ConvertForall(scope, is_strict=True) for scope in (*_SCOPES, pcf.SequentialAttr())
    }
    for loop in loops:
        rewrite_each([loop], patterns[_scope_of(loop)])


def _refuse_workers_used_twice(analysis: Analysis) -> None:
    """`run` gives each of two nested scopes its own workers, but the hardware has one set."""
    ops = analysis.ops_of(pcf.ParallelOp)
    for scope in {type(op.scope): op.scope for op in ops}.values():
        is_inside = partial(_is_inside, scope)
        called = analysis.calls.reached_from(is_inside)
        for op in ops:
            is_other_view = share_workers(scope, op.scope) and not scope.same_workers(op.scope)
            if is_other_view and (is_inside(op) or function_of(op) in called):
                raise OpError(
                    op,
                    f"is inside an op of {scope}, and on a GPU {op.scope} counts the same "
                    "workers; use one of the two scopes for both",
                )


def _is_inside(scope: pcf.ScopeAttr, op: Operation) -> bool:
    return pcf.nesting(op, scope) is not pcf.Nesting.OUTERMOST


def _settle_missing_barriers(analysis: Analysis) -> None:
    """Lanes need none where that of their subgroups comes in time. Any other is an error."""
    for op in analysis.ops_of(pcf.ParallelOp):
        if op.sync and lacks_barrier(op.scope) and not _is_inside(op.scope, op):
            within = synced_subgroups(op)
            if (waiting := waiting_op(op, analysis, within)) is not None:
                raise cannot_wait(op, waiting)
            if within is not None:
                op.sync_on_return = BoolAttr.from_bool(False)


def lower_for_gpu(
    ctx: Context, module: ModuleOp, check: Callable[[Analysis], None] | None = None
) -> None:
    """Lower `module` in place. `check` sees it on buffers, while it still has its PCF ops."""
    run_stages(ctx, module, through="convert-hal-bindings")
    for op in walk(module):
        if isinstance(op, pcf.ParallelOp | pcf_ext.ScanOp) and op.scope.launches:
            raise OpError(op, f"runs on {op.scope}, which a GPU lacks; use #pcf_ext.gpu_thread")
    distribute_foralls(ctx, module)
    run_stages(ctx, module, after="pcf-parallelize", through="pcf-bufferize")
    # A scan holds a parallel op, which the checks have to see.
    lower_scans(ctx, module)
    analysis = Analysis(module)
    _refuse_workers_used_twice(analysis)
    _settle_missing_barriers(analysis)
    if check is not None:
        check(analysis)
    options = {"lower-pcf": {"loops": "for"}}
    run_stages(ctx, module, after="pcf-bufferize", through="lower-pcf", options=options)
    rewrite_each([op for op in walk(module) if isinstance(op, ForallOp)], ForallToParallel())
    rewrite_each([op for op in walk(module) if isinstance(op, scf.ParallelOp)], ParallelToFor())
