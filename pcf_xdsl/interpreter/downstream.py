"""xDSL's `Interpreter` on top of the machine: what the functions of a downstream dialect see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import entry_points
from math import prod
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    i64,
)
from xdsl.dialects.llvm import LLVMFunctionType, LLVMVoidType
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, Successor
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.traits import SymbolOpInterface
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.interpreter.counts import WorkerCounts
from pcf_xdsl.interpreter.elements import INDEX_WIDTH, element_of, is_scalar
from pcf_xdsl.interpreter.findings import Unsupported
from pcf_xdsl.interpreter.grid import GPU_OPS, Grid, WorkerOps
from pcf_xdsl.interpreter.ids import grid_step
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.ops.omp import RUNTIME_FUNCTIONS
from pcf_xdsl.interpreter.steps import Exit, Step, Values, definition_of, reader
from pcf_xdsl.interpreter.workers import Env, Worker
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.support.xdsl_private import has_external_function, op_implementations
from pcf_xdsl.support.xdsl_versions import interprets_attributes

Functions: TypeAlias = InterpreterFunctions | WorkerOps

ENTRY_POINTS = "pcf_xdsl.interpreter"

_T = TypeVar("_T")


class PCFInterpreter(Interpreter):
    """The `interpreter` that a downstream op's function gets.

    As everywhere in xDSL, its scalars are `IntegerAttr` and `FloatAttr`; plain numbers are accepted
    in their place. Before xDSL 0.75 they are plain numbers. Vectors and tensors are NumPy arrays,
    and memrefs are `MemRef`s.

    `run` makes it.

    Example:
        >>> from xdsl.dialects.test import TestOp
        >>> from xdsl.interpreter import InterpreterFunctions, impl, register_impls
        >>> @register_impls
        ... class Functions(InterpreterFunctions):
        ...     @impl(TestOp)
        ...     def run_test(self, interpreter: PCFInterpreter, op, args):
        ...         return (interpreter.worker.index + 7,)
        >>> text = 'func.func @main() -> i8 { %0 = "test.op"() : () -> i8  return %0 : i8 }'
        >>> pcf_xdsl.run(pcf_xdsl.parse(text), functions=[Functions()])
        7
    """

    def __init__(
        self,
        module: ModuleOp,
        functions: Iterable[Functions],
        counts: WorkerCounts,
        seed: int | None,
        max_steps: int,
        traces: bool,
    ) -> None:
        super().__init__(module, INDEX_WIDTH)
        declared: list[WorkerOps] = []
        for part in (*_offered_for(module), *functions):
            if isinstance(part, WorkerOps):
                declared.append(part)
            else:
                self.register_implementations(part, override=True)
        self.machine = Machine(
            Grid(declared), self._step_for, self._call_external, counts, seed, max_steps, traces
        )

    @property
    def worker(self) -> Worker:
        """The worker that is running."""
        return self.machine.scheduler.current

    def run_workers(
        self,
        op: Operation,
        scope: ScopeAttr,
        body: Callable[[int, int], object],
        sync: bool = False,
    ) -> None:
        """Call `body(index, count)` on each worker of `scope`, as a `pcf.generic` at `op` would."""

        def run(shape: tuple[int, ...], index: int, env: Env) -> None:
            self.worker.env, self.worker.op = env, op
            body(index, prod(shape))

        self.machine.on_workers(op, scope, run, self.worker.env, sync)

    def barrier(self, op: Operation, scope: ScopeAttr, orders: bool = True) -> None:
        """Wait for all workers of `scope`. With `orders=False`, accesses across it still race."""
        if not self.machine.is_alone(op, scope):
            self.machine.barrier(op, scope, orders)

    def shared(self, op: Operation, scope: ScopeAttr, factory: Callable[[], _T]) -> _T:
        """One object for `op` and the running team of `scope`, until its workers have finished."""
        return self.machine.shared(self.worker.member_of(scope), op, factory)

    def run_ssacfg_region(
        self, region: Region, args: PythonValues, name: str = "unknown"
    ) -> PythonValues:
        if region.first_block is None:
            return ()
        arguments = _unwrap_all(args, region.first_block.arg_types)
        results = self.machine.run_region(region, arguments, self.worker.env)
        ends = (block.last_op for block in region.blocks)
        types = next((end.operand_types for end in ends if end and not end.successors), ())
        return _wrap_all(results, types) if len(types) == len(results) else tuple(results)

    def call_op(
        self, op: Operation | str | SymbolRefAttr, inputs: PythonValues = ()
    ) -> PythonValues:
        callee = op if isinstance(op, Operation) else self.get_op_for_symbol(op)
        argument_types, result_types = signature(callee)
        results = self.machine.call(callee, _unwrap_all(inputs, argument_types))
        return _wrap_all(results, result_types)

    def run_op(
        self, op: Operation | str | SymbolRefAttr, inputs: PythonValues = ()
    ) -> PythonValues:
        target = op if isinstance(op, Operation) else self.get_op_for_symbol(op)
        self.set_values(zip(target.operands, inputs, strict=True))
        self._step_for(self.machine, target)(self.worker.env)
        return self.get_values(target.results)

    def get_values(self, values: Iterable[SSAValue]) -> tuple[Any, ...]:
        return tuple(_wrap(self.worker.env[id(value)], value.type) for value in values)

    def set_values(self, pairs: Iterable[tuple[SSAValue, Any]]) -> None:
        self.worker.env.update((id(value), _unwrap(given, value.type)) for value, given in pairs)

    def _step_for(self, machine: Machine, op: Operation) -> Step:
        registered = op_implementations(self)
        for cls in type(op).__mro__:
            if cls in registered:
                return self._downstream_step(op, *registered[cls])
        if step := grid_step(machine, op):
            return step
        if definition := definition_of(op.name):
            return definition(machine, op)
        raise OpError(op, f"has no implementation in the interpreter; {_way_to_run(op)}")

    def _downstream_step(
        self, op: Operation, functions: InterpreterFunctions, run: Callable[..., Any]
    ) -> Step:
        operands, operand_types = reader(op.operands), op.operand_types

        def step(env: Env) -> Exit | None:
            worker = self.worker
            outer = worker.env, worker.op
            worker.env, worker.op = env, op
            results, leaves = run(functions, self, op, _wrap_all(operands(env), operand_types))
            self.set_values(zip(op.results, results, strict=True))
            worker.env, worker.op = outer
            if leaves is None:
                return None
            if isinstance(leaves, Successor):
                return leaves.block, _unwrap_all(leaves.args, leaves.block.arg_types)
            if len(leaves.values) == len(operand_types):
                return None, _unwrap_all(leaves.values, operand_types)
            return None, leaves.values

        return step

    def _call_external(self, callee: Operation, arguments: Values) -> Values:
        name = callee.get_attr_or_prop("sym_name")
        assert isinstance(name, StringAttr)
        if has_external_function(self, name.data):
            argument_types, result_types = signature(callee)
            outer, self.worker.op = self.worker.op, callee
            results = self.call_external(name.data, callee, _wrap_all(arguments, argument_types))
            self.worker.op = outer
            return _unwrap_all(results, result_types)
        if function := RUNTIME_FUNCTIONS.get(name.data):
            return [function(self.machine)]
        raise Unsupported(
            f"@{name.data} has no body; define it, or implement it with xDSL's `impl_external`"
        )


def _way_to_run(op: Operation) -> str:
    dialect = op_name(op).partition(".")[0]
    if dialect == "omp" and any(inner.name == "omp.scan" for inner in walk(op)):
        return "run the pass lower-omp-scan first"
    if dialect == "spirv":
        return "run the pass convert-spirv-to-llvm first, or use `jit` or `dispatch`"
    if dialect == "llvm":
        return "run the program at a higher level, or natively with `jit`"
    return "lower it first, or pass InterpreterFunctions for it in `functions`"


def signature(function: Operation) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
    """The types of a function's arguments and of its results."""
    match function.properties.get("function_type"):
        case FunctionType(inputs=inputs, outputs=outputs):
            return inputs.data, outputs.data
        case LLVMFunctionType(inputs=inputs, output=output):
            return inputs.data, () if isinstance(output, LLVMVoidType) else (output,)
        case _:
            raise Unsupported(f"'{op_name(function)}' is not a function")


