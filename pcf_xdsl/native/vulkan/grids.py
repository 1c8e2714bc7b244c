"""From the `workers` of `run` to a workgroup size, a subgroup size and a number of workgroups."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from operator import le
from typing import Any

from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Operation

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree.codegen import WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.dispatch import Launch, needs_its_grid
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.iree.hints import WorkgroupCountHintOp
from pcf_xdsl.dialects.pcf.teams import team_root
from pcf_xdsl.dialects.pcf_ext import GPUBlockAttr, GPUThreadAttr
from pcf_xdsl.interpreter.counts import Counts, WorkerCounts
from pcf_xdsl.native.vulkan.device import Device
from pcf_xdsl.native.vulkan.host_code import HostCode
from pcf_xdsl.native.vulkan.loader import DeviceError
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.mixed import constant_of
from pcf_xdsl.transforms.gpu_kernels import Levels
from pcf_xdsl.transforms.workgroup_sync import unordered_follower

_MOST_WORKERS = 2**48
_USUAL_THREADS, _MOST_THREADS = (64,), 256
"""For loops that are right with any number."""


def _three(counts: Sequence[int]) -> tuple[int, ...]:
    return (*counts, 1, 1, 1)[:3]


def _largest(counts: Sequence[HostCode], arguments: Sequence[Any]) -> tuple[int, ...]:
    return tuple(map(max, (1, 1, 1), *(_three(code(arguments)) for code in counts)))


def _check_subgroups(threads: int, lanes: int, subgroups: int) -> None:
    if -(-threads // lanes) != subgroups:
        raise ValueError(
            f"`workers` asks for {threads} threads and for {subgroups} subgroups of {lanes} lanes, "
            f"but on a device these are the same workers; use {subgroups * lanes} threads"
        )


@dataclass(frozen=True)
class Grid:
    size: Callable[[Sequence[Any]], tuple[int, ...]]
    """The number of workgroups along x, y and z, for these arguments."""
    loops: Sequence[HostCode]
    """The counts of the loops over workgroups, if the host knows all that workgroups do."""

    def covers_loops(self, size: Sequence[int], arguments: Sequence[Any]) -> bool:
        """Whether no workgroup has a second iteration."""
        return bool(self.loops) and all(map(le, _largest(self.loops, arguments), size))


class Workers:
    """A count that is not given comes from the function, or else is that of `run`."""

    def __init__(self, workers: Counts, device: Device) -> None:
        self._counts, self._device = WorkerCounts(workers, _MOST_WORKERS), device
        self._hints: list[HostCode] = []
        self._loops: list[HostCode] = []
        self._natural_size: tuple[int, ...] | None = None
        self._has_subgroups = False

    def look_at_loops(self, function: Operation, analysis: Analysis) -> None:
        """Call this before PCF is lowered. A scope with only loops gets a worker for each point."""
        asked = Levels.of(function, analysis)
        self._has_subgroups = any(
            isinstance(op.scope, SubgroupScopeAttr) for op in analysis.ops_of(pcf.ParallelOp)
        )

        def loops_of(*scopes: type[pcf.ScopeAttr]) -> list[pcf.LoopOp]:
            ops = [op for op in analysis.ops_of(pcf.ParallelOp) if isinstance(op.scope, scopes)]
            loops = [op for op in ops if isinstance(op, pcf.LoopOp)]
            return loops if loops == ops else []

        hints, loops = (
            analysis.ops_of(WorkgroupCountHintOp),
            loops_of(GPUBlockAttr, WorkgroupScopeAttr),
        )
        with suppress(Unsupported):
            self._hints = [HostCode(function, hint.counts) for hint in hints]
        # IREE's scope needs a size of 1 along each dimension that some loop lacks.
        if not (asked.blocks or asked.workgroups) and len({len(op.counts) for op in loops}) == 1:
            with suppress(Unsupported):
                self._loops = [HostCode(function, list(loop.counts)[:3]) for loop in loops]
        if not asked.splits_workgroups and (loops := loops_of(GPUThreadAttr)):
            shapes = [_three([constant_of(n) or 2**31 for n in loop.counts]) for loop in loops]
            size = max(shapes, key=prod)
            fits = min(size) > 0 and prod(size) <= _MOST_THREADS and size[2] <= 64
            self._natural_size = size if fits else _USUAL_THREADS

    def keep_order(self, analysis: Analysis) -> None:
        """Call this after `look_at_loops`. A count that we choose is not one that `run` checked.

        So where ops may race on it, threads get a barrier, and blocks, which have none, an error.
        """
        chosen = [GPUBlockAttr, WorkgroupScopeAttr, *[GPUThreadAttr] * bool(self._natural_size)]
        for op in analysis.ops_of(pcf.ParallelOp):
            scope = op.scope
            if type(scope) not in chosen or self._counts.is_given(type(scope)):
                continue
            if team_root(op, scope) or (follower := unordered_follower(op, analysis)) is None:
                continue
            if not scope.has_barrier:
                later = "its own next round" if op.is_ancestor(follower) else "a later op"
                raise OpError(
                    op,
                    f"shares memory with {later}, and the workers of {scope} cannot wait for "
                    "each other; launch the two separately, or, if `run` finds no race, "
                    "give `jit` the same `workers` for that scope",
                    notes=[(follower, "this op uses the same memory")],
                )
            op.sync_on_return = BoolAttr.from_bool(True)

    def subgroup_size(self, function: Operation, levels: Levels) -> int | None:
        """None if the kernel's result does not depend on it."""
        if not levels.depends_on_lanes:
            return None
        device = self._device
        self._counts.prefer(
            LaneScopeAttr, (Launch.of(function).subgroup_size or device.subgroup_size,)
        )
        (lanes,) = self._counts.shape(LaneScopeAttr())
        if lanes not in device.subgroup_sizes:
            offered = " or ".join(map(str, device.subgroup_sizes))
            raise DeviceError(
                f"the kernel is to run with {lanes} lanes, but a subgroup of {device.name} has "
                f'{offered}; use workers={{"lane_scope": {device.subgroup_size}}}'
            )
        return lanes

    def workgroup_size(self, function: Operation, levels: Levels) -> tuple[int, ...]:
        """Workers that the kernel does not tell apart would repeat its work, so there are none."""
        counts, launch, lanes = (
            self._counts,
            Launch.of(function),
            self.subgroup_size(function, levels),
        )
        by_subgroups = lanes and counts.is_given(SubgroupScopeAttr)
        if levels.threads and (counts.is_given(GPUThreadAttr) or not by_subgroups):
            if size := launch.workgroup_size or self._natural_size:
                counts.prefer(GPUThreadAttr, size)
            size = counts.shape(GPUThreadAttr())
            if lanes and by_subgroups and self._has_subgroups:
                _check_subgroups(prod(size), lanes, *counts.shape(SubgroupScopeAttr()))
            return size
        if size := launch.workgroup_size:
            stated = launch.subgroup_size or lanes or self._device.subgroup_size
            counts.prefer(SubgroupScopeAttr, (-(-prod(size) // stated),))
        (subgroups,) = (
            counts.shape(SubgroupScopeAttr()) if levels.subgroups or levels.threads else (1,)
        )
        return _three([subgroups * (lanes or 1)])

    def grid(self, function: Operation, levels: Levels) -> Grid:
        counts, most = self._counts, self._device.limits["maxComputeWorkGroupCount"]
        used = (GPUBlockAttr(), levels.blocks), (WorkgroupScopeAttr(), levels.workgroups)
        scopes = [scope for scope, is_used in used if is_used]
        given = [scope for scope in scopes if counts.is_given(type(scope))]
        is_fixed, naturals = needs_its_grid(function), self._hints or self._loops

        def natural(arguments: Sequence[Any]) -> tuple[int, ...]:
            largest = _largest(naturals, arguments)
            return largest if is_fixed else tuple(map(min, largest, most))

        if scopes and naturals and not given:
            return Grid(natural, self._loops)
        if is_fixed and not given:
            if (stated := Launch.of(function).workgroup_count) is None:
                raise OpError(
                    function, "needs a certain number of workgroups; give it in `workers`"
                )
            counts.prefer(WorkgroupScopeAttr, stated)
        shape = counts.shape((given or scopes)[0]) if scopes else (1, 1, 1)
        return Grid(lambda arguments: shape, self._loops)
