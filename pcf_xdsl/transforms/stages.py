"""The one way down to the llvm dialect, from which `jit`, `pcf-llvm` and `lower-pcf` take passes.

A pass is imported and run only if the module has an op that needs it.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, FunctionType, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.behavior import is_tensor
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.pipeline import apply_pass

Need = Callable[[Operation], bool]

_IREE_WORKERS = (
    *("iree_codegen.workgroup_mapping", "iree_codegen.workgroup_scope"),
    *("iree_gpu.lane_scope", "iree_gpu.subgroup_scope"),
)


class Stage(NamedTuple):
    name: str
    path: str
    """The module under `transforms`, and the class of the pass."""
    need: Need
    before_pcf: Need | None = None
    """Set if `lower-pcf` runs the pass itself, when an op has this need."""
    follows: str | None = None
    """Set if the pass is run only where that one was."""


def _named(*prefixes: str) -> Need:
    return lambda op: op_name(op).startswith(prefixes)


def _is_for_iree_workers(op: Operation) -> bool:
    mapping = op.properties.get("mapping")
    given = mapping.data if isa(mapping, ArrayAttr[Attribute]) else [op.properties.get("scope")]
    return any(each is not None and each.name in _IREE_WORKERS for each in given)


def _is_above_llvm(op: Operation) -> bool:
    return not op_name(op).startswith(("llvm.", "builtin.module"))


def _has_tensors(op: Operation) -> bool:
    signature = op.properties.get("function_type")
    types = (*signature.inputs, *signature.outputs) if isinstance(signature, FunctionType) else ()
    return any(map(is_tensor, (*op.result_types, *types)))


def _gives_pcf_tensor(op: Operation) -> bool:
    return op.name in ("pcf.generic", "pcf.loop") and any(map(is_tensor, op.result_types))


STAGES = (
    Stage(
        "convert-hal-bindings",
        "convert_hal_bindings.ConvertHALBindingsPass",
        _named("hal.executable", "hal.interface.binding.", "hal.interface.constant."),
    ),
    Stage(
        "convert-spirv-to-llvm", "convert_spirv_to_llvm.ConvertSPIRVToLLVMPass", _named("spirv.")
    ),
    Stage(
        "lower-util-globals",
        "lower_util_globals.LowerUtilGlobalsPass",
        _named("util.global", "util.initializer"),
    ),
    Stage(
        "map-workgroups-to-threads",
        "map_workgroups_to_threads.MapWorkgroupsToThreadsPass",
        _is_for_iree_workers,
    ),
    Stage("pcf-parallelize", "pcf_parallelize.PCFParallelizePass", _named("linalg.")),
    Stage("pcf-bufferize", "pcf_bufferize.PCFBufferizePass", _has_tensors, _gives_pcf_tensor),
    Stage(
        "pcf-tile-copies",
        "pcf_tile_copies.PCFTileCopiesPass",
        _named("memref.copy"),
        follows="pcf-parallelize",
    ),
    Stage(
        "lower-linalg-to-loops",
        "lower_linalg.LowerLinalgToLoopsPass",
        _named("linalg.", "iree_linalg_ext.scan"),
    ),
    Stage(
        "lower-omp-scan",
        "lower_omp_scan.LowerOMPScanPass",
        _named("omp.scan", "omp.simd", "omp.wsloop"),
    ),
    Stage("lower-pcf", "lower_pcf.LowerPCFPass", _named("pcf.", "pcf_ext.")),
    Stage("lower-scf-to-cf", "lower_scf_to_cf.LowerSCFToCFPass", _named("scf.")),
    Stage("lower-to-llvm", "lower_to_llvm.LowerToLLVMPass", _is_above_llvm),
)
_POSITION = {stage.name: position for position, stage in enumerate(STAGES)}

Options = Mapping[str, Mapping[str, object]]
"""The arguments of some passes, by the name of each."""


def _run(ctx: Context, module: ModuleOp, needs: Mapping[Stage, Need], options: Options) -> None:
    ops: list[Operation] = []
    done: set[str | None] = {None}
    for stage, need in needs.items():
        ops = ops or list(walk(module))
        if stage.follows in done and any(map(need, ops)):
            done.add(stage.name)
            home, _, name = f"{__package__}.{stage.path}".rpartition(".")
            module_pass = getattr(import_module(home), name)(**options.get(stage.name, {}))
            ops.clear()
            apply_pass(ctx, module, module_pass)


def run_stages(
    ctx: Context,
    module: ModuleOp,
    *,
    after: str | None = None,
    through: str = STAGES[-1].name,
    options: Options | None = None,
) -> None:
    """Lower `module` in place, by the stages `after` one and `through` another."""
    stages = STAGES[0 if after is None else _POSITION[after] + 1 : _POSITION[through] + 1]
    options = dict(options or {})
    if _POSITION[through] >= _POSITION["lower-scf-to-cf"]:
        # That pass runs the iterations of a parallel loop in turn, so they may share temporaries.
        options.setdefault("pcf-bufferize", {"serialize": True})
    _run(ctx, module, {stage: stage.need for stage in stages}, options)


def run_before_pcf(ctx: Context, module: ModuleOp) -> None:
    _run(ctx, module, {stage: stage.before_pcf for stage in STAGES if stage.before_pcf}, {})
