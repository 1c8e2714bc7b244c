"""A buffer, coloured by the worker that wrote each element."""

import struct
import zlib
from base64 import b64encode
from collections.abc import Iterator, Sequence
from math import ceil, isqrt, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcf_xdsl.interpreter import BufferTrace, Finding, Trace, Worker
from pcf_xdsl.notebook import svg
from pcf_xdsl.notebook.style import BORDER, MUTED

_MAX_CELLS = 4096
"""A larger buffer is drawn as a bitmap."""
_SIDE = 640
_MAX_RINGS = 40
_LINE = 20
_MARGIN = 16

# Red is for races alone, and grey for what was not written.
_PALETTE = (
    *("#8ecae6", "#ffcf70", "#95d5a0", "#c9b1f0", "#5e9ce0", "#f0a35e"),
    *("#4fbfae", "#f2b5dc", "#c5cf5a", "#b99b7c", "#9193e6", "#d98cc9"),
)
_RAMP = ("#5b6fd0", "#3fa7c9", "#52c596", "#b5de54", "#fde047")
_RACE = "#d1001c"
_UNWRITTEN = "#e6eaef"


def worker_map(run: Trace | Finding, buffer: str | int | None = None) -> svg.Picture:
    """Draw which worker wrote each element of a buffer last, and where workers raced.

    Args:
        run: What `run` or `dispatch` returned or raised with `trace=True`.
        buffer: A name, or an index into the trace's `buffers`. The default is the first with a
            race, or else the first argument, or other buffer, that workers wrote.

    Returns:
        The picture.

    Raises:
        ValueError: The run was not traced, or has no such buffer.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> picture = worker_map(pcf_xdsl.run(module, trace=True))
    """
    trace = run.trace if isinstance(run, Finding) else run
    if not isinstance(trace, Trace):
        raise TypeError("a worker map needs a trace: call run or dispatch with trace=True")
    chosen = _choose(trace, buffer)
    grid = _Grid(chosen, trace.workers)
    shape = " x ".join(map(str, chosen.shape)) or "1"
    title = f"{chosen.name} ({shape}): which worker{grid.of_scope} wrote each element last"
    if len(chosen.shape) > 2:
        title += "; leading dimensions stacked as rows"

    left = _MARGIN + svg.text_width(grid.row_label(grid.rows - 1)) + 6
    top = _MARGIN + 2 * _LINE
    drawn = (*grid.axes(), *(grid.cells() if grid.is_small else grid.bitmap()))
    cells = "\n".join(drawn) if all(chosen.shape) else svg.text(0, 7, "empty")
    legend = list(grid.legend())
    legend_top = top + grid.height + _MARGIN
    parts = [
        svg.text(_MARGIN, _MARGIN + 6, title, font_weight="bold"),
        svg.element("g", cells, transform=f"translate({left:.1f} {top})"),
    ]
    column_width = max((svg.text_width(words) for _, words in legend), default=0) + 38
    columns = max(1, int((grid.width + _MARGIN) // column_width))
    rows = ceil(len(legend) / columns)
    for number, (swatch, words) in enumerate(legend):
        x, y = left + number // rows * column_width, legend_top + number % rows * _LINE
        parts.append(svg.element("g", swatch, transform=f"translate({x:.1f} {y:.1f})"))
        parts.append(svg.text(x + 22, y + 7, words))
    width = max(left + grid.width, left + column_width, _MARGIN + svg.text_width(title)) + _MARGIN
    description = "\n".join((title, *(words for _, words in legend)))
    height = legend_top + rows * _LINE + _MARGIN / 2
    return svg.Picture(svg.document(width, height, title, parts), description)


def _choose(trace: Trace, wanted: str | int | None) -> BufferTrace:
    buffers = trace.buffers
    if wanted is None:
        found = [b for b in buffers if b.raced.any()] if trace.races else []
        found += [b for b in buffers if any(worker.path for worker in b.writers)]
        found += [*(b for b in buffers if b.writers), *buffers]
    elif isinstance(wanted, str):
        found = [b for b in buffers if b.name.lstrip("%") == wanted.lstrip("%")]
    else:
        found = [buffers[wanted]] if -len(buffers) <= wanted < len(buffers) else []
    if not found:
        names = ", ".join(dict.fromkeys(b.name for b in buffers)) or "none"
        which = "" if wanted is None else f" {wanted!r}"
        raise ValueError(f"the trace has no buffer{which}; it has {names}")
    return found[0]


class _Grid:
    """The elements in rows: a vector is wrapped, and leading dimensions are stacked."""

    def __init__(self, buffer: BufferTrace, workers: Sequence[Worker]) -> None:
        self._size = size = prod(buffer.shape)
        self._wrapped = len(buffer.shape) < 2
        wrap = min(size, max(32, 1 << isqrt(size).bit_length()))
        self.columns = max(1, wrap if self._wrapped or not size else buffer.shape[-1])
        self.rows = max(1, ceil(size / self.columns))
        self.is_small = size <= _MAX_CELLS and max(self.rows, self.columns) <= _SIDE // 5
        self._writer: NDArray[np.int32] = np.ravel(buffer.writer)
        self._raced: NDArray[np.bool_] = np.ravel(buffer.raced)

        cell = min(26, _SIDE / max(self.rows, self.columns))
        self._cell = int(cell)
        if self.is_small:
            self.width, self.height = self.columns * self._cell, self.rows * self._cell
        else:
            # A long thin buffer is stretched, so that there is something to see.
            self.width, self.height = (max(n * cell, min(n * 20, 160)) for n in self._shape)
        self._counts = np.bincount(self._writer[~self._raced] + 1, minlength=len(workers) + 1)
        writers = buffer.writers
        self._writers = sorted(writers, key=lambda w: [(s, ids[::-1]) for s, ids in w.path])
        scopes = {tuple(scope for scope, _ in worker.path) for worker in writers}
        only = scopes.pop() if len(scopes) == 1 else ()
        self.of_scope = f" of #{only[0]}" if len(only) == 1 else ""
        """What the names of all writers end in, which the title says once."""
        self._colors = dict(
            zip((w.number for w in self._writers), _colors(len(writers)), strict=True)
        )

    @property
    def _shape(self) -> tuple[int, int]:
        return self.columns, self.rows

    def row_label(self, row: int) -> str:
        return str(row * self.columns if self._wrapped else row)

    def axes(self) -> Iterator[str]:
        across, down = self.width / self.columns, self.height / self.rows
        for column in _ticks(self.columns, (svg.text_width(str(self.columns)) + 8) / across):
            x = (column + 0.5) * across
            yield svg.text(x, -10, str(column), fill=MUTED, text_anchor="middle")
        for row in _ticks(self.rows, 18 / down):
            y = (row + 0.5) * down
            yield svg.text(-6, y, self.row_label(row), fill=MUTED, text_anchor="end")

    def cells(self) -> Iterator[str]:
        size = self._cell
        labels = {worker.number: _short_name(worker) for worker in self._writers}
        labelled = all(svg.text_width(label) <= size - 3 for label in labels.values()) and size > 15
        pairs: zip[tuple[int, bool]] = zip(self._writer.tolist(), self._raced.tolist(), strict=True)
        for index, (writer, raced) in enumerate(pairs):
            x, y = index % self.columns * size, index // self.columns * size
            yield _cell(x, y, size - 1, _RACE if raced else self._colors.get(writer, _UNWRITTEN))
            if labelled and not raced and writer >= 0:
                middle = (size - 1) / 2
                yield svg.text(x + middle, y + middle, labels[writer], text_anchor="middle")

    def bitmap(self) -> Iterator[str]:
        def as_rows(flat: NDArray[Any], filler: int) -> NDArray[Any]:
            padding = (0, self.rows * self.columns - self._size)
            return np.pad(flat, padding, constant_values=filler).reshape(self.rows, self.columns)

        (xs, x_samples), (ys, y_samples) = map(_pixels, self._shape)
        table = np.full((len(self._counts), 3), _rgb(_UNWRITTEN), np.uint8)
        for number, color in self._colors.items():
            table[number + 1] = _rgb(color)
        image = table[as_rows(self._writer, -1)[np.ix_(y_samples, x_samples)] + 1]
        rings: list[str] = []
        image[as_rows(np.zeros(self._size, bool), 1)[np.ix_(y_samples, x_samples)]] = 255
        # A pixel that stands for many elements must not hide the one that is wrong.
        marks = (self._writer < 0, _UNWRITTEN, MUTED), (self._raced, _RACE, _RACE)
        for flat, color, ink in marks:
            hit = np.logical_or.reduceat(np.logical_or.reduceat(as_rows(flat, 0), xs, 1), ys, 0)
            image[hit] = _rgb(color)
            for y, x in np.argwhere(hit).tolist() if hit.sum() <= _MAX_RINGS else ():
                cx, cy = (x + 0.5) * self.width / len(xs), (y + 0.5) * self.height / len(ys)
                ring = {"cx": cx, "cy": cy, "r": 7, "fill": "none", "stroke_width": 2.5}
                rings.append(svg.element("circle", **ring, stroke=ink))
        size = {"width": self.width, "height": self.height}
        yield svg.element(
            "image",
            **size,
            preserveAspectRatio="none",
            style="image-rendering:pixelated",
            href=f"data:image/png;base64,{b64encode(_png(image)).decode()}",
        )
        yield svg.element("rect", **size, fill="none", stroke=BORDER)
        yield from rings

    def legend(self) -> Iterator[tuple[str, str]]:
        """A swatch and its words for each writer, or for some if they are many, and the marks."""
        count = len(self._writers)
        shown = range(count) if count <= 16 else np.linspace(0, count - 1, 8).round().astype(int)
        for worker in (self._writers[index] for index in shown):
            words = _counted(
                str(worker).removesuffix(self.of_scope), self._counts[worker.number + 1]
            )
            yield _cell(0, 0, 14, self._colors[worker.number]), words
        if len(shown) < count:
            yield "", f"and {count - len(shown):,} more workers in between"
        for color, words, amount in (
            (_RACE, "race", int(np.count_nonzero(self._raced))),
            (_UNWRITTEN, "not written", self._counts[0]),
        ):
            if amount:
                yield _cell(0, 0, 14, color), _counted(words, amount)


def _counted(words: str, elements: int) -> str:
    return f"{words}: {elements:,} element{'' if elements == 1 else 's'}"


def _cell(x: float, y: float, size: float, color: str) -> str:
    """A square. The marks differ in shape too, for readers who cannot tell them by colour."""
    square = svg.element("rect", x=x, y=y, width=size, height=size, fill=color)
    a, b = size / 4, size / 2
    if color == _RACE:
        cross = f"M{x + a} {y + a}l{b} {b}m0 {-b}l{-b} {b}"
        return square + svg.element("path", d=cross, stroke="#fff", stroke_width=size / 9)
    if color == _UNWRITTEN:
        slash = f"M{x + a} {y + a + b}l{b} {-b}"
        return square + svg.element("path", d=slash, stroke="#8c959f")
    return square


def _short_name(worker: Worker) -> str:
    """The worker's linear id in each scope around it, outermost first."""
    return ".".join(str(w.index) for w in reversed(list(worker.lineage())) if w.path)


def _colors(count: int) -> Sequence[str]:
    if count <= len(_PALETTE):
        return _PALETTE[:count]
    at = np.linspace(0, len(_RAMP) - 1, count)
    stops = np.array([_rgb(color) for color in _RAMP], np.float64)
    channels = [np.interp(at, range(len(_RAMP)), stops[:, channel]) for channel in range(3)]
    return [f"#{bytes(rgb).hex()}" for rgb in np.array(channels, np.uint8).T.tolist()]


def _rgb(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(color[1:]))


def _ticks(count: int, least_step: float) -> range:
    return range(0, count, 1 << (ceil(least_step) - 1).bit_length())


def _pixels(count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first element of each pixel along an axis, and the element that gives it its colour."""
    step = ceil(count / _SIDE)
    starts = np.arange(0, count, step)
    # With one fixed offset, a cyclic distribution could look like the work of one worker.
    offsets = np.random.default_rng(0).integers(0, step, len(starts))
    return starts, np.minimum(starts + offsets, count - 1)


def _png(image: NDArray[np.uint8]) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = image.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, (b"IHDR" + header, b"IDAT" + pixels, b"IEND"))
    )
