"""What a call has to know about the buffers of a module, judged before `lower-to-llvm`."""

from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.analysis import (
    Analysis,
    Effect,
    behavior_of,
    is_buffer,
    own_effects,
    storage_of,
)
from pcf_xdsl.analysis.behavior import entry_arguments
from pcf_xdsl.analysis.calls import is_external, is_function, is_query
from pcf_xdsl.analysis.flow import slots, values_of
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.transforms.lower_to_llvm.allocation import CACHE_LINE

# These wait only for threads that the call itself has started.
_WITHIN_A_TEAM = {
    f"omp.{name}" for name in ("barrier", "masked", "master", "parallel", "single", "wsloop")
}
_LEAST_ALIGNED_ELEMENTS = 16


class Buffers:
    """Every answer errs on the safe side."""

    def __init__(self, module: ModuleOp, function: Operation) -> None:
        self._analysis = analysis = Analysis(module)
        externals = [op for op in analysis.ops if is_function(op) and is_external(op)]
        has_state = any(_is_variable(op) for op in analysis.ops)
        is_exposed = any(map(_keeps_memref, analysis.ops)) or any(map(_has_memref, externals))
        is_called = analysis.calls.callers(function) or function in analysis.calls.address_taken

        self.writers = {
            position: op
            for position, argument in enumerate(entry_arguments(function))
            if is_buffer(argument.type) and (op := analysis.aliases.writer(argument))
        }
        """An op that may write to each argument that has one."""
        self.outlive_calls = is_exposed or any(
            symbol_name(op) in ("calloc", "free", "malloc") for op in externals
        )
        """Whether what a call allocates may be in use after it."""
        self._others_may_free = self.outlive_calls and not all(map(is_query, externals))
        self.owns_results = not (is_exposed and has_state)
        # A second compilation would have globals of its own. Nothing checks the module's own calls
        # of the function, or a pointer that is no argument.
        self.can_specialize = not (has_state or is_called or self._finds_pointers())
        """Whether there may be a version for arrays that do not overlap."""
        self.meets_other_callers = any(map(self._meets_others, analysis.ops))
        """Whether a lock or an atomic may let another thread use the arrays during a call."""

    def _finds_pointers(self) -> bool:
        """Whether the module may reach an array by another way than the argument for it."""
        values = (value for op in self._analysis.ops for value in values_of(op))
        return any(is_buffer(value.type) and self._is_found(value) for value in values)

    def _is_found(self, value: SSAValue) -> bool:
        op, analysis = value.owner, self._analysis
        if (
            not isinstance(op, Operation)
            or storage_of(value)
            or not analysis.aliases.is_origin(value)
        ):
            return False
        callee = analysis.calls.callee(op)
        return is_external(callee) if callee else bool(op.operands)

    def _meets_others(self, op: Operation) -> bool:
        if behavior_of(op).calls:
            callee = self._analysis.calls.callee(op)
            return callee is None or (is_external(callee) and not is_query(callee))
        return op.name not in _WITHIN_A_TEAM and Effect.WAIT in own_effects(op)

    def align(self) -> None:
        """Start all but tiny heap buffers on a cache line, unless other code may free them."""
        for op in () if self._others_may_free else self._analysis.ops_of(memref.AllocOp):
            shape = op.memref.type.get_shape()
            is_tiny = DYNAMIC_INDEX not in shape and prod(shape) < _LEAST_ALIGNED_ELEMENTS
            given = op.alignment.value.data if isinstance(op.alignment, IntegerAttr) else 0
            if not is_tiny and given in (0, 1, 2, 4, 8, 16, 32):
                op.properties["alignment"] = IntegerAttr(CACHE_LINE, i64)


def _is_variable(op: Operation) -> bool:
    return op.name.endswith(".global") and "constant" not in op.properties


def _keeps_memref(op: Operation) -> bool:
    return (behavior := behavior_of(op)).keeps != () and any(
        operand.type.name.endswith("memref") and Effect.KEEP in behavior.effect_on(op, position)
        for position, operand in enumerate(op.operands)
    )


def _has_memref(function: Operation) -> bool:
    signature = [*slots(function, results=False), *slots(function, results=True)]
    return any(slot.type.name.endswith("memref") for slot in signature)
