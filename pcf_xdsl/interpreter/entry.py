"""`run`: from a function's name and Python arguments to its results."""

import operator
import sys
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias, overload

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import InterpretationError

from pcf_xdsl.dialects.iree.dispatch import Dispatch
from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.interpreter.arguments import to_python, to_values
from pcf_xdsl.interpreter.counts import Counts, WorkerCounts
from pcf_xdsl.interpreter.downstream import Functions, PCFInterpreter, signature
from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.findings import Finding, Trace, Unsupported
from pcf_xdsl.interpreter.launches import prefer_stated_sizes, run_initializers
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.narrow_floats import widened
from pcf_xdsl.interpreter.ops.iree import bind
from pcf_xdsl.interpreter.scheduler import Stalled
from pcf_xdsl.interpreter.steps import Values
from pcf_xdsl.interpreter.trace import BufferTrace
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.support.verifier import verify

MAX_STEPS = 10_000_000

Value: TypeAlias = bool | int | float | Array
Results: TypeAlias = Value | tuple[Value, ...] | None

_FRAMES = 30_000
_CONTAINERS = (
    *("builtin.module", "gpu.module", "spirv.module"),
    *("hal.executable", "hal.executable.variant"),
)


@overload
def run(
    module: ModuleOp,
    symbol: str = "main",
    *args: Any,
    workers: Counts = None,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    trace: Literal[False] = False,
    functions: Iterable[Functions] = (),
) -> Results: ...


@overload
def run(
    module: ModuleOp,
    symbol: str = "main",
    *args: Any,
    workers: Counts = None,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    trace: Literal[True],
    functions: Iterable[Functions] = (),
) -> Trace: ...


def run(
    module: ModuleOp,
    symbol: str = "main",
    *args: Any,
    workers: Counts = None,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    trace: bool = False,
    functions: Iterable[Functions] = (),
) -> Results | Trace:
    """Run a function in the interpreter, which checks it for races and other faults.

    Args:
        module: The module, at any level.
        symbol: The name of the function.
        args: Its arguments. Scalars are Python numbers. Memrefs, tensors and vectors are NumPy
            arrays, and memrefs are updated in place.
        workers: The number of workers of every scope, or a mapping from a scope's name, class or
            attribute to its number or its `(x, y, z)`.
        seed: Picks another schedule than the one in the order of the ids.
        max_steps: About how many ops may run, over all workers.
        trace: Return a `Trace`, which has the results too. The run then goes on past races, and a
            finding has the trace as its `trace`.
        functions: `InterpreterFunctions` and `WorkerOps` for the ops of other dialects.

    Returns:
        None, the function's one result or a tuple of them; with `trace`, a `Trace`.

    Raises:
        Finding: The program has a fault, such as a `Race`.
        TypeError, ValueError: An argument does not fit its type.
        InterpretationError: There is no such function.
        DiagnosticException: An op does not verify, or cannot be run.

    Example:
        >>> pcf_xdsl.run(pcf_xdsl.parse_file("examples/saxpy.mlir"), workers=4)
        27.0
    """
    _check_type("module", module, ModuleOp)
    _check_type("symbol", symbol, str)
    _check_type("max_steps", max_steps, Real)
    if max_steps < 1:
        raise ValueError(f"max_steps must be positive, not {max_steps}")
    seed = None if seed is None else operator.index(seed)
    max_steps = int(min(max_steps, sys.maxsize))
    verify(module)
    verify_cfg(module)
    function = _find(module, symbol)
    machine = PCFInterpreter(
        module, functions, WorkerCounts(workers), seed, max_steps, trace
    ).machine
    results = None
    try:
        # The race check keeps many small records, which the collector would keep rescanning.
        with deep_stack(_FRAMES), np.errstate(all="ignore"), collector_paused():
            try:
                results = _call(machine, function, symbol, args)
            finally:
                machine.shut_down()
    except Finding as finding:
        machine.note(finding)
    except Unsupported as error:
        raise OpError(function, f"cannot be run: {error}") from None
    except (OpError, Stalled):
        if machine.verdict is None:
            raise
    finding = machine.verdict
    traced = _trace(machine, None if finding else results) if trace else None
    if finding:
        finding.trace = traced
        raise finding.with_traceback(None) from None
    return traced or results


def _check_type(name: str, value: object, wanted: type) -> None:
    if not isinstance(value, wanted):
        raise TypeError(f"`{name}` must be a {wanted.__name__}, not {type(value).__name__}")


def _find(module: ModuleOp, symbol: str) -> Operation:
    """The function of that name in `module`, or else in a module inside it."""
    found: dict[str, Operation] = {}
    modules: list[Operation] = [module]
    for outer in modules:
        for op in outer.regions[0].ops:
            name = op.get_attr_or_prop("sym_name")
            if op.name in _CONTAINERS:
                modules.append(op)
            elif isinstance(name, StringAttr) and "function_type" in op.properties:
                found.setdefault(name.data, op)
    if symbol not in found:
        names = ", ".join(f"@{name}" for name in found) or "none"
        raise InterpretationError(f"there is no function @{symbol} to run; the module has {names}")
    return found[symbol]


def _call(machine: Machine, function: Operation, symbol: str, args: Sequence[Any]) -> Any:
    argument_types, result_types = signature(function)
    if dispatch := None if argument_types else Dispatch.of(function):
        argument_types = dispatch.argument_types
    if len(args) != len(argument_types):
        listed = ", ".join(map(str, argument_types))
        raise TypeError(
            f"@{symbol}({listed}) takes {len(argument_types)} arguments, but got {len(args)}"
        )
    entry = function.regions[0].first_block
    hints = [argument.name_hint for argument in entry.args] if entry else [None] * len(args)
    hints = dispatch.argument_names if dispatch else hints
    names = [f"%{hint}" if hint else f"argument {i}" for i, hint in enumerate(hints)]
    with widened(args, argument_types, names) as given:
        arguments = to_values(machine.memory, given, argument_types, names)
        if dispatch:
            bind(machine, dispatch, arguments)
            arguments = []
        prefer_stated_sizes(machine.counts, function)
        run_initializers(machine, function)
        scopes = machine.grid.scopes_of(function, machine.symbols)
        values = _call_on_grid(machine, function, arguments, scopes)
    if len(values) != len(result_types):
        raise Unsupported(f"it returns {len(values)} values, but declares {len(result_types)}")
    results = [to_python(function, *pair) for pair in zip(values, result_types, strict=True)]
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _call_on_grid(
    machine: Machine, function: Operation, arguments: Values, scopes: Sequence[ScopeAttr]
) -> Values:
    """Call `function` on each worker of the nested `scopes`, and return the first one's results."""
    if not scopes:
        return machine.call(function, arguments)
    results: dict[int, Values] = {}
    machine.fork(
        scopes[0],
        lambda worker, _: results.update(
            {worker.index: _call_on_grid(machine, function, arguments, scopes[1:])}
        ),
        {},
        joins=True,
    )
    return results[0]


def _trace(machine: Machine, results: Any) -> Trace:
    traced = machine.memory.traced or ()
    buffers = [BufferTrace(b.name, b.layout, b.shadow, b.is_argument) for b in traced]
    return Trace(results, machine.scheduler.workers, buffers, machine.races)
