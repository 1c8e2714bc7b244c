"""A function of a module at any level, as a Python callable that runs native code."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import chain, combinations, repeat
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import JITException
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.native.cpu.buffers import Buffers
from pcf_xdsl.native.cpu.checks import Checks
from pcf_xdsl.native.cpu.engine import Claim, Program, shadows_c_symbol
from pcf_xdsl.native.cpu.frames import entry_function, slot_format
from pcf_xdsl.native.cpu.marshalling import Marshal, Memory, Tensor, marshal_for
from pcf_xdsl.native.export.symbols import (
    is_definition,
    keep_reachable,
    rename_definitions,
    top_level_ops,
    unused_name,
)
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.transforms.lower_to_llvm import Rule, lower_to_llvm
from pcf_xdsl.transforms.lower_to_llvm.no_alias import NO_ALIAS
from pcf_xdsl.transforms.pipeline import readable_errors
from pcf_xdsl.transforms.stages import Options, run_stages

__all__ = ["NativeFunction"]


_FIRST_STAGES = "convert-spirv-to-llvm"
"""The last of the passes that lift functions out of other ops."""
_TRUE = BoolAttr.from_bool(True)


class UnknownSymbol(JITException, ValueError):
    """The module defines no function of that name."""


class _Declaration(NamedTuple):
    """The function as the user wrote it."""

    symbol: str
    type: Attribute | None = None
    writable: frozenset[int] = frozenset()
    """The tensor arguments that the user gives up."""


def jit(
    ctx: Context,
    module: ModuleOp,
    symbol: str = "main",
    rules: Mapping[str, Rule] | None = None,
    options: Options | None = None,
) -> "NativeFunction":
    """Lower what `symbol` needs from `module`, which it takes over, and compile it for this CPU."""
    with collector_paused():
        declaration = _declaration(module, symbol)
        run_stages(ctx, module, through=_FIRST_STAGES, options=options)
        function = _find(module, symbol)
        # Passes may assume that they see every call of a private function.
        function.properties.pop("sym_visibility", None)
        keep_reachable(module, function)
        rename_definitions(module, shadows_c_symbol)
        name = symbol_name(function) or symbol
        initializes = any(op.name == "util.initializer" for op in top_level_ops(module))
        run_stages(ctx, module, after=_FIRST_STAGES, through="lower-scf-to-cf", options=options)
        return (_Initializing if initializes else NativeFunction)(module, name, declaration, rules)


def _declaration(module: ModuleOp, symbol: str) -> _Declaration:
    candidates = chain(top_level_ops(module), walk(module))
    named = (op for op in candidates if is_function(op) and symbol_name(op) == symbol)
    if (function := next(filter(is_definition, named), None)) is None:
        return _Declaration(symbol)
    marks = enumerate(_argument_attributes(function))
    writable = (i for i, each in marks if each.data.get("bufferization.writable") == _TRUE)
    return _Declaration(symbol, function.get_attr_or_prop("function_type"), frozenset(writable))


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


def _signature(function: Operation, declared: Attribute | None) -> list[list[Marshal]]:
    def marshal(type: Attribute, before: Attribute | None) -> Marshal:
        try:
            return marshal_for(type, before)
        except Unsupported as reason:
            problem = f"cannot be called with or return {before or type}: {reason}"
            raise OpError(function, problem) from None

    type = function.properties["function_type"]
    if isinstance(type, FunctionType):
        inputs, outputs = type.inputs.data, type.outputs.data
    elif isinstance(type, llvm.LLVMFunctionType) and not type.is_variadic:
        inputs = type.inputs.data
        outputs = () if isinstance(type.output, llvm.LLVMVoidType) else (type.output,)
    else:
        raise OpError(function, f"has the type {type}, which cannot be called from Python")
    before = (declared.inputs, declared.outputs) if isinstance(declared, FunctionType) else ((), ())
    return [
        list(map(marshal, types, chain(earlier, repeat(None))))
        for types, earlier in zip((inputs, outputs), before, strict=True)
    ]


def _argument_attributes(function: Operation) -> list[DictionaryAttr]:
    given = function.get_attr_or_prop("arg_attrs")
    return list(given) if isa(given, ArrayAttr[DictionaryAttr]) else []


def _mark_distinct(function: Operation, count: int, positions: Sequence[int]) -> None:
    attributes = _argument_attributes(function)
    attributes += [DictionaryAttr({})] * (count - len(attributes))
    for position in positions:
        attributes[position] = DictionaryAttr({**attributes[position].data, NO_ALIAS: UnitAttr()})
    function.properties["arg_attrs"] = ArrayAttr(attributes)


def _unmark(function: Operation) -> None:
    if attributes := _argument_attributes(function):
        function.properties["arg_attrs"] = ArrayAttr(
            DictionaryAttr({key: value for key, value in each.data.items() if key != NO_ALIAS})
            for each in attributes
        )


class _Variant:
    """One compilation of the function, with the layout of its frame."""

    def __init__(
        self, module: ModuleOp, name: str, buffers: Buffers, rules: Mapping[str, Rule] | None
    ) -> None:
        checks = Checks()
        checks.replace_assertions(module)
        with readable_errors(module, "pass 'lower-to-llvm'"):
            lower_to_llvm(module, rules)
        function = _find(module, name)
        assert isinstance(function, llvm.FuncOp) and function.parent is not None
        if buffers.meets_other_callers:
            # The marks would let LLVM keep an element in a register while another thread has the
            # lock. Outlined bodies keep theirs: a body that waits has none.
            _unmark(function)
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
        self.program = Program(module, checks, buffers.outlive_calls)


class NativeFunction:
    """A compiled function, as `pcf_xdsl.jit` gives it. Any number of threads may call it at once.

    A call takes numbers and arrays, and gives None, the one result or a tuple.

    Raises:
        TypeError, ValueError: An argument of a call does not fit its type.
        DiagnosticException: The code failed, as in an assertion.

    Example:
        >>> main = pcf_xdsl.jit(pcf_xdsl.parse_file("examples/saxpy.mlir"))
        >>> main()
        27.0
        >>> "fmul" in main.llvm_ir()
        True
    """

    def __init__(
        self,
        module: ModuleOp,
        name: str,
        declaration: _Declaration,
        rules: Mapping[str, Rule] | None,
    ) -> None:
        self.__name__ = declaration.symbol
        function = _find(module, name)
        self._inputs, self._outputs = _signature(function, declaration.type)
        self._type = declaration.type or function.properties["function_type"]
        if len(function.regions[0].blocks[0].args) != len(self._inputs):
            raise OpError(function, f"has a body whose arguments do not match {self._type}")
        buffers = Buffers(module, function)
        buffers.align()
        self._owns_results, self._writers = buffers.owns_results, buffers.writers
        self._arrays = {i: each for i, each in enumerate(self._inputs) if isinstance(each, Memory)}
        self._tensors = {i for i, each in self._arrays.items() if isinstance(each, Tensor)}
        self._copied = (self._tensors & self._writers.keys()) - declaration.writable
        self._pairs = [
            (i, j)
            for i, j in combinations(self._arrays, 2)
            if {i, j} & (self._writers.keys() - self._copied)
            and (buffers.can_specialize or {i, j} & self._tensors)
        ]
        self._compiling = Lock()
        self._overlapping: _Variant | None = None
        self._function, self._compile_plain = (
            function,
            partial(_Variant, module, name, buffers, rules),
        )
        if buffers.can_specialize:
            if any(self._tensors.isdisjoint(pair) for pair in self._pairs):
                module = module.clone()
            _mark_distinct(_find(module, name), len(self._inputs), list(self._arrays))
        self._usual = _Variant(module, name, buffers, rules)

    def __repr__(self) -> str:
        return f"<native function @{self.__name__} : {self._type}>"

    def llvm_ir(self, optimized: bool = False) -> str:
        """The LLVM IR that runs on arrays that do not overlap, before or after LLVM's passes."""
        return self._usual.program.llvm_ir(optimized)

    def assembly(self) -> str:
        """The machine code that runs on arrays that do not overlap, as text."""
        return self._usual.program.assembly()

    def __call__(self, *given: Any) -> Any:
        """None, the one result, or a tuple of the results."""
        if len(given) != len(self._inputs):
            raise TypeError(
                f"@{self.__name__} takes {len(self._inputs)} arguments, not {len(given)}: "
                f"its type is {self._type}"
            )
        arguments = list(given)
        slots, overlap = self._pack(arguments)
        variant = self._for_overlap() if overlap else self._usual
        frame = variant.frame()
        variant.arguments.pack_into(frame, 0, *slots)
        if not self._outputs:
            return variant.program.call(variant.entry, frame)

        def take_results(claim: Claim) -> Any:
            returned = iter(variant.results.unpack_from(frame, variant.arguments.size))
            results = [output.unpack(returned, claim) for output in self._outputs]
            return results[0] if len(results) == 1 else tuple(results)

        return variant.program.call(variant.entry, frame, take_results, self._owns_results)

    def _pack(self, arguments: list[Any]) -> tuple[list[Any], bool]:
        """The slots, and whether a memref that is written overlaps another.

        The arrays that the slots point to are left in `arguments`.
        """
        slots: list[Any] = []
        position, overlap = 0, False
        try:
            for position, input in self._arrays.items():
                arguments[position] = input.array(arguments[position])
            for position, writer in self._writers.items():
                array = arguments[position]
                if position in self._copied or not array.flags.writeable:
                    if position not in self._tensors:
                        raise ValueError(
                            f"the array is read-only, and '{writer.name}' may write to it"
                        )
                    arguments[position] = array.copy()
            for i, j in self._pairs:
                if np.may_share_memory(arguments[i], arguments[j]):
                    # A tensor keeps its value, whatever is written through another argument.
                    position = j if j in self._tensors else i
                    if position in self._tensors:
                        arguments[position] = arguments[position].copy()
                    else:
                        overlap = True
            for position, input in enumerate(self._inputs):
                slots += input.pack(arguments[position])
        except (TypeError, ValueError) as error:
            raise type(error)(f"argument {position} of @{self.__name__}: {error}") from None
        return slots, overlap

    def _for_overlap(self) -> _Variant:
        with self._compiling, deep_stack():
            if self._overlapping is None:
                _unmark(self._function)
                self._overlapping = self._compile_plain()
            return self._overlapping


class _Initializing(NativeFunction):
    """Its first call runs the module's initializers, and other calls have to wait for that."""

    _is_ready = False

    def __call__(self, *given: Any) -> Any:
        if not self._is_ready:
            # With state there is no second variant, so nothing else takes this lock.
            with self._compiling:
                if not self._is_ready:
                    results = super().__call__(*given)
                    self._is_ready = True
                    return results
        return super().__call__(*given)
