"""Highlighted IR as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from xdsl.ir import Operation

from pcf_xdsl.notebook.style import BORDER, GREEN, INK, MONOSPACE, MUTED, RED, highlight
from pcf_xdsl.support.limits import deep_stack

MAX_LINES = 2000
_MAX_WIDTH = 400

Row = tuple[str, str]
"""A mark and a line: "+" added, "-" removed, " " unchanged, "~" a remark, or "" outside a diff."""

_MARKS = {"+": (GREEN, "#dafbe1"), "-": (RED, "#ffebe9"), "~": (MUTED, "#ddf4ff")}


def rows_html(rows: Sequence[Row]) -> str:
    if len(rows) > MAX_LINES:
        rows = [*rows[:MAX_LINES], ("~", f"{len(rows) - MAX_LINES} more lines are in .text")]
    return (
        '<div style="overflow:auto;max-height:32em"><pre style="margin:0;padding:6px 0;border:0;'
        f"background:#fff;color:{INK};font:12px/1.5 {MONOSPACE};text-align:left;white-space:pre;"
        f'min-width:max-content">{"".join(map(_row_html, rows))}</pre></div>'
    )


def _row_html(row: Row) -> str:
    mark, line = row
    if len(line) > _MAX_WIDTH:
        line = line[:_MAX_WIDTH] + " ..."
    color, background = _MARKS.get(mark, (INK, "#fff"))
    if mark == "~":
        content = colored(f"  {line}", color)
    else:
        pieces = "".join(colored(*piece) for piece in highlight(line))
        content = colored(mark and f"{mark} ", color) + pieces
    return f'<span style="display:block;padding:0 10px;background:{background}">{content}\n</span>'


def colored(text: str, color: str) -> str:
    """`text` as HTML. A dollar sign stands alone, since Jupyter typesets what is between two."""
    markup = escape(text).replace("$", "<span>$</span>")
    return markup if color == INK else f'<span style="color:{color}">{markup}</span>'


def framed(inner: str) -> str:
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="border:1px solid {BORDER};'
        f'border-radius:6px;overflow:hidden;background:#fff;color:{INK}">{inner}</div>'
    )


@dataclass(frozen=True, repr=False)
class Listing:
    """IR text that a notebook displays highlighted.

    Example:
        >>> "pcf.loop" in show(pcf_xdsl.parse_file("examples/hello.mlir")).text
        True
    """

    text: str

    def _repr_html_(self) -> str:
        return framed(rows_html([("", line) for line in self.text.split("\n")]))

    def __repr__(self) -> str:
        return self.text


def show(op: Operation) -> Listing:
    """Highlight IR for a notebook.

    Args:
        op: A module, or any other op.

    Returns:
        The listing.

    Example:
        >>> listing = show(pcf_xdsl.parse_file("examples/hello.mlir"))
    """
    with deep_stack():
        return Listing(str(op))
