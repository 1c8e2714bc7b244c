"""How the ops in our table hand values into and out of their regions."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from pcf_xdsl.analysis.behavior import Passes, entry_arguments, last_operands
from pcf_xdsl.dialects import pcf


def to_results(op: Operation, last: Operation) -> Passes:
    return last_operands(last, op.results)


def to_next_round(op: Operation, giver: Operation | None = None) -> Passes:
    return last_operands(giver or op, entry_arguments(op)[1:], op.results)


def leave_while(op: Operation, last: Operation) -> Passes:
    if last.parent_region() is op.regions[0]:
        return last_operands(last, entry_arguments(op, 1), op.results)
    return last_operands(last, entry_arguments(op))


def _reduced(loop: Operation, position: int) -> list[SSAValue]:
    """What a value of an `scf.parallel`'s reduction may become: either side, or the result."""
    block = loop.regions[0].first_block
    reduce = block.last_op if block else None
    has_region = reduce is not None and position < len(reduce.regions)
    sides = entry_arguments(reduce, position) if reduce and has_region else ()
    return [*sides, *loop.results[position : position + 1]]


def into_reductions(loop: Operation, giver: Operation | None = None) -> Passes:
    positions = last_operands(giver or loop, loop.results)
    return {position: _reduced(loop, index) for index, position in enumerate(positions)}


def leave_reduction(reduce: Operation, last: Operation) -> Passes:
    loop, region = reduce.parent_op(), last.parent_region()
    assert loop is not None and region is not None
    return {0: _reduced(loop, reduce.regions.index(region))}


def leave_initializer(op: Operation, last: Operation) -> Passes:
    assert isinstance(op, pcf.GenericOp)
    return last_operands(last, op.leading_args) if isinstance(last, pcf.YieldOp) else {}


def references(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    assert isinstance(op, pcf.ParallelOp)
    for out, result, reference in zip(op.outs, op.results, op.refs, strict=True):
        if isinstance(out, SSAValue):
            yield out, result
        yield out if isinstance(out, SSAValue) else result, reference
