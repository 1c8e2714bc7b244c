"""Source text, positions in it, and the link from an op's location back to its line."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from unicodedata import east_asian_width

from xdsl.dialects.builtin import LocationAttr

_EXCERPT_WIDTH = 160
_POSITION_KEY = "_pcf_xdsl_position"


@dataclass(frozen=True, eq=False)
class Source:
    """A text whose lines end in `\\n`; a piece of a split file has a later `first_line`."""

    name: str
    text: str
    first_line: int = 1

    @staticmethod
    def of(name: str, text: str, first_line: int = 1) -> "Source":
        """`text` as an editor saved it: a byte order mark and the kind of line end do not count."""
        text = text.removeprefix("\ufeff")
        return Source(name, re.sub("\r\n?", "\n", text) if "\r" in text else text, first_line)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def position(self, offset: int) -> "Position":
        index = bisect_right(self._line_starts, offset) - 1
        return Position(self, self.first_line + index, offset - self._line_starts[index] + 1)

    def line(self, number: int) -> str:
        start = self._line_starts[number - self.first_line]
        end = self.text.find("\n", start)
        return self.text[start:] if end < 0 else self.text[start:end]


@dataclass(frozen=True, slots=True)
class Position:
    source: Source
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def report(self, label: str, message: str) -> str:
        """`file:line:col: label: message`, the line, and a caret under the column."""
        return f"{self}: {label}: {message}\n{excerpt(self.source.line(self.line), self.column)}"


def excerpt(line: str, column: int) -> str:
    """The line, or the part of a long one that holds the column, above a caret."""
    start = column - _EXCERPT_WIDTH // 2 if column > _EXCERPT_WIDTH else 0
    before = printable(("..." if start else "") + line[start : column - 1])
    end = start + _EXCERPT_WIDTH
    after = printable(line[column - 1 : end] + ("..." if len(line) > end else ""))
    # Tabs stay, so that the caret lines up at any tab width.
    indent = "\t".join(" " * display_width(part) for part in before.split("\t"))
    return f"{before}{after}\n{indent}^"


def display_width(text: str) -> int:
    """The columns that `text` takes in a monospace font."""
    return sum(1 + (east_asian_width(c) in "WF") for c in text)


def printable(text: str) -> str:
    """`text` with escapes in place of the characters that a terminal would obey or hide."""
    return "".join(c if c.isprintable() or c in "\t\n" else ascii(c)[1:-1] for c in text)


def remember_position(location: LocationAttr, position: Position) -> None:
    """Tie this one location object to the text that its op was read from.

    Clones and replacements of the op share the object, so the text lives as long as they do.
    It is no part of the attribute's value: equality and printing do not see it.
    """
    vars(location)[_POSITION_KEY] = position


def recall_position(location: LocationAttr) -> Position | None:
    return vars(location).get(_POSITION_KEY)
