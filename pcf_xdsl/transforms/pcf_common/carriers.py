"""The ops through which a pass can change the type of a reference."""

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.analysis import Analysis, Slot, behavior_of
from pcf_xdsl.analysis.behavior import entry_arguments
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.diagnostics import OpError

Function = func.FuncOp | util.FuncOp
_ORIGINS = (pcf.AllocOp, pcf.ParallelOp, func.FuncOp, util.FuncOp, func.CallOp, util.CallOp)
# A reduction has a region for each value, so it cannot take a reference's tokens along.
_FIXED = ("affine.parallel", "llvm.", "scf.parallel", "scf.reduce", "spirv.")
_ADVICE = "only PCF ops, branches, scf, selects and calls may carry one; use pcf.get_memref"


def check_carriers(analysis: Analysis, carried: list[SSAValue]) -> None:
    """Refuse an op that makes or uses one of these references in a way that we do not know."""
    for value in carried:
        maker = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        if maker is not None and not _may_make(maker, value):
            raise OpError(maker, f"makes a reference of unknown origin; {_ADVICE}")
        for use in value.uses:
            if not isinstance(use.operation, pcf.SliceOp):
                _check_user(analysis, use.operation, use.index)


def _may_make(op: Operation, value: SSAValue) -> bool:
    behavior = behavior_of(op)
    hands_on = (behavior.passes or behavior.yields) and not op.name.startswith(_FIXED)
    if hands_on or isinstance(op, _ORIGINS):
        return True
    entering = (v for region in range(len(op.regions)) for v in entry_arguments(op, region))
    return value.owner is not op and value not in entering


def _check_user(analysis: Analysis, op: Operation, position: int) -> None:
    if isinstance(op, func.CallOp | util.CallOp) and analysis.calls.callee(op) is None:
        raise OpError(op, f"calls {op.callee}, which is not in the module")
    targets = analysis.flow.targets(op).get(position, ())
    is_foreign = any(isinstance(t, Slot) and not isinstance(t.function, Function) for t in targets)
    if not targets or is_foreign or op.name.startswith(_FIXED):
        raise OpError(op, f"cannot take a {op.operands[position].type}; {_ADVICE}")
