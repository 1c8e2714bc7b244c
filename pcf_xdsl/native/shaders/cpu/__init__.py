"""The CPU as a device: how a shader's invocations are run, and on which threads."""

import ctypes
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Lock

import numpy as np
from xdsl.ir import Operation

from pcf_xdsl.dialects.spirv import groups
from pcf_xdsl.dialects.spirv.atomics import AtomicAccessOp, AtomicCompareOp, AtomicSwapOp
from pcf_xdsl.native.shaders.arguments import Launch
from pcf_xdsl.native.shaders.cpu.gangs.accesses import FRAME_ALIGNMENT
from pcf_xdsl.native.shaders.cpu.gangs.flattening import CannotWiden
from pcf_xdsl.native.shaders.cpu.grid import GRID, Grid, compile_grid
from pcf_xdsl.native.shaders.cpu.invocation import subgroup_size
from pcf_xdsl.native.shaders.interface import Shader, reached_functions
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface

_PIECES_PER_THREAD = 16
_ALL_TAKEN = 2**63


def _run(grid: Grid, launch: Launch) -> None:
    threads = min(launch.threads or 1, math.prod(launch.groups))
    length = launch.groups[0]
    if threads > 1:
        length = min(length, math.prod(launch.groups) // (threads * _PIECES_PER_THREAD) or 1)
    resources = [word for a in launch.host_arrays().values() for word in (a.ctypes.data, a.nbytes)]
    taken = ctypes.c_uint64(0)

    def work() -> None:
        scratch = np.empty(grid.scratch_size + FRAME_ALIGNMENT, np.uint8)
        aligned = -(-scratch.ctypes.data // FRAME_ALIGNMENT) * FRAME_ALIGNMENT
        frame = *launch.groups, length, ctypes.addressof(taken), aligned, *resources
        try:
            grid.program.call(GRID, (ctypes.c_uint64 * len(frame))(*frame))
        finally:
            taken.value = _ALL_TAKEN

    if threads == 1:
        return work()
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
    return None


def _gang_size(shader: Shader, ops: Sequence[Operation]) -> int:
    built_ins = (variable.built_in.data for variable in shader.variables if variable.built_in)
    if any("Subgroup" in name for name in built_ins) or "Subgroup" in map(_cooperation, ops):
        return subgroup_size(shader)
    if any(isinstance(op, AtomicCompareOp | AtomicSwapOp) for op in ops):
        return 1  # A lane that holds a lock would wait for those that want it.
    # A gang within one row of its workgroup has ids that count up, and adjacent addresses.
    columns, total = shader.local_size[0], math.prod(shader.local_size)
    if total == columns:
        return min(16, 1 << (total - 1).bit_length())
    return next((size for size in (16, 8, 4) if columns % size == 0), 8)


def _cooperation(op: Operation) -> str | None:
    """The scope of the invocations that the op involves."""
    is_joint = isinstance(op, groups.SubgroupOp | groups.ControlBarrierOp)
    return op.execution_scope.text if is_joint else None


def prepare(shader: Shader) -> Callable[[Launch], None]:
    functions = reached_functions(Interface(shader.module), shader.function.sym_name.data)
    ops = [op for function in functions for op in walk(function)]
    size, compiling = _gang_size(shader, ops), Lock()
    if any(map(_cooperation, ops)):
        try:
            return partial(_run, compile_grid(shader, size))
        except CannotWiden as error:
            problem = f"{error.problem}, which a shader with barriers or subgroup ops may not do"
            raise OpError(error.op, problem) from None
    gains = size >= 4 and not any(isinstance(op, AtomicAccessOp) for op in ops)

    @cache
    def compiled(in_gangs: bool) -> Grid:
        try:
            return compile_grid(shader, size if in_gangs else None)
        except CannotWiden:
            return compiled(False)

    def run(launch: Launch) -> None:
        with compiling:
            grid = compiled(gains and launch.threads is not None)
        _run(grid, launch)

    return run
