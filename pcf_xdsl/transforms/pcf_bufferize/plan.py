"""What the planner decides for one function, and the emitter carries out."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.pcf_bufferize.buffers import Buffer


class Reason(NamedTuple):
    """Why a buffer cannot be used as it is, with the op that stands in the way."""

    text: str
    reader: Operation | None = None


class Copy(NamedTuple):
    source: Buffer
    dest: Buffer
    what: str
    reason: Reason


class Signature(NamedTuple):
    """What a caller must know of a function's tensors."""

    parameters: Sequence[Attribute]
    written: Collection[int]
    unread: Collection[int] = ()
    returned: Mapping[int, int] = {}
    """The parameter that a result is. Any other result is new, and the caller's."""


@dataclass
class Plan:
    buffers: dict[SSAValue, Buffer]
    """Of each tensor that is not undefined."""
    copies: defaultdict[Operation, list[Copy]] = field(default_factory=lambda: defaultdict(list))
    """To make before an op. Those of an insertion or a store are all that is left of it."""
    operands: defaultdict[Operation, dict[int, Buffer | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """The buffer for each tensor operand; None if a loop or a branch need not carry it."""
    returned: dict[int, int] = field(default_factory=dict[int, int])
    """As in `Signature`."""
    refusal: OpError | None = None
