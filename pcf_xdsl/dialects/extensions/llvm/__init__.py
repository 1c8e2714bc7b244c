"""The llvm ops and forms that xDSL lacks, in MLIR 22's syntax."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._declaration import Declaration
from pcf_xdsl.dialects.extensions._stand_in import reader
from pcf_xdsl.dialects.extensions.llvm import branches, intrinsics, loop_hints, memory, values
from pcf_xdsl.dialects.extensions.llvm.branches import SwitchOp, br, cond_br
from pcf_xdsl.dialects.extensions.llvm.loop_hints import LoopAnnotationAttr

__all__ = ["LoopAnnotationAttr", "SwitchOp", "br", "cond_br", "create"]


class FuncOp(Declaration, llvm.FuncOp):
    def verify_(self, verify_nested_ops: bool = True) -> None:
        super().verify_()


_WITHOUT_INTRINSICS = Extension(
    added=(
        SwitchOp,
        memory.AtomicCmpXchgOp,
        memory.AtomicRMWOp,
        memory.FenceOp,
        values.AddrSpaceCastOp,
        values.ExtractElementOp,
        values.FPToSIOp,
        values.FPToUIOp,
        values.FreezeOp,
        values.PoisonOp,
        values.UIToFPOp,
        LoopAnnotationAttr,
        *loop_hints.PARTS.values(),
    ),
    stand_ins=(
        reader(FuncOp, keeps_errors=True),
        reader(branches.BrOp),
        reader(branches.CondBrOp),
        reader(intrinsics.MaskedStoreOp),
        reader(memory.GEPOp),
        reader(memory.GlobalOp),
        reader(memory.LoadOp),
        reader(memory.StoreOp),
        reader(values.ConstantOp, keeps_errors=True),
        reader(values.FCmpOp),
        reader(values.ICmpOp),
        reader(values.SelectOp),
        reader(values.TruncOp),
        reader(values.ZeroOp),
    ),
)

_OPS = {
    op.name.removeprefix("llvm."): op for op in _WITHOUT_INTRINSICS.applied_to(llvm.LLVM).operations
}


def __getattr__(name: str) -> Extension:
    """`EXTENSION`, for which every intrinsic has to be defined."""
    if name != "EXTENSION":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    defined = (define() for define in intrinsics.INTRINSICS.values())
    return Extension((*_WITHOUT_INTRINSICS.added, *defined), _WITHOUT_INTRINSICS.stand_ins)


def create(
    name: str,
    operands: Sequence[SSAValue] = (),
    result_type: Attribute | None = None,
    **properties: Attribute,
) -> Operation:
    """Make an llvm op, ours or xDSL's. Branches and calls have constructors of their own.

    Args:
        name: The name after `llvm.`.
        operands: Its operands.
        result_type: The type of its result, if it has one.
        properties: Its properties, named as in generic form.

    Returns:
        The op, in no block and not verified.

    Raises:
        KeyError: There is no such op.

    Example:
        >>> from xdsl.dialects.builtin import i32
        >>> from xdsl.ir import Block
        >>> create("intr.smax", Block(arg_types=[i32, i32]).args, i32).name
        'llvm.intr.smax'
    """
    result_types = () if result_type is None else (result_type,)
    op = _OPS.get(name) or intrinsics.INTRINSICS[name]()
    return op.create(operands=operands, result_types=result_types, properties=properties)
