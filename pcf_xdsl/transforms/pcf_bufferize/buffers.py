"""The buffers of a plan, and which tensors live in them at the op that is being planned."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, SSAValue

from pcf_xdsl.analysis.slices import ONE, Box, Indices, Linear
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    BufferType,
    Cast,
    Reshape,
    Shape,
    Step,
    Subview,
)
from pcf_xdsl.transforms.pcf_bufferize.reads import Read, Reads


class Sliced(NamedTuple):
    box: Box
    kept: tuple[int, ...]


class Reshaped(NamedTuple):
    before: Shape
    after: Hashable


Path = tuple[Sliced | Reshaped, ...]
Guess = Operation | SSAValue
"""Stands for a choice that saves a copy, and that later ops may prove wrong."""


@dataclass(eq=False)
class Root:
    """Memory that no other root shares, unless both are the memory of memrefs or references."""

    scope: Operation | Block | None = None
    """The code that has it to itself: one round of a loop, one worker, or one call."""
    read_only: str | None = None
    """Why it must not be written."""
    is_owned: bool = False
    """Whether it is an allocation that the code may hand on or return."""
    is_given_away: bool = False
    is_freed_later: bool = False
    """Whether `lower-pcf` frees it, which it does not if it may be a buffer that we free."""
    memory: SSAValue | None = None
    """The memref or reference whose memory this is."""
    borrows: Collection["Buffer"] = ()
    """If it is one of several buffers, as a run decides: those."""
    tenants: list[tuple[SSAValue, "Buffer", bool]] = field(default_factory=lambda: [])
    """The tensors that may still be read, each with its place, and whether that is exact."""
    last_read: int = 0
    is_written: bool = False


@dataclass(frozen=True)
class Allocated:
    like: "SSAValue | Buffer"
    """An undefined tensor, or a buffer, of the same shape."""


@dataclass(frozen=True)
class Shared:
    """Allocated for all the workers of a PCF op, with the content of `like` if that is a buffer."""

    op: Operation
    like: "SSAValue | Buffer"


@dataclass(frozen=True)
class Viewed:
    whole: "Buffer"
    step: Step | None = None


@dataclass(frozen=True)
class Given:
    """A memref or a reference of the program, or a tensor that turns into a memref."""

    value: SSAValue


@dataclass(frozen=True, eq=False)
class Buffer:
    """A memref that the emitter can build, and the elements that it covers."""

    root: Root
    type: BufferType
    source: Allocated | Shared | Viewed | Given
    path: Path = ()
    guess: Guess | None = None
    """What must be taken back if its memory changes while a tensor lives there."""

    def is_at(self, other: "Buffer") -> bool:
        return self.root is other.root and self.path == other.path

    @property
    def is_whole(self) -> bool:
        return not any(isinstance(item, Sliced) for item in self.path)

    def as_shape(self, shape: Shape) -> "Buffer":
        if shape == self.type.get_shape():
            return self
        return replace(self, type=Cast(shape).type_of(self.type), source=Viewed(self, Cast(shape)))

    def view(self, step: Step, indices: Indices) -> "Buffer | None":
        """None if the layout does not allow it."""
        if (type := step.type_of(self.type)) is None:
            return None
        path = extended(self.path, self.type.get_shape(), step, indices)
        return replace(self, type=type, source=Viewed(self, step), path=path)

    def part(self, part: Subview | None, indices: Indices) -> "Buffer":
        return self if part is None else self.view(part, indices) or self


def extended(path: Path, shape: Shape, step: Step, indices: Indices) -> Path:
    """The path to a view of the buffer at `path`, in one form for views that are the same."""
    if isinstance(step, Subview):
        box, rank = indices.box(step.slice), len(shape)
        everything = Box((Linear(0),) * rank, tuple(map(Linear, shape)), (ONE,) * rank)
        is_all = box == everything and len(step.kept) == rank
        return path if is_all else (*path, Sliced(box, step.kept))
    if isinstance(step, Reshape):
        if path and isinstance(path[-1], Reshaped):
            path, shape = path[:-1], path[-1].before
        if DYNAMIC_INDEX in step.shape:
            return (*path, Reshaped(shape, id(step)))
        return path if step.shape == shape else (*path, Reshaped(shape, step.shape))
    return path


def may_overlap(first: Path, second: Path) -> bool:
    for a, b in zip(first, second, strict=False):
        if a != b:
            return not (
                isinstance(a, Sliced) and isinstance(b, Sliced) and a.box.is_apart_from(b.box)
            )
    return True


def _next_box(outer: Path, inner: Path) -> Box | None:
    """The slice of `outer` in which `inner` lies."""
    item = inner[len(outer)] if len(inner) > len(outer) and inner[: len(outer)] == outer else None
    return item.box if isinstance(item, Sliced) else None


def _sees(read: Read, place: Path, written: Path) -> bool:
    """Whether a read of the tensor at `place` would notice a write, which may overlap it."""
    if read.spares is True:
        return False
    box = _next_box(place, written) if read.spares or read.only else None
    if box is None:
        return True
    if read.spares:
        return not read.spares.contains(box)
    return read.only is None or not read.only.is_apart_from(box)


class Conflict(NamedTuple):
    read: Read
    buffer: Buffer


class Tenants:
    """Which buffer each tensor has, and which of them a write would harm."""

    def __init__(self, reads: Reads, start: dict[Operation | Block, int]) -> None:
        self._reads, self._start = reads, start
        self.buffers: dict[SSAValue, Buffer] = {}

    def place(self, value: SSAValue, buffer: Buffer) -> None:
        self.buffers[value] = buffer
        if last := self._reads.last(value):
            for each in (buffer, *buffer.root.borrows):
                each.root.tenants.append((value, each, each is buffer))
                each.root.last_read = max(each.root.last_read, last)

    def conflicts(
        self,
        op: Operation,
        root: Root,
        written: Path | None,
        harmless: Collection[int] = (),
        twins: Collection[int] = (),
    ) -> Iterator[Conflict]:
        """The reads, by `op` or later, that would see a write to a part of `root`, or to any.

        Left out are the reads of its `harmless` operands, and of `twins` that lie just there.
        """
        now, reads = self._start[op], self._reads
        if root.last_read < now:
            root.tenants.clear()
            return
        # Newest first: they are the likeliest to be alive, and the dead are dropped on the way.
        for number in reversed(range(len(root.tenants))):
            value, buffer, is_exact = root.tenants[number]
            if reads.last(value) < now:
                del root.tenants[number]
                continue
            if written is not None and not may_overlap(buffer.path, written):
                continue
            is_there = is_exact and buffer.path == written
            for read in reads.from_op(value, op):
                is_own = read.op is op and read.operand is not None
                if is_own and (read.operand in harmless or (is_there and read.operand in twins)):
                    continue
                if written is None or not is_exact or _sees(read, buffer.path, written):
                    yield Conflict(read, buffer)
