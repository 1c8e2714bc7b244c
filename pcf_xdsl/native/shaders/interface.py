"""A compute entry point as its caller sees it, which is the same on every device."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, Use

from pcf_xdsl.analysis.calls import function_of
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.access import CopyMemoryOp
from pcf_xdsl.dialects.spirv.atomics import AtomicLoadOp
from pcf_xdsl.dialects.spirv.constraints import INTS
from pcf_xdsl.dialects.spirv.memory import ArrayLengthOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import lanes_of
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.checks import check_features
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import Interface
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import Layout, layout_of

SUBGROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
DEFAULT_SUBGROUP_SIZE = 32
"""For a device that has no size of its own."""

BUILT_INS = {
    **dict.fromkeys(["GlobalInvocationId", "LocalInvocationId", "WorkgroupId"], 3),
    **dict.fromkeys(["NumWorkgroups", "WorkgroupSize"], 3),
    **dict.fromkeys(["LocalInvocationIndex", "SubgroupLocalInvocationId", "SubgroupId"], 1),
    **dict.fromkeys(["NumSubgroups", "SubgroupSize"], 1),
    **{f"Subgroup{relation}Mask": 4 for relation in ("Eq", "Ge", "Gt", "Le", "Lt")},
}
"""What every device sets, with the number of integers in each."""


@dataclass(frozen=True, eq=False)
class Resource:
    """A buffer, or the push constants: a variable whose memory comes from the caller."""

    variable: spirv.GlobalVariableOp
    layout: Layout
    numbers: frozenset[Attribute]
    """The types of the scalars and vectors in it."""
    is_written: bool

    @property
    def slot(self) -> tuple[int, int] | None:
        """The set and the binding. None for the push constants."""
        return None if self.variable.storage_class == "PushConstant" else self.variable.slot

    @property
    def description(self) -> str:
        return describe(self.variable)


@dataclass(frozen=True, eq=False)
class Shader:
    """An entry point. Devices do not change its ops."""

    module: spirv.ModuleOp
    """Its specialization constants have the caller's values as their defaults."""
    entry: spirv.EntryPointOp
    function: spirv.FuncOp
    local_size: tuple[int, ...]
    subgroup_size: int | None
    """What the caller or the shader asks for. None leaves it to the device."""
    variables: tuple[spirv.GlobalVariableOp, ...]
    """Those that the entry point reaches, less the Private ones."""
    resources: tuple[Resource, ...]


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


def reached_functions(interface: Interface, entry_point: str) -> list[Operation]:
    entry = interface.symbols[entry_point]
    called = interface.calls.reached_from(lambda call: function_of(call) is entry)
    return list(dict.fromkeys([entry, *filter(None, called)]))


def only_reads(use: Use) -> bool:
    """Whether the op does no more than read through this pointer."""
    is_read = isinstance(use.operation, spirv.LoadOp | CopyMemoryOp | AtomicLoadOp | ArrayLengthOp)
    return is_read and use.index + 1 == len(use.operation.operands)


def _is_written(address: spirv.AddressOfOp) -> bool:
    """Whether anything but a read is done with the address."""
    uses = list(address.pointer.uses)
    for use in uses:
        user = use.operation
        if isinstance(user, spirv.AccessChainOp):
            uses += user.pointer.uses
        elif not only_reads(use):
            return True
    return False


def _numbers_in(type: Attribute) -> frozenset[Attribute]:
    if isinstance(type, spirv.StructType):
        return frozenset[Attribute]().union(*map(_numbers_in, type.members))
    if isinstance(type, spirv.ArrayType | spirv.RuntimeArrayType | spirv.MatrixType):
        return _numbers_in(type.element)
    return frozenset([type])


def describe(variable: spirv.GlobalVariableOp) -> str:
    name = f"@{variable.sym_name.data}"
    if variable.storage_class == "PushConstant":
        return f"the push constants ({name})"
    return name if variable.slot is None else f"the buffer at binding {variable.slot} ({name})"


def _check_settable(variable: spirv.GlobalVariableOp) -> None:
    kind = variable.storage_class
    if kind == "Input" and variable.built_in is not None:
        name, type = variable.built_in.data, variable.type.pointee
        if name not in BUILT_INS:
            known = ", ".join(sorted(BUILT_INS))
            raise OpError(variable, f"is the built-in {name}, but dispatch sets only {known}")
        if not INTS.holds(type) or lanes_of(type) != BUILT_INS[name]:
            raise OpError(variable, f"must hold {BUILT_INS[name]} integers to be {name}")
    elif kind in ("Uniform", "StorageBuffer") and variable.slot is None:
        raise OpError(variable, "has no binding; add bind(set, binding)")
    elif kind not in ("Uniform", "StorageBuffer", "PushConstant", "Workgroup"):
        raise OpError(variable, f"is in the {kind} storage class, which dispatch cannot fill")


def _subgroup_size(
    module: spirv.ModuleOp, entry: spirv.EntryPointOp, asked: int | None
) -> int | None:
    for op in module.body.ops:
        if not isinstance(op, spirv.ExecutionModeOp) or op.fn != entry.fn:
            continue
        if op.execution_mode.text == "SubgroupSize":
            stated = next(iter(words(op.values)), 0)
            if stated not in SUBGROUP_SIZES:
                raise OpError(op, "must give a subgroup size that is a power of two, up to 128")
            if asked not in (None, stated):
                raise ValueError(f"the shader needs subgroups of {stated}; leave subgroup_size out")
            return stated
    return asked


def read_shader(
    root: Operation,
    entry_point: str | None = None,
    specialization: Mapping[int | str, object] | None = None,
    subgroup_size: int | None = None,
) -> Shader:
    """The compute entry point of a verified module. Raises for what no device can run."""
    entry = _find_entry_point(root, entry_point)
    module, name = entry.parent_op(), entry.fn.string_value()
    if not isinstance(module, spirv.ModuleOp):
        raise OpError(entry, "must be in a spirv.module")
    if specialization:
        module = spirv.specialize(module, specialization)
        entry = _find_entry_point(module, name)
    interface = Interface(module)
    function = interface.symbols[name]
    assert isinstance(function, spirv.FuncOp)
    if function.function_type.inputs or function.function_type.outputs or not function.body.blocks:
        raise OpError(function, "is an entry point, so it needs a body, no inputs and no result")
    local_size = spirv.workgroup_size(entry)
    variables = interface.parameters_of(name)
    ops = [op for each in reached_functions(interface, name) for op in walk(each)]
    check_features([*variables, *ops], interface)
    for variable in variables:
        _check_settable(variable)

    addresses = (op for op in ops if isinstance(op, spirv.AddressOfOp))
    written = {op.variable.string_value() for op in addresses if _is_written(op)}
    resources = tuple(
        Resource(v, layout_of(type), _numbers_in(type), v.sym_name.data in written)
        for v, type in ((v, v.type.pointee) for v in variables)
        if v.storage_class not in ("Input", "Workgroup")
    )
    subgroup_size = _subgroup_size(module, entry, subgroup_size)
    return Shader(module, entry, function, local_size, subgroup_size, tuple(variables), resources)
