"""One invocation as steps on scalars, in one list of nodes. This is what is widened."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from xdsl.ir import Attribute, Operation, SSAValue

Stride = int | None
"""How much greater a value is in each lane than in the one before. None if there is no rule."""


@dataclass(eq=False)
class Register:
    """One scalar of each invocation. It may be assigned many times."""

    type: Attribute
    number: float | None = None
    """The value of a constant."""


@dataclass(eq=False)
class Memory:
    """A variable. One with no `base` is private: each lane has its own, in its gang's frame."""

    description: str
    least_size: int
    base: SSAValue | None = None
    size: SSAValue | None = None
    """For a buffer, which may be larger than `least_size`."""
    unit: int = 0
    """In private memory the lanes alternate, with this many bytes each."""

    @property
    def is_private(self) -> bool:
        return self.base is None


@dataclass(frozen=True)
class Address:
    memory: Memory | None
    """None for a pointer that has been through a register. Its offset counts from null."""
    offset: int = 0
    terms: tuple[tuple[Register, int], ...] = ()
    """Each index that is not a constant, with its stride in bytes."""


class Kind(Enum):
    COPY = auto()
    COMPUTE = auto()
    """The llvm op `name`, on scalars."""
    LOAD = auto()
    STORE = auto()
    SERIAL = auto()
    """An atomic or volatile access, which the lanes make in turn."""
    CLEAR = auto()
    FILL = auto()
    """Copies the table `source` to private memory."""
    POINTER = auto()
    """The address, as an integer."""
    SIZE = auto()
    """The bytes from the address to the end of its buffer."""
    FENCE = auto()
    SUBGROUP = auto()
    """The host's function `name`."""


@dataclass(eq=False)
class Step:
    kind: Kind
    origin: Operation
    result: Register | None = None
    operands: Sequence[Register] = ()
    address: Address | None = None
    name: str = ""
    properties: Mapping[str, Attribute] = field(default_factory=dict[str, Attribute])
    source: Memory | None = None

    @property
    def reads(self) -> Iterator[Register]:
        yield from self.operands
        if self.address is not None:
            yield from (index for index, _ in self.address.terms)

    @property
    def moved_type(self) -> Attribute:
        """What an access reads or writes."""
        return (self.result or self.operands[0]).type


@dataclass(eq=False)
class Node:
    """A block. One with no `exits` is a dead end, unless it is the last, where all finish."""

    origin: Operation
    steps: list[Step] = field(default_factory=list[Step])
    exits: list[tuple[Register | None, Node]] = field(
        default_factory=list[tuple[Register | None, "Node"]]
    )
    """An invocation takes the first whose condition holds. The last has none."""
    barrier: Operation | None = None
    """Stands between the steps and the only exit."""

    @property
    def conditions(self) -> list[Register]:
        return [condition for condition, _ in self.exits if condition is not None]
