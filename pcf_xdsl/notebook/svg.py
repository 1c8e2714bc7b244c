"""The few SVG elements that the pictures need. All text goes through `text`, which escapes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path

from pcf_xdsl.notebook.style import INK, MONOSPACE
from pcf_xdsl.support.source import display_width, printable

FONT_SIZE = 12
_CHARACTER_WIDTH = 0.605 * FONT_SIZE


@dataclass(frozen=True, repr=False)
class Picture:
    """An SVG image. A notebook displays it when it is the value of a cell.

    Example:
        >>> cfg(pcf_xdsl.parse_file("examples/hello.mlir")).svg[:4]
        '<svg'
    """

    svg: str
    description: str

    def save(self, path: str | Path) -> None:
        """Write the image as an SVG file."""
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return self.description


def text_width(content: str) -> float:
    return _CHARACTER_WIDTH * display_width(content)


def element(tag: str, inner: str = "", /, **attributes: str | float) -> str:
    """`inner` is markup. An underscore in an attribute's name stands for a hyphen."""
    written = "".join(
        f' {name.replace("_", "-")}="{escape(v) if isinstance(v, str) else round(v, 1)}"'
        for name, v in attributes.items()
    )
    return f"<{tag}{written}>{inner}</{tag}>" if inner else f"<{tag}{written}/>"


def text(
    x: float, y: float, content: str | Iterable[tuple[str, str]], **attributes: str | float
) -> str:
    """A line of text, or of (text, colour) pieces, whose middle is at height `y`."""
    pieces = [(content, INK)] if isinstance(content, str) else content
    inner = "".join(
        _escaped(piece) if color == INK else element("tspan", _escaped(piece), fill=color)
        for piece, color in pieces
    )
    return element("text", inner, x=x, y=y + 0.35 * FONT_SIZE, **attributes)


def _escaped(content: str) -> str:
    return escape(printable(content))


def document(width: float, height: float, title: str, parts: Iterable[str]) -> str:
    background = element("rect", width=width, height=height, rx=6, fill="#ffffff")
    return element(
        "svg",
        "\n".join((element("title", _escaped(title)), background, *parts)),
        xmlns="http://www.w3.org/2000/svg",
        role="img",
        style="max-width:100%;height:auto",
        width=width,
        height=height,
        viewBox=f"0 0 {width:.1f} {height:.1f}",
        font_family=MONOSPACE,
        font_size=FONT_SIZE,
        fill=INK,
    ).replace("<text ", '<text xml:space="preserve" ')