def _offered_for(module: ModuleOp) -> Iterator[Functions]:
    """The functions, ours or an installed package's, for the ops that are not built in."""
    names = {op_name(op) for op in walk(module) if not op.get_trait(SymbolOpInterface)}
    missing = (name for name in names if name not in GPU_OPS and definition_of(name) is None)
    dialects = {name.partition(".")[0] for name in missing}
    if "printf" in dialects:
        from xdsl.interpreters.printf import PrintfFunctions

        yield PrintfFunctions()
    for entry_point in entry_points(group=ENTRY_POINTS) if dialects else ():
        if entry_point.name in dialects:
            yield from entry_point.load()()


def _wrap(value: Any, type: Attribute) -> Any:
    if is_scalar(type) and not interprets_attributes():
        return value
    if isinstance(type, IndexType):
        return IntegerAttr(value, i64)
    if isa(type, IntegerType):
        return IntegerAttr(int(value), type)
    if isinstance(type, AnyFloat):
        return FloatAttr(value, type)
    if isinstance(value, Tensor):
        value = value.data
    if isa(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _unwrap(value: Any, type: Attribute) -> Any:
    if is_scalar(type):
        number = value.value.data if isinstance(value, IntegerAttr | FloatAttr) else value
        element = element_of(type)
        return element.fit(float(number) if element.is_float else int(number))
    if isa(type, TensorType) and not isinstance(value, Tensor):
        return Tensor(np.array(value, element_of(type).dtype, order="C"))
    return value


def _wrap_all(values: Values, types: Sequence[Attribute]) -> PythonValues:
    return tuple(_wrap(value, type) for value, type in zip(values, types, strict=True))


def _unwrap_all(values: Values, types: Sequence[Attribute]) -> Values:
    return [_unwrap(value, type) for value, type in zip(values, types, strict=True)]
