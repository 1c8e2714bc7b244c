"""One invocation: a function that sets the built-ins from its ids and calls the entry point."""

import math
from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import UnitAttr, UnknownLoc, i32
from xdsl.ir import SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder, LLVMBuilder
from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.dialects import spirv
from pcf_xdsl.native.shaders.interface import DEFAULT_SUBGROUP_SIZE, Shader
from pcf_xdsl.transforms.convert_spirv_to_llvm import memory
from pcf_xdsl.transforms.convert_spirv_to_llvm.groups import lanes_below
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of

INVOCATION = "dispatch.invocation"
GROUP_IDS = 6
"""The workgroup's id and the number of workgroups, along each axis."""
_LOCAL_IDS = 6
"""The id in the workgroup along each axis, the index there, the lane, and the subgroup."""


def given_variables(shader: Shader) -> list[spirv.GlobalVariableOp]:
    """Those that an invocation takes a pointer to, after its ids."""
    return [variable for variable in shader.variables if variable.storage_class != "Input"]


def subgroup_size(shader: Shader) -> int:
    return shader.subgroup_size or DEFAULT_SUBGROUP_SIZE


def _built_in(
    b: LLVMBuilder, name: str, shader: Shader, ids: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    group, groups, local, (index, lane, subgroup) = (ids[n : n + 3] for n in range(0, 12, 3))
    size = b.constant(subgroup_size(shader), i32)
    if name == "GlobalInvocationId":
        axes = zip(group, shader.local_size, local, strict=True)
        return [b.apply("add", b.apply("mul", g, extent), own) for g, extent, own in axes]
    if name.endswith("Mask"):
        none, after = b.constant(0, i32), b.apply("add", lane, 1)
        ranges = {"Eq": (lane, after), "Ge": (lane, size), "Gt": (after, size), "Le": (none, after)}
        start, end = ranges.get(name[len("Subgroup") : -len("Mask")], (none, lane))
        return b.lanes(b.apply("xor", lanes_below(b, start), lanes_below(b, end)))
    subgroups = -(-math.prod(shader.local_size) // subgroup_size(shader))
    return {
        "LocalInvocationId": local,
        "LocalInvocationIndex": [index],
        "NumSubgroups": [b.constant(subgroups, i32)],
        "NumWorkgroups": groups,
        "SubgroupId": [subgroup],
        "SubgroupLocalInvocationId": [lane],
        "SubgroupSize": [size],
        "WorkgroupId": group,
        "WorkgroupSize": [b.constant(extent, i32) for extent in shader.local_size],
    }[name]


def invocation_function(shader: Shader) -> llvm.FuncOp:
    count = GROUP_IDS + _LOCAL_IDS
    types = [*[i32] * count, *[PTR] * len(given_variables(shader))]
    b = FunctionBuilder(types, UnknownLoc())
    ids, given = b.entry.args[:count], iter(b.entry.args[count:])

    def pointer_to(variable: spirv.GlobalVariableOp) -> SSAValue:
        if variable.storage_class != "Input" or variable.built_in is None:
            return next(given)
        layout = layout_of(variable.type.pointee)
        parts = [
            b.resize(x, layout.type) for x in _built_in(b, variable.built_in.data, shader, ids)
        ]
        pointer = memory.allocate(b, layout)
        memory.store(b, pointer, layout, b.row(parts))
        return pointer

    b.append(llvm.CallOp(shader.function.sym_name.data, *map(pointer_to, shader.variables)))
    b.append(llvm.ReturnOp())
    return llvm.FuncOp(
        INVOCATION,
        llvm.LLVMFunctionType(types),
        llvm.LinkageAttr("internal"),
        body=b.finish(),
        extra_attrs={"always_inline": UnitAttr()},
    )
