"""A compute entry point, compiled together with the loop over its workgroups."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr, UnknownLoc, i8, i32, i64
from xdsl.ir import Block, SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.llvm.memory import ORDERINGS, RMW_KINDS
from pcf_xdsl.dialects.spirv.structure import symbols_of
from pcf_xdsl.native.cpu.engine import Program
from pcf_xdsl.native.export.symbols import keep_reachable
from pcf_xdsl.native.shaders.cpu.bounds import BoundsChecks, clear
from pcf_xdsl.native.shaders.cpu.gangs import sort_blocks, widen
from pcf_xdsl.native.shaders.cpu.gangs.accesses import FRAME_ALIGNMENT
from pcf_xdsl.native.shaders.cpu.invocation import (
    INVOCATION,
    given_variables,
    invocation_function,
    subgroup_size,
)
from pcf_xdsl.native.shaders.interface import Shader, describe
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.transforms.convert_spirv_to_llvm import ConvertSPIRVToLLVMPass
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface, shares_memory
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of, round_up

GRID = "dispatch.grid"
"""Runs pieces of the grid's rows, until none is left. Any number of threads may call it at once.

It takes a frame of 64-bit words: the three group counts, the length of a piece, the address of the
count of the pieces taken, that of this thread's scratch memory, and each resource's address
and size.
"""
_MOST_SCRATCH_BYTES = 1 << 30

_Workgroup = Callable[[FunctionBuilder, SSAValue, Sequence[SSAValue]], None]
"""Writes a workgroup's code, given scratch memory and then its ids, pointers and sizes."""


@dataclass(frozen=True)
class Grid:
    program: Program
    scratch_size: int


def _shared_memory(shader: Shader) -> tuple[dict[spirv.GlobalVariableOp, int], int]:
    """The offset of each Workgroup variable, and the size of all."""
    sizes = {
        variable: round_up(layout_of(variable.type.pointee).size, FRAME_ALIGNMENT)
        for variable in shader.variables
        if variable.storage_class == "Workgroup"
    }
    offsets = {variable: 0 for variable in sizes if shares_memory(variable)}
    end = max((sizes[variable] for variable in offsets), default=0)
    for variable, size in sizes.items():
        if variable not in offsets:
            offsets[variable], end = end, end + size
    return offsets, end


def _one_by_one(shader: Shader, b: FunctionBuilder, _: SSAValue, given: Sequence[SSAValue]) -> None:
    group_ids, memory = [x for x in given if x.type == i32], [x for x in given if x.type != i32]
    with ExitStack() as loops:
        z, y, x = (b.resize(loops.enter_context(b.for_(n)), i32) for n in shader.local_size[::-1])
        row = b.apply("add", b.apply("mul", z, shader.local_size[1]), y)
        index = b.apply("add", b.apply("mul", row, shader.local_size[0]), x)
        lane, subgroup = (b.apply(name, index, subgroup_size(shader)) for name in ("urem", "udiv"))
        b.append(llvm.CallOp(INVOCATION, *group_ids, x, y, z, index, lane, subgroup, *memory))


def _grid_function(shader: Shader, workgroup: _Workgroup) -> llvm.FuncOp:
    b, position = FunctionBuilder([PTR], UnknownLoc()), iter(range(2**32))

    def word(is_address: bool = False) -> SSAValue:
        return b.load(b.advance(b.entry.args[0], next(position), i64), PTR if is_address else i64)

    groups, length, taken, scratch = [word(), word(), word()], word(), word(True), word(True)
    memory = {resource.variable: (word(True), word()) for resource in shader.resources}
    offsets, shared_size = _shared_memory(shader)
    for variable, offset in offsets.items():
        size = b.value(layout_of(variable.type.pointee).size)
        memory[variable] = b.advance(scratch, offset, i8), size
    given = [memory[variable][part] for part in (0, 1) for variable in given_variables(shader)]
    in_row = b.apply("udiv", b.apply("add", groups[0], b.apply("sub", length, 1)), length)

    b.jump(take := Block())
    b.enter(take)
    adding = {"bin_op": RMW_KINDS["add"], "ordering": ORDERINGS["monotonic"]}
    properties = {name: IntegerAttr(number, i64) for name, number in adding.items()}
    piece = b.emit("atomicrmw", [taken, b.value(1)], i64, **properties)
    work, done = b.fork(b.compare("ult", piece, b.fold("mul", [in_row, *groups[1:]])))
    b.enter(work)
    row, start = b.apply("udiv", piece, in_row), b.mul(b.apply("urem", piece, in_row), length)
    y, z = b.apply("urem", row, groups[1]), b.apply("udiv", row, groups[1])

    def run_group(x: SSAValue) -> None:
        clear(b, scratch, shared_size)
        ids = [b.resize(each, i32) for each in (x, y, z, *groups)]
        workgroup(b, b.advance(scratch, shared_size, i8), [*ids, *given])

    b.loop(b.apply("intr.umin", b.add(start, length), groups[0]), run_group, start=start)
    b.jump(take)
    b.enter(done)
    b.append(llvm.ReturnOp())
    external = llvm.LinkageAttr("external")
    return llvm.FuncOp(GRID, llvm.LLVMFunctionType([PTR]), external, body=b.finish())


def _guard(shader: Shader, lowered: ModuleOp, checks: BoundsChecks) -> None:
    """Make the functions ready to run one invocation at a time."""
    interface = Interface(shader.module)
    functions = [op for op in lowered.ops if isinstance(op, llvm.FuncOp) and op.body.blocks]
    names: dict[SSAValue, str] = {}
    for function in functions:
        passed = interface.parameters_of(function.sym_name.data)
        arguments = function.body.blocks[0].args
        names |= zip(reversed(arguments), map(describe, reversed(passed)), strict=False)
        function.linkage = llvm.LinkageAttr("internal")
        if function.sym_name == shader.function.sym_name:
            function.attributes["always_inline"] = UnitAttr()
    checks.guard(functions, names)


def _compile(shader: Shader, gang_size: int | None, checks: BoundsChecks) -> Grid:
    source = checks.traced_copy()
    if gang_size is not None:
        sort_blocks(source)
    lowered = ModuleOp([source])
    ConvertSPIRVToLLVMPass().apply(Context(), lowered)
    lowered.body.block.add_op(invocation := invocation_function(shader))
    keep_reachable(lowered, invocation)
    _, scratch_size = _shared_memory(shader)
    if gang_size is None:
        _guard(shader, lowered, checks)
        grid = _grid_function(shader, partial(_one_by_one, shader))
    else:
        gangs = widen(shader, invocation, symbols_of(lowered), gang_size, checks)
        lowered.body.block.add_op(gangs.function)
        grid = _grid_function(shader, gangs.run)
        scratch_size += gangs.scratch_size
    if scratch_size > _MOST_SCRATCH_BYTES:
        problem = f"needs more than {_MOST_SCRATCH_BYTES} bytes for one workgroup; use a buffer"
        raise OpError(shader.entry, problem)
    lowered.body.block.add_op(grid)
    keep_reachable(lowered, grid)
    return Grid(Program(lowered, checks), scratch_size)


def compile_grid(shader: Shader, gang_size: int | None) -> Grid:
    """With no `gang_size`, the invocations run one after another."""
    checks = BoundsChecks(shader.module)
    try:
        with collector_paused():
            return _compile(shader, gang_size, checks)
    except OpError as error:
        raise checks.at_source(error) from None
