"""What depends on specialization constants: their values, array lengths and the workgroup size."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    FloatAttr,
    FunctionType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    SymbolRefAttr,
)
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.folding import integer, number_of
from pcf_xdsl.dialects.spirv.module import ModuleOp
from pcf_xdsl.dialects.spirv.spec_constants import (
    SpecConstantCompositeOp,
    SpecConstantOp,
    SpecValues,
)
from pcf_xdsl.dialects.spirv.structure import (
    EntryPointOp,
    ExecutionModeIdOp,
    ExecutionModeOp,
    symbols_of,
)
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.dialects.spirv.types import ArrayType, PointerType, RuntimeArrayType, StructType
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk

SEVERAL_SIZES = (
    "has several WorkgroupSize constants, and does not say which belongs to which entry point; "
    "compile the shaders for Vulkan 1.3 before linking them, or keep them apart"
)


def workgroup_size(entry: EntryPointOp) -> tuple[int, ...]:
    """The size of an entry point's workgroups, from whichever op states it.

    Args:
        entry: A `spirv.EntryPoint`.

    Returns:
        The invocations along x, y and z.

    Raises:
        OpError: No op states it.

    Example:
        >>> shader = pcf_xdsl.parse_file("examples/shader.spv")
        >>> [workgroup_size(op) for op in shader.walk() if isinstance(op, EntryPointOp)]
        [(8, 1, 1)]
    """
    module = entry.parent_op()
    assert module is not None
    values = SpecValues(symbols_of(module))
    stated: list[int] = []
    overriding: list[int] = []
    for op in module.regions[0].ops:
        if isinstance(op, ExecutionModeOp | ExecutionModeIdOp):
            if op.fn != entry.fn or op.execution_mode.text not in ("LocalSize", "LocalSizeId"):
                continue
            if isinstance(op, ExecutionModeOp):
                stated = words(op.values)
            else:
                stated = [number_of(values[name]) for name in op.values]
        elif isinstance(op, SpecConstantCompositeOp) and op.is_workgroup_size:
            earlier, overriding = overriding, [number_of(values[name]) for name in op.constituents]
            if earlier not in ([], overriding):
                raise OpError(module, SEVERAL_SIZES)
    sizes = overriding or stated
    if len(sizes) != 3 or min(sizes) < 1:
        raise OpError(entry, 'needs a spirv.ExecutionMode "LocalSize" with three positive sizes')
    return tuple(sizes)


def _set_default(op: SpecConstantOp, value: object) -> None:
    type = op.type
    if isinstance(type, AnyFloat) and isinstance(value, int | float):
        try:
            op.default_value = FloatAttr(float(value), type)
            return
        except OverflowError:
            pass
    elif isa(type, IntegerType) and isinstance(value, int):
        lowest, limit = (0, 2) if type.bitwidth == 1 else type.value_range()
        if lowest <= value < limit:
            op.default_value = integer(int(value), type)
            return
    raise ValueError(f"the constant @{op.sym_name.data} has type {type}, so it cannot be {value!r}")


def _resize_arrays(module: ModuleOp) -> None:
    values = SpecValues(symbols_of(module))

    @cache
    def resized(type: Attribute) -> Attribute:
        if isinstance(type, ArrayType) and (name := type.length.data):
            count = number_of(values[SymbolRefAttr(name)], signed=True)
            if count < 1:
                raise ValueError(f"the constant @{name} is an array's length, but would be {count}")
            return ArrayType(IntAttr(count), resized(type.element), type.stride, type.length)
        if isa(type, ArrayAttr):
            return ArrayAttr(map(resized, type))
        if isinstance(type, ArrayType | RuntimeArrayType | PointerType | StructType | FunctionType):
            return type.new([resized(parameter) for parameter in type.parameters])
        return type

    for op in list(walk(module)):
        for key in op.properties.keys() & {"type", "function_type"}:
            op.properties[key] = resized(op.properties[key])
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        for value in (*op.results, *arguments):
            if (type := resized(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)


def specialize(module: ModuleOp, values: Mapping[int | str, object]) -> ModuleOp:
    """Give a shader's specialization constants other defaults.

    Args:
        module: A `spirv.module`, which is not changed.
        values: The values, by `spec_id` or by name.

    Returns:
        A copy, in which arrays whose length depends on a constant are resized.

    Raises:
        ValueError: A key is unknown, or a value does not fit.

    Example:
        >>> text = "spirv.module Logical GLSL450 { spirv.SpecConstant @n spec_id(0) = 1 : i32 }"
        >>> "128 : i32" in str(specialize(pcf_xdsl.parse(text).ops.first, {0: 128}))
        True
    """
    module = module.clone()
    known: dict[int | str, list[SpecConstantOp]] = {}
    for op in module.body.ops:
        if isinstance(op, SpecConstantOp) and isa(id := op.attributes.get("spec_id"), IntegerAttr):
            for key in id.value.data, op.sym_name.data:
                known.setdefault(key, []).append(op)
    for key, value in values.items():
        if key not in known:
            listed = ", ".join(map(repr, known)) or "none"
            raise ValueError(f"the shader has no specialization constant {key!r}; it has {listed}")
        for op in known[key]:
            _set_default(op, np.asarray(value).tolist())
    _resize_arrays(module)
    return module
