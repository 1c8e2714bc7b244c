"""A function of a module at any level, as a Python callable that runs native code."""

import ctypes
import struct
from collections.abc import Sequence
from difflib import get_close_matches
from threading import Lock
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import JITException
from xdsl.utils.hints import isa

from pcf_xdsl.native.cpu.checks import Checks
from pcf_xdsl.native.cpu.effects import Effects
from pcf_xdsl.native.cpu.engine import Claim, Program, shadows_c_symbol
from pcf_xdsl.native.cpu.frames import entry_function, slot_format
from pcf_xdsl.native.cpu.marshalling import Marshal, Memory, marshal_for
from pcf_xdsl.native.cpu.symbols import (
    is_definition,
    keep_reachable,
    rename_definitions,
    top_level_ops,
    unused_name,
)
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.transforms.lower_to_llvm import LowerToLLVMPass
from pcf_xdsl.transforms.lower_to_llvm.symbols import symbol_name
from pcf_xdsl.transforms.pipeline import apply_pass
from pcf_xdsl.transforms.stages import run_stages

__all__ = ["NativeFunction"]


class UnknownSymbol(JITException, ValueError):
    """The module defines no function of that name."""


def jit(ctx: Context, module: ModuleOp, symbol: str = "main") -> "NativeFunction":
    """Lower a copy of what `symbol` needs from `module`, and compile it for this CPU."""
    with collector_paused():
        module = module.clone()
        run_stages(ctx, module, through="convert-spirv-to-llvm")
        function = _find(module, symbol)
        keep_reachable(module, function)
        rename_definitions(module, shadows_c_symbol)
        name = symbol_name(function) or symbol
        run_stages(ctx, module, after="convert-spirv-to-llvm", through="lower-scf-to-cf")
        return NativeFunction(ctx, module, name, symbol)


def _functions(module: ModuleOp) -> list[Operation]:
    return [op for op in top_level_ops(module) if "function_type" in op.properties]


def _find(module: ModuleOp, symbol: str) -> Operation:
    """The outermost definition of that name."""
    functions = _functions(module)
    named = [op for op in functions if symbol_name(op) == symbol]
    if defined := list(filter(is_definition, named)):
        return defined[0]
    if named:
        raise OpError(named[0], f"only declares @{symbol}; give it a body to compile it")
    names = [name for op in functions if is_definition(op) and (name := symbol_name(op))]
    nearest = ", ".join(f"@{name}" for name in get_close_matches(symbol, names, 5, cutoff=0))
    raise UnknownSymbol(f"the module has no function @{symbol}; it has {nearest or 'none at all'}")


def _signature(function: Operation) -> tuple[list[Marshal], list[Marshal]]:
    def marshal(type: Attribute) -> Marshal:
        try:
            return marshal_for(type)
        except Unsupported as reason:
            raise OpError(function, f"cannot be called with or return {type}: {reason}") from None

    type = function.properties["function_type"]
    if isinstance(type, FunctionType):
        inputs, outputs = type.inputs.data, type.outputs.data
    elif isinstance(type, llvm.LLVMFunctionType) and not type.is_variadic:
        inputs = type.inputs.data
        outputs = () if isinstance(type.output, llvm.LLVMVoidType) else (type.output,)
    else:
        raise OpError(function, f"has the type {type}, which cannot be called from Python")
    return list(map(marshal, inputs)), list(map(marshal, outputs))


def _mark_distinct(function: Operation, count: int, positions: Sequence[int]) -> None:
    given = function.properties.get("arg_attrs")
    attributes = list(given) if isa(given, ArrayAttr[DictionaryAttr]) else []
    attributes += [DictionaryAttr({})] * (count - len(attributes))
    for position in positions:
        entries = {**attributes[position].data, "llvm.noalias": UnitAttr()}
        attributes[position] = DictionaryAttr(entries)
    function.properties["arg_attrs"] = ArrayAttr(attributes)


