"""A compute entry point, compiled together with the loop over its grid."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, UnitAttr, UnknownLoc, i64
from xdsl.ir import SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.dialects import spirv
from pcf_xdsl.native.cpu.engine import Program
from pcf_xdsl.native.shaders.arguments import Launch
from pcf_xdsl.native.shaders.bounds import BoundsChecks, clear
from pcf_xdsl.native.shaders.interface import Shader, describe
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.transforms.convert_spirv_to_llvm import ConvertSPIRVToLLVMPass, memory
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import POINTER, layout_of

GRID = "dispatch.grid"
"""Takes a frame of 64-bit words: the three group counts, then each resource's address and size."""


def _grid(
    callee: str, local_size: Sequence[int], variables: Sequence[spirv.GlobalVariableOp]
) -> llvm.FuncOp:
    parameters = [(v.built_in and v.built_in.data, layout_of(v.type.pointee)) for v in variables]
    b = FunctionBuilder([POINTER], UnknownLoc())
    slots = (b.advance(b.entry.args[0], i, i64) for i in range(3 + 2 * len(parameters)))
    groups = [b.emit("load", [next(slots)], i64) for _ in range(3)]
    extents = [b.constant(size, i64) for size in local_size]
    pointers: list[SSAValue] = []
    sizes: list[SSAValue] = []
    for built_in, layout in parameters:
        if built_in is None:
            pointers.append(b.emit("load", [next(slots)], POINTER))
            sizes.append(b.emit("load", [next(slots)], i64))
        else:
            pointers.append(memory.allocate(b, layout))
            sizes.append(b.constant(layout.size, i64))

    with ExitStack() as loops:
        # x varies fastest.
        group = [loops.enter_context(b.for_(n)) for n in reversed(groups)][::-1]
        for variable, pointer in zip(variables, pointers, strict=True):
            if variable.storage_class == "Workgroup":
                clear(b, pointer, layout_of(variable.type.pointee).size)
        local = [loops.enter_context(b.for_(n)) for n in reversed(extents)][::-1]
        index = local[2]
        for axis in (1, 0):
            index = b.apply("add", b.apply("mul", index, extents[axis]), local[axis])
        firsts = [b.apply("mul", group[axis], extents[axis]) for axis in range(3)]
        values = {
            "GlobalInvocationId": [b.apply("add", firsts[axis], local[axis]) for axis in range(3)],
            "LocalInvocationId": local,
            "LocalInvocationIndex": [index],
            "NumWorkgroups": groups,
            "WorkgroupId": group,
            "WorkgroupSize": extents,
        }
        for (built_in, layout), pointer in zip(parameters, pointers, strict=True):
            if built_in is not None:
                parts = [b.resize(part, layout.type) for part in values[built_in]]
                value = parts[0] if len(parts) == 1 else b.aggregate(layout.type, parts)
                memory.store(b, pointer, layout, value)
        b.append(llvm.CallOp(callee, *pointers, *sizes))
    b.append(llvm.ReturnOp())
    external = llvm.LinkageAttr("external")
    return llvm.FuncOp(GRID, llvm.LLVMFunctionType([POINTER]), external, body=b.finish())


def prepare(shader: Shader) -> Callable[[Launch], None]:
    source, name = shader.module, shader.function.sym_name.data
    interface = Interface(source)
    with collector_paused():
        lowered = ModuleOp([source.clone()])
        ConvertSPIRVToLLVMPass().apply(Context(), lowered)

        functions = [op for op in lowered.ops if isinstance(op, llvm.FuncOp) and op.body.blocks]
        names: dict[SSAValue, str] = {}
        for each in functions:
            passed = interface.parameters_of(each.sym_name.data)
            arguments = each.body.blocks[0].args
            names |= zip(reversed(arguments), map(describe, reversed(passed)), strict=False)
            each.linkage = llvm.LinkageAttr("internal")
            if each.sym_name.data == name:
                each.attributes["always_inline"] = UnitAttr()
        checks = BoundsChecks(source)
        checks.guard(functions, names)
        lowered.body.block.add_op(_grid(name, shader.local_size, shader.variables))
        program = Program(lowered, checks)

    def run(launch: Launch) -> None:
        given = {resource.variable: array for resource, array in launch.host_arrays().items()}
        frame = list(launch.groups)
        for variable in shader.variables:
            if variable.storage_class == "Workgroup":
                given[variable] = np.empty(layout_of(variable.type.pointee).size, np.uint8)
            if variable in given:
                frame += given[variable].ctypes.data, given[variable].nbytes
        program.call(GRID, (ctypes.c_uint64 * len(frame))(*frame))

    return run
