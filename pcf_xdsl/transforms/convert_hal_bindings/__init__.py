"""`convert-hal-bindings`: an IREE dispatch to a plain function on memrefs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    Float32Type,
    FunctionType,
    IndexType,
    IntegerAttr,
    ModuleOp,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.iree import hal, util
from pcf_xdsl.dialects.iree.dispatch import SUBGROUP_SIZE, WORKGROUP_SIZE, Dispatch, Launch
from pcf_xdsl.dialects.iree.hints import WorkgroupCountHintOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, rewriter_at, walk
from pcf_xdsl.transforms.convert_hal_bindings.executables import lift_executables, select_variants
from pcf_xdsl.transforms.convert_hal_bindings.grid import loop_over_grid
from pcf_xdsl.transforms.convert_hal_bindings.plain import DropHint, drop_target_attributes
from pcf_xdsl.transforms.convert_hal_bindings.results import prepare_stored_results
from pcf_xdsl.transforms.convert_hal_bindings.subspans import ConvertSlice, convert_subspan
from pcf_xdsl.transforms.workgroup_sync import EraseSelfCopy

__all__ = ["ConvertHALBindingsPass"]


def convert_dispatch(dispatch: Dispatch) -> None:
    """Give the dispatch's function its arguments, and replace IREE's ops in it by plain ones.

    The function stays where it is. Raises an `OpError` for what has no plain form.

        convert_dispatch(Dispatch.of(function))
    """
    function, launch = dispatch.function, Launch.of(dispatch.function)
    if not isinstance(function, func.FuncOp | util.FuncOp) or not function.body.blocks:
        raise OpError(function, "is a dispatch, so it must be a func.func with a body")
    if function.function_type.inputs or function.function_type.outputs:
        raise OpError(function, "is a dispatch, which has no arguments or results; remove them")
    is_whole = [dispatch.is_whole(number) for number in range(len(dispatch.subspans))]
    arguments = _add_arguments(function, dispatch)
    for op in dispatch.constants:
        _convert_constant(op, arguments[len(is_whole) + op.ordinal.value.data])
    rewrite_each(walk(function), DropHint())
    prepare_stored_results(function)
    for subspans, binding, whole in zip(dispatch.subspans, arguments, is_whole, strict=False):
        for op in subspans:
            convert_subspan(op, binding, whole)
    drop_target_attributes(function)
    rewrite_each(walk(function), ConvertSlice(), EraseSelfCopy())
    _keep_launch(function, launch)
    loop_over_grid(function)


def _add_arguments(function: func.FuncOp | util.FuncOp, dispatch: Dispatch) -> list[SSAValue]:
    types, entry = dispatch.argument_types, function.body.blocks[0]
    for position, (type, name) in enumerate(zip(types, dispatch.argument_names, strict=True)):
        argument = entry.insert_arg(type, position)
        argument.name_hint, argument.location = name, function.location
    function.function_type = FunctionType.from_lists(types, [])
    # IREE never lets a dispatch write through one binding what it reaches through another.
    function.arg_attrs = ArrayAttr(
        DictionaryAttr({} if type == i32 else {"llvm.noalias": UnitAttr()}) for type in types
    )
    return list(entry.args)


def _convert_constant(op: hal.ConstantLoadOp, word: SSAValue) -> None:
    code, type = Code.before(op), op.result.type
    if isinstance(type, IndexType):
        word = code.value(arith.IndexCastOp(code.value(arith.ExtUIOp(word, i64)), type))
    elif isinstance(type, Float32Type):
        word = code.value(arith.BitcastOp(word, type))
    elif type != i32:
        raise OpError(op, f"gives a {type}, but a push constant has 32 bits; load an i32")
    rewriter_at(op).replace(op, [], [word])


def _keep_launch(function: Operation, launch: Launch) -> None:
    sizes = (*(launch.workgroup_size or ()), 1, 1, 1)[:3]
    if launch.workgroup_size:
        function.attributes[WORKGROUP_SIZE] = DenseArrayBase.from_list(i32, sizes)
    if launch.subgroup_size:
        function.attributes[SUBGROUP_SIZE] = IntegerAttr(launch.subgroup_size, i32)
    ops = list(walk(function))
    if launch.workgroup_count and not any(isinstance(op, WorkgroupCountHintOp) for op in ops):
        start = InsertPoint.at_start(function.regions[0].blocks[0])
        rewriter_at(function).insert(WorkgroupCountHintOp(launch.workgroup_count), start)
    for op in ops:
        if isinstance(op, hal.WorkgroupSizeOp):
            if not launch.workgroup_size:
                raise OpError(
                    op, "asks for a size that is not stated; give the export a workgroup_size"
                )
            size = Code.before(op).index(sizes[op.dimension.value.data])
            rewriter_at(op).replace(op, [], [size])


@dataclass(frozen=True)
class ConvertHALBindingsPass(ModulePass):
    """Makes each of IREE's dispatches a function that takes its bindings and push constants.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/iree/dump.mlir")
        >>> "hal.interface.constant.load" in str(pcf_xdsl.lower(module, "convert-hal-bindings"))
        False
    """

    name = "convert-hal-bindings"

    variant: str = ""
    """Which variant of each `hal.executable` to take, by name; by default the first."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            select_variants(op, self.variant)
            functions = [
                inner for inner in walk(op) if isinstance(inner, func.FuncOp | util.FuncOp)
            ]
            for dispatch in filter(None, map(Dispatch.of, functions)):
                convert_dispatch(dispatch)
            lift_executables(op)
            for inner in walk(op):
                if isinstance(inner, hal.InterfaceOp):
                    raise OpError(inner, "is outside any function; move it into a func.func")
