"""A compute entry point, compiled together with the loop over its grid."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, UnitAttr, UnknownLoc, i64
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.access import CopyMemoryOp
from pcf_xdsl.dialects.spirv.constraints import INTS
from pcf_xdsl.dialects.spirv.types import lanes_of
from pcf_xdsl.native.cpu.engine import Program
from pcf_xdsl.native.shaders.bounds import BoundsChecks, clear
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.transforms.convert_spirv_to_llvm import ConvertSPIRVToLLVMPass, memory
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import POINTER, Layout, layout_of

GRID = "dispatch.grid"
"""Takes a frame of 64-bit words: the three group counts, then each resource's address and size."""

_BUILT_INS = {
    "GlobalInvocationId": 3,
    "LocalInvocationId": 3,
    "LocalInvocationIndex": 1,
    "NumWorkgroups": 3,
    "WorkgroupId": 3,
    "WorkgroupSize": 3,
}


@dataclass(frozen=True)
class Resource:
    """A variable whose memory comes from the host."""

    description: str
    storage_class: str
    slot: tuple[int, int] | None
    layout: Layout
    numbers: frozenset[Attribute]
    """The types of the scalars and vectors in it."""
    is_written: bool


@dataclass(frozen=True)
class Shader:
    program: Program
    local_size: Sequence[int]
    resources: Sequence[Resource]


def _find_entry_point(module: Operation, name: str | None) -> spirv.EntryPointOp:
    declared = [op for op in walk(module) if isinstance(op, spirv.EntryPointOp)]
    computing = [op for op in declared if op.execution_model.text == "GLCompute"]
    chosen = [op for op in computing if name in (None, op.fn.string_value())]
    if len(chosen) == 1:
        return chosen[0]
    names = ", ".join(str(op.fn) for op in computing)
    if not computing:
        raise ValueError('the module has no spirv.EntryPoint "GLCompute" to dispatch')
    if not chosen:
        raise ValueError(f"the module has no compute entry point {name!r}; it has {names}")
    raise ValueError(f"the module has several entry points ({names}); choose one with entry_point=")


def _written_variables(interface: Interface, entry_point: str) -> set[str]:
    """Those whose address, in a function that the entry point reaches, is not only read."""
    written: set[str] = set()
    functions = [interface.symbols[entry_point]]
    for op in (op for function in functions for op in walk(function)):
        if isinstance(op, spirv.FunctionCallOp):
            if (callee := interface.symbols[op.callee.string_value()]) not in functions:
                functions.append(callee)
        elif isinstance(op, spirv.AddressOfOp):
            uses = list(op.pointer.uses)
            for use in uses:
                user = use.operation
                if isinstance(user, spirv.AccessChainOp):
                    uses += user.pointer.uses
                elif not (
                    isinstance(user, spirv.LoadOp | CopyMemoryOp)
                    and use.index + 1 == len(user.operands)
                ):
                    written.add(op.variable.string_value())
    return written


def _numbers_in(type: Attribute) -> frozenset[Attribute]:
    if isinstance(type, spirv.StructType):
        return frozenset[Attribute]().union(*map(_numbers_in, type.members))
    if isinstance(type, spirv.ArrayType | spirv.RuntimeArrayType | spirv.MatrixType):
        return _numbers_in(type.element)
    return frozenset([type])


def _describe(variable: spirv.GlobalVariableOp) -> str:
    name = f"@{variable.sym_name.data}"
    if variable.storage_class == "PushConstant":
        return f"the push constants ({name})"
    return name if variable.slot is None else f"the buffer at binding {variable.slot} ({name})"


def _built_in(variable: spirv.GlobalVariableOp) -> str | None:
    """The built-in that the grid sets in the variable; None if the host gives its memory."""
    kind = variable.storage_class
    if kind == "Input" and variable.built_in is not None:
        name, type = variable.built_in.data, variable.type.pointee
        if name not in _BUILT_INS:
            known = ", ".join(_BUILT_INS)
            raise OpError(variable, f"is the built-in {name}, but dispatch sets only {known}")
        if not INTS.holds(type) or lanes_of(type) != _BUILT_INS[name]:
            raise OpError(variable, f"must hold {_BUILT_INS[name]} integers to be {name}")
        return name
    if kind in ("Uniform", "StorageBuffer") and variable.slot is None:
        raise OpError(variable, "has no binding; add bind(set, binding)")
    if kind not in ("Uniform", "StorageBuffer", "PushConstant", "Workgroup"):
        raise OpError(variable, f"is in the {kind} storage class, which dispatch cannot fill")
    return None


def _grid(
    callee: str, local_size: Sequence[int], variables: Sequence[spirv.GlobalVariableOp]
) -> llvm.FuncOp:
    parameters = [(_built_in(v), layout_of(v.type.pointee)) for v in variables]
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


def compile_shader(ctx: Context, module: Operation, entry_point: str | None) -> Shader:
    entry = _find_entry_point(module, entry_point)
    source, name = entry.parent_op(), entry.fn.string_value()
    if not isinstance(source, spirv.ModuleOp):
        raise OpError(entry, "must be in a spirv.module")
    interface = Interface(source)
    function = interface.symbols[name]
    assert isinstance(function, spirv.FuncOp)
    if function.function_type.inputs or function.function_type.outputs or not function.body.blocks:
        raise OpError(function, "is an entry point, so it needs a body, no inputs and no result")
    local_size = spirv.workgroup_size(entry)

    with collector_paused():
        lowered = ModuleOp([source.clone()])
        ConvertSPIRVToLLVMPass().apply(ctx, lowered)
        variables = interface.parameters_of(name)
        given = [variable for variable in variables if _built_in(variable) is None]

        functions = [op for op in lowered.ops if isinstance(op, llvm.FuncOp) and op.body.blocks]
        names: dict[SSAValue, str] = {}
        for each in functions:
            passed = interface.parameters_of(each.sym_name.data)
            arguments = each.body.blocks[0].args
            names |= zip(reversed(arguments), map(_describe, reversed(passed)), strict=False)
            each.linkage = llvm.LinkageAttr("internal")
            if each.sym_name.data == name:
                each.attributes["always_inline"] = UnitAttr()
        checks = BoundsChecks(source)
        checks.guard(functions, names)
        lowered.body.block.add_op(_grid(name, local_size, variables))
        program = Program(lowered, checks)

    written = _written_variables(interface, name)
    resources = [
        Resource(
            _describe(v),
            v.storage_class,
            v.slot,
            layout_of(v.type.pointee),
            _numbers_in(v.type.pointee),
            v.sym_name.data in written,
        )
        for v in given
    ]
    return Shader(program, local_size, resources)
