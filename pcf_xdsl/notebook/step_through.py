"""The IR after each pass of a pipeline, and what the pass changed."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.api import Pipeline, copy_of, stages
from pcf_xdsl.notebook.listing import MAX_LINES, Row, colored, framed, rows_html, show
from pcf_xdsl.notebook.style import BORDER, GREEN, INK, MONOSPACE, MUTED, RED, SHADE
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import walk

_CONTEXT = 3
# The printer numbers these afresh after every pass.
_NUMBERED = re.compile(r"(?<=%)\d+|(?<=\^bb)\d+")


class Step:
    """The module after one pass, or, under the name "input", before the first.

    Example:
        >>> last = steps(pcf_xdsl.parse_file("examples/hello.mlir"), "lower-pcf")[-1]
        >>> last.name, "pcf.loop" in str(last.module)
        ('lower-pcf', False)
    """

    def __init__(self, name: str, module: ModuleOp, previous: "Step | None") -> None:
        self.name = name
        self.module = module
        self.text = show(module).text
        self._previous = previous
        self._ops = Counter(map(op_name, walk(module)))

    @property
    def op_changes(self) -> dict[str, int]:
        """How many more, or fewer, ops of each name there are than before."""
        before = (self._previous or self)._ops
        changes = {name: self._ops[name] - before[name] for name in sorted(self._ops | before)}
        return {name: change for name, change in changes.items() if change}

    @property
    def diff(self) -> str:
        """The changed lines after `+` or `-`, with some around them; empty if there are none."""
        return "\n".join(f"{mark} {line}" for mark, line in self._changes)

    @cached_property
    def _changes(self) -> list[Row]:
        if self._previous is None:
            return []
        return _compare(self._previous.text.split("\n"), self.text.split("\n"))

    def _summary(self) -> list[tuple[str, str]]:
        if self._previous is None:
            return [(f"{self._ops.total()} ops", MUTED)]
        changes = sorted(self.op_changes.items(), key=lambda item: item[1] > 0)
        if not changes:
            return [("the same ops, changed" if self._changes else "no change", MUTED)]
        return [(f"{n:+}\u00a0{name}", GREEN if n > 0 else RED) for name, n in changes]

    def _html(self, is_open: bool) -> str:
        summary = " ".join(
            f'<span style="margin-left:.6em">{colored(*piece)}</span>' for piece in self._summary()
        )
        body = rows_html([("", line) for line in self.text.split("\n")])
        if self._changes:
            body = _section("what changed", rows_html(self._changes), True, "#fff") + _section(
                "the whole module", body, False, "#fff"
            )
        return _section(f"<b>{colored(self.name, INK)}</b> {summary}", body, is_open, SHADE)

    def _repr_html_(self) -> str:
        return framed(self._html(True))

    def __repr__(self) -> str:
        summary = ", ".join(text for text, _ in self._summary()).replace("\u00a0", " ")
        return f"{self.name}: {summary}"


class Steps(tuple[Step, ...]):
    """The input, then one step for each pass. A notebook shows them as rows that unfold.

    Example:
        >>> len(steps(pcf_xdsl.parse_file("examples/hello.mlir"), "lower-pcf,canonicalize"))
        3
    """

    def _repr_html_(self) -> str:
        return framed("".join(step._html(step is self[-1]) for step in self))  # pyright: ignore[reportPrivateUsage]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))


def steps(module: ModuleOp, pipeline: Pipeline, *, ctx: Context | None = None) -> Steps:
    """Apply a pipeline as `pcf_xdsl.lower` does, and keep the module after each pass.

    Args:
        module: The module, which is not changed.
        pipeline: What follows `-p` on the command line, a pass, or a list of these.
        ctx: The dialects to know. By default, those of xDSL and of every installed plugin.

    Returns:
        The input, then one step for each pass.

    Raises:
        ValueError: The pipeline is malformed, or names a pass or an option that does not exist.
        DiagnosticException: A pass refuses an op.

    Example:
        >>> [step.name for step in steps(pcf_xdsl.parse_file("examples/hello.mlir"), "lower-pcf")]
        ['input', 'lower-pcf']
    """
    done: list[Step] = []
    for module_pass, stage in stages(module, pipeline, ctx):
        name = "input" if module_pass is None else str(module_pass)
        done.append(Step(name, copy_of(stage), done[-1] if done else None))
    return Steps(done)


def _section(summary: str, body: str, is_open: bool, background: str) -> str:
    return (
        f'<details{" open" if is_open else ""} style="margin:-1px 0 0;padding:0;border:0;'
        f'border-top:1px solid {BORDER}"><summary style="display:list-item;cursor:pointer;'
        f'padding:5px 10px;background:{background};color:{INK};font:12px/1.6 {MONOSPACE}">'
        f"{summary}</summary>{body}</details>"
    )


def _compare(before: Sequence[str], after: Sequence[str]) -> list[Row]:
    """The rows of a diff in which a line that was only renumbered or indented is unchanged."""
    if before == after:
        return []
    keys = [[_NUMBERED.sub("", line.strip()) for line in text] for text in (before, after)]
    if keys[0] == keys[1]:
        keys = [before, after]
    # Without its heuristic for common lines, the matcher is too slow for a long module.
    matcher = SequenceMatcher(None, *keys, autojunk=len(after) > MAX_LINES // 4)
    rows: list[Row] = []
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        rows.append(("~", f"line {group[0][3] + 1}"))
        for tag, old_start, old_end, start, end in group:
            if tag != "equal":
                rows += (("-", line) for line in before[old_start:old_end])
            rows += ((" " if tag == "equal" else "+", line) for line in after[start:end])
    return rows
