"""How an op says what it does with buffers, with its regions and with the world."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import cast

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import OpTrait

from pcf_xdsl.support.diagnostics import OpError


class Effect(Flag):
    """What running an op may do. Members combine with `|`, and are tested with `&`.

    Example:
        >>> bool((Effect.READ | Effect.WRITE) & Effect.FREE)
        False
    """

    NONE = 0
    READ = auto()
    WRITE = auto()
    FREE = auto()
    KEEP = auto()
    """A buffer's address goes where it cannot be followed: into memory or an integer, say."""
    ALLOCATE = auto()
    WAIT = auto()
    """Synchronizes with other workers: a barrier, a lock, an atomic or a volatile access."""
    OUTPUT = auto()
    """Shows outside the program's buffers: prints, or stops the program."""
    ANY = READ | WRITE | FREE | KEEP | ALLOCATE | WAIT | OUTPUT


class Runs(Enum):
    """How an op runs its regions.

    Example:
        >>> behavior_of(pcf_xdsl.parse("scf.forall (%i) in (4) {}").ops.first).runs
        <Runs.PARALLEL_LOOP: 4>
    """

    ONCE = auto()
    """Each at most once, as `scf.if` does."""
    PER_WORKER = auto()
    """Once on each of several workers, which end with the op, as in `omp.parallel`."""
    LOOP = auto()
    """Any number of times, one after the other."""
    PARALLEL_LOOP = auto()
    """Any number of times, in any order or at once, ending with the op."""
    LATER = auto()
    """In any way, even after the op has ended, as a task does."""
    NEVER = auto()
    """Not at all: the op defines something, such as a function."""


class Storage(Enum):
    """Where the new buffers of an op live.

    Example:
        >>> behavior_of(pcf_xdsl.parse("%a = memref.alloca() : memref<f32>").ops.first).allocates
        <Storage.STACK: 2>
    """

    HEAP = auto()
    STACK = auto()
    GLOBAL = auto()
    """In the symbol that the op names, so each run of the op gives the same buffer."""


Operands = tuple[int | str, ...]
"""Some operands of an op: by position, by their names in its definition, or `"*"` for all."""

Passes = Mapping[int, Sequence[SSAValue]]
"""For the position of each operand that is handed on unchanged, the values that it becomes."""


@dataclass(frozen=True)
class Behavior(OpTrait):
    """A trait that tells the analyses all that an op does. What it does not list, it does not do.

    An op with no such trait, and no entry in our table, may do anything.

    Args:
        reads: The operands that it reads: by name, by position, or `"*"` for all.
        writes: The operands that it writes.
        frees: The operands that it frees.
        keeps: The operands whose address goes where it cannot be followed.
        views: The operands that its results and region arguments point into.
        allocates: Where its other buffer results live, if they are new.
        effects: What it does apart from its operands.
        runs: How it runs its regions.
        passes: Which values its operands become.
        yields: Which values the operands of its terminators become; see `last_operands`.
        calls: Whether it calls the function in its `callee` property.
        per_worker: Whether its results tell workers apart, as a thread's id does.

    Example:
        >>> from xdsl.irdl import traits_def
        >>> traits = traits_def(Behavior(reads=("source",), writes=("dest",)))
    """

    reads: Operands = ()
    writes: Operands = ()
    frees: Operands = ()
    keeps: Operands = ()
    """Buffers that may still be in use after the op, other than through its results."""
    views: Operands | Callable[[Operation], Iterable[tuple[SSAValue, SSAValue]]] = ()
    """Operands that its results and region arguments point into, or (buffer, view) pairs."""
    allocates: Storage | None = None
    """Set if its other buffer results are new. If not, they may be any buffer that escaped."""
    effects: Effect | Callable[[Operation], Effect] = Effect.NONE
    """What it does apart from its operands and regions. Here, `WRITE` means any buffer."""
    runs: Runs = Runs.LATER
    passes: Callable[[Operation], Passes] | None = None
    """Where its operands go unchanged, as those of a loop do. See `last_operands`."""
    yields: Callable[[Operation, Operation], Passes] | None = None
    """The same for a terminator that leaves one of its regions; it gets the op and that."""
    calls: bool = False
    """Whether it calls its `callee` property with its operands, and gives that one's results."""
    per_worker: bool = False
    """Whether its results tell the workers that run it apart, as a thread's id does."""

    def effect_on(self, op: Operation, position: int) -> Effect:
        """What `op` itself does to the buffer that is its operand at `position`."""
        effect = Effect.NONE
        if self.reads and selects(self.reads, op, position):
            effect |= Effect.READ
        if self.writes and selects(self.writes, op, position):
            effect |= Effect.WRITE
        if self.frees and selects(self.frees, op, position):
            effect |= Effect.FREE
        if self.keeps and selects(self.keeps, op, position):
            effect |= Effect.KEEP
        return effect

    def other_effects(self, op: Operation) -> Effect:
        """What `op` itself does that is not tied to an operand."""
        return self.effects if isinstance(self.effects, Effect) else self.effects(op)


def selects(operands: Operands, op: Operation, position: int) -> bool:
    for choice in operands:
        if isinstance(choice, int):
            if choice in (position, position - len(op.operands)):
                return True
        elif choice == "*":
            return True
        else:
            named: SSAValue | Sequence[SSAValue] | None = getattr(op, choice)
            if op.operands[position] in ((named,) if isinstance(named, SSAValue) else named or ()):
                return True
    return False


def last_operands(op: Operation, *receivers: Sequence[SSAValue]) -> Passes:
    """Say that the last operands of `op` become the values of each list in `receivers`.

    Args:
        op: An op that hands values on, such as a terminator.
        receivers: Lists of values, all of one length.

    Returns:
        For the position of each of those operands, the values that it becomes.

    Raises:
        DiagnosticException: The lists differ in length, or outnumber the operands.

    Example:
        >>> once = Behavior(runs=Runs.ONCE, yields=lambda op, last: last_operands(last, op.results))
    """
    first = len(op.operands) - len(receivers[0])
    if first < 0 or any(len(values) != len(receivers[0]) for values in receivers):
        raise OpError(op, "passes on the wrong number of values; run verify-cfg for details")
    return dict(enumerate(zip(*receivers, strict=True), first))


def entry_arguments(op: Operation, region: int = 0) -> Sequence[SSAValue]:
    block = op.regions[region].first_block
    return () if block is None else block.args


# By name, so that no dialect is loaded for the asking.
_BUFFERS = frozenset({"memref", "unranked_memref", "pcf.sref", "llvm.ptr", "spirv.ptr"})
_TENSORS = frozenset({"tensor", "unranked_tensor"})
_DISPATCH_TENSOR = "iree_tensor_ext.dispatch.tensor"


def is_buffer(type: Attribute) -> bool:
    """Whether values of `type` refer to memory: a memref, a reference, or pointers."""
    name = type.name
    if name == "vector":
        name = cast("VectorType[Attribute]", type).element_type.name
    return name in _BUFFERS or name == _DISPATCH_TENSOR


def is_tensor(type: Attribute) -> bool:
    return type.name in _TENSORS
