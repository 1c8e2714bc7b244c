"""From a function on GPU scopes to a kernel that is ready to call."""

from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    UnitAttr,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.calls import function_of, is_external, is_function
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.dialects import spirv
from pcf_xdsl.interpreter.counts import Counts
from pcf_xdsl.native.vulkan.device import Device, choose_device
from pcf_xdsl.native.vulkan.grids import Workers
from pcf_xdsl.native.vulkan.kernel_arguments import Buffer, Numbers
from pcf_xdsl.native.vulkan.kernels import Kernel
from pcf_xdsl.native.vulkan.results import results_to_arguments
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_to_spirv.interface import Parameter
from pcf_xdsl.transforms.convert_to_spirv.kernel import Converted, Launcher, convert_kernel
from pcf_xdsl.transforms.gpu_kernels import Levels, lower_for_gpu
from pcf_xdsl.transforms.lower_to_llvm.no_alias import NO_ALIAS
from pcf_xdsl.transforms.pcf_common.outside_code import refuse_outside_code
from pcf_xdsl.transforms.stages import run_stages

_PRESERVE = "SignedZeroInfNanPreserve"


def _find(module: ModuleOp, symbol: str) -> Operation:
    defined = [op for op in walk(module) if is_function(op) and not is_external(op)]
    if named := [op for op in defined if symbol_name(op) == symbol]:
        return named[0]
    names = ", ".join(f"@{symbol_name(op)}" for op in defined[:8]) or "none at all"
    raise ValueError(f"the module has no function @{symbol}; it has {names}")


def _isolate(module: ModuleOp, function: Operation) -> None:
    """Leave `function` public, with only the functions that it calls."""
    analysis = Analysis(module)
    kept = analysis.calls.reached_from(lambda call: function_of(call) is function)
    for op in analysis.ops:
        if is_function(op) and op is not function and op not in kept:
            Rewriter.erase_op(op)
    function.properties.pop("sym_visibility", None)


def _mark_distinct(function: Operation) -> None:
    """Each call checks that what is written overlaps no other argument."""
    marks = (
        {NO_ALIAS: UnitAttr()} if isa(type, MemRefType) else {}
        for type in _signature(function).inputs
    )
    function.properties["arg_attrs"] = ArrayAttr(map(DictionaryAttr, marks))


def _signature(function: Operation) -> FunctionType:
    if not isinstance(type := function.properties["function_type"], FunctionType):
        raise OpError(function, "cannot become a kernel; write it as a func.func")
    return type


def _keep_special_floats(module: spirv.ModuleOp, device: Device) -> None:
    """Unless asked, a driver may assume that there is no NaN, infinity or negative zero."""
    types = {type for op in walk(module) for type in op.result_types}
    entry = next(op for op in module.body.ops if isinstance(op, spirv.EntryPointOp))
    offered = [
        t for t in (f16, f32, f64) if f"shader{_PRESERVE}Float{t.bitwidth}" in device.features
    ]
    for type in filter(types.__contains__, offered):
        mode = spirv.ExecutionModeOp(entry.fn.string_value(), _PRESERVE, [type.bitwidth])
        module.body.block.add_op(mode)


def compile_kernel(
    ctx: Context,
    module: ModuleOp,
    symbol: str,
    device: Device | None,
    workers: Counts,
    index_bits: int,
) -> Kernel:
    """Lower `module`, which it takes over, and compile `symbol` for the device."""
    if index_bits not in (32, 64):
        raise ValueError(f"index_bits is 32 or 64, not {index_bits!r}")
    device = device or choose_device()
    counts = Workers(workers, device)
    run_stages(ctx, module, through="convert-hal-bindings")
    function = _find(module, symbol)
    declared = _signature(function)
    _isolate(module, function)
    results = results_to_arguments(function)
    _mark_distinct(function)

    def check(analysis: Analysis) -> None:
        refuse_outside_code(analysis)
        counts.look_at_loops(_find(module, symbol), analysis)
        counts.keep_order(analysis)

    lower_for_gpu(ctx, module, check)
    function, analysis = _find(module, symbol), Analysis(module)
    levels = Levels.of(function, analysis)
    size = counts.workgroup_size(function, levels)

    def convert(launcher: Launcher) -> Converted:
        converted = convert_kernel(function, analysis, size, index_bits, launcher)
        _keep_special_floats(converted.module, device)
        return converted

    converted = convert(Launcher(gives_scratch=True))

    def argument(given: Attribute, type: Attribute, parameter: Parameter) -> Buffer | Numbers:
        try:
            if isa(type, MemRefType):
                return Buffer(given, type, parameter, index_bits)
            return Numbers(type, parameter, index_bits)
        except Unsupported as reason:
            raise OpError(function, f"cannot be called with or return {given}: {reason}") from None

    types = [*declared.inputs, *declared.outputs], _signature(function).inputs
    arguments = list(map(argument, *types, converted.parameters))
    lanes, grid = counts.subgroup_size(function, levels), counts.grid(function, levels)
    return Kernel(
        declared,
        converted,
        partial(convert, Launcher(gives_scratch=True, covers_loops=True)),
        arguments,
        results,
        device,
        lanes,
        grid,
    )
