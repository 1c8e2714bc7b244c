"""Where control flow and calls take a value: to block arguments, results and signatures."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from pcf_xdsl.analysis.behavior import entry_arguments, last_operands
from pcf_xdsl.analysis.calls import direct_callee, is_function
from pcf_xdsl.analysis.symbols import Symbols
from pcf_xdsl.analysis.table import behavior_of, is_described
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.cycles import on_cycles
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import successors


def _signature(function: Operation, results: bool) -> Sequence[Attribute]:
    signature: Any = function.get_attr_or_prop("function_type")
    if isinstance(signature, FunctionType):
        return (signature.outputs if results else signature.inputs).data
    # LLVM's has one result, which may be void.
    if results:
        return () if signature.output.name == "llvm.void" else (signature.output,)
    return signature.inputs.data


class Slot(NamedTuple):
    """A parameter or a result in a function's signature."""

    function: Operation
    is_result: bool
    position: int

    @property
    def type(self) -> Attribute:
        return _signature(self.function, self.is_result)[self.position]


Node = SSAValue | Slot


def slots(function: Operation, *, results: bool) -> list[Slot]:
    """The parameters or the results of `function`."""
    return [Slot(function, results, i) for i in range(len(_signature(function, results)))]


def values_of(op: Operation) -> Iterator[SSAValue]:
    """The results of `op` and the arguments of its blocks."""
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args


def is_exit(op: Operation) -> bool:
    """Whether `op` is a terminator that leaves its region."""
    return op.next_op is None and not op.successors and op.has_trait(IsTerminator)


def _blocks_on_cycles(region: Region) -> set[Block]:
    return on_cycles(region.blocks, successors)


class Flow:
    """The paths on which values of any type go unchanged through a module.

    Get it as `Analysis.flow`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> call = next(op for op in module.walk() if op.name == "func.call")
        >>> sorted(Analysis(module).flow.targets(call))  # the operands that it hands on
        [0, 1, 2]
    """

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._on_cycles = cache(_blocks_on_cycles)

    def is_on_cycle(self, block: Block) -> bool:
        """Whether branches may lead from `block` back to it."""
        return block.parent is not None and block in self._on_cycles(block.parent)

    def targets(self, op: Operation) -> Mapping[int, Sequence[Node]]:
        """For each operand that `op` hands on, by position, what takes it.

        Raises a `DiagnosticException` if the op has too few or too many operands for that.
        """
        behavior = behavior_of(op)
        if behavior.passes is not None:
            return behavior.passes(op)
        if behavior.calls:
            callee = direct_callee(op, self._symbols)
            parameters = () if callee is None else slots(callee, results=False)
            return {slot.position: [slot] for slot in parameters[: len(op.operands)]}
        if op.next_op is not None:
            return {}
        if op.successors:
            if successor_operands(op) is None:
                return {}
            return last_operands(op, [value for block in op.successors for value in block.args])
        if (parent := op.parent_op()) is None or not op.has_trait(IsTerminator):
            return {}
        if is_function(parent):
            if not is_described(op) or not op.operands:
                return {}
            results = slots(parent, results=True)
            if len(results) != len(op.operands):
                raise OpError(op, "returns the wrong number of values; run verify-cfg for details")
            return {slot.position: [slot] for slot in results}
        yields = behavior_of(parent).yields
        return yields(parent, op) if yields is not None and op.operands else {}

    def signature_edges(self, op: Operation) -> Iterator[tuple[Slot, SSAValue]]:
        """From a function's parameters into its body, and from its results out of a call."""
        if is_function(op):
            yield from zip(slots(op, results=False), entry_arguments(op), strict=False)
        elif behavior_of(op).calls and (callee := direct_callee(op, self._symbols)) is not None:
            yield from zip(slots(callee, results=True), op.results, strict=False)
