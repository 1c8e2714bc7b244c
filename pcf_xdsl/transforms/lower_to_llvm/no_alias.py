"""Telling LLVM which of the pointers that an outlined body captures are to different buffers.

The mark `llvm.noalias` promises that, while the body runs, written memory that it reaches through
the pointer is reached in no other way. That rules out any synchronization: a barrier hands the
buffer to other threads, and LLVM would move marked accesses across it. A body that waits gets
`separate_storage` assumptions instead, which are only about addresses.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import combinations, islice

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, StringAttr, i1, i32
from xdsl.ir import Block, Operation, SSAValue

from pcf_xdsl.analysis import Effect, Storage, is_buffer, storage_of
from pcf_xdsl.analysis.behavior import is_tensor
from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_to_llvm.translator import Translator
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer

NO_ALIAS = "llvm.noalias"

_MOST_BUFFERS = 64
"""Each pair of buffers is compared, here and by LLVM."""
_MOST_ASSUMPTIONS = 256


def _is_memory(value: SSAValue) -> bool:
    return is_buffer(value.type) or is_tensor(value.type)


def _is_parameter(value: SSAValue) -> bool:
    block = value.owner
    if not isinstance(block, Block) or block.prev_block is not None:
        return False
    return (owner := block.parent_op()) is not None and is_function(owner)


class Captures:
    """The buffers that the region of `op` takes from around it, by the pointer to each."""

    def __init__(self, t: Translator, op: Operation) -> None:
        self._aliases, effects = t.symbols.analysis.aliases, t.symbols.analysis.effects
        self._origins = cache(self._aliases.origins)
        ops = list(walk(op))
        inside = {value for inner in ops for value in values_of(inner) if _is_memory(value)}
        used = (value for inner in ops[1:] for value in inner.operands if _is_memory(value))
        self._buffers: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._written = set[SSAValue]()
        seen = set[tuple[SSAValue, frozenset[SSAValue]]]()
        for value in dict.fromkeys(value for value in used if value not in inside):
            lowered = t[value]
            pointer = lowered.aligned if isinstance(lowered, Buffer) else lowered[0]
            if pointer.type.name != "llvm.ptr":
                inside.add(value)
            elif len(self._buffers) <= _MOST_BUFFERS:
                # One view stands for all that have its pointer and its origins.
                if (key := (pointer, frozenset(self._origins(value)))) not in seen:
                    seen.add(key)
                    self._buffers[pointer].append(value)
                if self._aliases.writer(value):
                    self._written.add(pointer)
        self._others = [v for v in inside if self._aliases.is_origin(v) or v.type.name == "vector"]
        self._is_closed = not effects.of(op.regions[0]) & Effect.WAIT and all(
            access.buffer is not None for access in effects.accesses(op)
        )
        if len(self._buffers) > _MOST_BUFFERS:
            self._buffers.clear()

    def unaliased(self, captured: Sequence[SSAValue]) -> set[SSAValue]:
        """Those of the body's arguments that may be marked."""
        if not (self._is_closed and self._are_known(self._others)):
            return set()
        return {
            pointer
            for pointer in captured
            if (own := self._buffers.get(pointer))
            and self._are_known(own)
            and self._apart(own, self._others)
            and all(each is own or self._apart(own, each) for each in self._buffers.values())
        }

    def assume_apart(
        self, t: Translator, captured: Sequence[SSAValue], marked: set[SSAValue]
    ) -> None:
        """At the start of the body, for the pairs of its arguments that no mark covers."""
        pointers = [
            (argument, self._buffers[pointer], pointer in self._written)
            for argument, pointer in zip(t.b.entry.args, captured, strict=True)
            if pointer in self._buffers and pointer not in marked
        ]
        pairs = (
            (first, second)
            for (first, ours, we_write), (second, theirs, they_write) in combinations(pointers, 2)
            if (we_write or they_write) and self._apart(ours, theirs)
        )
        sizes, tags = (
            DenseArrayBase.from_list(i32, [2]),
            ArrayAttr([StringAttr("separate_storage")]),
        )
        for pair in islice(pairs, _MOST_ASSUMPTIONS):
            operands = [t.b.constant(1, i1), *pair]
            t.b.hoist(create("intr.assume", operands, op_bundle_sizes=sizes, op_bundle_tags=tags))

    def _are_known(self, buffers: Sequence[SSAValue]) -> bool:
        return not any(None in self._aliases.roots(buffer) for buffer in buffers)

    def _apart(self, ours: Sequence[SSAValue], theirs: Sequence[SSAValue]) -> bool:
        return all(
            not self._aliases.may_alias(a, b) or self._is_newer(a, b) or self._is_newer(b, a)
            for a in ours
            for b in theirs
        )

    def _is_newer(self, first: SSAValue, second: SSAValue) -> bool:
        """What a function allocates is none of its arguments, even if it escapes later."""
        is_new = all(storage_of(v) in (Storage.HEAP, Storage.STACK) for v in self._origins(first))
        return is_new and all(map(_is_parameter, self._origins(second)))
