"""Which ops share one loop over tiles, and how large its tiles are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr

from pcf_xdsl.analysis.structured import filler, sliceable_loops, splittable_loops
from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.tiling.costs import Operand, Profile
from pcf_xdsl.transforms.tiling.host import Host
from pcf_xdsl.transforms.tiling.loops import Member

_MAX_MEMBERS = 24
_SLACK = 1.05
"""A small op joins at a small loss, since large ones may join through it."""

_LAUNCH_CYCLES = 5000
_TILE_CYCLES = 60
"""For each op of a tile."""

_BYTES_PER_CYCLE = {"first": 64, "second": 24, "memory": 6}

Dimension = Mapping[Operation, int]
"""A dimension of the tiles: the loop of each member that runs along it."""


@dataclass(frozen=True)
class Group:
    profiles: Sequence[Profile]
    dimensions: Sequence[Dimension]
    min_work: int

    @staticmethod
    def of(view: Structured, host: Host, min_work: int, splits: bool = True) -> Group:
        profile, sliceable = Profile(view, host), sliceable_loops(view)
        loops = [*profile.independent, *(splittable_loops(view) if splits else ())]
        # Slowest in memory first.
        loops.sort(key=lambda loop: -sum(operand.steps[loop] for operand in profile.operands))
        usable = [loop for loop in loops if loop in sliceable and profile.extents[loop] > 1]
        return Group([profile], [{view.op: loop} for loop in usable], min_work)

    @property
    def host(self) -> Host:
        return self.profiles[0].host

    @cached_property
    def ops(self) -> dict[Operation, Profile]:
        return {profile.view.op: profile for profile in self.profiles}

    @cached_property
    def extents(self) -> list[int]:
        first = self.profiles[0]
        return [first.extents[dimension[first.view.op]] for dimension in self.dimensions]

    @cached_property
    def is_dynamic(self) -> bool:
        return any(None in profile.view.loop_sizes() for profile in self.profiles)

    @cached_property
    def work(self) -> float:
        return sum(profile.work for profile in self.profiles)

    @property
    def is_parallel(self) -> bool:
        return bool(self.dimensions) and (self.is_dynamic or self.work >= self.min_work)

    @cached_property
    def _scratch(self) -> set[SSAValue]:
        """The results that never leave a tile."""
        results = (result for op in self.ops for result in op.results)
        return {r for r in results if all(use.operation in self.ops for use in r.uses)}

    def members(self) -> tuple[list[Member], list[int]]:
        """The ops with their tiled loops, and the size of a tile along each."""
        sizes = self.plan[1]
        tiled = [dim for dim, size in enumerate(sizes) if size < self.extents[dim]]
        members = [
            Member(profile.view, tuple(self.dimensions[dim][op] for dim in tiled))
            for op, profile in self.ops.items()
        ]
        return members, [sizes[dim] for dim in tiled]

    @cached_property
    def plan(self) -> tuple[float, list[int]]:
        """The least time found, and its tile sizes: the best halving is taken again and again."""
        sizes = self.extents
        if not self.is_parallel:
            return self._tile_cycles(sizes), sizes
        best = inf, sizes
        while choices := [self._halved(sizes, dim) for dim, size in enumerate(sizes) if size > 1]:
            cycles, sizes = min(((self._cycles(c), c) for c in choices), key=lambda pair: pair[0])
            share = prod(sizes) / prod(self.extents)
            if best[0] < inf and self.is_dynamic and self.work * share < self.min_work:
                break
            # Smaller tiles win a near tie: they suit more thread counts.
            if cycles < best[0] * 1.002:
                best = min(cycles, best[0]), sizes
            elif cycles > best[0] * 1.5:
                break
        return best

    def _halved(self, sizes: list[int], dim: int) -> list[int]:
        whole = self.extents[dim]
        size = -(-whole // min(whole, 2 * -(-whole // sizes[dim])))
        # A divisor nearby keeps the shapes static and a few tiles even. Otherwise, whole vectors.
        rounded = -(-size // 16) * 16 if size > 48 else size
        nearby = (
            n
            for n in range(size, size * 3 // 4, -1)
            if whole % n == 0 and (n % 16 == 0 or n <= 48 or whole <= 8 * n)
        )
        return [*sizes[:dim], min(next(nearby, rounded), sizes[dim] - 1), *sizes[dim + 1 :]]

    def _cycles(self, sizes: Sequence[int]) -> float:
        counts = [-(-whole // size) for whole, size in zip(self.extents, sizes, strict=True)]
        tiles, threads = prod(counts), self.host.threads
        rounds = tiles / threads + 1 if self.is_dynamic else -(-tiles // threads)
        combining = 0.0
        for op, profile in self.ops.items():
            pairs = zip(counts, self.dimensions, strict=True)
            slots = prod(count for count, along in pairs if along[op] in profile.reductions)
            if slots > 1:
                combining += slots * prod(profile.extents[loop] for loop in profile.independent)
        return _LAUNCH_CYCLES + rounds * self._tile_cycles(sizes) + combining

    def _tile_cycles(self, sizes: Sequence[int]) -> float:
        cycles, touched = 0.0, 0
        tiles: dict[SSAValue, tuple[Operand, list[int]]] = {}
        for op, profile in self.ops.items():
            extents = list(profile.extents)
            for dimension, size in zip(self.dimensions, sizes, strict=True):
                extents[dimension[op]] = size
            cycles += _TILE_CYCLES + profile.cycles(extents, self._scratch)
            outputs = len(profile.view.outputs)
            for number, operand in enumerate(reversed(profile.operands)):
                is_result = number < outputs and op.results
                value = op.results[-1 - number] if is_result else operand.value
                tiles[value] = operand, (tile := operand.tile(extents))
                touched += prod(tile) * operand.element
        held = 0
        for value, (operand, tile) in tiles.items():
            held += (size := prod(tile) * operand.element)
            if value not in self._scratch:
                # Each new run of memory starts with a miss that no prefetcher has foreseen.
                rate = self._rate(4 * prod(operand.shape) * operand.element)
                cycles += size * (1 + 256 / operand.run(tile)) / rate
        return cycles + (touched - held) / self._rate(held)

    def _rate(self, held: int) -> int:
        fits_second = "second" if held <= self.host.second_cache else "memory"
        return _BYTES_PER_CYCLE["first" if held <= self.host.first_cache else fits_second]

    def joined(self, later: Group) -> Group | None:
        """This group and then `later`, along the dimensions on which their tiles agree."""
        links = [
            (value, earlier, _position_in(earlier.view, value), profile, position)
            for profile in later.profiles
            for position, value in enumerate(profile.view.operands)
            for earlier in self.profiles
            if value.owner is earlier.view.op
        ]
        links = links or self._shared_inputs(later)
        dimensions: list[Dimension] = []
        for ours in self.dimensions:
            for theirs in later.dimensions:
                if links and all(
                    _same_part(first, i, ours[first.view.op], second, j, theirs[second.view.op])
                    for _, first, i, second, j in links
                ):
                    dimensions.append({**ours, **theirs})
        if not dimensions or len(self.profiles) + len(later.profiles) > _MAX_MEMBERS:
            return None
        return Group([*self.profiles, *later.profiles], dimensions, self.min_work)

    def _shared_inputs(self, later: Group) -> list[tuple[SSAValue, Profile, int, Profile, int]]:
        """The largest input that both groups read, since they could read it once."""
        shared = [
            (operand.value, first, first.view.inputs.index(operand.value), second, position)
            for first in self.profiles
            for operand in first.operands
            for second in later.profiles
            for position, value in enumerate(second.view.inputs)
            if value is operand.value and value in first.view.inputs
        ]
        return sorted(shared, key=lambda link: -prod(Operand(link[1].view, link[2]).shape))[:1]


def _position_in(view: Structured, result: SSAValue) -> int:
    assert isinstance(result, OpResult)
    return len(view.inputs) + result.index


def _same_part(first: Profile, i: int, a: int, second: Profile, j: int, b: int) -> bool:
    """Whether loop `a` of one op and loop `b` of another cut their common operand alike."""
    pairs = list(zip(first.view.maps[i].results, second.view.maps[j].results, strict=True))
    cut = [pair for pair in pairs if a in pair[0].used_dims() or b in pair[1].used_dims()]
    return cut == [(AffineDimExpr(a), AffineDimExpr(b))]


def find_groups(
    block: Block, views: Mapping[Operation, Structured], host: Host, min_work: int
) -> list[Group]:
    """Groups of the `views` in `block`. Each can move to the place of its last member."""
    done: list[Group] = []
    open: dict[Operation, Group] = {}

    def close(groups: Iterable[Group]) -> None:
        for group in groups:
            done.append(group)
            for op in group.ops:
                del open[op]

    def makers(values: Iterable[SSAValue]) -> list[Group]:
        found = [
            open[value.op] for value in values if isinstance(value, OpResult) and value.op in open
        ]
        return list({id(group): group for group in found}.values())

    for op in block.ops:
        view = None if _only_starts_others(op, views) else views.get(op)
        unseen = [
            v for inner in walk(op) if inner is not op or view is None for v in inner.operands
        ]
        close(makers(unseen))
        if view is None:
            continue
        group = Group.of(view, host, min_work)
        if not op.results:
            done.append(group)
            continue
        producers = makers(op.operands)
        readers = makers(r for v in view.inputs for use in v.uses for r in use.operation.results)
        candidates = {id(g): g for g in (*producers, *readers)}.values()
        # The largest first, since each may take dimensions from the rest.
        for earlier in sorted(candidates, key=lambda g: -g.work):
            joined = earlier.joined(group)
            if joined is not None and joined.plan[0] <= _SLACK * (earlier.plan[0] + group.plan[0]):
                group = joined
            elif any(earlier is producer for producer in producers):
                close([earlier])
        open.update(dict.fromkeys(group.ops, group))
    close(list({id(group): group for group in open.values()}.values()))
    return done


def _only_starts_others(op: Operation, views: Mapping[Operation, Structured]) -> bool:
    """Whether `op` fills a tensor that other ops start from. Each of their tiles does that."""
    return (
        len(op.results) == 1
        and filler(op.results[0]) is not None
        and all(
            use.operation in views and use.index >= len(views[use.operation].inputs)
            for use in op.results[0].uses
        )
    )
