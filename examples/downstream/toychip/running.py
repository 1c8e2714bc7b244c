"""What the interpreter needs to run a program after its scope has been lowered."""

from pcf_xdsl.interpreter import WorkerOps
from toychip.dialect import BarrierOp, CoreCountOp, CoreIdOp, CoresAttr


def functions() -> list[WorkerOps]:
    return [WorkerOps(CoresAttr(), id=CoreIdOp, count=CoreCountOp, barrier=BarrierOp)]