class _Variant:
    """One compilation of the function, with the layout of its frame."""

    def __init__(self, ctx: Context, module: ModuleOp, name: str, keeps_buffers: bool) -> None:
        checks = Checks()
        checks.replace_assertions(module)
        apply_pass(ctx, module, LowerToLLVMPass())
        function = _find(module, name)
        assert isinstance(function, llvm.FuncOp) and function.parent is not None
        symbols = [
            op for op in top_level_ops(module) if isinstance(op, llvm.FuncOp | llvm.GlobalOp)
        ]
        for op in filter(is_definition, symbols):
            op.linkage = llvm.LinkageAttr("internal")
            op.properties.pop("visibility_", None)
        self.entry = unused_name("entry.from.python", {op.sym_name.data for op in symbols})
        function.parent.add_op(entry_function(self.entry, function))
        self.arguments = struct.Struct("".join(map(slot_format, function.function_type.inputs)))
        self.results = struct.Struct(slot_format(function.function_type.output))
        self.frame = ctypes.c_int64 * ((self.arguments.size + self.results.size) // 8)
        self.program = Program(module, checks, keeps_buffers)


class NativeFunction:
    """A compiled function. Any number of Python threads may call it at once."""

    def __init__(self, ctx: Context, module: ModuleOp, name: str, symbol: str) -> None:
        self.__name__ = symbol
        self._ctx, self._module, self._name = ctx, module, name
        function, effects = _find(module, name), Effects(module)
        self._type = function.properties["function_type"]
        self._inputs, self._outputs = _signature(function)
        arrays = [i for i, input in enumerate(self._inputs) if isinstance(input, Memory)]
        arguments = function.regions[0].blocks[0].args
        if len(arguments) != len(self._inputs):
            raise OpError(function, f"has a body whose arguments do not match {self._type}")
        self._writers = {i: op for i in arrays if (op := effects.writer(arguments[i])) is not None}
        stores_buffers, has_state = effects.stores_buffers(), effects.has_state()
        self._owns_results = not (stores_buffers and has_state)
        self._keeps_buffers = stores_buffers or effects.calls_malloc()
        # A second compilation would have globals of its own. Nothing checks the module's own calls
        # of the function, or a pointer that is no argument.
        specialized = not (has_state or effects.is_used(function) or effects.finds_pointers())
        self._pairs = [
            (i, j)
            for i in arrays
            for j in arrays
            if specialized and i < j and (i in self._writers or j in self._writers)
        ]
        self._compiling = Lock()
        self._overlapping: _Variant | None = None
        if self._pairs:
            module = module.clone()
            _mark_distinct(_find(module, name), len(arguments), arrays)
        self._usual = _Variant(ctx, module, name, self._keeps_buffers)

    def __repr__(self) -> str:
        return f"<native function @{self.__name__} : {self._type}>"

    def assembly(self) -> str:
        """The machine code that runs on arrays that do not overlap, as text."""
        return self._usual.program.assembly()

    def __call__(self, *arguments: Any) -> Any:
        """None, the one result, or a tuple of the results."""
        slots = self._pack(arguments)
        variant = self._usual
        for i, j in self._pairs:
            if np.may_share_memory(arguments[i], arguments[j]):
                variant = self._for_overlap()
                break
        frame = variant.frame()
        variant.arguments.pack_into(frame, 0, *slots)
        if not self._outputs:
            return variant.program.call(variant.entry, frame)

        def take_results(claim: Claim) -> Any:
            returned = iter(variant.results.unpack_from(frame, variant.arguments.size))
            results = [output.unpack(returned, claim) for output in self._outputs]
            return results[0] if len(results) == 1 else tuple(results)

        return variant.program.call(variant.entry, frame, take_results, self._owns_results)

    def _pack(self, arguments: Sequence[Any]) -> list[Any]:
        if len(arguments) != len(self._inputs):
            raise TypeError(
                f"@{self.__name__} takes {len(self._inputs)} arguments, not {len(arguments)}: "
                f"its type is {self._type}"
            )
        slots: list[Any] = []
        position = 0
        try:
            for position, input in enumerate(self._inputs):
                slots += input.pack(arguments[position])
            for position, writer in self._writers.items():
                if not arguments[position].flags.writeable:
                    raise ValueError(f"the array is read-only, and '{writer.name}' may write to it")
        except (TypeError, ValueError) as error:
            raise type(error)(f"argument {position} of @{self.__name__}: {error}") from None
        return slots

    def _for_overlap(self) -> _Variant:
        with self._compiling, deep_stack():
            if self._overlapping is None:
                module = self._module.clone()
                self._overlapping = _Variant(self._ctx, module, self._name, self._keeps_buffers)
            return self._overlapping
