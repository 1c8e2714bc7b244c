"""One function, with its PCF ops lowered, as a `spirv.module`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Operation

from pcf_xdsl.analysis import Analysis, Effect
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.dialects import spirv
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.transforms.convert_to_spirv import buffers, control_flow, math_functions, workers
from pcf_xdsl.transforms.convert_to_spirv.builder import Failure, KernelBuilder
from pcf_xdsl.transforms.convert_to_spirv.interface import Parameter, parameters_of, read_arguments
from pcf_xdsl.transforms.convert_to_spirv.translator import KernelTranslator
from pcf_xdsl.transforms.convert_to_spirv.values import Knowledge, Retry
from pcf_xdsl.transforms.gpu_kernels import Levels
from pcf_xdsl.transforms.lower_to_llvm import RULES as LLVM_RULES
from pcf_xdsl.transforms.lower_to_llvm.target import Target, lowering_to

_SHARED_WITH_LLVM = ("affine.", "arith.", "index.", "math.", "memref.", "ub.poison", "vector.")
_ONLY_ON_CPUS = ("vector.print", "memref.realloc")

RULES = {
    **{
        name: rule
        for name, rule in LLVM_RULES.items()
        if name.startswith(_SHARED_WITH_LLVM) and name not in _ONLY_ON_CPUS
    },
    **buffers.RULES,
    **control_flow.RULES,
    **math_functions.RULES,
    **workers.RULES,
}


@dataclass(frozen=True)
class Converted:
    module: spirv.ModuleOp
    parameters: Sequence[Parameter]
    failures: Sequence[Failure]
    """The buffer after the arguments gets the number of one that happens, counted from 1."""
    scratch: Sequence[int]
    """For each buffer after that one, how many bytes it needs for each invocation."""


@dataclass(frozen=True)
class Launcher:
    """What the code that launches a kernel does for it."""

    gives_scratch: bool = False
    covers_loops: bool = False
    """Whether the grid has a workgroup for each iteration of the loops over workgroups."""


def _attempt(
    function: Operation,
    analysis: Analysis,
    size: Sequence[int],
    launcher: Launcher,
    knowledge: Knowledge,
) -> Converted:
    name, home = symbol_name(function) or "main", function.parent_op()
    assert isinstance(home, ModuleOp)
    arguments = function.regions[0].blocks[0].args
    parameters = parameters_of([argument.type for argument in arguments])
    b = KernelBuilder(function.location, knowledge, name)
    b.waits = Effect.WAIT in analysis.effects.of(function.regions[0])
    t = KernelTranslator(RULES, analysis, home, b, Levels.of(function, analysis), size)
    t.grid_covers_loops = launcher.covers_loops
    t.spilled = {} if launcher.gives_scratch else None
    if prod(size) > 1 and not t.levels.splits_workgroups:
        # The others would only repeat its work.
        b.branch(b.compare("ne", workers.local_index(t), 0), lambda: b.effect("Return"))
        t.workgroup_size = 1, 1, 1
    control_flow.run_function(t, function, read_arguments(b, arguments, parameters))
    body = b.finish()
    variables = b.memory.declarations(b.waits)
    inputs = [op.sym_name.data for op in variables if op.built_in is not None]
    if t.levels.depends_on_lanes:
        # Only in one dimension does each driver make subgroups of consecutive invocations.
        size = prod(size), 1, 1
    ops = [
        spirv.FuncOp(name, FunctionType.from_lists([], []), body),
        spirv.EntryPointOp(name, inputs),
        spirv.ExecutionModeOp(name, "LocalSize", size),
    ]
    module = spirv.ModuleOp([*variables, *ops], name)
    for op in (module, *ops):
        op.location = function.location
    return Converted(module, parameters, b.failures, list((t.spilled or {}).values()))


def convert_kernel(
    function: Operation,
    analysis: Analysis,
    workgroup_size: Sequence[int],
    index_bits: int,
    launcher: Launcher | None = None,
) -> Converted:
    """A new module, which is not inserted anywhere. `function` is not changed."""
    type, knowledge = function.properties["function_type"], Knowledge()
    if function.name not in ("func.func", "util.func") or not isinstance(type, FunctionType):
        raise OpError(function, "cannot become a kernel; write it as a func.func")
    if type.outputs:
        raise OpError(
            function, "has results, but a kernel has none; store them in a memref argument"
        )
    size = [*workgroup_size, 1, 1][:3]
    try:
        with lowering_to(Target(index_bits)):
            while True:
                with suppress(Retry):
                    return _attempt(function, analysis, size, launcher or Launcher(), knowledge)
    except Unsupported as problem:
        raise OpError(function, str(problem)) from None
