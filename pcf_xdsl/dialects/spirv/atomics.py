"""Atomic ops. Each but the store gives the value that was there before."""

from xdsl.ir import Operation
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
)

from pcf_xdsl.dialects.spirv.attributes import MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.dialects.spirv.constraints import (
    FLOAT,
    INT,
    NUMBER,
    Derived,
    pointee_of,
    pointer_to,
)
from pcf_xdsl.dialects.spirv.family import define

_POINTEE = Derived(pointee_of)
_INT_POINTER = VarConstraint("T", pointer_to(INT))
_NUMBER_POINTER = VarConstraint("T", pointer_to(NUMBER))


class AtomicAccessOp(IRDLOperation):
    """Any atomic op. The pointer is the first operand."""

    memory_scope = prop_def(ScopeAttr)


@irdl_op_definition
class AtomicLoadOp(AtomicAccessOp):
    name = "spirv.AtomicLoad"

    pointer = operand_def(_NUMBER_POINTER)
    semantics = prop_def(MemorySemanticsAttr)
    result = result_def(_POINTEE)
    assembly_format = "$memory_scope $semantics $pointer attr-dict `:` type($pointer)"


@irdl_op_definition
class AtomicStoreOp(AtomicAccessOp):
    name = "spirv.AtomicStore"

    pointer = operand_def(_NUMBER_POINTER)
    value = operand_def(_POINTEE)
    semantics = prop_def(MemorySemanticsAttr)
    assembly_format = "$memory_scope $semantics $pointer `,` $value attr-dict `:` type($pointer)"


class AtomicOp(AtomicAccessOp):
    """Reads, modifies and writes."""

    result = result_def(_POINTEE)


class AtomicStepOp(AtomicOp):
    pointer = operand_def(_INT_POINTER)
    semantics = prop_def(MemorySemanticsAttr)
    assembly_format = "$memory_scope $semantics $pointer attr-dict `:` type($pointer)"


class AtomicUpdateOp(AtomicOp):
    semantics = prop_def(MemorySemanticsAttr)
    assembly_format = "$memory_scope $semantics $pointer `,` $value attr-dict `:` type($pointer)"


class AtomicIntUpdateOp(AtomicUpdateOp):
    pointer = operand_def(_INT_POINTER)
    value = operand_def(_POINTEE)


class AtomicFloatUpdateOp(AtomicUpdateOp):
    pointer = operand_def(VarConstraint("T", pointer_to(FLOAT)))
    value = operand_def(_POINTEE)


class AtomicSwapOp(AtomicUpdateOp):
    pointer = operand_def(_NUMBER_POINTER)
    value = operand_def(_POINTEE)


class AtomicCompareOp(AtomicOp):
    pointer = operand_def(_INT_POINTER)
    value = operand_def(_POINTEE)
    comparator = operand_def(_POINTEE)
    equal_semantics = prop_def(MemorySemanticsAttr)
    unequal_semantics = prop_def(MemorySemanticsAttr)
    assembly_format = (
        "$memory_scope $equal_semantics $unequal_semantics $pointer `,` $value `,` $comparator "
        "attr-dict `:` type($pointer)"
    )


OPS: list[type[Operation]] = [
    AtomicLoadOp,
    AtomicStoreOp,
    *define(
        {
            AtomicStepOp: "AtomicIIncrement AtomicIDecrement",
            AtomicIntUpdateOp: """AtomicIAdd AtomicISub AtomicAnd AtomicOr AtomicXor
            AtomicSMax AtomicSMin AtomicUMax AtomicUMin""",
            AtomicFloatUpdateOp: "EXT.AtomicFAdd EXT.AtomicFMin EXT.AtomicFMax",
            AtomicSwapOp: "AtomicExchange",
            AtomicCompareOp: "AtomicCompareExchange AtomicCompareExchangeWeak",
        }
    ),
]
