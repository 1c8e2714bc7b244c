"""Which results of calls are buffers that the callee allocated, and that the caller must free."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from pcf_xdsl.analysis import Analysis, Effect, is_buffer
from pcf_xdsl.analysis.flow import Slot, is_exit
from pcf_xdsl.transforms.deallocation.ownership import VIEWS


def with_received(analysis: Analysis, buffers: Sequence[SSAValue]) -> list[SSAValue]:
    """`buffers`, and each result of a call that is always one of them, and that no other is."""
    owned = dict.fromkeys(buffers)
    for group in analysis.calls.callees_first:
        results: defaultdict[tuple[Operation, int], list[SSAValue]] = defaultdict(list)
        for function in group:
            for result in (r for call in analysis.calls.callers(function) for r in call.results):
                if isinstance(result.type, MemRefType) and result not in owned:
                    results[function, result.index].append(result)
        # Functions that call each other hand their results over, until one is shown not to.
        owned |= {result: None for each in results.values() for result in each}
        while wrong := [slot for slot in results if not _is_new(analysis, *slot, owned)]:
            for result in (result for slot in wrong for result in results.pop(slot)):
                del owned[result]
    return list(owned)


def _is_new(
    analysis: Analysis, function: Operation, position: int, owned: Collection[SSAValue]
) -> bool:
    ends = (block.last_op for block in function.regions[0].blocks)
    returns = [op for op in ends if op is not None and is_exit(op)]
    for op in returns:
        if Slot(function, True, position) not in analysis.flow.targets(op).get(position, ()):
            return False
        if (buffers := _buffers_of(analysis, op.operands[position], owned)) is None:
            return False
        others = [value for number, value in enumerate(op.operands) if number != position]
        views = analysis.aliases.views(*buffers)
        if any(value in views for value in others) or any(
            analysis.aliases.effect_on(buffer) & (Effect.KEEP | Effect.FREE) for buffer in buffers
        ):
            return False
    return bool(returns)


def _buffers_of(
    analysis: Analysis, value: SSAValue, owned: Collection[SSAValue]
) -> list[SSAValue] | None:
    """Those of `owned` that `value` may be; None if it may be another, or cannot be freed."""
    aliases, seen, pending = analysis.aliases, {value}, [value]
    for node in pending:
        if node in owned:
            continue
        maker = node.owner
        has_same_base = (
            isinstance(maker, Block) or maker.regions or maker.name in {*VIEWS, "arith.select"}
        )
        if aliases.is_origin(node) or not has_same_base or not is_buffer(node.type):
            return None
        sources = [source for source in dict.fromkeys(aliases.sources(node)) if source not in seen]
        seen.update(sources)
        pending += sources
    return [node for node in pending if node in owned]
