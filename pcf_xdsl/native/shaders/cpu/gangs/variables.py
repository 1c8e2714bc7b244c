"""Where private variables live: in registers if they can, and otherwise in the gang's frame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pcf_xdsl.builders.llvm.types import least_bytes
from pcf_xdsl.native.shaders.cpu.gangs.steps import Kind, Memory, Node, Register, Step

_PLAIN = Kind.LOAD, Kind.STORE


def _cells(memory: Memory, uses: Sequence[Step]) -> dict[int, Register] | None:
    """A register for each offset, if each is a constant and holds one type."""
    cells: dict[int, Register] = {}
    for step in uses:
        assert step.address is not None
        if step.kind not in _PLAIN or step.address.terms or step.address.offset < 0:
            return None
        if cells.setdefault(step.address.offset, Register(step.moved_type)).type != step.moved_type:
            return None
    bounds = pairwise([*sorted(cells), memory.least_size])
    return cells if all(at + least_bytes(cells[at].type) <= end for at, end in bounds) else None


def _only_table(uses: Sequence[Step]) -> Memory | None:
    """The table that fills a variable, if nothing else writes to it."""
    sources = {step.source for step in uses if step.kind is not Kind.LOAD}
    return sources.pop() if len(sources) == 1 else None


def _unit(memory: Memory, uses: Sequence[Step]) -> int:
    """Scalars of one size alternate, so that the same index in each lane is one vector."""
    sizes = {least_bytes(step.moved_type) if step.kind in _PLAIN else 0 for step in uses}
    return (len(sizes) == 1 and sizes.pop()) or -(-memory.least_size // 8) * 8


def place_variables(nodes: Sequence[Node]) -> None:
    uses: defaultdict[Memory, list[Step]] = defaultdict(list)
    for step in (step for node in nodes for step in node.steps if step.address):
        if step.address and (memory := step.address.memory) and memory.is_private:
            uses[memory].append(step)

    replaced: dict[Step, list[Step]] = {}
    for memory, steps in uses.items():
        (clear,) = (step for step in steps if step.kind is Kind.CLEAR)
        steps.remove(clear)
        if (cells := _cells(memory, steps)) is not None:
            replaced[clear] = [
                Step(Kind.COPY, clear.origin, cell, [Register(cell.type, 0)])
                for cell in cells.values()
            ]
            for step in steps:
                assert step.address is not None
                cell = cells[step.address.offset]
                copy = Step(Kind.COPY, step.origin, step.result or cell, step.operands or [cell])
                replaced[step] = [copy]
        elif (table := _only_table(steps)) is not None:
            replaced.update((step, []) for step in [clear, *steps] if step.kind is not Kind.LOAD)
            for step in steps:
                step.address = step.address and replace(step.address, memory=table)
        else:
            memory.unit = _unit(memory, steps)
    for node in nodes:
        node.steps = [new for step in node.steps for new in replaced.get(step, [step])]
