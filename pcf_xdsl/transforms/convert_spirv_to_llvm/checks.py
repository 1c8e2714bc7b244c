"""Everything that the conversion refuses. It all runs before the first change."""

import re
from collections.abc import Iterable

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import spec_constants
from pcf_xdsl.dialects.spirv.control_flow import ConstructOp
from pcf_xdsl.dialects.spirv.structure import ModeOp, SpecSymbol, SymbolUser
from pcf_xdsl.dialects.spirv.unsupported import UnsupportedOp
from pcf_xdsl.support.diagnostics import OpError, Unsupported, op_name
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.groups import check_group_op
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import PREFIX
from pcf_xdsl.transforms.convert_spirv_to_llvm.interface import (
    SHADER_OWNED,
    Interface,
    shares_memory,
)
from pcf_xdsl.transforms.convert_spirv_to_llvm.memory import Place, places_of
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of, value_type

DECLARATIONS = (
    spirv.FuncOp,
    spirv.GlobalVariableOp,
    spirv.EntryPointOp,
    ModeOp,
    SpecSymbol,
)
_OTHER_ARITHMETIC = (
    "DenormFlushToZero",
    "RoundingModeRTZ",
    "RoundingModeRTPINTEL",
    "RoundingModeRTNINTEL",
)


def _is_spirv(op: Operation) -> bool:
    return op_name(op).startswith(("spirv.", "spv."))


def _check_position(op: Operation) -> None:
    parent = op.parent_op()
    if isinstance(op, builtin.UnregisteredOp):
        raise Unsupported("is not supported; docs/spirv.md lists the ops that are")
    if isinstance(op, spirv.ModuleOp):
        if not isinstance(parent, builtin.ModuleOp):
            raise Unsupported("must be directly in a builtin.module")
    elif isinstance(op, DECLARATIONS):
        if not isinstance(parent, spirv.ModuleOp | builtin.ModuleOp):
            raise Unsupported("must be directly in a module")
    elif not isinstance(
        parent, spirv.FuncOp | ConstructOp | spec_constants.SpecConstantOperationOp
    ):
        raise Unsupported("must be in a spirv.func, or in a selection or loop of one")


def _check_variable(op: spirv.GlobalVariableOp, interface: Interface) -> None:
    value_type(op.type)
    pointee = op.type.pointee
    layout = layout_of(pointee)
    if op.storage_class in SHADER_OWNED:
        if layout.open_ended:
            raise Unsupported("cannot hold a runtime array; give the array a size")
    elif layout.has_bool:
        raise Unsupported(f"holds a bool, which has no size in {op.storage_class}; use an integer")
    if op.slot is not None and isinstance(pointee, spirv.ArrayType | spirv.RuntimeArrayType):
        raise Unsupported("is an array of buffers, which is not supported; bind each on its own")
    if shares_memory(op) and op in interface.llvm_globals:
        used = [each for each in interface.llvm_globals if shares_memory(each)]
        if len(used) > 1 and interface.is_used(op):
            raise Unsupported("shares its memory with other blocks; use it from an entry point")
    if op.initializer is not None:
        value_type(pointee)
        if op.storage_class != "Private":
            raise Unsupported("has an initializer, which only a Private variable supports")
        if isinstance(interface.symbols[op.initializer.string_value()], spirv.GlobalVariableOp):
            raise Unsupported("is initialized with an address, which is not supported")
    if op.storage_class in SHADER_OWNED and op.linkage_attributes is not None:
        raise Unsupported("has linkage, which is not supported for a variable")


def _check_function(op: spirv.FuncOp, interface: Interface) -> None:
    name = op.sym_name.data
    for type in (*op.function_type.inputs, *op.function_type.outputs):
        value_type(type)
    if interface.calls.callers(interface.symbols[name]) and interface.allocated_by(name):
        raise Unsupported("is an entry point with Private variables, so it cannot be called")
    if op.linkage_attributes is not None:
        linked = re.search(r'"(.*)"', op.linkage_attributes.body.data)
        if linked and linked[1] != name and not op.body.blocks:
            raise Unsupported(f"is imported as {linked[0]}; give the function that name")


def _check_feature(op: Operation, interface: Interface) -> None:
    if isinstance(op, UnsupportedOp):
        raise Unsupported(f"cannot be converted: {op.FEATURE} are not supported")
    if isinstance(op, spirv.GlobalVariableOp):
        _check_variable(op, interface)


def check_features(ops: Iterable[Operation], interface: Interface) -> None:
    """Refuses images, graphics and variables that have no layout, for any way to run them."""
    for op in ops:
        try:
            _check_feature(op, interface)
        except Unsupported as problem:
            raise OpError(op, str(problem)) from None


def _check_op(op: Operation, interface: Interface) -> None:
    _check_feature(op, interface)
    check_group_op(op)
    if (symbol_name(op) or "").startswith(PREFIX):
        raise Unsupported(f"has a name that starts with {PREFIX}, which is reserved; rename it")
    if isinstance(op, SymbolUser):
        op.verify_symbols(interface.symbols)
    if isinstance(op, spirv.FuncOp):
        _check_function(op, interface)
    elif isinstance(op, spirv.ExecutionModeOp) and op.execution_mode.text in _OTHER_ARITHMETIC:
        raise Unsupported(f"asks for {op.execution_mode.text}, which is not supported")
    if "RTE" not in str(op.attributes.get("fp_rounding_mode", "RTE")):
        raise Unsupported("has a rounding mode other than RTE, which is not supported")
    for type in _defined_types(op):
        value_type(type)
    for operand in op.operands:
        value_type(operand.type)


def _defined_types(op: Operation) -> list[Attribute]:
    arguments = (type for region in op.regions for b in region.blocks for type in b.arg_types)
    return [*op.result_types, *arguments]


def _check_foreign(op: Operation) -> None:
    """An op of another dialect in a spirv.func stays, if its types do."""
    for type in (*op.operand_types, *_defined_types(op)):
        if value_type(type) != type:
            raise Unsupported(f"is not a SPIR-V op, so its type {type} cannot be converted")


def check_positions(root: Operation) -> list[Operation]:
    """The modules that hold SPIR-V declarations, in the order of the text."""
    modules: dict[Operation, None] = {}
    for op in filter(_is_spirv, walk(root)):
        try:
            _check_position(op)
        except Unsupported as problem:
            raise OpError(op, str(problem)) from None
        if isinstance(op, spirv.ModuleOp):
            modules[op] = None
        elif isinstance(op, DECLARATIONS) and (parent := op.parent_op()) is not None:
            modules[parent] = None
    return list(modules)


def check_module(module: Operation, interface: Interface) -> dict[Operation, list[Place]]:
    """The places of the module's ops, if they can all be converted."""
    declarations = [op for op in module.regions[0].ops if isinstance(op, DECLARATIONS)]
    places: dict[Operation, list[Place]] = {}
    for op in (op for declaration in declarations for op in walk(declaration)):
        try:
            if not _is_spirv(op):
                _check_foreign(op)
                continue
            _check_op(op, interface)
            if found := places_of(op):
                places[op] = found
        except (Unsupported, VerifyException) as problem:
            raise OpError(op, str(problem)) from None
    return places
