"""The colours and the font of every view, and syntax highlighting.

Each view brings its own light background, so it reads the same in a dark notebook.
"""

import re
from collections.abc import Iterator

MONOSPACE = "ui-monospace,SFMono-Regular,Menlo,Consolas,DejaVu Sans Mono,monospace"
INK = "#1f2328"
MUTED = "#57606a"
BORDER = "#d0d7de"
SHADE = "#f6f8fa"
GREEN = "#1a7f37"
RED = "#cf222e"

# Earlier rules win.
_RULES = (
    (r'"(?:\\.|[^"\\])*"(?=\()', "#a40e4c"),  # a generic op
    (r'@(?:"(?:\\.|[^"\\])*"|[\w$.]+)', "#8250df"),  # a symbol
    (r'"(?:\\.|[^"\\])*"?', "#0a3069"),  # a string
    (r"%[\w$.-]+(?:#\d+)?", "#0550ae"),  # a value
    (r"\^[\w$.-]+", "#8250df"),  # a block
    (r"[#!][\w$.]+", "#116329"),  # a dialect's attribute or type
    (r"\b(?:index|[su]?i\d+|b?f\d+|memref|tensor|vector)\b(?!\.)", "#116329"),  # a builtin type
    (r"(?:\d+x)+[a-z]+\d*", "#116329"),  # a shape
    (r"[A-Za-z_][\w$]*\.[\w$.]+", "#a40e4c"),  # an op
    (r"[A-Za-z_][\w$]*", INK),  # a keyword
    (r"\d[\w.]*", "#953800"),  # a number
)
_TOKEN = re.compile("|".join(f"({pattern})" for pattern, _ in _RULES))


def highlight(line: str) -> Iterator[tuple[str, str]]:
    """The line in pieces, each with its colour. Any text will do, also a line that was cut."""
    done = 0
    for match in _TOKEN.finditer(line):
        color = _RULES[(match.lastindex or 0) - 1][1]
        if color != INK:
            yield line[done : match.start()], INK
            yield match[0], color
            done = match.end()
    yield line[done:], INK
