"""Findings in the words of the shader's author."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from pcf_xdsl.dialects.spirv.debug import source_line, variable_name
from pcf_xdsl.interpreter.findings import Finding
from pcf_xdsl.interpreter.shaders.memory import Pointer
from pcf_xdsl.interpreter.workers import Worker
from pcf_xdsl.support.diagnostics import op_name, report
from pcf_xdsl.support.source import printable


class Place(NamedTuple):
    """For `items[7].mass`: that, `items`, and (7,)."""

    name: str
    buffer: str
    element: tuple[int, ...]


def place_of(pointer: Pointer, lane: int, cell: int | None = None) -> Place:
    """What a lane points at, or the scalar in it that has the cell of that number."""
    steps = [(values.item(lane), count is not None) for values, count in pointer.path]
    if cell is not None:
        shape = pointer.shape
        for index in shape.indices_at(shape.bytes.item(cell * pointer.storage.grain)):
            steps.append((index, shape.element is not None))
            shape = shape.parts[index][1]
    indices = [index for index, _ in steps]
    members = next((n for n, (_, is_element) in enumerate(steps) if is_element), len(steps))
    return Place(
        variable_name(pointer.variable, indices),
        variable_name(pointer.variable, indices[:members]),
        tuple(index for index, is_element in steps if is_element),
    )


def _report(op: Operation, label: str, message: str) -> str:
    if (line := source_line(op)) is None:
        return report(op, label, message)
    lines = [f"{line}: {label}: {message}", *([f"    {line.text.strip()}"] if line.text else [])]
    return "\n".join(map(printable, lines))


def finding(
    kind: type[Finding],
    op: Operation,
    problem: str,
    workers: Sequence[Worker],
    notes: Sequence[tuple[Operation, str]] = (),
    place: Place | None = None,
) -> Finding:
    """It shows the lines of the shader's source, where the binary has them."""
    found = kind(op, problem, workers, notes, place and place.buffer, place and place.element)
    parts = [_report(op, "error", f"'{op_name(op)}' {problem}")]
    found.args = ("\n".join(parts + [_report(other, "note", note) for other, note in notes]),)
    return found
