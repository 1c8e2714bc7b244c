"""Where control flow and calls take a value: to block arguments, results and signatures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import affine, arith, func, scf
from xdsl.dialects.builtin import MemRefType, TensorType, UnrankedMemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.diagnostics import OpError

Function = func.FuncOp | util.FuncOp
Call = func.CallOp | util.CallOp

# A tensor counts, since bufferization may later make it a view.
_VIEWS = (MemRefType, UnrankedMemRefType, TensorType, pcf.SRefType)


class Slot(NamedTuple):
    """A parameter or a result in a function's signature."""

    function: Function
    is_result: bool
    position: int

    @property
    def type(self) -> Attribute:
        signature = self.function.function_type
        return (signature.outputs if self.is_result else signature.inputs).data[self.position]


Node = SSAValue | Slot


def slots(function: Function, *, results: bool) -> list[Slot]:
    signature = function.function_type
    count = len(signature.outputs if results else signature.inputs)
    return [Slot(function, results, position) for position in range(count)]


def _entry_arguments(op: Operation, region: int = 0) -> Sequence[SSAValue]:
    block = op.regions[region].first_block
    return () if block is None else block.args


class Flow:
    """The paths of values through the ops of one module."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        self._functions = {
            (op.parent, op.sym_name.data): op for op in ops if isinstance(op, Function)
        }

    def callee(self, call: Call) -> Function:
        name, outer = call.callee.string_value(), call.parent_op()
        while outer is not None:
            if (function := self._functions.get((outer.parent, name))) is not None:
                return function
            outer = outer.parent_op()
        raise OpError(call, f"calls @{name}, which is not in the module")

    def targets(self, op: Operation) -> dict[int, Sequence[Node]]:
        """For each operand that `op` hands on, by position, what takes it."""
        if isinstance(op, arith.SelectOp):
            return {1: op.results, 2: op.results}
        lists = self._receivers(op)
        if not lists:
            return {}
        # What is handed on always comes last among the operands.
        first = len(op.operands) - len(lists[0])
        if first < 0 or any(len(nodes) != len(lists[0]) for nodes in lists):
            raise OpError(op, "passes on the wrong number of values; run verify-cfg for details")
        return dict(enumerate(zip(*lists, strict=True), first))

    def _receivers(self, op: Operation) -> Sequence[Sequence[Node]]:
        if op.successors and successor_operands(op) is not None:
            return [[argument for block in op.successors for argument in block.args]]
        match op, op.parent_op():
            case (scf.ForOp() | affine.ForOp() as loop, _) | (
                scf.YieldOp() | affine.YieldOp(),
                scf.ForOp() | affine.ForOp() as loop,
            ):
                return [_entry_arguments(loop)[1:], loop.results]
            case (scf.WhileOp() as loop, _) | (scf.YieldOp(), scf.WhileOp() as loop):
                return [_entry_arguments(loop)]
            case scf.ConditionOp(), scf.WhileOp() as loop:
                return [_entry_arguments(loop, 1), loop.results]
            case scf.YieldOp() | affine.YieldOp(), Operation() as parent:
                return [parent.results]
            case pcf.YieldOp(), pcf.GenericOp() as parent:
                return [parent.leading_args]
            case util.OptimizationBarrierOp(), _:
                return [op.results]
            case func.CallOp() | util.CallOp() as call, _:
                return [slots(self.callee(call), results=False)]
            case func.ReturnOp() | util.ReturnOp(), func.FuncOp() | util.FuncOp() as function:
                return [slots(function, results=True)]
            case _:
                return []

    def signature_edges(self, op: Operation) -> Iterator[tuple[Slot, SSAValue]]:
        """From a function's parameters into its body, and from its results out of a call."""
        if isinstance(op, Function):
            yield from zip(slots(op, results=False), _entry_arguments(op), strict=False)
        elif isinstance(op, Call):
            yield from zip(slots(self.callee(op), results=True), op.results, strict=False)

    def aliases(self, *buffers: SSAValue) -> dict[SSAValue, list[SSAValue]]:
        """The buffers and the values that may be views of them, each with its direct sources."""
        sources: dict[SSAValue, list[SSAValue]] = {buffer: [] for buffer in buffers}
        pending = list(buffers)
        while pending:
            value = pending.pop()
            for use in value.uses:
                for view in self._views(use.operation, use.index):
                    if view not in sources:
                        pending.append(view)
                    sources.setdefault(view, []).append(value)
        return sources

    def _views(self, user: Operation, position: int) -> Sequence[SSAValue]:
        if isinstance(user, pcf.ParallelOp):
            tied = zip(user.outs, user.results, user.refs, strict=True)
            return [v for out, *values in tied if out is user.operands[position] for v in values]
        if not isinstance(user, Call) and (targets := self.targets(user).get(position)):
            return [target for target in targets if isinstance(target, SSAValue)]
        results = () if isinstance(user, pcf.ReadSliceOp) else user.results
        return [result for result in results if isinstance(result.type, _VIEWS)]


def hands_on_to_results(op: Operation) -> bool:
    """Whether `Flow` knows where all results and region arguments of `op` come from."""
    return isinstance(
        op,
        scf.ForOp
        | scf.IfOp
        | scf.WhileOp
        | scf.ExecuteRegionOp
        | scf.IndexSwitchOp
        | affine.ForOp
        | affine.IfOp
        | arith.SelectOp
        | util.OptimizationBarrierOp
        | pcf.ParallelOp
        | Function
        | Call,
    )


def values_of(op: Operation) -> Iterator[SSAValue]:
    """The results of `op` and the arguments of its blocks."""
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args


def check_carriers(flow: Flow, ops: Sequence[Operation], carried: set[SSAValue]) -> None:
    """Refuse an op that makes or uses one of these references in a way that we do not know."""
    advice = "only PCF ops, branches, scf, selects and calls may carry one; use pcf.get_memref"
    for op in ops:
        if not (isinstance(op, pcf.AllocOp) or hands_on_to_results(op)):
            entry_values = [a for i in range(len(op.regions)) for a in _entry_arguments(op, i)]
            if not carried.isdisjoint([*op.results, *entry_values]):
                raise OpError(op, f"makes a reference of unknown origin; {advice}")
        if isinstance(op, pcf.SliceOp) or carried.isdisjoint(op.operands):
            continue
        targets = flow.targets(op)
        for position, operand in enumerate(op.operands):
            if operand in carried and position not in targets:
                raise OpError(op, f"cannot take a {operand.type}; {advice}")
