"""Which worker read and wrote which elements."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pcf_xdsl.interpreter.elements import Array
from pcf_xdsl.interpreter.workers import Worker


class Places(Protocol):
    """Some elements of a flat array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def get(self, flat: Array) -> Array: ...

    def put(self, flat: Array, values: Any) -> None: ...


@dataclass(eq=False)
class Shadow:
    """What the race check remembers of each element. Overlapping arguments have one."""

    size: int
    writes: Array = field(init=False)
    """The stamp of the last write, or 0."""
    reads: Array = field(init=False)
    """The list of reads since then, or 0."""
    atomics: Array | None = None
    """The list of atomic updates since then."""
    raced: Array | None = None
    log: list[tuple[Worker, bool, Places | int]] = field(default_factory=lambda: [])
    """For a trace: who touched which elements, and whether to write."""

    def __post_init__(self) -> None:
        # The system maps these pages only when they are touched.
        self.writes = np.zeros(self.size, np.int32)
        self.reads = np.zeros(self.size, np.int32)


class BufferTrace:
    """The accesses to one buffer. Its arrays have the buffer's shape, and are made on demand.

    A `Trace` has one for each buffer.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> y = pcf_xdsl.run(module, workers=2, trace=True).buffers[1]
        >>> y.shape, len(set(y.writer))
        ((10,), 2)
    """

    def __init__(self, name: str, layout: Places, shadow: Shadow, is_argument: bool) -> None:
        self.name = name
        self.shape = layout.shape
        self.is_argument = is_argument
        self._layout = layout
        self._shadow = shadow

    @cached_property
    def writer(self) -> Array:
        """The `number` of the worker that wrote each element last, or -1."""
        return self._replay(True, None)

    @cached_property
    def raced(self) -> Array:
        """Whether each element was in a race."""
        raced = self._shadow.raced
        return np.zeros(self.shape, bool) if raced is None else self._layout.get(raced).copy()

    @property
    def readers(self) -> list[Worker]:
        return self._workers(False)

    @property
    def writers(self) -> list[Worker]:
        return self._workers(True)

    def read_by(self, worker: Worker) -> Array:
        """Whether `worker` read each element."""
        return self._replay(False, worker) >= 0

    def written_by(self, worker: Worker) -> Array:
        """Whether `worker` wrote each element, even if another wrote it later."""
        return self._replay(True, worker) >= 0

    def _workers(self, writes: bool) -> list[Worker]:
        # Arguments that overlap have one log.
        is_mine = np.zeros(self._shadow.size, bool)
        self._layout.put(is_mine, True)
        found = {
            worker
            for worker, is_write, place in self._shadow.log
            if is_write == writes
            and (is_mine[place] if isinstance(place, int) else place.get(is_mine).any())
        }
        return sorted(found, key=lambda worker: worker.number)

    def _replay(self, writes: bool, only: Worker | None) -> Array:
        last = np.full(self._shadow.size, -1, np.int32)
        for worker, is_write, elements in self._shadow.log:
            if is_write == writes and only in (None, worker):
                if isinstance(elements, int):
                    last[elements] = worker.number
                else:
                    elements.put(last, worker.number)
        return self._layout.get(last)

    def __repr__(self) -> str:
        return f"BufferTrace({self.name!r}, shape={self.shape})"
