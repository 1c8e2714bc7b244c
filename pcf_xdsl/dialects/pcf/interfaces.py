"""The attribute interfaces through which passes and the interpreter know a scope."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto

from xdsl.builder import Builder
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue

from pcf_xdsl.dialects.pcf.distribution import Workers, build_blocked, build_cyclic


class Numbering(Enum):
    """What an op gets when it asks a scope for fewer ids than the scope has.

    Example:
        >>> [numbering.name for numbering in Numbering]
        ['FIRST', 'FOLD', 'LINEARIZE']
    """

    FIRST = auto()
    """The first ids. Workers that differ only in a later id do the same work."""

    FOLD = auto()
    """The remaining ids are folded into the last one that the op asks for."""

    LINEARIZE = auto()
    """All ids are folded into the first one, however many the op asks for."""


class ScopeAttr(ParametrizedAttribute, ABC):
    """A set of workers. A new target is one subclass of this.

    A subclass must build its ids and counts; the rest is optional. The `build_*` methods insert
    ops through the builder that they get.

    Example:
        ```mlir
        #pcf.sequential
        ```
    """

    @abstractmethod
    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        """This worker's `index`-typed id. Dimension 0 varies fastest."""

    @abstractmethod
    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        """The `index`-typed number of workers along a dimension."""

    @property
    def native_num_ids(self) -> int:
        """How many dimensions `build_id` knows. Further ones are padded with id 0 of 1."""
        return 1

    @property
    def numbering(self) -> Numbering:
        return Numbering.FOLD

    @property
    def fixed_num_workers(self) -> int | None:
        """The number of workers, where the attribute states it."""
        return None

    @property
    def dependent_dialects(self) -> Sequence[str]:
        """The dialects of the ops that this scope builds, which a pass loads."""
        return ()

    def same_workers(self, other: Attribute) -> bool:
        """Whether an op of this scope inside an op of `other` finds its workers running."""
        return type(other) is type(self)

    def build_barrier(self, builder: Builder) -> None:
        """Wait for all workers. Overriding this is what gives a scope a barrier."""
        raise NotImplementedError(f"{self} has no barrier")

    @property
    def has_barrier(self) -> bool:
        return type(self).build_barrier is not ScopeAttr.build_barrier

    @property
    def memory_space(self) -> Attribute | None:
        """Where shared buffers live: `NoneAttr()` is the default space; `None` refuses them."""
        return NoneAttr()

    @property
    def can_allocate(self) -> bool:
        return self.memory_space is not None

    @property
    def alignment(self) -> int:
        """Of allocations, in bytes."""
        return 16

    def build_launch(self, builder: Builder) -> None:
        """Build an op that forks the workers and joins them, and move `builder` inside it.

        A scope that does not override this is ambient: its workers all run the function already.
        """
        raise NotImplementedError(f"{self} launches no workers")

    def build_launch_if(self, builder: Builder, is_worthwhile: SSAValue) -> None:
        """Like `build_launch`, but where that `i1` is false, a team of one will do."""
        self.build_launch(builder)

    @property
    def launches(self) -> bool:
        return type(self).build_launch is not ScopeAttr.build_launch

    def is_launch(self, op: Operation) -> bool:
        """Whether `op` is of the kind that `build_launch` builds."""
        return False

    def divides_team(self, op: Operation) -> bool:
        """Whether `op`, of another dialect, hands each run of its regions to a single worker."""
        return False

    def build_worker_limit(self, builder: Builder) -> SSAValue | None:
        """Before a launch: an upper bound on its number of workers, if there is one."""
        return None

    @property
    def blocked(self) -> bool:
        """Whether a worker gets one contiguous block of a loop, rather than every n-th point."""
        return False

    def distribute(self, builder: Builder, trip_counts: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """Build loops over this worker's share of a `pcf.loop`, and move `builder` inside them.

        Returns the indices of the current point, fastest varying first.
        """
        if self.blocked:
            return build_blocked(builder, trip_counts, self.build_workers(builder, 1))
        return build_cyclic(builder, trip_counts, self.build_workers(builder, len(trip_counts)))

    def mapped_dimension(self, mapping: Attribute) -> int | None:
        """The dimension that an `scf.forall` mapping names, if it names these workers."""
        return None

    def build_workers(self, builder: Builder, num_ids: int) -> Workers:
        """The ids and counts for an op that asks for `num_ids` of them."""
        native = self.native_num_ids
        if self.numbering is Numbering.FIRST or not num_ids:
            native = min(native, num_ids)
        kept = 1 if self.numbering is Numbering.LINEARIZE else num_ids
        ids = [self.build_id(builder, dimension) for dimension in range(native)]
        counts = [self.build_count(builder, dimension) for dimension in range(native)]
        return Workers(ids, counts).folded(builder, kept, num_ids)


class SyncScopeAttr(ParametrizedAttribute, ABC):
    """How writes through a reference are signalled, by tokens that travel with it.

    Example:
        ```mlir
        #pcf.sync_on_return
        ```
    """

    @property
    def token_types(self) -> Sequence[Attribute]:
        """The types of the extra values that a reference expands to."""
        return ()

    def build_tokens(self, builder: Builder) -> Sequence[SSAValue]:
        """The tokens of a newly allocated reference, one for each of `token_types`."""
        return ()

    def build_after_write(self, builder: Builder, tokens: Sequence[SSAValue]) -> None:
        """What follows each `pcf.write_slice` into the reference."""

    @property
    def dependent_dialects(self) -> Sequence[str]:
        """The dialects of the ops that this sync scope builds, which the pass loads."""
        return ()
